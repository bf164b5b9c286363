"""The result of designing or revising a layout, before its preflight."""

from dataclasses import dataclass, field

from ..document import Document
from .brief.passages import Passage
from .output_filter import RejectedText


@dataclass
class ExpansionDraft:
    document: Document
    kind: str  # the genre, "scene" or "revision"
    required_texts: list[str]  # the user's texts, all of which `document` must contain
    arrangement: str | None = None
    generated_texts: list[str] = field(default_factory=list)
    rejected_texts: list[RejectedText] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    text_blocks: list[Passage] = field(default_factory=list)  # the grouping and roles of the texts in a new design
