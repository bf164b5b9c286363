"""Three colours that can be read on each other."""

from typing import NamedTuple

from ...colors import compute_brightness, parse_color

# The model chooses among these, so that code knows how light each is.
COLORS = [
    "white", "off-white", "cream", "sand", "pale yellow", "pale pink", "pale blue", "mint", "sage", "peach", "yellow",
    "gold", "orange", "coral", "terracotta", "red", "dark red", "pink", "purple", "dark purple", "blue", "navy",
    "turquoise", "teal", "green", "dark green", "brown", "dark brown", "grey", "charcoal", "black",
]  # fmt: skip
TEXT_CONTRAST, ACCENT_CONTRAST = 0.42, 0.27


class Palette(NamedTuple):
    page: str
    text: str
    accent: str


def lightness(color: str) -> float:
    return compute_brightness(parse_color(color) or (128, 128, 128))


def reads_on(color: str, ground: str, contrast: float = TEXT_CONTRAST) -> bool:
    return abs(lightness(color) - lightness(ground)) >= contrast


def ink_on(ground: str, *wanted: str, contrast: float = TEXT_CONTRAST) -> str:
    """The first wanted colour that can be read on the ground, or else charcoal or white."""
    plain = "charcoal" if lightness(ground) > 0.58 else "white"
    return next((color for color in wanted if reads_on(color, ground, contrast)), plain)


def legible(palette: Palette, named: list[tuple[str, str]]) -> Palette:
    """The palette with the colours that the user named put in, and the rest made readable."""
    papers, inks, others = ([color for color, use in named if use == wanted] for wanted in ("paper", "ink", ""))
    if not papers and (len(others) > 1 or (others and not 0.25 < lightness(others[0]) < 0.75)):
        # "Black and gold" names the page first, but "sage and ivory" has only one colour to print on.
        first = others[0] if not 0.45 < lightness(others[0]) < 0.75 else max(others, key=lightness)
        papers, others = [first], [color for color in others if color != first]
    page = papers[0] if papers else palette.page
    if not papers and inks and not reads_on(inks[0], page, ACCENT_CONTRAST):
        page = ink_on(inks[0], palette.text, "off-white")
    text = inks[0] if inks else ink_on(page, *others[1:], palette.text, palette.page)
    accents = [shade for color in others for shade in shades(color, page) if shade != text] + [palette.accent]
    return Palette(page, text, ink_on(page, *accents, text, contrast=ACCENT_CONTRAST))


def shades(color: str, ground: str) -> list[str]:
    """The colour, then the shade of it that stands further from the ground."""
    further = f"{'pale' if lightness(ground) < 0.5 else 'dark'} {color.split()[-1]}"
    is_hue = not color.startswith("#") and 0.2 < lightness(color) < 0.85
    return [color, further] if is_hue else [color]
