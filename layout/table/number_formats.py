"""Applies Excel's number format codes (ECMA-376, 18.8.31) to text, numbers and dates."""

import operator
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from locale import windows_locale
from typing import Literal, NamedTuple

from babel import Locale, UnknownLocaleError
from babel.dates import format_datetime, format_time, get_date_format
from babel.numbers import get_decimal_symbol, get_group_symbol

from ..errors import TableError, truncate_text

MAX_CODE_LENGTH = 512  # Excel allows about 255 characters
SHORT_DATE = "[short date]"  # not an Excel code: it stands for the short date format of the user's locale

_DATE_CODE = r"\[short date\]|\[(?:h+|m+|s+)\]|am/pm|a/p|上午/下午|y+|m+|d+|h+|s+(?:\.0+)?|a{3,4}"
_TOKEN = re.compile(
    rf'"(?P<quoted>[^"]*)"|[\\!](?P<escaped>.)|_(?P<gap>.)|\*(?P<filler>.)|(?P<date>{_DATE_CODE})'
    r"|\[(?P<bracket>[^\[\]]*)\]|(?P<code>general|e[+-]|.)",
    re.IGNORECASE | re.DOTALL,
)
_CONDITION = re.compile(r"(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)")
_COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne,
}  # fmt: skip
_SYSTEM_FORMATS = {"f800": "long date", "x-sysdate": "long date", "f400": "local time", "x-systime": "local time"}
_DIGIT_PADDING = {"0": "0", "?": " ", "#": ""}  # the output of each digit placeholder when no digit is left for it
_ROUNDING = Context(prec=700, rounding=ROUND_HALF_UP)
_DAY_PERIODS = {"am/pm": ("AM", "PM"), "a/p": ("A", "P"), "上午/下午": ("上午", "下午")}
_SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1}
_CLDR_PATTERNS = {
    "y": "yy", "yy": "yy", "yyy": "yyyy", "yyyy": "yyyy", "d": "d", "dd": "dd", "ddd": "EEE", "dddd": "EEEE",
    "m": "M", "mm": "MM", "mmm": "MMM", "mmmm": "MMMM", "mmmmm": "MMMMM",
}  # fmt: skip


class Token(NamedTuple):
    kind: Literal["literal", "code", "date"]
    text: str


class Section(NamedTuple):
    """One of the semicolon-separated parts of a format code."""

    tokens: tuple[Token, ...]
    condition: tuple[str, float] | None  # a key of _COMPARISONS and its right operand
    language: Locale | None  # of month and weekday names


_POINT, _COMMA, _PERCENT, _SLASH, _TEXT, _GENERAL = (Token("code", text) for text in (*".,%/@", "general"))


def parse_locale(name: str) -> Locale | None:
    try:
        return Locale.parse(name.strip().replace("-", "_")) if name.strip() else None
    except (ValueError, UnknownLocaleError):
        raise TableError(f'"{truncate_text(name)}" is not a locale. Set `locale` to en-GB, de-DE or similar.') from None


def format_value(value: str | float, code: str, locale: Locale | None, epoch: datetime) -> str:
    """A date is a number of days since `epoch`. Raises ValueError if `code` is unsupported or invalid for `value`."""
    sections = _parse_code(code)
    text_sections = [section for section in sections if _TEXT in section.tokens] or sections[3:]
    if isinstance(value, str):
        tokens = text_sections[0].tokens if text_sections else [_TEXT]
        return "".join(value if token == _TEXT else token.text for token in tokens)
    number_sections = [section for section in sections if section not in text_sections] or _parse_code("General")
    section, value = _select_section(number_sections, value)
    if any(token.kind == "date" for token in section.tokens):
        text = _format_date(value, section, locale, epoch)
    else:
        text = _format_number(value, section.tokens, locale)
    return re.sub(" +", " ", text)  # repeated spaces only align a column


def _select_section(sections: list[Section], value: float) -> tuple[Section, float]:
    """Return the section for `value`, and `value`, unsigned if that section applies only to negative numbers."""
    default_conditions = [(">=" if len(sections) < 3 else ">", 0.0), ("<", 0.0)]
    for index, section in enumerate(sections):
        comparison, bound = section.condition or default_conditions[min(index, 1)]
        if _COMPARISONS[comparison](value, bound) and (section.condition or index < 2):
            return section, abs(value) if comparison in ("<", "<=") and bound <= 0 and len(sections) > 1 else value
    return sections[-1], value


@lru_cache(maxsize=256)
def _parse_code(code: str) -> list[Section]:
    if len(code) > MAX_CODE_LENGTH:
        raise ValueError(f"its code is longer than {MAX_CODE_LENGTH} characters")
    matches_by_section: list[list[re.Match[str]]] = [[]]
    for match in _TOKEN.finditer(code):
        if match[0] == ";":
            matches_by_section.append([])
        else:
            matches_by_section[-1].append(match)
    return list(map(_parse_section, matches_by_section))


def _parse_section(matches: list[re.Match[str]]) -> Section:
    tokens, condition, language = [], None, None
    for match in matches:
        kind = match.lastgroup or ""
        text = match[kind]
        if kind == "date":
            tokens.append(Token("date", text.lower()))
        elif kind == "code" and (len(text) > 1 or text in "0#?.,%/@"):
            tokens.append(Token("code", text.lower()))
        elif kind == "code" and text.lower() in "beg":
            raise ValueError("it uses a non-Gregorian calendar")
        elif kind != "bracket":
            tokens.append(Token("literal", {"gap": " ", "filler": ""}.get(kind, text)))
        elif condition_match := _CONDITION.fullmatch(text):
            condition = condition_match[1], float(condition_match[2])
        elif text.startswith("$"):
            currency, _, region = text[1:].partition("-")
            if system_format := _SYSTEM_FORMATS.get(region.lower()):
                return Section((Token("date", system_format),), condition, None)
            tokens.append(Token("literal", currency))
            language = _parse_language(region)
        elif text.lower().startswith(("dbnum", "natnum")):
            raise ValueError("it spells out its digits")
    return Section(tuple(tokens), condition, language)


def _parse_language(region: str) -> Locale | None:
    """`region` is a hexadecimal Windows locale id or a language tag. Return None if it is unknown."""
    if re.fullmatch(r"[0-9a-f]{1,8}", region, re.IGNORECASE):
        region = windows_locale.get(int(region, 16) & 0xFFFF, "")
    try:
        return parse_locale(region)
    except TableError:
        return None


def _format_number(value: float, tokens: Sequence[Token], locale: Locale | None) -> str:
    number = Decimal(f"{abs(value):.15g}") * 100 ** tokens.count(_PERCENT)  # Excel keeps 15 significant digits
    point, group_symbol = (get_decimal_symbol(locale), get_group_symbol(locale)) if locale else ".,"
    exponent_indices = [index for index, token in enumerate(tokens) if token.kind == "code" and token.text[0] == "e"]
    if _GENERAL in tokens:
        digits = _format_general(number).replace(".", point)
        text = "".join(digits if token == _GENERAL else token.text for token in tokens)
    elif exponent_indices:
        text = _format_scientific(number, tokens, exponent_indices[0], point)
    elif _SLASH in tokens and Token("code", "?") in tokens:
        text = _format_fraction(number, tokens)
    else:
        text = _format_decimal(number, tokens, point, group_symbol)
    return "-" + text.lstrip() if value < 0 and any(digit in text for digit in "123456789") else text


def _format_general(number: Decimal) -> str:
    """Integers keep every digit, although a spreadsheet would display a barcode as 4.00638E+12."""
    decimal_count = max(9 - max(number.adjusted(), 0), 0)
    return f"{(_round_number(number, decimal_count) or number).normalize():f}"


def _round_number(number: Decimal, decimal_count: int) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-decimal_count), context=_ROUNDING)


def _is_digit(token: Token) -> bool:
    """Whether `token` is a digit placeholder: 0, ? or #."""
    return token.kind == "code" and token.text in _DIGIT_PADDING


def _join_tokens(tokens: Sequence[Token]) -> str:
    return "".join(token.text for token in tokens)


def _split_at_point(tokens: Sequence[Token]) -> tuple[Sequence[Token], Sequence[Token]]:
    point_index = tokens.index(_POINT) if _POINT in tokens else len(tokens)
    return tokens[:point_index], tokens[point_index + 1 :]


def _format_decimal(number: Decimal, tokens: Sequence[Token], point: str, group_symbol: str) -> str:
    """A comma between digit placeholders groups thousands. Each comma after the last one divides by 1,000."""
    digit_indices = [index for index, token in enumerate(tokens) if _is_digit(token)]
    if not digit_indices:
        return _join_tokens(tokens)
    comma_indices = [index for index, token in enumerate(tokens) if token == _COMMA and index > digit_indices[0]]
    number /= 1000 ** sum(index > digit_indices[-1] for index in comma_indices)
    is_grouped = any(index < digit_indices[-1] for index in comma_indices)
    tokens = [token for index, token in enumerate(tokens) if index not in comma_indices]
    integer_tokens, decimal_tokens = _split_at_point(tokens)
    integer, _, decimals = f"{_round_number(number, sum(map(_is_digit, decimal_tokens))):f}".partition(".")
    digits = iter(decimals.rstrip("0"))
    decimal_text = "".join(
        next(digits, _DIGIT_PADDING[token.text]) if _is_digit(token) else token.text for token in decimal_tokens
    )
    integer_text = _format_integer(integer, integer_tokens, group_symbol * is_grouped)
    return integer_text + point * (_POINT in tokens) + decimal_text


def _format_integer(digits: str, tokens: Sequence[Token], group_symbol: str = "") -> str:
    """Fill the digit placeholders from the right. The first placeholder takes all the remaining digits."""
    remaining = list(digits.lstrip("0"))
    first_index = next((index for index, token in enumerate(tokens) if _is_digit(token)), None)
    if first_index is None:
        return _join_tokens(tokens) + "".join(remaining)
    output, digit_count = [], 0
    for index, token in reversed(list(enumerate(tokens))):
        if not _is_digit(token):
            output.append(token.text)
            continue
        for character in (remaining[::-1] if index == first_index else remaining[-1:]) or _DIGIT_PADDING[token.text]:
            output.append(character + group_symbol * (character != " " and digit_count > 0 and digit_count % 3 == 0))
            digit_count += 1
        del remaining[-1:]
    return "".join(reversed(output))


def _format_scientific(number: Decimal, tokens: Sequence[Token], exponent_index: int, point: str) -> str:
    mantissa_tokens, exponent_tokens = tokens[:exponent_index], tokens[exponent_index + 1 :]
    integer_count, decimal_count = (sum(map(_is_digit, part)) for part in _split_at_point(mantissa_tokens))
    step = max(integer_count, 1)
    exponent = number.adjusted() // step * step if number else 0
    if _round_number(number.scaleb(-exponent), decimal_count) >= 10**step:
        exponent += step
    marker = "E-" if exponent < 0 else "E+" if tokens[exponent_index].text == "e+" else "E"
    mantissa = _format_decimal(number.scaleb(-exponent), mantissa_tokens, point, "")
    return mantissa + marker + _format_integer(str(abs(exponent)), exponent_tokens)


def _format_fraction(number: Decimal, tokens: Sequence[Token]) -> str:
    """`# ?/?` gives the nearest fraction, `# ?/8` has a fixed denominator, and `?/?` has no integer part."""
    slash_index = tokens.index(_SLASH)
    digit_indices = [
        index
        for index, token in enumerate(tokens)
        if _is_digit(token) or (index > slash_index and token.text.isdigit())
    ]
    denominator_code = "".join(tokens[index].text for index in digit_indices if index > slash_index)
    is_mixed = not all(map(_is_digit, tokens[digit_indices[0] : slash_index]))
    if denominator_code.isdigit() and (denominator := int(denominator_code)):
        numerator = int(_round_number(number * denominator, 0))
    else:
        numerator, denominator = Fraction(number).limit_denominator(10 ** len(denominator_code) - 1).as_integer_ratio()
    integer, numerator = divmod(numerator, denominator) if is_mixed else (0, numerator)
    text = f"{integer or ''} {numerator}/{denominator}".strip() if numerator or not is_mixed else str(integer)
    return _join_tokens(tokens[: digit_indices[0]]) + text + _join_tokens(tokens[digit_indices[-1] + 1 :])


def _format_date(days: float, section: Section, locale: Locale | None, epoch: datetime) -> str:
    if days < 0:
        raise ValueError("a date or time cannot be negative")
    codes = [token.text for token in section.tokens if token.kind == "date"]
    decimal_count = max(len(code.partition(".")[2]) for code in codes)
    seconds = round(days * 86400, decimal_count)
    timestamp = epoch + timedelta(seconds=seconds)
    minute_flags = map(_is_minute_code, codes, ["", *codes], [*codes[1:], ""])
    is_12_hour = not _DAY_PERIODS.keys().isdisjoint(codes)
    separator = re.sub(r"[yMd]", "", _get_cldr_pattern(SHORT_DATE, locale))[0] if locale else "/"

    def format_token(token: Token) -> str:
        code = token.text
        if token.kind != "date":
            return separator if token == _SLASH else code
        if next(minute_flags):
            return f"{timestamp.minute:0{len(code)}}"
        if code in _DAY_PERIODS:
            return _DAY_PERIODS[code][timestamp.hour >= 12]
        if code[0] == "[" and code != SHORT_DATE:
            return f"{int(seconds // _SECONDS_PER_UNIT[code[1]]):0{len(code) - 2}}"
        if code[0] == "h":
            return f"{(timestamp.hour % 12 or 12) if is_12_hour else timestamp.hour:0{min(len(code), 2)}}"
        if code[0] == "s":
            return f"{timestamp.second + timestamp.microsecond / 1e6:0{len(code)}.{decimal_count}f}"
        if code[0] == "a":
            return "星期" * (code == "aaaa") + "一二三四五六日"[timestamp.weekday()]
        if code == "local time":
            return format_time(timestamp, locale=locale or "en")
        return format_datetime(timestamp, _get_cldr_pattern(code, locale), locale=section.language or locale or "en")

    return "".join(map(format_token, section.tokens))


def _is_minute_code(code: str, previous_code: str, next_code: str) -> bool:
    """`m` and `mm` mean minutes after hours or before seconds, and the month elsewhere."""
    return code in ("m", "mm") and (previous_code.lstrip("[").startswith("h") or next_code.lstrip("[").startswith("s"))


def _get_cldr_pattern(code: str, locale: Locale | None) -> str:
    """Without `locale`, a short date uses ISO 8601, which is unambiguous."""
    if code == SHORT_DATE:
        return re.sub("y+", "y", get_date_format("short", locale).pattern) if locale else "yyyy-MM-dd"
    if code == "long date":
        return get_date_format("full", locale or "en").pattern
    return _CLDR_PATTERNS.get(code) or _CLDR_PATTERNS[code[:4]]
