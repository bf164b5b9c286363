"""Converts colors to names for the prompt, and to RGB for drawing."""

import colorsys
import re
from functools import lru_cache

from PIL import ImageColor

Rgb = tuple[int, int, int]

_HEX = re.compile(r"#(?:[0-9a-f]{3}){1,2}", re.IGNORECASE)
# Pairs of an exclusive upper hue angle and the hue's name.
_HUES = [
    (14, "red"), (40, "orange"), (66, "yellow"), (88, "lime green"), (160, "green"), (192, "teal"),
    (252, "blue"), (290, "purple"), (325, "magenta"), (346, "pink"), (361, "red"),
]  # fmt: skip
# Color names that CSS lacks, or whose CSS value differs from what designers mean.
_NAMED_COLORS = {
    "cream": "#f6eedb", "off-white": "#f6f3ec", "charcoal": "#2b2d31", "copper": "#b8683a", "rust": "#b5501f",
    "mustard": "#dba62a", "terracotta": "#c4623f", "sage": "#a3b18f", "burgundy": "#701c30", "mint": "#b5e6cf",
    "peach": "#fbcba8", "amber": "#f2a516", "ochre": "#c98a22", "sand": "#e2cfa6", "emerald": "#12875c",
    "vermilion": "#d9381e", "slate": "#55657a", "navy": "#14244d", "brown": "#74492b", "green": "#2f8a4c",
    "blue": "#2a62c9", "red": "#cf2b2b", "yellow": "#f7d038", "gold": "#dcae45", "purple": "#7345b0",
    "黑": "#000000", "白": "#ffffff", "灰": "#808080", "红": "#cf2b2b", "橙": "#f08a24", "黄": "#f7d038",
    "绿": "#2f8a4c", "青": "#178a8a", "蓝": "#2a62c9", "紫": "#7345b0", "粉": "#ffc0cb", "棕": "#74492b",
    "金": "#dcae45", "米": "#f6eedb",
}  # fmt: skip
_DARK_MODIFIERS = {"dark", "deep", "深", "暗", "墨"}
_LIGHT_MODIFIERS = {"light", "pale", "pastel", "浅", "淡"}

DEFAULT_BACKGROUND: Rgb = (247, 245, 240)
MIN_BRIGHTNESS_CONTRAST = 0.15


def describe_color(color: str) -> str:
    """Return a color name unchanged. Convert a hex code to a name, because the model may render the code as text."""
    if not _HEX.fullmatch(color):
        return color
    red, green, blue = (channel / 255 for channel in ImageColor.getrgb(color)[:3])
    hue, lightness, saturation = colorsys.rgb_to_hls(red, green, blue)
    if max(red, green, blue) - min(red, green, blue) < 0.07:
        gray_names = [(0.12, "black"), (0.35, "dark grey"), (0.65, "grey"), (0.92, "light grey"), (2, "white")]
        return next(name for limit, name in gray_names if lightness < limit)
    name = next(name for limit, name in _HUES if hue * 360 < limit)
    if name in ("orange", "yellow") and lightness > 0.85:
        return "cream"
    if name == "orange" and lightness < 0.38:
        return "dark brown" if lightness < 0.22 else "brown"
    modifier = "dark " if lightness < 0.3 else "pale " if lightness > 0.75 else "muted " if saturation < 0.35 else ""
    return modifier + name


@lru_cache(maxsize=512)
def parse_color(color: str) -> Rgb | None:
    """Return the RGB value of a hex code or a color description, or None if it contains no known color name."""
    words = [color] if _HEX.fullmatch(color) else re.findall(r"[a-z-]+|\w", color.lower())
    color_names = [
        word for word in words if word in _NAMED_COLORS or word in ImageColor.colormap or word.startswith("#")
    ]
    if not color_names:
        return None
    # In "mustard yellow" and "navy blue" the first name is the more specific.
    red, green, blue = ImageColor.getrgb(_NAMED_COLORS.get(color_names[0], color_names[0]))[:3]
    if _DARK_MODIFIERS.intersection(words):
        return blend_colors((red, green, blue), (0, 0, 0), 0.45)
    return blend_colors((red, green, blue), (255, 255, 255), 0.65 if _LIGHT_MODIFIERS.intersection(words) else 0)


def blend_colors(color: Rgb, target: Rgb, ratio: float) -> Rgb:
    red, green, blue = (round(a + (b - a) * ratio) for a, b in zip(color, target, strict=True))
    return red, green, blue


def compute_brightness(color: Rgb) -> float:
    return (0.299 * color[0] + 0.587 * color[1] + 0.114 * color[2]) / 255


def select_contrasting_color(background: Rgb) -> Rgb:
    return (28, 28, 32) if compute_brightness(background) > 0.5 else (245, 245, 245)


def has_contrast(text_color: Rgb, background: Rgb) -> bool:
    return abs(compute_brightness(text_color) - compute_brightness(background)) > MIN_BRIGHTNESS_CONTRAST
