"""Samples MOSS-Image for `layout`: the patches of a repair, and the images of a batch."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from ..layout.arrange.arrangement import Arrangement
from ..layout.compile import compile_prompt
from ..layout.geometry import Size, compute_sampled_size
from ..layout.repair.crops import Patch
from ..moss_model.comfyui.conditioning import encode_prompt
from ..moss_model.comfyui.sampling import SamplerConfig, create_empty_latent, sample_latent
from .images import convert_to_image, convert_to_tensor


class ModelPainter:
    """Caches each prompt's conditioning, so create one for each execution or each group of a batch's tasks."""

    def __init__(self, model: Any, clip: Any, vae: Any, recipe: SamplerConfig, negative: str = "") -> None:
        self.model, self.clip, self.vae, self.sampler_config, self.negative = model, clip, vae, recipe, negative
        self._conditioning_cache: dict[tuple[str, Size | None], Any] = {}

    def __call__(self, patches: Sequence[Patch]) -> list[Image.Image]:
        # Each stage handles all patches, since the encoder, the DiT and the VAE may not fit in memory together.
        conditionings = [self._get_conditioning(patch.arrangement) for patch in patches]
        initial_latents = [
            {
                "samples": self.vae.encode(convert_to_tensor(patch.picture)[None]),
                "noise_mask": convert_to_tensor(patch.mask)[None, None],
            }
            for patch in patches
        ]
        latents = [
            sample_latent(self.model, *conditioning, latent, patch.seed, self.sampler_config)
            for conditioning, latent, patch in zip(conditionings, initial_latents, patches, strict=True)
        ]
        return list(map(self._decode_latent, latents))

    def encode_prompts(self, arrangements: Sequence[Arrangement]) -> None:
        """Cache the conditioning of all `arrangements` before sampling, so that the encoder is loaded once."""
        for arrangement in arrangements:
            self._get_conditioning(arrangement)

    def generate_image(self, arrangement: Arrangement, seed: int) -> Image.Image:
        """Return the image that the Layout, Encode and Sampler nodes would give."""
        latent = create_empty_latent(*compute_sampled_size(arrangement.document.size))
        positive, negative = self._get_conditioning(arrangement)
        return self._decode_latent(sample_latent(self.model, positive, negative, latent, seed, self.sampler_config))

    def _get_conditioning(self, arrangement: Arrangement) -> tuple[Any, Any]:
        canvas_size = compute_sampled_size(arrangement.document.size)
        positive = self._encode_prompt(compile_prompt(arrangement), "prompt", canvas_size)
        return positive, self._encode_prompt(self.negative, "negative prompt")

    def _encode_prompt(self, prompt: str, name: str, canvas_size: Size | None = None) -> Any:
        key = prompt, canvas_size
        if key not in self._conditioning_cache:
            self._conditioning_cache[key] = encode_prompt(self.clip, prompt, name, canvas_size)
        return self._conditioning_cache[key]

    def _decode_latent(self, latent: dict[str, Any]) -> Image.Image:
        return convert_to_image(self.vae.decode(latent["samples"])[0])
