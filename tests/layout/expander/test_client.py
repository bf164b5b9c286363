import json
import socket

import pytest

from comfyui_moss_press.layout.expander.llm import LlmError
from comfyui_moss_press.layout.expander.llm.client import ServerBackend
from comfyui_moss_press.layout.expander.llm.profiles import ServerProfile, read_profile
from comfyui_moss_press.layout.expander.llm.schema import create_object_schema, create_string_schema

KEY = "dummy-key-0123456789"
SCHEMA = create_object_schema({"look": create_string_schema(50)})
IMMEDIATE_RETRY_HEADERS = {"retry-after-ms": "1"}


def send_request(chat_server, *script, check_cancel=lambda: None, **profile):
    chat_server.script += script
    llm_backend = ServerBackend(
        "mock", ServerProfile(**{"url": chat_server.url, "model": "m", "key": KEY} | profile), check_cancel
    )
    return llm_backend([{"role": "user", "content": "春节"}], SCHEMA, 2**40 + 3, 99)


def make_error_response(message, status=400):
    return {"status": status, "body": {"error": {"message": message}}, "headers": IMMEDIATE_RETRY_HEADERS}


def test_the_request_follows_the_protocol(chat_server):
    assert send_request(chat_server) == ('{"look": "Soft grain and matte ink."}', 7, False)
    [request] = chat_server.requests
    assert request["path"] == "/v1/chat/completions" and request["headers"]["Authorization"] == f"Bearer {KEY}"
    assert request["body"] == {
        "model": "m",
        "messages": [{"role": "user", "content": "春节"}],
        "temperature": 0.7,
        "seed": 3,
        "max_tokens": 99,
        "response_format": {"type": "json_schema", "json_schema": {"name": "plan", "strict": True, "schema": SCHEMA}},
    }


def test_a_profiles_options_add_and_remove_fields(chat_server):
    send_request(chat_server, options={"reasoning_effort": "none", "seed": None}, key=None)
    [request] = chat_server.requests
    assert request["body"]["reasoning_effort"] == "none" and "seed" not in request["body"]
    assert "Authorization" not in request["headers"]


def test_structured_output_falls_back_to_a_supported_format(chat_server):
    send_request(chat_server, *[make_error_response("response_format is not supported")] * 3)
    formats = [request["body"].get("response_format") for request in chat_server.requests]
    assert [entry and entry["type"] for entry in formats] == ["json_schema", "json_schema", "json_object", None]
    assert "maxLength" in json.dumps(formats[0]) and "maxLength" not in json.dumps(formats[1])


def test_fields_that_a_reasoning_model_rejects_are_renamed_or_omitted(chat_server):
    limit = make_error_response("'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
    send_request(chat_server, limit, make_error_response("'temperature' does not support 0.7 with this model."))
    assert chat_server.requests[-1]["body"].keys() == {
        "model",
        "messages",
        "seed",
        "max_completion_tokens",
        "response_format",
    }


def test_a_rate_limit_is_retried_after_its_delay(chat_server):
    send_request(chat_server, {"status": 429, "body": "", "headers": {"Retry-After": "1"}})
    first, second = chat_server.requests
    assert second["at"] - first["at"] > 0.9  # a lower bound, so a slow machine cannot fail it


@pytest.mark.parametrize(
    "error_response", [make_error_response("busy", 503), make_error_response("slow", 408), {"drop": True}]
)
def test_a_transient_error_is_retried(chat_server, error_response):
    assert send_request(chat_server, error_response)[1] == 7 and len(chat_server.requests) == 2


@pytest.mark.parametrize(
    ("error_response", "request_count", "message"),
    [
        (make_error_response("slow down", 429), 5, "429.*slow down.*later"),
        ({"status": 429, "body": {"error": {"message": "no credit", "code": "insufficient_quota"}}}, 1, "quota"),
        ({"status": 429, "body": "", "headers": {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}}, 1, "later"),
        (
            make_error_response(f"Incorrect key {KEY}, or dummy-****6789", 401),
            1,
            r"Incorrect key \[key\], or \[key\].*Check the key",
        ),
        (make_error_response("no such model", 404), 1, 'Check "model"'),
        (make_error_response("the prompt is too long"), 1, "too long"),
        ({"status": 307, "body": "", "headers": {"Location": "/elsewhere"}}, 1, "redirects"),
        ({"body": f"<html>{KEY}</html>"}, 1, "did not send a chat completion"),
        ({"body": {"choices": []}}, 1, "did not send a chat completion"),
        ({"body": "x" * (9 << 20)}, 1, "more than 8 MB"),
        ({"message": {"content": None, "refusal": "Not this"}}, 1, "declined the request: Not this"),
        ({"finish": "content_filter"}, 1, "content filter"),
    ],
)
def test_a_permanent_error_raises_with_its_cause(chat_server, error_response, request_count, message):
    with pytest.raises(LlmError, match=f'server "mock".*{message}') as raised:
        send_request(chat_server, *[error_response] * 9)
    assert len(chat_server.requests) == request_count and KEY not in str(raised.value)


def test_an_unresponsive_server_times_out(chat_server):
    with pytest.raises(LlmError, match=r'did not answer in 0\.2 s.*"timeout"'):
        send_request(chat_server, {"hang": True}, {"hang": True}, timeout=0.2)


def test_a_refused_connection_raises(chat_server):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(LlmError, match="cannot be reached"):
            send_request(chat_server, url=f"http://127.0.0.1:{reserved.getsockname()[1]}/v1")


@pytest.mark.parametrize(
    "slow_response", [{"hang": True}, {"status": 429, "body": "", "headers": {"Retry-After": "100"}}]
)
def test_cancel_stops_any_wait(chat_server, slow_response):
    class Cancelled(BaseException):
        pass

    def check_cancel():
        if chat_server.requests:
            raise Cancelled

    with pytest.raises(Cancelled):
        send_request(chat_server, slow_response, check_cancel=check_cancel)
    assert len(chat_server.requests) == 1 and ("hang" not in slow_response or chat_server.client_disconnected.wait(60))


def test_a_truncated_reply_is_flagged(chat_server):
    assert send_request(chat_server, {"finish": "length"})[2] is True


def test_reasoning_with_empty_content_is_retried_and_then_an_error(chat_server, run_expander):
    chat_server.script += [{"message": {"content": "", "reasoning_content": '{"look": "A decoy."}'}}] * 3
    with pytest.raises(LlmError, match=r"3 attempts.*reasoning.*thinking off"):
        run_expander('poster "A"', ServerBackend("mock", ServerProfile(url=chat_server.url, model="m")))
    assert len(chat_server.requests) == 3


def test_the_key_may_come_from_the_environment(chat_server, monkeypatch):
    with pytest.raises(LlmError, match="not set"):
        send_request(chat_server, key_env="MOSS_PRESS_TEST_KEY")
    monkeypatch.setenv("MOSS_PRESS_TEST_KEY", "other\n")
    send_request(chat_server, key_env="MOSS_PRESS_TEST_KEY")
    assert [request["headers"]["Authorization"] for request in chat_server.requests] == ["Bearer other"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{}", 'no profile "a"'),
        (f'{{"a": {{"key": "{KEY}",}}}}', "JSON at line 1"),
        ("[]", "JSON object"),
        (json.dumps({"a": {"url": "file:///x", "model": "m", "api_key": KEY}}), "url: .*api_key: "),
        (json.dumps({"a": {"url": f"http://me:{KEY}@127.0.0.1/v1", "model": "m"}}), "has credentials"),
    ],
)
def test_a_bad_profile_names_the_file_and_not_the_key(tmp_path, content, message):
    (tmp_path / "writers.json").write_text(content)
    with pytest.raises(LlmError, match=message) as raised:
        read_profile(tmp_path / "writers.json", "a")
    assert "writers.json" in str(raised.value) and KEY not in str(raised.value)
