"""Rewrite docs/layout.schema.json from the document's definition."""

import json

from comfyui_moss_press.layout.document import create_json_schema

from .pack import ROOT


def main() -> None:
    (ROOT / "docs" / "layout.schema.json").write_text(json.dumps(create_json_schema(), indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
