"""Measures and wraps text. The model chooses the font, so widths are those of an average font, in ems."""

import math
import re
import unicodedata
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

LINE_HEIGHT = 1.25
SPACE_WIDTH = 0.28
# A word wider than this many ems, such as a URL, may be broken.
MAX_WORD_WIDTH = 20.0

_CJK = "\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\ufe30-\ufe4f\uff00-\uffef\U00020000-\U0003ffff"
_CJK_CHARACTER = re.compile(f"[{_CJK}]")
_NO_BREAK_SPACES = "\u00a0\u2007\u202f"
# Positions that Unicode's rules forbid, but that are better than the middle of a group when a word must be broken.
_FALLBACK_BREAK = re.compile(f"(?<=[-/\u2011{_NO_BREAK_SPACES}])")


class Word(NamedTuple):
    space: str
    text: str
    space_width: float
    width: float


class WrappedText(NamedTuple):
    """Text wrapped into `lines`, with its `font_size` in pixels."""

    font_size: float
    lines: list[str]


def has_cjk(text: str) -> bool:
    return _CJK_CHARACTER.search(text) is not None


@cache
def _estimate_character_width(character: str) -> float:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF" or character in "—…":
        return 1.0
    if character.isspace() or character in "ijlI.,:;'!|’·":
        return SPACE_WIDTH
    if character in 'ftr-()/"':
        return 0.37
    if character in "mwMW@%":
        return 0.88
    return 0.72 if character.isupper() else 0.57


def measure_text_width(text: str) -> float:
    return sum(map(_estimate_character_width, text))


def _split_at_line_breaks(text: str) -> list[str]:
    """Split at each break opportunity of Unicode's line-breaking algorithm (UAX #14). Segments keep trailing spaces."""
    from icu4py.breakers import LineBreaker  # imported on first use, to shorten ComfyUI's startup

    # One tailoring: a line may start with a slash that follows a space, as in "Open Day / 开放日".
    return [part for segment in LineBreaker(text, "en") for part in re.split("(?<= )(?=/)", segment)]


def split_graphemes(text: str) -> list[str]:
    """Split into user-perceived characters, so that an accent or an emoji sequence is never divided."""
    from icu4py.breakers import CharacterBreaker

    return list(CharacterBreaker(text, "en"))


def _is_word_start(segment: str, previous_word: list[str]) -> bool:
    """Only a space or a CJK character separates words, so "pan-fried" is one. A dash stays with the text before it."""
    last_character = previous_word[-1][-1]
    if last_character.isspace() or last_character == "\u200b":
        return True
    return not segment.startswith("—") and (has_cjk(segment) or has_cjk(previous_word[0]))


def _group_segments(paragraph: str) -> Iterator[list[str]]:
    """Yield the segments of each word."""
    segments: list[str] = []
    for segment in _split_at_line_breaks(paragraph):
        if segments and _is_word_start(segment, segments):
            yield segments
            segments = []
        segments.append(segment)
    yield segments


def _is_too_wide(text: str) -> bool:
    return measure_text_width(text.rstrip()) > MAX_WORD_WIDTH


def _split_long_word(segments: list[str]) -> Iterator[str]:
    """Yield `segments`. One wider than MAX_WORD_WIDTH is split at _FALLBACK_BREAK, then between graphemes."""
    for segment in segments:
        for group in _FALLBACK_BREAK.split(segment) if _is_too_wide(segment) else [segment]:
            yield from split_graphemes(group) if _is_too_wide(group) else [group]


def _split_words(paragraph: str) -> list[Word]:
    words, space = [], ""
    for segments in _group_segments(paragraph.rstrip()):
        word = "".join(segments)
        for chunk in _split_long_word(segments) if _is_too_wide(word) else [word]:
            if text := chunk.rstrip():
                words.append(Word(space, text, len(space) * SPACE_WIDTH, measure_text_width(text)))
                space = ""
            space += chunk[len(text) :]
    return words


class MeasuredText:
    """One item's text, measured once so that it can be wrapped at many widths."""

    def __init__(self, text: str) -> None:
        self.paragraphs = text.splitlines() or [""]
        self.width = max(*map(measure_text_width, self.paragraphs), 0.1)

    @cached_property
    def words(self) -> list[list[Word]]:
        """The words of each paragraph. Computed lazily, because most text fits without wrapping."""
        return [_split_words(paragraph) for paragraph in self.paragraphs]

    def measure_longest_word(self) -> float:
        """Return the width of the longest word, in ems."""
        return max([0.1, *(word.width for words in self.words for word in words)])

    def wrap(self, width: float) -> list[str]:
        """Return the lines of the text, wrapped greedily to `width` ems."""
        width += 1e-6
        if self.width <= width:
            return self.paragraphs
        lines = []
        for words in self.words:
            line, line_width = "", 0.0
            for space, text, space_width, word_width in words:
                if line and line_width + space_width + word_width > width:
                    lines.append(line)
                    line, line_width = text, word_width
                else:
                    line, line_width = line + space + text, line_width + space_width + word_width
            lines.append(line)
        return lines

    def wrap_balanced(self, width: float) -> list[str]:
        """Return as many lines as `wrap`, but of similar length, so that the last line is not a single word."""
        best_lines = self.wrap(width)
        if len(best_lines) > len(self.paragraphs):
            min_width = self.measure_longest_word()
            for _ in range(5):
                trial_width = (min_width + width) / 2
                lines = self.wrap(trial_width)
                if len(lines) == len(best_lines):
                    best_lines, width = lines, trial_width
                else:
                    min_width = trial_width
        return best_lines

    def fit_to_box(self, width: float, height: float) -> WrappedText:
        """Wrap the text at the largest font size that fits in `width` x `height` pixels, found by bisection."""
        max_font_size = height / (len(self.paragraphs) * LINE_HEIGHT)
        lower_bound = min(max_font_size, width / self.width)
        # Wrapping adds a line, so it can only increase the font size up to this bound.
        upper_bound = height / ((len(self.paragraphs) + 1) * LINE_HEIGHT)
        if upper_bound > lower_bound:
            upper_bound = min(upper_bound, width / self.measure_longest_word()) * 1.001
        while upper_bound > lower_bound * 1.02:
            font_size = math.sqrt(lower_bound * upper_bound)
            if len(self.wrap(width / font_size)) * font_size * LINE_HEIGHT <= height:
                lower_bound = font_size
            else:
                upper_bound = font_size
        return WrappedText(lower_bound, self.wrap_balanced(width / lower_bound))


def measure_wrapped_text(wrapped_text: WrappedText) -> tuple[float, float]:
    """Return the width and height in pixels."""
    return (
        max(map(measure_text_width, wrapped_text.lines)) * wrapped_text.font_size,
        len(wrapped_text.lines) * LINE_HEIGHT * wrapped_text.font_size,
    )
