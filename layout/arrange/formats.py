"""Converts a document to another canvas size, and reorients its blocks for the new aspect ratio."""

import math
from itertools import pairwise

from ..document import MAX_SIDE, MIN_SIDE, Document, Entry, Group, Item, walk_entries
from ..errors import LayoutError
from ..geometry import Box, Size
from .blocks import arrange, get_entry_box
from .elements import RULE_ASPECT, choose_column_count
from .reflow import Reflow

ASPECT_TOLERANCE = 0.02  # within this relative change of aspect ratio, boxes are only scaled
MIN_REORIENT_STRETCH = 1.45
MIN_TWO_COLUMN_LINES = 6


def reformat(document: Document, width: int = 0, height: int = 0) -> Document:
    """Return `document` rearranged for `width` x `height`. A side of 0 is unchanged."""
    old_size, new_size = document.size, Size(width or document.width, height or document.height)
    if new_size == old_size:
        return document
    if not all(MIN_SIDE <= side <= MAX_SIDE for side in new_size):
        raise LayoutError(
            f"The size {new_size} cannot be used: each side must be from {MIN_SIDE} to {MAX_SIDE:,} pixels."
        )
    result = document.model_copy(deep=True, update={"width": new_size.width, "height": new_size.height})
    if not result.items:
        return result
    old_boxes = [get_entry_box(entry, old_size) for entry in document.items]
    if abs(new_size.aspect / old_size.aspect - 1) <= ASPECT_TOLERANCE:
        new_boxes = [box.transform(old_size.box, new_size.box) for box in old_boxes]
    else:
        new_boxes = Reflow(document.items, old_boxes, old_size, new_size).compute_boxes()
        _copy_object_aspects(document, result)
    for index, (entry, old_box, box) in enumerate(zip(result.items, old_boxes, new_boxes, strict=True)):
        box = Box(*entry.formats.pop(new_size.key, box.round_edges().ensure_min_size()))
        entry.bbox = box.left, box.top, box.right, box.bottom
        result.items[index] = _reorient_blocks(entry, box.aspect / old_box.aspect, new_size.aspect)
    return result


def _copy_object_aspects(document: Document, result: Document) -> None:
    """Set `aspect` on each nested object of `result` to the aspect ratio of its box in `document`."""
    if all(isinstance(entry, Item) for entry in document.items):
        return
    original_boxes = {id(item.source): item.box for item in arrange(document).items}
    top_level_ids = set(map(id, document.items))
    for original, entry in zip(walk_entries(document.items), walk_entries(result.items), strict=True):
        box = original_boxes.get(id(original))
        if not isinstance(entry, Item) or entry.label == "text" or id(original) in top_level_ids:
            continue
        if box and box.area and not entry.aspect and "stretch" not in (entry.anchor_x, entry.anchor_y):
            entry.aspect = round(min(max(box.aspect, 1 / RULE_ASPECT), 1000), 3)


def _reorient_blocks(entry: Entry, stretch: float, canvas_aspect: float) -> Entry:
    """Convert between stacks and columns, and resize grids. `stretch` is the new aspect ratio divided by the old."""
    if not isinstance(entry, Group) or not entry.items:
        return entry
    is_wider = stretch >= MIN_REORIENT_STRETCH
    is_taller = stretch <= 1 / MIN_REORIENT_STRETCH
    if entry.turn and entry.block == "stack" and is_wider and canvas_aspect > 1.2:
        return _convert_stack_to_columns(entry, stretch, canvas_aspect)
    changes: dict[str, object] = {}
    if entry.turn and entry.block == "columns" and is_taller and canvas_aspect < 1.05:
        changes = {"block": "stack"}
        # Each of n children becomes n times wider and n times shorter. The cap stops nested stacks from reorienting.
        stretch = min(stretch * len(entry.items) ** 2, 1)
    elif entry.block == "grid":
        if entry.turn and entry.across and (is_wider or is_taller):
            changes = {"across": choose_column_count(len(entry.items), entry.across * math.sqrt(stretch))}
        stretch = 1  # cells approximately keep their aspect ratio
    changes["items"] = [_reorient_blocks(child, stretch, canvas_aspect) for child in entry.items]
    return entry.model_copy(update=changes)


def _is_line(entry: Entry) -> bool:
    """Return whether `entry` is text, a rule, an ornament, or a block of only those. Lines stay stacked vertically."""
    if isinstance(entry, Item):
        return entry.hidden or entry.label == "text" or entry.weight < 0.5 or (entry.aspect or 1) >= RULE_ASPECT
    if entry.block == "table" or entry.block == "grid" or entry.caption or entry.fill:
        return entry.hidden
    return entry.hidden or all(map(_is_line, entry.items))


def _convert_stack_to_columns(stack: Group, stretch: float, canvas_aspect: float) -> Group:
    entries = stack.items
    large_indices = [index for index, entry in enumerate(entries) if not _is_line(entry)]
    object_indices = [index for index in large_indices if isinstance(entries[index], Item)]
    header: list[Entry] = []
    footer: list[Entry] = []
    if len(large_indices) == len(object_indices) == 1 and len(entries) > 1:
        # With one object, all other entries form a column beside it.
        [object_index] = object_indices
        parts = [
            entries[:object_index] + entries[object_index + 1 :],
            [entries[object_index].model_copy(update={"weight": 1})],
        ]
        parts = parts[::-1] if object_index == 0 else parts
    elif len(large_indices) > 1:
        # The header and the footer span all columns, and each large entry keeps the lines that follow it.
        header, footer = entries[: large_indices[0]], entries[large_indices[-1] + 1 :]
        parts = [entries[start:end] for start, end in pairwise([*large_indices, large_indices[-1] + 1])]
    elif not large_indices and len(entries) >= MIN_TWO_COLUMN_LINES:
        split_index = (len(entries) + 1) // 2
        parts = [entries[:split_index], entries[split_index:]]
    elif not large_indices and len(entries) > 1 and all(isinstance(entry, Group) for entry in entries):
        parts = [[entry] for entry in entries]
    else:
        children = [_reorient_blocks(entry, stretch, canvas_aspect) for entry in entries]
        return stack.model_copy(update={"items": children})

    columns: list[Entry] = [
        part[0] if len(part) == 1 else Group(block="stack", items=part, gap=stack.gap, valign=stack.valign)
        for part in parts
    ]
    if header or footer:
        return stack.model_copy(update={"items": [*header, Group(block="columns", items=columns), *footer]})
    return stack.model_copy(update={"block": "columns", "items": columns, "gap": None})
