"""Directories laid out like the release: transformer/, text_encoder/, vae/ and, if there is one, tokenizer/."""

from pathlib import Path
from typing import Any

import comfy.sd
import folder_paths
import torch

from ..checkpoint import CheckpointError, find_weight_files
from ..config import LATENT_CHANNELS, PIXELS_PER_TOKEN
from .encoder import load_encoder
from .model import load_model
from .weights import read_weights

PARTS = ("transformer", "text_encoder", "vae")
BUILT_IN_RELEASES = {"miniature": Path(__file__).resolve().parents[2] / "miniature"}


def find_release_directories() -> dict[str, Path]:
    """By name: directories up to two deep in `models/diffusers` and its extra paths, then the built-in ones."""
    directories: dict[str, Path] = {}
    for root in map(Path, folder_paths.get_folder_paths("diffusers")):
        for part in sorted([*root.glob("*/transformer"), *root.glob("*/*/transformer")]):
            directories.setdefault(part.parent.relative_to(root).as_posix(), part.parent)
    return directories | BUILT_IN_RELEASES


def check_release(directory: Path) -> None:
    for part in PARTS:
        if not (directory / part).is_dir():
            raise CheckpointError(directory, f"has no {part} directory. Download the whole repository.")
        find_weight_files(directory / part)


def find_tokenizer_directory(directory: Path) -> Path | None:
    return directory / "tokenizer" if (directory / "tokenizer").is_dir() else None


def load_release(directory: Path, int8: bool = False) -> tuple[Any, Any, Any]:
    """MODEL, CLIP and VAE."""
    check_release(directory)  # so that a missing shard is reported before anything is loaded
    return (
        load_model(directory / "transformer", int8),
        load_encoder(directory / "text_encoder", find_tokenizer_directory(directory)),
        load_vae(directory / "vae"),
    )


def load_vae(path: Path) -> comfy.sd.VAE:
    weights, header = read_weights(path)
    # A header holds only strings, and ComfyUI compares this one with a number.
    metadata = {"tae_latent_channels": int(header["tae_latent_channels"])} if "tae_latent_channels" in header else None
    vae = comfy.sd.VAE({key: value.float() for key, value in weights.items()}, dtype=torch.float32, metadata=metadata)
    if vae.first_stage_model is None or vae.latent_channels != LATENT_CHANNELS:
        raise CheckpointError(path, "is not a FLUX.2 VAE. Download the vae directory of MOSS-Image.")
    missing_count = len(vae.first_stage_model.state_dict()) - len(weights)
    if missing_count > ("bn.running_mean" in weights and "bn.num_batches_tracked" not in weights):
        raise CheckpointError(path, f"lacks {missing_count} of the VAE's tensors. Download it again.")
    # ComfyUI takes 8 for every small VAE, which would break cropping and tiling.
    vae.downscale_ratio = vae.upscale_ratio = PIXELS_PER_TOKEN
    vae.patcher.cached_patcher_init = (_load_patcher, (path,))
    return vae


def _load_patcher(path: Path, disable_dynamic: bool = False) -> Any:
    return load_vae(path).patcher
