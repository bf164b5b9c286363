"""The quick part of `python tools/run.py check-install`."""

import subprocess
import zipfile

import pytest
from PIL import Image

from tools.comfy_server import start_server
from tools.install import methods
from tools.install.check import LOG_IMPORTS, create_comfyui_environment, generate_image, parse_imported_libraries
from tools.pack import PACKAGE, ROOT

DEVELOPER_PATHS = (".ci/", "tests/", "biome.json", "package.json")
NON_RUNTIME_PATHS = (*DEVELOPER_PATHS, "docs/", "tools/")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return methods.create_snapshot(tmp_path_factory.mktemp("repository"))


@pytest.fixture(scope="module")
def files(repository):
    return set(subprocess.check_output(["git", "ls-files", "-z"], cwd=repository, encoding="utf-8").split("\0")[:-1])


@pytest.fixture(scope="module")
def wheel(repository):
    return methods.build_wheel(repository)


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """A ComfyUI whose Python has its requirements and ours, and then the wheel."""
    base = tmp_path_factory.mktemp("installed")
    (base / "custom_nodes").mkdir()
    environment = create_comfyui_environment(
        base / "python", *(ROOT / "requirements.txt").read_text("utf-8").splitlines()
    )
    before = environment.get_versions()
    methods.install_and_link(wheel, environment.python, base)
    with start_server(base, environment=LOG_IMPORTS, python=environment.python) as server:
        yield server, environment, before


def test_the_registry_accepts_the_pack_and_its_archive_lacks_only_the_developer_files(repository, files):
    with zipfile.ZipFile(methods.pack_archive(repository)) as archive:
        assert set(archive.namelist()) == {file for file in files if not file.startswith(DEVELOPER_PATHS)}


def test_a_warning_from_the_registry_is_a_failure(tmp_path):
    (tmp_path / "pyproject.toml").write_bytes((ROOT / "pyproject.toml").read_bytes())
    (tmp_path / "node.py").write_text("eval('1')")
    with pytest.raises(RuntimeError, match="S307"):
        methods.pack_archive(tmp_path)


def test_the_wheel_holds_all_that_comfyui_runs_and_no_more(wheel, files):
    expected = {
        file for file in files if ("/" in file or file.endswith(".py")) and not file.startswith(NON_RUNTIME_PATHS)
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == {
            f"{PACKAGE}/{f}" for f in expected
        }


def test_installing_changes_no_other_package_and_brings_no_ocr(installed):
    _, environment, before = installed
    after = environment.get_versions()
    assert after.pop("comfyui-moss-press") and after == before
    assert "torch" in after and {"pytest", "rapidocr", "onnxruntime", "diffsynth"}.isdisjoint(after)


def test_the_console_script_links_too(installed):
    server, environment, _ = installed
    output = subprocess.check_output([environment.python.with_name("moss-press"), "link", server.base], text=True)
    assert "Restart ComfyUI" in output and (server.base / "custom_nodes" / PACKAGE).samefile(
        environment.packages / PACKAGE
    )


def test_comfy_run_generates_an_image_with_the_installed_pack(installed):
    assert Image.open(generate_image(installed[0])).size == (384, 512)


def test_only_small_libraries_are_imported_before_they_are_used(installed):
    small_libraries = {"json_repair", "rapidfuzz", "webencodings", "PIL"}
    assert {"json_repair"} <= parse_imported_libraries(installed[0].read_log()) <= small_libraries
