"""Resizes an image to its canvas, draws the exact items, and saves the PNG."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageChops, ImageStat, PngImagePlugin

from ..arrange.arrangement import Arrangement
from ..colors import Rgb, parse_color
from ..document import Document, Item, remove_private_content
from ..errors import LayoutError
from ..files import FindFile
from ..geometry import Box, Size, compute_sampled_size
from ..preflight import format_item_name, format_occlusion_message, get_code_box
from ..reading.files import LAYOUT_CHUNK
from ..text.fonts import draw_text, normalize_for_rendering, select_font, select_text_color
from .overlays import prepare_image_overlay, prepare_qr_overlay

DEFAULT_DPI = 300
ASPECT_RATIO_TOLERANCE = 0.03
MAX_HIDDEN_TEXT_RATIO = 0.1  # of a text's box
MAX_BOX_AREA_RATIO = 4  # of the canvas's area
MIN_VISIBLE_DIFFERENCE = 10  # of 255, between exact type and the image under it, in any channel

ItemRenderer = Callable[[Image.Image], None]  # draws one exact item on an image of the canvas's size


def finish(
    picture: Image.Image, arrangement: Arrangement, find_file: FindFile, left_out: Collection[int] = ()
) -> Image.Image:
    """Return `picture` (RGB or RGBA) at the layout's size, with every exact item whose index is not in `left_out`."""
    canvas_size = arrangement.document.size
    check_aspect_ratio(Size(*picture.size), canvas_size)
    renderers = prepare(arrangement, find_file, left_out)
    image = picture.resize(canvas_size, Image.Resampling.LANCZOS)
    for render_item in renderers:
        render_item(image)
    return image


def save_png(
    picture: Image.Image, file: Path | IO[bytes], dpi: int, document: Document | None, chunks: Mapping[str, Any]
) -> None:
    """Write `document`, without its private content, to the `layout` text chunk, and each of `chunks` as JSON."""
    info = PngImagePlugin.PngInfo()
    for name, value in chunks.items():
        if name != LAYOUT_CHUNK:
            info.add_text(name, json.dumps(value))
    if document:
        info.add_text(LAYOUT_CHUNK, json.dumps(remove_private_content(document).to_dict(), separators=(",", ":")))
    picture.save(file, "PNG", pnginfo=info, dpi=(dpi, dpi), compress_level=4)


def check_aspect_ratio(image_size: Size, canvas_size: Size) -> None:
    allowed_sizes = canvas_size, compute_sampled_size(canvas_size)
    if all(abs(image_size.aspect / size.aspect - 1) > ASPECT_RATIO_TOLERANCE for size in allowed_sizes):
        raise LayoutError(
            f"The image is {image_size} and its layout is {canvas_size}, which is a different aspect ratio. "
            "Connect the layout that the image was made from."
        )


def prepare(arrangement: Arrangement, find_file: FindFile, left_out: Collection[int] = ()) -> list[ItemRenderer]:
    """Validate the exact items whose indices are not in `left_out`, and return a renderer for each.

    It needs no image, so it also serves as a check before sampling. Corrupt pixel data in an image file, and type
    of the same color as its background, raise LayoutError only when the renderer runs.
    """
    renderers = []
    for index, item in enumerate(arrangement.items):
        if item.exact and index not in left_out:
            create_renderer = _create_type_renderer if item.exact.exact == "type" else _create_overlay_renderer
            renderers.append(create_renderer(arrangement, index, item.exact, find_file))
    return renderers


@contextmanager
def _prefix_errors(arrangement: Arrangement, index: int) -> Iterator[None]:
    """Start the message of any LayoutError with the number and name of the item at `index`."""
    try:
        yield
    except LayoutError as error:
        raise LayoutError(f"{format_item_name(arrangement, index)}: {error}") from None


def _check_box(entry: Item, box: Box, canvas_size: Size) -> None:
    # An image may bleed off the canvas, but a cropped QR code or text is unusable.
    if entry.exact != "image" and box.compute_overhang(canvas_size.box):
        raise LayoutError(f"Its box extends outside the {canvas_size} canvas. Move it inside.")
    if box.area > MAX_BOX_AREA_RATIO * canvas_size.box.area:
        raise LayoutError(
            f"Its box area ({box.area:,.0f} px) exceeds {MAX_BOX_AREA_RATIO} x the canvas area "
            f"({canvas_size.box.area:,} px). Make the box smaller."
        )


def _create_type_renderer(arrangement: Arrangement, index: int, entry: Item, find_file: FindFile) -> ItemRenderer:
    """Raises if a glyph would cover a QR code. The renderer raises if the type would be invisible."""
    item = arrangement.items[index]
    with _prefix_errors(arrangement, index):
        _check_box(entry, item.box, arrangement.document.size)
        font_file = find_file(entry.font_file) if entry.font_file else None
        font_path = select_font(normalize_for_rendering(item.text or ""), item.caption, font_file)

    def draw_type(image: Image.Image, box: Box, color: Rgb) -> None:
        assert item.setting  # in a complete arrangement, every text has a box with an area
        draw_text(image, item.setting, box, font_path, color, item.resolved_style.align)

    @cache
    def render_mask() -> Image.Image:
        left, top, right, bottom = item.box.to_pixel_bounds()
        image = Image.new("RGB", (right - left, bottom - top))
        draw_type(image, item.box.translate(-left, -top), (255, 255, 255))
        return image.getchannel(0)

    for code_index, code_box in enumerate(map(get_code_box, arrangement.items[:index])):
        if code_box and code_box.intersects(item.box) and _measure_coverage(render_mask(), item.box, code_box):
            raise LayoutError(format_occlusion_message(arrangement, index, code_index))

    def render_item(image: Image.Image) -> None:
        background = image.crop(item.box.to_pixel_bounds()).convert("RGBA")
        flattened = Image.alpha_composite(Image.new("RGBA", background.size, "white"), background)
        color = select_text_color(flattened, Size(*background.size).box, item.resolved_style.color)
        difference = ImageChops.difference(background, Image.new("RGBA", background.size, color))
        if np.asarray(difference).max() < MIN_VISIBLE_DIFFERENCE:
            raise LayoutError(
                f'{format_item_name(arrangement, index)}: its color "{item.resolved_style.color}" equals the image '
                "under it, so it would be invisible. Change or clear its color."
            )
        draw_type(image, item.box, color)

    return render_item


def _create_overlay_renderer(arrangement: Arrangement, index: int, entry: Item, find_file: FindFile) -> ItemRenderer:
    """Raises if the image or QR code would hide text, or any part of another QR code."""
    item = arrangement.items[index]
    box = item.box.round_edges().ensure_min_size()
    size = int(box.width), int(box.height)
    with _prefix_errors(arrangement, index):
        _check_box(entry, item.box, arrangement.document.size)
        if entry.exact == "qr":
            color = parse_color(item.resolved_style.color or "") or (0, 0, 0)
            render_overlay = prepare_qr_overlay(entry.data or "", min(size), color)
        else:
            render_overlay = prepare_image_overlay(find_file(entry.file or ""), size, entry.fit == "cover")

    @cache
    def position_overlay() -> tuple[Image.Image, Box]:
        with _prefix_errors(arrangement, index):
            overlay = render_overlay()
        return overlay, box.align_inner_box(*overlay.size).round_edges()

    for neighbor_index, neighbor in enumerate(arrangement.items):
        exact = neighbor.exact
        is_under = neighbor_index < index and exact.exact != "image" if exact else bool(neighbor.text)
        code_box = get_code_box(neighbor)
        protected_box, max_area = code_box or neighbor.box, 0 if code_box else MAX_HIDDEN_TEXT_RATIO * neighbor.box.area
        if is_under and protected_box.intersects(box) and protected_box.intersects(position_overlay()[1]):
            overlay, overlay_box = position_overlay()
            if _measure_coverage(overlay.getchannel("A"), overlay_box, protected_box) > max_area:
                raise LayoutError(format_occlusion_message(arrangement, index, neighbor_index))

    def render_item(image: Image.Image) -> None:
        overlay, overlay_box = position_overlay()
        if image.mode == "RGBA":
            image.alpha_composite(overlay, overlay_box.to_pixel_bounds()[:2])
        else:
            image.paste(overlay, overlay_box.to_pixel_bounds()[:2], overlay)

    return render_item


def _measure_coverage(mask: Image.Image, mask_box: Box, box: Box) -> float:
    """Return the area of `box`, in pixels, that `mask` covers when it is at `mask_box`."""
    left, top, _, _ = mask_box.to_pixel_bounds()
    return ImageStat.Stat(mask.crop(box.intersect(mask_box).translate(-left, -top).to_pixel_bounds())).sum[0] / 255
