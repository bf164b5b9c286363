"""Runs ruff, mypy, Biome, node --test and pytest. Other arguments go to pytest."""

import os
import shutil
import subprocess
import sys

from comfyui_moss_press.linking import PACKAGE, link_into

from .console import create_command_parser, print_status
from .environment import get_cache_directory
from .pack import ROOT

MIN_NODE_VERSION = 26
NODE_TEST_ARGUMENTS = "--import", "./tests/editor/unit/setup.js", "--test", "tests/editor/unit/*.test.js"


def find_node_tools() -> tuple[str, str]:
    """Return the paths of node and npm."""
    node, npm = shutil.which("node"), shutil.which("npm")
    remedy = f"Install Node.js {MIN_NODE_VERSION} or later from https://nodejs.org and run this command again."
    if not (node and npm):
        sys.exit(f"The JavaScript checks need node and npm on PATH. {remedy}")
    version = subprocess.check_output([node, "--print", "process.versions.node"], text=True).strip()
    if int(version.partition(".")[0]) < MIN_NODE_VERSION:
        sys.exit(f"{node} is Node.js {version}, which is too old for the JavaScript checks. {remedy}")
    return node, npm


def install_node_packages(npm: str) -> str:
    """Install the packages of package.json in the cache directory, and return the path of its node_modules."""
    directory = get_cache_directory() / "node"
    directory.mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "package.json", directory)
    if subprocess.call([npm, "install", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=directory):
        sys.exit("npm could not install the JavaScript tools; its message is above.")
    return str(directory / "node_modules")


def main() -> int:
    parser = create_command_parser("test", __doc__, allow_abbrev=False)
    _, pytest_arguments = parser.parse_known_args()
    node, npm = find_node_tools()
    node_modules = install_node_packages(npm)
    link_into(get_cache_directory() / "typecheck")  # mypy needs the checkout under its package name
    environment = {**os.environ, "MYPYPATH": str(get_cache_directory() / "typecheck"), "NODE_PATH": node_modules}
    commands = {
        "ruff check": [sys.executable, "-m", "ruff", "check"],
        "ruff format": [sys.executable, "-m", "ruff", "format", "--check"],
        "mypy": [sys.executable, "-m", "mypy", "-p", PACKAGE],
        "biome": [node, f"{node_modules}/@biomejs/biome/bin/biome", "ci", "--error-on-warnings"],
        "node --test": [node, *NODE_TEST_ARGUMENTS],
        "pytest": [sys.executable, "-m", "pytest", *pytest_arguments],
    }
    failed_names = []
    for name, command in commands.items():
        print_status(name)
        if subprocess.call(command, env=environment):
            failed_names.append(name)
    if failed_names:
        print_status(f"Failed: {'; '.join(failed_names)}")
    return len(failed_names)


if __name__ == "__main__":
    sys.exit(main())
