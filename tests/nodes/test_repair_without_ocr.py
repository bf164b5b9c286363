"""The repair node when the `ocr` extra is not installed."""

import json
import sys

import pytest
import torch
from comfy_api.latest._io import Hidden, HiddenHolder

from comfyui_moss_press.layout.proof.rapid import MissingOcrError, load_ocr
from comfyui_moss_press.nodes import repair
from support.layouts import make_document, make_text
from tools.bench.proof_painter import FakePainter

LAYOUT = make_document(make_text("Open", [40, 40, 200, 90]), width=256, height=256).to_json()


@pytest.fixture(autouse=True)
def remove_rapidocr(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    monkeypatch.setattr(repair, "load_ocr", load_ocr.__wrapped__)
    monkeypatch.setattr(repair.MossPressRepair, "hidden", HiddenHolder.from_dict({Hidden.prompt: {}}))


def test_a_repair_that_needs_a_proof_fails_before_sampling():
    with pytest.raises(MissingOcrError, match="pip install"):
        repair.MossPressRepair.execute(None, None, None, layout=LAYOUT)


def test_a_selected_item_is_painted_once_and_opaque_and_other_pixels_keep_their_values_and_alpha(monkeypatch):
    painter, image = FakePainter(), torch.rand(1, 256, 256, 4, generator=torch.Generator().manual_seed(0))
    image[:, :, :120, 3] = 0  # with this alpha kept, half of the new text would be invisible
    monkeypatch.setattr(repair, "ModelPainter", lambda *_: painter)
    repaired, report, mask = repair.MossPressRepair.execute(None, None, None, image, LAYOUT, "1").result
    assert len(painter.patches) == 1 and not torch.equal(repaired[..., :3], image[..., :3])
    assert mask[0, 40:90, 40:200].all() and not mask[0, 128:].any()
    assert torch.equal(repaired[mask == 0], image[mask == 0])
    assert torch.equal(repaired[..., 3], torch.where(mask > 0, 1, image[..., 3]))
    assert json.loads(report)["counts"]["unsure"] == 1 and "pip install" in json.loads(report)["notes"][0]
