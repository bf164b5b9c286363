"""Writes with the text encoder that is already loaded."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import comfy.model_management as management
import comfy.ops
import comfy.utils
import llguidance
import torch
from torch import nn

from ...checkpoint import CheckpointError, Weights
from ...tokenizer import IM_END, IM_START, TEXT_TOKEN_COUNT, THINK, Vocabulary
from ..compat import GENERATE_OPTIONS, create_patcher
from ..tokenizer import ClipAdapter
from ..weights import read_model
from .decoding import ConstrainedDecoder

END_THINK = THINK + 1


NO_HEAD = (
    "has no lm_head, so it can encode prompts but cannot write. Load a whole Qwen3.5 file, such as "
    "qwen3.5_9b_int8_convrot.safetensors, with MossPressTextEncoderLoader, or set writer to rules."
)


@lru_cache(maxsize=1)  # it takes seconds to build
def _create_guided_tokenizer(vocabulary: Vocabulary) -> llguidance.LLTokenizer:
    """The text tokens, and the control tokens up to the one that ends a turn."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    controls = [
        {"id": token, "content": f"<|control {token}|>", **flags} for token in range(TEXT_TOKEN_COUNT, IM_END + 1)
    ]
    stored = json.loads(vocabulary.tokenizer.to_str()) | {"added_tokens": controls}
    return llguidance.LLTokenizer(json.dumps(stored), eos_token=IM_END)


def tokenize_messages(vocabulary: Vocabulary, messages: list[dict[str, str]]) -> list[int]:
    """Qwen3.5's chat template with thinking turned off, which is an empty think block."""
    encode, tokens = vocabulary.encode, []
    for message in messages:
        tokens += [IM_START, *encode(f"{message['role']}\n{message['content']}"), IM_END, *encode("\n")]
    return [*tokens, IM_START, *encode("assistant\n"), THINK, *encode("\n\n"), END_THINK, *encode("\n\n")]


class EncoderBackend:
    """Takes this pack's CLIP, whose head is still in its file, and ComfyUI's own Qwen3.5 CLIP."""

    def __init__(self, clip: Any) -> None:
        adapter = ClipAdapter(clip)
        self.clip, self.name, self.vocabulary = clip, adapter.name, adapter.vocabulary
        if not adapter.is_qwen:
            raise ValueError("Only a Qwen3.5 CLIP can write. Wire MOSS-Image's text encoder, or choose another writer.")
        model = getattr(clip.cond_stage_model, self.name).transformer.model
        self.head = None
        if adapter.source:
            self.head = load_head(adapter.source, model.config.hidden_size, clip.patcher)
        elif hasattr(model, "lm_head") and (source := clip.patcher.cached_patcher_init):
            # ComfyUI only logs a missing head, and would write with an empty one.
            paths = source[1][0]
            read_head_weights(Path(paths if isinstance(paths, str) else paths[0]))

    def __call__(
        self, messages: list[dict[str, str]], schema: dict[str, Any] | None, seed: int, max_tokens: int
    ) -> tuple[str, int, bool]:
        decoder = ConstrainedDecoder(_create_guided_tokenizer(self.vocabulary), schema, seed)
        tokens = {self.name: [[(token, 1.0) for token in tokenize_messages(self.vocabulary, messages)]]}

        def sample_token(logits: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([[decoder.choose_token(logits[0])]], device=logits.device)

        clip = self.clip.clone()
        clip.patcher.add_object_patch(f"{self.name}.transformer.sample_token", sample_token)
        if self.head:
            head = self.head.model.lm_head
            clip.patcher.add_object_patch(f"{self.name}.transformer.logits", lambda states: head(states[:, -1:]))
            memory = clip.cond_stage_model.memory_estimation_function(tokens)
            management.load_models_gpu([clip.patcher, self.head], memory_required=memory)
        try:
            with torch.no_grad():
                clip.generate(tokens, max_length=max_tokens, seed=0, **GENERATE_OPTIONS)
        finally:
            # The clones share one model, which would otherwise keep the head alive.
            clip.patcher.unpatch_model(unpatch_weights=False)
        return decoder.get_reply()


class MissingHeadError(CheckpointError):
    """The checkpoint has no `lm_head`, so it can encode prompts but cannot generate text."""


def read_head_weights(path: Path) -> Weights:
    """Mapped from the file, with any scales that quantisation adds."""
    weights = {
        f"lm_head.{key.partition('lm_head.')[2]}": value
        for key, value in read_model(path).items()
        if "lm_head" in key.split(".") and "mtp" not in key.split(".")
    }
    if "lm_head.weight" not in weights:
        raise MissingHeadError(path, NO_HEAD)
    return weights


class Head(nn.Module):
    def __init__(self, width: int, tokens: int, dtype: torch.dtype, operations: Any) -> None:
        super().__init__()
        self.lm_head = operations.Linear(width, tokens, bias=False, dtype=dtype)


def load_head(path: Path, width: int, clip_patcher: Any) -> Any:
    """A patcher of its own, so that the memory manager moves the head only when something is written."""
    weights = read_head_weights(path)
    weight = weights["lm_head.weight"]
    quantisation = comfy.utils.detect_layer_quantization(weights, "")
    if weight.ndim != 2 or (not quantisation and (weight.shape[1] != width or not weight.is_floating_point())):
        raise CheckpointError(path, "has an lm_head that does not fit the rest of it. Download it again.")
    dtype = torch.bfloat16 if quantisation else weight.dtype
    operations = comfy.ops.mixed_precision_ops(quantisation, dtype, full_precision_mm=True) if quantisation else None
    head = Head(width, len(weight), dtype, operations or comfy.ops.manual_cast)
    head.load_state_dict(weights, strict=False, assign=True)
    management.archive_model_dtypes(head)
    return create_patcher(
        head, weights, clip_patcher.load_device, clip_patcher.offload_device, clip_patcher.is_dynamic()
    )
