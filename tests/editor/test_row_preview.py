"""The editor's preview of a batch's rows."""

import json

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.layouts import make_draft, make_text

TABLE = (
    "Spring range\n\nname,note,photo,ink\nKettle,New,kettle.png,#ff0000\n\nPan,,kettle.png,#0000ff\n,,kettle.png,red\n"
)
CARD = make_draft(
    make_text("{{name}}", [100, 100, 900, 250]) | {"color": "ink"},
    make_text("{{note?}}", [100, 280, 900, 380]),
    {"label": "object", "exact": "image", "file": "{{photo}}", "bbox": [300, 600, 700, 1000]},
    palette={"ink": "{{ink}}"},
    version=1,
    height=1024,
)


@pytest.fixture
def table(editor):
    """The table file of a Run node, to which the editor's layout is wired through a reroute."""
    input_directory = editor.server.base / "input"
    Image.new("RGB", (30, 20), "red").save(input_directory / "kettle.png")
    (input_directory / "range.csv").write_text(TABLE)
    editor.reset_graph(CARD)
    editor.evaluate_on_node(
        """const [reroute, run] = ["Reroute", "MossPressRun"].map(type => LiteGraph.createNode(type));
        [reroute, run].forEach(added => { added.pos = [-900, 200]; app.graph.add(added); });
        node.connect(1, reroute, 0);
        reroute.connect(0, run, run.findInputSlot("layout"));"""
    )
    select_table(editor, "range.csv")
    expect(get_text_items(editor)).to_have_text(["Kettle", "New"])
    return input_directory / "range.csv"


def select_table(editor, name):
    script = "app.graph.findNodesByType('MossPressRun')[0].widgets.find(input => input.name === 'table').value = value"
    editor.evaluate_on_node(script, name)


def get_text_items(editor):
    return editor.root.locator(".mp-stage .mp-text-item")


def test_stepping_through_the_rows_changes_nothing_in_the_layout(editor, table):
    requested_urls = []
    editor.page.on("request", lambda request: requested_urls.append(request.url))
    expect(editor.get_field("Row number")).to_have_value("4")
    expect(editor.get_button("Previous row")).to_be_disabled()
    expect(editor.root.get_by_alt_text("kettle.png")).to_have_js_property("naturalWidth", 30)

    editor.get_button("Next row").click()
    expect(get_text_items(editor)).to_have_text(["Pan"])
    expect(get_text_items(editor)).to_have_css("color", "rgb(0, 0, 255)")
    expect(editor.get_field("Row number")).to_have_value("6")
    editor.get_field("Row number").fill("99")
    editor.press_keys("Enter")
    expect(editor.root.get_by_role("alert")).to_contain_text('"name" is empty')
    expect(editor.get_field("Row number")).to_have_value("7")

    editor.root.get_by_label("Show row").uncheck()
    expect(get_text_items(editor)).to_have_text(["{{name}}", "{{note?}}"])
    editor.press_keys("Escape", "PageUp")
    expect(get_text_items(editor)).to_have_text(["Pan"])

    table.write_text(TABLE.replace("Pan", "Frying pan"))
    editor.page.evaluate("window.dispatchEvent(new Event('moss-press-table'))")
    expect(get_text_items(editor)).to_have_text(["Frying pan"])
    select_table(editor, "gone.csv")
    expect(editor.root.get_by_role("alert")).to_contain_text("There is no gone.csv")
    select_table(editor, "none")
    expect(editor.root.get_by_role("group", name="Print run")).to_be_hidden()
    assert json.loads(editor.text) == CARD
    assert [url for url in requested_urls if "/api/view?" in url and "photo" in url] == []


def test_columns_are_inserted_at_the_caret_or_as_new_text(editor, table):
    editor.click_at((500, 170), count=2)
    expect(editor.get_field("Copy on the page")).to_have_value("{{name}}")
    editor.press_keys("Home")
    editor.get_button("note").click(modifiers=["Shift"])
    editor.page.keyboard.type(" ")
    editor.press_keys("Enter")
    expect(get_text_items(editor).first).to_have_text("New Kettle")

    editor.get_field("Colour").select_text()
    editor.get_button("ink").click()
    editor.get_field("Palette").fill("{{ink, dark?}}, red")
    editor.click_at((500, 330))
    editor.get_button("photo").click()
    first, _, _, added = editor.document["items"]
    assert (first["text"], first["color"]) == ("{{note?}} {{name}}", "{{ink}}")
    assert first["palette"] == ["{{ink, dark?}}", "red"]
    assert added["text"] == "{{photo}}" and added["bbox"][1] >= 380


def test_the_preview_decodes_the_table_with_the_encoding_of_the_run_node(editor, table):
    table.write_bytes(TABLE.replace("Kettle", "Чайник").encode("cp1251"))
    editor.page.evaluate("window.dispatchEvent(new Event('moss-press-table'))")
    expect(editor.root.get_by_role("alert")).to_contain_text("not valid in the encoding utf-8")
    widgets = "app.graph.findNodesByType('MossPressRun')[0].widgets"
    editor.evaluate_on_node(f"{widgets}.find(widget => widget.name === 'encoding').value = 'windows-1251'")
    expect(get_text_items(editor)).to_have_text(["Чайник", "New"])
