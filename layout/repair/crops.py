"""Groups repair regions into crops, and creates the image, mask and arrangement that are sampled for each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..arrange.arrangement import Arrangement, PositionedItem
from ..compile import EMPTY_REGION_CAPTION
from ..document import Item
from ..geometry import LATENT_STRIDE, Box, Size, compute_bounding_box, compute_sampled_size
from ..preflight import MAX_MEGAPIXELS, MEGAPIXEL, MIN_MEGAPIXELS
from ..proof.expected import compute_image_box
from ..proof.verdicts import Proof
from ..styles import ResolvedStyle
from ..text.positions import replace_invalid_positions
from .regions import RepairRegion

CONTEXT_MARGIN = 0.06  # around the regions, as a ratio of the square root of the image's area
MIN_CROP_SIDE, MAX_ASPECT_RATIO = 128, 4
MASK_MARGIN = 8  # sampled pixels that are repainted outside a region, from which blending measures the color shift
MIN_VISIBLE_TEXT_RATIO = 0.7  # a text with less of its box in the crop is omitted, or the model would compress it


class Patch(NamedTuple):
    """One inpainting request. `picture` and `mask` have the size of `arrangement`."""

    picture: Image.Image
    mask: Image.Image  # white in the latent cells to repaint
    arrangement: Arrangement
    seed: int


# Receives all patches of an attempt, so that it can encode every prompt before it samples any.
Painter = Callable[[Sequence[Patch]], list[Image.Image]]


@dataclass(frozen=True)
class Crop:
    window: Box  # in the image's pixels, with integer edges
    size: Size  # at which it is sampled
    regions: tuple[RepairRegion, ...]


def plan_crops(regions: Sequence[RepairRegion], image_size: Size, canvas_size: Size) -> list[Crop]:
    """Return crops that contain `regions`. Regions share a crop wherever that samples fewer pixels."""
    scale = _compute_sampling_scale(image_size, canvas_size)
    crops: list[Crop] = []
    for region in sorted(regions, key=lambda region: region.box.top):
        separate_crop = _create_crop((region,), image_size, scale)
        merged_crops = [_create_crop((*crop.regions, region), image_size, scale) for crop in crops]
        added_areas = [merged.window.area - crop.window.area for crop, merged in zip(crops, merged_crops, strict=True)]
        if added_areas and min(added_areas) < separate_crop.window.area:
            index = added_areas.index(min(added_areas))
            crops[index] = merged_crops[index]
        else:
            crops.append(separate_crop)
    if sum(crop.window.area for crop in crops) > image_size.box.area:
        return [_create_crop(tuple(regions), image_size, scale)]
    return crops


def _compute_sampling_scale(image_size: Size, canvas_size: Size) -> float:
    """Return the factor that restores a resized image to the scale at which it was generated."""
    sampled_area = min(compute_sampled_size(canvas_size).box.area, MAX_MEGAPIXELS * MEGAPIXEL)
    scale = math.sqrt(sampled_area / image_size.box.area)
    return 1 if abs(scale - 1) < 0.1 else scale


def _create_crop(regions: tuple[RepairRegion, ...], image_size: Size, scale: float) -> Crop:
    canvas = image_size.box.scale(scale, scale)
    regions_box = compute_bounding_box(region.box for region in regions)
    context = regions_box.scale(scale, scale).inset(-CONTEXT_MARGIN * math.sqrt(canvas.area)).intersect(canvas)
    # The released model is not trained below MIN_MEGAPIXELS. A smaller canvas is for the miniature model.
    min_area = MIN_MEGAPIXELS * MEGAPIXEL if canvas.area > MIN_MEGAPIXELS * MEGAPIXEL else canvas.area / 4
    width = max(context.width, context.height / MAX_ASPECT_RATIO, min(math.sqrt(min_area), min_area / context.height))
    width = min(max(width, min_area / canvas.height, MIN_CROP_SIDE), canvas.width)
    width = math.ceil(width / LATENT_STRIDE) * LATENT_STRIDE
    height = min(max(context.height, width / MAX_ASPECT_RATIO, min_area / width, MIN_CROP_SIDE), canvas.height)
    size = Size(width, math.ceil(height / LATENT_STRIDE) * LATENT_STRIDE)
    window_size = (round(side / scale) for side in size)
    (left, right), (top, bottom) = map(_compute_interval, regions_box.center, window_size, image_size)
    return Crop(Box(left, top, right, bottom), size, regions)


def _compute_interval(center: float, length: int, limit: int) -> tuple[int, int]:
    """Return the interval of `length` nearest to `center` in [0, limit]. Only a longer one ends after `limit`."""
    start = max(min(round(center - length / 2), limit - length), 0)
    return start, start + length


def create_patch(crop: Crop, image: Image.Image, arrangement: Arrangement, proof: Proof, seed: int) -> Patch:
    margin = MASK_MARGIN * crop.window.width / crop.size.width
    regions = [replace(region, areas=tuple(area.inset(-margin) for area in region.areas)) for region in crop.regions]
    pixel_mask = np.any([region.compute_mask(crop.window) for region in regions], 0).astype(np.float32)
    latent_size = [side // LATENT_STRIDE for side in crop.size]
    latent_mask = np.asarray(Image.fromarray(pixel_mask).resize(latent_size, Image.Resampling.BOX)) > 0
    mask = Image.fromarray(latent_mask).convert("L").resize(crop.size, Image.Resampling.NEAREST)
    patch_image = Image.fromarray(crop_pixels(image, crop.window)).resize(crop.size, Image.Resampling.LANCZOS)
    return Patch(patch_image, mask, _crop_arrangement(crop, arrangement, proof), seed)


def crop_pixels(image: Image.Image, window: Box) -> np.ndarray:
    """Return the pixels of `window`, with edge padding where it exceeds the right or bottom edge of `image`."""
    pixels = np.asarray(image.crop(window.intersect(Box(0, 0, *image.size)).to_pixel_bounds()))
    y_padding, x_padding = int(window.height) - pixels.shape[0], int(window.width) - pixels.shape[1]
    return np.pad(pixels, ((0, y_padding), (0, x_padding), (0, 0)), "edge")


def _crop_arrangement(crop: Crop, arrangement: Arrangement, proof: Proof) -> Arrangement:
    """Return the items that are visible in `crop`, at their actual positions, in the crop's coordinates."""
    replacements = {region.index: region.prompt_items for region in crop.regions}
    text_boxes = {item.expected.index: item.box for item in proof.items}
    items: list[PositionedItem] = []
    for index, original in enumerate(arrangement.items):
        text_box = text_boxes.get(index) if original.label == "text" else None
        image_box = text_box or compute_image_box(arrangement, index, proof.size)
        for item in replacements.get(index) or [replace(original, box=image_box)]:
            min_overlap = MIN_VISIBLE_TEXT_RATIO if item.text and not item.exact else 0
            box = item.box.intersect(crop.window).transform(crop.window, crop.size.box).round_edges()
            if box.area and item.box.compute_overlap_ratio(crop.window) > min_overlap:
                items.append(replace(item, box=box, caption=replace_invalid_positions(item.caption, box, crop.size)))
    document = arrangement.document.model_copy(update={"width": crop.size.width, "height": crop.size.height})
    if not items:
        # With no items the prompt would be prose, and the model would draw the whole design inside the mask.
        items = [PositionedItem(Item(label="object"), "object", EMPTY_REGION_CAPTION, crop.size.box, ResolvedStyle())]
    return Arrangement(document, items)
