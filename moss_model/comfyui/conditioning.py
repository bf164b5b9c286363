"""Conditioning from prompts, with this pack's CLIP or ComfyUI's, and from the control LoRA's maps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import comfy.conds
import comfy.lora
import node_helpers
import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ..config import LATENT_CHANNELS, PIXELS_PER_TOKEN
from .tokenizer import ClipAdapter, create_tokens
from .vision import create_patches, embed_images

CANVAS_KEY = "moss_canvas"  # the (width, height) that its layout was made for
PROMPT_SOURCE_KEY = "moss_origin"


CONTROL_KEY = "concat_latent_image"  # as ComfyUI's own control node sets it
HAS_MAP_BRANCH_KEY = "moss_press_reads_maps"  # attached to a MODEL by our LoRA node


@dataclass(eq=False)
class PromptSource:
    """How a conditioning was made, so that it can be made again with images once a later node adds some."""

    clip: Any
    prompt: str
    name: str
    states: Tensor
    image_loaders: tuple[Callable[[], Tensor], ...] = ()  # called only if needed, since a latent has to be decoded
    states_with_images: Tensor | None = field(default=None, init=False)

    def encode_with_images(self) -> Tensor:
        """Kept, so that a new seed does not bring the encoder back."""
        if self.states_with_images is None:
            images = [image() for image in self.image_loaders]
            self.states_with_images = _encode_with_clip(self.clip, self.prompt, self.name, images)[0][0]
        return self.states_with_images

    def __reduce__(self) -> tuple[Any, ...]:
        """Nodes that copy or save conditioning get None here, not 19 GB of encoder."""
        return type(None), ()


def encode_prompt(
    clip: Any, prompt: str, name: str = "prompt", canvas_size: tuple[int, int] | None = None
) -> list[Any]:
    """The release's conditioning from any Qwen3.5 CLIP: stock ones pick another layer and alter some text.

    With `canvas_size`, the sampled size of the prompt's layout, sampling rejects a latent of any other size.
    """
    canvas = {CANVAS_KEY: tuple(canvas_size)} if canvas_size else {}
    return [
        [states, extras | canvas | {PROMPT_SOURCE_KEY: PromptSource(clip, prompt, name, states)}]
        for states, extras in _encode_with_clip(clip, prompt, name)
    ]


def _encode_with_clip(clip: Any, prompt: str, name: str, images: Sequence[Tensor] = ()) -> list[Any]:
    adapter = ClipAdapter(clip)
    if not adapter.is_qwen:
        raise ValueError("This CLIP is not MOSS-Image's Qwen3.5. Load it with MossPressTextEncoderLoader.")
    embeddings = embed_images(images, adapter.source, create_patches) if adapter.source else []
    tokens, key = create_tokens(prompt, adapter.vocabulary, name, images, embeddings), adapter.name

    clip = clip.clone()
    clip.clip_layer(None)
    if getattr(getattr(clip.cond_stage_model, key, None), "layer_idx", None) is not None:
        clip.patcher.add_object_patch(f"{key}.layer_idx", None)  # no layer chosen means the final output
    return clip.encode_from_tokens_scheduled({key: [tokens]})


def add_control(
    conditioning: list[Any], maps: list[Tensor | None], strength: float, start: float, end: float
) -> list[Any]:
    """`maps` are the latents of the colour map and the depth map; a missing one is zeros."""
    present = [latent for latent in maps if latent is not None]
    zeros = torch.zeros_like(max(present, key=len))
    control = torch.cat([zeros if latent is None else latent.expand_as(zeros) for latent in maps], dim=1) * strength
    return node_helpers.conditioning_set_values_with_timestep_range(conditioning, {CONTROL_KEY: control}, start, end)


def attach_control(model: ModelPatcher, entry: dict[str, Any], noise: Tensor) -> None:
    """As sampling starts, has the maps in one entry of the conditioning appended to the latent's channels."""
    if (control := entry.get(CONTROL_KEY)) is None or control.shape[1] != 2 * LATENT_CHANNELS:
        return
    has_branch = model.get_attachment(HAS_MAP_BRANCH_KEY)
    if not has_branch and not _has_widened_embedder(model):
        raise ValueError("Colour and depth maps need the control LoRA. Load it with MossPressLora.")
    if control.shape[2:] != noise.shape[2:]:
        maps, image = (f"{x.shape[3] * PIXELS_PER_TOKEN} x {x.shape[2] * PIXELS_PER_TOKEN}" for x in (control, noise))
        raise ValueError(f"The control maps are {maps} and the latent is {image}. Make them one size.")
    if has_branch:  # with a widened embedder, the built-in model appends the maps itself
        entry["model_conds"] = entry["model_conds"] | {"c_concat": comfy.conds.CONDNoiseShape(control)}


def _has_widened_embedder(model: ModelPatcher) -> bool:
    """ComfyUI's LoRA loader replaces the embedder's weight with the control LoRA's, and a saved merge keeps that."""
    key = "diffusion_model.video_embedder.weight"
    weight = model.backup[key].weight if key in model.backup else model.get_model_object(key)
    return comfy.lora.calculate_shape(model.patches.get(key, []), weight, key)[1] > LATENT_CHANNELS
