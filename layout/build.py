"""Builds the arrangement, the prompt and the preflight report of a document."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .arrange.arrangement import Arrangement
from .arrange.blocks import arrange
from .compile import compile_prompt
from .document import Document
from .errors import LayoutError
from .geometry import compute_sampled_size
from .preflight import PreflightResult, TokenCounter, WorkflowContext, find_incomplete_items, run_preflight


def create_preflight_report(
    arrangement: Arrangement, preflight_result: PreflightResult, repairs: Sequence[str] = ()
) -> dict[str, Any]:
    def serialize_item(index: int) -> dict[str, Any]:
        item = arrangement.items[index]
        return {"number": index + 1, "id": item.source.id, "name": item.name}

    return {
        "size": list(arrangement.document.size),
        "sampled_size": list(compute_sampled_size(arrangement.document.size)),
        "item_count": len(arrangement.items),
        "tokens": preflight_result.token_count,
        "token_limit": preflight_result.token_limit,
        "costliest": [
            serialize_item(index) | {"tokens": preflight_result.item_token_counts[index]}
            for index in preflight_result.costliest_indices
        ],
        "findings": [
            {
                "code": finding.code,
                "severity": finding.severity,
                "message": finding.message,
                "items": [serialize_item(index) for index in finding.items],
            }
            for finding in preflight_result.findings
        ],
        "repairs": list(repairs),
    }


class _BuildTuple(NamedTuple):
    arrangement: Arrangement
    prompt: str
    report: dict[str, Any]


class BuildResult(_BuildTuple):
    """Unpacks as (arrangement, prompt, report). As in `os.stat_result`, newer fields are accessible by name only."""

    flagged_indices: frozenset[int] = frozenset()  # of the items that any finding refers to


def build(
    document: Document, counter: TokenCounter, repairs: list[str] | None = None, context: WorkflowContext | None = None
) -> BuildResult:
    """Arrange, compile and preflight `document`. Raise LayoutError for incomplete items, and report other findings."""
    arrangement = arrange_complete_layout(document)
    preflight_result = run_preflight(arrangement, counter, context)
    report = create_preflight_report(arrangement, preflight_result, repairs or ())
    result = BuildResult(arrangement, compile_prompt(arrangement), report)
    result.flagged_indices = frozenset(index for finding in preflight_result.findings for index in finding.items)
    return result


def arrange_complete_layout(document: Document) -> Arrangement:
    arrangement = arrange(document)
    if messages := [finding.message for finding in find_incomplete_items(arrangement)]:
        remainder = [f"And {len(messages) - 5} more."] if len(messages) > 5 else []
        raise LayoutError("\n".join(messages[:5] + remainder))
    return arrangement
