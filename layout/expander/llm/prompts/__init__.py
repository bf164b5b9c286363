"""Renders the LLM prompts from the Markdown templates and JSON examples in this directory."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from .. import Messages, Schema

PROMPT_DIRECTORY = Path(__file__).parent


@cache
def _read_prompt_file(file_name: str) -> str:
    return (PROMPT_DIRECTORY / file_name).read_text("utf-8").strip()


def render_prompt(name: str, /, **values: str) -> str:
    """`values` are substituted in one pass, so a `$` in a user's text is preserved."""
    return Template(_read_prompt_file(f"{name}.md")).substitute(values)


def create_messages(
    name: str, schema: Schema, task: dict[str, str], example_overrides: dict[str, Any] | None = None
) -> Messages:
    """Return the instruction with a description of each key of `schema`, a one-shot example, and then `task`.

    `example_overrides` replaces keys of the example's reply. Some chat templates reject a system message, so there
    is none.
    """
    fields, spec = schema["properties"], json.loads(_read_prompt_file(f"{name}.json"))
    key_list = "\n".join(f"- {key}: {spec['keys'][key]}{_describe_constraints(field)}" for key, field in fields.items())
    example_reply = {key: (spec["answer"] | (example_overrides or {}))[key] for key in fields}
    render_task = Template(spec["task"]).substitute
    return [
        {"role": "user", "content": f"{render_prompt(name, keys=key_list)}\n\n{render_task(spec['example'])}"},
        {"role": "assistant", "content": json.dumps(example_reply, ensure_ascii=False, separators=(",", ":"))},
        {"role": "user", "content": render_task(task)},
    ]


@cache
def list_example_sentences() -> list[str]:
    """Return the sentences of the examples and key descriptions, which a small model may copy into its reply."""
    specs = [json.loads(_read_prompt_file(path.name)) for path in sorted(PROMPT_DIRECTORY.glob("*.json"))]
    texts = _iterate_strings([[spec["answer"], spec["keys"]] for spec in specs])
    return [sentence for text in texts for sentence in text.split(". ") if " " in sentence]


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(child)


def _describe_constraints(field: Schema) -> str:
    """The prompt repeats the constraints, because a server may ignore the schema."""
    if "enum" in field:
        return f" One of: {', '.join(field['enum'])}."
    if field["type"] == "array":
        return f" {'Exactly' if field['minItems'] == field['maxItems'] else 'At most'} {field['maxItems']}."
    if field["type"] == "object":
        options = dict.fromkeys(option for child in field["properties"].values() for option in child.get("enum", ()))
        return f" Its keys: {', '.join(field['properties'])}." + (f" Values: {', '.join(options)}." if options else "")
    return f" Under {field['maxLength']} characters."
