import json

import pytest

from comfyui_moss_press.layout.arrange.arrangement import get_background_color
from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.expander.design.palette import lightness
from comfyui_moss_press.layout.reading.text import read_layout
from comfyui_moss_press.layout.starters import starter
from support.llm import ScriptedLlmBackend

THREE_BOXES = json.dumps(
    {
        "width": 1024,
        "height": 1024,
        "bbox_coord_space": "abs",
        "bbox_format": "xyxy",
        "summary": {"caption": "A poster on a cream background."},
        "items": [
            {"label": "text", "caption": "Black title.", "text": "Café “Noël”", "bbox": [100, 60, 924, 240]},
            {"label": "object", "caption": "A cup.", "bbox": [262, 280, 762, 720]},
            {"label": "text", "caption": "A line.", "text": "Opens 4 May, entry $5", "bbox": [200, 760, 824, 820]},
        ],
    },
    ensure_ascii=False,
)


def list_text_box_pairs(document):
    return [(item.text, item.box) for item in arrange(document).items]


def list_texts(document):
    return [text for text, _ in list_text_box_pairs(document) if text]


def list_captions(document):
    return [item.caption for item in arrange(document).items]


ORIGINAL = read_layout(THREE_BOXES).document


def test_a_three_box_layout_as_the_request_gets_richer_captions(run_expander):
    document = run_expander(THREE_BOXES, ScriptedLlmBackend({"items": [], "lines": ["A new slogan"]})).document
    assert list_text_box_pairs(document) == list_text_box_pairs(ORIGINAL)
    assert list_captions(document) == [f"{caption} Crisp and finely finished." for caption in list_captions(ORIGINAL)]


def test_rules_enrich_captions_and_note_the_missing_model(expand_with_report):
    document, report = expand_with_report(THREE_BOXES)
    assert (
        list_text_box_pairs(document) == list_text_box_pairs(ORIGINAL)
        and list_captions(document)[0] == "Black title. Large title."
    )
    assert "no language model" in report["notes"][0]


@pytest.mark.parametrize("has_model", [False, True])
@pytest.mark.parametrize("instruction", ["darker, and add a price of $12", "颜色深一点，再加上“$12”"])
def test_one_instruction_darkens_the_layout_and_adds_a_price(expand_with_report, has_model, instruction):
    document, report = expand_with_report(instruction, ScriptedLlmBackend() if has_model else None, THREE_BOXES)
    assert list_text_box_pairs(document)[:3] == list_text_box_pairs(ORIGINAL) and list_texts(document)[2:] == ["$12"]
    assert lightness(document.background) < 0.3 and "cream" not in document.summary.caption
    assert "Black" not in list_captions(document)[0] and report["findings"] == []


def test_a_price_that_was_not_given_is_not_invented(expand_with_report):
    document, report = expand_with_report(
        "darker, and add a price", ScriptedLlmBackend({"lines": ["Only $9.99"]}), THREE_BOXES
    )
    assert list_text_box_pairs(document) == list_text_box_pairs(ORIGINAL) and "no price was given" in report["notes"][0]


@pytest.mark.parametrize("request_", ['{}\nchange the title to "Tea"', 'change the title to "Tea":\n```json\n{}\n```'])
def test_the_layout_may_be_pasted_into_the_request(run_expander, request_):
    assert list_texts(run_expander(request_.replace("{}", THREE_BOXES)).document)[0] == "Tea"


@pytest.mark.parametrize(
    ("instruction", "expected_texts"),
    [
        ('change "4 May" to "9 June"', ["Café “Noël”", "Opens 9 June, entry $5"]),
        ("change the price to $7.50", ["Café “Noël”", "Opens 4 May, entry $7.50"]),
        ("change the date to 9 June and remove the title", ["Opens 9 June, entry $5"]),
        ("change the title to Red Sky", ["Red Sky", "Opens 4 May, entry $5"]),
        ("change the title to red", ["Café “Noël”", "Opens 4 May, entry $5"]),
        ("把标题改成“冬日咖啡”", ["冬日咖啡", "Opens 4 May, entry $5"]),
        ('remove "entry $5"', ["Café “Noël”", "Opens 4 May"]),
        ("change the price to $9 and the date to 1 June", ["Café “Noël”", "Opens 1 June, entry $9"]),
        ("change the title to Rock, Paper, Scissors", ["Rock, Paper, Scissors", "Opens 4 May, entry $5"]),
        ("change the title to Dune: Part Two", ["Dune: Part Two", "Opens 4 May, entry $5"]),
        ("change the title to: Tea", ["Tea", "Opens 4 May, entry $5"]),
        ("entry is now $6", ["Café “Noël”", "Opens 4 May, entry $6"]),
        ("remove the clutter", ["Café “Noël”", "Opens 4 May, entry $5"]),
    ],
)
def test_only_the_targeted_text_changes(run_expander, instruction, expected_texts):
    for llm_backend in (None, ScriptedLlmBackend()):
        document = run_expander(instruction, llm_backend, THREE_BOXES).document
        assert list_texts(document) == expected_texts
        assert {box for _, box in list_text_box_pairs(document)} <= {box for _, box in list_text_box_pairs(ORIGINAL)}


def test_menu_rows_are_added_removed_and_changed(run_expander):
    instruction = "add Plum cake 7.50, remove Grilled sardines, change the price of Almond tart to 9"
    instruction += ", Burrata is now 12"
    actual = list_texts(run_expander(instruction, layout=starter("menu").to_json()).document)
    expected = [text for text in list_texts(starter("menu")) if text not in ("Grilled sardines", "9.50")]
    expected[expected.index("8")], expected[expected.index("11")] = "9", "12"
    assert actual == [*expected[:-1], "Plum cake", "7.50", expected[-1]]


@pytest.mark.parametrize(
    ("instruction", "message"),
    [('remove "Soup of the day"', "has no"), ("change the price to 4", "could be any of")],
)
def test_an_ambiguous_or_missing_target_raises(run_expander, instruction, message):
    with pytest.raises(LayoutError, match=message):
        run_expander(instruction, layout=starter("menu").to_json())


@pytest.mark.parametrize("name", ["poster", "menu", "infographic", "card", "slide", "cover", "banner"])
def test_an_addition_moves_nothing(expand_with_report, name):
    document, report = expand_with_report('darker, add "Sold out"', layout=starter(name).to_json())
    assert (
        list_text_box_pairs(document)[:-1] == list_text_box_pairs(starter(name))
        and list_texts(document)[-1] == "Sold out"
    )
    assert report["findings"] == [] and sum(get_background_color(arrange(document))) < sum(
        get_background_color(arrange(starter(name)))
    )


def test_a_replaced_or_removed_image_is_also_removed_from_the_summary(run_expander):
    layout = run_expander('poster "Blue Hour" with a saxophone').document.to_json()
    swapped = run_expander("replace the saxophone with a trumpet", layout=layout).document.to_json()
    assert "saxophone" not in swapped and swapped.count("trumpet") == 2
    assert "saxophone" not in run_expander("remove the picture", layout=layout).document.to_json()


def test_the_note_on_a_replaced_image_quotes_the_instruction(expand_with_report):
    _, report = expand_with_report("replace the cup with a «moka» pot", layout=THREE_BOXES)
    assert report["notes"] == ['Changed the picture "A cup." to "a «moka» pot".']


def test_removing_a_header_that_is_printed_twice_removes_no_dish(run_expander):
    rows = [["Dish", "Price"], *([f"Soup {letter}", "4"] for letter in "ABCDEF")]
    table = {"block": "table", "bbox": [0, 0, 1024, 512], "rows": rows, "header": True, "across": 2}
    layout = json.dumps({"version": 1, "width": 1024, "height": 1024, "items": [table]})
    assert run_expander('remove "Dish"', layout=layout).document.items[0].rows == rows[1:]


def test_requesting_the_current_orientation_keeps_the_size(run_expander):
    layouts = [run_expander('poster "A"', width=width, height=1536).document for width in range(1000, 1012)]
    assert all(
        run_expander("make it portrait", layout=layout.to_json()).document.size == layout.size for layout in layouts
    )


def test_another_orientation_changes_the_size_and_keeps_the_texts(run_expander):
    document = run_expander("make it landscape", layout=starter("poster").to_json()).document
    assert document.size == (1536, 1024) and sorted(list_texts(document)) == sorted(list_texts(starter("poster")))


def test_enlarging_the_title_changes_only_its_box(run_expander):
    document = run_expander("make the title bigger", layout=THREE_BOXES).document
    assert (
        list_text_box_pairs(document)[0][1].height == 225
        and list_text_box_pairs(document)[1:] == list_text_box_pairs(ORIGINAL)[1:]
    )


def test_a_model_restyles_and_writes_only_what_was_asked_for(expand_with_report):
    answer = {
        "changes": [{"id": "e2", "caption": "A teapot."}],
        "lines": ["Warm up with us"],
        "pictures": ["A holly sprig."],
    }
    document, report = expand_with_report(
        "a teapot would suit it better, add a slogan, add some holly", ScriptedLlmBackend(answer), THREE_BOXES
    )
    assert (
        list_text_box_pairs(document)[:3] == list_text_box_pairs(ORIGINAL) and list_captions(document)[1] == "A teapot."
    )
    assert (
        report["written"] == list_texts(document)[2:] == ["Warm up with us"]
        and list_captions(document)[-1] == "A holly sprig."
    )
    assert list_texts(
        expand_with_report("add a slogan", ScriptedLlmBackend(answer), THREE_BOXES, may_write=False).document
    ) == list_texts(ORIGINAL)


def test_a_caption_that_contradicts_its_box_is_reverted(expand_with_report):
    llm_backend = ScriptedLlmBackend({"changes": [{"id": "e1", "caption": "A title at the bottom."}]})
    document, report = expand_with_report("more festive", llm_backend, THREE_BOXES)
    assert (
        list_captions(document) == list_captions(ORIGINAL)
        and report["findings"] == []
        and len(llm_backend.requests) == 3
    )


def test_a_truncated_layout_raises(run_expander):
    with pytest.raises(LayoutError, match="cut off"):
        run_expander(THREE_BOXES[:-40])
