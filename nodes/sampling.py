"""The sampler and guidance nodes."""

import math
from typing import Any

from comfy_api.latest import io, ui

from ..moss_model.comfyui.guidance import apply_negative_pass_guidance, apply_third_pass_guidance, parse_skip_config
from ..moss_model.comfyui.notifications import notify_user
from ..moss_model.comfyui.sampling import SamplerConfig, sample_latent
from .inputs import CATEGORY, create_fraction_input, create_sampler_inputs, create_seed_input, create_skip_layers_input

NEGATIVE_PASS, THIRD_PASS = "negative pass", "third pass"
NO_EFFECT_NOTICE = "skip_layers has no effect at cfg 1, where there is no negative pass."
MIN_THIRD_PASS_START = 0.01


class MossPressSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MossPressSampler",
            display_name="MOSS Press Sampler",
            category=CATEGORY,
            description="Samples as the reference implementation does, so the same seed gives the same image.",
            inputs=[
                io.Model.Input("model", tooltip="A MOSS-Image model."),
                io.Conditioning.Input("positive", tooltip="From MOSS Press Encode."),
                io.Conditioning.Input("negative", tooltip="From MOSS Press Encode."),
                io.Latent.Input(
                    "latent", tooltip="Sets the size and the batch size. Its noise mask limits what is sampled."
                ),
                create_seed_input("Determines the noise.", control_after_generate=True),
                *create_sampler_inputs(optional=False),
                create_fraction_input("denoise", SamplerConfig.denoise, "Below 1, part of the latent's image is kept."),
            ],
            outputs=[io.Latent.Output()],
        )

    @classmethod
    def execute(
        cls, model: Any, positive: Any, negative: Any, latent: dict[str, Any], seed: int, **sampler_inputs: Any
    ) -> io.NodeOutput:
        sampler_config, notice = SamplerConfig(**sampler_inputs), None
        if math.isclose(sampler_config.cfg, 1) and parse_skip_config(model, sampler_config.skip_layers).layers:
            notify_user(NO_EFFECT_NOTICE)
            notice = ui.PreviewText(NO_EFFECT_NOTICE)
        return io.NodeOutput(sample_latent(model, positive, negative, latent, seed, sampler_config), ui=notice)


class MossPressGuidance(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MossPressGuidance",
            display_name="MOSS Press Guidance",
            category=CATEGORY,
            description="Adds skip-layer guidance to a model, for use with any sampler.",
            inputs=[
                io.Model.Input("model", tooltip="A MOSS-Image model."),
                io.Combo.Input(
                    "form",
                    options=[NEGATIVE_PASS, THIRD_PASS],
                    tooltip="negative pass is the reference implementation's form. It takes no extra time, but has no "
                    "effect at cfg 1. third pass evaluates the positive prompt again without the blocks, at any cfg.",
                ),
                create_skip_layers_input("that pass"),
                io.Float.Input("scale", default=3.0, min=0, max=20, step=0.1, tooltip="The third pass's strength."),
                create_fraction_input(
                    "start_percent",
                    0.0,
                    "The fraction of sampling at which guidance starts. "
                    f"A third pass starts at {MIN_THIRD_PASS_START} or later.",
                ),
                create_fraction_input("end_percent", 1.0, "The fraction of sampling at which guidance ends."),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(
        cls, model: Any, form: str, skip_layers: str, scale: float, start_percent: float = 0, end_percent: float = 1
    ) -> io.NodeOutput:
        if form == NEGATIVE_PASS:
            skip_config = parse_skip_config(model, skip_layers, start_percent, end_percent)
            return io.NodeOutput(apply_negative_pass_guidance(model, skip_config))
        skip_config = parse_skip_config(model, skip_layers, max(start_percent, MIN_THIRD_PASS_START), end_percent)
        return io.NodeOutput(apply_third_pass_guidance(model, skip_config, scale))
