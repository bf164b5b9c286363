"""Counts the kernels, and the bytes that they move, between one block's matrix products on a GPU. Needs no GPU."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import comfy.quant_ops
import comfy.sd
import torch
from comfy.cli_args import args
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from comfyui_moss_press.moss_model.comfyui import compat, kernels
from comfyui_moss_press.moss_model.comfyui.model import load_model
from comfyui_moss_press.moss_model.config import LATENT_CHANNELS, DiTConfig

from ..environment import get_cache_directory
from .random_weights import write_dit, write_int8_dit

TOKEN_COUNT = 64 * 64 + 500  # 1024 px, and the text
PROBE_TOKEN_COUNTS = 20, 40  # bytes are linear in the tokens, so two short sequences give any length
FREE_OPERATIONS = {"empty", "new_empty", "empty_like", "_unsafe_view"}


class Traffic(NamedTuple):
    kernel_count: int
    byte_count: float


class TrafficCounter(TorchDispatchMode):
    """Records the bytes that each operation reads and writes. Products and attention are replaced, and not counted."""

    def __init__(self) -> None:
        super().__init__()
        self.byte_counts: list[int] = []

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result, name = operation(*arguments, **options or {}), operation.overloadpacket.__name__
        if not operation.is_view and name not in FREE_OPERATIONS:
            inputs = arguments[1:] if name == "copy_" else arguments
            self.byte_counts.append(sum(x.nbytes for x in tree_leaves((inputs, result)) if isinstance(x, Tensor)))
        return result

    def replace_linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if isinstance(weight, comfy.quant_ops.QuantizedTensor):
            return self.replace_int8_linear(x, weight)
        return x.new_empty(*x.shape[:-1], len(weight))

    def replace_int8_linear(self, x: Tensor, weight: Tensor, *_: Any, residual: Any = None, **__: Any) -> Tensor:
        """One kernel reads `x` and writes it as int8, after any activation. The epilogue also reads `residual`."""
        quantized_bytes = x.numel() // x.shape[-1] * weight.shape[1]
        self.byte_counts.append(x.nbytes + quantized_bytes + (0 if residual is None else residual.nbytes))
        return x.new_empty(*x.shape[:-1], len(weight))


def replace_attention(q: Tensor, *_: Any, **__: Any) -> Tensor:
    """A GPU's kernel writes [batch, tokens, heads, width], so that merging the heads is a view."""
    return q.new_empty(q.shape[0], q.shape[2], q.shape[1], q.shape[3]).transpose(1, 2)


def record_block(model: Any, token_count: int) -> list[int]:
    """Return the bytes of each operation in the second of three blocks."""
    counter, boundaries = TrafficCounter(), []
    latent = torch.zeros(1, LATENT_CHANNELS, 1, token_count - 1)
    model.model.current_patcher = model
    blocks = model.model.diffusion_model.layers
    with (
        blocks[1].register_forward_pre_hook(lambda *_: boundaries.append(len(counter.byte_counts))),
        blocks[2].register_forward_pre_hook(lambda *_: boundaries.append(len(counter.byte_counts))),
        patch("torch.nn.functional.linear", counter.replace_linear),
        patch("torch.nn.functional.scaled_dot_product_attention", replace_attention),
        patch.object(comfy.quant_ops.ck, "int8_linear", counter.replace_int8_linear),
        patch.object(kernels, "has_fused_backend", lambda _: True),
        patch.object(kernels, "should_use_bf16_attention", lambda _: False),
        torch.no_grad(),
        counter,
    ):
        model.model.apply_model(latent, torch.ones(1), c_crossattn=torch.zeros(1, 1, DiTConfig.text_width))
    return counter.byte_counts[boundaries[0] : boundaries[1]]


def count_traffic(load: Callable[[], Any]) -> Traffic:
    """Operations on the modulation vectors, whose size does not depend on the tokens, are left out."""
    model = load()
    short, long = (record_block(model, count) for count in PROBE_TOKEN_COUNTS)
    token_difference = PROBE_TOKEN_COUNTS[1] - PROBE_TOKEN_COUNTS[0]
    per_token = [(second - first) / token_difference for first, second in zip(short, long, strict=True)]
    return Traffic(sum(map(bool, per_token)), sum(per_token) * TOKEN_COUNT)


def run_benchmark(options: argparse.Namespace) -> None:
    if not compat.HAS_FUSED_KERNELS:
        raise SystemExit("This ComfyUI has no built-in MOSS-Image. Give --comfyui release 0.50.")
    from comfy.ldm.modules.attention import attention_pytorch

    args.bf16_unet = True
    print("| File | System | Kernels | GB |\n|---|---|--:|--:|")
    with (
        tempfile.TemporaryDirectory(dir=get_cache_directory()) as directory,
        patch("comfy.model_management.should_use_bf16", lambda *_, **__: True),
        patch("comfy.ldm.moss_image.model.optimized_attention", attention_pytorch),
    ):
        bf16 = write_dit(Path(directory, "bf16.safetensors"), 3, fused_qkv=True)
        for file in (bf16, write_int8_dit(bf16.with_stem("int8"), bf16, torch.device("cpu"))):
            loaders = {
                "built-in": partial(comfy.sd.load_diffusion_model, str(file)),
                "MOSS Press": partial(load_model, file),
            }
            for system, load in loaders.items():
                traffic = count_traffic(load)
                print(f"| {file.stem} | {system} | {traffic.kernel_count} | {traffic.byte_count / 1e9:.2f} |")
