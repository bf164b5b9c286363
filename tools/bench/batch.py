"""Measures batches in a real ComfyUI on the miniature: validation time, overhead per row and peak memory."""

import argparse
import csv
import json
import random
import time
import urllib.parse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import psutil
from PIL import Image

from comfyui_moss_press.layout.batch.report import write_report_files
from comfyui_moss_press.layout.batch.resume import ResumeState
from comfyui_moss_press.layout.batch.runner import BatchRunner
from comfyui_moss_press.layout.batch.storage import BatchStorage
from comfyui_moss_press.layout.batch.tasks import BatchConfig
from comfyui_moss_press.layout.batch.validation import validate_batch
from comfyui_moss_press.layout.reading.text import read_layout
from comfyui_moss_press.layout.repair.mending import Policy
from comfyui_moss_press.layout.table.filling import find_column_keys
from comfyui_moss_press.layout.table.sheet import read_sheet
from comfyui_moss_press.nodes.inputs import COUNTER

from ..comfy_server import Server, start_temporary_server
from ..console import format_header, print_row
from ..graph import Graph
from .measurement import measure_seconds

WORDS = (
    *("Stoneware", "mug", "wide", "glazed", "Café", "bowl", '12"'),
    *("青花", "茶杯", "linen", "oak", "tray", "hand", "blue"),
)
COLORS = ["red", "green", "blue", "yellow", "black"]
PHOTO_COUNT = 200
STEP_COUNT = 2  # few, so that sampling does not hide the batch's overhead


def create_card_layout(side: int, exact: bool) -> str:
    def create_item(top: float, bottom: float, left: float = 0.06, right: float = 0.94, **keys: str) -> dict[str, Any]:
        return {"label": "text" if "text" in keys else "object", **keys} | {
            "bbox": [round(edge * side) for edge in (left, top, right, bottom)]
        }

    items = [
        create_item(0.04, 0.22, text="{{name}}"),
        create_item(0.24, 0.6, right=0.5, caption="A {{colour}} ellipse."),
    ]
    if exact:
        items += [
            create_item(0.24, 0.6, left=0.55, exact="image", file="{{photo}}"),
            create_item(0.62, 0.76, text="{{description}}"),
            create_item(0.8, 0.96, right=0.5, text="{{price}}", exact="type"),
            create_item(0.78, 0.98, left=0.74, exact="qr", data="https://example.com/p/{{sku}}"),
        ]
    return json.dumps({"version": 1, "width": side, "height": side, "summary": {"caption": "A card."}, "items": items})


def write_table(path: Path, count: int) -> None:
    rng = random.Random(path.name)
    rows: list[list[Any]] = [["sku", "name", "description", "price", "colour", "photo"]]
    for index in range(count):
        name, description = (" ".join(rng.sample(WORDS, length)) for length in (2, 7))
        price = rng.randrange(100, 99999) / 100
        rows.append([f"{index:05}", name, description, price, rng.choice(COLORS), f"{index % PHOTO_COUNT}.jpg"])
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return
    workbook = openpyxl.Workbook()
    for index, row in enumerate(rows, 1):
        workbook.active.append(row)
        workbook.active.cell(index, 4).number_format = '"$"#,##0.00'
    workbook.save(path)


def create_batch_graph(server: Server, table: str, count: int, layout: str, **inputs: Any) -> Graph:
    write_table(server.base / "input" / table, count)
    graph = Graph()
    loader = graph.add("MossPressLoader", model="miniature")
    models = {"model": loader[0], "clip": loader[1], "vae": loader[2]}
    graph.add("MossPressRun", **models, layout=layout, table=table, attempts=0, steps=STEP_COUNT, **inputs)
    return graph


def create_single_node_graph(server: Server, directory: str) -> Graph:
    """Generate the images of `directory` again from their saved layouts, with one chain of nodes for each."""
    graph = Graph()
    loader = graph.add("MossPressLoader", model="miniature")
    for seed, path in enumerate(sorted((server.base / "output" / directory).glob("*.png"))):
        with Image.open(path) as png:
            layout = graph.add("MossPressLayout", layout=png.info["layout"], width=0, height=0)
        conditioning = graph.add("MossPressEncode", clip=loader[1], prompt=layout[0], negative="")
        image = graph.add(
            "VAEDecode",
            samples=graph.add_sampler(loader, conditioning, layout[2], seed=seed, steps=STEP_COUNT),
            vae=loader[2],
        )
        graph.add("MossPressFinish", image=image, layout=layout[1], filename_prefix="single", dpi=300)
    return graph


def request_row_view(server: Server, layout: str, table: str, row: int) -> None:
    query = urllib.parse.urlencode({"table": table, "row": row})
    view = server.request_json(f"/moss_press/layout/view?{query}", json.loads(layout))
    assert not view["row"]["problems"]


def time_validation(server: Server) -> None:
    print("\n" + format_header("Validation", "Rows", "Seconds", "The editor's first request, s", "Its second, ms"))
    for suffix in (".csv", ".xlsx"):
        for count in (100, 10_000):
            table, layout = f"check{count}{suffix}", create_card_layout(1024, exact=True)
            seconds = measure_seconds(
                server.run_workflow, create_batch_graph(server, table, count, layout, mode="check only")
            )
            (server.base / "input" / table).touch()
            first, second = (measure_seconds(request_row_view, server, layout, table, row) for row in (2, count))
            print_row(suffix, f"{count:,}", f"{seconds:.2f}", f"{first:.2f}", f"{second * 1000:.0f}")


def measure_memory(server: Server, counts: list[int]) -> None:
    print(format_header("Batch at 256 px", "ms per row", "Peak RAM, MB", "Queueing it again, s"))
    process = psutil.Process(server.process.pid)
    for count in counts:
        graph = create_batch_graph(server, f"print{count}.csv", count, create_card_layout(256, exact=False))
        started, prompt_id, peak = time.perf_counter(), server.queue_workflow(graph), 0
        while not server.request_json(f"/history/{prompt_id}"):
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.1)
        seconds = time.perf_counter() - started
        server.wait_for_outputs(prompt_id)
        resume_seconds = measure_seconds(server.run_workflow, graph)
        print_row(f"{count:,} rows", f"{seconds / count * 1000:.0f}", f"{peak / 1e6:.0f}", f"{resume_seconds:.1f}")


class ConstantImageGenerator:
    """Returns `image` without sampling, so that only the batch's overhead is measured."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image

    def encode_prompts(self, arrangements: Any) -> None:
        pass

    def generate_image(self, arrangement: Any, seed: int) -> Image.Image:
        return self.image

    def __call__(self, patches: Any) -> list[Image.Image]:
        raise AssertionError("A batch without OCR must not repair images.")


def time_overhead(server: Server, count: int = 100) -> None:
    print("\n" + format_header("Batch overhead", "ms per row"))
    inputs = server.base / "input"
    COUNTER.count_prompt("")
    tile = Image.open(server.base / "output/warm/00000.png")
    for side, exact in ((256, False), (512, False), (512, True), (1024, True)):
        # Tiled and not enlarged, since a smooth image would compress too quickly.
        image = Image.fromarray(np.tile(np.asarray(tile), (side // 256, side // 256, 1)))
        write_table(table := inputs / f"own{side}{exact}.csv", count)
        started, document = time.perf_counter(), read_layout(create_card_layout(side, exact)).document
        config = BatchConfig(document, read_sheet(table, find_column_keys(document)))
        tasks = validate_batch(config, COUNTER, inputs.joinpath, lambda *_: None).tasks
        resume_state = ResumeState(
            config, BatchStorage(server.base / "output", table.name, chunks={}), inputs.joinpath, "", False
        )
        resume_state.update_statuses(tasks, lambda *_: None)
        BatchRunner(resume_state, partial(ConstantImageGenerator, image), None, Policy(), lambda _: None).run_tasks(
            tasks
        )
        write_report_files(tasks, resume_state.storage)
        assert all(task.is_new for task in tasks)
        name = f"{side} px{', with a photo, a QR code and exact type' * exact}"
        print_row(name, f"{(time.perf_counter() - started) / count * 1000:.0f}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1000], help="the row count of each batch")


def run_benchmark(options: argparse.Namespace) -> None:
    with start_temporary_server() as server:
        for index in range(PHOTO_COUNT):
            photo = Image.effect_mandelbrot((1200, 900), (-2, -1, index / PHOTO_COUNT, 1), 20).convert("RGB")
            photo.save(server.base / "input" / f"{index}.jpg")
        server.run_workflow(create_batch_graph(server, "warm.csv", 2, create_card_layout(256, exact=False)))
        measure_memory(server, options.rows)
        seconds = measure_seconds(server.run_workflow, create_single_node_graph(server, f"print{options.rows[0]}"))
        print_row(f"{options.rows[0]:,} rows by the single nodes", f"{seconds / options.rows[0] * 1000:.0f}", "", "")
        time_overhead(server)
        time_validation(server)
