import shutil
import subprocess
import sys

import pytest

from comfyui_moss_press.__main__ import main
from comfyui_moss_press.linking import link_into
from tools.pack import PACKAGE, ROOT


@pytest.fixture
def custom_nodes(tmp_path):
    directory = tmp_path / "portable 家" / "ComfyUI" / "custom_nodes"
    directory.mkdir(parents=True)
    return directory


@pytest.fixture
def run_link(monkeypatch, capsys):
    def run_command(directory):
        monkeypatch.setattr("sys.argv", ["moss-press", "link", str(directory)])
        main()
        return capsys.readouterr()

    return run_command


@pytest.mark.parametrize("relative_path", [".", "..", "../.."])
def test_linking_accepts_custom_nodes_or_its_ancestors_and_is_idempotent(custom_nodes, run_link, relative_path):
    run_link(custom_nodes / relative_path)
    assert run_link(custom_nodes / relative_path).err == ""
    assert (custom_nodes / PACKAGE).samefile(ROOT)


def test_a_directory_without_comfyui_is_rejected_and_left_empty(tmp_path, run_link):
    with pytest.raises(SystemExit, match="has no custom_nodes"):
        run_link(tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("target_exists", [True, False])
def test_another_installs_link_is_replaced_and_its_files_are_kept(custom_nodes, run_link, tmp_path, target_exists):
    other_install = tmp_path / "other"
    (custom_nodes / PACKAGE).symlink_to(other_install)
    if target_exists:
        (other_install / "nodes").mkdir(parents=True)
    run_link(custom_nodes)
    assert (custom_nodes / PACKAGE).samefile(ROOT) and (other_install / "nodes").exists() == target_exists


@pytest.mark.parametrize("method_name", ["mkdir", "touch"])
def test_a_real_directory_or_file_is_never_replaced(custom_nodes, run_link, method_name):
    getattr(custom_nodes / PACKAGE, method_name)()
    with pytest.raises(SystemExit, match="left alone"):
        run_link(custom_nodes)
    assert (custom_nodes / PACKAGE).exists() and not (custom_nodes / PACKAGE).is_symlink()


def test_a_second_copy_causes_a_warning_unless_it_is_disabled(custom_nodes, run_link):
    for name in ("my clone", "old.disabled"):
        shutil.copytree(ROOT / "web" / "docs", custom_nodes / name / "web" / "docs")
    (custom_nodes / "another pack").mkdir()
    (warning,) = run_link(custom_nodes).err.splitlines()
    assert str(custom_nodes / "my clone") in warning


def test_a_python_without_comfyuis_packages_causes_a_warning(custom_nodes, tmp_path):
    link_into(tmp_path / "packages")
    command = [sys.executable, "-S", "-m", PACKAGE, "link", custom_nodes]
    result = subprocess.run(command, cwd=tmp_path / "packages", capture_output=True, check=True)
    assert b"is not ComfyUI's Python" in result.stderr
