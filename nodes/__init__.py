"""The pack's nodes and routes, as ComfyUI registers them."""

import sys
from io import TextIOWrapper

from comfy_api.latest import ComfyExtension, io

from .batch import MossPressRun
from .conditioning import MossPressControl, MossPressEncode, MossPressReference
from .expand import MossPressExpand
from .finish import MossPressFinish
from .layout import MossPressLayout
from .loaders import MossPressLoader, MossPressLora, MossPressModelLoader, MossPressTextEncoderLoader
from .proof import MossPressProof
from .provenance import register_prompt_handler
from .repair import MossPressRepair
from .routes import add_layout_routes
from .sampling import MossPressGuidance, MossPressSampler


class MossPressExtension(ComfyExtension):
    async def on_load(self) -> None:
        # Errors quote users' text and file names. ComfyUI logs them to a strict stream, and on a cp1252 console a
        # Chinese character would terminate its queue's thread. backslashreplace is Python's default for stderr.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, TextIOWrapper) and stream.errors == "strict":
                stream.reconfigure(errors="backslashreplace")
        add_layout_routes()
        register_prompt_handler()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            MossPressLoader,
            MossPressModelLoader,
            MossPressTextEncoderLoader,
            MossPressLora,
            MossPressEncode,
            MossPressExpand,
            MossPressGuidance,
            MossPressSampler,
            MossPressReference,
            MossPressControl,
            MossPressLayout,
            MossPressProof,
            MossPressRepair,
            MossPressFinish,
            MossPressRun,
        ]
