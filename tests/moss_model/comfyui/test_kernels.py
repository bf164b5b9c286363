"""The fused kernels, and the work that a sampling run does only once."""

from collections import Counter

import comfy.quant_ops
import pytest
import torch
from comfy.cli_args import args
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

from comfyui_moss_press.moss_model.comfyui import compat, kernels
from comfyui_moss_press.moss_model.comfyui.guidance import apply_third_pass_guidance, parse_skip_config
from comfyui_moss_press.moss_model.comfyui.lora import apply_lora
from comfyui_moss_press.moss_model.comfyui.model import load_model
from comfyui_moss_press.moss_model.comfyui.sampling import SamplerConfig, create_empty_latent, sample_latent
from comfyui_moss_press.moss_model.solver import compute_sigmas
from support import oracles
from support.checkpoints import save_checkpoint
from support.oracles import PROMPT, WIDTH
from support.workflows import sample_in_process
from tools.bench.systems import compute_relative_error

requires_fused = pytest.mark.skipif(not compat.HAS_FUSED_KERNELS, reason="this ComfyUI has no fused kernels")


@pytest.fixture
def use_fused(monkeypatch):
    return lambda: monkeypatch.setattr(kernels, "has_fused_backend", lambda _: True)


@pytest.mark.usefixtures("kernel_form")
@pytest.mark.parametrize("negative", ["blurry", PROMPT.replace("poster", "menu")], ids=["two passes", "one batch"])
def test_both_forms_of_guidance_with_a_mask_match_diffsynth(loaded, negative):
    image, mask = oracles.create_noise(seed=9), (torch.arange(6) < 3).float().expand(1, 4, 6)
    model = apply_third_pass_guidance(loaded[0], parse_skip_config(loaded[0], "1"), 2.0)
    prompts = ([[oracles.compute_hidden_states(text), {}]] for text in (PROMPT, negative))
    actual = sample_latent(model, *prompts, {"samples": image, "noise_mask": mask}, 0, SamplerConfig(3))["samples"]

    def predict_velocity(latent, sigma):
        latent = latent.where(mask > 0, image.lerp(oracles.create_noise(), sigma))
        third_pass = oracles.predict_velocity(latent, sigma) - oracles.predict_velocity(latent, sigma, skip=(1,))
        return oracles.predict_guided_velocity(latent, sigma, (oracles.AUTO_SKIPPED,), negative) + 2 * third_pass

    expected = oracles.run_euler(compute_sigmas(3, 5), predict_velocity).where(mask > 0, image)
    assert compute_relative_error(actual, expected) < 1e-5


@requires_fused
def test_int8_folds_situ_and_both_residuals_into_the_products(release, use_fused, monkeypatch):
    model, calls, int8_linear = (
        load_model(release / "transformer", int8=True),
        Counter(),
        comfy.quant_ops.ck.int8_linear,
    )
    expected = sample_in_process(model, steps=1, cfg=1.0)

    def count_call(*arguments, **options):
        calls[options.get("input_act"), options.get("residual") is not None] += 1
        return int8_linear(*arguments, **options)

    use_fused()
    monkeypatch.setattr(comfy.quant_ops.ck, "int8_linear", count_call)
    assert compute_relative_error(sample_in_process(model, steps=1, cfg=1.0), expected) < 2e-3
    assert calls["situ", True] == calls[None, True] == oracles.DEPTH


@requires_fused
@pytest.mark.parametrize("layer", ["o", "ffn_down"])
def test_a_lora_on_a_fused_int8_projection_applies(release, use_fused, tmp_path, layer):
    torch.manual_seed(0)
    factors = {"lora_A": torch.randn(2, WIDTH if layer == "o" else 512), "lora_B": torch.randn(WIDTH, 2)}
    file = save_checkpoint(
        {f"layers.1.proj.{layer}.{name}": value for name, value in factors.items()}, tmp_path / "a.safetensors"
    )
    base = load_model(release / "transformer", int8=True)
    expected = sample_in_process(apply_lora(base, file, 1))
    use_fused()
    error = compute_relative_error(sample_in_process(apply_lora(base, file, 1)), expected)
    assert error < 0.1 * compute_relative_error(sample_in_process(base), expected)


@requires_fused
def test_training_and_fp16_use_the_plain_form(use_fused):
    use_fused()
    assert kernels.select_kernels(torch.ones(1)) is kernels.FusedKernels
    assert kernels.select_kernels(torch.ones(1).half()) is kernels.ComfyKernels
    with torch.enable_grad():
        assert kernels.select_kernels(torch.ones(1)) is kernels.ComfyKernels


@pytest.mark.parametrize("batch_size", [1, 2])
def test_the_text_adapter_runs_once_for_each_prompt_of_each_run(loaded, batch_size):
    calls, prompts = [], [[[oracles.compute_hidden_states(text), {}]] for text in (PROMPT, "")]
    with loaded[0].model.diffusion_model.text_embedder.register_forward_hook(lambda *_: calls.append(1)):
        for _ in range(2):
            sample_latent(loaded[0], *prompts, {"samples": torch.zeros(batch_size, 128, 4, 6)}, 0, SamplerConfig(3))
    assert len(calls) == 2 * 2


def test_a_wrapper_that_changes_the_text_in_each_step_is_obeyed(loaded):
    def scale_text(apply_model, call):
        conds = call["c"] | {"c_crossattn": call["c"]["c_crossattn"] * call["timestep"][0]}
        return apply_model(call["input"], call["timestep"], **conds)

    model, text = loaded[0].clone(), oracles.compute_hidden_states(PROMPT)
    model.set_model_unet_function_wrapper(scale_text)
    expected = oracles.run_euler(
        compute_sigmas(4, 5), lambda x, sigma: oracles.create_dit()(x, 1000 * sigma, text * sigma)
    )
    assert compute_relative_error(sample_in_process(model, cfg=1.0), expected) < 1e-5


def test_the_last_block_computes_no_text_tokens(loaded):
    lengths, layer = [], loaded[0].model.diffusion_model.layers[-1].proj["ffn_up_gate"]
    with layer.register_forward_hook(lambda _, inputs, __: lengths.append(inputs[0].shape[1])):
        sample_in_process(loaded[0], steps=1)
    assert lengths == [4 * 6] * 2


class ScalarReads(TorchDispatchMode):
    """Counts reads of a tensor's value into Python, each of which waits for a GPU."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.count += operation in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.equal.default)
        return operation(*arguments, **options or {})


@pytest.mark.usefixtures("kernel_form")
def test_no_step_reads_a_value_from_the_device(loaded):
    model = apply_third_pass_guidance(loaded[0], parse_skip_config(loaded[0], "1", 0.01, 0.8), 2.0)
    prompts, counts = [[[oracles.compute_hidden_states(text), {}]] for text in (PROMPT, "")], []
    for steps in (2, 6):
        with ScalarReads() as reads:
            sample_latent(model, *prompts, create_empty_latent(96, 64), 0, SamplerConfig(steps))
        counts.append(reads.count)
    assert counts[0] == counts[1] > 0


@pytest.mark.skipif(not compat.HAS_ATTENTION_HINTS, reason="this ComfyUI ignores attention hints")
def test_sparse_attention_in_the_last_block_gets_every_query(release):
    model, lengths = load_model(release / "transformer"), []
    block = model.model.diffusion_model.layers[-1]
    block.comfy_attention.method = "comfy_kitchen_spark"  # ComfyUI selects it only on a GPU
    with block.proj["o"].register_forward_hook(lambda _, inputs, __: lengths.append(inputs[0].shape[1])):
        sample_in_process(model, steps=1, cfg=1.0)
    assert lengths[0] > 4 * 6


def test_an_attention_bias_works_in_fp16(release, monkeypatch):
    def sample_with_bias():
        prompt = [[torch.ones(1, 3, oracles.TEXT_WIDTH), {"context_attention_bias": torch.tensor([[2.0, 0, -1]])}]]
        model, config = load_model(release / "transformer"), SamplerConfig(1, cfg=1.0)
        return sample_latent(model, prompt, prompt, create_empty_latent(32, 32), 0, config)["samples"]

    expected = sample_with_bias()
    monkeypatch.setattr(args, "fp16_unet", True)
    monkeypatch.setattr("comfy.model_management.should_use_fp16", lambda *_, **__: True)
    assert 1e-5 < compute_relative_error(sample_with_bias(), expected) < 1e-2


def test_dynamic_vram_does_not_round_biases_to_fp8(release, monkeypatch):
    monkeypatch.setattr("comfy.memory_management.aimdo_enabled", True)
    monkeypatch.setattr("comfy.utils.load_safetensors", lambda path: (load_file(path), {}))
    monkeypatch.setattr(args, "fp8_e4m3fn_unet", True)
    layer = load_model(release / "transformer").model.diffusion_model.shared_block_modulation
    assert (layer.weight_comfy_model_dtype, layer.bias_comfy_model_dtype) == (torch.float8_e4m3fn, torch.float32)
