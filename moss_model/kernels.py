"""The operations between the DiT's matrix products, in plain torch. `comfyui.kernels` has their fused forms."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from .cpu import apply_tokenwise

FP16_HEADROOM = 64
GATE_CAP, UP_CAP = 4.0, 25.0

type KeysAndValues = tuple[Tensor, Tensor]  # each [batch, tokens, heads, head_width]


class BlockInputs(NamedTuple):
    """The arguments of a block besides the residual stream."""

    rotations: Tensor
    kernels: "Kernels"
    modulation: tuple[Tensor, ...] = ()  # shift, scale and gate of the attention, then of the FFN
    bias: Tensor | None = None  # [batch, 1, 1, keys], added to the attention logits
    references: KeysAndValues | None = None  # further keys and values to attend to
    recorded: list[KeysAndValues] | None = None  # receives the block's own keys and values
    output_length: int | None = None  # only this many leading tokens are computed and returned


class Kernels:
    """Differentiable, and valid for every device and dtype."""

    def iterate_blocks(self, blocks: nn.ModuleList, stream: Tensor) -> Iterator[nn.Module]:
        return iter(blocks)

    def run_block(self, index: int, block: nn.Module, stream: Tensor, inputs: BlockInputs) -> Tensor:
        """Run one of the joint blocks. A subclass may skip or patch it."""
        return block(stream, inputs)

    def apply_modulation(self, norm: nn.Module, stream: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
        """Return norm(stream) * (1 + scale) + shift, in the dtype of `scale`."""
        return apply_tokenwise(partial(_modulate_norm, norm), stream, shift, 1 + scale)

    def apply_rope(self, block: Any, q: Tensor, k: Tensor, rotations: Tensor) -> tuple[Tensor, Tensor]:
        """Apply the block's per-head norms and RoPE to q and k, which are [batch, tokens, heads, head_width]."""
        cos, sin = rotations[..., 0].movedim(-1, 0).to(q.dtype).contiguous()
        return (
            apply_tokenwise(partial(_rotate_heads, block.q_norm), q, cos, sin),
            apply_tokenwise(partial(_rotate_heads, block.k_norm), k, cos, sin),
        )

    def compute_attention(self, block: nn.Module, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
        """q, k and v are [batch, heads, tokens, head_width]. The result is [batch, tokens, width]."""
        return scaled_dot_product_attention(q, k, v, bias).transpose(1, 2).flatten(2)

    def apply_situ(self, up: Tensor, gate: Tensor) -> Tensor:
        """SiTU-GLU: SwiGLU with both factors softly capped, so the product stays within 100."""
        return apply_tokenwise(_apply_situ, up, gate)

    def add_projection(self, stream: Tensor, gate: Tensor, layer: nn.Module, x: Tensor) -> Tensor:
        """Return stream + gate * layer(x). In fp16 the layer, which has no bias, runs scaled down to stay finite."""
        if x.dtype == torch.float16:
            x, gate = x / FP16_HEADROOM, gate.float() * FP16_HEADROOM
        return torch.addcmul(stream, gate, layer(x))

    def add_situ_projection(self, stream: Tensor, gate: Tensor, layer: nn.Module, up_gate: Tensor) -> Tensor:
        """`add_projection` of the SiTU-GLU of `up_gate`, whose channels are [up | gate]."""
        return self.add_projection(stream, gate, layer, self.apply_situ(*up_gate.chunk(2, dim=-1)))


def _modulate_norm(norm: nn.Module, x: Tensor, shift: Tensor, factor: Tensor) -> Tensor:
    return torch.addcmul(shift, norm(x).to(factor.dtype), factor)


def _rotate_heads(norm: nn.Module, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Channel j rotates with channel j + head_width / 2."""
    a, b = norm(x).chunk(2, dim=-1)
    return torch.cat(((a * cos).addcmul_(b, sin, value=-1), (b * cos).addcmul_(a, sin)), dim=-1)


def _apply_situ(up: Tensor, gate: Tensor) -> Tensor:
    if gate.dtype == torch.float32:  # tanh(x) = 2 sigmoid(2x) - 1 is three times as fast on a CPU, but cancels in bf16
        product, factor = ((gate * (2 / GATE_CAP)).sigmoid_() - 0.5) * gate.sigmoid(), 2 * GATE_CAP * UP_CAP
    else:
        product, factor = (gate / GATE_CAP).tanh_() * gate.sigmoid(), GATE_CAP * UP_CAP
    return torch.addcmul(up.new_zeros(()), product, (up / UP_CAP).tanh_(), value=factor)  # two products in one kernel
