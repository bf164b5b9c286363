"""Reads CSV and TSV. Cell values are never converted from text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import webencodings

from ..errors import TableError, truncate_text
from .cells import (
    MAX_HEADER_SEARCH_ROWS,
    Cell,
    Row,
    check_table_size,
    find_header,
    normalize_cell_text,
    validate_cell_text,
)

DELIMITERS = "\t,;|，；"  # tab is first, so a single-column table is not split at the commas in its text
DEFAULT_ENCODING = "utf-8"
# Names from the WHATWG Encoding Standard, which the browser's TextDecoder also accepts. The most common are first.
ENCODINGS = (
    DEFAULT_ENCODING, "windows-1252", "gb18030", "big5", "shift_jis", "euc-kr", "windows-1250", "windows-1251",
    "windows-1253", "windows-1254", "windows-1255", "windows-1256", "windows-1257", "windows-1258", "windows-874",
    "macintosh", "euc-jp", "iso-8859-2", "iso-8859-15", "koi8-r", "ibm866", "utf-16le", "utf-16be",
)  # fmt: skip
MAX_SAMPLE_LINES = 20 * MAX_HEADER_SEARCH_ROWS  # non-blank lines from which the delimiter is chosen

_DELIMITER_HINT = re.compile(r"\Asep=.\s*?\n", re.IGNORECASE)
_TEXT_FORMULA = re.compile(r'="([^"]*)"')  # how exporters keep Excel from dropping leading zeros
_ENCODING_REMEDY = (
    'Set `encoding` on the Run node (uploading the table previews each encoding), or save it as "CSV UTF-8" or XLSX.'
)


def decode_table(content: bytes, encoding: str) -> tuple[str, str]:
    """Return the text and the name of the encoding used. A byte order mark overrides `encoding`."""
    if encoding not in ENCODINGS:
        raise TableError(f'`encoding` is "{truncate_text(encoding)}". Choose one of: {", ".join(ENCODINGS)}.')
    try:
        text, used_encoding = webencodings.decode(content, encoding, errors="strict")
    except UnicodeDecodeError as error:
        line_number = len(error.object[: error.start + 1].splitlines())
        raise TableError(
            f"Line {line_number} has byte 0x{error.object[error.start]:02X}, which is not valid in the encoding "
            f"{encoding}. {_ENCODING_REMEDY}"
        ) from None
    if "\0" in text:
        line_number = len(text[: text.index("\0") + 1].splitlines())
        raise TableError(
            f"Line {line_number} has a NUL character, so it is not text in the encoding {encoding}. {_ENCODING_REMEDY}"
        )
    return text, used_encoding.name


def read_delimited(text: str, column_keys: frozenset[str]) -> list[Row]:
    """Return the non-empty rows, split at the delimiter that yields the most of `column_keys`."""
    lines = io.StringIO(_DELIMITER_HINT.sub("", text.lstrip("\ufeff"), 1), newline=None).readlines()
    sample_lines = list(islice((line for line in lines if line.strip(DELIMITERS + " \n")), MAX_SAMPLE_LINES))

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        rows = list(islice(_parse_rows(sample_lines, delimiter, is_strict=False), MAX_HEADER_SEARCH_ROWS))
        header = find_header(rows, column_keys)
        field_count = rows[header.row_index].field_count if rows else 0
        return header.match_count, sum(row.field_count == field_count > 1 for row in rows)

    return list(_parse_rows(lines, max(DELIMITERS, key=score_delimiter), is_strict=True))


def _parse_rows(lines: list[str], delimiter: str, is_strict: bool) -> Iterator[Row]:
    """Without `is_strict`, nothing is raised, since `delimiter` may be the wrong one."""
    line_index = row_number = row_count = cell_count = 0
    while line_index < len(lines):
        row_number += 1
        if not lines[line_index].strip(delimiter + " \n"):
            line_index += 1
            continue
        remaining_lines = map(lines.__getitem__, range(line_index, len(lines)))
        reader = csv.reader(remaining_lines, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            fields = next(reader)
            line_index += reader.line_num
        except csv.Error:
            fields = [field.strip() for field in lines[line_index].split(delimiter)]
            if is_strict:
                _check_quotes(fields, row_number, is_unclosed=reader.line_num > 1)
            line_index += 1
        if cells := {index: cell for index, field in enumerate(fields) if field and (cell := _parse_field(field))}:
            row_count, cell_count = row_count + 1, cell_count + len(cells)
            if is_strict:
                check_table_size(row_count, cell_count)
            yield Row(row_number, cells, len(fields))


def _parse_field(field: str) -> Cell:
    text = normalize_cell_text(field)
    literal = _TEXT_FORMULA.fullmatch(text)
    return validate_cell_text(literal[1] if literal else text, is_literal=bool(literal))


def _check_quotes(fields: list[str], row_number: int, is_unclosed: bool) -> None:
    """In `"Best" pan` the quotation marks are text. One that is unclosed, or may delimit a field, is ambiguous."""
    for field in fields:
        if field.startswith('"') and (is_unclosed or field.count('"') == 1 or field.endswith('"')):
            raise TableError(
                f"Row {row_number} has quotation marks that are unbalanced, in {truncate_text(field, 40)}. "
                'Wrap the whole cell in "…" and double the quotation marks inside it, or save the table as XLSX.'
            )
