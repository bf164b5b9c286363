from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.arrange.formats import reformat
from comfyui_moss_press.layout.build import arrange_complete_layout, build
from comfyui_moss_press.layout.compile import compute_sampled_box
from comfyui_moss_press.layout.document import Item, Table, walk_entries
from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.geometry import compute_sampled_size
from comfyui_moss_press.layout.reading.rows import read_rows
from comfyui_moss_press.layout.starters import STARTERS, starter
from comfyui_moss_press.layout.text.metrics import MeasuredText, measure_wrapped_text
from support.layouts import (
    DISHES,
    blocks,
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


def make_menu(dishes, **keys):
    return make_document({"block": "table", "rows": dishes, "bbox": CONTENT_BOX, **keys})


def get_font_sizes(document):
    return [item.setting.font_size for item in arrange(document).items]


@given(st.data(), blocks, sides, sides, st.none() | st.tuples(sides, sides))
def test_arranged_text_never_overlaps_or_leaves_the_canvas(data, content, width, height, other_size):
    bbox = data.draw(boxes(width + 40, height + 40, min_side=200))
    document = reformat(make_document(content | {"bbox": bbox}, width=width, height=height), *(other_size or ()))
    text_items = [item for item in arrange(document).items if item.label == "text"]

    expected_texts = [entry.text for entry in walk_entries(document.items) if isinstance(entry, Item) and entry.text]
    expected_texts += [
        cell
        for entry in walk_entries(document.items)
        if isinstance(entry, Table)
        for row in entry.rows
        for cell in row
        if cell
    ]
    assert {item.text for item in text_items} == set(expected_texts)
    assert len(text_items) >= len(expected_texts)  # a header repeats in each part

    # Boxes of at most 2 px are reported as too small, and are exempt from these assertions.
    sampled_boxes = [
        compute_sampled_box(item.box, document.size) for item in text_items if min(item.box.width, item.box.height) > 2
    ]
    assert not any(box.compute_overhang(compute_sampled_size(document.size).box) for box in sampled_boxes)
    assert not any(first.intersect(second).area for first, second in combinations(sampled_boxes, 2))


@given(realistic_texts, st.integers(5, 2000), st.integers(5, 2000))
def test_fitted_text_is_complete_and_inside_its_box(text, width, height):
    wrapped_text = MeasuredText(text).fit_to_box(width, height)
    used_width, used_height = measure_wrapped_text(wrapped_text)
    assert used_width <= width + 0.01 and used_height <= height + 0.01
    assert "".join("".join(wrapped_text.lines).split()) == "".join(text.split())


def test_chinese_wraps_anywhere_except_before_closing_punctuation():
    assert MeasuredText("把日常，过成诗。").wrap(3) == ["把日", "常，过", "成诗。"]
    assert MeasuredText("市集(周五晚), 见").wrap(3) == ["市集", "(周五", "晚), 见"]


def test_text_is_sized_by_role_and_length():
    roles = ["title", "subtitle", "heading", "body", "small"]
    sizes = get_font_sizes(
        make_document(make_block("stack", *(make_text("Spring fair", role=role) for role in roles), bbox=CONTENT_BOX))
    )
    assert sizes == sorted(set(sizes), reverse=True)
    for short, long in [("Fair", "The twelfth annual spring fair"), ("庙会", "第十二届春季传统文化庙会开幕")]:
        big, small = get_font_sizes(
            make_document(
                make_block("stack", make_text(short, role="title"), make_text(long, role="title"), bbox=CONTENT_BOX)
            )
        )
        assert big > 1.3 * small


def test_an_object_takes_the_free_height_of_a_stack():
    item_boxes = get_boxes_by_name(
        make_document(make_block("stack", make_text("A"), make_object("P"), make_text("B"), bbox=CONTENT_BOX))
    )
    assert (item_boxes["A"].top, item_boxes["B"].bottom) == (64, 1472)
    assert item_boxes["A"].bottom < item_boxes["P"].top and item_boxes["P"].height > 1100


def test_columns_share_the_width_by_weight():
    item_boxes = get_boxes_by_name(
        make_document(make_block("columns", make_object("A", weight=3), make_object("B"), bbox=CONTENT_BOX, gap=0))
    )
    assert (item_boxes["A"], item_boxes["B"]) == ((64, 64, 736, 1472), (736, 64, 960, 1472))


def test_a_grid_derives_its_column_count_from_its_box():
    for bbox, column_count in [([0, 0, 600, 900], 2), ([0, 0, 900, 600], 3), ([0, 0, 1000, 150], 6)]:
        items = arrange(make_document(make_block("grid", *[make_object()] * 6, bbox=bbox))).items
        assert len({cell.box.left for cell in items}) == column_count


def test_a_block_with_a_caption_has_a_panel_behind_it():
    panel, text_item = arrange(
        make_document(make_block("stack", make_text("A"), caption="A card.", fill="white", bbox=CONTENT_BOX))
    ).items
    assert (panel.label, panel.caption, list(panel.box)) == ("object", "A card. In white.", CONTENT_BOX)
    assert not text_item.box.compute_overhang(panel.box)


@pytest.mark.parametrize("dishes", [DISHES[:8], [("宫保鸡丁", "38元"), ("米饭", "3元"), ("清蒸东星斑", "时价")]])
def test_names_and_prices_align(dishes):
    items = arrange(make_menu(dishes, across=1)).items
    names, prices = items[::2], items[1::2]
    assert [(name.text, price.text) for name, price in zip(names, prices, strict=True)] == list(dishes)
    assert {name.box.left for name in names} == {64} and {price.box.right for price in prices} == {960}
    assert [name.box.top for name in names] == [price.box.top for price in prices]
    assert len({cell.setting.font_size for cell in items}) == 1


def test_a_description_goes_under_its_dish_and_a_heading_is_larger():
    heading, name, price, note = arrange(make_menu([["Starters"], ["Soup", "With bread", "7"]])).items
    assert note.box.top >= name.box.bottom and note.box.left == name.box.left and price.box.top == name.box.top
    assert heading.setting.font_size > name.setting.font_size > note.setting.font_size


def test_a_table_reflows_when_a_row_is_added():
    before, after = (
        get_boxes_by_name(make_menu(DISHES, across=1)),
        get_boxes_by_name(make_menu([*DISHES, ("Tea", "2")], across=1)),
    )
    assert after["Espresso"].bottom < after["Tea"].top and after["Tea"].bottom <= 1472
    assert after["Espresso"].top < before["Espresso"].top


@pytest.mark.parametrize("note", ["", "\tWith herbs and olive oil"])
def test_a_menu_of_twenty_dishes_is_one_paste_and_under_3200_tokens(counter, note):
    document = starter("menu")
    table = next(entry for entry in walk_entries(document.items) if isinstance(entry, Table))
    table.rows = read_rows("\n".join(f"{name}{note}\t{price}" for name, price in DISHES)).rows
    report = build(document, counter).report
    assert report["item_count"] >= 40
    assert report["tokens"] < 3200
    assert report["findings"] == []


def test_a_block_that_is_too_small_raises_instead_of_dropping_items():
    with pytest.raises(LayoutError, match="does not fit in its block"):
        arrange_complete_layout(make_menu(DISHES, bbox=[0, 0, 8, 8]))


@pytest.mark.parametrize("name", STARTERS)
def test_starters_have_no_findings_in_any_common_format(counter, name):
    for size in [(0, 0), (1024, 1024), (1080, 1350), (1080, 1920), (1920, 1080)]:
        assert build(reformat(starter(name), *size), counter).report["findings"] == [], size
