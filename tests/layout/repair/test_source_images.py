"""Which exact items of a loaded PNG remain in an image, after the edits that other nodes make."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.arrange.formats import reformat
from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.finish.finishing import finish, save_png
from comfyui_moss_press.layout.repair.source_image import SourceImage, find_origin, find_present_items
from support.layouts import make_object, make_text
from support.pages import make_arrangement, render_page

TITLE = make_text("Summer Fair", [40, 30, 600, 110])
PRICE = make_text("Entry 12", [40, 201, 301, 261], exact="type", color="red")
SMALL_PRINT = make_text("No dogs allowed on the grass", [40, 440, 400, 456], exact="type")
LOGO = make_object("", [500, 200, 580, 280], exact="image", file="logo.png")
CODE = make_object("", [466, 330, 586, 450], exact="qr", data="https://example.com")
ITEMS = TITLE, PRICE, SMALL_PRINT, LOGO, CODE
FILTERS = {
    "unchanged": lambda image: image,
    "nearest 2x": lambda image: image.resize((1280, 960), Image.Resampling.NEAREST),
    "sharpened 1.5x": lambda image: image.resize((960, 720)).filter(ImageFilter.UnsharpMask()),
    "reduced": lambda image: image.resize((480, 360)),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
}


def make_background(seed):
    """Smooth shapes of random colors, or plain white for seed 0."""
    pixels = np.random.default_rng(seed).integers(120 if seed else 255, 256, (24, 32, 3), np.uint8)
    return Image.fromarray(pixels).resize((640, 480), Image.Resampling.BICUBIC)


@pytest.fixture(params=[0, 1], ids=["flat", "textured"])
def background(request):
    return make_background(request.param)


@pytest.fixture
def source(tmp_path, background):
    Image.new("RGB", (80, 80), "navy").save(tmp_path / "logo.png")
    arrangement = make_arrangement(*ITEMS)
    generated = background.copy()
    generated.paste(render_page(arrangement).crop(TITLE["bbox"]), TITLE["bbox"])
    save_png(finish(generated, arrangement, tmp_path.joinpath), tmp_path / "old.png", 150, arrangement.document, {})
    return SourceImage(tmp_path / "old.png", is_direct=False, is_repaired=False)


@pytest.fixture(params=FILTERS)
def image(request, source):
    return FILTERS[request.param](Image.open(source.path))


@pytest.mark.parametrize("scale", [1, 1.5])
def test_unedited_items_are_present_except_the_qr_code_which_is_drawn_again(source, image, scale):
    arrangement = arrange(reformat(make_arrangement(*ITEMS).document, int(640 * scale), int(480 * scale)))
    assert find_present_items([source], image, arrangement) == {1, 2, 3}
    assert find_origin([source], image) is source and source.content.dpi == 150


@pytest.mark.parametrize(
    ("index", "replacement"),
    [
        (0, TITLE | {"exact": "type"}),
        (1, PRICE | {"text": "Entry 13"}),
        (1, PRICE | {"bbox": [42, 201, 303, 261]}),
        (2, SMALL_PRINT | {"hidden": True}),
        (3, LOGO | {"file": "other.png"}),
        (4, CODE | {"data": "https://example.org"}),
    ],
)
def test_an_edited_item_that_is_still_visible_requires_repair(source, image, index, replacement):
    arrangement = make_arrangement(*ITEMS[:index], replacement, *ITEMS[index + 1 :])
    with pytest.raises(LayoutError, match=rf"still shows Item {index + 1} .* of old.png.*Repair"):
        find_present_items([source], image, arrangement)


def test_an_item_that_another_node_erased_is_drawn_again_or_replaced(source, background):
    retouched = Image.open(source.path).copy()
    retouched.paste(background.crop(PRICE["bbox"]), PRICE["bbox"])
    for price in (PRICE, PRICE | {"text": "Entry 13"}):
        assert find_present_items([source], retouched, make_arrangement(TITLE, price, *ITEMS[2:])) == {2, 3}


@pytest.mark.parametrize("seed", [0, 2])
def test_an_unrelated_image_has_no_origin_and_no_items(source, seed):
    unrelated = make_background(seed)
    assert find_origin([source], unrelated) is None
    assert find_present_items([source], unrelated, make_arrangement(*ITEMS)) == set()


def test_an_item_in_front_of_a_new_one_is_drawn_again(source):
    photo = make_object("", [20, 180, 320, 280], exact="image", file="photo.png")
    assert find_present_items([source], Image.open(source.path), make_arrangement(photo, *ITEMS)) == {3, 4}
