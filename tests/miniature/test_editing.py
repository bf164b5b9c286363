"""MossPressReference on a running server, with a model that really edits."""

from random import Random

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tools.comfy_server import WorkflowError
from tools.graph import Graph
from tools.miniature.scenes import Scene, Shape, generate_edit
from tools.miniature.score_edits import apply_edits, is_edit_correct, measure_drift

SCENE = Scene(
    256, 192, "white", (Shape("rectangle", "red", (-70, -110, 10, -20)), Shape("ellipse", "green", (-20, 20, 80, 110)))
)


def test_held_out_edits_are_correct(server):
    rng = Random("edits for the tests")
    for scene, shape, color in (generate_edit(rng) for _ in range(4)):
        image, expected = apply_edits(server, scene, scene.shapes.index(shape), [color], steps=10)
        assert is_edit_correct(image, expected) and not is_edit_correct(image, scene)


def test_five_masked_edits_leave_the_rest_unchanged(server):
    image, expected = apply_edits(
        server, SCENE, 0, ["blue", "black", "yellow", "red", "blue"], is_masked=True, steps=10
    )
    assert is_edit_correct(image, expected) and max(measure_drift(image, expected)) < 1
    edited_once, _ = apply_edits(server, SCENE, 0, ["blue"], is_masked=True, steps=10)
    assert np.abs(np.array(image, int) - np.array(edited_once, int))[:, 200:].max() <= 1


def add_reference(graph, text=None, **inputs):
    loader = graph.add("MossPressLoader", model="miniature")
    text = text or graph.add("MossPressEncode", clip=loader[1], prompt="", negative="")
    return graph.add("MossPressReference", positive=text[0], negative=text[1], vae=loader[2], **inputs)


def add_image(graph, width=128, height=128):
    return graph.add("EmptyImage", width=width, height=height, batch_size=1, color=0xFF0000)


def get_latent(server, graph, link):
    saved = graph.add("SaveLatent", samples=link, filename_prefix="reference")
    return load_file(server.get_file_path(server.run_workflow(graph)[saved.id]["latents"][0]))["latent_tensor"]


@pytest.mark.parametrize(("size", "tokens"), [((1000, 250), (8, 32)), ((130, 90), (6, 8)), ((5, 3), (1, 1))])
def test_an_image_is_resized_and_never_enlarged(server, size, tokens):
    graph = Graph()
    node = add_reference(graph, image=add_image(graph, *size), megapixels=0.0625)
    assert get_latent(server, graph, node[2]).shape[2:] == tokens


def test_a_thin_mask_unmasks_only_the_tokens_that_it_overlaps(server):
    graph = Graph()
    blank, line = (graph.add("SolidMask", value=v, width=w, height=128) for v, w in ((0.0, 128), (1.0, 1)))
    mask = graph.add("MaskComposite", destination=blank, source=line, x=33, y=0, operation="add")
    node = add_reference(graph, image=add_image(graph), mask=mask)
    sampler = graph.add_sampler(graph.add("MossPressLoader", model="miniature"), node, node[2], steps=2)
    before, after = (get_latent(server, graph, link) for link in (node[2], sampler[0]))
    assert torch.isclose(before, after, atol=1e-6).all(dim=(0, 1, 2)).tolist() == [n != 2 for n in range(8)]


@pytest.mark.parametrize(
    ("add_nodes", "cause"),
    [
        (lambda g: add_reference(g), "either image or latent"),
        (lambda g: add_reference(g, image=add_image(g), latent=g.add_empty_latent(128, 128)), "either image or latent"),
        (lambda g: add_reference(g, image=add_image(g), items="1"), "layout"),
        (
            lambda g: add_reference(g, image=add_image(g), mask=g.add("SolidMask", value=0.0, width=64, height=64)),
            "mask is empty",
        ),
        (
            lambda g: add_reference(
                g,
                add_reference(g, image=add_image(g), method="index"),
                image=add_image(g),
                method="index_timestep_zero",
            ),
            "Choose one for all",
        ),
    ],
)
def test_invalid_inputs_are_rejected(server, add_nodes, cause):
    graph = Graph()
    with pytest.raises(WorkflowError, match=cause):
        get_latent(server, graph, add_nodes(graph)[2])
