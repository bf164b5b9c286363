"""The weights in miniature/."""

import io
import json
import zipfile
from random import Random

import numpy as np
import pytest
import torch
from PIL import Image

from comfyui_moss_press.moss_model.comfyui.conditioning import encode_prompt
from comfyui_moss_press.moss_model.comfyui.loading import BUILT_IN_RELEASES, load_release
from comfyui_moss_press.nodes.images import convert_to_image
from support import oracles
from tools.bench.systems import compute_relative_error
from tools.demo import generate_image
from tools.miniature import score
from tools.miniature.latent import convert_to_tensor, encode_latent
from tools.miniature.scenes import Scene, Shape, render_scene

RELEASE_DIRECTORY = BUILT_IN_RELEASES["miniature"]


@pytest.fixture(scope="module")
def miniature():
    with torch.no_grad():
        yield load_release(RELEASE_DIRECTORY)


def test_it_adds_at_most_10_mb_to_an_archive():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for file in RELEASE_DIRECTORY.rglob("*.*"):
            packed.write(file)
    assert 1e6 < len(archive.getvalue()) <= 10e6


def test_it_follows_held_out_layouts_at_the_samplers_defaults(server):
    scenes = score.generate_test_scenes(8)
    mean = score.compute_mean_overlap(
        [score.generate_image(server, scene, seed=seed) for seed, scene in enumerate(scenes)], scenes
    )
    assert mean.box >= 0.88 and mean.pixels >= 0.85


def test_other_objects_are_neutral_and_text_is_drawn_as_bars(server):
    shapes = Shape("text", "ink", (-96, -96, -32, 96)), Shape("rectangle", "neutral", (0, -64, 96, 64))
    image = score.generate_image(server, Scene(256, 256, "white", shapes))
    assert 0.25 < score.compute_color_mask(image, "ink")[32:96, 32:224].mean() < 0.55
    assert score.compute_color_mask(image, "neutral")[128:224, 64:192].mean() > 0.85
    assert score.compute_color_mask(image, "white")[:, :24].all()


def test_diffsynth_loads_it_and_agrees(miniature):
    from diffsynth.models.moss_image_dit import MOSSImageDiT
    from safetensors.torch import load_file

    oracle = MOSSImageDiT(192, 384, 3, 6, 64)
    oracle.load_state_dict(load_file(RELEASE_DIRECTORY / "transformer" / "diffusion_pytorch_model.safetensors"))
    inputs = oracles.create_noise(), torch.tensor([0.9]), encode_prompt(miniature[1], oracles.PROMPT)[0][0]
    expected = oracle(inputs[0], 1000 * inputs[1], inputs[2])
    assert compute_relative_error(miniature[0].model.diffusion_model.predict_velocity(*inputs), expected) < 1e-5


def test_the_vae_encodes_as_in_training_and_decodes_sharply(miniature):
    vae, scenes = miniature[2], score.generate_test_scenes(4)
    images = [render_scene(scene, Random(0)) for scene in scenes]
    latents = [vae.encode(convert_to_tensor(image).movedim(1, -1)) for image in images]
    assert compute_relative_error(latents[0], encode_latent(images[0])) < 0.01
    assert (
        score.compute_mean_overlap([convert_to_image(vae.decode(latent)[0]) for latent in latents], scenes).pixels
        > 0.96
    )
    assert vae.encode(torch.ones(1, 136, 136, 3)).shape == (1, 128, 8, 8)


def test_the_demo_saves_the_preview_beside_the_image(server):
    with Image.open(generate_image(server, "miniature", (0, 0), seed=0)) as saved:
        assert saved.size == (2 * 384 + 16, 512)
        assert "MossPressLayout" in {node["class_type"] for node in json.loads(saved.info["prompt"]).values()}
        image = saved.crop((400, 0, 784, 512))
    for color, (x, y) in {"red": (128, 216), "blue": (304, 256), "black": (128, 368), "yellow": (330, 470)}.items():
        assert np.all(score.compute_color_mask(image, color)[y - 8 : y + 8, x - 8 : x + 8]), color
