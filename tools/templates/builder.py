"""Builds a template's graph: its groups, notes, model loaders and sampling nodes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from comfyui_moss_press.layout.document import Document

from ..graph import Graph, Link, Node

Size = tuple[int, int]  # a node is never smaller than its contents, so a height of 0 selects the minimum

DIRECTORY = Path(__file__).parent
DOWNLOAD_URL = "https://huggingface.co/Comfy-Org/MOSS-Image/resolve/main"
# ComfyUI fits a template to the window, and draws no text below 57% zoom. On a full HD screen that leaves 2500 x 1240.
FULL_HEIGHT = 770
NOTE_SIZE, COMPACT_SIZE, RESULT_SIZE, EDITOR_SIZE = (480, 235), (360, 0), (440, FULL_HEIGHT), (860, FULL_HEIGHT)
SAMPLING_TITLE, RESULT_TITLE = "Sample · 采样", "Result · 结果"
FILES_NOTE = """\
{files}

With the released folder in **models/diffusers**, one **MOSS Press Loader** replaces the three loaders. \
Start ComfyUI with **--fp32-vae** to decode as DiffSynth does.

若 **models/diffusers** 中已有官方模型文件夹，一个 **MOSS Press 加载器**即可代替三个加载器。
"""


class Models(NamedTuple):
    model: Link
    clip: Link
    vae: Link


@dataclass
class Group:
    title: str
    columns: list[list[str]] = field(default_factory=lambda: [[]])  # node ids, from the top


def load_design(name: str) -> Document:
    return Document.model_validate_json((DIRECTORY / "designs" / f"{name}.json").read_bytes())


class TemplateBuilder:
    """Sorts nodes into rows, groups and columns; draw.js positions them. Omitted inputs keep their defaults."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.rows: tuple[list[Group], list[Group]] = [], []  # the top row holds the models and the notes

    def start_group(self, title: str, is_top_row: bool = False) -> None:
        self.group = Group(title)
        self.rows[0 if is_top_row else 1].append(self.group)

    def start_column(self) -> None:
        self.group.columns.append([])

    def add_node(self, class_type: str, size: Size, title: str | None = None, /, **inputs: Any) -> Node:
        """Add a node at the bottom of the current column."""
        node = self.graph.add(class_type, **inputs)
        self.graph[node.id] |= {"size": size, "title": title, "properties": {}}
        self.group.columns[-1].append(node.id)
        return node

    def add_notes(self, name: str) -> None:
        """Add the English and Chinese halves of notes/<name>.md, and links to the loaders' model files."""
        english, chinese = (DIRECTORY / "notes" / f"{name}.md").read_text("utf-8").split("\n---\n")
        self.start_group("Read me · 说明", is_top_row=True)
        if files := [file for node in self.graph.values() for file in node["properties"].get("models", [])]:
            links = "\n".join("- [{name}]({url}) → **models/{directory}**".format(**file) for file in files)
            self.add_node("MarkdownNote", NOTE_SIZE, "Files · 模型文件", text=FILES_NOTE.format(files=links).strip())
            self.start_column()
        self.add_node("MarkdownNote", NOTE_SIZE, "English", text=english.strip())
        self.start_column()
        self.add_node("MarkdownNote", NOTE_SIZE, "中文", text=chinese.strip())

    def add_miniature_loader(self) -> None:
        self.start_group("Model · 模型", is_top_row=True)
        loader = self.add_node("MossPressLoader", COMPACT_SIZE, model="miniature")
        self.models = Models(loader[0], loader[1], loader[2])

    def add_release_loaders(self) -> None:
        self.start_group("Models · 模型", is_top_row=True)
        model = self._add_loader("MossPressModelLoader", "unet_name", "diffusion_models/moss_image_sft_int8_convrot")
        self.start_column()
        clip = self._add_loader("MossPressTextEncoderLoader", "clip_name", "text_encoders/qwen3.5_9b_int8_convrot")
        self.models = Models(model, clip, self._add_loader("VAELoader", "vae_name", "vae/flux2-vae_small"))

    def add_lora(self, name: str, is_published: bool = True) -> None:
        model = self._add_loader("MossPressLora", "lora_name", f"loras/{name}", is_published, model=self.models.model)
        self.models = self.models._replace(model=model)

    def _add_loader(self, class_type: str, widget: str, path: str, is_published: bool = True, **inputs: Any) -> Link:
        directory, file = f"{path}.safetensors".split("/")
        node = self.add_node(class_type, COMPACT_SIZE, **{widget: file}, **inputs)
        if is_published:
            download = {"name": file, "url": f"{DOWNLOAD_URL}/{directory}/{file}", "directory": directory}
            self.graph[node.id]["properties"]["models"] = [download]
        return node[0]

    def add_editor(self, layout: str | Node, title: str = "Design · 设计") -> Node:
        self.start_group(title)
        return self.add_node("MossPressLayout", EDITOR_SIZE, layout=layout)

    def add_encoder(self, prompt: str | Node) -> Node:
        return self.add_node("MossPressEncode", (COMPACT_SIZE[0], 170), clip=self.models.clip, prompt=prompt)

    def add_conditioning_node(self, class_type: str, conditioning: Node, **inputs: Any) -> Node:
        links = {"positive": conditioning[0], "negative": conditioning[1], "vae": self.models.vae}
        return self.add_node(class_type, COMPACT_SIZE, **links, **inputs)

    def add_sampler(self, conditioning: Node, latent: Link, **settings: Any) -> Node:
        """Return the node that decodes the sampled latent."""
        links = {"model": self.models.model, "positive": conditioning[0], "negative": conditioning[1], "latent": latent}
        samples = self.add_node("MossPressSampler", COMPACT_SIZE, **links, **settings)
        return self.add_node("VAEDecode", COMPACT_SIZE, samples=samples, vae=self.models.vae)

    def add_repair(self, layout: Node, **inputs: Any) -> Node:
        links = self.models._asdict() | inputs
        return self.add_node("MossPressRepair", (380, FULL_HEIGHT), **links, layout=layout[1])

    def add_finish(self, image: Node, layout: Node) -> None:
        self.start_group(RESULT_TITLE)
        self.add_node("MossPressFinish", RESULT_SIZE, image=image, layout=layout[1])

    def add_default_pipeline(self, layout: Node) -> None:
        """Encode, sample, decode and finish `layout` with the default settings."""
        self.start_group(SAMPLING_TITLE)
        self.add_finish(self.add_sampler(self.add_encoder(layout), layout[2]), layout)
