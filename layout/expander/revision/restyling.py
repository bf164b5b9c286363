"""The part of a revision that needs a model. It can change captions and colours, and add, but touch no copy."""

import json
from typing import Any

from ...arrange.blocks import arrange
from ...document import Document, Item, walk_entries
from ...errors import truncate_text
from ...preflight import TokenCounter
from ...styles import join_sentences
from ...text.placeholders import PLACEHOLDER
from ..brief.hints import colors_named
from ..brief.passages import Line
from ..brief.wording import words
from ..design.fit import checked
from ..design.palette import COLORS, ink_on
from ..draft import ExpansionDraft
from ..llm.prompts import create_messages
from ..llm.schema import create_array_schema, create_enum_schema, create_object_schema, create_string_schema
from ..llm.session import LlmSession
from ..output_filter import OutputFilter
from .edits import add_line
from .orders import ADD
from .recolor import page_color, pages_for, set_page, set_text_color
from .room import free_box

MOST_ITEMS = 24
KEEP = "keep"
WORDS_WANTED = words(
    "slogan|tag ?line|sub-?title|title|headline|line|text|caption|copy|sentence|call to action",
    "口号|标语|标题|文案|句|文字",
)
_ABOUT_COLOR = words(
    r"colou?r\w*|palette|warm\w*|cool\w*|cold\w*|vivid|muted|pastel|neon|contrast|style|mood|feel|more \w+",
    "色|暖|冷|风|更",
)


def _described(document: Document) -> dict[str, Item]:
    """Pictures first, since they gain most from words."""
    items = [entry for entry in walk_entries(document.items) if isinstance(entry, Item) and not entry.hidden]
    chosen = set(map(id, sorted(items, key=lambda item: item.label == "text")[:MOST_ITEMS]))
    return {f"e{number}": item for number, item in enumerate(items, 1) if id(item) in chosen}


def _rewritten(old: str, new: str) -> str:
    """A caption that a print run fills in is only added to."""
    return join_sentences(old, new) if PLACEHOLDER.search(old) else new


class Restyling:
    def __init__(
        self, start: ExpansionDraft, wishes: list[str], may_write: bool, instruction: str, counter: TokenCounter
    ):
        self.start, self.wishes, self.counter = start, "; ".join(wishes), counter
        self.known = f"{instruction}\n{start.document.to_json()}"
        self.findings = {(f.code, f.items) for f in checked(start.document, counter).findings}
        ids = list(_described(start.document))
        if not wishes:
            self.schema = create_object_schema(
                {
                    "look": create_string_schema(140),
                    "details": create_object_schema(dict.fromkeys(ids, create_string_schema(100))),
                }
            )
            return
        fields = {"summary": create_string_schema(300)}
        pages = pages_for(start.document, self.wishes)
        if pages or colors_named(self.wishes) or _ABOUT_COLOR.search(self.wishes):
            colors = create_enum_schema([KEEP, *COLORS])
            fields["colors"] = create_object_schema(
                {"page": create_enum_schema(pages) if pages else colors, "text": colors, "accent": colors}
            )
        if ids:
            fields["changes"] = create_array_schema(
                create_object_schema({"id": create_enum_schema(ids), "caption": create_string_schema(140)}),
                min(len(ids), 8),
            )
        additions = [bool(WORDS_WANTED.search(wish)) for wish in wishes if ADD.search(wish)]
        if any(additions) and may_write:
            fields["lines"] = create_array_schema(create_string_schema(80), sum(additions), 1)
        elif any(additions):
            start.notes.append('Not done: with copy "exact" no words are written. Quote the words to add.')
        if not all(additions):
            fields["pictures"] = create_array_schema(create_string_schema(100), additions.count(False))
        self.schema = create_object_schema(fields)

    def ask(self, talk: LlmSession) -> ExpansionDraft:
        document = self.start.document
        items = [
            f"{name}: {item.label} "
            f"{json.dumps(truncate_text(item.text, 50), ensure_ascii=False) + ' ' if item.text else ''}"
            f"({truncate_text(item.caption, 200) or 'no caption'})"
            for name, item in _described(document).items()
        ]
        summary = f"{truncate_text(document.summary.caption, 1000)} Page colour: {page_color(document) or 'not set'}."
        name = "revise" if self.wishes else "enrich"
        asked = create_messages(
            name,
            self.schema,
            {"summary": summary, "items": "\n".join(items), "wishes": truncate_text(self.wishes, 2000)},
        )
        return talk.request_json(asked, self.schema, self._use)

    def _use(self, answer: dict[str, Any]) -> tuple[ExpansionDraft, list[str]]:
        document = self.start.document.model_copy(deep=True)
        screen, notes = OutputFilter(self.known, self.start.required_texts), list(self.start.notes)
        items = _described(document)
        before = {name: item.caption for name, item in items.items()}
        if self.wishes:
            self._restyle(document, items, answer, screen, notes)
        else:
            document.summary.caption = join_sentences(document.summary.caption, screen.filter_caption(answer["look"]))
            for name, detail in answer["details"].items():
                items[name].caption = join_sentences(items[name].caption, screen.filter_caption(detail))
        fitted = checked(document, self.counter)
        faults = [finding for finding in fitted.findings if (finding.code, finding.items) not in self.findings]
        # A new caption that causes a finding is taken back, whether or not the next answer is better.
        blamed = {id(fitted.arrangement.items[index].source) for finding in faults for index in finding.items}
        is_too_long = any(finding.code == "too_many_tokens" for finding in faults)
        for name, item in items.items():
            if is_too_long or id(item) in blamed:
                item.caption = before[name]
        outcome = ExpansionDraft(
            document, "revision", self.start.required_texts, None, screen.generated_texts, screen.rejected_texts, notes
        )
        if document == self.start.document:
            notes.append("The model changed nothing.")
            return outcome, [*(finding.message for finding in faults), "Nothing was changed."]
        return outcome, [finding.message for finding in faults]

    def _restyle(
        self, document: Document, items: dict[str, Item], answer: dict[str, Any], screen: OutputFilter, notes: list[str]
    ) -> None:
        if summary := screen.filter_caption(answer["summary"]):
            # With no items the caption is all there is, and may hold copy.
            old = document.summary.caption
            document.summary.caption = _rewritten(old, summary) if items else join_sentences(old, summary)
            notes.append("Rewrote the description of the picture.")
        for change in answer.get("changes", ()):
            if caption := screen.filter_caption(change["caption"]):
                item = items[change["id"]]
                notes.append(f'Rewrote the caption of "{truncate_text(item.text or item.caption)}".')
                item.caption = _rewritten(item.caption, caption)
        colors = {use: color for use, color in answer.get("colors", {}).items() if color != KEEP}
        page = colors.get("page") or page_color(document) or "white"
        if "accent" in colors and "accent" in document.palette:
            document.palette["accent"] = ink_on(page, colors["accent"], document.palette["accent"])
        if "page" in colors:
            set_page(document, page)
            notes.append(f"The background is now {page}.")
        if "text" in colors:
            set_text_color(document, ink_on(page, colors["text"]))
        for line in filter(None, map(screen.filter_line, answer.get("lines", ()))):
            add_line(document, Line(line))
        for caption in filter(None, map(screen.filter_caption, answer.get("pictures", ()))):
            sides = [min(document.size) * share for share in (0.3, 0.2, 0.12)]
            if box := free_box(arrange(document), [(side, side) for side in sides]):
                document.items.append(Item(label="object", caption=caption, bbox=box))
            notes.append(f'Added a picture: "{caption}"' if box else f'Not done: there is no room for "{caption}"')
