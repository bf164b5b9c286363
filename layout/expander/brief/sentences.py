"""Lifts the copy out of a line that is addressed to the designer."""

import re

from ...text.metrics import has_cjk, measure_text_width
from ...text.placeholders import MASK_CHARACTER
from .canvas import without_size
from .clauses import COLONS, clauses
from .details import DESCRIPTION_RESUMES, detail_lead, end_of_detail, labels_detail, split_detail
from .facts import FACT, FACT_OF_KIND
from .genres import Genre, genre_named
from .hints import hinted_line, is_direction
from .passages import Line, Passage, Points
from .price_lines import priced_cells, priced_rows
from .quotations import attribution, is_only_placing, quoted_lines, with_evident_copy, with_translations
from .quotes import MARK, Quoted
from .wording import LIST_LEAD, ROLE_NAMES, SAYS, describes_look, either, words

_ENDS_SENTENCE = re.compile("[.。!！?？]")
_NAMED = re.compile(
    either(
        "titled|entitled|called|named|(?:sub)?title(?: is|(?= (?-i:[A-Z])))|headline(?: is)?|tagline(?: is)?",
        "[主副大]?标题[是为叫写]?|(?:店名|书名|品牌名|名字|题目|主题|口号)[是为叫]|名[叫为]",
    ),
    re.IGNORECASE,
)
_DISHES_FOLLOW = re.compile(r"^.*(?: with | including | featuring | selling |包括|包含|有)|^(?:and|plus) ")
_PICTURE_LEAD = words(
    "^(?:an?|with|some|showing|featuring|no|make|keep|use|for)", "^(?:配|要|不要|一[只个位张杯群]|有|整体|加)"
)
LONGEST_QUOTE_IN_CAPTION = 24  # ems


def _comma(text: str) -> str:
    return "，" if has_cjk(text) else ", "


def _is_label(text: str) -> bool:
    return any(match.end() == len(text) for names in ROLE_NAMES.values() for match in names.finditer(text))


class Sentences:
    """`passages` is the copy that was found, and `description` what is left.

    Each way of reading takes the index of a clause. It gives the index after the last that it used, or None.
    """

    def __init__(self, quoted: Quoted, masked: str, lifts_details: bool) -> None:
        self.quoted, self.lifts_details = quoted, lifts_details
        self.clauses = clauses(with_translations(masked, quoted))
        self.passages: list[Passage] = []
        self.kept: list[str] = []
        self.after_detail = False
        index = 0
        while index < len(self.clauses):
            index = self._dishes(index) or self._after_colon(index) or self._announced(index) or self._clause(index)
        self.description = "".join(self.kept).strip().rstrip(",，、;；:：")

    def _keep(self, masked: str, stop: str) -> None:
        def shown(mark: re.Match[str]) -> str:
            quote = self.quoted.quote(mark[0])
            return quote.whole if measure_text_width(quote.inner) <= LONGEST_QUOTE_IN_CAPTION else ""

        if masked.strip():
            self.kept.append(MARK.sub(shown, masked).strip() + stop.replace(":", ",").replace("：", "，"))

    def _lead(self, masked: str, stop: str) -> None:
        """The words before unquoted copy, which may hold quoted copy."""
        if MARK.search(masked):
            self._quotations(masked, stop)
        else:
            self._keep(masked, stop)

    def _dishes(self, start: int) -> int | None:
        """Two or more clauses in a row that end in a price."""
        rows: list[list[str]] = []
        lead = ""
        for text, _ in self.clauses[start:] if self.lifts_details else []:
            opening = _DISHES_FOLLOW.match(text)
            if opening and (genre_named(opening[0]) or opening[0] in ("and ", "plus ")):
                lead, text = lead if rows else opening[0], text[opening.end() :]
            is_request = without_size(text) != text or (not rows and not lead and genre_named(text) and not start)
            # A figure inside quotation marks is part of that line, as in "Day 1", "Day 2".
            cells = None if is_request or MARK.match(text[-1:]) else priced_cells(self.quoted.unquoted(text))
            if not cells:
                break
            rows.append(cells)
        if len(rows) < 2:
            return None
        self._lead(re.sub(r"(?: \w+ |包括|包含|有)$", "", lead), self.clauses[start + len(rows) - 1][1])
        self.passages.append(priced_rows(rows))
        return start + len(rows)

    def _sentence_end(self, start: int) -> int:
        """The index after the last clause of the sentence, or of the first that turns to looks."""
        for index in range(start, len(self.clauses)):
            text, stop = self.clauses[index]
            is_label = measure_text_width(text) < 8 and _is_label(text)
            turns = is_direction(text) or _NAMED.match(text) or SAYS.search(text) or is_label
            if index > start and turns:
                return index
            if _ENDS_SENTENCE.match(stop):
                return index + 1
        return len(self.clauses)

    def _joined(self, start: int, end: int, skip: int = 0) -> str:
        """Those clauses as typed. A last full stop or comma belongs to the request, and "!" to the copy."""
        *parts, (last, stop) = self.clauses[start:end]
        text = "".join(text + stop for text, stop in parts) + last + stop.strip() * (stop[:1] in tuple("!?！？"))
        return self.quoted.as_typed(text[skip:]).strip()

    def _after_colon(self, start: int) -> int | None:
        """Copy that a colon announces: "steps: …", "title: …", "a sign: …"."""
        text, stop = self.clauses[start]
        if not stop.startswith(COLONS) or start + 1 == len(self.clauses):
            return None
        following, genre = self.clauses[start + 1][0], genre_named(text)
        is_list = LIST_LEAD.search(text) and self.clauses[start + 1][1].startswith(tuple(",，、;；"))
        if is_list and (end := self._sentence_end(start + 1)) > start + 2:
            if not (_NAMED.search(text) and self._announced(start)):
                self._clause(start)
            self.passages.append(Points(tuple(self._entries(start + 1, end))))
            return end
        if not MARK.match(following) and (_is_label(text) or SAYS.search(text + ":")):
            is_one_clause = _is_label(text) and not ROLE_NAMES["body"].search(text)
            end = start + 2 if is_one_clause else self._sentence_end(start + 1)
            if MARK.search(text) or not (_is_label(text) and is_only_placing(text)):
                self._lead(text if MARK.search(text) else SAYS.split(text + ":")[0].rstrip(":"), _comma(text))
            self.passages.append(hinted_line(self._joined(start + 1, end), MARK.split(text)[-1]))
            return end
        if not start and genre and self._is_wording(following, genre):
            end = self._sentence_end(start + 1) if genre.is_its_words else start + 2
            self._clause(start)
            self.passages.append(Line(self._joined(start + 1, end)))
            return end
        return None

    def _announced(self, start: int) -> int | None:
        """Copy without quotation marks that follows "that says" or "called"."""
        text, stop = self.clauses[start]
        cue = SAYS.search(text) or _NAMED.search(text)
        if not cue or MARK.search(text) or not text[cue.end() :].strip() or describes_look(text[cue.end() :][:6]):
            return None
        if cue.re is _NAMED and not self.lifts_details:
            return None
        resumes = DESCRIPTION_RESUMES.search(text, cue.end())
        if cue.re is _NAMED:
            resumes = resumes or detail_lead(text, cue.end() + 2)
        if not is_only_placing(lead := re.sub(r"(?:上面| is | should | and )$", "", text[: cue.start()])):
            self._keep(lead, _comma(text))
        if resumes:
            rest = text[resumes.start() :]
            self.passages.append(hinted_line(text[cue.end() : resumes.start()].strip(), text[: cue.end()], rest))
            self.clauses[start] = rest.strip().lstrip("字的"), stop
            return self._announced(start) or self._clause(start)
        end = start + 1 if cue.re is _NAMED else self._sentence_end(start)
        self.passages.append(hinted_line(self._joined(start, end, cue.end()), text[: cue.end()]))
        return end

    def _is_wording(self, text: str, genre: Genre) -> bool:
        """Whether what follows "a sign:" is to be printed."""
        if MARK.search(text) or is_direction(text) or _PICTURE_LEAD.search(text) or not self.lifts_details:
            return False
        return not priced_cells(text) and (genre.is_its_words or text[0].isupper() or text[0].isdigit())

    def _entries(self, start: int, end: int) -> list[str]:
        """Where semicolons divide a list, commas belong to its entries."""
        stops = ";；" if any(stop[:1] in tuple(";；") for _, stop in self.clauses[start : end - 1]) else ",，、;；"
        cuts = [index + 1 for index in range(start, end - 1) if self.clauses[index][1][:1] in tuple(stops)]
        entries = [self._joined(first, last) for first, last in zip([start, *cuts], [*cuts, end], strict=True)]
        bare = {quote.whole: quote.inner for quote in self.quoted.quotes}
        return [bare.get(entry, entry) for entry in (re.sub(r"^and ", "", entry) for entry in entries)]

    def _clause(self, index: int) -> int:
        text, stop = self.clauses[index]
        is_opening = index == 0 and bool(genre_named(text))
        is_plain = self.lifts_details and not (MARK.search(text) or is_opening or is_direction(text))
        is_picture = _PICTURE_LEAD.search(text)
        if is_plain and (
            FACT.search(text + stop) or (self.after_detail and not is_picture) or labels_detail(self.clauses, index)
        ):
            return self._details(index)
        if is_plain and MASK_CHARACTER.search(text) and not is_picture:
            self.passages.append(Line(self._joined(index, index + 1)))
            return index + 1
        text = with_evident_copy(text, self.quoted) if self.lifts_details else text
        if MARK.search(text):
            self._quotations(text, stop, self._label_of_quotation(index))
            return index + 1
        may_hold_detail = is_opening or (not is_plain and FACT_OF_KIND["price"].search(text))
        self._keep(self._without_detail(text) if may_hold_detail else text, stop)
        self.after_detail &= is_opening
        return index + 1

    def _details(self, start: int) -> int:
        end = end_of_detail(self.clauses, start)
        self._add_detail(re.sub(r"^(?:and|it's|it is) ", "", self._joined(start, end)))
        return end

    def _add_detail(self, text: str) -> None:
        self.passages.append(Line(text, is_detail=True))
        self.after_detail = True

    def _without_detail(self, text: str) -> str:
        rest, detail = split_detail(without_size(text)) if self.lifts_details else (text, "")
        if detail:
            self._add_detail(detail)
        return rest

    def _label_of_quotation(self, index: int) -> str:
        """The clause before a colon, as in `footer: "…"`. It leaves the description if it only places the copy."""
        label, stop = self.clauses[index - 1] if index else ("", "")
        if not (stop.startswith(COLONS) and MARK.match(self.clauses[index][0])):
            return ""
        if self.kept and self.kept[-1].startswith(label) and is_only_placing(label):
            self.kept.pop()
        return MARK.split(label)[-1]

    def _quotations(self, text: str, stop: str, label: str = "") -> None:
        lines = quoted_lines(label + text, self.quoted)
        self.passages += lines
        tail = MARK.split(text)[-1]
        if author := attribution(tail):
            self.passages.append(Line(author, "body"))
        names_a_style = len(lines) < len(MARK.findall(text))
        text = text.removesuffix(tail) + ("" if author else self._without_detail(tail))
        if names_a_style or not is_only_placing(text):
            self._keep(text, stop)
