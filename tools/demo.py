"""Generates an image in a real ComfyUI, and saves it beside the preview of its layout."""

import json
import shutil
import sys
import time
from pathlib import Path

import torch
from huggingface_hub import snapshot_download

from .comfy_server import Server, WorkflowError, start_server
from .console import create_command_parser, print_status
from .environment import get_cache_directory
from .graph import Graph
from .pack import ROOT

RELEASES = {"sft": "OpenMOSS-Team/MOSS-Image-SFT", "base": "OpenMOSS-Team/MOSS-Image-Base"}
RELEASE_BYTES = 27.2e9
LAYOUT = {
    "width": 384,
    "height": 512,
    "bbox_coord_space": "abs",
    "bbox_format": "xyxy",
    "summary": {"meta": ["poster"], "caption": "A Bauhaus exhibition poster on a yellow background."},
    "items": [
        {"label": "text", "caption": "A bold black title.", "text": "FORM & COLOUR", "bbox": [32, 32, 352, 88]},
        {"label": "object", "caption": "A red ellipse.", "bbox": [32, 120, 224, 312]},
        {"label": "object", "caption": "A blue rectangle.", "bbox": [256, 120, 352, 392]},
        {"label": "object", "caption": "A black rectangle.", "bbox": [32, 344, 224, 392]},
        {
            "label": "text",
            "caption": "Small black lettering.",
            "text": "Open daily, 10 to 6",
            "bbox": [32, 432, 256, 472],
        },
    ],
}


def download_release(name: str, models_directory: Path) -> str:
    """Return the release's name in the loader. An interrupted download resumes."""
    repository = RELEASES[name]
    directory = models_directory / repository.split("/")[1]
    if not (directory / "downloaded").exists():
        directory.mkdir(parents=True, exist_ok=True)
        required_bytes = RELEASE_BYTES - sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())
        print_status(f"{repository} is {RELEASE_BYTES / 1e9} GB. Downloading it to {directory}")
        if (free_bytes := shutil.disk_usage(directory).free) < required_bytes:
            sys.exit(
                f"Only {free_bytes / 1e9:.1f} GB is free. Free disk space, or set MOSS_PRESS_HOME to another disk."
            )
        try:
            # Parallel connections overflow on a very long HF_HUB_ETAG_TIMEOUT.
            patterns = ["*.safetensors", "*.json", "*.txt"]
            snapshot_download(repository, local_dir=directory, allow_patterns=patterns, max_workers=1)
        except Exception as error:  # the hub raises its own errors and those of its HTTP client
            sys.exit(f"{repository} could not be downloaded: {error}\nCheck your connection and run this again.")
        (directory / "downloaded").touch()
    return directory.name


def generate_image(server: Server, model: str, size: tuple[int, int], seed: int) -> Path:
    graph = Graph()
    loader = graph.add("MossPressLoader", model=model)
    layout = graph.add("MossPressLayout", layout=json.dumps(LAYOUT), width=size[0], height=size[1])
    conditioning = graph.add("MossPressEncode", clip=loader[1], prompt=layout[0], negative="")
    image = graph.add("VAEDecode", samples=graph.add_sampler(loader, conditioning, layout[2], seed=seed), vae=loader[2])
    stitch_options = {"direction": "right", "match_image_size": True, "spacing_width": 16, "spacing_color": "white"}
    stitched = graph.add("ImageStitch", image1=layout[3], image2=image, **stitch_options)
    saved = graph.add("SaveImage", images=stitched, filename_prefix="demo")
    return server.get_file_path(server.run_workflow(graph)[saved.id]["images"][0])


def main() -> None:
    parser = create_command_parser("demo", __doc__)
    parser.add_argument("--model", choices=["miniature", *RELEASES], default="miniature")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=ROOT / "output", help="the directory for images")
    parser.add_argument("--serve", action="store_true", help="leave ComfyUI open")
    options = parser.parse_args()
    base, is_miniature = get_cache_directory() / "demo", options.model == "miniature"
    model = "miniature" if is_miniature else download_release(options.model, base / "models" / "diffusers")
    is_cpu = not (torch.cuda.is_available() or torch.backends.mps.is_available())
    if is_cpu and not is_miniature:
        print_status("Torch found no GPU. On a CPU, this image takes hours.")

    print_status(f"Starting ComfyUI; its log is {base / 'comfyui.log'}")
    with start_server(base, ["--preview-method", "auto", *["--cpu"] * is_cpu]) as server:
        print_status(f"Sampling with {model}; progress shows at {server.url}")
        started = time.monotonic()
        try:
            image_path = generate_image(server, model, (0, 0) if is_miniature else (960, 1280), options.seed)
        except WorkflowError as error:
            sys.exit(str(error))
        options.output.mkdir(parents=True, exist_ok=True)
        print_status(f"Saved {shutil.copy(image_path, options.output)} in {time.monotonic() - started:.0f} s")
        if is_miniature:
            print_status("That was the miniature, a tiny model that draws shapes, and bars in place of text.")
            print_status(f"For the real MOSS-Image ({RELEASE_BYTES / 1e9} GB): python tools/run.py demo --model sft")
        if options.serve:
            print_status(f"ComfyUI is open at {server.url}. Press Ctrl+C to stop it.")
            try:
                server.process.wait()
            except KeyboardInterrupt:
                print_status("Stopped")


if __name__ == "__main__":
    main()
