"""Trains a small Qwen3.5 to map layout prompts to the vectors of target_states.py."""

import re
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from transformers import Qwen3_5TextConfig, Qwen3_5TextModel

from comfyui_moss_press.moss_model.comfyui.tokenizer import load_default_vocabulary
from comfyui_moss_press.moss_model.tokenizer import IM_END, IM_START, THINK

from . import prompts, target_states
from .fit import fit_model
from .scenes import COLORS, FORMS, Scene, generate_edit, generate_scene

VOCABULARY_SIZE = 248320
TOKENS_PER_STEP = 2400
KEYWORDS = {
    *COLORS,
    *FORMS,
    *["background", "is", "make", "label", "caption", "items", "bbox", "object", "character", "tags", "palette"],
}
KEYWORDS -= {"neutral", "ink"}  # our names, which no prompt uses
PROBED_LAYER = 3
Example = tuple[list[int], np.ndarray, np.ndarray]  # tokens, target states and probe targets (NaN where unknown)


def compute_embedding_rows() -> Tensor:
    """Return each token's row in a small embedding table. Equivalent tokens share a row, which compresses well."""

    def classify_token(text: str) -> str:
        word = text.strip(" -").lower()
        if (word := prompts.SYNONYMS.get(word, word)) in KEYWORDS:
            return word
        if re.fullmatch(r"[\d,\-\]}]+", text, re.ASCII):
            return text
        return (re.findall(r'\\?"[\W]*', text) or [""])[0]

    vocabulary = load_default_vocabulary()
    token_classes = [
        classify_token(text) for text in vocabulary.tokenizer.decode_batch([[i] for i in range(VOCABULARY_SIZE)])
    ]
    for token in (IM_START, IM_END, THINK):
        token_classes[token] = f"<{token}>"
    rng = Random(0)
    used_classes = sorted(
        {token_classes[token] for _ in range(3000) for token in generate_example(rng, 2, rng.choice((0, 4)))[0]} | {""}
    )
    rows = {name: row for row, name in enumerate(used_classes)}
    return torch.tensor([rows.get(name, 0) for name in token_classes])


def generate_example(rng: Random, item_count: int, max_filler_count: int) -> Example:
    sample = rng.random() if item_count < 3 else 1
    if sample > 0.25:
        scene = generate_scene(rng, item_count)
        return create_layout_example(scene, prompts.create_layout_prompt(scene, rng, max_filler_count))
    _, shape, color = generate_edit(rng)
    is_editing = sample < 0.17
    tokens, targets, probe_targets = create_blank_example(
        prompts.create_edit_prompt(shape, color) if is_editing else prompts.generate_prose(rng, max_filler_count)
    )
    if is_editing:
        targets[tokens.index(IM_END)] = probe_targets[tokens.index(IM_END)] = target_states.encode_edit(shape, color)
    return tokens, targets, probe_targets


def create_blank_example(text: str) -> Example:
    tokens = load_default_vocabulary().encode_chat(text)
    return (
        tokens,
        np.tile(target_states.encode_blank(), (len(tokens), 1)),
        np.full((len(tokens), target_states.WIDTH), np.nan, np.float32),
    )


def create_layout_example(scene: Scene, text: str) -> Example:
    """The background's target is at the key `items`, and an item's is at the bracket that closes its box."""
    tokens, targets, probe_targets = create_blank_example(text)
    encoding = load_default_vocabulary().tokenizer.encode(f"user\n{text}")

    def get_token_index(character_index: int) -> int:
        return 1 + (encoding.char_to_token(len("user\n") + character_index) or 0)

    string = r'"(?:[^"\\]|\\.)*"'
    summary_end, *caption_ends = (get_token_index(m.end() - 1) for m in re.finditer(f'"caption":{string}', text))
    items = get_token_index(text.index('"items":[{') + 1)
    targets[items] = probe_targets[summary_end : items + 1] = target_states.encode_background(scene.background)
    boxes = re.finditer(r'"bbox":\[(-?\d+),(-?\d+),(-?\d+),(-?\d+)\]', text)
    for shape, caption_end, box in zip(scene.shapes, caption_ends, boxes, strict=True):
        close = get_token_index(box.end() - 1)
        targets[close] = target_states.encode_item(shape)
        probe_targets[caption_end : close + 1, : target_states.EDGES] = targets[close, : target_states.EDGES]
        for index in range(4):
            part = slice(
                target_states.EDGES + index * target_states.EDGE_WIDTH,
                target_states.EDGES + (index + 1) * target_states.EDGE_WIDTH,
            )
            probe_targets[get_token_index(box.end(index + 1)) : close + 1, part] = targets[close, part]
    return tokens, targets, probe_targets


def create_model(rows: int) -> nn.ModuleDict:
    torch.manual_seed(0)
    config = Qwen3_5TextConfig(
        vocab_size=rows, hidden_size=target_states.WIDTH, intermediate_size=256, num_hidden_layers=4,
        num_attention_heads=2, num_key_value_heads=1, head_dim=32, initializer_range=0.05,
        linear_num_key_heads=4, linear_num_value_heads=4, linear_key_head_dim=16, linear_value_head_dim=16,
        rope_parameters={"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25},
    )  # fmt: skip
    encoder = Qwen3_5TextModel(config)
    for name, weight in encoder.named_parameters():
        if name.endswith(("embed_tokens.weight", "conv1d.weight")):
            nn.init.normal_(weight, std=0.5)
        if name.endswith("A_log"):  # heads that remember for about 1, 5, 25 and 125 tokens
            weight.data = -torch.arange(4) * 1.6
    return nn.ModuleDict({"language_model": encoder, "probe": nn.Linear(target_states.WIDTH, target_states.WIDTH)})


def train_model(steps: int, state_file: Path) -> tuple[dict[str, Tensor], list[float]]:
    rows = compute_embedding_rows()
    model = create_model(int(rows.max()) + 1)

    def compute_loss(step: int, rng: Random) -> Tensor:
        item_count, max_filler_count = rng.choice([(2, 0), (2, 3), (4, 0), (4, 2), (4, 5), (6, 0), (3, 25), (12, 12)])
        examples = [generate_example(rng, item_count, max_filler_count)]
        while len(examples) * max(len(tokens) for tokens, _, _ in examples) < TOKENS_PER_STEP:
            examples.append(generate_example(rng, item_count, max_filler_count))
        tokens, targets, probe_targets = (
            nn.utils.rnn.pad_sequence([torch.as_tensor(array) for array in part], True, padding)
            for part, padding in zip(zip(*examples, strict=True), (0, np.nan, np.nan), strict=True)
        )
        output = model["language_model"](rows[tokens], output_hidden_states=True, use_cache=False)
        # The probe predicts each field from the token that completes it onwards, so the layers learn to retain it.
        probed = model["probe"](output.hidden_states[PROBED_LAYER])
        is_blank = targets[..., target_states.ROLE] > 0
        is_entity = targets[..., target_states.ROLE] == 0
        errors = output.last_hidden_state - targets.nan_to_num()
        probe_errors = (probed - probe_targets.nan_to_num())[~probe_targets.isnan()]
        return compute_rms(errors[is_entity]) + compute_rms(errors[is_blank]) + 0.5 * compute_rms(probe_errors)

    losses = fit_model(model, compute_loss, steps, 4e-3, state_file)
    weights = {key: value for key, value in model.state_dict().items() if key.startswith("language_model.")}
    weights["language_model.embed_tokens.weight"] = weights["language_model.embed_tokens.weight"][rows]
    return weights, losses


def compute_rms(errors: Tensor) -> Tensor:
    """Unlike the mean square, the RMS keeps a large gradient when errors are as small as a pixel."""
    return errors.square().mean().sqrt()
