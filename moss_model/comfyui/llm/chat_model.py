"""Writes with a transformers chat model, under ComfyUI's memory manager."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import comfy.model_management as management
import comfy.model_patcher
import comfy.utils
import llguidance
import llguidance.hf
import torch
import transformers

from ...checkpoint import CheckpointError, find_weight_files
from .decoding import ConstrainedDecoder

LOCAL = {"local_files_only": True, "trust_remote_code": False}
DTYPE_KEYWORD = "torch_dtype" if transformers.__version__.startswith("4.") else "dtype"
WORKING_MEMORY = 1 << 30  # bytes, for the cache and activations of a few thousand tokens


def _check_directory(directory: Path) -> int:
    """The bytes of its weights. Refuses whatever would make transformers open a pickle, or fetch or run code."""
    size = sum(file.stat().st_size for file in find_weight_files(directory))
    try:
        config = dict(json.loads((directory / "config.json").read_bytes()))
    except (ValueError, TypeError):
        raise CheckpointError(directory / "config.json", "is not a model's configuration. Download it again.") from None
    if "transformers_weights" in config or (directory / "adapter_config.json").exists():
        raise CheckpointError(directory, "points to weights elsewhere. Use a directory that holds the whole model.")
    if "quantization_config" in config:
        raise CheckpointError(
            directory, "is quantised, so ComfyUI cannot move it. Run it on a server, through a profile."
        )
    if config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise CheckpointError(
            directory,
            f"is a '{config.get('model_type')}' model, which transformers {transformers.__version__} does not know, "
            "and code in a model directory is never run. Run it on a server, through a profile.",
        )
    return size


@lru_cache(maxsize=1)
def _load_tokenizers(directory: Path, changed: float, ends: tuple[int, ...]) -> tuple[Any, llguidance.LLTokenizer]:
    """`changed` is only there to renew the cache."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(directory, **LOCAL)
    if not tokenizer.chat_template:
        raise CheckpointError(directory, "has no chat template. Use the model's Instruct or Chat version.")
    ends = tuple(token for token in (tokenizer.eos_token_id, *ends) if token is not None)
    return tokenizer, llguidance.hf.from_tokenizer(tokenizer, eos_token=list(dict.fromkeys(ends)))


class ChatModelBackend:
    """Holds the model only as long as it lives itself, so the memory is free again for sampling."""

    def __init__(self, directory: Path) -> None:
        size, device = _check_directory(directory), management.text_encoder_device()
        if size + WORKING_MEMORY > management.get_total_memory(device):
            device = torch.device("cpu")  # its layers cannot stream their weights as ComfyUI's do
        config = transformers.AutoConfig.from_pretrained(directory, **LOCAL)
        if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            raise CheckpointError(directory, "is not a chat model. Choose another writer.")
        architecture: Any = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            directory,
            use_safetensors=True,
            # Left to the configuration, this may name a kernel to download.
            attn_implementation="sdpa" if architecture._supports_sdpa else "eager",
            **{DTYPE_KEYWORD: _select_dtype(device)},
            output_loading_info=True,
            **LOCAL,
        )
        self.model, loading = loaded
        if loading["missing_keys"]:
            raise CheckpointError(directory, f"lacks {min(loading['missing_keys'])}. Download the whole model.")
        ends = self.model.generation_config.eos_token_id
        changed = (directory / "tokenizer_config.json").stat().st_mtime
        self.tokenizer, self.guided = _load_tokenizers(
            directory, changed, tuple(ends if isinstance(ends, list) else [ends])
        )
        # The directory's own settings may ask for beams, penalties or a decoding method that is downloaded.
        self.model.generation_config = transformers.GenerationConfig(
            eos_token_id=self.guided.eos_tokens, pad_token_id=self.guided.eos_token
        )
        # The patcher sets `device` on what it is given, which a transformers model does not allow.
        holder = torch.nn.ModuleDict({"model": self.model})
        self.patcher = comfy.model_patcher.ModelPatcher(holder, device, management.text_encoder_offload_device())

    def _tokenize_messages(self, messages: list[dict[str, str]]) -> torch.Tensor:
        """[1, tokens]. A control token that a user's text spells is left out, so the text stays text."""
        added = self.tokenizer.added_tokens_decoder.values()
        controls = "|".join(re.escape(token.content) for token in added if token.special)
        plain = [message | {"content": re.sub(controls or "$^", " ", message["content"])} for message in messages]
        chat = self.tokenizer.apply_chat_template(
            plain, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return torch.tensor([self.tokenizer(chat, add_special_tokens=False)["input_ids"]])

    def __call__(
        self, messages: list[dict[str, str]], schema: dict[str, Any] | None, seed: int, max_tokens: int
    ) -> tuple[str, int, bool]:
        decoder, progress = ConstrainedDecoder(self.guided, schema, seed), comfy.utils.ProgressBar(max_tokens)

        def force_chosen_token(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            forced = torch.full_like(scores, -torch.inf)
            forced[0, decoder.choose_token(scores[0])] = 0
            progress.update(1)
            return forced

        management.load_models_gpu([self.patcher], memory_required=WORKING_MEMORY, force_full_load=True)
        prompt = self._tokenize_messages(messages).to(self.patcher.load_device)
        self.model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            max_new_tokens=max_tokens,
            logits_processor=transformers.LogitsProcessorList([force_chosen_token]),
        )
        return decoder.get_reply()


def _select_dtype(device: torch.device) -> torch.dtype:
    """On a CPU, bf16 halves the memory that each token must read, which is what its speed depends on."""
    if management.is_device_cpu(device) or management.should_use_bf16(device):
        return torch.bfloat16
    return torch.float16 if management.should_use_fp16(device) else torch.float32
