"""Finds where a date, price or address begins and ends in a sentence. It is copy, though nobody quotes it."""

import re

from ...text.metrics import measure_text_width
from .clauses import COLONS
from .facts import FACT, FACT_OF_KIND
from .genres import genre_named
from .hints import is_direction
from .quotes import MARK
from .wording import DIRECTION_LABEL, LIST_LEAD

LABEL_EMS = 6
DESCRIPTION_RESUMES = re.compile(
    r" (?:and (?=the (?:sub|tag|head))|with (?:an?|some|lots|two|three|four|five|six|\d)|featuring|showing|"
    r"in (?:an? )?(?:\w+ ){0,2}(?:style|letters|colou?rs)) ?|"
    r"字?的(?=.{0,6}$)"
)
_LEAD = re.compile(r"(?: (?:on|at|from|for|this|every|next|until)){0,8} ?$")


def detail_lead(text: str, start: int = 0) -> re.Match[str] | None:
    """The words that lead up to the first detail. There may be none, and then the match is empty."""
    fact = FACT.search(text, start)
    return fact and _LEAD.search(text, start, fact.start())


def split_detail(text: str) -> tuple[str, str]:
    """ "A poster for a bake sale" and "Saturday 10am", from "a poster for a bake sale on Saturday 10am"."""
    lead = detail_lead(text)
    if not lead:
        return text, ""
    resumes = DESCRIPTION_RESUMES.search(text, lead.end())
    start, end = lead.start(), resumes.start() if resumes else len(text)
    if genre_named(text[start:end]) and not genre_named(text[:start]):
        return text, ""  # "Friday night poster": the date is part of the subject
    return text[:start] + text[end:], re.sub(r"^(?:on|for) ", "", text[start:end].strip())


def labels_detail(clauses: list[tuple[str, str]], index: int) -> bool:
    """Whether a clause is like "Tel:" or "主讲人：", and so is printed with what follows."""
    label, stop = clauses[index]
    if not stop.startswith(COLONS) or index + 1 == len(clauses):
        return False
    following = clauses[index + 1][0]
    is_short = index > 0 and measure_text_width(label) <= LABEL_EMS
    is_other_label = DIRECTION_LABEL.search(label) or LIST_LEAD.search(label)
    is_plain = not (MARK.search(following) or is_direction(following))
    return bool(FACT.search(following)) or (is_short and is_plain and not is_other_label)


def end_of_detail(clauses: list[tuple[str, str]], start: int) -> int:
    """The index after its last clause: "Tel: 555 0100" and "Saturday, May 4, 2030" are one line each."""
    end, date = start + 1, FACT_OF_KIND["date"]
    while end < len(clauses) and not MARK.search(clauses[end][0]):
        (text, stop), following = clauses[end - 1], clauses[end][0]
        is_one_date = date.search(text) and (date.match(following) or re.fullmatch(r"\d{4}", following))
        if not (stop.startswith(COLONS) or (is_one_date and stop.startswith(","))):
            break
        end += 1
    return end
