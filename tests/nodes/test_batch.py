"""MossPressRun in a real ComfyUI, on the miniature."""

import json
import random
import time
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from support.batches import OutputMonitor, format_csv
from support.layouts import make_document, make_object, make_text
from tools.comfy_server import WorkflowError, start_server
from tools.graph import Graph

COLORS = ["red", "green", "blue"]
LAYOUT = make_document(
    make_object("A {{colour}} rectangle.", [16, 16, 112, 80]),
    make_text("{{name}}", [8, 88, 120, 120]),
    width=128,
    height=128,
    summary={"caption": "A card on a white background."},
)


def make_rows(count):
    return [["SKU", "Name", "Colour"], *([f"{index:03}", f"Mug {index}", COLORS[index % 3]] for index in range(count))]


def make_batch_graph(server, batch_name, table_rows=None, layout=LAYOUT, loader="miniature", **inputs):
    if table_rows:
        (server.base / "input" / f"{batch_name}.csv").write_text(format_csv(table_rows), "utf-8", newline="")
    graph = Graph()
    if loader:
        models = graph.add("MossPressLoader", model=loader)
        inputs = {"model": models[0], "clip": models[1], "vae": models[2]} | inputs
    layout_node = graph.add("MossPressLayout", layout=layout.to_json(), width=0, height=0)
    default_inputs = {"table": f"{batch_name}.csv", "name": batch_name + "/{{sku}}", "attempts": 0, "steps": 2}
    graph.add("PreviewAny", source=graph.add("MossPressRun", layout=layout_node[1], **default_inputs | inputs))
    return graph


def run_batch(server, graph):
    return json.loads(server.run_workflow(graph)[str(len(graph))]["text"][0])


def read_output_files(server, batch_name):
    return {path.name: path.read_bytes() for path in (server.base / "output" / batch_name).glob("*.png")}


def wait_for_images(server, batch_name, count):
    deadline = time.monotonic() + server.timeout
    while len(list((server.base / "output" / batch_name).glob("*.png"))) < count:
        assert time.monotonic() < deadline, server.read_log()[-2000:]
        time.sleep(0.005)


@pytest.mark.parametrize("negative", ["", "A black rectangle."])  # the second changes the digest of every row
def test_a_batch_matches_the_sampler_and_renders_only_missing_images_again(server, negative):
    graph = make_batch_graph(server, "mugs", make_rows(3), steps=8, negative=negative)
    report = run_batch(server, graph)
    assert (report["new"], report["passed"]) == (3, True)
    assert report.keys() >= {"passed", "new", "counts", "notes", "pictures", "csv", "contact_sheets", "hidden_rows"}
    images = [Image.open(server.base / "output" / entry["file"]) for entry in report["pictures"]]
    assert [np.argmax(image.getpixel((64, 48))) for image in images] == [0, 1, 2]
    assert Image.open(server.base / "output" / report["contact_sheets"][0]).width > 256
    assert "mugs/002.png" in (server.base / "output" / report["csv"]).read_text("utf-8-sig")

    sampler_graph = Graph()
    loader = sampler_graph.add("MossPressLoader", model="miniature")
    layout_node = sampler_graph.add("MossPressLayout", layout=images[1].info["layout"], width=0, height=0)
    prompts = sampler_graph.add("MossPressEncode", clip=loader[1], prompt=layout_node[0], negative=negative)
    latent = sampler_graph.add_sampler(loader, prompts, layout_node[2], seed=report["pictures"][1]["seed"], steps=8)
    preview = sampler_graph.add("PreviewImage", images=sampler_graph.add("VAEDecode", samples=latent, vae=loader[2]))
    sampled = Image.open(server.get_file_path(server.run_workflow(sampler_graph)[preview.id]["images"][0]))
    assert np.abs(np.asarray(sampled, int) - np.asarray(images[1])).max() <= 1

    assert run_batch(server, graph)["new"] == 0
    (server.base / "output/mugs/000.png").unlink()
    assert run_batch(server, graph)["new"] == 1


def test_another_model_is_a_change_but_other_node_ids_and_devices_are_not(server):
    def count_new_images(*class_types, **inputs):
        graph = make_batch_graph(server, "models", make_rows(1))
        report_node_id = str(len(graph))
        for class_type in class_types:
            graph["3"]["inputs"]["model"] = graph.add(class_type, model=["1", 0], **inputs)[0]
        return json.loads(server.run_workflow(graph)[report_node_id]["text"][0])["new"]

    assert count_new_images() == 1
    assert count_new_images("SelectModelDevice", device="default") == 0
    assert count_new_images("ModelSamplingSD3", shift=3) == 1


def test_an_invalid_row_stops_the_batch_before_sampling_unless_mode_skips_it(server):
    rows = [*make_rows(2), ["春", "", "red"]]
    with pytest.raises(WorkflowError, match=r'(?s)Nothing was printed.*Row 4: "name" is empty'):
        server.run_workflow(make_batch_graph(server, "bad", rows))
    assert not read_output_files(server, "bad")
    report = run_batch(server, make_batch_graph(server, "bad", mode="print the sound rows"))
    assert (report["new"], report["passed"]) == (2, False)


@pytest.mark.parametrize(
    ("inputs", "expected_chunks"),
    [({}, {"layout"}), ({"metadata": "layout and workflow"}, {"layout", "prompt"}), ({"metadata": "none"}, set())],
)
def test_metadata_selects_the_png_chunks(server, inputs, expected_chunks):
    batch_name = f"chunks{len(expected_chunks)}"
    run_batch(server, make_batch_graph(server, batch_name, make_rows(1), **inputs))
    assert set(Image.open(BytesIO(read_output_files(server, batch_name)["000.png"])).text) == {
        "moss_press_run",
        *expected_chunks,
    }
    report = run_batch(server, make_batch_graph(server, batch_name))
    assert (report["new"], "hold a workflow" in " ".join(report["notes"])) == (0, "prompt" in expected_chunks)


def test_encoding_applies_to_the_batch_and_to_the_row_preview(server):
    (server.base / "input/korean.csv").write_bytes("sku,name,colour\n김치,냉면,red\n".encode("cp949"))
    with pytest.raises(WorkflowError, match=r"korean\.csv: Line 2 .* Set `encoding`"):
        server.run_workflow(make_batch_graph(server, "korean", loader=None))
    report = run_batch(server, make_batch_graph(server, "korean", loader=None, encoding="euc-kr"))
    assert report["pictures"][0]["file"] == "korean/김치.png"
    view = server.request_json("/moss_press/layout/view?table=korean.csv&encoding=euc-kr", LAYOUT.to_dict())
    assert "냉면" in json.dumps(view["items"], ensure_ascii=False)


def test_a_check_needs_no_model_and_loads_none(server):
    rows = [*make_rows(2), ["x", "", "red"]]
    counts = run_batch(server, make_batch_graph(server, "check", rows, loader=None))["counts"]
    assert (counts["due"], counts["problem"]) == (2, 1)
    (server.base / "models/diffusers/broken/transformer").mkdir(parents=True)
    assert run_batch(server, make_batch_graph(server, "check", loader="broken", mode="check only"))["counts"] == counts
    (server.base / "models/diffusers/broken/transformer").rmdir()
    assert not read_output_files(server, "check")


@pytest.mark.parametrize("name", ["gone.csv", "../comfyui.log", "/etc/passwd"])
def test_a_table_comes_only_from_the_input_directory(server, name):
    with pytest.raises(WorkflowError, match="in ComfyUI's input directory"):
        server.run_workflow(make_batch_graph(server, "outside", loader=None, table=name))


def test_with_no_table_one_design_is_printed_in_each_format(server):
    layout = make_document(make_object("A red ellipse.", [40, 40, 152, 152]), width=192, height=192)
    server.run_workflow(
        make_batch_graph(server, "formats", layout=layout, table="none", name="formats/a", formats="1:1, 9:16, 16:9")
    )
    sizes = {name: Image.open(BytesIO(rows)).size for name, rows in read_output_files(server, "formats").items()}
    assert sizes == {"a_192x192.png": (192, 192), "a_144x256.png": (144, 256), "a_256x144.png": (256, 144)}


def test_the_miniatures_bars_fail_a_real_proof_and_are_repaired_with_the_model(server):
    report = run_batch(
        server, make_batch_graph(server, "proofed", make_rows(1), attempts=1, if_still_wrong="set it in a font")
    )
    assert report["pictures"][0]["repainted"] == 1
    assert report["pictures"][0]["coverage"] == 1


def test_a_cancelled_batch_resumes(server):
    graph = make_batch_graph(server, "cancel", make_rows(10))
    prompt_id = server.queue_workflow(graph)
    wait_for_images(server, "cancel", 2)
    server.request_json("/interrupt", {})
    with pytest.raises(WorkflowError, match="cancelled"):
        server.wait_for_outputs(prompt_id)
    before = read_output_files(server, "cancel")
    assert run_batch(server, graph)["new"] == 10 - len(before) > 0
    assert before.items() < read_output_files(server, "cancel").items()


def test_killed_servers_that_share_a_batch_lose_no_image_and_render_none_twice(server, tmp_path):
    rng, count, monitor = random.Random(9), 32, OutputMonitor(server.base / "output/killed")
    directory_options = [f"--{kind}-directory={server.base / kind}" for kind in ("input", "output")]
    graph = make_batch_graph(server, "killed", make_rows(count))
    for kill_index in range(2):
        with start_server(tmp_path, ["--cpu", *directory_options]) as killed_server:
            killed_server.queue_workflow(graph)
            wait_for_images(server, "killed", len(monitor.file_versions) + 1)
            if kill_index == 0:  # the other server has claimed these rows
                assert run_batch(server, make_batch_graph(server, "killed", rows="32-33"))["counts"]["busy"] == 2
            time.sleep(rng.uniform(0, 0.3))
        monitor.check_files()
    assert run_batch(server, graph)["new"] == count - len(monitor.file_versions) > 0
    monitor.check_files()
    assert len(list(monitor.directory.iterdir())) == count
