"""Renders pages with known typos, for the proof's benchmarks and tests."""

import json
import random
import string
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from comfyui_moss_press.layout.arrange.arrangement import Arrangement
from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.document import Document
from comfyui_moss_press.layout.geometry import ALIGNMENT_RATIOS, Box
from comfyui_moss_press.layout.text.fonts import find_installed_fonts, fit_text
from comfyui_moss_press.layout.text.metrics import has_cjk

VOCABULARY = json.loads(Path(__file__).with_name("proof_vocabulary.json").read_bytes())
FONTS = {
    "en": (
        "LiberationSans-Regular.ttf", "LiberationSerif-Regular.ttf", "LiberationSerif-BoldItalic.ttf",
        "LiberationSansNarrow-Bold.ttf", "LiberationMono-Regular.ttf", "DejaVuSans-Bold.ttf", "DejaVuSerif.ttf",
        "Lato-Light.ttf", "Lato-Black.ttf", "EBGaramond12-Regular.otf", "ComicNeue-Bold.otf",
    ),
    "zh": (
        "NotoSansCJK-Regular.ttc", "NotoSansCJK-Bold.ttc", "NotoSerifCJK-Regular.ttc", "NotoSerifCJK-Bold.ttc",
        "ukai.ttc",
    ),
}  # fmt: skip
SIZES = [(1024, 1024), (832, 1248), (1248, 832), (896, 1152)]
KINDS = ("poster", "menu", "article")
TYPO_PROBABILITY = 0.25
Color = tuple[int, ...]


@dataclass
class Page:
    language: str
    kind: str
    arrangement: Arrangement
    image: Image.Image
    rendered_texts: list[str]  # for each item


@cache
def resolve_font(name: str, language: str) -> str:
    """Return `name` if that font is installed, or else the first font of `language`, which the tests require."""
    if find_installed_fonts((name,)):
        return name
    fallback = FONTS[language][0]
    print(f"{name} is not installed; using {fallback}. Figures will differ from the documented ones.", file=sys.stderr)
    return fallback


@cache
def _load_font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(name, size, index=2 if "CJK" in name else 0)  # 2 is the Simplified Chinese font


def render_text(
    image: Image.Image, text: str, box: Box, font: str = "", text_color: Any = "black", align: str = "center"
) -> None:
    """Draw `text` as large as `box` allows. Chinese text in a narrow box is drawn vertically."""
    font = font or FONTS["zh" if has_cjk(text) else "en"][0]
    draw = ImageDraw.Draw(image)
    size, lines = fit_text(text, box)
    widest = max(draw.textlength(line, _load_font(font, max(int(size), 1))) for line in lines)
    fitted_font = _load_font(font, max(int(size * min(box.width / max(widest, 1), 1)), 1))
    step = size * (1.08 if len(lines) == len(text) else 1.25)
    for index, line in enumerate(lines):
        left = box.left + (box.width - draw.textlength(line, fitted_font)) * ALIGNMENT_RATIOS[align]
        draw.text(
            (left, box.top + box.height / 2 + (index + 0.5 - len(lines) / 2) * step),
            line,
            text_color,
            fitted_font,
            "lm",
        )


def insert_typo(text: str, rng: random.Random) -> str:
    """Replace, delete or double one letter or digit. Half of the replacements use a similar glyph, if one exists."""
    index = rng.choice([i for i, character in enumerate(text) if character.isalnum()])
    old = text[index]
    kind = rng.choice(["change", "change", "double", "drop"][: 4 if sum(map(str.isalnum, text)) > 1 else 3])
    if kind != "change":
        return text[:index] + old * 2 * (kind == "double") + text[index + 1 :]
    letters = string.ascii_uppercase if old.isupper() else string.ascii_lowercase
    alternatives = (
        string.digits if old.isdigit() else VOCABULARY["zh"]["words"].replace(" ", "") if has_cjk(old) else letters
    )
    similar = [pair.replace(old, "") for pair in VOCABULARY["similar"].split() if old in pair]
    new = rng.choice(similar if similar and rng.random() < 0.5 else alternatives.replace(old, ""))
    return text[:index] + new + text[index + 1 :]


def _generate_phrase(rng: random.Random, language: str, length: int, is_sentence: bool = False) -> str:
    words, text = VOCABULARY[language]["words"].split(), ""
    space, comma, stop = ("", "，", "。") if language == "zh" else (" ", ",", ".")
    while len(text) < length:
        is_number = is_sentence and rng.random() < 0.06
        word = str(rng.randint(2, 2030)) if is_number else rng.choice(words)
        text += (comma if text and is_sentence and rng.random() < 0.15 else "") + space + word
    text = text.strip()
    return text[0].upper() + text[1:] + stop * is_sentence


def _generate_items(rng: random.Random, language: str, kind: str, width: int, height: int) -> list[dict[str, Any]]:
    def generate_text_item(length: int, role: str, **keys: Any) -> dict[str, Any]:
        length = length // 2 if language == "zh" and length < 100 else length
        content = _generate_phrase(rng, language, length, is_sentence=length > 20)
        is_capitals = role in ("title", "heading") and rng.random() < 0.4
        return {"label": "text", "role": role, "text": content.upper() if is_capitals else content, **keys}

    items, right = [], width - 56
    if kind == "poster" and language == "zh" and rng.random() < 0.6:
        items, right = [generate_text_item(12, "subtitle", bbox=[width - 130, 90, width - 60, 640])], width - 170
    if kind == "poster":
        day, month, hour = rng.randint(1, 28), rng.randint(1, 12), rng.randint(9, 21)
        date = f"{month}月{day}日 {hour}:30" if language == "zh" else f"{day}/{month}/2027 at {hour}:30"
        phone = f"www.example.org/{rng.randint(10, 999)} | 020 {rng.randint(1000, 9999)} {rng.randint(1000, 9999)}"
        body = [
            generate_text_item(18, "subtitle"),
            generate_text_item(rng.randint(50, 98), "body"),
            generate_text_item(30, "body"),
        ]
        body += [generate_text_item(2, "heading") | {"text": date}, generate_text_item(2, "small") | {"text": phone}]
    elif kind == "menu":
        names, foods = (VOCABULARY[language][key].split(",") for key in ("dishes", "foods"))
        dishes = [name + " " * (language == "en") + food for name in names for food in foods]
        price_format = rng.choice(["{}", "¥{}", "{}元"] if language == "zh" else ["{}", "${}", "{}.50", "{},90 €"])
        rows = [[dish, price_format.format(rng.randint(3, 68))] for dish in rng.sample(dishes, rng.randint(6, 20))]
        body = [{"block": "table", "rows": rows}]
    else:
        count, total = rng.choice([2, 4, 6]), rng.randint(400, 1380)
        sections = [
            [generate_text_item(10, "heading"), generate_text_item(total // count, "body", align="left")]
            for _ in range(count)
        ]
        body = [{"block": "grid", "across": 2, "gap": 1.5, "items": [{"block": "stack", "items": s} for s in sections]}]
    stack = {"block": "stack", "valign": "spread", "items": [generate_text_item(9, "title"), *body]}
    return [*items, stack | {"bbox": [56, 64, right, height - 64]}]


def _generate_background(rng: random.Random, size: tuple[int, int], is_dark: bool) -> Image.Image:
    """Return a flat color, a gradient or low-frequency noise, with optional circles and grain."""
    noise = np.random.default_rng(rng.getrandbits(32))
    low, high = (0, 110) if is_dark else (165, 256)
    cells = rng.choice([1, 2, 14, 60])
    background = Image.fromarray(noise.integers(low, high, (cells, cells, 3), np.uint8)).resize(
        size, Image.Resampling.BICUBIC
    )
    for _ in range(rng.choice([0, 0, 5])):
        x, y, radius = rng.randrange(size[0]), rng.randrange(size[1]), rng.randint(60, 260)
        ImageDraw.Draw(background).circle((x, y), radius, tuple(noise.integers(low, high, 3).tolist()))
    grain = noise.normal(0, rng.choice([0, 2, 6]), (size[1], size[0], 1))
    return Image.fromarray((np.asarray(background) + grain).clip(0, 255).astype(np.uint8))


def generate_page(seed: int) -> Page:
    rng = random.Random(seed)
    language, kind = ("en", "zh")[seed % 2], KINDS[seed // 2 % 3]
    width, height = rng.choice(SIZES)
    layout = {"width": width, "height": height, "items": _generate_items(rng, language, kind, width, height)}
    arrangement = arrange(Document.model_validate(layout))
    is_dark = rng.random() < 0.45
    image = _generate_background(rng, (width, height), is_dark)
    roles = "title", "subtitle", "heading", "body", "small"
    fonts = {role: resolve_font(rng.choice(FONTS[language]), language) for role in roles}
    # Translate and shrink the whole page, then offset each item: most on a poster, which has the most space.
    shrink = rng.uniform(0.88, 1)
    page_box = Box(0, 0, width, height)
    shifted_page = page_box.align_inner_box(width * shrink, height * shrink, rng.random(), rng.random())
    rendered_texts = []
    for item in arrangement.items:
        content = item.text or ""
        rendered_texts.append(insert_typo(content, rng) if rng.random() < TYPO_PROBABILITY else content)
        x, y = (rng.uniform(-max_offset, max_offset) for max_offset in ((30, 18) if kind == "poster" else (6, 3)))
        box = item.box.transform(page_box, shifted_page)
        box = Box(box.left + x, box.top + y, box.right + x, box.bottom + y)
        if not item.cell:
            box = box.align_inner_box(box.width * rng.uniform(0.85, 1), box.height)  # so that it wraps differently
        text_color = tuple(rng.randint(205, 255) if is_dark else rng.randint(0, 80) for _ in range(3))
        render_text(
            image,
            rendered_texts[-1],
            box,
            fonts[item.resolved_style.role or "body"],
            text_color,
            item.resolved_style.align or "center",
        )
    image = image.filter(ImageFilter.GaussianBlur(rng.choice([0, 0.4, 0.7])))
    return Page(language, kind, arrangement, image, rendered_texts)
