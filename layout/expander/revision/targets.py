"""Finds the parts of a layout that an instruction names."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ...arrange.arrangement import Arrangement, PositionedItem
from ...document import Item, Table
from ...text.prices import is_price
from ..brief.facts import FACT_OF_KIND
from ..brief.wording import role_named, words

PICTURE = words("picture|image|illustration|photo", "图片|插[画图]|配图|照片")
FACT_NAMES = {
    "price": words("prices?|cost", "价格|票价|价钱"),
    "date": words("dates?|day", "日期"),
    "time": words("time|hours", "时间"),
    "address": words("address|venue|website|url|email", "地址|地点|网址"),
    "phone number": words("phone(?: number)?|telephone", "电话"),
}
_ARTICLES = re.compile(r"(?i)^(?:(?:the|a|an|line|text|words?|item|row)\s+)+|(?<!\s)\s+(?:line|row|text)$|那一?行$")


class Span(NamedTuple):
    """A part of an item's copy. A picture has none, and its offsets are 0."""

    placed: PositionedItem
    start: int = 0
    end: int = 0


def fact_named(text: str) -> str | None:
    return next((kind for kind, names in FACT_NAMES.items() if names.search(text)), None)


def texts_in(arrangement: Arrangement) -> list[PositionedItem]:
    """Each once, though a table's header is printed above every part of it."""
    return list({(id(placed.source), placed.cell): placed for placed in arrangement.items if placed.text}.values())


def occurrences(arrangement: Arrangement, phrase: str) -> Iterator[tuple[PositionedItem, re.Match[str]]]:
    """Whole words of the copy. Letter case counts when it tells two places apart."""
    pattern = rf"(?<![A-Za-z\d]){re.escape(phrase)}(?![A-Za-z\d]|[.,]\d)"
    for flags in (0, re.IGNORECASE):
        found = [(placed, m) for placed in texts_in(arrangement) if (m := re.search(pattern, placed.text or "", flags))]
        whole = [(placed, match) for placed, match in found if match[0] == placed.text]
        if found:
            yield from whole or found
            return


def named_spans(arrangement: Arrangement, phrase: str, is_quoted: bool) -> list[Span]:
    """What the phrase stands for: copy that it quotes, a role, a fact or a picture."""
    phrase = phrase if is_quoted else _ARTICLES.sub("", phrase.strip())
    if not phrase:
        return []
    if is_quoted or not (role_named(phrase) or fact_named(phrase)):
        found = [Span(placed, *match.span()) for placed, match in occurrences(arrangement, phrase)]
        return found if found or is_quoted else [Span(placed) for placed in _pictures(arrangement, phrase)]
    if kind := fact_named(phrase):
        return _facts(arrangement, kind, phrase)
    role = role_named(phrase)
    named = [placed for placed in texts_in(arrangement) if placed.resolved_style.role == role]
    if not named and role == "title":
        named = sorted(texts_in(arrangement), key=lambda placed: placed.setting.font_size if placed.setting else 0)[-1:]
    return [Span(placed, 0, len(placed.text or "")) for placed in named]


def _facts(arrangement: Arrangement, kind: str, phrase: str) -> list[Span]:
    """ "The price of the latte" is the one in the latte's row."""
    owner = _ARTICLES.sub(
        "", re.sub(r"(?i)^\s*(?:of|for) |['’]s\s*$|的$", "", FACT_NAMES[kind].sub("", phrase)).strip()
    )
    rows = [(id(p.source), p.cell and p.cell[0]) for p, _ in occurrences(arrangement, owner)] if owner else None
    spans = []
    for placed in texts_in(arrangement):
        text = placed.text or ""
        if rows is not None and (id(placed.source), placed.cell and placed.cell[0]) not in rows:
            continue
        if kind == "price" and isinstance(placed.source, Table) and is_price(text):
            spans.append(Span(placed, 0, len(text)))
        elif matches := list(FACT_OF_KIND[kind].finditer(text)):
            # An address has no clear end, and "Friday 4 May" is one date.
            is_one = all(len(text[a.end() : b.start()]) <= 3 for a, b in pairwise(matches))
            joined = [(0, len(text))] if kind == "address" else [(matches[0].start(), matches[-1].end())]
            spans += [Span(placed, *span) for span in (joined if is_one else [match.span() for match in matches])]
    return spans


def price_beside(arrangement: Arrangement, placed: PositionedItem) -> list[Span]:
    """The price in the same row, or in the same line."""
    return _facts(arrangement, "price", placed.text or "")


def _pictures(arrangement: Arrangement, phrase: str) -> list[PositionedItem]:
    pictures = [placed for placed in arrangement.items if isinstance(placed.source, Item) and not placed.text]
    if PICTURE.fullmatch(phrase):
        return sorted(pictures, key=lambda placed: placed.box.area)[-1:]
    return [placed for placed in pictures if phrase.casefold() in placed.source.caption.casefold()]
