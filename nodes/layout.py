"""The node that turns a layout into a prompt."""

import json
from typing import Any

from comfy_api.latest import io

from ..layout.arrange.arrangement import Arrangement
from ..layout.arrange.formats import reformat
from ..layout.build import build
from ..layout.document import MAX_SIDE, Item
from ..layout.errors import LayoutError
from ..layout.files import get_file_version
from ..layout.finish.finishing import prepare
from ..layout.geometry import compute_sampled_size
from ..layout.preflight import WorkflowContext
from ..layout.preview import draw_preview
from ..layout.starters import starter
from ..layout.text.placeholders import PLACEHOLDER
from ..moss_model.comfyui.sampling import create_empty_latent
from .images import convert_to_tensor
from .input_files import find_input_file, find_layout_file, read_layout_input
from .inputs import CATEGORY, COUNTER
from .provenance import find_finish_nodes, find_source_images, is_saved_without_finish, record_layout


def _create_side_input(name: str) -> io.Int.Input:
    tooltip = f"The output {name} in pixels. 0 keeps the layout's own. Another size rearranges the design to fit."
    return io.Int.Input(name, default=0, min=0, max=MAX_SIDE, tooltip=tooltip)


class MossPressLayout(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        # With dynamic prompts on, the browser would strip the JSON's braces before queueing.
        widget = io.String.Input("layout", default=starter("default").to_json(), dynamic_prompts=False)
        return io.Schema(
            node_id="MossPressLayout",
            display_name="MOSS Press Layout",
            category=CATEGORY,
            description="Lets you draw or load a layout, checks it, and compiles it to a prompt for MOSS-Image.",
            inputs=[
                io.MultiType.Input(
                    widget,
                    [io.BoundingBox, io.Array],
                    tooltip="The design. Draw it below, or wire in a layout, a chat model's reply or bounding boxes.",
                ),
                _create_side_input("width"),
                _create_side_input("height"),
            ],
            outputs=[
                io.String.Output("prompt", tooltip="The prompt for MOSS Press Encode."),
                io.String.Output("layout", tooltip="The editable layout, at the output size."),
                io.Latent.Output(tooltip="An empty latent of the size that the prompt was made for."),
                io.Image.Output("preview", tooltip="The boxes and their text. Items with findings are red."),
                io.String.Output("report", tooltip="The result of the preflight, as JSON."),
            ],
            hidden=[io.Hidden.prompt, io.Hidden.dynprompt, io.Hidden.unique_id],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, layout: Any = None, **_: Any) -> Any:
        try:
            path = find_layout_file(layout)
        except LayoutError:
            return None  # `execute` reports it
        return path and get_file_version(path)

    @classmethod
    def execute(cls, layout: Any, width: int, height: int) -> io.NodeOutput:
        original, repairs = read_layout_input(layout, width, height)
        document = reformat(original, width, height)
        context = WorkflowContext(find_input_file, is_saved_without_finish(cls.hidden.prompt, cls.hidden.unique_id))
        result = build(document, COUNTER, repairs, context)
        _check_exact_items(result.arrangement, cls.hidden)
        record_layout(cls.hidden, document, result.prompt)

        latent = create_empty_latent(*compute_sampled_size(document.size))
        preview = convert_to_tensor(draw_preview(result.arrangement, result.flagged_indices))[None]
        report = json.dumps(result.report, ensure_ascii=False)
        ui_outputs = {"design": [original.to_json()], "size": list(document.size), "report": [report]}
        return io.NodeOutput(result.prompt, document.to_json(), latent, preview, report, ui=ui_outputs)


def _check_exact_items(arrangement: Arrangement, hidden: io.HiddenHolder) -> None:
    """Raise, before any sampling, the errors that a Finish node wired to this layout would raise after it."""
    unfilled_indices = {index for index, item in enumerate(arrangement.items) if _has_placeholder(item.exact)}
    for finish_id in find_finish_nodes(hidden.prompt, hidden.unique_id):
        sources = find_source_images(hidden.prompt, finish_id)
        present_indices = (source.match_exact_items(arrangement) for source in sources)
        prepare(arrangement, find_input_file, unfilled_indices.union(*present_indices))


def _has_placeholder(item: Item | None) -> bool:
    return bool(item and any(PLACEHOLDER.search(value or "") for value in (item.file, item.data, item.font_file)))
