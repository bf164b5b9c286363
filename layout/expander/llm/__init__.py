"""The interface of an LLM backend. It uses plain types, so that a backend need not import this package."""

from collections.abc import Callable
from typing import Any

Messages = list[dict[str, str]]  # {"role": "user" or "assistant", "content": ...}
Schema = dict[str, Any]
Reply = tuple[str, int, bool]  # text, generated token count, and whether the text was truncated at max_tokens
# Called with the messages, the JSON Schema of the reply (None for free text), the seed and max_tokens.
LlmBackend = Callable[[Messages, Schema | None, int, int], Reply]


class LlmError(RuntimeError):
    """The LLM backend is misconfigured or unreachable, or returned no valid reply. The message gives the remedy."""
