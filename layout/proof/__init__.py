"""Proofreading: compares the text in an image with the text of its layout.

`proofread.proofread` is the entry point. Its stages are `expected`, `detection`, `splitting`, `matching` and
`verification`. The result is a `verdicts.Proof`, which `report` formats and `marks` draws.
"""
