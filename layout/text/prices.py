"""The price grammar for pasted rows, tables, the expander and the proof. Every repetition in it is bounded."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

# An extract of Babel's locale data, written by tools/currencies.py.
_CURRENCY_DATA: dict[str, list[str]] = json.loads(Path(__file__).with_name("currencies.json").read_bytes())
# Spellings that people type and Babel does not list.
_INFORMAL_SYMBOLS = [
    "RMB", "rmb", "usd", "eur", "gbp", "cny", "chf", "rs", "rs.", "Fr.", "SFr.", "Kr", "Kr.", "TL", "¢",
]  # fmt: skip
_INFORMAL_SUFFIXES = [
    "руб", "руб.", "р.", "грн", "грн.", "лв", "лв.", "дин.", "din", "lei", "zl", "Kc", "đ", "Đ", "VNĐ", "vnđ", "บาท",
]  # fmt: skip
# In "FRUIT CUP 4" and "TOP 10" these ISO 4217 codes are words, so they count only after an amount.
_CODES_THAT_ARE_WORDS = {"ALL", "BOB", "COP", "CUP", "DOP", "GEL", "MAD", "MOP", "PEN", "RUB", "SOS", "TOP", "TRY"}


def _build_alternation(symbols: Iterable[str]) -> str:
    """Longest first. A single letter is omitted: in "Pizza L 12" and "Cola 2 L" it is a size or a unit."""
    usable = {symbol for symbol in symbols if not (len(symbol) == 1 and symbol.isascii() and symbol.isalpha())}
    ordered = sorted(usable, key=lambda symbol: (-len(symbol), symbol))
    return "|".join(re.escape(symbol).replace(r"\ ", r"\s") for symbol in ordered)


_LOCAL_SYMBOLS = [*_CURRENCY_DATA["prefixes"], *_CURRENCY_DATA["suffixes"], *_INFORMAL_SYMBOLS]
_SIGNS = {character for character in "".join(_LOCAL_SYMBOLS) if unicodedata.category(character) == "Sc"}
CURRENCY_SIGN = f"[{''.join(sorted(_SIGNS))}]"
_SYMBOLS = {*_LOCAL_SYMBOLS, *_CURRENCY_DATA["codes"]} - _SIGNS
_DIRECTION_MARKS = "[\u200e\u200f\u061c]{0,2}"
_GAP = f"{_DIRECTION_MARKS}[ \u00a0\u2009\u202f]?{_DIRECTION_MARKS}"
_PREFIX = (
    rf"(?:(?<![A-Za-z])(?:[A-Z]{{1,2}}{CURRENCY_SIGN}|{_build_alternation(_SYMBOLS - _CODES_THAT_ARE_WORDS)})"
    rf"|{CURRENCY_SIGN})"
)
CURRENCY_NAME = "dollars?|euros?|pounds?|bucks|cents?|pence|yuan|yen"
CJK_CURRENCY = "(?:[美欧日港]?元(?![宵旦素气])|块钱|円|원)"
_SUFFIX = (
    rf"(?:(?:{_build_alternation([*_SYMBOLS, *_INFORMAL_SUFFIXES])}|(?i:{CURRENCY_NAME}))(?![A-Za-z\u00c0-\u052f])"
    rf"|{CURRENCY_SIGN}|[万만]?{CJK_CURRENCY})"
)
_SEPARATOR = f"[{''.join(_CURRENCY_DATA['separators'])}’．\u2009]"
SPACE_GROUPED_NUMBER = r"[1-9]\d{0,2}(?: \d{3}){1,3}(?!\d)"
NUMBER = rf"(?<!\d)(?:{SPACE_GROUPED_NUMBER}(?:[.,]\d\d?)?|\d{{1,12}}(?:{_SEPARATOR}\d{{1,3}}){{0,4}})"
_NO_CENTS = "(?:[.,:/][-–]{1,2})"  # "95:-", "12,–", "250/-"

# An amount that is money even in running text.
MONEY = rf"(?-i:{_PREFIX}{_GAP}\.?{NUMBER}{_NO_CENTS}?|{NUMBER}(?:{_NO_CENTS}?{_GAP}{_SUFFIX}|{_NO_CENTS}(?!\d)))"
# In a price column the currency is optional, and "R95", "80p", "5块", "45k" and "20%" are unambiguous.
_AMOUNT = (
    rf"(?:(?:{_PREFIX}|R(?=\s?\d{_SEPARATOR}?\d)){_GAP}\.?)?{NUMBER}{_NO_CENTS}?(?:{_GAP}(?:{_SUFFIX}|[%块]|p\b)|k\b)?"
)
QUALIFIER = r"(?i:from|about|approx\.?|ca\.|ab|dès|desde|vanaf|från|от)"
_UNIT = r"起|\s?/\s?(?:\d{1,4} ?)?[^\W\d]{1,10}\.?|\s(?i:each|ea\.?|pp|p\.p\.|(?:per|pro|par|por|an?) \w{1,12})"
_DIETARY_CODE = r"(?i:v|ve|vg|vgn|gf|gfo|df|nf|n|vegan|veg)"
_FOOTNOTE_MARK = "[*†‡\u2600-\u27bf\U0001f300-\U0001faff]\ufe0f?"
_NOTE = rf"\s?[(\[（][^()\[\]（）]{{1,40}}[)\]）]|[\s,/]{{1,2}}{_DIETARY_CODE}|\s?{_FOOTNOTE_MARK}"
# One amount, a range or a choice of sizes, then a unit and notes: "from $4", "8 / 12", "38元/份", "£3.50 each (v)".
PRICE = (
    rf"{_DIRECTION_MARKS}(?:(?:{QUALIFIER} )?{_AMOUNT}(?: ?[/–~-] ?{_AMOUNT}){{0,2}}(?:{_UNIT})?"
    rf"|时价|(?i:market price|free)|MP)(?:{_NOTE}){{0,3}}{_DIRECTION_MARKS}"
)


@cache
def compile_price_pattern() -> re.Pattern[str]:
    """Return a pattern for PRICE at the end of the text. It is compiled on first use, to shorten ComfyUI's startup."""
    return re.compile(rf"{PRICE}\Z")


@cache
def _compile_money_pattern() -> re.Pattern[str]:
    return re.compile(MONEY)


def is_price(text: str) -> bool:
    text = text.strip()
    return compile_price_pattern().match(text, text.startswith(("-", "+"))) is not None


def has_currency(text: str) -> bool:
    return _compile_money_pattern().search(text) is not None


def is_price_column(cells: Sequence[str]) -> bool:
    """Return whether more than half of `cells` are prices."""
    return 2 * sum(map(is_price, cells)) > len(cells)
