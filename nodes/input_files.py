"""Files that a workflow names. A shared workflow can name any path, so only ComfyUI's directories are read."""

import os
from pathlib import Path
from typing import Any

import folder_paths

from ..layout.errors import LayoutError, truncate_text
from ..layout.reading.files import check_file_size, is_file_name, read_layout_file
from ..layout.reading.text import ParsedLayout, read_layout
from ..layout.table.sheet import NO_TABLE, TABLE_SUFFIXES, Sheet, read_sheet

NO_TABLE_NAME = "none"
_BUILT_IN_TABLES = {"example": Path(__file__).resolve().parents[1] / "workflows" / "tables" / "products.csv"}


def find_input_file(name: str) -> Path:
    directory = folder_paths.get_input_directory()
    path = os.path.join(directory, name.strip())
    # The first test only compares names: on Windows, resolving a network path would already contact its host.
    is_inside = os.path.abspath(path).startswith(os.path.join(os.path.abspath(directory), ""))
    if not (is_inside and os.path.isfile(path) and folder_paths.is_within_directory(directory, path)):
        raise LayoutError(
            f"There is no {truncate_text(name, 120)} in ComfyUI's input directory. Upload it, or copy it there."
        )
    return Path(path)


def find_annotated_file(name: str) -> Path | None:
    """Resolve a name such as "poster.png [output]". ComfyUI treats a path outside its directories as missing."""
    return Path(folder_paths.get_annotated_filepath(name)) if folder_paths.exists_annotated_filepath(name) else None


def hash_input_directory() -> int:
    """Changes when any input file does. A node's fingerprint cannot read a wired layout to find its files."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder_paths.get_input_directory()) for name in names)
    return hash(frozenset((path, (stat := path.lstat()).st_mtime_ns, stat.st_size) for path in paths))


def find_layout_file(layout: Any) -> Path | None:
    """Return the PNG or JSON file that a `layout` input names, or None if the input is the layout itself."""
    if not isinstance(layout, str) or not is_file_name(layout):
        return None
    name = layout.strip()
    if not (path := find_annotated_file(name)):
        raise LayoutError(f'There is no {name} in ComfyUI\'s input directory. For a saved image, add " [output]".')
    return path


def read_layout_input(layout: Any, width: int = 0, height: int = 0) -> ParsedLayout:
    """Parse the value of a `layout` input, or the file that it names."""
    if path := find_layout_file(layout):
        check_file_size(path.stat().st_size, path.name)
        return read_layout_file(path.read_bytes(), path.name, width, height)
    return read_layout(layout, width, height)


def list_table_names() -> list[str]:
    files, _ = folder_paths.recursive_search(folder_paths.get_input_directory())
    paths = (Path(file) for file in files if file.lower().endswith(TABLE_SUFFIXES))
    # Excel keeps a "~$" lock file beside an open workbook.
    names = sorted(path.as_posix() for path in paths if not path.name.startswith(("~$", ".")))
    return [NO_TABLE_NAME, *_BUILT_IN_TABLES, *names]


def open_table(name: str, column_keys: frozenset[str], sheet_name: str, locale: str, encoding: str) -> Sheet:
    if name.strip() in ("", NO_TABLE_NAME):
        return NO_TABLE
    if name in _BUILT_IN_TABLES:
        return read_sheet(_BUILT_IN_TABLES[name], column_keys)
    return read_sheet(find_input_file(name), column_keys, sheet_name, locale, encoding)
