"""Measures how closely the miniature follows held-out layouts, through a running ComfyUI."""

from collections.abc import Iterable
from random import Random
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from ..comfy_server import Server, start_temporary_server
from ..console import create_command_parser
from ..graph import Graph, Link, Node
from ..pack import ROOT
from .prompts import create_layout_prompt
from .scenes import COLORS, Scene, generate_scene, render_scene


class Overlap(NamedTuple):
    box: float  # 7Bench's metric: the IoU of the expected and the actual bounding box
    pixels: float  # the IoU of the expected shape and all pixels of its color, so form and stray pixels count


def compute_color_mask(image: Image.Image, color: str) -> np.ndarray:
    """Return the mask of pixels whose nearest entry of COLORS is `color`."""
    distances = np.square(np.asarray(image.convert("RGB"), int)[..., None, :] - list(COLORS.values())).sum(-1)
    return distances.argmin(-1) == list(COLORS).index(color)


def compute_overlaps(image: Image.Image, scene: Scene) -> list[Overlap]:
    """Return the intersection over union of each shape of a plain scene. A shape that was not drawn scores 0."""
    expected_image, scores = render_scene(scene, Random(0)), []
    for shape in scene.shapes:
        expected, actual = compute_color_mask(expected_image, shape.color), compute_color_mask(image, shape.color)
        scores.append(
            Overlap(
                _compute_iou(_fill_largest_component_box(expected), _fill_largest_component_box(actual)),
                _compute_iou(expected, actual),
            )
        )
    return scores


def _fill_largest_component_box(mask: np.ndarray) -> np.ndarray:
    labels, count = ndimage.label(mask)
    box = np.zeros_like(mask)
    if count:
        box[ndimage.find_objects(labels)[np.bincount(labels[mask]).argmax() - 1]] = True
    return box


def _compute_iou(a: np.ndarray, b: np.ndarray) -> float:
    return float((a & b).sum() / (a | b).sum())


def generate_test_scenes(count: int) -> list[Scene]:
    """Cycle through scenes of one to four shapes, from a seed that training never uses."""
    scenes: list[Scene] = []
    rng = Random("held out")
    while len(scenes) < count:
        shape_count = 1 + len(scenes) % 4
        if len((scene := generate_scene(rng, shape_count, is_plain=True)).shapes) == shape_count:
            scenes.append(scene)
    return scenes


def generate_image(server: Server, scene: Scene, model: str = "miniature", **settings: Any) -> Image.Image:
    graph = Graph()
    loader = graph.add("MossPressLoader", model=model)
    conditioning = graph.add(
        "MossPressEncode", clip=loader[1], prompt=create_layout_prompt(scene, Random(0)), negative=""
    )
    latent = graph.add_sampler(loader, conditioning, graph.add_empty_latent(scene.width, scene.height), **settings)
    return decode_image(server, graph, latent, loader[2])


def decode_image(server: Server, graph: Graph, latent: Node, vae: Link) -> Image.Image:
    preview = graph.add("PreviewImage", images=graph.add("VAEDecode", samples=latent, vae=vae))
    with Image.open(server.get_file_path(server.run_workflow(graph)[preview.id]["images"][0])) as image:
        return image.convert("RGB")


def compute_mean_overlap(images: Iterable[Image.Image], scenes: Iterable[Scene]) -> Overlap:
    scores = [score for pair in zip(images, scenes, strict=True) for score in compute_overlaps(*pair)]
    return Overlap(*np.mean(scores, axis=0).tolist())


def create_contact_sheet(images: list[Image.Image], scenes: list[Scene]) -> Image.Image:
    """Show each expected scene beside its generated image, at half size."""
    sheet = Image.new("RGB", (3 * 540, -(-len(scenes) // 3) * 266), "#555")
    for index, (image, scene) in enumerate(zip(images, scenes, strict=True)):
        left, top = index % 3 * 540, index // 3 * 266
        sheet.paste(render_scene(scene, Random(0)).reduce(2), (left, top))
        sheet.paste(image.reduce(2), (left + scene.width // 2 + 4, top))
    return sheet


def main() -> None:
    parser = create_command_parser("score", __doc__)
    parser.add_argument("--layouts", type=int, default=48)
    count = parser.parse_args().layouts
    scenes = generate_test_scenes(count)
    with start_temporary_server() as server:
        images = [generate_image(server, scene, seed=seed) for seed, scene in enumerate(scenes)]
    groups = {f"{n + 1} shape(s)": slice(n, None, 4) for n in range(min(count, 4))} | {"all": slice(None)}
    for name, group in groups.items():
        mean = compute_mean_overlap(images[group], scenes[group])
        print(f"{name:11} mean IoU of boxes {mean.box:.3f}, of pixels {mean.pixels:.3f}")
    (ROOT / "output").mkdir(exist_ok=True)
    create_contact_sheet(images[:18], scenes[:18]).save(ROOT / "output" / "score.png")
    print(f"Expected and generated images, side by side: {ROOT / 'output' / 'score.png'}")


if __name__ == "__main__":
    main()
