"""Times this pack beside ComfyUI's built-in MOSS-Image and DiffSynth, on random weights of the released widths."""

import argparse
import platform
import tempfile
from pathlib import Path

import torch

from comfyui_moss_press.moss_model.config import DiTConfig

from ..comfy_import import get_comfyui_directory
from ..console import print_status
from ..environment import get_cache_directory
from ..pack import ROOT
from . import builtin, diffsynth

PEERS = ["built-in", "diffsynth"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    is_gpu = torch.cuda.is_available()
    stages = list(dict.fromkeys((*builtin.STAGES, *diffsynth.STAGES)))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--blocks", type=int, default=DiTConfig.depth if is_gpu else 2)
    parser.add_argument("--encoder-layers", type=int, default=builtin.FULL_ENCODER_DEPTH if is_gpu else 4)
    parser.add_argument("--sides", type=int, nargs="+", default=[1024, 1536] if is_gpu else [512, 1024])
    parser.add_argument("--steps", type=int, default=25 if is_gpu else 2, help="sampling steps of each `exact` row")
    parser.add_argument("--stages", nargs="+", choices=stages, default=stages)
    parser.add_argument("--precisions", nargs="+", choices=builtin.PRECISIONS, default=builtin.PRECISIONS)


def run_benchmark(options: argparse.Namespace) -> None:
    """This process only builds weights; the server and the workers select their own device."""
    is_gpu = torch.cuda.is_available()
    machine = torch.cuda.get_device_name() if is_gpu else f"{torch.get_num_threads()} {platform.machine()} cores"
    lines = [f"{machine}, torch {torch.__version__}; {options.blocks} blocks, {options.encoder_layers} encoder layers"]
    for peer in options.peers:
        with tempfile.TemporaryDirectory(dir=get_cache_directory()) as directory:
            sizes = options.blocks, options.encoder_layers, options.sides, options.steps
            settings = builtin.Settings(Path(directory), is_gpu, *sizes, options.stages, options.precisions)
            if peer == "diffsynth":
                lines += ["", diffsynth.compare_systems(settings)]
            elif (get_comfyui_directory() / "comfy" / "ldm" / "moss_image").is_dir():
                lines += ["", builtin.HEADER, *builtin.compare_systems(settings)]
            else:
                print_status("This ComfyUI has no built-in MOSS-Image. Give --comfyui release 0.50.")
    (ROOT / "output").mkdir(exist_ok=True)
    (ROOT / "output" / "bench.md").write_text("\n".join(lines) + "\n", "utf-8")
    print("\n".join(lines))
