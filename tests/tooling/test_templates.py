"""Each template is opened in a real browser, and what the browser would queue is run on the miniature."""

import copy
import csv
import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
import zxingcpp
from PIL import Image
from safetensors.torch import load_file

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.finish.finishing import finish, save_png
from comfyui_moss_press.layout.geometry import Box
from comfyui_moss_press.layout.reading.files import read_png
from support.checkpoints import save_checkpoint
from support.layouts import make_object, make_text
from support.pages import find_changed_pixels, make_arrangement, render_page
from tools.browser import open_comfyui_page
from tools.miniature.scenes import COLORS
from tools.miniature.score import compute_color_mask
from tools.pack import ROOT
from tools.templates.templates import TEMPLATES

WORKFLOWS = ROOT / "workflows"
RELEASED = Path(__file__).parent / "released"  # never rebuilt: users have saved workflows like these
NAMES = [
    "try_the_miniature", "text_to_image", "request_to_poster", "proof_and_repair", "menu_from_rows",
    "change_a_word", "edit", "control", "print_run", "few_step_lora",
]  # fmt: skip
LOADERS = {"MossPressModelLoader": 0, "MossPressTextEncoderLoader": 1, "VAELoader": 2}  # MossPressLoader's outputs
SMALL_SIZE, QR_CODE_PAGE_SIZE = (192, 288), (336, 420)


@pytest.fixture(scope="module")
def tab(server, browser):
    with open_comfyui_page(browser, server, vue_nodes=False) as editor:
        yield editor


@pytest.fixture(scope="module", autouse=True)
def loras(server):
    """Real LoRA files that fit the miniature, and barely change its images."""
    weights = load_file(ROOT / "miniature" / "transformer" / "diffusion_pytorch_model.safetensors")
    embedder, bias = weights["video_embedder.weight"], weights["video_embedder.bias"]
    factor = torch.full((len(embedder), 2), 1e-3)
    lora_weights = {"layers.0.proj.o.lora_A.weight": factor.T, "layers.0.proj.o.lora_B.weight": factor}
    control_weights = {
        "video_embedder.weight": torch.nn.functional.pad(embedder, (0, 256)),
        "video_embedder.bias": bias,
    }
    save_checkpoint(lora_weights, server.base / "models" / "loras" / "slight.safetensors")
    save_checkpoint(control_weights, server.base / "models" / "loras" / "widened.safetensors")


def read_json(path):
    return json.loads(path.read_bytes())


def get_queued_graph(tab):
    return tab.page.evaluate("async () => (await app.graphToPrompt()).output")


def open_template(tab, name, directory=WORKFLOWS):
    """Return the graph that the browser would queue. It must match the API file, apart from inputs added later."""
    tab.page.evaluate("template => app.loadGraphData(template)", read_json(directory / f"{name}.json"))
    missing = "app.graph.nodes.map(node => node.type).filter(type => !LiteGraph.registered_node_types[type])"
    assert tab.page.evaluate(missing) == []
    graph, api_graph = get_queued_graph(tab), read_json(directory / "api" / f"{name}.json")
    assert graph.keys() == api_graph.keys()
    for key, node in graph.items():
        new_inputs = node["inputs"] if directory == RELEASED else {}
        assert (node["class_type"], node["inputs"]) == (
            api_graph[key]["class_type"],
            new_inputs | api_graph[key]["inputs"],
        )
    return graph


def run_on_miniature(server, graph, size=(0, 0), **changes):
    """`changes` holds inputs by class type. Return the outputs by class type."""
    class_types = {key: node["class_type"] for key, node in graph.items()}
    changes = {
        "MossPressLayout": {"width": size[0], "height": size[1]},
        "MossPressLora": {
            "lora_name": f"{'widened' if 'MossPressControl' in class_types.values() else 'slight'}.safetensors"
        },
        "MossPressExpand": {"writer": "rules"},  # the miniature's encoder cannot write
    } | changes
    miniature_graph = {key: copy.deepcopy(node) for key, node in graph.items() if class_types[key] not in LOADERS}
    for key, node in miniature_graph.items():
        inputs = node["inputs"]
        for name, value in inputs.items():
            if isinstance(value, list) and class_types[value[0]] in LOADERS:
                inputs[name] = ["miniature", LOADERS[class_types[value[0]]]]
        inputs |= {"steps": 6, "skip_layers": "auto"} if "steps" in inputs else {}
        inputs |= changes.get(class_types[key], {})
    miniature_graph["miniature"] = {"class_type": "MossPressLoader", "inputs": {"model": "miniature"}}
    return {class_types[key]: output for key, output in server.run_workflow(miniature_graph).items()}


def get_saved_path(server, outputs):
    return server.get_file_path((outputs.get("MossPressFinish") or outputs["SaveImage"])["images"][0])


def assert_follows_its_layout(path):
    """The boxes of the layout saved in the PNG must differ from the background, and the rest must not."""
    layout, pixels = arrange(read_png(path).parsed_layout.document), np.asarray(Image.open(path), int)
    assert pixels.shape[1::-1] == layout.document.size
    boxes = np.zeros(pixels.shape[:2], bool)
    for item in layout.items:
        left, top, right, bottom = item.box.to_pixel_bounds()
        boxes[top:bottom, left:right] = True
    is_foreground = np.abs(pixels - np.median(pixels[~boxes], axis=0)).max(2) > 30
    assert is_foreground[boxes].mean() > 0.5 and is_foreground[~boxes].mean() < 0.2


def read_barcodes(path):
    return [code.text for code in zxingcpp.read_barcodes(Image.open(path))]


def test_workflows_holds_the_declared_templates_with_api_files_and_small_thumbnails():
    assert list(TEMPLATES) == NAMES
    for pattern in ("*.json", "api/*.json", "*.jpg"):
        assert sorted(path.stem for path in WORKFLOWS.glob(pattern)) == sorted(NAMES)
    assert all(path.stat().st_size < 30_000 and Image.open(path).format == "JPEG" for path in WORKFLOWS.glob("*.jpg"))


@pytest.mark.parametrize("name", NAMES)
def test_a_template_has_no_overlaps_and_links_its_model_files(name):
    template = read_json(WORKFLOWS / f"{name}.json")
    nodes = template["nodes"]
    node_boxes = [Box(0, -30, *node["size"]).translate(*node["pos"]) for node in nodes]  # the title is above `pos`
    groups = [Box(0, 0, *group["bounding"][2:]).translate(*group["bounding"][:2]) for group in template["groups"]]
    assert not any(
        first.intersects(second) for boxes in (node_boxes, groups) for first, second in combinations(boxes, 2)
    )
    assert all(any(not node_box.compute_overhang(group) for group in groups) for node_box in node_boxes)
    notes = {node["title"]: node["widgets_values"][0] for node in nodes if node["type"] == "MarkdownNote"}
    assert "**Run**" in notes["English"] and "**运行**" in notes["中文"]
    for node in nodes:
        if node["type"] in LOADERS or (node["type"] == "MossPressLora" and name != "few_step_lora"):
            [file] = node["properties"]["models"]
            assert file["url"].endswith(f"/{file['directory']}/{node['widgets_values'][0]}")
            assert f"[{file['name']}]({file['url']})" in "".join(notes.values())


@pytest.mark.parametrize("name", NAMES)
def test_a_template_with_a_layout_draws_its_exact_items_and_saves_no_workflow(name):
    inputs = {node["class_type"]: node["inputs"] for node in read_json(WORKFLOWS / "api" / f"{name}.json").values()}
    if "MossPressLayout" in inputs:
        saver_inputs = inputs.get("MossPressFinish") or inputs["MossPressRun"]
        assert saver_inputs["metadata"] == "layout"
    assert ("SaveImage" in inputs) != ("MossPressLayout" in inputs)


def test_try_the_miniature(tab, server):
    poster = Image.open(get_saved_path(server, run_on_miniature(server, open_template(tab, "try_the_miniature"))))
    assert poster.size == (384, 512)
    for color, box in {"red": (80, 170, 180, 260), "blue": (270, 140, 340, 370), "yellow": (0, 0, 24, 512)}.items():
        assert compute_color_mask(poster.crop(box), color).mean() > 0.9


@pytest.mark.parametrize(
    ("name", "directory", "size"),
    [
        ("text_to_image", WORKFLOWS, SMALL_SIZE),
        ("request_to_poster", WORKFLOWS, SMALL_SIZE),
        ("request_to_poster", RELEASED, SMALL_SIZE),
        ("control", WORKFLOWS, SMALL_SIZE),
        ("few_step_lora", WORKFLOWS, (192, 192)),
    ],
)
def test_a_template_draws_its_layout(tab, server, name, directory, size):
    assert_follows_its_layout(
        get_saved_path(server, run_on_miniature(server, open_template(tab, name, directory), size))
    )


def test_menu_from_rows(tab, server):
    open_template(tab, "menu_from_rows")
    tab.wait_until_idle()
    tab.click_at((30, 30))
    tab.paste_text("Soup\t7\n宫保鸡丁\t38\nTart\t8.50")
    tab.root.get_by_text("宫保鸡丁").first.wait_for()
    path = get_saved_path(server, run_on_miniature(server, get_queued_graph(tab), SMALL_SIZE))
    assert_follows_its_layout(path)
    cells = [item.text for item in arrange(read_png(path).parsed_layout.document).items if item.cell]
    assert cells == ["Soup", "7", "宫保鸡丁", "38", "Tart", "8.50"]


@pytest.mark.parametrize("directory", [WORKFLOWS, RELEASED], ids=["today's", "released"])
def test_proof_and_repair(tab, server, directory):
    graph = open_template(tab, "proof_and_repair", directory)
    outputs = run_on_miniature(server, graph, QR_CODE_PAGE_SIZE, MossPressRepair={"attempts": 0})
    assert_follows_its_layout(path := get_saved_path(server, outputs))
    assert read_barcodes(path) == ["https://example.com/night-market"]
    assert "0.0% of the characters were found" in outputs["MossPressProof"]["text"][0]  # the miniature draws bars


@pytest.mark.parametrize("directory", [WORKFLOWS, RELEASED], ids=["today's", "released"])
def test_edit(tab, server, directory):
    before = Image.new("RGB", (192, 192), "white")
    before.paste(COLORS["red"], (32, 48, 128, 144))
    before.save(server.base / "input" / "red_rectangle.png")
    inputs = {
        "LoadImage": {"image": "red_rectangle.png"},
        "MossPressEncode": {"prompt": "Make the red rectangle blue."},
    }
    after = Image.open(
        get_saved_path(server, run_on_miniature(server, open_template(tab, "edit", directory), **inputs))
    )
    assert (compute_color_mask(after, "blue") == compute_color_mask(before, "red")).mean() > 0.93


def test_change_a_word(tab, server, tmp_path):
    """Only the finished PNG is available: its logo is not in the input directory."""
    logo = make_object("", [16, 16, 80, 80], exact="image", file="kept_elsewhere.png")
    small_print = make_text("No dogs allowed", [16, 356, 200, 376], exact="type")
    code = make_object("", [216, 280, 312, 376], exact="qr", data="https://example.com")
    layout = make_arrangement(logo, make_text("Monday", [48, 160, 272, 208]), code, small_print, width=324, height=392)
    Image.new("RGBA", (8, 8), (200, 0, 0, 128)).save(tmp_path / logo["file"])
    before = finish(render_page(layout), layout, tmp_path.joinpath)
    save_png(before, tmp_path / "finished.png", 150, layout.document, {})

    open_template(tab, "change_a_word")
    with tab.page.expect_file_chooser() as chooser:
        tab.page.evaluate("app.graph.findNodesByType('LoadImage')[0].widgets.find(w => w.name == 'upload').callback()")
    chooser.value.set_files(tmp_path / "finished.png")
    tab.root.get_by_text("Opened finished.png").wait_for()
    tab.wait_until_idle()
    tab.click_at((160, 184), count=2)
    tab.page.keyboard.type("Friday")
    tab.press_keys("Enter")
    tab.page.evaluate("app.loadGraphData(app.graph.serialize())")  # reopening must not restore the image's layout
    tab.wait_until_idle()
    # The miniature cannot spell, so the word is set in a font in the end.
    outputs = run_on_miniature(
        server, get_queued_graph(tab), MossPressRepair={"attempts": 1, "if_still_wrong": "set it in a font"}
    )
    after = get_saved_path(server, outputs)
    assert "1 right" in outputs["MossPressRepair"]["text"][0]
    assert read_png(after).parsed_layout.document.items[1].text == "Friday"
    assert Image.open(after).info["dpi"] == pytest.approx((150, 150), abs=0.02)
    rows = np.flatnonzero(find_changed_pixels(before, Image.open(after)).any(1))
    assert 140 < rows.min() < rows.max() < 228


def test_print_run(tab, server):
    graph = open_template(tab, "print_run")
    run_on_miniature(server, graph, QR_CODE_PAGE_SIZE, MossPressRun={"attempts": 0, "rows": "2-4", "steps": 3})
    with (WORKFLOWS / "tables" / "products.csv").open(encoding="utf-8", newline="") as table:
        for row in list(csv.DictReader(table))[:3]:
            card = server.base / "output" / "cards" / f"{row['sku']}.png"
            assert read_barcodes(card) == [row["url"]]
            assert compute_color_mask(Image.open(card).crop((110, 75, 210, 175)), row["colour"]).mean() > 0.9
            assert row["name"] in [item.text for item in arrange(read_png(card).parsed_layout.document).items]


def test_text_typed_into_encode_is_queued_untouched(tab):
    typed = "{A|B} https://example.com (2 for 1) /* 春节 */"
    open_template(tab, "try_the_miniature")
    tab.page.get_by_placeholder("negative").fill(typed)
    encoders = [node for node in get_queued_graph(tab).values() if node["class_type"] == "MossPressEncode"]
    assert [node["inputs"]["negative"] for node in encoders] == [typed]


def test_the_filename_prefix_of_finish_takes_the_values_of_other_nodes(tab):
    open_template(tab, "try_the_miniature")
    set_prefix = "app.graph.findNodesByType('MossPressFinish')[0].widgets[0].value = '%MossPressLoader.model%/a'"
    tab.page.evaluate(set_prefix)
    [inputs] = [node["inputs"] for node in get_queued_graph(tab).values() if node["class_type"] == "MossPressFinish"]
    assert inputs["filename_prefix"] == "miniature/a"


def test_every_node_has_a_help_page_and_tooltips(server):
    pack_nodes = {
        name: node for name, node in server.request_json("/object_info").items() if name.startswith("MossPress")
    }
    assert pack_nodes.keys() == {page.stem for page in (ROOT / "web" / "docs").glob("*.md")}
    for name, node in pack_nodes.items():
        inputs = node["input"].get("required", {}) | node["input"].get("optional", {})
        assert all(options.get("tooltip") for _, options in inputs.values()), name
