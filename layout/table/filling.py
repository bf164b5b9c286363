"""Fills `{{column}}` placeholders from a row. Values are substituted once, after parsing, so they are never syntax."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, get_args

from ..document import BLANK_CELL, Document, Label, Role, Table, remove_private_content, walk_entries
from ..errors import TableError
from ..reading.text import read_layout
from ..text.placeholders import PLACEHOLDER
from .cells import Cell, Row, Unprintable, create_column_key
from .sheet import NO_TABLE, Sheet

_OPTIONAL_SUFFIXES = ("?", "？")
_LITERAL_KEYS = ("id", "style")
_CONTENT_KEY_BY_EXACT_KIND = {"image": "file", "qr": "data"}
_LINE = re.compile(r"(?!\Z)((?:\{\{[^{}]+\}\}|[^\n])*+)\n?")  # a column's name may contain a line break


class LinkAddress(NamedTuple):
    """The key of a placeholder's value where it is the whole `data` of a QR code: its cell's hyperlink, if any."""

    name: str


Values = Mapping[str | LinkAddress, str]  # a str key is the text between the braces


class ColumnBinding(NamedTuple):
    column: str
    column_index: int
    is_optional: bool


def list_value_keys(document: Document) -> list[str | LinkAddress]:
    """Return the keys of the values that `document` prints. Hidden entries and unused styles need none."""
    public_document = remove_private_content(document)
    style_names: set[str | None] = set(get_args(Role))  # a style that is named after a role applies implicitly
    for entry in walk_entries(public_document.items):
        style_names.update(styled.style for styled in [entry, *(entry.columns if isinstance(entry, Table) else [])])
    public_document.styles = {name: style for name, style in public_document.styles.items() if name in style_names}
    return list(_iterate_value_keys(public_document.to_dict()))


def _iterate_value_keys(data: Any) -> Iterator[str | LinkAddress]:
    if isinstance(data, str):
        yield from PLACEHOLDER.findall(data)
    elif isinstance(data, list):
        for value in data:
            yield from _iterate_value_keys(value)
    elif isinstance(data, dict):
        for key, value in data.items():
            if key == "data" and (link_key := _get_link_key(data)):
                yield link_key
            elif key not in _LITERAL_KEYS:
                yield from _iterate_value_keys(value)


def _get_placeholder_name(key: str | LinkAddress) -> str:
    return key if isinstance(key, str) else key.name


def _get_link_key(item: dict[str, Any]) -> LinkAddress | None:
    match = PLACEHOLDER.fullmatch(item.get("data", "").strip()) if item.get("exact") == "qr" else None
    return LinkAddress(match[1]) if match else None


def find_column_keys(document: Document, name: str = "") -> frozenset[str]:
    """Return the keys of the columns that `document` and the file name pattern `name` may use."""
    keys = [
        create_column_key(_get_placeholder_name(key))
        for key in [*list_value_keys(document), *PLACEHOLDER.findall(name)]
    ]
    return frozenset([*keys, *(key.rstrip("? ") for key in keys)])


class ColumnMapping:
    """Maps placeholders to the columns of `sheet`. Raises one TableError that lists every unknown column."""

    def __init__(self, keys: Iterable[str | LinkAddress], sheet: Sheet) -> None:
        self.sheet = sheet
        self.bindings: dict[str | LinkAddress, ColumnBinding] = {}
        errors = []
        for key in dict.fromkeys(keys):
            name = _get_placeholder_name(key)
            if sheet is NO_TABLE:
                raise TableError(f"{{{{{name}}}}} needs a table to fill it. Choose or upload one.")
            # A column may itself be called "Vegan?".
            is_optional = (
                name.rstrip().endswith(_OPTIONAL_SUFFIXES) and create_column_key(name) not in sheet.column_indices
            )
            column = name.strip()[:-1].strip() if is_optional else name.strip()
            try:
                self.bindings[key] = ColumnBinding(column, sheet.get_column_index(column), is_optional)
            except TableError as error:
                errors.append(str(error))
        if errors:
            raise TableError("\n".join(dict.fromkeys(errors)))

    def read_values(self, row: Row) -> tuple[Values, list[str]]:
        """Return the values of `row`, and its error messages. An empty or unprintable value is omitted."""
        values, problems = {}, []
        if row.field_count > self.sheet.header.field_count:
            problems.append(
                f"It has more cells than the header ({row.field_count} and {self.sheet.header.field_count}). "
                "Put quotation marks around a value that contains the separator, or delete the extra separator."
            )
        for key, binding in self.bindings.items():
            cell = row.cells.get(binding.column_index, "")
            if isinstance(key, LinkAddress):
                cell = _select_qr_data(cell, row.link_addresses.get(binding.column_index))
            if isinstance(cell, Unprintable):
                problems.append(f'The cell under "{binding.column}" {cell.reason}.')
            elif cell or binding.is_optional:
                values[key] = cell
            else:
                problems.append(
                    f'"{binding.column}" is empty. Fill it in, or write {{{{{binding.column}?}}}} to allow that.'
                )
        return values, list(dict.fromkeys(problems))


def _select_qr_data(label: Cell, address: Cell | None) -> Cell:
    """A spreadsheet links a typed URL to itself plus a trailing slash, in which case `label` is used as typed."""
    if not address or not label or isinstance(label, Unprintable):
        return label
    return label if address == f"{label}/" else address


def fill_placeholders(template: dict[str, Any], values: Values) -> Document:
    """`template` is the result of `Document.to_dict`. An item whose content becomes empty is hidden."""
    return read_layout(_fill_recursively(template, values)).document


def _fill_recursively(data: Any, values: Values) -> Any:
    if isinstance(data, str):
        return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), data)
    if isinstance(data, list):
        return [_fill_recursively(value, values) for value in data]
    if not isinstance(data, dict):
        return data
    result = {key: value if key in _LITERAL_KEYS else _fill_recursively(value, values) for key, value in data.items()}
    if data.get("block") == "table" and "rows" in data:
        result["rows"] = [[_fill_cell(cell, values) for cell in row] for row in data["rows"]]
    if data.get("label") in get_args(Label):
        # Only printed text loses its empty lines: in QR data such as a payment code, line positions are significant.
        if "text" in data:
            result["text"] = _fill_printed_text(data["text"], values)
        if (link_key := _get_link_key(data)) and link_key in values:
            result["data"] = values[link_key]
        content_key = (
            "text" if data["label"] == "text" else _CONTENT_KEY_BY_EXACT_KIND.get(data.get("exact", ""), "caption")
        )
        if data.get(content_key, "").strip() and not result[content_key].strip():
            result["hidden"] = True
    return result


def _fill_cell(cell: str, values: Values) -> str:
    """A cell that an optional placeholder leaves empty becomes BLANK_CELL, so that its row is not a heading."""
    text = _fill_printed_text(cell, values)
    return BLANK_CELL if cell.strip() and not text.strip() else text


def _fill_printed_text(text: str, values: Values) -> str:
    """Fill `text`, and remove each line that consisted only of placeholders whose values are empty."""
    lines = ((line, _fill_recursively(line, values)) for line in _LINE.findall(text + "\n"))
    return "\n".join(filled_line for line, filled_line in lines if filled_line.strip() or not line.strip())
