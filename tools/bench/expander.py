"""Expands a set of requests with one LLM backend, and validates every layout."""

import argparse
import json
import os
import time
from pathlib import Path
from statistics import fmean
from string import Template
from typing import Any

import torch
from PIL import Image

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.document import Document
from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.expander.brief.brief import read_brief
from comfyui_moss_press.layout.expander.llm import LlmBackend, LlmError
from comfyui_moss_press.layout.expander.llm.client import ServerBackend
from comfyui_moss_press.layout.expander.llm.profiles import ServerProfile
from comfyui_moss_press.layout.expander.llm.schema import (
    create_array_schema,
    create_enum_schema,
    create_object_schema,
    create_string_schema,
)
from comfyui_moss_press.layout.expander.pipeline import ExpansionOptions, expand_request
from comfyui_moss_press.layout.expander.report import create_report
from comfyui_moss_press.layout.preview import draw_preview
from comfyui_moss_press.layout.reading.text import read_layout
from comfyui_moss_press.moss_model.comfyui.encoder import load_encoder
from comfyui_moss_press.moss_model.comfyui.llm.chat_model import ChatModelBackend
from comfyui_moss_press.moss_model.comfyui.llm.text_encoder import EncoderBackend
from comfyui_moss_press.nodes.inputs import COUNTER

from .expander_cases import REQUESTS_PATH, Case, Evaluation, evaluate_case, read_cases
from .measurement import get_cpu_seconds

CELL_SIZE, GUTTER = 300, 14


def create_llm_backend(name: str) -> LlmBackend | None:
    kind, _, location = name.partition(":")
    if kind == "server":
        return ServerBackend(
            location, ServerProfile.model_validate({"url": location, "model": "default", "timeout": 1200})
        )
    if kind == "encoder":
        return EncoderBackend(load_encoder(Path(location)))
    return None if kind == "rules" else ChatModelBackend(Path(location))


def generate_layout_directly(llm_backend: LlmBackend, case: Case, max_tokens: int) -> Document:
    """The baseline: the LLM generates the whole layout in one attempt, with the expander's caption limits."""
    size = read_brief(case.request).canvas.size
    box = create_array_schema({"type": "integer", "minimum": 0, "maximum": max(size)}, 4, 4)
    item = create_object_schema(
        {
            "label": create_enum_schema(["text", "object"]),
            "caption": create_string_schema(140),
            "text": create_string_schema(300),
            "bbox": box,
        }
    )
    schema = create_object_schema(
        {
            "summary": create_object_schema({"caption": create_string_schema(360)}),
            "items": create_array_schema(item, 100, 1),
        }
    )
    template = Template(Path(__file__).with_name("expander_direct.md").read_text("utf-8"))
    content = template.substitute(size=size, request=case.request)
    response, _, is_truncated = llm_backend([{"role": "user", "content": content}], schema, 0, max_tokens)
    if is_truncated:
        raise LayoutError(f"The response exceeds max_tokens ({max_tokens}).")
    canvas_fields = {"width": size.width, "height": size.height, "bbox_coord_space": "abs", "bbox_format": "xyxy"}
    return read_layout(json.loads(response, strict=False) | canvas_fields).document


def create_contact_sheet(documents: list[Document], column_count: int) -> Image.Image:
    step = CELL_SIZE + GUTTER
    sheet = Image.new(
        "RGB", (column_count * step + GUTTER, -(-len(documents) // column_count) * step + GUTTER), (126, 126, 130)
    )
    for index, document in enumerate(documents):
        preview = draw_preview(arrange(document))
        preview.thumbnail((CELL_SIZE, CELL_SIZE), Image.Resampling.LANCZOS)
        left, top = GUTTER + index % column_count * step, GUTTER + index // column_count * step
        sheet.paste(preview, (left + (CELL_SIZE - preview.width) // 2, top + (CELL_SIZE - preview.height) // 2))
    return sheet


def measure_case(case: Case, llm_backend: LlmBackend | None, options: argparse.Namespace) -> dict[str, Any]:
    row: dict[str, Any] = {"tokens": 0, "calls": 0, "findings": 0, **Evaluation()._asdict()}

    def call_backend(*arguments: Any) -> tuple[str, int, bool]:
        assert llm_backend
        response = llm_backend(*arguments)
        row["tokens"], row["calls"] = row["tokens"] + response[1], row["calls"] + 1
        return response

    pids = os.getpid(), *options.pid
    start, cpu_start = time.perf_counter(), get_cpu_seconds(*pids)
    try:
        if options.direct:
            document = generate_layout_directly(call_backend, case, options.direct_limit)
        else:
            expansion_options = ExpansionOptions(seed=options.seed)
            [expansion] = expand_request(case.request, COUNTER, llm_backend and call_backend, expansion_options)
            document, report = expansion.document, create_report(expansion, options.writer, ())
            row |= {"findings": len(report["findings"]), "report": report}
        row |= {**evaluate_case(document, case, COUNTER)._asdict(), "document": document.to_dict()}
    except (LayoutError, LlmError) as error:
        row["error"] = str(error)
    return row | {"seconds": time.perf_counter() - start, "cpu_seconds": get_cpu_seconds(*pids) - cpu_start}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("writer", help="rules, model:DIRECTORY, encoder:FILE or server:URL")
    parser.add_argument("--direct", action="store_true", help="ask the model for layout JSON instead")
    parser.add_argument("--direct-limit", type=int, default=4096, help="the token limit of a --direct response")
    parser.add_argument("--requests", type=Path, default=REQUESTS_PATH)
    parser.add_argument("--every", type=int, default=1, help="take every nth request")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pid", type=int, action="append", default=[], help="a server whose CPU time counts too")
    parser.add_argument("--rows", type=Path, help="write each result to this file, as a line of JSON")
    parser.add_argument("--sheet", type=Path, help="save a contact sheet of the previews")


def run_benchmark(options: argparse.Namespace) -> None:
    COUNTER.count_prompt("")  # loads the vocabulary before the first measurement
    rows = []
    with torch.inference_mode():
        llm_backend = create_llm_backend(options.writer)
        for case in read_cases(options.requests)[:: options.every]:
            rows.append(measure_case(case, llm_backend, options))
            if options.rows:
                options.rows.write_text("".join(json.dumps(row) + "\n" for row in rows))
    totals = {key: sum(row[key] for row in rows) for key in Evaluation._fields}
    totals["with_findings"] = sum(bool(row["findings"]) for row in rows)
    means = {key: round(fmean(row[key] for row in rows), 3) for key in ("tokens", "calls", "seconds", "cpu_seconds")}
    print(json.dumps({"requests": len(rows), **totals, "mean": means}))
    if options.sheet:
        documents = [Document.model_validate(row["document"]) for row in rows if row.get("document", {}).get("items")]
        create_contact_sheet(documents, 10).save(options.sheet, optimize=True)
