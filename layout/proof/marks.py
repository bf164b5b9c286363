"""Annotates an image with the verdicts of its proof."""

from PIL import Image, ImageDraw

from ..colors import Rgb
from ..errors import truncate_text
from ..geometry import Box, Size
from ..text.fonts import find_missing_glyphs, load_font, select_label_font
from .verdicts import Difference, ItemResult, Proof

COLORS: dict[str, Rgb] = {
    "right": (24, 160, 80),
    "wrong": (225, 30, 40),
    "missing": (225, 30, 40),
    "unsure": (205, 125, 0),
    "stray": (165, 50, 215),
}


def mark(picture: Image.Image, proof: Proof) -> Image.Image:
    """Return a copy of `picture` with an outline around each text, and a label on each finding."""
    annotated = picture.copy()
    draw, line_width = ImageDraw.Draw(annotated, "RGBA"), max(round(max(picture.size) / 600), 1)
    labels = []
    for item in proof.items:
        color = COLORS[item.verdict]
        _draw_outline(draw, item.box, color, line_width if item.verdict == "right" else 2 * line_width)
        for difference in item.differences:
            draw.rectangle(difference.box, (*color, 90))
        if item.verdict != "right":
            labels.append((item.box, f"{item.expected.index + 1} {item.verdict}", _format_correction(item), color))
    for line, is_sure in proof.strays:
        _draw_outline(draw, line.box, COLORS["stray"], 2 * line_width if is_sure else line_width)
        labels.append((line.box, "stray" if is_sure else "stray?", "", COLORS["stray"]))
    for box, label, correction, color in labels:
        _draw_label(draw, box, label, correction, color, Size(*picture.size))
    return annotated


def _format_correction(item: ItemResult) -> str:
    if not item.needs_repair:
        return ""
    if item.has_sparse_edits:
        return f": {', '.join(map(_format_edit_correction, item.edits))}"
    return f": {truncate_text(item.expected.positioned_item.text or '')}"


def _format_edit_correction(edit: Difference) -> str:
    if edit.expected and edit.actual:
        return f"{edit.expected} not {edit.actual}"
    return f"add {edit.expected}" if edit.expected else f"drop {edit.actual}"


def _draw_outline(draw: ImageDraw.ImageDraw, box: Box, color: Rgb, line_width: int) -> None:
    # The white border keeps the outline visible on a background of the same color.
    draw.rectangle(box.inset(-line_width - 1), outline=(255, 255, 255, 200), width=line_width + 2)
    draw.rectangle(box.inset(-line_width), outline=color, width=line_width)


def _draw_label(draw: ImageDraw.ImageDraw, box: Box, label: str, correction: str, color: Rgb, image_size: Size) -> None:
    """Draw `label` above or below `box`, with `correction` if an installed font has its glyphs."""
    font_size, font_path = max(round(max(image_size) / 64), 10), select_label_font(correction)
    font_path, text = (None, label) if find_missing_glyphs(font_path, correction) else (font_path, label + correction)
    font = load_font(font_path, font_size)
    width, height = font.getlength(text) + font_size * 0.6, font_size * 1.35
    left = max(min(box.left, image_size.width - width), 0)
    top = box.top - height if box.top >= height else min(box.bottom, image_size.height - height)
    draw.rectangle((left, top, left + width, top + height), color, "white")
    draw.text((left + font_size * 0.3, top + height / 2), text, "white", font, "lm")
