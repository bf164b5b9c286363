from pathlib import Path
from random import Random

import pytest
import torch
from diffsynth.models.moss_image_dit import MOSSImageDiT

from comfyui_moss_press.moss_model.checkpoint import extract_dit_weights, is_attention_hint
from comfyui_moss_press.moss_model.config import DiTConfig
from comfyui_moss_press.moss_model.dit import LayerFactory, MossDiT
from comfyui_moss_press.moss_model.rope import compute_frequencies
from support import oracles
from support.checkpoints import fuse_weights
from tools.bench.systems import compute_relative_error


def load_our_dit(weights):
    config, weights = extract_dit_weights(weights, Path("test"))
    model = MossDiT(config, LayerFactory()).requires_grad_(False)
    model.load_state_dict({key: value for key, value in weights.items() if not is_attention_hint(key)})
    return model


def get_full_size_shapes():
    weights = MossDiT(DiTConfig(), LayerFactory(device="meta")).state_dict() | {"rope.bands": compute_frequencies(128)}
    return {key: tuple(value.shape) for key, value in weights.items()}


@pytest.mark.parametrize("form", [dict, fuse_weights])
def test_velocity_is_diffsynths_at_any_size(form):
    model, rng = load_our_dit(form(oracles.create_dit().state_dict())), Random(0)
    for _ in range(8):
        batch = rng.randint(1, 2)
        latent, sigma = torch.randn(batch, 128, rng.randint(1, 7), rng.randint(1, 7)), torch.rand(batch)
        text = torch.randn(batch, rng.randint(1, 90), oracles.TEXT_WIDTH)
        assert (
            compute_relative_error(
                model.predict_velocity(latent, sigma, text), oracles.create_dit()(latent, 1000 * sigma, text)
            )
            < 1e-5
        )


def test_full_size_shapes_are_the_released_list():
    rows = (line.split("\t") for line in oracles.find_shared_data("transformer.keys.tsv").read_text().splitlines())
    assert get_full_size_shapes() == {key: tuple(map(int, shape.split(","))) for key, shape in rows}


def test_full_size_shapes_are_diffsynths_and_give_back_the_sizes():
    with torch.device("meta"):
        released = MOSSImageDiT().state_dict()
    assert get_full_size_shapes() == {key: tuple(value.shape) for key, value in released.items()}
    assert sum(value.numel() for value in released.values()) == 5_082_308_624
    assert extract_dit_weights(released, Path("test"))[0] == DiTConfig()
