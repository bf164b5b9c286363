"""A plan with no language model: a theme by the request's words, and an arrangement by the amount of copy."""

import json
import random
import re
from functools import cache
from pathlib import Path

from ...text.metrics import measure_text_width
from ..brief.brief import Brief
from ..brief.languages import paired
from ..brief.passages import Line, Passage, Rows
from ..brief.wording import either
from .hierarchy import title_index, with_roles
from .palette import Palette, legible, lightness
from .plan import ANY_PICTURE, Plan

FEW_EMS, MANY_EMS = 90, 330  # of copy: little enough to lie on a picture, and too much to share the page with one


@cache
def _themes() -> list[dict[str, str]]:
    themes: list[dict[str, str]] = json.loads(Path(__file__).with_name("themes.json").read_bytes())
    return themes


def arrangements_for(brief: Brief, seed: int) -> list[str]:
    """The genre's arrangements that suit this canvas and this much copy. Each seed puts the next one first."""
    ems, aspect = sum(map(measure_text_width, brief.texts)), brief.canvas.size.aspect
    has_blocks = any(not isinstance(passage, Line) for passage in brief.passages)
    has_places = any(isinstance(line, Line) and (line.edge or line.side) for line in brief.passages)
    unsuitable = set()
    if aspect < 0.95 or has_places:
        unsuitable |= {"picture_left", "picture_right"}
    if aspect > 1.3 or has_places:
        unsuitable |= {"picture_top", "picture_bottom"}
    if aspect > 1.3 and not has_places:
        unsuitable |= {"classic"}
    if ems > FEW_EMS / 2 or has_blocks:
        unsuitable |= {"backdrop"}
    if ems > MANY_EMS or has_places:
        unsuitable |= {"panel"}
    if not brief.wants_picture:
        unsuitable |= set(brief.genre.arrangements.split()) - {"type", "framed", "band"}
    suitable = [name for name in brief.genre.arrangements.split() if name not in unsuitable]
    if ems > FEW_EMS and len(suitable) < 3 and "band" not in suitable and brief.genre.name in ("poster", "design"):
        suitable.append("band")
    suitable = suitable or ["classic" if brief.wants_picture and aspect < 2 else "type"]
    first = (random.Random(brief.request).randrange(len(suitable)) + seed) % len(suitable)
    return suitable[first:] + suitable[:first]


def titled(brief: Brief, passages: list[Passage]) -> list[Passage]:
    """A design whose copy has no title takes its subject for one, in the user's own words."""
    lacks_title = title_index(passages) is None and not (passages and brief.genre.name == "comic")
    if not (brief.subject and lacks_title):
        return passages
    return [*paired([Line(brief.subject, "title", is_quoted=True)], brief.request), *passages]


def plan_by_rules(brief: Brief, seed: int, arrangement: str) -> Plan:
    chance = random.Random(f"{seed} {brief.request}")
    theme = _theme(brief, seed, chance)
    has_table = any(isinstance(passage, Rows) for passage in brief.passages)
    is_centred = arrangement in ("framed", "panel", "backdrop") or has_table or brief.genre.name in ("sign", "logo")
    return Plan(
        summary=brief.description or f"A {brief.genre.name}.",
        picture=(brief.picture or ANY_PICTURE) if brief.wants_picture else "",
        palette=legible(Palette(theme["page"], theme["text"], theme["accent"]), brief.colors),
        lettering=theme["lettering"],
        arrangement=arrangement,
        align="center" if is_centred or chance.random() < 0.4 else "left",
        passages=with_roles(titled(brief, brief.passages)),
    )


def _theme(brief: Brief, seed: int, chance: random.Random) -> dict[str, str]:
    """Seed 0 takes the theme that the words suggest. Others wander further from it."""
    words = re.sub("海报|水墨|水彩", " ", f"{brief.description} {brief.description} {' '.join(brief.texts[:3])[:200]}")
    wants_dark = re.search(either("dark|night", "深色|暗色|暗黑"), brief.description, re.IGNORECASE)
    wants_light = re.search(either("light|bright|pastel", "浅色|明亮"), brief.description, re.IGNORECASE)

    def score(theme: dict[str, str]) -> float:
        matches = len(re.findall(rf"(?<![a-z])(?:{theme['moods']})|(?=[^\0-\x7f])(?:{theme['moods']})", words, re.I))
        is_dark = lightness(theme["page"]) < 0.4
        wished = 4 * bool(wants_dark if is_dark else wants_light)
        return min(matches, 3) / 2 + wished + chance.random() * (2.2 if seed else 0.4)

    return max(_themes(), key=score)
