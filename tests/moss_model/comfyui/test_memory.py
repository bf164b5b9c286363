"""ComfyUI's memory manager owns the models. Torch's meta device stands in for a GPU where only placement matters."""

import comfy.memory_management
import comfy.model_management as management
import pytest
import torch
from comfy.model_patcher import ModelPatcherDynamic
from comfy_api.torch_helpers import set_torch_compile_wrapper
from comfy_extras.nodes_torch_compile import skip_torch_compile_dict
from safetensors.torch import load_file

from comfyui_moss_press.moss_model.comfyui import kernels
from comfyui_moss_press.moss_model.comfyui.conditioning import encode_prompt
from comfyui_moss_press.moss_model.comfyui.encoder import load_encoder
from comfyui_moss_press.moss_model.comfyui.lora import apply_lora
from comfyui_moss_press.moss_model.comfyui.model import load_model
from support import oracles
from support.checkpoints import save_checkpoint
from support.oracles import WIDTH
from support.workflows import Workflow, sample_in_process
from tools.bench.systems import compute_relative_error

CPU, ELSEWHERE = torch.device("cpu"), torch.device("meta")


@pytest.fixture
def lora(tmp_path):
    """One side branch and one merged update, and the oracle's sample with both."""
    torch.manual_seed(0)
    up, down, difference = torch.randn(WIDTH, 2) / 10, torch.randn(2, WIDTH), torch.randn(WIDTH, 512) / 10
    parts = {"layers.0.proj.v.lora_B": up, "layers.0.proj.v.lora_A": down, "layers.1.proj.ffn_down.diff": difference}
    weights = oracles.create_dit().state_dict()
    for key, change_weight in {
        "layers.0.proj.v.weight": up @ down,
        "layers.1.proj.ffn_down.weight": difference,
    }.items():
        weights[key] = weights[key] + change_weight
    return save_checkpoint(parts, tmp_path / "lora.safetensors"), oracles.sample_latent(
        oracles.create_dit_from_weights(weights)
    )


@pytest.mark.usefixtures("kernel_form")
def test_a_partly_loaded_model_with_a_lora(release, lora, monkeypatch):
    model = apply_lora(load_model(release / "transformer"), lora[0], 1)
    load = management.LoadedModel.model_load
    monkeypatch.setattr(management.LoadedModel, "model_load", lambda self, _, **options: load(self, 2e6, **options))
    assert compute_relative_error(sample_in_process(model), lora[1]) < 1e-4
    assert 0 < model.loaded_size() < model.model_size() / 2 and model.lowvram_patch_counter() == 1


def test_a_partly_loaded_model_finds_every_weight_on_its_device(release):
    model = load_model(release / "transformer")
    model.patch_model(ELSEWHERE, lowvram_model_memory=2e6)
    assert {weight.device for weight in model.model.parameters()} == {CPU, ELSEWHERE}
    inputs = torch.empty(1, 128, 2, 2), torch.ones(1), torch.empty(1, 3, 32)
    inputs = (tensor.to(ELSEWHERE) for tensor in inputs)
    assert model.model.diffusion_model.predict_velocity(*inputs).device == ELSEWHERE


def test_a_partly_loaded_encoder_finds_every_weight_on_its_device(release):
    clip = load_encoder(release / "text_encoder")
    management.unload_all_models()
    clip.patcher.patch_model(ELSEWHERE, lowvram_model_memory=2e5)
    assert {weight.device for weight in clip.cond_stage_model.parameters()} == {CPU, ELSEWHERE}
    qwen = clip.cond_stage_model.qwen35_9b.transformer
    assert qwen(None, embeds=torch.empty(1, 3, 32, device=ELSEWHERE))[0].device == ELSEWHERE


def test_dynamic_vrams_lazy_layers(release, lora, monkeypatch):
    """Its patcher needs a GPU. Its lazily built layers, which have no weights until loaded, do not."""
    monkeypatch.setattr(comfy.memory_management, "aimdo_enabled", True)
    monkeypatch.setattr("comfy.utils.load_safetensors", lambda path: (load_file(path), {}))
    model, clip = apply_lora(load_model(release / "transformer"), lora[0], 1), load_encoder(release / "text_encoder")
    assert compute_relative_error(sample_in_process(model), lora[1]) < 1e-4
    assert compute_relative_error(encode_prompt(clip, "a")[0][0], oracles.compute_hidden_states("a")) < 2e-5


class HostMemory:
    """Stands in for comfy-aimdo's pinned buffers and virtual address ranges, which need an NVIDIA driver."""

    def __init__(self, *_, **__):
        self.size = self.offset = 0

    def alloc(self, size):
        self.offset += size
        return self, self.offset - size, size

    def __getattr__(self, name):
        return lambda *_, **__: 0


@pytest.mark.parametrize("part", ["model", "int8 model", "clip", "lora branches"])
def test_the_dynamic_patcher_loads_and_unloads_each_part(release, lora, monkeypatch, part):
    """ComfyUI's own patcher, which makes every call on the model that it would make on a GPU."""
    monkeypatch.setattr(comfy.memory_management, "aimdo_enabled", True)
    monkeypatch.setattr("comfy.utils.load_safetensors", lambda path: (load_file(path), {}))
    monkeypatch.setattr("comfy_aimdo.host_buffer.HostBuffer", HostMemory)
    monkeypatch.setattr("comfy_aimdo.model_vbar.ModelVBAR", HostMemory)
    list_modules = ModelPatcherDynamic._load_list  # its in-place move of loose parameters cannot reach the meta device
    monkeypatch.setattr(
        ModelPatcherDynamic,
        "_load_list",
        lambda self, **options: list_modules(self, **options | {"default_device": CPU}),
    )
    if part == "clip":
        static = load_encoder(release / "text_encoder").patcher
    else:
        static = apply_lora(load_model(release / "transformer", int8=part == "int8 model"), lora[0], 1)
        static = static.get_additional_models()[0] if part == "lora branches" else static
    management.unload_all_models()
    patcher = ModelPatcherDynamic(static.model, ELSEWHERE, CPU)
    patcher.patches, patcher.callbacks, patcher.object_patches = static.patches, static.callbacks, static.object_patches
    patcher.partially_load(ELSEWHERE, 1e9)
    layers = [module for module in patcher.model.modules() if hasattr(module, "comfy_cast_weights")]
    assert layers and all(hasattr(layer, "_v") or layer.weight.device == ELSEWHERE for layer in layers)
    patcher.unpatch_model(CPU)
    assert {layer.weight.device for layer in layers} == {CPU}
    patcher.detach(unpatch_all=False)


def test_unloading_and_reloading(server_with_release):
    Workflow(server_with_release).run_sampler(seed=1)
    server_with_release.request_json("/free", {"unload_models": True})
    assert (
        compute_relative_error(Workflow(server_with_release).run_sampler(seed=2), oracles.sample_latent(seed=2)) < 1e-4
    )


def test_the_manager_sees_the_model_and_its_side_branches(loaded, lora):
    management.unload_all_models()
    model = apply_lora(loaded[0], lora[0], 1)
    sample_in_process(model)
    assert sorted(patcher.model_size() for patcher in management.loaded_models()) == [4 * 4 * WIDTH, model.model_size()]
    management.unload_all_models()
    assert model.loaded_size() == 0
    assert compute_relative_error(sample_in_process(model), lora[1]) < 1e-4


def test_clones_for_other_gpus_have_weights_of_their_own(loaded, lora):
    model, clip, vae = apply_lora(loaded[0], lora[0], 1), *loaded[1:]
    assert compute_relative_error(sample_in_process(model.deepclone_multigpu(CPU)), lora[1]) < 1e-4
    for patcher in (model, clip.patcher, vae.patcher):
        clone = patcher.deepclone_multigpu(CPU)
        pairs = zip(clone.model.parameters(), patcher.model.parameters(), strict=True)
        assert all(a is not b and torch.equal(a, b) for a, b in pairs if a.ndim)


def test_the_estimate_grows_with_the_text(loaded):
    short, long = (loaded[0].model.memory_required([1, 128, 64, 64], {"c_crossattn": [[1, n, 32]]}) for n in (0, 4096))
    assert long == 2 * short


def test_torch_compile_keeps_guidance_and_loras(release, lora, monkeypatch):
    """With TorchCompileModel's own wrapper and guard filter. The backend, which needs a C++ compiler, is left out."""
    graphs = []
    monkeypatch.setattr(kernels, "has_fused_backend", lambda _: True)  # as on a GPU

    def record_graph(graph, inputs, **_):
        graphs.append(graph)
        return graph

    model = load_model(release / "transformer")
    set_torch_compile_wrapper(model, record_graph, {"guard_filter_fn": skip_torch_compile_dict})
    assert compute_relative_error(sample_in_process(model), oracles.sample_latent()) < 1e-4
    assert compute_relative_error(sample_in_process(model, skip_layers=""), oracles.sample_latent(skip=())) < 1e-4
    assert compute_relative_error(sample_in_process(apply_lora(model, lora[0], 1)), lora[1]) < 1e-4
    assert graphs
