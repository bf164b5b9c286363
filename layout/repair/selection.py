"""Parses a user's list of items, such as the Repair node's `items` input."""

import re

from ..arrange.arrangement import Arrangement
from ..document import walk_entries
from ..errors import LayoutError, truncate_text
from ..preflight import format_item_name
from ..proof.expected import fold_case, normalize_text
from ..text.ranges import parse_range

_SELECTOR = re.compile(r"""\s*(?:["“]([^"“”]+)["”]|([^,，、;\n]+))""")
MAX_ITEM_NUMBER_DIGITS = 6  # a longer number, such as a phone number, is matched against the items' text


def parse_item_selection(selection: str, arrangement: Arrangement) -> list[int]:
    """Return the indices of the generated items that `selection` lists by number, range, id, text or caption.

    A quoted selector is always text or a caption.
    """
    indices: list[int] = []
    for quoted, unquoted in _SELECTOR.findall(selection):
        if selector := (quoted or unquoted).strip():
            indices += _find_by_text(selector, arrangement) if quoted else _resolve_selector(selector, arrangement)
    if indices and all(arrangement.items[index].exact for index in indices):
        name = format_item_name(arrangement, indices[0])
        raise LayoutError(f"{name} is exact, so the model does not draw it. Run MOSS Press Finish to draw it.")
    return [index for index in dict.fromkeys(indices) if not arrangement.items[index].exact]


def _resolve_selector(selector: str, arrangement: Arrangement) -> list[int]:
    item_count = len(arrangement.items)
    if re.fullmatch(r"\d+(?:\s+\d+)+", selector):
        return [index for number in selector.split() for index in _resolve_selector(number, arrangement)]
    first, last = parse_range(selector, MAX_ITEM_NUMBER_DIGITS) or (None, None)
    if first is not None and last is not None:
        if not 1 <= first <= last <= item_count:
            raise LayoutError(
                f"There is no item {selector}: items are numbered from 1 to {item_count}. "
                f'To select an item by its text, write "{selector}" in quotes.'
            )
        return list(range(first - 1, last))
    roots = [entry for entry in walk_entries(arrangement.document.items) if entry.id == selector]
    entry_ids = {id(entry) for entry in walk_entries(roots)}
    indices = [index for index, item in enumerate(arrangement.items) if id(item.source) in entry_ids]
    return indices or _find_by_text(selector, arrangement)


def _find_by_text(selector: str, arrangement: Arrangement) -> list[int]:
    """Return the one item whose text equals `selector`, else whose text or else whose caption contains it."""
    query = fold_case(normalize_text(selector))
    texts = [fold_case(normalize_text(item.text or "")) for item in arrangement.items]
    indices = (
        [index for index, text in enumerate(texts) if query == text]
        or [index for index, text in enumerate(texts) if query in text]
        or [index for index, item in enumerate(arrangement.items) if query in fold_case(normalize_text(item.caption))]
    )
    if len(indices) == 1:
        return indices
    names = ", ".join(format_item_name(arrangement, index) for index in (indices or range(len(texts)))[:12])
    cause = "matches several items" if indices else "matches no item's id, text or caption"
    raise LayoutError(f'"{truncate_text(selector)}" {cause}. Use an item number instead: {names}.')
