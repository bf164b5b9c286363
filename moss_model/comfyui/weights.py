"""Maps weights from their files as ComfyUI does, and selects their storage and compute dtypes."""

import json
import re
from pathlib import Path

import comfy.model_management as management
import comfy.quant_ops
import comfy.utils
import torch
from comfy.cli_args import args
from comfy.quant_ops import QuantizedTensor
from comfyui_version import __version__ as comfyui_version

from ..checkpoint import CheckpointError, Weights, find_weight_files

MIN_COMFYUI_VERSIONS = {"asym_w4a8_int8": "0.31.0"}  # the format of the w4a8 text encoder


COMPUTE_TYPES = [torch.bfloat16, torch.float16, torch.float32]
ROTATION_GROUPS = (256, 64, 16, 4)  # Hadamard sizes, best first


def read_weights(path: Path) -> tuple[Weights, dict[str, str]]:
    """The tensors and header of a file, or of a directory of shards. They are mapped, not copied."""
    weights: Weights = {}
    header: dict[str, str] = {}
    for file in find_weight_files(path):
        tensors, metadata = comfy.utils.load_torch_file(str(file), return_metadata=True)
        weights |= tensors
        header |= metadata or {}
    return weights, header


def read_model(path: Path) -> Weights:
    """Like `read_weights`, with quantised layers marked in today's way and checked against what this ComfyUI runs."""
    weights, header = read_weights(path)
    prefix = next((key.removesuffix("scaled_fp8") for key in weights if key.endswith("scaled_fp8")), "")
    weights, _ = comfy.utils.convert_old_quants(weights, prefix, header)
    for key in [key for key in weights if key.endswith(".comfy_quant")]:
        name = json.loads(weights[key].numpy().tobytes()).get("format")
        if name not in comfy.quant_ops.QUANT_ALGOS:
            raise CheckpointError(
                path,
                f"is quantised as '{name}', which needs ComfyUI "
                f"{MIN_COMFYUI_VERSIONS.get(name, 'of a later release')}; "
                f"this is {comfyui_version}. "
                "Update ComfyUI, or use the bf16 or int8_convrot file.",
            )
        # A header may name its layers without the prefix that their tensors have.
        layer = key.removesuffix("comfy_quant")
        if f"{layer}weight" not in weights:
            owner = next((other for other in weights if other.endswith(f".{layer}weight")), f"{layer}weight")
            weights[owner.removesuffix("weight") + "comfy_quant"] = weights.pop(key)
    return weights


def cpu_has_bf16() -> bool:
    """With these instructions bf16 is four times as fast as fp32. Without them it is a hundred times slower."""
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def _has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cpu":
        return cpu_has_bf16() and not args.force_fp32
    return management.should_use_bf16(device)


def select_dit_dtypes(
    device: torch.device, file_dtype: torch.dtype | None, parameters: int
) -> tuple[torch.dtype, torch.dtype]:
    """Return the storage and compute dtypes. `file_dtype` is None if quantised. Flags such as --fp32-unet win."""
    requested = management.unet_dtype(device, parameters, COMPUTE_TYPES, file_dtype)
    computed = management.unet_manual_cast(requested, device, COMPUTE_TYPES) or requested
    finer_than_bf16 = file_dtype in (torch.float32, torch.float16)
    if device.type == "cpu" and _has_fast_bf16(device) and not finer_than_bf16 and not args.fp32_unet:
        computed = torch.bfloat16
    # Widening weights gains nothing and doubles their memory, so they are cast layer by layer instead.
    return (file_dtype if file_dtype is not None and file_dtype.itemsize < requested.itemsize else requested), computed


def select_encoder_dtype(device: torch.device, stored: torch.dtype) -> torch.dtype:
    """bf16, as in DiffSynth, where that is fast and no less precise than the stored weights. Never fp16."""
    coarse = stored not in (torch.float32, torch.float16)
    return torch.bfloat16 if coarse and _has_fast_bf16(device) and not args.fp32_text_enc else torch.float32


def quantize_blocks(weights: Weights, device: torch.device) -> Weights:
    """Convert the blocks' projections to ComfyUI's rotated int8, one at a time on `device`. Other layers lose too much.

    The conversion copies them anyway, so split q, k and v are fused too: one product, and one quantised input.
    """
    quantized_layers = {key.removesuffix(".comfy_quant") for key in weights if key.endswith(".comfy_quant")}
    layers: dict[str, list[str]] = {}  # each converted layer's source keys, in the order of its rows
    for key in sorted(weights, key=lambda key: "qkv".find(key.removesuffix(".weight")[-1])):
        name = key.removesuffix(".weight")
        if key.startswith("layers.") and key != name and weights[key].ndim == 2 and name not in quantized_layers:
            layers.setdefault(name if quantized_layers else re.sub(r"\.[qkv]$", ".qkv", name), []).append(key)

    converted = dict(weights)
    for name, keys in layers.items():
        management.throw_exception_if_processing_interrupted()
        weight = torch.cat([converted.pop(key).to(device) for key in keys]).float()
        group_size = next(size for size in ROTATION_GROUPS if weight.shape[1] % size == 0)
        rotation = {"convrot": True, "convrot_groupsize": group_size}
        packed = QuantizedTensor.from_float(weight, "TensorWiseINT8Layout", per_channel=True, **rotation)
        converted |= {key: tensor.cpu() for key, tensor in packed.state_dict(f"{name}.weight").items()}
        description = json.dumps({"format": "int8_tensorwise", **rotation})
        converted[f"{name}.comfy_quant"] = torch.tensor(list(description.encode()), dtype=torch.uint8)
    return converted
