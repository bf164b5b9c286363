"""Reading CSV and XLSX files, as spreadsheets and exporters write them."""

import csv
import zipfile
from datetime import date

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.errors import TableError
from comfyui_moss_press.layout.table import cells, xlsx_package
from comfyui_moss_press.layout.table.delimited import ENCODINGS, decode_table
from comfyui_moss_press.layout.table.filling import ColumnMapping, fill_placeholders, list_value_keys
from comfyui_moss_press.layout.table.sheet import read_sheet
from support.batches import create_workbook, format_csv
from support.layouts import make_document, make_object, make_text

COLUMNS = ["sku", "name", "price"]
ROWS = [["00123", '12" pan', "9.50"], ["00124", "Two\nlines, and; more", "1,200"], ["7", "宫保鸡丁", "38"]]
CANONICAL_CSV = format_csv([COLUMNS, *ROWS])


def read_table(path, names=COLUMNS, **options):
    """Return each row's values, or its error messages, by row number."""
    sheet = read_sheet(path, frozenset(name.rstrip("?") for name in names), **options)
    results = {row.number: ColumnMapping(names, sheet).read_values(row) for row in sheet.rows}
    return {number: " ".join(problems) or list(values.values()) for number, (values, problems) in results.items()}


@pytest.fixture
def save_table(tmp_path):
    def write_file(content, name="t.csv"):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}{name}"
        if isinstance(content, openpyxl.Workbook):
            content.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


def replace_in_parts(path, *replacements):
    """Return a copy of the workbook with each (old, new) pair of bytes replaced in all its parts."""
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(path.with_stem("edited"), "w") as target:
        parts = {name: source.read(name) for name in source.namelist()}
        for old, new in replacements:
            assert any(old in content for content in parts.values()), old
            parts = {name: content.replace(old, new) for name, content in parts.items()}
        for name, content in parts.items():
            target.writestr(name, content)
    return path.with_stem("edited")


@pytest.mark.parametrize(
    "content",
    [
        CANONICAL_CSV,
        CANONICAL_CSV.replace("\r\n", "\r"),
        CANONICAL_CSV.replace("Two\n", "Two\r\n"),
        CANONICAL_CSV.replace('"12"" pan"', '12" pan').replace("00123", '="00123"'),
        *(CANONICAL_CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        *(format_csv([COLUMNS, *ROWS], delimiter=delimiter) for delimiter in ";\t|"),
        format_csv([COLUMNS, *ROWS], quoting=csv.QUOTE_ALL),
        "sep=;\r\n" + format_csv([COLUMNS, *ROWS], delimiter=";"),
        format_csv([["Price"], ["Spring list, 2027", "", ""], [], COLUMNS, [], ROWS[0], ["", "", ""], *ROWS[1:], []]),
        format_csv([[" SKU ", "Name", "ＰＲＩＣＥ"], *ROWS]),
        format_csv([["", *row, ""] for row in [COLUMNS, *ROWS]]),
        format_csv([COLUMNS, ROWS[0], COLUMNS, *ROWS[1:]]),
    ],
)
def test_csv_variants_read_as_the_canonical_file(save_table, content):
    assert list(read_table(save_table(content)).values()) == ROWS


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.lists(
        st.lists(st.text("ab1 ,;|\t\n\"'é春{}", min_size=1).map(str.strip).filter(bool), min_size=3, max_size=3),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_cells_round_trip(tmp_path_factory, rows, delimiter, encoding):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    path.write_bytes(format_csv([COLUMNS, *rows], delimiter=delimiter).encode(encoding))
    assert list(read_table(path).values()) == rows


def test_rows_are_numbered_as_a_spreadsheet_shows_them(save_table):
    assert list(read_table(save_table('Title\n\nname\n"a\nb"\n\nc\n'), ["name"])) == [4, 6]


@pytest.mark.parametrize(
    ("text", "codec", "encoding"),
    [
        ("王喆", "gbk", "gb18030"),
        ("Größe 9,50 €", "cp1252", "windows-1252"),
        ("Борщ", "cp1251", "windows-1251"),
        ("김치", "cp949", "euc-kr"),
        ("滷肉飯", "big5", "big5"),
        ("たこ焼き①", "cp932", "shift_jis"),
        ("Tea", "utf-16-le", "utf-16le"),
    ],
)
def test_a_legacy_file_is_read_only_with_its_encoding(save_table, text, codec, encoding):
    path = save_table(f"name\r\n{text}\r\n".encode(codec))
    assert read_table(path, ["name"], encoding=encoding) == {2: [text]}
    with pytest.raises(TableError, match=r"t\.csv: .* encoding utf-8\. Set `encoding`"):
        read_table(path, ["name"], locale="ko-KR")


@pytest.mark.parametrize("text", ["Soup €5", "Pâté", "茶"])
def test_utf_8_is_the_default_and_a_byte_order_mark_overrides_encoding(save_table, text):
    assert read_table(save_table(f"name\n{text}\n"), ["name"], locale="zh-CN") == {2: [text]}
    for codec in ("utf-8-sig", "utf-16"):
        assert read_table(save_table(f"name\n{text}\n".encode(codec)), ["name"], encoding="big5") == {2: [text]}


def test_every_listed_encoding_has_a_decoder_and_others_are_refused():
    assert [decode_table(b"", encoding)[1] for encoding in ENCODINGS] == list(ENCODINGS)
    with pytest.raises(TableError, match='`encoding` is "rot13"'):
        decode_table(b"", "rot13")


@pytest.mark.parametrize("value", ["#N/A", "#REF!", "#BEZUG!", "NaN", "Err:502", "#####", "5.90123E+12", "5,9E+12"])
def test_an_exported_error_value_is_a_problem_unless_it_is_marked_as_text(save_table, value):
    path = save_table(format_csv([["id", "name"], [1, value], [2, f'="{value}"']]))
    assert read_table(path, ["name?"])[2].startswith('The cell under "name" shows')
    assert read_table(path, ["name"])[3] == [value]
    assert read_table(path, ["id"]) == {2: ["1"], 3: ["2"]}


def test_text_that_resembles_an_error_value_is_printed(save_table):
    values = ["#1", "#SALE!", "#ff0000", "##", "1E5", "E+12", "N/A", "Vitamin 2E+10"]
    assert [row[0] for row in read_table(save_table("\n".join(["name", *values])), ["name"]).values()] == values


def test_lost_characters_and_digits_are_problems_in_a_workbook(save_table):
    workbook = create_workbook(["name"], ["P\ufffdt\ufffd"], [1234567890123456789], ["5.9E+12"], ["5.9E+12"])
    workbook.active["A5"].number_format = "@"
    results = read_table(save_table(workbook, "t.xlsx"), ["name"])
    assert ("U+FFFD" in results[2], "15 digits" in results[3], "scientific" in results[4]) == (True, True, True)
    assert results[5] == ["5.9E+12"]


def test_a_split_value_is_a_problem_when_the_last_column_is_empty(save_table):
    results = read_table(save_table("sku,name,price,note\n1,Mug,9,50,\n2,Cup,7,\n"))
    assert "more cells than the header (5 and 4)" in results[2]
    assert results[3] == ["2", "Cup", "7"]


def test_literal_quotation_marks_and_commas_are_preserved(save_table):
    assert read_table(save_table('name\nSmith, Jo\n"Lee, An"\n'), ["name"]) == {2: ["Smith, Jo"], 3: ["Lee, An"]}
    assert read_table(save_table('sku,name,price\n1,"Best" pan,2\n')) == {2: ["1", '"Best" pan', "2"]}


def test_a_decimal_comma_without_quotation_marks_is_that_rows_problem(save_table):
    results = read_table(save_table("sku,name,price\n1,Tea,4,50\n2,Soup,7\n"))
    assert "more cells than the header" in results[2]
    assert results[3] == ["2", "Soup", "7"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("sku,name,price\n", "no rows"),
        ('sku,name,price\n1,"Big pan,9\n2,Cup,3\n', "Row 2 has quotation marks"),
        ("sku,name,Name,price\n1,a,b,2\n", '2 columns called "name"'),
        ("sku,nmae,price\n1,a,2\n", 'no column "name". Did you mean "nmae"'),
        ("sku,title,price\n1,a,2\n", "in row 1: sku, title, price"),
        ("name\nたこ焼き\nラーメン\n".encode("shift_jis"), "Line 2 has byte 0x82"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not valid in the encoding utf-8"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "old XLS"),
        (b"PK\x03\x04" + bytes(100), "damaged"),
    ],
)
def test_an_unreadable_table_raises_with_its_name_and_the_cause(save_table, content, message):
    with pytest.raises(TableError, match=rf"t\.csv.*{message}"):
        read_table(save_table(content))


def test_a_table_over_a_size_limit_is_rejected(save_table, monkeypatch):
    monkeypatch.setattr(cells, "MAX_ROWS", 3)
    for content in (CANONICAL_CSV, create_workbook(COLUMNS, *ROWS)):
        with pytest.raises(TableError, match="more than 3 rows"):
            read_table(save_table(content, "t.xlsx"))
    monkeypatch.setattr(xlsx_package, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(TableError, match="unpacks to more than"):
        read_table(save_table(create_workbook(COLUMNS), "t.xlsx"))


def test_a_workbooks_number_formats_are_applied(save_table):
    workbook = create_workbook(
        ["Spring list"], [], [*COLUMNS, "from"], [123, "a_x000D_\nb", 1209.5, date(2027, 3, 4), "a note"]
    )
    for reference, code in {"A4": "00000", "C4": '#,##0.00\\ "€"', "D4": "mm-dd-yy"}.items():
        workbook.active[reference].number_format = code
    path, names = save_table(workbook, "t.xlsx"), [*COLUMNS, "from"]
    assert read_table(path, names) == {4: ["00123", "a\nb", "1,209.50 €", "2027-03-04"]}
    assert read_table(path, names, locale="de-DE")[4][2:] == ["1.209,50 €", "04.03.2027"]
    assert read_table(path, names, locale="en-US")[4][3] == "3/4/2027"


def test_chinese_excels_own_date_format_is_not_printed_as_a_count_of_days(save_table):
    workbook = create_workbook(["day"], [date(2027, 3, 4)])
    workbook.active["A2"].number_format = "mm-dd-yy"
    path = replace_in_parts(save_table(workbook, "t.xlsx"), (b'numFmtId="14"', b'numFmtId="31"'))
    assert read_table(path, ["day"]) == {2: ["2027年3月4日"]}


def test_errors_and_formulas_with_no_result_stop_only_the_rows_that_use_them(save_table):
    path = save_table(create_workbook(COLUMNS, [1, "a", "#N/A"], [2, "b", "=A3*2"], [3, "c", 4006381333931]), "t.xlsx")
    results = read_table(path, ["name", "price?"])
    assert "#N/A" in results[2]
    assert "formula with no result" in results[3]
    assert results[4] == ["c", "4006381333931"]
    assert list(read_table(path, ["name"]).values()) == [["a"], ["b"], ["c"]]


def test_a_cell_merged_downwards_belongs_to_each_row(save_table):
    workbook = create_workbook(["kind", "name"], ["Soup", "Leek"], [None, "Miso"])
    workbook.active.merge_cells("A2:A3")
    assert read_table(save_table(workbook, "t.xlsx"), ["kind", "name"])[3] == ["Soup", "Miso"]


def test_the_worksheet_is_selected_by_its_columns_and_a_tie_raises(save_table):
    workbook = create_workbook(["Read me"], ["Prices are in euros"])
    for title in ("Spring", "Autumn"):
        sheet = workbook.create_sheet(title)
        sheet.append(["name"])
        sheet.append([title])
        if title == "Spring":
            assert read_table(save_table(workbook, "t.xlsx"), ["name"]) == {2: ["Spring"]}
    with pytest.raises(TableError, match="Spring, Autumn"):
        read_table(save_table(workbook, "t.xlsx"), ["name"])
    assert read_table(save_table(workbook, "t.xlsx"), ["name"], sheet_name=" autumn") == {2: ["Autumn"]}


def test_only_the_chosen_sheets_values_count_towards_the_limits(save_table, monkeypatch):
    monkeypatch.setattr(cells, "MAX_ROWS", 4)
    monkeypatch.setattr(cells, "MAX_CELLS", 13)
    monkeypatch.setattr(xlsx_package, "MAX_UNPACKED_BYTES", 20_000)
    workbook = create_workbook(COLUMNS, *ROWS)
    workbook.active["XFD2"] = "A distant note"
    for row_number in range(3, 50):
        workbook.active[f"XFD{row_number}"].number_format = "0.00"
    log_sheet = workbook.create_sheet("Log", 0)
    for row_number in range(1000):
        log_sheet.append([row_number, row_number])
    assert list(read_table(save_table(workbook, "t.xlsx")).values()) == ROWS
    assert list(read_table(save_table(CANONICAL_CSV + ",,,,,,\r\n\r\n" * 50)).values()) == ROWS


@pytest.mark.parametrize(
    "replacements",
    [
        [
            (b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/spreadsheetml"),
            (b"schemas.openxmlformats.org/officeDocument/2006", b"purl.oclc.org/ooxml/officeDocument"),
            (b't="n"><v>46450</v>', b't="d"><v>2027-03-04</v>'),
        ],
        [(b'<c r="A2"', b'<c s="" r="A2"')],
        [(b"<fill><patternFill /></fill>", b"<fill/>")],
        [(b' r="%s"' % reference, b"") for reference in (b"1", b"2", b"A2", b"B2", b"C2")],
        [(b"<t>Tea</t>", b'<r><t>T</t></r><r><rPr><b/></rPr><t>ea</t></r><rPh sb="0" eb="1"><t>ti</t></rPh>')],
    ],
    ids=["strict", "empty style index", "empty fill", "no references", "rich text"],
)
def test_workbooks_from_other_applications_are_read_with_their_number_formats(save_table, replacements):
    workbook = create_workbook(["name", "price", "day"], ["Tea", 2.5, date(2027, 3, 4)])
    workbook.active["B2"].number_format, workbook.active["C2"].number_format = '"£"0.00', "d mmm yyyy"
    path = replace_in_parts(save_table(workbook, "t.xlsx"), *replacements)
    assert read_table(path, ["name", "price", "day"]) == {2: ["Tea", "£2.50", "4 Mar 2027"]}


def test_a_placeholder_result_of_zero_is_not_printed(save_table):
    path = replace_in_parts(save_table(create_workbook(["price"], ["=2*3"]), "t.xlsx"), (b"<v />", b"<v>0</v>"))
    assert "formula with no result" in read_table(path, ["price"])[2]


def test_shared_strings_and_the_1904_epoch_are_read(save_table):
    workbook = create_workbook(["name", "day"], ["Tea", date(2027, 3, 4)])
    workbook.epoch = openpyxl.utils.datetime.MAC_EPOCH
    relationship = b'<Relationship Id="s" Type="relationships/sharedStrings" Target="strings.xml"/></Relationships>'
    path = replace_in_parts(
        save_table(workbook, "t.xlsx"),
        (b't="inlineStr"><is><t>Tea</t></is>', b't="s"><v>1</v>'),
        (b"</Relationships>", relationship),
    )
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/strings.xml", "<sst><si><t/></si><si><t>Tea _xD83C__xDF75_ _x005F_x0041_</t></si></sst>")
    assert read_table(path, ["name", "day"]) == {2: ["Tea 🍵 _x0041_", "2027-03-04"]}


def test_a_qr_code_gets_the_link_address_and_text_gets_the_label(save_table):
    formulas = ['=HYPERLINK("https://example.com/f","Shop")', '=HYPERLINK("https://example.com/"&A1,"Shop")']
    labels = ["Shop", "Shop", "https://example.com", "Plain", *formulas, "Shop"]
    workbook = create_workbook(["link"], *([label] for label in labels))
    sheet = workbook.active
    sheet["A2"].hyperlink = sheet["A3"].hyperlink = "https://example.com/p?a=1&b=2"
    sheet["A3"].hyperlink.location = "top"
    sheet["A4"].hyperlink, sheet["A8"].hyperlink = "https://example.com/", "file:///C:/prices.xlsx"
    path = replace_in_parts(save_table(workbook, "t.xlsx"), (b"><f>", b' t="str"><f>'), (b"<v />", b"<v>Shop</v>"))
    layout = make_document(
        make_text("{{link}}", [0, 0, 99, 99]), make_object("", [0, 100, 99, 199], exact="qr", data="{{link}}")
    )
    table = read_sheet(path, frozenset(["link"]))
    results = []
    for values, problems in map(ColumnMapping(list_value_keys(layout), table).read_values, table.rows):
        label, code = fill_placeholders(layout.to_dict(), values).items
        results.append(problems[0] if problems else (label.text, code.data))
    assert results[:5] == [
        ("Shop", "https://example.com/p?a=1&b=2"),
        ("Shop", "https://example.com/p?a=1&b=2#top"),
        ("https://example.com", "https://example.com"),
        ("Plain", "Plain"),
        ("Shop", "https://example.com/f"),
    ]
    assert "a formula computes" in results[5]
    assert "local file" in results[6]


def test_a_dish_whose_optional_price_is_empty_is_not_a_heading():
    rows = [["Mains", ""], ["{{dish}}", "{{price?}}"], ["Tea", "3"]]
    template = make_document({"block": "table", "rows": rows, "bbox": [100, 100, 900, 700]}).to_dict()
    items = arrange(fill_placeholders(template, {"dish": "Soup", "price?": ""})).items
    roles = {item.text: item.resolved_style.role for item in items}
    assert roles == {"Mains": "heading", "Soup": "body", "Tea": "body", "3": "body"}
