import json
from pathlib import Path

import pytest
from hypothesis import given

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.arrange.formats import reformat
from comfyui_moss_press.layout.build import arrange_complete_layout, build
from comfyui_moss_press.layout.colors import describe_color
from comfyui_moss_press.layout.compile import compile_prompt, export_draft
from comfyui_moss_press.layout.document import create_json_schema
from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.geometry import compute_sampled_size
from comfyui_moss_press.layout.reading.text import read_layout
from support.layouts import compile_source, drafts, make_block, make_document, make_draft, make_object, make_text
from tools.pack import ROOT

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_draft_compiles_to_the_exact_prompt():
    source = make_draft(make_text("Café “Noël” – 9,50 € 春节", [100, 200, 900, 400]))
    source["summary"] |= {"palette": ["red"], "canvas": "single", "meta": ["poster"]}
    assert compile_source(source) == (
        '{"summary":{"meta":["poster"],"canvas":"single","palette":["red"],"caption":"A poster."},'
        '"items":[{"label":"text","caption":"Black type.","text":"Café “Noël” – 9,50 € 春节",'
        '"bbox":[-568,-412,-368,388]}],"bbox_coord_space":"abs_centralized","bbox_format":"yxyx"}'
    )


def test_the_box_is_the_same_after_export_and_import():
    exported = export_draft(arrange(make_document(make_text("A", [100, 200, 900, 400]))))
    assert json.loads(compile_source(json.dumps(exported)))["items"][0]["bbox"] == [-568, -412, -368, 388]


def test_edges_are_rounded_outward():
    source = make_draft(make_object(bbox=[176.9, 224.5, 799.1, 863.5]), width=1536, height=1024)
    assert json.loads(compile_source(source))["items"][0]["bbox"] == [-288, -592, 352, 32]


def test_a_caption_alone_compiles_to_prose():
    assert compile_source('{"caption": "A {red|blue} kite."}') == "A {red|blue} kite."
    assert compute_sampled_size(read_layout("A kite.", 512, 768).document.size) == (512, 768)


def test_an_odd_size_is_sampled_at_the_nearest_multiple_of_16_and_preserved():
    document = make_document(make_object(bbox=[0, 0, 1080, 1350]), width=1080, height=1350)
    prompt = compile_prompt(arrange(document))
    assert compute_sampled_size(document.size) == (1088, 1344)
    assert json.loads(prompt)["items"][0]["bbox"] == [-672, -544, 672, 544]
    assert read_layout(document.to_json()).document.size == (1080, 1350)


@given(drafts())
def test_round_trips_are_exact(source):
    document = read_layout(json.dumps(source)).document
    prompt = compile_prompt(arrange(document))
    assert export_draft(arrange(document)) == source
    assert read_layout(document.to_json()).document == document
    assert read_layout(prompt, source["width"], source["height"]).document == document
    assert prompt == json.dumps(json.loads(prompt), ensure_ascii=False, separators=(",", ":"))


def test_published_layouts_round_trip(published_layouts):
    for name, source, size, official_draft in published_layouts:
        assert compile_source(source, *size) == json.dumps(
            json.loads(source), ensure_ascii=False, separators=(",", ":")
        ), name
        if official_draft:
            assert export_draft(arrange(read_layout(source, *size).document)) == official_draft, name
            assert compile_source(official_draft) == compile_source(source, *size), name


def test_styles_and_the_palette_are_described_in_captions():
    document = make_document(
        make_text("HELLO", [0, 0, 900, 200], caption="Embossed", style="loud", align="left"),
        make_block(
            "stack", make_text("there", caption=""), make_object(color="accent"), bbox=[0, 300, 900, 900], font="serif"
        ),
        palette={"ink": "#12351f", "accent": "copper"},
        styles={"loud": {"role": "title", "font": "bold slab", "color": "ink"}, "body": {"color": "accent"}},
        background="cream",
    )
    prompt = json.loads(compile_prompt(arrange(document)))
    assert [item["caption"] for item in prompt["items"]] == [
        "Embossed. Large dark green bold slab title, left aligned.",
        "Copper serif text, centered.",
        "A red ball. In copper.",
    ]
    assert prompt["summary"] == {"palette": ["dark green", "copper"], "caption": "A poster. The background is cream."}


def test_a_blocks_color_overrides_the_style_of_a_role():
    stack = make_block(
        "stack",
        make_text("A", caption=""),
        make_text("B", caption="", style="body"),
        bbox=[0, 0, 900, 900],
        color="red",
    )
    document = make_document(stack, styles={"body": {"color": "blue", "font": "serif"}})
    captions = [item.caption for item in arrange(document).items]
    assert captions == ["Red serif text, centered.", "Blue serif text, centered."]


def test_the_manuals_example_has_no_findings(counter):
    example = (ROOT / "docs" / "reference" / "layouts.md").read_text("utf-8").split("```json")[1].split("```")[0]
    report = build(read_layout(example).document, counter).report
    assert (report["item_count"], report["findings"]) == (8, [])


@pytest.mark.parametrize(
    ("code", "expected_name"),
    [("#000", "black"), ("#FFFFFF", "white"), ("#d62020", "red"), ("#f6eedb", "cream"), ("#0a1f5c", "dark blue")],
)
def test_hex_colors_are_described(code, expected_name):
    assert describe_color(code) == expected_name


def test_hidden_entries_are_omitted():
    document = make_document(
        make_text("A", [0, 0, 99, 99], hidden=True),
        make_block("stack", make_text("B", hidden=True), make_text("C"), bbox=[0, 0, 500, 500]),
    )
    assert [item.text for item in arrange(document).items] == ["C"]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([make_text(" ", [0, 0, 99, 99])], "Item 1 .* has no text"),
        ([make_object("", [0, 0, 99, 99])], "Item 1 .* has no caption"),
    ],
)
def test_blank_items_are_not_compiled(items, message):
    with pytest.raises(LayoutError, match=message):
        arrange_complete_layout(make_document(*items))


def test_a_version_1_document_loads_without_loss():
    """The fixture uses every key of version 1. It must never be edited."""
    saved = json.loads((FIXTURES / "version-1.json").read_bytes())
    document = read_layout(saved).document
    assert document.to_dict() == saved
    first_item = json.loads(compile_prompt(arrange(document)))["items"][0]
    assert first_item == {
        "label": "text",
        "caption": "Embossed. Large dark green bold serif title, left aligned.",
        "text": "Café 春节",
        "tags": ["headline"],
        "palette": ["gold"],
        "bbox": [-704, -448, -568, 448],
    }
    assert {item.text for item in arrange(document).items if item.text} == {
        "Café 春节", "Open daily", "Dish", "Notes", "Price", "Soup", "With bread", "9.50",
    }  # fmt: skip
    assert reformat(document, 1920, 1080).items[0].bbox == (100, 50, 900, 200)


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs" / "layout.schema.json").read_bytes()) == create_json_schema(), (
        "python -m tools.layout_schema"
    )
