"""Scores the text that each `speed` renders, using the pack's own proof."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

from comfyui_moss_press.layout.arrange.formats import reformat
from comfyui_moss_press.layout.build import arrange_complete_layout
from comfyui_moss_press.layout.compile import compile_prompt
from comfyui_moss_press.layout.geometry import compute_sampled_size
from comfyui_moss_press.layout.proof.proofread import proofread
from comfyui_moss_press.layout.proof.rapid import load_ocr
from comfyui_moss_press.layout.proof.report import proof_report
from comfyui_moss_press.layout.proof.verdicts import Proof
from comfyui_moss_press.layout.starters import starter
from comfyui_moss_press.moss_model.comfyui.conditioning import encode_prompt
from comfyui_moss_press.moss_model.comfyui.loading import load_release
from comfyui_moss_press.moss_model.comfyui.sampling import SamplerConfig, create_empty_latent, sample_latent
from comfyui_moss_press.moss_model.solver import SPEEDS
from comfyui_moss_press.nodes.images import convert_to_image

from ..console import print_status


class Score(NamedTuple):
    """Means over all images."""

    coverage: float  # the ratio of expected characters that OCR found
    right: float  # the ratio of text items without errors
    placement: float  # the ratio of an item's text area that is inside its box; 0 for a missing item


def score_proofs(proofs: Sequence[Proof]) -> Score:
    def compute_placement(proof: Proof) -> float:
        return fmean(
            item.actual_box.compute_overlap_ratio(item.expected.box) if item.actual_box else 0 for item in proof.items
        )

    return Score(
        fmean(proof.coverage for proof in proofs),
        fmean(fmean(item.verdict == "right" for item in proof.items) for proof in proofs),
        fmean(map(compute_placement, proofs)),
    )


def score_speeds(
    release: Path, layouts: Sequence[str], scale: float, steps: int, output_directory: Path
) -> dict[str, Any]:
    """Save the images in `output_directory`. Return each speed's score, sampling seconds per image and proofs."""
    ocr, documents = load_ocr(torch.get_num_threads()), {name: starter(name) for name in layouts}
    arrangements = {
        name: arrange_complete_layout(reformat(document, round(document.width * scale), round(document.height * scale)))
        for name, document in documents.items()
    }
    prompts = {name: compile_prompt(arrangement) for name, arrangement in arrangements.items()}
    model, clip, vae = load_release(release)
    negative = encode_prompt(clip, "")
    positives = {name: encode_prompt(clip, prompt) for name, prompt in prompts.items()}
    sample_latent(model, negative, negative, create_empty_latent(16, 16), 0, SamplerConfig(steps=1))  # loads the model
    results = {}
    for speed in SPEEDS:
        proofs, seconds = {}, []
        for name, arrangement in arrangements.items():
            print_status(f"Sampling {name}, {speed}")
            empty_latent = create_empty_latent(*compute_sampled_size(arrangement.document.size))
            started = time.perf_counter()
            latent = sample_latent(model, positives[name], negative, empty_latent, 0, SamplerConfig(steps, speed=speed))
            seconds.append(time.perf_counter() - started)
            image = convert_to_image(vae.decode(latent["samples"])[0])
            image.save(output_directory / f"{name}_{speed}.png")
            proofs[name] = proofread(image, arrangement, ocr)
        reports = {name: proof_report(proof) for name, proof in proofs.items()}
        results[speed] = score_proofs([*proofs.values()])._asdict() | {"seconds": fmean(seconds), "proofs": reports}
    return results
