"""Editing a layout with real mouse and keyboard events."""

import json

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.layouts import make_block, make_draft, make_object, make_text

A, B, C = [100, 100, 400, 200], [560, 300, 860, 460], [200, 700, 440, 900]
THREE_ITEMS = make_draft(make_text("A", A), make_text("B", B), make_object("C", C), height=1024)
STACK = make_draft(
    make_block(
        "stack",
        make_text("One"),
        make_text("Two"),
        make_text("Three"),
        bbox=[100, 100, 600, 700],
        valign="spread",
        font="serif",
    ),
    height=1024,
)


def get_boxes(editor):
    return [item["bbox"] for item in editor.document["items"]]


def get_names(entries):
    return [entry.get("text") or entry.get("caption") or entry["block"] for entry in entries]


def test_drawing_typing_and_resizing(editor):
    editor.reset_graph(THREE_ITEMS)
    editor.get_button("Text tool").click()
    editor.drag_mouse((600, 600), (900, 760), "Alt")
    editor.page.keyboard.type("New words")
    editor.press_keys("Enter")
    drawn = editor.document["items"][3]
    assert drawn["text"] == "New words" and drawn["bbox"] == pytest.approx([600, 600, 900, 760], abs=4)

    editor.drag_mouse((902, 762), (962, 862), "Alt")
    assert get_boxes(editor)[3] == pytest.approx([600, 600, 960, 860], abs=6)
    editor.drag_mouse((598, 598), (780, 640), "Shift")
    left, top, right, bottom = get_boxes(editor)[3]
    assert (right - left) / (bottom - top) == pytest.approx(360 / 260, rel=0.04) and left > 620

    editor.press_keys("Control+z", "Control+z", "Control+z")
    assert editor.document["items"][3]["text"] == "Text"
    editor.press_keys("Control+Shift+z")
    assert editor.document["items"][3] == drawn


def test_a_dragged_box_snaps_and_shows_a_guide(editor):
    editor.reset_graph(THREE_ITEMS)
    editor.page.mouse.move(*editor.to_screen_point((700, 380)))
    editor.page.mouse.down()
    editor.page.mouse.move(*editor.to_screen_point((246, 380)), steps=3)
    expect(editor.root.locator(".mp-guide").first).to_be_attached()
    editor.page.mouse.up()
    assert get_boxes(editor)[1] == [100, 300, 400, 460]


def test_selecting_several_aligning_and_distributing(editor):
    editor.reset_graph(THREE_ITEMS)
    editor.drag_mouse((20, 20), (1000, 950))
    editor.get_button("Align left").click()
    editor.get_button("Space evenly down").click()
    assert get_boxes(editor) == [A, [100, 370, 400, 530], [100, 700, 340, 900]]
    editor.click_at((250, 150), "Shift")
    editor.press_keys("Shift+ArrowRight", "ArrowUp")
    assert get_boxes(editor) == [A, [110, 369, 410, 529], [110, 699, 350, 899]]


def test_duplicate_order_lock_hide_and_the_clipboard(editor):
    editor.reset_graph(THREE_ITEMS)
    editor.click_at((250, 150))
    editor.press_keys("Control+d", "Shift+]")
    assert get_names(editor.document["items"]) == ["A", "B", "C", "A"]
    editor.press_keys("Control+x", "Control+v", "[")
    assert get_names(editor.document["items"]) == ["A", "B", "A", "C"]
    assert editor.page.evaluate("app.rootGraph.nodes.length") == 1

    editor.click_at((700, 380))
    editor.press_keys("Control+l", "Delete", "ArrowLeft")
    editor.drag_mouse((700, 380), (700, 600))
    assert get_boxes(editor)[1] == B
    editor.get_button("Layers").click()
    editor.get_button("Hide B").click()
    expect(editor.root.locator(".mp-text-item")).to_have_text(["A", "A"])


def test_a_design_made_with_the_keyboard_alone(editor):
    editor.reset_graph(make_draft(version=1, height=1024))
    editor.get_button("Select tool").focus()
    editor.press_keys("Enter", "t", "Enter")
    editor.page.keyboard.type("Keys")
    editor.press_keys("Enter", "Shift+ArrowUp", "o", "Enter")
    editor.page.keyboard.type("A kite.")
    editor.press_keys("Escape", "Control+a", "Control+g", "Enter", "ArrowDown")
    [stack] = editor.document["items"]
    assert sorted(get_names(stack["items"])) == ["A kite.", "Keys"]
    editor.press_keys("ArrowUp")
    assert get_names(editor.document["items"][0]["items"]) == get_names(stack["items"])[::-1]
    editor.press_keys("Escape", "Control+Shift+g", "n", "Delete")
    assert len(editor.document["items"]) == 1 and "block" not in editor.document["items"][0]


def test_an_input_method_keeps_its_keys_and_its_unfinished_text(editor):
    editor.reset_graph(THREE_ITEMS)
    keyboard = editor.page.context.new_cdp_session(editor.page)

    def compose_text(syllables, characters):
        for end in range(1, len(syllables) + 1):
            keyboard.send(
                "Input.imeSetComposition", {"text": syllables[:end], "selectionStart": end, "selectionEnd": end}
            )
            editor.wait_until_idle()
        for key in ("Enter", "Escape", "Backspace"):
            keyboard.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": 229})
        keyboard.send("Input.insertText", {"text": characters})

    editor.click_at((250, 150), count=2)
    compose_text("cj", "春节")
    editor.press_keys("Enter")
    editor.get_field("Copy").click()
    editor.press_keys("End")
    compose_text("kl", "快乐")
    assert get_names(editor.document["items"]) == ["春节快乐", "B", "C"]


def test_entries_are_dragged_within_and_out_of_a_block(editor):
    editor.reset_graph(STACK)
    editor.drag_mouse((350, 125), (350, 690))
    assert get_names(editor.document["items"][0]["items"]) == ["Two", "Three", "One"]
    editor.drag_mouse((350, 125), (850, 825))
    stack, detached = editor.document["items"]
    assert get_names(stack["items"]) == ["Three", "One"]
    assert (detached["text"], detached["font"]) == ("Two", "serif") and detached["bbox"][1] == pytest.approx(800, abs=4)
    editor.select_option("Inside", "Stack: Three")
    assert get_names(editor.document["items"][0]["items"]) == ["Three", "One", "Two"]


def test_the_inspector_styles_and_palette_reach_the_caption(editor):
    editor.reset_graph(THREE_ITEMS)
    editor.get_button("Add a colour").click()
    editor.get_field("Colour of ink").fill("#12351f")
    editor.get_button("Add a style").click()
    editor.root.get_by_text("“title”").click()
    editor.get_field("Font").fill("bold slab")
    editor.get_button("Colour: ink").click()
    editor.get_field("Name of ink").fill("forest")
    editor.press_keys("Enter")
    editor.click_at((250, 150))
    editor.select_option("Role", "Title")
    editor.get_field("Width").fill("333")
    expect(editor.root).to_contain_text("The model reads: Black type. Large dark green bold slab title.")
    assert editor.document["styles"] == {"title": {"font": "bold slab", "color": "forest"}}
    assert get_boxes(editor)[0] == [100, 100, 433, 200]


def test_a_finding_selects_its_item_and_disappears_when_corrected(editor):
    editor.reset_graph(
        make_draft(make_text("A", A), make_object("A logo at the top left.", [800, 800, 1000, 1000]), height=1024)
    )
    editor.root.get_by_role("button", name='says "top left"').click()
    expect(editor.get_field("Caption")).to_have_value("A logo at the top left.")
    editor.get_field("Caption").fill("A logo.")
    expect(editor.root).to_contain_text("Preflight clear")


def test_text_is_wrapped_inside_its_box_and_is_never_markup(editor):
    markup = '<img src=x onerror="window.ran=1"> <b>bold</b> and enough further words to need a few lines'
    editor.reset_graph(
        make_draft(
            make_text(markup, [100, 100, 500, 400]),
            make_text(markup, [600, 100, 640, 110]),
            make_object(markup, C),
            height=1024,
        )
    )
    editor.get_button("Layers").click()
    text_item = editor.root.locator(".mp-text-item").first
    assert text_item.inner_text().count("\n") > 2 and text_item.inner_text().split() == markup.split()
    assert text_item.evaluate(
        "box => box.scrollWidth <= box.clientWidth + 1 && box.scrollHeight <= box.clientHeight + 1"
    )
    assert editor.root.locator("b, img:not(.mp-backdrop)").count() == 0


def test_a_box_moved_in_another_format_keeps_its_original_bbox(editor):
    editor.reset_graph(THREE_ITEMS)
    editor.select_option("Format", "16:9 1920 × 1080")
    editor.root.locator(".mp-keys").focus()
    editor.press_keys("n")
    editor.get_field("Y").fill("40")
    moved = editor.document["items"][0]
    assert moved["bbox"] == A and moved["formats"]["1920x1080"][1] == 40
    assert editor.evaluate_on_node("return [widget('width').value, widget('height').value]") == [1920, 1080]


def test_full_screen_edits_the_same_layout(editor):
    editor.reset_graph(THREE_ITEMS)
    editor.get_button("Full screen").click()
    assert editor.root.bounding_box()["width"] == editor.page.viewport_size["width"]
    editor.drag_mouse((250, 150), (250, 550), "Alt")
    editor.press_keys("Escape", "Escape")
    assert editor.root.bounding_box()["width"] < 900
    assert get_boxes(editor)[0] == pytest.approx([100, 500, 400, 600], abs=2)


def test_an_object_becomes_an_uploaded_logo_then_a_qr_code_then_type(editor, tmp_path):
    Image.new("RGB", (30, 20), "red").save(tmp_path / "标志 #1.png")
    editor.reset_graph(make_draft(make_object("A seal.", [200, 200, 600, 600]), height=1024))
    editor.click_at((400, 400))
    editor.select_option("Kind", "Image file (exact)")
    expect(editor.root).to_contain_text("has no file")
    with editor.page.expect_file_chooser() as chooser:
        editor.get_button("Upload…").click()
    chooser.value.set_files(tmp_path / "标志 #1.png")
    expect(editor.root.get_by_alt_text("标志 #1.png")).to_have_js_property("naturalWidth", 30)
    assert (editor.server.base / "input" / editor.document["items"][0]["file"]).is_file()

    editor.select_option("Kind", "QR code (exact)")
    editor.get_field("Address or text").fill("https://example.com")
    assert (
        editor.document["items"][0].items() >= {"label": "object", "exact": "qr", "data": "https://example.com"}.items()
    )
    editor.select_option("Kind", "Real font (exact)")
    assert editor.document["items"][0].items() >= {"label": "text", "exact": "type"}.items()
    editor.select_option("Kind", "Object")
    assert "exact" not in editor.document["items"][0] and editor.document["items"][0]["caption"] == "A seal."


def test_a_row_is_selected_then_added_after_moved_and_deleted(editor):
    rows = [["Soup", "7"], ["Fish", "19"], ["Tart", "8"]]
    editor.reset_graph(make_draft({"block": "table", "rows": rows, "bbox": [100, 100, 900, 900]}, height=1024))

    def get_dishes():
        return [row[0] for row in editor.document["items"][0]["rows"]]

    soup = editor.root.locator(".mp-text-item").first.bounding_box()
    for _ in ("the table", "its row"):
        editor.page.mouse.click(soup["x"] + 5, soup["y"] + 5)
    editor.paste_text("Olives\t4")
    expect(editor.get_field("Row 2, column 1")).to_have_value("Olives")
    editor.press_keys("ArrowDown")
    assert get_dishes() == ["Soup", "Fish", "Olives", "Tart"]
    editor.press_keys("Control+x", "Control+v", "Control+d")
    assert get_dishes() == ["Soup", "Fish", "Tart", "Olives", "Olives"]
    editor.press_keys("Delete", "Delete", "Delete")
    assert get_dishes() == ["Soup", "Fish"]

    editor.get_field("Row 1, column 2").press("Enter")
    expect(editor.get_field("Row 2, column 1")).to_be_focused()
    editor.page.keyboard.type("Figs")
    editor.paste_text("Ham\t9\nBrie\t6")
    expect(editor.get_field("Row 4, column 2")).to_have_value("6")
    assert get_dishes() == ["Soup", "Figs", "Ham", "Brie", "Fish"]
    editor.press_keys("Escape", "Delete")
    assert editor.document["items"] == []


def test_opening_the_same_layout_twice_loses_no_later_edit(editor):
    editor.reset_graph(STACK)
    for _ in range(2):
        editor.drop_file("a.json", json.dumps(THREE_ITEMS).encode(), "application/json")
    editor.click_at((250, 150), count=2)
    editor.page.keyboard.type("Changed")
    editor.press_keys("Enter")
    assert "Changed" in editor.text
