"""The interface of an OCR engine."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

LINE_IMAGE_HEIGHT = 48  # pixels


class OcrCharacter(NamedTuple):
    character: str
    confidence: float
    position: float  # of its center, from 0 to 1 along the line image
    alternatives: dict[str, float]  # the probabilities of other characters at or next to this position


class Ocr(NamedTuple):
    find: Callable[[Image.Image], list[np.ndarray]]  # detection: (4, 2) corners per line, clockwise from the top left
    read: Callable[[Image.Image], list[OcrCharacter]]  # recognition of one line image of LINE_IMAGE_HEIGHT
    alphabet: frozenset[str]


def cache_recognition(ocr: Ocr) -> Ocr:
    """Return `ocr` with `read` memoized by pixel digest, for repeated proofs of a mostly unchanged image."""
    cache: dict[bytes, list[OcrCharacter]] = {}

    def recognize_characters(line_image: Image.Image) -> list[OcrCharacter]:
        digest = hashlib.sha256(line_image.tobytes()).digest()
        if digest not in cache:
            cache[digest] = ocr.read(line_image)
        return cache[digest]

    return ocr._replace(read=recognize_characters)
