"""An LLM backend for OpenAI-compatible servers: Ollama, llama.cpp, LM Studio, vLLM and cloud services."""

import asyncio
import json
import random
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp

from ...errors import truncate_text
from . import LlmError, Messages, Reply, Schema
from .profiles import ServerProfile
from .schema import remove_bounds

MAX_RETRIES = 4
INITIAL_BACKOFF, MAX_BACKOFF, MAX_RETRY_DELAY = 0.5, 8, 120  # seconds
MAX_REPLY_BYTES = 8 * 1024 * 1024
CANCEL_POLL_INTERVAL = 0.1  # seconds
TEMPERATURE = 0.7
SEED_MODULUS = 2**31  # seeds must fit a signed 32-bit integer
MIN_SECRET_KEY_LENGTH = 12
RESPONSE_FORMATS = ("schema", "unbounded_schema", "json", "text")  # strictest first
_RESPONSE_FORMAT_ERROR = re.compile(
    r"response.?format|json.?schema|json.?object|schema|grammar|structured", re.IGNORECASE
)
_REMEDIES = {
    401: "Check the key in its profile.",
    403: "Check that the key may use this model.",
    404: 'Check "model" and "url" in its profile; most urls end in /v1.',
    429: "Try again later, or check the account's quota.",
}


class Response(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str]


def post_json(
    url: str, key: str, payload: dict[str, Any], timeout: float, check_cancel: Callable[[], None]
) -> Response:
    """`check_cancel` raises to cancel. The connection is then closed, which makes the server stop generating."""

    async def wait_for_response() -> Response:
        task = asyncio.ensure_future(_post_with_retries(url, key, payload, timeout))
        while not (await asyncio.wait([task], timeout=CANCEL_POLL_INTERVAL))[0]:
            check_cancel()  # asyncio.run cancels the task when this raises
        return task.result()

    # A node runs inside ComfyUI's event loop, so this loop needs its own thread.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, wait_for_response()).result()


async def _post_with_retries(url: str, key: str, payload: dict[str, Any], timeout: float) -> Response:
    attempt, has_timed_out = 0, False
    while True:
        delay = min(INITIAL_BACKOFF * 2**attempt, MAX_BACKOFF) * random.uniform(0.75, 1)
        try:
            response = await _post_once(url, key, payload, timeout)
        except TimeoutError:
            if has_timed_out:
                raise LlmError(f'did not answer in {timeout:g} s, twice. Increase "timeout" in its profile.') from None
            has_timed_out = True
        except aiohttp.ClientConnectorError as error:
            reason = error.strerror or type(error).__name__
            raise LlmError(f'cannot be reached ({reason}). Start it, or correct "url" in its profile.') from None
        except aiohttp.ClientError as error:
            if attempt >= MAX_RETRIES:
                raise LlmError(
                    f"closed the connection repeatedly ({type(error).__name__}). See the server's log."
                ) from None
        else:
            delay = max(_parse_retry_after(response.headers), 0) or delay
            if attempt >= MAX_RETRIES or delay > MAX_RETRY_DELAY or not _is_retryable(response):
                return response
        await asyncio.sleep(delay)
        attempt += 1


async def _post_once(url: str, key: str, payload: dict[str, Any], timeout: float) -> Response:
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    may_use_proxy = urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1")
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=timeout), trust_env=may_use_proxy) as session,
        # A redirect would send the request to a host that the user did not choose.
        session.post(url, data=json.dumps(payload), headers=headers, allow_redirects=False) as response,
    ):
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise LlmError(f'sent more than {MAX_REPLY_BYTES >> 20} MB. Check "url" in its profile.')
        return Response(response.status, bytes(body), response.headers)


def _is_retryable(response: Response) -> bool:
    """An exhausted quota also has status 429, but a retry cannot succeed."""
    return (response.status in (408, 409, 429) or response.status >= 500) and b"insufficient_quota" not in response.body


def _parse_retry_after(headers: Mapping[str, str]) -> float:
    for name, units_per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(?:\.\d+)?", headers.get(name, "")):
            return float(headers[name]) / units_per_second
    date = parsedate_tz(headers.get("retry-after", ""))
    return mktime_tz(date) - time.time() if date else 0


class ServerBackend:
    """Detects unsupported request fields from the server's error responses, and omits them from later requests."""

    def __init__(self, name: str, profile: ServerProfile, check_cancel: Callable[[], None] = lambda: None) -> None:
        self.name, self.profile, self.check_cancel = name, profile, check_cancel
        self.response_formats = list(RESPONSE_FORMATS)
        self.token_limit_field = "max_tokens"  # Ollama's name; OpenAI's reasoning models need max_completion_tokens
        self.unsupported_fields: set[str] = set()

    def __call__(self, messages: Messages, schema: Schema | None, seed: int, max_tokens: int) -> Reply:
        address = urlsplit(str(self.profile.url))
        url = address._replace(path=address.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")
        key = self.profile.get_api_key()
        try:
            while True:
                payload = self._create_payload(messages, schema, seed, max_tokens)
                response = post_json(url.geturl(), key, payload, self.profile.timeout, self.check_cancel)
                if response.status == 200:
                    return _parse_completion(response, key)
                if not self._adapt_request(response, payload):
                    raise LlmError(_describe_http_error(response, key))
        except LlmError as error:
            raise LlmError(f'The server "{self.name}" {error}') from None

    def _create_payload(self, messages: Messages, schema: Schema | None, seed: int, max_tokens: int) -> dict[str, Any]:
        payload = {
            "model": self.profile.model,
            "messages": messages,
            "temperature": TEMPERATURE,
            "seed": seed % SEED_MODULUS,
            self.token_limit_field: max_tokens,
            "response_format": schema and _create_response_format(self.response_formats[0], schema),
        }
        payload |= dict.fromkeys(self.unsupported_fields) | self.profile.options  # None removes a field
        return {field: value for field, value in payload.items() if value is not None}

    def _adapt_request(self, response: Response, payload: dict[str, Any]) -> bool:
        """Rename, omit or downgrade the field that `response` rejects. Return False if it names no such field."""
        if response.status not in (400, 422, 501):
            return False
        error_text = response.body.decode(errors="replace")
        adjustable_fields = payload.keys() - self.profile.options.keys()
        optional_fields = adjustable_fields & {"temperature", "seed", self.token_limit_field}
        is_limit_renamed = "max_completion_tokens" in error_text and "support" in error_text.lower()
        if "max_tokens" in adjustable_fields and is_limit_renamed:
            self.token_limit_field = "max_completion_tokens"
        elif rejected_fields := {field for field in optional_fields if field in error_text}:
            self.unsupported_fields |= rejected_fields
        elif "response_format" in adjustable_fields and _RESPONSE_FORMAT_ERROR.search(error_text):
            self.response_formats.pop(0)
        else:
            return False
        return True


def _create_response_format(kind: str, schema: Schema) -> dict[str, Any] | None:
    if kind in ("json", "text"):
        return {"type": "json_object"} if kind == "json" else None
    schema = schema if kind == "schema" else remove_bounds(schema)
    return {"type": "json_schema", "json_schema": {"name": "plan", "strict": True, "schema": schema}}


def _redact_key(text: str, key: str) -> str:
    """Servers echo an invalid key, either in full or partly masked with asterisks."""
    return re.sub(r"(?<!\S)\S*\*{4}\S*", "[key]", text.replace(key, "[key]")) if key else text


def _parse_completion(response: Response, key: str) -> Reply:
    try:
        completion = json.loads(response.body)
        choice = completion["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        # Local servers accept any short word as a key, and that word may legitimately occur in a reply.
        text = content.replace(key, "") if len(key) >= MIN_SECRET_KEY_LENGTH else content.strip()
        reply = text, int((completion.get("usage") or {}).get("completion_tokens") or 0), reason == "length"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise LlmError(
            f'did not send a chat completion, but "{_extract_error_message(response, key)}". Check its "url".'
        ) from None
    if message.get("refusal") or reason == "content_filter":
        refusal = truncate_text(
            _redact_key(str(message.get("refusal") or "its content filter stopped the reply"), key), 200
        )
        raise LlmError(f"declined the request: {refusal}. Reword it, or choose another `writer`.")
    return reply


def _extract_error_message(response: Response, key: str) -> str:
    error_text = response.body.decode(errors="replace")
    try:
        error = json.loads(error_text)["error"]
        error_text = str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    return truncate_text(_redact_key(error_text, key), 300)


def _describe_http_error(response: Response, key: str) -> str:
    if 300 <= response.status < 400:
        return 'redirects to another address, which is not followed. Put the final address in its "url".'
    remedy = _REMEDIES.get(response.status, "See the server's log, or choose another `writer`.")
    return f'answered {response.status}: "{_extract_error_message(response, key)}". {remedy}'
