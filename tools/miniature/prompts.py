"""Generates layout and edit prompts that describe scenes."""

import json
import string
from random import Random
from typing import Any

from .scenes import NAMED_COLORS, Scene, Shape

SYNONYMS = {"square": "rectangle", "oval": "ellipse", "circle": "ellipse"}
_FILLER = [*["tall", "plain", "poster", "with", "the", "centered"] * 5, "a", "春节", "café", "text", "object", "items"]
_FILLER += [*NAMED_COLORS, "white", "caption", "label", "character", "make", "is"]
_PUNCTUATION = [*string.punctuation, "。", "！", "€", "\n"]


def create_layout_prompt(scene: Scene, rng: Random, max_filler_count: int = 0) -> str:
    """`max_filler_count` limits each sequence of filler words. At 0, a caption is exactly "A red rectangle."."""
    summary: dict[str, Any] = {}
    if max_filler_count and rng.random() < 0.6:
        summary = {"meta": [_generate_words(rng, 3)], "canvas": "single"}
    summary["caption"] = _generate_summary(scene, rng, max_filler_count)
    if max_filler_count and rng.random() < 0.3:
        summary["palette"] = [_generate_words(rng, 2) for _ in range(rng.randint(1, 3))]
    summary = dict(rng.sample(list(summary.items()), len(summary)))
    items = [_generate_item(shape, rng, max_filler_count) for shape in scene.shapes]
    layout = {"summary": summary, "items": items, "bbox_coord_space": "abs_centralized", "bbox_format": "yxyx"}
    return json.dumps(layout, ensure_ascii=False, separators=(",", ":"))


def create_edit_prompt(shape: Shape, color: str) -> str:
    return f"Make the {shape.color} {shape.form} {color}."


def generate_prose(rng: Random, max_filler_count: int) -> str:
    """Generate text that describes nothing that the miniature can draw."""
    return (
        _generate_words(rng, max_filler_count, [*SYNONYMS, "rectangle", "background"]).replace("make", "take")
        if max_filler_count
        else ""
    )


def _generate_summary(scene: Scene, rng: Random, max_filler_count: int) -> str:
    if not max_filler_count:
        return "Flat shapes." if scene.background == "white" else f"Flat shapes on a {scene.background} background."
    color = rng.choice(["white", "cream"]) if scene.background == "white" else scene.background
    phrase = rng.choice([f"on a {color} background", f"{color} background", f"the background is {color}"])
    if scene.background == "white" and rng.random() < 0.5:
        phrase = ""
    return _generate_sentence(rng, max_filler_count, phrase, ["red rectangle", "blue ellipse", "black circle"])


def _generate_item(shape: Shape, rng: Random, max_filler_count: int) -> dict[str, Any]:
    item: dict[str, Any] = {"label": "object"}
    distractors = ["red rectangle", "ellipse", "blue background", "circle"]
    if shape.form == "text":
        caption = _generate_sentence(rng, max_filler_count, "title", distractors)
        item = {"label": "text", "caption": caption, "text": _generate_words(rng, max_filler_count + 1, distractors)}
    elif shape.color == "neutral" and rng.random() < 0.8:
        item["label"] = "character" if shape.form == "ellipse" else "object"
        item["caption"] = _generate_sentence(rng, max_filler_count, "a thing", distractors[2:3])
    else:
        forms = [shape.form] * 3 + [word for word, form in SYNONYMS.items() if max_filler_count and form == shape.form]
        phrase = f"{shape.color} {rng.choice(forms)}"
        item["caption"] = (
            _generate_sentence(rng, max_filler_count, phrase, distractors[2:3]) if max_filler_count else f"A {phrase}."
        )
    for key in ("tags", "palette"):
        if max_filler_count and rng.random() < 0.1:
            item[key] = [_generate_words(rng, 2) for _ in range(rng.randint(1, 2))]
    return item | {"bbox": list(shape.box)}


def _generate_sentence(rng: Random, max_filler_count: int, core: str, extra_words: list[str]) -> str:
    before, after = (
        _generate_words(rng, max_filler_count, extra_words) if max_filler_count and rng.random() < 0.6 else ""
        for _ in range(2)
    )
    return f"{before} {core} {after}".strip().capitalize() + rng.choice([".", ".", ""])


def _generate_words(rng: Random, max_count: int, extra_words: list[str] | None = None) -> str:
    def generate_word() -> str:
        sample = rng.random()
        if sample < 0.08:
            return rng.choice(["", "-", "$"]) + str(rng.randint(0, 999))
        return rng.choice(_FILLER + (extra_words or [])) + (
            rng.choice(_PUNCTUATION) if sample < 0.2 else "," * (sample > 0.9)
        )

    return " ".join(generate_word() for _ in range(rng.randint(1, max_count)))
