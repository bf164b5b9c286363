"""A `{{column}}` placeholder is preserved verbatim, whatever the column's name."""

import json

import pytest

from comfyui_moss_press.layout.arrange.blocks import arrange
from comfyui_moss_press.layout.reading.json_extraction import contains_json
from comfyui_moss_press.layout.reading.rows import read_rows
from comfyui_moss_press.layout.reading.text import read_layout
from support.llm import ScriptedLlmBackend

pytestmark = pytest.mark.parametrize(
    "placeholder",
    ["{{name}}", "{{note?}}", "{{ price }}", "{{标题}}", "{{background}}", "{{size: 10x20, cm}}", "{{a|b; c}}"],
)


def list_texts(document):
    return [item.text for item in arrange(document).items if item.text]


@pytest.mark.parametrize(
    ("request_", "expected_texts"),
    [
        ('product card "Hello F"', ["Hello F"]),
        ("product card\nF\n-F%", ["F", "-F%"]),
        ('product card, "Tea", only F', ["Tea", "only F"]),
        ("product card with F at the top", ["F"]),
        ("poster that says F in red letters", ["F"]),
        ("poster for F", ["F"]),
        ("海报\n标题：F\n仅售F元", ["F", "仅售F元"]),
    ],
)
def test_a_placeholder_is_preserved_in_a_request(run_expander, placeholder, request_, expected_texts):
    for llm_backend in (None, ScriptedLlmBackend()):
        document = run_expander(request_.replace("F", placeholder), llm_backend).document
        assert list_texts(document) == [text.replace("F", placeholder) for text in expected_texts]


def test_a_placeholder_is_preserved_in_an_image_caption(run_expander, placeholder):
    document = run_expander(f'poster "Tea" with a photo of {placeholder}').document
    assert list_texts(document) == ["Tea"] and f"A photo of {placeholder}." in document.to_json()


def make_layout(placeholder):
    items = [
        {"label": "text", "text": f"Hi {placeholder}", "bbox": [100, 100, 900, 300]},
        {"label": "object", "caption": f"A {placeholder}.", "bbox": [100, 400, 900, 700]},
    ]
    return {
        "version": 1,
        "width": 1024,
        "height": 1024,
        "summary": {"caption": f"About {placeholder}."},
        "items": items,
    }


def test_a_placeholder_is_preserved_in_a_revision(run_expander, placeholder):
    def revise_layout(instruction, llm_backend=None):
        return run_expander(instruction, llm_backend, json.dumps(make_layout(placeholder))).document

    assert list_texts(revise_layout(f"change the title to Dear {placeholder}")) == [f"Dear {placeholder}"]
    assert list_texts(revise_layout(f"add only {placeholder}")) == [f"Hi {placeholder}", f"only {placeholder}"]
    assert list_texts(revise_layout(f"remove {placeholder}")) == ["Hi"]
    llm_backend = ScriptedLlmBackend(
        {"summary": "A wintry scene.", "changes": [{"id": "e2", "caption": "With holly."}]}
    )
    festive = revise_layout("more festive", llm_backend)
    assert festive.summary.caption == f"About {placeholder}. A wintry scene."
    assert festive.items[1].caption == f"A {placeholder}. With holly."


def test_a_placeholder_is_preserved_in_a_layout_or_prose(placeholder):
    chat_reply = f"Here it is:\n```json\n{json.dumps(make_layout(placeholder), ensure_ascii=False)[:-1]},}}\n```"
    assert list_texts(read_layout(chat_reply).document) == [f"Hi {placeholder}"]
    for prose in (placeholder, f'"{placeholder}" on a card'):
        assert not contains_json(prose) and read_layout(prose).document.summary.caption == prose


@pytest.mark.parametrize("separator", ["\t", " | ", ";", ", ", "  "])
def test_a_placeholder_is_preserved_in_pasted_rows(placeholder, separator):
    rows = [["Tea", placeholder], [placeholder, "4"], ["Cake", placeholder]]
    assert read_rows("\n".join(map(separator.join, rows))).rows == rows
