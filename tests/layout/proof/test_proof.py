"""Verdicts, with real OCR on typeset images."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from PIL import Image, ImageDraw

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.geometry import Box
from comfyui_moss_press.layout.proof.expected import fold_case, normalize_text
from comfyui_moss_press.layout.proof.marks import COLORS, mark
from comfyui_moss_press.layout.proof.proofread import proofread
from comfyui_moss_press.layout.proof.rapid import MissingOcrError, load_ocr
from comfyui_moss_press.layout.proof.report import proof_in_words, proof_report
from comfyui_moss_press.layout.reading.text import read_layout
from comfyui_moss_press.layout.repair.regions import create_mask, find_error_regions
from support.layouts import DISHES, arbitrary_texts, make_object, make_text
from support.pages import make_arrangement, render_page
from tools.bench.proof_pages import generate_page, render_text
from tools.pack import ROOT

TOP, MIDDLE, BOTTOM = [40, 30, 600, 110], [40, 200, 600, 250], [40, 380, 600, 430]
MENU = make_arrangement({"block": "table", "rows": DISHES[:5], "bbox": [60, 40, 580, 440], "size": 1.5})
DATA_DIRECTORY = ROOT.parent / "shared" / "data"


def get_verdicts(proof):
    return [item.verdict for item in proof.items]


def get_findings(proof):
    return {item.expected.positioned_item.text: item.verdict for item in proof.items if item.verdict != "right"}


@pytest.mark.parametrize("scale", [0.6, 1, 5])
def test_the_report_marks_and_mask_at_any_size(ocr, scale):
    arrangement = make_arrangement(
        make_text("Summer Fair", TOP),
        make_object(bbox=[0, 0, 9, 9]),
        make_text("Tickets 12.50", MIDDLE),
        make_text("Free parking", BOTTOM),
    )
    image = render_page(
        arrangement, {"Tickets 12.50": "Tickets 12.60", "Free parking": ""}, [("Lorem ipsum", [200, 290, 440, 330])]
    )
    image = image.resize((round(640 * scale), round(480 * scale)), Image.Resampling.LANCZOS)
    proof = proofread(image, arrangement, ocr)
    report = proof_report(proof)

    assert [(item["number"], item["wanted"], item["read"], item["verdict"]) for item in report["items"]] == [
        (1, "Summer Fair", "Summer Fair", "right"),
        (3, "Tickets 12.50", "Tickets 12.60", "wrong"),
        (4, "Free parking", "", "missing"),
    ]
    assert [(stray["read"], stray["sure"]) for stray in report["stray"]] == [("Lorem ipsum", True)]
    assert report["coverage"] == pytest.approx(21 / 33, abs=1e-3) and not report["passed"]
    assert Box(*report["items"][1]["found"]).compute_overlap_ratio(Box(*MIDDLE).scale(scale, scale)) > 0.8
    assert [(edit["wanted"], edit["read"]) for edit in report["items"][1]["differences"]] == [("5", "6")]
    mask = create_mask(find_error_regions(proof), proof.size)
    assert [mask.getpixel((320 * scale, y * scale)) for y in (70, 225, 310, 405)] == [0, 255, 255, 255]
    colors = {color for _, color in mark(image, proof).getcolors(2**24)}
    assert {COLORS["right"], COLORS["wrong"], COLORS["stray"]} <= colors and COLORS["unsure"] not in colors


def test_spacing_quotes_full_width_forms_and_wrapping_are_not_errors(ocr):
    replacements = {
        'The "best" bread - it\'s here': "The “best”  bread – it’s here",
        "全场８折，欢迎光临！": "全场 8 折, 欢迎光临!",
        "An extraordinary\nevening of music": "An extra-\nordinary evening\nof music",
    }
    arrangement = make_arrangement(*map(make_text, replacements, [TOP, MIDDLE, [40, 300, 600, 450]]))
    assert get_verdicts(proofread(render_page(arrangement, replacements), arrangement, ocr)) == ["right"] * 3


def test_case_is_compared_unless_the_caption_specifies_a_case(ocr):
    arrangement = make_arrangement(
        make_text("Grand night", TOP), make_text("Late bar", BOTTOM, caption="Bold uppercase type.")
    )
    image = render_page(arrangement, {"Grand night": "GRAND NIGHT", "Late bar": "LATE BAR"})
    assert get_verdicts(proofread(image, arrangement, ocr)) == ["wrong", "right"]


def test_text_is_matched_at_any_offset_and_each_duplicate_needs_its_own_line(ocr):
    arrangement = make_arrangement(
        make_text("Harbour lights", TOP), make_text("Book now", MIDDLE), make_text("Book now", BOTTOM)
    )
    extra = [("Harbour lights", [300, 290, 620, 340]), ("Book now", [60, 170, 400, 220])]
    proof = proofread(render_page(arrangement, {"Harbour lights": "", "Book now": ""}, extra), arrangement, ocr)
    assert (
        get_verdicts(proof) == ["right", "right", "missing"]
        and proof.items[0].actual_box.top > 280
        and not proof.strays
    )


def test_columns_of_chinese_and_rotated_text(ocr):
    arrangement = make_arrangement(
        make_text("春眠不觉晓处处闻啼鸟", [440, 60, 600, 420]), make_text("Poetry evening", [40, 40, 110, 440])
    )
    for second_column, expected in (("处处闻啼鸟", "right"), ("处处闻啼马", "wrong")):
        image = Image.new("RGB", (480, 640), "white")
        render_text(image, "Poetry evening", Box(40, 40, 440, 110))
        image = image.rotate(90, expand=True)
        render_text(image, "春眠不觉晓", Box(530, 60, 590, 400))
        render_text(image, second_column, Box(450, 60, 510, 400))
        assert get_verdicts(proofread(image, arrangement, ocr)) == [expected, "right"]


def test_swapped_prices_are_wrong_although_every_value_is_in_the_image(ocr):
    assert get_findings(proofread(render_page(MENU), MENU, ocr)) == {}
    assert get_findings(proofread(render_page(MENU, {"14": "13", "13": "14"}), MENU, ocr)) == {
        "14": "wrong",
        "13": "wrong",
    }


def test_a_menu_shifted_by_a_row_is_right_but_prices_shifted_alone_are_not(ocr):
    row_pitch = MENU.items[2].box.top - MENU.items[0].box.top
    shifted = render_page(MENU).rotate(0, translate=(0, row_pitch), fillcolor="white")
    assert get_findings(proofread(shifted, MENU, ocr)) == {}
    shifted.paste(render_page(MENU).crop((0, 0, 440, 480)))
    assert get_findings(proofread(shifted, MENU, ocr)).keys() == {price for _, price in DISHES[:5]}


@pytest.mark.parametrize("separator", [" ", " ........ "])
def test_a_price_in_one_line_with_its_dish(ocr, separator):
    image = Image.new("RGB", (640, 480), "white")
    for dish, price in zip(MENU.items[::2], MENU.items[1::2], strict=True):
        line = f"{dish.text}{separator}{price.text.replace('14', '74')}"
        render_text(image, line, dish.box._replace(right=580), align="left")
    proof = proofread(image, MENU, ocr)
    assert get_findings(proof) == {"14": "wrong"}, proof_in_words(proof)


def test_a_dropped_line_and_an_added_word_are_wrong(ocr):
    poem = "The tide is out\nthe boats lie still\nand gulls come home"
    arrangement = make_arrangement(make_text("Grand opening", TOP), make_text(poem, [40, 200, 600, 380]))
    replacements = {"Grand opening": "Grand opening today", poem: "The tide is out\n \nand gulls come home"}
    proof = proofread(render_page(arrangement, replacements), arrangement, ocr)
    assert get_verdicts(proof) == ["wrong", "wrong"] and not proof.strays


def test_text_that_ocr_cannot_verify_is_unsure_and_is_not_masked(ocr):
    arrangement = make_arrangement(
        make_text("GARDEN", [40, 20, 600, 170]),
        make_object(bbox=[235, 10, 320, 180]),
        make_text("Добро пожаловать", MIDDLE),
        make_text("♣", [40, 290, 100, 350]),
        make_text("Terms and conditions apply to all offers", [300, 440, 400, 446]),
    )
    image = render_page(arrangement, {"♣": ""})
    render_text(image, "♣", Box(40, 290, 100, 350), "DejaVuSans.ttf")
    ImageDraw.Draw(image).ellipse((225, 10, 325, 180), "green")
    proof = proofread(image, arrangement, ocr)
    assert get_verdicts(proof) == ["unsure"] * 4 and find_error_regions(proof) == []


def test_text_absent_from_a_textured_background_is_missing_unless_it_is_decorative(ocr):
    arrangement = make_arrangement(
        make_text("Doors at eight", MIDDLE), make_text("Moonlight", BOTTOM, caption="Swirling calligraphy.")
    )
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8))
    textured = noise.resize((640, 480), Image.Resampling.BICUBIC)
    assert get_verdicts(proofread(textured, arrangement, ocr)) == ["missing", "unsure"]


def test_signs_decimal_points_and_accents_are_compared(ocr):
    replacements = {"-20%": "20%", "Only 12.50": "Only 1250", "Café Noël": "Cafe Noël"}
    arrangement = make_arrangement(*map(make_text, replacements, [TOP, MIDDLE, BOTTOM]))
    assert get_verdicts(proofread(render_page(arrangement, replacements), arrangement, ocr)) == ["wrong"] * 3


def test_on_a_blank_image_even_unreadable_text_is_missing(ocr):
    arrangement = make_arrangement(make_text("Добро пожаловать", MIDDLE), make_text("7", [40, 290, 100, 350]))
    assert get_verdicts(proofread(Image.new("RGB", (640, 480), "teal"), arrangement, ocr)) == ["missing"] * 2


def test_exact_items_and_text_quoted_in_a_caption_are_not_stray(ocr):
    arrangement = make_arrangement(
        make_text("Small print", TOP, exact="type"), make_object('A sign reading "Bakery".', MIDDLE)
    )
    proof = proofread(
        render_page(arrangement, extra=[("Small print", TOP), ("Bakery", MIDDLE), ("Butcher", BOTTOM)]),
        arrangement,
        ocr,
    )
    assert proof.items == [] and [stray.line.raw_text for stray in proof.strays] == ["Butcher"]


def test_generated_text_in_the_box_of_exact_type_is_stray(ocr):
    arrangement = make_arrangement(make_text("Small print", TOP, exact="type"))
    [stray] = proofread(render_page(arrangement, extra=[("Butcher", TOP)]), arrangement, ocr).strays
    assert stray.is_sure and stray.line.raw_text == "Butcher"


@pytest.mark.parametrize("seed", [3, 4])
def test_pages_of_the_benchmark(ocr, seed):
    page = generate_page(seed)
    proof = proofread(page.image, page.arrangement, ocr)
    is_misprinted = [
        text != item.expected.positioned_item.text for item, text in zip(proof.items, page.rendered_texts, strict=True)
    ]
    assert any(is_misprinted) and [item.needs_repair for item in proof.items] == is_misprinted


@pytest.mark.skipif(not DATA_DIRECTORY.is_dir(), reason="the model's published output is not here")
@pytest.mark.parametrize("side", [400, 1024])
def test_real_output_has_no_false_positive(ocr, side):
    arrangement = arrange(
        read_layout((DATA_DIRECTORY / "drafts" / "comfy-template_sft_1024x1024.json").read_text("utf-8")).document
    )
    image = (
        Image.open(DATA_DIRECTORY / "images" / "comfy-template_sft_400x400.webp").convert("RGB").resize((side, side))
    )
    proof = proofread(image, arrangement, ocr)
    assert proof.passed and get_verdicts(proof).count("right") >= 2 and proof.coverage > 0.9


def test_without_rapidocr_the_error_gives_this_pythons_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    with pytest.raises(MissingOcrError, match='-m pip install "rapidocr') as raised:
        load_ocr.__wrapped__()
    assert sys.executable in str(raised.value)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(arbitrary_texts)
def test_normalized_text_has_no_whitespace_and_case_folding_keeps_its_length(text):
    assert not any(map(str.isspace, normalize_text(text))) and len(fold_case(normalize_text(text))) == len(
        normalize_text(text)
    )
