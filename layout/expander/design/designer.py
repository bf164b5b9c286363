"""Makes one design for a brief, by rules or with a model."""

from dataclasses import replace
from typing import Any

from ...document import Document, Summary
from ...errors import LayoutError, truncate_text
from ...preflight import TokenCounter
from ...styles import join_sentences
from ..brief.brief import Brief
from ..brief.genres import SCENE
from ..brief.passages import Line, Points, texts_of
from ..brief.wording import TWO_LANGUAGES
from ..draft import ExpansionDraft
from ..llm.prompts import create_messages
from ..llm.schema import create_object_schema, create_string_schema
from ..llm.session import LlmSession
from ..output_filter import OutputFilter
from .by_model import MAX_DESCRIPTION_SHOWN, Planning
from .fit import Fitted, checked, fit
from .own_boxes import compose_own
from .plan import Plan
from .rules import arrangements_for, plan_by_rules

NO_COPY = "The request has no copy, so it is a prose caption. Put the words to print in quotation marks."
NO_PAIRS = 'No line was paired with a translation. Give both languages, quoted apart: "Open Day" / "开放日".'


def design(brief: Brief, counter: TokenCounter, seed: int, talk: LlmSession | None, own_boxes: bool) -> ExpansionDraft:
    _check_fits(brief, counter)
    may_write = bool(talk and brief.may_write)
    if brief.genre is SCENE or not (brief.passages or brief.subject or may_write):
        return _prose(brief, talk)
    arrangements = arrangements_for(brief, seed)
    plain = plan_by_rules(brief, seed, arrangements[0])
    if talk is None:
        return _outcome(brief, plain, fit(plain, brief, counter), OutputFilter("", []))
    # A model left to itself keeps to its favourite, so any seed but the first offers it only some.
    planning = Planning(brief, arrangements[: (len(arrangements) + 1) // 2 if seed else None], own_boxes, plain)

    def use(answer: dict[str, Any]) -> tuple[ExpansionDraft, list[str]]:
        screen = OutputFilter(brief.request, brief.texts, brief.description)
        plan = planning.plan(answer, screen)
        if not plan.passages:
            prose = replace(_prose(brief, None), rejected_texts=screen.rejected_texts)
            return prose, ['"title" must be a few plain words in the request\'s language.']
        fitted, faults = _fitted(plan, plain, brief, counter)
        return _outcome(brief, plan, fitted, screen), faults

    return talk.request_json(planning.question(), planning.schema, use)


def _check_fits(brief: Brief, counter: TokenCounter) -> None:
    """Refuses at once, before any model is asked, what no arrangement could hold."""
    tokens = counter.count_prompt("\n".join([brief.description, *brief.texts]))
    if tokens > counter.limit:
        raise LayoutError(
            f"The request's words alone are {tokens:,} tokens and the model reads {counter.limit:,}. "
            "Split it into several pictures; none was cut."
        )


def _fitted(plan: Plan, plain: Plan, brief: Brief, counter: TokenCounter) -> tuple[Fitted, list[str]]:
    """The best that can be made of the model's plan, and the findings that another plan could avoid."""
    faults, notes = [], []
    if plan.boxes:
        own = checked(compose_own(plan, brief.genre, brief.canvas.size), counter, ["Used the model's own boxes."])
        if not own.findings:
            return own, []
        faults = [finding.message for finding in own.findings]
        notes.append("The model's own boxes did not pass preflight, so its arrangement of blocks is used.")
    fitted = fit(plan, brief, counter)
    if misplaced := [finding for finding in fitted.findings if finding.code == "position_words"]:
        faults += [finding.message for finding in misplaced]
        notes.append("A caption of the model's contradicted its box, and was replaced.")
        fitted = fit(_with_plain_captions(plan, plain), brief, counter)
    if fitted.findings and plain.passages and fit(plain, brief, counter).badness < fitted.badness:
        faults += [finding.message for finding in fitted.findings]
    return fitted._replace(notes=notes + fitted.notes), faults


def _with_plain_captions(plan: Plan, plain: Plan) -> Plan:
    passages = [replace(one, pictures=()) if isinstance(one, Points) else one for one in plan.passages]
    return replace(plan, picture=plain.picture, passages=passages)


def _outcome(brief: Brief, plan: Plan, fitted: Fitted, screen: OutputFilter) -> ExpansionDraft:
    notes = list(fitted.notes)
    if len(texts_of(plan.passages)) > len(brief.texts) + len(screen.generated_texts):
        notes.append(f'No title was given, so "{brief.subject}" was taken from the request.')
    is_paired = any(isinstance(line, Line) and line.translation for line in plan.passages)
    if TWO_LANGUAGES.search(brief.description) and not is_paired:
        notes.append(NO_PAIRS)
    users = [passage for passage in plan.passages if set(passage.texts) <= set(brief.texts)]
    return ExpansionDraft(
        fitted.document,
        brief.genre.name,
        brief.texts,
        fitted.name,
        screen.generated_texts,
        screen.rejected_texts,
        notes,
        users,
    )


def _prose(brief: Brief, talk: LlmSession | None) -> ExpansionDraft:
    def outcome(addition: str, screen: OutputFilter) -> ExpansionDraft:
        caption = join_sentences(brief.description or brief.request.strip(), addition)
        for line in brief.texts:
            caption = caption if line in caption else join_sentences(caption, f'The lettering reads "{line}".')
        width, height = brief.canvas.size
        document = Document(width=width, height=height, summary=Summary(caption=caption))
        notes = [] if brief.genre is SCENE else [NO_COPY]
        return ExpansionDraft(document, SCENE.name, brief.texts, rejected_texts=screen.rejected_texts, notes=notes)

    def use(answer: dict[str, Any]) -> tuple[ExpansionDraft, list[str]]:
        screen = OutputFilter(brief.request, brief.texts)
        caption = screen.filter_caption(answer["caption"])
        faults = [] if caption else ["The caption must describe this request, and only what is seen."]
        return outcome(caption, screen), faults

    if talk is None:
        return outcome("", OutputFilter("", []))
    schema = create_object_schema({"caption": create_string_schema(360)})
    return talk.request_json(
        create_messages("scene", schema, {"description": truncate_text(brief.description, MAX_DESCRIPTION_SHOWN)}),
        schema,
        use,
    )
