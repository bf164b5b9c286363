"""ComfyUI's IMAGE batches: conversion to and from Pillow, resizing to the latent grid, and reports for a batch."""

import json
import math
from collections.abc import Sequence
from typing import Any

import comfy.utils
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..layout.geometry import Size
from ..layout.proof.verdicts import Proof
from ..moss_model.config import PIXELS_PER_TOKEN


def convert_to_image(pixels: Tensor) -> Image.Image:
    """Convert (height, width, channels) to RGB."""
    levels = (pixels[..., :3].float() * 255).round_().clamp_(0, 255).byte()
    return Image.fromarray(levels.expand(-1, -1, 3).cpu().numpy())


def convert_to_image_with_alpha(pixels: Tensor) -> Image.Image:
    """Convert (height, width, channels) to RGBA if there are four channels, and otherwise to RGB."""
    image = convert_to_image(pixels)
    if pixels.shape[-1] == 4:
        image.putalpha(convert_to_image(pixels[..., 3:]).getchannel(0))
    return image


def convert_to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image)).float().div_(255)


def get_image_size(images: Tensor) -> Size:
    return Size(images.shape[2], images.shape[1])


def compute_aligned_size(images: Tensor, max_pixel_count: float = math.inf) -> Size:
    """Return the size in multiples of `PIXELS_PER_TOKEN`, reduced to about `max_pixel_count` if it is larger."""
    width, height = get_image_size(images)
    scale = min(math.sqrt(max_pixel_count / (width * height)), 1) / PIXELS_PER_TOKEN
    return Size(max(round(width * scale), 1) * PIXELS_PER_TOKEN, max(round(height * scale), 1) * PIXELS_PER_TOKEN)


def resize_images(images: Tensor, size: Size, method: str = "lanczos") -> Tensor:
    """Return the RGB channels of (batch, height, width, channels) at `size`."""
    if size == get_image_size(images):  # ComfyUI's lanczos would round the values to 8 bits
        return images[..., :3]
    return comfy.utils.common_upscale(images[..., :3].movedim(-1, 1), *size, method, "disabled").movedim(1, -1)


def downsample_mask(mask: Tensor, samples: Tensor) -> Tensor:
    """Return (batch, 1, rows, columns) on the grid of `samples`. Each token takes the maximum of its pixels."""
    return torch.nn.functional.adaptive_max_pool2d(mask.reshape(-1, 1, *mask.shape[-2:]), samples.shape[-2:])


def serialize_reports(reports: Sequence[dict[str, Any]], proofs: Sequence[Proof]) -> str:
    """Return the JSON of a single image's report, or of an object that lists each image's."""
    combined = {"passed": all(proof.passed for proof in proofs), "pictures": reports}
    return json.dumps(reports[0] if len(reports) == 1 else combined, ensure_ascii=False)


def join_summaries(summaries: Sequence[str]) -> str:
    if len(summaries) == 1:
        return summaries[0]
    return "\n\n".join(f"Image {number}\n{summary}" for number, summary in enumerate(summaries, 1))
