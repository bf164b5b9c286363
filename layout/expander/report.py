"""An expansion's report as JSON, and as text for the node."""

from collections.abc import Sequence
from typing import Any

from ..build import create_preflight_report
from ..errors import truncate_text
from .brief.passages import Line, Passage, Points
from .draft import ExpansionDraft
from .pipeline import Expansion

MAX_LISTED_ENTRIES = 40


def create_report(expansion: Expansion, backend_name: str, backend_notes: Sequence[str] = ()) -> dict[str, Any]:
    draft = expansion.draft
    return {
        "writer": backend_name,
        "kind": draft.kind,
        "arrangement": draft.arrangement,
        "seed": expansion.seed,
        "description": draft.document.summary.caption,
        "copy": draft.required_texts,
        "passages": [{"copy": block.texts, "role": _get_role(block)} for block in draft.text_blocks],
        "written": draft.generated_texts,
        "dropped": [{"text": text, "reason": reason} for text, reason in draft.rejected_texts],
        "notes": [*backend_notes, *draft.notes],
        "calls": expansion.call_count,
        "generated_tokens": expansion.generated_token_count,
        **create_preflight_report(expansion.arrangement, expansion.preflight_result),
    }


def format_report(expansion: Expansion, backend_name: str, backend_notes: Sequence[str] = ()) -> str:
    draft, description = expansion.draft, expansion.document.summary.caption
    header_fields = [
        draft.kind,
        draft.arrangement,
        str(draft.document.size),
        f"{expansion.preflight_result.token_count:,} tokens",
        backend_name,
        f"seed {expansion.seed}",
    ]
    lines_by_heading = {
        "Your copy": _format_required_texts(draft),
        "Description, not printed": [truncate_text(description, 400)] if description else [],
        "Written by the model, so check it": draft.generated_texts,
        "Kept out": [f'"{truncate_text(text, 80)}": {reason}' for text, reason in draft.rejected_texts],
        "Notes": [*backend_notes, *draft.notes],
        "Preflight": [finding.message for finding in expansion.preflight_result.findings],
    }
    sections = ["\n".join([f"{heading}:", *lines]) for heading, lines in lines_by_heading.items() if lines]
    return "\n\n".join([" · ".join(filter(None, header_fields)), *sections])


def _get_role(text_block: Passage) -> str | None:
    if isinstance(text_block, Line):
        return text_block.role
    return "list" if isinstance(text_block, Points) else "table"


def _format_required_texts(draft: ExpansionDraft) -> list[str]:
    """Return one line for each text block, so that the user can verify its role and its translation pairs."""
    if draft.text_blocks:
        return _truncate_list([f"{_quote_texts(block.texts)} ({_get_role(block)})" for block in draft.text_blocks])
    return [_quote_texts(draft.required_texts)] if draft.required_texts else []


def _quote_texts(texts: list[str]) -> str:
    return ", ".join(_truncate_list([f'"{truncate_text(text, 60)}"' for text in texts]))


def _truncate_list(entries: list[str]) -> list[str]:
    omitted_count = len(entries) - MAX_LISTED_ENTRIES
    return [*entries[:MAX_LISTED_ENTRIES], f"and {omitted_count} more"] if omitted_count > 0 else entries
