import pytest

from comfyui_moss_press.layout.text.ranges import parse_range


@pytest.mark.parametrize(
    ("text", "expected"),
    [("7", (7, 7)), ("0", (0, 0)), ("2-101", (2, 101)), ("9 – 3", (9, 3)), ("200-", (200, None)), ("-9", (None, 9))],
)
def test_bounds_are_parsed(text, expected):
    assert parse_range(text) == expected


@pytest.mark.parametrize("text", ["", "a", "1-2-3", "1 2", "1234567", "1-1234567"])
def test_other_text_is_not_a_range(text):
    assert parse_range(text, max_digit_count=6) is None
