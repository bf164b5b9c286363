"""The node that turns a short request into a layout, and the LLM backends that its `writer` input names."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

import folder_paths
from comfy.model_management import throw_exception_if_processing_interrupted
from comfy_api.latest import io, ui

from ..layout.document import MAX_SIDE
from ..layout.expander.llm import LlmBackend, LlmError
from ..layout.expander.llm.profiles import list_profile_names, read_profile
from ..moss_model.comfyui.llm.discovery import find_chat_model_directories
from .inputs import ADVANCED, CATEGORY, COUNTER, create_layout_input, create_text_input

WRITER_AUTO, WRITER_ENCODER, WRITER_RULES = "auto", "encoder", "rules"
MODEL_PREFIX, SERVER_PREFIX = "model: ", "server: "
MISSING_HEAD_NOTE = "The text encoder has no lm_head and cannot write, so rules made the plan."


class SelectedBackend(NamedTuple):
    name: str
    llm_backend: LlmBackend | None  # None for rules
    notes: tuple[str, ...] = ()


def _create_side_input(name: str) -> io.Int.Input:
    tooltip = f"The {name} in pixels. 0 takes it from a size or aspect ratio in the request, or the kind of design."
    return io.Int.Input(name, default=0, min=0, max=MAX_SIDE, step=1, tooltip=tooltip)


class MossPressExpand(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        request_tooltip = 'What to design. Put the text to print in "quotes", or on lines of its own.'
        return io.Schema(
            node_id="MossPressExpand",
            display_name="MOSS Press Expand",
            category=CATEGORY,
            description="Turns a short request into a full layout. Your text is extracted first and is never changed.",
            search_aliases=["prompt enhancer", "expand prompt", "LLM"],
            inputs=[
                create_text_input("request", request_tooltip, multiline=True),
                _create_side_input("width"),
                _create_side_input("height"),
                io.Combo.Input(
                    "copy",
                    options=["complete", "exact"],
                    tooltip="complete: the model may add text that the design lacks, but no dates, prices, addresses "
                    "or phone numbers. The report lists what it added. exact: only your text is printed.",
                ),
                io.Combo.Input(
                    "writer",
                    options=_list_backend_names(),
                    default=WRITER_AUTO,
                    tooltip="What plans the design. auto: the text encoder if clip is wired and can generate text, "
                    "and otherwise rules (no model). Chat models in models/LLM and your server profiles are listed "
                    "too. Only servers use the network.",
                ),
                io.Int.Input(
                    "seed",
                    default=0,
                    min=0,
                    max=2**53 - 1,
                    # With the default, "randomize", every execution would call the model and change the design.
                    control_after_generate=io.ControlAfterGenerate.fixed,
                    tooltip="Another seed gives another design.",
                ),
                io.Clip.Input("clip", optional=True, tooltip="A Qwen3.5 text encoder with its lm_head, for planning."),
                create_layout_input(
                    "A layout to revise. The request is then the instruction. An empty request enriches the captions."
                ),
                io.Int.Input(
                    "alternatives",
                    default=1,
                    min=1,
                    max=16,
                    tooltip="The number of designs. They use consecutive seeds.",
                    **ADVANCED,
                ),
                io.Combo.Input(
                    "boxes",
                    options=["blocks", "model"],
                    tooltip="blocks: the node computes the boxes. model: the writer proposes boxes, and the node "
                    "corrects them.",
                    **ADVANCED,
                ),
                io.Int.Input(
                    "retries",
                    default=2,
                    min=0,
                    max=5,
                    tooltip="How many times an invalid plan is sent back to the model.",
                    **ADVANCED,
                ),
            ],
            outputs=[
                io.String.Output("layout", is_output_list=True, tooltip="The editable layout, for MOSS Press Layout."),
                io.String.Output(
                    "report", is_output_list=True, tooltip="Your text, the added text and the preflight, as JSON."
                ),
            ],
            has_intermediate_output=True,  # shows the report again when the node is cached
        )

    @classmethod
    def fingerprint_inputs(cls, writer: str | None = None, **_: Any) -> str:
        """Changes when a server profile names another model. Saved images contain it, so it is a hash."""
        if not writer or not writer.startswith(SERVER_PREFIX):
            return ""
        profile = read_profile(_get_profiles_path(), writer.removeprefix(SERVER_PREFIX))
        identity = profile.url.host, profile.url.port, profile.model, profile.options
        return hashlib.sha256(repr(identity).encode()).hexdigest()

    @classmethod
    def execute(
        cls,
        request: str,
        width: int,
        height: int,
        copy: str,
        writer: str,
        seed: int,
        clip: Any = None,
        layout: str = "",
        alternatives: int = 1,
        boxes: str = "blocks",
        retries: int = 2,
    ) -> io.NodeOutput:
        # Imported here because compiling the expander's regular expressions would slow ComfyUI's start.
        from ..layout.expander.pipeline import ExpansionOptions, expand_request
        from ..layout.expander.report import create_report, format_report

        backend_name, llm_backend, notes = _select_backend(writer, clip)
        options = ExpansionOptions(width, height, copy == "complete", seed, alternatives, boxes == "model", retries)
        expansions = expand_request(request, COUNTER, llm_backend, options, layout)
        reports = [create_report(expansion, backend_name, notes) for expansion in expansions]
        summaries = [format_report(expansion, backend_name, notes) for expansion in expansions]
        return io.NodeOutput(
            [expansion.document.to_json() for expansion in expansions],
            [json.dumps(report, ensure_ascii=False) for report in reports],
            ui=ui.PreviewText("\n\n————\n\n".join(summaries)),
        )


def _get_profiles_path() -> Path:
    """The file holds API keys, so it is in a system user's directory, which ComfyUI does not serve."""
    return Path(folder_paths.get_system_user_directory("moss_press")) / "writers.json"


def _list_backend_names() -> list[str]:
    try:
        profile_names = list_profile_names(_get_profiles_path())
    except LlmError as error:  # an invalid file must not prevent the node's registration
        logging.warning("MOSS Press: %s", error)
        profile_names = []
    models = [MODEL_PREFIX + name for name in find_chat_model_directories()]
    return [WRITER_AUTO, WRITER_ENCODER, WRITER_RULES, *models, *(SERVER_PREFIX + name for name in profile_names)]


def _select_backend(name: str, clip: Any) -> SelectedBackend:
    if name != WRITER_AUTO:
        return SelectedBackend(name, _create_backend(name, clip))
    if clip is None:
        return SelectedBackend(WRITER_RULES, None)
    from ..moss_model.comfyui.llm.text_encoder import MissingHeadError

    try:
        return SelectedBackend(WRITER_ENCODER, _create_backend(WRITER_ENCODER, clip))
    except MissingHeadError:
        return SelectedBackend(WRITER_RULES, None, (MISSING_HEAD_NOTE,))


def _create_backend(name: str, clip: Any) -> LlmBackend | None:
    """Return None for rules. Each backend is imported on first use, to keep ComfyUI's start fast."""
    if name == WRITER_RULES:
        return None
    if name == WRITER_ENCODER:
        if clip is None:
            raise LlmError('writer is "encoder", but no clip is wired. Wire clip, or choose another writer.')
        from ..moss_model.comfyui.llm.text_encoder import EncoderBackend

        return EncoderBackend(clip)
    if name.startswith(SERVER_PREFIX):
        from ..layout.expander.llm.client import ServerBackend

        profile_name = name.removeprefix(SERVER_PREFIX)
        profile = read_profile(_get_profiles_path(), profile_name)
        return ServerBackend(profile_name, profile, throw_exception_if_processing_interrupted)
    if name.startswith(MODEL_PREFIX) and (path := find_chat_model_directories().get(name.removeprefix(MODEL_PREFIX))):
        from ..moss_model.comfyui.llm.chat_model import ChatModelBackend

        return ChatModelBackend(path)
    raise LlmError(f'There is no writer "{name}". Choose from: {", ".join(_list_backend_names())}.')
