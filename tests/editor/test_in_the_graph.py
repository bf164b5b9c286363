"""The editor as part of a workflow: queueing, wires, reloading, import and export."""

import json
import re

import pytest
from playwright.sync_api import expect

from comfyui_moss_press.layout.starters import STARTERS, starter
from support.layouts import DISHES, compile_source, make_draft, make_object, make_text

SINGLE_ITEM = make_draft(make_text("A", [100, 100, 500, 300]), height=1024)
KEY_NAMES = re.compile("Ctrl|Shift|Enter|Esc|Delete|PageUp|PageDown")
GET_VISIBLE_TEXTS = """root => [...root.querySelectorAll("*")].flatMap(element => [
    ...[...element.childNodes].filter(child => child instanceof Text).map(child => child.data),
    ...["title", "placeholder", "aria-label"].map(name => element.getAttribute(name) ?? ""),
])"""


def add_source(editor, class_type, value, input_name):
    editor.evaluate_on_node(
        """const source = LiteGraph.createNode(value.classType);
        app.rootGraph.add(source);
        source.pos = [80, 200];
        source.widgets[0].value = value.value;
        source.connect(0, node, node.findInputSlot(value.inputName));""",
        {"classType": class_type, "value": value, "inputName": input_name},
    )


def set_source(editor, class_type, value):
    editor.evaluate_on_node(
        "app.rootGraph.findNodesByType(value[0])[0].widgets[0].value = value[1]", [class_type, value]
    )


def add_reader(editor, class_type, slot):
    return editor.evaluate_on_node(
        """const reader = LiteGraph.createNode(value.classType);
        app.rootGraph.add(reader);
        reader.pos = [80, 600];
        node.connect(value.slot, reader, 0);
        return String(reader.id);""",
        {"classType": class_type, "slot": slot},
    )


def get_text_items(editor):
    return editor.root.locator(".mp-stage .mp-text-item")


def test_the_queued_prompt_byte_for_byte(editor):
    editor.reset_graph(make_draft(make_text("A", [100, 200, 900, 400])))
    reader = add_reader(editor, "PreviewAny", 0)
    editor.click_at((500, 300))
    editor.get_field("Copy").fill("{A|B} https://example.com (2 for 1) /* x */\nCafé “Noël” – 9,50 € 春节")
    graph, outputs = editor.run_workflow()
    [inputs] = [node["inputs"] for node in graph.values() if node["class_type"] == "MossPressLayout"]
    assert inputs == {"layout": editor.text, "width": 0, "height": 0}
    assert outputs[reader]["text"] == [
        '{"summary":{"caption":"A poster."},"items":[{"label":"text","caption":"Black type.",'
        '"text":"{A|B} https://example.com (2 for 1) /* x */\\nCafé “Noël” – 9,50 € 春节",'
        '"bbox":[-568,-412,-368,388]}],"bbox_coord_space":"abs_centralized","bbox_format":"yxyx"}'
    ]


def test_drag_delete_undo_and_reload_at_half_zoom_beside_a_panel(editor):
    editor.reset_graph(SINGLE_ITEM, zoom=0.5)
    toggle_panel = "app.extensionManager.command.execute('Workspace.ToggleSidebarTab.workflows')"
    editor.page.evaluate(toggle_panel)
    editor.page.locator(".side-bar-panel").first.wait_for()
    editor.wait_until_idle()

    before = get_text_items(editor).bounding_box()
    start, end = editor.to_screen_point((300, 200)), editor.to_screen_point((620, 640))
    editor.drag_mouse((300, 200), (620, 640), "Alt")
    after = get_text_items(editor).bounding_box()
    assert (after["x"] - before["x"], after["y"] - before["y"]) == pytest.approx(
        (end[0] - start[0], end[1] - start[1]), abs=1.5
    )
    dragged = editor.document
    assert dragged["items"][0]["bbox"] == pytest.approx([420, 540, 820, 740], abs=6)

    editor.evaluate_on_node("node.isOriginal = true")
    editor.press_keys("Delete")
    assert editor.document["items"] == []
    editor.press_keys("Control+z")
    assert editor.document == dragged
    editor.get_button("Text tool").focus()
    editor.press_keys("Control+y", "Control+z")
    assert editor.document == dragged
    assert editor.evaluate_on_node("return node.isOriginal")  # ComfyUI's own undo would have rebuilt the node

    editor.press_keys("ArrowDown")
    saved = editor.text
    bbox_json = json.dumps(json.loads(saved)["items"][0]["bbox"], separators=(",", ":"))
    editor.wait_for_draft(bbox_json)
    editor.page.evaluate(toggle_panel)
    editor.page.reload()
    editor.wait_for_comfyui()
    expect(get_text_items(editor)).to_have_text(["A"])
    assert editor.text == saved
    assert editor.evaluate_on_node("return node.serialize().widgets_values") == [saved, 0, 0]


def test_the_page_follows_a_wired_size(editor):
    editor.reset_graph(SINGLE_ITEM)
    add_source(editor, "PrimitiveInt", 2048, "width")
    for width in (2048, 512):
        set_source(editor, "PrimitiveInt", width)
        expect(editor.root.locator(".mp-totals")).to_contain_text(f"{width} × 1024")
        page = editor.root.locator(".mp-page").bounding_box()
        assert page["width"] / page["height"] == pytest.approx(width / 1024, rel=0.01)


def test_a_wired_layout_is_shown_and_can_be_adopted(editor):
    editor.reset_graph(SINGLE_ITEM)
    editor.root.locator(".mp-keys").focus()
    editor.run_workflow()  # this execution's layout must not be shown as the wired one
    editor.page.wait_for_function("Object.keys(app.nodeOutputs).length")
    add_source(
        editor, "StringTrim", "Sure: " + json.dumps(make_draft(make_text("Wired", [100, 100, 900, 300]))), "layout"
    )
    expect(editor.root).to_contain_text("Run the workflow to see it")
    editor.root.locator(".mp-keys").focus()
    editor.run_workflow()
    expect(get_text_items(editor)).to_have_text(["Wired"])
    expect(editor.root).to_contain_text("Ignored the text around the JSON")
    editor.click_at((500, 200))
    editor.press_keys("Delete", "Control+g")
    assert json.loads(editor.text) == SINGLE_ITEM

    editor.get_button("Edit a copy").click()
    expect(editor.get_button("Undo").first).to_be_enabled()
    assert editor.evaluate_on_node("return node.getInputLink(0)") is None
    assert editor.document["items"][0]["text"] == "Wired"
    editor.press_keys("Control+z")
    expect(get_text_items(editor)).to_have_text(["A"])


def test_a_menu_takes_one_paste_and_one_more_dish(editor):
    editor.reset_graph()
    editor.get_button("Starters").click()
    expect(editor.root.locator(".mp-starter")).to_have_count(len(STARTERS) + 1)
    editor.get_button("Menu").click()
    assert compile_source(editor.document) == compile_source(starter("menu").to_json())
    editor.paste_text("\n".join(f"{name}\t{price}" for name, price in DISHES))
    expect(editor.root).to_contain_text("20 rows took the place of the table's 11")
    editor.get_field("More rows").fill("Mint tea 2.50")
    editor.get_button("Add rows").click()
    editor.get_field("Row 21, column 1").fill("Fresh mint tea")
    [table] = [entry for entry in editor.document["items"][0]["items"] if "rows" in entry]
    assert table["rows"] == [*map(list, DISHES), ["Fresh mint tea", "2.50"]]
    expect(editor.root).to_contain_text("Preflight clear")


def test_a_starter_can_take_the_size_that_the_page_had(editor):
    editor.reset_graph(make_draft(make_text("A", [32, 32, 352, 88]), width=384, height=512))
    editor.get_button("Starters").click()
    editor.get_button("Poster").click()
    editor.get_button("Keep 384 × 512").click()
    expect(editor.root.locator(".mp-totals")).to_contain_text("384 × 512")
    assert editor.evaluate_on_node("return [widget('width').value, widget('height').value]") == [384, 512]


def test_rows_become_a_table_under_the_title_and_one_line_stays_a_line(editor):
    editor.reset_graph(SINGLE_ITEM)
    editor.click_at((20, 20))
    editor.paste_text("宫保鸡丁38元\n米饭 3元")
    expect(get_text_items(editor)).to_have_text(["A", "宫保鸡丁", "38元", "米饭", "3元"])
    assert editor.document["items"][1]["bbox"][1] > 300
    editor.press_keys("Escape")
    editor.paste_text("Summer sale 2027")
    expect(get_text_items(editor).last).to_have_text("Summer sale 2027")


def test_pasted_json_a_prompt_and_a_cut_off_reply(editor):
    editor.reset_graph()
    editor.click_at((20, 20))
    editor.paste_text(f"Here:\n```json\n{json.dumps(SINGLE_ITEM)[:-1]},}}\n```")
    expect(editor.root).to_contain_text("Removed a trailing comma")
    previous_text = editor.text
    editor.paste_text(json.dumps(SINGLE_ITEM)[:-20])
    expect(editor.root).to_contain_text("cut off")
    assert editor.text == previous_text

    prompt = compile_source(make_draft(make_text("Tall", [100, 200, 900, 400])))
    editor.paste_text(prompt)
    editor.root.get_by_role("dialog").get_by_label("Height").fill("1536")
    editor.press_keys("Enter")
    expect(get_text_items(editor)).to_have_text(["Tall"])
    assert compile_source(editor.document) == prompt


def test_an_error_names_the_dropped_file(editor):
    editor.reset_graph(SINGLE_ITEM)
    editor.drop_file("菜单 $&.json", json.dumps(SINGLE_ITEM)[:-20].encode(), "application/json")
    expect(editor.root.locator(".mp-message")).to_contain_text("菜单 $&.json: ")
    assert json.loads(editor.text) == SINGLE_ITEM


def test_the_last_result_is_a_backdrop_and_its_png_opens_again(editor):
    editor.reset_graph(SINGLE_ITEM)
    # A stub for a sampler: the image's width is the prompt's length.
    editor.evaluate_on_node(
        """const classTypes = ["StringLength", "EmptyImage", "SaveImage"];
        const [measure, image, save] = classTypes.map(type => LiteGraph.createNode(type));
        [image, save, measure].forEach(added => { added.pos = [80, 200]; app.rootGraph.add(added); });
        node.connect(0, measure, 0);
        measure.connect(0, image, image.findInputSlot("width"));
        image.connect(0, save, 0);"""
    )
    editor.select_option("Backdrop", "Last result")
    _, outputs = editor.run_workflow()
    [saved] = [output["images"][0] for output in outputs.values() if "images" in output]
    expect(editor.root.locator(".mp-backdrop")).to_have_js_property("naturalWidth", len(compile_source(SINGLE_ITEM)))

    editor.reset_graph()
    editor.drop_file("saved.png", editor.server.get_file_path(saved).read_bytes(), "image/png")
    expect(get_text_items(editor)).to_have_text(["A"])
    expect(editor.root.locator(".mp-backdrop")).to_be_visible()
    assert editor.page.evaluate("app.rootGraph.nodes.length") == 1


def test_a_broken_layout_is_kept_until_it_is_corrected_and_then_exported(editor):
    broken = json.dumps(SINGLE_ITEM).replace('"xyxy"', '"xywh"')
    editor.reset_graph(broken)
    expect(editor.root.get_by_role("alert")).to_contain_text("Unknown coordinate convention")
    editor.root.locator(".mp-keys").focus()
    editor.press_keys("Delete", "ArrowUp", "Control+g", "Control+d")
    assert editor.text == broken
    editor.get_button("Edit as JSON").click()
    editor.get_field("Layout JSON").fill(json.dumps(SINGLE_ITEM))
    editor.get_button("Apply").click()
    expect(get_text_items(editor)).to_have_text(["A"])
    with editor.page.expect_download() as download:
        editor.select_option("File", "Export the official draft")
    assert json.loads(download.value.path().read_bytes()) == SINGLE_ITEM
    editor.press_keys("Control+z")
    assert editor.text == broken


def test_the_editor_follows_the_language_setting(editor):
    table = {"block": "table", "rows": [["面", "9"]]}
    stack = {"block": "stack", "bbox": [100, 400, 900, 900], "items": [table, make_object("灯笼")]}
    editor.reset_graph(
        make_draft(make_text("甲", [100, 100, 500, 300]), make_text("乙", [100, 100, 500, 300]), stack, height=1024)
    )
    switch = "language => app.extensionManager.setting.set('Comfy.Locale', language)"
    editor.evaluate_on_node("app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState()")
    editor.page.evaluate(switch, "zh")
    try:
        expect(editor.root.locator(".mp-finding")).to_have_text("元素 1（甲）、元素 2（乙）相互重叠。请把它们分开。")
        editor.page.wait_for_function("LiteGraph.createNode('MossPressEncode').widgets[0].label === '提示词'")
        editor.root.locator(".mp-keys").focus()
        visible_texts = editor.root.evaluate(GET_VISIBLE_TEXTS)
        for key in "nnnnn?":
            editor.press_keys(key)
            visible_texts += editor.root.evaluate(GET_VISIBLE_TEXTS)
        assert {"整体描述", "文案", "排列方式", "表头", "宽高比", "撤销、重做"} <= set(visible_texts)
        assert [
            text for text in visible_texts if re.search("[a-z]{2}", KEY_NAMES.sub("", text)) and text.isascii()
        ] == []
    finally:
        editor.page.evaluate(switch, "en")
        expect(editor.get_button("Starters")).to_be_attached()


def test_exact_items_that_reach_only_save_image_are_a_finding(editor):
    editor.reset_graph(make_draft(make_text("Terms", [100, 100, 500, 300], exact="type"), height=1024))
    finding = editor.root.get_by_text("will be missing from the saved image")
    editor.evaluate_on_node(
        """const [decode, save, finish] = ["VAEDecode", "SaveImage", "MossPressFinish"].map(
            (type) => LiteGraph.createNode(type));
        for (const added of [decode, save, finish]) app.rootGraph.add(added);
        node.connect(2, decode, 0);
        decode.connect(0, save, 0);"""
    )
    expect(finding).to_be_visible(timeout=30_000)
    editor.evaluate_on_node("node.connect(1, app.rootGraph.findNodesByType('MossPressFinish')[0], 1)")
    expect(finding).to_be_hidden(timeout=30_000)
