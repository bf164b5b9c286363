"""The imports, parameters, attributes and report keys of release 0.2.0. Names may be added, but never changed."""

import inspect
from importlib import import_module

import pytest

from comfyui_moss_press.layout.batch.report import create_batch_report
from comfyui_moss_press.layout.build import build
from comfyui_moss_press.layout.expander.pipeline import expand_request
from comfyui_moss_press.layout.expander.report import create_report
from comfyui_moss_press.layout.proof.proofread import proofread
from comfyui_moss_press.layout.proof.report import proof_report
from comfyui_moss_press.layout.reading.text import read_layout
from comfyui_moss_press.layout.repair.mending import Policy, mend
from comfyui_moss_press.layout.repair.report import create_repair_report
from support.batches import BatchWorkspace, make_product_rows
from support.layouts import make_draft, make_text
from support.pages import make_arrangement, render_page
from tools.bench.proof_painter import FakePainter

PARAMETERS = {
    "layout.reading.text.read_layout": "source width height",
    "layout.reading.rows.read_rows": "text",
    "layout.arrange.formats.reformat": "document width height",
    "layout.arrange.blocks.arrange": "document",
    "layout.build.build": "document counter repairs",
    "layout.preflight.TokenCounter": "count_prompt count_texts limit",
    "layout.compile.export_draft": "arrangement",
    "layout.preview.draw_preview": "arrangement flagged",
    "layout.starters.starter": "name",
    "layout.proof.ocr.Ocr": "find read alphabet",
    "layout.proof.rapid.load_ocr": "threads",
    "layout.proof.proofread.proofread": "picture arrangement ocr",
    "layout.proof.verdicts.Proof": "size items strays exact",
    "layout.proof.report.proof_report": "proof",
    "layout.proof.report.proof_in_words": "proof",
    "layout.proof.report.describe": "item",
    "layout.proof.marks.mark": "picture proof",
    "layout.repair.mending.mend": "picture arrangement painter ocr policy named changes",
    "layout.repair.mending.Policy": "attempts seed typeset font",
    "layout.repair.crops.Patch": "picture mask arrangement seed",
    "layout.repair.changes.changes_between": "before after is_finished",
    "layout.finish.finishing.prepare": "arrangement find_file left_out",
    "layout.finish.finishing.finish": "picture arrangement find_file left_out",
    "layout.finish.finishing.save_png": "picture file dpi document chunks",
    "nodes.painter.ModelPainter": "model clip vae recipe",
}
LAYOUT_REPORT_KEYS = "size sampled_size item_count tokens token_limit costliest findings repairs"
PROOF_REPORT_KEYS = "passed size coverage counts items stray"
TITLE = make_text("Open Day", [40, 40, 600, 160])


def import_name(dotted_name):
    module_name, _, name = dotted_name.rpartition(".")
    return getattr(import_module(f"comfyui_moss_press.{module_name}"), name)


def assert_has_keys(report, expected_keys):
    assert report.keys() >= set(expected_keys.split())


@pytest.mark.parametrize("dotted_name", PARAMETERS)
def test_a_documented_callable_keeps_its_path_and_parameters(dotted_name):
    expected = PARAMETERS[dotted_name].split()
    parameters = list(inspect.signature(import_name(dotted_name)).parameters.values())
    assert [parameter.name for parameter in parameters[: len(expected)]] == expected
    assert all(parameter.default is not parameter.empty for parameter in parameters[len(expected) :])


def test_the_documented_types_keep_their_paths():
    assert isinstance(read_layout(make_draft(TITLE)).document, import_name("layout.document.Document"))
    assert isinstance(import_name("layout.reading.rows.read_rows")("Tea\t3"), import_name("layout.document.Table"))
    with pytest.raises(import_name("layout.errors.LayoutError")):
        read_layout({"items": 3})


def test_a_build_keeps_its_attributes_and_report_keys(counter):
    parsed_layout = read_layout(make_draft(TITLE, TITLE))
    result = build(parsed_layout.document, counter, parsed_layout.repairs)
    assert tuple(result) == (result.arrangement, result.prompt, result.report)
    item = result.arrangement.items[0]
    assert (item.box, item.caption, item.source.text) == ((40, 40, 600, 160), "Black type.", "Open Day")
    assert item.setting.lines == ["Open Day"]
    assert_has_keys(result.report, LAYOUT_REPORT_KEYS)
    assert_has_keys(result.report["costliest"][0], "number id name tokens")
    assert_has_keys(result.report["findings"][0], "code severity message items")


def test_an_expansion_keeps_its_report_keys(counter):
    [expansion] = expand_request('A poster titled "Open Day"', counter)
    report = create_report(expansion, "rules", ())
    assert_has_keys(report, f"{LAYOUT_REPORT_KEYS} writer kind arrangement seed description copy passages")
    assert_has_keys(report, "written dropped notes calls generated_tokens")
    assert_has_keys(report["passages"][0], "copy role")


def test_a_proof_keeps_its_report_keys(ocr):
    arrangement = make_arrangement(TITLE)
    image = render_page(arrangement, {"Open Day": "Open Dax"}, [("SALE", (40, 300, 600, 420))])
    report = proof_report(proofread(image, arrangement, ocr))
    assert_has_keys(report, PROOF_REPORT_KEYS)
    assert_has_keys(report["items"][0], "number id wanted read verdict reason box found differences")
    assert_has_keys(report["items"][0]["differences"][0], "wanted read box")
    assert_has_keys(report["stray"][0], "read found sure")


def test_a_repair_keeps_its_attributes_and_report_keys():
    arrangement = make_arrangement(TITLE)
    result = mend(render_page(arrangement), arrangement, FakePainter(), None, Policy(), [0])
    assert result.picture.size == result.proof.size == (640, 480)
    report = create_repair_report(result, arrangement)
    assert_has_keys(report, f"{PROOF_REPORT_KEYS} repairs sampled_pixels notes")
    assert_has_keys(report["repairs"][0], "number name outcome attempts before after regions")


def test_a_batch_keeps_its_report_keys(tmp_path):
    workspace = BatchWorkspace(tmp_path)
    report = create_batch_report(workspace.run_batch(make_product_rows(1)), ())
    assert_has_keys(report, "passed new counts notes pictures")
    assert_has_keys(report["counts"], "problem blocked failed unsure busy due passed printed")
    assert_has_keys(report["pictures"][0], "row file format status new seed coverage repainted details")
