"""Compiles an arrangement to the official draft format and to the model's prompt."""

import json
from typing import Any

from .arrange.arrangement import Arrangement, PositionedItem
from .colors import describe_color
from .document import Document, Item
from .geometry import Box, Size, compute_sampled_size
from .styles import join_sentences, resolve_color

DEFAULT_CAPTION = "A clean graphic design."
EMPTY_REGION_CAPTION = "Empty space: the plain background continues here."


def compute_sampled_box(box: Box, size: Size) -> Box:
    """Convert `box` from a canvas of `size` to whole pixels of the sampled canvas."""
    sampled_size = compute_sampled_size(size)
    if sampled_size == size:
        return box.round_outward()
    return box.scale(sampled_size.width / size.width, sampled_size.height / size.height).round_edges().ensure_min_size()


def export_draft(arrangement: Arrangement) -> dict[str, Any]:
    """Return the official draft at the sampled size, with blocks flattened and styles described in the captions."""
    document = arrangement.document
    if not arrangement.items:
        return {"caption": _compile_prose(document)}
    width, height = compute_sampled_size(document.size)
    return {
        "width": width,
        "height": height,
        "bbox_coord_space": "abs",
        "bbox_format": "xyxy",
        "summary": _serialize_summary(document),
        "items": [
            _serialize_item(item, list(compute_sampled_box(item.box, document.size))) for item in arrangement.items
        ],
    }


def compile_prompt_parts(arrangement: Arrangement) -> list[str]:
    """Return the prompt as a prefix, one part for each item, and a suffix.

    Each boundary is between punctuation and a letter, where the tokenizer also splits, so the token counts add up.
    """
    document = arrangement.document
    if not arrangement.items:
        return [_compile_prose(document)]
    half_width, half_height = (side // 2 for side in compute_sampled_size(document.size))
    parts = [f'{{"summary":{_encode_json(_serialize_summary(document))},"items":[{{"']
    for item in arrangement.items:
        left, top, right, bottom = compute_sampled_box(item.box, document.size)
        centered_bbox = [top - half_height, left - half_width, bottom - half_height, right - half_width]
        parts.append(_encode_json(_serialize_item(item, centered_bbox)).removeprefix('{"') + ',{"')
    parts[-1] = parts[-1].removesuffix(',{"') + '],"'
    return [*parts, 'bbox_coord_space":"abs_centralized","bbox_format":"yxyx"}']


def compile_prompt(arrangement: Arrangement) -> str:
    """Return the prompt text. It does not contain the canvas size."""
    return "".join(compile_prompt_parts(arrangement))


_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _remove_blank_phrases(phrases: list[str]) -> list[str]:
    return [phrase for phrase in phrases if phrase.strip()]


def _serialize_summary(document: Document) -> dict[str, Any]:
    summary = document.summary
    palette = _remove_blank_phrases(summary.palette)
    color_names = dict.fromkeys(
        describe_color(color.strip()) for color in _remove_blank_phrases(list(document.palette.values()))
    )
    caption = summary.caption if summary.caption.strip() else DEFAULT_CAPTION
    if background := resolve_color(document, document.background):
        caption = join_sentences(caption, f"The background is {describe_color(background)}.")
    fields = {
        "meta": _remove_blank_phrases(summary.meta),
        "canvas": summary.canvas,
        "palette": palette + [name for name in color_names if name not in palette],
        "caption": caption,
    }
    return {key: value for key, value in fields.items() if value}


def _compile_prose(document: Document) -> str:
    summary = _serialize_summary(document)
    prose: str = summary["caption"]
    for key, label in (("meta", "Medium"), ("palette", "Palette")):
        if key in summary:
            prose = join_sentences(prose, f"{label}: {', '.join(summary[key])}.")
    return prose


def _serialize_item(item: PositionedItem, bbox: list[float]) -> dict[str, Any]:
    if item.exact:
        return {"label": "object", "caption": EMPTY_REGION_CAPTION, "bbox": bbox}
    fields: dict[str, Any] = {"label": item.label, "caption": item.caption}
    if item.text is not None:
        fields["text"] = item.text
    if isinstance(item.source, Item):
        if tags := _remove_blank_phrases(item.source.tags):
            fields["tags"] = tags
        if palette := _remove_blank_phrases(item.source.palette):
            fields["palette"] = palette
    fields["bbox"] = bbox
    return fields
