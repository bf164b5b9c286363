"""MOSS Press's commands. Each sets up ComfyUI and a Python environment of its own the first time."""

from __future__ import annotations  # run.py imports this module in Python 3.7 or later

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

from .bench import BENCHMARKS
from .comfy_download import get_cached_directories, prepare_comfyui, read_version
from .comfy_import import DIRECTORY_VARIABLE
from .console import create_command_parser
from .environment import PYTHON_VERSION, find_uv, get_environment_python, prepare_python
from .pack import ROOT

MIN_PYTHON = (3, 12)  # under an older one, uv starts run.py again
COMMANDS = {
    "demo": ("tools.demo", "generate an image in a real ComfyUI"),
    "test": ("tools.check", "lint and test the Python and JavaScript; other arguments go to pytest"),
    "verify": ("tools.verify.verify", "check the pack against DiffSynth on your weights, and score each speed"),
    "check-install": ("tools.install.check", "install the pack in four ways, and generate an image with each"),
    "bench": ("tools.bench", f"run a benchmark: {', '.join(BENCHMARKS)}"),
    "train": ("tools.miniature.train", "train the miniature"),
    "score": ("tools.miniature.score", "measure how well the miniature follows layouts"),
    "edits": ("tools.miniature.score_edits", "measure how well the miniature edits, over several turns"),
    "templates": ("tools.templates", "rebuild workflows/"),
    "schema": ("tools.layout_schema", "rebuild docs/layout.schema.json"),
    "currencies": ("tools.currencies", "rebuild layout/text/currencies.json from Babel's locale data"),
}
COMMANDS_WITHOUT_OPTIONS = {"schema", "currencies"}  # they have no parser, so --help would run them
# The commands of release 0.2.0 that are now subcommands of `bench`.
BENCH_ALIASES = {
    "bench-edit": "edit",
    "bench-layout": "layout",
    "bench-expander": "expander",
    "bench-proof": "proof",
    "bench-proof-nodes": "proof-nodes",
    "bench-runs": "batch",
    "quality": "quality",
    "memory": "memory",
}


def resolve_path(text: str) -> Path:
    return Path(text).expanduser().resolve()


def create_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:16}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = create_command_parser(
        "",
        __doc__,
        epilog=f"commands:\n{listing}\n\nAfter the first set-up, `<command> --help` lists that command's own options.",
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("command", choices=[*COMMANDS, *BENCH_ALIASES], metavar="command", nargs="?")
    parser.add_argument("-h", "--help", action="store_true", help="show this help, and install nothing")
    parser.add_argument("--comfyui", type=resolve_path, metavar="PATH", help="use this ComfyUI; it is left unchanged")
    parser.add_argument("--this-python", action="store_true", help="install nothing: this Python has the packages")
    return parser


def run_module(python: Path, comfyui: Path, command: str, arguments: list[str], **options: Any) -> int:
    environment = {**os.environ, DIRECTORY_VARIABLE: str(comfyui)}
    command_line = [str(python), "-m", COMMANDS[command][0], *arguments]
    return subprocess.call(command_line, cwd=str(ROOT), env=environment, **options)


def print_help(parser: argparse.ArgumentParser, options: argparse.Namespace, arguments: list[str]) -> int:
    """A command's own parser needs its packages, so it answers only if they are already installed."""
    if options.command in COMMANDS_WITHOUT_OPTIONS:
        print(f"usage: {parser.prog} {options.command}\n\n{COMMANDS[options.command][1]}")
        return 0
    help_arguments = [*arguments, "--help"]
    for comfyui in filter(Path.exists, [options.comfyui] if options.comfyui else get_cached_directories()):
        python = Path(sys.executable) if options.this_python else get_environment_python(read_version(comfyui))
        is_installed = options.command and python.exists()
        if is_installed and not run_module(python, comfyui, options.command, help_arguments, stderr=subprocess.DEVNULL):
            return 0
    parser.print_help()
    return 0


def run_command(command: str, arguments: list[str], given_comfyui: Path | None, use_this_python: bool) -> int:
    if sys.version_info < MIN_PYTHON:
        if use_this_python:
            sys.exit(f"--this-python needs Python 3.12 or later, and this is {platform.python_version()}.")
        return subprocess.call([find_uv(), "run", "--no-project", "--python", PYTHON_VERSION, "python", *sys.argv])
    comfyui = prepare_comfyui(given_comfyui)
    python = Path(sys.executable)
    if not use_this_python:  # one environment for each release, since each pins its own front end and kernels
        python = prepare_python(read_version(comfyui), comfyui, with_test_tools=command != "demo")
    return run_module(python, comfyui, command, arguments)


def main() -> int:
    parser = create_parser()
    options, arguments = parser.parse_known_args()
    if options.command in BENCH_ALIASES:
        options.command, arguments = "bench", [BENCH_ALIASES[options.command], *arguments]
    if options.help or not options.command:
        return print_help(parser, options, arguments)
    if arguments and options.command in COMMANDS_WITHOUT_OPTIONS:
        parser.error(f"{options.command} takes no arguments, but got: {' '.join(arguments)}")
    try:
        return run_command(options.command, arguments, options.comfyui, options.this_python)
    except subprocess.CalledProcessError:
        sys.exit("Set-up failed; uv's message is above. Run the command again to continue from there.")
    except KeyboardInterrupt:
        return 130
