"""LoRAs on a MODEL.

Plain low-rank updates run beside their layer, since merging a small one into bf16 or int8 weights would round it away.
The other kinds (LoKr, LoHa, DoRA, whole tensors) have no cheap side branch and are merged by ComfyUI's patcher.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import comfy.ops
import torch
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrappersMP
from comfy.weight_adapter import WeightAdapterBase
from torch import Tensor, nn

from ..config import LATENT_CHANNELS
from ..lora import Update, apply_update, read_updates
from .conditioning import HAS_MAP_BRANCH_KEY
from .references import LORA_HEADERS_KEY, add_sampling_wrapper
from .weights import read_weights


def apply_lora(model: ModelPatcher, path: Path, strength: float) -> ModelPatcher:
    weights, header = read_weights(path)
    updates = read_updates(weights, header, get_weight_shapes(model), path)
    model = model.clone()
    if strength == 0:
        return model
    merge_updates(model, [update for update in updates if not update.is_low_rank], strength)
    model.set_attachments(LORA_HEADERS_KEY, (*(model.get_attachment(LORA_HEADERS_KEY) or ()), header))
    if any(update.reads_maps for update in updates):
        model.set_attachments(HAS_MAP_BRANCH_KEY, True)
    add_sampling_wrapper(model)
    if unmerged := [update for update in updates if update.is_low_rank or update.reads_maps]:
        name = f"moss_press_lora_{uuid.uuid4()}"
        model.set_additional_models(name, [_load_branches(unmerged, strength, model.load_device, model.offload_device)])
        model.add_wrapper_with_key(WrappersMP.APPLY_MODEL, name, partial(_wrap_pass, name))
        model.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, name, partial(_wrap_sampling, name))
        model.add_object_patch("model_config.process_unet_state_dict_for_saving", partial(_refuse_saving, path.name))
    return model


def get_weight_shapes(model: ModelPatcher) -> dict[str, tuple[int, ...]]:
    """Unlike a state dict's, a quantised parameter's shape is that of the weight that it represents."""
    return {key: tuple(value.shape) for key, value in model.get_model_object("diffusion_model").named_parameters()}


def merge_updates(model: ModelPatcher, updates: list[Update], strength: float) -> None:
    for update in updates:
        key, rows = f"diffusion_model.{update.key}", update.into_rows
        target = (key, (0, rows.start, rows.stop - rows.start)) if rows else key
        model.add_patches({target: MergedUpdate.from_update(update)}, strength)


def _refuse_saving(file_name: str, state_dict: Any) -> NoReturn:
    raise ValueError(
        f"MossPressLora runs {file_name} beside the weights, so the saved checkpoint would not contain it. "
        "To merge it into the checkpoint, load it with LoraLoaderModelOnly instead."
    )


class MergedUpdate(WeightAdapterBase):
    """ComfyUI rebuilds an adapter from `loaded_keys` and nested tuples in `weights` when it streams patches."""

    name = "moss_press"

    def __init__(self, loaded_keys: set[str], weights: tuple[Any, ...]) -> None:
        self.loaded_keys, self.weights = loaded_keys, weights

    @classmethod
    def from_update(cls, update: Update) -> "MergedUpdate":
        return cls(set(), (tuple(update.parts.items()), update.scale, update.from_rows))

    def calculate_weight(self, weight: Tensor, key: str, strength: float, *_: Any) -> Tensor:
        parts, scale, rows = self.weights
        parts = {name: part.to(weight.device, torch.float32) for name, part in parts}
        before = weight.float()
        return weight.copy_(before.lerp(apply_update(before, parts, scale, rows), strength))


class Branch(nn.Module):
    def __init__(self, update: Update, strength: float) -> None:
        super().__init__()
        self.layer, self.rows = update.key.removesuffix(".weight"), update.into_rows or slice(None)
        self.scale = strength * update.scale
        self.down = _create_linear(update.parts["down"])
        self.up = _create_linear(update.parts["up"][update.from_rows or slice(None)].clone())

    def forward(self, layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        output = layer(x)
        hidden = self.down(x[..., : self.down.in_features]).flatten(0, -2)  # a control LoRA's input also has its maps
        weight, _, offload_stream = comfy.ops.cast_bias_weight(self.up, hidden, offloadable=True)
        # The product accumulates into the layer's output, so there is no second tensor of that size.
        output.view(-1, output.shape[-1])[:, self.rows].addmm_(hidden, weight.T, alpha=self.scale)
        comfy.ops.uncast_bias_weight(self.up, weight, None, offload_stream)
        return output


class MapBranch(nn.Module):
    """The columns of a control LoRA's embedder that read its maps. References, and steps without maps, have none."""

    def __init__(self, update: Update, strength: float) -> None:
        super().__init__()
        self.layer, self.strength = update.key.removesuffix(".weight"), strength
        self.maps = _create_linear(update.parts["weight"][:, LATENT_CHANNELS:].clone())

    def forward(self, layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        latent, maps = x[..., :LATENT_CHANNELS], x[..., LATENT_CHANNELS:]
        return layer(latent) + self.strength * self.maps(maps) if maps.numel() else layer(latent)


def _create_linear(weight: Tensor) -> nn.Module:
    linear = comfy.ops.manual_cast.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    linear.weight = nn.Parameter(weight, requires_grad=False)
    return linear


def _load_branches(
    updates: list[Update], strength: float, load_device: Any, offload_device: Any, disable_dynamic: bool = False
) -> ModelPatcher:
    """A model of their own, so that the memory manager counts, moves and clones them with the DiT."""
    branches = nn.ModuleList((MapBranch if update.reads_maps else Branch)(update, strength) for update in updates)
    patcher = ModelPatcher(branches, load_device, offload_device)
    patcher.cached_patcher_init = (_load_branches, (updates, strength, load_device, offload_device))
    return patcher


def _wrap_pass(name: str, executor: Any, *args: Any, **kwargs: Any) -> Tensor:
    return _call_with_branches(name, executor.class_obj.current_patcher, executor, *args, **kwargs)


def _wrap_sampling(name: str, executor: Any, *args: Any, **kwargs: Any) -> Tensor:
    """ComfyUI's built-in MOSS-Image runs its blocks on the references in `extra_conds`, before any pass."""
    patcher = executor.class_obj.model_patcher
    with _override_attributes(
        patcher.model, extra_conds=partial(_call_with_branches, name, patcher, patcher.model.extra_conds)
    ):
        return executor(*args, **kwargs)


def _call_with_branches(name: str, patcher: ModelPatcher, call: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The branches are attached for one call only, because every clone of a MODEL shares its layers.

    `forward` is set on the layer, as ComfyUI's bypass LoRA does: torch.compile detects that, and misses a new hook.
    """
    (branches,) = patcher.get_additional_models_with_key(name)
    with ExitStack() as overrides:
        for branch in branches.model:
            layer = patcher.model.diffusion_model.get_submodule(branch.layer)
            # Without comfy_force_forward, a fused kernel multiplies by a quantised weight without calling its layer.
            forward = partial(branch, layer.forward)
            overrides.enter_context(_override_attributes(layer, forward=forward, comfy_force_forward=True))
        return call(*args, **kwargs)


@contextmanager
def _override_attributes(module: nn.Module, **values: Any) -> Iterator[None]:
    attributes = vars(module)
    previous = {name: attributes[name] for name in values.keys() & attributes.keys()}
    attributes |= values
    try:
        yield
    finally:
        for name in values:
            del attributes[name]
        attributes |= previous
