"""Mixing with ComfyUI's built-in MOSS-Image and its nodes gives the right image or an error."""

import json
from types import SimpleNamespace

import comfy.sd
import pytest
import torch
from comfy.supported_models_base import ClipTarget
from comfy.text_encoders import qwen35
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from comfy_extras.nodes_rope import ScaleROPE

from comfyui_moss_press.moss_model.comfyui import references
from comfyui_moss_press.moss_model.comfyui.conditioning import PROMPT_SOURCE_KEY, PromptSource
from comfyui_moss_press.moss_model.comfyui.encoder import extract_encoder_weights, load_encoder
from comfyui_moss_press.moss_model.comfyui.lora import apply_lora
from comfyui_moss_press.moss_model.comfyui.model import load_model
from comfyui_moss_press.moss_model.comfyui.sampling import SamplerConfig, create_empty_latent, sample_latent
from comfyui_moss_press.moss_model.references import ISOLATED, METHODS, TEXT_START
from comfyui_moss_press.nodes.conditioning import MossPressControl
from support import oracles
from support.builtin import create_prompts, create_tensor, create_weights, requires_builtin, sample_with_ksampler
from support.checkpoints import add_key_prefix, fuse_weights, save_checkpoint
from support.oracles import WIDTH
from tools.bench.systems import compute_relative_error

pytestmark = requires_builtin
UP, DOWN = create_tensor(WIDTH, 4, seed=1) / 3, create_tensor(4, WIDTH, seed=2) / 3
LORA = {"layers.0.proj.q.lora_B.weight": UP, "layers.0.proj.q.lora_A.weight": DOWN}
CONTROL_LORA = LORA | {"video_embedder.weight": create_tensor(WIDTH, 384) / 15}
REFERENCES = [create_tensor(1, 128, 4, 6, seed=3), create_tensor(1, 128, 3, 2, seed=4)]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return save_checkpoint(fuse_weights(create_weights()), tmp_path_factory.mktemp("dit") / "dit.safetensors")


@pytest.fixture
def builtin(file):
    return comfy.sd.load_diffusion_model(str(file))


@pytest.fixture
def ours(file, kernel_form):
    return load_model(file)


def load_stock_lora(model, lora, header=None):
    return comfy.sd.load_lora_for_models(model, None, lora, 1.0, 0, header)[0]


def assert_same_effect(ours, builtin, patch=lambda model: model, prompts=None, **options):
    expected = sample_with_ksampler(patch(builtin), prompts, **options)
    assert compute_relative_error(sample_with_ksampler(patch(ours), prompts, **options), expected) < 1e-5
    assert compute_relative_error(sample_with_ksampler(builtin, **options), expected) > 2e-4


def test_the_two_models_agree(ours, builtin):
    expected = sample_with_ksampler(builtin, batch_size=2)
    assert compute_relative_error(sample_with_ksampler(ours, batch_size=2), expected) < 1e-5


@pytest.mark.parametrize("method", METHODS)
def test_our_lora_reaches_the_builtin_models_references(builtin, tmp_path, method):
    prompts = create_prompts(reference_latents=REFERENCES, reference_latents_method=method)
    actual = sample_with_ksampler(apply_lora(builtin, save_checkpoint(LORA, tmp_path / "a.safetensors"), 1), prompts)
    assert compute_relative_error(actual, sample_with_ksampler(load_stock_lora(builtin, LORA), prompts)) < 1e-5
    assert "extra_conds" not in vars(builtin.model)


@pytest.mark.parametrize(
    ("header", "method"),
    [
        ({"software": "ai-toolkit"}, ISOLATED),
        ({"adapter_config": json.dumps({"format": "moss-edit-lora", "model_config": {}})}, TEXT_START),
    ],
)
def test_the_auto_method_follows_a_stock_loaded_lora_under_a_stock_sampler(builtin, monkeypatch, header, method):
    monkeypatch.setattr(PromptSource, "encode_with_images", lambda self: -self.states)  # stands for the vision encoding

    def add_reference(method):
        return [
            references.add_reference(
                [[states, {PROMPT_SOURCE_KEY: PromptSource(None, "", "", states)}]], REFERENCES[0], None, method
            )
            for ((states, _),) in create_prompts()
        ]

    model, calls = load_stock_lora(builtin, LORA, header), []
    with model.model.diffusion_model.layers[0].register_forward_hook(lambda *_: calls.append(1)):
        actual = sample_with_ksampler(model, add_reference(None))
    assert len(calls) == 2 * 2 + 2  # the references of each prompt are still computed only once
    errors = {
        name: compute_relative_error(actual, sample_with_ksampler(model, add_reference(name))) for name in METHODS
    }
    assert errors.pop(method) < 1e-6 and min(errors.values()) > 1e-4


def add_depth_map():
    vae = SimpleNamespace(encode=lambda _: create_tensor(1, 128, 4, 6, seed=5))
    return MossPressControl.execute(*create_prompts(), vae, 1.0, depth_map=torch.ones(1, 64, 96, 3)).result[:2]


def test_control_works_on_the_builtin_model_with_either_lora_node(ours, builtin, tmp_path):
    control = save_checkpoint(CONTROL_LORA, tmp_path / "control.safetensors")
    expected = sample_with_ksampler(apply_lora(ours, control, 1), add_depth_map())
    assert compute_relative_error(sample_with_ksampler(apply_lora(ours, control, 1)), expected) > 1e-2
    zero = save_checkpoint({key: 0 * value for key, value in LORA.items()}, tmp_path / "zero.safetensors")
    stock = load_stock_lora(builtin, CONTROL_LORA)
    for model in (apply_lora(builtin, control, 1), stock, apply_lora(stock, zero, 1), apply_lora(builtin, control, 1)):
        assert compute_relative_error(sample_with_ksampler(model, add_depth_map()), expected) < 1e-5


def test_control_without_its_lora_is_refused_on_the_builtin_model(builtin):
    sample_with_ksampler(load_stock_lora(builtin, CONTROL_LORA))  # leaves the shared embedder widened
    with pytest.raises(ValueError, match="need the control LoRA"):
        sample_with_ksampler(builtin, add_depth_map())


def test_model_sampling_sd3_does_not_change_our_sampler(ours, builtin):
    expected, actual = (
        sample_latent(model, *create_prompts(), create_empty_latent(96, 64), 0, SamplerConfig(3))["samples"]
        for model in (ours, ModelSamplingSD3().patch(builtin, 3.0)[0])
    )
    assert compute_relative_error(actual, expected) < 1e-5


@pytest.mark.parametrize("method", [None, "index", ISOLATED])
@pytest.mark.parametrize("scale_y", [2.0, 0.0])
def test_scale_rope(ours, builtin, method, scale_y):
    def patch(model):
        options = {"scale_x": 0.5, "shift_x": 1.0, "scale_y": scale_y, "shift_y": -2.0, "scale_t": 1.0, "shift_t": 3.0}
        return ScaleROPE.execute(model, **options)[0]

    prompts = create_prompts(reference_latents=REFERENCES, reference_latents_method=method) if method else None
    assert_same_effect(ours, builtin, patch, prompts)


@pytest.mark.parametrize("method", [None, "index_timestep_zero", ISOLATED])
@pytest.mark.parametrize("tile_y", [True, False])
def test_seamless_tiling(ours, builtin, method, tile_y):
    from comfy_extras.nodes_seamless import SeamlessTiling

    prompts = create_prompts(reference_latents=REFERENCES, reference_latents_method=method) if method else None
    assert_same_effect(ours, builtin, lambda model: SeamlessTiling.execute(model, True, tile_y)[0], prompts)


@pytest.mark.parametrize("method", [None, "index", ISOLATED])
def test_the_attention_bias_of_image_strength(ours, builtin, method):
    prompts = create_prompts(reference_latents=REFERENCES if method else None, reference_latents_method=method)
    prompts[0][0][1]["context_attention_bias"] = create_tensor(1, 9)
    assert_same_effect(ours, builtin, prompts=prompts, batch_size=2)


@pytest.mark.parametrize("index", [1, oracles.DEPTH - 1])
def test_block_patches_get_and_can_change_the_same_arguments(ours, builtin, index):
    def patch_block(arguments, extra):
        options = arguments["transformer_options"]
        assert (options["block_index"], options["total_blocks"], options["block_type"]) == (index, 4, "single")
        changed = {"mod": [2 * value for value in arguments["mod"]], "pe": arguments["pe"].flip(1)}
        output = extra["original_block"](arguments | changed)["img"]
        return {"img": output + arguments["vec"][:, None] + output[:, -1:]}

    def patch(model):
        model = model.clone()
        model.set_model_patch_replace(patch_block, "dit", "single_block", index)
        return model

    assert_same_effect(ours, builtin, patch)


def test_an_attention_patch_sees_each_blocks_index(ours, builtin):
    def scale_attention(attend, *arguments, **options):
        return attend(*arguments, **options) * (1 + options["transformer_options"].get("block_index", 0))

    def patch(model):
        model = model.clone()
        model.model_options["transformer_options"]["optimized_attention_override"] = scale_attention
        return model

    assert_same_effect(ours, builtin, patch)


def test_the_files_attention_hints_are_loaded(ours, builtin):
    for model in (ours, builtin):
        assert [block.comfy_attention.config for block in model.model.diffusion_model.layers] == [{"hint": True}] * 4


def test_saving_the_builtin_model_after_our_lora_is_refused(builtin, tmp_path):
    model = apply_lora(builtin, save_checkpoint(LORA, tmp_path / "style.safetensors"), 1)
    with pytest.raises(ValueError, match=r"style\.safetensors beside the weights"):
        comfy.sd.save_checkpoint(str(tmp_path / "saved.safetensors"), model)


def test_the_stock_edit_node_shows_our_clip_the_image(tmp_path, monkeypatch):
    from comfy.text_encoders import moss_image
    from comfy_extras.nodes_moss_image import TextEncodeMOSSImageEdit

    sizes, weights = extract_encoder_weights(oracles.create_encoder().state_dict(), tmp_path)
    tower = {"hidden_size": 128, "intermediate_size": 8, "depth": 1}
    monkeypatch.setitem(qwen35.QWEN35_MODELS, "qwen35_9b", vars(sizes) | {"vision": tower})
    torch.manual_seed(0)
    vision = qwen35.Qwen35VisionModel(qwen35.QWEN35_VISION_DEFAULTS | tower | {"out_hidden_size": 32}, ops=torch.nn)
    weights = add_key_prefix("model.", weights) | vision.state_dict(prefix="visual.")
    stock = comfy.sd.CLIP(ClipTarget(moss_image.MOSSImageTokenizer, moss_image.te(torch.float32)), state_dict=[weights])
    clip = load_encoder(save_checkpoint(weights, tmp_path / "qwen.safetensors"))

    def encode(clip, seed=0):
        images = {f"image_{side}": create_tensor(1, 64, side, 3, seed=seed).sigmoid() for side in (96, 200)}
        return TextEncodeMOSSImageEdit.execute(clip, "Make it blue.", "ai-toolkit", images, image_strength=2.0)[0][0]

    (actual, extras), (expected, _) = encode(clip), encode(stock)
    assert (
        compute_relative_error(actual, expected)
        < 1e-4
        < 1e-2
        < compute_relative_error(encode(clip, seed=1)[0], expected)
    )
    assert extras["context_attention_bias"].shape == actual.shape[:2]
