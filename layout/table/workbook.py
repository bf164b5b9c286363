"""Reads XLSX worksheets, and applies each cell's number format."""

import re
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element

from babel import Locale
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils import coordinate_to_tuple, range_boundaries
from openpyxl.utils.datetime import from_ISO8601, to_excel

from ..errors import TableError
from .cells import (
    MAX_HEADER_SEARCH_ROWS,
    Cell,
    Row,
    Unprintable,
    check_table_size,
    create_error_cell,
    normalize_cell_text,
    validate_cell_text,
)
from .number_formats import SHORT_DATE, format_value, parse_locale
from .xlsx_package import CellStyle, XlsxPackage, get_flag, get_relationship_id, read_rich_text, unescape_text

MAX_SAMPLE_BYTES = 4 * 1024 * 1024  # of a sheet's XML, searched for the header row
MAX_EXACT_NUMBER = 1e15  # a spreadsheet stores 15 significant digits
MAX_ROW_NUMBER, MAX_COLUMN_NUMBER = 1_048_576, 16_384

# Formats that a file gives only by number (ECMA-376, 18.8.30), where openpyxl has none, an American or a malformed one.
_BUILT_IN_FORMATS = BUILTIN_FORMATS | {
    14: SHORT_DATE,
    22: f"{SHORT_DATE} h:mm",
    44: r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)',
}
_CHINESE_FORMATS = {
    **dict.fromkeys((27, 36, 50, 52, 57), "yyyy年m月"),
    **dict.fromkeys((28, 29, 51, 53, 54, 58), "m月d日"),
    **dict.fromkeys((34, 55), "上午/下午h时mm分"),
    **dict.fromkeys((35, 56), "上午/下午h时mm分ss秒"),
    30: "m-d-yy", 31: "yyyy年m月d日", 32: "h时mm分", 33: "h时mm分ss秒",
}  # fmt: skip
_LITERAL_HYPERLINK = re.compile(r'\s*HYPERLINK\(\s*"((?:[^"]|"")*+)"\s*[,)]', re.IGNORECASE)
_ABSOLUTE_URI = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+:\S", re.IGNORECASE)
_NO_RESULT = Unprintable("is a formula with no result yet. Open the table in a spreadsheet and save it")
_LOST_DIGITS = Unprintable("is a number of more than 15 digits, which a spreadsheet rounds. Retype it as text")
_COMPUTED_LINK = Unprintable("is a link whose address a formula computes. Put the address in a column of its own")
_LOCAL_LINK = Unprintable("links to a local file, which a QR code cannot open. Link to a URL, or remove the link")


def read_sheet_samples(path: Path, locale_name: str) -> dict[str, list[Row]]:
    """Return the first non-empty rows of each visible sheet, by title. The rest of a sheet is not parsed."""
    locale = parse_locale(locale_name)
    with _open_package(path) as package:
        return {title: _WorksheetReader(package, title, locale).read_sample() for title in package.sheet_parts}


def read_worksheet(path: Path, title: str, locale_name: str) -> list[Row]:
    """Return the non-empty rows of the sheet `title`."""
    with _open_package(path) as package:
        return _WorksheetReader(package, title, parse_locale(locale_name)).read_rows()


@contextmanager
def _open_package(path: Path) -> Iterator[XlsxPackage]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield XlsxPackage(archive)
    except TableError:
        raise
    except (
        zipfile.BadZipFile, zlib.error, OSError, EOFError, LookupError, ValueError, TypeError, SyntaxError, RuntimeError
    ):  # fmt: skip
        raise TableError("It is damaged, or is not an Excel workbook. Save it as XLSX or CSV.") from None


class _WorksheetReader:
    def __init__(self, package: XlsxPackage, title: str, locale: Locale | None) -> None:
        self.package, self.part, self.locale = package, package.sheet_parts[title], locale
        self.cells: dict[int, dict[int, Cell]] = {}  # by row number, then column index
        self.link_addresses: dict[int, dict[int, Cell]] = {}
        self.hidden_row_numbers: set[int] = set()
        self.shared_formulas: dict[str, str] = {}
        self.row_number = self.column_number = self.cell_count = self.range_cell_count = 0

    def read_sample(self) -> list[Row]:
        for element in self.package.iterate_elements(self.part, ("c",), ("row",), MAX_SAMPLE_BYTES):
            self._read_element(element)
            if len(self.cells) > MAX_HEADER_SEARCH_ROWS:
                break
        return self._create_rows()

    def read_rows(self) -> list[Row]:
        merged_ranges, hyperlinks = [], []
        for element in self.package.iterate_elements(self.part, ("c", "mergeCell", "hyperlink"), ("row",)):
            if element.tag == "mergeCell":
                merged_ranges.append(element.attrib["ref"])
            elif element.tag == "hyperlink":
                hyperlinks.append(element)
            else:
                self._read_element(element)
                check_table_size(len(self.cells), self.cell_count)
        row_numbers = sorted(self.cells)
        self._apply_hyperlinks(hyperlinks, row_numbers)
        self._apply_merged_ranges(merged_ranges, row_numbers)
        return self._create_rows()

    def _create_rows(self) -> list[Row]:
        return [
            Row(number, cells, 0, number in self.hidden_row_numbers, self.link_addresses.get(number, {}))
            for number, cells in sorted(self.cells.items())
        ]

    def _read_element(self, element: Element) -> None:
        """Read a `row` or `c` element. Without the optional `r` attribute, it follows the previous one."""
        reference = element.get("r")
        if element.tag == "row":
            self.row_number, self.column_number = int(float(reference or self.row_number + 1)), 0
            if get_flag(element, "hidden") or float(element.get("ht") or 1) == 0:
                self.hidden_row_numbers.add(self.row_number)
            return
        self.column_number = coordinate_to_tuple(reference)[1] if reference else self.column_number + 1
        if not len(element):
            return
        formula = self._read_formula(element)
        if cell := self._read_cell(element, has_formula=formula is not None):
            self.cells.setdefault(self.row_number, {})[self.column_number - 1] = cell
            self.cell_count += 1
            if formula and "HYPERLINK(" in formula.upper():
                self._set_link_address(self.row_number, self.column_number - 1, _parse_link_formula(formula, cell))

    def _read_formula(self, element: Element) -> str | None:
        if (formula := element.find("f")) is None:
            return None
        if shared_index := formula.get("si"):  # only the first cell of a shared formula has its text
            return self.shared_formulas.setdefault(shared_index, formula.text or "")
        return formula.text or ""

    def _read_cell(self, element: Element, has_formula: bool) -> Cell:
        kind, raw_value = element.get("t") or "n", element.findtext("v") or ""
        style = self.package.cell_styles.get(int(element.get("s") or 0), CellStyle())
        if (inline_string := element.find("is")) is not None:
            return self._format_cell(read_rich_text(inline_string), style)
        # Libraries that cannot evaluate formulas store no result, or store 0 and request a recalculation.
        if has_formula and (raw_value == "0" and self.package.needs_recalculation if raw_value else kind != "str"):
            return _NO_RESULT
        if not raw_value:
            return ""
        match kind:
            case "e":
                return create_error_cell(raw_value)
            case "b":
                return "TRUE" if raw_value in ("1", "true") else "FALSE"
            case "s":
                return self._format_cell(self.package.get_shared_string(int(raw_value)), style)
            case "d":
                return self._format_cell(to_excel(from_ISO8601(raw_value), self.package.epoch), style)
            case "n":
                return self._format_cell(float(raw_value), style)
        return self._format_cell(unescape_text(raw_value), style)

    def _format_cell(self, value: str | float, style: CellStyle) -> Cell:
        try:
            code = self._get_format_code(style, is_text=isinstance(value, str))
            text = normalize_cell_text(format_value(value, code, self.locale, self.package.epoch))
        except (ValueError, ArithmeticError) as error:
            return Unprintable(
                f"has a number format that cannot be printed: {error}. Choose another, or type it as text"
            )
        if isinstance(value, str):
            return validate_cell_text(text, is_literal=code == "@" or style.has_quote_prefix)
        return _LOST_DIGITS if abs(value) >= MAX_EXACT_NUMBER and "E+" not in code.upper() else text

    def _get_format_code(self, style: CellStyle, is_text: bool) -> str:
        if code := style.format_code or _BUILT_IN_FORMATS.get(style.format_id):
            return str(code)
        if is_text:
            return "General"
        if style.format_id in _CHINESE_FORMATS and not (self.locale and self.locale.language in ("ja", "ko")):
            return _CHINESE_FORMATS[style.format_id]
        raise ValueError("it depends on the language of the spreadsheet")

    def _set_link_address(self, row_number: int, column_index: int, address: Cell) -> None:
        is_usable = isinstance(address, Unprintable) or _ABSOLUTE_URI.match(address)
        self.link_addresses.setdefault(row_number, {})[column_index] = address if is_usable else _LOCAL_LINK

    def _iterate_range(self, bounds: tuple[int, ...], row_numbers: list[int]) -> Iterator[tuple[int, int]]:
        """Yield the row number and column index of each cell within `bounds` that is in a non-empty row."""
        left, top, right, bottom = bounds
        numbers = row_numbers[bisect_left(row_numbers, top) : bisect_right(row_numbers, bottom)]
        self.range_cell_count += len(numbers) * (right - left + 1)
        check_table_size(0, self.range_cell_count)
        return product(numbers, range(left - 1, right))

    def _apply_hyperlinks(self, hyperlinks: list[Element], row_numbers: list[int]) -> None:
        relationships = self.package.read_relationships(self.part) if hyperlinks else {}
        for element in hyperlinks:
            # A link with no relationship leads to a cell of the workbook, and has no address.
            if relationship := relationships.get(get_relationship_id(element)):
                address = "#".join(filter(None, (relationship.target, element.get("location"))))
                for row_number, column_index in self._iterate_range(_parse_range(element.attrib["ref"]), row_numbers):
                    self._set_link_address(row_number, column_index, address)

    def _apply_merged_ranges(self, references: list[str], row_numbers: list[int]) -> None:
        """A vertically merged cell belongs to each of its rows, in the range's first column."""
        for reference in references:
            left, top, _, bottom = _parse_range(reference)
            for row_number, column_index in self._iterate_range((left, top, left, bottom), row_numbers):
                for values in (self.cells, self.link_addresses):
                    if value := values.get(top, {}).get(column_index):
                        values.setdefault(row_number, {})[column_index] = value


def _parse_range(reference: str) -> tuple[int, int, int, int]:
    """Return the inclusive, one-based left, top, right and bottom. "A:A" omits the rows, and "1:1" the columns."""
    left, top, right, bottom = range_boundaries(reference)
    return left or 1, top or 1, right or MAX_COLUMN_NUMBER, bottom or MAX_ROW_NUMBER


def _parse_link_formula(formula: str, result: Cell) -> Cell:
    """Return the address of a formula that calls HYPERLINK. A workbook stores only `result`, the link's label."""
    if literal := _LITERAL_HYPERLINK.match(formula):
        return literal[1].replace('""', '"')
    return result if isinstance(result, str) and _ABSOLUTE_URI.match(result) else _COMPUTED_LINK
