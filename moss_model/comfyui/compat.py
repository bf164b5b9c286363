"""Every difference between ComfyUI 0.30, the oldest supported release, and 0.50. Each is detected by its feature."""

import inspect
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import comfy.conds
import comfy.ldm.modules.attention
import comfy.model_patcher
import comfy.model_prefetch
import comfy.ops
import comfy.sd
import comfy.utils
import torch
from comfy.patcher_extension import CallbacksMP
from comfy.text_encoders import llama, qwen35
from torch import Tensor, nn

from ..checkpoint import Weights

HAS_MEMORY_COMPILER = hasattr(comfy.model_prefetch, "malloc_graph_begin")
HAS_FUSED_KERNELS = HAS_MEMORY_COMPILER and "situ" in getattr(comfy.ops, "INPUT_ACT_EAGER", ())
HAS_ATTENTION_HINTS = hasattr(comfy.ldm.modules.attention, "ComfyAttention")
# Drafting several tokens at a time would bypass a JSON Schema.
GENERATE_OPTIONS = {"mtp": False} if "mtp" in inspect.signature(comfy.sd.CLIP.generate).parameters else {}


def create_patcher(
    model: nn.Module, weights: Weights, load_device: Any, offload_device: Any, is_dynamic: bool
) -> comfy.model_patcher.ModelPatcher:
    """With `is_dynamic`, ComfyUI's default patcher, which streams `weights` from their file if dynamic VRAM is on."""
    patcher_class = comfy.model_patcher.CoreModelPatcher if is_dynamic else comfy.model_patcher.ModelPatcher
    if "fast_disk" not in inspect.signature(patcher_class.__init__).parameters:
        return patcher_class(model, load_device, offload_device)
    from comfy.storage import state_dict_fast_disk

    return patcher_class(model, load_device, offload_device, fast_disk=state_dict_fast_disk(weights))


def has_sparse_attention_hint(block: Any) -> bool:
    return HAS_ATTENTION_HINTS and block.comfy_attention.method not in (None, "comfy_kitchen_int8")


def pause_memory_compiler() -> AbstractContextManager[None]:
    """A tensor that outlives the block in which it is allocated must be allocated inside this context."""
    return comfy.model_prefetch.pause_malloc_graph() if HAS_MEMORY_COMPILER else nullcontext()


class TextCond(comfy.conds.CONDRegular):
    """Passes the same tensor to every pass, so a cache can recognise it. 0.30 would copy it."""

    def concat(self, others: list[Any]) -> Tensor:
        return super().concat(others) if others else self.cond


def patch_qwen(backbone: nn.Module, patcher: comfy.model_patcher.ModelPatcher) -> None:
    """Correct two faults of 0.30's Qwen3.5. Both corrections leave 0.50's results unchanged."""
    backbone.compute_freqs_cis = partial(_compute_interleaved_rope, backbone.config)  # type: ignore[assignment]
    patcher.add_callback(CallbacksMP.ON_LOAD, _move_decay_rates)


def _compute_interleaved_rope(config: Any, position_ids: Tensor, device: Any) -> Any:
    """Qwen3.5 interleaves an image's three position axes. 0.30 concatenates them."""
    rotary_width = int(config.head_dim * config.partial_rotary_factor)
    return llama.precompute_freqs_cis(
        rotary_width, position_ids, config.rope_theta, None, config.mrope_section, device, interleaved_mrope=True
    )


def _move_decay_rates(patcher: Any, device: torch.device, *_: Any) -> None:
    """A partial load moves only leaf modules, and 0.30's GatedDeltaNet reads these two vectors without casting."""
    for module in patcher.model.modules():
        if isinstance(module, qwen35.GatedDeltaNet):
            for name in ("A_log", "dt_bias"):
                comfy.utils.set_attr_param(module, name, getattr(module, name).to(device))
