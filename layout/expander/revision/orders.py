"""Splits an instruction into single orders, and knows how each kind is worded."""

import re

from ...errors import LayoutError
from ..brief.clauses import COLONS, clauses
from ..brief.quotes import MARK
from ..brief.wording import words

_VERBS = "add|put|include|insert|write|remove|delete|drop|change|replace|rename|set|make|move"
_NEXT_ORDER = re.compile(
    rf"(?i) (?:and|then|but)(?: then| also)? (?=(?:{_VERBS}) )|(?:并且?|然后|再)(?=[加添删去把将])"
)
_LEAD = re.compile(r"(?i)^(?:(?:and|then|also|please|now|but) |请|再|然后|另外|并且?)+")
REPLACE = re.compile(
    r"(?is)(?:change|replace|rename|set|swap|update) (?P<old>.+?) "
    r"(?:to(?: say| read)?|with|by|into|for(?! the)) (?P<new>.+)|"
    r"(?P<subject>.+?) (?:should (?:say|read|be)|is now|->|→) (?P<said>.+)|"
    r"[把将]?(?P<before>.+?)(?:改成|改为|换成|换为)(?P<after>.+)"
)
REMOVE = re.compile(
    r"(?i)(?:remove|delete|drop|take out|get rid of) (?P<old>.+)|"
    r"(?:删除|删掉|去掉|去除)(?P<after>.+)|[把将]?(?P<before>.+?)(?:删除|删掉|去掉)"
)
RESIZE = re.compile(
    r"(?i)(?:make )?(?P<old>.+?) ?(?:(?:a bit|a little|much) )?"
    r"(?P<way>bigger|larger|smaller|再?放?大一[点些]|放大|再?小一[点些]|缩小)"
)
MOVE = words("^move|^swap", "移到|挪到|移动")
ADD = words("add|put|include|insert|write", "加|写上|放上")
ADD_LEAD = re.compile(
    r"(?i)^.*?(?:(?:add|put|include|insert|write) |添?加[上入]?|写上|放上)"
    r"(?:(?:an?|the) (?:price|date|time|address|phone number)(?: of)? |一[个行句条])?"
)
MAX_ORDERS = 100


def old_and_new(order: str) -> tuple[str, str] | None:
    if match := REPLACE.fullmatch(order):
        old, new = filter(None, match.groups())
        return old, new
    return None


def _line_orders(line: str) -> list[str]:
    line = re.sub(r"(?i)(?:,? and|,) (?=the [a-z ]{3,20} to )", " and change ", line)
    sentences: list[str] = []
    last_stop = ""
    for text, stop in clauses(line):
        text += stop.strip() * stop.startswith(("!", "！"))
        # New words run on past a colon, or a comma as in "change the title to Rock, Paper, Scissors".
        is_order = re.match(f"(?i)(?:{_VERBS}) ", text) or REPLACE.fullmatch(text)
        runs_on = last_stop.startswith(",") and (text[0].isupper() or text[0].isdigit()) and not is_order
        is_open = sentences and REPLACE.fullmatch(sentences[-1]) and not MARK.match(sentences[-1][-1])
        if is_open and (runs_on or last_stop.startswith(COLONS)):
            sentences[-1] += last_stop + text
        elif last_stop.startswith(COLONS):
            sentences[-1] += f" {text}"  # as in "add: Plum cake 7"
        else:
            sentences.append(text)
        last_stop = stop
    return [_LEAD.sub("", order).strip() for sentence in sentences for order in _NEXT_ORDER.split(sentence)]


def split_orders(masked: str) -> list[str]:
    orders = [order for line in masked.splitlines() for order in _line_orders(line)]
    if len(orders) > MAX_ORDERS:
        raise LayoutError(f"The instruction has more than {MAX_ORDERS} parts. Revise in several steps.")
    return orders
