"""Converts the keys and coordinate conventions of other tools and chat models to those of `Document`."""

import math
from typing import Any, NamedTuple

from ..document import MAX_BOXES, Document, Item, Summary
from ..errors import LayoutError, MissingSizeError, truncate_text
from ..geometry import Box, Size, compute_sampled_size

MAX_OVERHANG_RATIO = 0.25  # of the canvas; a box further outside it was made for another size or convention
PROSE_SIZE = Size(1024, 1024)

_LABEL_SYNONYMS = {
    "text": "text title subtitle heading headline caption label paragraph typography 文字 文本 标题",
    "character": "character person people human man woman child figure animal 人物 角色",
    "object": "object obj image picture photo illustration icon logo shape graphic background product 物体 图片",
}
_LABELS_BY_SYNONYM = {word: label for label, words in _LABEL_SYNONYMS.items() for word in words.split()}
# Keys that chat models add and MOSS-Image does not use. Any other unknown key may contain text, and is rejected.
_IGNORED_KEYS = {"index", "order", "layer", "z", "z_index", "rotation", "opacity", "font_size", "confidence", "dpi"}
_KEYS_BY_SYNONYM = {
    "type": "label",
    "desc": "caption",
    "description": "caption",
    "content": "text",
    "box": "bbox",
    "bounding_box": "bbox",
    "color_palette": "palette",
    "colors": "palette",
    "elements": "items",
}


class CoordinateConvention(NamedTuple):
    space: str
    order: str

    def to_box(self, edges: list[float], size: Size) -> Box:
        box = Box(*edges).transpose() if self.order == "yxyx" else Box(*edges)
        if self.space == "thousandths":
            return box.scale(size.width / 1000, size.height / 1000).round_edges()
        if self.space == "abs_centralized":
            return box.translate(size.width // 2, size.height // 2)
        return box


DRAFT_CONVENTION, PROMPT_CONVENTION = (
    CoordinateConvention("abs", "xyxy"),
    CoordinateConvention("abs_centralized", "yxyx"),
)
ELEMENTS_CONVENTION = CoordinateConvention("thousandths", "yxyx")  # the `elements` of ComfyUI's Create Bounding Boxes

_CONVENTION_REMEDY = (
    'Use "bbox_coord_space": "abs" with "bbox_format": "xyxy" for pixels from the top left, '
    'or "abs_centralized" with "yxyx" for pixels from the center.'
)


def _parse_edges(value: Any, item_name: str) -> list[float]:
    try:
        edges = [float(edge) for edge in value] if isinstance(value, list | tuple) else []
    except (TypeError, ValueError):
        edges = []
    if len(edges) != 4 or not all(map(math.isfinite, edges)):
        raise LayoutError(f"{item_name}: its bbox must be four numbers.")
    return edges


def _parse_convention(data: dict[str, Any]) -> CoordinateConvention | None:
    space, order = data.get("bbox_coord_space"), data.get("bbox_format")
    if space is None and order is None:
        return None
    convention = CoordinateConvention(str(space).strip().lower(), str(order).strip().lower())
    if convention.space not in ("abs", "abs_centralized") or convention.order not in ("xyxy", "yxyx"):
        raise LayoutError(
            f'Unknown coordinate convention: bbox_coord_space "{space}", bbox_format "{order}". {_CONVENTION_REMEDY}'
        )
    return convention


def _infer_convention(all_edges: list[list[float]], size: Size) -> CoordinateConvention:
    """Return the only convention in which all boxes fit `size`. Raise LayoutError if that is ambiguous."""
    candidates = [
        convention
        for convention in (DRAFT_CONVENTION, PROMPT_CONVENTION, ELEMENTS_CONVENTION)
        if all(convention.to_box(edges, size).compute_overhang(size.box) <= 0.02 * min(size) for edges in all_edges)
    ]
    if candidates not in ([DRAFT_CONVENTION], [PROMPT_CONVENTION]):
        raise LayoutError(f"The layout does not say which coordinate convention its boxes use. {_CONVENTION_REMEDY}")
    return candidates[0]


def _check_box_near_canvas(box: Box, size: Size, item_name: str) -> None:
    """Raise MissingSizeError if `box` is so far outside the canvas that `size` must be wrong."""
    if box.scale(1 / size.width, 1 / size.height).compute_overhang(Box(0, 0, 1, 1)) > MAX_OVERHANG_RATIO:
        overhang = box.compute_overhang(size.box)
        raise MissingSizeError(
            f"{item_name} lies {overhang:.0f} px outside a canvas of {compute_sampled_size(size)}. "
            "Set width and height to the size that this layout was made for."
        )


def convert_to_document_fields(data: Any, size: Size | None, repairs: list[str]) -> dict[str, Any]:
    """Return the input for `Document.model_validate`, and append to `repairs`. `size` applies if `data` has none."""
    convention = None
    if isinstance(data, list) or (isinstance(data, dict) and ("bbox" in data or "x" in data)):
        data, convention = _convert_box_list(data, repairs)
    if not isinstance(data, dict):
        raise LayoutError("This is JSON, but not a layout: it should be an object with a summary and items.")
    if len(data) == 1 and isinstance(inner := next(iter(data.values())), dict) and "items" in inner:
        repairs.append(f'Extracted the layout from "{next(iter(data))}".')
        data = inner
    fields = _normalize_keys(data, {*Document.model_fields, "caption"}, "The layout", repairs)
    fields["summary"] = _convert_summary(fields, repairs)
    items = fields.get("items", [])
    if not isinstance(items, list) or len(items) > MAX_BOXES:
        raise LayoutError(f'"items" must be a list of at most {MAX_BOXES:,} items.')
    if not items and not fields["summary"].get("caption"):
        raise LayoutError("The layout is empty: it has no items and no caption.")
    convention = convention or _parse_convention(fields)
    fields["items"] = [_convert_item(item, f"Item {number}", repairs) for number, item in enumerate(items, 1)]

    has_size = "width" in fields or "height" in fields
    if has_size:
        size = _parse_size(fields)
    elif items and size is None:
        raise MissingSizeError(
            "This layout does not contain its canvas size. Set width and height to the size it was made for."
        )
    size = size or PROSE_SIZE
    _convert_boxes(fields["items"], convention, size, has_size, repairs)
    return fields | {"width": size.width, "height": size.height, "bbox_coord_space": "abs", "bbox_format": "xyxy"}


def _parse_size(fields: dict[str, Any]) -> Size:
    try:
        size = Size(*(int(float(str(fields[side]).removesuffix("px"))) for side in ("width", "height")))
    except (KeyError, ValueError, OverflowError):
        size = Size(0, 0)
    if min(size) <= 0:
        raise LayoutError("The layout's width and height must both be given, in pixels.")
    return size


def _convert_boxes(
    items: list[dict[str, Any]], convention: CoordinateConvention | None, size: Size, has_size: bool, repairs: list[str]
) -> None:
    items_by_name = {f"Item {number}": item for number, item in enumerate(items, 1) if "bbox" in item}
    edges = {name: _parse_edges(item["bbox"], name) for name, item in items_by_name.items()}
    if not edges:
        return
    if all(0 <= edge <= 1 for box in edges.values() for edge in box):
        raise LayoutError("The boxes are fractions of the canvas, an unknown coordinate convention. Use pixels.")
    if convention is None:
        convention = _infer_convention(list(edges.values()), size)
        repairs.append(f'Read the boxes as "{convention.space}", "{convention.order}": nothing else fits the canvas.')
    for name, item in items_by_name.items():
        if convention.space == "abs_centralized" and not has_size and min(compute_sampled_size(size)) > 0:
            # A prompt's coordinates refer to the sampled canvas.
            sampled_size = compute_sampled_size(size)
            box = convention.to_box(edges[name], sampled_size).transform(sampled_size.box, size.box)
        else:
            box = convention.to_box(edges[name], size)
        if not has_size:
            _check_box_near_canvas(box, size, name)
        item["bbox"] = [round(edge, 3) if not has_size else edge for edge in box]


def _normalize_keys(data: dict[str, Any], known_keys: set[str], owner_name: str, repairs: list[str]) -> dict[str, Any]:
    """Return `data` with synonyms renamed to `known_keys`, and without null values or ignored keys."""
    fields: dict[str, Any] = {}
    for key, value in data.items():
        name = key.strip().lower()
        if name not in known_keys and _KEYS_BY_SYNONYM.get(name) in known_keys and _KEYS_BY_SYNONYM[name] not in data:
            name = _KEYS_BY_SYNONYM[name]
        if value is None:
            continue
        if name in _IGNORED_KEYS:
            repairs.append(f'{owner_name}: ignored "{key}".')
            continue
        if name in fields:
            raise LayoutError(f'{owner_name} has "{name}" twice. Keep one.')
        if name != key:
            repairs.append(f'{owner_name}: read "{key}" as "{name}".')
        fields[name] = [value] if name in ("meta", "tags", "palette") and isinstance(value, str) else value
    return fields


def _convert_summary(fields: dict[str, Any], repairs: list[str]) -> dict[str, Any]:
    summary = fields.get("summary", {})
    if not isinstance(summary, dict):
        repairs.append("Read the summary as its caption.")
        summary = {"caption": summary}
    summary = _normalize_keys(summary, set(Summary.model_fields), "The summary", repairs)
    if "caption" not in summary and "caption" in fields:
        summary["caption"] = fields.pop("caption")
    if "palette" not in summary and isinstance(fields.get("palette"), list):
        summary["palette"] = fields.pop("palette")
    if isinstance(summary.get("canvas"), str):
        summary["canvas"] = summary["canvas"].strip().lower().replace("-", "_").replace(" ", "_")
    return summary


def _convert_item(data: Any, item_name: str, repairs: list[str]) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise LayoutError(
            f'{item_name} should be an object with a label, a caption and a bbox, not "{truncate_text(str(data))}".'
        )
    if "block" in data:
        return dict(data)
    item = _normalize_keys(data, set(Item.model_fields), item_name, repairs)
    original_label = item.get("label")
    label = _LABELS_BY_SYNONYM.get(str(original_label).strip().lower()) or ("text" if item.get("text") else "object")
    if label != original_label:
        repairs.append(
            f'{item_name}: read the label "{original_label}" as "{label}".'
            if original_label
            else f'{item_name}: labelled "{label}".'
        )
    if label == "text" and not str(item.get("text", "")).strip():
        raise LayoutError(f'{item_name} is a text item but has no text. Add "text", or label it "object".')
    return item | {"label": label}


def _convert_box_list(data: Any, repairs: list[str]) -> tuple[dict[str, Any], CoordinateConvention | None]:
    """Convert ComfyUI's bounding boxes (one list for each image), its `elements`, or a plain list of items."""
    boxes = data if isinstance(data, list) else [data]
    if boxes and all(isinstance(image_boxes, list) for image_boxes in boxes):
        if len(boxes) > 1:
            raise LayoutError(f"These bounding boxes are for {len(boxes)} images. Use the boxes of one image.")
        boxes = boxes[0]
    if all(isinstance(box, dict) and "x" in box for box in boxes):
        items = [_convert_pixel_box(box, number) for number, box in enumerate(boxes, 1)]
        for item in items:
            if item["label"] == "object" and not item["caption"]:
                item["caption"] = "An object."
                repairs.append('A box with no description is "An object."')
        return {"items": items}, DRAFT_CONVENTION
    if all(isinstance(box, dict) and box.get("type") in ("obj", "text") and "desc" in box for box in boxes):
        items = [_create_item_fields(box, box.get("bbox"), box.get("color_palette")) for box in boxes]
        return {"items": items}, ELEMENTS_CONVENTION
    return {"items": boxes}, None


def _convert_pixel_box(box: dict[str, Any], number: int) -> dict[str, Any]:
    x, y, width, height = _parse_edges([box.get(key) for key in ("x", "y", "width", "height")], f"Box {number}")
    metadata = box["metadata"] if isinstance(box.get("metadata"), dict) else {"desc": box.get("label")}
    return _create_item_fields(metadata, [x, y, x + width, y + height], metadata.get("palette"))


def _create_item_fields(metadata: dict[str, Any], bbox: Any, palette: Any) -> dict[str, Any]:
    is_text = metadata.get("type") == "text"
    return {
        "label": "text" if is_text else "object",
        "caption": metadata.get("desc"),
        "text": metadata.get("text") if is_text else None,
        "palette": palette,
        "bbox": bbox,
    }
