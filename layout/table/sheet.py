"""Opens a CSV or XLSX file, selects its worksheet and header row, and looks up columns by name."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property, lru_cache
from pathlib import Path

from ..errors import TableError, truncate_text
from ..files import FileVersion, get_file_version
from .cells import Row, create_column_key, find_header
from .delimited import DEFAULT_ENCODING, decode_table, read_delimited

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
MAX_FILE_BYTES = 100 * 1024 * 1024

_ZIP_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_NO_ROWS_ERROR = "It has no rows under its header. Add a row of column names, then one row for each image."
_NO_LOCALE_NOTE = (
    "Numbers are written as 1,234.50 and regional dates as 2027-01-31. For your own region's forms, set locale."
)


@dataclass(frozen=True)
class Sheet:
    name: str  # the file name
    header: Row
    rows: list[Row]  # including hidden rows
    notes: list[str] = field(default_factory=list)
    title: str = ""  # of the worksheet; empty for a CSV

    @property
    def columns(self) -> list[str]:
        return [" ".join(cell.split()) for cell in self.header.cells.values() if isinstance(cell, str)]

    @cached_property
    def column_indices(self) -> dict[str, list[int]]:
        """By column key. A key has several indices if its name is duplicated."""
        indices: dict[str, list[int]] = {}
        for index, cell in self.header.cells.items():
            indices.setdefault(create_column_key(cell), []).append(index)
        indices.pop("", None)
        return indices

    def get_column_index(self, name: str) -> int:
        indices = self.column_indices.get(create_column_key(name), [])
        if len(indices) == 1:
            return indices[0]
        if indices:
            raise TableError(
                f'{self.name} has {len(indices)} columns called "{truncate_text(name)}". Rename all but one.'
            )
        similar = get_close_matches(create_column_key(name), self.column_indices, 1)
        names = ", ".join(truncate_text(column) for column in self.columns[:30])
        remedy = f'Did you mean "{similar[0]}"?' if similar else f"Its columns, in row {self.header.number}: {names}."
        raise TableError(f'{self.name} has no column "{truncate_text(name, 60)}". {remedy}')


NO_TABLE = Sheet("The batch", Row(0, {}), [Row(1, {})])  # one row without values, which renders the layout unchanged


def read_sheet(
    path: Path, column_keys: frozenset[str], sheet_name: str = "", locale: str = "", encoding: str = DEFAULT_ENCODING
) -> Sheet:
    """`column_keys` are the keys of the columns that will be used. They identify the worksheet and the header row."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TableError(f"It is larger than {MAX_FILE_BYTES >> 20} MB. Split it, or remove its embedded images.")
        with path.open("rb") as file:
            signature = file.read(len(_ZIP_SIGNATURE))
        if signature == _XLS_SIGNATURE:
            raise TableError("It is an old XLS file, or has a password. Save it as XLSX or CSV, with no password.")
        version, locale = get_file_version(path), locale.strip()
        if signature == _ZIP_SIGNATURE:
            title = _select_worksheet(_read_cached_samples(path, version, locale), column_keys, sheet_name)
            rows, notes = _read_cached_worksheet(path, version, title, locale), [] if locale else [_NO_LOCALE_NOTE]
        else:
            title, (rows, used_encoding) = "", _read_cached_csv(path, version, column_keys, encoding)
            notes = [] if used_encoding.startswith("utf-") else [f"{path.name} was read as {used_encoding}."]
        header_index = find_header(rows, column_keys).row_index
        if not (data_rows := [row for row in rows[header_index + 1 :] if row.cells != rows[header_index].cells]):
            raise TableError(_NO_ROWS_ERROR)
    except TableError as error:
        raise TableError(f"{path.name}: {error}") from None
    return Sheet(path.name, rows[header_index], data_rows, notes, title)


# The editor requests a row at every keystroke, so the last file stays cached.
@lru_cache(maxsize=1)
def _read_cached_csv(
    path: Path, _version: FileVersion, column_keys: frozenset[str], encoding: str
) -> tuple[list[Row], str]:
    text, used_encoding = decode_table(path.read_bytes(), encoding)
    return read_delimited(text, column_keys), used_encoding


@lru_cache(maxsize=1)
def _read_cached_samples(path: Path, _version: FileVersion, locale: str) -> dict[str, list[Row]]:
    from .workbook import read_sheet_samples  # openpyxl and Babel would slow ComfyUI's start

    return read_sheet_samples(path, locale)


@lru_cache(maxsize=1)
def _read_cached_worksheet(path: Path, _version: FileVersion, title: str, locale: str) -> list[Row]:
    from .workbook import read_worksheet

    return read_worksheet(path, title, locale)


def _select_worksheet(samples: dict[str, list[Row]], column_keys: frozenset[str], sheet_name: str) -> str:
    """Return the title that matches `sheet_name`, or else that of the sheet with the most of `column_keys`."""
    if sheet_name.strip():
        titles = [title for title in samples if create_column_key(title) == create_column_key(sheet_name)]
        if not titles:
            raise TableError(f'It has no sheet "{truncate_text(sheet_name)}". Its sheets are: {", ".join(samples)}.')
        return titles[0]
    match_counts = {
        title: find_header(rows, column_keys).match_count for title, rows in samples.items() if len(rows) > 1
    }
    if not match_counts:
        raise TableError(_NO_ROWS_ERROR)
    max_match_count = max(match_counts.values())
    titles = [title for title, count in match_counts.items() if count == max_match_count]
    if len(titles) > 1 and max_match_count:
        raise TableError(f"Several sheets have the columns: {', '.join(titles)}. Name one in `sheet`.")
    return titles[0]
