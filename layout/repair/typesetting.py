"""The fallback after the last repair attempt: erases wrong text and draws the expected text with a font."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from ..colors import Rgb
from ..errors import LayoutError
from ..geometry import Box
from ..proof.detection import TextLine
from ..proof.verdicts import ItemResult, Proof
from ..text.fonts import draw_text, fit_text, normalize_for_rendering, select_font, select_text_color
from .blending import fill_unknown_pixels
from .regions import RepairRegion, create_text_region, rasterize_boxes

BACKGROUND_MARGIN = 8  # pixels around a region, from which its background is interpolated
MIN_TEXT_CONTRAST = 20  # of 255, between a stroke and the background
MAX_FLAT_DEVIATION = 12  # of 255: the standard deviation up to which a background has no texture


class TypesettingResult(NamedTuple):
    image: Image.Image
    regions: list[RepairRegion]  # those that were erased or typeset
    notes: list[str]  # one for each item that no font could render


def typeset_failures(
    image: Image.Image,
    proof: Proof,
    stray_regions: Sequence[RepairRegion],
    failed_items: Sequence[ItemResult],
    font_file: Path | None,
) -> TypesettingResult:
    """Erase the text of `stray_regions` and typeset `failed_items`, in a copy of `image`."""
    result = TypesettingResult(image.copy(), list(stray_regions), [])
    for region in stray_regions:
        lines = [line for line, is_sure in proof.strays if is_sure and region.intersects(line.box)]
        _erase_lines(result.image, region, lines)
    for item in failed_items:
        region = create_text_region(proof, item, is_whole_text=True)
        try:
            if region.box.area:
                _typeset_item(result.image, region, item, font_file)
                result.regions.append(region)
        except LayoutError as error:
            result.notes.append(f"Item {item.expected.index + 1} could not be typeset. {error}")
    return result


def _typeset_item(image: Image.Image, region: RepairRegion, item: ItemResult, font_file: Path | None) -> None:
    """Replace the text of `item` in `image`. Raises LayoutError, before any change, if no font has the glyphs."""
    text_item = region.prompt_items[-1]
    text, box, style = text_item.text or "", text_item.box, text_item.resolved_style
    font_path = select_font(normalize_for_rendering(text), text_item.caption, font_file)
    text_color = _erase_lines(image, region, item.block) or select_text_color(image, box, style.color)
    rendered, bounds = image.copy(), region.box.to_pixel_bounds()
    draw_text(rendered, fit_text(text, box), box, font_path, text_color, style.align)
    image.paste(rendered.crop(bounds), bounds, Image.fromarray(region.compute_mask(region.box)))


def _erase_lines(image: Image.Image, region: RepairRegion, lines: Sequence[TextLine]) -> Rgb | None:
    """Erase `lines` from `image` inside `region`. Return their text color, or None if they have no visible stroke."""
    window = region.box.inset(-BACKGROUND_MARGIN).intersect(Box(0, 0, *image.size))
    pixels, region_mask = np.asarray(image.crop(window.to_pixel_bounds())), region.compute_mask(window)
    line_mask = rasterize_boxes((line.box.inset(-0.1 * line.thickness) for line in lines), window)
    background_mask = ~line_mask & ~rasterize_boxes(region.excluded_boxes, window)
    line_mask &= region_mask
    if not line_mask.any():
        return None
    if not background_mask.any():
        background_mask = np.pad(np.zeros_like(region_mask)[1:-1, 1:-1], 1, constant_values=True)
    contrast = np.abs(pixels - fill_unknown_pixels(pixels, background_mask)).max(2) * line_mask
    peak_contrast = np.percentile(contrast[line_mask], 98)
    if peak_contrast < MIN_TEXT_CONTRAST:
        return None
    text_color = np.median(pixels[contrast >= 0.9 * peak_contrast], axis=0)
    # On a texture, only strokes of the text color are erased. On a flat background, so are outlines and shadows.
    stroke_mask = contrast > MIN_TEXT_CONTRAST
    if pixels[background_mask].std(0).max() > MAX_FLAT_DEVIATION:
        stroke_mask &= np.abs(pixels - text_color).max(2) < 1.2 * contrast
    stroke_mask = ndimage.maximum_filter(stroke_mask, 7) & region_mask
    background = fill_unknown_pixels(pixels, (background_mask | line_mask) & ~stroke_mask).round().clip(0, 255)
    erased = np.where(stroke_mask[..., None], background, pixels).astype(np.uint8)
    image.paste(Image.fromarray(erased), window.to_pixel_bounds())
    red, green, blue = text_color.astype(int).tolist()
    return red, green, blue
