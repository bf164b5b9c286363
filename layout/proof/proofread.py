"""The proofreading pipeline: from an image and its arrangement to a `Proof`."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from rapidfuzz import fuzz

from ..arrange.arrangement import Arrangement, PositionedItem
from ..geometry import Box, Size
from .detection import (
    MIN_VERTICAL_RATIO,
    TextLine,
    detect_lines,
    get_corners,
    recognize_best_rotation,
    recognize_line,
    split_column,
)
from .expected import ExpectedText, compute_image_box, create_expected_texts, fold_case, normalize_text
from .matching import LineMatcher
from .ocr import Ocr
from .splitting import split_lines
from .verdicts import ItemResult, Proof, StrayText
from .verification import (
    CROP_VARIANTS,
    MIN_LINE_CONFIDENCE,
    MIN_LINE_THICKNESS,
    ItemVerifier,
    has_unsupported_script,
    is_inside_any,
)

# Detection runs at the scale that gives the smallest text this line height, within these pixel counts.
DETECTION_LINE_HEIGHT = 24
MIN_DETECTION_PIXELS, MAX_DETECTION_PIXELS = 700_000, 4_200_000
NOISE_CONFIDENCE, STRAY_CONFIDENCE, SURE_STRAY_CONFIDENCE = 0.5, 0.8, 0.93


def proofread(picture: Image.Image, arrangement: Arrangement, ocr: Ocr) -> Proof:
    """Compare the text in `picture` (RGB, of any size) with `arrangement`, whose boxes are scaled to it."""
    size = Size(*picture.size)
    expected_texts = create_expected_texts(arrangement, size)
    exact_items = [
        (item, compute_image_box(arrangement, index, size))
        for index, item in enumerate(arrangement.items)
        if item.exact
    ]
    # Text in an exact item, such as a logo, is ignored unless generated text shares the item's box.
    ignored_items = [
        (item, box) for item, box in exact_items if not any(is_inside_any(text.box, [box]) for text in expected_texts)
    ]
    lines = [
        line
        for corners in detect_lines(picture, ocr, size.box, _compute_detection_scale(expected_texts, size))
        for line in _recognize_lines(picture, ocr, corners, expected_texts)
        if line.confidence > NOISE_CONFIDENCE and not _is_exact_text(line, ignored_items)
    ]
    matcher = LineMatcher(expected_texts, split_lines(lines, expected_texts), size)
    verifier = ItemVerifier(picture, ocr, matcher)
    items = [verifier.verify_item(expected) for expected in expected_texts]
    unmatched_lines = [line for line in matcher.unmatched_lines if not _is_exact_text(line, exact_items)]
    strays = _find_stray_text(picture, arrangement, ocr, items, unmatched_lines)
    return Proof(size, items, strays, tuple(box for _, box in exact_items))


def create_unverified_proof(image_size: Size, arrangement: Arrangement) -> Proof:
    """Return a proof without OCR, in which every item is "unsure" and is assumed to be in its box."""
    items = [
        ItemResult(expected, "unsure", expected.box, reason="it was not proofread", is_readable=False)
        for expected in create_expected_texts(arrangement, image_size)
    ]
    return Proof(image_size, items, [])


def _compute_detection_scale(expected_texts: Sequence[ExpectedText], size: Size) -> float:
    min_line_height = min((expected.line_height for expected in expected_texts), default=size.height)
    min_scale, max_scale = ((pixels / size.box.area) ** 0.5 for pixels in (MIN_DETECTION_PIXELS, MAX_DETECTION_PIXELS))
    return float(min(max(min(DETECTION_LINE_HEIGHT / min_line_height, 1.0), min_scale), max_scale, 3))


def _recognize_lines(
    image: Image.Image, ocr: Ocr, corners: np.ndarray, expected_texts: Sequence[ExpectedText]
) -> list[TextLine]:
    """Recognize one detection. A column of prices or of upright letters is detected as one line, and is split."""
    line, box = recognize_best_rotation(image, ocr, corners), TextLine(corners).box
    is_vertical = box.height >= MIN_VERTICAL_RATIO * box.width
    if not is_vertical or (line.confidence > NOISE_CONFIDENCE and _is_expected_text(line, expected_texts)):
        return [line]
    rows = [recognize_line(image, ocr, get_corners(row)) for row in split_column(image, box)]
    return rows if len(rows) > 1 and np.median([row.confidence for row in rows]) > MIN_LINE_CONFIDENCE else [line]


def _is_expected_text(line: TextLine, expected_texts: Sequence[ExpectedText]) -> bool:
    text = fold_case(line.text)
    targets = [expected.folded_text for expected in expected_texts if not expected.is_value]
    return any(2 * len(target) > len(text) and fuzz.partial_ratio(text, target) > 70 for target in targets)


def _is_exact_text(line: TextLine, exact_items: Sequence[tuple[PositionedItem, Box]]) -> bool:
    """Return whether `line` belongs to an exact item. Other text in the box of exact type is the model's."""
    for item, box in exact_items:
        text = fold_case(normalize_text(item.text or ""))
        if line.box.compute_overlap_ratio(box.inset(-line.thickness / 2)) > 0.8 and (
            not text or not text.isascii() or fuzz.partial_ratio(fold_case(line.text), text) > 60
        ):
            return True
    return False


def _find_stray_text(
    image: Image.Image, arrangement: Arrangement, ocr: Ocr, items: list[ItemResult], unmatched_lines: list[TextLine]
) -> list[StrayText]:
    matched_boxes = [line.box for item in items for line in item.block]
    unsure_items = [item for item in items if item.verdict == "unsure"]
    # Text in an unsupported script is recognized as other text, and may be anywhere in the image.
    has_unsupported_text = any(has_unsupported_script(item.expected, ocr) for item in unsure_items)
    captions = [arrangement.document.summary.caption]
    captions += [item.caption for item in arrangement.items if item.label != "text"]
    caption_text = "\n".join(fold_case(normalize_text(caption)) for caption in captions)
    strays = []
    for line in unmatched_lines:
        letter_count = sum(map(str.isalnum, line.text))
        is_quoted, is_duplicate = f"'{fold_case(line.text)}'" in caption_text, is_inside_any(line.box, matched_boxes)
        if not letter_count or line.confidence < STRAY_CONFIDENCE or is_quoted or is_duplicate:
            continue
        # Shapes such as leaves and rings are recognized as single letters, but seldom as the same one twice.
        is_repeatable = recognize_line(image, ocr, line.corners, CROP_VARIANTS[0]).text == line.text
        is_legible = is_repeatable and line.confidence > SURE_STRAY_CONFIDENCE and line.thickness >= MIN_LINE_THICKNESS
        if letter_count > 1 or is_legible:
            is_ambiguous = has_unsupported_text or any(line.box.intersects(item.predicted_box) for item in unsure_items)
            strays.append(StrayText(line, is_legible and letter_count > 1 and not is_ambiguous))
    return strays
