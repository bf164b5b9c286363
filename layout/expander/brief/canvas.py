"""Chooses the canvas: from the node's inputs, else the request's words, else the kind of design."""

import math
import re
from typing import NamedTuple

from ...document import MAX_SIDE, MIN_SIDE
from ...errors import LayoutError
from ...geometry import LATENT_STRIDE, Size, compute_sampled_size
from ...preflight import MAX_MEGAPIXELS, MEGAPIXEL, MIN_MEGAPIXELS
from .wording import either, words

USUAL_MEGAPIXELS = 1.5
MAX_ASPECT = 16

_UNIT = r"(?: ?(px|pixels|像素|cm|mm|in(?:ch(?:es)?)?(?![a-z]| [a-z])|厘米|毫米))?"
_SIDES = re.compile(
    rf"(?<![\d.])(\d{{1,5}}(?:\.\d+)?){_UNIT} ?(?:[x×*]|by) ?(\d{{1,5}}(?:\.\d+)?){_UNIT}", re.IGNORECASE
)
_RATIO = re.compile(r"(?<![\d:])(16[:：]9|9[:：]16|21[:：]9|[1-5][:：][1-5])(?![\d:]| ?[ap]m)")
_PAPER = words("a[0-6](?!\\d)", "a[0-6]纸")
_TALL = words("portrait(?! of)|vertical", "竖[版屏向幅]")
_WIDE = words("landscape(?= format| orientation| a\\d| poster|[,.]|$)|horizontal|widescreen", "横[版屏向]")
_SQUARE = re.compile(either("(?-i:square)(?= format| post| image| card| poster|[,.]|$)", "正?方形|方图"), re.IGNORECASE)


class Canvas(NamedTuple):
    size: Size
    is_fixed: bool  # the user gave pixels, so it may not grow to hold more copy
    notes: list[str]


def with_area(aspect: float, megapixels: float) -> Size:
    height = math.sqrt(megapixels * MEGAPIXEL / aspect)
    return Size(*(int(side // LATENT_STRIDE) * LATENT_STRIDE for side in (height * aspect, height)))


def _stated_sides(text: str) -> re.Match[str] | None:
    """A bare "3x3" or "4x4" counts things."""
    return next((m for m in _SIDES.finditer(text) if m[2] or m[4] or min(float(m[1]), float(m[3])) >= 8), None)


def without_size(text: str) -> str:
    """Figures in a caption may be printed."""
    sides = _stated_sides(text)
    rest = _RATIO.sub("", text[: sides.start()] + text[sides.end() :] if sides else text)
    return re.sub(r"(?i)(?:(?<!same )(?<!equal )\bsize|尺寸|比例)[:： ]*(?=[,，.。]|$)", "", rest)


def choose_canvas(directions: str, usual: Size, width: int, height: int) -> Canvas:
    stated, aspect = None, usual.aspect
    sides = _stated_sides(directions)
    if sides and float(sides[1]) and float(sides[3]):
        aspect = float(sides[1]) / float(sides[3])
        in_pixels = (sides[4] or sides[2] or "px").lower() in ("px", "pixels", "像素")
        if in_pixels and min(float(sides[1]), float(sides[3])) >= MIN_SIDE:
            stated = Size(round(float(sides[1])), round(float(sides[3])))
    elif ratio := _RATIO.search(directions):
        across, down = re.split("[:：]", ratio[0])
        aspect = int(across) / int(down)
    elif _SQUARE.search(directions):
        aspect = 1
    else:
        aspect = 1 / math.sqrt(2) if _PAPER.search(directions) else aspect
        long = max(aspect, 1 / aspect) if aspect != 1 else 1.5
        aspect = long if _WIDE.search(directions) else 1 / long if _TALL.search(directions) else aspect
    if width or height:
        stated = Size(width or max(round(height * aspect), 1), height or max(round(width / aspect), 1))
    if not 1 / MAX_ASPECT <= (stated.aspect if stated else aspect) <= MAX_ASPECT:
        raise LayoutError(f"The size asked for is more than {MAX_ASPECT} times as long as it is wide. Choose another.")
    if stated:
        return _legal(stated)
    if math.isclose(aspect, usual.aspect):
        return Canvas(usual, False, [])
    return Canvas(with_area(aspect, USUAL_MEGAPIXELS), False, [])


def _legal(size: Size) -> Canvas:
    megapixels = compute_sampled_size(size).box.area / MEGAPIXEL
    if MIN_MEGAPIXELS <= megapixels <= MAX_MEGAPIXELS and max(size) <= MAX_SIDE:
        return Canvas(size, True, [])
    legal = with_area(size.aspect, 1 if megapixels < 1 else MAX_MEGAPIXELS)
    return Canvas(legal, True, [f"{size} is outside the model's range, so the layout is {legal}. Resize the picture."])
