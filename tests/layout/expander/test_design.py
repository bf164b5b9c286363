import json
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.document import Document
from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.expander.design.own_boxes import PAGE, apart
from comfyui_moss_press.layout.expander.design.palette import COLORS, Palette, legible, reads_on
from comfyui_moss_press.layout.expander.pipeline import ExpansionOptions, expand_request, find_missing_texts
from comfyui_moss_press.layout.geometry import Box
from comfyui_moss_press.layout.reading.text import read_layout
from support.llm import ScriptedLlmBackend
from tools.bench.expander_cases import Case, evaluate_case, read_cases

CASES = read_cases()
deterministic = settings(max_examples=60, derandomize=True, deadline=None)


def get_boxes_by_text(document):
    return {item.text: item.box for item in arrange(document).items if item.text}


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_every_rule_based_alternative_is_valid(case, counter):
    for expansion in expand_request(case.request, counter, None, ExpansionOptions(alternatives=4)):
        document = expansion.document
        assert all(evaluate_case(document, case, counter))
        assert expansion.preflight_result.findings == []
        assert read_layout(document.to_json()).document == document


def test_the_checks_detect_an_invalid_layout(counter):
    item = {"label": "text", "text": "0PEN", "bbox": [0, 0, 1100, 200], "caption": "word " * 2500}
    document = Document(width=1024, height=1024, items=[item, item])
    assert not any(evaluate_case(document, Case("", ["OPEN"]), counter))
    assert find_missing_texts(["OPEN", "0PEN"], arrange(document)) == ["OPEN"]
    assert find_missing_texts(["0PEN"] * 3, arrange(document)) == ["0PEN"]


@deterministic
@given(st.sampled_from(CASES), st.integers(512, 2048), st.integers(512, 2048), st.integers(0, 99))
def test_any_canvas_holds_all_texts_without_overlap(run_expander, counter, case, width, height, seed):
    document = run_expander(case.request, width=width, height=height, seed=seed).document
    assert document.size == (width, height)
    assert all(evaluate_case(document, case, counter))


def test_a_seed_is_reproducible_and_alternatives_differ(counter):
    def expand_alternatives(seed):
        return expand_request(CASES[0].request, counter, None, ExpansionOptions(seed=seed, alternatives=4))

    assert (
        expand_alternatives(5) == expand_alternatives(5) != expand_alternatives(6)
        and expand_alternatives(5)[1] == expand_alternatives(6)[0]
    )
    assert len({expansion.draft.arrangement for expansion in expand_alternatives(5)}) == 4


@pytest.mark.parametrize("seed", range(6))
def test_position_hints_are_applied(run_expander, seed):
    request = 'poster, title "Tides", "NEW" in the top right corner, "No. 4" at the bottom left'
    actual_boxes = get_boxes_by_text(run_expander(request, seed=seed).document)
    assert actual_boxes["NEW"].left > 700 and actual_boxes["NEW"].bottom < 300
    assert actual_boxes["No. 4"].right < 400 and actual_boxes["No. 4"].top > 1250
    assert actual_boxes["Tides"].height > 2 * actual_boxes["NEW"].height


def test_named_colors_override_the_theme_and_the_model(run_expander):
    answer = {"colors": {"page": "pink", "text": "pink", "accent": "pink"}}
    for llm_backend in (None, ScriptedLlmBackend(answer)):
        palette = run_expander('jazz poster "A", green background, white text', llm_backend).document.palette
        assert (palette["page"], palette["text"]) == ("green", "white")


def test_any_colors_that_a_model_selects_have_enough_contrast():
    for background in COLORS:
        for text_color in COLORS:
            palette = legible(Palette(background, text_color, text_color), [])
            assert (
                palette.page == background
                and reads_on(palette.text, background, 0.4)
                and reads_on(palette.accent, background, 0.27)
            )


def test_a_scene_is_prose(expand_with_report):
    assert expand_with_report("a fox in snow").document.to_dict()["summary"] == {"caption": "A fox in snow"}
    document, report = expand_with_report('a cat holding a sign that says "hi"', ScriptedLlmBackend())
    assert document.items == [] and report["kind"] == "scene"
    assert document.summary.caption == 'A cat holding a sign that says "hi". Low golden light and long shadows.'


def test_a_long_menu_shares_boxes_and_keeps_each_price_with_its_dish(expand_with_report):
    rows = [(f"招牌小炒{chr(0x4E00 + number)}号", f"{number + 10}元") for number in range(140)]
    document, report = expand_with_report("菜单“大碗”\n" + "\n".join(map(" ".join, rows)))
    lines = {line for text in get_boxes_by_text(document) for line in text.split("\n")}
    assert {f"{name}  {price}" for name, price in rows} <= lines
    assert report["findings"] == [] and any("share" in note for note in report["notes"])


def test_text_over_the_token_limit_raises_and_is_never_truncated(run_expander):
    with pytest.raises(LayoutError, match=r"none was cut.*tokens and the model reads 4,096"):
        run_expander("poster:\n" + "\n".join(f"Title: Word{number}" for number in range(200)))
    llm_backend = ScriptedLlmBackend()
    paragraphs = ["".join(chr(0x5000 + (row * 400 + column) * 7 % 9000) for column in range(400)) for row in range(15)]
    with pytest.raises(LayoutError, match=r"tokens and the model reads 4,096.*none was cut"):
        run_expander("海报，文案如下：\n" + "\n".join(paragraphs), llm_backend)
    assert llm_backend.requests == []


def test_an_empty_request_is_refused(run_expander):
    with pytest.raises(LayoutError, match="request is empty"):
        run_expander(" \n")


def test_the_models_choices_are_applied_to_the_design(run_expander):
    answer = {
        "arrangement": "picture_bottom",
        "roles": {"c1": "small", "c2": "title"},
        "colors": {"page": "dark green", "text": "cream", "accent": "gold"},
    }
    document = run_expander('poster with "Club presents" and "Lanterns"', ScriptedLlmBackend(answer)).document
    kicker, title, image = sorted(arrange(document).items, key=lambda item: item.box.top)
    assert (kicker.text, title.text, image.caption) == ("Club presents", "Lanterns", "A brass lantern.")
    assert title.caption.startswith("Large cream tall narrow grotesque title") and image.box.bottom == 1536
    assert document.palette["page"] == "dark green"


def test_a_weak_models_errors_are_corrected(run_expander):
    answer = {
        "picture": "Blue Hour",
        "lettering": "pale green",
        "roles": {"c1": "small", "c2": "title", "c3": "subtitle"},
    }
    document = run_expander('jazz poster, "Blue Hour", Friday 8pm, tickets $15', ScriptedLlmBackend(answer)).document
    roles = {item.text: item.resolved_style.role for item in arrange(document).items if item.text}
    assert roles == {"Blue Hour": "title", "Friday 8pm": "body", "tickets $15": "subtitle"}
    assert document.to_json().count("Blue Hour") == 1 and "pale green" not in document.to_json()


def test_the_users_image_subject_is_kept_when_the_model_omits_it(run_expander):
    document = run_expander('poster "A" with a red bicycle', ScriptedLlmBackend()).document
    assert "A red bicycle. A brass lantern." in document.to_json()


@pytest.mark.parametrize(
    ("request_", "may_write"),
    [
        ('a sign "OPEN"', True),
        ('a poster with only "OPEN"', True),
        ('a poster "OPEN"', False),
        ("海报，只写“OPEN”", True),
    ],
)
def test_a_generated_slogan_is_omitted_when_only_the_given_text_is_allowed(expand_with_report, request_, may_write):
    answer = {"lines": ["Come on in"], "title": "Come on in", "look": 'Painted wood. Below, the slogan "Come on in".'}
    document, report = expand_with_report(
        request_, ScriptedLlmBackend(answer), width=1000, height=700, may_write=may_write
    )
    assert list(get_boxes_by_text(document)) == ["OPEN"] and "Come on in" not in document.to_json()
    assert report["sampled_size"] == [1008, 704] and "sampled at 1008 x 704" in report["notes"][0]


def test_generated_lines_are_printed_and_reported(expand_with_report):
    points = [
        {"heading": heading, "text": text, "icon": "A cloud."}
        for heading, text in [
            ("Rise", "The sun lifts water."),
            ("Cool", "Vapour forms drops."),
            ("Fall", "Rain returns."),
        ]
    ]
    document, report = expand_with_report(
        "infographic about the water cycle", ScriptedLlmBackend({"title": "Round Trip", "points": points})
    )
    assert sorted(report["written"]) == sorted(get_boxes_by_text(document)) and len(report["written"]) == 7


@pytest.mark.parametrize(
    "line",
    [
        "Join us on March 3", "See you Saturday", "Doors at 8pm", "Doors at eight", "Since 1987", "Opens 12/05",
        "Tickets $15", "Just five dollars", "Everything 20% off", "Free entry for all", "Soup and bread 4.50",
        "Find us at 12 Baker Street",
        "Call 555-0100", "Call +44 20 7946 0958", "Visit lanterns.com", "Follow @lanterns", "五月一日开幕", "本周六见",
        "门票三十元", "全场八折", "晚上七点开始", "中山路88号见", "电话13800000000",
        "Meet at Via Roma 12",
    ],
)  # fmt: skip
def test_invented_entities_never_reach_the_layout(expand_with_report, line):
    answer = {"lines": [line], "look": f"Matte ink. {line}.", "picture": f"{line}."}
    document, report = expand_with_report('bilingual poster "Lantern tea, $5"', ScriptedLlmBackend(answer))
    assert list(get_boxes_by_text(document)) == ["Lantern tea, $5"] and report["written"] == []
    assert any(entry["text"] == line and entry["reason"].startswith("an invented") for entry in report["dropped"])
    assert line not in document.to_json()


def test_a_price_from_the_request_is_not_printed_with_other_text(expand_with_report):
    llm_backend = ScriptedLlmBackend({"lines": ["Cake also $5"]})
    document, report = expand_with_report('bilingual poster "Lantern tea, $5"', llm_backend)
    assert list(get_boxes_by_text(document)) == ["Lantern tea, $5"] and report["written"] == []
    assert report["dropped"] == [{"text": "Cake also $5", "reason": "an invented price"}]
    assert "Cake also $5" not in document.to_json()


@pytest.mark.parametrize(
    "line", ["You may be surprised", "Oceans cover 71% of Earth", "A way with light", "点亮一整个元宵夜"]
)
def test_lines_without_entities_are_accepted(expand_with_report, line):
    assert expand_with_report('bilingual poster "Lanterns"', ScriptedLlmBackend({"lines": [line]})).report[
        "written"
    ] == [line]


@pytest.mark.parametrize("line", ["Lantren Festival", "C2", "line:", "灯会之夜", "x" * 70, "A poster for a festival"])
def test_altered_text_and_fragments_are_rejected(expand_with_report, line):
    document, report = expand_with_report(
        'a poster for a festival, title "Lantern Festival"', ScriptedLlmBackend({"lines": [line]})
    )
    assert list(get_boxes_by_text(document)) == ["Lantern Festival"] and report["dropped"][0]["text"] == line


def test_the_example_does_not_leak_into_a_design(run_expander):
    document = run_expander(
        'jazz poster "A"', ScriptedLlmBackend({"picture": "Cupped hands full of sprouting beans."})
    ).document
    assert "beans" not in document.to_json()


def test_findings_are_sent_to_the_model(expand_with_report):
    faulty_answer = {"arrangement": "picture_bottom", "picture": "A moon at the top of the poster."}
    llm_backend = ScriptedLlmBackend(faulty_answer, faulty_answer | {"picture": "A moon over roofs."})
    document, report = expand_with_report('poster "A"', llm_backend)
    assert "at the top" in llm_backend.requests[1]["messages"][-1]["content"]
    assert report["calls"] == 2 and "A moon over roofs." in document.to_json()


def test_retries_are_bounded_and_remaining_faults_are_repaired(expand_with_report):
    llm_backend = ScriptedLlmBackend({"arrangement": "picture_bottom", "picture": "A moon at the top of the poster."})
    _, report = expand_with_report('poster "A"', llm_backend, retries=3)
    assert len(llm_backend.requests) == 4 and report["findings"] == [] and "replaced" in report["notes"][0]


def test_boxes_proposed_by_a_model_are_used_and_repaired(expand_with_report):
    proposed = {"picture": [0, 0, 100, 50], "c1": [90, 75, 10, 55], "c2": [20, 70, 120, 80]}
    document, report = expand_with_report(
        'poster "Tides" and "by the sea"', ScriptedLlmBackend({"boxes": proposed}), own_boxes=True
    )
    actual_boxes = get_boxes_by_text(document)
    assert report["arrangement"] == "own boxes" and report["findings"] == []
    assert (
        actual_boxes["Tides"] == (102, 845, 922, 1152)
        and actual_boxes["by the sea"].top > 1152
        and actual_boxes["by the sea"].right < 1024
    )


def test_proposed_boxes_that_are_too_small_are_retried_and_then_replaced(expand_with_report):
    llm_backend = ScriptedLlmBackend()
    _, report = expand_with_report(
        'poster "A rather long headline for a tiny box"', llm_backend, own_boxes=True, retries=1
    )
    assert "too much text" in llm_backend.requests[1]["messages"][-1]["content"]
    assert report["findings"] == [] and report["arrangement"] != "own boxes"


@deterministic
@given(st.lists(st.builds(Box, *[st.integers(0, 100)] * 4), min_size=1, max_size=16))
def test_repaired_boxes_are_disjoint_and_on_the_page(proposed):
    separated_boxes = apart(proposed)
    assert all(box.area and not box.compute_overhang(PAGE) for box in separated_boxes)
    assert all(first.intersect(second).area < 1e-6 for first, second in combinations(separated_boxes, 2))


def test_the_prompt_omits_long_paragraphs(run_expander):
    llm_backend = ScriptedLlmBackend()
    paragraph = "Bees fan nectar with their wings until it thickens. " * 20
    run_expander(f'poster, title "Hive"\n{paragraph}', llm_backend)
    assert paragraph[:100] not in json.dumps(llm_backend.requests[0]["messages"])
