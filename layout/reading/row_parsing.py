"""Parses undelimited lines, such as "Soup ..... £7 (v)", into cells, and normalizes the rows of a menu.

In normalized rows, a heading has one cell, and a dish ends with its price.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from ..errors import LayoutError, truncate_text
from ..text.prices import (
    CJK_CURRENCY,
    QUALIFIER,
    SPACE_GROUPED_NUMBER,
    compile_price_pattern,
    has_currency,
    is_price,
    is_price_column,
)

MAX_PRICE_LENGTH = 80
MAX_NAME_WORD_COUNT = 4

type Rows = list[list[str]]

# A price starts after a space, a leader or a CJK character, but not inside "4,50", "9:30" or "2–4".
_PRICE_BOUNDARY = re.compile(r"(?<=[\s:：,，;；|…·_–—\u3040-\u9fff）)])(?<!\d[,:–—])(?=\S)|(?<=\.\.)(?=[^\s.])")
_LEADER_CHARACTERS = " \t\u00a0\u2009\u202f\u3000:：,，;；|….·_–—-"
_DESCRIPTION_SEPARATOR = re.compile(r" [–—-] |\s{2,}|\u3000")
_CELL_SEPARATOR = re.compile(r"\s{2,}|\t|(?<![.…])(?:\.{4,}+|…{2,}+)(?=\s?\w)")
# The number after one of these words is a count, a time or an index.
_COUNT_LEAD = re.compile(
    rf"(?i)(?<!\w)(?:for|of|serves|feeds|x|no\.?|nr\.?|№|at|after|before|until|till|to|under|over|since|est\.?|page|"
    rf"week|day|für|för|pour|para|per|voor|{QUALIFIER})\Z"
)
_SPACE_GROUPED = re.compile(SPACE_GROUPED_NUMBER)
_SECTION_HEADER = re.compile(r"(?i)section|category|course|group|分类|类别")


class PricedLine(NamedTuple):
    name: str
    gap: str
    price: str

    @property
    def has_leader(self) -> bool:
        """Whether more than a single space marks where the price starts."""
        return len(self.gap) > 1 or self.gap.strip(" \u00a0") != ""

    @property
    def may_start_in_name(self) -> bool:
        """Whether the first digit group may belong to the name, as in "Combo 2 150"."""
        return not self.has_leader and _SPACE_GROUPED.match(self.price) is not None

    def move_group_to_name(self) -> "PricedLine":
        group, _, price = self.price.partition(" ")
        return PricedLine(self.name + self.gap + group, " ", price)

    def to_cells(self) -> list[str]:
        return [*_DESCRIPTION_SEPARATOR.split(self.name, maxsplit=1), self.price]


def find_price_candidates(line: str) -> Iterator[PricedLine]:
    """Yield each way to read the end of `line` as a price, longest price first."""
    for boundary in _PRICE_BOUNDARY.finditer(line, max(len(line) - MAX_PRICE_LENGTH, 0)):
        if compile_price_pattern().match(line, start := boundary.start()):
            end = len(line[:start].rstrip(_LEADER_CHARACTERS))
            if line.startswith(".", end) and not line.startswith("..", end):
                end += 1  # the period of an abbreviation
            yield PricedLine(line[:end], line[end:start], line[start:])


def _is_plausible(candidate: PricedLine) -> bool:
    """Whether a candidate is a price, and not the last word or number of a name or heading."""
    name, _, price = candidate
    if not name or name.endswith("/"):
        return False
    if candidate.has_leader:
        return True
    if re.match(r"(?i)free\b|\d{1,12} [–-] ", price):  # "Gluten free"; "French 75 – 14" is not a range
        return False
    follows_count_lead = _COUNT_LEAD.search(name, max(len(name) - 8, 0)) is not None
    if candidate.may_start_in_name and (follows_count_lead or re.search(rf"\.\d|{CJK_CURRENCY}", price)):
        return False  # locales that group digits with a space write neither a decimal point nor a CJK currency
    if has_currency(price):
        return True
    # Without a currency, these are a phone number, "Wine from 7" and "Lunch 12-3 (Monday to Friday)".
    return not (follows_count_lead or re.match(rf"0\d|{QUALIFIER} |[\d.]+[-–][\d.]+ ?\(", price))


def _split_price(line: str) -> PricedLine | None:
    return None if is_price(line) else next(filter(_is_plausible, find_price_candidates(line)), None)


def _is_certainly_grouped(price: str) -> bool:
    """Whether the spaces in `price` group its digits: "2 450 kr", "2 450,00", "2 000", "1 200 500"."""
    return has_currency(price) or re.search(r" 0|,\d| \d{3} \d{3}", price) is not None


def _split_unpriced(line: str) -> list[str]:
    return [cell for cell in _CELL_SEPARATOR.split(line) if cell.strip()]


def split_line(line: str) -> list[str]:
    """Split one line that has no context. In an ambiguous "Combo 2 150", only the last group is the price."""
    priced = _split_price(line)
    if priced and priced.may_start_in_name and not _is_certainly_grouped(priced.price):
        priced = priced.move_group_to_name()
    return priced.to_cells() if priced else _split_unpriced(line)


def _resolve_digit_groups(priced_lines: dict[int, PricedLine]) -> dict[int, PricedLine]:
    """Decide from the other lines whether "Combo 2 150" costs 150 or 2 150."""
    name_counts = Counter(priced.name for priced in priced_lines.values() if priced.may_start_in_name)
    resolved = {
        index: priced.move_group_to_name() if priced.may_start_in_name and name_counts[priced.name] > 1 else priced
        for index, priced in priced_lines.items()
    }
    ambiguous = {
        i: priced
        for i, priced in resolved.items()
        if priced.may_start_in_name and not _is_certainly_grouped(priced.price)
    }
    other_prices = "\n".join(priced.price for index, priced in resolved.items() if index not in ambiguous)
    if not ambiguous or re.search(r"\d[ \u00a0\u202f]\d{3}", other_prices):
        return resolved
    # A single line is not rejected: it may be any text, such as "Room 5 200", pasted to make a text item.
    if len(resolved) == 1 or re.search(r"\d[,.]?\d{3}", other_prices):
        return resolved | {index: priced.move_group_to_name() for index, priced in ambiguous.items()}
    index, priced = next(iter(ambiguous.items()))
    raise LayoutError(
        f'Line {index + 1}: the price of "{truncate_text("".join(priced))}" is ambiguous: {priced.price} or '
        f"{priced.move_group_to_name().price}. Put a tab, a colon or two spaces before the price."
    )


def _find_numbered_headings(lines: list[str], priced_lines: dict[int, PricedLine]) -> set[int]:
    """Return the indices of lines such as "Menu 2030" that start a paragraph and end in an integer that is no price."""
    candidates = {
        index: priced.price
        for index, priced in priced_lines.items()
        if priced.price.isdecimal() and not priced.has_leader and (index == 0 or not lines[index - 1])
    }
    other_prices = [priced.price for index, priced in priced_lines.items() if index not in candidates]
    if len(other_prices) < 2:
        return set()
    if all(map(has_currency, other_prices)):
        return set(candidates)
    if any(re.search(r"\d{3}", price) for price in other_prices):
        return set()
    return {index for index, number in candidates.items() if re.fullmatch(r"(?:19|20)\d\d", number)}


def split_lines(lines: list[str]) -> list[list[str]]:
    """Return the cells of each stripped line. An empty line gives an empty row."""
    priced_lines = {index: priced for index, line in enumerate(lines) if (priced := _split_price(line))}
    for index, next_index in pairwise(index for index, line in enumerate(lines) if line):
        priced = priced_lines.get(index)
        if priced and not priced.has_leader and not has_currency(priced.price) and is_price(lines[next_index]):
            del priced_lines[index]  # "Combo 1", whose price is on the next line
    priced_lines = _resolve_digit_groups(priced_lines)
    for index in _find_numbered_headings(lines, priced_lines):
        del priced_lines[index]
    return [priced_lines[i].to_cells() if i in priced_lines else _split_unpriced(line) for i, line in enumerate(lines)]


def _is_description(text: str) -> bool:
    return (
        text[0].islower() or len(text.split()) > MAX_NAME_WORD_COUNT or re.search(r"[,，、。]|\.\Z", text) is not None
    )


def join_price_lines(rows: Rows) -> Rows:
    """Join each price that is on a line of its own to the name, and any description, above it.

    `rows` has an empty row for each blank line. It is returned unchanged unless most of its prices stand alone.
    """
    groups: list[tuple[Rows, str]] = []  # the rows since the previous lone price, and the lone price after them
    pending: Rows = []
    for row in rows:
        if len(row) == 1 and is_price(row[0]):
            while pending and not pending[-1]:
                pending.pop()
            if pending and len(pending[-1]) == 1 and not is_price(pending[-1][0]):
                groups.append((pending, row[0]))
                pending = []
                continue
        pending.append(row)
    if 2 * len(groups) <= sum(len(row) > 1 or is_price(row[0]) for row in rows if row):
        return rows

    def has_two_lines(group: Rows) -> bool:
        return len(group) > 1 and len(group[-2]) == 1 and not is_price(group[-2][0])

    # Two lines above a price are a name and a description, or a heading and a name.
    most_have_descriptions = len(groups) > 1 and 3 * sum(has_two_lines(group) for group, _ in groups) > 2 * len(groups)
    names_are_lowercase = all(row[0][0].islower() for group, _ in groups for row in group if row)
    joined: Rows = []
    for group, price in groups:
        has_description = not names_are_lowercase and _is_description(group[-1][0])
        is_heading = has_two_lines(group) and group[-2][0].isupper() and not group[-1][0].isupper()
        line_count = (
            2 if has_two_lines(group) and (has_description or (most_have_descriptions and not is_heading)) else 1
        )
        joined += [*group[:-line_count], [*(row[0] for row in group[-line_count:]), price]]
    return joined + pending


def join_description_lines(rows: Rows) -> Rows:
    """Move a description into the dish directly above it.

    The line must start in lowercase, unlike the dish, or be a sentence in a menu where most dishes are followed by one.
    """
    dish_indices = [index for index, row in enumerate(rows) if len(row) == 2 and is_price(row[1])]
    next_lines = {i: rows[i + 1][0] for i in dish_indices if i + 1 < len(rows) and len(rows[i + 1]) == 1}
    descriptions = {i: line for i, line in next_lines.items() if _is_description(line) and not rows[i][0][0].islower()}
    if len(descriptions) < 2 or 2 * len(descriptions) <= len(dish_indices):
        descriptions = {index: line for index, line in descriptions.items() if line[0].islower()}
    return [
        [row[0], descriptions[index], row[1]] if index in descriptions else row
        for index, row in enumerate(rows)
        if index - 1 not in descriptions
    ]


def remove_empty_cells(rows: Rows) -> Rows:
    """Drop empty rows, empty columns and trailing empty cells. The price stays last in a row without a description."""
    used_columns = sorted({column for row in rows for column, cell in enumerate(row) if cell})
    rows = [[row[column] for column in used_columns if column < len(row)] for row in rows if any(row)]
    ends_in_price = is_price_column([row[-1] for row in rows if len(row) == len(used_columns)])
    for row in rows:
        if ends_in_price and 1 < len(row) < len(used_columns) and is_price(row[-1]):
            row[-1:-1] = [""] * (len(used_columns) - len(row))
        while not row[-1]:
            row.pop()
    return rows


def has_header(rows: Rows) -> bool:
    """Whether the first row of several cells has words where the rows under it have prices."""
    first, *body = [row for row in rows if len(row) > 1] or [[]]
    if any(character.isdigit() for cell in first for character in cell) or any(map(is_price, first)):
        return False
    return any(is_price_column([row[i] for row in body if i < len(row)]) for i, cell in enumerate(first) if cell)


def _has_section_column(rows: Rows, header: list[str] | None) -> bool:
    """Whether column 0 names sections: it is empty or repeated in the rows that continue a section."""
    dishes = [row for row in rows if len(row) > 1 and row is not header]
    if not all(row[1] and not row[0][:1].isdigit() for row in dishes) or is_price_column([row[1] for row in dishes]):
        return False
    if not is_price_column([row[-1] for row in dishes]):
        return False
    if header and header[0]:
        return _SECTION_HEADER.fullmatch(header[0]) is not None  # any other column name is content, and must be kept
    if any(not row[0] for row in dishes):
        return True
    return 3 * sum(1 for _ in groupby(row[0] for row in dishes)) <= 2 * len(dishes)


def convert_section_column(rows: Rows) -> Rows:
    """Replace a first column of section names by heading rows."""
    header = next(row for row in rows if len(row) > 1) if has_header(rows) else None
    if not _has_section_column(rows, header):
        return rows
    converted: Rows = []
    section = ""
    for row in rows:
        if row is not header and row[0] not in ("", section):
            section = row[0]
            converted.append([section])
        if len(row) > 1:
            converted.append(row[1:])
    return converted
