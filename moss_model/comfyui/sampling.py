"""The reference implementation's sampler, run by ComfyUI."""

from dataclasses import dataclass
from typing import Any

import comfy.sample
import comfy.samplers
import comfy.utils
import latent_preview
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..config import LATENT_CHANNELS, PIXELS_PER_TOKEN
from ..solver import compute_sigmas, select_model_steps, solve_euler
from .conditioning import CANVAS_KEY
from .guidance import SIGMA_KEY, apply_negative_pass_guidance, parse_skip_config
from .model import check_latent
from .references import add_sampling_wrapper


@dataclass(frozen=True)
class SamplerConfig:
    """The defaults are the reference implementation's."""

    steps: int = 50
    cfg: float = 3.0
    shift: float = 5.0
    skip_layers: str = "auto"
    speed: str = "exact"
    denoise: float = 1.0


def create_empty_latent(width: int, height: int) -> dict[str, Tensor]:
    return {"samples": torch.zeros(1, LATENT_CHANNELS, height // PIXELS_PER_TOKEN, width // PIXELS_PER_TOKEN)}


def _run_solver(
    model: Any, x: Tensor, sigmas: Tensor, extra_args: dict[str, Any], callback: Any, disable: bool, speed: str
) -> Tensor:
    """`solve_euler` with the signature of ComfyUI's samplers."""

    def denoise_latent(latent: Tensor, step: int) -> Tensor:
        options = extra_args["model_options"] | {SIGMA_KEY: levels[step]}
        return model(latent, sigmas[step].expand(len(latent)), **extra_args | {"model_options": options})

    def report_step(step: int, latent: Tensor, clean: Tensor) -> None:
        callback({"i": step, "x": latent, "denoised": clean})
        progress_bar.update()

    levels = sigmas.tolist()
    with tqdm(total=len(levels) - 1, disable=disable) as progress_bar:
        return solve_euler(x, levels, select_model_steps(levels, speed), denoise_latent, report_step)


def sample_latent(
    model: Any, positive: Any, negative: Any, latent: dict[str, Any], seed: int, config: SamplerConfig
) -> dict[str, Any]:
    model = model.clone()
    # The sampler has its own schedule, and ModelSamplingSD3 would multiply the built-in model's timesteps by 1000.
    model.object_patches.pop("model_sampling", None)
    add_sampling_wrapper(model)
    model = apply_negative_pass_guidance(model, parse_skip_config(model, config.skip_layers))
    latent = dict(latent)
    start = comfy.sample.fix_empty_latent_channels(
        model, latent["samples"], latent.pop("downscale_ratio_spacial", None)
    )
    for _, extras in positive:  # our model checks this itself; ComfyUI's own MOSS-Image does not
        check_latent(start, extras.get(CANVAS_KEY))
    if config.denoise == 0:
        return latent | {"samples": start}

    sigmas = compute_sigmas(config.steps, config.shift, config.denoise)
    samples = comfy.sample.sample_custom(
        model,
        comfy.sample.prepare_noise(start.float(), seed, latent.get("batch_index")),
        config.cfg,
        comfy.samplers.KSAMPLER(_run_solver, {"speed": config.speed}),
        sigmas,
        positive,
        negative,
        start,
        noise_mask=latent.get("noise_mask"),
        callback=latent_preview.prepare_callback(model, len(sigmas) - 1),
        disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED,
        seed=seed,
    )
    if not samples.isfinite().all():
        raise ValueError(
            "Sampling gave values that are not finite, which would decode to a black image. "
            "Lower the LoRA strengths, or start ComfyUI with --bf16-unet or --fp32-unet."
        )
    return latent | {"samples": samples}
