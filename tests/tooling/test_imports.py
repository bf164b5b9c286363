"""Imports go one way: nodes -> layout and moss_model.comfyui -> moss_model."""

import ast

import pytest

from tools.comfy_import import get_comfyui_directory
from tools.pack import ROOT

COMFYUI_MODULES = {
    path.stem for path in get_comfyui_directory().iterdir() if path.suffix == ".py" or path.name.startswith("comfy")
}
NODE_MODULES = {
    f".nodes.{path.stem}" for path in ROOT.glob("nodes/*.py") if "(io.ComfyNode)" in path.read_text("utf-8")
}


def find_imports(path):
    """Yield the imported names. The pack's own are given from its root, with a leading dot."""
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            prefix = ("", *package[: len(package) - node.level + 1]) if node.level else ()
            yield from (".".join([*prefix, *filter(None, [node.module]), alias.name]) for alias in node.names)


@pytest.mark.parametrize(
    ("pattern", "forbidden"),
    [
        ("layout/**/*.py", {*COMFYUI_MODULES, "torch", ".moss_model", ".nodes"}),
        ("moss_model/*.py", {*COMFYUI_MODULES, ".moss_model.comfyui", ".layout", ".nodes"}),
        ("moss_model/comfyui/**/*.py", {".layout", ".nodes"}),
        ("nodes/**/*.py", set()),
        ("nodes/[!_]*.py", NODE_MODULES),  # only __init__.py imports a module that defines a node
    ],
)
def test_imports_follow_the_layers(pattern, forbidden):
    prefixes = tuple(f"{name}." for name in (*forbidden, ".tools", "tools", "comfyui_moss_press"))
    imports = [(path.name, name) for path in ROOT.glob(pattern) for name in find_imports(path)]
    assert imports
    assert [(file_name, name) for file_name, name in imports if f"{name}.".startswith(prefixes)] == []


def test_the_node_modules_are_those_that_register_nodes():
    imported_modules = {
        name.rpartition(".")[0] for name in find_imports(ROOT / "nodes/__init__.py") if "MossPress" in name
    }
    assert NODE_MODULES and imported_modules == NODE_MODULES
