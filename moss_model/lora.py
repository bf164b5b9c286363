"""LoRA files from every known trainer, read into updates of the DiT's weights."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .checkpoint import CheckpointError, Weights, format_names
from .config import LATENT_CHANNELS
from .references import ISOLATED, TEXT_START

_PREFIX = re.compile(
    r"^(?:(?:base_model|model|diffusion_model|transformer|unet)\.)*(?:lora_unet_|lora_transformer_|lycoris_)?"
)
_KEY = re.compile(
    r"(?P<module>.+?)\.(?P<part>lora[_.](?:A|B|down|up)|lora_magnitude_vector|dora_scale|alpha|lokr_w[12](?:_[ab])?"
    r"|hada_w[12]_[ab]|diff|diff_b|weight|bias)(?:\.default)?(?:\.weight)?"
)
_PART_NAMES = {"lora_A": "down", "lora_down": "down", "lora_B": "up", "lora_up": "up"}
_PART_NAMES |= {"lora_magnitude_vector": "dora_scale"}
_BIAS_PARTS = {"bias": "weight", "diff_b": "diff"}
_FORMS = [
    {"down", "up"},
    {"hada_w1_a", "hada_w1_b", "hada_w2_a", "hada_w2_b"},
    *(
        {*w1, *w2}
        for w1 in (["lokr_w1"], ["lokr_w1_a", "lokr_w1_b"])
        for w2 in (["lokr_w2"], ["lokr_w2_a", "lokr_w2_b"])
    ),
    {"diff"},
    {"weight"},  # a replacement
]


@dataclass(frozen=True)
class Update:
    """A change to one tensor. Row slices bridge fused and split q, k and v."""

    key: str
    parts: Weights
    scale: float
    into_rows: slice | None = None  # the rows of the model's tensor that it changes
    from_rows: slice | None = None  # the rows of the update that belong to this tensor

    @property
    def is_low_rank(self) -> bool:
        return self.parts.keys() == {"down", "up"}

    @property
    def reads_maps(self) -> bool:
        return (
            self.key == "video_embedder.weight"
            and "weight" in self.parts
            and self.parts["weight"].shape[1] > LATENT_CHANNELS
        )


def apply_update(weight: Tensor, parts: Weights, scale: float, rows: slice | None = None) -> Tensor:
    """`weight` with an update applied in full."""
    rows = rows or slice(None)
    if "weight" in parts:
        # A control LoRA's embedder has further columns for its maps, which run as a side branch.
        return parts["weight"][rows][..., : weight.shape[-1]]
    weight = weight + scale * _compute_difference(parts)[rows]
    if "dora_scale" not in parts:
        return weight
    magnitude = parts["dora_scale"]
    if magnitude.ndim == 2 and len(magnitude) == 1:  # LyCORIS can measure columns instead of rows
        return weight * magnitude / weight.norm(dim=0, keepdim=True).clamp(min=1e-12)
    return weight * magnitude.view(-1, 1)[rows] / weight.norm(dim=1, keepdim=True).clamp(min=1e-12)


def _compute_difference(parts: Weights) -> Tensor:
    def get_factor(name: str) -> Tensor:
        return parts[name] if name in parts else parts[f"{name}_a"] @ parts[f"{name}_b"]

    if "down" in parts:
        return parts["up"] @ parts["down"]
    if "hada_w1_a" in parts:
        return get_factor("hada_w1") * get_factor("hada_w2")
    return parts["diff"] if "diff" in parts else torch.kron(get_factor("lokr_w1"), get_factor("lokr_w2"))


def read_updates(
    weights: Weights, header: Mapping[str, str], shapes: Mapping[str, tuple[int, ...]], path: Path
) -> list[Update]:
    """Every tensor of the file as an update of a model with these `shapes`, or an error that lists the rest."""
    targets = _map_targets(shapes)
    settings = _read_settings(header, path)
    by_spelling = {name.replace(".", "_"): name for name in targets}
    grouped: dict[str, dict[str, str]] = {}  # tensor trained -> part -> key in the file
    unused = []
    for key in weights:
        match = _KEY.fullmatch(_PREFIX.sub("", key))
        module, part = (match["module"], match["part"].replace(".", "_")) if match else ("", "")
        name = by_spelling.get(module.replace(".", "_") + ("_bias" if part in _BIAS_PARTS else "_weight"))
        part = _BIAS_PARTS.get(part) or _PART_NAMES.get(part, part)
        if name is None or grouped.setdefault(name, {}).setdefault(part, key) != key:
            unused.append(key)

    updates = []
    for name, keys in grouped.items():
        parts = {part: weights[key] for part, key in keys.items() if part != "alpha"}
        shape, destinations = targets[name]
        if not _has_valid_shapes(parts, name, shape) or (
            len(destinations) > 1 and len(parts.get("dora_scale", ())) == 1
        ):
            unused += [f"{key} {list(weights[key].shape)}" for key in keys.values()]
            continue
        scale = _compute_scale(name, parts, weights[keys["alpha"]].item() if "alpha" in keys else None, settings)
        updates += [replace(destination, parts=parts, scale=scale) for destination in destinations]
    if unused or not updates:
        raise CheckpointError(
            path,
            f"{len(unused)} of its {len(weights)} tensors do not fit this model, so none was applied: "
            f"{format_names(unused, 40)}. Use a LoRA trained for MOSS-Image's diffusion model.",
        )
    return updates


def _map_targets(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[tuple[int, ...], list[Update]]]:
    """For each tensor that a trainer may have seen, its shape there and where it lies in this model."""
    targets = {key: (shape, [Update(key, {}, 1)]) for key, shape in shapes.items()}
    for key, shape in shapes.items():
        if match := re.fullmatch(r"(layers\.\d+\.proj\.)(q|qkv)\.weight", key):
            width = shape[1]
            thirds = {f"{match[1]}{name}.weight": slice(i * width, (i + 1) * width) for i, name in enumerate("qkv")}
            if match[2] == "qkv":
                for name, rows in thirds.items():
                    targets[name] = (width, width), [Update(key, {}, 1, into_rows=rows)]
            else:
                destinations = [Update(name, {}, 1, from_rows=rows) for name, rows in thirds.items()]
                targets[f"{match[1]}qkv.weight"] = (3 * width, width), destinations
    return targets


def _has_valid_shapes(parts: Weights, name: str, shape: tuple[int, ...]) -> bool:
    if parts.keys() - {"dora_scale"} not in _FORMS:
        return False
    if "weight" in parts:
        actual = tuple(parts["weight"].shape)
        widened = name == "video_embedder.weight" and actual == (shape[0], 3 * LATENT_CHANNELS)
        return len(parts) == 1 and (actual == shape or widened)
    try:  # a dry run, on tensors that have shapes and no values
        meta_parts = {part: torch.empty(value.shape, device="meta") for part, value in parts.items()}
        return (
            _compute_difference(meta_parts).shape
            == apply_update(torch.empty(shape, device="meta"), meta_parts, 1).shape
            == shape
        )
    except (RuntimeError, IndexError):
        return False


def _read_settings(header: Mapping[str, str], path: Path) -> dict[str, Any]:
    """PEFT's settings from the header. Diffusers puts the component's name before each."""
    try:
        stored = json.loads(header.get("lora_adapter_metadata") or header.get("adapter_config") or "{}")
        return {key.removeprefix("transformer."): value for key, value in stored.items()}
    except (ValueError, AttributeError):
        raise CheckpointError(path, "the LoRA settings in its header are damaged. Download it again.") from None


def find_trained_method(headers: Sequence[Mapping[str, str]]) -> str | None:
    """The reference method that one of these LoRAs was trained with, if a header tells."""
    for header in headers:
        if '"moss-edit-lora"' in (config := header.get("adapter_config", "")):
            # Moss-Image-Edit's trainer records its model. LoRAs from ai-toolkit in the same wrapping do not.
            return TEXT_START if '"model_config"' in config else ISOLATED
    return ISOLATED if any("ai-toolkit" in header.get("software", "") for header in headers) else None


def _compute_scale(name: str, parts: Weights, alpha: float | None, settings: dict[str, Any]) -> float:
    ranks = [len(parts[part]) for part in ("down", "hada_w1_b", "lokr_w2_b", "lokr_w1_b") if part in parts]
    if alpha is None:
        module = "." + name.removesuffix(".weight")
        patterns = settings.get("alpha_pattern") or {}
        own = (value for ending, value in patterns.items() if module.endswith("." + _PREFIX.sub("", ending)))
        settings = settings | (settings.get("modules") or {}).get(module[1:], {})  # Moss-Image-Edit lists each layer
        alpha = next(own, settings.get("lora_alpha", settings.get("alpha")))
    if alpha is None or not ranks:
        return 1.0
    return float(alpha) / (math.sqrt(ranks[0]) if settings.get("use_rslora") else ranks[0])
