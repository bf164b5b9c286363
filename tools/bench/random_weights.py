"""Random inputs, and random checkpoints of any size written without holding them in memory."""

import json
import re
import struct
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from comfyui_moss_press.moss_model.config import DiTConfig
from comfyui_moss_press.moss_model.dit import LayerFactory, MossDiT
from comfyui_moss_press.moss_model.rope import compute_frequencies

from .systems import VAE_DECODER

EMPTY_LENGTH = 10  # tokens in an empty prompt


def create_random_tensor(*shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def create_random_prompts(length: int, width: int = DiTConfig.text_width) -> dict[str, torch.Tensor]:
    return {
        "positive": create_random_tensor(1, length, width),
        "negative": -create_random_tensor(1, EMPTY_LENGTH, width),
    }


def write_dit(path: Path, depth: int = DiTConfig.depth, **sizes: Any) -> Path:
    config = DiTConfig(depth=depth, **sizes)
    weights = MossDiT(config, LayerFactory(device="meta")).state_dict()
    return _write_random_weights(weights | {"rope.bands": compute_frequencies(config.head_width)}, path)


def write_int8_dit(path: Path, source: Path, device: torch.device) -> Path:
    """Like Comfy-Org's int8_convrot file, with its hint to use int8 attention in each block."""
    from comfyui_moss_press.moss_model.comfyui.weights import quantize_blocks

    weights = quantize_blocks(load_file(source), device)
    hint = list(json.dumps({"attention": "comfy_kitchen_int8"}).encode())
    blocks = [key.removesuffix(".norm1.weight") for key in weights if re.fullmatch(r"layers\.\d+\.norm1\.weight", key)]
    save_file(
        weights | {f"{block}.comfy_attention.config": torch.tensor(hint, dtype=torch.uint8) for block in blocks}, path
    )
    return path


def write_lora(path: Path, depth: int, rank: int = 64) -> Path:
    """On every projection of every block, with ai-toolkit's keys."""
    factors: dict[str, torch.Tensor] = {}
    for key, weight in MossDiT(DiTConfig(depth=depth), LayerFactory(device="meta")).layers.state_dict().items():
        if weight.ndim == 2:
            module = f"diffusion_model.layers.{key.removesuffix('.weight')}"
            factors |= {f"{module}.lora_A.weight": weight[:rank], f"{module}.lora_B.weight": weight[:, :rank]}
    return _write_random_weights(factors, path)


def write_vae(path: Path) -> Path:
    from diffsynth.models.flux2_vae import Flux2VAE

    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(Flux2VAE(**VAE_DECODER).state_dict(), path)
    return path


def write_encoder(path: Path, depth: int = 32, prefix: str = "language_model.", **sizes: Any) -> Path:
    """Qwen3.5-9B without `lm_head`, like the released folder's."""
    from comfy.text_encoders.qwen35 import Qwen35Transformer, _make_config

    config = _make_config("qwen35_9b", {"num_hidden_layers": depth, "lm_head": False, **sizes})
    return _write_random_weights(Qwen35Transformer(config, "meta", ops=nn).state_dict(prefix=prefix), path)


def _write_random_weights(shapes: dict[str, torch.Tensor], path: Path) -> Path:
    """bf16 safetensors. The library's own writer wants every tensor at once."""
    header, end = {}, 0
    for key, value in shapes.items():
        header[key] = {"dtype": "BF16", "shape": value.shape, "data_offsets": [end, end := end + 2 * value.numel()]}
    encoded = json.dumps(header).encode()
    encoded += b" " * (-(len(encoded) + 8) % 64)
    generator = torch.Generator().manual_seed(0)
    pool = (0.02 * torch.randn(2**25, generator=generator)).bfloat16()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(encoded)) + encoded)
        for key, value in shapes.items():
            centre = "norm" in key and "language_model." not in key  # Qwen adds the 1 itself
            for done in range(0, value.numel(), 2**24):
                start = int(torch.randint(2**24, (), generator=generator))
                file.write(
                    (pool[start : start + min(2**24, value.numel() - done)] + centre).view(torch.uint8).numpy().data
                )
    return path
