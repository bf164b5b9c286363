"""Reads the pasted rows of a menu or price list. Each cell keeps its text exactly as typed."""

import csv
import io
import re

from ..document import MAX_BOXES, MAX_COLUMNS, MAX_TEXT_LENGTH, Table
from ..errors import LayoutError
from ..text.placeholders import PlaceholderMask
from ..text.prices import has_currency, is_price_column
from .row_parsing import (
    PricedLine,
    Rows,
    convert_section_column,
    find_price_candidates,
    has_header,
    join_description_lines,
    join_price_lines,
    remove_empty_cells,
    split_line,
    split_lines,
)

MAX_LENGTH = 200_000

_SIZE_LIMIT_MESSAGE = (
    f"A table holds at most {MAX_BOXES:,} cells, {MAX_COLUMNS} to a row, of {MAX_TEXT_LENGTH:,} characters each."
)
_FENCE = re.compile(r"(?:```|~~~)[\w+-]*")
_MARKDOWN_RULE = re.compile(r"[\s|:]*-{3}[\s|:-]*")
_LINE_MARKER = re.compile(r"\A(?:[-*+] |#{1,6} |[•▪●◦‣])\s*")
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
# Terminal color codes and control characters other than whitespace, which a printed cell cannot show.
_CONTROL = re.compile(r"\x1b\[[\d;]{0,20}m|[\x00-\x08\x0e-\x1f\x7f\ufeff]")
_MASKED_COMMA = "\ud800"  # a lone surrogate, which valid text cannot contain


def read_rows(text: str) -> Table:
    """Parse `text` into a table block that has no `bbox`."""
    if len(text) > MAX_LENGTH:
        raise LayoutError(f"The rows have {len(text):,} characters and the limit is {MAX_LENGTH:,}.")
    placeholders = PlaceholderMask(text)
    lines = _remove_markup(re.split(r"\r\n|[\r\n\u2028\u2029]", _CONTROL.sub("", placeholders.masked_text)))
    if sum(bool(line.strip(" \t,;")) for line in lines) > 10 * MAX_BOXES:  # a quoted cell may span lines
        raise LayoutError(_SIZE_LIMIT_MESSAGE)
    if (rows := _split_delimited(lines)) is None:
        rows = split_lines([_LINE_MARKER.sub("", line.strip()) for line in lines])
        rows = join_description_lines(join_price_lines(_restore_cells(rows, placeholders)))
    else:
        rows = _restore_cells(rows, placeholders)
    # Reject oversized input before rows are padded. The exact limits apply after a section column is removed.
    cell_columns = [column for row in rows for column, cell in enumerate(row) if cell]
    if len(cell_columns) > 2 * MAX_BOXES or len(set(cell_columns)) > MAX_COLUMNS + 1:
        raise LayoutError(_SIZE_LIMIT_MESSAGE)
    rows = convert_section_column(remove_empty_cells(rows))
    if not rows:
        raise LayoutError("There are no rows here. Paste one dish to a line, with its price at the end.")
    cells = [cell for row in rows for cell in row]
    if len(cells) > MAX_BOXES or max(map(len, rows)) > MAX_COLUMNS or max(map(len, cells)) > MAX_TEXT_LENGTH:
        raise LayoutError(_SIZE_LIMIT_MESSAGE)
    return Table(block="table", rows=rows, header=has_header(rows))


def read_row(line: str) -> list[str]:
    """Return the non-empty cells of a single line, in which only a tab is a delimiter."""
    placeholders, line = PlaceholderMask(line), line.strip()
    cells = placeholders.masked_text.split("\t") if "\t" in line else split_line(placeholders.masked_text.strip())
    return list(filter(None, _restore_cells([cells], placeholders)[0]))


def _restore_cells(rows: Rows, placeholders: PlaceholderMask) -> Rows:
    return [[placeholders.unmask_text(cell).strip() for cell in row] for row in rows]


def _remove_markup(lines: list[str]) -> list[str]:
    """Blank Excel's "sep=" hint, Markdown's fences and rules, and a chat reply's sentences around its fences.

    Each line keeps its index, for error messages.
    """
    fences = [index for index, line in enumerate(lines) if _FENCE.fullmatch(line.strip())]

    def is_markup(index: int, line: str) -> bool:
        is_outside_fences = len(fences) > 1 and not fences[0] <= index <= fences[-1]
        if is_outside_fences and line.endswith(tuple(".:!?。：！？")) and not any(find_price_candidates(line[:-1])):
            return True
        return bool(
            _FENCE.fullmatch(line) or _MARKDOWN_RULE.fullmatch(line) or (not index and re.fullmatch("sep=.?", line))
        )

    return ["" if is_markup(index, line.strip()) else _BOLD.sub(r"\1", line) for index, line in enumerate(lines)]


def _parse_csv(text: str, delimiter: str) -> Rows:
    try:
        return list(csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error:
        # Quotation marks that do not wrap a whole cell are part of the cell text.
        return [line.split(delimiter) for line in text.split("\n")]


def _get_cell_counts(rows: Rows) -> set[int]:
    return {len(row) for row in rows if len(row) > 1}


def _mask_price_commas(line: str) -> str:
    """Mask the commas that group digits or separate notes in a last cell that has a currency."""
    candidate = next(find_price_candidates(line.rstrip()), None)
    if not candidate or "," not in candidate.gap or not has_currency(candidate.price):
        return line
    return candidate.name + candidate.gap + re.sub(r",(?=\d{3}|\d\d,| )", _MASKED_COMMA, candidate.price)


def _split_at_commas(text: str) -> Rows:
    """Parse comma-separated `text`, without splitting the prices in "Sofa, 1,200" and "Sofa,$1,200"."""
    masked = "\n".join(map(_mask_price_commas, text.split("\n")))
    if ", " in text and not re.search(r",[^\s\d]|(?<!\d),\d", text):
        masked = re.sub(r",(?=\d)", _MASKED_COMMA, masked)  # every delimiter is followed by a space
    rows = [[cell.replace(_MASKED_COMMA, ",") for cell in row] for row in _parse_csv(masked, ",")]
    return rows if len(_get_cell_counts(rows)) == 1 else _parse_csv(text, ",")


def _split_delimited(lines: list[str]) -> Rows | None:
    """Return the cells if some character divides `lines` into columns."""
    text, lines = "\n".join(lines), [line.strip() for line in lines if line.strip()]
    if 2 * sum("|" in line for line in lines) > len(lines):
        rows = [re.split(r"(?<!\\)\|", line.removeprefix("|")) for line in lines]
        return [[cell.replace("\\|", "|") for cell in row] for row in rows]
    if 3 * sum("\t" in line for line in lines) > len(lines):
        # Repeated tabs that align the prices give unequal cell counts, unlike a spreadsheet's rows.
        rows = _parse_csv(text, "\t")
        if len(_get_cell_counts(rows)) > 1 and "\t\t" in text:
            return [[cell for cell in row if cell.strip()] for row in rows]
        return rows
    candidates = list(filter(None, (next(find_price_candidates(line), None) for line in lines)))
    for delimiter in ";；,，":
        rows = _split_at_commas(text) if delimiter == "," else _parse_csv(text, delimiter)
        if _is_delimiter(delimiter, list(filter(None, rows)), candidates):
            return rows
    return None


def _is_delimiter(delimiter: str, rows: Rows, candidates: list[PricedLine]) -> bool:
    """Whether splitting at `delimiter` gave real columns. `candidates` are the lines that end in a price."""
    split_rows, cell_counts = [row for row in rows if len(row) > 1], _get_cell_counts(rows)
    if 2 * len(split_rows) <= len(rows):
        return False
    if len(cell_counts) > 1:
        # Rows of unequal length count only if `delimiter` is never punctuation or part of a price.
        is_unambiguous = all(
            gap == delimiter and delimiter not in price and f"{delimiter} " not in name
            for name, gap, price in candidates
        )
        return is_unambiguous and delimiter.isascii() and 2 * len(candidates) > len(rows)
    # In "Fish, chips 12" and "Latte 4,50" the comma is part of the cell text.
    undelimited_prices = [price for _, gap, price in candidates if not gap.rstrip().endswith(delimiter)]
    if 2 * len(undelimited_prices) <= len(rows):
        return True
    comma_price_count = sum(re.search(r",\d\d", price) is not None for price in undelimited_prices)
    if delimiter == "," and (cell_counts == {2} or 2 * comma_price_count > len(split_rows)):
        return False
    return any(is_price_column(column) for column in zip(*split_rows, strict=True))
