"""The forms that copy takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ...document import Align, Role
from ...text.metrics import measure_text_width

TITLE_EMS, PARAGRAPH_EMS = 34, 56


@dataclass(frozen=True)
class Line:
    """A line or a paragraph, with whatever the user said about it."""

    text: str
    role: Role | None = None
    edge: str | None = None  # "top" or "bottom"
    side: Align | None = None
    color: str | None = None
    is_detail: bool = False  # a date, place or price found in a sentence, and so never the title
    is_quoted: bool = False  # so none of its punctuation may be taken for a divider
    translation: str = ""  # the same in a second language, which is set under it
    is_equal: bool = False  # whether a title's translation is as large as the title

    @property
    def texts(self) -> list[str]:
        return [self.text, self.translation] if self.translation else [self.text]

    @property
    def is_short(self) -> bool:
        return measure_text_width(self.text) <= TITLE_EMS

    @property
    def is_paragraph(self) -> bool:
        return measure_text_width(self.text) >= PARAGRAPH_EMS and self.role != "title"


@dataclass(frozen=True)
class Points:
    """A list. Headings and pictures, where there are any, go with the entries one for one."""

    entries: tuple[str, ...]
    headings: tuple[str, ...] = ()
    pictures: tuple[str, ...] = ()

    @property
    def texts(self) -> list[str]:
        return [text for text in (*self.headings, *self.entries) if text]


@dataclass(frozen=True)
class Rows:
    rows: tuple[tuple[str, ...], ...]
    header: bool = False

    @property
    def texts(self) -> list[str]:
        return [cell for row in self.rows for cell in row if cell]


Passage = Line | Points | Rows


def reworded(passage: Passage, change: Callable[[str], str]) -> Passage:
    if isinstance(passage, Line):
        return replace(passage, text=change(passage.text), translation=change(passage.translation))
    if isinstance(passage, Points):
        return replace(passage, entries=tuple(map(change, passage.entries)))
    return replace(passage, rows=tuple(tuple(map(change, row)) for row in passage.rows))


def role_of(passage: Passage) -> Role | None:
    return passage.role if isinstance(passage, Line) else None


def texts_of(passages: list[Passage]) -> list[str]:
    return [text for passage in passages for text in passage.texts]
