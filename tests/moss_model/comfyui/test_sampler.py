import asyncio
import json

import aiohttp
import pytest
import torch

from comfyui_moss_press.moss_model.comfyui.conditioning import encode_prompt
from comfyui_moss_press.moss_model.comfyui.sampling import SamplerConfig, sample_latent
from comfyui_moss_press.moss_model.solver import compute_sigmas
from support import oracles
from support.checkpoints import save_checkpoint
from support.workflows import Workflow, sample_in_process
from tools.bench.systems import compute_relative_error
from tools.comfy_server import WorkflowError
from tools.graph import SAMPLER_DEFAULTS


@pytest.fixture
def workflow(server_with_release):
    return Workflow(server_with_release)


def load_latent(workflow, latent):
    save_checkpoint(
        {"latent_tensor": latent, "latent_format_version_0": torch.ones(0)}, workflow.server.base / "input" / "a.latent"
    )
    return workflow.add("LoadLatent", latent="a.latent")


def test_fifty_guided_steps_are_diffsynths(workflow):
    actual = workflow.run_sampler(steps=50, seed=1234)
    error = compute_relative_error(actual, oracles.sample_latent(steps=50, seed=1234))
    print(f"relative error {error:.1e}")
    assert error < 1e-4
    assert compute_relative_error(actual, oracles.sample_latent(steps=50, seed=1234, skip=())) > 1e-2


def test_the_defaults_are_the_default_settings(server):
    inputs = server.request_json("/object_info/MossPressSampler")["MossPressSampler"]["input"]["required"]
    assert list(inputs) == ["model", "positive", "negative", "latent", *SAMPLER_DEFAULTS]
    defaults = {name: inputs[name][1]["default"] for name in ("steps", "cfg", "shift", "skip_layers")}
    assert defaults == {"steps": 50, "cfg": 3, "shift": 5, "skip_layers": "auto"}


@pytest.mark.parametrize(("typed", "layers"), [("", ()), ("1, 3", (1, 3)), ("1，3", (1, 3))])
def test_other_settings(workflow, typed, layers):
    actual = workflow.run_sampler(skip_layers=typed, cfg=5.5, shift=2.0, seed=2**63 + 1)
    assert compute_relative_error(actual, oracles.sample_latent(skip=layers, cfg=5.5, shift=2.0, seed=2**63 + 1)) < 1e-4


def test_prompts_of_one_length_share_a_batch_and_only_the_negative_skips(server_with_release):
    actual = Workflow(server_with_release, "red", "blue").run_sampler()
    assert compute_relative_error(actual, oracles.sample_latent(prompt="red", negative="blue")) < 1e-4


def test_a_block_past_the_end_is_refused_with_the_range(workflow):
    with pytest.raises(WorkflowError, match="0 to 3"):
        workflow.run_sampler(skip_layers="4")


@pytest.mark.parametrize(("skip_layers", "has_notification"), [("auto", True), ("", False)])
def test_skipping_at_cfg_1_is_reported_to_have_no_effect(workflow, skip_layers, has_notification):
    assert (
        compute_relative_error(workflow.run_sampler(cfg=1.0, skip_layers=skip_layers), oracles.sample_latent(cfg=1.0))
        < 1e-4
    )
    assert ("no effect at cfg 1" in json.dumps(workflow.outputs)) == has_notification


def test_a_batch(workflow):
    workflow.latent = workflow.add_empty_latent(96, 64, batch_size=3)
    expected = oracles.run_euler(
        compute_sigmas(4, 5), lambda x, s: oracles.predict_guided_velocity(x, s, (2,)), oracles.create_noise(batch=3)
    )
    assert compute_relative_error(workflow.run_sampler(), expected) < 1e-4


def test_a_stock_empty_latent_gives_the_size_it_asks_for(workflow):
    workflow.latent = workflow.add("EmptyLatentImage", width=96, height=64, batch_size=1)
    assert compute_relative_error(workflow.run_sampler(), oracles.sample_latent()) < 1e-4


def test_denoise_starts_from_the_noised_image(workflow):
    image, sigmas = oracles.create_noise(seed=9), compute_sigmas(4, 5, 0.3)
    workflow.latent = load_latent(workflow, image)
    expected = oracles.run_euler(
        sigmas,
        lambda x, s: oracles.predict_guided_velocity(x, s, (2,)),
        image.lerp(oracles.create_noise(), sigmas[0]),
    )
    assert compute_relative_error(workflow.run_sampler(denoise=0.3), expected) < 1e-4
    assert torch.equal(workflow.run_sampler(denoise=0.0), image)


def test_a_noise_mask_keeps_the_rest(workflow):
    image = oracles.create_noise(seed=9)
    blank, patch = (workflow.add("SolidMask", value=v, width=w, height=64) for v, w in ((0.0, 96), (1.0, 48)))
    mask = workflow.add("MaskComposite", destination=blank, source=patch, x=0, y=0, operation="add")
    workflow.latent = workflow.add("SetLatentNoiseMask", samples=load_latent(workflow, image), mask=mask)
    actual = workflow.run_sampler()
    assert compute_relative_error(actual[..., 3:], image[..., 3:]) < 1e-6
    assert compute_relative_error(actual[..., :3], image[..., :3]) > 0.5


def test_progress_previews_and_cancel(workflow):
    server = workflow.server
    sampled = workflow.add_sampler(
        workflow.model, workflow.text, workflow.add_empty_latent(512, 512), steps=900, shift=1.0
    )
    workflow.add("SaveLatent", samples=sampled, filename_prefix="never")

    async def watch():
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{server.url}/ws?clientId=me") as socket:
            prompt_id, progress, preview = server.queue_workflow(workflow, client_id="me"), None, None
            while not (progress and preview):
                message = (await socket.receive(120)).data
                if isinstance(message, bytes):
                    preview = message
                elif (event := json.loads(message))["type"] == "progress":
                    progress = event["data"]
            return prompt_id, progress, preview

    prompt_id, progress, preview = asyncio.run(watch())
    server.request_json("/interrupt", {})
    assert progress["max"] == 900 and b"JFIF" in preview[:300]
    with pytest.raises(WorkflowError, match="cancelled"):
        server.wait_for_outputs(prompt_id)
    assert compute_relative_error(Workflow(server).run_sampler(seed=5), oracles.sample_latent(seed=5)) < 1e-4


def test_a_layout_of_another_size_is_refused_with_both_sizes(loaded):
    positive = encode_prompt(loaded[1], oracles.PROMPT, canvas_size=(1024, 1536))
    with pytest.raises(ValueError, match="1024 x 1536 and the latent is 96 x 64"):
        sample_latent(loaded[0], positive, positive, {"samples": oracles.create_noise()}, 0, SamplerConfig())


def test_another_models_conditioning_or_latent_is_refused(loaded):
    text = [[torch.ones(1, 77, 768), {}]]
    with pytest.raises(ValueError, match="768 channels"):
        sample_latent(loaded[0], text, text, {"samples": oracles.create_noise()}, 0, SamplerConfig())
    with pytest.raises(ValueError, match="this model's VAE"):
        sample_latent(loaded[0], text, text, {"samples": torch.ones(1, 4, 8, 8)}, 0, SamplerConfig())


def test_a_black_image_is_an_error(loaded):
    model = loaded[0].clone()
    model.add_patches({"diffusion_model.final_norm_video.weight": (torch.full((oracles.WIDTH,), torch.inf),)})
    with pytest.raises(ValueError, match="not finite"):
        sample_in_process(model)
