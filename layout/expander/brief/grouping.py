"""Gathers lines of copy into tables and lists."""

from dataclasses import replace

from .clauses import COLONS, clauses
from .passages import Line, Passage, Points, Rows
from .price_lines import priced_cells, table_at


def grouped(lines: list[tuple[Line, bool]], may_open_with_heading: bool) -> list[Passage]:
    """Each line comes with whether it had a bullet or a number."""
    texts = [line.text for line, _ in lines]
    passages: list[Passage] = []
    index = 0
    while index < len(lines):
        line, is_listed = lines[index]
        last = passages[-1] if passages else None
        if table := table_at(texts, index, may_take_heading=may_open_with_heading or last is not None):
            rows, index = table
            passages.append(rows)
            continue
        if is_listed and isinstance(last, Points):
            passages[-1] = replace(last, entries=(*last.entries, line.text))
        elif is_listed and index + 1 < len(lines) and lines[index + 1][1]:
            passages.append(Points((line.text,)))
        else:
            passages.append(_dishes_on_one_line(line.text) or line)
        index += 1
    return passages


def _dishes_on_one_line(text: str) -> Rows | None:
    """ "Coffee: latte 4, mocha 5" as a heading and two rows."""
    parts = clauses(text)
    heading = [parts.pop(0)[0]] if parts and parts[0][1].startswith(COLONS) else []
    lines = [*heading, *(part for part, _ in parts)]
    table = table_at(lines, 0, True) if all(priced_cells(part) for part, _ in parts) else None
    return table[0] if table and table[1] == len(lines) else None
