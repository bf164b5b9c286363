"""The HTTP routes through which the editor reads, arranges and checks layouts."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from aiohttp import web
from server import PromptServer

from ..layout.arrange.formats import reformat
from ..layout.batch.validation import create_row_view
from ..layout.build import arrange_complete_layout
from ..layout.compile import compile_prompt, export_draft
from ..layout.document import Document, assign_unique_ids
from ..layout.errors import MissingSizeError
from ..layout.preflight import WorkflowContext
from ..layout.preview import create_editor_view
from ..layout.reading.files import MAX_FILE_BYTES, decode_layout_file, read_layout_file
from ..layout.reading.json_extraction import contains_json
from ..layout.reading.rows import read_rows
from ..layout.reading.text import ParsedLayout, read_layout
from ..layout.starters import STARTERS, starter
from ..layout.table.delimited import DEFAULT_ENCODING
from .input_files import find_input_file, open_table, read_layout_input
from .inputs import COUNTER

MEBIBYTE = 1 << 20
# A character takes at most 4 bytes, so these admit the longest layout and the longest rows that the readers accept.
MAX_LAYOUT_BYTES, MAX_ROWS_BYTES = 8 * MEBIBYTE, MEBIBYTE

# aiohttp serves files through the event loop's default executor, so slow layouts must not occupy that one.
_EXECUTOR = ThreadPoolExecutor(max_workers=4, thread_name_prefix="moss_press_routes")


class LayoutRequest(NamedTuple):
    body: bytes
    query: Mapping[str, str]

    @property
    def text(self) -> str:
        return self.body.decode()

    @property
    def size(self) -> tuple[int, int]:
        """A side of 0 selects the layout's own."""
        return int(self.query.get("width", 0)), int(self.query.get("height", 0))


class Route(NamedTuple):
    path: str
    handler: Callable[[LayoutRequest], Any]  # runs in a worker thread, and returns the response's JSON value
    max_body_bytes: int


def _serialize_layout(parsed_layout: ParsedLayout) -> dict[str, Any]:
    return {"document": assign_unique_ids(parsed_layout.document).to_dict(), "repairs": parsed_layout.repairs}


def _read_resized_document(request: LayoutRequest) -> Document:
    return reformat(read_layout(request.text).document, *request.size)


def open_input(request: LayoutRequest) -> Any:
    return _serialize_layout(read_layout_input(request.text, *request.size))


def open_file(request: LayoutRequest) -> Any:
    return _serialize_layout(read_layout_file(request.body, request.query.get("name", "The file"), *request.size))


def parse_pasted_text(request: LayoutRequest) -> Any:
    if contains_json(request.text):
        return _serialize_layout(read_layout(request.text, *request.size))
    return parse_rows(request)


def parse_rows(request: LayoutRequest) -> Any:
    return {"table": read_rows(decode_layout_file(request.body)).model_dump(exclude_defaults=True)}


def build_view(request: LayoutRequest) -> Any:
    if "table" not in request.query:
        context = WorkflowContext(find_input_file, request.query.get("saved_without_finish") == "true")
        return create_editor_view(_read_resized_document(request), COUNTER, context)
    table, sheet_name, locale = (request.query.get(name, "") for name in ("table", "sheet", "locale"))
    encoding = request.query.get("encoding") or DEFAULT_ENCODING
    open_sheet = partial(open_table, table, sheet_name=sheet_name, locale=locale, encoding=encoding)
    row_number, document = int(request.query.get("row", 0)), read_layout(request.text).document
    return create_row_view(document, request.size, open_sheet, row_number, COUNTER, find_input_file)


def resize_layout(request: LayoutRequest) -> Any:
    return _serialize_layout(ParsedLayout(_read_resized_document(request), []))


def export_layout(request: LayoutRequest) -> Any:
    arrangement = arrange_complete_layout(_read_resized_document(request))
    return {"draft": export_draft(arrangement), "prompt": compile_prompt(arrangement)}


def list_starters(_request: LayoutRequest) -> Any:
    documents = {name: assign_unique_ids(starter(name)) for name in STARTERS}
    return [
        {"name": name, "document": document.to_dict(), "view": create_editor_view(document, COUNTER)}
        for name, document in documents.items()
    ]


ROUTES = (
    Route("/moss_press/layout/open_input", open_input, MAX_LAYOUT_BYTES),
    Route("/moss_press/layout/open_file", open_file, MAX_FILE_BYTES),
    Route("/moss_press/layout/paste", parse_pasted_text, MAX_LAYOUT_BYTES),
    Route("/moss_press/layout/rows", parse_rows, MAX_ROWS_BYTES),
    Route("/moss_press/layout/view", build_view, MAX_LAYOUT_BYTES),
    Route("/moss_press/layout/resize", resize_layout, MAX_LAYOUT_BYTES),
    Route("/moss_press/layout/export", export_layout, MAX_LAYOUT_BYTES),
    Route("/moss_press/layout/starters", list_starters, MEBIBYTE),
)


def _create_error_response(message: str, status: int, needs_size: bool = False) -> web.Response:
    return web.json_response({"error": message, "needs_size": needs_size}, status=status)


def _compute_response(route: Route, request: LayoutRequest) -> web.Response:
    try:
        return web.json_response(route.handler(request))
    except ValueError as error:  # a LayoutError, a body that is not UTF-8, or a query value that is not a number
        return _create_error_response(str(error), 400, isinstance(error, MissingSizeError))


async def _handle_request(route: Route, request: web.Request) -> web.Response:
    max_bytes = min(route.max_body_bytes, request.client_max_size)  # the latter is ComfyUI's --max-upload-size
    size_message = f"The file or text is larger than the limit of {max_bytes / MEBIBYTE:g} MB. Use a smaller one."
    if (request.content_length or 0) > max_bytes:
        return _create_error_response(size_message, 413)
    try:
        # A chunked or compressed body does not declare its size, so aiohttp stops reading it at the limit.
        body = await request.clone(client_max_size=max_bytes).read()
    except web.HTTPRequestEntityTooLarge:
        return _create_error_response(size_message, 413)
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_EXECUTOR, _compute_response, route, LayoutRequest(body, request.query))


def add_layout_routes() -> None:
    for route in ROUTES:
        PromptServer.instance.routes.post(route.path)(partial(_handle_request, route))
