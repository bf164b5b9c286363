"""Finds the most generous setting of a plan that passes preflight. It never cuts copy."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...arrange.arrangement import Arrangement
from ...arrange.blocks import arrange
from ...document import Document
from ...geometry import Size
from ...preflight import MEGAPIXEL, Finding, TokenCounter, run_preflight
from ..brief.brief import Brief
from ..brief.canvas import with_area
from ..brief.passages import Line, Points, texts_of
from .compose import compose
from .content import Packing
from .plan import Plan

PICTURE_SHARES = (0.56, 0.44, 0.32, 0.2)
LARGER_MEGAPIXELS = (2, 3, 4)
MOST_LOOSE_BOXES = 100  # more than this cannot be within the token limit
# The smallest lettering beside a picture, over the side of a square canvas: the larger the picture, the more is asked.
COMFORT = {0.56: 0.027, 0.44: 0.024, 0.32: 0.021, 0.2: 0.018, 0: 0}


class Fitted(NamedTuple):
    arrangement: Arrangement
    findings: list[Finding]
    notes: list[str]
    name: str = "own boxes"  # of the arrangement that was used

    @property
    def document(self) -> Document:
        return self.arrangement.document

    @property
    def badness(self) -> tuple[int, int]:
        return sum(finding.severity == "error" for finding in self.findings), len(self.findings)


def checked(document: Document, counter: TokenCounter, notes: list[str] | None = None) -> Fitted:
    arrangement = arrange(document)
    return Fitted(arrangement, run_preflight(arrangement, counter).findings, notes or [])


def fit(plan: Plan, brief: Brief, counter: TokenCounter) -> Fitted:
    tried = []
    packings = list(Packing) if len(texts_of(plan.passages)) <= MOST_LOOSE_BOXES else [Packing.MERGED]
    for size in _sizes(brief):
        for packing in list(packings):
            fitted = _fit_page(plan, brief, size, packing, counter)
            codes = {finding.code for finding in fitted.findings}
            # A caption's wording is the same at every size, and a tidy table is worth a long prompt.
            if codes <= {"position_words"} or (codes <= {"long_prompt", "position_words"} and packing is Packing.PLAIN):
                return fitted
            tried.append(fitted)
            if "too_many_tokens" in codes:
                packings.remove(packing)
    return min(tried, key=lambda fitted: fitted.badness)


def _sizes(brief: Brief) -> Iterator[Size]:
    size = brief.canvas.size
    yield size
    if not brief.canvas.is_fixed:
        yield from (
            with_area(size.aspect, area) for area in LARGER_MEGAPIXELS if area * MEGAPIXEL > size.box.area * 1.1
        )


def _fit_page(plan: Plan, brief: Brief, size: Size, packing: Packing, counter: TokenCounter) -> Fitted:
    notes = [f"Enlarged the canvas to {size} to hold the copy."] if size != brief.canvas.size else []
    if packing is Packing.MERGED:
        notes.append("There is too much copy for a box each, so neighbouring lines share one.")
    for share in _picture_shares(plan, brief):
        arrangement = arrange(compose(plan, brief.genre, size, share, packing))
        smallest = min(_body_sizes(arrangement), default=math.inf)
        if smallest >= max(COMFORT[share] * math.sqrt(size.box.area), 23):
            fitted = Fitted(arrangement, run_preflight(arrangement, counter).findings, notes, plan.arrangement)
            if {finding.code for finding in fitted.findings} <= {"position_words", "long_prompt"}:
                return fitted
    if plan.picture and plan.arrangement not in ("type", "band", "framed"):
        notes.append("Left out the main picture to make room for the copy.")
        plan = replace(plan, arrangement="band" if size.aspect < 2 else "type")
    return checked(compose(plan, brief.genre, size, 0, packing), counter, notes)._replace(name=plan.arrangement)


def _picture_shares(plan: Plan, brief: Brief) -> tuple[float, ...]:
    """Lists and tables are what such a design is for, so its picture starts smaller."""
    if not plan.picture or plan.arrangement == "type":
        return ()
    blocks = [passage for passage in plan.passages if not isinstance(passage, Line)]
    if any(isinstance(block, Points) and block.pictures for block in blocks):
        return PICTURE_SHARES[3:]
    return PICTURE_SHARES[(1 + brief.genre.has_points) * bool(blocks) :]


def _body_sizes(arrangement: Arrangement) -> Iterator[float]:
    for placed in arrangement.items:
        if placed.label == "text" and placed.resolved_style.role != "small":
            yield placed.setting.font_size if placed.setting else 0
