"""Output directories that release 0.2.0 printed resume with nothing printed again. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import pytest

FIXTURES = Path(__file__).with_name("fixtures") / "release-0.2.0"


def add_default_inputs(server, graph):
    """The front end sends every widget's value, including those of inputs that were added after 0.2.0."""
    for node in graph.values():
        inputs = server.request_json(f"/object_info/{node['class_type']}")[node["class_type"]]["input"]
        for name, (_, options) in inputs.get("optional", {}).items():
            if "default" in options or options.get("options"):
                node["inputs"].setdefault(name, options["default"] if "default" in options else options["options"][0])


def run_batch(server, graph):
    return json.loads(server.run_workflow(graph)[str(len(graph))]["text"][0])


@pytest.mark.parametrize("has_default_inputs", [False, True])
@pytest.mark.parametrize("name", ["cards", "labels"])
def test_a_released_batch_resumes_with_nothing_printed(server, name, has_default_inputs):
    for directory in ("input", "output", "models"):
        shutil.copytree(FIXTURES / directory, server.base / directory, dirs_exist_ok=True)
    graph = json.loads((FIXTURES / f"{name}.api.json").read_bytes())
    if has_default_inputs:
        add_default_inputs(server, graph)

    report = run_batch(server, graph)
    assert (report["new"], report["counts"]["printed"], report["passed"]) == (0, 2, True)
    for entry in report["pictures"]:
        file = Path("output", entry["file"])
        assert (server.base / file).read_bytes() == (FIXTURES / file).read_bytes()

    graph[str(len(graph) - 1)]["inputs"]["cfg"] = 3.5  # the digests are compared, so a real change is printed
    assert run_batch(server, graph)["new"] == 2
