"""The elements that measure and arrange the contents of blocks.

Every length in a block is a multiple of `unit`, the font size of its body text. An element measures its height for
a width and a unit, and the top-level block uses the largest unit at which all of its contents fit.
"""

import math
from abc import ABC, abstractmethod

from ..document import MAX_COLUMNS, Document, Entry, Group, Item, Role, Table
from ..geometry import ALIGNMENT_RATIOS, Box
from ..styles import ResolvedStyle, create_object_caption, resolve_color
from ..text.metrics import LINE_HEIGHT, MeasuredText, WrappedText, measure_wrapped_text
from .arrangement import Arrangement, PositionedItem, create_positioned_item, create_positioned_text

ROLE_SIZES = {"title": 3.2, "subtitle": 1.5, "heading": 1.3, "body": 1.0, "small": 0.8}
OBJECT_HEIGHT_UNITS = 10  # the preferred height of an object of weight 1
RULE_ASPECT = 8  # an object with at least this aspect ratio is a rule or a band, and does not grow


def compute_text_scale(role: Role, measured_text: MeasuredText) -> float:
    """Return the font size in units. A short title is larger than a long one, and always larger than the next role."""
    if role not in ("title", "subtitle"):
        return ROLE_SIZES[role]
    typical_width, min_scale = (9, 0.55) if role == "title" else (18, 0.75)
    return ROLE_SIZES[role] * min(max(math.pow(typical_width / measured_text.width, 0.35), min_scale), 1.25)


def shrink_box_to_text(box: Box, wrapped_text: WrappedText, x_ratio: float, y_ratio: float) -> Box:
    """Return the part of `box` that `wrapped_text` occupies. The model scales text to fill whatever box it is given."""
    width, height = measure_wrapped_text(wrapped_text)
    width = min(max(width * 1.04, wrapped_text.font_size), box.width)
    return box.align_inner_box(width, min(height, box.height), x_ratio, y_ratio)


class Element(ABC):
    weight = 1.0
    can_grow = False  # whether it expands into free height

    @abstractmethod
    def measure_height(self, width: float, unit: float) -> float:
        """Return the required height in pixels, or infinity if the element does not fit in `width`."""

    @abstractmethod
    def arrange(self, box: Box, unit: float, valign: str, arrangement: Arrangement) -> None:
        """Append its items, all inside `box`, to `arrangement`. `valign` is the parent block's default alignment."""


class TextElement(Element):
    def __init__(
        self, source: Entry, text: str, caption: str, resolved_style: ResolvedStyle, cell: tuple[int, int] | None = None
    ):
        self.source, self.text, self.caption, self.cell = source, text, caption, cell
        self.resolved_style = resolved_style
        self.weight = source.weight
        self.measured_text = MeasuredText(text)
        self.scale = compute_text_scale(resolved_style.role or "body", self.measured_text) * (resolved_style.size or 1)

    def compute_font_size(self, width: float, unit: float) -> float:
        font_size = unit * self.scale
        single_line_size = width / self.measured_text.width
        if single_line_size >= font_size:
            return font_size
        if self.resolved_style.role in ("title", "subtitle") and single_line_size >= 0.75 * font_size:
            return single_line_size
        return min(font_size, width / self.measured_text.measure_longest_word())

    def measure_height(self, width: float, unit: float) -> float:
        font_size = self.compute_font_size(width, unit)
        return len(self.measured_text.wrap(width / font_size)) * font_size * LINE_HEIGHT

    def arrange(self, box: Box, unit: float, valign: str, arrangement: Arrangement) -> None:
        font_size = self.compute_font_size(box.width, unit)
        wrapped_text = WrappedText(font_size, self.measured_text.wrap_balanced(box.width / font_size))
        x_ratio, y_ratio = ALIGNMENT_RATIOS[self.resolved_style.align or "center"], ALIGNMENT_RATIOS.get(valign, 0.5)
        text_box = shrink_box_to_text(box, wrapped_text, x_ratio, y_ratio)
        item = create_positioned_text(
            self.source, self.text, self.caption, self.resolved_style, text_box.round_edges(), wrapped_text
        )
        item.cell = self.cell
        arrangement.items.append(item)


class ObjectElement(Element):
    def __init__(self, item: Item, resolved_style: ResolvedStyle) -> None:
        self.item, self.weight, self.align = item, item.weight, resolved_style.align or "center"
        self.can_grow = (item.aspect or 1) < RULE_ASPECT

    def measure_height(self, width: float, unit: float) -> float:
        preferred_height = OBJECT_HEIGHT_UNITS * unit * self.weight
        return min(preferred_height, max(width / self.item.aspect, unit / 8)) if self.item.aspect else preferred_height

    def arrange(self, box: Box, unit: float, valign: str, arrangement: Arrangement) -> None:
        if self.item.aspect and (self.can_grow or box.height > unit / 7):
            box = box.fit_aspect_ratio(self.item.aspect, ALIGNMENT_RATIOS[self.align])
        arrangement.items.append(create_positioned_item(arrangement.document, self.item, box.round_edges()))


class BlockElement(Element):
    """The base class of blocks. It handles the padding and the panel behind the contents."""

    default_gap = 0.6

    def __init__(self, document: Document, block: Group | Table) -> None:
        self.block, self.weight = block, block.weight
        self.fill = resolve_color(document, block.fill)
        self.has_panel = bool(block.caption.strip() or self.fill)
        self.padding = block.padding if block.padding is not None else 0.7 * self.has_panel
        self.gap = block.gap if block.gap is not None else self.default_gap

    @abstractmethod
    def measure_content_height(self, width: float, unit: float) -> float: ...

    @abstractmethod
    def arrange_content(self, box: Box, unit: float, valign: str, arrangement: Arrangement) -> None: ...

    def measure_height(self, width: float, unit: float) -> float:
        padding = 2 * self.padding * unit
        return self.measure_content_height(width - padding, unit) + padding if width > padding else math.inf

    def arrange(self, box: Box, unit: float, valign: str, arrangement: Arrangement) -> None:
        arrangement.blocks.append((self.block, box.round_edges()))
        if self.has_panel:
            caption = create_object_caption(self.block.caption.strip() or "A plain panel.", self.fill)
            arrangement.items.append(
                PositionedItem(self.block, "object", caption, box.round_edges(), ResolvedStyle(color=self.fill))
            )
        self.arrange_content(box.inset(self.padding * unit), unit, self.block.valign or valign, arrangement)


def distribute_rows(box: Box, heights: list[float], gap: float, valign: str) -> list[Box]:
    """Return rows of the given `heights` inside `box`, with the free height distributed according to `valign`."""
    free_height = max(box.height - sum(heights) - gap * (len(heights) - 1), 0)
    if valign == "spread" and len(heights) > 1:
        gap, free_height = gap + free_height / (len(heights) - 1), 0
    top = box.top + free_height * ALIGNMENT_RATIOS.get(valign, 0.5)
    rows = []
    for height in heights:
        rows.append(Box(box.left, top, box.right, top + height))
        top += height + gap
    return rows


def distribute_columns(box: Box, widths: list[float], gap: float) -> list[Box]:
    return [row.transpose() for row in distribute_rows(box.transpose(), widths, gap, "top")]


def compute_part_length(length: float, part_count: int, gap: float) -> float:
    return (length - gap * (part_count - 1)) / part_count


class GroupElement(BlockElement):
    def __init__(self, document: Document, group: Group, children: list[Element]) -> None:
        super().__init__(document, group)
        self.children = children
        self.can_grow = self.has_panel or any(child.can_grow for child in children)


class StackElement(GroupElement):
    def measure_content_height(self, width: float, unit: float) -> float:
        gaps = self.gap * unit * max(len(self.children) - 1, 0)
        return sum(child.measure_height(width, unit) for child in self.children) + gaps

    def arrange_content(self, box: Box, unit: float, valign: str, arrangement: Arrangement) -> None:
        heights = [child.measure_height(box.width, unit) for child in self.children]
        free_height = max(box.height - sum(heights) - self.gap * unit * (len(heights) - 1), 0)
        growth_weights = [child.weight * child.can_grow for child in self.children]
        if total_weight := sum(growth_weights):
            heights = [
                height + free_height * weight / total_weight
                for height, weight in zip(heights, growth_weights, strict=True)
            ]
        for child, row in zip(self.children, distribute_rows(box, heights, self.gap * unit, valign), strict=True):
            child.arrange(row, unit, "middle", arrangement)


class ColumnsElement(GroupElement):
    default_gap = 1.0

    def _compute_column_widths(self, width: float, unit: float) -> list[float]:
        available_width = width - self.gap * unit * (len(self.children) - 1)
        total_weight = sum(child.weight for child in self.children)
        return [available_width * child.weight / total_weight for child in self.children]

    def measure_content_height(self, width: float, unit: float) -> float:
        column_widths = self._compute_column_widths(width, unit)
        if any(column_width <= 0 for column_width in column_widths):
            return math.inf
        columns = zip(self.children, column_widths, strict=True)
        return max((child.measure_height(column_width, unit) for child, column_width in columns), default=0)

    def arrange_content(self, box: Box, unit: float, valign: str, arrangement: Arrangement) -> None:
        columns = distribute_columns(box, self._compute_column_widths(box.width, unit), self.gap * unit)
        for child, column in zip(self.children, columns, strict=True):
            child.arrange(column, unit, valign, arrangement)


class GridElement(GroupElement):
    default_gap = 0.8

    def __init__(self, document: Document, group: Group, children: list[Element], aspect: float) -> None:
        super().__init__(document, group, children)
        self.can_grow = True
        column_count = group.across or choose_column_count(len(children), math.sqrt(len(children) * aspect))
        self.column_count = min(column_count, len(children)) or 1
        self.row_count = math.ceil(len(children) / self.column_count) or 1

    def measure_content_height(self, width: float, unit: float) -> float:
        cell_width = compute_part_length(width, self.column_count, self.gap * unit)
        if cell_width <= 0:
            return math.inf
        cell_height = max((child.measure_height(cell_width, unit) for child in self.children), default=0)
        return cell_height * self.row_count + self.gap * unit * (self.row_count - 1)

    def arrange_content(self, box: Box, unit: float, valign: str, arrangement: Arrangement) -> None:
        gap = self.gap * unit
        widths = [compute_part_length(box.width, self.column_count, gap)] * self.column_count
        rows = distribute_rows(box, [compute_part_length(box.height, self.row_count, gap)] * self.row_count, gap, "top")
        cells = (cell for row in rows for cell in distribute_columns(row, widths, gap))
        for child, cell in zip(self.children, cells, strict=False):
            # Nested blocks are top-aligned with each other unless the grid sets `valign`.
            default_valign = "top" if isinstance(child, BlockElement) else valign
            child.arrange(cell, unit, self.block.valign or default_valign, arrangement)


def choose_column_count(cell_count: int, ideal_count: float) -> int:
    """Return a column count near `ideal_count`, with a penalty for empty cells in the last row."""

    def compute_cost(column_count: int) -> float:
        return abs(math.log(column_count / ideal_count)) + 1.5 * (-cell_count % column_count) / cell_count

    return min(range(1, min(cell_count, MAX_COLUMNS) + 1), key=compute_cost, default=1)
