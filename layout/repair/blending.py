"""Composites repainted regions into an image, with color correction and feathering."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from ..geometry import Box
from .crops import Crop, crop_pixels
from .regions import FEATHER_WIDTH, RepairRegion

BORDER_WIDTH = 6  # pixels around a region in which the old and the new colors are compared
OUTLIER_THRESHOLD = 24  # of 255; a pixel whose shift is further from the median shows different content


class PaintedRegion(NamedTuple):
    region: RepairRegion
    window: Box  # of its crop
    pixels: np.ndarray  # (window height, window width, 3)


def extract_painted_regions(crops: Sequence[Crop], images: Sequence[Image.Image]) -> list[PaintedRegion]:
    """Pair each region of `crops` with its crop's sampled image, resized to the crop's window."""
    painted_regions = []
    for crop, image in zip(crops, images, strict=True):
        pixels = np.asarray(image.resize((int(crop.window.width), int(crop.window.height)), Image.Resampling.LANCZOS))
        painted_regions += [PaintedRegion(region, crop.window, pixels) for region in crop.regions]
    return painted_regions


def composite_regions(image: Image.Image, painted_regions: Sequence[PaintedRegion]) -> Image.Image:
    """Return a copy of `image` with `painted_regions` blended in."""
    image = image.copy()
    for region, crop_window, pixels in painted_regions:
        window = region.box.inset(-2 * BORDER_WIDTH).intersect(crop_window)
        left, top, right, bottom = window.translate(-crop_window.left, -crop_window.top).to_pixel_bounds()
        old, new = crop_pixels(image, window), pixels[top:bottom, left:right]
        blended = _blend_pixels(old, new, region.compute_mask(window), region.has_object)
        image.paste(Image.fromarray(blended), window.to_pixel_bounds()[:2])
    return image


def _blend_pixels(old: np.ndarray, new: np.ndarray, mask: np.ndarray, may_recolor: bool) -> np.ndarray:
    """Return `old` with `new` inside `mask`, minus the color shift of the VAE and the model measured around it."""
    if mask.all() or not mask.any():
        return new if mask.all() else old
    kernel_size = 2 * BORDER_WIDTH + 1
    border = ndimage.maximum_filter(mask, kernel_size) & ~mask
    shift = old.astype(np.float32) - new
    median_shift = np.median(shift[border], axis=0)
    if may_recolor and np.abs(median_shift).max() > 2 * OUTLIER_THRESHOLD:
        median_shift = np.zeros_like(median_shift)  # the object's new color extends into the border, and must remain
    border &= np.abs(shift - median_shift).max(2) < OUTLIER_THRESHOLD
    # The box filter keeps noise in the border from propagating inward.
    local_shift = ndimage.uniform_filter(
        fill_unknown_pixels(shift - median_shift, border), (kernel_size, kernel_size, 1)
    )
    alpha = np.minimum(ndimage.distance_transform_cdt(mask) / FEATHER_WIDTH, 1)[..., None]
    blended: np.ndarray = old + alpha * (new + median_shift + local_shift - old)
    return blended.round().clip(0, 255).astype(np.uint8)


def fill_unknown_pixels(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Interpolate (height, width, channels) `values` smoothly from the pixels where `is_known` into the others."""
    return _interpolate_pyramid(values.astype(np.float32) * is_known[..., None], is_known.astype(np.float32))


def _interpolate_pyramid(weighted_values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Push-pull interpolation: a pixel takes its missing weight from the pyramid level of half the size."""
    height, width = weights.shape
    if max(height, width) == 1:
        return weighted_values / max(float(weights[0, 0]), 1e-6)
    reduced = _resize_channels(np.dstack([weighted_values, weights]), ((width + 1) // 2, (height + 1) // 2))
    reduced = reduced * np.minimum(4, 1 / np.maximum(reduced[..., -1:], 1e-6))
    coarse = _resize_channels(_interpolate_pyramid(reduced[..., :-1], reduced[..., -1]), (width, height))
    filled: np.ndarray = weighted_values + coarse * (1 - weights[..., None])
    return filled


def _resize_channels(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    channels = (Image.fromarray(np.ascontiguousarray(values[..., index])) for index in range(values.shape[2]))
    return np.dstack([np.asarray(channel.resize(size, Image.Resampling.BILINEAR)) for channel in channels])
