"""Trains the DiT, the text encoder and the VAE, and saves them in the directory layout of a release."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from safetensors.torch import save_file

from ..comfy_import import import_comfyui
from ..console import create_command_parser
from ..pack import ROOT

STEPS = {"transformer": 11000, "text_encoder": 6000, "vae": 3000}


def train_part(
    part: str, steps: int, state_directory: Path, output_directory: Path, use_compiler: bool = False
) -> list[float]:
    from . import train_dit, train_encoder, train_vae  # these need ComfyUI

    state_file = state_directory / f"{part}.pt"
    if part == "transformer":
        weights, losses = train_dit.train_model(steps, state_file, use_compiler)
    elif part == "text_encoder":
        weights, losses = train_encoder.train_model(steps, state_file)
    else:
        weights, losses = train_vae.train_model(steps, state_file)
    # The release's file names. Only the DiT is rounded to its bf16: the other two hold colors and box edges.
    name = "model" if part == "text_encoder" else "diffusion_pytorch_model"
    dtype = torch.bfloat16 if part == "transformer" else torch.float16
    (output_directory / part).mkdir(parents=True, exist_ok=True)
    weights = {key: value.to(dtype).contiguous() for key, value in weights.items()}
    metadata = {"tae_latent_channels": "128"} if part == "vae" else None
    save_file(weights, output_directory / part / f"{name}.safetensors", metadata)
    return losses


def initialize_worker() -> None:
    import_comfyui()
    torch.set_num_threads(max((os.cpu_count() or 2) // 2, 1))  # small tensors: two processes outrun two threads


def main() -> None:
    parser = create_command_parser("train", __doc__)
    parser.add_argument("--parts", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--work", type=Path, default=ROOT / "output" / "training", help="for resumable state")
    parser.add_argument("--output", type=Path, default=ROOT / "miniature")
    parser.add_argument("--length", type=float, default=1, help="a multiple of the usual number of steps")
    parser.add_argument("--compile", action="store_true", help="faster, but needs a C++ compiler")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    settings = options.work, options.output, options.compile
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), initialize_worker) as pool:
        jobs = [pool.submit(train_part, part, round(STEPS[part] * options.length), *settings) for part in options.parts]
        for job in jobs:
            job.result()


if __name__ == "__main__":
    main()
