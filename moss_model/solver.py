"""The noise schedule and the Euler solver, with the steps that each speed forecasts instead of computing."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

TRAINED_LEVEL_COUNT = 1000

# The ratio of the steps that evaluate the model, and their minimum count.
SPEEDS = {"exact": (1.0, 1), "fast": (0.36, 10), "draft": (0.16, 4)}
TEXT_SIGMA_RANGE = (0.9185, 0.9575)  # the released model decides its text between these noise levels
EARLY_EVALUATION_RATIO = 0.27  # of the evaluations that `fast` has outside that range; the rest come after it
EXTRAPOLATION_RATIO = 0.3  # of the last change of the estimate; a higher ratio overshoots
MAX_EXTRAPOLATION = 8  # in multiples of the interval of that change


def shift_sigmas(u: Tensor, shift: float) -> Tensor:
    """Bends [0, 1] towards 1, where the composition is decided."""
    return shift * u / (1 + (shift - 1) * u)


def compute_sigmas(steps: int, shift: float, denoise: float = 1.0) -> Tensor:
    """Falling noise levels that end in 0: at most `steps + 1`, as those that snap to one trained level merge.

    The arithmetic is fp32 like the reference implementation's, whose rounding decides the ties.
    """
    lowest = shift / (TRAINED_LEVEL_COUNT - 1 + shift)
    shifted = shift_sigmas(torch.linspace(denoise, min(lowest, denoise), steps), shift)
    levels = torch.linspace(1, 1 / TRAINED_LEVEL_COUNT, TRAINED_LEVEL_COUNT).flip(0)
    snapped = levels[(shifted[:, None] - levels).abs().argmin(dim=1)]
    return torch.cat((snapped.unique_consecutive(), torch.zeros(1)))


class ModelEvaluation(NamedTuple):
    step: int
    latent: Tensor  # at that step's noise level
    clean: Tensor  # the model's estimate from it


def select_model_steps(sigmas: Sequence[float], speed: str) -> set[int]:
    """Return the steps that evaluate the model: the first, the last and, for `fast`, all in TEXT_SIGMA_RANGE."""
    steps = len(sigmas) - 1
    ratio, min_count = SPEEDS[speed]
    evaluation_count = max(round(ratio * steps), min_count)
    if evaluation_count >= steps:
        return set(range(steps))
    text_steps = [
        step for step in range(steps) if speed == "fast" and TEXT_SIGMA_RANGE[0] <= sigmas[step] <= TEXT_SIGMA_RANGE[1]
    ]
    if not text_steps:
        return _space_steps(0, steps - 1, evaluation_count - 1)
    remaining_count = max(evaluation_count - len(text_steps), 4)
    before = min(round(EARLY_EVALUATION_RATIO * remaining_count), text_steps[0])
    return (
        _space_steps(0, text_steps[0], before)
        | set(text_steps)
        | _space_steps(text_steps[-1], steps - 1, remaining_count - before)
    )


def _space_steps(first: int, last: int, gaps: int) -> set[int]:
    """Steps from `first` to `last`, closer together near the start and closest at the end."""
    sines = [math.sin(math.pi / 2 * index / max(gaps, 1)) for index in range(gaps + 1)]
    return {first + round((last - first) * (sine + sine**2) / 2) for sine in sines}


def solve_euler(
    latent: Tensor,
    sigmas: Sequence[float],
    computed: set[int],
    denoise: Callable[[Tensor, int], Tensor],
    report_step: Callable[[int, Tensor, Tensor], None],
) -> Tensor:
    """Euler's method, and exactly that if every step is computed.

    Between model evaluations, the estimate of the clean latent is extrapolated. After the next evaluation those steps
    are repeated with interpolated estimates, so extrapolation only determines the latent that the model receives.
    """

    def take_euler_step(latent: Tensor, clean: Tensor, step: int) -> Tensor:
        return clean.lerp(latent, sigmas[step + 1] / sigmas[step])

    def compute_fraction(start: ModelEvaluation, end: ModelEvaluation, step: int) -> float:
        return (sigmas[step] - sigmas[start.step]) / (sigmas[end.step] - sigmas[start.step])

    evaluations: list[ModelEvaluation] = []
    for step in range(len(sigmas) - 1):
        if step in computed:
            evaluation = ModelEvaluation(step, latent, denoise(latent, step))
            if evaluations and (last := evaluations[-1]).step < step - 1:
                latent = last.latent
                for between in range(last.step, step):
                    clean = last.clean.lerp(evaluation.clean, compute_fraction(last, evaluation, between))
                    latent = take_euler_step(latent, clean, between)
            evaluations, clean = [*evaluations[-1:], evaluation._replace(latent=latent)], evaluation.clean
        elif len(evaluations) == 2:
            earlier, later = evaluations
            distance = min(compute_fraction(earlier, later, step) - 1, MAX_EXTRAPOLATION)
            clean = earlier.clean.lerp(later.clean, 1 + EXTRAPOLATION_RATIO * distance)
        report_step(step, latent, clean)
        latent = take_euler_step(latent, clean, step)
    return latent
