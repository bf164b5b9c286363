"""Formats a proof as a JSON report and as text."""

from typing import Any

from ..errors import truncate_text
from ..geometry import Box
from .verdicts import Difference, ItemResult, Proof


def proof_report(proof: Proof) -> dict[str, Any]:
    """Return the JSON report. Boxes are in the image's pixels, and items are numbered as in the prompt."""
    return {
        "passed": proof.passed,
        "size": list(proof.size),
        "coverage": round(proof.coverage, 4),
        "counts": proof.counts,
        "items": [
            {
                "number": item.expected.index + 1,
                "id": item.expected.positioned_item.source.id,
                "wanted": item.expected.positioned_item.text,
                "read": item.actual_text,
                "verdict": item.verdict,
                "reason": _format_reason(item),
                "box": _round_box(item.expected.box),
                "found": item.actual_box and _round_box(item.actual_box),
                "differences": [
                    {"wanted": difference.expected, "read": difference.actual, "box": _round_box(difference.box)}
                    for difference in item.differences
                ],
            }
            for item in proof.items
        ],
        "stray": [
            {"read": line.raw_text, "found": _round_box(line.box), "sure": is_sure} for line, is_sure in proof.strays
        ],
    }


def proof_in_words(proof: Proof) -> str:
    """Return a headline with the verdict counts and the coverage, followed by the findings."""
    counts = ", ".join(f"{count} {verdict}" for verdict, count in proof.counts.items() if count) or "No text to check"
    return "\n".join([f"{counts}. {proof.coverage:.1%} of the characters were found.", *format_findings(proof)])


def format_findings(proof: Proof) -> list[str]:
    """Return one line for each item whose verdict is not "right", errors first, then one for each stray line."""
    items = sorted((item for item in proof.items if item.verdict != "right"), key=lambda item: not item.needs_repair)
    strays = [
        f'{"Stray" if is_sure else "Perhaps stray"}: "{truncate_text(line.raw_text, 60)}"'
        for line, is_sure in proof.strays
    ]
    return [*map(describe, items), *strays]


def describe(item: ItemResult) -> str:
    """Return one sentence with the item's number, name, verdict and reason."""
    name, reason = item.expected.positioned_item.name, _format_reason(item)
    return f'{item.expected.index + 1}. "{name}" is {item.verdict}{": " if reason else ""}{reason}.'


def _format_reason(item: ItemResult) -> str:
    if item.has_sparse_edits:
        parts = [_format_edit(item, edit) for edit in item.edits]
    else:
        parts = [f'it reads "{truncate_text(item.actual_text, 80)}"'] if item.edits else []
    return "; ".join([*parts, item.reason] if item.reason else parts)


def _format_edit(item: ItemResult, edit: Difference) -> str:
    context = truncate_text(item.block[edit.line_index].raw_text, 80)
    if edit.expected and edit.actual:
        return f'{edit.actual} for {edit.expected} in "{context}"'
    return f'an extra {edit.actual} in "{context}"' if edit.actual else f'no {edit.expected} in "{context}"'


def _round_box(box: Box) -> list[int]:
    return [round(edge) for edge in box]
