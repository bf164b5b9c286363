"""Visualizes a layout: the preview image, the editor's view and the control LoRA's color map."""

from colorsys import hsv_to_rgb
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

from .arrange.arrangement import Arrangement, PositionedItem, get_background_color
from .arrange.blocks import arrange, get_entry_box
from .build import create_preflight_report
from .colors import Rgb, blend_colors, has_contrast, parse_color, select_contrasting_color
from .document import Document, Item
from .errors import LayoutError
from .geometry import ALIGNMENT_RATIOS, Box, compute_sampled_size
from .preflight import TokenCounter, WorkflowContext, run_preflight
from .text.fonts import find_missing_glyphs, load_font, select_label_font
from .text.metrics import LINE_HEIGHT, MeasuredText, WrappedText, has_cjk

_TINTS: dict[str, Rgb] = {"object": (86, 140, 200), "character": (214, 122, 92)}
_MAX_SEARCHED_FILLS = 64
MAX_PREVIEW_SIDE = 2048
FLAGGED_COLOR: Rgb = (230, 72, 60)
GOLDEN_HUE_STEP = 0.381966  # the golden angle in turns, which keeps consecutive hues far apart


class ItemColors(NamedTuple):
    text_color: Rgb
    fill: Rgb | None


def _select_item_colors(arrangement: Arrangement) -> list[ItemColors]:
    """Return the colors of each item. Text uses its style's color if that contrasts with the fill behind it."""
    canvas_color = get_background_color(arrangement)
    result = []
    filled_boxes: list[tuple[Box, Rgb]] = []
    for item in arrangement.items:
        x, y = item.box.center
        recent_fills = reversed(filled_boxes[-_MAX_SEARCHED_FILLS:])
        background = next(
            (fill for box, fill in recent_fills if box.left < x < box.right and box.top < y < box.bottom), canvas_color
        )
        style_color = parse_color(item.resolved_style.color or "")
        if item.label == "text":
            legible_color = style_color if style_color and has_contrast(style_color, background) else None
            result.append(ItemColors(legible_color or select_contrasting_color(background), None))
        else:
            fill = style_color or blend_colors(background, _TINTS[item.label], 0.28)
            filled_boxes.append((item.box, fill))
            result.append(ItemColors(blend_colors(fill, select_contrasting_color(fill), 0.7), fill))
    return result


def draw_preview(arrangement: Arrangement, flagged: frozenset[int] = frozenset()) -> Image.Image:
    """Draw at the sampled aspect ratio, for overlaying on the result. Items indexed by `flagged` get a red outline."""
    size = arrangement.document.size
    sampled_size = compute_sampled_size(size)
    preview_scale = min(MAX_PREVIEW_SIDE / max(sampled_size), 1)
    preview_size = round(sampled_size.width * preview_scale), round(sampled_size.height * preview_scale)
    image = Image.new("RGB", preview_size, get_background_color(arrangement))
    draw = ImageDraw.Draw(image, "RGBA")
    scale = image.width / size.width
    stroke_width = max(round(max(image.size) / 700), 1)
    for index, (text_color, fill) in enumerate(_select_item_colors(arrangement)):
        item = arrangement.items[index]
        box = item.box.scale(scale, image.height / size.height)
        if not box.intersect(Box(0, 0, *image.size)).area:
            continue
        outline = FLAGGED_COLOR if index in flagged else (*text_color, 70)
        draw.rectangle(box, fill and (*fill, 225), outline, stroke_width * (2 if index in flagged else 1))
        if item.setting:
            wrapped_text = WrappedText(min(item.setting.font_size * scale, MAX_PREVIEW_SIDE), item.setting.lines)
            _draw_lines(draw, wrapped_text, box, ALIGNMENT_RATIOS[item.resolved_style.align or "center"], text_color)
        elif fill:
            _draw_caption(draw, item, box, max(image.size) / 55, blend_colors(fill, text_color, 0.9))
    return image


def _draw_caption(draw: ImageDraw.ImageDraw, item: PositionedItem, box: Box, font_size: float, text_color: Rgb) -> None:
    inner_box, line_height = box.inset(font_size / 2), font_size * LINE_HEIGHT
    if inner_box.width < 3 * font_size or inner_box.height < line_height or not isinstance(item.source, Item):
        return
    lines = MeasuredText(item.caption).wrap(inner_box.width / font_size)[: int(inner_box.height / line_height)]
    text_box = inner_box._replace(bottom=inner_box.top + len(lines) * font_size * LINE_HEIGHT)
    _draw_lines(draw, WrappedText(font_size, lines), text_box, 0, text_color)


def _draw_lines(
    draw: ImageDraw.ImageDraw, wrapped_text: WrappedText, box: Box, x_ratio: float, text_color: Rgb
) -> None:
    text = "".join(wrapped_text.lines)
    font_path = select_label_font(text)
    is_cjk_font_missing = has_cjk(find_missing_glyphs(font_path, text))
    font_size = max(int(wrapped_text.font_size), 1)
    max_line_width = max(draw.textlength(line, load_font(font_path, font_size)) for line in wrapped_text.lines)
    font = load_font(font_path, max(int(font_size * min(box.width / max(max_line_width, 1), 1)), 1))
    line_height = wrapped_text.font_size * LINE_HEIGHT
    top = box.top + (box.height - line_height * len(wrapped_text.lines)) / 2
    for index, line in enumerate(wrapped_text.lines):
        line_box = Box(box.left, top + index * line_height, box.right, top + (index + 1) * line_height)
        if font_size < 4 or is_cjk_font_missing:
            # The line cannot be rendered legibly, so draw a bar of its size.
            bar_width = min(MeasuredText(line).width * font_size, line_box.width)
            draw.rectangle(line_box.align_inner_box(bar_width, line_height / 2, x_ratio), (*text_color, 150))
        else:
            left = line_box.align_inner_box(draw.textlength(line, font), line_height, x_ratio).left
            draw.text((left, line_box.top + line_height / 2), line, text_color, font, anchor="lm")


def create_editor_view(
    document: Document, counter: TokenCounter, context: WorkflowContext | None = None
) -> dict[str, Any]:
    """Return the editor's JSON view. It identifies entries by id, and reports incomplete items instead of raising."""
    arrangement = arrange(document)
    return {
        "size": document.size,
        "paper": _format_css_color(get_background_color(arrangement)),
        "swatches": {name: _format_css_color(parse_color(color)) for name, color in document.palette.items()},
        "outermost": {entry.id: get_entry_box(entry, document.size) for entry in document.items},
        "blocks": [{"id": block.id, "box": box} for block, box in arrangement.blocks if block.id],
        "items": [
            {
                "id": item.source.id,
                "cell": item.cell,
                "label": item.label,
                "box": item.box,
                "caption": item.caption,
                "lines": item.setting and item.setting.lines,
                "font_size": item.setting and round(item.setting.font_size, 2),
                "is_panel": item.label != "text" and not isinstance(item.source, Item),
                "exact": item.exact and item.exact.model_dump(include={"exact", "file", "fit"}),
                "align": item.resolved_style.align,
                "ink": _format_css_color(colors.text_color),
                "fill": _format_css_color(colors.fill),
            }
            for item, colors in zip(arrangement.items, _select_item_colors(arrangement), strict=True)
        ],
        "report": create_preflight_report(arrangement, run_preflight(arrangement, counter, context)),
    }


def _format_css_color(color: Rgb | None) -> str | None:
    return "#" + bytes(color).hex() if color else None


def draw_color_map(arrangement: Arrangement) -> Image.Image:
    """Fill each object's box with a distinct color on black. Black leaves the model unconstrained.

    Text items get no region, because glyphs do not fill their box. Neither do exact items.
    """
    size = arrangement.document.size
    sampled_size = compute_sampled_size(size)
    regions = [item.box for item in arrangement.items if item.label != "text" and not item.exact]
    if not regions:
        raise LayoutError("The layout has only text, so its color map is empty. Add an object, or connect a color map.")
    image = Image.new("RGB", sampled_size)
    draw = ImageDraw.Draw(image)
    for index, box in enumerate(regions):
        left, top, right, bottom = box.scale(sampled_size.width / size.width, sampled_size.height / size.height)
        color = tuple(round(255 * channel) for channel in hsv_to_rgb(index * GOLDEN_HUE_STEP % 1, 0.85, 0.95))
        draw.rectangle((left, top, max(right - 1, left), max(bottom - 1, top)), color)
    return image
