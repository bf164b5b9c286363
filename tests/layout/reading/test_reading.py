import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.reading.files import read_layout_file
from comfyui_moss_press.layout.reading.text import read_layout
from support.layouts import compile_source, drafts, make_block, make_document, make_draft, make_object, make_text

DRAFT = make_draft(
    make_text("OPEN // 24h {A|B}", [100, 100, 900, 300]),
    make_object("A baker.", [200, 400, 800, 1100], label="character"),
    make_text("12\" pan, it's “new”", [100, 1200, 900, 1300]),
)
DRAFT_JSON = json.dumps(DRAFT, indent=2, ensure_ascii=False)
CHAT_REPLY = (
    "Sure! Here's the layout [as JSON]:\n```json\n"
    + DRAFT_JSON.replace('"character"', '"person"')[:-2]
    + ",\n}\n```\nEnjoy!"
)


def test_a_chat_reply_is_read_with_its_repairs_listed():
    layout, repairs = read_layout(CHAT_REPLY)
    assert layout == read_layout(DRAFT).document
    assert repairs == [
        "Ignored the text around the JSON.",
        "Removed a trailing comma.",
        'Item 2: read the label "person" as "character".',
    ]


def test_a_reply_truncated_anywhere_is_rejected():
    with pytest.raises(LayoutError, match=r"cut off in or after item 3.*text may be missing"):
        read_layout(CHAT_REPLY[: CHAT_REPLY.index("pan")])
    for end in range(CHAT_REPLY.index("{") + 1, CHAT_REPLY.rindex("}")):
        with pytest.raises(LayoutError):
            read_layout(CHAT_REPLY[:end])


@pytest.mark.parametrize(
    "source",
    [
        repr(DRAFT),
        "\ufeff" + DRAFT_JSON.replace("\n", "\r\n"),
        DRAFT_JSON.replace('"items": [', '"items": [ // front to back\n /* three */'),
        DRAFT_JSON.replace('"label"', "label").replace('"bbox":', "bbox:"),
        DRAFT_JSON.replace("},\n    {", "}\n    {"),
        DRAFT_JSON.replace('"label"', '"Type"').replace('"caption"', '"description"'),
        DRAFT_JSON.replace('"label"', '"z_index": 1, "tags": null, "label"'),
        DRAFT_JSON.replace("1024", '"1024"').replace("900", '"900"'),
        DRAFT_JSON.replace('"summary"', "“summary”"),
        '<think>Maybe {"items": []}?</think>' + DRAFT_JSON,
        json.dumps({"layout": DRAFT}),
        json.dumps(DRAFT_JSON),
    ],
)
def test_near_json_gives_the_same_layout(source):
    assert read_layout(source).document == read_layout(DRAFT).document


@given(drafts())
def test_json_repair_never_alters_text(source):
    malformed = "Here:\n" + json.dumps(source, ensure_ascii=False)[:-1] + ",}"
    assert read_layout(malformed).document == read_layout(source).document


@given(st.integers(0, len(DRAFT_JSON) - 1), st.sampled_from(["", '"', ",", "}", "]", "{", "[", ":", "x", "\\", "null"]))
def test_corrupted_json_gives_a_layout_with_every_item_or_a_clear_error(index, replacement):
    try:
        layout = read_layout(DRAFT_JSON[:index] + replacement + DRAFT_JSON[index + 1 :]).document
    except LayoutError:
        return
    assert len(layout.items) == 3


def test_a_price_written_as_a_number_keeps_its_zero():
    source = json.dumps(make_draft(make_text("PRICE", [0, 0, 99, 99]))).replace('"PRICE"', "9.50")
    assert read_layout(source).document.items[0].text == "9.50"
    assert read_layout(source[:-1] + ",}").document.items[0].text == "9.50"


def omit_keys(source, *keys):
    return {key: value for key, value in source.items() if key not in keys}


def make_nested_stack(depth):
    return make_block("stack", make_nested_stack(depth - 1)) if depth else make_text("A")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (DRAFT | {"bbox_coord_space": "normalized_1000"}, "Unknown coordinate convention"),
        (DRAFT | {"bbox_format": "xywh"}, "Unknown coordinate convention"),
        (DRAFT | {"version": 1, "bbox_format": "yxyx"}, "Unknown coordinate convention"),
        (
            omit_keys(make_draft(make_object(bbox=[10, 10, 900, 900])), "bbox_format", "bbox_coord_space"),
            "does not say which",
        ),
        (make_draft(make_object(bbox=[0.1, 0.1, 0.9, 0.5])), "fractions"),
        (make_draft(make_object(bbox=[1, 2, 3])), "Item 1: its bbox must be four numbers"),
        (make_draft(make_object(bbox=[1, 2, 3, "nan"])), "Item 1: its bbox must be four numbers"),
        (make_draft(make_object(bbox=[50, 2, 3, 40])), "Item 1, bbox: the box is empty"),
        (make_draft(make_object()), "item 1 .* has no bbox"),
        (make_draft(make_text("A", [0, 0, 9, 9], subtitle="B")), 'Item 1 has an unknown key, "subtitle"'),
        (
            make_draft(make_block("stack", make_text("A", captoin="B"), bbox=[0, 0, 9, 9])),
            'Item 1.1 .* Did you mean "caption"',
        ),
        (make_draft(make_text("", [0, 0, 9, 9])), "Item 1 is a text item but has no text"),
        (make_draft(make_text("A", [0, 0, 9, 9], style="loud")), 'uses the style "loud"'),
        (DRAFT | {"version": 2}, "version 2 .* Update the pack"),
        (DRAFT | {"width": 20}, "width"),
        (make_draft(make_nested_stack(13) | {"bbox": [0, 0, 99, 99]}), "nested more than 12"),
        (make_draft(*[make_object(bbox=[0, 0, 9, 9])] * 2001), "2,000"),
        (DRAFT_JSON.replace('"text": "OPEN', '"text": "SHUT", "text": "OPEN'), '"SHUT" would be lost'),
        (DRAFT_JSON.replace("OPEN", 'say "hi" now'), '"hi" outside quotation marks'),
        (DRAFT_JSON.replace("},\n    {", "},\n ...\n    {", 1), "in place of some of its content"),
        (DRAFT_JSON + "\nOr:\n" + DRAFT_JSON, "more items after the end"),
        ("[" * 100_000, "nested"),
        ("x" * 2_000_001, "limit"),
        (DRAFT_JSON.replace("OPEN", "\\ud83d"), "Item 1, text: half of an emoji"),
        ("[1, 2]", "Item 1 should be an object"),
        ("  ", "empty"),
        (str(compile_source(DRAFT)), "does not contain its canvas size"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_invalid_layouts_are_rejected_with_the_cause(source, message):
    with pytest.raises(LayoutError, match=message):
        read_layout(source)


def test_an_unstated_convention_is_accepted_when_only_one_fits():
    layout, repairs = read_layout(omit_keys(DRAFT, "bbox_format", "bbox_coord_space"))
    assert layout == read_layout(DRAFT).document
    assert "nothing else fits" in repairs[0]


def test_a_prompt_given_a_far_smaller_size_is_rejected():
    with pytest.raises(LayoutError, match="outside a canvas of 512 x 512"):
        read_layout(compile_source(DRAFT), 512, 512)


def test_a_prompt_read_at_an_odd_size_compiles_to_itself():
    prompt = compile_source(DRAFT, 1080, 1350)
    assert compile_source(str(prompt), 1080, 1350) == prompt


def test_comfyui_bounding_boxes_and_elements():
    metadata = {"type": "text", "text": "HI", "desc": "Red type."}
    boxes = [[{"x": 100, "y": 50, "width": 400, "height": 100, "metadata": metadata | {"palette": ["#ff0000"]}}]]
    elements = [metadata | {"bbox": [100, 100, 300, 500], "color_palette": ["#ff0000"]}]
    for source in (boxes, boxes[0], boxes[0][0], json.dumps(boxes), elements):
        [item] = read_layout(source, 1000, 500).document.items
        assert (item.text, item.caption, item.palette, item.bbox) == (
            "HI",
            "Red type.",
            ["#ff0000"],
            (100, 50, 500, 150),
        )
    with pytest.raises(LayoutError, match="2 images"):
        read_layout(boxes * 2, 1000, 500)


def make_png(size=(64, 64), **chunks):
    info, file = PngImagePlugin.PngInfo(), io.BytesIO()
    for key, value in chunks.items():
        info.add_text(key, json.dumps(value))
    Image.new("1", size).save(file, "PNG", pnginfo=info)
    return file.getvalue()


def make_layout_node(layout, width=0, height=0):
    return {"class_type": "MossPressLayout", "inputs": {"layout": layout, "width": width, "height": height}}


def test_a_png_gives_the_layout_of_its_own_format():
    graph = {"1": make_layout_node(DRAFT_JSON), "2": make_layout_node(["1", 1], ["3", 0], 512)}
    graph["3"] = {"class_type": "PrimitiveInt", "inputs": {"value": 768}}
    assert read_layout_file(make_png((1024, 1536), prompt=graph), "a.png").document == read_layout(DRAFT).document
    assert read_layout_file(make_png((768, 512), prompt=graph), "a.png").document.size == (768, 512)


def test_a_png_with_a_layout_chunk_or_a_typed_prompt():
    layout = make_document(make_text("A", [0, 0, 64, 64]))
    assert read_layout_file(make_png(layout=layout.to_dict()), "a.png").document == layout
    graph = {"1": {"class_type": "MossPressEncode", "inputs": {"prompt": compile_source(DRAFT)}}}
    assert read_layout_file(make_png((1024, 1536), prompt=graph), "a.png").document == read_layout(DRAFT).document


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_files_as_editors_save_them(encoding):
    assert read_layout_file(DRAFT_JSON.encode(encoding), "a.json").document == read_layout(DRAFT).document


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (make_png(), "No layout is saved"),
        (make_png(prompt={"1": make_layout_node(DRAFT_JSON)})[:60], "damaged"),
        (make_png(prompt=[1]), "damaged"),
        (make_png(prompt={"1": make_layout_node(["1", 1])}), "No layout is saved"),
        (make_png(prompt={"1": make_layout_node(DRAFT_JSON), "2": make_layout_node("A kite.")}), "several layouts"),
        (b"\xff\xd8\xff\xe0JFIF", "neither a PNG nor UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_names_an_invalid_file(content, message):
    with pytest.raises(LayoutError, match=f"mine.png.*{message}"):
        read_layout_file(content, "mine.png")


OFF_CANVAS = json.dumps(
    make_draft(make_text("Open", [-20, 100.5, 900, 300]), make_object("A baker.", [-4.5, 400, 800, 1100]))
)


@pytest.mark.parametrize(
    "source",
    [
        *(re.sub(r'"([^"]*)"', rf"{opening}\1{closing}", OFF_CANVAS) for opening, closing in ["””", "„“", "„”", "‘’"]),
        OFF_CANVAS.replace(": ", "：").replace(", ", "，"),
        OFF_CANVAS.replace("[-", "[−"),
        OFF_CANVAS.replace("[-", "[–"),
        OFF_CANVAS.replace("{", '{"$schema": "layout.schema.json", ', 1),
        f"[{OFF_CANVAS}]",
    ],
    ids=range(9),
)
def test_typed_punctuation_and_wrappers_give_the_same_layout(source):
    assert read_layout(source).document == read_layout(OFF_CANVAS).document


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (OFF_CANVAS.replace('"', "&quot;"), "HTML entities"),
        (OFF_CANVAS.replace('"', '\\"'), "escaped"),
        ("{\\rtf1\\ansi " + OFF_CANVAS.replace("{", "\\{").replace("}", "\\}") + "}", "rich text"),
        ("items:\n  - text: Open\n    bbox: [0, 0, 90, 30]", "YAML"),
    ],
    ids=range(4),
)
def test_a_layout_in_another_notation_is_not_read_as_prose(source, message):
    with pytest.raises(LayoutError, match=message):
        read_layout(source)
