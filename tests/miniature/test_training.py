from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
from PIL import Image

from comfyui_moss_press.moss_model.comfyui.loading import load_release
from tools.miniature import fit, score, train_dit
from tools.miniature.scenes import Scene, Shape, generate_scene, render_scene
from tools.miniature.train import STEPS, train_part


def test_a_few_steps_lower_each_loss_and_give_a_release_that_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(train_dit, "BATCHES", [(6, 32, False), (6, 32, True)])
    monkeypatch.setattr("tools.miniature.train_encoder.TOKENS_PER_STEP", 300)
    for part in STEPS:
        losses = train_part(part, 24, tmp_path, tmp_path / "trained")
        assert np.mean(losses[-6:]) < 0.9 * np.mean(losses[:6]), part
    assert load_release(tmp_path / "trained")[0].model.sizes == train_dit.CONFIG


def test_resumed_training_equals_uninterrupted_training(tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "SAVE_INTERVAL", 3)

    def train_model(directory, interrupt_step=None):
        torch.manual_seed(0)
        model, steps = torch.nn.ModuleDict({"layers": torch.nn.Linear(4, 4)}), []

        def compute_loss(step, rng):
            if step == interrupt_step:
                raise KeyboardInterrupt
            steps.append(step)
            return model["layers"](torch.randn(8, 4) + rng.random()).square().mean()

        (tmp_path / directory).mkdir(exist_ok=True)
        fit.fit_model(model, compute_loss, 10, 0.01, tmp_path / directory / "state.pt")
        return steps[0], model["layers"].weight

    with pytest.raises(KeyboardInterrupt):
        train_model("interrupted", interrupt_step=7)
    first_step, resumed = train_model("interrupted")
    assert first_step == 6 and torch.equal(resumed, train_model("uninterrupted")[1])


def test_muon_matches_torchs_implementation():
    actual, expected = (torch.nn.Parameter(torch.ones(12, 20)) for _ in range(2))
    reference = torch.optim.Muon([expected], 0.01, fit.WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
    optimizer = fit.Muon([actual], 0.01)
    torch.manual_seed(0)
    for _ in range(3):
        actual.grad = expected.grad = torch.randn(12, 20)
        optimizer.step()
        reference.step()
    assert (actual - expected).norm() < 0.05 * (expected - 1).norm()


def test_scenes_stay_on_their_canvas():
    rng = Random(0)
    for _ in range(300):
        scene = generate_scene(rng, rng.randint(1, 12))
        for left, top, right, bottom in (scene.to_pixel_bounds(shape.box) for shape in scene.shapes):
            assert 0 <= left < right <= scene.width and 0 <= top < bottom <= scene.height


def test_overlaps_match_known_values():
    expected = Shape("rectangle", "red", (-40, -40, 40, 40))
    scene = Scene(256, 256, "white", (expected,))

    def compute_overlap(*shapes):
        return score.compute_overlaps(render_scene(replace(scene, shapes=shapes), Random(0)), scene)[0]

    assert compute_overlap(expected) == (1, 1)
    assert compute_overlap(replace(expected, box=(-40, 0, 40, 80))) == pytest.approx((1 / 3, 1 / 3))
    assert compute_overlap(replace(expected, form="ellipse")) == pytest.approx((1, np.pi / 4), abs=0.01)
    assert compute_overlap(expected, replace(expected, box=(60, 60, 100, 100))) == pytest.approx((1, 0.8))
    assert compute_overlap(replace(expected, color="blue")) == (0, 0)
    assert score.compute_overlaps(Image.new("RGB", (256, 256), "red"), scene)[0].box < 0.1
