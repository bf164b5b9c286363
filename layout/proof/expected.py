"""The text that a proof expects for each item, its position, and the normalization applied before comparing."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from ..arrange.arrangement import Arrangement, PositionedItem
from ..geometry import ALIGNMENT_RATIOS, Box, Size
from ..text.metrics import LINE_HEIGHT, MeasuredText
from ..text.prices import is_price

MAX_VALUE_CELL_LENGTH = 12  # characters; a longer table cell is identified by its content
MAX_OCCLUDER_COUNT = 200
DOT_LEADER = re.compile(r"[.·]{4,}")  # the dots between a label and its price, whose count is ignored
_CASE_KEYWORDS = re.compile(r"(upper|lower)[- ]?case|capitals|capital letters|\bcaps\b|[大小]写", re.IGNORECASE)
_DECORATIVE_KEYWORDS = re.compile(
    r"script|cursive|calligraph|hand-?(writ|letter|drawn)|brush|graffiti|blackletter|gothic|ornate|styli[sz]ed|curved|"
    r"made (of|from)|logo|3d|书法|手写|毛笔|[草行篆]书|艺术字",
    re.IGNORECASE,
)
_CANONICAL_CHARACTERS = {
    **dict.fromkeys("\"'‘’‚‛“”„‟«»‹›「」『』`´′″〝〞", "'"),
    **dict.fromkeys("-‐‑‒–—―−", "-"),
    **dict.fromkeys("·•・∙⋅‧●", "·"),
    **{"。": ".", "〜": "~", "⁄": "/"},
}


@dataclass(frozen=True, eq=False)
class ExpectedText:
    """The text of one item. Boxes and lengths are in the image's pixels."""

    index: int  # in `arrangement.items`
    positioned_item: PositionedItem
    box: Box
    line_height: float
    boxes_in_front: tuple[Box, ...] = ()  # objects that cover a part of `box`
    boxes_behind: tuple[Box, ...] = ()  # objects under a part of `box`, which the model may still draw in front
    anchor: "ExpectedText | None" = None  # for a value, the text that it belongs to, such as a price's dish
    is_in_anchor_row: bool = False  # whether it must be in the same row as `anchor`

    @cached_property
    def text(self) -> str:
        return DOT_LEADER.sub("", normalize_text(self.positioned_item.text or ""))

    @cached_property
    def folded_text(self) -> str:
        """The key for matching. Verification compares the case later."""
        return fold_case(self.text)

    @cached_property
    def is_value(self) -> bool:
        """Whether it is a price or a short table cell, which resembles its neighbors and is matched by position."""
        item = self.positioned_item
        is_after_first_column = bool(item.cell and item.cell[1])
        return is_price(item.text or "") or (is_after_first_column and len(self.text) <= MAX_VALUE_CELL_LENGTH)

    @property
    def is_case_insensitive(self) -> bool:
        return _CASE_KEYWORDS.search(self.positioned_item.caption) is not None

    @property
    def is_easy_to_detect(self) -> bool:
        """Whether OCR would detect it even on a textured background."""
        is_decorative = _DECORATIVE_KEYWORDS.search(self.positioned_item.caption)
        return len(self.text) > 3 and not self.boxes_in_front and not is_decorative

    @property
    def alignment_ratio(self) -> float:
        return ALIGNMENT_RATIOS[self.positioned_item.resolved_style.align or "center"]

    def compute_offset(self, actual_box: Box) -> tuple[float, float]:
        """Return the (x, y) offset of `actual_box` from a box of the same size that is aligned inside `box`."""
        aligned_box = self.box.align_inner_box(actual_box.width, actual_box.height, self.alignment_ratio)
        return actual_box.left - aligned_box.left, actual_box.top - aligned_box.top


def create_expected_texts(arrangement: Arrangement, image_size: Size) -> list[ExpectedText]:
    """Return the text of every item that the model generates, for an image of `image_size`."""
    generated = [
        (index, item, compute_image_box(arrangement, index, image_size))
        for index, item in enumerate(arrangement.items)
        if not item.exact
    ]
    objects = [(index, box) for index, item, box in generated if item.label != "text"]
    objects = sorted(objects, key=lambda pair: -pair[1].area)[:MAX_OCCLUDER_COUNT]
    expected_texts = []
    for index, item, box in generated:
        if item.text and item.text.strip():
            wrapped_text = item.setting or MeasuredText(item.text).fit_to_box(item.box.width, item.box.height)
            line_height = max(wrapped_text.font_size * LINE_HEIGHT * image_size.height / arrangement.document.height, 1)
            # An object that contains the whole box is its background.
            occluders = [pair for pair in objects if 0 < box.compute_overlap_ratio(pair[1]) < 0.98]
            in_front = tuple(object_box for object_index, object_box in occluders if object_index > index)
            behind = tuple(object_box for object_index, object_box in occluders if object_index < index)
            expected_texts.append(ExpectedText(index, item, box, line_height, in_front, behind))
    return _assign_anchors(expected_texts)


def compute_image_box(arrangement: Arrangement, index: int, image_size: Size) -> Box:
    """Return the box of the item at `index`, scaled from the canvas to an image of `image_size`."""
    return arrangement.items[index].box.transform(arrangement.document.size.box, image_size.box)


def _assign_anchors(expected_texts: list[ExpectedText]) -> list[ExpectedText]:
    """Anchor each value to the first cell of its table row, else to the nearest text on its left, else the nearest."""
    candidates = [expected for expected in expected_texts if not expected.is_value]
    first_cells = {_get_row_key(expected): expected for expected in reversed(candidates)}
    anchors: dict[ExpectedText, tuple[ExpectedText, bool]] = {}
    for value in (expected for expected in expected_texts if expected.is_value):
        if (row_key := _get_row_key(value)) and (anchor := first_cells.get(row_key)):
            anchors[value] = anchor, _is_in_row(value, anchor)
        elif candidates:
            on_left = [text for text in candidates if _is_in_row(value, text) and text.box.left < value.box.left]
            anchor = min(on_left or candidates, key=lambda text: text.box.compute_distance(value.box))
            anchors[value] = anchor, bool(on_left)
    # A single aligned value, such as a year beside a slogan, is not a price list.
    is_list = sum(is_in_row for _, is_in_row in anchors.values()) > 1
    anchored = {
        value: replace(value, anchor=anchor, is_in_anchor_row=is_in_row and (is_list or bool(_get_row_key(value))))
        for value, (anchor, is_in_row) in anchors.items()
    }
    return [anchored.get(expected, expected) for expected in expected_texts]


def _get_row_key(expected: ExpectedText) -> tuple[int, int] | None:
    item = expected.positioned_item
    return (id(item.source), item.cell[0]) if item.cell else None


def _is_in_row(value: ExpectedText, anchor: ExpectedText) -> bool:
    return anchor.box.top < value.box.center[1] < anchor.box.bottom


def normalize_text(text: str) -> str:
    """Remove whitespace, and canonicalize quotation marks, dashes, full-width characters and ligatures."""
    return "".join(map(_normalize_character, unicodedata.normalize("NFC", text)))


@lru_cache(maxsize=32768)
def _normalize_character(character: str) -> str:
    if character in _CANONICAL_CHARACTERS:
        return _CANONICAL_CHARACTERS[character]
    if character.isspace() or unicodedata.category(character) in ("Cf", "Cc") or "\ufe00" <= character <= "\ufe0f":
        return ""
    parts = unicodedata.normalize("NFKC", character)
    return "".join(_CANONICAL_CHARACTERS.get(part, part) for part in parts if not part.isspace())


def fold_case(text: str) -> str:
    """Lowercase `text` without changing its length, so that indices remain valid."""
    return "".join(character.lower()[0] for character in text)
