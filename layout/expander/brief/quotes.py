"""Finds quoted text, and hides it so that its punctuation does not split the request."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import LayoutError
from ...text.placeholders import PlaceholderMask

# Each quotation becomes one lone surrogate, which no valid text holds.
FIRST_MARK, MAX_QUOTES = 0xD800, 2000
MARK = re.compile("[\ud800-\udfff]")

# People mix straight and curly marks, and input methods get the direction wrong.
_DOUBLE, _SINGLE = '"”“＂', "'’"
_CLOSERS = {
    **dict.fromkeys('"“”＂„', _DOUBLE), **dict.fromkeys("'‘", _SINGLE), "‚": "‘’", "「": "」", "『": "』", "《": "》",
    "«": "»", "»": "«", "‹": "›", "〝": "〞〟", "｢": "｣", "【": "】", "`": "`",
}  # fmt: skip
_OPENER = re.compile(f"[{''.join(_CLOSERS)}]")
_MAY_BE_UNCLOSED = '"“「『«„'


class Quote(NamedTuple):
    whole: str
    inner: str


class Quoted:
    """`masked` is the text with one mark in place of each quotation, and a stand-in for each placeholder."""

    def __init__(self, text: str) -> None:
        if MARK.search(text):
            raise LayoutError("The request holds half of an emoji or other character. Retype it.")
        self._placeholders = PlaceholderMask(text)
        text = self._placeholders.masked_text
        self.quotes: list[Quote] = []
        parts, done = [], 0
        for start, inner_end, end in _spans(text):
            parts += [text[done:start], self.mark(text[start:end], text[start + 1 : inner_end].strip())]
            done = end
        self.masked = "".join(parts) + text[done:]

    def mark(self, whole: str, inner: str) -> str:
        """The mark for one more quotation."""
        if len(self.quotes) == MAX_QUOTES:
            raise LayoutError(f"The request has more than {MAX_QUOTES:,} quotations. Split it up.")
        self.quotes.append(Quote(*map(self._placeholders.unmask_text, (whole, inner))))
        return chr(FIRST_MARK + len(self.quotes) - 1)

    def quote(self, mark: str) -> Quote:
        return self.quotes[ord(mark) - FIRST_MARK]

    def as_typed(self, masked: str) -> str:
        return MARK.sub(lambda mark: self.quote(mark[0]).whole, self._placeholders.unmask_text(masked))

    def unquoted(self, masked: str) -> str:
        return MARK.sub(lambda mark: self.quote(mark[0]).inner, self._placeholders.unmask_text(masked))


def _is_letter(character: str) -> bool:
    """Of a script that puts spaces round its words."""
    return character.isalnum() and character < "\u2e80"


def _spans(text: str) -> Iterator[tuple[int, int, int]]:
    """Where each quotation starts, where its words end, and where it ends."""
    position = 0
    exhausted: set[str] = set()  # marks that nothing further on closes, so that none is searched for twice
    while opening := _OPENER.search(text, position):
        start, mark = opening.start(), opening[0]
        position = start + 1
        before, after = text[start - 1 : start], text[position : position + 1]
        if mark in "\"'‘”»`＂" and (before.isdigit() or (mark != '"' and _is_letter(before)) or not after.strip()):
            continue  # inches, or an apostrophe
        if mark in "'‘" and re.match(r"\d0s|(?:n|em|til)\b", text[position : position + 4]):
            continue
        closing = None if mark in exhausted else _closing(text, start)
        if closing is None:
            exhausted.add(mark)
        line_end = (text.find("\n", start) + 1 or len(text) + 1) - 1
        if closing is not None and (closing < line_end or (mark not in "'‘" and not _opens(text, closing))):
            position = closing + 1
            if text[start + 1 : closing].strip():
                yield start, closing, position
        elif mark in _MAY_BE_UNCLOSED and text[position:line_end].strip():
            position = line_end
            yield start, line_end, line_end


def _opens(text: str, index: int) -> bool:
    """Whether a mark that could do either looks like the start of a quotation."""
    before, after = text[index - 1], text[index + 1 : index + 2]
    return text[index] in "\"“'" and (before.isspace() or before in ":：(") and bool(after.strip())


def _closing(text: str, start: int) -> int | None:
    opener = text[start]
    closers = _CLOSERS[opener]
    marks = re.compile(f"[{closers}{opener}]")
    depth = 0
    for found in marks.finditer(text, start + 1):
        index, mark = found.start(), found[0]
        following = marks.search(text, index + 1)
        is_closed_later = following is not None and not _opens(text, following.start())
        is_apostrophe = _is_letter(text[index + 1 : index + 2]) or text[index - 1].isspace()
        if closers == _SINGLE and (is_apostrophe or text[index - 2 : index] in ("'n", "’n")):
            continue
        if mark not in closers or (is_closed_later and following and _nests(text, start, index, following[0])):
            depth += closers != _SINGLE
        elif depth:
            depth -= 1
        elif not (is_closed_later and following and _is_inside_word(text, start, index, following.start())):
            return index
    return None


def _nests(text: str, start: int, index: int, next_mark: str) -> bool:
    return (text[start] == text[index] == "“" and next_mark == "”") or (text[index] == '"' and _opens(text, index))


def _is_inside_word(text: str, start: int, index: int, following: int) -> bool:
    """The inch mark in "12" pizza" and the apostrophe in 'Kids' Club', which a later mark closes."""
    between = text[index + 1 : following]
    if not re.fullmatch(r" [^\n]*[^\s\u2e80-\uffff]", between) or _is_letter(text[following + 1 : following + 2]):
        return False
    return text[index - 1].isdigit() if text[index] == '"' else text[index] in _SINGLE and text[index - 1] == "s"
