"""Creates and applies the subset of JSON Schema that llguidance, llama.cpp and OpenAI's strict mode all accept."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...errors import truncate_text
from . import Schema


class InvalidReplyError(ValueError):
    """The reply is malformed, and the request should be retried. The message is sent to the model."""


class TruncatedText(NamedTuple):
    """Replaces a string of a reply that reached its `maxLength`, and so may end in the middle of a word."""

    text: str


def create_string_schema(max_length: int) -> Schema:
    return {"type": "string", "maxLength": max_length}


def create_enum_schema(options: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(dict.fromkeys(options))}


def create_percent_schema() -> Schema:
    return {"type": "integer", "minimum": 0, "maximum": 100}


def create_array_schema(item_schema: Schema, max_items: int, min_items: int = 0) -> Schema:
    return {"type": "array", "items": item_schema, "minItems": min_items, "maxItems": max_items}


def create_object_schema(fields: dict[str, Schema]) -> Schema:
    # Strict mode requires that every key is listed in `required`, and that additional keys are forbidden.
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def remove_bounds(schema: Schema) -> Schema:
    """Return `schema` without its min* and max* keywords, which some servers reject."""
    unbounded = {key: value for key, value in schema.items() if not key.startswith(("min", "max"))}
    if "items" in unbounded:
        unbounded["items"] = remove_bounds(unbounded["items"])
    if "properties" in unbounded:
        unbounded["properties"] = {name: remove_bounds(field) for name, field in unbounded["properties"].items()}
    return unbounded


def coerce_to_schema(value: Any, schema: Schema, name: str = "the reply") -> Any:
    """Coerce `value` to `schema`, which not every server enforces. Unknown keys are removed."""
    if schema["type"] == "object":
        if not isinstance(value, dict):
            raise InvalidReplyError(f"{name} must be a JSON object")
        fields = schema["properties"]
        if missing := [key for key in fields if key not in value and fields[key]["type"] != "array"]:
            raise InvalidReplyError(f"{name} lacks {', '.join(missing)}")
        return {key: coerce_to_schema(value.get(key), field, f'"{key}"') for key, field in fields.items()}
    if schema["type"] == "array":
        if not isinstance(value or [], list) or len(value or []) < schema["minItems"]:
            raise InvalidReplyError(f"{name} must be a list of {schema['minItems']} to {schema['maxItems']} entries")
        return [coerce_to_schema(entry, schema["items"], name) for entry in (value or [])[: schema["maxItems"]]]
    if schema["type"] == "integer":
        if not re.fullmatch(r"-?\d{1,6}(?:\.\d+)?", str(value)):
            raise InvalidReplyError(f"{name} must hold whole numbers")
        return min(max(round(float(value)), schema["minimum"]), schema["maximum"])
    if not isinstance(value or "", str):
        raise InvalidReplyError(f"{name} must be a string")
    return _coerce_string(value or "", schema, name)


def _coerce_string(value: str, schema: Schema, name: str) -> str | TruncatedText:
    text = " ".join(re.sub("[\x00-\x1f\x7f\ud800-\udfff\ufffd]", " ", value).split())
    if "enum" in schema:
        for option in schema["enum"]:
            if option.casefold() == text.casefold():
                return str(option)
        raise InvalidReplyError(f'{name} is "{truncate_text(text)}" but must be one of: {", ".join(schema["enum"])}')
    return text if len(value) < schema["maxLength"] else TruncatedText(text[: schema["maxLength"]])
