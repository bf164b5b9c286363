"""Reads a layout from text or from parsed JSON."""

from difflib import get_close_matches
from typing import Any, NamedTuple

from pydantic import ValidationError

from ..document import VERSION, Document, Group, Item, Summary, Table
from ..errors import LayoutError, truncate_text
from ..geometry import Size
from .conversion import convert_to_document_fields
from .json_extraction import contains_json, parse_json

MAX_LENGTH = 2_000_000

_ALL_KEYS = sorted({key for model in (Document, Summary, Item, Group, Table) for key in model.model_fields})


class ParsedLayout(NamedTuple):
    document: Document
    repairs: list[str]


def read_layout(source: Any, width: int = 0, height: int = 0) -> ParsedLayout:
    """Read a layout at its own size. `width` and `height` apply only if `source` has no size, as in a prompt."""
    repairs: list[str] = []
    data = _parse_text(source, repairs) if isinstance(source, str) else source
    if isinstance(data, list) and len(data) == 1 and isinstance(data[0], dict) and {"width", "items"} <= data[0].keys():
        repairs.append("Extracted the layout from a list.")
        data = data[0]
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if key != "$schema"}  # for a text editor's completion
    if isinstance(data, dict) and "version" in data:
        if str(data["version"]) not in (str(VERSION), f"{VERSION}.0"):
            raise LayoutError(
                f"This layout has format version {truncate_text(str(data['version']))} and this MOSS Press reads "
                f"version {VERSION}. Update the pack."
            )
        data = data | {"version": VERSION}
    else:
        data = convert_to_document_fields(data, Size(width, height) if width and height else None, repairs)
    try:
        return ParsedLayout(Document.model_validate(data), list(dict.fromkeys(repairs)))
    except ValidationError as error:
        messages = [
            _format_validation_error(problem) for problem in error.errors(include_url=False, include_input=False)[:5]
        ]
        raise LayoutError("\n".join(dict.fromkeys(messages))) from None


def _parse_text(text: str, repairs: list[str]) -> Any:
    if len(text) > MAX_LENGTH:
        raise LayoutError(f"The layout has {len(text):,} characters and the limit is {MAX_LENGTH:,}.")
    text = text.lstrip("\ufeff").strip()
    if not text:
        raise LayoutError("The layout is empty. Draw or paste a layout, or connect one.")
    if contains_json(text):
        data = parse_json(text, repairs)
        # A layout that was JSON-encoded twice parses to a string.
        return parse_json(data, repairs) if isinstance(data, str) else data
    repairs.append("The text contains no JSON, so it is used as the description of the image.")
    return {"caption": text}


def _format_validation_error(problem: Any) -> str:
    """Format one of pydantic's errors, with items numbered from 1 as in the editor."""
    location = [part for part in problem["loc"] if part not in ("Item", "Group", "Table")]
    numbers = []
    while len(location) > 1 and location[0] == "items" and isinstance(location[1], int):
        numbers.append(str(location[1] + 1))
        location = location[2:]
    owner_name = f"Item {'.'.join(numbers)}" if numbers else "The layout"
    if problem["type"] == "extra_forbidden":
        similar_keys = get_close_matches(str(location[-1]), [key for key in _ALL_KEYS if key != location[-1]], 1)
        remedy = (
            f'Did you mean "{similar_keys[0]}"?'
            if similar_keys
            else "Remove it, or move its value to the text or caption."
        )
        return f'{owner_name} has an unknown key, "{".".join(map(str, location))}". {remedy}'
    if location[:1] == ["bbox"] and problem["type"] != "value_error":
        return f"{owner_name}: its bbox must be four numbers, in pixels."
    if location in (["bbox_coord_space"], ["bbox_format"]):
        return 'Unknown coordinate convention: a document with a "version" uses "abs" and "xyxy".'
    key = " ".join(str(part + 1) if isinstance(part, int) else part for part in location)
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "string_unicode":
        cause = "half of an emoji or other character is missing. Retype it"
    return f"{owner_name}{f', {key}' if key else ''}: {cause}."
