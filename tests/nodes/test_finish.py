"""The files that MossPressFinish saves, on a real ComfyUI."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from comfyui_moss_press.layout.finish.finishing import finish, save_png
from support.layouts import make_document, make_draft, make_text
from support.pages import make_arrangement
from tools.comfy_server import WorkflowError
from tools.graph import Graph

SIZE = {"width": 128, "height": 128}
OLD_PRICE = make_text("OLD 12", [8, 8, 120, 56], exact="type", color="red")
NEW_PRICE = OLD_PRICE | {"text": "NEW 87"}


class FinishGraph(Graph):
    def __init__(self, server, *items):
        self.server = server
        self.layout = self.add("MossPressLayout", layout=json.dumps(make_draft(*items, **SIZE)), width=0, height=0)[1]

    def add_blank_image(self, batch_size=1):
        return self.add("EmptyImage", **SIZE, batch_size=batch_size, color=0xFFFFFF)

    def add_upscaler(self, image):
        return self.add("ImageScaleBy", image=image, upscale_method="bicubic", scale_by=2)

    def add_repair(self, image, **inputs):
        loader = self.add("MossPressLoader", model="miniature")
        models = {"model": loader[0], "clip": loader[1], "vae": loader[2]}
        return self.add("MossPressRepair", **models, image=image, layout=self.layout, steps=6, **inputs)

    def save_images(self, image, **inputs):
        inputs = {"filename_prefix": "finished", "dpi": 0} | inputs
        node = self.add("MossPressFinish", image=image, layout=self.layout, **inputs)
        prompt_id = self.server.queue_workflow(
            self, extra_data={"extra_pnginfo": {"workflow": {"note": "SECRET note"}}}
        )
        return [
            self.server.get_file_path(saved) for saved in self.server.wait_for_outputs(prompt_id)[node.id]["images"]
        ]


@pytest.fixture(scope="module")
def old_png(server):
    layout, path = make_arrangement(OLD_PRICE, **SIZE), server.base / "input" / "old_price.png"
    save_png(finish(Image.new("RGB", (128, 128), "white"), layout, None), path, 150, layout.document, {})
    return path


@pytest.mark.parametrize(
    ("inputs", "expected_keys"),
    [
        ({}, {"dpi", "layout"}),
        ({"metadata": "layout and workflow"}, {"dpi", "layout", "prompt", "workflow"}),
        ({"metadata": "none"}, {"dpi"}),
    ],
)
def test_metadata_selects_the_chunks(server, inputs, expected_keys):
    graph = FinishGraph(server, OLD_PRICE, make_text("SECRET cost", [8, 64, 120, 120], hidden=True))
    [path] = graph.save_images(graph.add_blank_image(), **inputs)
    info = Image.open(path).info
    assert set(info) == expected_keys and info["dpi"] == pytest.approx((300, 300), abs=0.02)
    assert (b"SECRET" in path.read_bytes()) == ("workflow" in expected_keys)
    if "layout" in info:
        assert json.loads(info["layout"]) == make_document(OLD_PRICE, **SIZE).to_dict()


@pytest.mark.parametrize("is_upscaled", [False, True])
def test_an_edited_exact_item_is_not_printed_over_the_old_one(server, old_png, is_upscaled):
    graph = FinishGraph(server, NEW_PRICE)
    image = graph.add("LoadImage", image=old_png.name)
    with pytest.raises(WorkflowError, match=r"MossPressFinish: .*OLD 12.*MOSS Press Repair"):
        graph.save_images(graph.add_upscaler(image) if is_upscaled else image)


@pytest.mark.parametrize("is_upscaled_first", [False, True])
def test_repair_erases_the_old_item_on_either_side_of_an_upscaler(server, old_png, is_upscaled_first):
    graph = FinishGraph(server, OLD_PRICE | {"bbox": [8, 72, 120, 120]})
    image = graph.add("LoadImage", image=old_png.name)
    stages = [graph.add_upscaler, graph.add_repair][:: 1 if is_upscaled_first else -1]
    [path] = graph.save_images(stages[1](stages[0](image)))
    old, new = (np.asarray(Image.open(file), int) for file in (old_png, path))
    is_glyph = old[:64, :, 1] < 60
    assert (np.abs(new[:64] - old[:64]).max(2) < 30)[is_glyph].mean() < 0.1
    assert np.abs(new[64:] - old[:64])[is_glyph].mean() < 10
    assert Image.open(path).info["dpi"] == pytest.approx((150, 150), abs=0.02)


def test_repair_refuses_to_leave_an_edited_exact_item(server, old_png):
    graph = FinishGraph(server, NEW_PRICE)
    with pytest.raises(WorkflowError, match="MossPressRepair: attempts is 0"):
        graph.save_images(graph.add_repair(graph.add("LoadImage", image=old_png.name), attempts=0))


@pytest.mark.parametrize(("dpi", "expected"), [(0, 150), (600, 600)])
def test_a_loaded_image_keeps_its_dpi_unless_one_is_set(server, old_png, dpi, expected):
    graph = FinishGraph(server, OLD_PRICE)
    [path] = graph.save_images(graph.add("LoadImage", image=old_png.name), dpi=dpi)
    assert Image.open(path).info["dpi"] == pytest.approx((expected, expected), abs=0.02)
    assert Image.open(path).tobytes() == Image.open(old_png).tobytes()


@pytest.mark.parametrize("route", ["direct", "upscaled", "joined", "flattened"])
def test_alpha_is_kept_unless_the_workflow_fills_it(server, route):
    sticker = Image.new("RGBA", (128, 128))
    sticker.paste((0, 160, 255, 255), (32, 72, 96, 120))
    sticker.save(server.base / "input" / "sticker.png")
    graph = FinishGraph(server, OLD_PRICE)
    image = loader = graph.add("LoadImage", image="sticker.png")
    if route == "upscaled":
        image = graph.add_upscaler(loader)
    elif route == "joined":
        image = graph.add("JoinImageWithAlpha", image=loader, alpha=loader[1])
    elif route == "flattened":
        layers = {"destination": loader, "source": graph.add_blank_image(), "mask": loader[1]}
        image = graph.add("ImageCompositeMasked", **layers, x=0, y=0, resize_source=False)
    [path] = graph.save_images(image)
    page = Image.open(path).convert("RGBA")
    assert page.getpixel((4, 124))[3] == (255 if route == "flattened" else 0)
    assert page.getpixel((64, 96)) == pytest.approx((0, 160, 255, 255), abs=1)
    assert (207, 43, 43, 255) in {color for _, color in page.crop(OLD_PRICE["bbox"]).getcolors(9999)}


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("%date:yyyy-MM-dd%/poster_%width%", r"20\d\d-[01]\d-[0-3]\d/poster_128"),
        ("%date:yy.M hhmmss%", r"\d\d\.1?\d \d{6}"),
        ("", "moss_press"),
        (" ./ ", "moss_press"),
        ("copy%batch_num%", "copy[01]"),
    ],
)
def test_the_filename_prefix_is_expanded_and_no_file_is_overwritten(server, prefix, expected):
    paths = []
    for item in (OLD_PRICE, NEW_PRICE):
        graph = FinishGraph(server, item)
        paths += graph.save_images(graph.add_blank_image(batch_size=2), filename_prefix=prefix)
    names = {path.relative_to(server.base / "output").as_posix() for path in paths}
    assert len(names) == 4 and all(re.fullmatch(rf"{expected}_\d{{5}}_\.png", name) for name in names)
