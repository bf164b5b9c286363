"""Filling placeholders, creating file names, and validating a batch before sampling."""

import json
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.batch.file_names import NamePattern, sanitize_file_name
from comfyui_moss_press.layout.batch.tasks import BatchConfig
from comfyui_moss_press.layout.batch.validation import create_row_view
from comfyui_moss_press.layout.compile import compile_prompt
from comfyui_moss_press.layout.errors import LayoutError, OutputFileError
from comfyui_moss_press.layout.geometry import Size
from comfyui_moss_press.layout.table.cells import Row
from comfyui_moss_press.layout.table.filling import fill_placeholders
from comfyui_moss_press.layout.table.sheet import NO_TABLE, Sheet
from support.batches import COUNTER, create_workbook, make_card, make_product_rows
from support.layouts import arbitrary_texts, get_boxes_by_name, make_block, make_document, make_object, make_text

SHEET = Sheet("t.csv", Row(1, {0: "sku", 1: "kind"}), [])
PHOTO = make_object("", [32, 240, 240, 480], exact="image", file="{{photo}}")
deterministic = settings(derandomize=True, deadline=None, database=None)


def get_problems(batch):
    return {task.row: " ".join(task.details) for task in batch.tasks if task.status == "problem"}


@deterministic
@given(arbitrary_texts | st.sampled_from(['"},{"label":"object', "{{price}}", "\\1 \\g<0>", "{A|B}"]))
def test_a_value_reaches_the_prompt_as_data(value):
    prompt = json.loads(
        compile_prompt(arrange(fill_placeholders(make_card().to_dict(), {"name": value, "price": "9"})))
    )
    assert [item["text"] for item in prompt["items"]] == [value, "9"]


def test_captions_palette_tables_and_exact_items_are_filled():
    layout = make_document(
        make_object("A {{thing}}.", [0, 0, 400, 400], color="brand"),
        make_object("", [0, 500, 400, 900], exact="qr", data="https://example.com/{{thing}}"),
        {"block": "table", "rows": [["{{thing}}", "7"]], "bbox": [0, 1000, 900, 1200]},
        palette={"brand": "{{text_color}}"},
    )
    ball, code, cell, _ = arrange(fill_placeholders(layout.to_dict(), {"thing": "mug", "text_color": "#cf2b2b"})).items
    assert (ball.caption, code.source.data, cell.text) == ("A mug. In red.", "https://example.com/mug", "mug")


def test_blocks_reflow_for_each_row_and_omit_an_empty_optional_item():
    template = make_document(
        make_block("stack", make_text("{{name}}"), make_text("{{note?}}"), make_object(), bbox=[0, 0, 1024, 1536])
    ).to_dict()
    tops = [
        get_boxes_by_name(fill_placeholders(template, {"name": "Mug", "note?": note}))["A red ball."].top
        for note in ("", "Short", "A much longer note " * 12)
    ]
    assert tops[0] < tops[1] < tops[2]


def test_every_problem_is_listed_by_row(workspace):
    Image.new("RGB", (8, 8)).save(workspace.input / "a.png")
    (workspace.input / "b.png").write_text("not an image")
    table = [
        ["sku", "name", "price", "photo"],
        ["1", "Mug", "9", "a.png"],
        ["2", "", "9", "a.png"],
        ["3", "Mug", "9", "gone.png"],
        ["4", "Mug", "9", "b.png"],
        ["5", "Mug " * 200, "9", "a.png"],
        ["A/b", "Mug", "9", "a.png"],
        ["a_B", "Mug", "9", "a.png"],
        ["9" * 300, "Mug", "9", "a.png"],
        ["10", "x" * 20_001, "9", "a.png"],
    ]
    problems = get_problems(workspace.validate_batch(table, make_card(PHOTO)))
    causes = [
        '"name" is empty',
        "gone.png",
        "damaged",
        "too much text",
        "Row 8 would",
        "Row 7 would",
        "longer",
        "20000",
    ]
    assert list(problems) == list(range(3, 11))
    assert all(cause in message for cause, message in zip(causes, problems.values(), strict=True)), problems


def test_a_low_resolution_photo_is_noted_with_its_row(workspace):
    for name, side in {"large.png": 256, "small.png": 30}.items():
        Image.new("RGB", (side, side)).save(workspace.input / name)
    table = [["sku", "name", "price", "photo"], ["1", "Mug", "9", "large.png"], ["2", "Pan", "9", "small.png"]]
    (note,) = (note for note in workspace.validate_batch(table, make_card(PHOTO)).notes if "blurred" in note)
    assert note.startswith("From row 3")


def test_all_unknown_columns_are_named_at_once(workspace):
    with pytest.raises(LayoutError, match=r'(?s)no column "photo".*no column "code"'):
        workspace.validate_batch(make_product_rows(1), make_card(PHOTO), name="{{code}}")


def test_a_column_may_end_in_a_question_mark(workspace):
    table = [["sku", "Vegan?"], ["1", "yes"], ["2", ""]]
    assert list(
        get_problems(workspace.validate_batch(table, make_document(make_text("{{vegan?}}", [0, 0, 300, 90]))))
    ) == [3]


def test_small_text_in_the_layout_is_a_note_unless_a_row_shrinks_it_further(workspace):
    layout = make_card(make_text("Made here", [32, 400, 200, 412]), make_text("{{sku}}", [32, 440, 200, 452]))
    batch = workspace.validate_batch([*make_product_rows(3), ["W" * 60, "Mug", "9"]], layout)
    assert list(get_problems(batch)) == [5]
    assert sum("is too small" in note for note in batch.notes) == 2


def test_only_the_row_range_is_validated_but_names_collide_with_any_row(workspace):
    table = [*make_product_rows(3), ["00001", "", ""]]
    batch = workspace.validate_batch(table, rows="2 – 3")
    assert [task.row for task in batch.tasks] == [2, 3]
    assert list(get_problems(batch)) == [2]


@pytest.mark.parametrize(("rows", "numbers"), [("3，5", [3, 5]), ("5-", [5, 6]), ("-2; 4 to 5", [2, 4, 5])])
def test_ranges_are_read_as_typed(workspace, rows, numbers):
    assert [task.row for task in workspace.validate_batch(make_product_rows(5), rows=rows).tasks] == numbers


@pytest.mark.parametrize(
    "options",
    [
        *({"rows": rows} for rows in ("5-2", "two", "50-60")),
        *({"formats": formats} for formats in ("A9", "10x10", "0:1", "99999:1")),
        *({"name": name} for name in ("../{{sku}}", "/tmp/{{sku}}", "C:\\{{sku}}", "a/../../b", "\\\\host\\{{sku}}")),
    ],
)
def test_an_invalid_input_is_named_in_the_error(workspace, options):
    with pytest.raises(LayoutError, match=f"^{next(iter(options))}"):
        workspace.validate_batch(make_product_rows(2), **options)


def test_formats_are_sizes_or_aspect_ratios_with_the_layouts_area():
    config = BatchConfig(make_card(width=1024, height=1024), NO_TABLE, formats="1:1, 9：16; 1080 × 1350 16:9")
    assert config.sizes == [(1024, 1024), (765, 1360), (1080, 1350), (1360, 765)]


def test_an_aspect_ratio_selects_the_size_that_has_box_overrides():
    overridden_item = make_object(bbox=[0, 300, 99, 399], formats={"1080x1920": [500, 900, 700, 1100]})
    config = BatchConfig(make_card(overridden_item), NO_TABLE, formats="9:16")
    assert config.create_document({"name": "a", "price": "1"}, config.sizes[0]).items[2].bbox == (500, 900, 700, 1100)


def test_files_are_named_by_row_and_format(workspace):
    def list_files(name, formats):
        return [task.file for task in workspace.validate_batch(make_product_rows(1), name=name, formats=formats).tasks]

    assert list_files("", "") == ["cards/00001.png"]
    assert list_files("{{ SKU }}.PNG", "512x512, 512x768") == ["00001_512x512.png", "00001_512x768.png"]
    assert list_files("{{format}}\\{{name}}", "512x512, 512x768") == ["512x512/Product 1.png", "512x768/Product 1.png"]


@deterministic
@given(*[st.text("./\\: a\0\n*", max_size=8) | st.sampled_from(["..", "CON", "nul.txt", "/etc/x", "C:\\x"])] * 2)
def test_a_value_cannot_add_a_directory_or_a_reserved_name(kind, sku):
    file = NamePattern("out/{{kind}}/{{sku}}", SHEET, 1).format_path({"kind": kind, "sku": sku}, Size(64, 64))
    for path in PurePosixPath(file), PureWindowsPath(file):
        assert len(path.parts) == 3
        assert not any(part.startswith(".") or part.split(".")[0].lower() in ("con", "nul") for part in path.parts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a<b>:"/\\|?*\0\x7f\ud800', "a_b___________"),
        (" .Cafe\u0301 \t\n 茶. ", "Café 茶"),
        ("..", "_"),
        ("con", "_con"),
        ("COM1.com1", "_COM1.com1"),
        ("nul .txt", "_nul .txt"),
        ("CLOCK$", "CLOCK$"),
    ],
)
def test_file_names_are_sanitized_as_in_release_0_2_0(text, expected):
    assert sanitize_file_name(text) == expected


def test_a_long_file_name_is_rejected_and_never_truncated():
    with pytest.raises(OutputFileError, match="longer than 200 bytes"):
        sanitize_file_name("a" + "." * 300 + "b")


def test_a_seed_depends_on_the_rows_identity_and_not_its_index_or_price(workspace):
    def get_seeds(table, **options):
        return {task.values["sku"]: task.seed for task in workspace.validate_batch(table, **options).tasks}

    header, first, second = make_product_rows(2)
    before = get_seeds([header, first, second])
    after = get_seeds([header, ["0", "New", "1"], [*second[:2], "99"], first], name="other/{{sku}}")
    assert before.items() < after.items()
    assert len({*after.values(), *get_seeds([header, first, second], seed=1).values()}) == 5


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{name}}\n{{flat?}}\n{{name}}", "Ana\nAna"),
        ("{{flat?}}\n {{flat?}} {{flat?}}\r\n{{name}}\n{{flat?}}", "Ana"),
        ("{{name}}\n\n{{flat?}}\nFlat {{flat?}}1", "Ana\n\nFlat 1"),
        ("{{two\nlines?}}\n{{name}}", "Ana"),
    ],
)
def test_a_line_of_empty_placeholders_is_removed_from_text_but_not_from_qr_data(template, expected):
    layout = make_document(
        make_text(template, [0, 0, 400, 400]),
        {"block": "table", "rows": [[template]], "bbox": [0, 400, 400, 800]},
        make_object("", [0, 800, 400, 1200], exact="qr", data=template),
        styles={"label": {}, "text": {}, "caption": {}},
    )
    item, table, code = fill_placeholders(layout.to_dict(), {"name": "Ana", "flat?": "", "two\nlines?": ""}).items
    assert (item.text, table.rows) == (expected, [[expected]])
    assert code.data.count("\n") > expected.count("\n")


def test_a_column_that_only_hidden_entries_use_is_not_required(workspace):
    layout = make_card(
        make_text("{{cost}}", [32, 300, 200, 360], hidden=True, style="internal"),
        make_block("stack", make_text("{{supplier}}"), bbox=[32, 380, 200, 460], hidden=True),
        styles={"internal": {"color": "{{warning}}"}},
    )
    assert get_problems(workspace.validate_batch(make_product_rows(1), layout, formats="1:1, 9:16")) == {}
    layout.items[2].hidden = False
    with pytest.raises(LayoutError, match=r'(?s)no column "warning".*no column "cost"'):
        workspace.validate_batch(make_product_rows(1), layout)


@pytest.fixture
def filtered_workbook():
    """Rows 3 and 5 are hidden, and row 5 has the same SKU as row 2."""
    workbook = create_workbook(*make_product_rows(3), ["00001", "Withdrawn", "1"])
    workbook.active.row_dimensions[3].hidden = workbook.active.row_dimensions[5].hidden = True
    return workbook


@pytest.mark.parametrize(
    ("rows", "expected_rows", "hidden_row_count"), [("", [2, 4], 2), ("2-4", [2, 4], 1), ("2-, 3", [2, 3, 4], 1)]
)
def test_a_hidden_row_is_printed_only_by_its_own_number(
    workspace, filtered_workbook, rows, expected_rows, hidden_row_count
):
    batch = workspace.validate_batch(filtered_workbook, rows=rows)
    assert ([task.row for task in batch.tasks], get_problems(batch)) == (expected_rows, {})
    assert batch.hidden_row_count == hidden_row_count
    assert batch.notes[0].startswith(f"Omitted {hidden_row_count} hidden or filtered row")


def test_a_named_hidden_row_can_collide_and_a_range_of_hidden_rows_is_explained(workspace, filtered_workbook):
    assert "Row 2 would also" in get_problems(workspace.validate_batch(filtered_workbook, rows="5"))[5]
    with pytest.raises(LayoutError, match=r"no visible row.*own number in `rows`"):
        workspace.validate_batch(filtered_workbook, rows="5-9")


def test_the_preview_skips_hidden_rows(workspace, filtered_workbook):
    sheet = workspace.create_config(filtered_workbook).sheet
    rows = [
        create_row_view(make_card(), (0, 0), lambda _: sheet, number, COUNTER, workspace.find_file)["row"]
        for number in (0, 3)
    ]
    assert [(row["number"], row["next"], row["count"]) for row in rows] == [(2, 4, 2), (3, 4, 2)]
