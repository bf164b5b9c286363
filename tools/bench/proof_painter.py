"""A fake painter that renders each patch's text in a font, with optional typos, to test repair without weights."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from comfyui_moss_press.layout.repair.crops import Patch

from .proof_pages import insert_typo, render_text


@dataclass
class FakePainter:
    background: Any = "white"
    text_color: Any = "black"
    typo_probability: float = 0  # for each item
    tint: int = 0  # an offset added to every pixel, with noise, to imitate a VAE's error
    patches: list[Patch] = field(default_factory=list)

    def __call__(self, patches: Sequence[Patch]) -> list[Image.Image]:
        self.patches += patches
        return [self._paint_patch(patch) for patch in patches]

    def _paint_patch(self, patch: Patch) -> Image.Image:
        rng, rendered = random.Random(patch.seed), Image.new("RGB", patch.picture.size, self.background)
        for item in patch.arrangement.items:
            if item.text and not item.exact:
                text = insert_typo(item.text, rng) if rng.random() < self.typo_probability else item.text
                render_text(
                    rendered, text, item.box, text_color=self.text_color, align=item.resolved_style.align or "center"
                )
        pixels = np.asarray(Image.composite(rendered, patch.picture, patch.mask))
        grain = np.random.default_rng(patch.seed).integers(-1, 2, pixels.shape) * bool(self.tint)
        return Image.fromarray((pixels + grain + self.tint).clip(0, 255).astype(np.uint8))
