"""Assigns detected lines to items: text by content and then by position, values by the position of their anchors."""

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import count
from operator import itemgetter

import numpy as np
from rapidfuzz import fuzz, process
from rapidfuzz.distance import Indel, Levenshtein

from ..geometry import Box, Size, compute_bounding_box
from .detection import TextLine
from .expected import ExpectedText, fold_case

MIN_PARTIAL_RATIO = 65  # of 100, between a candidate line and the expected text
MAX_SEED_COUNT = 6
MAX_ERROR_RATE, MAX_NEARBY_ERROR_RATE = 0.35, 0.6  # of a match anywhere, and of one within a line height of its box
MAX_ROW_OFFSET = 0.8  # line heights
MAX_LINE_GAP = 2.0  # line heights between the lines of one text block

TextBlock = tuple[TextLine, ...]  # in reading order
Candidate = tuple[float, TextBlock]  # with its cost


class LineMatcher:
    """Matches `lines` to `expected_texts` on construction. Verification may then reassign blocks."""

    def __init__(self, expected_texts: Sequence[ExpectedText], lines: Sequence[TextLine], image_size: Size) -> None:
        self.matches: dict[ExpectedText, TextBlock] = {}
        self.misplaced_values: set[ExpectedText] = set()  # detected, but not beside their anchors
        self.unmatched_lines = dict.fromkeys(lines)  # an ordered set
        self._diagonal = math.hypot(*image_size)

        values = [expected for expected in expected_texts if expected.is_value]
        self._match_by_content([expected for expected in expected_texts if not expected.is_value])
        self._match_values_by_row(values)
        self._match_values_by_text(values)
        for expected in expected_texts:
            self._match_by_position(expected)

    def get_block(self, expected: ExpectedText) -> TextBlock:
        return self.matches.get(expected, ())

    def assign_block(self, expected: ExpectedText, block: TextBlock) -> None:
        self.unmatched_lines.update(dict.fromkeys(self.get_block(expected)))
        self.matches[expected] = block
        for line in block:
            self.unmatched_lines.pop(line, None)

    def predict_box(self, expected: ExpectedText) -> Box:
        """Return `expected.box`, translated by the offset of its anchor or else of the nearest matched text."""
        box, max_distance = expected.box, 4 * expected.line_height
        neighbor = expected.anchor if expected.anchor in self.matches else None
        if neighbor is None:
            nearby = [
                text for text in self.matches if text is not expected and text.box.compute_distance(box) < max_distance
            ]
            neighbor = min(nearby, key=lambda text: text.box.compute_distance(box), default=None)
        return box.translate(*neighbor.compute_offset(compute_block_box(self.matches[neighbor]))) if neighbor else box

    def predict_area(self, expected: ExpectedText) -> Box:
        """Return the predicted box, extended for a value to the right edge of its anchor."""
        box = self.predict_box(expected)
        if expected.is_in_anchor_row and expected.anchor in self.matches:
            return box._replace(left=min(box.left, compute_block_box(self.matches[expected.anchor]).right))
        return box

    def _assign_greedily(
        self, expected_texts: Iterable[ExpectedText], find_candidate: Callable[[ExpectedText], Candidate | None]
    ) -> None:
        """Assign candidates in order of cost. One that includes an assigned line is recomputed and queued again."""
        queue: list[tuple[float, int, ExpectedText, TextBlock]] = []
        tie_breaker = count()

        def enqueue_candidate(expected: ExpectedText) -> None:
            if candidate := find_candidate(expected):
                heapq.heappush(queue, (candidate[0], next(tie_breaker), expected, candidate[1]))

        for expected in expected_texts:
            enqueue_candidate(expected)
        while queue:
            _, _, expected, block = heapq.heappop(queue)
            if all(line in self.unmatched_lines for line in block):
                self.assign_block(expected, block)
            else:
                enqueue_candidate(expected)

    def _match_by_content(self, expected_texts: list[ExpectedText]) -> None:
        lines = list(self.unmatched_lines)
        texts, targets = [fold_case(line.text) for line in lines], [expected.folded_text for expected in expected_texts]
        score_matrix = process.cdist(targets, texts, scorer=fuzz.partial_ratio, score_cutoff=MIN_PARTIAL_RATIO)
        line_scores = dict(zip(expected_texts, score_matrix, strict=True))
        lengths = np.array([len(text) for text in texts])
        centers = np.array([line.box.center for line in lines]).reshape(-1, 2)

        def find_candidate(expected: ExpectedText) -> Candidate | None:
            scores, length = line_scores[expected], len(expected.folded_text)
            distances = np.hypot(*(centers - expected.box.center).T) / self._diagonal
            priorities = scores / 100 * np.minimum(lengths, length) / np.maximum(lengths, length) - distances / 2
            ranked_lines = [lines[index] for index in np.argsort(-priorities) if scores[index]]
            ranked_lines = [line for line in ranked_lines if line in self.unmatched_lines]
            blocks: list[TextBlock] = []
            for seed_line in ranked_lines[:MAX_SEED_COUNT]:
                if not any(seed_line in block for block in blocks):
                    blocks.append(extend_text_block(expected, seed_line, ranked_lines))
            return _select_candidate([(self._compute_cost(expected, block), block) for block in blocks], math.inf)

        self._assign_greedily(expected_texts, find_candidate)

    def _compute_cost(self, expected: ExpectedText, block: TextBlock) -> float:
        error_count, box = compute_edit_distance(expected, block), compute_block_box(block)
        length = max(len(expected.folded_text), count_characters(block))
        is_nearby = box.compute_distance(expected.box) <= expected.line_height
        if error_count / length > (MAX_NEARBY_ERROR_RATE if is_nearby else MAX_ERROR_RATE):
            return math.inf
        # The added 0.5 gives a long text priority over a short one, which may be a substring of it.
        return (error_count + 0.5) / length + math.dist(box.center, expected.box.center) / self._diagonal

    def _match_values_by_row(self, values: list[ExpectedText]) -> None:
        lines = list(self.unmatched_lines)
        if not values or not lines:
            return
        boxes = np.array([line.box for line in lines])
        distances = np.array([self._compute_row_distances(value, boxes) for value in values])  # (values, lines)
        is_eligible = (distances <= distances.min(0) + 0.2) & (distances < 2.5)
        nearby_lines = {
            value: {lines[index]: distances[row, index] for index in np.flatnonzero(is_eligible[row])}
            for row, value in enumerate(values)
        }

        def find_candidate(value: ExpectedText) -> Candidate | None:
            available_lines = [line for line in nearby_lines[value] if line in self.unmatched_lines]
            candidates = []
            for seed_line in available_lines:
                block = extend_text_block(value, seed_line, available_lines)
                error_rate = compute_edit_distance(value, block) / max(len(value.folded_text), 1)
                candidates.append((error_rate + nearby_lines[value][seed_line] / 2, block))
            return _select_candidate(candidates, max_cost=2.2)

        self._assign_greedily(values, find_candidate)

    def _compute_row_distances(self, value: ExpectedText, boxes: np.ndarray) -> np.ndarray:
        """Return the distance of each box from the area of `value`, in line heights. Vertical offset weighs most."""
        area, line_height = self.predict_area(value), value.line_height
        left, top, right, bottom = boxes.T
        y_tolerance = np.maximum(area.height - np.maximum(bottom - top, line_height), 0) / 2
        y_offsets = np.maximum(np.abs((top + bottom) / 2 - area.center[1]) - y_tolerance, 0) / line_height
        x_gaps = np.maximum(np.maximum(area.left - right, left - area.right), 0) / line_height
        right_edge_offsets = np.minimum(np.abs(right - area.right) / line_height, 5)
        distances: np.ndarray = y_offsets + x_gaps / 2 + right_edge_offsets * 0.15
        if value.is_in_anchor_row and value.anchor in self.matches:
            distances[y_offsets > MAX_ROW_OFFSET] = np.inf
        return distances

    def _match_values_by_text(self, values: list[ExpectedText]) -> None:
        """Assign each remaining value the nearest line with exactly its text, anywhere in the image."""
        lines_by_text: dict[str, list[TextLine]] = {}
        for line in self.unmatched_lines:
            lines_by_text.setdefault(fold_case(line.text), []).append(line)
        for value in values:
            block = self.get_block(value)
            is_matched = block and (value.is_in_anchor_row or not compute_edit_distance(value, block))
            if not is_matched and (lines := lines_by_text.get(value.folded_text)):
                line = min(lines, key=lambda line: line.box.compute_distance(value.box))
                lines.remove(line)
                if value.is_in_anchor_row and value.anchor in self.matches and not self._is_near_anchor(value, line):
                    self.misplaced_values.add(value)
                self.assign_block(value, (line,))

    def _is_near_anchor(self, value: ExpectedText, line: TextLine) -> bool:
        """Return whether `line` is within a line height of `value.anchor`, and no other text is nearer."""
        distances = {
            expected: compute_block_box(block).compute_distance(line.box)
            for expected, block in self.matches.items()
            if not expected.is_value
        }
        nearest = min(distances, key=distances.__getitem__)
        return nearest is value.anchor and distances[nearest] < value.line_height

    def _match_by_position(self, expected: ExpectedText) -> None:
        """Assign `expected` the unmatched lines in its box if it has none, and then adjacent ones that add no error."""
        if expected not in self.matches:
            boxes = expected.box, self.predict_box(expected)
            lines = [line for line in self.unmatched_lines if any(_has_major_overlap(line.box, box) for box in boxes)]
            if not lines:
                return
            self.assign_block(expected, _create_block(expected, lines))
        while error_count := compute_edit_distance(expected, block := self.matches[expected]):
            area = compute_bounding_box([compute_block_box(block).inset(-4 * expected.line_height), expected.box])
            candidates = [
                _create_block(expected, [*block, line])
                for line in self.unmatched_lines
                if line.box.intersects(area) and any(_is_adjacent(expected, line, member) for member in block)
            ]
            extended = min(candidates, key=lambda candidate: compute_edit_distance(expected, candidate), default=())
            # An equal distance is accepted: a deletion becomes a substitution, which is what the image shows.
            if not extended or compute_edit_distance(expected, extended) > error_count:
                break
            self.assign_block(expected, extended)


def _select_candidate(candidates: list[Candidate], max_cost: float) -> Candidate | None:
    return min((candidate for candidate in candidates if candidate[0] < max_cost), key=itemgetter(0), default=None)


def _has_major_overlap(first: Box, second: Box) -> bool:
    return max(first.compute_overlap_ratio(second), second.compute_overlap_ratio(first)) > 0.5


def extend_text_block(expected: ExpectedText, seed_line: TextLine, lines: Sequence[TextLine]) -> TextBlock:
    """Greedily add adjacent `lines` to `seed_line` while that reduces the indel distance to the expected text."""

    def compute_distance(block: TextBlock) -> int:
        return int(Indel.distance(expected.folded_text, join_folded_text(block)))

    block: TextBlock = (seed_line,)
    added_line, unvisited = seed_line, [line for line in lines if line is not seed_line]
    frontier: list[TextLine] = []
    while distance := compute_distance(block):
        frontier += [line for line in unvisited if _is_adjacent(expected, added_line, line)]
        unvisited = [line for line in unvisited if line not in frontier]
        if not frontier:
            break
        candidates = {line: _create_block(expected, [*block, line]) for line in frontier}
        added_line = min(candidates, key=lambda line: compute_distance(candidates[line]))
        if compute_distance(candidates[added_line]) >= distance:
            break
        block = candidates[added_line]
        frontier.remove(added_line)
    # A line that was added while most of the text was missing may belong to another item.
    for line in block if distance else ():
        reduced = tuple(member for member in block if member is not line)
        if reduced and compute_distance(reduced) < compute_distance(block):
            block = reduced
    return block


def _is_adjacent(expected: ExpectedText, first: TextLine, second: TextLine) -> bool:
    is_near = first.box.compute_distance(second.box) <= MAX_LINE_GAP * max(first.thickness, second.thickness)
    return is_near or all(line.box.compute_overlap_ratio(expected.box) > 0.5 for line in (first, second))


def _create_block(expected: ExpectedText, lines: Collection[TextLine]) -> TextBlock:
    """Sort `lines` into reading order. Columns may be in either order, so the better match is returned."""
    if len(lines) < 2:
        return tuple(lines)
    # Rows are parallel to the longest line, so columns of Chinese are ordered from right to left.
    x, y = max(lines, key=lambda line: line.length).direction.tolist()
    row_offsets = {line: line.box.center[1] * x - line.box.center[0] * y for line in lines}
    inline_offsets = {line: line.box.center[0] * x + line.box.center[1] * y for line in lines}
    rows: list[list[TextLine]] = []
    for line in sorted(lines, key=lambda line: (row_offsets[line], inline_offsets[line])):
        if rows and row_offsets[line] - row_offsets[rows[-1][0]] < 0.45 * max(line.thickness, rows[-1][0].thickness):
            rows[-1].append(line)
        else:
            rows.append([line])
    block = tuple(line for row in rows for line in sorted(row, key=inline_offsets.__getitem__))
    if all(abs(line.direction[1]) > np.sqrt(0.5) for line in block):
        return min(block, block[::-1], key=lambda candidate: compute_edit_distance(expected, candidate))
    return block


def join_folded_text(block: TextBlock) -> str:
    return fold_case("".join(line.text for line in block))


def count_characters(block: TextBlock) -> int:
    return sum(len(line.text) for line in block)


def compute_edit_distance(expected: ExpectedText, block: TextBlock) -> int:
    return int(Levenshtein.distance(expected.folded_text, join_folded_text(block)))


def compute_block_box(block: TextBlock) -> Box:
    return compute_bounding_box(line.box for line in block)
