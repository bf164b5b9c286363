"""The manual's links, source paths, commands and Python API agree with the repository."""

import inspect
import os
import re
import subprocess
import sys
from importlib import import_module

import pytest
import zxingcpp
from PIL import Image

from comfyui_moss_press.layout.reading.text import read_layout
from comfyui_moss_press.linking import link_into
from tools.comfy_import import get_comfyui_directory
from tools.commands import COMMANDS
from tools.pack import PACKAGE, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("web/docs/**/*.md")])
PYTHON_PAGE = ROOT / "docs" / "reference" / "python.md"
DEVELOPMENT_PAGE = ROOT / "docs" / "development.md"
SOURCE_DIRECTORIES = r"\.ci|docs|layout|locales|miniature|moss_model|nodes|tests|tools|web|workflows"
SOURCE_PATH = re.compile(rf"(?<![\w./-])(?:{SOURCE_DIRECTORIES})/[\w./-]*")
CODE_BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def find_anchors(page):
    """Return the anchors that GitHub generates for the page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)$", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_relative_links(page):
    """Yield the resolved path and the anchor, which may be empty, of each link and image."""
    for target in re.findall(r"\]\((?!https?://)([^)]+)\)", read_prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def find_code(page):
    """Return the contents of the page's code blocks and inline code spans."""
    blocks = [code for _, code in CODE_BLOCK.findall(page.read_text("utf-8"))]
    return "\n".join([*blocks, *re.findall(r"`([^`\n]+)`", read_prose(page))])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_anchors_and_source_paths_exist(page):
    links = list(find_relative_links(page))
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path, anchor) for path, anchor in links if anchor and anchor not in find_anchors(path)] == []
    assert [path for path in SOURCE_PATH.findall(find_code(page)) if not (ROOT / path).exists()] == []


def test_every_page_and_image_is_linked():
    linked_paths = {path for page in PAGES for path, _ in find_relative_links(page) if path != page}
    expected_paths = {*ROOT.glob("docs/**/*.md"), *ROOT.glob("docs/images/*"), *ROOT.glob("web/docs/*.md")}
    assert expected_paths - linked_paths == set()


def test_the_documented_commands_are_those_of_run_py():
    used_commands = {name for page in PAGES for name in re.findall(r"tools/run\.py (\w[\w-]*)", find_code(page))}
    assert {"demo", "test"} <= used_commands <= COMMANDS.keys()
    assert COMMANDS.keys() - set(find_code(DEVELOPMENT_PAGE).splitlines()) == set()


def test_the_documented_dependencies_are_those_of_requirements_txt():
    section = read_prose(DEVELOPMENT_PAGE).partition("### Dependencies")[2].partition("\n#")[0]
    required_packages = re.findall(r"(?m)^[\w-]+", (ROOT / "requirements.txt").read_text("utf-8"))
    assert set(re.findall(r"(?m)^\| ([a-z][\w-]*) \|", section)) == {name.lower() for name in required_packages}


def test_the_documented_callables_have_the_documented_parameters():
    signatures = re.findall(r"(?m)^\| `([\w.]+)\.(\w+)\((.*?)\)` \|", read_prose(PYTHON_PAGE))
    assert signatures
    for module_name, name, parameter_list in signatures:
        expected = parameter_list.split(", ")
        actual = list(inspect.signature(getattr(import_module(f"{PACKAGE}.{module_name}"), name)).parameters)
        assert actual[: len(expected)] == expected, name


def test_the_python_example_prints_its_documented_output_and_saves_a_png(tmp_path):
    blocks = dict(CODE_BLOCK.findall(PYTHON_PAGE.read_text("utf-8")))
    (tmp_path / "menu.py").write_text(blocks["python"], "utf-8")
    link_into(tmp_path / "packages")
    output = subprocess.check_output(
        [sys.executable, "menu.py", get_comfyui_directory()],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path / "packages"), "HF_HUB_OFFLINE": "1"},
        encoding="utf-8",
    )
    assert output == blocks["text"]
    with Image.open(tmp_path / "menu.png") as image:
        assert image.size == read_layout(image.info["layout"]).document.size == (1080, 1350)
        assert [code.text for code in zxingcpp.read_barcodes(image)] == ["https://example.com/menu"]
