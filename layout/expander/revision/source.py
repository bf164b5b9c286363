"""Finds the layout to revise: on its own input, or pasted into the request."""

import json
import re
from typing import NamedTuple

from ...arrange.formats import reformat
from ...document import Document
from ...errors import LayoutError
from ...reading.text import read_layout

MAX_INSTRUCTION = 4000

_LAYOUT_KEY = re.compile(r"""["']?\b(?:items|elements|bbox|summary|caption)["']?\s*:""")
_OPENING = re.compile(r"""(?:\[\s*){0,2}(?<!\{)\{\s*["']?\w{1,40}["']?\s*:""")
_FENCE = re.compile(r"```\w*")


class Existing(NamedTuple):
    document: Document
    instruction: str
    repairs: list[str]


def layout_and_instruction(request: str, layout: str, width: int, height: int) -> Existing | None:
    instruction = request
    if not layout.strip():
        opening = _OPENING.search(request)
        if not opening or not _LAYOUT_KEY.search(request, opening.start()):
            return None
        end = _end_of_json(request, opening.start())
        layout = request[opening.start() : end]
        instruction = _FENCE.sub("", f"{request[: opening.start()]}\n{request[end:]}")
    instruction = instruction.strip("\ufeff \n\r\t")
    if len(instruction) > MAX_INSTRUCTION:
        raise LayoutError(
            f"The instruction has {len(instruction):,} characters and the limit is {MAX_INSTRUCTION:,}. "
            "Revise in several steps."
        )
    document, repairs = read_layout(layout, width, height)
    return Existing(reformat(document, width, height), instruction, repairs)


def _end_of_json(text: str, start: int) -> int:
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        # The reader mends near-JSON, and refuses it if it is cut off.
        end = max(text.rfind("}"), text.rfind("]")) + 1
        return end if end > start and not _LAYOUT_KEY.search(text, end) else len(text)
