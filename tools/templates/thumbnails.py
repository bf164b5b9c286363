"""Thumbnails for ComfyUI's template browser: layout previews or the miniature's images, captioned as such."""

import csv
import json
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

from comfyui_moss_press.layout.table.filling import fill_placeholders

from ..comfy_server import Server
from ..demo import LAYOUT
from ..graph import Graph, Link, Node
from ..pack import ROOT
from .builder import load_design

SIDE, MARGIN, CAPTION_HEIGHT = 400, 16, 28
BACKGROUND, TEXT_COLOR = "#202226", "#b8bcc4"


def create_thumbnail(server: Server, name: str, api_workflow: dict[str, Any]) -> Image.Image:
    graph = Graph()
    caption, images = _add_image_nodes(
        graph, name, {node["class_type"]: node["inputs"] for node in api_workflow.values()}
    )
    previews = [graph.add("PreviewImage", images=image) for image in images]
    outputs = server.run_workflow(graph)
    return _compose_images(
        [Image.open(server.get_file_path(outputs[node.id]["images"][0])) for node in previews], caption
    )


def _add_image_nodes(graph: Graph, name: str, inputs: dict[str, Any]) -> tuple[str, list[Link]]:
    """Return a caption and links to the images. `inputs` holds the inputs of the template's nodes, by class type."""

    def add_layout(text: str | Node) -> Node:
        return graph.add("MossPressLayout", layout=text, width=0, height=0)

    def add_miniature_image(prompt: str | Node, latent: Link | None = None, reference: Link | None = None) -> Link:
        loader = graph.add("MossPressLoader", model="miniature")
        text = graph.add("MossPressEncode", clip=loader[1], prompt=prompt, negative="")
        if reference:
            text = graph.add("MossPressReference", positive=text[0], negative=text[1], vae=loader[2], image=reference)
        return graph.add("VAEDecode", samples=graph.add_sampler(loader, text, latent or text[2]), vae=loader[2])[0]

    if name in ("try_the_miniature", "edit"):
        layout = add_layout(json.dumps(LAYOUT))
        image = add_miniature_image(layout, layout[2])
        if name == "edit":
            return "Edited by the miniature", [image, add_miniature_image("Make the red ellipse green.", None, image)]
        return "A layout, and the miniature's image", [layout[3], image]
    if name == "request_to_poster":
        expander = graph.add("MossPressExpand", **inputs["MossPressExpand"] | {"writer": "rules"})
        del graph[expander.id]["inputs"]["clip"]
        return "Layout preview, planned by rules", [add_layout(expander)[3]]
    if name == "change_a_word":
        before = load_design("night_market").to_json()
        return "Layout previews", [add_layout(before)[3], add_layout(before.replace("Harbour", "Winter"))[3]]
    if name == "print_run":
        with (ROOT / "workflows" / "tables" / "products.csv").open(encoding="utf-8", newline="") as table:
            cards = [fill_placeholders(load_design("product_card").to_dict(), row) for row in csv.DictReader(table)]
        return "Layout previews of two rows", [add_layout(card.to_json())[3] for card in cards[:2]]
    return "Layout preview", [add_layout(inputs["MossPressLayout"]["layout"])[3]]


def _compose_images(images: list[Image.Image], caption: str) -> Image.Image:
    thumbnail = Image.new("RGB", (SIDE, SIDE), BACKGROUND)
    cell = (SIDE - MARGIN) // len(images) - MARGIN, SIDE - MARGIN - CAPTION_HEIGHT
    for index, image in enumerate(images):
        fitted = ImageOps.pad(image, cell, Image.Resampling.LANCZOS, BACKGROUND)
        thumbnail.paste(fitted, (MARGIN + index * (cell[0] + MARGIN), CAPTION_HEIGHT))
    ImageDraw.Draw(thumbnail).text(
        (SIDE / 2, CAPTION_HEIGHT / 2), caption, TEXT_COLOR, ImageFont.load_default(15), "mm"
    )
    return thumbnail
