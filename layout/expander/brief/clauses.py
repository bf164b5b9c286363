"""Cuts a sentence at its punctuation."""

import re

from ...text.prices import CJK_CURRENCY, CURRENCY_SIGN, NUMBER

COLONS = (":", "：")
# Not inside 1,000 or 4,50 or 8:30 or https://, and not after "St." or an initial.
_BREAK = re.compile(
    r"((?:[，、；;]|(?<!\d)[,：]|[,：](?!\d)|:(?![\d/])|(?<=[\d元]) (?:and|&) (?=\D{2,40}\d))\s*|[。！？]\s*|"
    rf"(?<=[\d元表单])\s+(?=[\u4e00-\u9fff]{{1,12}} ?{CURRENCY_SIGN}?{NUMBER}(?:{CJK_CURRENCY}|$|\s))|"
    r"(?:(?<!\b[A-Za-z])(?<!\b(?:St|Dr|Mr|Ms|No|Rd))(?<!\b(?:Mrs|Ave|Tel))\.|[!?])(?:\s+|$))"
)


def clauses(masked: str) -> list[tuple[str, str]]:
    """Each clause, with the punctuation that ends it."""
    parts = [*_BREAK.split(masked), ""]
    return [(text.strip(), stop) for text, stop in zip(parts[::2], parts[1::2], strict=True) if text.strip()]
