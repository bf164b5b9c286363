import json

import comfy.hooks
import comfy.sd
import pytest
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict

from comfyui_moss_press.moss_model.checkpoint import CheckpointError
from comfyui_moss_press.moss_model.comfyui.lora import apply_lora
from comfyui_moss_press.moss_model.comfyui.model import load_model
from comfyui_moss_press.moss_model.comfyui.sampling import SamplerConfig, create_empty_latent, sample_latent
from support import oracles
from support.checkpoints import cast_weights, fuse_weights, quantize_weights, save_checkpoint
from support.oracles import WIDTH
from support.workflows import sample_in_process
from tools.bench.systems import compute_relative_error

SHAPES = {
    "layers.0.proj.q": (WIDTH, WIDTH),
    "layers.0.proj.v": (WIDTH, WIDTH),
    "layers.1.proj.qkv": (3 * WIDTH, WIDTH),
    "layers.3.proj.ffn_up_gate": (1024, WIDTH),
    "layers.3.proj.ffn_down": (WIDTH, 512),
    "text_embedder.blocks.0.qkv": (3 * WIDTH, WIDTH),
}
# The names of the two factors, the header, and the scale that they mean at rank 4.
EACH_LAYER = {"format": "moss-edit-lora", "modules": {module: {"rank": 4, "alpha": 1} for module in SHAPES}}
STYLES = {
    "moss-image-edit, by layer": ("{}.lora_A", "{}.lora_B", {"adapter_config": json.dumps(EACH_LAYER)}, 0.25),
    "ai-toolkit": ("diffusion_model.{}.lora_A.weight", "diffusion_model.{}.lora_B.weight", None, 1),
    "kohaku": ("lora_unet_{}.lora_down.weight", "lora_unet_{}.lora_up.weight", None, 0.5),
    "diffsynth": ("{}.lora_A.default.weight", "{}.lora_B.default.weight", None, 1),
    "onetrainer": (
        "transformer.{}.lora_A.weight",
        "transformer.{}.lora_B.weight",
        {"lora_adapter_metadata": json.dumps({"transformer.r": 4, "transformer.lora_alpha": 8})},
        2,
    ),
    "moss-image-edit": ("{}.lora_A", "{}.lora_B", {"adapter_config": json.dumps({"rank": 4, "alpha": 6})}, 1.5),
}


@pytest.fixture(scope="module", params=[dict, fuse_weights], ids=["split", "fused"])
def model(request, tmp_path_factory):
    return load_model(
        save_checkpoint(
            request.param(oracles.create_dit().state_dict()), tmp_path_factory.mktemp("dit") / "a.safetensors"
        )
    )


@pytest.fixture
def file(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "style.safetensors"


def make_random(*shape):
    return 0.1 * torch.randn(*shape)


def make_patched_oracle(changes, weights=None):
    """`changes` maps a module to a function of its weight. A qkv of the main blocks is taken as q, k and v stacked."""
    weights = dict(weights or oracles.create_dit().state_dict())
    for module, change_weight in changes.items():
        keys = [f"{module}.weight"] if f"{module}.weight" in weights else [f"{module[:-3]}{n}.weight" for n in "qkv"]
        weights |= zip(
            keys, change_weight(torch.cat([weights[key].float() for key in keys])).chunk(len(keys)), strict=True
        )
    return oracles.create_dit_from_weights(weights)


def make_low_rank_lora(style="ai-toolkit", size=1.0):
    down_key, up_key, header, scale = STYLES[style]
    lora, differences = {}, {}
    for module, (outputs, inputs) in SHAPES.items():
        name = module.replace(".", "_") if style == "kohaku" else module
        down, up = make_random(4, inputs), size * make_random(outputs, 4)
        lora |= {down_key.format(name): down, up_key.format(name): up}
        if style == "kohaku":
            lora[f"lora_unet_{name}.alpha"] = torch.tensor(2.0)
        differences[module] = scale * up @ down
    return lora, header, differences


def create_additions(differences, strength=1.0):
    return {module: lambda weight, d=d: weight + strength * d for module, d in differences.items()}


def assert_samples_like(model, oracle):
    actual = sample_in_process(model, steps=2)
    assert compute_relative_error(actual, oracles.sample_latent(oracle, steps=2)) < 2e-5
    assert compute_relative_error(actual, oracles.sample_latent(steps=2)) > 2e-4


@pytest.mark.parametrize("style", STYLES)
def test_every_trainers_keys(model, file, style):
    lora, header, differences = make_low_rank_lora(style)
    assert_samples_like(
        apply_lora(model, save_checkpoint(lora, file, header), 0.8),
        make_patched_oracle(create_additions(differences, 0.8)),
    )


@pytest.mark.parametrize("options", [{}, {"use_dora": True}, {"use_rslora": True, "alpha_pattern": {"proj.v": 3}}])
@pytest.mark.usefixtures("kernel_form")
def test_peft_agrees_on_its_own_files(model, file, options):
    config = LoraConfig(r=4, lora_alpha=8, target_modules=["q", "v", "ffn_down"], init_lora_weights=False, **options)
    trained = get_peft_model(oracles.create_dit_from_weights(oracles.create_dit().state_dict()), config)
    header = {"lora_adapter_metadata": json.dumps(config.to_dict(), default=list)}
    save_checkpoint(get_peft_model_state_dict(trained), file, header)
    assert_samples_like(apply_lora(model, file, 1), trained.merge_and_unload())


@pytest.mark.parametrize("kind", ["lokr", "factored lokr", "loha", "dora"])
def test_lycoris_kinds(model, file, kind):
    lora, changes = {}, {}
    for module, (outputs, inputs) in SHAPES.items():
        a, b, c, d = (
            make_random(outputs, 4),
            make_random(4, inputs),
            10 * make_random(outputs, 4),
            make_random(4, inputs),
        )
        w1, magnitude = 10 * make_random(4, 8), 0.5 + torch.rand(outputs, 1)
        w2_a, w2_b = a[: outputs // 4], b[:, : inputs // 8]
        parts, difference = {
            "lokr": ({"lokr_w1": w1, "lokr_w2": w2_a @ w2_b}, torch.kron(w1, w2_a @ w2_b)),
            "factored lokr": ({"lokr_w1": w1, "lokr_w2_a": w2_a, "lokr_w2_b": w2_b}, torch.kron(w1, w2_a @ w2_b) / 2),
            "loha": ({"hada_w1_a": a, "hada_w1_b": b, "hada_w2_a": c, "hada_w2_b": d}, (a @ b) * (c @ d) / 2),
            "dora": ({"lora_up.weight": a, "lora_down.weight": b, "dora_scale": magnitude}, a @ b / 2),
        }[kind]
        parts["alpha"] = torch.tensor(2.0)
        lora |= {f"lora_unet_{module.replace('.', '_')}.{part}": value for part, value in parts.items()}

        def change_weight(weight, difference=difference, magnitude=magnitude):
            full = weight + difference
            return weight.lerp(magnitude * torch.nn.functional.normalize(full) if kind == "dora" else full, 0.7)

        changes[module] = change_weight
    assert_samples_like(apply_lora(model, save_checkpoint(lora, file), 0.7), make_patched_oracle(changes))


@pytest.mark.usefixtures("kernel_form")
def test_a_control_loras_embedder_replaces_the_models(model, file):
    lora, _, differences = make_low_rank_lora("diffsynth")
    embedder = {"video_embedder.weight": make_random(WIDTH, 384), "video_embedder.bias": make_random(WIDTH)}
    replaced = (
        oracles.create_dit().state_dict()
        | embedder
        | {"video_embedder.weight": embedder["video_embedder.weight"][:, :128]}
    )
    assert_samples_like(
        apply_lora(model, save_checkpoint(lora | embedder, file), 1),
        make_patched_oracle(create_additions(differences), replaced),
    )


@pytest.mark.usefixtures("kernel_form")
def test_loras_chain_and_leave_the_model_as_it_was(model, file):
    lora, _, differences = make_low_rank_lora()
    twice = apply_lora(apply_lora(model, save_checkpoint(lora, file), 1.0), file, -0.4)
    assert_samples_like(twice, make_patched_oracle(create_additions(differences, 0.6)))
    assert compute_relative_error(sample_in_process(model), oracles.sample_latent()) < 2e-5


def test_fused_kernels_are_told_to_call_a_layer_for_as_long_as_it_has_a_branch(model, file):
    layer, flags = model.model.diffusion_model.get_submodule("layers.3.proj.ffn_down"), []
    with layer.register_forward_hook(lambda *_: flags.append(getattr(layer, "comfy_force_forward", False))):
        sample_in_process(apply_lora(model, save_checkpoint(make_low_rank_lora()[0], file), 1), steps=1, cfg=1.0)
        sample_in_process(model, steps=1, cfg=1.0)
    assert flags == [True, False]


@pytest.mark.parametrize("storage", ["bf16", "int8"])
def test_a_few_step_loras_small_update_survives(file, storage):
    """Measured at one layer: int8 also rounds activations, and in later layers that noise would hide the update."""
    stored = dequantized = cast_weights(oracles.create_dit().state_dict(), torch.bfloat16)
    if storage == "int8":
        stored, dequantized = quantize_weights(oracles.create_dit().state_dict(), "int8_tensorwise")
    model, calls = load_model(save_checkpoint(stored, file.with_stem("dit"))), []
    lora, _, differences = make_low_rank_lora(size=1e-3)
    layer = model.model.diffusion_model.get_submodule("layers.0.proj.v")
    with layer.register_forward_hook(lambda _, inputs, output: calls.append((inputs[0], output.clone()))):
        sample_in_process(apply_lora(model, save_checkpoint(lora, file), 1), steps=1, cfg=1.0)
    ((x, output),), difference = calls, differences["layers.0.proj.v"]
    assert compute_relative_error(output - layer(x), x @ difference.T) < 0.01
    weight = dequantized["layers.0.proj.v.weight"].bfloat16()
    assert (
        compute_relative_error((weight + difference).bfloat16() - weight, difference) > 0.5
    )  # merging loses most of it


def load_stock_lora(model, lora, header=None):
    return comfy.sd.load_lora_for_models(model, None, lora, 0.8, 0, header)[0]


@pytest.mark.parametrize("style", STYLES)
def test_comfyuis_lora_loader_applies_every_tensor_or_names_our_node(model, file, style):
    lora, header, differences = make_low_rank_lora(style)
    if style == "onetrainer":  # ComfyUI reads these keys, but not the alpha in the header
        with pytest.raises(ValueError, match=r"alpha in this LoRA's header.*MossPressLora"):
            load_stock_lora(model, {key.replace("transformer", "diffusion_model"): lora[key] for key in lora}, header)
    assert_samples_like(load_stock_lora(model, lora, header), make_patched_oracle(create_additions(differences, 0.8)))


@pytest.mark.parametrize(
    "extra",
    [
        {"diffusion_model.layers.40.proj.o.lora_A.weight": make_random(4, WIDTH)},
        {"video_embedder.weight": make_random(WIDTH, 384)},
        {"diffusion_model.video_embedder.set_weight": make_random(WIDTH, 384)},
    ],
)
def test_comfyuis_lora_loader_stops_at_what_it_cannot_apply(model, extra):
    with pytest.raises(ValueError, match="MossPressLora"):
        load_stock_lora(model, make_low_rank_lora()[0] | extra)


def test_a_lora_hook_that_would_lose_tensors_is_refused(model):
    hooks = comfy.hooks.create_hook_lora(make_low_rank_lora("diffsynth")[0], 1.0, 0.0)
    prompts = [[[oracles.compute_hidden_states(text), {"hooks": hooks}]] for text in ("a", "")]
    with pytest.raises(ValueError, match=r"as a hook.*MossPressLora"):
        sample_latent(model, *prompts, create_empty_latent(96, 64), 0, SamplerConfig(1))


def test_a_saved_checkpoint_has_the_lora_or_is_refused(model, file):
    lora, _, differences = make_low_rank_lora()
    saved = file.with_stem("saved")
    with pytest.raises(ValueError, match=r"style\.safetensors beside the weights.*LoraLoaderModelOnly"):
        comfy.sd.save_checkpoint(str(saved), apply_lora(model, save_checkpoint(lora, file), 0.8))
    comfy.sd.save_checkpoint(str(saved), load_stock_lora(model, lora))
    assert_samples_like(load_model(saved), make_patched_oracle(create_additions(differences, 0.8)))


@pytest.mark.parametrize(
    "stray",
    [
        {"lora_te_layers_0_mlp.lora_up.weight": make_random(4, 4)},
        {"layers.40.proj.o.lora_A": make_random(4, WIDTH), "layers.40.proj.o.lora_B": make_random(WIDTH, 4)},
        {"layers.2.proj.o.lora_A": make_random(4, WIDTH)},
        {"layers.2.proj.o.lora_A": make_random(4, 99), "layers.2.proj.o.lora_B": make_random(WIDTH, 4)},
        {"layers.2.proj.o.lora_A": make_random(4, WIDTH), "layers.2.proj.o.lora_B": make_random(WIDTH, 5)},
        {"layers.2.proj.o.oft_blocks": make_random(4, 4)},
    ],
)
@pytest.mark.parametrize("alone", [True, False])
def test_what_does_not_fit_is_listed(model, file, stray, alone):
    with pytest.raises(CheckpointError) as error:
        apply_lora(model, save_checkpoint(stray if alone else make_low_rank_lora()[0] | stray, file), 1)
    assert all(name in str(error.value) for name in (file.name, *stray))
    assert "layers.0" not in str(error.value)
