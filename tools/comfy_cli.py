"""Runs comfy-cli, which is installed in the cache directory on first use."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from .comfy_server import Server
from .environment import prepare_comfy_cli

_OFFLINE_VARIABLES = ("DO_NOT_TRACK", "COMFY_NO_UPDATE_CHECK", "COMFY_CLI_NO_REMOTE_REFRESH", "COMFY_KNOWLEDGE_DISABLE")


def run_comfy_cli(*arguments: str | Path, cwd: Path | None = None, server: Server | None = None) -> str:
    """Return the command's stderr and then its stdout, or raise RuntimeError. It connects to `server`, if given."""
    command = [prepare_comfy_cli(), "-m", "comfy_cli", "--skip-prompt", "--where", "local", *arguments]
    if server:
        address = urlsplit(server.url)
        command += ["--host", str(address.hostname), "--port", str(address.port)]
    with tempfile.TemporaryDirectory() as home_directory:  # hides the user's comfy-cli settings and keys
        environment = {name: value for name, value in os.environ.items() if not name.startswith("COMFY_")}
        environment |= dict.fromkeys(("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), home_directory)
        environment |= dict.fromkeys((*_OFFLINE_VARIABLES, "PYTHONUTF8"), "1") | {"NO_PROXY": "127.0.0.1"}
        result = subprocess.run(
            command, cwd=cwd or home_directory, env=environment, capture_output=True, encoding="utf-8"
        )
    if result.returncode:
        raise RuntimeError(f"comfy {' '.join(map(str, arguments))} failed:\n{result.stdout}{result.stderr}")
    return result.stderr + result.stdout


def run_workflow_file(server: Server, file: Path) -> list[Path]:
    """Run the workflow in `file` (UI or API format) with `comfy run`, and return the paths of its images."""
    events = run_comfy_cli("run", "--workflow", file, "--wait", "--json", "--no-notify", server=server).splitlines()
    outputs = server.wait_for_outputs(json.loads(events[-1])["data"]["prompt_id"]).values()
    return [server.get_file_path(file_entry) for output in outputs for file_entry in output.get("images", [])]
