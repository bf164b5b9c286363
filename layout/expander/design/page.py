"""A plan on a canvas, in the parts that arrangements put together."""

import math
from dataclasses import dataclass

from ...document import Entry, Group, Item
from ...geometry import Box, Size
from ...text.metrics import measure_text_width
from ..brief.genres import Genre
from ..brief.passages import Line, Passage, role_of
from .content import Packing, entries_for, line_entry
from .plan import ANY_PICTURE, Plan

MARGIN = 0.075  # of the short side
PAIR_GAP = 0.3  # more room between lines, so that each is nearest to its own translation


@dataclass
class Page:
    """Divides the copy into head, body and foot, and the lines that were given an edge."""

    plan: Plan
    genre: Genre
    size: Size
    share: float  # of the page, for the picture
    packing: Packing

    def __post_init__(self) -> None:
        self.margin = round(MARGIN * min(min(self.size), 0.75 * max(self.size)) * (1 if self.share else 0.85))
        self.inner = self.size.box.inset(self.margin)
        passages = self.plan.passages
        top = [line for line in passages if isinstance(line, Line) and line.edge == "top"]
        bottom = [line for line in passages if isinstance(line, Line) and line.edge == "bottom"]
        rest = [passage for passage in passages if not (isinstance(passage, Line) and passage.edge)]
        titles = [at for at, line in enumerate(rest) if role_of(line) == "title"]
        if titles and not all(isinstance(line, Line) and line.is_short for line in rest[: titles[0]]):
            rest.insert(0, rest.pop(titles[0]))
            titles = [0]
        end = titles[0] + 1 if titles else 0
        while end < len(rest) and role_of(rest[end]) == "subtitle":
            end += 1
        start = len(rest)
        while start > end and role_of(rest[start - 1]) == "small":
            start -= 1
        self.top, self.head, self.body, self.foot, self.bottom = top, rest[:end], rest[end:start], rest[start:], bottom
        self.is_sparse = all(isinstance(passage, Line) and not passage.is_paragraph for passage in self.body)
        self.pair_gap = PAIR_GAP * any(isinstance(line, Line) and bool(line.translation) for line in passages)

    def lines(self, passages: list[Passage] | list[Line]) -> list[Entry]:
        """Lines that belong together, set closer than the parts of the page are."""
        items: list[Entry] = [line_entry(line) for line in passages if isinstance(line, Line)]
        return [Group(block="stack", items=items, gap=0.25 + self.pair_gap)] if len(items) > 1 else items

    def content(self, box: Box) -> list[Entry]:
        aspect = box.width / (box.height * 0.75)
        entries = entries_for(self.body, self.packing, aspect, self.plan.align, self.genre.name == "comic")
        return (
            [Group(block="stack", items=entries, gap=0.3 + self.pair_gap)]
            if self.is_sparse and len(entries) > 1
            else entries
        )

    def picture(self, box: Box | None = None, **keys: object) -> list[Entry]:
        if not (self.share and self.plan.picture):
            return []
        # A picture that somebody described keeps its own colours.
        color = "accent" if self.plan.picture == ANY_PICTURE and box != self.size.box else None
        fields = {"label": "object", "caption": self.plan.picture, "bbox": box and box.round_edges(), "color": color}
        return [Item.model_validate(fields | keys)]

    def rule(self) -> list[Entry]:
        if not (self.head and (self.body or self.foot)):
            return []
        return [Item(label="object", caption="A thin straight rule.", color="accent", aspect=160)]

    def stack(self, box: Box, items: list[Entry], **keys: object) -> list[Entry]:
        fields = {"block": "stack", "bbox": box.round_edges(), "items": items, "align": self.plan.align, "gap": 0.8}
        return [Group.model_validate(fields | keys)] if items else []

    def words(self, box: Box, after_head: list[Entry], **keys: object) -> list[Entry]:
        """All the copy in one box. Lines that were given an edge go to that edge of it."""
        band = 0.075 * math.sqrt(self.size.box.area)
        top, bottom = (min(band * _rows_of(lines), 0.3 * box.height) for lines in (self.top, self.bottom))
        middle = Box(box.left, box.top + top * 1.15, box.right, box.bottom - bottom * 1.15)
        items = [*self.lines(self.head), *after_head, *self.content(middle), *self.lines(self.foot)]
        return [
            *self.stack(box._replace(bottom=box.top + max(top, 1)), self._edge(self.top), valign="top"),
            *self.stack(middle, items, **keys),
            *self.stack(box._replace(top=box.bottom - max(bottom, 1)), self._edge(self.bottom), valign="bottom"),
        ]

    def _edge(self, lines: list[Line]) -> list[Entry]:
        """Two lines for opposite corners share a row."""
        corners = sorted((line for line in lines if line.side), key=lambda line: line.side or "")
        if [line.side for line in corners] != ["left", "right"]:
            return self.lines(lines)
        row = Group(block="columns", items=[line_entry(line) for line in corners], turn=False)
        others = self.lines([line for line in lines if not line.side])
        return [row, *others] if lines is self.top else [*others, row]


def _rows_of(lines: list[Line]) -> float:
    return sum(
        2.6 if line.role == "title" else 0.9 + measure_text_width(text) // 40 for line in lines for text in line.texts
    )
