import json

import numpy as np
import pytest
import torch
from PIL import Image

from comfyui_moss_press.moss_model.solver import compute_sigmas
from support import oracles
from support.checkpoints import save_checkpoint
from support.oracles import WIDTH
from support.workflows import Workflow
from tools.bench.systems import compute_relative_error
from tools.comfy_server import WorkflowError

LAYOUT = {
    "version": 1,
    "width": 96,
    "height": 64,
    "items": [
        {"label": "object", "caption": "A wall.", "bbox": [0, 0, 48, 64]},
        {"label": "character", "caption": "A cat.", "bbox": [32, 16, 64, 48]},
        {"label": "text", "caption": "A title.", "text": "Hi", "bbox": [64, 0, 96, 32]},
    ],
}


@pytest.fixture(scope="module")
def embedder(server_with_release):
    torch.manual_seed(0)
    widened = {"video_embedder.weight": torch.randn(WIDTH, 384) / 15, "video_embedder.bias": torch.randn(WIDTH) / 15}
    save_checkpoint(widened, server_with_release.base / "models" / "loras" / "control.safetensors")
    return widened


def create_control_workflow(server, lora=True, **inputs):
    workflow = Workflow(server)
    if lora:
        workflow.add_model_patch("MossPressLora", lora_name="control.safetensors", strength=1.0)
    for name, value in inputs.items():
        if name.endswith("_map"):
            inputs[name] = workflow.add("EmptyImage", width=value[0], height=value[1], batch_size=1, color=0x808080)
    if "layout" in inputs:
        inputs["layout"] = workflow.add("PrimitiveString", value=inputs["layout"])
    wires = {"positive": workflow.text[0], "negative": workflow.text[1], "vae": workflow.vae}
    workflow.text = workflow.add("MossPressControl", **wires, **{"strength": 1.0} | inputs)
    return workflow


def sample_with_oracle(embedder, color, depth, strength=1.0, above_sigma=0.0):
    """The maps' part of a linear embedder is a bias for each token."""
    latents = [
        torch.zeros(1, 128, 4, 6) if m is None else oracles.create_vae().encode(2 * m - 1) for m in (color, depth)
    ]
    extra = strength * torch.cat(latents, 1).flatten(2).mT @ embedder["video_embedder.weight"][:, 128:].T
    weights = (
        oracles.create_dit().state_dict()
        | embedder
        | {"video_embedder.weight": embedder["video_embedder.weight"][:, :128]}
    )
    model = oracles.create_dit_from_weights(weights)

    def guided(x, sigma):
        with model.video_embedder.register_forward_hook(lambda _, __, output: output + extra * (sigma > above_sigma)):
            negative = oracles.predict_velocity(x, sigma, oracles.NEGATIVE, (oracles.AUTO_SKIPPED,), model)
            return negative.lerp(oracles.predict_velocity(x, sigma, model=model), 3.0)

    return oracles.run_euler(compute_sigmas(4, 5), guided)


def test_a_depth_map_alone_within_a_window(server_with_release, embedder):
    actual = create_control_workflow(
        server_with_release, depth_map=(96, 64), strength=0.5, end_percent=0.5
    ).run_sampler()
    grey = torch.full((1, 3, 64, 96), 128 / 255)
    assert compute_relative_error(actual, sample_with_oracle(embedder, None, grey, 0.5, above_sigma=5 / 6)) < 1e-4
    assert compute_relative_error(actual, sample_with_oracle(embedder, grey, None, 0.5, above_sigma=5 / 6)) > 1e-2


def test_a_colour_map_drawn_from_a_layout_with_a_depth_map_of_another_size(server_with_release, embedder):
    workflow = create_control_workflow(server_with_release, layout=json.dumps(LAYOUT), depth_map=(300, 200))
    shown = workflow.add("PreviewImage", images=workflow.text[2])
    actual = workflow.run_sampler()
    drawn = np.array(Image.open(server_with_release.get_file_path(workflow.outputs[shown.id]["images"][0])))
    regions = drawn[:, :32], drawn[16:48, 32:64], drawn[:, 64:]
    assert all((region == region[0, 0]).all() for region in regions) and not regions[2].any()
    assert len({tuple(region[0, 0]) for region in regions}) == 3
    color = torch.from_numpy(drawn).movedim(-1, 0)[None] / 255
    assert compute_relative_error(actual, sample_with_oracle(embedder, color, torch.full_like(color, 128 / 255))) < 1e-3


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"lora": False, "depth_map": (96, 64)}, "need the control LoRA"),
        ({"depth_map": (64, 64)}, "maps are 64 x 64 and the latent is 96 x 64"),
        ({}, "nothing to control"),
        ({"color_map": (96, 64), "layout": json.dumps(LAYOUT)}, "Keep one"),
        ({"layout": json.dumps(LAYOUT | {"items": LAYOUT["items"][2:]})}, "only text"),
    ],
)
def test_maps_that_would_do_nothing_are_refused(server_with_release, embedder, inputs, cause):
    with pytest.raises(WorkflowError, match=cause):
        create_control_workflow(server_with_release, **inputs).run_sampler()
