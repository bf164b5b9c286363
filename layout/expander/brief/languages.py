"""Pairs each line of bilingual copy with its translation. One language is in Chinese characters, and one is not."""

import re
from dataclasses import replace
from itertools import groupby, pairwise

from ...text.metrics import has_cjk
from .facts import FACT, names_a_time
from .passages import Line, Passage
from .run_in import LEAST_PIECES, at_commas, at_dividers
from .wording import FIELD_LABEL, LANGUAGE, TWO_LANGUAGES, words

LONGEST_RUN = 1000  # characters; a longer line is prose

_EQUAL = words("(?:same|equal) (?:size|weight|prominence)|equally (?:large|big|prominent)", "一样大|同样大|同等大小")
_FIELD = re.compile(rf"{FIELD_LABEL.pattern} ?[:：] ?", re.IGNORECASE)
_HAN = r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_WORD = r"[A-Za-zÀ-ɏ]{2}"
# Where one script may give way to the other with no space: at a slash, a bracket or a Chinese stop.
_TIGHT_GAP = re.compile(rf"(?<={_HAN})(?=[/(])|(?<=[A-Za-z\d])(?=（|/[\d.]*{_HAN})|(?<=\d)(?=/[A-Z])|(?<=[，。、！？])")
_PARTING = re.compile(r"^[/·] ?|[,，、]$| [-–—·]$")
_BRACKETED = re.compile(r"[(（]([^()（）]+)[)）]")


def paired(passages: list[Passage], request: str) -> list[Passage]:
    """`request` is without its quotations. Unless it asks for two languages, most lines must have a translation."""
    if not (TWO_LANGUAGES.search(request) or LANGUAGE.search(request)):
        lines = [line for line in _in_pairs(passages, cuts_quotations=False) if isinstance(line, Line)]
        if sum(bool(line.translation) for line in lines) < max(len(lines) / 2, 2):
            return passages
    is_equal = bool(_EQUAL.search(request))
    result = _in_pairs(passages, cuts_quotations=True)
    return [replace(one, is_equal=is_equal) if isinstance(one, Line) else one for one in result]


def _in_pairs(passages: list[Passage], cuts_quotations: bool) -> list[Passage]:
    result: list[Passage] = []
    for are_lines, run in groupby(passages, lambda passage: isinstance(passage, Line)):
        group = list(run)
        lines = [line for line in group if isinstance(line, Line)]
        pieces = [one for line in lines for one in (_cut(line) if cuts_quotations or not line.is_quoted else [line])]
        result += [pair for line in _joined(pieces) for pair in _cut_alike(line)] if are_lines else group
    return result


def _is_han(text: str) -> bool | None:
    """None for figures and addresses, which need no translation."""
    if re.search(_HAN, text):
        return True
    return False if re.search(_WORD, text) and not re.fullmatch(r"(?>\S+[.@][a-z]{2})\S*\s*", text) else None


def _cut(line: Line) -> list[Line]:
    """A line that holds both languages, as the pairs and single lines that it is made of."""
    if len(line.text) > LONGEST_RUN:
        return [line]
    field = None if line.is_quoted else _FIELD.match(line.text)
    text = line.text[field.end() :] if field else line.text
    texts = _at_scripts(text) if line.is_quoted else [t for part in at_dividers(text) for t in _unquoted_pieces(part)]
    if line.is_quoted and (len(texts) != 2 or re.search(r" [^\w\s]+ ", text)):
        return [line]
    pieces = [replace(line, text=text, role=None if index else line.role) for index, text in enumerate(texts)]
    joined = _joined(pieces)
    is_prose = len(pieces) > 2 and not all(piece.is_short for piece in pieces)
    return joined if any(piece.translation for piece in joined) and not is_prose else [line]


def _unquoted_pieces(text: str) -> list[str]:
    """Without the punctuation that only parted them."""
    pieces = [_PARTING.sub("", piece) for piece in _at_scripts(text, _TIGHT_GAP)]
    return [bare[1] if (bare := _BRACKETED.fullmatch(piece)) else piece for piece in pieces if piece.strip()]


def _at_scripts(text: str, tight_gap: re.Pattern[str] | None = None) -> list[str]:
    """Cut at the spaces where the script changes. Left whole if one script has only a name amid the other."""
    tokens = re.findall(r"\S+\s*", text)
    if tight_gap:
        tokens = [part for token in tokens for part in tight_gap.split(token) if part]
    scripts = [_is_han(token) for token in tokens]
    runs = groupby(range(len(tokens)), lambda index: _script_of_token(tokens, scripts, index))
    pieces = ["".join(tokens[index] for index in run).strip() for _, run in runs]
    is_amid = len(pieces) % 2 and not any(piece.endswith(tuple(",，、)）·")) for piece in pieces[:-1])
    return [text] if is_amid else pieces


def _script_of_token(tokens: list[str], scripts: list[bool | None], index: int) -> bool:
    """Figures and initials go with the words before them, unless they open what follows, as in "6月9日 9 June"."""
    script, token = scripts[index], tokens[index].strip()
    before = next((one for one in reversed(scripts[:index]) if one is not None), None)
    after = next((one for one in scripts[index + 1 :] if one is not None), None)
    if script is False and re.fullmatch("[A-Z]{2,3}", token) and False not in (before, after):
        return has_cjk("".join(tokens))
    if script is not None:
        return script
    follows_stop = index and tokens[index - 1].strip().endswith(tuple(",，、·"))
    opens_english = before and not re.match(r"\d\d?[:：]\d\d", token) and not token.endswith(tuple(",，、)）·"))
    if after is not None and (before is None or follows_stop or opens_english or token.startswith(tuple("(（/"))):
        return after
    return bool(before)


def _interleaved(lines: list[Line]) -> list[Line]:
    """All the lines of one language and then as many of the other, put in turns."""
    runs = [list(run) for _, run in groupby(lines, lambda line: None if line.translation else _is_han(line.text))]
    for first, second in pairwise(runs):
        if len(first) == len(second) > 1 and all(map(_match, first, second)):
            first[:] = [line for pair in zip(first, second, strict=True) for line in pair]
            second.clear()
    return [line for run in runs for line in run]


def _match(first: Line, second: Line) -> bool:
    """Whether one could be the other's translation."""
    if first.translation or second.translation or {_is_han(first.text), _is_han(second.text)} != {True, False}:
        return False
    hints = zip((first.role, first.edge, first.side), (second.role, second.edge, second.side), strict=True)
    if any(one and other and one != other for one, other in hints):
        return False
    texts = first.text, second.text
    return not any(map(names_a_time, texts)) or all(FACT.search(text) or re.search(r"\d", text) for text in texts)


def _joined(lines: list[Line]) -> list[Line]:
    joined: list[Line] = []
    for line in _interleaved(lines):
        if not (joined and _match(last := joined[-1], line)):
            joined.append(line)
            continue
        hints = {name: getattr(last, name) or getattr(line, name) for name in ("role", "edge", "side", "color")}
        joined[-1] = replace(last, translation=line.text, is_quoted=last.is_quoted or line.is_quoted, **hints)
    return joined


def _cut_alike(line: Line) -> list[Line]:
    """Two lists of the same length are several pairs."""
    for cut in () if line.is_quoted else (at_dividers, at_commas):
        texts, translations = cut(line.text), cut(line.translation)
        if len(texts) == len(translations) >= LEAST_PIECES:
            first, *rest = (Line(text, translation=other) for text, other in zip(texts, translations, strict=True))
            if all(pair.is_short for pair in (first, *rest)):
                return [replace(line, text=first.text, translation=first.translation), *rest]
    return [line]
