"""Creates output paths from the `name` pattern and a row. Only the pattern, never a value, can add a directory."""

import re
import unicodedata
from itertools import pairwise
from pathlib import PurePath

from ..errors import OutputFileError, truncate_text
from ..geometry import Size
from ..table.cells import create_column_key
from ..table.filling import Values
from ..table.sheet import NO_TABLE, Sheet
from ..text.placeholders import PLACEHOLDER

FORMAT_PLACEHOLDER = "format"
FILE_SYSTEM_NAME_BYTES = 255
MAX_NAME_BYTES = 200  # leaves room for the suffixes of temporary files and backups

_SURROGATE = re.compile(r"[\ud800-\udfff]")
# pathvalidate's reserved names ("CLOCK$", but not "con .txt") and its prefixing would rename existing output files.
_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]) *(\.|$)", re.IGNORECASE)
_NAME_TOO_LONG = f"The file name is longer than {MAX_NAME_BYTES} bytes. Use a column with shorter values in `name`."


def sanitize_file_name(text: str) -> str:
    """Return `text` as a name that is valid and not hidden on Windows, macOS and Linux."""
    from pathvalidate import sanitize_filename  # not imported at ComfyUI's start
    from pathvalidate.handler import ReservedNameHandler

    name = _SURROGATE.sub("_", " ".join(unicodedata.normalize("NFC", text).split())).strip(". ")
    if len(name.encode()) > FILE_SYSTEM_NAME_BYTES:  # pathvalidate would truncate it
        raise OutputFileError(_NAME_TOO_LONG)
    name = sanitize_filename(name, "_", fs_encoding="utf-8", reserved_name_handler=ReservedNameHandler.as_is)
    return f"_{name}" if not name or _DEVICE_NAME.match(name) else name


def create_file_key(file: str) -> str:
    """Return a key that is equal for paths that are the same file on a case-insensitive file system."""
    return file.casefold()


class NamePattern:
    """The Run node's `name` input, such as `cards/{{sku}}`."""

    def __init__(self, pattern: str, sheet: Sheet, format_count: int) -> None:
        pattern = re.sub(r"\.png$", "", pattern.strip() or _create_default_pattern(sheet), flags=re.IGNORECASE)
        self._segments = _split_path(pattern)
        if any(not segment.strip(". ") for segment in self._segments) or re.match(r"[a-zA-Z]:", pattern):
            raise OutputFileError(
                f'name: "{truncate_text(pattern, 60)}" must be a relative path inside the output directory, '
                "such as cards/{{sku}}."
            )
        names = PLACEHOLDER.findall(pattern)
        has_format_column = FORMAT_PLACEHOLDER in sheet.column_indices
        self._format_placeholders = [
            name for name in names if create_column_key(name) == FORMAT_PLACEHOLDER and not has_format_column
        ]
        self.column_placeholders = [name for name in names if name not in self._format_placeholders]
        self._needs_size_suffix = format_count > 1 and not self._format_placeholders

    def get_row_identity(self, values: Values) -> list[str]:
        """Return the values that the pattern uses. They identify a row regardless of its number and other cells."""
        return sorted({values[name] for name in self.column_placeholders})

    def format_path(self, values: Values, size: Size) -> str:
        """Return the PNG's path, relative to the output directory."""
        substitutions: Values = {**values, **dict.fromkeys(self._format_placeholders, size.key)}
        names = [
            sanitize_file_name(PLACEHOLDER.sub(lambda match: substitutions[match[1]], segment))
            for segment in self._segments
        ]
        suffix = f"_{size.key}" if self._needs_size_suffix else ""
        names[-1] = re.sub(r"(?<=.)\.png$", "", names[-1], flags=re.IGNORECASE) + suffix
        if max(len(name.encode()) for name in names) > MAX_NAME_BYTES:
            raise OutputFileError(_NAME_TOO_LONG)
        return "/".join(names) + ".png"


def _split_path(pattern: str) -> list[str]:
    """Split `pattern` at each slash or backslash that is outside a placeholder."""
    masked = PLACEHOLDER.sub(lambda match: "x" * len(match[0]), pattern)
    separators = [-1, *(match.start() for match in re.finditer(r"[/\\]", masked)), len(pattern)]
    return [pattern[start + 1 : end] for start, end in pairwise(separators)]


def _create_default_pattern(sheet: Sheet) -> str:
    if sheet is NO_TABLE:
        raise OutputFileError("`name` is required when there is no table. Enter a file name, such as poster.")
    return f"{sanitize_file_name(PurePath(sheet.name).stem)}/{{{{{sheet.columns[0]}}}}}"
