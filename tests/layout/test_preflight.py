import pytest
from hypothesis import given
from PIL import Image

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.build import build
from comfyui_moss_press.layout.preflight import WorkflowContext
from comfyui_moss_press.layout.preview import draw_preview
from comfyui_moss_press.layout.reading.text import read_layout
from comfyui_moss_press.layout.text import fonts
from support.layouts import drafts, make_block, make_document, make_object, make_text

TOP_LEFT, BOTTOM_RIGHT = [40, 40, 240, 240], [780, 1290, 980, 1490]


@pytest.fixture
def get_findings(counter):
    def get_codes_and_item_numbers(*items, **keys):
        findings = build(make_document(*items, **keys), counter).report["findings"]
        return [(finding["code"], *(item["number"] for item in finding["items"])) for finding in findings]

    return get_codes_and_item_numbers


@given(drafts())
def test_the_token_count_matches_the_whole_prompt(counter, source):
    result = build(read_layout(source).document, counter)
    assert result.report["tokens"] == counter.count_prompt(result.prompt)


def test_a_long_prompt_is_reported_with_its_costliest_items(counter):
    for word_count, code in [(3300, "long_prompt"), (5000, "too_many_tokens")]:
        report = build(
            make_document(make_object(bbox=TOP_LEFT), make_object("red " * word_count, BOTTOM_RIGHT, id="big")), counter
        ).report
        [finding] = report["findings"]
        assert finding["code"] == code and f"{report['tokens']:,} tokens" in finding["message"]
        assert report["costliest"][0]["id"] == finding["items"][0]["id"] == "big"
        assert word_count < report["costliest"][0]["tokens"] < word_count + 50


def test_text_that_does_not_fit(get_findings):
    long_text = "Tickets at the door from six, or online until noon on Friday"
    assert get_findings(make_text(long_text, [0, 0, 200, 20])) == [("too_dense", 1)]
    assert get_findings(make_text("Tiny", [0, 0, 200, 12])) == [("too_small", 1)]
    assert get_findings(make_text(long_text, [0, 0, 900, 32])) == []
    assert get_findings(make_text("a" * 12, [0, 0, 150, 30]), make_text("字" * 12, [0, 50, 150, 80])) == [
        ("too_dense", 2)
    ]


def test_only_text_on_text_is_an_overlap(get_findings):
    background = make_object(bbox=[0, 0, 900, 900])
    assert get_findings(background, make_text("A", [0, 0, 300, 100]), make_text("B", [0, 100, 300, 200])) == []
    assert get_findings(background, make_text("A", [0, 0, 300, 100]), make_text("B", [100, 50, 400, 200])) == [
        ("overlap", 2, 3)
    ]
    assert len(get_findings(*[make_text("A", TOP_LEFT)] * 30)) == 29


def test_flagged_indices_are_the_items_of_all_findings(counter):
    texts = [make_text("A", TOP_LEFT), make_text("B", BOTTOM_RIGHT), make_text("C", TOP_LEFT)]
    assert build(make_document(*texts), counter).flagged_indices == {0, 2}


def test_a_box_off_the_canvas_is_kept_and_reported(counter):
    result = build(make_document(make_text("A", [900, 0, 1035, 100])), counter)
    assert "[-768,388,-668,523]" in result.prompt
    assert "Item 1 (A) reaches 11 px past the edge" in result.report["findings"][0]["message"]


@pytest.mark.parametrize(
    "caption",
    [
        "logo at the top left",
        "Top-left logo",
        "A badge in the upper left corner.",
        "A logo at the top of the poster",
        "a ribbon along the left edge",
        "Small type on the left, in red",
        "A seal in the centre",
        "left column of names",
        "左上角的标志",
        "一个左上角的标志",
        "标志位于画面顶部",
        "红色印章，在左侧",
        "海报的上方有一个标志",
    ],
)
def test_position_phrases_that_contradict_the_box(get_findings, caption):
    assert get_findings(make_object(caption, BOTTOM_RIGHT)) == [("position_words", 1)]
    if "centre" not in caption:
        assert get_findings(make_object(caption, TOP_LEFT)) == []


@pytest.mark.parametrize(
    "caption",
    [
        "left aligned",
        "Left-aligned serif type, centered vertically",
        "A cake with a cherry on top",
        "a man facing left",
        "a watch on the left wrist",
        "at the top of the green band",
        "lit from the upper left",
        "to the left of the cup",
        "a laptop, top view",
        "a flower with a bee in the centre",
        "左对齐的小字",
        "标题上方的小字",
        "杯子的左侧",
        "卡片的左上角有折痕",
        "左侧光照明",
    ],
)
def test_phrases_that_are_not_canvas_positions(get_findings, caption):
    assert get_findings(make_object(caption, BOTTOM_RIGHT)) == []


def test_position_phrases_inside_a_block(get_findings):
    stack = make_block("stack", make_text("A", caption="At the bottom."), make_object(), bbox=[0, 0, 1024, 1536])
    assert get_findings(stack) == [("position_words", 1)]


@pytest.mark.parametrize(("side", "expected"), [(496, [("size",)]), (512, []), (2048, []), (2064, [("size",)])])
def test_a_size_outside_the_models_range(get_findings, side, expected):
    assert get_findings(make_object(bbox=TOP_LEFT), width=side, height=side) == expected


def test_published_layouts_have_no_false_findings(counter, published_layouts):
    reports = {
        name: build(read_layout(source, *size).document, counter).report for name, source, size, _ in published_layouts
    }
    actual = [(name, finding["code"]) for name, report in reports.items() for finding in report["findings"]]
    assert actual == [("comfy-template_sft_1024x1024", "off_canvas"), ("comfy-template_sft_1024x1024", "overlap")]


@pytest.mark.parametrize("has_fonts", [True, False])
def test_the_preview_draws_text_inside_its_box_only(monkeypatch, has_fonts):
    if not has_fonts:
        monkeypatch.setattr(fonts, "find_installed_fonts", lambda names: [])
    for text in ("Café WWW wide words that wrap", "春节快乐，万事如意"):
        document = make_document(make_text(text, [100, 200, 500, 400], color="black"), background="white")
        text_mask = draw_preview(arrange(document)).convert("L").point(lambda value: 255 * (value < 128))
        left, top, right, bottom = text_mask.getbbox()
        assert 100 <= left < right <= 500 and 200 <= top < bottom <= 400 and right - left > 250


def test_exact_items_may_be_small_but_not_over_generated_text(get_findings):
    small_print = make_text("Terms and conditions apply", [40, 1490, 400, 1504])
    assert get_findings(small_print) == [("too_small", 1)] and get_findings(small_print | {"exact": "type"}) == []
    photo = make_object("", TOP_LEFT, exact="image", file="a.png")
    assert get_findings(photo, make_text("Sale", TOP_LEFT)) == [("covered", 2, 1)]
    assert get_findings(photo, make_text("Sale", TOP_LEFT, exact="type")) == []


def test_an_exact_item_in_front_of_a_qr_code(get_findings):
    code = make_object("", TOP_LEFT, exact="qr", data="x")
    logo = make_object("", [230, 230, 300, 300], exact="image", file="a.png")
    assert get_findings(code, logo) == [("covered_code", 1, 2)] and get_findings(logo, code) == []
    assert get_findings(code, make_text("Scan", [230, 230, 400, 300], exact="type")) == [("covered_code", 1, 2)]
    assert get_findings(code | {"bbox": [0, 40, 280, 240]}, logo | {"bbox": [240, 40, 300, 100]}) == []


def test_exact_type_in_the_color_behind_it(get_findings):
    white_type, panel = (
        make_text("Terms", TOP_LEFT, exact="type", color="white"),
        make_object("A panel.", [0, 0, 500, 500]),
    )
    assert get_findings(white_type, background="paper", palette={"paper": "cream"}) == [("low_contrast", 1)]
    assert get_findings(panel | {"color": "#fefefe"}, white_type, background="navy") == [("low_contrast", 2)]
    assert get_findings(make_block("stack", white_type, fill="white", bbox=TOP_LEFT)) == [("low_contrast", 2)]
    assert get_findings(white_type, background="navy") == get_findings(white_type) == []
    assert get_findings(panel | {"color": "navy"}, white_type, background="white") == []
    assert get_findings(panel, white_type, background="white") == []


@pytest.mark.parametrize(
    ("size", "orientation", "fit", "expected"),
    [
        ((30, 30), 1, "contain", ["low_resolution"]),
        ((200, 20), 1, "contain", []),
        ((200, 20), 1, "cover", ["low_resolution"]),
        ((200, 100), 1, "cover", []),
        ((200, 100), 6, "cover", ["low_resolution"]),
    ],
)
def test_an_exact_image_that_is_enlarged_more_than_twice(counter, tmp_path, size, orientation, fit, expected):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", size).save(tmp_path / "logo.jpg", exif=exif)
    document = make_document(make_object("", [0, 0, 400, 200], exact="image", file="logo.jpg", fit=fit))
    report = build(document, counter, context=WorkflowContext(tmp_path.joinpath)).report
    assert [finding["code"] for finding in report["findings"]] == expected
