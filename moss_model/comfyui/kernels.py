"""The DiT's operations inside ComfyUI: its attention and block patches, and on a GPU its fused kernels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import comfy.model_management as management
import comfy.model_prefetch as prefetch
import comfy.ops
import comfy.quant_ops
import torch
from comfy.ldm.modules.attention import attention_pytorch, optimized_attention, wrap_attn
from torch import Tensor, nn

from ..cpu import compute_bf16_attention, should_use_bf16_attention
from ..kernels import BlockInputs, Kernels
from . import compat

type Options = dict[str, Any]
type BlockPatch = Callable[[Options, Options], Options]


@dataclass
class ComfyKernels(Kernels):
    """The plain operations, with ComfyUI's attention and block patches."""

    options: Options  # this pass's own copy of transformer_options
    block_patches: dict[int, BlockPatch] = field(default_factory=dict)
    time: Tensor | None = None  # the time embedding, which block patches receive

    def run_block(self, index: int, block: nn.Module, stream: Tensor, inputs: BlockInputs) -> Tensor:
        self.options["block_index"] = index
        # Patches and sparse attention expect a query for every key.
        if index in self.block_patches or self.has_attention_patch or compat.has_sparse_attention_hint(block):
            inputs = inputs._replace(output_length=None)
        if index not in self.block_patches:
            return block(stream, inputs)

        def run_original(arguments: Options) -> Options:
            kernels = type(self)(arguments["transformer_options"])
            patched = inputs._replace(modulation=arguments["mod"], rotations=arguments["pe"], kernels=kernels)
            return {"img": block(arguments["img"], patched)}

        arguments = {
            "img": stream,
            "vec": None if self.time is None else self.time[:, 0],
            "mod": inputs.modulation,
            "pe": inputs.rotations,
            "transformer_options": self.options,
        }
        patch = self.block_patches[index]
        return patch(arguments, {"original_block": lambda changed: run_original(arguments | changed)})["img"]

    @property
    def has_attention_patch(self) -> bool:
        return "optimized_attention_override" in self.options or "torus" in self.options

    def compute_attention(self, block: nn.Module, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
        options: Options = {"mask": bias, "skip_reshape": True, "transformer_options": self.options}
        if q.device.type == "cpu":  # ComfyUI's choice there holds the attention matrix in memory, and is slower
            attention = _attend_in_bf16 if should_use_bf16_attention(q) else attention_pytorch
            return attention(q, k, v, q.shape[1], **options)
        if compat.HAS_ATTENTION_HINTS:
            options["preferred_attention"] = block.comfy_attention
        return optimized_attention(q, k, v, q.shape[1], **options)


class FusedKernels(ComfyKernels):
    """comfy-kitchen's kernels and weight prefetching. They have no autograd, and update the stream in place."""

    def iterate_blocks(self, blocks: nn.ModuleList, stream: Tensor) -> Iterator[nn.Module]:
        # Only the joint pass, which has a time embedding, keeps nothing that its blocks allocate.
        device, scope = stream.device, None if self.time is None else "block"
        queue = prefetch.make_prefetch_queue(list(blocks), device, self.options)
        if scope:
            prefetch.malloc_graph_begin(device)
        for block in blocks:
            prefetch.prefetch_queue_pop(queue, device, block, stream.dtype, malloc_scope=scope)
            yield block
        prefetch.prefetch_queue_pop(queue, device, None, malloc_scope=scope)
        if scope:
            prefetch.malloc_graph_end()

    def run_block(self, index: int, block: nn.Module, stream: Tensor, inputs: BlockInputs) -> Tensor:
        """The memory compiler reuses a block's allocations for the next block, so the result goes into `stream`."""
        output = super().run_block(index, block, stream, inputs)
        if output.data_ptr() != stream.data_ptr():
            stream[:, : output.shape[1]] = output
        return stream

    def apply_modulation(self, norm: nn.Module, stream: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
        with comfy.ops.CastBiasWeightContext(norm, stream, offloadable=True) as (weight, _):
            # The kernel multiplies by 1 + its argument, which must equal weight * (1 + scale).
            return comfy.quant_ops.ck.rms_adaln(stream, torch.addcmul(weight - 1, weight, scale), shift, norm.eps)

    def apply_rope(self, block: Any, q: Tensor, k: Tensor, rotations: Tensor) -> tuple[Tensor, Tensor]:
        with (
            comfy.ops.CastBiasWeightContext(block.q_norm, q, offloadable=True) as (q_weight, _),
            comfy.ops.CastBiasWeightContext(block.k_norm, k, offloadable=True) as (k_weight, _),
        ):
            return comfy.quant_ops.ck.rms_rope_split_half(q, k, rotations, q_weight, k_weight, block.q_norm.eps)

    def add_projection(self, stream: Tensor, gate: Tensor, layer: nn.Module, x: Tensor) -> Tensor:
        if _has_fused_path(layer):
            return _add_quantized_projection(stream, gate, layer, x, None)
        return stream.addcmul_(gate, layer(x))

    def add_situ_projection(self, stream: Tensor, gate: Tensor, layer: nn.Module, up_gate: Tensor) -> Tensor:
        if _has_fused_path(layer):
            return _add_quantized_projection(stream, gate, layer, up_gate, "situ")
        return super().add_situ_projection(stream, gate, layer, up_gate)


def select_kernels(x: Tensor) -> type[ComfyKernels]:
    """The fused kernels cannot train, or keep an fp32 stream beside fp16 layers. torch.compile fuses the plain ones."""
    needs_plain = management.in_training or torch.is_grad_enabled() or torch.compiler.is_compiling()
    can_fuse = compat.HAS_FUSED_KERNELS and not needs_plain and x.dtype != torch.float16
    return FusedKernels if can_fuse and has_fused_backend(x.device) else ComfyKernels


def has_fused_backend(device: torch.device) -> bool:
    """On a CPU, comfy-kitchen runs each kernel as several torch operations, and the plain form is faster."""
    return device.type != "cpu"


def _has_fused_path(layer: nn.Module) -> bool:
    """The fused path reads the weight without calling the layer, so a LoRA branch on `forward` turns it off."""
    return isinstance(layer.weight, comfy.quant_ops.QuantizedTensor) and not layer.comfy_force_forward


def _add_quantized_projection(
    stream: Tensor, gate: Tensor, layer: nn.Module, x: Tensor, activation: str | None
) -> Tensor:
    """`activation` runs inside the int8 quantiser, and a gate of one row inside the product's epilogue."""
    if gate.numel() == gate.shape[-1]:
        return comfy.ops.linear_input_act(layer, x, activation, residual=stream, residual_scale=gate.flatten())
    return stream.addcmul_(gate, comfy.ops.linear_input_act(layer, x, activation))


@wrap_attn
def _attend_in_bf16(q: Tensor, k: Tensor, v: Tensor, heads: int, mask: Tensor | None = None, **options: Any) -> Tensor:
    """Has ComfyUI's signature, because attention patches call it too, possibly with options that it lacks."""
    if mask is not None or not options.get("skip_reshape") or options.keys() & {"scale", "skip_output_reshape"}:
        return attention_pytorch(q, k, v, heads, mask=mask, **options)
    return compute_bf16_attention(q, k, v).transpose(1, 2).flatten(2)
