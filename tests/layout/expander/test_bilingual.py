from pathlib import Path

import pytest

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.arrange.formats import reformat
from comfyui_moss_press.layout.expander.brief.brief import read_brief
from comfyui_moss_press.layout.expander.report import format_report
from comfyui_moss_press.layout.text.metrics import has_cjk
from support.llm import ScriptedLlmBackend
from tools.bench.expander_cases import read_cases

CASES = read_cases(Path(__file__).with_name("bilingual_requests.txt"))
PAIRS = [["Open Day", "开放日"], ["9 June", "6月9日"], ["Main Hall", "大礼堂"]]
REQUEST = "bilingual poster\nOpen Day 开放日 | 9 June 6月9日 | Main Hall 大礼堂"


def get_items_by_text(document):
    return {item.text: item for item in arrange(document).items if item.text}


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_exactly_the_expected_texts_are_printed_with_a_title_in_both_languages(expand_with_report, case):
    document, report = expand_with_report(case.request)
    assert sorted(get_items_by_text(document)) == sorted(case.expected_texts) and report["findings"] == []
    title, translation, *rest = sorted(get_items_by_text(document).values(), key=lambda item: -item.setting.font_size)
    assert title.resolved_style.role == translation.resolved_style.role == "title" and has_cjk(title.text) != has_cjk(
        translation.text
    )
    assert case.expected_texts[0] in (title.text, translation.text) and all(
        item.resolved_style.role != "title" for item in rest
    )


@pytest.mark.parametrize(
    "text",
    [
        "Open Day 开放日 9 June 6月9日 Main Hall 大礼堂",
        "Open Day/开放日, 9 June/6月9日, Main Hall/大礼堂",
        "Open Day（开放日）; 9 June (6月9日); Main Hall (大礼堂)",
        "Title: Open Day 开放日. Date: 9 June 6月9日. Venue: Main Hall 大礼堂.",
        "EN: Open Day, 9 June, Main Hall / 中文：开放日，6月9日，大礼堂",
        '"Open Day" (开放日), "9 June 6月9日", "Main Hall" (Chinese: "大礼堂")',
        "Open Day\n开放日\n9 June\n6月9日\nMain Hall\n大礼堂",
        "English:\nOpen Day\n9 June\nMain Hall\nChinese:\n开放日\n6月9日\n大礼堂",
    ],
)
def test_each_notation_gives_the_same_pairs(text):
    parsed_request = read_brief(f"poster\n{text}")
    assert [block.texts for block in parsed_request.passages] == PAIRS and parsed_request.description == "Poster"


@pytest.mark.parametrize(
    ("text", "expected_blocks"),
    [
        ('"Open Day / 开放日"', [["Open Day / 开放日"]]),
        ('"Open Day", "6月9日"', [["Open Day"], ["6月9日"]]),
        ('title "Open Day", footer "大礼堂"', [["Open Day"], ["大礼堂"]]),
        ("欢迎来到 Blue Bottle 咖啡", [["欢迎来到 Blue Bottle 咖啡"]]),
        ("AI 与城市 AI and the City", [["AI 与城市", "AI and the City"]]),
    ],
)
def test_unpaired_text_is_unchanged(text, expected_blocks):
    assert [block.texts for block in read_brief(f"bilingual poster\n{text}").passages] == expected_blocks


@pytest.mark.parametrize("size", [(0, 0), (1080, 1080), (1920, 1080)])
@pytest.mark.parametrize("seed", range(4))
def test_a_translation_stays_just_under_its_line_in_any_format(run_expander, seed, size):
    items = get_items_by_text(reformat(run_expander(REQUEST, seed=seed).document, *size))
    for text, translation in PAIRS:
        gaps = {
            other_text: items[translation].box.compute_distance(items[other_text].box)
            for other_text in items
            if other_text != translation
        }
        assert min(gaps, key=gaps.get) == text and items[translation].box.top >= items[text].box.bottom


def test_the_first_language_is_larger_unless_equal_sizes_are_requested(run_expander):
    def compute_font_size_ratio(request):
        items = get_items_by_text(run_expander(request).document)
        return items["开放日"].setting.font_size / items["Open Day"].setting.font_size

    assert 0.6 < compute_font_size_ratio(REQUEST) < 0.85
    assert compute_font_size_ratio('bilingual poster "开放日" "Open Day"') > 1.15
    assert compute_font_size_ratio(REQUEST.replace("poster", "poster, both the same size")) == pytest.approx(
        1, abs=0.02
    )


@pytest.mark.parametrize("own_boxes", [False, True])
def test_a_model_ranks_a_pair_as_one(expand_with_report, own_boxes):
    answer = {"roles": {"c1": "small", "c2": "body", "c3": "title"}}
    boxes = {"picture": [0, 0, 100, 30], "c1": [10, 32, 90, 44], "c2": [10, 46, 90, 60], "c3": [10, 62, 90, 95]}
    document, report = expand_with_report(REQUEST, ScriptedLlmBackend(answer | {"boxes": boxes}), own_boxes=own_boxes)
    roles = [[get_items_by_text(document)[text].resolved_style.role for text in pair] for pair in PAIRS]
    assert roles == [["small"] * 2, ["body"] * 2, ["title"] * 2] and (report["arrangement"] == "own boxes") == own_boxes


def test_exact_text_mode_adds_no_text(run_expander):
    llm_backend = ScriptedLlmBackend({"title": "Come Along", "lines": ["All are welcome"]})
    document = run_expander(
        "A bilingual poster for a school fair\nExact copy: Friday 9 June 6月9日周五", llm_backend
    ).document
    assert list(get_items_by_text(document)) == ["Friday 9 June", "6月9日周五"]


def test_the_report_lists_pairs_and_roles_and_notes_when_there_are_no_pairs(run_expander):
    report_text = format_report(run_expander(REQUEST), "rules")
    assert '"Open Day", "开放日" (title)\n"9 June", "6月9日" (body)\n' in report_text and "paired" not in report_text
    assert "No line was paired" in run_expander('bilingual poster "Open Day"').draft.notes[0]


def test_new_text_replaces_the_title_in_its_own_language(run_expander):
    layout = run_expander(REQUEST).document.to_json()
    assert list(get_items_by_text(run_expander("change the title to Fair", layout=layout).document))[:2] == [
        "Fair",
        "开放日",
    ]
    assert list(get_items_by_text(run_expander("把标题改成游园会", layout=layout).document))[:2] == [
        "Open Day",
        "游园会",
    ]
