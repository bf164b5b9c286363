"""Reads a layout from a JSON file, or from a PNG made with this pack."""

import io
import json
from pathlib import Path
from typing import IO, Any, NamedTuple

import webencodings
from PIL import PngImagePlugin

from ..arrange.formats import reformat
from ..errors import LayoutError
from ..geometry import Size, compute_sampled_size
from .text import ParsedLayout, read_layout

MAX_FILE_BYTES = 100 * 1024 * 1024
LAYOUT_CHUNK = "layout"
WIRED_LAYOUTS_CHUNK = "moss_press_layouts"  # by node id: layouts that the node received through a link; null if unknown

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_MAX_LINK_DEPTH = 16


class SavedLayout(NamedTuple):
    parsed_layout: ParsedLayout
    is_finished: bool  # whether the image already contains its exact items


def read_layout_file(content: bytes, name: str, width: int = 0, height: int = 0) -> ParsedLayout:
    check_file_size(len(content), name)
    try:
        if content.startswith(_PNG_SIGNATURE):
            return read_png(io.BytesIO(content)).parsed_layout
        return read_layout(decode_layout_file(content), width, height)
    except LayoutError as error:
        raise type(error)(f"{name}: {error}") from None


def decode_layout_file(content: bytes) -> str:
    try:
        text: str = webencodings.decode(content, "utf-8", errors="strict")[0]  # a byte order mark overrides it
        return text
    except UnicodeDecodeError:
        raise LayoutError("It is neither a PNG nor UTF-8 text. Save it as UTF-8, or paste its content.") from None


def check_file_size(byte_count: int, name: str) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise LayoutError(f"{name} is larger than {MAX_FILE_BYTES >> 20} MB, the limit for a layout's file.")


def read_png(file: IO[bytes] | Path) -> SavedLayout:
    try:
        # ComfyUI writes its text chunks before the pixel data, so the pixels are never decoded.
        with PngImagePlugin.PngImageFile(file) as image:
            size, chunks = Size(*image.size), image.info
        if LAYOUT_CHUNK in chunks:
            return SavedLayout(read_layout(chunks[LAYOUT_CHUNK], *size), is_finished=True)
        graph = json.loads(chunks.get("prompt", "{}"))
        linked_layouts = json.loads(chunks.get(WIRED_LAYOUTS_CHUNK, "{}"))
        layouts, is_finished = _read_graph_layouts(graph, linked_layouts, size), _is_saved_after_finish(graph)
    except LayoutError:
        raise
    except (OSError, SyntaxError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise LayoutError("The PNG or the workflow in it is damaged.") from None
    candidates = [
        layout for layout in layouts if size in (layout.document.size, compute_sampled_size(layout.document.size))
    ] or layouts
    if not candidates:
        raise LayoutError("No layout is saved in this PNG.")
    if any(candidate.document != candidates[0].document for candidate in candidates[1:]):
        raise LayoutError("The PNG's workflow has several layouts. Drop it on ComfyUI's canvas to open them all.")
    return SavedLayout(candidates[0], is_finished)


def _is_saved_after_finish(graph: dict[str, Any]) -> bool:
    links = [node["inputs"].get("images") for node in graph.values() if node["class_type"] == "SaveImage"]
    return {graph[link[0]]["class_type"] for link in links if link and link[0] in graph} == {"MossPressFinish"}


def _read_graph_layouts(graph: dict[str, Any], linked_layouts: dict[str, Any], size: Size) -> list[ParsedLayout]:
    """Return the layouts of the Layout nodes in `graph`, or else the prompts typed into its Encode nodes."""

    def resolve_input(node_id: str, name: str, depth: int = 0) -> Any:
        """Return the value of input `name`, following links through primitives and other Layout nodes."""
        value = graph[node_id]["inputs"].get(name)
        if not isinstance(value, list):
            return value
        source = graph[value[0]]
        if depth < _MAX_LINK_DEPTH and source["class_type"].startswith("Primitive"):
            return resolve_input(value[0], "value", depth + 1)
        if depth < _MAX_LINK_DEPTH and source["class_type"] == "MossPressLayout" and name == "layout":
            parsed_layout = read_node_layout(value[0], depth + 1)
            return parsed_layout and parsed_layout.document.to_json()
        return None

    def read_node_layout(node_id: str, depth: int = 0) -> ParsedLayout | None:
        if node_id in linked_layouts:
            if linked_layouts[node_id] is None:
                raise LayoutError("No layout is saved in this PNG. Save the image with MOSS Press Finish.")
            return read_layout(linked_layouts[node_id])
        text = resolve_input(node_id, "layout", depth)
        if text is None or is_file_name(text):
            return None
        sides = resolve_input(node_id, "width", depth), resolve_input(node_id, "height", depth)
        width, height = size if None in sides else sides
        document, repairs = read_layout(text, width, height)
        return ParsedLayout(reformat(document, width, height), repairs)

    def find_nodes(class_type: str) -> list[str]:
        return [node_id for node_id, node in graph.items() if node["class_type"] == class_type]

    if layout_node_ids := find_nodes("MossPressLayout"):
        return [parsed_layout for node_id in layout_node_ids if (parsed_layout := read_node_layout(node_id))]
    return [
        read_layout(text, *size)
        for node_id in find_nodes("MossPressEncode")
        if (text := resolve_input(node_id, "prompt"))
    ]


def is_file_name(text: str) -> bool:
    """Return whether a layout input is a file name, optionally with ComfyUI's annotation: "poster.png [output]"."""
    name = text.strip().lower().removesuffix(" [output]").removesuffix(" [input]").removesuffix(" [temp]")
    return name.endswith((".png", ".json")) and len(name) < 256 and not set(name) & set("{\n")
