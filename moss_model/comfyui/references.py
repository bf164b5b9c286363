"""Reference images in conditioning: reading them, and matching their method with the model's LoRAs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import comfy.hooks
import comfy.utils
import node_helpers
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ..config import LATENT_CHANNELS, DiTConfig
from ..lora import find_trained_method
from ..references import ISOLATED, METHODS, Method
from .conditioning import PROMPT_SOURCE_KEY, PromptSource, attach_control
from .notifications import notify_user

LATENTS_KEY, METHOD_KEY = "reference_latents", "reference_latents_method"
LORA_HEADERS_KEY = "moss_press_lora_headers"  # attached to a MODEL by our LoRA node
_WRAPPER = "moss_press_editing"


@dataclass(frozen=True)
class References:
    """Equal when made from the same tensors, which is how the positive and the negative come to share."""

    method: Method
    identity: tuple[int, ...]
    latents: tuple[Tensor, ...] = field(compare=False)

    @property
    def token_count(self) -> int:
        return sum(latent.shape[2] * latent.shape[3] for latent in self.latents)


def read_references(conditioning: dict[str, Any], batch: int = 1) -> References | None:
    if not (latents := conditioning.get(LATENTS_KEY)):
        return None
    name = conditioning.get(METHOD_KEY) or ISOLATED  # the default of ComfyUI's own MOSS-Image
    if name not in METHODS:
        raise ValueError(f"MOSS-Image has no reference method '{name}'. Choose from: {', '.join(METHODS)}.")
    for number, latent in enumerate(latents, 1):
        if latent.ndim != 4 or latent.shape[1] != LATENT_CHANNELS:
            raise ValueError(f"Reference {number} has shape {list(latent.shape)}. Encode it with this model's VAE.")
    fitted = (latent if len(latent) == 1 else comfy.utils.repeat_to_batch_size(latent, batch) for latent in latents)
    return References(METHODS[name], tuple(map(id, latents)), tuple(fitted))


def add_reference(
    conditioning: list[Any], latent: Tensor, image: Callable[[], Tensor], method: str | None
) -> list[Any]:
    """With no `method`, one set earlier holds, or else the LoRA's."""
    added = []
    for states, extras in node_helpers.conditioning_set_values(conditioning, {LATENTS_KEY: [latent]}, append=True):
        if method and extras.setdefault(METHOD_KEY, method) != method:
            raise ValueError(
                f"An earlier reference uses {extras[METHOD_KEY]} and this one {method}. Choose one for all."
            )
        if (source := extras.get(PROMPT_SOURCE_KEY)) and _is_unchanged(states, source):
            extras[PROMPT_SOURCE_KEY] = replace(source, image_loaders=(*source.image_loaders, image))
            states = source.states
        added.append([_select_states(extras.get(METHOD_KEY), states, extras), extras])
    return add_sampling_hook(added)


def _is_unchanged(states: Tensor, source: PromptSource) -> bool:
    return states is source.states or states is source.states_with_images


def _select_states(method: str | None, states: Tensor, extras: dict[str, Any]) -> Tensor:
    """The prompt as the method wants it encoded: with the images, or as it is."""
    if method not in METHODS or not METHODS[method].vision:
        return states
    source = extras.get(PROMPT_SOURCE_KEY)
    if source and _is_unchanged(states, source) and len(source.image_loaders) == len(extras[LATENTS_KEY]):
        return source.encode_with_images()
    if states.any():  # a zeroed negative is meant to say nothing
        notify_user(
            f"{method} expects the text encoder to see the references, and here it does not. "
            "Wire MossPressEncode straight to MossPressReference."
        )
    return states


def add_sampling_wrapper(model: ModelPatcher) -> None:
    model.remove_wrappers_with_key(WrappersMP.OUTER_SAMPLE, _WRAPPER)
    model.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, _WRAPPER, _prepare_conditioning)


def add_sampling_hook(conditioning: list[Any]) -> list[Any]:
    """Attach the sampling wrapper to the conditioning, which reaches the built-in MODEL under any sampler."""
    return comfy.hooks.set_hooks_for_conditioning(conditioning, _HOOKS)


def _prepare_conditioning(executor: Any, noise: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Only here are the conditioning and the LoRAs both known, while the DiT has not yet displaced the encoder."""
    model = executor.class_obj.model_patcher
    # These are this run's own copies. The MODEL and the conditioning may each have added this wrapper.
    entries = [entry for prompts in executor.class_obj.conds.values() for entry in prompts if _WRAPPER not in entry]
    if reference_entries := [entry for entry in entries if entry.get(LATENTS_KEY)]:
        _choose_method(model, reference_entries)
    for entry in entries:
        entry[_WRAPPER] = True
        attach_control(model, entry, noise)
        if entry.get("hooks") and entry["hooks"].is_subset_of(_HOOKS):
            del entry["hooks"]  # with any hook, the built-in model computes the references again in every pass
    return executor(noise, *args, **kwargs)


_HOOKS = comfy.hooks.HookGroup()
_HOOKS.add(
    comfy.hooks.TransformerOptionsHook({"wrappers": {WrappersMP.OUTER_SAMPLE: {_WRAPPER: [_prepare_conditioning]}}})
)


def _choose_method(model: ModelPatcher, reference_entries: list[dict[str, Any]]) -> None:
    headers = [*(model.get_attachment(LORA_HEADERS_KEY) or ()), model.get_attachment("lora_metadata") or {}]
    method, entries_without_method = (
        find_trained_method(headers),
        [entry for entry in reference_entries if not entry.get(METHOD_KEY)],
    )
    for entry in entries_without_method if method else ():
        entry[METHOD_KEY], entry["cross_attn"] = method, _select_states(method, entry["cross_attn"], entry)
    if len(model.get_model_object("diffusion_model").layers) == DiTConfig.depth:  # other sizes may be trained to edit
        if not (model.get_attachment(LORA_HEADERS_KEY) or model.patches or model.injections):
            notify_user("The references will be ignored: the released MOSS-Image needs an edit LoRA to see them.")
        elif entries_without_method and not method:
            notify_user(
                "No LoRA here says that it edits, and without one the references are ignored. "
                f"If one does, choose its method in MossPressReference; {ISOLATED} is assumed."
            )
