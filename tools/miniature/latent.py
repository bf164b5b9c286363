"""The miniature's latents: the mean color of each 8 x 8 cell, spread over 32 channels, four cells to a token."""

from functools import cache

import numpy as np
import torch
from comfy.latent_formats import Flux2
from einops import rearrange
from PIL import Image
from torch import Tensor

CELL_SIZE = 8
MIN_GAIN = 4.0  # gives latents about unit variance


@cache
def compute_color_projection() -> tuple[Tensor, Tensor]:
    """Weight [32, 3] and bias [32] for colors in [0, 1], chosen so that ComfyUI's latent previews are accurate."""
    preview = Flux2()
    basis, gains, color_axes = torch.linalg.svd(torch.tensor(preview.latent_rgb_factors))
    # Inverting the preview gives some color axes a low gain. Channels that the preview ignores add the rest.
    extra_gains = (MIN_GAIN**2 - gains**-2).clamp(min=0).sqrt()
    ignored = (torch.eye(32) - basis[:, :3] @ basis[:, :3].T) @ torch.arange(96.0).view(32, 3).square().sin()
    ignored = ignored @ torch.linalg.inv(torch.linalg.cholesky(ignored.T @ ignored)).T  # orthonormal, signs fixed
    weight = basis[:, :3] / gains @ color_axes + ignored @ (color_axes.T * extra_gains @ color_axes)
    return 2 * weight, -weight @ (1 + torch.tensor(preview.latent_rgb_factors_bias))


def convert_to_tensor(image: Image.Image) -> Tensor:
    return rearrange(torch.from_numpy(np.array(image)), "h w c -> 1 c h w") / 255


def encode_cells(image: Image.Image) -> Tensor:
    """[1, 32, H / 8, W / 8]"""
    weight, bias = compute_color_projection()
    return torch.einsum("bchw,oc->bohw", convert_to_tensor(image.reduce(CELL_SIZE)), weight) + bias[:, None, None]


def encode_latent(image: Image.Image) -> Tensor:
    return torch.pixel_unshuffle(encode_cells(image), 2)
