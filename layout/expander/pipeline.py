"""The expander's entry point: parses a request, designs or revises a layout, and validates the result."""

from collections import Counter
from dataclasses import dataclass

from ..arrange.arrangement import Arrangement
from ..build import arrange_complete_layout
from ..document import Document, assign_unique_ids
from ..errors import LayoutError, truncate_text
from ..geometry import compute_sampled_size
from ..preflight import PreflightResult, TokenCounter, run_preflight
from .brief.brief import read_brief
from .design.designer import design
from .draft import ExpansionDraft
from .llm import LlmBackend
from .llm.session import LlmSession
from .revision.reviser import revise
from .revision.source import layout_and_instruction

MAX_ALTERNATIVES, MAX_RETRIES = 16, 5


@dataclass(frozen=True)
class ExpansionOptions:
    width: int = 0
    height: int = 0
    may_write: bool = True  # whether the LLM may add text: the node's `copy` input is "complete"
    seed: int = 0
    alternatives: int = 1
    own_boxes: bool = False  # whether the LLM proposes the boxes: the node's `boxes` input is "model"
    retries: int = 2


@dataclass(frozen=True)
class Expansion:
    """A draft that contains all its required texts and has no preflight errors."""

    draft: ExpansionDraft
    arrangement: Arrangement
    preflight_result: PreflightResult
    seed: int
    call_count: int  # of LLM requests
    generated_token_count: int

    @property
    def document(self) -> Document:
        return self.draft.document


def expand_request(
    request: str,
    counter: TokenCounter,
    llm_backend: LlmBackend | None = None,
    options: ExpansionOptions | None = None,
    layout: str = "",
) -> list[Expansion]:
    """Return one expansion for each alternative, on consecutive seeds. Without `llm_backend`, rules plan the design."""
    options = options or ExpansionOptions()
    if not (1 <= options.alternatives <= MAX_ALTERNATIVES and 0 <= options.retries <= MAX_RETRIES):
        raise LayoutError(f"`alternatives` must be 1 to {MAX_ALTERNATIVES}, and `retries` 0 to {MAX_RETRIES}.")
    if not (request.strip() or layout.strip()):
        raise LayoutError('The request is empty. Describe the design and quote its text: a jazz poster, "Blue Hour".')
    revision_source = layout_and_instruction(request, layout, options.width, options.height)
    source = revision_source or read_brief(request, options.width, options.height, options.may_write)
    expansions: list[Expansion] = []
    for seed in range(options.seed, options.seed + options.alternatives):
        llm_session = LlmSession(llm_backend, seed, options.retries) if llm_backend else None
        if isinstance(source, tuple):
            draft = revise(source, counter, llm_session, options.may_write)
        else:
            draft = design(source, counter, seed, llm_session, options.own_boxes)
            draft.document, draft.notes = assign_unique_ids(draft.document), [*source.canvas.notes, *draft.notes]
        expansions.append(_validate_draft(draft, counter, llm_session, seed))
    return expansions


def _validate_draft(
    draft: ExpansionDraft, counter: TokenCounter, llm_session: LlmSession | None, seed: int
) -> Expansion:
    arrangement = arrange_complete_layout(draft.document)
    preflight_result = run_preflight(arrangement, counter)
    for finding in preflight_result.findings:
        if finding.severity == "error":
            raise LayoutError(f"The text does not fit one image, and none was cut. Split it up. {finding.message}")
    if missing_texts := find_missing_texts(draft.required_texts, arrangement):
        raise LayoutError(
            f'"{truncate_text(missing_texts[0])}" is missing from the layout. Please report this request as a bug.'
        )
    size = draft.document.size
    if (sampled_size := compute_sampled_size(size)) != size:
        draft.notes = [f"{size} is not a multiple of 16, so it is sampled at {sampled_size}.", *draft.notes]
    call_count, token_count = (llm_session.call_count, llm_session.token_count) if llm_session else (0, 0)
    return Expansion(draft, arrangement, preflight_result, seed, call_count, token_count)


def find_missing_texts(required_texts: list[str], arrangement: Arrangement) -> list[str]:
    """Return the texts that occur verbatim in `arrangement` fewer times than in `required_texts`."""
    item_texts = [item.text for item in arrangement.items if item.text]
    printed_text = "\n".join(item_texts) if arrangement.items else arrangement.document.summary.caption
    return [text for text, count in Counter(required_texts).items() if printed_text.count(text) < count]
