"""Recognises dates, times, prices, addresses and contact details: what only the user can know."""

import re

from ...text.prices import CJK_CURRENCY, CURRENCY_NAME, CURRENCY_SIGN, MONEY, NUMBER
from .wording import either

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|"
    "nov(?:ember)?|dec(?:ember)?"
)
_NUMBER_WORD = (
    "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]{3,5}teen|twenty|thirty|forty|fifty|sixty|"
    "seventy|eighty|ninety|hundred|thousand"
)
_HAN_NUMBER = r"[\d〇零一二两三四五六七八九十廿百千万]{1,8}"
_STREET = "street|st|road|rd|avenue|ave|lane|ln|boulevard|blvd|drive|way|square|plaza|place|court|terrace|highway"

KINDS = {
    "date": either(
        rf"(?:{_MONTH})\.? ?\d{{1,4}}(?:st|nd|rd|th)?|(?<!\d)\d\d?(?:st|nd|rd|th)? (?:of )?(?:{_MONTH})|"
        r"(?:mon|tues|wednes|thurs|fri|satur|sun)days?|(?:mon|tue|wed|thu|fri|sat) ?[-–] ?(?:fri|sat|sun)",
        rf"(?<!\d)\d{{1,4}}(?:/\d\d?/|-\d\d?-|\.\d\d?\.)\d{{1,4}}|(?:\d{{4}}年)?{_HAN_NUMBER}月{_HAN_NUMBER}[日号]?|"
        r"\d{4}年\d\d?月|[本每下]?(?:周|星期|礼拜)[一二三四五六日天]",
    ),
    "time": either(
        rf"(?:(?<!\d)\d\d?(?:[:.]\d\d)?|{_NUMBER_WORD}) ?(?:[ap]\.?m|o['’]clock)",
        rf"(?<!\d)\d\d?[:：][0-5]\d(?!\d)|(?:[上中下]午|[早晚]上?|凌晨){_HAN_NUMBER}[点时]|(?<!\d)\d\d?点",
    ),
    "price": either(
        rf"(?:{_NUMBER_WORD}) ?(?:{CURRENCY_NAME})|(?:{NUMBER}|{_NUMBER_WORD}) ?(?:%|percent) (?:off|discount)|"
        r"half[- ](?:price|off)|free (?:entry|admission|delivery|shipping)|(?:entry|admission)(?: is|:)? free|"
        r"buy (?:one|two|\d),? get",
        rf"{MONEY}|{_HAN_NUMBER} ?(?:{CJK_CURRENCY}|折)|"
        r"免费|半价|包邮|买[一二]送[一二]|满\d+减\d+",
    ),
    "address": either(
        rf"(?<!\d)\d{{1,5}}[a-z]?,? (?:(?-i:[A-Z])[\w.'’-]{{0,20}} ){{1,3}}(?:{_STREET})|"
        r"p\.?o\.? box|(?:room|suite) \d+|"
        r"www\.[\w-]+|[\w-]{1,60}\.(?:com|org|net|io|co|cn|edu|gov|app|shop|info|uk|de|example)",
        rf"https?://|@[a-z_][\w.]|[路街道巷弄]{_HAN_NUMBER}号|(?:地址|地点)[:：在是]?|(?<!\d)\d{{1,4}}(?:号楼|楼|室)",
    ),
    "phone number": r"(?<![\dx×*])\+?\(?\d(?:[ ().-]{0,2}\d){6,14}(?![\dx×*])",
}
# These are enough to doubt what a model wrote, but too common in descriptions to make a clause copy.
_DOUBTFUL = {
    "date": either(
        r"january|february|april|june|july|august|september|october|november|december|(?-i:March|MARCH)|"
        r"(?:in|this|of|until|from|next|every) may|may (?:first|second|third|[a-z]+th)|tonight|tomorrow|"
        r"(?:this|next) (?:week(?:end)?|month)|(?<!\d)(?:1[5-9]|2[01])\d\d(?!\d|s)|the \d\d?(?:st|nd|rd|th)|"
        r"(?-i:Mon|Tues?|Wed|Thu(?:rs)?|Fri|Sat|MON|TUE|WED|THU|FRI|SAT)",
        rf"(?<!\d)\d\d?/\d\d?(?!\d)|{_HAN_NUMBER}月|[〇零一二三四五六七八九\d]{{4}}年(?!代)|"
        r"(?<!\d)\d\d?[日号]|[今明]晚|明天|[本下]?周末",
    ),
    "time": either(
        rf"(?:at|until|from) (?:noon|midnight|(?:\d\d?|{_NUMBER_WORD})(?=[.,!]|$| to | till ))|"
        r"\d\d?h\d\d|\d\d? ?[-–] ?\d\d? daily",
        rf"{_HAN_NUMBER}点[半钟整开]",
    ),
    "price": either(
        r"for free|free (?:of charge|tickets?)|^free|(?:only|just|from|costs?|price:?) \d+|save \d+|"
        r"(?<!\d)\d+(?: for \d+|p)",
        rf"{CURRENCY_SIGN}|(?<!\d)\d{{1,6}}[.,]\d\d(?![\d%])|{_HAN_NUMBER}块|[售特原现]?价[格:：]?\d|立减",
    ),
    "address": either(
        rf"(?-i:[A-Z][a-z]+ (?:Street|St|Road|Rd|Avenue|Ave|Lane|Boulevard|Blvd|Square|Plaza))|"
        rf"(?<!\d)\d{{1,5}}[a-z]?,? (?:[a-z]{{2,20}} ){{1,2}}(?:{_STREET})|"
        r"(?:rue|via|calle) [a-z ]{2,30}\d+|(?<!\d)\d+,? rue",
        r"[\u4e00-\u9fff]{2}[省市][\u4e00-\u9fff]{1,5}[区县]|[\u4e00-\u9fff]{2}(?:大道|大街|大厦|广场)",
    ),
    "phone number": either(
        r"(?:call|tel|phone|dial|text)[.: ]+\+?\d+|\d{3}-\d{3}-[a-z]+", r"(?:电话|热线|拨打|微信)[:：]?\w"
    ),
}
FACT = re.compile("|".join(KINDS.values()), re.IGNORECASE)
FACT_OF_KIND = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in KINDS.items()}
_SUSPECT = {kind: re.compile(f"{KINDS[kind]}|{_DOUBTFUL[kind]}", re.IGNORECASE) for kind in KINDS}


def names_a_time(text: str) -> bool:
    return bool(FACT_OF_KIND["date"].search(text) or FACT_OF_KIND["time"].search(text))


def invented_kind(text: str, known: str = "") -> str | None:
    """The kind of the first fact in `text` that `known` does not hold."""
    for kind, pattern in _SUSPECT.items():
        if not all(re.search(rf"(?i)(?<!\d){re.escape(fact[0])}(?!\d)", known) for fact in pattern.finditer(text)):
            return kind
    return None
