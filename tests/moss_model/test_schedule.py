import pytest
import torch
from diffsynth.diffusion import FlowMatchScheduler

from comfyui_moss_press.moss_model.guidance import parse_layers
from comfyui_moss_press.moss_model.solver import compute_sigmas


def test_eight_steps_are_the_published_levels():
    assert compute_sigmas(8, 5).tolist() == pytest.approx([1, 0.968, 0.926, 0.871, 0.791, 0.671, 0.463, 0.024, 0])


@pytest.mark.parametrize("shift", [0.5, 1, 3, 5, 12])
@pytest.mark.parametrize("denoise", [1, 0.6])
def test_levels_are_diffsynths_to_the_bit(shift, denoise):
    scheduler = FlowMatchScheduler("MOSS-Image")
    for steps in [*range(1, 70), 100, 333, 1000]:
        scheduler.set_timesteps(steps, denoising_strength=denoise, shift=shift)
        assert torch.equal(compute_sigmas(steps, shift, denoise)[:-1], scheduler.sigmas), steps


def test_levels_fall_even_at_a_tiny_denoise():
    assert (compute_sigmas(10, 50, 0.01).diff() < 0).all()


@pytest.mark.parametrize(
    "typed", ["22, 24", "22，24", "22 24", "24;22", "[22, 24]", "２２、２４", " 22,24,\n", "22,22,24"]
)
def test_layers_are_read_however_they_are_typed(typed):
    assert parse_layers(typed, 42) == {22, 24}


@pytest.mark.parametrize(
    ("typed", "depth", "layers"),
    [
        ("auto", 42, {22}),
        (" Auto", 84, {44}),
        ("auto", 6, {3}),
        ("auto", 1, {0}),
        ("", 42, set()),
        ("1-3", 4, {1, 2, 3}),
    ],
)
def test_auto_empty_and_ranges(typed, depth, layers):
    assert parse_layers(typed, depth) == layers


@pytest.mark.parametrize("typed", ["42", "-1", "22.5", "twenty", "24-22", "9" * 5000])
def test_a_bad_layer_is_refused_with_the_range(typed):
    with pytest.raises(ValueError, match="0 to 41"):
        parse_layers(typed, 42)
