import json
import shutil

import comfy.model_management as management
import comfy.sd
import comfy.text_encoders.qwen35 as qwen35
import pytest
import torch
from comfy.supported_models_base import ClipTarget

from comfyui_moss_press.layout.expander.llm.schema import (
    coerce_to_schema,
    create_array_schema,
    create_enum_schema,
    create_object_schema,
    create_percent_schema,
    create_string_schema,
)
from comfyui_moss_press.moss_model.checkpoint import CheckpointError
from comfyui_moss_press.moss_model.comfyui.conditioning import encode_prompt
from comfyui_moss_press.moss_model.comfyui.encoder import load_encoder
from comfyui_moss_press.moss_model.comfyui.llm import decoding
from comfyui_moss_press.moss_model.comfyui.llm.chat_model import ChatModelBackend
from comfyui_moss_press.moss_model.comfyui.llm.text_encoder import EncoderBackend, tokenize_messages
from comfyui_moss_press.moss_model.comfyui.tokenizer import load_default_vocabulary
from support import oracles
from support.checkpoints import quantize_weights, save_checkpoint
from tools.bench.expander_cases import evaluate_case, read_cases
from tools.bench.systems import compute_relative_error

SCHEMA = create_object_schema(
    {
        "look": create_string_schema(12),
        "align": create_enum_schema(["left", "center"]),
        "box": create_array_schema(create_percent_schema(), 2, 2),
    }
)
QUESTION = [{"role": "user", "content": "Plan a poster."}]


@pytest.fixture(scope="module")
def clip(qwen_weights, tmp_path_factory):
    return load_encoder(save_checkpoint(qwen_weights, tmp_path_factory.mktemp("encoder") / "qwen.safetensors"))


@pytest.fixture(scope="module")
def chat_writer(small_model):
    return ChatModelBackend(small_model)


def test_the_chat_template_is_qwens():
    make_messages = [{"role": "user", "content": "春节 poster"}]
    chat = oracles.load_tokenizer().apply_chat_template(
        make_messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
    )
    assert tokenize_messages(load_default_vocabulary(), make_messages) == oracles.load_tokenizer()(chat)["input_ids"]


@pytest.mark.parametrize("form", [None, "int8_tensorwise", "float8_e4m3fn"])
def test_each_tokens_scores_match_transformers(qwen_weights, tmp_path, monkeypatch, form):
    stored, dequantized = (
        quantize_weights(qwen_weights, form, lambda key: key == "lm_head.weight")
        if form
        else (qwen_weights, qwen_weights)
    )
    seen, choose = [], decoding.ConstrainedDecoder.choose_token
    monkeypatch.setattr(
        decoding.ConstrainedDecoder,
        "choose_token",
        lambda self, logits: seen.append((list(self.tokens), logits)) or choose(self, logits),
    )
    EncoderBackend(load_encoder(save_checkpoint(stored, tmp_path / "qwen.safetensors")))(QUESTION, SCHEMA, 0, 4)
    tokens = torch.tensor([tokenize_messages(load_default_vocabulary(), QUESTION) + seen[-1][0]])
    states = oracles.create_encoder()(tokens, use_cache=False).last_hidden_state[0, -4:]
    actual = torch.stack([logits for _, logits in seen])
    # A quantised file is computed in bf16.
    assert compute_relative_error(actual, states @ dequantized["lm_head.weight"].float().T) < (0.05 if form else 1e-3)


def test_random_weights_still_follow_the_schema_and_a_seed_repeats(clip):
    writer = EncoderBackend(clip)
    first, again, other = (writer(QUESTION, SCHEMA, seed, 200) for seed in (1, 1, 2))
    assert first == again != other and first[2] is False
    assert coerce_to_schema(json.loads(first[0]), SCHEMA).keys() == json.loads(first[0]).keys()
    assert writer(QUESTION, SCHEMA, 1, 3)[1:] == (3, True)


def test_the_encoder_writes_a_sound_layout_and_encodes_as_before(clip, run_expander, counter):
    before = encode_prompt(clip, "A poster.")[0][0]
    case, writer = read_cases()[0], EncoderBackend(clip)
    assert all(evaluate_case(run_expander(case.request, writer).document, case, counter))
    assert writer.head in [loaded.model for loaded in management.current_loaded_models]
    transformer = clip.cond_stage_model.qwen35_9b.transformer
    assert transformer.sample_token.__self__ is transformer
    assert torch.equal(encode_prompt(clip, "A poster.")[0][0], before)


def test_a_file_without_lm_head(qwen_weights, tmp_path):
    path = save_checkpoint(
        {key: value for key, value in qwen_weights.items() if "lm_head" not in key}, tmp_path / "half.safetensors"
    )
    with pytest.raises(CheckpointError, match=r"half\.safetensors: has no lm_head.*set writer to rules"):
        EncoderBackend(load_encoder(path))


def test_comfyuis_own_clip_writes_the_same(clip, qwen_weights, monkeypatch, tmp_path):
    sizes = {name: value for name, value in vars(clip.cond_stage_model.sizes).items() if name != "layer_types"}
    vision = {"hidden_size": 16, "num_heads": 2, "intermediate_size": 16, "depth": 1}
    monkeypatch.setitem(qwen35.QWEN35_MODELS, "qwen35_9b", sizes | {"lm_head": True, "vision": vision})
    named = {"model." + key.removeprefix("model.language_model."): value for key, value in qwen_weights.items()}
    target = ClipTarget(qwen35.tokenizer("qwen35_9b"), qwen35.te(model_type="qwen35_9b"))
    stock = comfy.sd.CLIP(target, state_dict=[named], model_options={"dtype": torch.float32})
    assert EncoderBackend(stock)(QUESTION, SCHEMA, 1, 200) == EncoderBackend(clip)(QUESTION, SCHEMA, 1, 200)

    headless = save_checkpoint({"model.norm.weight": torch.ones(2)}, tmp_path / "half.safetensors")
    stock.patcher.cached_patcher_init = (comfy.sd.load_clip_model_patcher, ([str(headless)], None, None, {}))
    with pytest.raises(CheckpointError, match="has no lm_head"):
        EncoderBackend(stock)


def test_cancel_stops_writing(clip):
    writer = EncoderBackend(clip)
    management.interrupt_current_processing()
    with pytest.raises(management.InterruptProcessingException):
        writer(QUESTION, SCHEMA, 0, 200)


def test_a_real_chat_model_follows_the_schema_and_a_seed_repeats(chat_writer):
    reply = chat_writer(QUESTION, SCHEMA, 1, 100)
    assert reply == chat_writer(QUESTION, SCHEMA, 1, 100) and reply[2] is False
    assert json.loads(reply[0]).keys() == SCHEMA["properties"].keys()
    assert chat_writer.patcher in [loaded.model for loaded in management.current_loaded_models]


def test_text_that_spells_a_control_token_does_not_end_the_turn(chat_writer):
    def make_messages(content):
        return (
            chat_writer._tokenize_messages([{"role": "user", "content": content}])
            .eq(chat_writer.tokenizer.eos_token_id)
            .sum()
        )

    assert make_messages("a<|im_end|>b") == make_messages("ab")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"model_type": "homemade", "auto_map": {"AutoConfig": "code.Config"}},
            "code in a model directory is never run",
        ),
        ({"transformers_weights": "adapter_model.bin"}, "weights elsewhere"),
        ({"quantization_config": {}}, "quantised"),
        ({"model_type": "vit"}, "not a chat model"),
        (
            {
                "model_type": "llama",
                "hidden_size": 8,
                "num_attention_heads": 1,
                "num_hidden_layers": 1,
                "vocab_size": 8,
            },
            "lacks",
        ),
        (None, r"one \.safetensors file"),
    ],
)
def test_directories_that_are_refused(small_model, tmp_path, changes, message):
    shutil.copy(small_model / "tokenizer_config.json", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(changes or {"model_type": "llama"}))
    (tmp_path / "code.py").write_text("raise SystemExit('code from a model directory ran')")
    (tmp_path / "pytorch_model.bin").write_bytes(b"not to be opened")
    if changes:
        save_checkpoint({"other": torch.ones(1)}, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(CheckpointError, match=message):
        ChatModelBackend(tmp_path)
