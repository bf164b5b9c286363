"""The oracles' weights, saved in the forms that users have."""

import json

import torch
from comfy.quant_ops import QuantizedTensor
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file

from . import oracles


def save_checkpoint(weights, path, header=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({key: value.contiguous().clone() for key, value in weights.items()}, path, header)
    return path


def add_key_prefix(prefix, weights):
    return {prefix + key: value for key, value in weights.items()}


def cast_weights(weights, dtype):
    return {key: value.to(dtype) for key, value in weights.items()}


def encode_json_tensor(value):
    return torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8)


def fuse_weights(weights):
    """Fuse the q, k and v projections, as in Comfy-Org's file."""
    weights = dict(weights)
    for block in range(oracles.DEPTH):
        projections = [weights.pop(f"layers.{block}.proj.{name}.weight") for name in "qkv"]
        weights[f"layers.{block}.proj.qkv.weight"] = torch.cat(projections)
        weights[f"layers.{block}.comfy_attention.config"] = encode_json_tensor({"hint": True})
    return weights


def quantize_weights(weights, name, is_quantized=lambda key: ".proj." in key and key.startswith("layers.")):
    """Return the tensors as ComfyUI's kernels quantize them to the format `name`, and their dequantized values."""
    stored, dequantized = dict(weights), dict(weights)
    for key in filter(is_quantized, weights):
        quantization_config = {"format": name}
        if name == "int8_tensorwise":
            rotation = {"convrot": True, "convrot_groupsize": 256} if weights[key].shape[1] % 256 == 0 else {}
            packed = QuantizedTensor.from_float(
                weights[key], "TensorWiseINT8Layout", is_weight=True, per_channel=True, **rotation
            )
            quantization_config |= rotation
        elif name == "asym_w4a8_int8":
            groups = {"group_size": 16, "convrot_groupsize": 16}
            packed = QuantizedTensor.from_float(weights[key], "AsymW4A8Int8Layout", **groups)
            quantization_config |= groups
        else:
            packed = QuantizedTensor.from_float(weights[key], "TensorCoreFP8E4M3Layout", scale="recalculate")
        stored |= packed.state_dict(key) | {
            key.removesuffix("weight") + "comfy_quant": encode_json_tensor(quantization_config)
        }
        dequantized[key] = packed.dequantize()
    return stored, dequantized


def write_release(directory):
    """Write shards, indexes, a vision tower and Python files, as in the released directory."""
    encoder = add_key_prefix("language_model.", oracles.create_encoder().state_dict()) | {
        "visual.pos_embed.weight": torch.ones(4)
    }
    parts = {
        "transformer": (oracles.create_dit().state_dict(), "diffusion_pytorch_model", "8MB"),
        "text_encoder": (encoder, "model", "20MB"),
        "vae": (oracles.create_vae().state_dict(), "diffusion_pytorch_model", "1GB"),
    }
    for part, (weights, stem, shard_size) in parts.items():
        (directory / part).mkdir(parents=True)
        pattern = stem + "{suffix}.safetensors"
        save_torch_state_dict(weights, directory / part, filename_pattern=pattern, max_shard_size=shard_size)
    oracles.load_tokenizer().save_pretrained(directory / "tokenizer")
    for part in (".", "tokenizer", *parts):
        (directory / part / "__init__.py").write_text("raise SystemExit('code from a model folder ran')")
    return directory
