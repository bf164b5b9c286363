"""Cuts up a line into which several pieces of copy were typed."""

import re
from collections.abc import Callable
from dataclasses import replace

from .facts import FACT, names_a_time
from .passages import Line, Passage
from .quotes import MARK
from .wording import COPY_LABEL, DIRECTION_LABEL, FIELD_LABEL, LANGUAGE, ROLE_NAMES

LEAST_PIECES = 3  # one comma may well be the copy's own

_DIVIDER = re.compile(r"( ?(?:[|｜;；•／]|——) ?| (?:/+|[—–]|--?) )")
_COMMA = re.compile(r"(, |(?<![A-Z]\w)\. (?=\D)|[，、。] ?)")

_ROLE = "|".join(names.pattern for names in ROLE_NAMES.values())
_OTHER = "|".join(names.pattern for names in (COPY_LABEL, DIRECTION_LABEL, FIELD_LABEL, LANGUAGE))
_READS = "(?:(?:should|must) (?:say|read)|says|reads):? "
_LABEL = re.compile(
    rf"(?:the )?(?P<role>{_ROLE}) (?:is |should be |{_READS})|(?P<worded>it {_READS}|{COPY_LABEL.pattern} [—–] )|"
    rf"(?:{_ROLE}|{_OTHER}) ?[:：]",
    re.IGNORECASE,
)
_NEXT = re.compile("(?:and |then )?(?:(?:below|under|beneath) (?:it|that)|underneath)[:,]? ")
_GAP = re.compile(r" ?[.,;|/。，；｜] ?(?:and )?| (?:and (?=the ))?(?=[^a-z]|the )")


def at_labels(line: str) -> list[str]:
    """ "Title: A. Date: B" as two lines. "The title is A" becomes "title: A"."""
    label = _LABEL.match(line)
    if not label:
        return [line]
    if label["role"] or label["worded"]:
        if MARK.search(line):
            return [line]  # an ordinary sentence with quotations
        line = _NEXT.sub("; text: ", line).rstrip(".")
    parts, start = [], 0
    for gap in _GAP.finditer(line):
        if gap.start() > label.end() and (following := _LABEL.match(line, gap.end())):
            parts.append(line[start : gap.start()])
            start, label = gap.end(), following
    last = line[start:].rstrip(".。") if parts else line
    return [_with_colon(part.rstrip(", ")) for part in (*parts, last)]


def _with_colon(part: str) -> str:
    label = _LABEL.match(part)
    if label and (label["role"] or label["worded"]):
        return f"{label['role'] or 'text'}: {part[label.end() :]}"
    return part


def lone_line_cut_up(passages: list[Passage]) -> list[Passage]:
    """When all the copy is "Blue Hour, Friday 8pm, The Cellar", it is a title and its details."""
    line = passages[0] if len(passages) == 1 else None
    if not isinstance(line, Line) or line.is_quoted or line.translation or not FACT.search(line.text):
        return passages
    first, *rest = (Line(piece) for piece in at_commas(line.text))
    if 1 + len(rest) < LEAST_PIECES or not all(piece.is_short for piece in (first, *rest)):
        return passages
    return [replace(line, text=first.text), *rest]


def at_dividers(text: str) -> list[str]:
    """At bars, semicolons and spaced slashes or dashes, except in a range such as "3 July – 29 August"."""
    return _cut(text, _DIVIDER, _is_range)


def at_commas(text: str) -> list[str]:
    """Also at commas and stops, unless a sentence or a date goes on after them."""
    return [piece for part in at_dividers(text) for piece in _cut(part, _COMMA, _goes_on)]


def _is_range(before: str, gap: str, after: str) -> bool:
    return gap.strip() in "-–—" and bool(re.search(r"\d", before[-11:]) and re.match(r"(?:[A-Z][a-z]+ )?\d", after))


def _goes_on(before: str, _gap: str, after: str) -> bool:
    return after[:1].islower() or (names_a_time(before[-12:]) and names_a_time(after[:12]))


def _cut(text: str, gap: re.Pattern[str], stays_whole: Callable[[str, str, str], bool]) -> list[str]:
    first, *rest = gap.split(text)
    pieces = [first]
    for between, after in zip(rest[::2], rest[1::2], strict=True):
        if stays_whole(pieces[-1], between, after):
            pieces[-1] += between + after
        else:
            pieces.append(after)
    return [piece.strip() for piece in pieces if piece.strip()]
