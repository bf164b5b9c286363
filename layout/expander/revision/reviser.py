"""Revises a layout by an instruction, or with none makes its captions richer."""

from ...arrange.blocks import arrange
from ...arrange.formats import reformat
from ...document import Document, Item
from ...errors import truncate_text
from ...preflight import TokenCounter
from ...styles import join_sentences
from ..brief.canvas import choose_canvas
from ..brief.description import capitalised
from ..brief.facts import FACT
from ..brief.hints import colors_named
from ..brief.wording import role_named
from ..draft import ExpansionDraft
from ..llm.session import LlmSession
from .edits import Editing
from .orders import ADD
from .recolor import pages_for, set_ink, set_page, set_text_color
from .restyling import WORDS_WANTED, Restyling
from .source import Existing
from .targets import named_spans


def revise(existing: Existing, counter: TokenCounter, talk: LlmSession | None, may_write: bool) -> ExpansionDraft:
    document = existing.document.model_copy(deep=True)
    editing = Editing(document, existing.instruction)
    notes = [*existing.repairs, *editing.notes]
    wishes = []
    for wish in editing.wishes:
        size = document.size if ADD.search(wish) else choose_canvas(wish, document.size, 0, 0).size
        if size != document.size:
            document = reformat(document, *size)
            notes.append(f"Rearranged for {size}.")
        elif FACT.search(wish):
            notes.append(f'Not done: "{wish}". Quote the words: change "old" to "new", or add "new".')
        elif not _grant_colors(document, wish, notes):
            wishes.append(wish)
    copy = [placed.text for placed in arrange(document).items if placed.text]
    outcome = ExpansionDraft(document, "revision", copy, notes=notes)
    if talk and (wishes or not existing.instruction):
        return Restyling(outcome, wishes, may_write, existing.instruction, counter).ask(talk)
    if not existing.instruction:
        _describe_by_size(document)
        notes.append("With no language model, only the size of the lettering was added to the captions.")
    for wish in wishes:
        if pages := pages_for(document, wish):
            set_page(document, pages[0])
            notes.append(f"The background is now {pages[0]}.")
        elif ADD.search(wish) and WORDS_WANTED.search(wish):
            notes.append(f'Not done: "{wish}". Quote the words to add, or choose a writer with a language model.')
        else:
            document.summary.caption = join_sentences(document.summary.caption, f"{capitalised(wish)}.")
            notes.append(f'Added "{wish}" to the description of the picture.')
    return outcome


def _grant_colors(document: Document, wish: str, notes: list[str]) -> bool:
    """ "A navy background" and "make the title red" need no model."""
    named = colors_named(wish)
    if len(named) == 1 and role_named(wish):
        items = [p.source for p, *_ in named_spans(arrange(document), wish, False) if isinstance(p.source, Item)]
        for item in items:
            set_ink(item, named[0][0])
            notes.append(f'"{truncate_text(item.text or "")}" is now {named[0][0]}.')
        return bool(items)
    for color, use in sorted(named, key=lambda pair: pair[1] != "paper"):
        if use:
            (set_page if use == "paper" else set_text_color)(document, color)
            notes.append(f"The {'background' if use == 'paper' else 'text'} is now {color}.")
    return bool(named) and all(use for _, use in named)


def _describe_by_size(document: Document) -> None:
    """Gives each loose text the role that its size suggests, which the compiler turns into caption words."""
    texts = [(p.source, p.setting.font_size) for p in arrange(document).items if p.setting and p.source.bbox]
    largest = max((size for _, size in texts), default=0)
    for item, size in texts:
        if isinstance(item, Item) and not (item.role or item.style or document.styles):
            item.role = (
                "title" if size == largest else "subtitle" if size > largest / 2 else "small" if size < 30 else "body"
            )
