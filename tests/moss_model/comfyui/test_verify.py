"""`python tools/run.py verify`: that it passes what is right, and points at what is not."""

import json
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from comfyui_moss_press.layout.proof.proofread import proofread
from comfyui_moss_press.layout.proof.rapid import load_ocr
from comfyui_moss_press.moss_model import kernels
from comfyui_moss_press.moss_model.comfyui import encoder, sampling, tokenizer
from comfyui_moss_press.moss_model.comfyui.tokenizer import load_default_vocabulary
from support import oracles
from support.layouts import make_text
from support.pages import make_arrangement, render_page
from tools.bench.systems import MossPress
from tools.pack import ROOT
from tools.verify import agreement, verify
from tools.verify.agreement import PASS, SAMPLE, STATES, TOKENS, VAE_DECODE, Check, Comparison
from tools.verify.speeds import score_proofs


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Short prompts, tokenizers that are already built, and no collecting of the whole suite's garbage."""
    monkeypatch.setattr(agreement, "gc", SimpleNamespace(collect=lambda: None))
    monkeypatch.setitem(agreement.PROMPTS, "positive", oracles.PROMPT)
    monkeypatch.setattr(agreement, "load_transformers_tokenizer", lambda directory: oracles.load_tokenizer())
    monkeypatch.setattr(encoder, "Vocabulary", lambda directory: load_default_vocabulary())
    monkeypatch.setattr("comfy.utils.PROGRESS_BAR_ENABLED", True)  # put back afterwards: the command turns it off


@pytest.fixture
def run(monkeypatch, tmp_path):
    def command(model, *arguments):
        small = "--check-side", "32", "--check-steps", "2"
        monkeypatch.setattr("sys.argv", ["", "--model", str(model), "--output", str(tmp_path), *small, *arguments])
        verify.main()

    return command


def test_each_fault_shows_in_its_own_stage(release, monkeypatch):
    comparison = Comparison(release, side=32, steps=2)
    checks = comparison.run_checks()
    assert {check.stage for check in checks} == {TOKENS, STATES, PASS, SAMPLE, VAE_DECODE}
    assert max(check.error for check in checks) < 5e-5

    forward = encoder.TextOnlyQwen.forward
    monkeypatch.setattr(encoder.TextOnlyQwen, "forward", lambda *arguments: (-forward(*arguments)[0], None))
    monkeypatch.setattr(sampling, "apply_negative_pass_guidance", lambda model, skip: model)
    monkeypatch.setattr(MossPress, "decode", lambda _, vae, latent: vae.decode(latent).flip(-1))
    assert {check.stage for check in comparison.run_checks() if not check.agrees} == {STATES, SAMPLE, VAE_DECODE}


def test_a_disagreement_fails_the_command_and_is_kept(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tokenizer, "normalize_prompt", lambda prompt: prompt.replace("é", "e"))
    monkeypatch.setattr(kernels, "_rotate_heads", lambda norm, x, cos, sin: norm(x))
    with pytest.raises(SystemExit, match=f"disagrees with DiffSynth in: {TOKENS}, {PASS}, {SAMPLE}\\."):
        run(ROOT / "miniature", "--layouts")
    assert not json.loads((tmp_path / "verify.json").read_bytes())["checks"][0]["agrees"]
    assert "DISAGREES" in capsys.readouterr().out


def test_the_miniature_agrees_and_every_speed_leaves_an_image_and_a_proof(run, tmp_path, monkeypatch):
    monkeypatch.setattr("comfyui_moss_press.layout.proof.proofread.MIN_DETECTION_PIXELS", 0)
    run(ROOT / "miniature", "--layouts", "card", "--scale", "0.125", "--steps", "2")
    speeds = json.loads((tmp_path / "verify.json").read_bytes())["speeds"]
    assert list(speeds) == ["exact", "fast", "draft"]
    for speed, results in speeds.items():
        assert list(Image.open(tmp_path / f"card_{speed}.png").size) == results["proofs"]["card"]["size"]
        assert results["right"] == 0  # it draws no letters


def test_scores_count_misprints_absences_and_drift():
    boxes = [40, 20, 600, 100], [40, 130, 600, 210], [40, 240, 600, 320], [40, 350, 600, 410]
    page = make_arrangement(*map(make_text, ("Summer Fair", "Open Friday", "Free entry", "Live music"), boxes))
    changes = {"Open Friday": "Open Monday", "Free entry": "", "Live music": ""}
    image = render_page(page, changes, extra=[("Live music", [40, 380, 600, 440])])
    actual = score_proofs([proofread(image, page, load_ocr(torch.get_num_threads()))])
    assert actual.right == 0.5 and 0.6 < actual.coverage < 0.75
    assert actual.placement == pytest.approx((1 + 1 + 0 + 0.5) / 4, abs=0.04)


def test_what_is_not_a_release_or_not_finite_fails(run, tmp_path):
    with pytest.raises(SystemExit, match="has no transformer directory"):
        run(tmp_path)
    assert not Check(PASS, "fp32", float("nan"), 1e-3).agrees
