"""Reads the benchmark's requests, and evaluates layouts without using the expander's own checks."""

import re
from collections import Counter
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.compile import compile_prompt
from comfyui_moss_press.layout.document import Document
from comfyui_moss_press.layout.preflight import TokenCounter

REQUESTS_PATH = Path(__file__).with_name("expander_requests.txt")


class Case(NamedTuple):
    request: str
    expected_texts: list[str]


class Evaluation(NamedTuple):
    valid: bool = False
    verbatim: bool = False
    apart: bool = False
    within_limit: bool = False


def parse_case(marked: str) -> Case:
    return Case(re.sub("[⟦⟧]", "", marked).strip(), re.findall("⟦(.*?)⟧", marked, re.DOTALL))


def read_cases(path: Path = REQUESTS_PATH) -> list[Case]:
    return [parse_case(marked) for marked in path.read_text("utf-8").split("\n===\n")[1:]]


def evaluate_case(document: Document, case: Case, counter: TokenCounter) -> Evaluation:
    """Expected text must be in the items' `text`, or in the summary if `document` has no items."""
    arrangement = arrange(document)
    texts = [item for item in arrangement.items if item.text]
    actual_text = "\n".join(item.text or "" for item in texts) if arrangement.items else document.summary.caption
    return Evaluation(
        valid=all(item.box.area and not item.box.compute_overhang(document.size.box) for item in arrangement.items),
        verbatim=all(actual_text.count(text) >= count for text, count in Counter(case.expected_texts).items()),
        apart=not any(first.box.intersect(second.box).area for first, second in combinations(texts, 2)),
        within_limit=counter.count_prompt(compile_prompt(arrangement)) <= counter.limit,
    )
