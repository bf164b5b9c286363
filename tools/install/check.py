"""Installs the pack by each method into a ComfyUI that has only its own packages, and generates an image there."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageStat

from ..comfy_cli import run_workflow_file
from ..comfy_import import get_comfyui_directory
from ..comfy_server import Server, start_server
from ..console import create_command_parser, format_header, format_row, print_status
from ..environment import get_cache_directory, read_comfyui_requirements
from ..pack import ROOT
from .methods import INSTALL_METHODS, create_snapshot
from .minimal_environment import MinimalEnvironment

MAX_IMPORT_SECONDS = 0.3
KEEP_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}  # as Python does by default
WORKFLOW = Path("workflows", "api", "try_the_miniature.json")
LOG_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}
_IMPORT_TIMES_HEADING = "Import times for custom nodes"


def parse_import_seconds(log: str) -> float:
    """Return the time to import the pack and build its schemas, from a `log` without other custom nodes."""
    return float(re.findall(r"([\d.]+) seconds", log.partition(_IMPORT_TIMES_HEADING)[2])[0])


def parse_imported_libraries(log: str) -> set[str]:
    """Return the third-party libraries in which the pack is first to import a module. `log` needs LOG_IMPORTS."""
    imports = re.findall(r"^import time:.*\| ( *)(.+?)\r?$", log.partition(_IMPORT_TIMES_HEADING)[0], re.MULTILINE)
    first = next(index for index, (_, name) in enumerate(imports) if "custom_nodes" in name)
    while imports[first - 1][0]:  # a module's own imports are listed before it, indented
        first -= 1
    libraries = {name.partition(".")[0] for _, name in imports[first:] if "custom_nodes" not in name}
    return libraries - sys.stdlib_module_names


def create_comfyui_environment(directory: Path, *extra_requirements: str) -> MinimalEnvironment:
    return MinimalEnvironment(directory, [*read_comfyui_requirements(get_comfyui_directory()), *extra_requirements])


def generate_image(server: Server) -> Path:
    """Run the installed pack's own template with `comfy run`."""
    (pack,) = (server.base / "custom_nodes").iterdir()
    image_path = run_workflow_file(server, pack / WORKFLOW)[-1]
    with Image.open(image_path) as image:
        if max(ImageStat.Stat(image).stddev) < 20:
            raise RuntimeError(f"{image_path} is blank.")
    return image_path


def check_install_method(
    name: str, repository: Path, temporary_directory: Path, output_directory: Path
) -> tuple[str, bool]:
    """Return a row of the table, and whether the method `name` passed."""
    environment, base = create_comfyui_environment(temporary_directory / "python"), temporary_directory / "ComfyUI"
    (base / "custom_nodes").mkdir(parents=True)
    before = environment.get_versions()
    INSTALL_METHODS[name](repository, environment.python, base)
    after = environment.get_versions()
    changed = sorted(package for package in before if after.get(package) != before[package])
    with start_server(base, environment=KEEP_BYTECODE, python=environment.python) as server:
        first_seconds = parse_import_seconds(server.read_log())  # includes compiling the pack, unless pip did
        shutil.copy(generate_image(server), output_directory / f"{name}.png")
    with start_server(base, environment=KEEP_BYTECODE, python=environment.python) as server:
        later_seconds = parse_import_seconds(server.read_log())
    added = ", ".join(sorted(after.keys() - before.keys()))
    row = format_row(name, added, ", ".join(changed) or "none", first_seconds, later_seconds)
    return row, not changed and later_seconds < MAX_IMPORT_SECONDS


def main() -> None:
    parser = create_command_parser("check-install", __doc__)
    parser.add_argument("--routes", nargs="+", choices=INSTALL_METHODS, default=list(INSTALL_METHODS))
    names, output_directory, results = parser.parse_args().routes, ROOT / "output" / "check-install", []
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=get_cache_directory()) as temporary_directory:
        repository = create_snapshot(Path(temporary_directory, "repository"))
        for name in names:
            print_status(f"Installing: {name}")
            results.append(check_install_method(name, repository, Path(temporary_directory, name), output_directory))
    print(format_header("Method", "Packages added", "Changed", "First start, s", "Later, s", text_column_count=3))
    print("\n".join(row for row, _ in results))
    print_status(f"The images are in {output_directory}")
    if not all(has_passed for _, has_passed in results):
        sys.exit(
            f"Failed: no package of ComfyUI's may change, and a later start must take under {MAX_IMPORT_SECONDS} s."
        )


if __name__ == "__main__":
    main()
