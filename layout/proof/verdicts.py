"""The result types of a proof. Boxes are in the image's pixels."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from rapidfuzz.distance import LCSseq

from ..geometry import Box, Size
from .detection import TextLine
from .expected import ExpectedText
from .matching import TextBlock, compute_block_box, join_folded_text

Verdict = Literal["right", "wrong", "missing", "unsure"]
MAX_QUOTED_LENGTH = 24  # characters; a longer text is reported by its edits, if they are few
MAX_LISTED_EDIT_COUNT = 3


class Difference(NamedTuple):
    """A character that differs from the expected text, or that matches it with low confidence."""

    text_index: int  # in the expected text
    expected: str  # empty for an insertion
    actual: str  # empty for a deletion; equal to `expected` for a match with low confidence
    line_index: int  # in the text block
    is_at_line_end: bool  # at either end
    box: Box
    uncertainty: str | None  # why it may be an OCR error rather than a misprint

    @property
    def is_edit(self) -> bool:
        return self.actual != self.expected


@dataclass(frozen=True)
class ItemResult:
    expected: ExpectedText
    verdict: Verdict
    predicted_box: Box  # `expected.box`, translated by the offset of its neighbors
    block: TextBlock = ()
    differences: tuple[Difference, ...] = ()
    reason: str = ""
    is_readable: bool = True  # whether OCR supports its characters
    is_misplaced: bool = False

    @property
    def needs_repair(self) -> bool:
        return self.verdict in ("wrong", "missing")

    @property
    def actual_box(self) -> Box | None:
        return compute_block_box(self.block) if self.block else None

    @property
    def box(self) -> Box:
        """The actual box, or the predicted box if no text was matched."""
        return self.actual_box or self.predicted_box

    @property
    def actual_text(self) -> str:
        return "\n".join(line.raw_text for line in self.block)

    @property
    def edits(self) -> list[Difference]:
        return [difference for difference in self.differences if difference.is_edit]

    @property
    def has_sparse_edits(self) -> bool:
        """Whether a list of `edits` is more informative than the whole text."""
        return len(self.expected.text) > MAX_QUOTED_LENGTH and 0 < len(self.edits) <= MAX_LISTED_EDIT_COUNT

    @property
    def matched_character_count(self) -> int:
        """The length of the longest common subsequence of the expected and the actual text."""
        if self.verdict == "right":
            return len(self.expected.text)
        return int(LCSseq.similarity(self.expected.folded_text, join_folded_text(self.block)))


class StrayText(NamedTuple):
    """A detected line that belongs to no item."""

    line: TextLine
    is_sure: bool


@dataclass(frozen=True)
class Proof:
    size: Size
    items: list[ItemResult]
    strays: list[StrayText]
    exact: tuple[Box, ...] = ()  # the boxes of exact items

    @property
    def passed(self) -> bool:
        """Whether no error is certain. Items with the verdict "unsure" may still be wrong."""
        return not any(item.needs_repair for item in self.items) and not any(stray.is_sure for stray in self.strays)

    @property
    def counts(self) -> dict[Verdict, int]:
        return {verdict: sum(item.verdict == verdict for item in self.items) for verdict in get_args(Verdict)}

    @property
    def coverage(self) -> float:
        """The ratio of matched to expected characters."""
        expected_count = sum(len(item.expected.text) for item in self.items)
        return sum(item.matched_character_count for item in self.items) / expected_count if expected_count else 1.0
