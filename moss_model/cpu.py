"""The same arithmetic in slices that fit a CPU's cache."""

from collections.abc import Callable
from itertools import repeat

import torch
from torch import Tensor

SLICE_VALUES = 2**18
QUERY_ROWS = 256


def _should_slice(x: Tensor) -> bool:
    return x.numel() > 4 * SLICE_VALUES and x.device.type == "cpu" and not torch.compiler.is_compiling()


def apply_tokenwise(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Return `function(*tensors)`, for a function that treats each token alone. Tokens are axis 1."""
    first = tensors[0]
    if not _should_slice(first) or first.shape[1] == 1:
        return function(*tensors)
    token_count = max(SLICE_VALUES * first.shape[1] // first.numel(), 1)
    slices = (tensor.split(token_count, dim=1) if tensor.shape[1] > 1 else repeat(tensor) for tensor in tensors)
    return torch.cat([function(*arguments) for arguments in zip(*slices, strict=False)], dim=1)


def should_use_bf16_attention(q: Tensor) -> bool:
    return q.dtype == torch.bfloat16 and not q.requires_grad and _should_slice(q)


def compute_bf16_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Attention as plain bf16 products, which a CPU with bf16 computes twice as fast as torch's fused kernel."""
    output, scale = q.new_empty(q.shape), q.shape[-1] ** -0.5
    for queries, keys, values, results in zip(*(x.flatten(0, 1) for x in (q, k, v, output)), strict=True):
        keys, values = keys.T.contiguous(), values.contiguous()
        for rows, result in zip(queries.split(QUERY_ROWS), results.split(QUERY_ROWS), strict=True):
            # bf16 is too coarse for large logits. Subtracting each row's maximum inside a second product, before
            # rounding, leaves the significant logits near zero, where bf16 is precise enough.
            row_max = (rows @ keys).amax(dim=-1, keepdim=True)
            logits = torch.addmm(row_max * -scale, rows, keys, alpha=scale)
            torch.mm(logits.softmax(dim=-1), values, out=result)
    return output
