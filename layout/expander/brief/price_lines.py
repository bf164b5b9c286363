"""Finds the price lists and tables among lines of copy."""

import re

from ...reading.rows import read_row, read_rows
from ...text.metrics import measure_text_width
from ...text.prices import has_currency, is_price
from .facts import FACT_OF_KIND
from .passages import Rows

HEADING_EMS = 14
MAX_ROW_LENGTH = 400


def priced_cells(line: str) -> list[str] | None:
    """The name, any description and the price, if the line ends in a price and not in a date or a phone number."""
    if len(line) > MAX_ROW_LENGTH or not re.search(r"\w", line):
        return None
    cells = read_row(line)
    if len(cells) < 2 or not is_price(cells[-1]):
        return None
    if not has_currency(cells[-1]):
        others = (FACT_OF_KIND[kind].finditer(line) for kind in ("date", "time", "address", "phone number"))
        if re.fullmatch(r"(?:19|20)\d\d", cells[-1]) or any(m.end() == len(line) for found in others for m in found):
            return None
    return cells


def is_delimited(line: str) -> bool:
    return "\t" in line or line.count("|") >= 2


def _is_heading(line: str) -> bool:
    return measure_text_width(line) <= HEADING_EMS and not re.search("[,，、。]", line)


def _rows(rows: list[list[str]], header: bool = False) -> Rows:
    return Rows(tuple(map(tuple, rows)), header)


def table_at(lines: list[str], start: int, may_take_heading: bool) -> tuple[Rows, int] | None:
    """The table that starts at that line, and the index of the first line after it."""
    end = start
    while end < len(lines) and is_delimited(lines[end]):
        end += 1
    is_menu_with_tabs = all(priced_cells(line) and "|" not in line for line in lines[start:end])
    if end - start >= 2 and not is_menu_with_tabs:
        table = read_rows("\n".join(lines[start:end]))
        return _rows(table.rows, table.header or bool(re.fullmatch(r"[\s|:-]+", lines[start + 1]))), end
    return _price_list(lines, start, may_take_heading)


def _price_list(lines: list[str], start: int, may_take_heading: bool) -> tuple[Rows, int] | None:
    def cells_at(index: int) -> list[str] | None:
        return priced_cells(lines[index]) if index < len(lines) else None

    rows: list[list[str]] = []
    index, notes = start, 0
    while index < len(lines):
        line, follows_dish = lines[index], bool(rows) and len(rows[-1]) == 2
        dishes = sum(len(row) > 1 for row in rows) if follows_dish and notes else 0
        if cells := cells_at(index):
            rows.append(cells)
        elif _is_heading(line) and cells_at(index + 1) and not (follows_dish and line[0].islower()):
            rows.append([line])
        elif follows_dish and (_leads_to_dish(lines, index) or (notes and notes == dishes - 1)):
            rows[-1].insert(1, line)
            notes += 1
        else:
            break
        index += 1
    if sum(len(row) > 1 for row in rows) < 2:
        return None
    if len(rows[0]) == 1 and not may_take_heading and sum(len(row) == 1 for row in rows) == 1:
        return None  # the only heading is the title
    return priced_rows(rows), index


def widened(row: list[str], width: int) -> list[str]:
    """The price stays in the last column of a row that has no description."""
    return row if len(row) == 1 else [*row[:-1], *[""] * (width - len(row)), row[-1]]


def priced_rows(rows: list[list[str]]) -> Rows:
    width = max(map(len, rows))
    return _rows([widened(row, width) for row in rows])


def _leads_to_dish(lines: list[str], index: int) -> bool:
    following = lines[index + 1 : index + 3]
    if following and priced_cells(following[0]):
        return True
    return len(following) == 2 and _is_heading(following[0]) and bool(priced_cells(following[1]))
