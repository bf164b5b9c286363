"""ComfyUI's own nodes on our MODEL, and MossPressGuidance under its samplers."""

import pytest
import torch
from safetensors.torch import load_file

from comfyui_moss_press.moss_model.solver import shift_sigmas
from support import oracles
from support.checkpoints import save_checkpoint
from support.oracles import predict_guided_velocity, predict_velocity
from support.workflows import Workflow
from tools.bench.systems import compute_relative_error


@pytest.fixture
def workflow(server_with_release):
    return Workflow(server_with_release)


def sample_simple_schedule(step, shift=5):
    """Four Euler steps on ComfyUI's `simple` schedule."""
    return oracles.run_euler(shift_sigmas(torch.linspace(1, 0, 5), shift), step)


def predict_with_third_pass(latent, sigma):
    extra = 2 * (predict_velocity(latent, sigma) - predict_velocity(latent, sigma, skip=(1,)))
    return predict_guided_velocity(latent, sigma) + extra * (sigma < 1)


def sample_with_guider(workflow, guider):
    sigmas = workflow.add("BasicScheduler", model=workflow.model, scheduler="simple", steps=4, denoise=1.0)
    parts = {"noise": workflow.add("RandomNoise", noise_seed=0), "sigmas": sigmas, "latent_image": workflow.latent}
    euler = workflow.add("KSamplerSelect", sampler_name="euler")
    return workflow.get_latent(workflow.add("SamplerCustomAdvanced", guider=guider, sampler=euler, **parts))


def test_ksampler(workflow):
    assert compute_relative_error(workflow.run_ksampler(), sample_simple_schedule(predict_guided_velocity)) < 1e-4


def test_sampler_custom_advanced(workflow):
    guider = workflow.add("BasicGuider", model=workflow.model, conditioning=workflow.text[0])
    assert compute_relative_error(sample_with_guider(workflow, guider), sample_simple_schedule(predict_velocity)) < 1e-4


@pytest.mark.parametrize("node", ["ModelSamplingSD3", "ModelSamplingAuraFlow"])
def test_model_sampling_sets_the_shift_and_keeps_the_timesteps(workflow, node):
    workflow.add_model_patch(node, shift=2.0)
    assert (
        compute_relative_error(workflow.run_ksampler(), sample_simple_schedule(predict_guided_velocity, shift=2)) < 1e-4
    )
    assert compute_relative_error(workflow.run_sampler(), oracles.sample_latent()) < 1e-4


def test_stock_skip_layer_guidance(workflow):
    window = {"start_percent": 0.01, "end_percent": 1.0, "rescaling_scale": 0.0}
    workflow.add_model_patch("SkipLayerGuidanceDiT", double_layers="", single_layers="1", scale=2.0, **window)
    assert compute_relative_error(workflow.run_ksampler(), sample_simple_schedule(predict_with_third_pass)) < 1e-4


def test_stock_simple_skip_layer_guidance(workflow):
    workflow.add_model_patch(
        "SkipLayerGuidanceDiTSimple", double_layers="", single_layers="1", start_percent=0, end_percent=1
    )
    assert (
        compute_relative_error(
            workflow.run_ksampler(), sample_simple_schedule(lambda x, sigma: predict_guided_velocity(x, sigma, (1,)))
        )
        < 1e-4
    )
    assert (
        compute_relative_error(workflow.run_sampler(), oracles.sample_latent(skip=(1, 2))) < 1e-4
    )  # the sampler's block is added


def test_our_guidance_in_the_negative_pass_within_a_window(workflow):
    workflow.add_model_patch("MossPressGuidance", form="negative pass", skip_layers="1", scale=3.0, end_percent=0.4)
    expected = sample_simple_schedule(lambda x, sigma: predict_guided_velocity(x, sigma, (1,) if sigma > 0.9 else ()))
    assert compute_relative_error(workflow.run_ksampler(), expected) < 1e-4


def test_our_guidance_adds_to_the_samplers(workflow):
    workflow.add_model_patch("MossPressGuidance", form="negative pass", skip_layers="1", scale=3.0)
    assert compute_relative_error(workflow.run_sampler(), oracles.sample_latent(skip=(1, 2))) < 1e-4


def test_our_guidance_finds_the_negative_among_three_prompts(workflow):
    workflow.add_model_patch("MossPressGuidance", form="negative pass", skip_layers="auto", scale=3.0)
    prompts = {"cond1": workflow.text[0], "cond2": workflow.text[0], "negative": workflow.text[1]}
    scales = {"cfg_conds": 2.0, "cfg_cond2_negative": 3.0, "style": "regular"}
    actual = sample_with_guider(workflow, workflow.add("DualCFGGuider", model=workflow.model, **prompts, **scales))
    assert (
        compute_relative_error(actual, sample_simple_schedule(lambda x, sigma: predict_guided_velocity(x, sigma, (2,))))
        < 1e-4
    )


def test_our_guidance_as_a_third_pass(workflow):
    workflow.add_model_patch("MossPressGuidance", form="third pass", skip_layers="1", scale=2.0)
    assert compute_relative_error(workflow.run_ksampler(), sample_simple_schedule(predict_with_third_pass)) < 1e-4


@pytest.mark.parametrize("third_pass", [False, True])
def test_easycache_skips_steps_and_stays_close(workflow, third_pass):
    if third_pass:
        workflow.add_model_patch("MossPressGuidance", form="third pass", skip_layers="1", scale=2.0)
    exact = workflow.run_sampler(steps=30)
    workflow.add_model_patch("EasyCache", reuse_threshold=0.1, start_percent=0.15, end_percent=0.95, verbose=False)
    assert 1e-4 < compute_relative_error(workflow.run_sampler(steps=30), exact) < 0.15


def test_lora_loader(workflow):
    up, down = 0.1 * torch.randn(oracles.WIDTH, 2), torch.randn(2, oracles.WIDTH)
    lora = {"lora_unet_layers_0_proj_v.lora_up.weight": up, "lora_unet_layers_0_proj_v.lora_down.weight": down}
    save_checkpoint(lora, workflow.server.base / "models" / "loras" / "stock.safetensors")
    workflow.add_model_patch(
        "LoraLoader", clip=workflow.clip, lora_name="stock.safetensors", strength_model=1, strength_clip=1
    )
    weights = oracles.create_dit().state_dict()
    weights["layers.0.proj.v.weight"] = weights["layers.0.proj.v.weight"] + up @ down
    actual = workflow.run_sampler()
    assert compute_relative_error(actual, oracles.sample_latent(oracles.create_dit_from_weights(weights))) < 1e-4
    assert compute_relative_error(actual, oracles.sample_latent()) > 1e-2


def test_train_lora_node_learns_and_our_lora_node_applies_it(workflow):
    settings = {"batch_size": 1, "grad_accumulation_steps": 1, "steps": 12, "learning_rate": 0.01, "rank": 4, "seed": 0}
    settings |= {"optimizer": "AdamW", "loss_function": "MSE", "training_dtype": "fp32", "lora_dtype": "fp32"}
    settings |= {"algorithm": "LoRA", "gradient_checkpointing": True, "checkpoint_depth": 2, "existing_lora": "[None]"}
    settings |= dict.fromkeys(("quantized_backward", "offloading", "bucket_mode", "bypass_mode"), False)
    wires = {"model": workflow.model, "latents": workflow.latent, "positive": workflow.text[0]}
    trained = workflow.add("TrainLoraNode", **wires, **settings)
    workflow.add("SaveLoRA", lora=trained, prefix="trained")
    workflow.server.run_workflow(workflow)
    (file,) = (workflow.server.base / "output").glob("trained*.safetensors")
    save_checkpoint(load_file(file), workflow.server.base / "models" / "loras" / "trained.safetensors")

    def measure_distance(**lora):  # which is the empty latent
        fresh = Workflow(workflow.server)
        return (fresh.add_model_patch("MossPressLora", **lora) if lora else fresh).run_sampler(cfg=1.0).norm()

    after = measure_distance(lora_name="trained.safetensors", strength=1.0)
    assert after < 0.9 * measure_distance()
