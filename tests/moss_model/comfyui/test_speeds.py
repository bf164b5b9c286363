"""`speed`, int8 at load time, and the work that guidance shares."""

import copy
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest
import torch
from comfy.cli_args import args
from comfy.model_management import module_size
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from comfyui_moss_press.moss_model import cpu
from comfyui_moss_press.moss_model.comfyui import weights
from comfyui_moss_press.moss_model.comfyui.conditioning import encode_prompt
from comfyui_moss_press.moss_model.comfyui.encoder import load_encoder
from comfyui_moss_press.moss_model.comfyui.guidance import apply_third_pass_guidance, parse_skip_config
from comfyui_moss_press.moss_model.comfyui.model import estimate_activation_bytes, load_model
from comfyui_moss_press.moss_model.comfyui.sampling import SamplerConfig, sample_latent
from comfyui_moss_press.moss_model.config import DiTConfig
from comfyui_moss_press.moss_model.dit import LayerFactory, MossDiT
from comfyui_moss_press.moss_model.kernels import Kernels
from support import oracles
from support.checkpoints import cast_weights, fuse_weights, save_checkpoint
from support.workflows import Workflow, sample_in_process
from tools.bench.systems import compute_relative_error


@contextmanager
def count_blocks(model):
    counts = Counter()
    with ExitStack() as hooks:
        for index, block in enumerate(model.model.diffusion_model.layers):
            hooks.enter_context(block.register_forward_hook(lambda *_, index=index: counts.update([index])))
        yield counts


@pytest.mark.parametrize(("speed", "passes"), [("fast", 36), ("draft", 16)])
def test_passes_of_the_default_settings(loaded, speed, passes):
    with count_blocks(loaded[0]) as counts:
        actual = sample_in_process(loaded[0], steps=50, speed=speed)
    assert counts[0] == passes and counts[oracles.AUTO_SKIPPED] == passes / 2
    assert compute_relative_error(actual, oracles.sample_latent(steps=50)) < 0.25


@pytest.mark.usefixtures("kernel_form")
def test_the_third_pass_runs_only_the_blocks_after_its_fork(loaded):
    model = apply_third_pass_guidance(loaded[0], parse_skip_config(loaded[0], "2"), 3.0)
    with count_blocks(model) as counts:
        sample_in_process(model, steps=1, skip_layers="")
    assert counts == {0: 2, 1: 2, 2: 2, 3: 3}


@pytest.mark.parametrize("speed", ["fast", "draft"])
@pytest.mark.usefixtures("kernel_form")
def test_a_mask_keeps_the_rest_and_nothing_carries_over_between_runs(loaded, speed):
    image, mask = oracles.create_noise(seed=9), (torch.arange(6) < 3).float().expand(1, 4, 6)

    def repaint(text):
        prompts = ([[oracles.compute_hidden_states(words), {}]] for words in (text, ""))
        return sample_latent(
            loaded[0], *prompts, {"samples": image, "noise_mask": mask}, 0, SamplerConfig(20, speed=speed)
        )["samples"]

    first = repaint("a cat")
    assert compute_relative_error(first[..., 3:], image[..., 3:]) < 1e-6
    assert not torch.equal(repaint("a small dog"), first)
    assert torch.equal(repaint("a cat"), first)


def test_the_nodes_pass_on_speed_and_precision(server_with_release, loaded):
    workflow = Workflow(server_with_release)
    draft = workflow.run_sampler(steps=20, speed="draft")
    assert compute_relative_error(draft, sample_in_process(loaded[0], steps=20, speed="draft")) < 1e-4
    workflow["1"]["inputs"]["precision"] = "int8"
    assert 1e-4 < compute_relative_error(workflow.run_sampler(steps=20, speed="draft"), draft) < 0.05


@pytest.mark.parametrize("form", [dict, fuse_weights])
@pytest.mark.usefixtures("kernel_form")
def test_int8_at_load_time_halves_the_blocks(tmp_path, form):
    weights = cast_weights(oracles.create_dit().state_dict(), torch.bfloat16)
    file = save_checkpoint(form(weights), tmp_path / "dit.safetensors")
    plain, model = load_model(file), load_model(file, int8=True)
    before, after = (module_size(one.model.diffusion_model.layers) for one in (plain, model))
    assert after == pytest.approx(before / 2, rel=0.03)
    assert model.model.diffusion_model.layers[0].proj["o"].weight.params.convrot
    assert 1e-5 < compute_relative_error(sample_in_process(model), sample_in_process(plain)) < 0.02


@pytest.mark.parametrize(
    ("has_bf16", "file_dtype", "forced", "computed"),
    [
        (True, torch.bfloat16, False, torch.bfloat16),
        (True, None, False, torch.bfloat16),
        (True, torch.bfloat16, True, torch.float32),
        (True, torch.float32, False, torch.float32),
        (False, torch.bfloat16, False, torch.float32),
    ],
)
def test_a_cpu_computes_in_what_it_does_quickly(monkeypatch, has_bf16, file_dtype, forced, computed):
    monkeypatch.setattr(weights, "cpu_has_bf16", lambda: has_bf16)
    for flag in ("fp32_unet", "fp32_text_enc"):
        monkeypatch.setattr(args, flag, forced)
    assert weights.select_dit_dtypes(torch.device("cpu"), file_dtype, 10**9)[1] == computed
    assert weights.select_encoder_dtype(torch.device("cpu"), file_dtype or torch.bfloat16) == computed


def test_the_encoder_in_bf16_is_as_close_as_transformers_in_bf16(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "cpu_has_bf16", lambda: True)
    oracle = copy.deepcopy(oracles.create_encoder()).bfloat16()
    clip = load_encoder(save_checkpoint(oracle.state_dict(), tmp_path / "qwen.safetensors"))
    their_states = oracles.compute_hidden_states(oracles.PROMPT, oracle)
    expected = oracles.compute_hidden_states(oracles.PROMPT, oracle.float())
    assert (
        1e-4
        < compute_relative_error(encode_prompt(clip, oracles.PROMPT)[0][0], expected)
        < 2 * compute_relative_error(their_states, expected)
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
def test_the_cpus_slices_give_the_same_image(tmp_path, monkeypatch, dtype, tolerance):
    monkeypatch.setattr(cpu, "SLICE_VALUES", 1500)
    monkeypatch.setattr(cpu, "QUERY_ROWS", 16)
    monkeypatch.setattr(weights, "cpu_has_bf16", lambda: True)
    model = load_model(
        save_checkpoint(cast_weights(oracles.create_dit().state_dict(), dtype), tmp_path / "dit.safetensors")
    )
    assert compute_relative_error(sample_in_process(model, steps=1), oracles.sample_latent(steps=1)) < tolerance


class KernelsWithoutAttention(Kernels):
    def compute_attention(self, block, q, k, v, bias):
        return torch.empty_like(q).transpose(1, 2).flatten(2)


class LiveBytes(TorchDispatchMode):
    """The most memory that results of operations hold at once."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        if not operation.is_view:
            self.live |= {
                t.untyped_storage(): t.untyped_storage().nbytes() for t in tree_leaves(result) if torch.is_tensor(t)
            }
        self.peak = max(self.peak, sum(self.live.values()))
        return result


@pytest.mark.parametrize(("side", "text_tokens"), [(1024, 10), (1024, 4096), (2048, 4096)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_the_estimate_covers_the_full_size_models_activations(side, text_tokens, dtype):
    """On tensors without values, with an attention that holds no matrix, as a GPU's does not."""
    sizes = DiTConfig(depth=2)
    model = MossDiT(sizes, LayerFactory(dtype=dtype, device="meta"))
    latent, text = (
        torch.empty(s, dtype=dtype, device="meta") for s in ((1, 128, side // 16, side // 16), (1, text_tokens, 4096))
    )
    with LiveBytes() as used:
        model.predict_velocity(latent, torch.ones(1, device="meta"), text, KernelsWithoutAttention())
    estimate = estimate_activation_bytes(sizes, (side // 16) ** 2 + text_tokens, dtype)
    print(f"{used.peak / 1e9:.2f} GB used, {estimate / 1e9:.2f} GB estimated")
    assert used.peak < estimate < 1.6 * used.peak
