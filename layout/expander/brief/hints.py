"""What the words round a piece of copy say about it: its role, its place and its colour."""

import re

from ...colors import parse_color
from ...document import Align
from ...geometry import Box, Size
from ...text.metrics import measure_text_width
from ...text.positions import find_contradicting_position
from .canvas import without_size
from .passages import Line
from .wording import ONLY_THESE_WORDS, describes_look, role_named

_PAGE = Size(9, 9)
_CHINESE_COLORS = {
    "黑": "black", "白": "white", "灰": "grey", "红": "red", "橙": "orange", "黄": "yellow", "绿": "green",
    "青": "teal", "蓝": "blue", "紫": "purple", "粉": "pink", "棕": "brown", "金": "gold", "米": "cream",
    "银": "silver", "深": "dark ", "墨": "dark ", "暗": "dark ", "浅": "pale ", "淡": "pale ",
}  # fmt: skip
_HUE = "[黑白灰红橙黄绿青蓝紫粉棕金米银]"
_COLOR = re.compile(
    r"#[0-9a-f]{6}(?![0-9a-z])|(?<![a-z])(?:(?:dark|deep|light|pale|pastel) )?[a-z][a-z-]+|"
    rf"[深墨暗浅淡]?{_HUE}(?={_HUE}?(?:色|底|字|背景|配色))",
    re.IGNORECASE,
)
# Colours in CSS, but things in a request.
_THINGS = {"chocolate", "tomato", "salmon", "wheat", "snow", "linen", "orchid", "plum", "lime", "sand", "mint", "peach"}
_INK_AFTER = re.compile(
    r"(?: [a-z-]+)? (?:text|letters|lettering|type|title|headline|font)|色?的?(?:[大小文]?字|[主副]?标题)"
)
_PAPER_AFTER = re.compile(r"(?: [a-z-]+)? (?:background|backdrop|paper|ground)|.?色?的?(?:背景|底)")
_PAPER_BEFORE = re.compile(r"(?:\bon(?: an?)?|background(?: is| to| colou?r)?:?|背景色?(?:是|为|用|：|[改换]成)?) ?$")
_INK_BEFORE = re.compile(r"(?:\b(?:text|lettering)(?: is| to| in)?|文字(?:是|为|用|[改换]成)?) ?$")


def colors_named(text: str) -> list[tuple[str, str]]:
    """Each colour, in English, with its use: "paper", "ink" or "" when the words do not say."""
    found: list[tuple[str, str]] = []
    text, last_end = text.lower(), -2
    for match in _COLOR.finditer(text):
        name = match[0] if match[0].isascii() else "".join(_CHINESE_COLORS[sign] for sign in match[0])
        if name in _THINGS or not parse_color(name):
            continue
        # "navy blue" and "米白色" are one colour each.
        is_second_word = match.start() - last_end <= 1 and text[last_end : match.start()] in (" ", "")
        last_end = match.end()
        if is_second_word and (match[0].isascii() or found[-1][0] in ("cream", "pink")):
            continue
        before = text[max(match.start() - 24, 0) : match.start()]
        is_paper = _PAPER_AFTER.match(text, match.end()) or _PAPER_BEFORE.search(before)
        is_ink = _INK_AFTER.match(text, match.end()) or _INK_BEFORE.search(before)
        found.append((name, "ink" if is_ink else "paper" if is_paper else ""))
    return found


def is_direction(clause: str) -> bool:
    """Whether it is about colours, looks or size, or forbids other words."""
    is_colors = len(colors_named(clause)) * 9 >= measure_text_width(clause)
    names_size = without_size(clause) != clause
    return describes_look(clause) or is_colors or names_size or bool(ONLY_THESE_WORDS.search(clause))


def place_named(text: str) -> tuple[str | None, Align | None]:
    """The edge and the side that the words ask for: those at which preflight would not object to them."""
    cells = [(x, y) for x in range(3) for y in range(3)]
    allowed = [
        (x, y)
        for x, y in cells
        if not find_contradicting_position(text, Box(4 * x, 4 * y, 4 * x + 1, 4 * y + 1), _PAGE)
    ]
    columns, rows = {x for x, _ in allowed}, {y for _, y in allowed}
    edge = "top" if rows == {0} else "bottom" if rows == {2} else None
    return edge, "left" if columns in ({0}, {0, 1}) else "right" if columns in ({2}, {1, 2}) else None


def hinted_line(text: str, before: str, after: str = "") -> Line:
    before, after = before[-60:], after[:60]
    role = role_named(before[-24:]) or (role_named(after) if re.match(r" ?(?:as|in|for|作为|为|做)", after) else None)
    edge, side = place_named(f"{before.strip()}，{after.strip()}".replace("，", ", ", 1))
    inks = [name for name, use in colors_named(f"{before}, {after}") if use == "ink"]
    if re.match(r" in [a-z#]| ?用", after):
        inks += [name for name, use in colors_named(after[:22]) if not use]
    return Line(text, role, edge, side, inks[0] if inks else None)
