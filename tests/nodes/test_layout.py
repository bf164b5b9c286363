"""MossPressLayout in a real ComfyUI, with no browser."""

import json

import pytest
from PIL import Image
from safetensors.torch import load_file

from comfyui_moss_press.layout.reading.files import read_layout_file
from support.layouts import compile_source, make_draft, make_object, make_text
from tools.comfy_server import WorkflowError
from tools.graph import Graph


def make_layout_json(title, **keys):
    return json.dumps(make_draft(make_text(title, [100, 200, 900, 400]), **keys), ensure_ascii=False)


def run_layout_node(server, layout, width=0, height=0, graph=None):
    """Return the node's five outputs, as stock nodes receive them."""
    graph = graph if graph is not None else Graph()
    node = graph.add("MossPressLayout", layout=layout, width=width, height=height)
    viewers = {
        name: graph.add("PreviewAny", source=node[index])
        for name, index in [("prompt", 0), ("layout", 1), ("report", 4)]
    }
    latent = graph.add("SaveLatent", samples=node[2], filename_prefix="layout")
    preview = graph.add("SaveImage", images=node[3], filename_prefix="layout")
    outputs = server.wait_for_outputs(server.queue_workflow(graph, extra_data={"extra_pnginfo": {}}))
    return {name: outputs[viewer.id]["text"][0] for name, viewer in viewers.items()} | {
        "latent": load_file(server.get_file_path(outputs[latent.id]["latents"][0]))["latent_tensor"],
        "preview": server.get_file_path(outputs[preview.id]["images"][0]),
    }


def test_the_outputs_agree_on_an_odd_size(server):
    layout = make_layout_json("Café “Noël” – 9,50 € 春节")
    result = run_layout_node(server, layout, 1080, 1350)
    report, document = json.loads(result["report"]), json.loads(result["layout"])
    assert result["prompt"] == compile_source(layout, 1080, 1350)
    assert (document["width"], document["height"]) == (1080, 1350)
    assert (report["size"], report["sampled_size"], report["findings"]) == ([1080, 1350], [1088, 1344], [])
    assert result["latent"].shape == (1, 128, 84, 68) and not result["latent"].any()
    with Image.open(result["preview"]) as preview:
        assert preview.size == (1088, 1344)
    assert run_layout_node(server, result["layout"])["prompt"] == result["prompt"]


def test_a_wired_layout_that_changes_is_executed_again_and_kept_in_the_png(server):
    for title in ("A", "B"):
        graph = Graph()
        wire = graph.add("StringConcatenate", string_a="Here it is:", string_b=make_layout_json(title), delimiter="\n")
        result = run_layout_node(server, wire, graph=graph)
        assert json.loads(result["prompt"])["items"][0]["text"] == title
        assert json.loads(result["report"])["repairs"] == ["Ignored the text around the JSON."]
        assert read_layout_file(result["preview"].read_bytes(), "saved.png").document.items[0].text == title


def test_a_wired_layout_is_kept_in_the_png_when_the_node_comes_from_the_cache(server):
    for size in (64, 72):
        graph = Graph()
        wire = graph.add("StringConcatenate", string_a="", string_b=make_layout_json("Cached"), delimiter="")
        preview = graph.add("MossPressLayout", layout=wire, width=0, height=0)[3]
        scaled = graph.add("ImageScale", image=preview, upscale_method="area", width=size, height=0, crop="disabled")
        saver = graph.add("SaveImage", images=scaled, filename_prefix="cached")
        path = server.get_file_path(server.run_workflow(graph)[saver.id]["images"][0])
        assert read_layout_file(path.read_bytes(), path.name).document.items[0].text == "Cached"


@pytest.mark.parametrize(("savers", "expected"), [("", []), ("SaveImage", ["no_finish"]), ("SaveImage Finish", [])])
def test_exact_items_that_reach_no_finish_node_are_a_finding(server, savers, expected):
    graph = Graph()
    code = make_object("", [16, 16, 176, 176], exact="qr", data=f"for {savers}")
    layout = graph.add("MossPressLayout", layout=json.dumps(make_draft(code, width=512, height=512)), width=0, height=0)
    image = graph.add("VAEDecode", samples=layout[2], vae=graph.add("MossPressLoader", model="miniature")[2])
    graph.add("PreviewImage", images=layout[3])
    if "SaveImage" in savers:
        graph.add("SaveImage", images=image, filename_prefix="unfinished")
    if "Finish" in savers:
        graph.add("MossPressFinish", image=image, layout=layout[1], filename_prefix="finished", dpi=0)
    report = json.loads(server.run_workflow(graph)[layout.id]["report"][0])
    assert [finding["code"] for finding in report["findings"]] == expected


def test_a_saved_image_is_read_by_its_name(server):
    first = run_layout_node(server, make_layout_json("Saved"), 1536, 1024)
    assert run_layout_node(server, f"{first['preview'].name} [output]")["prompt"] == first["prompt"]


def test_a_file_that_changes_is_read_again(server):
    (server.base / "input").mkdir(exist_ok=True)
    for title in ("A", "Longer B"):
        (server.base / "input" / "design.json").write_text(make_layout_json(title), "utf-8")
        assert run_layout_node(server, "design.json")["prompt"] == compile_source(make_layout_json(title))


def test_a_file_outside_comfyuis_directories_is_not_read(server):
    outside = server.base / "outside.json"
    outside.write_text(make_layout_json("Private"), "utf-8")
    for name in ("../outside.json", str(outside), "../outside.json [output]"):
        with pytest.raises(WorkflowError, match=r"There is no .* in ComfyUI's input directory"):
            run_layout_node(server, name)


@pytest.mark.parametrize(
    ("output", "expected"),
    [(1, {"label": "object", "caption": "An object."}), (2, {"label": "text", "caption": "Red.", "text": "HI"})],
    ids=["bboxes, which come without their text", "elements"],
)
def test_comfyuis_bounding_boxes_are_wired_in(server, output, expected):
    box = {"x": 128, "y": 64, "width": 256, "height": 128, "metadata": {"type": "text", "text": "HI", "desc": "Red."}}
    graph = Graph()
    boxes = graph.add("CreateBoundingBoxes", width=1024, height=512, editor_state={"__value__": [box]})
    [item] = json.loads(run_layout_node(server, boxes[output], 1024, 512, graph)["prompt"])["items"]
    assert item == expected | {"bbox": [-192, -384, -64, -128]}


def test_a_latent_of_another_size_is_an_error_with_both_sizes(server):
    def sample_layout(choose_latent):
        graph = Graph()
        loader = graph.add("MossPressLoader", model="miniature")
        layout = json.dumps(make_draft(make_object("A red rectangle.", [16, 16, 96, 96]), width=192, height=128))
        node = graph.add("MossPressLayout", layout=layout, width=0, height=0)
        conditioning = graph.add("MossPressEncode", clip=loader[1], prompt=node[0], negative="")
        result = graph.add_sampler(loader[0], conditioning, choose_latent(graph, node), steps=1)
        saved = graph.add("SaveLatent", samples=result, filename_prefix="sized")
        return load_file(server.get_file_path(server.run_workflow(graph)[saved.id]["latents"][0]))["latent_tensor"]

    assert sample_layout(lambda graph, node: node[2]).shape == (1, 128, 8, 12)
    with pytest.raises(WorkflowError, match=r"(?s)(?=.*192 ?x ?128)(?=.*128 ?x ?192)"):
        sample_layout(lambda graph, node: graph.add_empty_latent(128, 192))


def test_a_prompt_keeps_its_canvas_size_through_a_switch_and_from_the_cache(server):
    """A prompt's boxes are relative to the centre, so these two layouts have the same prompt."""
    layouts = [
        json.dumps(make_draft(make_object("A red rectangle.", [left, 32, left + 64, 96]), width=width, height=128))
        for left, width in [(64, 192), (96, 256)]
    ]
    assert compile_source(layouts[0]) == compile_source(layouts[1])

    def sample_prompt(layout, negative, is_typed=False):
        graph = Graph()
        loader = graph.add("MossPressLoader", model="miniature")
        output = graph.add("MossPressLayout", layout=layout, width=0, height=0)[0]
        switched = graph.add("ComfySwitchNode", switch=True, on_true=output, on_false=output)
        prompt = compile_source(layout) if is_typed else switched
        conditioning = graph.add("MossPressEncode", clip=loader[1], prompt=prompt, negative=negative)
        result = graph.add_sampler(loader[0], conditioning, graph.add_empty_latent(192, 128), steps=1)
        graph.add("SaveLatent", samples=result, filename_prefix="switched")
        server.run_workflow(graph)

    sample_prompt(layouts[0], "")
    for negative in ("", "blur"):  # the second executes Encode again, but not Layout
        with pytest.raises(WorkflowError, match=r"(?s)(?=.*256 ?x ?128)(?=.*192 ?x ?128)"):
            sample_prompt(layouts[1], negative)
    sample_prompt(layouts[1], "", is_typed=True)


def test_a_bad_layout_stops_the_node_with_its_cause(server):
    with pytest.raises(WorkflowError, match="MossPressLayout: The layout is cut off in or after item 1"):
        run_layout_node(server, make_layout_json("A")[:-30])
