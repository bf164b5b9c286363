"""Finds installed fonts, checks their glyph coverage and draws text in them."""

import io
import re
import unicodedata
from functools import cache, lru_cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageStat, features

from ..colors import Rgb, parse_color, select_contrasting_color
from ..document import Align
from ..errors import FontError
from ..files import FileVersion, get_file_version
from ..geometry import ALIGNMENT_RATIOS, Box, compute_bounding_box
from .metrics import LINE_HEIGHT, MeasuredText, WrappedText, has_cjk, split_graphemes

# Pillow searches the system's font directories for these names: Linux, Windows, macOS.
CJK_FONTS = (
    "NotoSansCJK-Regular.ttc", "NotoSansSC-Regular.otf", "wqy-microhei.ttc", "msyh.ttc", "simhei.ttf",
    "PingFang.ttc", "Hiragino Sans GB.ttc", "STHeiti Medium.ttc",
)  # fmt: skip
SANS_FONTS = ("LiberationSans-Regular.ttf", "arial.ttf", "Arial.ttf", "DejaVuSans.ttf")
_FONTS_BY_SERIF_AND_BOLD = {
    (False, False): SANS_FONTS,
    (False, True): ("LiberationSans-Bold.ttf", "arialbd.ttf", "Arial Bold.ttf", "NotoSansCJK-Bold.ttc", "msyhbd.ttc"),
    (True, False): ("LiberationSerif-Regular.ttf", "times.ttf", "Times New Roman.ttf", "NotoSerifCJK-Regular.ttc"),
    (True, True): ("LiberationSerif-Bold.ttf", "timesbd.ttf", "Times New Roman Bold.ttf", "NotoSerifCJK-Bold.ttc"),
}
_SERIF, _BOLD = re.compile(r"(?<!sans[- ])serif|宋", re.IGNORECASE), re.compile(r"bold|heavy|粗", re.IGNORECASE)
_NOTO_CJK_COLLECTION = re.compile(r"Noto\w{1,20}CJK-\w+\.ttc$")
_SIMPLIFIED_CHINESE_INDEX = 2  # in Noto's collections, where index 0 has the Japanese glyphs
# Variation selectors and the grapheme joiner, which Raqm skips if the font has no glyph for them.
_IGNORABLE = re.compile("[\u034f\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_REFERENCE_FONT_SIZE = 128

FontPath = str | None  # None is Pillow's default font


@cache
def find_installed_fonts(names: tuple[str, ...]) -> list[str]:
    paths = []
    for name in names:
        try:
            paths.append(str(ImageFont.truetype(name).path))
        except OSError:
            continue
    return paths


def _get_font_version(font_path: FontPath) -> FileVersion | None:
    return get_file_version(Path(font_path)) if font_path else None


def load_font(font_path: FontPath, font_size: float) -> ImageFont.FreeTypeFont:
    return _load_font(font_path, font_size, _get_font_version(font_path))


@lru_cache(maxsize=64)
def _load_font(font_path: FontPath, font_size: float, _version: FileVersion | None) -> ImageFont.FreeTypeFont:
    if font_path:
        index = _SIMPLIFIED_CHINESE_INDEX if _NOTO_CJK_COLLECTION.search(font_path) else 0
        return ImageFont.truetype(font_path, font_size, index)
    font = ImageFont.load_default(font_size)
    assert isinstance(font, ImageFont.FreeTypeFont)  # always the case when a size is given
    return font


@lru_cache(maxsize=16)
def _read_supported_characters(font_path: FontPath, _version: FileVersion | None) -> frozenset[str]:
    """Return the characters in the font's Unicode `cmap` table."""
    from fontTools.ttLib import TTFont  # imported on first use, to shorten ComfyUI's startup

    font = load_font(font_path, _REFERENCE_FONT_SIZE)
    with open(font_path, "rb") if font_path else io.BytesIO(font.font_bytes) as file:
        return frozenset(map(chr, TTFont(file, fontNumber=font.index, lazy=True).getBestCmap() or ()))


def find_missing_glyphs(font_path: FontPath, text: str) -> str:
    """Return the distinct visible characters of `text` for which the font has no glyph."""
    supported = _read_supported_characters(font_path, _get_font_version(font_path))

    def is_renderable(character: str) -> bool:
        if character in supported or character.isspace() or unicodedata.category(character) == "Cf":
            return True
        # Raqm also substitutes a canonically equivalent sequence, such as a letter and a combining accent.
        has_equivalent = any(supported.issuperset(unicodedata.normalize(form, character)) for form in ("NFC", "NFD"))
        return (has_equivalent or bool(_IGNORABLE.match(character))) and bool(features.check("raqm"))

    return "".join(character for character in dict.fromkeys(text) if not is_renderable(character))


def validate_font_file(path: Path) -> FontPath:
    try:
        _read_supported_characters(str(path), get_file_version(path))
    except Exception as error:  # fontTools has no common exception type for damaged tables
        raise FontError(f"{path.name} is not a font. Use a TTF, OTF or TTC file.") from error
    return str(path)


def _needs_shaping(character: str) -> bool:
    """Return whether `character` belongs to a right-to-left or Indic script."""
    return unicodedata.bidirectional(character) in ("R", "AL") or "\u0900" <= character <= "\u0dff"


def _find_best_coverage(candidates: list[FontPath], text: str) -> tuple[FontPath, str]:
    """Return the first of `candidates` that lacks the fewest glyphs of `text`, and the characters that it lacks."""
    results = []
    for font_path in candidates:
        missing_characters = find_missing_glyphs(font_path, text)
        results.append((font_path, missing_characters))
        if not missing_characters:
            break
    return min(results, key=lambda result: len(result[1]))


def select_font(text: str, caption: str, path: Path | None) -> FontPath:
    """Return the font at `path`, or else an installed font in the style that `caption` describes.

    Raise FontError if it cannot render all of `text`.
    """
    if any(map(_needs_shaping, text)) and not features.check("raqm"):
        raise FontError(
            "The installed Pillow lacks Raqm, so it cannot join or order the letters of this script. "
            "Use an image of the text."
        )
    preferred_names = _FONTS_BY_SERIF_AND_BOLD[bool(_SERIF.search(caption)), bool(_BOLD.search(caption))]
    candidates = (
        [validate_font_file(path)] if path else [*find_installed_fonts(preferred_names + SANS_FONTS + CJK_FONTS), None]
    )
    font_path, missing_characters = _find_best_coverage(candidates, text)
    if missing_characters:
        examples = ", ".join(f"{character} (U+{ord(character):04X})" for character in missing_characters[:8])
        cause = f"{path.name} has no glyph for" if path else "No installed font has"
        raise FontError(f"{cause} {examples}. Copy a font that does to ComfyUI's input directory, and select it.")
    return font_path


def select_label_font(text: str) -> FontPath:
    """Return the default sans-serif or CJK font, whichever lacks fewer glyphs of `text`. Never raises."""
    candidates = [*find_installed_fonts(SANS_FONTS)[:1], *find_installed_fonts(CJK_FONTS)[:1], None]
    return _find_best_coverage(candidates, text)[0]


def normalize_for_rendering(text: str) -> str:
    """Compose accents and expand tabs: fonts often lack glyphs for combining accents, and have none for tabs."""
    return unicodedata.normalize("NFC", text).expandtabs(4)


def fit_text(text: str, box: Box) -> WrappedText:
    """Wrap `text` at the largest font size that fits `box`. CJK text in a tall, narrow box is set vertically."""
    if has_cjk(text) and box.height > max(3, len(text) / 2) * box.width:
        text = "\n".join(split_graphemes("".join(text.split())))
    return MeasuredText(text).fit_to_box(box.width, box.height)


def draw_text(
    image: Image.Image, wrapped_text: WrappedText, box: Box, font_path: FontPath, text_color: Rgb, align: Align | None
) -> None:
    """Draw on `image` in place. The font size is reduced if this font's glyphs would extend outside `box`."""
    lines = [normalize_for_rendering(line) for line in wrapped_text.lines]
    x_ratio = ALIGNMENT_RATIOS[align or "center"]
    reference_font, line_height = load_font(font_path, _REFERENCE_FONT_SIZE), _REFERENCE_FONT_SIZE * LINE_HEIGHT
    origins = [(-x_ratio * reference_font.getlength(line), index * line_height) for index, line in enumerate(lines)]
    glyph_bounds = compute_bounding_box(
        Box(*reference_font.getbbox(line, anchor="lm")).translate(*origin)
        for line, origin in zip(lines, origins, strict=True)
    )
    inner_box = box.inset(min(1, box.width / 4, box.height / 4))  # a margin for antialiased edges
    scale = min(
        wrapped_text.font_size / _REFERENCE_FONT_SIZE,
        inner_box.width / max(glyph_bounds.width, 1),
        inner_box.height / max(glyph_bounds.height, 1),
    )
    text_box = inner_box.align_inner_box(glyph_bounds.width * scale, glyph_bounds.height * scale, x_ratio)
    # Hinting would change the glyph widths at small font sizes, so the text is supersampled.
    supersampling = max(min(round(1 / scale), 4), 1)
    left, top, right, bottom = box.to_pixel_bounds()
    mask = Image.new("L", ((right - left) * supersampling, (bottom - top) * supersampling))
    draw, font = ImageDraw.Draw(mask), load_font(font_path, max(_REFERENCE_FONT_SIZE * scale * supersampling, 1))
    for line, (origin_x, origin_y) in zip(lines, origins, strict=True):
        x = text_box.left - left + (origin_x - glyph_bounds.left) * scale
        y = text_box.top - top + (origin_y - glyph_bounds.top) * scale
        draw.text((x * supersampling, y * supersampling), line, 255, font, "lm")
    image.paste(text_color, (left, top, right, bottom), mask.reduce(supersampling))


def select_text_color(image: Image.Image, box: Box, color: str | None) -> Rgb:
    """Return `color` as RGB, or else a color that contrasts with the median of `image` inside `box`."""
    red, green, blue = ImageStat.Stat(image.crop(box.to_pixel_bounds())).median[:3]
    return parse_color(color or "") or select_contrasting_color((red, green, blue))
