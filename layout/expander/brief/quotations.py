"""Reads the quotations in a clause as copy, and what is as good as quoted."""

import re
from dataclasses import replace

from ...text.metrics import has_cjk, measure_text_width
from ...text.placeholders import MASK_CHARACTER
from .genres import genre_named
from .hints import hinted_line, is_direction, place_named
from .passages import Line
from .quotes import MARK, Quoted
from .wording import FIELD_LABEL, LANGUAGE, LOOK, PLACING, ROLE_NAMES, SAYS, TWO_LANGUAGES, role_named, words

_NOT_COPY_AFTER = re.compile(
    r"[ -]?(?:style|look|vibes?|aesthetic|feel|mood|font|inspired)\b|的?(?:风格|字体|风|的感觉)"
)
_NOT_COPY_BEFORE = re.compile(
    r"(?i)(?:style of|inspired by|similar to|font|(?:without|not|n't|never|avoid)(?: \w+){0,3} (?:words?|say|write)|"
    r"不要(?:写|出现)|风格[是为]?|字体[是为用]?|类似|参考)[:： ]*$"
)
_FILLER = words(
    "and|with|the|an?|as|at|in|on|of|is|it|that|then|also|big(?:ger)?|larger?|small(?:er)?|should|be|to|under|left|right",
    "[是为在的上和再着用要把]|[左右][侧边]",
)
_ATTRIBUTION = re.compile(r" ?((?:[—–]{1,2} ?|(?:-{1,2} ?|by )(?=[^\W\da-z]))[^\ud800-\udfff]{2,40})$")
# What follows a quotation in brackets (perhaps with the name of its language), after a slash, or in Chinese.
_ASIDE = re.compile(
    rf"(?<={MARK.pattern}) ?(?:[(（](?:(?:in )?{LANGUAGE.pattern}[:： ]+)?(?P<bracketed>[^()（）]{{1,80}})[)）]|"
    r"[/／] ?(?P<slashed>[^,，;；.。/\ud800-\udfff]{1,80})(?=[,，;；.。]|$)|"
    r"(?P<bare>[\u4e00-\u9fff]{2,40})(?=[,;. ]|$))",
    re.IGNORECASE,
)
_CAPITALS = r"(?<![\w'])[A-Z][A-Z'’]{1,40}(?: (?:[A-Z][A-Z'’]*|&)){0,8} [A-Z][A-Z'’]+!?(?![\w'])"
_EVIDENT_COPY = re.compile(rf"{_CAPITALS}|(?:(?<=with )|(?<= and )){MASK_CHARACTER.pattern}(?= and | at | in |$)")


def with_translations(masked: str, quoted: Quoted) -> str:
    """Makes a second quotation of the brackets in `"Salt" (盐)` and `"Salt" (Chinese: "盐")`."""

    def marked(aside: re.Match[str]) -> str:
        text = aside[aside.lastgroup or 0].strip()
        if aside["bare"] and has_cjk(MARK.split(quoted.masked, maxsplit=1)[0]):
            return aside[0]  # the request itself is in Chinese
        if MARK.fullmatch(text):
            return f" {text}"
        is_other_script = has_cjk(text) != has_cjk(quoted.quote(masked[aside.start() - 1]).inner)
        is_remark = MARK.search(text) or is_direction(text) or role_named(text) or any(place_named(text))
        return f" {quoted.mark(f'“{text}”', text)}" if is_other_script and not is_remark else aside[0]

    return _ASIDE.sub(marked, masked)


def with_evident_copy(clause: str, quoted: Quoted) -> str:
    """Makes quotations of words in capitals, as in "an arrow and BUY THIS", and of "with {{name}}"."""

    def marked(found: re.Match[str]) -> str:
        text = found[0]
        is_initials = text.isascii() and not re.search("[A-Z]{4}", text)
        is_stressed = is_direction(text) or genre_named(text) or LANGUAGE.search(text) or TWO_LANGUAGES.search(text)
        return text if is_initials or is_stressed else quoted.mark(f'"{text}"', text)

    # In a request that is all in capitals, they say nothing.
    return clause if quoted.masked.isupper() else _EVIDENT_COPY.sub(marked, clause)


def quoted_lines(clause: str, quoted: Quoted) -> list[Line]:
    """Each quotation that does not name a style, with what the words round it say."""
    around = MARK.split(clause)
    # Between two quotations, the words before "and" go with the first.
    between = [re.split(r" and |和|以及", part, maxsplit=1) for part in around[1:-1]]
    befores = [around[0], *(parts[-1] for parts in between)]
    afters = [*(parts[0] if len(parts) > 1 else "" for parts in between), around[-1].split(" and ")[0]]
    return [
        replace(hinted_line(quoted.quote(mark).inner, before, after), is_quoted=True)
        for mark, before, after, following in zip(MARK.findall(clause), befores, afters, around[1:], strict=True)
        if not (_NOT_COPY_BEFORE.search(before[-40:]) or _NOT_COPY_AFTER.match(following))
    ]


def attribution(after_quotation: str) -> str:
    """ "— Seneca" or "by Ann Lee", which is printed with it."""
    found = _ATTRIBUTION.match(after_quotation)
    return found[1] if found else ""


def is_only_placing(clause: str) -> bool:
    """ "title … at the top" has done its work, and would only mislead in the picture's caption."""
    if genre_named(MARK.sub("", clause)) and not any(place_named(clause)):
        return False
    for pattern in (MARK, *ROLE_NAMES.values(), SAYS, PLACING, FIELD_LABEL, LANGUAGE, _FILLER):
        clause = pattern.sub("", clause)
    return measure_text_width("".join(clause.split())) <= 3 and not (
        LOOK.search(clause) or MASK_CHARACTER.search(clause)
    )
