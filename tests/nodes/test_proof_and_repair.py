"""Proof, Repair and Finish on a real ComfyUI, with the miniature as the model."""

import json

import numpy as np
import pytest
import zxingcpp
from PIL import Image

from comfyui_moss_press.layout.reading.files import read_layout_file
from support.layouts import compile_source, make_draft, make_object, make_text
from support.pages import find_changed_pixels, make_arrangement, render_page
from tools.comfy_server import WorkflowError
from tools.graph import Graph
from tools.miniature.score import compute_color_mask

LEFT, RIGHT = [32, 48, 128, 144], [240, 208, 352, 336]


class RepairGraph(Graph):
    def __init__(self, server, layout):
        self.server = server
        self.layout = self.add("MossPressLayout", layout=json.dumps(layout), width=0, height=0)

    def add_image_loader(self, image, name):
        image.save(self.server.base / "input" / name)
        return self.add("LoadImage", image=name)

    def add_repair(self, **inputs):
        loader = self.add("MossPressLoader", model="miniature")
        links = {"model": loader[0], "clip": loader[1], "vae": loader[2], "layout": self.layout[1]}
        return self.add("MossPressRepair", **links, **{"items": "", "steps": 12} | inputs)

    def add_finish(self, image):
        return self.add("MossPressFinish", image=image, layout=self.layout[1], filename_prefix="print/a", dpi=150)

    def run_with_previews(self, report, *images):
        report_preview, saved = (
            self.add("PreviewAny", source=report),
            [self.add("PreviewImage", images=image) for image in images],
        )
        self.outputs = self.server.run_workflow(self)
        output_images = [Image.open(self.server.get_file_path(self.outputs[node.id]["images"][0])) for node in saved]
        return json.loads(self.outputs[report_preview.id]["text"][0]), *output_images


def make_shapes_layout(color, box=LEFT):
    items = make_object("A red rectangle.", box), make_object(f"A {color} ellipse.", RIGHT)
    return make_draft(*items, width=384, height=384, summary={"caption": "Two shapes on a yellow background."})


@pytest.fixture(scope="module")
def saved_shapes(server):
    """A PNG from ComfyUI's Save Image, which stores the workflow."""
    graph = RepairGraph(server, make_shapes_layout("blue"))
    saved = graph.add("SaveImage", images=graph.add_repair(), filename_prefix="shapes")
    return server.get_file_path(server.run_workflow(graph)[saved.id]["images"][0])


def test_recolouring_one_shape_changes_nothing_else(server, saved_shapes):
    before, graph = Image.open(saved_shapes), RepairGraph(server, make_shapes_layout("green"))
    repair = graph.add_repair(image=graph.add_image_loader(before, "shapes.png"), items="green ellipse")
    report, after, mask = graph.run_with_previews(repair[1], repair, graph.add("MaskToImage", mask=repair[2]))
    center = (slice(240, 304), slice(268, 324))
    assert compute_color_mask(before, "blue")[center].mean() > 0.8
    assert compute_color_mask(after, "green")[center].mean() > 0.8
    assert not find_changed_pixels(before, after)[np.asarray(mask)[..., 0] == 0].any()
    assert mask.getbbox() == pytest.approx(RIGHT, abs=12) and report["sampled_pixels"] < 384 * 384 / 3


def test_a_moved_shape_is_erased_from_its_old_position(server, saved_shapes):
    graph = RepairGraph(server, make_shapes_layout("blue", [32, 240, 128, 336]))
    repair = graph.add_repair(image=graph.add("LoadImage", image=f"{saved_shapes.name} [output]"))
    _, after = graph.run_with_previews(repair[1], repair)
    before = Image.open(saved_shapes)
    assert (
        compute_color_mask(before.crop(LEFT), "red").mean() > 0.8
        and compute_color_mask(after.crop(LEFT), "yellow").mean() > 0.95
    )
    assert (
        compute_color_mask(after, "red")[240:336, 32:128].mean() > 0.8
        and not find_changed_pixels(before, after)[:, 144:].any()
    )


@pytest.mark.parametrize("has_image", [False, True], ids=["whole image", "patch"])
def test_negative_reaches_the_sampler(server, saved_shapes, has_image):
    def repair_image(**inputs):
        graph = RepairGraph(server, make_shapes_layout("green"))
        if has_image:
            inputs |= {"image": graph.add("LoadImage", image=f"{saved_shapes.name} [output]"), "items": "ellipse"}
        repair = graph.add_repair(steps=4, **inputs)
        return graph.run_with_previews(repair[1], repair)[1]

    negative = compile_source(make_shapes_layout("blue"))  # a short phrase barely affects the miniature
    guided = repair_image(negative=negative)
    assert np.abs(np.asarray(guided.crop(RIGHT), int) - np.asarray(repair_image().crop(RIGHT))).mean() > 1
    if has_image:  # cfg 1 has no negative pass, so this shows that nothing else depends on `negative`
        assert repair_image(negative=negative, cfg=1).tobytes() == repair_image(cfg=1).tobytes()
    else:
        graph = RepairGraph(server, make_shapes_layout("green"))
        loader = graph.add("MossPressLoader", model="miniature")
        conditioning = graph.add("MossPressEncode", clip=loader[1], prompt=graph.layout[0], negative=negative)
        latent = graph.add_sampler(loader[0], conditioning, graph.layout[2], steps=4)
        _, expected = graph.run_with_previews(graph.layout[4], graph.add("VAEDecode", samples=latent, vae=loader[2]))
        assert np.abs(np.asarray(guided, int) - np.asarray(expected)).max() <= 1


def test_proof_then_repair_falls_back_to_a_font_when_the_model_cannot_spell(server):
    items = make_text("Summer Fair", [24, 30, 360, 90]), make_text("门票 12 元", [64, 240, 320, 290])
    graph = RepairGraph(server, make_draft(*items, width=384, height=384))
    before = render_page(make_arrangement(*items, width=384, height=384), {"门票 12 元": "门票 72 元"})
    image = graph.add_image_loader(before, "typo.png")
    proof = graph.add("MossPressProof", image=image, layout=graph.layout[1])
    repair = graph.add_repair(image=image, attempts=1, steps=2, if_still_wrong="set it in a font")
    report, after = graph.run_with_previews(repair[1], repair)
    assert '2. "门票 12 元" is wrong' in graph.outputs[proof.id]["text"][0] and graph.outputs[proof.id]["images"]
    assert report["passed"] and [(entry["number"], entry["outcome"]) for entry in report["repairs"]] == [(2, "typeset")]
    assert (
        "set in a real font" in graph.outputs[repair.id]["text"][0]
        and not find_changed_pixels(before, after)[:200].any()
    )


def test_a_batch_is_proofed_image_by_image(server):
    item = make_text("Open daily", [20, 40, 300, 100])
    graph, layout = (
        RepairGraph(server, make_draft(item, width=320, height=160)),
        make_arrangement(item, width=320, height=160),
    )
    good, bad = (
        graph.add_image_loader(render_page(layout), "good.png"),
        graph.add_image_loader(render_page(layout, {"Open daily": "Open dally"}), "bad.png"),
    )
    proof = graph.add("MossPressProof", image=graph.add("ImageBatch", image1=good, image2=bad), layout=graph.layout[1])
    [report] = graph.run_with_previews(proof[0])
    assert not report["passed"] and [entry["passed"] for entry in report["pictures"]] == [True, False]


def test_finishing_saves_the_exact_size_and_follows_a_changed_logo(server):
    code = make_object("", [800, 1070, 1040, 1310], exact="qr", data="https://example.com/{a|b}")
    graph = RepairGraph(
        server, make_draft(make_object("", LEFT, exact="image", file="logo.png"), code, width=1080, height=1350)
    )
    node = graph.add_finish(graph.add("EmptyImage", width=1088, height=1344, batch_size=1, color=0x336699))
    for color in ((255, 0, 0), (0, 255, 0)):
        Image.new("RGB", (40, 40), color).save(server.base / "input" / "logo.png")
        path = server.get_file_path(server.run_workflow(graph)[node.id]["images"][0])
        page = Image.open(path)
        assert page.size == (1080, 1350) and page.getpixel((80, 96)) == color
    assert page.info["dpi"] == pytest.approx((150, 150), abs=0.02) and set(page.info) == {"dpi", "layout"}
    assert [barcode.text for barcode in zxingcpp.read_barcodes(page)] == ["https://example.com/{a|b}"]
    assert read_layout_file(path.read_bytes(), path.name).document.items[1].data == code["data"]


@pytest.mark.parametrize("name", ["absent.png", "../outside.png", "{base}/outside.png", "link.png"])
def test_exact_files_come_from_the_input_directory_alone(server, name):
    Image.new("RGB", (8, 8)).save(server.base / "outside.png")
    if name == "link.png":
        (server.base / "input" / name).symlink_to(server.base / "outside.png")
    logo = make_object("", LEFT, exact="image", file=name.format(base=server.base))
    graph = RepairGraph(server, make_draft(logo, width=256, height=256))
    graph.add_finish(graph.add("EmptyImage", width=256, height=256, batch_size=1, color=0))
    with pytest.raises(WorkflowError, match=r"Item 1 .*There is no .* input directory"):
        server.run_workflow(graph)


@pytest.mark.parametrize("saver", ["SaveImage", "MossPressFinish", "both"])
def test_exact_items_are_drawn_once_whichever_node_saved_the_image(server, saver):
    layout = make_draft(make_object("", LEFT, exact="image", file="tint.png"), width=256, height=256)
    Image.new("RGBA", (8, 8), (255, 255, 255, 100)).save(server.base / "input" / "tint.png")
    first = RepairGraph(server, layout)
    saved = first.add("EmptyImage", width=256, height=256, batch_size=1, color=0)
    saved = saved if saver == "SaveImage" else first.add_finish(saved)
    saved = saved if saver == "MossPressFinish" else first.add("SaveImage", images=saved, filename_prefix="print/b")
    name = server.run_workflow(first)[saved.id]["images"][0]["filename"]
    second = RepairGraph(server, layout)
    node = second.add_finish(second.add("LoadImage", image=f"print/{name} [output]"))
    assert Image.open(server.get_file_path(server.run_workflow(second)[node.id]["images"][0])).getpixel((80, 96)) == (
        100,
        100,
        100,
    )


@pytest.mark.parametrize(
    "item",
    [make_object("", LEFT, exact="image", file="no.png"), make_text("Hi", LEFT, exact="type", font_file="no.ttf")],
)
def test_a_missing_logo_or_font_stops_the_layout_node_if_the_image_is_to_be_finished(server, item):
    graph = RepairGraph(server, make_draft(item, width=256, height=256))
    assert server.run_workflow(graph)[graph.layout.id]["size"] == [256, 256]
    graph = RepairGraph(server, make_draft(item, width=256, height=272))
    graph.add_finish(graph.add_repair())
    with pytest.raises(WorkflowError, match=r"MossPressLayout: Item 1 .*There is no no\.(png|ttf)"):
        server.run_workflow(graph)


def test_placeholders_in_exact_items_pass_the_layout_node(server):
    photo, code = (
        make_object("", LEFT, exact="image", file="{{sku}}.jpg"),
        make_object("", RIGHT, exact="qr", data="{{url}}"),
    )
    small_print = make_text("Hi", [32, 200, 200, 240], exact="type", font_file="{{font}}")
    graph = RepairGraph(server, make_draft(photo, code, small_print, width=384, height=384))
    assert server.run_workflow(graph)[graph.layout.id]["size"] == [384, 384]
    graph = RepairGraph(server, make_draft(photo, code, small_print, width=384, height=400))
    graph.add_finish(graph.layout[3])
    with pytest.raises(WorkflowError, match=r"MossPressFinish: .*There is no \{\{sku\}\}\.jpg"):
        server.run_workflow(graph)
