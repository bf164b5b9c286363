"""The Run node in the browser."""

import pytest
from playwright.sync_api import expect

from support.batches import format_csv
from support.layouts import make_document, make_text
from tools.browser import open_comfyui_page

RUN = "app.graph.findNodesByType('MossPressRun')[0]"
LAYOUT = make_document(make_text("{{name}}", [8, 40, 120, 88]), width=128, height=128)
ADD_NODES = """
const [loader, run] = ["MossPressLoader", "MossPressRun"].map(type => app.graph.add(LiteGraph.createNode(type)));
[loader.pos, run.pos] = [[-900, 0], [node.pos[0] + node.size[0] + 20, node.pos[1]]];
[0, 1, 2].forEach(slot => loader.connect(slot, run, slot));
node.connect(1, run, 3);
for (const input of [...loader.widgets, ...run.widgets]) if (input.name in value) input.value = value[input.name];
"""


@pytest.fixture
def tab(server, browser):
    with open_comfyui_page(browser, server, vue_nodes=True) as opened:
        opened.reset_graph(LAYOUT.to_dict(), zoom=0.6)
        opened.evaluate_on_node(ADD_NODES, {"model": "miniature", "name": "badges/{{name}}", "attempts": 0, "steps": 2})
        yield opened


def get_input_value(page, name):
    return page.evaluate(f"name => {RUN}.widgets.find(widget => widget.name === name).value", name)


def start_upload(page, path):
    page.evaluate("window.uploaded = new Promise(done => addEventListener('moss-press-table', done)); 0")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload a table").click()
    chooser.value.set_files(path)


def wait_for_upload(page):
    page.evaluate("uploaded.then(() => 0)")


def test_the_encoding_is_chosen_from_previews_and_reset_for_the_next_table(tab, tmp_path):
    page, path = tab.page, tmp_path / "guests.csv"
    dialog = page.get_by_role("dialog", name="Choose the encoding of guests.csv")
    tab.evaluate_on_node(f"{RUN}.widgets.find(widget => widget.name === 'locale').value = 'ko-KR'")
    path.write_bytes("id,name\n1,비빔밥\n".encode("cp949"))
    start_upload(page, path)
    dialog.wait_for()
    expect(dialog.get_by_role("button").first).to_have_text("비빔밥euc-kr")
    dialog.get_by_role("button").first.click()
    wait_for_upload(page)
    assert get_input_value(page, "encoding") == "euc-kr"

    path.write_text("id,name\n1,Pâté\n", "utf-8")
    start_upload(page, path)
    wait_for_upload(page)
    assert (get_input_value(page, "encoding"), dialog.count()) == ("utf-8", 0)

    # The first cell is the same in windows-1250 and windows-1252, so the preview must show the second.
    path.write_bytes("id,name\n1,Café éé\n2,Čaj\n".encode("cp1250"))
    start_upload(page, path)
    dialog.get_by_role("button", name="Čaj windows-1250").wait_for()
    page.keyboard.press("Escape")
    wait_for_upload(page)
    assert (get_input_value(page, "encoding"), tab.errors) == ("utf-8", [])


def test_a_table_is_uploaded_corrected_and_printed_once(tab, server, tmp_path):
    page, table = tab.page, tmp_path / "badges.csv"

    def upload_names(*names):
        table.write_text(format_csv([["id", "name"], *enumerate(names)]), "utf-8")
        start_upload(page, table)
        wait_for_upload(page)

    def run_until_reported(expected_text):
        page.evaluate("app.queuePrompt(0, 1)")
        page.wait_for_function("text => document.querySelector('.mp-report').value.includes(text)", arg=expected_text)

    upload_names("Ana", "")
    run_until_reported('Row 3: "name" is empty')
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the report").click()
    assert '"3","","128x128","problem"' in download.value.path().read_text("utf-8-sig")

    upload_names("Ana", "李娜")
    run_until_reported("Printed 2 now")
    run_until_reported("Printed 0 now")
    assert {path.name for path in (server.base / "output/badges").iterdir()} == {"Ana.png", "李娜.png"}
    assert [path.name for path in (server.base / "input").glob("badges*")] == ["badges.csv"]
    assert not tab.errors
