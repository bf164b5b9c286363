"""ComfyUI's own LoRA nodes on our MODEL: the whole file applies, or the run stops.

ComfyUI maps MOSS-Image's key styles only for its built-in model, and merely logs each key that it drops.
"""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import comfy.hooks
import comfy.lora
import comfy.sd
from comfy.model_patcher import ModelPatcher
from comfy.weight_adapter import WeightAdapterBase
from torch import Tensor

from ..checkpoint import CheckpointError, Weights, format_names
from ..lora import read_updates
from .lora import get_weight_shapes, merge_updates

EMBEDDER_KEY = "diffusion_model.video_embedder.weight"
TEXT_ENCODER_PREFIXES = ("text_encoders.", "lora_te")  # ComfyUI applies these to the CLIP
LORA_NAME = Path("the LoRA")  # ComfyUI's loaders do not pass on the file's name


def complete_stock_lora(model: ModelPatcher, clone: ModelPatcher) -> None:
    """An ON_CLONE callback. If one of ComfyUI's LoRA loaders made `clone`, merge the tensors that it will drop.

    ComfyUI offers no hook that sees the file, so this reads the arguments of the function that called `clone`.
    """
    loaders = comfy.sd.load_lora_for_models.__code__, comfy.sd.load_bypass_lora_for_models.__code__
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name in ("complete_stock_lora", "clone"):
        frame = frame.f_back
    if frame is None or frame.f_code not in loaders:
        return
    lora, header = frame.f_locals["lora"], frame.f_locals.get("lora_metadata") or {}
    dropped, shapes = _find_dropped_tensors(model, lora), get_weight_shapes(model)
    try:
        updates = read_updates(dropped, header, shapes, LORA_NAME) if dropped else []
    except CheckpointError:
        _refuse_lora(f"cannot apply {format_names(dropped)}")
    if any(update.reads_maps for update in updates):
        _refuse_lora("cannot apply a control LoRA")
    if _uses_header_scale({key: lora[key] for key in lora.keys() - dropped.keys()}, header, shapes):
        _refuse_lora("ignores the alpha in this LoRA's header")
    merge_updates(clone, updates, frame.f_locals["strength_model"])


def check_lora_hooks(executor: Any, *args: Any, **kwargs: Any) -> Tensor:
    """An OUTER_SAMPLE wrapper. The LoRAs of CreateHookLora are mapped to the model only as sampling starts."""
    guider = executor.class_obj
    hooks = guider.model_options.get("registered_hooks")
    for hook in hooks.get_type(comfy.hooks.EnumHookType.Weight) if hooks else ():
        if hook.need_weight_init and (dropped := _find_dropped_tensors(guider.model_patcher, hook.weights)):
            _refuse_lora(f"cannot apply {format_names(dropped)} as a hook")
    return executor(*args, **kwargs)


def _find_dropped_tensors(model: ModelPatcher, lora: Weights) -> Weights:
    patches = comfy.lora.load_lora(lora, comfy.lora.model_lora_keys_unet(model.model, {}), log_missing=False)
    if patches.get(EMBEDDER_KEY) and not isinstance(patches[EMBEDDER_KEY], WeightAdapterBase):
        _, (weight,) = patches[EMBEDDER_KEY]
        if weight.shape != get_weight_shapes(model)["video_embedder.weight"]:
            _refuse_lora("cannot apply a control LoRA")
    used = {
        id(tensor)
        for patch in patches.values()
        for tensor in (patch.weights if isinstance(patch, WeightAdapterBase) else patch[1])
    }
    applied_modules = {key.rsplit(".", count)[0] for key in lora if id(lora[key]) in used for count in (1, 2, 3)}
    return {
        key: tensor
        for key, tensor in lora.items()
        if id(tensor) not in used
        and key.removesuffix(".alpha") not in applied_modules
        and not key.startswith(TEXT_ENCODER_PREFIXES)
    }


def _uses_header_scale(lora: Weights, header: Mapping[str, str], shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """PEFT stores alpha in the header, where ComfyUI does not look."""
    lora = {key: tensor for key, tensor in lora.items() if not key.startswith(TEXT_ENCODER_PREFIXES)}
    try:
        with_header, without = (read_updates(lora, metadata, shapes, LORA_NAME) for metadata in (header, {}))
    except CheckpointError:  # no tensors, or a kind that only ComfyUI reads
        return False
    return any(first.scale != second.scale for first, second in zip(with_header, without, strict=True))


def _refuse_lora(problem: str) -> NoReturn:
    raise ValueError(f"On this MODEL, ComfyUI's LoRA node {problem}. Load the LoRA with MossPressLora instead.")
