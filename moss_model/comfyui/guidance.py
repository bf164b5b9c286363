"""Both forms of skip-layer guidance as patches on a MODEL. They use only ComfyUI's hooks, so any sampler obeys them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import comfy.samplers
import torch
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ..guidance import add_third_pass, parse_layers
from .compat import pause_memory_compiler
from .kernels import BlockPatch, Options

_KEY = "moss_press_guidance"
SIGMA_KEY = "moss_press_sigma"  # in model_options: the step's sigma as a float, which our sampler provides


@dataclass(frozen=True)
class SkipConfig:
    layers: frozenset[int]
    max_sigma: float
    min_sigma: float

    def includes_sigma(self, sigma: Tensor, model_options: Options) -> bool:
        """Reading `sigma` waits for the device, so it is read only under another sampler, for a partial range."""
        if self.min_sigma <= 0 and self.max_sigma >= 1:
            return True
        value = model_options.get(SIGMA_KEY) or sigma[0].item()
        return self.min_sigma <= value <= self.max_sigma


@dataclass
class StepState:
    """What the passes of one step need to know of each other. Prompts are told apart by ComfyUI's uuids."""

    negative: set[Hashable]
    skipped_in_negative: frozenset[int] = frozenset()
    forks: set[int] = field(default_factory=set)  # blocks at which a third pass parts from the positive
    streams: dict[tuple[int, Hashable], Tensor] = field(default_factory=dict)  # the positive's, entering each fork


@dataclass(frozen=True)
class ThirdPass:
    """Stands in for the positive's uuid, so that caches such as EasyCache do not confuse the two."""

    positive: Hashable
    skip: SkipConfig


def parse_skip_config(model: ModelPatcher, layers: str, start: float = 0.0, end: float = 1.0) -> SkipConfig:
    """`start` and `end` are fractions of the schedule."""
    dit = model.get_model_object("diffusion_model")
    if not hasattr(dit, "shared_block_modulation"):
        raise ValueError("This MODEL is not MOSS-Image. Load it with MossPressLoader or MossPressModelLoader.")
    if start > end:
        raise ValueError(f"start_percent ({start}) is after end_percent ({end}), so guidance would never apply.")
    to_sigma = model.get_model_object("model_sampling").percent_to_sigma
    return SkipConfig(parse_layers(layers, len(dit.layers)), to_sigma(start), to_sigma(end))


def apply_negative_pass_guidance(model: ModelPatcher, skip: SkipConfig) -> ModelPatcher:
    """Marks the negative rather than splitting the two passes, which ComfyUI may be running on two GPUs at once."""

    def update_state(state: StepState) -> None:
        state.skipped_in_negative |= skip.layers

    return _add_step_wrapper(model, skip, update_state) if skip.layers else model.clone()


def apply_third_pass_guidance(model: ModelPatcher, skip: SkipConfig, scale: float) -> ModelPatcher:
    """The third pass takes over the positive's work up to the first skipped block, so it costs about half a pass."""
    if not skip.layers or not scale:
        return model.clone()
    model = _add_step_wrapper(model, skip, lambda state: state.forks.add(min(skip.layers)))
    model.set_model_sampler_post_cfg_function(partial(_run_third_pass, skip, scale))
    return model


def _add_step_wrapper(model: ModelPatcher, skip: SkipConfig, update_state: Callable[[StepState], None]) -> ModelPatcher:
    def wrap_step(executor: Any, x: Tensor, sigma: Tensor, options: Options, seed: int) -> Tensor:
        if skip.includes_sigma(sigma, options):
            negative = {entry["uuid"] for entry in executor.class_obj.conds.get("negative") or ()}
            inner = {_KEY: StepState(negative)} | options["transformer_options"]
            update_state(inner[_KEY])
            options = options | {"transformer_options": inner}
        return executor(x, sigma, options, seed)

    model = model.clone()
    model.add_wrapper_with_key(WrappersMP.PREDICT_NOISE, _KEY, wrap_step)
    model.remove_wrappers_with_key(WrappersMP.APPLY_MODEL, _KEY)
    model.add_wrapper_with_key(WrappersMP.APPLY_MODEL, _KEY, _wrap_pass)
    return model


def _run_third_pass(skip: SkipConfig, scale: float, step: Options) -> Tensor:
    if not skip.includes_sigma(step["sigma"], step["model_options"]):
        return step["denoised"]
    positive = [entry | {"uuid": ThirdPass(entry["uuid"], skip)} for entry in step["cond"]]
    inputs = step["input"], step["sigma"], step["model_options"]
    (skipped,) = comfy.samplers.calc_cond_batch(step["model"], [positive], *inputs)
    return add_third_pass(step["denoised"], step["cond_denoised"], skipped, scale)


def _wrap_pass(executor: Any, *args: Any, **kwargs: Any) -> Tensor:
    *inputs, options = args
    if _KEY not in options:
        return executor(*args, **kwargs)
    state, uuids = options[_KEY], options["uuids"]
    replaced = options.get("patches_replace", {})
    patches = dict(replaced.get("dit", {}))
    recorded: dict[int, list[Tensor]] = {}
    if isinstance(uuids[0], ThirdPass):
        patches |= _create_third_pass_patches(state, uuids)
    else:
        patches |= _create_negative_patches(state, uuids)
        for fork in () if state.negative.issuperset(uuids) else state.forks:
            key = "single_block", fork
            patches[key] = partial(_record_stream, recorded.setdefault(fork, []), patches.get(key))
    output = executor(*inputs, options | {"patches_replace": replaced | {"dit": patches}}, **kwargs)
    for fork, streams in recorded.items():
        for stream in streams:  # none, if a cache answered instead of the model
            state.streams |= {(fork, uuid): rows for uuid, rows in zip(uuids, stream.chunk(len(uuids)), strict=True)}
    return output


def _create_negative_patches(state: StepState, uuids: list[Hashable]) -> dict[tuple[str, int], BlockPatch]:
    skipping = [uuid in state.negative for uuid in uuids]
    patch: BlockPatch = _skip_block
    if not all(skipping):  # prompts of one length can share a batch
        patch = partial(_skip_rows, skipping)
    return {("single_block", layer): patch for layer in state.skipped_in_negative if any(skipping)}


def _create_third_pass_patches(state: StepState, uuids: list[ThirdPass]) -> dict[tuple[str, int], BlockPatch]:
    layers = uuids[0].skip.layers
    patches: dict[int, BlockPatch] = dict.fromkeys(layers, _skip_block)
    fork = min(layers)
    if all((fork, uuid.positive) in state.streams for uuid in uuids):
        patches |= dict.fromkeys(range(fork), _skip_block)
        patches[fork] = partial(_resume_stream, [state.streams[fork, uuid.positive] for uuid in uuids])
    return {("single_block", layer): patch for layer, patch in patches.items()}


def _skip_block(arguments: Options, extra: Options) -> Options:
    return arguments


def _skip_rows(is_skipped: list[bool], arguments: Options, extra: Options) -> Options:
    """`is_skipped` has one entry for each prompt in the batch."""
    inputs = arguments["img"].clone().chunk(len(is_skipped))  # a block may work in place
    outputs = extra["original_block"](arguments)["img"]
    for flag, before, after in zip(is_skipped, inputs, outputs.chunk(len(is_skipped)), strict=True):
        if flag:
            after.copy_(before)
    return {"img": outputs}


def _record_stream(streams: list[Tensor], patch: BlockPatch | None, arguments: Options, extra: Options) -> Options:
    with pause_memory_compiler():
        streams.append(arguments["img"].clone())
    return patch(arguments, extra) if patch else extra["original_block"](arguments)


def _resume_stream(streams: list[Tensor], arguments: Options, extra: Options) -> Options:
    return {"img": arguments["img"].copy_(torch.cat([stream.to(arguments["img"].device) for stream in streams]))}
