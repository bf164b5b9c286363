"""Every English string has a Chinese translation, and every translation has an English string."""

import json
import re

import pytest

from comfyui_moss_press.layout.starters import STARTERS
from tools.pack import ROOT

HAN = re.compile("[\u4e00-\u9fff]")
PLACEHOLDER = re.compile(r"\{(\w+)\}")


def read_text(path):
    return (ROOT / path).read_text("utf-8")


def load_catalog(name):
    return json.loads(read_text(f"locales/zh/{name}.json"))


@pytest.fixture(scope="module")
def nodes(server):
    return {name: info for name, info in server.request_json("/object_info").items() if name.startswith("MossPress")}


def get_inputs(info):
    return {
        name: options for kind in ("required", "optional") for name, (_, options) in info["input"].get(kind, {}).items()
    }


def test_every_message_of_the_editor_is_translated():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "web").rglob("*.js"))
    literals = re.findall(r'(?<![\w.])(?<!function )t\(\s*("(?:[^"\\]|\\.)*"(?=\s*[,)]))?', source)
    assert all(literals), "t() takes a plain string literal"
    messages = load_catalog("main")["mossPress"]["words"]
    assert set(messages) == {json.loads(literal) for literal in literals}
    assert [
        key
        for key, value in messages.items()
        if value.isascii() or {*PLACEHOLDER.findall(key)} != {*PLACEHOLDER.findall(value)}
    ] == []


def test_the_starters_have_names():
    assert set(STARTERS) <= set(re.findall(r"(\w+): \(\) => t\(", read_text("web/editor/i18n.js")))


def test_every_finding_is_translated():
    codes = re.findall(r'(?:(?:[Ff]inding|create_warning)\(\s*|problem = )"(\w+)"', read_text("layout/preflight.py"))
    findings = load_catalog("main")["mossPress"]["findings"]
    assert set(findings) == set(codes)
    assert set(PLACEHOLDER.findall("".join(findings.values()))) == {"items", "tokens", "limit"}


def test_every_node_is_translated(nodes, server):
    expected = set()
    for node, info in nodes.items():
        expected |= {(node, "display_name"), (node, "description")}
        expected |= {(node, "inputs", name, key) for name in get_inputs(info) for key in ("name", "tooltip")}
        for index, (name, kind) in enumerate(zip(info["output_name"], info["output"], strict=True)):
            # The front end names an output that is called after its type.
            keys = ["name"] * (name != kind) + ["tooltip"] * bool(info["output_tooltips"][index])
            expected |= {(node, "outputs", str(index), key) for key in keys}

    def flatten_tree(tree, path=()):
        return (
            {path: tree}
            if isinstance(tree, str)
            else dict(entry for key in tree for entry in flatten_tree(tree[key], (*path, key)).items())
        )

    served = flatten_tree(server.request_json("/i18n")["zh"]["nodeDefs"])
    assert set(served) == expected
    assert [
        path for path, text in served.items() if path[-1] in ("tooltip", "description") and not HAN.search(text)
    ] == []
    # All but tooltips pass through vue-i18n, where these characters are syntax.
    assert [path for path, text in served.items() if path[-1] != "tooltip" and re.search("[{}|@]", text)] == []


def test_the_help_pages_list_every_input(nodes):
    assert {path.parent.name for path in (ROOT / "web/docs").glob("*/zh.md")} == set(nodes)
    for node, translated in load_catalog("nodeDefs").items():
        page = read_text(f"web/docs/{node}/zh.md")
        assert page.startswith(f"# {translated['display_name']}\n")
        table = page.partition("## 输入\n")[2].partition("\n## ")[0]
        listed = dict(re.findall(r"(?m)^\| (.+?) `(\w+)` \|", table))
        assert listed == {translated["inputs"][name]["name"]: name for name in get_inputs(nodes[node])}


def test_the_readme_has_the_same_commands_links_and_numbers():
    def extract_invariants(page):
        commands = [line.split("  #")[0].strip() for part in page.split("```")[1::2] for line in part.splitlines()]
        links = {link for link in re.findall(r"\]\((.+?)\)", page) if not link.startswith("README")}
        return commands, links, set(re.findall(r"\d+(?:[.,]\d+)+", page)), page.count("\n## ")

    assert extract_invariants(read_text("README.zh.md")) == extract_invariants(read_text("README.md"))
