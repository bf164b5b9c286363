"""Small random models of independent implementations: DiffSynth's DiT, VAE and pipeline, and transformers' Qwen3.5."""

import copy
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from diffsynth.models.flux2_vae import Flux2VAE
from diffsynth.models.moss_image_dit import MOSSImageDiT, rotate, situ
from diffsynth.pipelines.moss_image import MOSSImagePipeline
from torch.nn.functional import scaled_dot_product_attention
from transformers import Qwen3_5TextConfig, Qwen3_5TextModel

from tools.bench.systems import VAE_DECODER, load_transformers_tokenizer
from tools.pack import ROOT

WIDTH, TEXT_WIDTH, DEPTH, AUTO_SKIPPED = 256, 32, 4, 2
PROMPT = '{"summary":{"caption":"A poster."},"items":[{"label":"text","text":"Café 春节","bbox":[-20,-40,9,40]}]}'
NEGATIVE = "blurry"


def find_shared_data(name) -> Path:
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not beside this checkout")
    return path


def create_random_model(create_model):
    """Norm weights get noise, since their constant initial values would hide errors."""
    torch.manual_seed(1)
    model = create_model().eval().requires_grad_(False)
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight += 0.2 * torch.randn_like(weight)
    return model


@cache
def create_dit():
    return create_random_model(lambda: MOSSImageDiT(WIDTH, 512, 4, DEPTH, TEXT_WIDTH))


def create_dit_from_weights(weights):
    model = copy.deepcopy(create_dit())
    model.load_state_dict({key: value.float() for key, value in weights.items()})
    return model


@cache
def create_encoder():
    config = Qwen3_5TextConfig(
        hidden_size=TEXT_WIDTH, intermediate_size=64, num_hidden_layers=8, initializer_range=0.2,
        num_attention_heads=4, num_key_value_heads=2, head_dim=32,
        linear_num_key_heads=2, linear_num_value_heads=4, linear_key_head_dim=32, linear_value_head_dim=32,
        rope_parameters={"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25},
    )  # fmt: skip
    model = create_random_model(lambda: Qwen3_5TextModel(config))
    for name, weight in model.named_parameters():
        if "conv1d" in name:  # scales the queries like a trained model's, so the libraries' epsilons are negligible
            weight *= 5
    return model


@cache
def create_vae():
    model = create_random_model(lambda: Flux2VAE(**VAE_DECODER))
    model.bn.running_mean.normal_(0, 0.3)
    model.bn.running_var.uniform_(0.5, 2)
    return model


load_tokenizer = cache(load_transformers_tokenizer)


def tokenize_prompt(text):
    messages = [{"role": "user", "content": text}]
    chat = load_tokenizer().apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True, enable_thinking=True
    )
    return load_tokenizer()(chat)["input_ids"]


def compute_hidden_states(text, model=None):
    return (model or create_encoder())(torch.tensor([tokenize_prompt(text)]), use_cache=False).last_hidden_state


def sample_latent(
    model=None, prompt=PROMPT, negative=NEGATIVE, skip=(AUTO_SKIPPED,), steps=4, cfg=3.0, seed=0, shift=5.0
):
    """Return the latent that DiffSynth's pipeline samples for a 96 x 64 image."""
    pipeline = MOSSImagePipeline("cpu", torch.float32)
    pipeline.dit, pipeline.tokenizer = model or create_dit(), load_tokenizer()
    pipeline.text_encoder = lambda **inputs: create_encoder()(**inputs).last_hidden_state
    pipeline.vae = type("Undecoded", (), {"decode": staticmethod(lambda latent: latent)})
    pipeline.vae_output_to_image = lambda latent: latent
    settings = {"uncond_skip_layers": skip, "num_inference_steps": steps, "sigma_shift": shift, "seed": seed}
    return pipeline(prompt, negative, cfg, width=96, height=64, progress_bar_cmd=iter, **settings)


def run_euler(sigmas, velocity, start=None):
    """A plain sampling loop over `velocity(latent, sigma)`, for settings that DiffSynth's pipeline lacks."""
    latent = create_noise() if start is None else start
    for sigma, next_sigma in pairwise(sigmas):
        latent = latent + (next_sigma - sigma) * velocity(latent, sigma)
    return latent


def create_noise(seed=0, batch=1):
    return torch.randn(batch, 128, 4, 6, generator=torch.Generator().manual_seed(seed))


def predict_velocity(latent, sigma, text=PROMPT, skip=(), model=None):
    return (model or create_dit())(
        latent, 1000 * sigma, _get_cached_states(text).expand(len(latent), -1, -1), skip_layers=skip
    )


def predict_guided_velocity(latent, sigma, skip=(), negative=NEGATIVE):
    return torch.lerp(predict_velocity(latent, sigma, negative, skip), predict_velocity(latent, sigma), 3.0)


_get_cached_states = cache(compute_hidden_states)


def predict_edit_velocity(latent, sigma, references, method, text=PROMPT, skip=(), model=None):
    """Run DiffSynth's layers on one masked sequence [image, text, references], without caching.

    An isolated reference goes through every block even when the image skips one.
    """
    model, states = model or create_dit(), _get_cached_states(text) if isinstance(text, str) else text
    length, non_reference_count = states.shape[1], latent[0, 0].numel() + states.shape[1]

    def create_grid_positions(image_latent, r, t):
        rows, columns = image_latent.shape[2:]
        return [(r, t, h - (rows - 1) / 2, w - (columns - 1) / 2) for h in range(rows) for w in range(columns)]

    positions = create_grid_positions(latent, 0, length) + [(0, index, 0, 0) for index in range(length)]
    for index, reference in enumerate(references):
        positions += create_grid_positions(reference, index + 1, 0 if method.endswith("text_start") else length)
    angles = (torch.tensor(positions)[..., None] * model.rope.bands).flatten(1)
    rope = torch.cat((angles.sin(), angles.cos()), -1)[None]
    is_reference = torch.arange(len(positions)) >= non_reference_count
    isolated = method.endswith(("isolated", "text_start"))
    allowed = ~is_reference[:, None] | is_reference if isolated else None
    phases = (1000 * sigma * ~(is_reference & (method != "index"))).double()[:, None] * 10000 ** (
        -torch.arange(128.0).double() / 128
    )
    time = model.time_embedding(torch.cat((phases.cos(), phases.sin()), -1).float())
    shift, scale, gate, ffn_shift, ffn_scale, ffn_gate = model.shared_block_modulation(time).chunk(6, -1)

    embedded = [model.video_embedder(image_latent.flatten(2).mT) for image_latent in (latent, *references)]
    x = torch.cat(
        (
            embedded[0],
            model.text_embedder(states, rope[:, non_reference_count - length : non_reference_count]),
            *embedded[1:],
        ),
        1,
    )
    for index, block in enumerate(model.layers):
        q, k, v = (block.proj[n](block.norm1(x) * (1 + scale) + shift).unflatten(-1, (block.heads, -1)) for n in "qkv")
        qkv = (part.transpose(1, 2) for part in (rotate(block.q_norm(q), rope), rotate(block.k_norm(k), rope), v))
        y = x + gate * block.proj["o"](scaled_dot_product_attention(*qkv, allowed).transpose(1, 2).flatten(2))
        y = y + ffn_gate * block.proj["ffn_down"](
            situ(*block.proj["ffn_up_gate"](block.norm2(y) * (1 + ffn_scale) + ffn_shift).chunk(2, -1))
        )
        x = y.where((is_reference & isolated)[:, None], x) if index in skip else y
    shift, scale = model.video_head_modulation(time[0]).chunk(2)
    return model.final_linear_video(
        model.final_norm_video(x[:, : non_reference_count - length]) * (1 + scale) + shift
    ).mT.reshape(latent.shape)
