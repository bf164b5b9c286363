import shutil

import pytest
from PIL import features

from comfyui_moss_press.layout.errors import FontError
from comfyui_moss_press.layout.text.fonts import (
    CJK_FONTS,
    SANS_FONTS,
    find_installed_fonts,
    find_missing_glyphs,
    select_font,
    select_label_font,
)

PRIVATE_USE_CHARACTER = "\U000f0000"


@pytest.fixture
def latin_font(tmp_path):
    return shutil.copy(find_installed_fonts(SANS_FONTS)[0], tmp_path / "latin.ttf")


def test_each_missing_visible_character_is_listed_once(latin_font):
    assert find_missing_glyphs(str(latin_font), "Tea 茶\n茶\u200d水") == "茶水"
    assert find_missing_glyphs(None, "Tea 茶") == "茶"


def test_a_variation_selector_needs_no_glyph_with_raqm(latin_font):
    assert find_missing_glyphs(str(latin_font), "©\ufe0f") == ("" if features.check("raqm") else "\ufe0f")


def test_a_label_uses_the_font_with_the_fewest_missing_glyphs():
    assert select_label_font(f"Tea {PRIVATE_USE_CHARACTER}") == find_installed_fonts(SANS_FONTS)[0]
    assert select_label_font(f"Tea 茶 {PRIVATE_USE_CHARACTER}") == find_installed_fonts(CJK_FONTS)[0]


def test_a_missing_glyph_raises_a_font_error(latin_font):
    with pytest.raises(FontError, match=r"latin\.ttf has no glyph for 茶 \(U\+8336\)"):
        select_font("Tea 茶", "", latin_font)


def test_a_font_file_that_was_truncated_after_use_raises_a_font_error(latin_font):
    assert select_font("Tea", "", latin_font) == str(latin_font)
    latin_font.write_bytes(latin_font.read_bytes()[:500])
    with pytest.raises(FontError, match=r"latin\.ttf is not a font"):
        select_font("Tea", "", latin_font)
