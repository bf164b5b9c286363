"""Detects and recognizes the text lines of an image, and detects edges where OCR finds no text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from ..geometry import Box
from .expected import DOT_LEADER, normalize_text
from .ocr import LINE_IMAGE_HEIGHT, Ocr

MAX_LINE_IMAGE_WIDTH = 6400
LINE_IMAGE_PADDING = 8
MIN_VERTICAL_RATIO = 1.5  # height / width from which a line may be vertical
EDGE_LINE_HEIGHT = 24  # pixels; edges are counted at the scale that gives lines this height
EDGE_THRESHOLD = 48  # of 255, between pixels two apart
MIN_EDGE_PIXEL_COUNT = 40  # about half of one letter's at that scale


class Glyph(NamedTuple):
    character: str  # normalized
    raw_text: str  # as recognized, with any preceding space
    confidence: float
    position: float  # from 0 to 1 along its line
    alternatives: dict[str, float]


class CropVariant(NamedTuple):
    """How a line is cropped for recognition. An OCR error seldom recurs in another variant, but a misprint does."""

    end_margin: float = 0.0  # added at each end, in line heights
    side_margin: float = 0.0  # added above and below, in line heights
    width_scale: float = 1.0
    is_grayscale: bool = False


DEFAULT_VARIANT = CropVariant()


@dataclass(frozen=True, eq=False)
class TextLine:
    corners: np.ndarray  # (4, 2), clockwise from the top of the first character
    glyphs: Sequence[Glyph] = ()

    @cached_property
    def text(self) -> str:
        return "".join(glyph.character for glyph in self.glyphs)

    @property
    def raw_text(self) -> str:
        return "".join(glyph.raw_text for glyph in self.glyphs).strip()

    @cached_property
    def box(self) -> Box:
        return Box(*self.corners.min(0).tolist(), *self.corners.max(0).tolist())

    @property
    def tight_box(self) -> Box:
        """`box` without most of the margin that the detector adds."""
        return self.box.inset(0.08 * min(self.thickness, self.length))

    @cached_property
    def length(self) -> float:
        return math.dist(self.corners[0], self.corners[1])

    @cached_property
    def thickness(self) -> float:
        return math.dist(self.corners[0], self.corners[3])

    @cached_property
    def direction(self) -> np.ndarray:
        return (self.corners[1] - self.corners[0]) / self.length

    @property
    def confidence(self) -> float:
        return sum(glyph.confidence for glyph in self.glyphs) / max(len(self.glyphs), 1)

    def compute_glyph_box(self, position: float) -> Box:
        """Return the approximate box of one character at `position`, from 0 to 1."""
        half_width = 0.3 * self.thickness / self.length
        return TextLine(self._interpolate_corners(position - half_width, position + half_width)).box

    def slice_glyphs(self, start_index: int, end_index: int) -> "TextLine":
        """Return `glyphs[start_index:end_index]` as a separate line."""
        if (start_index, end_index) == (0, len(self.glyphs)):
            return self
        margin, positions = 0.6 * self.thickness / self.length, [glyph.position for glyph in self.glyphs]
        first, last = positions[start_index], positions[end_index - 1]
        start = max(first - margin, (positions[start_index - 1] + first) / 2) if start_index else 0
        end = min(last + margin, (last + positions[end_index]) / 2) if end_index < len(positions) else 1
        end = max(end, start + 1 / self.length)
        glyphs = [glyph._replace(position=(glyph.position - start) / (end - start)) for glyph in self.glyphs]
        return TextLine(self._interpolate_corners(start, end), glyphs[start_index:end_index])

    def _interpolate_corners(self, start: float, end: float) -> np.ndarray:
        top_left, top_right, bottom_right, bottom_left = self.corners
        top, bottom = top_right - top_left, bottom_right - bottom_left
        return np.array(
            [top_left + start * top, top_left + end * top, bottom_left + end * bottom, bottom_left + start * bottom]
        )


def get_corners(box: Box) -> np.ndarray:
    return np.array([box[:2], (box.right, box.top), box[2:], (box.left, box.bottom)], float)


def detect_lines(image: Image.Image, ocr: Ocr, area: Box, scale: float) -> list[np.ndarray]:
    """Return the corners of each line inside `area`, which is resized by `scale` for the detector."""
    width, height = (max(round(side * scale / 32), 1) * 32 for side in (area.width, area.height))
    resized = image.resize((width, height), Image.Resampling.BICUBIC, area)
    return [corners * (area.width / width, area.height / height) + area[:2] for corners in ocr.find(resized)]


def recognize_best_rotation(image: Image.Image, ocr: Ocr, corners: np.ndarray) -> TextLine:
    """Return the most confident rotation: a tall line is a narrow letter, a column of Chinese or rotated text."""
    upright = TextLine(corners)
    ratio = upright.thickness / upright.length
    quarter_turns = [0] if ratio < MIN_VERTICAL_RATIO else [0, -1, 1] if ratio < 2 * MIN_VERTICAL_RATIO else [-1, 1]
    lines = []
    for turn_count in quarter_turns:
        line = recognize_line(image, ocr, np.roll(corners, turn_count, 0))
        if line.confidence > 0.97 and (turn_count or line.text.isascii()):
            return line
        lines.append(line)
    return max(lines, key=lambda line: sum(glyph.confidence**4 for glyph in line.glyphs))


def recognize_line(
    image: Image.Image, ocr: Ocr, corners: np.ndarray, variant: CropVariant = DEFAULT_VARIANT
) -> TextLine:
    """Return the normalized glyphs inside `corners`, without dot leaders."""
    line = TextLine(corners)
    end = line.direction * line.thickness * variant.end_margin
    side = (corners[3] - corners[0]) * variant.side_margin
    line_image = _crop_line(image, corners + np.array([-end - side, end - side, end + side, -end + side]), variant)
    padding = LINE_IMAGE_PADDING, LINE_IMAGE_PADDING + -line_image.width % 8
    padded = np.pad(np.asarray(line_image), ((0, 0), padding, (0, 0)), "edge")
    margin = variant.end_margin * line.thickness / line.length
    glyphs, raw_text = [], ""
    for recognized in ocr.read(Image.fromarray(padded)):
        ratio = (recognized.position * padded.shape[1] - LINE_IMAGE_PADDING) / line_image.width
        raw_text += recognized.character
        ascending = sorted(recognized.alternatives.items(), key=lambda pair: pair[1])
        alternatives = {normalize_text(character): probability for character, probability in ascending}
        for character in normalize_text(recognized.character):
            # Forms that normalize to one character, such as "，" and ",", add their probabilities.
            confidence = min(recognized.confidence + alternatives.pop(character, 0), 1)
            glyphs.append(Glyph(character, raw_text, confidence, ratio * (1 + 2 * margin) - margin, alternatives))
            raw_text = ""
    leaders = DOT_LEADER.finditer(TextLine(corners, glyphs).text)
    leader_indices = {index for leader in leaders for index in range(*leader.span())}
    return TextLine(corners, [glyph for index, glyph in enumerate(glyphs) if index not in leader_indices])


def _crop_line(image: Image.Image, corners: np.ndarray, variant: CropVariant) -> Image.Image:
    line = TextLine(np.clip(corners, 0, image.size))
    width = round(LINE_IMAGE_HEIGHT * variant.width_scale * line.length / max(line.thickness, 1))
    # The transform does not antialias, so large text is rectified at its own size and then reduced.
    factor = min(max(round(line.thickness / LINE_IMAGE_HEIGHT), 1), 8)
    size = min(max(width, 16), MAX_LINE_IMAGE_WIDTH) * factor, LINE_IMAGE_HEIGHT * factor
    quad = line.corners[[0, 3, 2, 1]].ravel().tolist()
    line_image = image.transform(size, Image.Transform.QUAD, quad, Image.Resampling.BICUBIC).reduce(factor)
    if not variant.is_grayscale:
        return line_image
    gray = ImageOps.autocontrast(line_image.convert("L"), 1)
    return (ImageOps.invert(gray) if np.median(np.asarray(gray)) < 128 else gray).convert("RGB")


def has_edges(image: Image.Image, area: Box, line_height: float, excluded_boxes: Iterable[Box]) -> bool:
    """Return whether `area` has sharp edges outside `excluded_boxes`, which may be text that OCR did not detect."""
    area = area.intersect(Box(0, 0, *image.size))
    scale = min(EDGE_LINE_HEIGHT / line_height, 2)
    size = round(area.width * scale), round(area.height * scale)
    if min(size) < 3:
        return False
    is_edge = np.maximum(*_compute_gradients(image.resize(size, Image.Resampling.BILINEAR, area))) > EDGE_THRESHOLD
    for box in excluded_boxes:
        if box.intersects(area):
            local_box = box.translate(-area.left, -area.top).scale(scale, scale).inset(-3).intersect(Box(0, 0, *size))
            left, top, right, bottom = local_box.to_pixel_bounds()
            is_edge[top:bottom, left:right] = False
    return bool(is_edge.sum() > MIN_EDGE_PIXEL_COUNT)


def split_column(image: Image.Image, column: Box) -> list[Box]:
    """Return the rows of `column` that are separated by empty background."""
    column = column.intersect(Box(0, 0, *image.size)).round_outward()
    x_gradient, _ = _compute_gradients(image.crop(column.to_pixel_bounds()))
    if not x_gradient.size:
        return []
    is_text_row = np.pad(x_gradient.max(1) > max(EDGE_THRESHOLD, x_gradient.max() * 0.4), 1)
    spans = np.flatnonzero(np.diff(is_text_row)).reshape(-1, 2) + column.top + 1
    max_height = max((bottom - top for top, bottom in spans), default=0)
    rows: list[Box] = []
    for top, bottom in spans.tolist():
        if rows and bottom - rows[-1].top <= 1.15 * max_height:  # strokes of one character, such as the dot of an i
            top = rows.pop().top
        rows.append(column._replace(top=top, bottom=bottom))
    return [row.align_inner_box(row.width, max_height * 1.4) for row in rows]


def _compute_gradients(image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """Return the absolute x and y central differences, maximized over channels: (height - 2, width - 2) each."""
    pixels = np.asarray(image, np.int16)
    return np.abs(pixels[1:-1, 2:] - pixels[1:-1, :-2]).max(2), np.abs(pixels[2:, 1:-1] - pixels[:-2, 1:-1]).max(2)
