"""Arranges a table in aligned columns. In a wide box, its rows are split into parts that are side by side."""

import math
from itertools import accumulate
from typing import NamedTuple

from ..document import BLANK_CELL, Align, Column, Document, Table
from ..geometry import Box
from ..styles import ResolvedStyle, resolve_text_style
from ..text.prices import is_price_column
from .arrangement import Arrangement
from .elements import BlockElement, TextElement, compute_part_length, distribute_columns, distribute_rows

COLUMN_GAP, PART_GAP = 0.8, 2.0  # in units
MIN_PART_WIDTH, MIN_PART_ROWS = 11, 3


class Row(NamedTuple):
    cells: dict[int, TextElement]  # by column index
    spanning_cells: list[TextElement]  # as wide as the row, under `cells`: a description or a section heading


type MeasuredRow = tuple[Row, list[float]]  # with the heights from `_measure_row`


class TableStructure:
    """The roles of a table's rows and columns, inferred from their cells. Both are identified by index."""

    def __init__(self, table: Table) -> None:
        self.cell_texts = [{column: text for column, text in enumerate(row) if text.strip()} for row in table.rows]
        used_columns = sorted({column for row in self.cell_texts for column in row})
        self.columns = {
            column: table.columns[column] if column < len(table.columns) else Column() for column in used_columns
        }
        is_list = used_columns == [0]
        body_indices = [
            index
            for index, row in enumerate(self.cell_texts)
            if row and (is_list or set(row) != {0} or BLANK_CELL in table.rows[index])
        ]
        self.header_index = body_indices.pop(0) if table.header and body_indices else None
        self.body_indices = set(body_indices)  # any other non-empty row is a section heading
        self.price_columns = {
            column for column in used_columns if column and is_price_column(self._get_body_cells(column))
        }
        # With a name, a description and a price, the description defaults to `below`.
        is_menu = (
            len(used_columns) - len(self.price_columns) == 2 and bool(self.price_columns) and self.header_index is None
        )
        description_columns = set(used_columns) - self.price_columns if is_menu else set()
        below_overrides = {column: self.columns[column].below for column in used_columns[1:]}
        self.below_columns = {
            column
            for column, below in below_overrides.items()
            if below or (below is None and column in description_columns)
        }

    def _get_body_cells(self, column: int) -> list[str]:
        return [self.cell_texts[index][column] for index in self.body_indices if column in self.cell_texts[index]]

    def get_column_style(self, column: int, inherited: ResolvedStyle) -> ResolvedStyle:
        align: Align = "left" if len(self.columns) > 1 else inherited.align or "left"
        role = "small" if column in self.below_columns else inherited.role or "body"
        return inherited._replace(role=role, align="right" if column in self.price_columns else align)


def _create_rows(
    document: Document, table: Table, structure: TableStructure, inherited: ResolvedStyle
) -> dict[int, Row]:
    """Return the non-empty rows by index."""
    column_styles = {
        column_index: resolve_text_style(document, column, structure.get_column_style(column_index, inherited))
        for column_index, column in structure.columns.items()
    }
    heading_style = resolve_text_style(document, Column(role="heading"), inherited)
    rows: dict[int, Row] = {}
    for index, texts in enumerate(structure.cell_texts):
        is_section = index not in structure.body_indices and index != structure.header_index
        for column, text in texts.items():
            if is_section:
                caption, cell_style = "", heading_style._replace(align=heading_style.align or "left")
            elif index == structure.header_index:
                caption, cell_style = "", heading_style._replace(align=column_styles[column].align, size=0.75)
            else:
                caption, cell_style = structure.columns[column].caption, column_styles[column]
            element = TextElement(table, text, caption, cell_style, (index, column))
            row = rows.setdefault(index, Row({}, []))
            if is_section or column in structure.below_columns:
                row.spanning_cells.append(element)
            else:
                row.cells[column] = element
    return rows


class TableElement(BlockElement):
    default_gap = 0.35
    can_grow = True

    def __init__(self, document: Document, table: Table, resolved_style: ResolvedStyle) -> None:
        super().__init__(document, table)
        structure = TableStructure(table)
        rows = _create_rows(document, table, structure, resolved_style)
        self.rows, self.price_columns = list(rows.values()), structure.price_columns
        self.header = None if structure.header_index is None else rows[structure.header_index]
        self.preferred_widths: dict[int, float] = {}  # in units, by column index, without wrapping
        self.min_widths: dict[int, float] = {}  # with wrapping at every word
        for column in structure.columns:
            if cells := [row.cells[column] for row in self.rows if column in row.cells]:
                self.preferred_widths[column] = max(cell.measured_text.width * cell.scale for cell in cells) * 1.04
                longest_word = max(cell.measured_text.measure_longest_word() * cell.scale for cell in cells)
                self.min_widths[column] = (
                    self.preferred_widths[column] if column in self.price_columns else longest_word
                )

    def _compute_part_count(self, width: float, unit: float) -> int:
        if self.block.across:
            return max(min(self.block.across, len(self.rows)), 1)
        row_width = max(
            sum(self.preferred_widths.values()) + COLUMN_GAP * (len(self.preferred_widths) - 1), MIN_PART_WIDTH
        )
        fitting_count = int((width / unit + PART_GAP) / (row_width + PART_GAP))
        return max(min(fitting_count, len(self.rows) // MIN_PART_ROWS, 4), 1)

    def _compute_column_widths(self, width: float, unit: float) -> dict[int, float] | None:
        available_width = width / unit - COLUMN_GAP * max(len(self.preferred_widths) - 1, 0)
        preferred_total, min_total = sum(self.preferred_widths.values()), sum(self.min_widths.values())
        if available_width <= 0 or available_width < min_total:
            return None
        if available_width >= preferred_total:
            text_columns = self.preferred_widths.keys() - self.price_columns or self.preferred_widths.keys()
            extra_width = (available_width - preferred_total) / max(len(text_columns), 1)
            return {
                column: (preferred + extra_width * (column in text_columns)) * unit
                for column, preferred in self.preferred_widths.items()
            }
        ratio = (available_width - min_total) / (preferred_total - min_total)
        return {
            column: (min_width + (self.preferred_widths[column] - min_width) * ratio) * unit
            for column, min_width in self.min_widths.items()
        }

    def _measure_row(self, row: Row, widths: dict[int, float], width: float, unit: float) -> list[float]:
        """Return the height of `row.cells`, followed by the height of each spanning cell."""
        cell_height = max(
            (element.measure_height(widths[column], unit) for column, element in row.cells.items()), default=0
        )
        return [cell_height, *(element.measure_height(width, unit) for element in row.spanning_cells)]

    def _split_into_parts(self, width: float, unit: float) -> tuple[dict[int, float], list[list[MeasuredRow]]] | None:
        """Return the column widths and the rows of each part, or None if the columns do not fit in `width`."""
        part_count = self._compute_part_count(width, unit)
        part_width = compute_part_length(width, part_count, PART_GAP * unit)
        widths = self._compute_column_widths(part_width, unit)
        if widths is None:
            return None
        rows = [(row, self._measure_row(row, widths, part_width, unit)) for row in self.rows]
        starts = self._find_part_starts([sum(heights) + self.gap * unit for _, heights in rows], part_count)
        parts = [rows[start:end] for start, end in zip(starts, [*starts[1:], len(rows)], strict=True)]
        for part in parts:
            for row, heights in part[1:]:
                if not row.cells:
                    heights[0] = 0.5 * unit  # space above a heading groups it with the rows below
        header = [measured_row for measured_row in parts[0] if measured_row[0] is self.header]
        return widths, [parts[0], *(header + part for part in parts[1:])]

    def _find_part_starts(self, heights: list[float], part_count: int) -> list[int]:
        """Return the first row index of each part. Prefer equal heights, and split before a heading, not after it."""
        tops = [0.0, *accumulate(heights)]
        part_height = tops[-1] / part_count

        def compute_cost(start: int, ideal_top: float) -> float:
            is_after_heading = not self.rows[start - 1].cells or self.rows[start - 1] is self.header
            return abs(tops[start] - ideal_top) / part_height + is_after_heading - 0.4 * (not self.rows[start].cells)

        starts = [0]
        for part_index in range(1, part_count):
            candidates = range(starts[-1] + 1, len(heights) - (part_count - part_index) + 1)
            starts.append(min((compute_cost(start, part_index * part_height), start) for start in candidates)[1])
        return starts

    def measure_content_height(self, width: float, unit: float) -> float:
        measured = self._split_into_parts(width, unit)
        if measured is None:
            return math.inf
        return max(self._measure_part(part, self.gap * unit) for part in measured[1])

    @staticmethod
    def _measure_part(part: list[MeasuredRow], gap: float) -> float:
        return sum(sum(heights) for _, heights in part) + gap * max(len(part) - 1, 0)

    def arrange_content(self, box: Box, unit: float, valign: str, arrangement: Arrangement) -> None:
        measured = self._split_into_parts(box.width, unit)
        assert measured is not None  # `unit` was selected so that the table fits
        widths, parts = measured
        # Free height widens the row gap, equally in every part so that their rows stay aligned.
        free_gap = min(
            (box.height - self._measure_part(part, self.gap * unit)) / max(len(part) - 1, 1) for part in parts
        )
        gap = self.gap * unit + max(free_gap if valign == "spread" else min(free_gap, 0.9 * unit), 0)
        [content_box] = distribute_rows(box, [max(self._measure_part(part, gap) for part in parts)], 0, valign)
        part_widths = [compute_part_length(box.width, len(parts), PART_GAP * unit)] * len(parts)
        for part, part_box in zip(parts, distribute_columns(content_box, part_widths, PART_GAP * unit), strict=True):
            row_boxes = distribute_rows(part_box, [sum(heights) for _, heights in part], gap, "top")
            for (row, heights), row_box in zip(part, row_boxes, strict=True):
                cells_box, *spanning_boxes = distribute_rows(row_box, heights, 0, "top")
                columns = distribute_columns(cells_box, list(widths.values()), COLUMN_GAP * unit)
                for column, cell_box in zip(widths, columns, strict=True):
                    if column in row.cells:
                        row.cells[column].arrange(cell_box, unit, "top", arrangement)
                for element, spanning_box in zip(row.spanning_cells, spanning_boxes, strict=True):
                    element.arrange(spanning_box, unit, "top", arrangement)
