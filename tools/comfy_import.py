"""Use ComfyUI as a library in this process."""

import os
import sys
from pathlib import Path

DIRECTORY_VARIABLE = "MOSS_PRESS_COMFYUI"


def get_comfyui_directory() -> Path:
    if DIRECTORY_VARIABLE not in os.environ:
        raise RuntimeError(f"Set {DIRECTORY_VARIABLE} to a ComfyUI directory, or start this through tools/run.py.")
    return Path(os.environ[DIRECTORY_VARIABLE])


def import_comfyui(cpu: bool = True) -> None:
    """Make `comfy` importable."""
    sys.path.insert(0, str(get_comfyui_directory()))
    from comfy.cli_args import args

    args.cpu = cpu
