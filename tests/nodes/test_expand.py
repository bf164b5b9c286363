import json
import time
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.compile import compile_prompt
from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.reading.files import read_layout_file
from support.checkpoints import save_checkpoint
from tools.comfy_server import WorkflowError
from tools.graph import Graph, Node
from tools.pack import ROOT

KEY = "dummy-key-0123456789"
TEXT = "Café “Noël” – 9,50 € 春节"
REQUEST = f"a poster «{TEXT}»"


def make_expand_graph(request=REQUEST, color=0, graph=None, **inputs):
    """Like a sampler's seed, `color` changes the saved image and nothing that the layout depends on."""
    graph = graph or Graph()
    inputs = {"width": 0, "height": 0, "copy": "complete", "writer": "auto", "seed": 0} | inputs
    expand = graph.add("MossPressExpand", request=request, **inputs)
    layout = graph.add("MossPressLayout", layout=expand, width=0, height=0)
    image = graph.add("EmptyImage", width=64, height=64, batch_size=1, color=color)
    graph.nodes = {
        "expand": expand,
        "prompt": graph.add("PreviewAny", source=layout[0]),
        "report": graph.add("PreviewAny", source=expand[1]),
        "saved": graph.add(
            "SaveImage", images=graph.add("ImageBatch", image1=image, image2=layout[3]), filename_prefix="x"
        ),
    }
    return graph


def run_graph(server, graph):
    outputs = server.run_workflow(graph)
    return {name: outputs[node.id] for name, node in graph.nodes.items()}


def parse_report(result):
    return json.loads(result["report"]["text"][0])


@pytest.fixture
def profile(server, chat_server, request):
    """Named after the test, so that no test is answered from ComfyUI's cache."""
    path = server.base / "user" / "__moss_press" / "writers.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({request.node.name: {"url": chat_server.url, "model": "m", "key": KEY}}))
    yield f"server: {request.node.name}"
    path.unlink()


def test_the_input_order_outputs_and_tooltips(server):
    info = server.request_json("/object_info/MossPressExpand")["MossPressExpand"]
    assert info["input_order"]["required"] == ["request", "width", "height", "copy", "writer", "seed"]
    assert info["output_name"] == ["layout", "report"]
    assert all(spec[1]["tooltip"] for group in ("required", "optional") for spec in info["input"][group].values())


def test_with_nothing_wired_rules_plan_and_no_server_is_called(server, chat_server, profile):
    result = run_graph(server, make_expand_graph())
    assert [item.get("text") for item in json.loads(result["prompt"]["text"][0])["items"]].count(TEXT) == 1
    assert parse_report(result)["writer"] == "rules" and chat_server.requests == []
    assert TEXT in result["expand"]["text"][0]


def test_each_alternatives_image_stores_its_own_layout_also_from_the_cache(server):
    renumbered = Graph()
    renumbered.add("PrimitiveInt", value=0)
    for color, graph in enumerate([Graph(), renumbered]):
        result = run_graph(server, make_expand_graph(alternatives=3, color=color, graph=graph))
        # Each alternative saves a batch of two.
        saved = [server.get_file_path(file).read_bytes() for file in result["saved"]["images"][::2]]
        prompts = [compile_prompt(arrange(read_layout_file(content, "x.png").document)) for content in saved]
        assert prompts == result["prompt"]["text"] and len(set(prompts)) == 3


@pytest.mark.parametrize("alternative_count", [1, 3])
def test_save_image_stores_no_layout_for_rebatched_alternatives(server, alternative_count):
    graph = make_expand_graph(alternatives=alternative_count)
    saver_inputs = graph[graph.nodes["saved"].id]["inputs"]
    saver_inputs["images"] = graph.add("RebatchImages", images=saver_inputs["images"], batch_size=4)[0]
    files = [server.get_file_path(saved).read_bytes() for saved in run_graph(server, graph)["saved"]["images"]]
    assert len(files) == 2 * alternative_count
    for content in files:
        if alternative_count == 1:
            assert TEXT in read_layout_file(content, "x.png").document.to_json()
        else:
            with pytest.raises(LayoutError, match="No layout is saved"):
                read_layout_file(content, "x.png")


@pytest.mark.parametrize("batch_size", [None, 2, 3])
def test_finish_saves_each_alternative_once_with_its_own_layout(server, batch_size):
    graph = make_expand_graph(alternatives=3)
    layout = Node(graph[graph.nodes["prompt"].id]["inputs"]["source"][0])
    images = graph.add("RebatchImages", images=layout[3], batch_size=batch_size) if batch_size else layout[3]
    finish = graph.add("MossPressFinish", image=images, layout=layout[1], filename_prefix="alternative", dpi=0)
    graph.nodes |= {"finish": finish, "previews": graph.add("PreviewImage", images=layout[3])}
    graph.nodes["outputs"] = graph.add("PreviewImage", images=finish)
    result = run_graph(server, graph)
    paths = [server.get_file_path(saved) for saved in result["finish"]["images"]]
    documents = [read_layout_file(path.read_bytes(), path.name).document for path in paths]
    assert [compile_prompt(arrange(document)) for document in documents] == result["prompt"]["text"]
    assert len(result["outputs"]["images"]) == 3
    for path, preview in zip(paths, result["previews"]["images"], strict=True):
        actual = Image.open(path)
        expected = Image.open(server.get_file_path(preview)).resize(actual.size, Image.Resampling.LANCZOS)
        assert np.abs(np.asarray(actual, int) - np.asarray(expected)).mean() < 1


def test_finish_refuses_alternatives_whose_order_is_unknown(server):
    graph = make_expand_graph(alternatives=3)
    layout = Node(graph[graph.nodes["prompt"].id]["inputs"]["source"][0])
    joined = graph.add("RebatchImages", images=layout[3], batch_size=3)
    selected = graph.add("ImageFromBatch", image=joined, batch_index=1, length=1)
    graph.add("MossPressFinish", image=selected, layout=layout[1], filename_prefix="unknown_order", dpi=0)
    with pytest.raises(WorkflowError, match="Put MOSS Press Finish before"):
        server.run_workflow(graph)
    assert not list((server.base / "output").glob("unknown_order*"))


def test_a_change_downstream_makes_no_new_call_and_every_png_stores_the_layout(server, chat_server, profile):
    graphs = [make_expand_graph(writer=profile, color=color) for color in (1, 2)]
    prompt_ids = [server.queue_workflow(graph) for graph in graphs]  # all queued before any finishes
    for outputs in [
        *map(server.wait_for_outputs, prompt_ids),
        server.run_workflow(make_expand_graph(writer=profile, color=3)),
    ]:
        saved = server.get_file_path(outputs[graphs[0].nodes["saved"].id]["images"][0])
        document = read_layout_file(saved.read_bytes(), saved.name).document
        assert TEXT in document.to_json() and "A brass lantern." in document.to_json()
    assert len(chat_server.requests) == 1
    run_graph(server, make_expand_graph(writer=profile, seed=1))
    assert len(chat_server.requests) == 2


def test_another_seed_for_the_sampler_makes_no_new_call(server, chat_server, profile):
    latents = []
    for seed in (1, 2):
        graph = Graph()
        loader = graph.add("MossPressLoader", model="miniature")
        expand = graph.add("MossPressExpand", request=REQUEST, width=0, height=0, copy="exact", writer=profile, seed=0)
        layout = graph.add("MossPressLayout", layout=expand, width=64, height=96)
        text = graph.add("MossPressEncode", clip=loader[1], prompt=layout[0], negative="")
        sampled = graph.add_sampler(loader[0], text, layout[2], steps=1, seed=seed)
        saved = graph.add("SaveLatent", samples=sampled, filename_prefix="seeded")
        latents.append(
            load_file(server.get_file_path(server.run_workflow(graph)[saved.id]["latents"][0]))["latent_tensor"]
        )
    assert not latents[0].equal(latents[1]) and len(chat_server.requests) == 1


def test_the_key_is_in_no_png_workflow_history_error_or_log(server, chat_server, profile):
    result = run_graph(server, make_expand_graph(writer=profile))
    chat_server.script.append({"status": 401, "body": {"error": {"message": f"Incorrect API key: {KEY}"}}})
    with pytest.raises(WorkflowError, match=r"401.*Check the key") as raised:
        run_graph(server, make_expand_graph(writer=profile, seed=1))
    assert chat_server.requests[0]["headers"]["Authorization"] == f"Bearer {KEY}"
    with Image.open(server.get_file_path(result["saved"]["images"][0])) as image:
        assert profile in image.info["prompt"]
        served = [server.request_json(route) for route in ("/history", "/object_info/MossPressExpand")]
        with build_opener(ProxyHandler({})).open(f"{server.url}/internal/logs") as response:  # it has no /api prefix
            served.append(json.load(response))
        everything = json.dumps([image.info, str(raised.value), server.read_log(), *served])
    assert KEY not in everything and chat_server.url not in everything


def test_cancelling_closes_the_connection_to_the_llm_server(server, chat_server, profile):
    chat_server.script.append({"hang": True})
    prompt_id = server.queue_workflow(make_expand_graph(writer=profile))
    for _ in range(2400):
        if chat_server.requests:
            break
        time.sleep(0.05)
    server.request_json("/interrupt", {})
    with pytest.raises(WorkflowError, match="cancelled"):
        server.wait_for_outputs(prompt_id)
    assert chat_server.client_disconnected.wait(60)


@pytest.mark.parametrize("is_wired", [False, True])
def test_a_workflow_cannot_name_its_own_directory_or_address(server, chat_server, profile, is_wired):
    """ComfyUI validates a widget's value against the list, so only a wired value reaches the node."""
    outside = server.base / "elsewhere"
    outside.mkdir(exist_ok=True)
    (server.base / "models" / "LLM").mkdir(parents=True, exist_ok=True)
    for writer, cause in [
        ("model: ../../elsewhere", "There is no writer"),
        (f"model: {outside}", "There is no writer"),
        (f"server: {chat_server.url}", "There is no profile"),
    ]:
        graph = Graph()
        # A switch has no fixed output type, so ComfyUI lets it feed a drop-down.
        value = graph.add("ComfySwitchNode", switch=True, on_true=writer, on_false=writer) if is_wired else writer
        with pytest.raises(WorkflowError, match=f"^MossPressExpand: {cause}" if is_wired else "value_not_in_list"):
            server.run_workflow(make_expand_graph(graph=graph, writer=value))
    assert chat_server.requests == []


def test_an_encoder_that_cannot_write_is_an_error_only_when_it_was_chosen(server):
    def make_miniature_graph(writer):
        graph = Graph()
        return make_expand_graph(graph=graph, clip=graph.add("MossPressLoader", model="miniature")[1], writer=writer)

    report = parse_report(run_graph(server, make_miniature_graph("auto")))
    assert report["writer"] == "rules" and "cannot write" in report["notes"][0]
    with pytest.raises(WorkflowError, match="has no lm_head"):
        server.run_workflow(make_miniature_graph("encoder"))
    with pytest.raises(WorkflowError, match="no clip is wired"):
        server.run_workflow(make_expand_graph(writer="encoder"))


def test_a_real_chat_model_in_the_model_directories(server, small_model):
    link = server.base / "models" / "LLM" / "smol"
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(small_model, target_is_directory=True)
    result = run_graph(server, make_expand_graph(writer="model: smol", retries=0))
    assert parse_report(result)["generated_tokens"] > 20 and parse_report(result)["findings"] == []
    assert TEXT in [item.get("text") for item in json.loads(result["prompt"]["text"][0])["items"]]


def test_one_expander_revises_anothers_layout(server):
    graph = Graph()
    first = graph.add("MossPressExpand", request=REQUEST, width=0, height=0, copy="exact", writer="rules", seed=0)
    prompt = run_graph(server, make_expand_graph('add "Sold out"', graph=graph, layout=first))["prompt"]["text"][0]
    assert [item["text"] for item in json.loads(prompt)["items"] if "text" in item] == [TEXT, "Sold out"]


def test_the_template_runs_with_the_encoder_as_its_writer(server, qwen_weights):
    """On the miniature, with a randomly initialised Qwen3.5 as the LLM."""
    graph = json.loads((ROOT / "workflows" / "api" / "request_to_poster.json").read_bytes())
    ids = {node["class_type"]: node_id for node_id, node in graph.items()}
    save_checkpoint(qwen_weights, server.base / "models" / "text_encoders" / "writes.safetensors")
    graph[ids["MossPressModelLoader"]] = {"class_type": "MossPressLoader", "inputs": {"model": "miniature"}}
    del graph[ids["VAELoader"]]
    for class_type, inputs in {
        "MossPressTextEncoderLoader": {"clip_name": "writes.safetensors"},
        "MossPressEncode": {"clip": [ids["MossPressModelLoader"], 1]},
        "VAEDecode": {"vae": [ids["MossPressModelLoader"], 2]},
        "MossPressLayout": {"width": 128, "height": 192},
        "MossPressSampler": {"steps": 1},
    }.items():
        graph[ids[class_type]]["inputs"] |= inputs
    outputs = server.run_workflow(graph)
    assert " · encoder · " in outputs[ids["MossPressExpand"]]["text"][0]
    saved = server.get_file_path(outputs[ids["MossPressFinish"]]["images"][0])
    assert '"text":"Blue Hour"' in read_layout_file(saved.read_bytes(), saved.name).document.to_json()
