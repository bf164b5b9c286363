"""The record of an output image. It is stored as a chunk of that PNG, so a crash cannot separate the two.

Users' files contain these records, so a key may be added but never renamed or given a new meaning.
The PNGs are delivered to clients, so file and table names are stored only as digests.
"""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from PIL import Image
from pydantic import BaseModel, model_validator

from ..arrange.arrangement import Arrangement
from ..compile import compile_prompt
from ..files import FileVersion, FindFile, get_file_version
from .file_names import create_file_key

RECORD_CHUNK = "moss_press_run"

Outcome = Literal["failed", "unsure", "passed", "printed"]  # "printed" means not proofread


class Record(BaseModel):
    version: Literal[1, 2] = 2  # only version 2 is written
    file_digest: str  # the default file name contains the table's name
    table_digest: str
    content: str  # the result of compute_content_digest
    recipe: str  # digest of the models and sampler settings
    pixels: str  # the result of compute_pixel_digest
    outcome: Outcome
    seed: int
    tries: int = 1  # count of executions that have sampled the image
    wrong: int = 0  # count of wrong characters
    coverage: float | None = None
    repainted: int = 0  # count of repainted items
    details: tuple[str, ...] = ()  # the proof's findings, which quote only text that is in the image
    has_workflow: bool = False  # whether the PNG also holds the workflow

    @model_validator(mode="before")
    @classmethod
    def _convert_version_1(cls, data: Any) -> Any:
        """Version 1 stored `file` and `table` as plain text."""
        if isinstance(data, dict) and data.get("version") == 1:
            return data | {
                "file_digest": compute_name_digest(str(data.get("file"))),
                "table_digest": compute_digest(data.get("table")),
            }
        return data

    @property
    def has_private_metadata(self) -> bool:
        return self.version == 1 or self.has_workflow


def compute_digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def compute_name_digest(file: str) -> str:
    """Identify the name `file`, relative to the output directory."""
    return compute_digest(create_file_key(file))


def derive_seed(*values: Any) -> int:
    """Return a 32-bit seed, which a spreadsheet displays without rounding."""
    return int(compute_digest(*values)[:8], 16)


def compute_pixel_digest(image: Image.Image) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()[:24]


def compute_content_digest(arrangement: Arrangement, seed: int, find_file: FindFile) -> str:
    """Hash everything that affects the pixels. Ids, locks, unused styles and files' names and dates are excluded."""
    exact_entries = []
    for positioned_item in arrangement.items:
        if item := positioned_item.exact:
            file_name = {"image": item.file, "type": item.font_file}.get(item.exact or "")
            style = positioned_item.resolved_style
            appearance = positioned_item.caption if item.exact == "type" else None, style.color, style.align
            path = find_file(file_name) if file_name else None
            file_digest = _compute_file_digest(path, get_file_version(path)) if path else file_name
            exact_entries.append(
                [item.exact, positioned_item.box, positioned_item.text, item.data, item.fit, appearance, file_digest]
            )
    return compute_digest(compile_prompt(arrangement), arrangement.document.size, exact_entries, seed)


@lru_cache(maxsize=256)
def _compute_file_digest(path: Path, _version: FileVersion) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
