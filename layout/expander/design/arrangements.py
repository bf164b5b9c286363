"""The ways to divide a page. The builder's blocks do the rest."""

import math
from collections.abc import Callable

from ...document import Entry, Item
from ...geometry import Box
from ..brief.passages import Line
from .content import line_entry
from .page import Page


def _classic(page: Page) -> list[Entry]:
    return page.words(page.inner, page.picture(weight=round(2.6 * page.share, 2) or 1) or page.rule())


def _emblem(page: Page) -> list[Entry]:
    """A mark above the name, with room all round."""
    words = [*page.lines([*page.top, *page.head]), *page.content(page.inner), *page.lines([*page.foot, *page.bottom])]
    return page.stack(page.size.box.inset(page.margin * 2), [*page.picture(aspect=1), *words])


def _type(page: Page) -> list[Entry]:
    return page.words(page.inner, page.rule() if page.genre.name != "comic" else [])


def _beside(edge: str) -> Callable[[Page], list[Entry]]:
    """The picture runs off three sides of the page, and the words take the rest."""

    def arrangement(page: Page) -> list[Entry]:
        if not page.picture():
            return _type(page)
        length = page.size.height if edge in ("top", "bottom") else page.size.width
        share = page.share if edge in ("top", "bottom") else page.share * 0.82
        is_near = edge in ("top", "left")
        cut = length * (share if is_near else 1 - share)
        opposite = {"top": "bottom", "bottom": "top", "left": "right", "right": "left"}[edge]
        room = page.inner._replace(**{edge: cut + page.margin * (0.8 if is_near else -0.8)})
        return [*page.picture(page.size.box._replace(**{opposite: cut})), *page.words(room, [])]

    return arrangement


def _backdrop(page: Page) -> list[Entry]:
    picture = page.picture(page.size.box)
    if not picture:
        return _type(page)
    if page.top or page.bottom or not page.is_sparse:
        return picture + page.words(page.inner, [], valign="top")
    inner = page.inner
    head = inner._replace(bottom=inner.top + inner.height * (0.42 if page.size.aspect < 1.3 else 0.58))
    foot = inner._replace(top=inner.bottom - inner.height * 0.32)
    details = [*page.content(foot), *page.lines(page.foot)]
    return [
        *picture,
        *page.stack(head, page.lines(page.head), valign="top"),
        *page.stack(foot, details, valign="bottom"),
    ]


def _panel(page: Page) -> list[Entry]:
    picture = page.picture(page.size.box)
    if not picture:
        return _type(page)
    inner, spare = page.inner, page.share * 0.9
    if page.size.aspect > 1.3:
        box = inner.align_inner_box(inner.width * (1 - spare * 0.8), inner.height, x_ratio=0)
    else:
        box = inner.align_inner_box(
            inner.width, inner.height * (1 - spare), y_ratio=1 if page.size.aspect < 0.9 else 0.5
        )
    return picture + page.words(box, [], caption="A plain opaque panel.", fill="page", padding=1.1)


def _band(page: Page) -> list[Entry]:
    if not page.head or not page.body or page.top:
        return _classic(page)
    height = math.sqrt(page.size.box.area) * (0.1 + 0.05 * len(page.head[:3]) + 0.1 * page.share)
    band = page.size.box._replace(bottom=min(height, 0.36 * page.size.height))
    head: list[Entry] = [line_entry(line) for line in page.head if isinstance(line, Line)]
    for item in head:
        item.color = item.color or "band text"
    head_box = Box(page.inner.left, band.height * 0.14, page.inner.right, band.height * 0.88)
    page.head = []
    room = page.inner._replace(top=band.bottom + page.margin * 0.7)
    shows_picture = page.size.aspect < 1.2 and (page.is_sparse or page.share > 0.4)
    picture = page.picture(weight=round(1.5 * page.share, 2) or 1) if shows_picture else []
    valign = "spread" if len(page.body) > 3 and not page.is_sparse else "middle"
    return [
        Item(label="object", caption="A flat band of colour.", color="band", bbox=band.round_edges()),
        *page.stack(head_box, head, gap=0.2),
        *page.words(room, picture, valign=valign),
    ]


def _framed(page: Page) -> list[Entry]:
    border = page.size.box.inset(page.margin * 0.5).round_edges()
    emblem = (
        page.picture(weight=0.5 if page.body else 1, aspect=1.4)
        if page.genre.name not in ("sign", "quote card", "notice")
        else []
    )
    frame = Item(label="object", caption="A fine ornamental border around plain paper.", color="page", bbox=border)
    return [frame, *page.words(page.size.box.inset(page.margin * 1.4), emblem or page.rule())]


ARRANGEMENTS: dict[str, Callable[[Page], list[Entry]]] = {
    "classic": _classic,
    "emblem": _emblem,
    **{f"picture_{edge}": _beside(edge) for edge in ("top", "bottom", "left", "right")},
    "backdrop": _backdrop,
    "panel": _panel,
    "band": _band,
    "framed": _framed,
    "type": _type,
}
