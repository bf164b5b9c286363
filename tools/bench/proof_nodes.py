"""Times the Proof and Finish nodes, and counts the tokens that a repair samples."""

import argparse

from PIL import Image

from comfyui_moss_press.layout.arrange.arrangement import Arrangement
from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.arrange.formats import reformat
from comfyui_moss_press.layout.compile import compile_prompt
from comfyui_moss_press.layout.geometry import LATENT_STRIDE, compute_sampled_size
from comfyui_moss_press.layout.repair.mending import Policy, mend
from comfyui_moss_press.layout.starters import starter
from comfyui_moss_press.moss_model.comfyui.tokenizer import count_prompt_tokens

from ..comfy_server import Server, start_temporary_server
from ..graph import Graph
from .measurement import get_cpu_seconds, measure_seconds
from .proof_pages import generate_page
from .proof_painter import FakePainter

FIRST_SEED = 20_004  # an English poster; the next five seeds are the other kinds


def count_sequence_tokens(arrangement: Arrangement) -> int:
    """Count the image and prompt tokens of one forward pass of the DiT."""
    image_token_count = compute_sampled_size(arrangement.document.size).box.area / LATENT_STRIDE**2
    return round(image_token_count) + count_prompt_tokens(compile_prompt(arrangement))


def print_repair_costs() -> None:
    for name, size in [(name, size) for name in ("poster", "menu") for size in ((832, 1248), (1184, 1776))]:
        arrangement, painter = arrange(reformat(starter(name), *size)), FakePainter()
        for index, item in enumerate(arrangement.items):
            if item.setting and len(item.setting.lines) == 1:
                mend(Image.new("RGB", size), arrangement, painter, None, Policy(), [index])
        ratios = sorted(
            count_sequence_tokens(patch.arrangement) / count_sequence_tokens(arrangement) for patch in painter.patches
        )
        print(f"One line of the {name} at {size}: {ratios[0]:.0%} to {ratios[-1]:.0%} of the whole image's tokens")


def time_node(server: Server, name: str, image: Image.Image, layout: str, class_type: str, **inputs: object) -> None:
    """The time excludes loading `image`, which a first workflow leaves in ComfyUI's cache."""
    image.save(server.base / "input" / f"{name}.png", compress_level=1)
    graph, pid = Graph(), server.process.pid
    loader = graph.add("LoadImage", image=f"{name}.png")
    graph.add("PreviewAny", source=graph.add("GetImageSize", image=loader))
    server.run_workflow(graph)
    graph.add(class_type, image=loader, layout=layout, **inputs)
    cpu_start = get_cpu_seconds(pid)
    seconds = measure_seconds(server.run_workflow, graph)
    print(
        f"{class_type}, {name}, {image.size}: {seconds:.2f} s, {get_cpu_seconds(pid) - cpu_start:.2f} s of CPU",
        flush=True,
    )


def run_benchmark(options: argparse.Namespace) -> None:
    print_repair_costs()
    with start_temporary_server() as server:
        for index, seed in enumerate(range(FIRST_SEED - 1, FIRST_SEED + 6)):
            page = generate_page(seed)
            name = f"{page.language} {page.kind} of {sum(map(len, page.rendered_texts))}" if index else "first use"
            time_node(server, name, page.image, page.arrangement.document.to_json(), "MossPressProof")
        for scale in (1, 4):
            page = generate_page(FIRST_SEED + 2)
            image = page.image.resize([side * scale for side in page.image.size])
            layout = reformat(page.arrangement.document, *image.size).to_json()
            time_node(server, f"menu x{scale}", image, layout, "MossPressProof")
            time_node(server, f"page x{scale}", image, layout, "MossPressFinish", filename_prefix="bench", dpi=300)
