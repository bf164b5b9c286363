"""Adapts rapidocr to the `Ocr` interface. It is an optional extra, imported on first use."""

import os
import shlex
import sys
from functools import cache
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
from PIL import Image

from .ocr import Ocr, OcrCharacter

REQUIREMENTS = ("rapidocr>=3.10,<4", "onnxruntime")
MIN_ALTERNATIVE_PROBABILITY = 0.01
MAX_THREAD_COUNT = 8


class MissingOcrError(RuntimeError):
    """The `ocr` extra is not installed."""


@cache
def load_ocr(threads: int = 1) -> Ocr:
    """Return rapidocr's detector and recognizer. Raises MissingOcrError if they cannot be imported."""
    try:
        import onnxruntime  # noqa: F401  rapidocr does not depend on an inference engine
        from rapidocr import RapidOCR
        from rapidocr.ch_ppocr_det import TextDetector
        from rapidocr.ch_ppocr_rec import TextRecognizer
    except ImportError as error:
        raise MissingOcrError(
            f"Proofreading needs rapidocr ({error}). Run this, then restart ComfyUI:\n{_format_install_command()}"
        ) from None
    config = RapidOCR(
        params={
            "Global.log_level": "error",
            "Det.limit_type": "min",
            "Det.limit_side_len": 32,  # the caller scales the image
            "Det.max_candidates": 4000,
            "EngineConfig.onnxruntime.intra_op_num_threads": min(threads, MAX_THREAD_COUNT),
        }
    ).cfg
    for stage in (config.Det, config.Rec):
        stage.engine_cfg = config.EngineConfig.onnxruntime
        stage.model_root_dir = config.Global.model_root_dir
    detector, recognizer = TextDetector(config.Det), TextRecognizer(config.Rec)
    vocabulary = recognizer.postprocess_op.character

    def detect_lines(image: Image.Image) -> list[np.ndarray]:
        boxes = detector(_convert_to_bgr(image)).boxes
        return [] if boxes is None else list(boxes.astype(float))

    def recognize_characters(line_image: Image.Image) -> list[OcrCharacter]:
        # rapidocr's own call returns one score per line. The proof needs one per character, and the alternatives.
        batch = _convert_to_bgr(line_image).transpose(2, 0, 1)[None].astype(np.float32) / 127.5 - 1
        return _decode_ctc(recognizer.session(batch)[0], vocabulary)

    return Ocr(detect_lines, recognize_characters, frozenset(vocabulary[1:]))


def _format_install_command() -> str:
    """Return the pip command for `sys.executable`, which in a portable ComfyUI is not the Python on the PATH."""
    # The GPU builds of onnxruntime have the same module name, and the CPU build would overwrite them.
    packages = REQUIREMENTS[:1] if find_spec("onnxruntime") else REQUIREMENTS
    python = shlex.quote(sys.executable) if os.name != "nt" else sys.executable
    if os.name == "nt" and " " in python:
        python = f'"{python}"'
    return " ".join([python, "-m pip install", *(f'"{package}"' for package in packages)])


def _convert_to_bgr(image: Image.Image) -> np.ndarray:
    return np.ascontiguousarray(np.asarray(image)[..., ::-1])


def _decode_ctc(probabilities: np.ndarray, vocabulary: list[str]) -> list[OcrCharacter]:
    """Greedily decode (frames, classes) `probabilities`. Class 0 is the blank; a character may span several frames."""
    labels = probabilities.argmax(1)
    boundaries = [0, *(np.flatnonzero(np.diff(labels)) + 1), len(labels)]
    spans = [(start, end) for start, end in pairwise(boundaries) if labels[start]]
    frames, classes = np.nonzero(probabilities[:, 1:] > MIN_ALTERNATIVE_PROBABILITY)
    characters = []
    for index, (start, end) in enumerate(spans):
        previous_end = spans[index - 1][1] if index else 0
        next_start = spans[index + 1][0] if index + 1 < len(spans) else len(labels)
        nearby = slice(*np.searchsorted(frames, [previous_end, next_start]))
        alternatives: dict[str, float] = {}
        for frame, label in zip(frames[nearby], classes[nearby] + 1, strict=True):
            if label != labels[start]:
                character = vocabulary[label]
                alternatives[character] = max(alternatives.get(character, 0), float(probabilities[frame, label]))
        confidence, position = float(probabilities[start:end, labels[start]].max()), (start + end) / 2 / len(labels)
        characters.append(OcrCharacter(vocabulary[labels[start]], confidence, float(position), alternatives))
    return characters
