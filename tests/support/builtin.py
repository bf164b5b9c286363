"""ComfyUI's built-in MOSS-Image as a second oracle. It detects only heads of 128 and text of 4096 channels."""

from functools import cache

import comfy.model_base
import comfy.sample
import pytest
import torch
from diffsynth.models.moss_image_dit import MOSSImageDiT

from . import oracles

requires_builtin = pytest.mark.skipif(
    not hasattr(comfy.model_base, "MOSSImage"), reason="this ComfyUI has no built-in MOSS-Image"
)


@cache
def create_weights():
    return oracles.create_random_model(lambda: MOSSImageDiT(oracles.WIDTH, 512, 2, oracles.DEPTH, 4096)).state_dict()


def create_tensor(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def create_prompts(**extras):
    """A positive and a negative conditioning, of different lengths."""
    return [[[create_tensor(1, length, 4096, seed=length), dict(extras)]] for length in (9, 4)]


def sample_with_ksampler(model, prompts=None, batch_size=1):
    """In inference mode, as in a server: only there does the built-in model precompute the references."""
    noise = oracles.create_noise(batch=batch_size)
    with torch.inference_mode():
        return comfy.sample.sample(
            model,
            noise,
            2,
            3.0,
            "euler",
            "simple",
            *(prompts or create_prompts()),
            0 * noise,
            disable_pbar=True,
            seed=0,
        )
