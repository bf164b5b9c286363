"""Start a real ComfyUI with this pack, and run workflows on it."""

import json
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from comfyui_moss_press.linking import link_into

from .comfy_import import get_comfyui_directory

START_TIMEOUT = 300
_DIRECT_OPENER = urllib.request.build_opener(
    urllib.request.ProxyHandler({})
)  # a system proxy cannot reach our loopback


class WorkflowError(RuntimeError):
    """ComfyUI refused a workflow, or did not finish it."""


@dataclass
class Server:
    url: str
    base: Path
    process: subprocess.Popen[bytes]
    timeout: float = math.inf  # seconds to wait for one workflow

    def request_json(self, route: str, body: Any = None) -> Any:
        """`route` has no /api prefix; it is added here, because ComfyUI 0.50 deprecates the routes without it."""
        data = None if body is None else json.dumps(body).encode()
        with _DIRECT_OPENER.open(
            urllib.request.Request(f"{self.url}/api{route}", data, {"Content-Type": "application/json"})
        ) as response:
            return json.loads(response.read() or "null")

    def queue_workflow(self, graph: dict[str, Any], **fields: Any) -> str:
        try:
            return self.request_json("/prompt", {"prompt": graph, **fields})["prompt_id"]
        except urllib.error.HTTPError as error:
            raise WorkflowError(json.dumps(json.load(error), ensure_ascii=False)) from None

    def wait_for_outputs(self, prompt_id: str) -> dict[str, Any]:
        """Wait until the workflow `prompt_id` ends, and return its outputs by node id."""
        deadline = time.monotonic() + self.timeout
        while not (history := self.request_json(f"/history/{prompt_id}")):
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"The workflow ran for over {self.timeout} s. End of the log:\n{self.read_log()[-3000:]}"
                )
            time.sleep(0.03)
        for event, details in history[prompt_id]["status"]["messages"]:
            if event == "execution_error":
                raise WorkflowError(f"{details['node_type']}: {details['exception_message']}")
            if event == "execution_interrupted":
                raise WorkflowError(f"{details['node_type']}: cancelled")
        return history[prompt_id]["outputs"]

    def run_workflow(self, graph: dict[str, Any]) -> dict[str, Any]:
        return self.wait_for_outputs(self.queue_workflow(graph))

    def get_file_path(self, file_entry: dict[str, str]) -> Path:
        """Return the path of `file_entry`, an element of a node's outputs."""
        return self.base / file_entry["type"] / file_entry["subfolder"] / file_entry["filename"]

    def read_log(self) -> str:
        return (self.base / "comfyui.log").read_text("utf-8", "replace")


@contextmanager
def start_server(
    base: Path,
    arguments: Sequence[str] = ("--cpu",),
    environment: dict[str, str] | None = None,
    python: Path | None = None,
) -> Iterator[Server]:
    """Start ComfyUI on a free loopback port, with its models, images and settings under `base`.

    It loads this checkout, unless it is given another `python`, for which the caller has installed the pack.
    """
    if python is None:
        link_into(base / "custom_nodes")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [str(python or sys.executable), str(get_comfyui_directory() / "main.py")]
    command += ["--listen", "127.0.0.1", "--port", str(port)]
    command += ["--base-directory", str(base), "--database-url", "sqlite:///:memory:", get_offline_option()]
    with (base / "comfyui.log").open("wb") as log:
        process = subprocess.Popen(
            [*command, *arguments], cwd=base, stdout=log, stderr=log, env={**os.environ, **(environment or {})}
        )
    try:
        server = Server(f"http://127.0.0.1:{port}", base, process)
        _wait_until_ready(server)
        yield server
    finally:
        process.kill()
        process.wait()


@contextmanager
def start_temporary_server() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as base, start_server(Path(base)) as server:
        yield server


def get_offline_option() -> str:
    """ComfyUI 0.30 has no --offline, and 0.50 deprecates its earlier name."""
    options = (get_comfyui_directory() / "comfy" / "cli_args.py").read_text("utf-8")
    return "--offline" if '"--offline"' in options else "--disable-api-nodes"


def _wait_until_ready(server: Server) -> None:
    deadline = time.monotonic() + START_TIMEOUT
    while server.process.poll() is None and time.monotonic() < deadline:
        try:
            server.request_json("/system_stats")
            return
        except OSError:
            time.sleep(0.2)
    raise RuntimeError(f"ComfyUI did not start. End of the log:\n{server.read_log()[-3000:]}")
