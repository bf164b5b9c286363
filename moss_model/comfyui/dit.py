"""The DiT with ComfyUI's calling convention, and the options that its stock nodes set for the built-in MOSS-Image."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from comfy.ldm.modules import attention
from comfy.patcher_extension import WrapperExecutor, WrappersMP, get_all_wrappers
from einops import rearrange
from torch import Tensor
from torch.nn.functional import pad

from ..config import DiTConfig
from ..dit import Context, LayerFactory, MossDiT
from ..kernels import KeysAndValues
from ..references import Method
from ..rope import THETA, Tokens, compute_rotations, create_image_tokens, create_text_tokens
from . import compat
from .kernels import BlockPatch, ComfyKernels, Options, select_kernels


class ReferenceInputs(NamedTuple):
    method: Method
    tokens: Tokens
    shapes: list[tuple[int, int]]  # the rows and columns of each latent
    keys: Sequence[KeysAndValues]  # empty unless method.isolated


class SamplingCache:
    """Lasts for one call of a sampler. It is not a dict, because ComfyUI copies every dict in a model's options."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, tuple[tuple[Any, ...], Any]] = {}

    def get_or_compute[Value](self, slot: Hashable, sources: tuple[Any, ...], compute: Callable[[], Value]) -> Value:
        """Return the value in `slot` if it was computed from the same `sources`, or else compute and replace it.

        Tensors are compared by identity, because comparing their values would wait for the device.
        """
        if slot not in self.entries or not all(map(_is_same, self.entries[slot][0], sources)):
            self.entries[slot] = sources, compute()
        return self.entries[slot][1]


def _is_same(stored: Any, source: Any) -> bool:
    return stored is source or (isinstance(stored, dict) and stored == source)


class ComfyDiT(MossDiT):
    def __init__(self, sizes: DiTConfig, dtype: torch.dtype, device: Any, operations: Any) -> None:
        super().__init__(sizes, LayerFactory(operations, dtype, device))
        self.dtype = dtype
        for block in (*self.layers, *self.text_embedder.blocks) if compat.HAS_ATTENTION_HINTS else ():
            block.comfy_attention = attention.ComfyAttention()

    def forward(self, x: Tensor, sigma: Tensor, context: Tensor, transformer_options: Options, **kwargs: Any) -> Tensor:
        wrappers = get_all_wrappers(WrappersMP.DIFFUSION_MODEL, transformer_options)
        executor = WrapperExecutor.new_class_executor(self._forward, self, wrappers)
        # EasyCache adds to its input in place, and in fp32 that input is the sampler's own latent.
        return executor.execute(x.clone() if wrappers else x, sigma, context, transformer_options, **kwargs)

    def _forward(
        self,
        x: Tensor,
        sigma: Tensor,
        text: Tensor,
        transformer_options: Options,
        *,
        block_patches: dict[int, BlockPatch],
        references: ReferenceInputs | None,
        cache: SamplingCache | None,
        context_attention_bias: Tensor | None = None,
        **_: Any,
    ) -> Tensor:
        kernels_class, options = select_kernels(x), dict(transformer_options)
        text_kernels = kernels_class(options)

        def create_context() -> Context:
            return self._create_context(x, text, context_attention_bias, references, text_kernels)

        # An attention patch may treat each step differently, and it applies to the text adapter too.
        if cache is None or text_kernels.has_attention_patch or torch.compiler.is_compiling():
            context = create_context()
        else:
            slot = "context", x.device, x.shape, text.shape, *options.get("cond_or_uncond", ())
            sources = text, context_attention_bias, references, options.get("rope_options")
            context = cache.get_or_compute(slot, sources, create_context)

        options |= {"total_blocks": len(self.layers), "block_type": "single"}
        if options.get("seamless_tiling"):
            options["torus"] = [_create_torus_layout(x, context, references, options)]
        time = self.embed_time(sigma, x.dtype)
        velocity = self.predict_tokens(x.flatten(2).mT, time, context, kernels_class(options, block_patches, time))
        return rearrange(velocity, "b (h w) c -> b c h w", h=x.shape[2])

    def _create_context(
        self, x: Tensor, text: Tensor, bias: Tensor | None, references: ReferenceInputs | None, kernels: ComfyKernels
    ) -> Context:
        text_length, head_width = text.shape[1], self.config.head_width
        text_start = references.method.get_text_start(text_length) if references else 0
        positions = create_image_tokens(x, t=text_start + text_length).positions
        text_bias = None if bias is None else bias[:, None, None]
        context = self.create_context(positions, create_text_tokens(text, text_start), kernels, text_bias)
        if rope_options := kernels.options.get("rope_options"):
            context.rotations[:, : positions.shape[1]] = _compute_scaled_rotations(positions, head_width, rope_options)
        if text_bias is not None:  # the image's keys and the references' have no bias
            reference_length = references.tokens.values.shape[1] if references else 0
            context = context._replace(bias=pad(text_bias, (positions.shape[1], reference_length)))
        if references is None or references.method.isolated:
            return context._replace(references=references.keys if references else ())
        return context._replace(
            rotations=torch.cat((context.rotations, compute_rotations(references.tokens.positions, head_width)), dim=1),
            appended=references.tokens.values,
            is_appended_clean=references.method.timestep_zero,
        )


def _compute_scaled_rotations(positions: Tensor, head_width: int, rope_options: dict[str, float]) -> Tensor:
    """The ScaleROPE node: a scale changes the axis's theta as in NTK-aware scaling, and 0 collapses the axis."""
    positions, thetas, axis_width = positions.clone(), [THETA, THETA], head_width // 4
    positions[..., 1] += rope_options.get("shift_t", 0.0)
    for axis, name in enumerate("yx", start=2):
        scale = rope_options.get(f"scale_{name}", 1.0)
        positions[..., axis] = positions[..., axis] * bool(scale) + rope_options.get(f"shift_{name}", 0.0)
        thetas.append(THETA * (scale or 1.0) ** (axis_width / (2 - axis_width)))
    return compute_rotations(positions, head_width, tuple(thetas))


def _create_torus_layout(x: Tensor, context: Context, references: ReferenceInputs | None, options: Options) -> Any:
    """The SeamlessTiling node: ComfyUI's attention wraps the image, and references of its size, around the edges."""
    from comfy.ldm.modules import torus  # it exists wherever that node does

    size = x.shape[2], x.shape[3]
    text_start = size[0] * size[1]
    text_end = text_start + context.text.shape[1]
    is_scaled = any(options.get("rope_options", {}).get(name, 1.0) != 1 for name in ("scale_y", "scale_x"))
    grids = [(0, 1)]
    if references and not references.method.isolated and not is_scaled:
        grids += torus.torus_refs(text_end, references.shapes, size)
    key_count = text_end + (references.tokens.values.shape[1] if references else 0)
    rotations = context.rotations[0, :text_start, 0]
    return torus.torus_layout(
        key_count, grids, [(text_start, text_end)], (1, *size), options["seamless_tiling"], rotations, split_half=True
    )
