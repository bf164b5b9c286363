"""The MOSS-Image diffusion transformer. Attribute names are the released checkpoint's keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from einops import rearrange
from torch import Tensor, nn

from .config import LATENT_CHANNELS, DiTConfig
from .kernels import BlockInputs, Kernels, KeysAndValues
from .rope import Tokens, compute_rotations, create_image_tokens, create_text_tokens

TEXT_ADAPTER_DEPTH = 2
TIME_FREQUENCY_COUNT = 128
PLAIN_KERNELS = Kernels()


@dataclass(frozen=True)
class LayerFactory:
    """Creates the layers that hold weights, from `torch.nn` or ComfyUI's replacement for it."""

    operations: Any = nn
    dtype: torch.dtype | None = None
    device: torch.device | str | None = None

    def create_linear(self, in_features: int, out_features: int, bias: bool = True) -> nn.Module:
        return self.operations.Linear(in_features, out_features, bias=bias, dtype=self.dtype, device=self.device)

    def create_norm(self, width: int) -> nn.Module:
        return self.operations.RMSNorm(width, eps=1e-6, dtype=self.dtype, device=self.device)


class Context(NamedTuple):
    """The inputs that do not depend on the latent's values or on sigma, so one image computes them once."""

    text: Tensor  # the text adapter's output
    rotations: Tensor  # of the whole sequence: image, text, then `appended`
    bias: Tensor | None = None  # added to the attention logits of every key
    references: Sequence[KeysAndValues] = ()  # for each block, from `compute_reference_keys`
    appended: Tensor | None = None  # reference tokens that join the sequence instead
    is_appended_clean: bool = False  # whether those are at sigma 0 rather than at the image's


class MossDiT(nn.Module):
    def __init__(self, config: DiTConfig, factory: LayerFactory) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.video_embedder = factory.create_linear(LATENT_CHANNELS, width)
        self.text_embedder = TextAdapter(config, factory)
        self.time_embedding = nn.Sequential(
            factory.create_linear(2 * TIME_FREQUENCY_COUNT, width), nn.SiLU(), factory.create_linear(width, width)
        )
        self.shared_block_modulation = factory.create_linear(width, 6 * width)
        self.layers = nn.ModuleList(Block(config, factory) for _ in range(config.depth))
        self.video_head_modulation = factory.create_linear(width, 2 * width)
        self.final_norm_video = factory.create_norm(width)
        self.final_linear_video = factory.create_linear(width, LATENT_CHANNELS, bias=False)

    def predict_velocity(self, latent: Tensor, sigma: Tensor, text: Tensor, kernels: Kernels = PLAIN_KERNELS) -> Tensor:
        """Noise minus the clean latent. latent: [batch, 128, h, w]; sigma: [batch]; text: [batch, tokens, text_width].

        The image is positioned where the text ends on the t axis, so text is never padded.
        """
        image = create_image_tokens(latent, t=text.shape[1])
        context = self.create_context(image.positions, create_text_tokens(text), kernels)
        velocity = self.predict_tokens(image.values, self.embed_time(sigma, latent.dtype), context, kernels)
        return rearrange(velocity, "b (h w) c -> b c h w", h=latent.shape[2])

    def create_context(
        self, image_positions: Tensor, text: Tokens, kernels: Kernels, text_bias: Tensor | None = None
    ) -> Context:
        rotations = compute_rotations(torch.cat((image_positions, text.positions), dim=1), self.config.head_width)
        text_inputs = BlockInputs(rotations[:, image_positions.shape[1] :], kernels)
        if text_bias is not None:
            text_inputs = text_inputs._replace(bias=widen_fp16(text_bias))
        return Context(self.text_embedder(text.values, text_inputs), rotations)

    def embed_time(self, sigma: Tensor, dtype: torch.dtype) -> Tensor:
        """[batch] -> [batch, 1, width]."""
        return self.time_embedding(compute_time_features(sigma).to(dtype))

    def predict_tokens(self, image: Tensor, time: Tensor, context: Context, kernels: Kernels) -> Tensor:
        """Return the velocity of each token of `image`, which is [batch, tokens, 128]."""
        modulation = self.shared_block_modulation(time)
        stream = torch.cat((widen_fp16(self.video_embedder(image)), context.text), dim=1)
        if context.appended is not None:
            appended = widen_fp16(self.video_embedder(repeat_batch(context.appended, len(stream))))
            if context.is_appended_clean:  # the modulation then has one row for each token
                clean = self._compute_clean_modulation(image).expand(len(stream), appended.shape[1], -1)
                modulation = torch.cat((modulation.expand(-1, stream.shape[1], -1), clean), dim=1)
            stream = torch.cat((stream, appended), dim=1)

        inputs = BlockInputs(context.rotations, kernels, modulation.chunk(6, dim=-1), context.bias)
        for index, block in enumerate(kernels.iterate_blocks(self.layers, stream)):
            if context.references:
                inputs = inputs._replace(references=context.references[index])
            if index == len(self.layers) - 1:  # the head reads only the image tokens
                inputs = inputs._replace(output_length=image.shape[1])
            stream = kernels.run_block(index, block, stream, inputs)

        shift, scale = self.video_head_modulation(time).chunk(2, dim=-1)
        return self.final_linear_video(
            kernels.apply_modulation(self.final_norm_video, stream[:, : image.shape[1]], shift, scale)
        )

    def compute_reference_keys(self, tokens: Tokens, kernels: Kernels) -> list[KeysAndValues]:
        """Return each block's keys and values for reference tokens that attend only to each other, at sigma 0."""
        recorded: list[KeysAndValues] = []
        modulation = self._compute_clean_modulation(tokens.values).chunk(6, dim=-1)
        rotations = compute_rotations(tokens.positions, self.config.head_width)
        stream = widen_fp16(self.video_embedder(tokens.values))
        for block in kernels.iterate_blocks(self.layers, stream):
            stream = block(stream, BlockInputs(rotations, kernels, modulation, recorded=recorded))
        return recorded

    def _compute_clean_modulation(self, like: Tensor) -> Tensor:
        return self.shared_block_modulation(self.embed_time(torch.zeros(1, device=like.device), like.dtype))


class AttentionBlock(nn.Module):
    """What the joint blocks and the text adapter's blocks have in common."""

    def __init__(self, config: DiTConfig, factory: LayerFactory) -> None:
        super().__init__()
        self.head_width = config.head_width
        self.norm1, self.norm2 = factory.create_norm(config.width), factory.create_norm(config.width)
        self.q_norm, self.k_norm = factory.create_norm(config.head_width), factory.create_norm(config.head_width)

    def compute_attention(self, qkv: Sequence[Tensor], inputs: BlockInputs) -> Tensor:
        q, k, v = (x.unflatten(-1, (-1, self.head_width)) for x in qkv)
        q, k = inputs.kernels.apply_rope(self, q, k, inputs.rotations)
        if inputs.recorded is not None:
            inputs.recorded.append((k.contiguous(), v.contiguous()))  # a view would keep all of a fused qkv alive
        if inputs.references:
            k = torch.cat((k, repeat_batch(inputs.references[0], len(q))), dim=1)
            v = torch.cat((v, repeat_batch(inputs.references[1], len(q))), dim=1)
        q = q[:, : inputs.output_length]
        return inputs.kernels.compute_attention(
            self, q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), inputs.bias
        )


class Block(AttentionBlock):
    """Attention over [image, text], then the FFN, both modulated by time."""

    def __init__(self, config: DiTConfig, factory: LayerFactory) -> None:
        super().__init__(config, factory)
        width, ffn_width = config.width, config.ffn_width
        shapes = {"qkv": (width, 3 * width)} if config.fused_qkv else dict.fromkeys("qkv", (width, width))
        shapes |= {"o": (width, width), "ffn_up_gate": (width, 2 * ffn_width), "ffn_down": (ffn_width, width)}
        self.proj = nn.ModuleDict({name: factory.create_linear(*shape, bias=False) for name, shape in shapes.items()})

    def forward(self, stream: Tensor, inputs: BlockInputs) -> Tensor:
        kernels, (shift, scale, *later_modulation) = inputs.kernels, inputs.modulation
        x = self.compute_attention(self.project_qkv(kernels.apply_modulation(self.norm1, stream, shift, scale)), inputs)
        if inputs.output_length:
            stream, *later_modulation = (x[:, : inputs.output_length] for x in (stream, *later_modulation))
        gate, ffn_shift, ffn_scale, ffn_gate = later_modulation
        stream = kernels.add_projection(stream, gate, self.proj["o"], x)

        x = self.proj["ffn_up_gate"](kernels.apply_modulation(self.norm2, stream, ffn_shift, ffn_scale))
        return kernels.add_situ_projection(stream, ffn_gate, self.proj["ffn_down"], x)

    def project_qkv(self, x: Tensor) -> Sequence[Tensor]:
        return self.proj["qkv"](x).chunk(3, dim=-1) if "qkv" in self.proj else [self.proj[name](x) for name in "qkv"]


class TextAdapter(nn.Module):
    """Projects the text encoder's output to the DiT's width. It depends on neither the image nor the time."""

    def __init__(self, config: DiTConfig, factory: LayerFactory) -> None:
        super().__init__()
        self.proj = factory.create_linear(config.text_width, config.width)
        self.blocks = nn.ModuleList(TextBlock(config, factory) for _ in range(TEXT_ADAPTER_DEPTH))

    def forward(self, text: Tensor, inputs: BlockInputs) -> Tensor:
        stream = self.proj(widen_fp16(text))
        for block in inputs.kernels.iterate_blocks(self.blocks, stream):
            stream = block(stream, inputs)
        return stream


class TextBlock(AttentionBlock):
    def __init__(self, config: DiTConfig, factory: LayerFactory) -> None:
        super().__init__(config, factory)
        width, ffn_width = config.width, config.ffn_width
        self.qkv, self.proj = factory.create_linear(width, 3 * width), factory.create_linear(width, width)
        self.ffn_up, self.ffn_gate = factory.create_linear(width, ffn_width), factory.create_linear(width, ffn_width)
        self.ffn_down = factory.create_linear(ffn_width, width)

    def forward(self, stream: Tensor, inputs: BlockInputs) -> Tensor:
        stream = stream + self.proj(self.compute_attention(self.qkv(self.norm1(stream)).chunk(3, dim=-1), inputs))
        x = self.norm2(stream)
        return stream + self.ffn_down(inputs.kernels.apply_situ(self.ffn_up(x), self.ffn_gate(x)))


def compute_time_features(sigma: Tensor) -> Tensor:
    """[batch] -> [batch, 1, 256]. The phases are float64, on the CPU for a GPU that lacks that type."""
    device = torch.device("cpu") if sigma.device.type in ("mps", "xpu", "privateuseone") else sigma.device
    exponents = torch.arange(TIME_FREQUENCY_COUNT, dtype=torch.float64, device=device) / -TIME_FREQUENCY_COUNT
    phases = (1000 * sigma).to(device).double()[:, None, None] * 10000**exponents
    return torch.cat((phases.cos(), phases.sin()), dim=-1).float().to(sigma.device)


def widen_fp16(x: Tensor) -> Tensor:
    """The residual stream exceeds fp16's range, so it is carried in fp32 there."""
    return x.float() if x.dtype == torch.float16 else x


def repeat_batch(x: Tensor, batch_size: int) -> Tensor:
    return x if len(x) == batch_size else torch.cat([x] * (batch_size // len(x)))
