"""Rebuilds workflows/: each template, its API-format copy and its thumbnail. It needs Chromium."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..browser import launch_chromium, open_comfyui_page
from ..comfy_server import start_temporary_server
from ..console import create_command_parser
from ..pack import ROOT
from .builder import DIRECTORY, TemplateBuilder
from .templates import TEMPLATES
from .thumbnails import create_thumbnail

OUTPUT_DIRECTORY = ROOT / "workflows"
# The view of a template that is opened as a file: its text is legible, and no toolbar covers it.
INITIAL_VIEW = {"scale": 0.6, "offset": [130, 180]}


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False, indent=1) + "\n", "utf-8", newline="\n")


def main() -> None:
    parser = create_command_parser("templates", __doc__)
    parser.add_argument("--only", nargs="+", choices=TEMPLATES, default=TEMPLATES, metavar="NAME")
    names = parser.parse_args().only
    with (
        start_temporary_server() as server,
        launch_chromium() as browser,
        open_comfyui_page(browser, server, vue_nodes=False) as tab,
    ):
        for name in names:
            TEMPLATES[name](builder := TemplateBuilder())
            builder.add_notes(name)
            rows = [[asdict(group) for group in row] for row in builder.rows]
            script_arguments = {"nodes": builder.graph, "rows": rows, "view": INITIAL_VIEW}
            workflow, api_workflow = tab.page.evaluate((DIRECTORY / "draw.js").read_text("utf-8"), script_arguments)
            write_json(OUTPUT_DIRECTORY / f"{name}.json", workflow)
            write_json(OUTPUT_DIRECTORY / "api" / f"{name}.json", api_workflow)
            create_thumbnail(server, name, api_workflow).save(
                OUTPUT_DIRECTORY / f"{name}.jpg", quality=85, optimize=True
            )
            print(f"Built {name}", flush=True)


if __name__ == "__main__":
    main()
