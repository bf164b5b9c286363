"""DiffSynth and this pack behind one interface, each used as its users would."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from comfyui_moss_press.moss_model.checkpoint import find_weight_files
from comfyui_moss_press.moss_model.config import DiTConfig

from ..comfy_import import get_comfyui_directory

VAE_DECODER = {"decoder_block_out_channels": [96, 192, 384, 384]}


def compute_relative_error(actual: Tensor, expected: Tensor) -> float:
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def load_transformers_tokenizer(directory: Path | None = None) -> Any:
    """Load the tokenizer in `directory`, or else the one that ComfyUI ships."""
    from transformers import AutoTokenizer, Qwen3_5Tokenizer

    if directory:
        return AutoTokenizer.from_pretrained(directory, local_files_only=True, trust_remote_code=False)
    directory = get_comfyui_directory() / "comfy" / "text_encoders" / "qwen35_tokenizer"
    return Qwen3_5Tokenizer.from_pretrained(
        directory, vocab=str(directory / "vocab.json"), merges=str(directory / "merges.txt")
    )


class DiffSynth:
    """`encoder_sizes` are the settings in which the encoder differs from the released one."""

    def __init__(
        self, device: torch.device, dtype: torch.dtype, sizes: DiTConfig, encoder_sizes: dict[str, Any]
    ) -> None:
        from diffsynth.pipelines import moss_image

        self.library = moss_image
        self.device, self.dtype, self.sizes, self.encoder_sizes = device, dtype, sizes, encoder_sizes

    def load_model(
        self, create_model: Any, path: Path, dtype: torch.dtype | None, device: Any, converter: Any = None
    ) -> Any:
        from diffsynth.core import load_model

        return load_model(create_model, [*map(str, find_weight_files(path))], {}, dtype, device, converter)

    def load_dit(self, path: Path) -> Any:
        sizes = self.sizes
        heads = sizes.width // sizes.head_width
        create_model = partial(
            self.library.MOSSImageDiT, sizes.width, sizes.ffn_width, heads, sizes.depth, sizes.text_width
        )
        return self.load_model(create_model, path, self.dtype, self.device)

    def load_encoder(self, path: Path) -> Any:
        from diffsynth.utils.state_dict_converters.moss_image_text_encoder import MOSSImageTextEncoderStateDictConverter

        rotary = []

        def create_resized_encoder() -> Any:
            encoder = self.library.MOSSImageTextEncoder()
            encoder.config.update(self.encoder_sizes)
            encoder.config.layer_types = encoder.config.layer_types[: encoder.config.num_hidden_layers]
            encoder.model = type(encoder.model)(encoder.config)
            # It must stay fp32. DiffSynth restores that after a cast, by a call that transformers 5.27 refuses.
            rotary.append(encoder.model.rotary_emb)
            del encoder.model.rotary_emb
            return encoder

        loaded = self.load_model(
            create_resized_encoder, path, self.dtype, self.device, MOSSImageTextEncoderStateDictConverter
        )
        loaded.model.rotary_emb = rotary[0].to(self.device)
        return loaded

    def load_vae(self, path: Path) -> Any:
        return self.load_model(partial(self.library.Flux2VAE, **VAE_DECODER), path, torch.float32, self.device)

    def encode_tokens(self, encoder: Any, tokens: list[int]) -> Tensor:
        return encoder(input_ids=torch.tensor([tokens], device=self.device))

    def sample_latent(
        self, dit: Any, texts: dict[str, Tensor], side: int, steps: int, skip: list[int], speed: str, cfg: float = 3.0
    ) -> Tensor:
        """Run DiffSynth's pipeline on the encoded `texts`, without decoding the result."""
        pipeline = self.library.MOSSImagePipeline(self.device, self.dtype)
        pipeline.dit, pipeline.text_encoder, pipeline.tokenizer = dit, "encoded", "encoded"
        pipeline.units[1].encode_prompt = lambda _, name, __: {"prompt_embeds": texts[name].to(self.device, self.dtype)}
        pipeline.vae, pipeline.vae_output_to_image = SimpleNamespace(decode=torch.clone), torch.clone
        settings = {"num_inference_steps": steps, "uncond_skip_layers": skip, "seed": 0, "progress_bar_cmd": iter}
        return pipeline("positive", "negative", cfg, height=side, width=side, **settings)

    def decode(self, vae: Any, latent: Tensor) -> Tensor:
        return (vae.decode(latent.to(self.device)) / 2 + 0.5).clamp(0, 1).movedim(1, -1)

    def unload_models(self) -> None:
        """DiffSynth has no model cache: garbage collection frees its models."""


class MossPress:
    def __init__(self, int8: bool = False) -> None:
        import comfy.model_management
        import comfy.utils

        from comfyui_moss_press.moss_model.comfyui import encoder, loading, model, sampling

        comfy.utils.set_progress_bar_enabled(False)
        self.load_dit = lambda path: model.load_model(path, int8)
        self.load_encoder, self.load_vae = encoder.load_encoder, loading.load_vae
        self.sampling, self.unload_models = sampling, comfy.model_management.unload_all_models
        self.encoder_name = encoder.ENCODER_NAME

    def encode_tokens(self, encoder: Any, tokens: list[int]) -> Tensor:
        return encoder.encode_from_tokens({self.encoder_name: [[(token, 1.0) for token in tokens]]})

    def sample_latent(
        self, dit: Any, texts: dict[str, Tensor], side: int, steps: int, skip: list[int], speed: str, cfg: float = 3.0
    ) -> Tensor:
        sampler_config = self.sampling.SamplerConfig(
            steps=steps, cfg=cfg, skip_layers=",".join(map(str, skip)), speed=speed
        )
        prompts = [[texts["positive"], {}]], [[texts["negative"], {}]]
        return self.sampling.sample_latent(
            dit, *prompts, self.sampling.create_empty_latent(side, side), 0, sampler_config
        )["samples"]

    def sample_edit(
        self, dit: Any, texts: dict[str, Tensor], reference: Tensor, steps: int, method: str | None
    ) -> Tensor:
        """Sample a latent of the size of `reference`, which conditions it unless `method` is None."""
        keys = {"reference_latents": [reference], "reference_latents_method": method} if method else {}
        prompts = [[texts["positive"], keys]], [[texts["negative"], keys]]
        sampler_config = self.sampling.SamplerConfig(steps=steps, cfg=4.0, skip_layers="")
        return self.sampling.sample_latent(dit, *prompts, {"samples": torch.zeros_like(reference)}, 0, sampler_config)[
            "samples"
        ]

    def decode(self, vae: Any, latent: Tensor) -> Tensor:
        return vae.decode(latent)
