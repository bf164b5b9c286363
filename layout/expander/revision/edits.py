"""Changes to copy. Only code makes them, and only where the instruction names the words."""

import re

from ...arrange.arrangement import PositionedItem
from ...arrange.blocks import arrange
from ...document import Document, Group, Item, Table, walk_entries
from ...errors import LayoutError, truncate_text
from ...text.metrics import has_cjk
from ...text.placeholders import MASK_CHARACTER
from ...text.prices import is_price
from ..brief.description import capitalised
from ..brief.facts import FACT
from ..brief.hints import colors_named, hinted_line, place_named
from ..brief.passages import Line
from ..brief.price_lines import priced_cells, widened
from ..brief.quotes import MARK, Quoted
from ..brief.wording import LOOK, role_named
from .orders import ADD, ADD_LEAD, MOVE, REMOVE, RESIZE, old_and_new, split_orders
from .room import free_box, text_sizes
from .targets import Span, fact_named, named_spans, price_beside

GROWTH = 1.25
_A_THING = re.compile("an? |some |一")


class Editing:
    """Carries out what it can of an instruction, in place. `wishes` are the clauses that are about looks."""

    def __init__(self, document: Document, instruction: str) -> None:
        self.document, self.quoted = document, Quoted(instruction)
        self.notes: list[str] = []
        self.wishes: list[str] = []
        self.is_adding = False  # in `add "A", "B"`
        for order in split_orders(self.quoted.masked):
            self._carry_out(order)

    def _carry_out(self, order: str) -> None:
        was_adding, self.is_adding = self.is_adding, False
        change = old_and_new(order)
        if change and self._swap_picture(*change):
            return
        if change and self._is_copy(*change):
            self._replace(*change)
        elif match := REMOVE.fullmatch(order):
            for phrase in re.split(" and |和", match[match.lastgroup or 0]):
                self._remove(phrase)
        elif (match := RESIZE.fullmatch(order)) and self._spans(match["old"].removeprefix("把")):
            self._resize(match["old"].removeprefix("把"), 1 / GROWTH if re.search("small|小", match["way"]) else GROWTH)
        elif MOVE.search(order):
            self.notes.append(f'Not done: "{self.quoted.as_typed(order)}". Move boxes in the layout editor.')
        elif not ((ADD.search(order) or was_adding) and self._add(order)) and order:
            self.wishes.append(self.quoted.as_typed(order))

    def _is_copy(self, old: str, new: str) -> bool:
        """ "Change the title to red" is about looks, and "change the title to Red Sky" is not."""
        if MARK.search(new):
            return True
        names_colors = sum(len(color.split()) for color, _ in colors_named(new)) >= len(new.split())
        is_text = any(placed.text for placed, *_ in self._spans(old)) or bool(MARK.search(old))
        return is_text and not names_colors and not LOOK.search(new) and not re.match("an? ", new)

    def _spans(self, phrase: str) -> list[Span]:
        mark = MARK.search(phrase)
        if mark and not fact_named(phrase):
            return named_spans(arrange(self.document), self.quoted.quote(mark[0]).inner, True)
        return named_spans(arrange(self.document), self.quoted.unquoted(phrase), bool(MASK_CHARACTER.fullmatch(phrase)))

    def _named(self, phrase: str, new_words: str = "") -> list[Span]:
        spans, name = self._spans(phrase), self.quoted.unquoted(phrase).strip()
        if new_words and not MARK.search(phrase):
            # Of a title and its translation, the one in the new words' script is meant.
            spans = [span for span in spans if has_cjk(span.placed.text or "") == has_cjk(new_words)] or spans
        if not spans and (mark := MARK.search(phrase)):
            name = self.quoted.quote(mark[0]).inner
            raise LayoutError(f'The layout has no "{truncate_text(name)}". Quote the words as they stand in it.')
        if len(spans) > 1 and not MARK.search(phrase):
            options = ", ".join(f'"{placed.name}"' for placed, *_ in spans[:4])
            raise LayoutError(f'"{truncate_text(name)}" could be any of {options}. Quote the words that you mean.')
        return spans

    def _replace(self, old: str, new: str) -> None:
        mark = MARK.search(new)
        words = (
            self.quoted.quote(mark[0]).inner if mark and not new[: mark.start()].strip() else self.quoted.unquoted(new)
        )
        spans = [span for span in self._named(old, "" if is_price(words) else words) if span.placed.text]
        if len(spans) == 1 and is_price(words) and not role_named(old):
            placed, start, end = spans[0]
            if not re.search(r"\d", (placed.text or "")[start:end]):  # "mocha is now $6" is about its price
                spans = price_beside(arrange(self.document), placed)[:1] or spans
        if not spans:
            self._add_line(hinted_line(words, old))
        for placed, start, end in spans:
            text = placed.text or ""
            self._set_text(placed, text[:start] + words.strip() + text[end:])

    def _swap_picture(self, old: str, new: str) -> bool:
        pictures = [placed.source for placed, *_ in self._spans(old) if not placed.text]
        if len(pictures) != 1 or not _A_THING.match(new):
            return False
        new = self.quoted.as_typed(new)
        self._reword_summary(pictures[0].caption, new)
        self.notes.append(f'Changed the picture "{truncate_text(pictures[0].caption)}" to "{new}".')
        pictures[0].caption = f"{capitalised(new)}."
        return True

    def _reword_summary(self, caption: str, new: str) -> None:
        """A picture that the summary still spoke of would still be drawn."""
        spoken = (
            rf"(?i)(?P<lead>,? (?:with|showing|featuring) |，?(?:画面是|配)|){re.escape(caption.rstrip('.。') or '.')}"
        )
        self.document.summary.caption = re.sub(
            spoken, lambda found: new and found["lead"] + new, self.document.summary.caption
        )

    def _set_text(self, placed: PositionedItem, text: str) -> None:
        self.notes.append(f'Changed "{placed.text}" to "{text}".')
        if isinstance(placed.source, Table) and placed.cell:
            placed.source.rows[placed.cell[0]][placed.cell[1]] = text
        elif isinstance(placed.source, Item):
            # A caption that still quoted the old words would print them.
            for described in (placed.source, self.document.summary):
                described.caption = re.sub(
                    f"(?<=[\"“「《']){re.escape(placed.text or '')}(?=[\"”」》'])", lambda _: text, described.caption
                )
            placed.source.text = text

    def _remove(self, phrase: str) -> None:
        spans = self._named(phrase)
        if not spans:
            self.wishes.append(f"without {self.quoted.as_typed(phrase)}")
        for placed, start, end in reversed(spans):
            text, source = placed.text or "", placed.source
            rest = f"{text[:start].rstrip()} {text[end:].lstrip()}".strip(" ,，·|-–")
            if re.search(r"\w", rest) and not (isinstance(source, Table) and not MARK.search(phrase)):
                self._set_text(placed, rest)
                continue
            if isinstance(source, Table) and placed.cell:
                row, column = placed.cell
                if column:
                    source.rows[row][column] = ""
                else:
                    text = " ".join(source.rows.pop(row))
            else:
                groups = [entry.items for entry in walk_entries(self.document.items) if isinstance(entry, Group)]
                for entries in (self.document.items, *groups):
                    entries[:] = [entry for entry in entries if entry is not source]
            if not text:
                self._reword_summary(source.caption, "")
            self.notes.append(f'Removed "{text or placed.name}".')

    def _resize(self, phrase: str, factor: float) -> None:
        for placed, *_ in self._named(phrase):
            source, arrangement = placed.source, arrange(self.document)
            if source.bbox and isinstance(source, Item):
                box = placed.box.align_inner_box(placed.box.width * factor, placed.box.height * factor)
                box = box.intersect(self.document.size.box).round_edges()
                others = [other.box for other in arrangement.items if other.text and other.source is not source]
                if any(box.intersect(o).area > placed.box.intersect(o).area for o in others if placed.text):
                    self.notes.append(f'Not done: "{placed.name}" has no room to grow. Make room in the layout editor.')
                    continue
                source.bbox = box
            elif placed.text:
                source.size = round(min(max((placed.resolved_style.size or 1) * factor, 0.2), 8), 2)
            else:
                source.weight = round(min(max(source.weight * factor, 0.05), 20), 2)
            self.notes.append(f'Made "{placed.name}" {"larger" if factor > 1 else "smaller"}.')

    def _add(self, order: str) -> bool:
        """Whether the order held words to add."""
        rest = ADD_LEAD.sub("", order)
        rest = re.sub(r"(?i) (?:to the \w+|(?:at|in|on) the (?:top|bottom)[ a-z-]{0,40})$", "", rest)
        tables = [entry for entry in walk_entries(self.document.items) if isinstance(entry, Table) and entry.rows]
        if tables and (cells := priced_cells(self.quoted.unquoted(rest))):
            tables[-1].rows.append(widened(cells, max(map(len, tables[-1].rows))))
            self.notes.append(f'Added the row "{" ".join(cells)}".')
        elif MARK.search(order) and not FACT.search(rest):
            around = MARK.split(order)
            for at, mark in enumerate(MARK.findall(order)):
                self._add_line(hinted_line(self.quoted.quote(mark).inner, around[at], around[at + 1]))
        elif FACT.search(rest) or (MASK_CHARACTER.search(rest) and not _A_THING.match(rest)):
            edge, side = place_named(order)
            self._add_line(Line(self.quoted.unquoted(rest).strip(), edge=edge, side=side))
        elif named := re.match(
            r"(?:the|an?) (?:line|text|words?|slogan|tagline) (?:saying |that says )?([A-Z].*)", rest
        ):
            self._add_line(Line(self.quoted.as_typed(named[1])))
        elif kind := fact_named(order):
            self.notes.append(f"Not done: no {kind} was given, and none is made up. Write it in the instruction.")
        else:
            return False
        self.is_adding = True
        return True

    def _add_line(self, line: Line) -> None:
        add_line(self.document, line)
        self.notes.append(f'Added "{line.text}".')


def add_line(document: Document, line: Line) -> None:
    arrangement = arrange(document)
    box = free_box(arrangement, text_sizes(line.text, arrangement), line.edge, line.side)
    if box is None:
        raise LayoutError(f'There is no free room for "{truncate_text(line.text)}". Make some in the layout editor.')
    document.items.append(Item(label="text", text=line.text, role=line.role or "body", color=line.color, bbox=box))
