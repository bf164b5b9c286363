"""Reference images in the sequence, as in FLUX.1 Kontext, under each convention of the edit LoRAs."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .rope import Tokens, create_image_tokens


@dataclass(frozen=True)
class Method:
    at_text_start: bool = False  # references are at t = 0, rather than with the image at t = the text's length
    timestep_zero: bool = True  # rather than the image's timestep
    isolated: bool = False  # they attend only to each other, so their keys and values hold for a whole sample
    vision: bool = False  # the text encoder sees them too

    def get_text_start(self, text_length: int) -> int:
        """References always stay at t = 0. Where they belong at t = text_length, the text and image shift instead.

        RoPE depends only on differences of position, and so prompts of any length share one set of keys and values.
        """
        return 0 if self.at_text_start else -text_length


# By ComfyUI's names.
ISOLATED, TEXT_START = "index_timestep_zero_isolated", "index_timestep_zero_text_start"
METHODS = {
    "index": Method(timestep_zero=False),
    "index_timestep_zero": Method(vision=True),
    ISOLATED: Method(isolated=True, vision=True),
    TEXT_START: Method(isolated=True, at_text_start=True),
}


def create_reference_tokens(latents: Sequence[Tensor]) -> Tokens:
    """Reference i is at r = i + 1 on a grid of its own. Each latent is one image, or one for each in the batch."""
    batch_size = max(map(len, latents))
    tokens = [
        create_image_tokens(latent.expand(batch_size, -1, -1, -1), t=0, r=index + 1)
        for index, latent in enumerate(latents)
    ]
    return Tokens(*(torch.cat(tensors, dim=1) for tensors in zip(*tokens, strict=True)))
