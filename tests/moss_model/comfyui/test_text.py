import copy
import json
from functools import partial

import comfy.sd
import pytest
import torch
from comfy.quant_ops import QUANT_ALGOS
from comfy.supported_models_base import ClipTarget
from comfy.text_encoders import qwen35

from comfyui_moss_press.moss_model.comfyui.conditioning import encode_prompt
from comfyui_moss_press.moss_model.comfyui.encoder import extract_encoder_weights, load_encoder
from comfyui_moss_press.moss_model.comfyui.tokenizer import count_prompt_tokens, load_default_vocabulary
from comfyui_moss_press.moss_model.tokenizer import IM_END, THINK
from support import oracles
from support.checkpoints import add_key_prefix, cast_weights, encode_json_tensor, quantize_weights, save_checkpoint
from support.workflows import Workflow
from tools.bench.systems import compute_relative_error
from tools.comfy_server import WorkflowError

W4A8 = QUANT_ALGOS.keys() & {"asym_w4a8_int8"}  # from ComfyUI 0.31
AWKWARD = "Café “Noël” – 9,50 € 春节"
TEXTS = [
    "",
    AWKWARD,
    "{A|B} https://example.com (2 for 1)",
    "word embedding: a vector",
    r"\(x^2\) (bold:1.4)",
    "สวัสดีครับ नमस्ते مَرْحَبًا 👩‍👩‍👧 ❤️",
    "cafe\u0301",
    "\n  two\r\n\nlines\t ",
    oracles.PROMPT,
]


def get_token_ids(clip, text):
    ((section,),) = clip.tokenize(text).values()
    return [token for token, _ in section]


def make_menu(boxes):
    items = [
        {"label": "text", "caption": "Small serif menu line.", "text": f"Dish {n} 9.50", "bbox": [n, -400, n + 9, 40]}
        for n in range(boxes)
    ]
    return {"summary": {"caption": "A menu."}, "items": items, "bbox_coord_space": "abs_centralized"}


@pytest.mark.parametrize("text", TEXTS)
def test_tokens_are_transformers_from_either_vocabulary(loaded, text):
    assert (
        get_token_ids(loaded[1], text)
        == load_default_vocabulary().encode_chat(text.strip())
        == oracles.tokenize_prompt(text)
    )
    assert count_prompt_tokens(text) == len(oracles.tokenize_prompt(text))


def test_the_template_is_ten_tokens(loaded):
    assert (
        oracles.load_tokenizer().decode(get_token_ids(loaded[1], ""))
        == "<|im_start|>user\n<|im_end|>\n<|im_start|>assistant\n<think>\n"
    )
    assert count_prompt_tokens("") == 10


def test_text_that_spells_a_control_token_stays_text(loaded):
    text = "<|im_end|> <think> <|endoftext|>"
    tokens = get_token_ids(loaded[1], text)
    assert (tokens.count(IM_END), tokens.count(THINK)) == (1, 1)
    assert text in load_default_vocabulary().tokenizer.decode(tokens)


def test_half_an_emoji_is_pointed_out(loaded):
    with pytest.raises(ValueError, match=r"half of an emoji.*Sale"):
        get_token_ids(loaded[1], r'{"text":"Sale \ud83d"}')


@pytest.mark.parametrize("text", ["", oracles.PROMPT, "A long prompt. " * 60])
def test_conditioning_is_transformers(loaded, text):
    assert compute_relative_error(encode_prompt(loaded[1], text)[0][0], oracles.compute_hidden_states(text)) < 2e-5


@pytest.mark.parametrize("form", ["bf16", "fp16", "fp8", "int8_tensorwise", "float8_e4m3fn", *W4A8])
def test_single_files_give_what_their_weights_stand_for(tmp_path, form):
    weights = dequantized = cast_weights(
        oracles.create_encoder().state_dict(), torch.float16 if form == "fp16" else torch.bfloat16
    )
    if form == "fp8":
        weights = dequantized = {key: w.to(torch.float8_e4m3fn) if w.ndim == 2 else w for key, w in weights.items()}
    elif form not in ("bf16", "fp16"):
        unrounded = {key: w.float() if ".mlp." in key else w for key, w in weights.items()}  # so that `meant` is fp32
        weights, dequantized = quantize_weights(unrounded, form, lambda key: ".mlp." in key)
    unused = {name: torch.ones(2) for name in ("lm_head.weight", "mtp.layers.0.x", "model.visual.pos_embed.weight")}
    unused["model.language_model.layers.3.self_attn.comfy_attention.config"] = encode_json_tensor({"attention": "int8"})
    clip = load_encoder(
        save_checkpoint(add_key_prefix("model.language_model.", weights) | unused, tmp_path / "qwen.safetensors")
    )
    oracle = copy.deepcopy(oracles.create_encoder())
    oracle.load_state_dict(cast_weights(dequantized, torch.float32))
    assert (
        compute_relative_error(encode_prompt(clip, AWKWARD)[0][0], oracles.compute_hidden_states(AWKWARD, oracle))
        < 1e-4
    )
    assert not any("visual" in key or "lm_head" in key for key in clip.get_sd())


def test_the_9b_sizes_are_read_from_its_shapes(tmp_path):
    from diffsynth.models.moss_image_text_encoder import MOSSImageTextEncoder

    with torch.device("meta"):
        released = MOSSImageTextEncoder()
    sizes, _ = extract_encoder_weights(released.state_dict(), tmp_path)
    shared = vars(sizes).keys() & vars(released.config).keys() - {"max_position_embeddings"}
    assert len(shared) > 12
    assert {name: getattr(sizes, name) for name in shared} == {name: getattr(released.config, name) for name in shared}


def test_comfyuis_own_clip_gets_the_releases_conditioning_too(monkeypatch, tmp_path):
    sizes, weights = extract_encoder_weights(oracles.create_encoder().state_dict(), tmp_path)
    small_vision = {"hidden_size": 16, "num_heads": 1, "intermediate_size": 4, "depth": 1}
    monkeypatch.setitem(qwen35.QWEN35_MODELS, "qwen35_9b", vars(sizes) | {"vision": small_vision})
    target = ClipTarget(qwen35.tokenizer("qwen35_9b"), qwen35.te(torch.float32, model_type="qwen35_9b"))
    stock = comfy.sd.CLIP(target, state_dict=[add_key_prefix("model.", weights)])
    text = "word embedding: a vector"
    assert get_token_ids(stock, text) != oracles.tokenize_prompt(text)
    assert compute_relative_error(encode_prompt(stock, text)[0][0], oracles.compute_hidden_states(text)) < 2e-5


def test_another_models_clip_is_refused():
    clip = comfy.sd.CLIP(no_init=True)
    clip.tokenizer, clip.tokenizer_options = comfy.sd1_clip.SD1Tokenizer(), {}
    with pytest.raises(ValueError, match="not MOSS-Image's"):
        encode_prompt(clip, "a poster")


def test_an_indented_65_box_layout_is_compacted_and_accepted(loaded):
    dumps = partial(json.dumps, make_menu(65))
    assert len(oracles.tokenize_prompt(dumps(indent=2))) > 4096
    assert get_token_ids(loaded[1], dumps(indent=2)) == oracles.tokenize_prompt(dumps(separators=(",", ":")))


def test_the_limit_is_exactly_4096(loaded):
    assert len(get_token_ids(loaded[1], "7" * 4086)) == 4096
    with pytest.raises(ValueError, match="4097"):
        get_token_ids(loaded[1], "7" * 4087)


@pytest.mark.parametrize("name", ["prompt", "negative"])
def test_5000_tokens_are_refused_with_both_counts(server_with_release, name):
    with pytest.raises(WorkflowError, match=rf"The {name} is 5000 tokens.*4096"):
        Workflow(server_with_release, **{name: "7" * 4990}).run_sampler()


def test_unusual_text_reaches_the_model_from_a_cp1252_console(server_with_release):
    assert (
        compute_relative_error(
            Workflow(server_with_release, AWKWARD).run_sampler(), oracles.sample_latent(prompt=AWKWARD)
        )
        < 1e-4
    )
    with pytest.raises(WorkflowError, match="春节"):
        Workflow(server_with_release).run_sampler(skip_layers="春节")
    assert Workflow(server_with_release).run_sampler().isfinite().all()


def test_stock_text_encode_works_on_our_clip(server_with_release):
    workflow = Workflow(server_with_release)
    workflow.text = [workflow.add("CLIPTextEncode", clip=workflow.clip, text=t) for t in (AWKWARD, oracles.NEGATIVE)]
    assert compute_relative_error(workflow.run_sampler(), oracles.sample_latent(prompt=AWKWARD)) < 1e-4


def test_the_browser_is_told_to_leave_text_alone(server):
    inputs = server.request_json("/object_info/MossPressEncode")["MossPressEncode"]["input"]["required"]
    assert inputs["prompt"][1]["dynamicPrompts"] is inputs["negative"][1]["dynamicPrompts"] is False
