"""Python environments for the commands, built by uv in the user's cache. Uses only the standard library."""

from __future__ import annotations  # run.py imports this module in whichever Python started it

import os
import shutil
import subprocess
import sys
from pathlib import Path

from .console import print_status
from .pack import ROOT

PYTHON_VERSION = (ROOT / ".python-version").read_text("utf-8").strip()
COMFY_CLI = "comfy-cli==1.34.0"
DIFFSYNTH = "diffsynth==2.1.12"


def get_cache_directory() -> Path:
    """The directory is outside the checkout, which may itself be inside a ComfyUI."""
    cache = os.environ.get("LOCALAPPDATA") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("MOSS_PRESS_HOME") or Path(cache, "moss-press")).resolve()


def find_uv() -> str:
    """Return the path of the uv on PATH, or of one that pip installs into the cache."""
    directory = get_cache_directory() / "uv"
    search_path = os.pathsep.join([*os.get_exec_path(), str(directory / "bin"), str(directory / "Scripts")])
    if not shutil.which("uv", path=search_path):
        print_status(f"Installing uv in {directory}")
        # uv is a native program, so the Python version that its wheel declares does not matter.
        options = "--quiet", "--upgrade", "--only-binary", "uv", "--ignore-requires-python", "--target", str(directory)
        subprocess.call([sys.executable, "-m", "pip", "install", *options, "uv"])
    return shutil.which("uv", path=search_path) or sys.exit(
        "pip could not install uv. Install it from https://docs.astral.sh/uv/ and run this command again."
    )


def run_uv(*arguments: str | Path, stdin: str | None = None) -> None:
    subprocess.run([find_uv(), *map(str, arguments)], input=stdin, encoding="utf-8", check=True)


def read_comfyui_requirements(comfyui: Path) -> list[str]:
    """Return the lines of ComfyUI's requirements.txt, without its template gallery, which is several gigabytes."""
    lines = (comfyui / "requirements.txt").read_text("utf-8").splitlines()
    return [line for line in lines if not line.startswith("comfyui-workflow-templates")]


def get_environment_python(name: str) -> Path:
    return get_python_path(get_cache_directory() / f"python{PYTHON_VERSION}-{name}")


def get_python_path(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def prepare_python(name: str, comfyui: Path, with_test_tools: bool) -> Path:
    """Install the packages of `comfyui` and of the pack in the environment `name`, and return its Python."""
    requirements = read_comfyui_requirements(comfyui) + (ROOT / "requirements.txt").read_text("utf-8").splitlines()
    # The torchaudio of ComfyUI 0.30 would downgrade torch. DiffSynth declares packages that we do not need.
    without_dependencies = [line for line in requirements if line.startswith("torchaudio")]
    if with_test_tools:
        requirements += (ROOT / "requirements-dev.txt").read_text("utf-8").splitlines()
        without_dependencies.append(DIFFSYNTH)
    python = _install_packages(name, [line for line in requirements if line not in without_dependencies])
    return _install_packages(name, without_dependencies, "--no-deps") if without_dependencies else python


def prepare_comfy_cli() -> Path:
    """Install comfy-cli apart from ComfyUI's packages, and return the Python of its environment."""
    return _install_packages("comfy-cli", [COMFY_CLI])


def _install_packages(name: str, requirements: list[str], *options: str) -> Path:
    """uv returns at once, without the network, when the environment `name` already satisfies `requirements`."""
    python = get_environment_python(name)
    if not python.exists():
        print_status(f"Creating a Python {PYTHON_VERSION} environment in {python.parents[1]}")
        run_uv("venv", "--quiet", "--clear", "--no-project", "--python", PYTHON_VERSION, python.parents[1])
    # Without bytecode, every start of ComfyUI under PYTHONDONTWRITEBYTECODE would compile torch again.
    options = ("--python", str(python), "--compile-bytecode", *options)
    run_uv("pip", "install", *options, "--requirements", "-", stdin="\n".join(requirements))
    return python
