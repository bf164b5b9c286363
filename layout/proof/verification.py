"""Decides each item's verdict. Text that does not match at first is detected and recognized again."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from PIL import Image
from rapidfuzz.distance import Levenshtein

from ..geometry import Box, compute_bounding_box
from .detection import (
    CropVariant,
    Glyph,
    TextLine,
    detect_lines,
    get_corners,
    has_edges,
    recognize_best_rotation,
    recognize_line,
)
from .expected import ExpectedText, fold_case
from .matching import (
    LineMatcher,
    TextBlock,
    compute_block_box,
    compute_edit_distance,
    count_characters,
    extend_text_block,
)
from .ocr import Ocr
from .splitting import split_lines
from .verdicts import Difference, ItemResult, Verdict

CROP_VARIANTS = (
    CropVariant(end_margin=0.35, side_margin=0.05, width_scale=1.35),
    CropVariant(end_margin=0.15, side_margin=-0.06, width_scale=1.1, is_grayscale=True),
)
REDETECTION_LINE_HEIGHT, MAX_REDETECTION_PIXELS = 44, 500_000
MAX_UNKNOWN_CHARACTER_RATIO = 0.3  # above it, the script is unsupported
MIN_LINE_THICKNESS = 13  # pixels, as detected, which is a font size of about 10 px
# An edit is certain only at these confidences: of its glyph, of its line, and of the line's other glyphs.
MIN_GLYPH_CONFIDENCE, MIN_LINE_CONFIDENCE, MIN_CONTEXT_CONFIDENCE = 0.7, 0.85, 0.96
MAX_ALTERNATIVE_PROBABILITY = 0.15  # above it, the expected character is not ruled out
MIN_MATCH_CONFIDENCE = 0.8  # below it, OCR may have corrected a misprint
TOO_SMALL, HARD_TO_READ = "the text is too small to read", "it is hard to read"
# Characters that are identical in many typefaces, or differ only in size.
_HOMOGLYPHS = (
    "Il1|!丨", "O0o〇°", "Cc", "Kk", "Pp", "Ss", "Uu", "Vv", "Ww", "Xx×", "Zz", "-一ー_", ",、", "口囗ロ",
    "二ニ", "力カ", "工エ", "夕タ", "卜ト", "八ハ", "日曰", "+十",
)  # fmt: skip
# Bullets, rules and large quotation marks, which OCR both omits and inserts at the ends of a line.
_ORNAMENTS = frozenset("'·-|*~_★☆◆◇■□▪○✦")


class ItemVerifier:
    def __init__(self, image: Image.Image, ocr: Ocr, matcher: LineMatcher) -> None:
        self.image, self.ocr, self.matcher = image, ocr, matcher
        self._redetected: set[ExpectedText] = set()  # items in whose area redetection found text, legible or not

    def verify_item(self, expected: ExpectedText) -> ItemResult:
        has_letters = any(map(str.isalnum, expected.text))
        is_readable = has_letters and not has_unsupported_script(expected, self.ocr)
        unreadable_reason = "OCR does not know this script" if has_letters else "OCR is unreliable on symbols"
        if is_readable and self._is_incomplete(expected):
            self._redetect_lines(expected)
        box, block = self.matcher.predict_box(expected), self.matcher.get_block(expected)
        is_misplaced = expected in self.matcher.misplaced_values

        def create_result(verdict: Verdict, reason: str = "", differences: Sequence[Difference] = ()) -> ItemResult:
            return ItemResult(expected, verdict, box, block, tuple(differences), reason, is_readable, is_misplaced)

        if is_misplaced and expected.anchor:
            return create_result("wrong", f'it is not beside "{expected.anchor.positioned_item.name}"')
        if not block:
            if not is_readable and (self.matcher.unmatched_lines or self._has_unmatched_edges(expected)):
                return create_result("unsure", unreadable_reason)
            if reason := self._find_absence_uncertainty(expected):
                return create_result("unsure", reason)
            return create_result("missing", "there is no text at its position")
        differences = _find_differences(expected, block, self.ocr.alphabet)
        if not differences:
            return create_result("right")
        if not is_readable:
            return create_result("unsure", unreadable_reason)
        certain, uncertain = self._confirm_differences(expected, block, differences)
        has_only_deletions = bool(certain) and not any(difference.actual for difference in certain)
        if has_only_deletions and self._is_incomplete(expected) and self._has_unmatched_edges(expected):
            return create_result("unsure", "a part of it could not be read", certain)
        if certain:
            return create_result("wrong", "", certain)
        if uncertain:
            return create_result("unsure", uncertain[0].uncertainty or "the OCR results disagree", uncertain)
        return create_result("right")

    def _is_incomplete(self, expected: ExpectedText) -> bool:
        """Return whether so many characters are missing that detection may have skipped a word or a line."""
        missing_count = len(expected.text) - count_characters(self.matcher.get_block(expected))
        return missing_count >= min(2, len(expected.text) / 4)

    def _find_neighbor_boxes(self, expected: ExpectedText, area: Box) -> list[Box]:
        """Return the boxes of other items' lines that intersect `area`."""
        blocks = (block for neighbor, block in self.matcher.matches.items() if neighbor is not expected)
        return [line.box for block in blocks for line in block if line.box.intersects(area)]

    def _compute_search_area(self, expected: ExpectedText) -> Box:
        """Return the area that may contain the item's text, whether it was detected or not."""
        block, area = self.matcher.get_block(expected), self.matcher.predict_area(expected)
        if block and not compute_block_box(block).intersects(area):
            area = expected.box.translate(*expected.compute_offset(compute_block_box(block)))
        return compute_bounding_box([area, *(line.box for line in block)])

    def _redetect_lines(self, expected: ExpectedText) -> None:
        """Detect lines in the item's area at the scale that suits its text, and assign them if they match better."""
        image_box = Box(0, 0, *self.image.size)
        search_area, old_block = self._compute_search_area(expected), self.matcher.get_block(expected)
        area = search_area.inset(-expected.line_height).intersect(image_box)
        if not area.area or not self._has_unmatched_edges(expected):
            return
        neighbor_boxes = self._find_neighbor_boxes(expected, area)
        scale = min(REDETECTION_LINE_HEIGHT / expected.line_height, 4, (MAX_REDETECTION_PIXELS / area.area) ** 0.5)
        detections = detect_lines(self.image, self.ocr, area, scale)
        # Detection misses a single digit more often than recognition fails on it.
        if len(expected.text) <= 3 and (box := self.matcher.predict_box(expected).intersect(image_box)).area:
            detections.append(get_corners(box))
        lines = []
        for corners in detections:
            box = TextLine(corners).box
            if box.compute_overlap_ratio(search_area) > 0.3 and not is_inside_any(box, neighbor_boxes):
                lines.append(recognize_best_rotation(self.image, self.ocr, corners))
        if any(len(line.text) > 1 for line in lines):
            self._redetected.add(expected)
        lines = split_lines([line for line in lines if line.confidence > 0.6], [expected])
        blocks = (extend_text_block(expected, seed_line, lines) for seed_line in lines)
        block = min(blocks, key=lambda candidate: compute_edit_distance(expected, candidate), default=())
        is_first_match = block and not old_block and min(line.confidence for line in block) > MIN_LINE_CONFIDENCE
        if compute_edit_distance(expected, block) < compute_edit_distance(expected, old_block) or is_first_match:
            self.matcher.assign_block(expected, block)

    def _has_unmatched_edges(self, expected: ExpectedText) -> bool:
        area = self._compute_search_area(expected).inset(-expected.line_height / 4)
        line_boxes = self._find_neighbor_boxes(expected, area) + [line.box for line in self.matcher.get_block(expected)]
        return has_edges(self.image, area, expected.line_height, line_boxes)

    def _find_absence_uncertainty(self, expected: ExpectedText) -> str | None:
        """Return why an item with no matched line may still be in the image, or None if it is certainly missing."""
        if not self._has_unmatched_edges(expected):
            return None
        if expected.line_height < MIN_LINE_THICKNESS:
            return TOO_SMALL
        if expected.is_easy_to_detect and expected not in self._redetected:
            return None
        return "there are shapes at its position that could not be read"

    def _confirm_differences(
        self, expected: ExpectedText, block: TextBlock, differences: list[Difference]
    ) -> tuple[list[Difference], list[Difference]]:
        """Recognize the differing lines in every crop variant. Return the certain and the uncertain differences."""
        differing_lines = {block[difference.line_index] for difference in differences}
        # Detection sometimes ends a line one character early.
        is_truncated = any(difference.is_at_line_end and not difference.actual for difference in differences)
        passes = [differences]
        for variant in CROP_VARIANTS:
            variant = variant._replace(end_margin=variant.end_margin + 0.7 * is_truncated)
            lines = [
                self._recognize_variant(expected, line, variant) if line in differing_lines else line for line in block
            ]
            passes.append(_find_differences(expected, tuple(lines), self.ocr.alphabet))
        votes_by_index: dict[int, dict[int, Difference]] = defaultdict(dict)  # text index -> pass index -> difference
        for pass_index, pass_differences in enumerate(passes):
            for difference in pass_differences:
                votes_by_index[difference.text_index].setdefault(pass_index, difference)
        certain, uncertain = [], []
        for text_index in sorted(votes_by_index):
            votes = list(votes_by_index[text_index].values())
            edits = [vote for vote in votes if vote.is_edit]
            confident_edits = [edit for edit in edits if not edit.uncertainty]
            if confident_edits and (len(edits) == len(passes) or len(confident_edits) >= 2):
                certain.append(confident_edits[0])
            elif len(edits) >= 2 or len(votes) == len(passes) or (confident_edits and len(votes) >= 2):
                uncertain.append((edits or votes)[0])
        return certain, uncertain

    def _recognize_variant(self, expected: ExpectedText, line: TextLine, variant: CropVariant) -> TextLine:
        new_line = recognize_line(self.image, self.ocr, line.corners, variant)
        neighbor_boxes = self._find_neighbor_boxes(expected, line.box.inset(-line.thickness))
        neighbor_boxes += [sibling.box for sibling in self.matcher.matches[expected] if sibling is not line]
        # The wider crop may include a character of an adjacent line.
        glyphs = [
            glyph
            for glyph in new_line.glyphs
            if 0 <= glyph.position <= 1 or not is_inside_any(new_line.compute_glyph_box(glyph.position), neighbor_boxes)
        ]
        return TextLine(line.corners, glyphs) if glyphs else line


def has_unsupported_script(expected: ExpectedText, ocr: Ocr) -> bool:
    unknown_count = sum(character not in ocr.alphabet for character in expected.text)
    return unknown_count > MAX_UNKNOWN_CHARACTER_RATIO * len(expected.text)


def is_inside_any(box: Box, containers: Sequence[Box]) -> bool:
    """Return whether more than half of `box` is inside one of `containers`."""
    return any(box.compute_overlap_ratio(container) > 0.5 for container in containers)


def _find_differences(expected_text: ExpectedText, block: TextBlock, alphabet: frozenset[str]) -> list[Difference]:
    """Return the Levenshtein edits from `expected_text` to `block`, and then the matches of low confidence."""
    glyphs = [(line, glyph) for line in block for glyph in line.glyphs]
    if not glyphs:
        return []
    text, actual_text = expected_text.text, "".join(line.text for line in block)
    edits = Levenshtein.editops(text, actual_text, processor=fold_case if expected_text.is_case_insensitive else None)
    is_in_list = expected_text.positioned_item.cell is not None or expected_text.is_value
    differences = []
    for edit in edits:
        text_index, glyph_index = edit.src_pos, edit.dest_pos
        expected = "" if edit.tag == "insert" else text[text_index]
        actual = "" if edit.tag == "delete" else actual_text[glyph_index]
        adjacent = [glyphs[glyph_index]] if actual else glyphs[max(glyph_index - 1, 0) : glyph_index + 1]
        line, glyph = adjacent[-1]
        if not expected and actual == "-" and glyph is line.glyphs[-1] and line is not block[-1]:
            continue  # hyphenation
        if not expected and actual in ".·" and is_in_list and ".." in line.text.replace("·", "."):
            continue  # the remainder of a dot leader
        box = line.compute_glyph_box(fmean(neighbor.position for parent, neighbor in adjacent if parent is line))
        is_at_end = glyph is line.glyphs[0] or glyph is line.glyphs[-1]
        is_minus_sign = expected == "-" and text[text_index + 1 : text_index + 2].isdigit()
        uncertainty = (
            _find_character_uncertainty(expected, actual, alphabet, is_at_end and not is_minus_sign)
            or _find_position_uncertainty(expected_text, box, line, is_deletion=not actual)
            or _find_confidence_uncertainty(expected, actual, line, [neighbor for _, neighbor in adjacent])
        )
        differences.append(Difference(text_index, expected, actual, block.index(line), is_at_end, box, uncertainty))
    for match in edits.as_matching_blocks():
        for index, (line, glyph) in enumerate(glyphs[match.b : match.b + match.size], match.a):
            if glyph.confidence < MIN_MATCH_CONFIDENCE and glyph.character.isalnum():
                character, box = glyph.character, line.compute_glyph_box(glyph.position)
                differences.append(Difference(index, character, character, block.index(line), False, box, HARD_TO_READ))
    return differences


def _find_character_uncertainty(expected: str, actual: str, alphabet: frozenset[str], is_at_end: bool) -> str | None:
    if expected and expected not in alphabet:
        return f"OCR does not know {expected}"
    if expected and actual and any(expected in group and actual in group for group in _HOMOGLYPHS):
        return f"{expected} and {actual} look alike"
    if expected and actual and unicodedata.normalize("NFD", actual)[0] == expected:
        return "the accent may belong to the line above"
    characters = set(expected + actual)
    categories = {unicodedata.category(character) for character in characters - set("+=<>")}
    if categories & {"So", "Sk", "Sm"} or (is_at_end and characters <= _ORNAMENTS):
        return "OCR is unreliable on symbols and ornaments"
    return None


def _find_position_uncertainty(expected: ExpectedText, box: Box, line: TextLine, is_deletion: bool) -> str | None:
    if line.thickness < MIN_LINE_THICKNESS:
        return TOO_SMALL
    occluders = expected.boxes_in_front + expected.boxes_behind if is_deletion else expected.boxes_in_front
    area = box.inset(-line.thickness / 2) if is_deletion else box
    return "an object may cover a part of it" if any(map(area.intersects, occluders)) else None


def _find_confidence_uncertainty(expected: str, actual: str, line: TextLine, glyphs: list[Glyph]) -> str | None:
    is_plausible = any(glyph.alternatives.get(expected, 0) > MAX_ALTERNATIVE_PROBABILITY for glyph in glyphs)
    has_low_confidence = actual and glyphs[0].confidence < MIN_GLYPH_CONFIDENCE
    # A misprint does not lower the confidence of the other glyphs, whereas blur and decorative fonts do.
    context = [glyph.confidence for glyph in line.glyphs if glyph not in glyphs and glyph.character.isalnum()]
    is_blurred = line.confidence < MIN_LINE_CONFIDENCE or (len(context) > 3 and fmean(context) < MIN_CONTEXT_CONFIDENCE)
    return HARD_TO_READ if (expected and is_plausible) or has_low_confidence or is_blurred else None
