"""Measures the sampling time that one reference image adds, on random weights at full width."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import torch

from comfyui_moss_press.moss_model.config import DiTConfig
from comfyui_moss_press.moss_model.references import ISOLATED

from ..comfy_import import import_comfyui
from ..console import format_header, print_row
from ..environment import get_cache_directory
from .measurement import measure_call
from .random_weights import create_random_prompts, create_random_tensor, write_dit
from .systems import MossPress

METHODS = {"No reference": None, "Isolated, computed once": ISOLATED, "In the sequence": "index_timestep_zero"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--blocks", type=int, default=DiTConfig.depth if torch.cuda.is_available() else 1)
    parser.add_argument("--side", type=int, default=1024, help="width and height of the image and the reference")
    parser.add_argument("--steps", type=int, default=30)


@torch.inference_mode()
def run_benchmark(options: argparse.Namespace) -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    import_comfyui(cpu=device.type == "cpu")  # before MossPress imports comfy.model_management, which reads it
    system = MossPress()
    with tempfile.TemporaryDirectory(dir=get_cache_directory(), ignore_cleanup_errors=True) as directory:
        dit = system.load_dit(write_dit(Path(directory, "dit.safetensors"), options.blocks))
        sample = partial(
            system.sample_edit, dit, create_random_prompts(60), create_random_tensor(1, 128, *[options.side // 16] * 2)
        )
        sample(1, None)  # loads the weights
        measurements = [measure_call(partial(sample, options.steps, method), device) for method in METHODS.values()]
    print(format_header("Reference", "Seconds", "Ratio to no reference"))
    for name, measurement in zip(METHODS, measurements, strict=True):
        print_row(name, f"{measurement.seconds:.1f}", f"{measurement.seconds / measurements[0].seconds:.2f}x")
