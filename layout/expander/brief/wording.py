"""The words by which a request, in English or Chinese, tells directions from copy."""

import re

from ...document import Role
from ...text.metrics import measure_text_width


def either(english: str, chinese: str) -> str:
    """A pattern for whole English words, which may stand right beside Chinese ones, or for Chinese words anywhere."""
    return rf"(?:(?<![a-z])(?:{english})(?![a-z])|{chinese})"


def words(english: str, chinese: str) -> re.Pattern[str]:
    return re.compile(either(english, chinese), re.IGNORECASE)


# A subtitle's names hold a title's, so they come first.
ROLE_NAMES: dict[Role, re.Pattern[str]] = {
    "subtitle": words("sub-?title|sub-?head(?:ing|line)?|tag ?line|slogan|strapline", "副标题|口号|标语|宣传语|广告语"),
    "heading": words("section headings?", "小标题"),
    "title": words(
        "titled?|entitled|headline|heading|header|called|named", "[主大]?标题|店名|书名|品牌名|题目|名为|名叫|题为|主题"
    ),
    "small": words("footer|footnote|(?:small|fine) print|small (?:text|letters)|disclaimer", "小字|页脚|落款|脚注"),
    "body": words("body(?: text| copy)?|paragraph", "正文"),
}
COPY_LABEL = words(
    "(?:use )?(?:exactly )?(?:the |this |these )?(?:exact |english |chinese )?"
    "(?:text|copy|content|wording|words|details|info|message|quote|caption|cta|button|items|list)"
    r"(?: is| are| to (?:print|use)| must be exact| exactly| verbatim| \((?:exact|verbatim)\))?|line \d",
    "文字内容|文字|(?:[中英]文)?文案|内容|信息|按钮|(?:[上下]面)?写[着上]?|第.行",
)
FIELD_LABEL = words(
    "dates?|time|when|where|venue|place|location|address|tickets?|price|entry|admission|rsvp|contact|web(?:site)?",
    "时间|日期|地点|地址|票价|门票|报名|电话",
)
LANGUAGE = words(
    "english|(?:simplified |traditional )?chinese|mandarin|japanese|korean|(?-i:EN|ENG|CN|ZH)", "[中英日韩]文|[英汉]语"
)
TWO_LANGUAGES = words(r"bilingual|(?:two|both|dual)[- ]languages?", "(?:中英文?)?双语|中英(?:对照|文)?")
DIRECTION_LABEL = words(
    "(?:visual |art )?style|tones|icons|colou?rs?(?: scheme| palette)?|palette|background|fonts?|typography|"
    "mood|tone|vibe|look|"
    "layout|size|format|aspect ratio|images?|picture|illustration|photo|visuals?|requirements|design(?: notes)?",
    "(?:设计|整体|视觉)?(?:风格|要求)|配色|颜色|[主]?色调|背景|字体|氛围|排版|版式|尺寸|比例|画面|配图|插[画图]|主视觉",
)
PLACE_LABEL = words(
    "(?:top|bottom)(?:[ -](?:left|right))?|middle|cent(?:re|er)", "[顶底]部|[上下]方|中间|[左右][上下]角"
)
SAYS = words(
    "(?:that |which )?(?:says?|saying|reads)|(?:with|includ(?:e|ing)|add) the (?:words?|phrase|text)|"
    "the (?:quote|words|phrase|slogan)(?= (?-i:[A-Z]))|(?:text|copy|wording|message|greeting)(?= ?:)",
    "写着|写上|写有|印着|(?<=[面部方角间])写|(?:文字|文案|内容|配文|祝福语)(?:是|为|(?=[:：]))",
)
LIST_LEAD = words(
    "steps|tips|points|stages|phases|rules|features|benefits|items|bullets|reasons|ways|sections|facts|agenda|line-?up",
    "步骤|要点|技巧|建议|阶段|规则|特点|卖点|亮点|优势|方法|[三四五六七八]步|事项",
)
FOLLOWING = words("following|below|this text|these|text|copy|content|wording", "如下|以下|下面|文案|内容|文字")
PLACING = words(
    "add|put|write|place|include|print|show|text|words?|line|label|button|badge|caption|underneath|below|above|top|"
    "bottom|corner|centre|center|middle|letters|lettering|panel|bubble",
    "写|加上|添加|放|印|文字|字样|[顶底]部|[上下]方|[上下]面|[左右][上下]角|中间|按钮|大字|格",
)
ONLY_THESE_WORDS = words(
    r"(?:only|just) (?:says?|saying|reads|with|the (?:one |single )?(?:words?|text|title)|(?=[\ud800-\udfff]))|"
    r"(?<=[\ud800-\udfff] )only|nothing else|no (?:other|extra|more|additional) (?:text|words?|copy|wording)",
    "[只仅](?:写|要|有|保留|放|印|需)|"
    "不要(?:添加|加|有|出现)?(?:任何)?(?:其他|其它|别的|多余的?|额外的?)(?:文字|字|文案)",
)
EXACT_COPY = words(
    "exact(?:ly)? (?:this |these )?(?:text|copy|wording|words)|must be exact|exactly as|verbatim|word for word",
    "一字不[改差]",
)
NO_WORDS = words("(?:no|without(?: any)?) (?:text|words|lettering|writing)", "(?:不要|没有|无|不带)(?:任何)?文字")
NO_PICTURE = words(
    "(?:no|without(?: any)?) (?:pictures?|images?|illustrations?|photos?|graphics)|text[- ]only|typographic",
    "(?:不要|没有|无|不带)(?:图片|插[画图]|配图)|纯文字",
)
ASKING = re.compile(
    r"^(?:(?:hi|hey|hello|please|pls|can you|could you|(?:i |we )?(?:need|want)|i'd like|"
    r"make|do|create|design|generate|draw|give)(?: me| us)?[ ,]+|"
    r"请|麻烦|帮我们?|给我|帮忙|我想要?|我要|需要|做成|(?:做|设计|生成|制作|画|来)(?:(?=一[张个份幅款页])|[张个份]))+",
    re.IGNORECASE,
)
LOOK = words(
    r"style[d]?|colou?r(?:s|ed|ful)?|palette|tones?|background|backdrop|fonts?|serif|typography|lettering|layout|"
    r"illustrat\w+|photo\w*|drawing|icons?|watercolou?r|gradient|textured?|minimal\w*|retro|vintage|modern|elegant|"
    r"playful|cute|clean|bold|moody|dark|bright|pastel|neon|warm|cozy|rustic|flat|vibes?|mood|feel|look|aesthetic|"
    r"lighting|cinematic|portrait|landscape|square|vertical|horizontal|border|silhouette|chalkboard|art deco|simple|"
    r"professional|festive|luxur\w+|futuristic|hand-?drawn|in the (?:foreground|distance)|\d{3,4} ?[x×*] ?\d{3,4}",
    "风格|[国古新简工业复卡通式技系]风|配色|色调|色系|背景|[红黑白蓝绿黄金灰]底|字体|排版|版式|插[画图]|配图|图标|照片|水彩|水墨|"
    "渐变|质感|简约|极简|简洁|复古|可爱|清新|大气|高级感|科技感|喜庆|氛围|扁平|手绘|国潮|[横竖][版屏]|画面|留白|剪影|边框|"
    "[红橙黄绿青蓝紫粉黑白金银灰棕暖冷深浅]色|温馨|醒目|卡通",
)
_ORDER = words(
    "^(?:please )?(?:make (?:it|the|sure)|keep (?:it|the)|use|it should|"
    "should (?:be|look|feel)|i(?:'d)? (?:want|like))",
    "^(?:请|整体|要求|希望|风格|配色|色调|背景|字体|画面|采用|使用|用)",
)


def role_named(text: str) -> Role | None:
    return next((role for role, names in ROLE_NAMES.items() if names.search(text)), None)


def is_order(text: str) -> bool:
    """Plainly addressed to the designer: "use warm colours", but not "use a clean cloth"."""
    forbids = NO_WORDS.search(text) or NO_PICTURE.search(text) or ONLY_THESE_WORDS.match(text)
    is_about_looks = (
        DIRECTION_LABEL.search(text) if text.lower().startswith(("use ", "用", "使用")) else LOOK.search(text)
    )
    return bool(forbids or (_ORDER.search(text) and is_about_looks))


def describes_look(text: str, ems_per_word: float = 22) -> bool:
    """Dense in words about looks. A paragraph of copy that mentions a colour is not."""
    return is_order(text) or len(LOOK.findall(text)) * ems_per_word >= max(measure_text_width(text), 1)
