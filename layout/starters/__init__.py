"""The bundled starter layouts."""

from pathlib import Path

from ..document import Document

STARTERS = ("poster", "menu", "infographic", "card", "slide", "comic", "cover", "banner")


def starter(name: str) -> Document:
    return Document.model_validate_json((Path(__file__).parent / f"{name}.json").read_bytes())
