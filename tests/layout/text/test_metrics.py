import pytest
from hypothesis import given
from hypothesis import strategies as st

from comfyui_moss_press.layout.geometry import Box
from comfyui_moss_press.layout.text.fonts import fit_text
from comfyui_moss_press.layout.text.metrics import MeasuredText

CODE_GROUPS = ["AAAA-", "BBBB-", "CCCC-", "DDDD-", "EEEE-", "FFFF-", "GGGG-", "HHHH"]
NO_BREAK_WORDS = [
    "Every\u00a0",
    "space\u00a0",
    "copied\u00a0",
    "from\u00a0",
    "this\u00a0",
    "webpage\u00a0",
    "forbids\u00a0",
    "breaks",
]


@pytest.mark.parametrize(
    ("text", "expected_lines"),
    [
        ("Now 2\u00a0450\u00a0kr", ["Now", "2\u00a0450\u00a0kr"]),
        ("Now 2\u202f450\u202f€", ["Now", "2\u202f450\u202f€"]),
        ("Bonjour ! Ça va ?", ["Bonjour !", "Ça", "va ?"]),
        ("“春节”，〔快乐〕。", ["“春", "节”，", "〔快", "乐〕。"]),
        ("3日—25日", ["3", "日—", "25", "日"]),
        ("pan-fried and/or 10–12 / raw", ["pan-fried", "and/or", "10–12", "/", "raw"]),
        ("".join(CODE_GROUPS), CODE_GROUPS),
        ("1234-" * 9, ["1234-"] * 9),
        ("".join(NO_BREAK_WORDS), [word.strip() for word in NO_BREAK_WORDS]),
        ("https://example.com/seasonal/dinner/menu", ["https://", "example.com/", "seasonal/", "dinner/", "menu"]),
        ("ผัดไทยกุ้งสด" * 5, ["ผัด", "ไทย", "กุ้ง", "สด"] * 5),
        ("e\u0301" * 40, ["e\u0301"] * 40),
    ],
    ids=range(12),
)
def test_break_opportunities(text, expected_lines):
    assert MeasuredText(text).wrap(0.01) == expected_lines


def test_a_vertical_column_does_not_split_graphemes():
    assert fit_text("か\u3099き", Box(0, 0, 20, 200)).lines == ["か\u3099", "き"]


@given(st.text("aW1 -/\u00a0\u0301\u200b鸡，（😀", max_size=80), st.floats(0.1, 30))
def test_wrapping_drops_only_whitespace(text, width):
    assert "".join("".join(MeasuredText(text).wrap(width)).split()) == "".join(text.split())
