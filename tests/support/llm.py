"""Fake LLM backends, a local chat server and small models, with their fixtures."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch

from comfyui_moss_press.layout.expander.pipeline import ExpansionOptions, expand_request
from support import oracles
from support.checkpoints import add_key_prefix

SENTENCES = {
    "look": "Soft grain and matte ink.",
    "picture": "A brass lantern.",
    "caption": "Low golden light and long shadows.",
    "lettering": "tall narrow grotesque",
    "icons": "A tiny pictogram.",
    "details": "Crisp and finely finished.",
}


def make_minimal_response(schema, key=None):
    """Return the smallest value that satisfies `schema`."""
    if schema["type"] == "object":
        return {
            name: make_minimal_response(field, key if key in SENTENCES else name)
            for name, field in schema["properties"].items()
        }
    if schema["type"] == "array":
        return [make_minimal_response(schema["items"], key) for _ in range(schema["minItems"])]
    return 0 if schema["type"] == "integer" else schema["enum"][0] if "enum" in schema else SENTENCES.get(key, "")


class ScriptedLlmBackend:
    """Returns each of `replies`, then repeats the last. A dict updates the minimal response; a string is sent as is."""

    def __init__(self, *replies):
        self.replies, self.requests = list(replies) or [{}], []

    def __call__(self, messages, schema, seed, max_tokens):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append({"messages": messages, "schema": schema, "seed": seed, "max_tokens": max_tokens})
        if isinstance(reply, tuple):
            return reply
        answer = json.dumps(make_minimal_response(schema) | (reply if isinstance(reply, dict) else {}))
        return answer if isinstance(reply, dict) else reply.replace("ANSWER", answer), 10, False


@pytest.fixture(scope="session")
def run_expander(counter):
    def expand_test_request(request, writer=None, layout="", **options):
        [expansion] = expand_request(request, counter, writer, ExpansionOptions(**options), layout)
        return expansion

    return expand_test_request


class ChatServer(ThreadingHTTPServer):
    """A chat completions server on loopback. `script` holds the keywords of `send_reply` for the next requests."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ChatHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests = [], []
        self.client_disconnected = threading.Event()


class ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(
            {"path": self.path, "headers": self.headers, "body": self.body, "at": time.monotonic()}
        )
        self.send_reply(**(self.server.script.pop(0) if self.server.script else {}))

    def send_reply(self, status=200, body=None, headers=None, message=None, finish="stop", hang=False, drop=False):
        if hang:
            self.rfile.read(1)  # returns when the client closes the connection
            self.server.client_disconnected.set()
        if hang or drop:
            return
        if body is None:
            schema = self.body.get("response_format", {}).get("json_schema", {}).get("schema")
            message = message or {"content": json.dumps(make_minimal_response(schema)) if schema else "{}"}
            body = {"choices": [{"message": message, "finish_reason": finish}], "usage": {"completion_tokens": 7}}
        data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def chat_server():
    with ChatServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def small_model():
    from huggingface_hub import snapshot_download

    files = ["*.json", "model.safetensors", "merges.txt"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files, max_workers=1))


@pytest.fixture(scope="session")
def qwen_weights():
    """A small random Qwen3.5, with the keys of a complete checkpoint."""
    head = torch.randn(248320, oracles.TEXT_WIDTH, generator=torch.Generator().manual_seed(0))
    return add_key_prefix("model.language_model.", oracles.create_encoder().state_dict()) | {"lm_head.weight": head}
