"""Finds position phrases in a caption that contradict the item's box. The model follows the caption in that case."""

import re
from collections.abc import Iterator

from ..geometry import Box, Size

_PAGE = r"(?:poster|page|canvas|image|picture|frame|layout|design|composition|card|slide|menu|banner|cover|scene)"
_VERTICAL, _HORIZONTAL, _CENTER = "top|upper|bottom|lower", "left|right", "center|centre|middle"
_REGION = r"(?:[- ]hand)?\ (?:corner|edge|side|half|third|part|portion|area|column|margin|quadrant|section)"
_ENGLISH = re.compile(
    rf"""\b(?:
        (?P<corner>(?:{_VERTICAL})[- ](?:{_HORIZONTAL}|{_CENTER}))(?:{_REGION})?
      | (?:at|in|on|along|across|near)\ (?:the\ )?(?:very\ |far\ )?
        (?P<side>{_VERTICAL}|{_HORIZONTAL}|{_CENTER})(?![- ](?:{_HORIZONTAL}|{_CENTER})\b)(?P<region>{_REGION})?
      | (?P<column>{_HORIZONTAL})\ column
    )\b""",
    re.VERBOSE,
)
_OF_THE_PAGE = re.compile(rf" of (?:the|this) (?:whole |entire )?{_PAGE}\b")
# "on the left wrist" and "top-left aligned" are not positions on the canvas; "on the left, in red" is.
_PHRASE_END = re.compile(
    r"\s*(?:$|[.,;:!?)—]|(?:and|in|with|on|at|above|below|under|over|beside|against|is|reading|that)\b)"
)
_RELATIVE = re.compile(r"[- ](?:of|to|aligned|justified|lit|light|lighting)\b")
_DIRECTION_PREFIX = re.compile(r"\b(?:from|toward|towards|to|its|his|her|their|facing|pointing|looking)\b[a-z ]{0,8}$")
_COMPONENT_PREFIX = re.compile(r"\bwith\b[^.,;]{0,80}$|\bon $")

# A position matches at the start of a clause, after "at" or "the page", or as a corner; "标题下方" is relative.
_CHINESE = re.compile(
    r"(?:^|(?<=[\s，。；、：,.;在于])|(?<=画面|海报|页面|版面|画布|图片)的?|(?<!的)(?=[左右][上下]角))"
    r"(?P<position>[左右][上下][角方侧部]?|[顶底][部端]|[上下][方部]|[左右][侧边方]|正中央?|中央)(?!对齐|光)"
)
_CHINESE_DIRECTIONS = {
    "左": "left",
    "右": "right",
    "上": "top",
    "顶": "top",
    "下": "bottom",
    "底": "bottom",
    "中": "center",
}
_SYNONYMS = {"upper": "top", "lower": "bottom", "centre": "center", "middle": "center"}
_POSITION_KEYWORD = re.compile(rf"{_VERTICAL}|{_HORIZONTAL}|cent[er]{{2}}\b|middle|[左右上下顶底中]")


def _find_position_phrases(caption: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each phrase in `caption` that states a position on the canvas, with its directions."""
    for match in _ENGLISH.finditer(caption):
        prefix, end = caption[max(match.start() - 80, 0) : match.start()], match.end()
        if not (match["column"] or _OF_THE_PAGE.match(caption, end)):
            if _RELATIVE.match(caption, end) or _DIRECTION_PREFIX.search(prefix):
                continue
            is_ambiguous = not (match["region"] or _PHRASE_END.match(caption, end)) or match[0] == "on top"
            if match["side"] and (is_ambiguous or _COMPONENT_PREFIX.search(prefix)):
                continue
        words = re.split("[- ]", match["corner"] or match["side"] or match["column"])
        yield match[0], [_SYNONYMS.get(word, word) for word in words]
    for match in _CHINESE.finditer(caption):
        yield (
            match["position"],
            [_CHINESE_DIRECTIONS[word] for word in match["position"] if word in _CHINESE_DIRECTIONS],
        )


def find_contradicting_position(caption: str, box: Box, size: Size) -> str | None:
    """Return the first position phrase in `caption` that clearly contradicts `box`, or None."""
    caption = caption.lower()
    if not _POSITION_KEYWORD.search(caption):
        return None
    left, top, right, bottom = box.scale(1 / size.width, 1 / size.height)
    is_off_center_x, is_off_center_y = left > 0.6 or right < 0.4, top > 0.65 or bottom < 0.35
    for phrase, directions in _find_position_phrases(caption):
        is_contradicted = {
            "left": left > 0.4 and left + right > 1.1,
            "right": right < 0.6 and left + right < 0.9,
            "top": top > 0.4,
            "bottom": bottom < 0.6,
            "center": is_off_center_x or (is_off_center_y and len(directions) == 1),
        }
        if any(is_contradicted[direction] for direction in directions):
            return phrase
    return None


def replace_invalid_positions(caption: str, box: Box, size: Size) -> str:
    """Replace each position phrase that contradicts `box` with "here", for use on a new canvas such as a crop."""
    while phrase := find_contradicting_position(caption, box, size):
        pattern = rf"(?:\b(?:at|in|on|along|across|near) )?(?:\bthe )?{re.escape(phrase)}(?:{_OF_THE_PAGE.pattern})?"
        caption, count = re.subn(pattern, "here" if phrase.isascii() else "此处", caption, flags=re.IGNORECASE)
        if not count:
            break
    return caption


def describe_position(box: Box, size: Size) -> str:
    """Return the position of `box` in a 3 x 3 grid of the canvas, such as "top left"."""
    row = min(max(int(1.5 * (box.top + box.bottom) / size.height), 0), 2)
    column = min(max(int(1.5 * (box.left + box.right) / size.width), 0), 2)
    return " ".join(filter(None, [("top", "", "bottom")[row], ("left", "", "right")[column]])) or "centre"
