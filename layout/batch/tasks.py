"""The configuration of a batch, and its tasks: one for each row and format."""

import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

from ..arrange.formats import reformat
from ..document import MAX_SIDE, MIN_SIDE, Document
from ..errors import LayoutError, truncate_text
from ..geometry import Size
from ..table.cells import Row
from ..table.filling import Values, fill_placeholders
from ..table.sheet import Sheet
from ..text.ranges import parse_range
from .records import Outcome, Record
from .storage import FileConflictError

MAX_FORMATS = 16

_FORMAT = re.compile(r"(\d{1,6}(?:\.\d{1,4})?)([x:])(\d{1,6}(?:\.\d{1,4})?)")

Status = Literal["problem", "blocked"] | Outcome | Literal["busy", "due"]
# In report order: statuses that need the user's action are first.
STATUSES: tuple[Status, ...] = ("problem", "blocked", "failed", "unsure", "busy", "due", "passed", "printed")


@dataclass(frozen=True)
class BatchConfig:
    """`name`, `seed`, `formats` and `rows` are the Run node's inputs, as typed."""

    document: Document  # with unfilled placeholders
    sheet: Sheet
    name: str = ""
    seed: int = 0
    formats: str = ""
    rows: str = ""

    @cached_property
    def sizes(self) -> list[Size]:
        sizes = dict.fromkeys(_parse_format(entry, self.document) for entry in _split_list(self.formats))
        if len(sizes) > MAX_FORMATS:
            raise LayoutError(f"formats lists {len(sizes)} sizes and the limit is {MAX_FORMATS}. Use a second batch.")
        return list(sizes) or [self.document.size]

    @cached_property
    def _template(self) -> dict[str, Any]:
        return self.document.to_dict()

    @cached_property
    def _row_ranges(self) -> list[range]:
        return list(map(_parse_row_range, _split_list(self.rows)))

    def includes_row(self, row: Row) -> bool:
        """A hidden row is included only by its own number, so that ranges can divide a filtered table."""
        if row.is_hidden:
            return range(row.number, row.number + 1) in self._row_ranges
        return self.is_in_range(row)

    def is_in_range(self, row: Row) -> bool:
        return not self._row_ranges or any(row.number in row_range for row_range in self._row_ranges)

    def create_document(self, values: Values, size: Size) -> Document:
        """Placeholders are filled before reformatting, so that the layout for `size` fits the row's text."""
        return reformat(fill_placeholders(self._template, values), *size)


def _split_list(text: str) -> list[str]:
    """Split `text` into entries, and normalize their dashes to "-" and multiplication signs to "x"."""
    text = re.sub(r"[×*]", "x", re.sub(r"[–—~]|\.\.|\bto\b", "-", unicodedata.normalize("NFKC", text).lower()))
    return re.findall(r"[^\s,;、]+", re.sub(r" ?([x:-]) ?", r"\1", " ".join(text.split())))


def _parse_format(entry: str, document: Document) -> Size:
    if not (match := _FORMAT.fullmatch(entry)) or not (Fraction(match[1]) and Fraction(match[3])):
        raise LayoutError(
            f'formats: "{truncate_text(entry)}" is neither a size like 1080x1350 nor an aspect ratio like 9:16.'
        )
    width, height = Fraction(match[1]), Fraction(match[3])
    size = _select_size(width / height, document) if match[2] == ":" else Size(round(width), round(height))
    if not all(MIN_SIDE <= side <= MAX_SIDE for side in size):
        raise LayoutError(f'formats: "{entry}" is {size}, and each side must be from {MIN_SIDE} to {MAX_SIDE:,} px.')
    return size


def _select_size(aspect_ratio: Fraction, document: Document) -> Size:
    """Return a size with `aspect_ratio`: one for which `document` overrides boxes, or else the nearest in area."""
    for key in (key for entry in document.items for key in entry.formats):
        width, height = map(int, key.split("x"))
        if width == aspect_ratio * height:
            return Size(width, height)
    unit_width, unit_height = aspect_ratio.limit_denominator(100).as_integer_ratio()
    scale = round(math.sqrt(document.width * document.height / max(unit_width * unit_height, 1)))
    return Size(unit_width * scale, unit_height * scale)


def _parse_row_range(entry: str) -> range:
    if bounds := parse_range(entry):
        first, last = bounds
        if row_range := range(1 if first is None else first, (10**9 if last is None else last) + 1):
            return row_range
    raise LayoutError(f'rows: "{truncate_text(entry)}" is not a range. Use the sheet\'s row numbers: 2-101, 150, 200-')


@dataclass(slots=True)
class Task:
    row: int  # the row's number in the sheet
    size: Size
    values: Values
    file: str = ""  # relative to the output directory
    seed: int = 0
    status: Status = "due"
    details: tuple[str, ...] = ()
    record: Record | None = None  # of the saved image, if its content and settings are current
    is_new: bool = False  # whether this execution sampled the image

    def add_problems(self, *problems: str) -> None:
        self.details = (*self.details, *problems) if self.status == "problem" else problems
        self.status, self.record = "problem", None

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        """Store a LayoutError, such as a damaged photo, in `status` and `details`, so that other tasks continue."""
        try:
            yield
        except FileConflictError as error:
            self.status, self.details, self.record = "blocked", (str(error),), None
        except LayoutError as error:
            self.add_problems(str(error))

    def apply_record(self, record: Record) -> None:
        self.record, self.status, self.details = record, record.outcome, record.details
