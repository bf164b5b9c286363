"""Skip-layer guidance: steering away from what the model draws with some of its blocks left out.

There are two forms. The released one leaves the blocks out of the negative pass of ordinary CFG, at no extra cost.
The other adds a third pass, of the positive prompt without them.
"""

import re
import unicodedata

from torch import Tensor

DEFAULT_SKIPPED_DEPTH = 22 / 42


def parse_layers(text: str, depth: int) -> frozenset[int]:
    """`auto`, nothing, or block numbers and ranges in any list punctuation: `22, 24`, `22，24`, `[22-24]`."""
    normalized = unicodedata.normalize("NFKC", text).strip().strip("[]()").lower()
    if normalized == "auto":
        return frozenset({min(round(DEFAULT_SKIPPED_DEPTH * depth), depth - 1)})
    layers: set[int] = set()
    for entry in re.findall(r"[^\s,;、]+", "" if normalized == "none" else normalized):
        match = re.fullmatch(r"(\d{1,6})(?:[-–](\d{1,6}))?", entry)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span or span[-1] >= depth:
            raise ValueError(
                f"skip_layers has '{entry[:40]}', but this model's blocks are numbered 0 to {depth - 1}. "
                "List block numbers with commas, type auto, or leave it empty to skip none."
            )
        layers.update(span)
    return frozenset(layers)


def add_third_pass(guided: Tensor, positive: Tensor, positive_skipped: Tensor, scale: float) -> Tensor:
    """Linear, so it holds for velocities and for predicted clean latents alike."""
    return guided + scale * (positive - positive_skipped)
