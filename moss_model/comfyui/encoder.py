"""Qwen3.5 as a ComfyUI CLIP that gives MOSS-Image's conditioning: the last layer, after the final norm."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import comfy.model_management as management
import comfy.sd
import comfy.utils
import torch
from comfy.sd1_clip import SD1ClipModel
from comfy.supported_models_base import ClipTarget
from comfy.text_encoders.qwen35 import Qwen35ClipModel, Qwen35Config, Qwen35Transformer
from torch import nn

from ..checkpoint import Weights, check_shapes, count_layers, create_size_reader, extract_component
from ..tokenizer import Vocabulary
from . import compat
from .tokenizer import EMBEDDINGS_KEY, ENCODER_NAME, MossTokenizer, load_default_vocabulary
from .weights import read_model, select_encoder_dtype


class TextOnlyQwen(Qwen35ClipModel):
    """ComfyUI's Qwen3.5, without the vision tower, which vision.py loads when an image needs it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(layer="last", layer_idx=None, attention_mask=False, model_type=ENCODER_NAME, **options)
        self.transformer.visual = nn.Module()
        self.transformer.preprocess_embed = lambda token, device: token[EMBEDDINGS_KEY]
        # ComfyUI adds 1 to a norm's weight in the weight's own type, which in bf16 loses most of its digits.
        for vector in (parameter for parameter in self.parameters() if parameter.ndim == 1):
            vector.data = vector.data.float()

    def process_tokens(self, tokens: Any, device: Any) -> tuple[Any, ...]:
        embeddings, *rest = super().process_tokens(tokens, device)
        return embeddings.to(select_encoder_dtype(embeddings.device, self.transformer.dtype)), *rest


class MossEncoder(SD1ClipModel):
    def __init__(self, sizes: Qwen35Config, device: Any, dtype: torch.dtype, model_options: dict[str, Any]) -> None:
        options = model_options | {f"{ENCODER_NAME}_model_config": asdict(sizes)}
        super().__init__(device, dtype, options, clip_model=TextOnlyQwen, name=ENCODER_NAME)
        self.sizes = sizes

    def load_sd(self, weights: Weights) -> Any:
        weights = {
            key: value.float() if value.ndim == 1 and value.is_floating_point() else value
            for key, value in weights.items()
        }
        # Assigned, so that there is no second copy in RAM.
        return getattr(self, ENCODER_NAME).transformer.model.load_state_dict(weights, strict=False, assign=True)

    def memory_estimation_function(self, tokens: dict[str, Any], device: Any = None) -> int:
        """Bytes of fp32 activations: the MLP's and linear attention's for each token, and full attention's matrix."""
        count = max((len(section) for section in tokens.get(ENCODER_NAME, ())), default=0)
        sizes = self.sizes
        return 4 * count * (3 * sizes.intermediate_size + 24 * sizes.hidden_size + count * sizes.num_attention_heads)


def extract_encoder_weights(weights: Weights, path: Path) -> tuple[Qwen35Config, Weights]:
    """The language model's sizes and tensors. The vision tower and the heads that write text are left in the file."""
    unused = {"visual", "mtp", "lm_head", "comfy_attention"}  # the last holds hints for a faster, rougher attention
    weights = {key: value for key, value in weights.items() if unused.isdisjoint(key.split("."))}
    weights = extract_component(weights, "layers.0.linear_attn.A_log", path, "a Qwen3.5 text encoder")
    size, layers = create_size_reader(weights, path), range(count_layers(weights))
    head = size("layers.3.self_attn.q_norm.weight")
    linear_head, value_heads = size("layers.0.linear_attn.norm.weight"), size("layers.0.linear_attn.A_log")
    sizes = Qwen35Config(
        hidden_size=size("norm.weight"),
        intermediate_size=size("layers.0.mlp.up_proj.weight"),
        num_hidden_layers=len(layers),
        layer_types=["full_attention" if index % 4 == 3 else "linear_attention" for index in layers],
        head_dim=head,
        num_attention_heads=size("layers.3.self_attn.q_proj.weight") // (2 * head),  # a gate beside each query
        num_key_value_heads=size("layers.3.self_attn.k_proj.weight") // head,
        linear_key_head_dim=linear_head,
        linear_value_head_dim=linear_head,
        linear_num_value_heads=value_heads,
        linear_num_key_heads=(size("layers.0.linear_attn.conv1d.weight") // linear_head - value_heads) // 2,
    )
    check_shapes(weights, Qwen35Transformer(sizes, device="meta", ops=nn), path)
    return sizes, weights


def load_encoder(path: Path, tokenizer_directory: Path | None = None, disable_dynamic: bool = False) -> comfy.sd.CLIP:
    sizes, weights = extract_encoder_weights(read_model(path), path)
    quantisation = comfy.utils.detect_layer_quantization(weights, "")
    offload_device = management.text_encoder_offload_device()
    options = {
        "dtype": torch.bfloat16 if quantisation else comfy.utils.weight_dtype(weights),
        "quantization_metadata": quantisation,
        "initial_device": offload_device,
    }
    vocabulary = Vocabulary(tokenizer_directory) if tokenizer_directory else load_default_vocabulary()
    clip = comfy.sd.CLIP(
        ClipTarget(MossTokenizer, partial(MossEncoder, sizes)),
        tokenizer_data={"vocabulary": vocabulary, "source": path},
        state_dict=[weights],
        model_options=options,
        disable_dynamic=disable_dynamic,
    )
    compat.patch_qwen(getattr(clip.cond_stage_model, ENCODER_NAME).transformer.model, clip.patcher)
    clip.patcher.cached_patcher_init = (_load_patcher, (path, tokenizer_directory))
    return clip


def _load_patcher(path: Path, tokenizer_directory: Path | None, disable_dynamic: bool = False) -> Any:
    return load_encoder(path, tokenizer_directory, disable_dynamic).patcher
