"""Arranges a document by flattening its blocks into positioned items."""

import math

from ..document import Document, Entry, Group, Item, Table, format_entry_name
from ..errors import LayoutError
from ..geometry import Box, Size
from ..styles import ResolvedStyle, merge_explicit_styles, resolve_text_style
from .arrangement import Arrangement, create_positioned_item
from .elements import ColumnsElement, Element, GridElement, ObjectElement, StackElement, TextElement
from .tables import TableElement

BODY_LINES_PER_SIDE = 27  # the side of a square canvas divided by the largest font size of body text
MIN_UNIT = 1e-6


def arrange(document: Document) -> Arrangement:
    arrangement = Arrangement(document)
    max_unit = math.sqrt(document.width * document.height) / BODY_LINES_PER_SIDE
    for entry in document.items:
        if entry.hidden:
            continue
        box = get_entry_box(entry, document.size)
        if isinstance(entry, Item):
            arrangement.items.append(create_positioned_item(document, entry, box))
            continue
        box = box.round_edges().intersect(document.size.box)
        element = _create_element(document, entry, ResolvedStyle(), box.aspect if box.area else 1)
        if not box.area or (unit := _find_max_unit(element, box, max_unit)) is None:
            raise LayoutError(
                f"{format_entry_name(entry).capitalize()} does not fit on the canvas. Move it inward or enlarge it."
            )
        element.arrange(box, unit, "middle", arrangement)
    return arrangement


def get_entry_box(entry: Entry, size: Size) -> Box:
    """Return the box of a top-level entry. If it has one only for another format, scale that box to `size`."""
    if edges := entry.bbox or entry.formats.get(size.key):
        return Box(*edges)
    key, edges = next(iter(entry.formats.items()))
    width, height = (max(int(side), 1) for side in key.split("x"))
    format_box = Box(*edges)
    return (
        format_box.scale(size.width / width, size.height / height)
        .fit_aspect_ratio(format_box.aspect)
        .round_edges()
        .ensure_min_size()
    )


def _create_element(document: Document, entry: Entry, inherited: ResolvedStyle, aspect: float) -> Element:
    """Create the element tree of `entry`. A grid derives its column count from `aspect`, its estimated aspect ratio."""
    if isinstance(entry, Item):
        if entry.label != "text":
            return ObjectElement(entry, inherited.merge(entry))
        style = resolve_text_style(document, entry, inherited._replace(role=inherited.role or "body"))
        return TextElement(entry, entry.text or "", entry.caption, style._replace(align=style.align or "center"))
    style = merge_explicit_styles(document, entry, inherited)
    if isinstance(entry, Table):
        return TableElement(document, entry, style)
    visible_entries = [child for child in entry.items if not child.hidden]
    children = [
        _create_element(document, child, style, _estimate_child_aspect(entry, aspect)) for child in visible_entries
    ]
    if entry.block == "grid":
        return GridElement(document, entry, children, aspect)
    return (StackElement if entry.block == "stack" else ColumnsElement)(document, entry, children)


def _estimate_child_aspect(group: Group, aspect: float) -> float:
    if group.block == "stack":
        row_count = sum(0.1 if isinstance(entry, Item) and entry.label == "text" else 1 for entry in group.items)
        return aspect * max(row_count, 1)
    return aspect / len(group.items) if group.block == "columns" else 1


def _find_max_unit(element: Element, box: Box, upper_bound: float) -> float | None:
    """Return the largest unit up to `upper_bound` at which `element` fits in `box`, or None. Uses bisection."""
    lower_bound = upper_bound
    while element.measure_height(box.width, lower_bound) > box.height:
        if lower_bound < MIN_UNIT:
            return None
        lower_bound, upper_bound = lower_bound / 2, lower_bound
    while upper_bound > lower_bound * 1.03:
        unit = math.sqrt(lower_bound * upper_bound)
        if element.measure_height(box.width, unit) <= box.height:
            lower_bound = unit
        else:
            upper_bound = unit
    return lower_bound
