"""The repair loop, with real OCR and a fake painter."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from comfyui_moss_press.layout.compile import compile_prompt
from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.geometry import Box, Size, compute_sampled_size
from comfyui_moss_press.layout.repair.crops import plan_crops
from comfyui_moss_press.layout.repair.mending import Policy, mend
from comfyui_moss_press.layout.repair.regions import RepairRegion, create_mask
from comfyui_moss_press.layout.repair.report import create_repair_report
from comfyui_moss_press.layout.repair.selection import parse_item_selection
from support.layouts import DISHES, boxes, make_block, make_object, make_text
from support.pages import find_changed_pixels, make_arrangement, render_page
from tools.bench.proof_painter import FakePainter

TOP, MIDDLE, BOTTOM = [40, 30, 600, 110], [40, 200, 600, 250], [40, 380, 600, 430]
POSTER = make_arrangement(
    make_text("Summer Fair", TOP), make_text("Tickets 12.50", MIDDLE), make_text("Free parking", BOTTOM)
)
TYPO = {"Tickets 12.50": "Tickets 12.60"}
RED = (200, 30, 35)


def get_outcomes(result, arrangement):
    entries = create_repair_report(result, arrangement)["repairs"]
    return [(entry["number"], entry["outcome"], entry["after"]) for entry in entries]


def is_unchanged_outside_mask(before, result):
    is_outside_mask = np.asarray(create_mask(result.accepted_regions, result.proof.size)) == 0
    return not find_changed_pixels(before, result.picture)[is_outside_mask].any()


def test_wrong_missing_and_stray_text_are_repaired_by_a_painter_that_makes_typos(ocr):
    before = render_page(POSTER, TYPO | {"Free parking": ""}, [("Lorem ipsum", [200, 290, 440, 330])])
    result = mend(before, POSTER, FakePainter(typo_probability=0.5), ocr, Policy(attempts=8, seed=1))
    assert get_outcomes(result, POSTER) == [
        (2, "repainted", "right"),
        (3, "repainted", "right"),
        (None, "repainted", None),
    ]
    assert max(result.attempt_counts.values()) > 1 and result.proof.passed
    assert is_unchanged_outside_mask(before, result) and not find_changed_pixels(before, result.picture)[:170].any()


def test_a_correct_image_is_not_repainted(ocr):
    painter = FakePainter()
    assert mend(render_page(POSTER), POSTER, painter, ocr, Policy()).picture == render_page(POSTER)
    assert not painter.patches


def test_attempts_without_improvement_are_rejected_and_the_error_is_reported(ocr):
    before, painter = render_page(POSTER, TYPO), FakePainter(typo_probability=1)
    result = mend(before, POSTER, painter, ocr, Policy(attempts=3, seed=2**64 - 2))
    assert [patch.seed for patch in painter.patches] == [2**64 - 2, 2**64 - 1, 0]
    assert result.picture == before and get_outcomes(result, POSTER) == [(2, "unchanged", "wrong")]


def test_noise_over_a_misprint_is_rejected(ocr):
    def paint_noise(patches):
        noise = [Image.effect_noise(patch.picture.size, 200).convert("RGB") for patch in patches]
        return [Image.composite(new, patch.picture, patch.mask) for new, patch in zip(noise, patches, strict=True)]

    before = render_page(POSTER, TYPO)
    assert mend(before, POSTER, paint_noise, ocr, Policy(attempts=1)).picture == before


def test_erasing_a_misprint_is_rejected(ocr):
    arrangement = make_arrangement(make_text("Sale", MIDDLE))
    before = render_page(arrangement, {"Sale": "Grand opening"})
    assert mend(before, arrangement, FakePainter(text_color="white"), ocr, Policy(attempts=1)).picture == before


def test_text_damaged_by_a_repainted_object_is_repaired_in_the_next_attempt(ocr):
    arrangement = make_arrangement(
        make_object("A panel.", [20, 180, 620, 270]), make_text("Tickets 12.50", MIDDLE), make_text("Bar", BOTTOM)
    )
    painters = iter([FakePainter("yellow", typo_probability=1), FakePainter("yellow")])
    before = render_page(arrangement, {"Bar": "Car"})
    result = mend(before, arrangement, lambda patches: next(painters)(patches), ocr, Policy(), [0])
    assert get_outcomes(result, arrangement) == [(1, "repainted", None), (2, "repainted", "right")]
    assert result.picture.getpixel((30, 190)) == (255, 255, 0) and result.proof.items[1].verdict == "wrong"


def test_five_successive_edits_keep_a_flat_background_color(ocr):
    def make_poster(word):
        items = make_text("Market day", [90, 100, 990, 300]), make_text(word, [240, 620, 840, 740])
        return make_arrangement(*items, width=1080, height=1350)

    original = image = render_page(make_poster("Monday"), background=RED, text_color="white")
    for word in ("Tuesday", "Friday", "Thursday", "Sunday", "Saturday"):
        result = mend(image, make_poster(word), FakePainter(RED, "white", tint=9), ocr, Policy(), [1])
        assert get_outcomes(result, make_poster(word)) == [(2, "repainted", "right")] and is_unchanged_outside_mask(
            image, result
        )
        assert result.sampled_pixel_count < 1080 * 1350 / 3
        image = result.picture
    assert image.size == (1080, 1350)
    is_outside_text = np.ones((1350, 1080), bool)
    is_outside_text[560:800, 170:910] = False
    assert not find_changed_pixels(original, image)[is_outside_text].any()
    # Outside the glyphs, the background differs from RED by no more than the painter's noise.
    deviation = np.abs(np.asarray(image, int) - RED).max(2)
    assert deviation[~ndimage.maximum_filter(deviation > 40, 7)].max() <= 2


def test_only_the_wrong_line_of_a_paragraph_is_repainted(ocr):
    text = "Doors open at seven and the band plays until late, with food from the harbour stalls all evening long."
    arrangement, painter = make_arrangement(make_text(text, [60, 120, 580, 340], align="left")), FakePainter()
    before = render_page(arrangement, {text: text.replace("harbour", "harbeur")})
    result = mend(before, arrangement, painter, ocr, Policy())
    assert get_outcomes(result, arrangement) == [(1, "repainted", "right")]
    assert find_changed_pixels(before, result.picture).any(1).sum() < 220 / 3


def test_swapped_prices_are_repaired_and_their_dishes_are_unchanged(ocr):
    menu = make_arrangement({"block": "table", "rows": DISHES[:5], "bbox": [60, 40, 580, 440], "size": 1.5})
    before = render_page(menu, {"14": "13", "13": "14"})
    result = mend(before, menu, FakePainter(), ocr, Policy())
    assert result.proof.passed and len(result.accepted_regions) == 2
    assert not find_changed_pixels(before, result.picture)[:, :480].any()


def test_text_on_an_object_is_repaired_without_moving_the_object(ocr):
    arrangement, painter = (
        make_arrangement(make_object("A shop sign.", [120, 160, 520, 280], text="Bakery")),
        FakePainter(),
    )
    result = mend(render_page(arrangement, {"Bakery": "Bakary"}), arrangement, painter, ocr, Policy())
    sign, text_item = painter.patches[0].arrangement.items
    assert (sign.box.width, sign.text, text_item.text) == (400, None, "Bakery") and result.proof.passed


def test_a_selected_item_is_repainted_in_its_box_even_if_it_is_right(ocr):
    before = render_page(POSTER, {"Free parking": ""}, [("Free parking", [40, 120, 600, 170])])
    result = mend(before, POSTER, FakePainter(text_color="blue"), ocr, Policy(), [2])
    assert result.initial_proof.passed and get_outcomes(result, POSTER) == [(3, "repainted", "right")]
    assert result.proof.items[2].actual_box.top > 360 and not result.proof.strays


def test_text_that_fails_every_attempt_is_typeset_in_its_detected_color(ocr):
    gold = (250, 200, 40)
    before = render_page(POSTER, TYPO, background="navy", text_color=gold)
    result = mend(before, POSTER, FakePainter("navy", gold, typo_probability=1), ocr, Policy(attempts=1, typeset=True))
    assert get_outcomes(result, POSTER) == [(2, "typeset", "right")] and is_unchanged_outside_mask(before, result)
    _, text_color = sorted(result.picture.crop(MIDDLE).getcolors(2**24))[-2]
    assert text_color == pytest.approx(gold, abs=4)


def test_text_that_no_font_can_render_is_unchanged_and_reported(ocr):
    arrangement = make_arrangement(make_text("Tickets 12.50 \U000f0000", MIDDLE))
    before = render_page(make_arrangement(make_text("Tickets 99.50", MIDDLE)))
    result = mend(before, arrangement, FakePainter(), ocr, Policy(attempts=0, typeset=True))
    assert result.picture == before and "U+F0000" in result.notes[0]


def test_the_patch_prompt_uses_crop_coordinates_and_replaces_invalid_positions():
    corner = make_text("Hello", [40, 40, 300, 100], caption="Black type at the top left of the poster, in italics.")
    far = make_text("Far away", [1500, 1900, 1900, 1980], caption="Type in the bottom right corner.")
    middle = make_text("Here", [900, 400, 1100, 460], caption="Type at the top of the page, in italics.")
    arrangement = make_arrangement(
        make_object("Paper.", [0, 0, 2048, 2048]), corner, far, middle, width=2048, height=2048
    )
    painter = FakePainter()
    mend(render_page(arrangement), arrangement, painter, None, Policy(), [3])
    [patch] = painter.patches
    prompt = compile_prompt(patch.arrangement)
    assert compute_sampled_size(patch.arrangement.document.size) == patch.picture.size == patch.mask.size == (512, 512)
    assert [(item["caption"], item["bbox"]) for item in json.loads(prompt)["items"]] == [
        ("Paper.", [-256, -256, 256, 256]),
        ("Type here, in italics.", [-30, -100, 30, 100]),
    ]
    mend(render_page(arrangement), arrangement, painter, None, Policy(), [2])
    assert painter.patches[1].arrangement.items[1].caption == far["caption"]


@pytest.mark.parametrize(("size", "max_area_ratio"), [((1024, 1024), 0.26), ((1080, 1350), 0.22), ((1440, 1440), 0.26)])
def test_a_full_width_line_samples_under_a_third_of_the_image(size, max_area_ratio):
    line = Box(60, 500, size[0] - 60, 570)
    [crop] = plan_crops([RepairRegion(0, (line,))], Size(*size), Size(*size))
    assert crop.size.box.area / Size(*size).box.area < max_area_ratio


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data(), st.integers(64, 3000), st.integers(64, 3000), st.sampled_from([0.4, 1, 1, 2.5]))
def test_crops_contain_their_regions_and_have_aligned_sizes(data, width, height, scale):
    size = Size(round(width * scale), round(height * scale))
    regions = [RepairRegion(0, (Box(*box),)) for box in data.draw(st.lists(boxes(*size), min_size=1, max_size=6))]
    crops = plan_crops(regions, size, Size(width, height))
    assert sorted(id(region) for crop in crops for region in crop.regions) == sorted(map(id, regions))
    for crop in crops:
        assert crop.size.width % 16 == crop.size.height % 16 == 0
        assert all(region.box.compute_overhang(crop.window) == 0 for region in crop.regions)


SELECTABLE = make_arrangement(
    make_text("Summer Fair", TOP, id="title"),
    make_object("A red ball.", MIDDLE),
    make_block(
        "stack", make_text("Soup, with bread"), make_text("7"), make_text("Soup of the day"), bbox=BOTTOM, id="menu"
    ),
    make_object("", TOP, exact="qr", data="x"),
)


@pytest.mark.parametrize(
    ("selection", "numbers"),
    [("", []), ("2", [2]), ("1，3-4, 1", [1, 3, 4]), ("1 2", [1, 2]), ("title; red BALL", [1, 2]), ("menu", [3, 4, 5]),
     ('"7", "Soup, with"', [4, 3]), ("5-6", [5])],
)  # fmt: skip
def test_a_selection_resolves_to_item_numbers(selection, numbers):
    assert [index + 1 for index in parse_item_selection(selection, SELECTABLE)] == numbers


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ("7", "from 1 to 6"),
        ("0", "no item 0"),
        ("soup", "several items.*Item 3.*Item 5"),
        ("cat", "no item's"),
        ("6", "exact"),
    ],
)
def test_an_invalid_selection_is_rejected(selection, message):
    with pytest.raises(LayoutError, match=message):
        parse_item_selection(selection, SELECTABLE)
