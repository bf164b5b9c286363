"""Gives every line a role, where neither the user nor the model has."""

from dataclasses import replace

from ...document import Role
from ...text.metrics import measure_text_width
from ..brief.facts import FACT, FACT_OF_KIND
from ..brief.passages import Line, Passage, Rows, role_of

HEADING_EMS = 16
HEADLINE_EMS = 80  # a sentence that stands alone, as on a quote card, is still set large


def title_index(passages: list[Passage]) -> int | None:
    """The line that the user called the title, or else the first that could be one."""
    lines = [(index, line) for index, line in enumerate(passages) if isinstance(line, Line)]
    named = [index for index, line in lines if line.role == "title"]
    likely = [
        index
        for index, line in lines
        if index < 3
        and not line.role
        and (line.is_short or (len(passages) <= 2 and measure_text_width(line.text) <= HEADLINE_EMS))
        and line.edge != "bottom"
        and not (line.is_detail or _is_detail(line.text))
        and not line.text.endswith((":", "："))
        and all(isinstance(earlier, Line) and earlier.is_short for earlier in passages[:index])
    ]
    return next(iter(named + likely), None)


def _is_detail(text: str) -> bool:
    """ "Friday 8pm" is a detail, and "Black Friday Sale" is not."""
    facts = sum(measure_text_width(match[0]) for match in FACT.finditer(text))
    return facts > 0.4 * measure_text_width(text) or (
        facts > 0 and any(map(str.isdigit, text)) and measure_text_width(text) > 10
    )


def with_roles(passages: list[Passage]) -> list[Passage]:
    title = title_index(passages)
    first = passages[0] if passages else None
    if (
        title is None
        and isinstance(first, Line)
        and first.is_short
        and not (first.is_detail or first.edge or first.role)
    ):
        title = 0  # "$5 pizza" leads if nothing else does
    return [
        replace(passage, role="title" if index == title else _role(passages, index, title))
        if isinstance(passage, Line) and not passage.role
        else passage
        for index, passage in enumerate(passages)
    ]


def _role(passages: list[Passage], index: int, title: int | None) -> Role:
    line, following = passages[index], passages[index + 1 : index + 2]
    assert isinstance(line, Line)
    leads = bool(following) and not (isinstance(following[0], Line) and following[0].is_short)
    follows_title = title is not None and index == title + 1
    has_sections = any(isinstance(other, Line) and not other.is_short for other in passages[index + 2 :])
    if leads and measure_text_width(line.text) <= HEADING_EMS and not FACT.search(line.text):
        return "subtitle" if follows_title and not has_sections and line.text[-1] not in ":：" else "heading"
    if not line.is_short:
        return "body"
    is_contact = FACT_OF_KIND["phone number"].search(line.text) or FACT_OF_KIND["address"].search(line.text)
    after_rows = not following and isinstance(passages[index - 1], Rows)
    if after_rows or (is_contact and not following and len(passages) > 3):
        return "small"
    if line.translation and _is_detail(line.text):
        return "body"  # under a title of two lines, a date of two more would crowd it
    has_subtitle = "subtitle" in map(role_of, passages)
    return "subtitle" if follows_title and not has_subtitle and not is_contact else "body"
