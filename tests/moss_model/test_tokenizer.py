import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comfyui_moss_press.moss_model.tokenizer import normalize_prompt

values = st.recursive(st.text() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(values, st.sampled_from([None, 1, "\t"]), st.booleans())
def test_json_is_compacted_and_its_content_kept(value, indent, escaped):
    layout = {"items": value}
    compact = json.dumps(layout, ensure_ascii=False, separators=(",", ":"))
    assert normalize_prompt(json.dumps(layout, indent=indent, ensure_ascii=escaped)) == compact


def test_numbers_and_repeated_keys_stay_as_typed():
    assert normalize_prompt('\ufeff{ "text": 9.50,\r\n "text": "a  b" }') == '{"text":9.50,"text":"a  b"}'


@pytest.mark.parametrize("prose", ["{A|B} https://example.com (2 for 1)", '"a  b"', "[1, 2]", "[" * 100_000])
def test_prose_is_only_trimmed(prose):
    assert normalize_prompt(f"  {prose}\n") == prose


@pytest.mark.parametrize("draft", ['{"width":512,"height":512,"items":[]}', '{"bbox_coord_space":"abs"}'])
def test_an_uncompiled_layout_is_refused(draft):
    with pytest.raises(ValueError, match="MossPressLayout"):
        normalize_prompt(draft)


def test_a_pasted_file_is_refused_unread():
    with pytest.raises(ValueError, match="2,000,000 characters"):
        normalize_prompt("a" * 2_000_000)
