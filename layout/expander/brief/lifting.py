"""Sorts the lines of a request into copy and directions."""

import re

from ...document import Role
from ...text.metrics import measure_text_width
from ...text.placeholders import MASK_CHARACTER
from .clauses import clauses
from .facts import FACT
from .genres import SCENE, genre_named
from .grouping import grouped
from .hints import colors_named, hinted_line
from .passages import Line, Passage
from .price_lines import priced_cells
from .quotes import MARK, Quoted
from .run_in import at_commas, at_labels
from .sentences import Sentences
from .wording import (
    ASKING,
    COPY_LABEL,
    DIRECTION_LABEL,
    FOLLOWING,
    LANGUAGE,
    PLACE_LABEL,
    PLACING,
    ROLE_NAMES,
    SAYS,
    describes_look,
    is_order,
    role_named,
)

_BULLET = re.compile(r"(?:[-*+–]\s+|[•·▪●◦‣]\s*|-(?=[\u0080-\uffff]))")
_NUMBER = re.compile(r"(?:\d\d?[.)](?!\d)|\d\d?[、）]|[（(]\d\d?[）)]|[①-⑳]|(?i:step) \d|第.步)")
_LABELLED = re.compile(r"([^:：]{1,24}?)\**+\s*+[:：]\**+\s*+(.*)")
_MARKDOWN_HEADING = re.compile(r"(#{1,4})\s++(.+)")
_DIVIDER = re.compile(r"[-=_*~`]{3,}+\w*")
_TWO_QUOTATIONS = re.compile(rf"{MARK.pattern}[ /(（]*{MARK.pattern}")
_DESCRIBES = re.compile(r"(?i)(?:an?|my|our|this|turn)\s|一[张个份幅]|把|为|给")
_LEAD_IN = re.compile(
    r"(?i)[,，.。]? ?(?:(?:with|using|use|here is|here's) )?(?:exactly )?(?:the |this |these )?(?:following |exact )?"
    r"(?:(?:text|copy|content|wording|words)(?: below| is| are| must be exact)?|"
    r"(?:文案|内容|文字)?如下|文案|内容)?[:：]$"
)
SHORT_EMS = 14
DENSE_EMS = 6  # to each word about looks, before a line that follows copy is taken for a direction


def _is_listed(line: str) -> bool:
    return bool(_BULLET.match(line) or _NUMBER.match(line))


def _without_bullet(line: str) -> str:
    bullet = _BULLET.match(line)
    return line[bullet.end() :] if bullet else line


class Lifting:
    """`passages` is the copy in the order it was typed. `directions` is all the rest, and `description` its prose."""

    def __init__(self, request: str) -> None:
        self.quoted = Quoted("\n".join(request.splitlines()).strip())
        self.passages: list[Passage] = []
        self.descriptions: list[str] = []
        self.directions: list[str] = []
        self._pending: list[tuple[Line, bool]] = []  # copy not yet grouped, and whether each is in a list
        self._section: str | None = None  # "copy" or "directions", under a line that ends in a colon
        self._role: Role | None = None
        self._is_amid_copy = False
        lines = [line.strip() for line in self.quoted.masked.split("\n")]
        self._is_one_line = len(lines) == 1
        lines = lines if self._is_one_line else [part for line in lines for part in at_labels(line)]
        self.genre = genre_named(lines[0]) or genre_named(lines[-1] if ASKING.match(lines[-1]) else "")
        has_signs_of_copy = any(map(self._looks_like_copy, lines[1:]))
        self._names_its_copy = any(role_named(MARK.split(line)[0]) for line in lines[1:] if MARK.search(line))
        self._is_design = self.genre is not SCENE and bool(self.genre or has_signs_of_copy or MARK.search(lines[0]))
        for number, line in enumerate(lines):
            self._is_amid_copy = bool((self.passages or self._pending) and lines[number - 1])
            if not line or _DIVIDER.fullmatch(line):
                self._section = self._section if self._section == "copy" else None
            elif not self._labelled(line):
                self._unlabelled(line, number == 0)
        self._group()
        self.genre = self.genre or (genre_named("\n".join(self.directions)) if self.passages else None)

    def _looks_like_copy(self, line: str) -> bool:
        return bool(_is_listed(line) or MASK_CHARACTER.search(line) or self._has_figures(line))

    def _has_figures(self, line: str) -> bool:
        return bool(FACT.search(line) or priced_cells(self.quoted.unquoted(line)))

    def _direct(self, masked: str, lifts_details: bool = True) -> None:
        sentences = Sentences(self.quoted, masked, self._is_design and lifts_details)
        if sentences.passages:
            self._group()
        for passage in sentences.passages:
            self._add_quoted(passage)
        self.directions.append(masked)
        self.descriptions.append(sentences.description)

    def _add_quoted(self, passage: Passage) -> None:
        """A whole menu or list may have been put between one pair of quotation marks."""
        lines = [line.strip() for line in passage.text.split("\n") if line.strip()] if isinstance(passage, Line) else []
        if len(lines) > 3:
            for line in lines:
                self._copy(line)
            self._group()
        elif any(map(str.strip, passage.texts)):
            self.passages.append(passage)

    def _labelled(self, line: str) -> bool:
        """Handles "Title: …", "Text:" and "Style: …". Other labels, such as "Date:", are part of the copy."""
        match = _LABELLED.fullmatch(_without_bullet(line))
        if not match or self._is_one_line:
            return False
        label, value = match[1].strip("*# "), match[2]
        role = next((role for role, names in ROLE_NAMES.items() if names.fullmatch(label)), None)
        if DIRECTION_LABEL.fullmatch(label) and (self._section != "copy" or not FACT.search(value)):
            if value and self._section == "copy" and _BULLET.match(line) and not describes_look(value):
                return False  # "- Size: large" in a list of features
            self._section = self._section if value else "directions"
            if value:
                self._direct(f"{label}: {value}" if MARK.search(value) else f"{label} {value}", lifts_details=False)
            return True
        if PLACE_LABEL.fullmatch(label) and value and not describes_look(value) and not _DESCRIBES.match(value):
            self._group()
            text = self.quoted.unquoted(value) if MARK.fullmatch(value) else self.quoted.as_typed(value)
            self.passages.append(hinted_line(text, f"at the {label}" if label.isascii() else label))
            return True
        if not (role or COPY_LABEL.fullmatch(label) or LANGUAGE.fullmatch(label)):
            return False
        self._is_design = self.genre is not SCENE
        if not value:
            self._section, self._role = "copy", role if role != "body" else None
        elif MARK.match(value) and self._directs_quotes(value):
            self._direct(f"{label} {value}" if role else value)
        else:
            self._role = role
            self._run_of_copy(value)
        return True

    def _unlabelled(self, line: str, is_first: bool) -> None:
        is_listed = _is_listed(line)
        is_lead_in = line[-1] in ":：" and bool(FOLLOWING.search(line) or (is_first and self.genre))
        if self._is_one_line or not self._is_design or (is_first and self._opens_request(line)) or is_lead_in:
            self._direct(re.sub(_LEAD_IN, "", line) if is_lead_in else line)
            self._section = "copy" if is_lead_in else None
        elif self._section == "directions":
            self._direct(re.sub(f"^(?:{_BULLET.pattern}|{_NUMBER.pattern})", "", line))
        elif not is_listed and ((MARK.search(line) and self._directs_quotes(line)) or self._is_direction(line)):
            self._direct(line)
        elif is_listed and (is_order(bare := _without_bullet(line)) or self._places_quote(bare)):
            self._direct(bare)
        else:
            self._run_of_copy(line)

    def _opens_request(self, line: str) -> bool:
        if ASKING.match(line) or (MARK.search(line) and self._directs_quotes(line)):
            return True
        if self.genre and self.genre.names_itself and measure_text_width(line) <= SHORT_EMS:
            is_request = _DESCRIBES.match(line) or re.search(" for |[,，]", line) or MARK.search(line)
            return bool(is_request or describes_look(line) or line[0].islower())
        return bool(genre_named(line)) or describes_look(line)

    def _is_direction(self, line: str) -> bool:
        if is_order(line) or (ASKING.match(line) and genre_named(line)):
            return True
        if self._has_figures(line):
            return False
        # "Modern Classics" is a heading; "modern, clean look" is not.
        parts = [text for text, _ in clauses(line)]
        is_all_looks = len(parts) > 1 and all(map(describes_look, parts))
        is_name = line.istitle() or line.isupper()
        is_all_looks |= (
            not is_name and bool(colors_named(line) and DIRECTION_LABEL.search(line)) and describes_look(line)
        )
        if is_all_looks or is_name or self._section == "copy":
            return is_all_looks
        sets_scene = self._names_its_copy and not (self.passages or self._pending) and _DESCRIBES.match(line)
        return bool(sets_scene) or (describes_look(line, DENSE_EMS) if self._is_amid_copy else describes_look(line))

    @staticmethod
    def _places_quote(line: str) -> bool:
        return bool(MARK.search(line) and role_named(MARK.split(line)[0]))

    def _directs_quotes(self, line: str) -> bool:
        """`Add "Free entry" below` directs; `She said "yes" at last` is copy with a quotation in it."""
        around = MARK.sub("", line)
        if _TWO_QUOTATIONS.search(line) or not re.search(r"\w", re.sub(r"\band\b|和", "", around)):
            return True
        near = " ".join(f"{part[:16]} {part[-16:]}" for part in MARK.split(line))
        is_brief = measure_text_width(around) <= 20 * len(MARK.findall(line))
        cued = role_named(near) or SAYS.search(near) or PLACING.search(near) or describes_look(around)
        return bool(cued and is_brief and not priced_cells(self.quoted.unquoted(line)))

    def _run_of_copy(self, masked: str) -> None:
        """In `"Blue Hour", Friday 8pm` the quotation marks only set the first piece off from the rest."""
        pieces = at_commas(masked)
        is_run = FACT.search(masked) and any(map(MARK.fullmatch, pieces)) and not _is_listed(masked)
        for piece in pieces if is_run else [masked]:
            self._copy(piece)

    def _copy(self, masked: str) -> None:
        bullet, heading = _BULLET.match(masked), _MARKDOWN_HEADING.fullmatch(masked)
        masked = masked[bullet.end() :] if bullet else heading[2] if heading else masked
        masked = re.sub(r"\*\*(.+?)\*\*", r"\1", masked)
        is_one_quote = MARK.fullmatch(masked) or (
            MARK.match(masked) and masked[1] == " " and priced_cells(self.quoted.unquoted(masked))
        )
        text = self.quoted.unquoted(masked) if is_one_quote else self.quoted.as_typed(masked)
        role, self._role = "title" if heading and heading[1] == "#" else self._role, None
        if role:
            self._group()
            self.passages.append(Line(text, role, is_quoted=bool(MARK.search(masked))))
        elif text:
            line = Line(text, is_quoted=bool(MARK.search(masked)))
            self._pending.append((line, bool(bullet or _NUMBER.match(masked))))

    def _group(self) -> None:
        self.passages += grouped(self._pending, may_open_with_heading=bool(self.passages))
        self._pending = []
