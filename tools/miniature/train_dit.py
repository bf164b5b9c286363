"""Trains the DiT by flow matching.

Each example is reduced to a random sample of its tokens, and attention weights each by the number of tokens that it
represents. Canvases and prompts of every size therefore share a batch and cost the same.
"""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from comfyui_moss_press.moss_model.config import PIXELS_PER_TOKEN, DiTConfig
from comfyui_moss_press.moss_model.dit import LayerFactory, MossDiT
from comfyui_moss_press.moss_model.guidance import parse_layers
from comfyui_moss_press.moss_model.kernels import BlockInputs, Kernels
from comfyui_moss_press.moss_model.rope import Tokens, compute_frequencies, create_image_tokens
from comfyui_moss_press.moss_model.solver import shift_sigmas

from . import target_states
from .fit import HAS_FAST_BF16, fit_model
from .latent import encode_latent
from .scenes import Shape, generate_edit, generate_scene, recolor_shape, render_scene

CONFIG = DiTConfig(width=192, head_width=64, ffn_width=384, depth=6, text_width=target_states.WIDTH)
(SKIPPED_BLOCK,) = parse_layers("auto", CONFIG.depth)
PROBED_BLOCK, PROBE_WEIGHT, PROBE_FROM_STEP = 2, 0.5, 4300
GEOMETRY_WIDTH = 8
MAX_SHAPE_DISTANCE = 1.5  # tokens
TEXT_TOKEN_COUNT = 14
EMPTY_PROMPT_LENGTH = 10
# (example count, image tokens per example, whether it has a reference), used in rotation.
BATCHES = [(32, 64, False)] * 3 + [(16, 64, True)] + [(32, 64, False)] * 3 + [(8, 256, False)]


class Example(NamedTuple):
    clean: Tensor
    reference: Tensor
    image_positions: Tensor
    reference_positions: Tensor
    image_weights: Tensor  # the number of tokens that each represents; 0 for padding
    text: Tensor
    text_positions: Tensor
    text_weights: Tensor
    sigma: Tensor
    skips: Tensor
    geometry: Tensor


def compute_token_geometry(positions: Tensor, shapes: Sequence[Shape]) -> Tensor:
    """Return [tokens, 8]: the row and column and then, for the nearest shape, the signed distances to the box's four
    edges and to its ellipse, and whether the shape is an ellipse. The last six are NaN beyond MAX_SHAPE_DISTANCE."""
    coordinates = positions[:, 2:]
    geometry = torch.full((len(coordinates), GEOMETRY_WIDTH), torch.nan)
    geometry[:, :2] = coordinates / 4
    if not shapes:
        return geometry
    boxes = torch.tensor([shape.box for shape in shapes]) / PIXELS_PER_TOKEN
    inside = torch.cat(
        (coordinates[:, None] - boxes[:, :2], boxes[:, 2:] - coordinates[:, None]), dim=-1
    )  # [tokens, shapes, 4]
    # Of several boxes that contain a token, the last is in front.
    closeness, nearest = (inside.amin(-1).clamp(max=0) + 1e-3 * torch.arange(len(shapes))).max(1)
    edges = inside[torch.arange(len(coordinates)), nearest]
    radii, offset = (edges[:, :2] + edges[:, 2:]) / 2, (edges[:, :2] - edges[:, 2:]) / 2
    in_ellipse = (1 - (offset / radii).norm(dim=1)) * radii.amin(1)
    is_ellipse = torch.tensor([shape.form == "ellipse" for shape in shapes])[nearest]
    features = torch.column_stack((2 * (edges / 2).tanh(), 2 * (in_ellipse / 2).tanh(), is_ellipse))
    geometry[:, 2:] = features.where(closeness[:, None] > -MAX_SHAPE_DISTANCE, torch.nan)
    return geometry


def generate_example(rng: Random, token_count: int, is_editing: bool) -> Example:
    if is_editing:
        before, shape, color = generate_edit(rng)
        scene, length, states_by_index = (
            recolor_shape(before, shape, color),
            16,
            {9: target_states.encode_edit(shape, color)},
        )
    else:
        scene = before = generate_scene(rng, rng.randint(1, 4) if rng.random() < 0.8 else rng.randint(5, 12))
        states = [target_states.encode_background(scene.background), *map(target_states.encode_item, scene.shapes)]
        max_gap = 45 if rng.random() < 0.6 else 120
        indices = np.cumsum([rng.randint(12, max_gap), *(rng.randint(24, max_gap) for _ in scene.shapes)]).tolist()
        length, states_by_index = indices[-1] + 26, dict(zip(indices, states, strict=True))
    is_unconditional = rng.random() < 0.12
    if is_unconditional:
        length, states_by_index = EMPTY_PROMPT_LENGTH if rng.random() < 0.8 else rng.randint(11, 60), {}

    blank_indices = [rng.randrange(length) for _ in range(TEXT_TOKEN_COUNT - len(states_by_index))]
    text = torch.from_numpy(np.stack([*states_by_index.values(), *[target_states.encode_blank()] * len(blank_indices)]))
    text_positions = torch.zeros(TEXT_TOKEN_COUNT, 4)
    text_positions[:, 1] = torch.tensor([*states_by_index, *blank_indices])
    text_weights = torch.tensor(
        [1.0] * len(states_by_index) + [(length - len(states_by_index)) / len(blank_indices)] * len(blank_indices)
    )

    clean = create_image_tokens(encode_latent(render_scene(scene, rng)), t=length)
    reference = (
        create_image_tokens(encode_latent(render_scene(before, rng)), t=rng.choice((0, length)), r=1)
        if is_editing
        else clean
    )
    total = clean.values.shape[1]
    kept = torch.randperm(total).repeat(-(-token_count // total))[:token_count]
    image_weights = (torch.arange(token_count) < total) * max(total / token_count, 1.0)

    # These images are so simple that their layout is determined above sigma 0.95.
    sigma = shift_sigmas(torch.rand(()), rng.choice((3, 30)))
    # The sampler skips a block. With only six blocks, the model must be trained for that.
    skips = torch.tensor(rng.random() < (0.5 if is_unconditional else 0.03))
    image = clean.values, reference.values, clean.positions, reference.positions
    clean_kept, reference_kept, positions, reference_positions = (part[0, kept] for part in image)
    text = text + 0.03 * torch.randn_like(text)  # the encoder is not exact
    return Example(
        clean_kept, reference_kept, positions, reference_positions, image_weights,
        text, text_positions, text_weights, sigma, skips,
        compute_token_geometry(positions, () if is_unconditional or is_editing else scene.shapes),
    )  # fmt: skip


def compute_attention_biases(batch: Example, is_editing: bool) -> dict[int, Tensor]:
    """Log weights [batch, 1, queries, keys], by the number of keys: text alone, references alone, and everything."""
    images, texts = batch.image_weights.shape[1], batch.text_weights.shape[1]
    # A query token is always in the sample, so as a key it has a weight of 1.
    image = batch.image_weights.log()[:, None].repeat(1, images + texts, 1)
    image.diagonal(dim1=1, dim2=2).zero_()
    text = batch.text_weights.log()[:, None].expand(-1, images + texts, -1)
    joint = torch.cat((image, text, image) if is_editing else (image, text), dim=2)
    return {bias.shape[2]: bias[:, None].contiguous() for bias in (text[:, :texts], image[:, :images], joint)}


class TrainingKernels(Kernels):
    """Weights the sampled tokens, skips a block for some examples, and records each block's output for the probe."""

    def __init__(self, batch: Example, is_editing: bool) -> None:
        self.biases, self.skips = compute_attention_biases(batch, is_editing), batch.skips[:, None, None]
        self.streams: list[Tensor] = []

    def compute_attention(self, block: nn.Module, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
        return super().compute_attention(block, q, k, v, self.biases[k.shape[2]][:, :, : q.shape[2]])

    def run_block(self, index: int, block: nn.Module, stream: Tensor, inputs: BlockInputs) -> Tensor:
        self.streams.append(output := block(stream, inputs))
        return torch.where(self.skips, stream, output) if index == SKIPPED_BLOCK else output


def compute_losses(model: "ProbedDiT", batch: Example, noise: Tensor, is_editing: bool) -> tuple[Tensor, Tensor]:
    """Return the flow-matching loss and the probe's loss."""
    dit, kernels = model.dit, TrainingKernels(batch, is_editing)
    noisy = batch.clean.lerp(noise, batch.sigma[:, None, None])
    with torch.autocast("cpu", torch.bfloat16, enabled=HAS_FAST_BF16):
        context = dit.create_context(batch.image_positions, Tokens(batch.text, batch.text_positions), kernels)
        if is_editing:
            reference = Tokens(batch.reference, batch.reference_positions)
            context = context._replace(references=dit.compute_reference_keys(reference, kernels))
        velocity = dit.predict_tokens(noisy, dit.embed_time(batch.sigma, noisy.dtype), context, kernels)
    is_unpadded = batch.image_weights > 0
    flow = (
        mse_loss(velocity.float(), noise - batch.clean, reduction="none").mean(-1) * is_unpadded
    ).sum() / is_unpadded.sum()
    probed = model.probe(kernels.streams[PROBED_BLOCK][:, : is_unpadded.shape[1]].float())
    is_known = ~batch.geometry.isnan()
    return flow, ((probed - batch.geometry.nan_to_num()).abs() * is_known).sum() / is_known.sum()


class ProbedDiT(nn.Module):
    """The DiT, and a linear probe that predicts each token's geometry. Its auxiliary loss sharpens the shapes."""

    def __init__(self) -> None:
        super().__init__()
        self.dit = create_model()
        self.probe = nn.Linear(CONFIG.width, GEOMETRY_WIDTH)


@torch.no_grad()
def create_model() -> MossDiT:
    torch.manual_seed(0)
    model = MossDiT(CONFIG, LayerFactory())
    weights = dict(model.named_parameters())
    # Most of a velocity is the noise itself, so the model starts out passing its input through.
    nn.init.orthogonal_(weights["video_embedder.weight"])
    weights["final_linear_video.weight"].copy_(weights["video_embedder.weight"].T)
    for name, weight in weights.items():
        if "modulation" in name or name.endswith(("proj.o.weight", "ffn_down.weight")):
            weight.mul_(0.05)
        if name.endswith(("q_norm.weight", "k_norm.weight")):
            weight.fill_(1.5)
    weights["shared_block_modulation.bias"].view(2, 3, -1)[:, 2] = 1  # the gates
    return model


def train_model(steps: int, state_file: Path, use_compiler: bool = False) -> tuple[dict[str, Tensor], list[float]]:
    model = ProbedDiT()
    compute_batch_losses = torch.compile(compute_losses, dynamic=False) if use_compiler else compute_losses

    def compute_loss(step: int, rng: Random) -> Tensor:
        size, token_count, is_editing = BATCHES[step % len(BATCHES)]
        examples = [generate_example(rng, token_count, is_editing) for _ in range(size)]
        batch = Example(*map(torch.stack, zip(*examples, strict=True)))
        flow, probe = compute_batch_losses(model, batch, torch.randn_like(batch.clean), is_editing)
        return flow + PROBE_WEIGHT * (step >= PROBE_FROM_STEP) * probe

    losses = fit_model(model, compute_loss, steps, 2e-3, state_file)
    return model.dit.state_dict() | {"rope.bands": compute_frequencies(CONFIG.head_width)}, losses
