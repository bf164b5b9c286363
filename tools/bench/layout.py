"""Times layouts in Python, through the editor's route, through the node, and during a drag in Chromium."""

import argparse
import json
import random
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

from comfyui_moss_press.layout.arrange.formats import reformat
from comfyui_moss_press.layout.build import build
from comfyui_moss_press.layout.reading.text import read_layout
from comfyui_moss_press.nodes.inputs import COUNTER

from ..browser import EditorPage, launch_chromium, open_comfyui_page
from ..comfy_server import Server, start_temporary_server
from ..console import format_header, print_row
from ..graph import Graph
from .measurement import measure_seconds

ITEM_COUNTS = (10, 100, 1000)
DRAG_ITEM_COUNT = 200
WORDS = (
    *("fresh", "grilled", "market", "lemon", "garden", "smoked"),
    *("春季", "新品", "招牌", "harvest", "spiced", "olive"),
)
Layout = dict[str, Any]


def _generate_words(rng: random.Random, max_count: int) -> str:
    return " ".join(rng.choices(WORDS, k=rng.randint(1, max_count)))


def _create_layout(items: list[Any]) -> Layout:
    return {"version": 1, "width": 1024, "height": 1536, "summary": {"caption": "A catalogue page."}, "items": items}


def generate_loose_layout(count: int, seed: int) -> Layout:
    """Captioned text boxes in rows."""
    rng, column_count = random.Random(seed), max(round((count / 4) ** 0.5), 1)
    width, height = 1024 // column_count, 1536 // -(-count // column_count)
    corners = [(index % column_count * width, index // column_count * height) for index in range(count)]
    return _create_layout(
        [
            {
                "label": "text",
                "caption": f"Small dark serif lettering, {_generate_words(rng, 4)}.",
                "text": _generate_words(rng, 5),
                "bbox": [left + 2, top + 2, left + width - 2, top + height - 2],
            }
            for left, top in corners
        ]
    )


def generate_table_layout(count: int, seed: int) -> Layout:
    rng = random.Random(seed)
    rows = [[_generate_words(rng, 4), f"{rng.randint(2, 40)}.50"] for _ in range(count // 2)]
    return _create_layout([{"block": "table", "rows": rows, "bbox": [64, 64, 960, 1472]}])


def generate_card_layout(count: int, seed: int) -> Layout:
    """A grid of stacks, each a panel, an object and three texts."""
    rng = random.Random(seed)

    def generate_card() -> Layout:
        texts = [
            {"label": "text", "role": role, "text": _generate_words(rng, 8)} for role in ("heading", "body", "small")
        ]
        return {"block": "stack", "caption": "A card.", "items": [{"label": "object", "caption": "An icon."}, *texts]}

    return _create_layout(
        [{"block": "grid", "items": [generate_card() for _ in range(count // 5)], "bbox": [64, 64, 960, 1472]}]
    )


def print_timings(title: str, action: Callable[[Layout], Any], repeat_count: int) -> None:
    """Each repetition has a new layout, which no cache holds. The first is a warm-up."""
    for name, generate_layout in {
        "loose": generate_loose_layout,
        "table": generate_table_layout,
        "cards": generate_card_layout,
    }.items():
        medians = []
        for count in ITEM_COUNTS:
            durations = [measure_seconds(action, generate_layout(count, seed)) for seed in range(repeat_count + 1)]
            medians.append(f"{1000 * statistics.median(durations[1:]):.1f}")
        print_row(title, name, *medians)


def build_layout(layout: Layout, size: tuple[int, ...] = ()) -> None:
    build(reformat(read_layout(json.dumps(layout)).document, *size), COUNTER)


def run_node(server: Server, layout: Layout) -> None:
    graph = Graph()
    graph.add("MossPressLayout", layout=json.dumps(layout), width=0, height=0)
    server.run_workflow(graph)


def time_drag(editor: EditorPage) -> tuple[float, float, float]:
    """Move the pointer once per frame. Return the median, 95th percentile and mean busy time of a frame, in ms."""
    editor.reset_graph(generate_loose_layout(DRAG_ITEM_COUNT, 0))
    editor.click_at((500, 760))
    x, y = editor.to_screen_point((500, 760))
    cdp_session = editor.page.context.new_cdp_session(editor.page)
    cdp_session.send("Performance.enable")

    def get_busy_seconds() -> float:
        values = {metric["name"]: metric["value"] for metric in cdp_session.send("Performance.getMetrics")["metrics"]}
        return values["ScriptDuration"] + values["LayoutDuration"] + values["RecalcStyleDuration"]

    before, busy_seconds = editor.text, get_busy_seconds()
    editor.page.mouse.down()
    frame_intervals = editor.page.evaluate(
        """async ([x, y]) => {
            const intervals = [], waitForFrame = () => new Promise(requestAnimationFrame);
            for (let step = 0, last = await waitForFrame(); step < 120; step++) {
                const position = { clientX: x + step, clientY: y + step / 2, bubbles: true };
                document.querySelector(".mp-scroller").dispatchEvent(new PointerEvent("pointermove", position));
                const now = await waitForFrame();
                intervals.push(now - last);
                last = now;
            }
            return intervals;
        }""",
        [x, y],
    )
    busy_seconds = get_busy_seconds() - busy_seconds
    editor.page.mouse.up()
    if editor.text == before:
        raise RuntimeError("The drag did not change the layout.")
    return (
        statistics.median(frame_intervals),
        statistics.quantiles(frame_intervals, n=20)[-1],
        1000 * busy_seconds / len(frame_intervals),
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python-only", action="store_true", help="start no server and no browser")


def run_benchmark(options: argparse.Namespace) -> None:
    print(format_header("Median, ms", "Layout", *(f"{count:,} items" for count in ITEM_COUNTS), text_column_count=2))
    print_timings("Read, compile and preflight", build_layout, 15)
    print_timings("The same, into 16:9", partial(build_layout, size=(1920, 1080)), 7)
    if options.python_only:
        return
    with start_temporary_server() as server:
        print_timings("The editor's request", partial(server.request_json, "/moss_press/layout/view"), 7)
        print_timings("The node, queued", partial(run_node, server), 3)
        title = f"Dragging among {DRAG_ITEM_COUNT} items, ms"
        print("\n" + format_header(title, "Median frame", "95th percentile", "Script and layout"))
        with launch_chromium() as browser:
            for name, vue_nodes in (("Classic canvas", False), ("Vue nodes", True)):
                with open_comfyui_page(browser, server, vue_nodes) as editor:
                    print_row(name, *(f"{milliseconds:.1f}" for milliseconds in time_drag(editor)))
