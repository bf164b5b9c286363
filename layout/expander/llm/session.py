"""Requests JSON from an LLM backend, and retries invalid or faulty replies a bounded number of times."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...errors import LayoutError
from ...reading.json_extraction import contains_json, parse_json
from . import LlmBackend, LlmError, Messages, Schema
from .prompts import render_prompt
from .schema import InvalidReplyError, coerce_to_schema

INITIAL_TOKEN_LIMIT = 2048  # several times the longest plan, to allow for reasoning tokens
MAX_TOKEN_LIMIT = 16384
MAX_FEEDBACK_FAULTS = 5


@dataclass
class LlmSession:
    backend: LlmBackend
    seed: int
    max_retries: int
    call_count: int = 0
    token_count: int = 0  # generated, in all calls

    def request_json[Result](
        self, prompt: Messages, schema: Schema, process_reply: Callable[[Any], tuple[Result, list[str]]]
    ) -> Result:
        """`process_reply` maps parsed JSON to a result and its faults. Return the result with the fewest faults."""
        messages, token_limit, last_error = prompt, INITIAL_TOKEN_LIMIT, ""
        results: list[tuple[Result, list[str]]] = []
        for attempt in range(self.max_retries + 1):
            reply, token_count, is_truncated = self.backend(messages, schema, self.seed + attempt, token_limit)
            self.call_count, self.token_count = self.call_count + 1, self.token_count + token_count
            try:
                if is_truncated:
                    previous_limit, token_limit = token_limit, min(token_limit * 2, MAX_TOKEN_LIMIT)
                    raise InvalidReplyError(f"the reply was cut off at {previous_limit:,} tokens")
                reply = _strip_reasoning(reply)
                results.append(process_reply(coerce_to_schema(_parse_reply(reply), schema)))
            except InvalidReplyError as error:
                last_error = str(error)
                retry_content = f"{prompt[-1]['content']}\n\n{render_prompt('unusable', problem=last_error)}"
                messages = [*prompt[:-1], {"role": "user", "content": retry_content}]
                continue
            if not (faults := results[-1][1][:MAX_FEEDBACK_FAULTS]):
                break
            feedback = render_prompt("findings", findings="\n".join(f"- {fault}" for fault in faults))
            messages = [*prompt, {"role": "assistant", "content": reply}, {"role": "user", "content": feedback}]
        if not results:
            raise LlmError(
                f"The language model gave no valid reply in {self.max_retries + 1} attempts; in the last, "
                f"{last_error}. Turn the model's thinking off, or choose another `writer`."
            )
        return min(results, key=lambda result: len(result[1]))[0]


def _strip_reasoning(reply: str) -> str:
    # Some chat templates contain the opening <think> tag, so the reply has only the closing tag.
    if not reply.lstrip().startswith("{"):
        reply = re.split(r"</think(?:ing)?>", reply)[-1]
        if re.search(r"<think(?:ing)?>", reply):
            raise InvalidReplyError("the reply stopped while still thinking")
    if not reply.strip():
        raise InvalidReplyError("the reply held no answer, at most reasoning")
    return reply.strip()


def _parse_reply(reply: str) -> Any:
    with suppress(LayoutError):
        if contains_json(reply):
            return parse_json(reply, [])
    raise InvalidReplyError("the reply was not one complete JSON object")
