"""Changes a layout's colours, and keeps its text readable."""

import re

from ...document import Document, Item, Style, walk_entries
from ...styles import resolve_color
from ...text.placeholders import PLACEHOLDER
from ..brief.hints import colors_named
from ..brief.wording import words
from ..design.palette import ACCENT_CONTRAST, COLORS, ink_on, lightness, shades

DARK_PAGES = ("charcoal", "navy", "dark green", "dark brown", "dark purple", "dark red")
DARKER = words(
    "dark(?:er|en)?(?! (?:red|green|blue|brown|purple|grey|gray))|night mode", "[深暗]一[点些]|更[深暗]|[深暗]色|调暗"
)
LIGHTER = words("light(?:er|en)|bright(?:er|en)", "[浅亮]一[点些]|更[浅亮]|浅色|明亮|调亮")


def page_color(document: Document) -> str | None:
    """Its background, or else the one that its summary speaks of."""
    spoken = [color for color, use in colors_named(document.summary.caption) if use == "paper"]
    return resolve_color(document, document.background) or next(iter(spoken), None)


def pages_for(document: Document, wish: str) -> list[str]:
    """The page colours that would grant a wish for darker or lighter, best first. Empty when it is neither."""
    now = lightness(page_color(document) or "white")
    if DARKER.search(wish):
        return [color for color in DARK_PAGES if lightness(color) < now] or ["black"]
    if LIGHTER.search(wish):
        return [color for color in ("off-white", *COLORS) if lightness(color) > max(now, 0.8)] or ["white"]
    return []


def _inks(document: Document) -> list[Style]:
    texts = [entry for entry in walk_entries(document.items) if not isinstance(entry, Item) or entry.label == "text"]
    return [*document.styles.values(), *texts]


def _set(document: Document, holder: Style, color: str) -> None:
    if holder.color in document.palette:
        document.palette[holder.color] = color
    else:
        holder.color = color


def _without_color(caption: str, color: str) -> str:
    return re.sub(rf"(?i)\b{re.escape(color)}\b ?", "", caption, count=1).strip()


def set_page(document: Document, page: str) -> None:
    old = page_color(document)
    for color, use in colors_named(document.summary.caption):
        if use == "paper":
            document.summary.caption = re.sub(rf"(?i)\b{re.escape(color)}\b", page, document.summary.caption, count=1)
    document.summary.palette = [page if color == old else color for color in document.summary.palette]
    if document.background in document.palette:
        document.palette[document.background] = page
    else:
        document.background = page
    if "tint" in document.palette:
        document.palette["tint"] = page
    for holder in _inks(document):
        ink = resolve_color(document, holder.color)
        if ink and holder.color != "band text" and not PLACEHOLDER.search(ink):
            wanted = shades(ink, page) if holder.color == "accent" else [ink, old or ink]
            _set(document, holder, ink_on(page, *wanted, contrast=ACCENT_CONTRAST))
    if "band" in document.palette:
        document.palette["band text"] = ink_on(document.palette["band"], page)
    for item in document.items:
        is_unstyled = not item.color and (item.role or item.style) not in document.styles
        if is_unstyled and isinstance(item, Item) and item.label == "text":
            spoken = next((color for color, _ in colors_named(item.caption)), (old and ink_on(old)) or "black")
            if ink_on(page, spoken, contrast=ACCENT_CONTRAST) != spoken:
                set_ink(item, ink_on(page))


def set_ink(item: Item, color: str) -> None:
    """A colour in its caption would contradict the new one."""
    for spoken, _ in colors_named(item.caption)[:1]:
        item.caption = _without_color(item.caption, spoken)
    item.color, item.palette = color, []


def set_text_color(document: Document, color: str) -> None:
    if "text" in document.palette:
        document.palette["text"] = color
        return
    for holder in _inks(document):
        if isinstance(holder, Item):
            set_ink(holder, color)
        else:
            holder.color = color
