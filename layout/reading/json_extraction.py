"""Extracts the JSON from a chat model's reply and repairs its syntax, without changing its content."""

import json
import re
from collections.abc import Iterator
from typing import Any

import json_repair

from ..errors import LayoutError, truncate_text
from ..text.placeholders import PLACEHOLDER

MAX_NESTING = 40
MAX_REPAIRABLE_LENGTH = 200_000

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_JSON_START = re.compile(
    r"""(?:\[\s*){0,2}\{\s*(?:(?://.{0,200}\n|/\*[^*]{0,200}\*/)\s*){0,5}"""
    r"""(?:["'“”„‘][^"'“”’\n]{1,40}["'“”’]\s*[:：]|[a-z_]+\s*:)"""
)
_MALFORMED_JSON_START = re.compile(
    r"""\A(?:\[\s*[-\d"\[\]]|"\{|<think>)|```(?i:json|\w{0,20}\s*[\[{])|\{\s*(?:["}]|\Z)"""
)
_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[“”][^”]*”|„[^“”]*[“”]|‘[^’]*’)
      | (?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))
      | (?P<open>[\[{]) | (?P<close>[\]}]) | (?P<trailing_comma>,(?=\s*[\]}]))
      | (?P<decimal>(?<![\w.])[-−–]?\d+\.\d+(?![\w.])) | (?P<omission>\.\.\.|…)
      | (?P<punctuation>[，：]|[−–－](?=\d))
      | (?P<word>\w+) | (?P<unclosed>["'“”„‘].*)""",
    re.VERBOSE | re.DOTALL,
)
_ITEM_KEY = re.compile(r"""["']?\b(?:label|block)["']?\s*:""")
# What an input method or a word processor types in place of JSON's punctuation.
_ASCII_PUNCTUATION = str.maketrans("，：−–－", ",:---")
# Layouts in other notations, which would otherwise be read as prose.
_OTHER_NOTATIONS = {
    re.compile(r"\A\{\\rtf"): "The layout is rich text (RTF), not JSON. Save it as plain text.",
    re.compile(r"\{\s*&(?:quot|#34);"): "The layout's quotation marks are HTML entities. Replace each &quot; with \".",
    re.compile(r'\A\{(?:\s|\\[nrt])*\\"'): 'The layout\'s quotation marks are escaped. Replace each \\" with ".',
    re.compile(r"(?m)\A[^{]*^[ -]*bbox: *(?:\[|$)"): "The layout is YAML. Convert it to JSON.",
}
_REPAIR_MESSAGES = {"comment": "Removed comments.", "trailing_comma": "Removed a trailing comma."}


def contains_json(text: str) -> bool:
    """Return whether `text` contains JSON, even if malformed. Braces alone, as in "a {red|blue} kite", are prose."""
    # Double braces around a quoted key are JSON from a template, not a placeholder.
    text = PLACEHOLDER.sub(lambda match: match[0] if '"' in match[1] else "x", text)
    return any(pattern.search(text) for pattern in (_JSON_START, _MALFORMED_JSON_START, *_OTHER_NOTATIONS))


def parse_json(text: str, repairs: list[str]) -> Any:
    """Parse `text`, and append to `repairs`. Decimals are returned as strings, so that 9.50 keeps its trailing zero."""
    try:
        return _parse_strict_json(text)
    except json.JSONDecodeError as error:
        syntax_error = f"line {error.lineno}, column {error.colno}: {error.msg}"
    except RecursionError:
        raise LayoutError(f"The layout is nested more than {MAX_NESTING} deep.") from None
    reply = _THINKING.sub("", text)
    start = _JSON_START.search(reply)
    for pattern, message in _OTHER_NOTATIONS.items():
        if pattern.search(reply, 0, start.end() if start else len(reply)):
            raise LayoutError(message)
    if not start or len(reply) > MAX_REPAIRABLE_LENGTH:
        raise LayoutError(f"The layout is not valid JSON ({syntax_error}).")
    tokens = list(_tokenize_value(reply, start.start()))
    end = tokens[-1].end()
    if _ITEM_KEY.search(reply, end) and _JSON_START.search(reply, end):
        raise LayoutError("There are more items after the end of the layout. Keep one layout, with matching brackets.")
    body = reply[start.start() : end]
    if body != text.strip():
        repairs.append("Ignored the text around the JSON.")
    try:
        return _parse_strict_json(body)
    except json.JSONDecodeError:
        token_kinds = {token.lastgroup for token in tokens}
        repairs.extend(
            [message for kind, message in _REPAIR_MESSAGES.items() if kind in token_kinds]
            or ["Repaired quotes and commas."]
        )
    return _repair_json(body, syntax_error)


def _parse_strict_json(text: str) -> Any:
    return json.loads(
        text, parse_float=str, parse_int=_parse_integer, object_pairs_hook=_create_unique_dict, strict=False
    )


def _parse_integer(digits: str) -> int | str:
    return int(digits) if len(digits) < 16 else digits


def _create_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        for key, value in pairs:
            if result[key] != value:
                raise LayoutError(f'"{key}" is given twice, so "{truncate_text(str(value))}" would be lost. Keep one.')
    return result


def _tokenize_value(text: str, start: int) -> Iterator[re.Match[str]]:
    """Yield the tokens of the value at index `start`. Raise if it is truncated, which json-repair does not report."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token.lastgroup == "unclosed":
            break
        if token.lastgroup == "omission":
            raise LayoutError('The layout has "..." in place of some of its content. Ask for the whole layout again.')
        yield token
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if depth == 0:
            return
        if depth > MAX_NESTING:
            raise LayoutError(f"The layout is nested more than {MAX_NESTING} deep.")
    item_count = len(_ITEM_KEY.findall(text, start))
    location = f"in or after item {item_count}" if item_count else "before its first item"
    raise LayoutError(
        f"The layout is cut off {location}, or a quotation mark is not closed, so text may be missing. "
        "Paste all of it, or ask for it again with a higher length limit."
    )


def _repair_json(body: str, syntax_error: str) -> Any:
    """Repair the punctuation with json-repair. Each string is masked by its index, so that it cannot be altered."""
    strings: list[str] = []

    def mask_token(token: re.Match[str]) -> str:
        if token.lastgroup in ("comment", "trailing_comma"):
            return ""
        if token.lastgroup == "punctuation":
            return token[0].translate(_ASCII_PUNCTUATION)
        if token.lastgroup == "word" and token[0] in ("True", "False", "None", "true", "false", "null"):
            return token[0].lower().replace("none", "null")
        if token.lastgroup in ("open", "close") or token[0].isdecimal():
            return token[0]
        if token.lastgroup == "word" and not body[token.end() : token.end() + 8].lstrip().startswith((":", "：")):
            raise LayoutError(
                f'The layout has "{truncate_text(token[0])}" outside quotation marks. Write \\" for a quote in text.'
            )
        strings.append(
            _decode_string_literal(token[0]) if token.lastgroup == "string" else token[0].translate(_ASCII_PUNCTUATION)
        )
        return f'"{len(strings) - 1}"'

    unrestored_indices: set[int] = set()

    def restore_strings(value: Any) -> Any:
        if isinstance(value, dict):
            return _create_unique_dict([(restore_strings(key), restore_strings(inner)) for key, inner in value.items()])
        if isinstance(value, list):
            return [restore_strings(inner) for inner in value]
        if not isinstance(value, str):
            return value
        if not value.isdecimal() or int(value) not in unrestored_indices:
            raise LayoutError(f"The layout is not valid JSON and could not be repaired safely ({syntax_error}).")
        unrestored_indices.remove(int(value))
        return strings[int(value)]

    masked_body = _TOKEN.sub(mask_token, body)
    unrestored_indices.update(range(len(strings)))
    data = restore_strings(json_repair.loads(masked_body))
    if unrestored_indices:
        dropped_text = truncate_text(strings[min(unrestored_indices)])
        raise LayoutError(f'The layout is not valid JSON near "{dropped_text}", and repairing it would lose that text.')
    return data


def _decode_string_literal(literal: str) -> str:
    def escape_for_json(match: re.Match[str]) -> str:
        return match["valid"] or {'"': '\\"', "\\'": "'"}.get(match[0], "\\\\")

    inner = re.sub(r"""(?P<valid>\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))|\\'|\\|\"""", escape_for_json, literal[1:-1])
    decoded: str = json.loads(f'"{inner}"', strict=False)
    return decoded
