"""Small layouts for tests, and random ones for property tests."""

import json

from hypothesis import strategies as st

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.arrange.formats import reformat
from comfyui_moss_press.layout.compile import compile_prompt
from comfyui_moss_press.layout.reading.text import read_layout

DISHES = [
    ("Tomato soup", "7"), ("Burrata with figs", "11"), ("Grilled sardines", "9.50"), ("Beef tartare", "14"),
    ("Crab on toast", "13"), ("Leek and potato pie", "15"), ("Mushroom risotto", "17"), ("Roast chicken", "19"),
    ("Sea bass with fennel", "23"), ("Lamb shoulder", "24"), ("Duck leg, lentils", "22"), ("Steak and chips", "27"),
    ("Green salad", "5"), ("Buttered greens", "5.50"), ("New potatoes", "5"), ("Almond tart", "8"),
    ("Honey ice cream", "6.50"), ("Crème brûlée", "8"), ("Cheese board", "12"), ("Espresso", "3"),
]  # fmt: skip


def make_text(text, bbox=None, **keys):
    return {"label": "text", "caption": "Black type.", "text": text, **({"bbox": bbox} if bbox else {}), **keys}


def make_object(caption="A red ball.", bbox=None, **keys):
    return {"label": "object", "caption": caption, **({"bbox": bbox} if bbox else {}), **keys}


def make_block(kind, *items, **keys):
    return {"block": kind, "items": list(items), **keys}


def make_draft(*items, width=1024, height=1536, **keys):
    conventions = {"bbox_coord_space": "abs", "bbox_format": "xyxy"}
    return {
        "width": width,
        "height": height,
        **conventions,
        "summary": {"caption": "A poster."},
        "items": list(items),
        **keys,
    }


def make_document(*items, **keys):
    return read_layout(json.dumps(make_draft(*items, version=1, **keys))).document


def compile_source(source, width=0, height=0):
    return compile_prompt(arrange(reformat(read_layout(source, width, height).document, width, height)))


def get_boxes_by_name(layout):
    return {item.text or item.source.caption: item.box for item in arrange(layout).items}


arbitrary_texts = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=30).filter(str.strip)
_words = st.sampled_from(
    ["Sale", "a", "extraordinarily", "9,50 €", "春节快乐，", "宫保鸡丁", "WWW", "\nNext", "x" * 60]
)
realistic_texts = st.lists(_words, min_size=1, max_size=12).map(" ".join)
sides = st.integers(256, 2048)


@st.composite
def boxes(draw, width, height, min_side=1):
    left, top = draw(st.integers(0, width - min_side)), draw(st.integers(0, height - min_side))
    return [left, top, draw(st.integers(left + min_side, width)), draw(st.integers(top + min_side, height))]


@st.composite
def drafts(draw):
    width, height = draw(st.integers(8, 128)) * 16, draw(st.integers(8, 128)) * 16
    phrases = st.lists(arbitrary_texts, min_size=1, max_size=2)
    optional = {"tags": phrases, "palette": phrases}
    common = {"caption": arbitrary_texts, "bbox": boxes(width, height, 2)}
    item = st.fixed_dictionaries({"label": st.just("text"), "text": arbitrary_texts, **common}, optional=optional)
    item |= st.fixed_dictionaries({"label": st.sampled_from(["object", "character"]), **common}, optional=optional)
    summary = st.fixed_dictionaries({"caption": arbitrary_texts}, optional={"meta": phrases, "palette": phrases})
    return make_draft(*draw(st.lists(item, min_size=1, max_size=5)), width=width, height=height, summary=draw(summary))


_spacing = {
    "gap": st.floats(0, 3),
    "padding": st.floats(0, 2),
    "weight": st.floats(0.2, 4),
    "across": st.integers(1, 4),
    "align": st.sampled_from(["left", "center", "right"]),
    "valign": st.sampled_from(["top", "middle", "bottom", "spread"]),
    "caption": st.just("A card."),
}
_roles = st.sampled_from(["title", "subtitle", "heading", "body", "small"])
_tables = st.fixed_dictionaries(
    {
        "block": st.just("table"),
        "rows": st.lists(st.lists(realistic_texts | st.sampled_from(["", "12"]), max_size=3), max_size=8),
    },
    optional=_spacing | {"header": st.booleans()},
)
_leaves = (
    st.builds(make_text, realistic_texts, role=_roles)
    | st.builds(make_object, aspect=st.none() | st.floats(0.2, 100))
    | _tables
)


def _create_group_strategy(entries):
    kinds = st.sampled_from(["stack", "columns", "grid"])
    return st.fixed_dictionaries({"block": kinds, "items": st.lists(entries, max_size=5)}, optional=_spacing)


blocks = _create_group_strategy(st.recursive(_leaves, _create_group_strategy, max_leaves=8)) | _tables
