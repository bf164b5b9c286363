"""Reads workflow graphs to find where a node's inputs came from, and decides what a saved file records."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import cache, lru_cache
from typing import Any, NamedTuple

import nodes as comfyui_nodes
from comfy.cli_args import args
from comfy_api.latest import io
from comfy_execution.graph_utils import is_link
from comfy_execution.utils import get_executing_context
from server import PromptServer

from ..layout.batch.records import compute_digest
from ..layout.document import Document
from ..layout.geometry import Size, compute_sampled_size
from ..layout.reading.files import WIRED_LAYOUTS_CHUNK, is_file_name
from ..layout.repair.source_image import SourceImage
from .input_files import find_annotated_file

LAYOUT_NODE, REPAIR_NODE = "MossPressLayout", "MossPressRepair"
FINISH_NODE, RUN_NODE = "MossPressFinish", "MossPressRun"
IMAGE_LOADERS = ("LoadImage", "LoadImageOutput")
# These select where a model runs, which may differ between the servers of one batch, and do not change its output.
DEVICE_NODES = {"MultiGPU_WorkUnits", "SelectModelDevice", "SelectCLIPDevice", "SelectVAEDevice", "TorchCompileModel"}
MODEL_INPUTS = ("model", "clip", "vae")
LAYOUT_OUTPUT_INDEX, PREVIEW_OUTPUT_INDEX = 1, 3
METADATA_LAYOUT, METADATA_WORKFLOW, METADATA_NONE = "layout", "layout and workflow", "none"


class Link(NamedTuple):
    node_id: str
    output_index: int


class WorkflowGraph:
    """A workflow in ComfyUI's API format. A node id that it lacks has no inputs."""

    def __init__(self, nodes: dict[str, Any]) -> None:
        self.nodes = nodes

    def get_class_type(self, node_id: str) -> str:
        return str(self.nodes.get(node_id, {}).get("class_type"))

    def get_node_class(self, node_id: str) -> Any:
        return comfyui_nodes.NODE_CLASS_MAPPINGS.get(self.get_class_type(node_id))  # type: ignore[attr-defined]

    def get_inputs(self, node_id: str) -> dict[str, Any]:
        return dict(self.nodes.get(node_id, {}).get("inputs", {}))

    def get_links(self, node_id: str) -> dict[str, Link]:
        return {name: Link(*value) for name, value in self.get_inputs(node_id).items() if is_link(value)}

    def find_nodes(self, class_type: str) -> list[str]:
        return [node_id for node_id in self.nodes if self.get_class_type(node_id) == class_type]

    def find_ancestors(self, node_id: str, input_name: str | None = None) -> list[str]:
        """Return the nodes upstream of one input, or of all inputs, nearest first."""
        first_ids = [link.node_id for name, link in self.get_links(node_id).items() if input_name in (None, name)]
        return _traverse_graph(
            first_ids, lambda current_id: (link.node_id for link in self.get_links(current_id).values())
        )

    def find_descendants(self, node_id: str, output_indices: Iterable[int]) -> list[str]:
        consumer_ids = defaultdict(list)
        first_links, first_ids = {Link(node_id, index) for index in output_indices}, []
        for consumer_id in self.nodes:
            for link in self.get_links(consumer_id).values():
                consumer_ids[link.node_id].append(consumer_id)
                if link in first_links:
                    first_ids.append(consumer_id)
        return _traverse_graph(first_ids, consumer_ids.__getitem__)

    def find_list_nodes(self, node_ids: Iterable[str], upstream_ids: Iterable[str]) -> list[str]:
        """Return those of `node_ids` that take or give a whole list, and are downstream of one of `upstream_ids`.

        ComfyUI calls any other node once for each list index, so an image keeps the index of its layout.
        """
        upstream = set(upstream_ids)
        return [
            node_id
            for node_id in node_ids
            if _is_list_node(self.get_node_class(node_id)) and upstream.intersection(self.find_ancestors(node_id))
        ]

    def hash_output(self, output: Link, get_hashed_inputs: Callable[[str], dict[str, Any]]) -> str:
        """Hash a node and its ancestors, without their ids and titles. Batch records store such digests."""

        @cache
        def hash_link(node_id: str, output_index: int) -> str:
            inputs = get_hashed_inputs(node_id)
            values = {name: hash_link(*value) if is_link(value) else value for name, value in inputs.items()}
            return compute_digest(self.get_class_type(node_id), values, output_index)

        return hash_link(*output)


def _get_expanded_graph(hidden: io.HiddenHolder) -> WorkflowGraph:
    """Return the queued workflow, plus the nodes that ComfyUI has created while executing it, as for a loop."""
    nodes = {node_id: hidden.dynprompt.get_node(node_id) for node_id in hidden.dynprompt.all_node_ids()}
    return WorkflowGraph(nodes | hidden.dynprompt.get_original_prompt())


def _traverse_graph(first_ids: Iterable[str], get_neighbors: Callable[[str], Iterable[str]]) -> list[str]:
    """Breadth-first search."""
    queue = list(dict.fromkeys(first_ids))
    visited = set(queue)
    for node_id in queue:
        for neighbor_id in get_neighbors(node_id):
            if neighbor_id not in visited:
                visited.add(neighbor_id)
                queue.append(neighbor_id)
    return queue


def _is_list_node(node_class: Any) -> bool:
    # Both attributes are optional in ComfyUI's node protocol.
    return bool(getattr(node_class, "INPUT_IS_LIST", False) or any(getattr(node_class, "OUTPUT_IS_LIST", ())))


def find_source_images(prompt: dict[str, Any], node_id: str) -> list[SourceImage]:
    """Return the loaded files upstream of the node's `image` input, nearest first. An IMAGE holds only pixels."""
    graph = WorkflowGraph(prompt)
    ancestor_ids = graph.find_ancestors(node_id, "image")
    direct_link = graph.get_links(node_id).get("image")
    while direct_link and graph.get_class_type(direct_link.node_id) == REPAIR_NODE:
        direct_link = graph.get_links(direct_link.node_id).get("image")
    repaired_ids = {
        upstream_id
        for repair_id in ancestor_ids
        if graph.get_class_type(repair_id) == REPAIR_NODE
        and graph.get_inputs(repair_id).get("layout") == graph.get_inputs(node_id).get("layout")
        for upstream_id in graph.find_ancestors(repair_id, "image")
    }
    return [
        SourceImage(path, is_direct=direct_link == Link(loader_id, 0), is_repaired=loader_id in repaired_ids)
        for loader_id in ancestor_ids
        if graph.get_class_type(loader_id) in IMAGE_LOADERS
        and isinstance(name := graph.get_inputs(loader_id).get("image"), str)
        and (path := find_annotated_file(name))
    ]


def find_finish_nodes(prompt: dict[str, Any], layout_node_id: str) -> list[str]:
    """Return the Finish nodes that are wired straight to the Layout node's `layout` output."""
    graph, link = WorkflowGraph(prompt), Link(layout_node_id, LAYOUT_OUTPUT_INDEX)
    return [node_id for node_id in graph.find_nodes(FINISH_NODE) if graph.get_links(node_id).get("layout") == link]


def is_saved_without_finish(prompt: dict[str, Any], layout_node_id: str) -> bool:
    """Whether the Layout node's images reach a node such as Save Image, and none that draws exact items."""
    graph = WorkflowGraph(prompt)
    descendant_ids = graph.find_descendants(layout_node_id, range(PREVIEW_OUTPUT_INDEX))
    return not any(graph.get_class_type(node_id) in (FINISH_NODE, RUN_NODE) for node_id in descendant_ids) and any(
        "images" in graph.get_links(node_id) and getattr(graph.get_node_class(node_id), "OUTPUT_NODE", False)
        for node_id in descendant_ids
    )


class ListOrder(Enum):
    """How the list at a node's `image` input relates to the list at its `layout` input."""

    SAME_INDEX = auto()
    REBATCHED = auto()  # the images are in the order of their layouts, in batches of another size
    UNKNOWN = auto()


def get_list_order(prompt: dict[str, Any], node_id: str) -> ListOrder:
    graph = WorkflowGraph(prompt)
    layout_ancestor_ids = set(graph.find_ancestors(node_id, "layout"))
    image_ancestor_ids = set(graph.find_ancestors(node_id, "image")) - layout_ancestor_ids
    list_node_ids = graph.find_list_nodes(image_ancestor_ids, layout_ancestor_ids)
    if not list_node_ids:
        return ListOrder.SAME_INDEX
    is_rebatched = list_node_ids == [graph.get_links(node_id)["image"].node_id]
    return (
        ListOrder.REBATCHED
        if is_rebatched and graph.get_class_type(list_node_ids[0]) == "RebatchImages"
        else ListOrder.UNKNOWN
    )


def compute_models_digest(hidden: io.HiddenHolder) -> str | None:
    """Hash the nodes that load and patch the executing node's models. Return None unless all three are wired."""
    graph = _get_expanded_graph(hidden)

    def normalize_value(value: Any) -> Any:
        """Bypass device nodes, and give one result on Windows and Linux, and for 1 and 1.0."""
        while is_link(value) and graph.get_class_type(value[0]) in DEVICE_NODES:
            inputs = graph.get_inputs(value[0])
            value = next(inputs[name] for name in MODEL_INPUTS if name in inputs)
        if isinstance(value, str):
            return value.replace("\\", "/")
        return float(value) if isinstance(value, int) else value

    def get_hashed_inputs(node_id: str) -> dict[str, Any]:
        return {name: normalize_value(value) for name, value in graph.get_inputs(node_id).items()}

    links = [normalize_value(graph.get_inputs(hidden.unique_id).get(name)) for name in MODEL_INPUTS]
    if not all(map(is_link, links)):
        return None
    return compute_digest(*(graph.hash_output(Link(*link), get_hashed_inputs) for link in links))


def get_extra_chunks(metadata: str, hidden: io.HiddenHolder) -> dict[str, Any] | None:
    """Return the PNG text chunks to save beside the layout, or None if the layout is omitted too.

    The node must declare `Hidden.prompt` and `Hidden.extra_pnginfo`.
    """
    if args.disable_metadata or metadata == METADATA_NONE:
        return None
    chunks = {"prompt": hidden.prompt, **(hidden.extra_pnginfo or {})} if metadata == METADATA_WORKFLOW else {}
    return {name: value for name, value in chunks.items() if name != WIRED_LAYOUTS_CHUNK}


class LayoutOutput(NamedTuple):
    document: Document
    prompt: str


@lru_cache(maxsize=1024)
def _get_outputs_by_digest(_node_digest: str) -> list[LayoutOutput]:
    return []


def _get_recorded_outputs(graph: WorkflowGraph, layout_node_id: str) -> list[LayoutOutput]:
    """Return a Layout node's outputs by list index. They outlive the execution, since a cached node is not executed."""

    def get_hashed_inputs(node_id: str) -> dict[str, Any]:
        fingerprint = graph.nodes.get(node_id, {}).get("is_changed")  # set by ComfyUI before any node executes
        inputs = graph.get_inputs(node_id) | {"is_changed": {"value": fingerprint}}
        return {
            name: value if is_link(value) else json.dumps(value, sort_keys=True, default=str)
            for name, value in inputs.items()
        }

    return _get_outputs_by_digest(graph.hash_output(Link(layout_node_id, LAYOUT_OUTPUT_INDEX), get_hashed_inputs))


def _has_external_layout(graph: WorkflowGraph, node_id: str) -> bool:
    """Whether the Layout node reads a wire or a file, whose content the `prompt` chunk of a PNG lacks."""
    value = graph.get_inputs(node_id).get("layout")
    return is_file_name(value) if isinstance(value, str) else is_link(value)


def record_layout(hidden: io.HiddenHolder, document: Document, prompt: str) -> None:
    """Keep the executing Layout node's output for `find_canvas_size`, and for the PNGs that other nodes save."""
    if context := get_executing_context():
        outputs = _get_recorded_outputs(_get_expanded_graph(hidden), context.node_id)
        outputs[context.list_index or 0 :] = [LayoutOutput(document, prompt)]


def find_canvas_size(hidden: io.HiddenHolder, input_name: str, prompt: str) -> Size | None:
    """Return the size for which a Layout node upstream of the executing node's `input_name` compiled `prompt`.

    Return None if none did, or if that prompt has several sizes. The node must declare `Hidden.dynprompt`.
    """
    # `Hidden.unique_id` would add the node's id to its cache key, so that a renumbered node is executed again.
    if (context := get_executing_context()) is None:
        return None
    graph = _get_expanded_graph(hidden)
    sizes = {
        compute_sampled_size(output.document.size)
        for node_id in graph.find_ancestors(context.node_id, input_name)
        if graph.get_class_type(node_id) == LAYOUT_NODE
        for output in _get_recorded_outputs(graph, node_id)
        if output.prompt == prompt
    }
    return sizes.pop() if len(sizes) == 1 else None


class _WiredLayoutsChunk(dict[str, None]):
    """Serialises as {Layout node id: the layout of the image being saved, or null if that is unknown}.

    Save Image writes one `extra_pnginfo` object to every image of a list, and no other code runs between the images.
    Its call of `json.dumps`, which reads `items()`, is therefore the only point at which the list index is known.
    """

    def __init__(self, graph: WorkflowGraph, layout_node_ids: list[str]) -> None:
        super().__init__(dict.fromkeys(layout_node_ids))
        self.graph = graph

    def items(self) -> Any:
        context = get_executing_context()
        if context is None:  # the server is serialising its queue or history
            return []
        ancestor_ids = self.graph.find_ancestors(context.node_id)
        return [
            (node_id, self._select_layout(node_id, [context.node_id, *ancestor_ids], context.list_index or 0))
            for node_id in self
            if node_id in ancestor_ids
        ]

    def _select_layout(self, node_id: str, path_ids: list[str], list_index: int) -> dict[str, Any] | None:
        layouts = [output.document for output in _get_recorded_outputs(self.graph, node_id)]
        has_alternatives = any(layout != layouts[0] for layout in layouts[1:])
        if not layouts or (has_alternatives and self.graph.find_list_nodes(path_ids, [node_id])):
            return None
        return layouts[min(list_index, len(layouts) - 1)].to_dict()  # ComfyUI repeats the last entry of a short list


def _attach_wired_layouts_chunk(request: dict[str, Any]) -> dict[str, Any]:
    """Runs on the event loop for every queued workflow, so the graph is traversed only later, by the executor."""
    graph = WorkflowGraph(request.get("prompt", {}))
    if node_ids := [node_id for node_id in graph.find_nodes(LAYOUT_NODE) if _has_external_layout(graph, node_id)]:
        chunks = request.setdefault("extra_data", {}).setdefault("extra_pnginfo", {})
        chunks[WIRED_LAYOUTS_CHUNK] = _WiredLayoutsChunk(graph, node_ids)
    return request


def register_prompt_handler() -> None:
    PromptServer.instance.add_on_prompt_handler(_attach_wired_layouts_chunk)
