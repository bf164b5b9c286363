"""Measures ComfyUI's peak RAM on random weights of the released sizes. Needs Linux and 16 GB of disk."""

import argparse
import re
import tempfile
import time
from pathlib import Path
from typing import Any

from ..comfy_server import start_server
from ..console import print_status
from ..environment import get_cache_directory
from ..graph import Graph, Node
from .random_weights import write_dit, write_encoder


def create_encoding_graph(file: Path) -> tuple[Graph, Node]:
    graph = Graph()
    clip = graph.add("MossPressTextEncoderLoader", clip_name=file.name)
    return graph, graph.add("MossPressEncode", clip=clip, prompt="A poster. " * 20, negative="")


def print_peak_memory(name: str, base: Path, file: Path, graph: Graph) -> None:
    with start_server(base) as server:

        def read_gigabytes(field: str) -> float:
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e9

        idle, started = read_gigabytes("VmRSS"), time.monotonic()
        server.run_workflow(graph)
        peak, size = read_gigabytes("VmHWM"), file.stat().st_size / 1e9
        print_status(
            f"{name}: file {size:.2f} GB; peak RSS {peak:.2f} GB ({peak / size:.2f}x), of which an idle ComfyUI is "
            f"{idle:.2f} GB; {time.monotonic() - started:.0f} s"
        )
    file.unlink()


def run_benchmark(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(dir=get_cache_directory()) as directory:
        base = Path(directory)
        encoders = base / "models" / "text_encoders"
        encoder = write_encoder(encoders / "9b.safetensors")
        graph, conditioning = create_encoding_graph(encoder)
        graph.add("PreviewAny", source=conditioning)
        print_peak_memory("Text encoder, a 70-token prompt and the empty one", base, encoder, graph)

        # The DiT needs conditioning of the real width. This encoder has that, and almost no weights that are read.
        head_count_fields = (
            "num_attention_heads",
            "num_key_value_heads",
            "linear_num_key_heads",
            "linear_num_value_heads",
        )
        sizes: dict[str, Any] = dict.fromkeys(head_count_fields, 1) | {"intermediate_size": 8}
        small_encoder = write_encoder(encoders / "thin.safetensors", 4, **sizes)
        graph, conditioning = create_encoding_graph(small_encoder)
        dit = write_dit(base / "models" / "diffusion_models" / "5b.safetensors")
        model = graph.add("MossPressModelLoader", unet_name=dit.name)
        latent = graph.add_sampler(model, conditioning, graph.add_empty_latent(256, 256), steps=1)
        graph.add("SaveLatent", samples=latent, filename_prefix="step")
        print_peak_memory("DiT, one guided step at 256 px", base, dit, graph)
