"""The command line of a MOSS Press that was installed with pip."""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from .linking import PACKAGE, PACKAGE_DIRECTORY, LinkError, find_installed_copies, link_into


def find_custom_nodes_directory(path: Path) -> Path:
    """`path` may be ComfyUI's directory, its parent in the portable build, or `custom_nodes` itself."""
    for directory in (path, path / "custom_nodes", path / "ComfyUI" / "custom_nodes"):
        if directory.name == "custom_nodes" and directory.is_dir():
            return directory
    raise LinkError(f"{path} has no custom_nodes directory. Give the ComfyUI directory that contains it.")


def link_package(comfyui_directory: Path) -> None:
    directory = find_custom_nodes_directory(comfyui_directory.expanduser().resolve())
    link = link_into(directory)
    print(f"Linked {link} to {PACKAGE_DIRECTORY}. Restart ComfyUI.")
    if not find_spec("comfyui_frontend_package"):
        print(f"Warning: {sys.executable} is not ComfyUI's Python. Install the pack with that one.", file=sys.stderr)
    for copy in find_installed_copies(directory):
        if copy != link:
            print(f"Warning: {copy} is a second MOSS Press, and ComfyUI would load both. Remove one.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {PACKAGE}", description=__doc__)
    help_text = "make a ComfyUI load this installation; run it with that ComfyUI's Python"
    subparsers = parser.add_subparsers(dest="command", required=True)
    command = subparsers.add_parser("link", help=help_text, description=help_text)
    command.add_argument("comfyui", type=Path, help="the directory that contains custom_nodes")
    try:
        link_package(parser.parse_args().comfyui)
    except LinkError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
