"""From a plan to a document, with its palette and text styles."""

import math

from ...arrange.blocks import BODY_LINES_PER_SIDE
from ...arrange.elements import compute_text_scale
from ...document import Document, Entry, Group, Style, Summary, walk_entries
from ...geometry import Box, Size
from ...text.metrics import MeasuredText, has_cjk, measure_text_width
from ..brief.genres import Genre
from ..brief.passages import Line, texts_of
from .arrangements import ARRANGEMENTS
from .content import TITLE_TRANSLATION, Packing
from .page import Page
from .palette import ink_on, lightness
from .plan import Plan

TRANSLATION_SHARES = (0.62, 0.8)  # of the title's height; the shorter the translation, the larger


def compose(plan: Plan, genre: Genre, size: Size, share: float, packing: Packing) -> Document:
    items = ARRANGEMENTS[plan.arrangement](Page(plan, genre, size, share, packing))
    return document_of(plan, genre, size, items)


def document_of(plan: Plan, genre: Genre, size: Size, items: list[Entry]) -> Document:
    page, text, accent = plan.palette
    colors = {"page": page, "text": text, "accent": accent}
    if any(isinstance(entry, Group) and entry.fill == "tint" for entry in walk_entries(items)):
        colors["tint"] = _tint(page, text)
    if any(entry.color == "band" for entry in items):
        colors |= {"band": accent, "band text": ink_on(accent, page, text)}
    body = "serif" if "serif" in plan.lettering.replace("sans-serif", "").replace("sans serif", "") else "sans-serif"
    ems = sum(map(measure_text_width, texts_of(plan.passages)))
    title = next((line for line in plan.passages if isinstance(line, Line) and line.role == "title"), None)
    title_size = _title_size(title, plan, size, items, ems) if title else 1
    subtitle_size, translation_size = 1 if ems < 120 else 0.9, None
    if title and title.translation:
        # Short copy is set larger than long, which is undone here: the languages are ranked, not their lengths.
        units = _share_of(title) * title_size * _scale(title.text)
        translation_size = round(max(units / _scale(title.translation), 0.2), 2)
        subtitle_size = round(min(max(0.4 * units, 0.6), 0.8), 2)
    styles = {
        "title": Style(font=plan.lettering, color="text", size=title_size),
        "subtitle": Style(font=body, color="accent", size=subtitle_size),
        "heading": Style(font=f"bold {body}", color="accent"),
        "body": Style(font=body, color="text"),
        "small": Style(font=body, color="text"),
    }
    if any(entry.style == TITLE_TRANSLATION for entry in walk_entries(items)):
        styles[TITLE_TRANSLATION] = Style(size=translation_size)
    return Document(
        width=size.width,
        height=size.height,
        summary=Summary(
            meta=[genre.name], canvas="multi_panel" if genre.name == "comic" else "single", caption=plan.summary
        ),
        background="page",
        palette=colors,
        styles=styles,
        items=items,
    )


def _tint(page: str, text: str) -> str:
    """A card's colour: a step away from the page's, on which the text still reads."""
    if lightness(page) > lightness(text):
        return "white" if lightness(page) < 0.95 else "off-white"
    return "black" if lightness(page) > 0.05 else "charcoal"


def _title_size(title: Line, plan: Plan, size: Size, items: list[Entry], ems: float) -> float:
    """Less copy leaves room for a larger title. A short Chinese one stays on its line, since it may break anywhere."""
    is_lone = ems < 40 and not any(entry.caption == plan.picture for entry in walk_entries(items))
    wanted = (2.3 if len(plan.passages) == 1 else 1.4) if is_lone else 1.15 if ems < 60 else 1 if ems < 150 else 0.85
    blocks = [Box(*entry.bbox) for entry in items if isinstance(entry, Group) and entry.bbox]
    room = 0.95 * min((box.width for box in blocks), default=size.width)
    unit = math.sqrt(size.box.area) / BODY_LINES_PER_SIDE
    for text, share in zip(title.texts, (1, _share_of(title)), strict=False):
        width = MeasuredText(text).width
        # A title that wrapped would read as three lines with its translation.
        if (has_cjk(text) and width <= 9 and "，" not in text) or (title.translation and width <= 11):
            wanted = min(wanted, room / (width * share * _scale(title.text) * unit))
    return round(max(wanted, 0.5), 2)


def _share_of(title: Line) -> float:
    least, most = TRANSLATION_SHARES
    as_wide = measure_text_width(title.text) / max(measure_text_width(title.translation), 1)
    return 1 if title.is_equal else min(max(0.5 * as_wide, least), most)


def _scale(title: str) -> float:
    return compute_text_scale("title", MeasuredText(title))
