"""Measures the cost and accuracy of each `speed` on the miniature, and of Euler and EasyCache at the same cost."""

import argparse
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

import comfy.utils
import torch
from comfy_extras.nodes_easycache import EasyCacheNode
from PIL import Image

from comfyui_moss_press.moss_model.comfyui.conditioning import encode_prompt
from comfyui_moss_press.moss_model.comfyui.loading import BUILT_IN_RELEASES, load_release
from comfyui_moss_press.moss_model.comfyui.sampling import SamplerConfig, create_empty_latent, sample_latent
from comfyui_moss_press.nodes.images import convert_to_image

from ..console import format_header, print_row
from ..miniature.prompts import create_layout_prompt
from ..miniature.scenes import Scene
from ..miniature.score import compute_mean_overlap, generate_test_scenes
from .systems import compute_relative_error


class Samples(NamedTuple):
    latents: list[torch.Tensor]
    pass_count: float  # the mean number of forward passes per image


class Miniature:
    def __init__(self, scenes: list[Scene]) -> None:
        self.model, clip, self.vae = load_release(BUILT_IN_RELEASES["miniature"])
        self.scenes, self.negative = scenes, encode_prompt(clip, "")
        self.prompts = [encode_prompt(clip, create_layout_prompt(scene, Random(0))) for scene in scenes]

    def sample_scenes(self, config: SamplerConfig, model: Any = None, count: int | None = None) -> Samples:
        passes, latents = [], []
        with self.model.model.diffusion_model.final_linear_video.register_forward_hook(lambda *_: passes.append(1)):
            for seed, (scene, positive) in enumerate(zip(self.scenes[:count], self.prompts, strict=False)):
                empty = create_empty_latent(scene.width, scene.height)
                latents.append(
                    sample_latent(model or self.model, positive, self.negative, empty, seed, config)["samples"]
                )
        return Samples(latents, len(passes) / len(latents))

    def sample_with_easycache(self, config: SamplerConfig, pass_count: float) -> Samples:
        """Bisect EasyCache's threshold on two scenes until an image costs about `pass_count`, then sample all."""
        low, high = 0.0, 1.0
        for _ in range(6):
            threshold = (low + high) / 2
            model = EasyCacheNode.execute(self.model, threshold, 0.0, 1.0, False)[0]
            low, high = (
                (threshold, high) if self.sample_scenes(config, model, 2).pass_count > pass_count else (low, threshold)
            )
        return self.sample_scenes(config, model)

    def decode_images(self, samples: Samples) -> list[Image.Image]:
        return [convert_to_image(self.vae.decode(latent)[0]) for latent in samples.latents]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layouts", type=int, default=12)


@torch.inference_mode()
def run_benchmark(options: argparse.Namespace) -> None:
    scenes = generate_test_scenes(options.layouts)
    comfy.utils.set_progress_bar_enabled(False)
    miniature, config = Miniature(scenes), SamplerConfig()
    exact = miniature.sample_scenes(config)

    def print_result(name: str, samples: Samples) -> None:
        overlap = compute_mean_overlap(miniature.decode_images(samples), scenes)
        error = fmean(map(compute_relative_error, samples.latents, exact.latents))
        print_row(name, f"{samples.pass_count:.0f}", f"{overlap.box:.3f}", f"{error:.4f}")

    print(format_header("Method", "Passes", "mIoU", "Distance from `exact`"))
    print_result("`exact`", exact)
    for speed in ("fast", "draft"):
        print_result(f"`{speed}`", samples := miniature.sample_scenes(replace(config, speed=speed)))
        steps = round(samples.pass_count / 2)
        print_result(f"Euler, {steps} steps", miniature.sample_scenes(replace(config, steps=steps)))
        print_result("EasyCache", miniature.sample_with_easycache(config, samples.pass_count))
