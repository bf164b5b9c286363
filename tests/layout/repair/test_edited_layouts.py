"""Repainting an image to match its edited layout, with a fake painter."""

import numpy as np
import pytest

from comfyui_moss_press.layout.finish.finishing import finish
from comfyui_moss_press.layout.proof.proofread import proofread
from comfyui_moss_press.layout.repair.changes import changes_between
from comfyui_moss_press.layout.repair.mending import Policy, mend
from comfyui_moss_press.layout.repair.regions import create_mask
from comfyui_moss_press.layout.repair.report import create_repair_report, format_repair_report
from support.layouts import DISHES, make_block, make_object, make_text
from support.pages import find_changed_pixels, make_arrangement, render_page
from tools.bench.proof_painter import FakePainter

TITLE, DAY = make_text("Summer Fair", [40, 30, 600, 110]), make_text("Every Saturday", [40, 290, 460, 350])
CODE = make_object("", [466, 270, 586, 390], exact="qr", data="https://example.com")  # within the margin of DAY
SMALL_PRINT = make_text("No dogs allowed", [40, 354, 460, 384], exact="type")
PANEL = make_object("A panel.", [20, 260, 620, 400])
POSTER = TITLE, DAY, CODE, SMALL_PRINT


def render_finished_image(arrangement):
    return finish(render_page(arrangement), arrangement, None)


def apply_edit(before, after, ocr, painter=None, selected_indices=()):
    """Repair and finish a finished image of `before`, as the nodes do."""
    changes = changes_between(before, after, is_finished=True)
    result = mend(
        render_finished_image(before), after, painter or FakePainter(), ocr, Policy(), selected_indices, changes
    )
    is_outside_mask = np.asarray(create_mask(result.accepted_regions, result.proof.size)) == 0
    assert not find_changed_pixels(render_finished_image(before), result.picture)[is_outside_mask].any()
    return finish(result.picture, after, None, changes.present_exact_indices), result


def make_menu(rows):
    return make_arrangement({"block": "table", "rows": rows, "bbox": [60, 30, 580, 450]})


@pytest.fixture(params=["with OCR", "without OCR"])
def optional_ocr(request, ocr):
    return ocr if request.param == "with OCR" else None


@pytest.mark.parametrize(
    ("items", "reworded", "added", "removed", "present"),
    [
        (POSTER, {}, [], [], {2, 3}),
        ((SMALL_PRINT, DAY | {"id": "day"}, CODE, TITLE), {}, [], [], {0, 2}),
        ((TITLE, DAY | {"text": "Daily"}, CODE, SMALL_PRINT), {1: 1}, [], [], {2, 3}),
        ((TITLE | {"color": "red"}, DAY, CODE, SMALL_PRINT), {}, [0], [0], {2, 3}),
        ((TITLE | {"bbox": [40, 40, 600, 120]}, DAY, CODE, SMALL_PRINT), {}, [0], [0], {2, 3}),
        ((DAY, CODE | {"data": "https://example.org"}, SMALL_PRINT), {}, [1], [0, 2], {2}),
        ((PANEL, *POSTER), {}, [0, 2, 3, 4], [1, 2, 3], set()),
    ],
    ids=["nothing", "order and ids", "a word", "a color", "a box", "a code and a deletion", "a panel under them"],
)
def test_edits_are_classified(items, reworded, added, removed, present):
    changes = changes_between(make_arrangement(*POSTER), make_arrangement(*items), is_finished=True)
    assert (changes.reworded, changes.added, changes.removed, changes.present_exact_indices) == (
        reworded,
        added,
        removed,
        present,
    )
    assert not changes.has_new_summary


def test_an_unfinished_image_has_no_exact_items():
    changes = changes_between(make_arrangement(*POSTER), make_arrangement(*POSTER, background="red"), is_finished=False)
    assert not changes and not changes.present_exact_indices and changes.has_new_summary


def test_a_shorter_word_erases_the_old_one_and_keeps_adjacent_exact_items(optional_ocr, ocr):
    before, after = make_arrangement(*POSTER), make_arrangement(TITLE, DAY | {"text": "Daily"}, CODE, SMALL_PRINT)
    image, result = apply_edit(before, after, optional_ocr)
    proof = proofread(image, after, ocr)
    assert [item.verdict for item in proof.items] == ["right", "right"] and not proof.strays
    difference = find_changed_pixels(render_finished_image(before), image)
    assert not difference[:270].any() and not difference[354:].any() and not difference[:, 466:].any()
    assert ("characters were found" in format_repair_report(result, after)) == bool(optional_ocr)


def test_an_edit_does_not_repair_other_misprints(ocr):
    before, after = make_arrangement(TITLE, DAY), make_arrangement(TITLE, DAY | {"text": "Every Sunday"})
    old = render_page(before, {"Summer Fair": "Summer Fear"})
    result = mend(old, after, FakePainter(), ocr, Policy(), (), changes_between(before, after, True))
    assert [item.verdict for item in result.proof.items] == ["wrong", "right"]


def test_editing_a_word_in_a_paragraph_repaints_only_its_line(ocr):
    text = "Doors open at seven and the band plays until late, with food from the harbour stalls all evening long."
    before = make_arrangement(make_text(text, [60, 120, 580, 340]))
    after = make_arrangement(make_text(text.replace("seven", "eight"), [60, 120, 580, 340]))
    image, result = apply_edit(before, after, ocr)
    assert result.proof.items[0].verdict == "right"
    assert find_changed_pixels(render_finished_image(before), image).any(1).sum() < 220 / 3


def test_edited_exact_type_is_erased_and_drawn_again(optional_ocr):
    after = make_arrangement(TITLE, DAY, CODE, SMALL_PRINT | {"text": "Dogs welcome"})
    image, _ = apply_edit(make_arrangement(*POSTER), after, optional_ocr)
    assert image == render_finished_image(after)


def test_inserting_a_row_moves_the_others_and_leaves_no_stray_text(optional_ocr, ocr):
    after = make_menu([*DISHES[:2], ("Oysters", "16"), *DISHES[2:4]])
    image, result = apply_edit(make_menu(DISHES[:4]), after, optional_ocr)
    proof = proofread(image, after, ocr)
    assert {item.verdict for item in proof.items} == {"right"} and not proof.strays
    assert max(result.attempt_counts.values()) == 1


def test_a_longer_cell_does_not_change_the_other_rows():
    rows = [DISHES[0], ("Burrata with ripe figs", "11"), *DISHES[2:5]]
    changes = changes_between(make_menu(DISHES[:5]), make_menu(rows), is_finished=True)
    assert (changes.reworded, changes.added, changes.removed) == ({2: 2}, [], [])


def test_ungrouping_a_block_and_editing_its_title_changes_only_the_title():
    before = make_arrangement(
        make_block("stack", make_text("Fair", role="title"), make_text("Daily"), bbox=[40, 30, 600, 450])
    )
    title, day = (list(item.box) for item in before.items)
    after = make_arrangement(
        make_text("Summer Fair", title, role="title"), make_text("Daily", day, role=before.items[1].resolved_style.role)
    )
    changes = changes_between(before, after, is_finished=True)
    assert (changes.reworded, changes.added, changes.removed) == ({0: 0}, [], [])


def test_moved_text_with_a_misprint_is_repaired_and_its_vacated_area_is_reported(ocr):
    after = make_arrangement(TITLE, DAY | {"bbox": [100, 150, 520, 210]})
    painters = iter([FakePainter(typo_probability=1), FakePainter()])
    _, result = apply_edit(make_arrangement(TITLE, DAY), after, ocr, lambda patches: next(painters)(patches))
    moved, vacated = create_repair_report(result, after)["repairs"]
    assert (moved["number"], moved["attempts"], moved["after"], vacated["outcome"]) == (2, 2, "right", "cleared")
    assert result.picture.crop(DAY["bbox"]).getextrema() == ((255, 255),) * 3


def test_a_selected_object_is_repainted_around_the_exact_items_on_it():
    arrangement = make_arrangement(PANEL, CODE)
    image, _ = apply_edit(arrangement, arrangement, None, FakePainter("yellow"), selected_indices=[0])
    assert image.getpixel((100, 300)) == (255, 255, 0)
    assert image.crop(CODE["bbox"]) == render_finished_image(arrangement).crop(CODE["bbox"])
