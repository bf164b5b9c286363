"""Reads what is left of a request without its copy: the subject, the picture and the page's colours."""

import re

from ...text.metrics import measure_text_width
from ...text.placeholders import MASK_CHARACTER
from .canvas import without_size
from .clauses import clauses
from .genres import Genre
from .hints import colors_named
from .wording import ASKING, COPY_LABEL, LANGUAGE, LIST_LEAD, LOOK, TWO_LANGUAGES

SUBJECT_EMS = 26

_LANGUAGES = re.compile(
    rf"(?:\bin )?\(?(?:{TWO_LANGUAGES.pattern}|{LANGUAGE.pattern} ?(?:and|[/+&-]) ?{LANGUAGE.pattern})\)?[ 的]?",
    re.IGNORECASE,
)
_SUBJECT_AFTER = re.compile(
    r" (?:for|about|on|announcing|advertising|promoting|explaining) (?:(?:an?|the|our|my) )?(.+?)(?= with | in | at |$)"
)
_AROUND_SUBJECT = re.compile(
    r"(?i)^(?:an?\b ?|the |[给为]|一?[张个份幅页款])?(?:关于)?|(?:设计|做)一?[张个份]$|的?(?:科普|宣传)?$"
)
_NO_SUBJECT = re.compile(r"(?i)youtube|web(?:site)?|video|event|电商|网站|活动")
_NOT_A_THING = r"(?![^,.]{0,200}(?:style|background|palette|font|look|feel|title|text|border))"
_PICTURE = re.compile(
    r"(?:\b(?:with|showing|featuring|depicting) |(?:picture|illustration|image|photo|visual)s? (?:of |is )?|[,.] )"
    rf"(?P<english>(?:an?|two|three|some) {_NOT_A_THING}(?:[^,.;\"“]{{3,}}|{MASK_CHARACTER.pattern}))|"
    r"(?:画面|配图|主视觉|插[画图]|背景)(?:是|为|有|用| )(?P<chinese>[^，。；“]{3,})|"
    r"(?:配上?|画着?|，)(?P<beside>一[^，。；“]{2,})|，(?:有|配上?)(?![色字文点些])(?P<had>[^，。.；“]{2,})",
    re.IGNORECASE,
)
# With no article, a plural tells "boats on the water" from "calm and friendly".
_THINGS = re.compile(
    rf"(?:, | with ){_NOT_A_THING}(?!(?:no|not|for|to|it|in|please|make|keep|use)\b)"
    r"(?P<things>(?:(?!with )[a-z-]+ ){0,4}[a-z]+[^\Wsui]s\b[^,.;\"“]*)"
)


def tidied(description: str) -> str:
    text = ASKING.sub("", description.strip())
    if not re.search("[\"“「']", text) or len(clauses(text)) > 1:
        last_quote = max(map(text.rfind, "\"”」'")) + 1
        text = text[:last_quote] + without_size(text[last_quote:])
    return capitalised(re.sub(r" ?[,，](?: ?[,，.。])+", ",", text).strip(" ,，"))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def subject_of(description: str, genre: Genre) -> str:
    """ "Bake sale" from "a poster for our bake sale", and "读书会" from "一张读书会海报"."""
    opening = _LANGUAGES.sub("", next((text for text, _ in clauses(description)), "")).strip()
    named = genre.names.search(opening)
    if not named or re.search('["“「《]', opening):
        return ""
    if after := _SUBJECT_AFTER.match(opening, named.end()):
        subject = after[1]
    else:
        subject = _AROUND_SUBJECT.sub("", opening[: named.end() if genre.names_itself else named.start()].strip())
        if looks := list(LOOK.finditer(subject)):
            subject = subject[looks[-1].end() :].lstrip("格的 ")
    subject = subject.strip()
    is_title = 1 < measure_text_width(subject) <= SUBJECT_EMS or MASK_CHARACTER.fullmatch(subject)
    return capitalised(subject) if is_title and not _NO_SUBJECT.fullmatch(subject) else ""


def picture_in(description: str) -> str:
    """A caption in the user's words, or ""."""
    phrases = [found[found.lastgroup or 0] for found in _PICTURE.finditer(description)]
    for found in _THINGS.finditer(description):
        things = found["things"]
        if not (colors_named(things) or any(no.search(things) for no in (LOOK, _LANGUAGES, COPY_LABEL, LIST_LEAD))):
            phrases.append(things)
    return f"{capitalised(phrases[0].strip(' ?!？！'))}." if phrases else ""


def page_colors(description: str, subject: str) -> list[tuple[str, str]]:
    """That of "a red bicycle" belongs to the picture, and that of "Black Friday" to the name."""
    words = _PICTURE.sub(",", re.sub(r'"[^"]*"|“[^“”]*”|「[^「」]*」|《[^《》]*》', "", description))
    return colors_named(re.sub(re.escape(subject), "", words, flags=re.IGNORECASE) if " " in subject else words)
