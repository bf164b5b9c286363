from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.arrange.formats import reformat
from comfyui_moss_press.layout.geometry import Box, find_overlapping_pairs
from comfyui_moss_press.layout.reading.text import read_layout
from support.layouts import (
    DISHES,
    boxes,
    get_boxes_by_name,
    make_block,
    make_document,
    make_object,
    make_text,
    realistic_texts,
    sides,
)

CONTENT_BOX = [64, 64, 960, 1472]


def test_the_same_aspect_ratio_is_only_scaled():
    assert reformat(make_document(make_text("A", [100, 200, 900, 400])), 512, 768).items[0].bbox == (50, 100, 450, 200)


def test_a_stack_becomes_columns_and_keeps_its_margins():
    tall = make_document(
        make_block("stack", make_text("Title", role="title"), make_object("P"), make_text("Date"), bbox=CONTENT_BOX)
    )
    wide = reformat(tall, 1536, 1024)
    assert (wide.items[0].block, wide.items[0].bbox) == ("columns", (64, 64, 1472, 960))
    item_boxes = get_boxes_by_name(wide)
    assert max(item_boxes["Title"].right, item_boxes["Date"].right) < item_boxes["P"].left
    assert item_boxes["P"].aspect == pytest.approx(get_boxes_by_name(tall)["P"].aspect, rel=0.01)
    assert read_layout(wide.to_json()).document == wide
    assert tall.items[0].block == "stack"


def test_columns_become_a_stack_unless_turn_is_false():
    for turn, kind in [(True, "stack"), (False, "columns")]:
        wide = make_document(
            make_block("columns", make_text("A"), make_object(), bbox=[64, 64, 1472, 960], turn=turn),
            width=1536,
            height=1024,
        )
        assert reformat(wide, 1024, 1536).items[0].block == kind


def test_a_long_table_is_split_into_parts_on_a_wide_canvas():
    wide = reformat(make_document({"block": "table", "rows": DISHES, "bbox": CONTENT_BOX}), 1920, 1080)
    assert len({item.box.left for item in arrange(wide).items[::2]}) > 1


def test_top_level_items_are_rearranged():
    tall = make_document(
        make_text("Title", [112, 100, 912, 300]),
        make_object("P", [112, 360, 912, 1160]),
        make_text("Date", [212, 1300, 812, 1400]),
    )
    item_boxes = get_boxes_by_name(reformat(tall, 1536, 864))
    assert item_boxes["Title"].right < item_boxes["P"].left
    assert item_boxes["P"].width == pytest.approx(item_boxes["P"].height, abs=1) and item_boxes["P"].width > 600


@pytest.mark.parametrize("anchors", [{}, {"anchor_x": "right", "anchor_y": "bottom"}])
def test_a_logo_stays_in_its_corner_and_a_background_still_covers(anchors):
    tall = make_document(make_object("Sky", [0, 0, 1024, 1536]), make_object("Logo", [864, 1376, 984, 1496], **anchors))
    assert get_boxes_by_name(reformat(tall, 1536, 1024)) == {"Sky": (0, 0, 1536, 1024), "Logo": (1376, 864, 1496, 984)}


def test_a_centered_block_stays_centered_beside_a_logo():
    tall = make_document(
        make_block("stack", make_text("A"), bbox=[112, 88, 912, 1368]), make_object("Logo", [872, 1384, 992, 1504])
    )
    left, _, right, _ = reformat(tall, 1536, 1024).items[0].bbox
    assert (left, right) == (112, 1536 - 112)


def test_text_stays_on_the_object_that_it_overlaps():
    square = make_document(
        make_object("Jar", [100, 200, 500, 800]), make_text("HONEY", [120, 420, 480, 520]), height=1024
    )
    for size in [(1920, 640), (640, 1920)]:
        item_boxes = get_boxes_by_name(reformat(square, *size))
        assert not item_boxes["HONEY"].compute_overhang(item_boxes["Jar"])


def test_a_manually_positioned_box_applies_in_its_format_only():
    document = make_document(
        make_text("A", [0, 0, 512, 96], formats={"1536x1024": [10, 20, 30, 40]}),
        make_object("New", formats={"2048x3072": [0, 0, 200, 200]}),
    )
    assert get_boxes_by_name(reformat(document, 1536, 1024))["A"] == (10, 20, 30, 40)
    assert get_boxes_by_name(document) == {"A": (0, 0, 512, 96), "New": (0, 0, 100, 100)}


@st.composite
def draw_top_level_item(draw):
    left, top = draw(st.integers(0, 900)), draw(st.integers(0, 1400))
    bbox = [left, top, min(left + draw(st.integers(60, 600)), 1024), min(top + draw(st.integers(60, 500)), 1536)]
    anchors = {"anchor_x": st.sampled_from(["left", "center", "right"]), "anchor_y": st.sampled_from(["top", "bottom"])}
    keys = draw(st.fixed_dictionaries({}, optional=anchors))
    return make_text(draw(realistic_texts), bbox, **keys) if draw(st.booleans()) else make_object(bbox=bbox, **keys)


@given(st.lists(draw_top_level_item(), min_size=1, max_size=7), sides, sides)
def test_no_format_distorts_an_object_or_adds_an_overlap(items, width, height):
    before = [Box(*item["bbox"]) for item in items]
    after = [Box(*entry.bbox) for entry in reformat(make_document(*items), width, height).items]
    assert not any(box.compute_overhang(Box(0, 0, width, height)) for box in after)
    assert set(find_overlapping_pairs(after)) <= set(find_overlapping_pairs(before))
    for item, old, new in zip(items, before, after, strict=True):
        if item["label"] == "object":
            assert abs(new.width - new.height * old.aspect) <= 1 + old.aspect + 0.021 * new.width


@given(st.lists(boxes(100, 100), max_size=12))
def test_the_sweep_finds_exactly_the_overlapping_pairs(edges):
    input_boxes = [Box(*box) for box in edges]
    expected = [
        (a, b) for a, b in combinations(range(len(input_boxes)), 2) if input_boxes[a].intersect(input_boxes[b]).area
    ]
    assert sorted(find_overlapping_pairs(input_boxes)) == expected


def test_a_small_block_moves_beside_the_object_on_a_wide_canvas():
    text_block = make_block("stack", make_text("Mug"), make_text("9.50"), bbox=[80, 800, 940, 1200])
    item_boxes = get_boxes_by_name(
        reformat(make_document(make_object(bbox=[192, 80, 832, 720]), text_block, height=1280), 1920, 1080)
    )
    assert item_boxes["A red ball."].right < item_boxes["Mug"].left
    assert item_boxes["A red ball."].height > 640
