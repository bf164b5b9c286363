"""Number formats. The expected texts agree with LibreOffice Calc's, except for the spaces that align a column."""

from contextlib import suppress
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import WINDOWS_EPOCH, to_excel

from comfyui_moss_press.layout.table.number_formats import format_value, parse_locale

ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'
EVENING = to_excel(datetime(2027, 12, 31, 18, 5, 9))


def format_cell(value, code, locale=""):
    return format_value(value, code, parse_locale(locale), WINDOWS_EPOCH).strip()


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (12, 'General "pcs"', "12 pcs"),
        (2.675, "0.00", "2.68"),
        (0.5, "0", "1"),
        (-0.001, "0.00", "0.00"),
        (999.995, "#,##0.00", "1,000.00"),
        (123, "00000", "00123"),
        (-1234.567, '"$"#,##0.00', "-$1,234.57"),
        (9.5, "[$¥-804]#,##0.00;[Red]\\-[$¥-804]#,##0.00", "¥9.50"),
        (9.5, ACCOUNTING, "$9.50"),
        (-1234.567, ACCOUNTING, "$(1,234.57)"),
        (0, ACCOUNTING, "$-"),
        (0, '0;-0;"free"', "free"),
        (0.125, "0.0%", "12.5%"),
        (1234567.891, '0.0,,"M"', "1.2M"),
        (9.5, "0.0#", "9.5"),
        (999.995, "0.00E+00", "1.00E+03"),
        (0.125, "##0.0E+0", "125.0E-3"),
        (9.5, "# ?/?", "9 1/2"),
        (2.675, "# ?/8", "2 5/8"),
        (5551234567, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(555) 123-4567"),
        ("abc", '"No. "@', "No. abc"),
        ("abc", "0.00", "abc"),
        (EVENING, "dd/mm/yyyy", "31/12/2027"),
        (EVENING, "dddd, mmmm d", "Friday, December 31"),
        (EVENING, "yyyy-mm-dd h:mm", "2027-12-31 18:05"),
        (EVENING, "[$-409]h:mm\\ AM/PM;@", "6:05 PM"),
        (EVENING, "mm:ss.0", "05:09.0"),
        (EVENING, "[$-407]d\\. mmmm yyyy", "31. Dezember 2027"),
        (EVENING, 'yyyy"年"m"月"d"日"', "2027年12月31日"),
        (EVENING, "[$-804]aaaa", "星期五"),
        (EVENING, "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "Friday, December 31, 2027"),
        (to_excel(timedelta(hours=30, minutes=2)), "[h]:mm", "30:02"),
    ],
)
def test_a_value_is_formatted_as_in_a_spreadsheet(value, code, expected):
    assert format_cell(value, code) == expected


def test_a_locale_selects_separators_and_month_names():
    assert format_cell(1234.5, "#,##0.00", "de-DE") == "1.234,50"
    assert format_cell(EVENING, "dd/mm/yyyy mmmm", "de") == "31.12.2027 Dezember"


@pytest.mark.parametrize(("value", "code"), [(5, "[DBNum2]General"), (EVENING, "[$-411]ggge"), (-1, "h:mm")])
def test_an_unsupported_format_raises(value, code):
    with pytest.raises(ValueError, match=r"digits|calendar|negative"):
        format_cell(value, code)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(-(10**13), 10**13))
def test_every_price_keeps_its_cents(cents):
    assert format_cell(cents / 100, "#,##0.00") == f"{'-' * (cents < 0)}{abs(cents) // 100:,}.{abs(cents) % 100:02}"


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(st.floats(-1e20, 1e20), st.text('0#?.,%/@;"\\_*[]$-<=1Eymdhs ', max_size=12))
def test_any_format_returns_text_or_raises_an_expected_error(value, code):
    with suppress(ValueError, ArithmeticError):  # workbook.py converts these to Unprintable
        assert isinstance(format_cell(value, code), str)
