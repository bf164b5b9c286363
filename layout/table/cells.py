"""The rows and cells that the CSV and XLSX readers produce, and detection of the header row."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ..errors import TableError

MAX_ROWS = 100_000
MAX_CELLS = 3_000_000
MAX_HEADER_SEARCH_ROWS = 100

# Spreadsheets export error values in their interface language. A general pattern would also match "#SALE!".
_ERROR_NAMES = """
    N/A REF! NAME? DIV/0! VALUE! NUM! NULL! SPILL! CALC! FIELD! BLOCKED! CONNECT! BUSY! UNKNOWN! PYTHON! GETTING_DATA
    ERROR! NV BEZUG! WERT! ZAHL! ÜBERLAUF! NOM? VALEUR! NOMBRE! NUL! N/D ¡REF! ¿NOMBRE? ¡DIV/0! ¡VALOR! ¡NUM! ¡NULO!
    NOME? VALOR! NÚM! NULO! RIF! VALORE! N/B VERW! NAAM? DEEL/0! WAARDE! GETAL! LEEG! N/D! ADR! NAZWA? DZIEL/0! ARG!
    LICZBA! SAKNAS! REFERENS! NAMN? DIVISION/0! VÄRDEFEL! I/T REFERENCE! NAVN? VÆRDI! VERDI! YOK BAŞV! AD? SAYI/0!
    DEĞER! Н/Д ССЫЛКА! ИМЯ? ДЕЛ/0! ЗНАЧ! ЧИСЛО! ПУСТО!
"""
_ERROR_VALUE = re.compile(rf"#(?:{'|'.join(map(re.escape, _ERROR_NAMES.split()))})|(?:Err|Fehler):[57]\d\d|NaN")
_COLUMN_OVERFLOW = re.compile(r"#{3,}")
_SCIENTIFIC_NOTATION = re.compile(r"-?\d(?:[.,]\d+)?E[+-]\d{2,3}")


class Unprintable(NamedTuple):
    """A cell with no text to print. It is an error only for a layout that uses its column."""

    reason: str  # completes 'The cell under "price" ...'


Cell = str | Unprintable


class Row(NamedTuple):
    number: int  # one-based, as displayed by a spreadsheet
    cells: Mapping[int, Cell]  # by zero-based column index, without the empty cells
    field_count: int = 0  # of a CSV record, including empty fields; 0 in a workbook
    is_hidden: bool = False
    link_addresses: Mapping[int, Cell] = MappingProxyType({})  # by column index


class HeaderMatch(NamedTuple):
    row_index: int  # among the non-empty rows
    match_count: int  # of expected columns that the row names


def normalize_cell_text(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def create_error_cell(error_value: str) -> Unprintable:
    return Unprintable(f"shows the error {error_value}. Correct it")


def validate_cell_text(text: str, is_literal: bool = False) -> Cell:
    """Return `text`, or Unprintable if an export wrote it instead of the value.

    `is_literal` means that the file marks the cell as text, so its author intends what resembles an error value.
    """
    if "\ufffd" in text:
        return Unprintable("contains U+FFFD (\ufffd): an earlier conversion lost a character. Retype it")
    if is_literal:
        return text
    if _ERROR_VALUE.fullmatch(text):
        return create_error_cell(text)
    if _COLUMN_OVERFLOW.fullmatch(text):
        return Unprintable("shows ##### instead of its value. Widen the column or correct the value, and save again")
    if _SCIENTIFIC_NOTATION.fullmatch(text):
        return Unprintable(
            f"shows {text[:30]}, a number rounded to scientific notation. "
            "Restore its digits, and save the table as XLSX with that column formatted as Text"
        )
    return text


def create_column_key(name: Cell) -> str:
    """Normalize case, whitespace and character width, so that equivalent column names compare equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()) if isinstance(name, str) else ""


def check_table_size(row_count: int, cell_count: int) -> None:
    """`row_count` and `cell_count` exclude empty rows and cells."""
    if row_count > MAX_ROWS or cell_count > MAX_CELLS:
        raise TableError(f"It has more than {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Split it into several tables.")


def find_header(rows: Sequence[Row], column_keys: frozenset[str]) -> HeaderMatch:
    """Return the row that names the most of `column_keys`. Ties go to the first row with the typical cell count."""
    keys_by_row = [
        list(filter(None, map(create_column_key, row.cells.values()))) for row in rows[:MAX_HEADER_SEARCH_ROWS]
    ]
    if not keys_by_row:
        return HeaderMatch(0, 0)
    typical_count = max(Counter(map(len, keys_by_row)).most_common(1)[0][0], 2)
    scores = [(len(column_keys.intersection(keys)), min(len(keys), typical_count)) for keys in keys_by_row]
    best_score = max(scores)
    return HeaderMatch(scores.index(best_score), best_score[0])
