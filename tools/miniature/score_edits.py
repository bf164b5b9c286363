"""Measures the miniature's rate of correct edits, and the drift of other shapes over five edits, through ComfyUI."""

import json
from random import Random
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from ..comfy_server import Server, start_temporary_server
from ..console import create_command_parser
from ..graph import Graph
from .prompts import create_edit_prompt
from .scenes import NAMED_COLORS, Scene, generate_edit, generate_scene, recolor_shape, render_scene
from .score import compute_color_mask, compute_mean_overlap, compute_overlaps, decode_image

SAMPLER_SETTINGS = {"steps": 30, "cfg": 4.0}
TURN_COUNT = 5
MIN_PIXEL_IOU = 0.75  # the pixel IoU that every shape of the expected image must reach


def apply_edits(
    server: Server, scene: Scene, index: int, colors: list[str], is_masked: bool = False, **settings: Any
) -> tuple[Image.Image, Scene]:
    """Recolor shape `index` with each of `colors`, chained in latent space. Return the image and expected scene."""
    render_scene(scene, Random(0)).save(server.base / "input" / "source.png")
    graph = Graph()
    loader = graph.add("MossPressLoader", model="miniature")
    source, mask_inputs = {"image": graph.add("LoadImage", image="source.png")}, {}
    if is_masked:
        boxes = [
            {"label": "object", "caption": "A shape.", "bbox": scene.to_pixel_bounds(shape.box)}
            for shape in scene.shapes
        ]
        layout = {"version": 1, "width": scene.width, "height": scene.height, "items": boxes}
        mask_inputs = {"layout": graph.add("PrimitiveString", value=json.dumps(layout)), "items": str(index + 1)}
    for seed, color in enumerate(colors):
        conditioning = graph.add(
            "MossPressEncode", clip=loader[1], prompt=create_edit_prompt(scene.shapes[index], color), negative=""
        )
        reference = graph.add(
            "MossPressReference",
            positive=conditioning[0],
            negative=conditioning[1],
            vae=loader[2],
            **source,
            **mask_inputs,
        )
        source = {
            "latent": graph.add_sampler(loader, reference, reference[2], seed=seed, **SAMPLER_SETTINGS | settings)
        }
        scene = recolor_shape(scene, scene.shapes[index], color)
    return decode_image(server, graph, source["latent"], loader[2]), scene


def is_edit_correct(image: Image.Image, expected: Scene) -> bool:
    return all(overlap.pixels >= MIN_PIXEL_IOU for overlap in compute_overlaps(image, expected))


def generate_edit_chain(rng: Random) -> tuple[Scene, list[str]]:
    """Return a scene of three shapes, and colors for the first shape that the others and the background lack."""
    while len((scene := generate_scene(rng, 3, is_plain=True)).shapes) < 3:
        pass
    unused_colors = [
        name for name in NAMED_COLORS if name not in (scene.background, *(shape.color for shape in scene.shapes[1:]))
    ]
    colors = [scene.shapes[0].color]
    for _ in range(TURN_COUNT):
        colors.append(rng.choice([name for name in unused_colors if name != colors[-1]]))
    return scene, colors[1:]


def measure_drift(image: Image.Image, scene: Scene) -> list[float]:
    """Return the distance in pixels by which the center of each shape except the first has moved."""
    images = image, render_scene(scene, Random(0))
    centers = [
        [ndimage.center_of_mass(compute_color_mask(source, shape.color)) for shape in scene.shapes[1:]]
        for source in images
    ]
    return np.linalg.norm(np.subtract(centers[0], centers[1]), axis=1).tolist()


def main() -> None:
    parser = create_command_parser("edits", __doc__)
    parser.add_argument("--edits", type=int, default=30)
    parser.add_argument("--chains", type=int, default=3)
    options, rng = parser.parse_args(), Random("held out edits")
    with start_temporary_server() as server:
        edits = [generate_edit(rng) for _ in range(options.edits)]
        correct_count = sum(
            is_edit_correct(*apply_edits(server, scene, scene.shapes.index(shape), [color]))
            for scene, shape, color in edits
        )
        print(f"{correct_count} of {len(edits)} edits were made, with every other shape kept", flush=True)
        chains = [generate_edit_chain(rng) for _ in range(options.chains)]
        for is_masked in (False, True):
            results = [apply_edits(server, scene, 0, colors, is_masked) for scene, colors in chains]
            distances = [distance for result in results for distance in measure_drift(*result)]
            print(
                f"After {TURN_COUNT} turns {'with' if is_masked else 'without'} `items`: untouched shapes moved "
                f"{np.mean(distances):.1f} px on average and {np.max(distances):.1f} at most; "
                f"pixel IoU of all shapes {compute_mean_overlap(*zip(*results, strict=True)).pixels:.3f}"
            )


if __name__ == "__main__":
    main()
