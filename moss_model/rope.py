"""4D rotary positions. The axes are (r, t, h, w): reference, text index, row and column."""

from typing import NamedTuple

import torch
from einops import rearrange
from torch import Tensor

THETA = 10000.0


class Tokens(NamedTuple):
    values: Tensor  # [batch, tokens, channels]
    positions: Tensor  # [batch or 1, tokens, 4], fp32


def create_text_tokens(text: Tensor, start: int = 0) -> Tokens:
    """Token i is at (0, start + i, 0, 0)."""
    positions = torch.zeros(1, text.shape[1], 4, device=text.device)
    positions[..., 1] = start + torch.arange(text.shape[1], device=text.device)
    return Tokens(text, positions)


def create_image_tokens(latent: Tensor, t: float, r: int = 0) -> Tokens:
    """One token per latent pixel, on a grid centred on (0, 0). The image is at r = 0, reference i at r = i + 1."""
    row_count, column_count = latent.shape[-2:]
    positions = torch.empty(row_count, column_count, 4, device=latent.device)
    positions[..., 0] = r
    positions[..., 1] = t
    positions[..., 2] = torch.arange(row_count, device=latent.device)[:, None] - (row_count - 1) / 2
    positions[..., 3] = torch.arange(column_count, device=latent.device) - (column_count - 1) / 2
    return Tokens(rearrange(latent, "b c h w -> b (h w) c"), rearrange(positions, "h w axes -> 1 (h w) axes"))


def compute_frequencies(head_width: int, theta: float = THETA, device: torch.device | None = None) -> Tensor:
    """Each axis rotates head_width / 8 pairs of channels. Files store these as `rope.bands`, rounded to bf16."""
    pair_count = head_width // 8
    return 1 / theta ** (torch.arange(pair_count, device=device) / pair_count)


def compute_rotations(positions: Tensor, head_width: int, thetas: tuple[float, ...] = (THETA,) * 4) -> Tensor:
    """Return fp32 rotation matrices [batch or 1, tokens, 1, head_width / 2, 2, 2], with one theta for each axis."""
    frequencies = torch.stack([compute_frequencies(head_width, theta, positions.device) for theta in thetas])
    angles = rearrange(positions[..., None] * frequencies, "b n axes pairs -> b n 1 (axes pairs)")
    cos, sin = angles.cos(), angles.sin()
    return torch.stack((cos, -sin, sin, cos), dim=-1).unflatten(-1, (2, 2))
