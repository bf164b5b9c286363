"""Exact items, and the saved file."""

import io
import json
import shutil

import numpy as np
import pytest
import zxingcpp
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.arrange.formats import reformat
from comfyui_moss_press.layout.build import arrange_complete_layout
from comfyui_moss_press.layout.compile import EMPTY_REGION_CAPTION, compile_prompt
from comfyui_moss_press.layout.document import remove_private_content, walk_entries
from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.finish.finishing import finish, save_png
from comfyui_moss_press.layout.proof.proofread import proofread
from comfyui_moss_press.layout.reading.files import read_layout_file
from comfyui_moss_press.layout.repair.source_image import restore_alpha
from comfyui_moss_press.layout.text.fonts import SANS_FONTS, find_installed_fonts
from support.layouts import blocks, make_block, make_document, make_object, make_text
from support.pages import find_changed_pixels, make_arrangement

BOX = [100, 100, 300, 200]
GRAY = (120, 120, 120)


def make_exact_item(kind, bbox=BOX, **fields):
    return make_object("", bbox, exact=kind, **fields)


@pytest.fixture
def finish_items(tmp_path):
    shutil.copy(find_installed_fonts(SANS_FONTS)[0], tmp_path / "latin.ttf")
    (tmp_path / "broken.png").write_bytes(b"not an image")
    Image.new("RGB", (50, 50), "red").save(tmp_path / "red.png")
    return lambda *items: finish(Image.new("RGB", (640, 480), GRAY), make_arrangement(*items), tmp_path.joinpath)


def test_the_prompt_has_only_an_empty_region_for_an_exact_item():
    arrangement = make_arrangement(
        make_exact_item("qr", data="https://example.com"), make_text("Terms apply", BOX, exact="type", tags=["legal"])
    )
    empty = {"label": "object", "caption": EMPTY_REGION_CAPTION, "bbox": [-140, -220, -40, -20]}
    assert json.loads(compile_prompt(arrangement))["items"] == [empty, empty]


@pytest.mark.parametrize("data", ["https://example.com/menu?table=12&lang=en", "00123", "春节 Café €5"])
def test_a_qr_code_decodes_in_every_format(data):
    document = make_document(
        make_block(
            "stack",
            make_text("Scan me"),
            make_exact_item("qr", None, data=data, color="navy"),
            bbox=[90, 90, 990, 1260],
        ),
        width=1080,
        height=1350,
    )
    for size, sampled_size in (((1080, 1350), (1088, 1344)), ((1000, 500), (1008, 496))):
        image = finish(Image.new("RGB", sampled_size), arrange(reformat(document, *size)), None)
        assert image.size == size and [code.text for code in zxingcpp.read_barcodes(image)] == [data]


def test_a_logo_keeps_its_aspect_ratio_and_alpha_and_a_photo_can_cover_its_box(finish_items, tmp_path):
    logo = Image.new("RGBA", (100, 100))
    logo.paste((255, 0, 0, 255), (0, 0, 50, 100))
    logo.save(tmp_path / "logo.png")
    blank = finish_items(make_object(bbox=BOX))
    logo_mask = find_changed_pixels(blank, finish_items(make_exact_item("image", file="logo.png")))
    photo_mask = find_changed_pixels(blank, finish_items(make_exact_item("image", file="red.png", fit="cover")))
    assert Image.fromarray(logo_mask).getbbox() == (150, 100, 200, 200)
    assert Image.fromarray(photo_mask).getbbox() == tuple(BOX)


def test_exif_orientation_16_bit_grayscale_and_cmyk_are_converted(finish_items, tmp_path):
    rotated, exif = Image.new("RGB", (100, 200), "blue"), Image.Exif()
    exif[0x0112] = 6
    rotated.save(tmp_path / "phone.jpg", exif=exif)
    Image.fromarray(np.full((10, 20), 64 * 257, np.uint16)).save(tmp_path / "scan.png")
    Image.new("CMYK", (20, 10), (0, 255, 255, 0)).save(tmp_path / "print.tif")
    for name, color in {"phone.jpg": (0, 0, 255), "scan.png": (64, 64, 64), "print.tif": (255, 0, 0)}.items():
        assert finish_items(make_exact_item("image", file=name)).getpixel((105, 105)) == pytest.approx(color, abs=3)


def test_exact_type_is_legible_in_its_color_and_inside_its_box(finish_items, ocr):
    text, box = "WWW Offer ends 31 March. Jägermeister, 9,50 € a glass, while stocks last.", [60, 300, 420, 370]
    image = finish_items(make_text(text, box, exact="type", font_file="latin.ttf", color="#ffee00", align="left"))
    text_mask = find_changed_pixels(finish_items(make_object(bbox=BOX)), image)
    assert text_mask.sum() == text_mask[300:370, 60:420].sum() and (255, 238, 0) in {
        color for _, color in image.getcolors(9999)
    }
    assert proofread(image, make_arrangement(make_text(text, box)), ocr).items[0].verdict == "right"


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (
            [make_text("Tea 茶", BOX, exact="type", font_file="latin.ttf")],
            r"Item 1 \(Tea 茶\): latin.ttf has no glyph for 茶 \(U\+8336",
        ),
        ([make_text("A \U000f0000", BOX, exact="type")], "No installed font has"),
        ([make_text("Tea", BOX, exact="type", font_file="red.png")], "red.png is not a font"),
        ([make_exact_item("image", file="broken.png")], "broken.png is damaged"),
        ([make_exact_item("qr", data="x" * 500)], "needs 186 px per side to scan and has 100"),
        ([make_exact_item("qr", data="x" * 5000)], "more than a QR code holds"),
        ([make_exact_item("qr", data="x", color="yellow")], "too light"),
        ([make_exact_item("qr", [600, 0, 700, 100], data="x")], "extends outside the 640 x 480 canvas"),
        (
            [make_exact_item("image", [0, 0, 2000, 1000], file="red.png")],
            r"area \(2,000,000 px\) exceeds 4 x .*307,200 px",
        ),
        ([make_exact_item("image", file="red.png"), make_text("Sale", BOX)], r"Item 1 .* over Item 2 \(Sale\)"),
        ([make_exact_item("qr", data="x"), make_exact_item("image", file="red.png")], "bring that item forward"),
        (
            [make_exact_item("qr", data="x"), make_exact_item("image", [245, 195, 260, 210], file="red.png")],
            "may then not scan",
        ),
        ([make_exact_item("qr", data="x"), make_text("Scan", [200, 180, 300, 220], exact="type")], "may then not scan"),
        ([make_text("Sale", BOX, exact="type", color="#787878")], r"Item 1 \(Sale\): .* would be invisible"),
        ([make_text("Sale", BOX, exact="qr")], 'needs the label "object"'),
    ],
)
def test_an_invalid_exact_item_is_rejected(finish_items, items, message):
    with pytest.raises(LayoutError, match=message):
        finish_items(*items)


@pytest.mark.parametrize(("kind", "message"), [("image", "has no file"), ("qr", "has no data")])
def test_an_exact_item_without_a_file_or_data_is_rejected(kind, message):
    with pytest.raises(LayoutError, match=message):
        arrange_complete_layout(make_document(make_exact_item(kind)))


def test_an_image_of_another_aspect_ratio_is_rejected_with_both_sizes():
    with pytest.raises(LayoutError, match=r"512 x 512.*640 x 480"):
        finish(Image.new("RGB", (512, 512)), make_arrangement(make_text("A", BOX)), None)


def test_the_png_stores_its_dpi_and_layout():
    document, file = (
        make_document(make_text("春节 €5", BOX, exact="type"), make_exact_item("qr", data="x")),
        io.BytesIO(),
    )
    save_png(Image.new("RGB", document.size), file, 300, document, {"layout": "another node's", "prompt": {}})
    assert read_layout_file(file.getvalue(), "a.png").document == document
    assert Image.open(file).info["dpi"] == pytest.approx((300, 300), abs=0.01)


def test_the_png_omits_hidden_entries_and_unused_values():
    visible = make_text("Mug", None), make_exact_item("qr", None, data="x")
    with_unused_values = visible[0] | {"data": "SECRET", "file": "SECRET"}, visible[1] | {"text": "SECRET"}
    hidden_block = make_block("stack", make_text("SECRET", None), hidden=True)
    document = make_document(
        make_text("SECRET", BOX, hidden=True),
        make_block("stack", hidden_block, *with_unused_values, make_text("SECRET", None, hidden=True), bbox=BOX),
    )
    file = io.BytesIO()
    save_png(Image.new("RGB", document.size), file, 300, document, {})
    assert b"SECRET" not in file.getvalue() and document.items[0].hidden
    assert read_layout_file(file.getvalue(), "a.png").document == make_document(make_block("stack", *visible, bbox=BOX))


@given(blocks, st.sets(st.integers(1, 12)))
@example(make_block("stack", make_object(), make_object(), make_block("grid", *[make_object()] * 6)), {1, 2})
def test_removing_hidden_entries_moves_no_visible_item(root, hidden_indices):
    document = make_document(root | {"bbox": [0, 0, 1024, 1536]})
    for index, entry in enumerate(walk_entries(document.items)):
        if index in hidden_indices:
            entry.hidden, entry.caption = True, "SECRET"
    saved = remove_private_content(document)
    assert "SECRET" not in saved.to_json()
    assert [item.box for item in arrange(saved).items] == [item.box for item in arrange(document).items]


def test_a_box_may_overlap_a_qr_code_where_it_draws_nothing(finish_items, tmp_path):
    border = Image.new("RGBA", (200, 200), "red")
    border.paste((0, 0, 0, 0), (20, 20, 180, 180))
    border.save(tmp_path / "frame.png")
    caption = make_text("Scan", [150, 180, 600, 220], exact="type", align="right")
    image = finish_items(
        make_exact_item("qr", data="x"), make_exact_item("image", [100, 50, 300, 250], file="frame.png"), caption
    )
    assert [code.text for code in zxingcpp.read_barcodes(image)] == ["x"]


def test_exact_items_are_composited_over_a_transparent_image(tmp_path):
    Image.new("RGBA", (8, 8), (255, 0, 0, 128)).save(tmp_path / "tint.png")
    arrangement = make_arrangement(
        make_exact_item("image", [-50, 0, 50, 100], file="tint.png"), make_text("Sale", BOX, exact="type")
    )
    image = finish(Image.new("RGBA", (640, 480)), arrangement, tmp_path.joinpath)
    assert image.getpixel((25, 50)) == (255, 0, 0, 128) and image.getpixel((600, 400))[3] == 0
    type_pixels = np.asarray(image.crop(BOX))
    assert type_pixels[..., 3].max() == 255
    assert {*map(tuple, type_pixels[type_pixels[..., 3] > 0, :3])} == {(28, 28, 32)}


@pytest.mark.parametrize(("is_repaired", "expected_alpha"), [(True, 255), (False, 0)])
def test_repaired_text_in_the_color_of_transparent_pixels_stays_visible(is_repaired, expected_alpha):
    image = Image.new("RGB", (64, 64))
    image.paste("white", (8, 8, 56, 40))
    image.paste((10, 10, 10), (16, 16, 48, 32))
    result = restore_alpha(image, Image.new("RGBA", (64, 64)), is_repaired)
    assert [result.getpixel(point)[3] for point in ((10, 10), (32, 24), (32, 56))] == [255, expected_alpha, 0]
