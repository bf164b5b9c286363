"""Qwen's vision tower, read from the text encoder's file only when an edit LoRA was trained with it."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import comfy.model_management as management
import comfy.ops
import comfy.utils
import torch
from comfy.model_patcher import ModelPatcher
from comfy.text_encoders.qwen35 import QWEN35_VISION_DEFAULTS, Qwen35VisionModel
from comfy.text_encoders.qwen_vl import process_qwen2vl_images
from torch import Tensor, nn

from ..checkpoint import CheckpointError, check_shapes, create_size_reader, extract_component
from .weights import read_model

PIXEL_RANGE = {"shortest_edge": 256**2, "longest_edge": 4096**2}  # areas, despite the names


class ImageEmbedding(NamedTuple):
    values: Tensor  # [tokens, hidden_size]
    grid: Tensor  # [1, 3]: frames, rows and columns of patches


def downscale_image(image: Tensor, side: int) -> Tensor:
    """The first of a batch [batch, height, width, 3], with an area of at most `side` squared."""
    height, width = image.shape[1:3]
    scale = min(side / math.sqrt(height * width), 1)
    size = max(round(height * scale), 1), max(round(width * scale), 1)
    return nn.functional.interpolate(image[:1].movedim(-1, 1), size, mode="area").movedim(1, -1)


def create_patches(image: Tensor) -> tuple[Tensor, Tensor]:
    """And their grid. ComfyUI's own preparation is an earlier Qwen's, with other means and another resampling."""
    from transformers import Qwen2VLImageProcessor  # slow to import

    processor = Qwen2VLImageProcessor(patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3, size=PIXEL_RANGE)
    pixels = (255 * image[0].cpu()).round().clamp(0, 255).byte().numpy()
    prepared = processor([pixels], return_tensors="pt", input_data_format="channels_last")
    return prepared["pixel_values"], prepared["image_grid_thw"]


def create_comfyui_patches(image: Tensor) -> tuple[Tensor, Tensor]:
    """`create_patches` as ComfyUI's own Qwen3.5 does it."""
    return process_qwen2vl_images(image, patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3)


def embed_images(
    images: Sequence[Tensor], source: Path, preprocess: Callable[[Tensor], tuple[Tensor, Tensor]]
) -> list[ImageEmbedding]:
    """Run the vision tower in the file `source`. With no images, it is not loaded."""
    if not images:
        return []
    tower = _load_tower(source)
    management.load_models_gpu([tower], force_full_load=True)
    device = tower.load_device
    return [
        ImageEmbedding(tower.model(patches.to(device, torch.float32), grid.to(device)), grid)
        for patches, grid in map(preprocess, images)
    ]


def _load_tower(path: Path) -> ModelPatcher:
    weights = read_model(path)
    if not any("visual" in key.split(".") for key in weights):
        raise CheckpointError(
            path,
            "has no vision tower, which this reference method needs. Use a whole Qwen3.5 file, "
            "or the method index_timestep_zero_text_start if that suits the LoRA.",
        )
    weights = extract_component(weights, "patch_embed.proj.weight", path, "a whole Qwen3.5")
    size = create_size_reader(weights, path)
    sizes: dict[str, Any] = QWEN35_VISION_DEFAULTS | {
        "hidden_size": size("patch_embed.proj.weight"),
        "intermediate_size": size("blocks.0.mlp.linear_fc1.weight"),
        "depth": len({key.split(".")[1] for key in weights if key.startswith("blocks.")}),
        "num_position_embeddings": size("pos_embed.weight"),
        "out_hidden_size": size("merger.linear_fc2.weight"),
    }
    check_shapes(weights, Qwen35VisionModel(sizes, device="meta", ops=nn), path)
    quantisation = comfy.utils.detect_layer_quantization(weights, "")
    operations = (
        comfy.ops.mixed_precision_ops(quantisation, torch.bfloat16, True) if quantisation else comfy.ops.manual_cast
    )
    tower = Qwen35VisionModel(sizes, ops=operations)
    tower.load_state_dict(weights, strict=False, assign=True)
    return ModelPatcher(
        tower.requires_grad_(False), management.text_encoder_device(), management.text_encoder_offload_device()
    )
