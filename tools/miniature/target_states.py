"""The hidden states that the encoder is trained to output: one vector per entity, and a blank for other tokens.

The release's encoder is pretrained and frozen. These fixed targets replace that pretraining, and let the DiT train on
them in parallel with the encoder.
"""

import numpy as np

from .scenes import COLORS, FORMS, Shape

WIDTH = 64
ROLES = ("blank", "background", "item", "edit")
ROLE, FORM, COLOR, NEW_COLOR = 0, 4, 8, 16  # the start index of each one-hot field
EDGES, EDGE_WIDTH = 24, 4
# Radians per pixel: two of the DiT's RoPE frequencies, so that attention can compare an edge with a position.
EDGE_FREQUENCIES = np.array([0.1, 0.316]) / 16


def encode_blank() -> np.ndarray:
    return _encode_fields("blank")


def encode_background(color: str) -> np.ndarray:
    return _encode_fields("background", color=color)


def encode_item(shape: Shape) -> np.ndarray:
    return _encode_fields(
        "item", shape.form, shape.color, edges=np.concatenate([encode_edge(value) for value in shape.box])
    )


def encode_edit(shape: Shape, new_color: str) -> np.ndarray:
    return _encode_fields("edit", shape.form, shape.color, new_color)


def encode_edge(pixels: int) -> np.ndarray:
    angles = pixels * EDGE_FREQUENCIES
    return np.concatenate((np.cos(angles), np.sin(angles)))


def _encode_fields(
    role: str, form: str = "", color: str = "", new_color: str = "", edges: np.ndarray | None = None
) -> np.ndarray:
    vector = np.zeros(WIDTH, np.float32)
    fields = (ROLE, ROLES, role), (FORM, FORMS, form), (COLOR, COLORS, color), (NEW_COLOR, COLORS, new_color)
    for start, names, name in fields:
        if name:
            vector[start + list(names).index(name)] = 1
    if edges is not None:
        vector[EDGES : EDGES + len(edges)] = edges
    return vector / np.sqrt(np.mean(vector**2))  # the encoder ends in an RMSNorm
