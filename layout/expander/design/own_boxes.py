"""Checks and mends the boxes that a model proposes."""

from ...document import Document, Entry, Group, Item
from ...geometry import Box, Size
from ..brief.genres import Genre
from ..brief.passages import Line
from .compose import document_of
from .content import Packing, entries_for, line_entry
from .plan import Plan

PAGE = Box(0, 0, 100, 100)
SAFE_AREA = PAGE.inset(3)
LEAST_SIDE, GAP = 3, 1  # in percent, like the boxes


def _inside(box: Box, area: Box) -> Box:
    """With its corners in order, at least the least size, and moved into the area."""
    (left, right), (top, bottom) = sorted((box.left, box.right)), sorted((box.top, box.bottom))
    width = min(max(right - left, LEAST_SIDE), area.width)
    height = min(max(bottom - top, LEAST_SIDE), area.height)
    left, top = min(max(left, area.left), area.right - width), min(max(top, area.top), area.bottom - height)
    return Box(left, top, left + width, top + height)


def apart(boxes: list[Box]) -> list[Box]:
    """Pushes each box down past those above that it overlaps, then squeezes all back onto the page."""
    moved = [_inside(box, SAFE_AREA) for box in boxes]
    order = sorted(range(len(moved)), key=lambda index: moved[index].top)
    for position, index in enumerate(order):
        box = moved[index]
        above = [moved[other] for other in order[:position]]
        floor = max((other.bottom for other in above if other.left < box.right and box.left < other.right), default=0)
        top = box.top if floor <= box.top else floor + GAP
        moved[index] = box._replace(top=top, bottom=top + box.height)
    reached = SAFE_AREA._replace(bottom=max([SAFE_AREA.bottom, *(box.bottom for box in moved)]))
    return [box.transform(reached, SAFE_AREA) for box in moved]


def compose_own(plan: Plan, genre: Genre, size: Size) -> Document:
    def pixels(box: Box) -> Box:
        return box.transform(PAGE, size.box).round_edges().ensure_min_size()

    items: list[Entry] = [
        Item(label="object", caption=caption, bbox=pixels(_inside(box, PAGE))) for caption, box in plan.picture_boxes
    ]
    # Lines that the model wrote have no box of their own, and start at the foot of the page.
    boxes = apart([plan.boxes.get(index, Box(10, 92, 90, 97)) for index in range(len(plan.passages))])
    for passage, box in zip(plan.passages, map(pixels, boxes), strict=True):
        if isinstance(passage, Line):
            item = line_entry(passage)
            items.append(item.model_copy(update={"bbox": tuple(box), "align": item.align or plan.align}))
        else:
            entries = entries_for([passage], Packing.LOOSE, box.aspect, plan.align, genre.name == "comic")
            items.append(Group(block="stack", bbox=box, items=entries))
    return document_of(plan, genre, size, items)
