"""The installation methods. Each takes the pack's repository, ComfyUI's Python and ComfyUI's directory."""

import subprocess
import sys
import zipfile
from pathlib import Path

from ..comfy_cli import run_comfy_cli
from ..pack import PACKAGE, ROOT

DIRECTORY_NAME = "comfyui-moss-press"  # the name that Manager and git give the installed pack


def create_snapshot(directory: Path) -> Path:
    """Commit the working tree to a new repository in `directory`, so that builds do not write into the checkout."""
    _run_git("init", "--quiet", directory)
    _run_git("--git-dir", directory / ".git", "--work-tree", ROOT, "add", "--all", cwd=ROOT)
    author = "-c", "user.name=MOSS Press", "-c", "user.email=", "-c", "commit.gpgsign=false"
    _run_git(*author, "commit", "--quiet", "--no-verify", "--message", "Snapshot", cwd=directory)
    _run_git("checkout-index", "--all", cwd=directory)
    return directory


def pack_archive(repository: Path) -> Path:
    output = run_comfy_cli("node", "validate", cwd=repository)
    if "passed successfully" not in output or "Warning" in output:  # it exits with 0 whatever it finds
        raise RuntimeError(f"comfy node validate reported problems:\n{output}")
    run_comfy_cli("node", "pack", cwd=repository)
    return repository / "node.zip"


def build_wheel(repository: Path) -> Path:
    options = "--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir", repository / "dist"
    _run_pip(Path(sys.executable), "wheel", *options, repository)
    return next((repository / "dist").glob("*.whl"))


def install_like_manager(repository: Path, python: Path, comfyui: Path) -> None:
    with zipfile.ZipFile(pack_archive(repository)) as archive:
        archive.extractall(comfyui / "custom_nodes" / DIRECTORY_NAME)
    _run_pip(python, "install", "--quiet", "-r", comfyui / "custom_nodes" / DIRECTORY_NAME / "requirements.txt")


def install_from_clone(repository: Path, python: Path, comfyui: Path) -> None:
    _run_git("clone", "--quiet", repository, comfyui / "custom_nodes" / DIRECTORY_NAME)
    _run_pip(python, "install", "--quiet", "-r", comfyui / "custom_nodes" / DIRECTORY_NAME / "requirements.txt")


def install_from_wheel(repository: Path, python: Path, comfyui: Path) -> None:
    install_and_link(build_wheel(repository), python, comfyui)


def install_from_git_url(repository: Path, python: Path, comfyui: Path) -> None:
    install_and_link(f"git+{repository.as_uri()}", python, comfyui)


def install_and_link(package: str | Path, python: Path, comfyui: Path) -> None:
    _run_pip(python, "install", "--quiet", package)
    subprocess.run([python, "-m", PACKAGE, "link", comfyui], cwd=comfyui, check=True)


def _run_pip(python: Path, *arguments: str | Path) -> None:
    """Users and Manager install with pip, so these methods do too."""
    subprocess.run([python, "-m", "pip", "--disable-pip-version-check", *arguments], check=True)


def _run_git(*arguments: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(["git", *arguments], cwd=cwd, check=True)


INSTALL_METHODS = {
    "manager": install_like_manager,
    "clone": install_from_clone,
    "wheel": install_from_wheel,
    "git-url": install_from_git_url,
}
