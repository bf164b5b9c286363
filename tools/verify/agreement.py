"""Compares the pack's results with DiffSynth's. Each stage gets DiffSynth's inputs, so errors do not propagate."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import comfy.model_management as management
import torch
from comfy.cli_args import args
from torch import Tensor, nn

from comfyui_moss_press.layout.build import arrange_complete_layout
from comfyui_moss_press.layout.compile import compile_prompt
from comfyui_moss_press.layout.starters import starter
from comfyui_moss_press.moss_model.checkpoint import CheckpointError, extract_dit_weights
from comfyui_moss_press.moss_model.comfyui.encoder import extract_encoder_weights
from comfyui_moss_press.moss_model.comfyui.loading import find_tokenizer_directory
from comfyui_moss_press.moss_model.comfyui.sampling import create_empty_latent
from comfyui_moss_press.moss_model.comfyui.tokenizer import ENCODER_NAME
from comfyui_moss_press.moss_model.comfyui.weights import read_weights
from comfyui_moss_press.moss_model.guidance import parse_layers

from ..bench.random_weights import create_random_tensor
from ..bench.systems import DiffSynth, MossPress, compute_relative_error, load_transformers_tokenizer

TOKENS, STATES, PASS, SAMPLE, VAE_DECODE = "Tokens", "Encoder states", "One DiT pass", "Guided sample", "VAE decode"
# Relative errors. ComfyUI's linear attention omits an epsilon of transformers, which affects small activations.
FP32_LIMITS = {STATES: 1e-2, PASS: 1e-3, SAMPLE: 1e-3, VAE_DECODE: 1e-3}
DEFAULT_PRECISION_LIMIT = 0.15  # allows for bf16 rounding
PROMPTS = {
    "positive": compile_prompt(arrange_complete_layout(starter("poster"))),
    "negative": "",
    "special characters": "Café “Noël” – 9,50 € 春节 {A|B} word embedding: a vector \\(x^2\\) नमस्ते",
}
ENCODER_SIZES = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads"),
    *("head_dim", "linear_key_head_dim", "linear_value_head_dim", "linear_num_key_heads", "linear_num_value_heads"),
)
Results = dict[str, dict[str, Tensor]]  # by stage, then by prompt


class Check(NamedTuple):
    stage: str
    precision: str
    error: float
    limit: float

    @property
    def agrees(self) -> bool:
        return self.error <= self.limit  # false for NaN too


class Fp32DiffSynth(DiffSynth):
    """DiffSynth in fp32 with memory-mapped weights. Each block is upcast on the device only while it runs."""

    def load_model(
        self, create_model: Any, path: Path, dtype: torch.dtype | None, device: Any, converter: Any = None
    ) -> Any:
        model = super().load_model(create_model, path, None, "cpu", converter)
        blocks = [block for name, part in model.named_modules() if name.endswith("layers") for block in part.children()]
        blocks += [part for part in model.modules() if isinstance(part, nn.Embedding)]
        block_weights = {weight for block in blocks for weight in block.parameters()}
        for tensor in (*model.parameters(), *model.buffers()):
            if tensor not in block_weights:
                tensor.data = tensor.data.to(device, dtype if tensor.is_floating_point() else None)
        for block in blocks:
            _add_upcast_hooks(block, device)
        return model

    def tokenize_prompt(self, tokenizer: Any, prompt: str) -> Tensor:
        """Return the token ids that DiffSynth's pipeline would pass to the encoder."""
        pipeline = SimpleNamespace(
            tokenizer=tokenizer, text_encoder=lambda input_ids, **_: input_ids, device="cpu", torch_dtype=torch.long
        )
        return self.library.MOSSImageUnit_PromptEmbedder().encode_prompt(pipeline, prompt, 4096)["prompt_embeds"][0]


def _add_upcast_hooks(block: nn.Module, device: torch.device) -> None:
    stored = {weight: weight.data for weight in block.parameters()}

    def upcast_weights(*_: Any) -> None:
        for weight, values in stored.items():
            weight.data = values.to(device, torch.float32)

    def restore_weights(*_: Any) -> None:
        for weight, values in stored.items():
            weight.data = values

    block.register_forward_pre_hook(upcast_weights)
    block.register_forward_hook(restore_weights)


@dataclass
class Comparison:
    """The constructor computes the expected results with DiffSynth, loading one model at a time."""

    release: Path
    side: int
    steps: int

    def __post_init__(self) -> None:
        dit, encoder = self.release / "transformer", self.release / "text_encoder"
        sizes = extract_dit_weights(read_weights(dit)[0], dit)[0]
        if sizes.fused_qkv:
            raise CheckpointError(dit, "is a repackaged file, which DiffSynth cannot read. Use the released directory.")
        qwen = extract_encoder_weights(read_weights(encoder)[0], encoder)[0]
        encoder_sizes = {name: getattr(qwen, name) for name in ENCODER_SIZES}
        reference_implementation = Fp32DiffSynth(management.get_torch_device(), torch.float32, sizes, encoder_sizes)
        self.skip_layers = sorted(parse_layers("auto", sizes.depth))

        tokenizer = load_transformers_tokenizer(find_tokenizer_directory(self.release))
        self.expected: Results = {
            TOKENS: {name: reference_implementation.tokenize_prompt(tokenizer, text) for name, text in PROMPTS.items()}
        }
        with _force_fp32():
            self.expected |= self._encode_prompts(
                reference_implementation, reference_implementation.load_encoder(encoder)
            )
            _release_memory()
            self.expected |= self._sample_latents(reference_implementation, include_sampling=True)
            _release_memory()
            if "bn.running_mean" in read_weights(self.release / "vae")[0]:  # DiffSynth cannot read a small VAE
                self.expected |= self._decode_sample(reference_implementation)
                _release_memory()

    def run_checks(self) -> list[Check]:
        """Run the pack in fp32, and again in the dtypes that it selects on this machine."""
        pack = MossPress()
        with _force_fp32():
            actual = self._run_stages(pack, include_sampling=True)
        default_precision = self._run_stages(pack, include_sampling=False)
        tokens = actual.pop(TOKENS)
        mismatch_count = sum(not tokens[name].equal(expected) for name, expected in self.expected[TOKENS].items())
        return [
            Check(TOKENS, "", mismatch_count / len(tokens), 0),
            *(Check(stage, "fp32", self._compute_max_error(stage, actual), FP32_LIMITS[stage]) for stage in actual),
            *(
                Check(stage, "usual", self._compute_max_error(stage, default_precision), DEFAULT_PRECISION_LIMIT)
                for stage in (STATES, PASS)
            ),
        ]

    def _run_stages(self, pack: MossPress, include_sampling: bool) -> Results:
        clip = pack.load_encoder(self.release / "text_encoder", find_tokenizer_directory(self.release))
        sections = {name: clip.tokenize(text)[ENCODER_NAME][0] for name, text in PROMPTS.items()}
        actual = {TOKENS: {name: torch.tensor([token for token, _ in pairs]) for name, pairs in sections.items()}}
        actual |= self._encode_prompts(pack, clip)
        del clip
        _release_memory()
        actual |= self._sample_latents(pack, include_sampling)
        _release_memory()
        return actual | (self._decode_sample(pack) if include_sampling and VAE_DECODE in self.expected else {})

    def _encode_prompts(self, system: Any, encoder: Any) -> Results:
        return {
            STATES: {
                name: system.encode_tokens(encoder, ids.tolist()).cpu() for name, ids in self.expected[TOKENS].items()
            }
        }

    def _sample_latents(self, system: Any, include_sampling: bool) -> Results:
        dit, texts = system.load_dit(self.release / "transformer"), self.expected[STATES]
        # One step at CFG 1 returns the noise minus the velocity.
        velocity = self._create_noise() - system.sample_latent(dit, texts, self.side, 1, [], "exact", cfg=1).cpu()
        actual = {PASS: {"positive": velocity}}
        if include_sampling:
            actual[SAMPLE] = {
                "positive": system.sample_latent(dit, texts, self.side, self.steps, self.skip_layers, "exact").cpu()
            }
        return actual

    def _decode_sample(self, system: Any) -> Results:
        vae = system.load_vae(self.release / "vae")
        return {VAE_DECODE: {"positive": system.decode(vae, self.expected[SAMPLE]["positive"]).cpu()}}

    def _create_noise(self) -> Tensor:
        return create_random_tensor(*create_empty_latent(self.side, self.side)["samples"].shape)

    def _compute_max_error(self, stage: str, actual: Results) -> float:
        """Return the largest relative error of `stage` over all prompts."""
        errors = [
            compute_relative_error(actual[stage][name], expected) for name, expected in self.expected[stage].items()
        ]
        return max(errors) if all(map(math.isfinite, errors)) else math.inf


@contextmanager
def _force_fp32() -> Iterator[None]:
    with patch.multiple(args, fp32_unet=True, fp32_text_enc=True), torch.backends.cudnn.flags(True, allow_tf32=False):
        yield


def _release_memory() -> None:
    management.unload_all_models()
    gc.collect()
    management.soft_empty_cache()
