"""Repair: repaints regions of an image and leaves every other pixel unchanged.

`source_image` reads the file that the image came from, `changes` compares its layout with the current one, and
`selection` parses the items that the user lists. `mending.mend` is the entry point. Each attempt runs `scheduling`
(which creates `regions`), `crops`, the caller's painter, `blending` and `scoring`. `typesetting` is the fallback, and
`report` formats the result. The repaired image and its layout then go to `layout.finish`.
"""
