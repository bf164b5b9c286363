"""The time to parse a user's text grows linearly with its length."""

import random
import time
from contextlib import suppress
from datetime import datetime

import pytest

from comfyui_moss_press.layout.batch import report, tasks
from comfyui_moss_press.layout.batch.file_names import NamePattern, sanitize_file_name
from comfyui_moss_press.layout.table import filling, workbook
from comfyui_moss_press.layout.table.cells import Row, validate_cell_text
from comfyui_moss_press.layout.table.delimited import read_delimited
from comfyui_moss_press.layout.table.number_formats import format_value
from comfyui_moss_press.layout.table.sheet import Sheet
from comfyui_moss_press.layout.text.placeholders import PlaceholderMask

SHEET = Sheet("t.csv", Row(1, {0: "a"}), [])
REPEAT_COUNT, GROWTH_FACTOR = 1000, 16
MAX_TIME_RATIO = 4 * GROWTH_FACTOR  # quadratic growth gives 256
MIN_SECONDS = 0.05  # of CPU time; shorter measurements are noise, and Windows' clock resolution is 16 ms

# Each parser, with the tokens that are significant to its patterns.
PARSERS = {
    "placeholders": (PlaceholderMask, ["{", "{{", "}", "}}", "a", "?"]),
    "lines": (lambda text: filling._fill_printed_text(text, {"a": ""}), ["{{", "}}", "{{a}}", "\n", " ", "a"]),
    "name": (lambda text: NamePattern(text, SHEET, 1), ["a/", "/", "\\", "{{", "}}", ".png", " "]),
    "file name": (sanitize_file_name, ["con", " ", ".", "com1"]),
    "rows and formats": (tasks._split_list, ["1", " ", "-", "..", "to", "x", ":", ","]),
    "cell": (validate_cell_text, ["#", "1", ".", "E+", "Err:"]),
    "csv": (lambda text: read_delimited(text, frozenset("a")), ['"', ",", "\n", "a", '="', " ", 'a","b""c\n']),
    "delimiter hint": (lambda text: read_delimited(f"sep=;{text}", frozenset("a")), [" ", "\t"]),
    "number format": (
        lambda text: format_value(1.5, text, None, datetime(1899, 12, 30)),
        ["[", '"', "0", ",", "h", ";"],
    ),
    "link formula": (lambda text: workbook._parse_link_formula(f'HYPERLINK("{text}', text), ['"', " ", "a", ":"]),
    "report cell": (report._escape_formulas, [";", '"', " ", "="]),
}


def measure_cpu_seconds(parse, text):
    start = time.process_time()
    with suppress(ValueError):
        parse(text)
    return time.process_time() - start


def has_superlinear_growth(parse, unit):
    short_seconds, long_seconds = (
        measure_cpu_seconds(parse, f"{unit * count}!") for count in (REPEAT_COUNT, REPEAT_COUNT * GROWTH_FACTOR)
    )
    return long_seconds > max(MIN_SECONDS, short_seconds * MAX_TIME_RATIO)


@pytest.mark.parametrize("name", PARSERS)
def test_parsing_time_grows_linearly(name):
    parse, tokens = PARSERS[name]
    rng = random.Random(name)
    units = [*tokens, *("".join(rng.choices(tokens, k=rng.randint(2, 4))) for _ in range(12))]
    # A garbage collection can inflate one measurement, but not three in succession.
    assert [unit for unit in units if all(has_superlinear_growth(parse, unit) for _ in range(3))] == []
