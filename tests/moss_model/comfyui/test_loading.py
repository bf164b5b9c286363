import os
import pickle
import shutil

import folder_paths
import numpy as np
import pytest
import torch
from comfy.cli_args import args
from comfy.quant_ops import QUANT_ALGOS
from PIL import Image
from tokenizers import Tokenizer
from tokenizers.models import BPE

from comfyui_moss_press.moss_model.checkpoint import CheckpointError, extract_dit_weights
from comfyui_moss_press.moss_model.comfyui.encoder import load_encoder
from comfyui_moss_press.moss_model.comfyui.loading import find_release_directories, load_release, load_vae
from comfyui_moss_press.moss_model.comfyui.model import load_model
from comfyui_moss_press.nodes.loaders import MossPressLoader
from support import oracles
from support.checkpoints import (
    add_key_prefix,
    cast_weights,
    encode_json_tensor,
    fuse_weights,
    quantize_weights,
    save_checkpoint,
)
from support.workflows import Workflow, sample_in_process
from tools.bench.systems import compute_relative_error


@pytest.fixture
def weights():
    return oracles.create_dit().state_dict()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "模型 copy.safetensors"


@pytest.fixture
def damaged_release(release, tmp_path):
    """A copy of the released directory, whose files a test may delete or replace."""
    return shutil.copytree(release, tmp_path / "damaged", copy_function=os.link)


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2]
)
@pytest.mark.parametrize(("form", "prefix"), [(dict, ""), (fuse_weights, ""), (fuse_weights, "model.diffusion_model.")])
def test_single_files_sample_as_diffsynth_does(weights, file, dtype, form, prefix):
    rounded = cast_weights(weights, dtype)
    model = load_model(save_checkpoint(add_key_prefix(prefix, form(rounded)), file))
    assert (
        compute_relative_error(
            sample_in_process(model), oracles.sample_latent(oracles.create_dit_from_weights(rounded))
        )
        < 1e-4
    )
    assert model.model_size() < 1.01 * file.stat().st_size  # weights stay in the file's type


@pytest.mark.parametrize("name", ["int8_tensorwise", "float8_e4m3fn"])
@pytest.mark.parametrize("form", [dict, fuse_weights])
def test_quantised_files_stay_quantised_and_close(weights, file, name, form):
    model = load_model(save_checkpoint(quantize_weights(form(weights), name)[0], file))
    assert 1e-5 < compute_relative_error(sample_in_process(model), oracles.sample_latent()) < 0.02
    assert model.model_size() < 1.01 * file.stat().st_size


@pytest.mark.parametrize("marking", ["scaled_fp8", "header", "header without prefix"])
def test_older_ways_of_marking_fp8(weights, file, marking):
    stored, dequantized = quantize_weights(weights, "float8_e4m3fn")
    layers = [
        key.removesuffix(".comfy_quant") for key in list(stored) if key.endswith("quant") and stored.pop(key).any()
    ]
    header, prefix = None, "model.diffusion_model."
    if marking == "scaled_fp8":
        stored = {key.replace("weight_scale", "scale_weight"): value for key, value in stored.items()}
        stored["scaled_fp8"] = torch.zeros(2, dtype=torch.float8_e4m3fn)
    else:
        marks = {prefix * (marking == "header") + layer: {"format": "float8_e4m3fn"} for layer in layers}
        header = {"_quantization_metadata": bytes(encode_json_tensor({"layers": marks})).decode()}
    model = load_model(save_checkpoint(add_key_prefix(prefix, stored), file, header))
    assert (
        compute_relative_error(
            sample_in_process(model), oracles.sample_latent(oracles.create_dit_from_weights(dequantized))
        )
        < 1e-4
    )


def test_single_file_nodes(server_with_release, weights):
    models = server_with_release.base / "models"
    save_checkpoint(fuse_weights(weights), models / "diffusion_models" / "moss.safetensors")
    save_checkpoint(
        add_key_prefix("model.language_model.", oracles.create_encoder().state_dict()),
        models / "text_encoders" / "qwen.safetensors",
    )
    workflow = Workflow(server_with_release)
    workflow.model = workflow.add("MossPressModelLoader", unet_name="moss.safetensors")
    clip = workflow.add("MossPressTextEncoderLoader", clip_name="qwen.safetensors")
    workflow.text = workflow.add("MossPressEncode", clip=clip, prompt=oracles.PROMPT, negative=oracles.NEGATIVE)
    assert compute_relative_error(workflow.run_sampler(), oracles.sample_latent()) < 1e-4


@pytest.mark.parametrize("flag", ["fp16_unet", "bf16_unet"])
def test_half_precision_stays_finite_past_65504(weights, file, monkeypatch, flag):
    loud = weights | {key: value * 30 for key, value in weights.items() if key.endswith("ffn_up_gate.weight")}
    loud |= {key: value * 5e3 for key, value in weights.items() if key.endswith("ffn_down.weight")}
    loud["text_embedder.proj.weight"] = weights["text_embedder.proj.weight"] * 1e5
    oracle, peaks = oracles.create_dit_from_weights(loud), []
    for module in (oracle.layers[0].proj["ffn_down"], oracle.layers[-1], oracle.text_embedder):
        module.register_forward_hook(lambda _, __, output: peaks.append(output.abs().max()))
    expected = oracles.sample_latent(oracle, steps=1)
    assert min(peaks[:3]) > 65504

    monkeypatch.setattr(args, flag, True)
    monkeypatch.setattr("comfy.model_management.unet_manual_cast", lambda *_: None)  # as on a card that has the type
    model = load_model(save_checkpoint(loud, file))
    assert model.model.get_dtype_inference().itemsize == 2
    assert compute_relative_error(sample_in_process(model, steps=1), expected) < 0.06


def test_the_vae_is_diffsynths(loaded):
    vae, latent = loaded[2], oracles.create_noise()
    image = (oracles.create_vae().decode(latent) / 2 + 0.5).clamp(0, 1)
    assert vae.vae_dtype == torch.float32
    assert compute_relative_error(vae.decode(latent).movedim(-1, 1), image) < 1e-5
    assert compute_relative_error(vae.encode(image.movedim(1, -1)), oracles.create_vae().encode(2 * image - 1)) < 1e-5


def test_the_oracle_vae_has_the_released_keys():
    rows = (line.split("\t") for line in oracles.find_shared_data("vae.keys.tsv").read_text().splitlines())
    assert dict(rows) == {key: ",".join(map(str, w.shape)) for key, w in oracles.create_vae().state_dict().items()}


def test_from_prompt_to_saved_image(server_with_release):
    workflow = Workflow(server_with_release)
    sampled = workflow.add_sampler(workflow.model, workflow.text, workflow.latent, steps=4)
    decoded = workflow.add("VAEDecode", samples=sampled, vae=workflow.vae)
    saved = workflow.add("SaveImage", images=decoded, filename_prefix="poster")
    image = Image.open(
        server_with_release.get_file_path(server_with_release.run_workflow(workflow)[saved.id]["images"][0])
    )
    expected = (oracles.create_vae().decode(oracles.sample_latent())[0].movedim(0, -1) * 127.5 + 127.5).clamp(0, 255)
    assert np.abs(np.asarray(image) - expected.numpy()).max() < 1.1


def test_directories_are_found_in_extra_paths(release, tmp_path, monkeypatch):
    import folder_paths

    (tmp_path / "OpenMOSS" / "SFT" / "transformer").mkdir(parents=True)
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "diffusers", ([release.parent, tmp_path], ["folder"]))
    assert list(find_release_directories()) == ["oracle", "OpenMOSS/SFT", "miniature"]


def test_a_wired_name_cannot_leave_the_model_directories(release, monkeypatch):
    """ComfyUI validates a typed name, but not one that arrives on a wire, so the node is called directly."""
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "diffusers", ([str(release.parent)], set()))
    assert len(MossPressLoader.execute("oracle").result) == 3
    with pytest.raises(ValueError, match=r"\.\./diffusers/oracle.*Choose"):
        MossPressLoader.execute("../diffusers/oracle")


def get_load_error(load, path):
    with pytest.raises(CheckpointError) as error:
        load(path)
    return str(error.value)


@pytest.mark.parametrize(
    ("load", "cause"), [(load_model, "not a MOSS"), (load_encoder, "not a Qwen"), (load_vae, "not a FLUX.2")]
)
def test_a_file_of_another_model(file, load, cause):
    message = get_load_error(load, save_checkpoint({"double_blocks.0.img_attn.qkv.weight": torch.ones(3, 3)}, file))
    assert file.name in message and cause in message


@pytest.mark.parametrize("kept", [0, 5, 300, -1000])
def test_a_download_cut_short(weights, file, kept):
    file.write_bytes(save_checkpoint(weights, file).read_bytes()[:kept])
    assert f"{file.name}: is cut short" in get_load_error(load_model, file)


@pytest.mark.parametrize("part", ["transformer", "text_encoder"])
@pytest.mark.parametrize("indexed", [True, False])
def test_a_missing_shard(damaged_release, part, indexed):
    shard = sorted((damaged_release / part).glob("*.safetensors"))[1]
    shard.unlink()
    if not indexed:
        next((damaged_release / part).glob("*.index.json")).unlink()
    assert f"{shard.name}: is missing" in get_load_error(load_release, damaged_release)


def test_a_missing_part_and_a_broken_tokenizer(damaged_release):
    (damaged_release / "tokenizer" / "tokenizer.json").unlink()
    with pytest.raises(ValueError, match=r"tokenizer in .*damaged"):
        load_release(damaged_release)
    Tokenizer(BPE()).save(str(damaged_release / "tokenizer" / "tokenizer.json"))
    with pytest.raises(ValueError, match="does not have Qwen3"):
        load_release(damaged_release)
    shutil.rmtree(damaged_release / "vae")
    assert "has no vae directory" in get_load_error(load_release, damaged_release)


@pytest.mark.parametrize(
    ("change_weights", "cause"),
    [
        ({"layers.1.norm2.weight": None}, "lacks layers.1.norm2.weight"),
        ({"layers.1.extra.weight": torch.ones(1)}, "unknown layers.1.extra.weight"),
        ({"layers.1.proj.o.weight": torch.ones(2, 2)}, "wrong shape or type for layers.1.proj.o.weight"),
        ({"layers.1.proj.o.weight": torch.ones(256, 256, dtype=torch.int8)}, "wrong shape or type"),
        ({"layers.1.proj.o.weight_scale": torch.ones(1)}, "unknown layers.1.proj.o.weight_scale"),
        ({"layers.1.proj.o.comfy_quant": encode_json_tensor({"format": "w1"})}, "'w1', which needs ComfyUI of a later"),
    ],
)
def test_tensors_that_would_draw_noise(weights, file, change_weights, cause):
    changed = {key: value for key, value in (weights | change_weights).items() if value is not None}
    assert cause in get_load_error(load_model, save_checkpoint(changed, file))


def test_a_newer_format_names_its_comfyui_and_loads_there(weights, file, monkeypatch):
    marked = {"layers.1.proj.o.comfy_quant": encode_json_tensor({"format": "asym_w4a8_int8"})}
    monkeypatch.delitem(QUANT_ALGOS, "asym_w4a8_int8", raising=False)
    assert "needs ComfyUI 0.31.0" in get_load_error(load_model, save_checkpoint(weights | marked, file))
    packed = {
        "layers.1.proj.o.weight": torch.ones(256, 128, dtype=torch.int8),
        "layers.1.proj.o.weight_codebook": torch.ones(16),
    }
    assert extract_dit_weights(weights | marked | packed, file)[0].width == 256


def test_a_vae_that_lacks_a_tensor(file):
    weights = cast_weights(oracles.create_vae().state_dict(), torch.float8_e4m3fn)
    del weights["decoder.conv_out.bias"]
    assert "lacks 1 of" in get_load_error(load_vae, save_checkpoint(weights, file))


@pytest.mark.parametrize("name", ["model.ckpt", "model.safetensors"])
def test_a_pickle_is_never_opened(tmp_path, name):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / name).write_bytes(pickle.dumps(Trap()))
    assert "safetensors" in get_load_error(load_model, tmp_path / name)
    assert not (tmp_path / "ran").exists()
