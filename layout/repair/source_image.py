"""An image file that a workflow loaded, and which of its items remain in the image that reaches Repair or Finish."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageOps

from ..arrange.arrangement import Arrangement
from ..build import arrange_complete_layout
from ..errors import LayoutError
from ..files import open_image
from ..geometry import Box, Size
from ..preflight import format_item_name, get_code_box
from ..proof.expected import compute_image_box
from ..reading.files import read_png
from .changes import LayoutChanges, changes_between, match_exact_items

# Similarity is from 0 to 1. Resizing, sharpening and color correction keep it above INTACT_SIMILARITY.
INTACT_SIMILARITY, VISIBLE_SIMILARITY = 0.85, 0.5
MAX_COMPARISON_SIDE = 256  # pixels; a larger region is reduced first
BOX_MARGIN = 3  # pixels, so that the outline of a flat logo is compared too
MIN_DETAIL = 0.1  # RMS of the high-pass filtered pixels; a region with less is compared by color
SAME_COLOR_TOLERANCE = 24  # of 255


class FileLayout(NamedTuple):
    arrangement: Arrangement
    is_finished: bool  # whether the file's pixels include the exact items


class FileContent(NamedTuple):
    image: Image.Image  # RGBA
    dpi: int | None


@dataclass(frozen=True)
class SourceImage:
    path: Path
    is_direct: bool  # no node but Repair lies between the loader and the consumer
    is_repaired: bool  # a Repair node with the consumer's layout lies between them

    @cached_property
    def layout(self) -> FileLayout | None:
        try:
            parsed_layout, is_finished = read_png(self.path)
            return FileLayout(arrange_complete_layout(parsed_layout.document), is_finished)
        except LayoutError:
            return None  # an image needs no layout of its own to be repaired or finished

    @cached_property
    def content(self) -> FileContent | None:
        """None for a format that only ComfyUI's loader decodes."""
        try:
            with open_image(self.path) as image:
                dpi = float(image.info.get("dpi", (0,))[0])
                return FileContent(ImageOps.exif_transpose(image).convert("RGBA"), round(dpi) if dpi >= 1 else None)
        except LayoutError:
            return None

    def compute_changes(self, arrangement: Arrangement) -> LayoutChanges | None:
        return changes_between(self.layout.arrangement, arrangement, self.layout.is_finished) if self.layout else None

    def match_exact_items(self, arrangement: Arrangement) -> dict[int, int]:
        """Map the index of each exact item that the file already shows to its index in the file's layout."""
        if not self.layout or not self.layout.is_finished:
            return {}
        if self.is_repaired:
            changes = changes_between(self.layout.arrangement, arrangement, is_finished=True)
            return {index: changes.unchanged[index] for index in changes.present_exact_indices}
        return match_exact_items(self.layout.arrangement, arrangement)

    def measure_item_similarity(self, image: Image.Image, old_index: int) -> float:
        """Compare `image` with the file in the box of an item of the file's layout."""
        if not self.layout or not self.content:
            return 0
        box = compute_image_box(self.layout.arrangement, old_index, Size(*self.content.image.size))
        return _measure_similarity(self.content.image, image, box.inset(-BOX_MARGIN))


def _measure_similarity(source: Image.Image, image: Image.Image, box: Box) -> float:
    """Return the correlation of the edges inside `box`, which is in `source`'s pixels. The sizes may differ."""
    source_box = Size(*source.size).box
    box = box.intersect(source_box)
    if not box.area:
        return 0
    scale = min(MAX_COMPARISON_SIDE / max(box.width, box.height), image.width / source.width, 1)
    size = max(round(box.width * scale), 1), max(round(box.height * scale), 1)
    pixels, edges = [], []
    for compared in (source, image):
        region_box = box.transform(source_box, Size(*compared.size).box)
        left, top, right, bottom = region_box.to_pixel_bounds()
        region = compared.crop((left, top, right, bottom)).convert("RGB")
        region = region.resize(size, Image.Resampling.BILINEAR, region_box.translate(-left, -top))
        pixels.append(np.asarray(region.filter(ImageFilter.GaussianBlur(0.7)), np.float64))
        edges.append(pixels[-1] - np.asarray(region.filter(ImageFilter.GaussianBlur(2.5))))
    source_detail, image_detail = (float(np.sqrt(np.mean(values**2))) for values in edges)
    if source_detail < MIN_DETAIL:
        return float(np.abs(pixels[0] - pixels[1]).max() <= SAME_COLOR_TOLERANCE)
    return float(np.mean(edges[0] * edges[1])) / (source_detail * max(image_detail, MIN_DETAIL))


def find_origin(sources: Sequence[SourceImage], image: Image.Image) -> SourceImage | None:
    """Return the source of which `image` is a repaired, resized or retouched version."""
    for source in sources:
        if source.is_direct:
            return source
        if content := source.content:
            source_box = Size(*content.image.size).box
            if _measure_similarity(content.image, image, source_box) >= VISIBLE_SIMILARITY:
                return source
    return None


def restore_alpha(image: Image.Image, source: Image.Image, is_repaired: bool) -> Image.Image:
    """Give `image` the alpha channel of `source`, which Load Image removes. Repainted pixels stay opaque."""
    alpha = source.getchannel("A")
    if image.mode == "RGBA" or alpha.getextrema()[0] == 255:
        return image
    source_colors = source.convert("RGB").resize(image.size, Image.Resampling.LANCZOS)
    is_repainted = np.asarray(ImageChops.difference(image, source_colors)).max(2) > SAME_COLOR_TOLERANCE
    if is_repaired:  # new text on a repainted background may have the color that the transparent pixels store
        from scipy.ndimage import binary_fill_holes  # imported on first use, to keep ComfyUI's start short

        is_repainted = binary_fill_holes(is_repainted)
    alpha = alpha.resize(image.size, Image.Resampling.LANCZOS)
    alpha.paste(255, mask=Image.fromarray(is_repainted))
    return Image.merge("RGBA", (*image.split(), alpha))


def find_present_items(sources: Sequence[SourceImage], image: Image.Image, arrangement: Arrangement) -> set[int]:
    """Return the indices of the exact items that `image` already shows, and that must not be drawn again.

    Raises if `image` shows an item that the layout has replaced, since finishing cannot erase it.
    """
    present = set()
    for source in sources:
        matches = source.match_exact_items(arrangement)
        if not (source.is_repaired and find_origin([source], image)):  # otherwise Repair has erased them
            _check_replaced_items(source, image, arrangement, matches)
        present |= {
            index
            for index, old_index in matches.items()
            if (source.is_direct and source.is_repaired)
            or source.measure_item_similarity(image, old_index) >= INTACT_SIMILARITY
        }
    drawn_boxes: list[Box] = []
    for index, item in enumerate(arrangement.items):
        # An item in front of a newly drawn one would be hidden by it.
        if item.exact and (index not in present or any(map(item.box.intersects, drawn_boxes))):
            drawn_boxes.append(item.box)
            present.discard(index)
    # A QR code is opaque, so drawing it again restores what resizing has blurred.
    return {index for index in present if not get_code_box(arrangement.items[index])}


def _check_replaced_items(
    source: SourceImage, image: Image.Image, arrangement: Arrangement, matches: dict[int, int]
) -> None:
    if not source.layout:
        return
    before, canvas_size = source.layout.arrangement, arrangement.document.size
    type_boxes = [item.box for item in arrangement.items if item.exact and item.label == "text"]
    generated_texts = {item.text for item in arrangement.items if not item.exact}
    unchanged_indices = set(matches.values())
    for old_index, old in enumerate(before.items):
        if old.exact:
            is_replaced = source.layout.is_finished and old_index not in unchanged_indices
        else:  # generated text that has become exact type
            box = compute_image_box(before, old_index, canvas_size)
            is_replaced = (
                old.label == "text" and old.text not in generated_texts and any(map(box.intersects, type_boxes))
            )
        if is_replaced and source.measure_item_similarity(image, old_index) >= VISIBLE_SIMILARITY:
            raise LayoutError(
                f"The image still shows {format_item_name(before, old_index)} of {source.path.name}, which the layout "
                "has changed or removed. Finish cannot erase it: pass the image and this layout through MOSS Press "
                "Repair."
            )
