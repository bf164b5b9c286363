import copy
import gc
import json
import pickle
import weakref
from functools import partial

import pytest
import torch
from transformers import Qwen2VLImageProcessor, Qwen3_5Config, Qwen3_5Model

from comfyui_moss_press.moss_model import cpu
from comfyui_moss_press.moss_model.checkpoint import CheckpointError
from comfyui_moss_press.moss_model.comfyui import references as comfyui_references
from comfyui_moss_press.moss_model.comfyui import vision
from comfyui_moss_press.moss_model.comfyui.conditioning import encode_prompt
from comfyui_moss_press.moss_model.comfyui.encoder import load_encoder
from comfyui_moss_press.moss_model.comfyui.lora import apply_lora
from comfyui_moss_press.moss_model.comfyui.sampling import SamplerConfig, sample_latent
from comfyui_moss_press.moss_model.config import DiTConfig
from comfyui_moss_press.moss_model.dit import MossDiT
from comfyui_moss_press.moss_model.references import ISOLATED, METHODS, TEXT_START
from comfyui_moss_press.moss_model.solver import compute_sigmas
from support import oracles
from support.checkpoints import add_key_prefix, save_checkpoint
from support.oracles import NEGATIVE, PROMPT, WIDTH
from support.workflows import Workflow, sample_in_process
from tools.bench.systems import compute_relative_error

MOSS_EDIT = {"adapter_config": json.dumps({"format": "moss-edit-lora", "metadata": {"model_config": {}}})}
REPACKED = {"adapter_config": json.dumps({"format": "moss-edit-lora", "metadata": {}})}
AI_TOOLKIT = {"software": json.dumps({"name": "ai-toolkit"})}


@pytest.fixture
def references():
    torch.manual_seed(0)
    return [torch.randn(1, 128, 3, 5), torch.randn(1, 128, 7, 2)]


@pytest.fixture(scope="module")
def vision_models(tmp_path_factory):
    """transformers' whole Qwen3.5, and our CLIP on its weights."""
    torch.manual_seed(0)
    tower = {"depth": 2, "hidden_size": 128, "intermediate_size": 48, "num_heads": 16, "out_hidden_size": 32}
    config = Qwen3_5Config(
        text_config=oracles.create_encoder().config.to_dict(), vision_config=tower | {"initializer_range": 0.1}
    )
    oracle = Qwen3_5Model(config).eval().requires_grad_(False)
    oracle.language_model = oracles.create_encoder()
    file = save_checkpoint(
        add_key_prefix("model.", oracle.state_dict()), tmp_path_factory.mktemp("qwen") / "whole.safetensors"
    )
    return oracle, load_encoder(file)


@pytest.fixture
def notifications(monkeypatch):
    monkeypatch.setattr(comfyui_references, "notify_user", (messages := []).append)
    return messages


def add_header_lora(model, tmp_path, header):
    """A LoRA that changes nothing, so that only its header counts."""
    nothing = {"layers.0.proj.o.lora_A": torch.zeros(1, WIDTH), "layers.0.proj.o.lora_B": torch.zeros(WIDTH, 1)}
    return apply_lora(model, save_checkpoint(nothing, tmp_path / f"{len(str(header))}.safetensors", header), 1)


def sample_edit(model, references, method=None, texts=(PROMPT, NEGATIVE), batch=1, **config):
    keys = {"reference_latents": references, "reference_latents_method": method}
    prompts = ([[oracles.compute_hidden_states(text), keys]] for text in texts)
    return sample_latent(
        model, *prompts, {"samples": torch.zeros(batch, 128, 4, 6)}, 0, SamplerConfig(**{"steps": 3} | config)
    )["samples"]


def sample_edit_with_oracle(references, method, texts=(PROMPT, NEGATIVE), start=None):
    def guided(x, sigma):
        velocity = partial(oracles.predict_edit_velocity, x, sigma, references, method)
        return velocity(texts[1], (oracles.AUTO_SKIPPED,)).lerp(velocity(texts[0]), 3.0)

    return oracles.run_euler(compute_sigmas(3, 5), guided, start)


def test_the_plain_computation_is_diffsynths_without_references():
    inputs = oracles.create_noise(), torch.tensor(0.6)
    assert (
        compute_relative_error(oracles.predict_edit_velocity(*inputs, [], "index"), oracles.predict_velocity(*inputs))
        < 1e-5
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("texts", [(PROMPT, NEGATIVE), ("red", "blue")], ids=["two lengths", "one batch"])
@pytest.mark.usefixtures("kernel_form")
def test_each_method_is_the_plain_masked_computation(loaded, references, method, texts, monkeypatch):
    monkeypatch.setattr(cpu, "SLICE_VALUES", 2000)
    actual = sample_edit(loaded[0], references, method, texts)
    errors = {
        other: compute_relative_error(actual, sample_edit_with_oracle(references, other, texts)) for other in METHODS
    }
    assert errors.pop(method) < 1e-5
    assert min(errors.values()) > 1e-4


@pytest.mark.parametrize("method", ["index_timestep_zero", TEXT_START])
@pytest.mark.usefixtures("kernel_form")
def test_a_batch_of_references_pairs_with_a_batch_of_images(loaded, references, method):
    pair = torch.cat((references[0], -references[0]))
    actual = sample_edit(loaded[0], [pair, references[1]], method, ("red", "blue"), batch=2)
    expected = sample_edit_with_oracle(
        [pair[1:], references[1]], method, ("red", "blue"), oracles.create_noise(batch=2)[1:]
    )
    assert compute_relative_error(actual[1:], expected) < 1e-5


@pytest.mark.parametrize("speed", ["exact", "draft"])
def test_isolated_references_are_computed_once_a_run_and_then_freed(loaded, references, monkeypatch, speed):
    computed, compute = [], MossDiT.compute_reference_keys

    def record_keys(*arguments):
        result = compute(*arguments)
        computed.append(weakref.ref(result[0][0]))
        return result

    monkeypatch.setattr(MossDiT, "compute_reference_keys", record_keys)
    first = sample_edit(loaded[0], references, ISOLATED, steps=6, speed=speed)
    references[0].neg_()
    assert not torch.equal(sample_edit(loaded[0], references, ISOLATED, steps=6, speed=speed), first)
    gc.collect()
    assert [keys() for keys in computed] == [None, None]


def test_the_estimate_counts_the_kept_keys_and_values(loaded, references):
    model, text = loaded[0].model, {"cross_attn": torch.ones(1, 9, 32)}
    plain, editing_ = (
        model.memory_required([1, 128, 8, 8], {key: [shape] for key, shape in model.extra_conds_shapes(**keys).items()})
        for keys in (text, text | {"reference_latents": references})
    )
    assert editing_ - plain == 2 * oracles.DEPTH * (15 + 14) * WIDTH * 4


def test_stock_reference_nodes(server_with_release):
    workflow = Workflow(server_with_release)
    earlier = workflow.add_sampler(workflow.model, workflow.text, workflow.latent, steps=4)
    added = (workflow.add("ReferenceLatent", conditioning=workflow.text[n], latent=earlier) for n in (0, 1))
    choose = partial(workflow.add, "FluxKontextMultiReferenceLatentMethod", reference_latents_method="index")
    workflow.text = [choose(conditioning=one) for one in added]
    assert (
        compute_relative_error(
            workflow.run_sampler(steps=3), sample_edit_with_oracle([oracles.sample_latent()], "index")
        )
        < 1e-4
    )


def test_a_method_of_another_model_is_refused(loaded, references):
    with pytest.raises(ValueError, match="no reference method 'offset'"):
        sample_edit(loaded[0], references, "offset")


def test_the_loras_header_gives_the_default_method(loaded, references, tmp_path):
    model = add_header_lora(
        add_header_lora(loaded[0], tmp_path, AI_TOOLKIT), tmp_path, MOSS_EDIT
    )  # a style, then an edit LoRA
    assert (
        compute_relative_error(sample_edit(model, references), sample_edit_with_oracle(references, TEXT_START)) < 1e-5
    )
    assert (
        compute_relative_error(sample_edit(model, references, "index"), sample_edit_with_oracle(references, "index"))
        < 1e-5
    )
    assert (
        compute_relative_error(sample_edit(loaded[0], references), sample_edit_with_oracle(references, ISOLATED)) < 1e-5
    )


def test_the_released_model_says_when_references_will_be_ignored(
    loaded, references, tmp_path, notifications, monkeypatch
):
    sample_edit(loaded[0], references)
    monkeypatch.setattr(DiTConfig, "depth", oracles.DEPTH)
    sample_in_process(loaded[0])
    sample_edit(add_header_lora(loaded[0], tmp_path, MOSS_EDIT), references)
    assert notifications == []
    sample_edit(loaded[0], references)
    sample_edit(add_header_lora(loaded[0], tmp_path, None), references)
    assert "will be ignored" in notifications[0] and "No LoRA here says" in notifications[1]


def encode_with_transformers(oracle, text, images):
    processor = Qwen2VLImageProcessor(
        patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3, size={"shortest_edge": 65536, "longest_edge": 2**24}
    )
    shown = processor([(255 * image[0]).round().byte().numpy() for image in images], return_tensors="pt")
    pads = ("<|image_pad|>" * (int(grid.prod()) // 4) for grid in shown["image_grid_thw"])
    opening = "".join(f"Picture {n}: <|vision_start|>{pad}<|vision_end|>" for n, pad in enumerate(pads, 1))
    get_token_ids = torch.tensor([oracles.tokenize_prompt(opening + text)])
    return oracle(
        get_token_ids, mm_token_type_ids=(get_token_ids == 248056).int(), use_cache=False, **shown
    ).last_hidden_state


def make_image(height, width):
    coarse = torch.rand(1, 3, 5, 5, generator=torch.Generator().manual_seed(height))
    return (
        torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear").movedim(1, -1) * 255
    ).round() / 255


@pytest.mark.parametrize("sizes", [[(256, 320), (384, 192)], [(100, 170)]])
def test_the_vision_path_is_transformers(vision_models, references, sizes):
    oracle, clip = vision_models
    conditioning, images = encode_prompt(clip, "Make it blue."), [make_image(*size) for size in sizes]
    for one in images:
        conditioning = comfyui_references.add_reference(conditioning, references[0], one.clone, ISOLATED)
    assert compute_relative_error(conditioning[0][0], encode_with_transformers(oracle, "Make it blue.", images)) < 5e-5


@pytest.mark.parametrize(("header", "loads"), [(MOSS_EDIT, 0), (REPACKED, 2), (AI_TOOLKIT, 2)])
def test_the_tower_is_loaded_only_for_loras_that_use_it(
    loaded, vision_models, references, tmp_path, monkeypatch, header, loads
):
    oracle, clip = vision_models
    towers, load, shown = [], vision._load_tower, make_image(256, 256)
    monkeypatch.setattr(vision, "_load_tower", lambda *arguments: towers.append(1) or load(*arguments))
    prompts = [
        comfyui_references.add_reference(encode_prompt(clip, text), references[0], shown.clone, None)
        for text in ("red", "")
    ]
    model = add_header_lora(loaded[0], tmp_path, header)
    assert not towers
    for seed in (1, 0):  # a new seed encodes nothing again
        actual = sample_latent(model, *prompts, {"samples": torch.zeros(1, 128, 4, 6)}, seed, SamplerConfig(3))[
            "samples"
        ]
    assert len(towers) == loads
    texts = [encode_with_transformers(oracle, text, [shown]) if loads else text for text in ("red", "")]
    assert (
        compute_relative_error(
            actual, sample_edit_with_oracle(references[:1], ISOLATED if loads else TEXT_START, texts)
        )
        < 1e-4
    )


def test_images_are_reduced_for_the_tower_by_area():
    assert vision.downscale_image(torch.ones(2, 512, 2048, 3), 384).shape == (1, 192, 768, 3)
    assert vision.downscale_image(torch.ones(1, 64, 80, 3), 384).shape == (1, 64, 80, 3)


def test_an_encoder_without_a_tower_says_so(tmp_path, references):
    clip = load_encoder(save_checkpoint(oracles.create_encoder().state_dict(), tmp_path / "text only.safetensors"))
    with pytest.raises(CheckpointError, match=r"text only\.safetensors: has no vision tower"):
        comfyui_references.add_reference(encode_prompt(clip, "a"), references[0], make_image(64, 64).clone, ISOLATED)


def test_conditioning_changed_by_another_node_is_kept_with_a_notice(vision_models, references, notifications):
    ((states, extras),) = encode_prompt(vision_models[1], "a")
    changed = 2 * states
    assert comfyui_references.add_reference([[changed, extras]], references[0], None, ISOLATED)[0][0] is changed
    assert "straight to MossPressReference" in notifications[0]


def test_copying_or_saving_conditioning_leaves_the_encoder_behind(loaded):
    conditioning = encode_prompt(loaded[1], "a")
    assert len(pickle.dumps(conditioning)) < 20_000
    assert torch.equal(copy.deepcopy(conditioning)[0][0], conditioning[0][0])
