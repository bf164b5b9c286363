"""Inputs that several nodes share: their declarations, and the conversion of their values."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..layout.arrange.arrangement import Arrangement
from ..layout.build import arrange_complete_layout
from ..layout.preflight import TokenCounter
from ..layout.repair.mending import Policy
from ..layout.text.fonts import validate_font_file
from ..moss_model.comfyui.sampling import SamplerConfig
from ..moss_model.comfyui.tokenizer import count_prompt_tokens, count_tokens
from ..moss_model.solver import SPEEDS
from ..moss_model.tokenizer import TOKEN_LIMIT
from .images import get_image_size
from .input_files import find_input_file, read_layout_input
from .provenance import METADATA_LAYOUT, METADATA_NONE, METADATA_WORKFLOW, find_canvas_size

CATEGORY = "MOSS Press"
ADVANCED: dict[str, Any] = {"optional": True, "advanced": True}
COUNTER = TokenCounter(count_prompt_tokens, count_tokens, TOKEN_LIMIT)
MAX_DPI, MAX_SEED = 9600, 2**64 - 1
FALLBACK_NONE, FALLBACK_TYPESET = "leave it", "set it in a font"


def create_text_input(name: str, tooltip: str, **options: Any) -> io.String.Input:
    # With dynamic prompts on, the browser would strip braces and cut URLs before queueing.
    return io.String.Input(name, default="", dynamic_prompts=False, tooltip=tooltip, **options)


def create_layout_input(
    tooltip: str = "The `layout` output of MOSS Press Layout.", optional: bool = True
) -> io.String.Input:
    return io.String.Input("layout", optional=optional, force_input=True, tooltip=tooltip)


def create_fraction_input(name: str, default: float, tooltip: str) -> io.Float.Input:
    return io.Float.Input(name, default=default, min=0, max=1, step=0.01, tooltip=tooltip, **ADVANCED)


def create_seed_input(tooltip: str, **options: Any) -> io.Int.Input:
    return io.Int.Input("seed", default=0, min=0, max=MAX_SEED, tooltip=tooltip, **options)


def create_negative_input() -> io.String.Input:
    tooltip = "What the image should not show, as in MOSS Press Encode. It has no effect at cfg 1."
    return create_text_input("negative", tooltip, **ADVANCED)


def create_skip_layers_input(pass_name: str, **options: Any) -> io.String.Input:
    tooltip = (
        f"The model's blocks to skip in {pass_name}, counted from 0, such as 22, 24. auto skips block 22 of 42. "
        "Empty skips none."
    )
    return io.String.Input("skip_layers", default=SamplerConfig.skip_layers, tooltip=tooltip, **options)


def create_sampler_inputs(optional: bool) -> list[io.Input]:
    """Return the inputs for the fields of `SamplerConfig`, except `denoise`."""
    secondary = ADVANCED if optional else {}
    steps_tooltip = "The number of sampling steps: 50 for the released model, and 4 or 8 for few-step LoRAs."
    cfg_tooltip = "The guidance scale. Use 3 to 6: below 2.5 the image ignores the layout. Few-step LoRAs need 1."
    shift_tooltip = "A higher value spends more of the steps on the composition."
    speed_tooltip = (
        "exact gives the reference implementation's image. fast keeps its composition with 36% of the model "
        "evaluations. draft keeps the rough arrangement with 16%, for choosing seeds."
    )
    return [
        io.Int.Input("steps", default=SamplerConfig.steps, min=1, max=1000, optional=optional, tooltip=steps_tooltip),
        io.Float.Input(
            "cfg", default=SamplerConfig.cfg, min=0, max=30, step=0.1, optional=optional, tooltip=cfg_tooltip
        ),
        io.Float.Input(
            "shift",
            default=SamplerConfig.shift,
            min=0.1,
            max=100,
            step=0.1,
            optional=optional,
            advanced=True,
            tooltip=shift_tooltip,
        ),
        create_skip_layers_input("the negative pass", **secondary),
        io.Combo.Input("speed", options=list(SPEEDS), tooltip=speed_tooltip, **secondary),
    ]


def create_attempts_input(tooltip: str) -> io.Int.Input:
    return io.Int.Input("attempts", default=Policy.attempts, min=0, max=20, optional=True, tooltip=tooltip)


def create_fallback_inputs(**options: Any) -> list[io.Input]:
    """Return `if_still_wrong`, with `options`, and `font`."""
    fallback_tooltip = "Text that is wrong after every attempt can be left, or erased and set in a font in its colour."
    font_tooltip = f'For "{FALLBACK_TYPESET}": a font file in the input directory. Empty selects an installed font.'
    choices = [FALLBACK_NONE, FALLBACK_TYPESET]
    return [
        io.Combo.Input("if_still_wrong", options=choices, optional=True, tooltip=fallback_tooltip, **options),
        io.String.Input("font", default="", tooltip=font_tooltip, **ADVANCED),
    ]


def create_metadata_input() -> io.Combo.Input:
    return io.Combo.Input(
        "metadata",
        options=[METADATA_LAYOUT, METADATA_WORKFLOW, METADATA_NONE],
        default=METADATA_LAYOUT,
        tooltip="What the PNG stores. layout: the design without hidden items, so that it can be edited again. "
        "layout and workflow: also the whole workflow, with its notes, requests and file names. none: neither.",
        **ADVANCED,
    )


def create_repair_policy(attempts: int, seed: int, if_still_wrong: str, font: str) -> Policy:
    is_typeset = if_still_wrong == FALLBACK_TYPESET
    font_path = find_input_file(font) if font.strip() and is_typeset else None
    if font_path:
        validate_font_file(font_path)  # fails before any sampling
    return Policy(attempts, seed, is_typeset, font_path)


def read_arrangement(layout: str, images: Tensor | None, hidden: io.HiddenHolder) -> Arrangement:
    """Arrange a `layout` input. A prompt contains no size, so it takes its Layout node's, or else that of `images`.

    The node must declare `Hidden.dynprompt`.
    """
    size = find_canvas_size(hidden, "layout", layout) or ((0, 0) if images is None else get_image_size(images))
    return arrange_complete_layout(read_layout_input(layout, *size).document)
