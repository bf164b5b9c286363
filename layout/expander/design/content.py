"""Turns passages of copy into the builder's items and blocks."""

import math
from enum import IntEnum
from itertools import groupby

from ...arrange.elements import choose_column_count
from ...document import Align, Entry, Group, Item, Table
from ...text.metrics import measure_text_width
from ..brief.passages import Line, Passage, Points, Rows, texts_of

MOST_CARDS, CARD_EMS = 9, 60
ROWS_IN_A_RUN = 8
TITLE_TRANSLATION = "title translation"  # the name of a style


class Packing(IntEnum):
    """Every box costs about 45 tokens, so long copy must share boxes."""

    LOOSE = 0
    PLAIN = 1  # no cards or icons
    MERGED = 2  # a run of rows or lines is one box


def line_entry(line: Line) -> Item | Group:
    """A line and its translation are one block, so that they stay together in any format."""
    align = line.side or ("left" if line.is_paragraph else None)
    if not line.translation:
        return Item(label="text", text=line.text, role=line.role, align=align, color=line.color)
    translation = _text(line.translation, style=TITLE_TRANSLATION if line.role == "title" else None)
    items: list[Entry] = [_text(line.text), translation]
    return Group(block="stack", items=items, role=line.role, align=align, color=line.color, gap=0, turn=False)


def _text(text: str, **look: object) -> Item:
    return Item.model_validate({"label": "text", "text": text, **look})


def entries_for(passages: list[Passage], packing: Packing, aspect: float, align: Align, is_comic: bool) -> list[Entry]:
    """`aspect` is a guess at the shape of the room that they get."""
    entries: list[Entry] = []
    has_paragraphs = any(isinstance(line, Line) and line.is_paragraph for line in passages)
    blocks = sum(not isinstance(passage, Line) for passage in passages)
    for passage in _merged_lines(passages) if packing is Packing.MERGED else passages:
        if isinstance(passage, Line):
            item = line_entry(passage)
            is_flush = has_paragraphs or (blocks > 1 and passage.role == "heading")
            entries.append(item.model_copy(update={"align": item.align or "left"}) if is_flush else item)
        elif isinstance(passage, Rows):
            entries.append(_merged_rows(passage, aspect) if packing is Packing.MERGED else _table(passage))
        else:
            is_alone = blocks == 1 and not has_paragraphs
            entries.append(_comic(passage, aspect) if is_comic else _points(passage, packing, aspect, align, is_alone))
    if aspect > 1.5 and (has_paragraphs or blocks > 1) and (halves := _halves(passages, entries)):
        return [Group(block="columns", gap=1.6, valign="top", items=[Group(block="stack", items=h) for h in halves])]
    return entries


def _halves(passages: list[Passage], entries: list[Entry]) -> list[list[Entry]] | None:
    """Two columns of about equal length, never cut just after a heading."""
    if len(passages) != len(entries):
        return None
    lengths = [sum(measure_text_width(text) + 15 for text in passage.texts) for passage in passages]
    cuts = [at for at in range(1, len(entries)) if entries[at - 1].role != "heading"]
    cut = min(cuts, key=lambda at: abs(2 * sum(lengths[:at]) - sum(lengths)), default=0)
    return [entries[:cut], entries[cut:]] if 0.3 < sum(lengths[:cut]) / sum(lengths) < 0.7 else None


def _runs(texts: list[str]) -> list[str]:
    size = math.ceil(len(texts) / math.ceil(len(texts) / ROWS_IN_A_RUN))
    return ["\n".join(texts[start : start + size]) for start in range(0, len(texts), size)]


def _merged_lines(passages: list[Passage]) -> list[Passage]:
    merged: list[Passage] = []
    for is_plain, run in groupby(
        passages, lambda p: isinstance(p, Line) and not (p.side or p.color or p.role == "title")
    ):
        group = list(run)
        merged += [Line(text, "body") for text in _runs(texts_of(group))] if is_plain else group
    return merged


def _table(rows: Rows) -> Table:
    return Table(block="table", rows=[list(row) for row in rows.rows], header=rows.header, weight=2)


def _merged_rows(rows: Rows, aspect: float) -> Table:
    """A name and its price share a line, so that they cannot drift apart."""
    cells: list[list[str]] = []
    for is_heading, run in groupby(rows.rows, lambda row: len(row) == 1):
        lines = ["  ".join(filter(None, row)) for row in run]
        # An empty first cell tells the table that this is not a heading.
        cells += [[line] for line in lines] if is_heading else [["", text] for text in _runs(lines)]
    return _list_table(cells, aspect)


def _list_table(cells: list[list[str]], aspect: float) -> Table:
    lines = [line for row in cells for line in row[-1].split("\n")]
    widest = max(map(measure_text_width, lines)) + 2
    across = min(max(round(math.sqrt(aspect * 1.4 * len(lines) / min(widest, 30))), 1), 4, len(cells))
    return Table(block="table", rows=cells, across=across, align="left", weight=2)


def _points(points: Points, packing: Packing, aspect: float, align: Align, is_alone: bool) -> Entry:
    count, longest = len(points.entries), max(map(measure_text_width, points.entries))
    headings, pictures = points.headings or ("",) * count, points.pictures or ("",) * count
    if packing is Packing.MERGED:
        lines = [text for pair in zip(headings, points.entries, strict=True) for text in pair if text]
        return _list_table([[text] for text in _runs(lines)], aspect)
    words: list[list[Entry]] = [
        [_text(heading, role="heading"), _text(entry)] if heading else [_text(entry)]
        for heading, entry in zip(headings, points.entries, strict=True)
    ]
    if count > MOST_CARDS:
        return _list_table([[entry] for entry in points.entries], aspect)
    if packing is Packing.PLAIN or not is_alone:
        return Group(block="stack", items=[item for part in words for item in part], align="left", gap=0.35)
    across = choose_column_count(count, max(math.sqrt(count * aspect * 7 / max(min(longest, CARD_EMS), 7) / 1.5), 1))
    card_align: Align = "center" if across > 1 and longest < 25 else align if longest < 20 else "left"
    cards = [_card(part, picture, card_align, across == 1) for part, picture in zip(words, pictures, strict=True)]
    return Group(block="grid", items=cards, across=across, gap=0.5, weight=1.5)


def _card(words: list[Entry], picture: str, align: Align, is_row: bool) -> Entry:
    icon: list[Entry] = [Item(label="object", caption=picture, aspect=1, weight=0.3, color="accent")] if picture else []
    if is_row and icon:
        beside = Group(block="stack", items=words, gap=0.15, weight=1.5)
        return Group(block="columns", items=[*icon, beside], align="left", valign="middle", gap=0.8)
    return Group(
        block="stack",
        items=icon + words,
        align=align,
        valign="middle",
        gap=0.3,
        padding=0.6,
        caption="A flat card with softly rounded corners.",
        fill="tint",
    )


def _comic(points: Points, aspect: float) -> Entry:
    pictures = points.pictures or ("The next moment of the story.",) * len(points.entries)
    panels: list[Entry] = [
        Group(
            block="stack",
            caption="A comic panel with a black outline.",
            fill="tint",
            padding=0.4,
            gap=0.3,
            items=[
                _text(entry, caption="In a speech bubble.", align="center"),
                Item(label="character", caption=picture, weight=0.5),
            ],
        )
        for entry, picture in zip(points.entries, pictures, strict=True)
    ]
    return Group(
        block="grid", items=panels, across=choose_column_count(len(panels), math.sqrt(len(panels) * aspect)), gap=0.4
    )
