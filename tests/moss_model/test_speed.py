from random import Random

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from comfyui_moss_press.moss_model import cpu
from comfyui_moss_press.moss_model.solver import compute_sigmas, select_model_steps, solve_euler
from tools.bench.systems import compute_relative_error


def test_the_default_settings_runs_18_steps_fast_and_8_as_a_draft():
    sigmas = compute_sigmas(50, 5).tolist()
    fast = select_model_steps(sigmas, "fast")
    assert len(fast) == 18 and fast >= set(range(9, 16))
    assert len(select_model_steps(sigmas, "draft")) == 8


def test_any_settings_give_valid_steps():
    rng = Random(0)
    for _ in range(400):
        sigmas = compute_sigmas(rng.randint(1, 150), rng.uniform(0.5, 30), rng.choice([1, rng.uniform(0.05, 1)]))
        sigmas, steps = sigmas.tolist(), set(range(len(sigmas) - 1))
        lettering = {step for step in steps if 0.919 <= round(sigmas[step], 3) <= 0.957}
        fast, draft = select_model_steps(sigmas, "fast"), select_model_steps(sigmas, "draft")
        assert select_model_steps(sigmas, "exact") == steps
        assert {0, max(steps)} <= fast & draft and lettering <= fast and fast | draft <= steps
        assert len(fast) <= max(0.36 * len(steps) + 0.5, 10, len(lettering) + 4)
        assert len(draft) <= max(0.16 * len(steps) + 0.5, 4)


def test_few_step_loras_lose_no_step_to_fast():
    assert select_model_steps(compute_sigmas(8, 5).tolist(), "fast") == set(range(8))


def test_an_estimate_that_changes_evenly_is_followed_without_error():
    sigmas, (start, slope) = compute_sigmas(50, 5).tolist(), torch.randn(2, 16, dtype=torch.float64)
    asked, reported = [], []

    def run_solver(computed):
        def denoise(_, step):
            asked.append(step)
            return slope * sigmas[step]

        # The last level is left off: at sigma 0 any method returns its last estimate.
        return solve_euler(start, sigmas[:-1], computed, denoise, lambda step, *_: reported.append(step))

    assert compute_relative_error(run_solver({0, 20, 48}), run_solver(set(range(49)))) < 1e-12
    assert asked[:4] == [0, 20, 48, 0] and reported[:49] == list(range(49))


@pytest.mark.parametrize("sharpness", [1, 8])
def test_bf16_attention_is_about_as_exact_as_torchs(sharpness):
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, n, 2, 32).bfloat16().transpose(1, 2) for n in (300, 70, 70))
    expected = scaled_dot_product_attention(sharpness * q.float(), k.float(), v.float())
    assert compute_relative_error(cpu.compute_bf16_attention(sharpness * q, k, v), expected) < 0.005
