"""Splits a detected line that spans several items, such as a dish and its price."""

from collections.abc import Sequence
from itertools import pairwise

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Levenshtein

from ..text.prices import is_price
from .detection import TextLine
from .expected import ExpectedText, fold_case

MAX_GLYPH_GAP = 2.2  # line heights between the centers of adjacent glyphs
SPLIT_COST = 0.4  # in character errors, so that a split must remove at least one
MAX_ERROR_RATE = 0.3  # above it, a segment is an added word rather than an item's text
MAX_SPLIT_COUNT = 24
MAX_SIMILAR_TEXT_COUNT = 8


def split_lines(lines: Sequence[TextLine], expected_texts: Sequence[ExpectedText]) -> list[TextLine]:
    """Split each line at wide gaps, and then wherever its segments match `expected_texts` better than the whole."""
    targets = list(dict.fromkeys(expected.folded_text for expected in expected_texts))
    has_values = any(expected.is_value for expected in expected_texts)
    segments = [segment for line in lines for segment in _split_at_gaps(line)]
    return [line for segment in segments for line in _split_by_content(segment, targets, has_values)]


def _split_at_gaps(line: TextLine) -> list[TextLine]:
    gaps = [(right.position - left.position) * line.length for left, right in pairwise(line.glyphs)]
    split_indices = [index + 1 for index, gap in enumerate(gaps) if gap > MAX_GLYPH_GAP * line.thickness]
    return [line.slice_glyphs(start, end) for start, end in pairwise([0, *split_indices, len(line.glyphs)])]


def _split_by_content(line: TextLine, targets: list[str], has_values: bool) -> list[TextLine]:
    """Find the segmentation of minimum cost by dynamic programming."""
    text = fold_case(line.text)
    if any(text in target for target in targets):
        return [line]
    matches = process.extract(text, targets, scorer=fuzz.partial_ratio, score_cutoff=50, limit=None)
    matches.sort(key=lambda match: -(match[1] - 45) * min(len(match[0]), len(text)))
    targets = [target for target, _, _ in matches[:MAX_SIMILAR_TEXT_COUNT]]

    def compute_segment_cost(start: int, end: int) -> float:
        segment, length = text[start:end], end - start
        costs = [float(Levenshtein.distance(segment, target)) for target in targets]
        if length >= 4:
            longer_targets = [target for target in targets if len(target) > length]
            costs += [length * (1 - fuzz.partial_ratio(segment, target) / 100) for target in longer_targets]
        if has_values and end == len(text) and is_price(line.text[start:]):
            costs.append(0.5)
        max_cost = max(MAX_ERROR_RATE * length, 1)
        return min((cost for cost in costs if cost < length and cost <= max_cost), default=length + 1.0)

    split_indices = [index for index in range(1, len(text)) if _is_word_boundary(line, index)]
    if len(split_indices) > MAX_SPLIT_COUNT or not targets:
        return [line]
    best: dict[int, tuple[float, list[int]]] = {0: (0, [0])}  # end index -> (cost, split indices)
    for end in [*split_indices, len(text)]:
        best[end] = min(
            (cost + compute_segment_cost(start, end) + SPLIT_COST, [*path, end]) for start, (cost, path) in best.items()
        )
    return [line.slice_glyphs(start, end) for start, end in pairwise(best[len(text)][1])]


def _is_word_boundary(line: TextLine, index: int) -> bool:
    left, right = line.glyphs[index - 1], line.glyphs[index]
    has_gap = (right.position - left.position) * line.length > 1.1 * line.thickness
    return right.raw_text[:1].isspace() or has_gap or (left.character.isalpha() and not right.character.isalpha())
