import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.expander.brief.brief import MAX_REQUEST, read_brief
from comfyui_moss_press.layout.expander.brief.facts import invented_kind
from comfyui_moss_press.layout.expander.brief.passages import Points, Rows
from comfyui_moss_press.layout.text.metrics import has_cjk
from tools.bench.expander_cases import read_cases

CASES = [*read_cases(), *read_cases(Path(__file__).with_name("requests.txt"))]
deterministic = settings(max_examples=150, derandomize=True, deadline=None)


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_extracts_exactly_the_expected_texts(case):
    assert sorted(read_brief(case.request).texts) == sorted(case.expected_texts)


@pytest.mark.parametrize(
    "marks", ['""', "“”", "''", "‘’", "「」", "『』", "《》", "«»", "»«", "„“", "‹›", "【】", "〝〞", "＂＂", "``"]
)
@pytest.mark.parametrize("text", ["It's 9,50 €, really: go!", "春节，快乐。"])
def test_every_style_of_quotation_marks_is_recognized(marks, text):
    assert read_brief(f"a poster with {marks[0]}{text}{marks[1]} on it").texts == [text]


@deterministic
@given(
    st.lists(
        st.text("abcXYZ019 ,.:;!?$€{}|/()-春节，。'", min_size=1, max_size=30).map(str.strip).filter(bool), max_size=4
    )
)
def test_quoted_text_is_extracted_verbatim(lines):
    texts = read_brief("a poster, " + ", ".join(f"“{line}”" for line in lines)).texts
    assert sorted(texts, key=has_cjk) == sorted(lines, key=has_cjk)  # lines in two languages may be interleaved


@deterministic
@given(
    st.lists(
        st.sampled_from([*"\n\n\n ,:：，。\"“”'|-#\t", " ", "Tea", "茶", "4", "$5", "9pm", "1.", "and"]), max_size=30
    )
)
def test_no_word_is_lost(parts):
    request = "menu with this text:\n" + "".join(parts)
    parsed_request = read_brief(request)
    parsed_text = " ".join([*parsed_request.texts, parsed_request.description]).casefold()
    assert all(word.casefold() in parsed_text for word in re.findall(r"Tea|茶|\$5|9pm", request))


def test_a_menu_becomes_one_table_with_headings_and_descriptions():
    parsed_request = read_brief('menu "Lu"\nSoups\nLeek $4\nwith cream, served hot\nPea $5\nCakes\nPlum $3')
    rows = (("Soups",), ("Leek", "with cream, served hot", "$4"), ("Pea", "", "$5"), ("Cakes",), ("Plum", "", "$3"))
    assert parsed_request.passages[1:] == [Rows(rows)]


@pytest.mark.parametrize(
    ("description", "expected_caption"),
    [
        ("calm, boats on the water", "Boats on the water."),
        ("bright with runners at sunrise", "Runners at sunrise."),
        ("深蓝色，有一架钢琴", "一架钢琴."),
        ("calm and friendly, warm colours, no dogs", ""),
        ("with four tips", ""),
    ],
)
def test_the_image_caption_is_extracted_from_the_description(description, expected_caption):
    assert read_brief(f'poster "A", {description}').picture == expected_caption


def test_a_list_loses_its_bullets_and_keeps_its_numbers():
    assert read_brief("slide:\n- one\n- two").passages == [Points(("one", "two"))]
    assert read_brief("slide:\n1. one\n2. two").passages == [Points(("1. one", "2. two"))]


@pytest.mark.parametrize(
    ("request_", "hints"),
    [
        ('poster with "A" in the top right corner', (None, "top", "right", None)),
        ('poster, subtitle "A" in gold', ("subtitle", None, None, "gold")),
        ("海报，底部用红色小字写“甲”", ("small", "bottom", None, "red")),
        ("poster that says GO in big red letters", (None, None, None, "red")),
    ],
)
def test_style_and_position_hints_attach_to_their_line(request_, hints):
    [line] = read_brief(request_).passages
    assert (line.role, line.edge, line.side, line.color) == hints


@pytest.mark.parametrize(
    ("request_", "given_size", "size"),
    [
        ('poster "A"', (0, 0), (1024, 1536)),
        ('YouTube thumbnail "A"', (0, 0), (1536, 864)),
        ('poster "A", 1080x1350', (0, 0), (1080, 1350)),
        ('poster "A", 1080x1350', (800, 800), (800, 800)),
        ('poster "A"', (800, 0), (800, 1200)),
        ('poster "1920x1080"', (0, 0), (1024, 1536)),
        ("海报“甲”，横版", (0, 0), (1536, 1024)),
        ('poster "A", 16:9', (0, 0), (1664, 928)),
        ('poster "A", 60 x 60 cm', (0, 0), (1248, 1248)),
        ('poster "A", a 3x3 grid of cats', (0, 0), (1024, 1536)),
        ('poster "A"', (6000, 6000), (2048, 2048)),
    ],
)
def test_the_canvas_size_comes_from_the_inputs_or_the_request(request_, given_size, size):
    assert read_brief(request_, *given_size).canvas.size == size


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ("x" * (MAX_REQUEST + 1), "limit is 20,000"),
        ('"a" ' * 2001, "more than 2,000 quotations"),
        ("poster \ud83d", "half of an emoji"),
        ('poster "A" 9000x100', "16 times"),
    ],
    ids=["long", "quotes", "surrogate", "thin"],
)
def test_an_invalid_request_raises(request_, message):
    with pytest.raises(LayoutError, match=message):
        read_brief(request_)


@pytest.mark.parametrize("price", ["2 450 kr", "189 Kč", "450 руб.", "45.000đ", "95:-", "£7 (v)", "£3.50 each"])
def test_a_menu_uses_the_price_grammar_of_pasted_rows(price):
    parsed_request = read_brief(f"A menu\nTitle: Harbour\nGluten free\nLobster {price}\nHerring {price}")
    [table] = [block for block in parsed_request.passages if isinstance(block, Rows)]
    assert table.rows == (("Gluten free",), ("Lobster", price), ("Herring", price))


@pytest.mark.parametrize("price", ["189 Kč", "450 руб.", "95:-", "Rp 25.000", "5 dollars", "38元"])
def test_a_price_that_a_model_invents_is_detected_in_any_currency(price):
    assert invented_kind(f"Lunch {price}") == "price"
    assert invented_kind(f"Lunch {price}", known=f"Soup {price}") is None
