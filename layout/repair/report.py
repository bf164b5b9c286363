"""Formats a repair as a JSON report and as text."""

from typing import Any, Literal, NamedTuple

from ..arrange.arrangement import Arrangement
from ..geometry import Box
from ..proof.report import proof_in_words, proof_report
from ..proof.verdicts import Verdict
from .mending import RepairResult

Outcome = Literal["repainted", "typeset", "cleared", "unchanged"]
_OUTCOME_PHRASES: dict[Outcome, str] = {
    "repainted": "was repainted",
    "typeset": "was cleared and set in a real font",
    "cleared": "was cleared",
    "unchanged": "was left as it was, since no attempt was better",
}


class _RepairEntry(NamedTuple):
    number: int | None  # of the item, from 1; None for stray text and vacated areas
    name: str
    outcome: Outcome
    attempt_count: int
    areas: list[Box]
    old_verdict: Verdict | None = None
    new_verdict: Verdict | None = None


def create_repair_report(result: RepairResult, arrangement: Arrangement) -> dict[str, Any]:
    """Return the report of the final proof, with the keys "repairs", "sampled_pixels" and "notes" added."""
    repairs = [
        {
            "number": entry.number,
            "name": entry.name,
            "outcome": entry.outcome,
            "attempts": entry.attempt_count,
            "before": entry.old_verdict,
            "after": entry.new_verdict,
            "regions": [list(bounds) for bounds in dict.fromkeys(area.to_pixel_bounds() for area in entry.areas)],
        }
        for entry in _create_entries(result, arrangement)
    ]
    details = {"repairs": repairs, "sampled_pixels": result.sampled_pixel_count, "notes": result.notes}
    return proof_report(result.proof) | details


def format_repair_report(result: RepairResult, arrangement: Arrangement) -> str:
    lines = []
    for entry in _create_entries(result, arrangement):
        name = f'{entry.number}. "{entry.name}"' if entry.number else entry.name
        attempts = f"{entry.attempt_count} attempt{'s' * (entry.attempt_count != 1)}"
        lines.append(f"{name} {_OUTCOME_PHRASES[entry.outcome]} ({attempts}).")
    proof_lines = ["", proof_in_words(result.proof)] if result.is_proofread else []
    return "\n".join([*(lines or ["Nothing was repainted."]), *result.notes, *proof_lines])


def _create_entries(result: RepairResult, arrangement: Arrangement) -> list[_RepairEntry]:
    """Return one entry for each attempted item, in order, then one for stray text and one for vacated areas."""
    old_verdicts = {item.expected.index: item.verdict for item in result.initial_proof.items}
    new_verdicts = {item.expected.index: item.verdict for item in result.proof.items}
    regions = [region for region in result.accepted_regions if not result.is_edit_region(region)]
    plan, entries = result.edit_plan, []
    for index in dict.fromkeys([*result.attempt_counts, *(region.index for region in regions)]):
        areas = [area for region in regions if region.index == index for area in region.areas]
        areas += plan.item_areas.get(index, []) if plan and index is not None else []
        outcome: Outcome = "repainted" if areas else "unchanged"
        if index in result.typeset_indices:
            outcome = "cleared" if index is None else "typeset"
        attempt_count = result.attempt_counts[index]
        if index is None:
            entries.append(_RepairEntry(None, "Stray text", outcome, attempt_count, areas))
        else:
            name, verdicts = arrangement.items[index].name, (old_verdicts.get(index), new_verdicts.get(index))
            entries.append(_RepairEntry(index + 1, name, outcome, attempt_count, areas, *verdicts))
    if plan and plan.vacated_areas:
        entries.append(_RepairEntry(None, "What was moved or removed", "cleared", 1, plan.vacated_areas))
    return sorted(entries, key=lambda entry: entry.number or len(arrangement.items) + 1)
