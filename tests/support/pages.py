"""Renders a layout's text in a font, in place of a generated image."""

import numpy as np
from PIL import Image

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.geometry import Box
from tools.bench.proof_pages import render_text

from .layouts import make_document


def make_arrangement(*items, width=640, height=480, **keys):
    return arrange(make_document(*items, width=width, height=height, **keys))


def render_page(arrangement, changes=(), extra=(), background="white", text_color="black"):
    """`changes` maps an item's text to the text that is rendered instead; `extra` holds (text, box) pairs to add."""
    image = Image.new("RGB", arrangement.document.size, background)
    for item in arrangement.items:
        if item.text and not item.exact and (text := dict(changes).get(item.text, item.text)):
            render_text(image, text, item.box, text_color=text_color, align=item.resolved_style.align or "center")
    for text, box in extra:
        render_text(image, text, Box(*box), text_color=text_color)
    return image


def find_changed_pixels(before, after):
    """(height, width): True where any channel differs."""
    return (np.asarray(before) != np.asarray(after)).any(2)
