"""Workflows in ComfyUI's API format, written as Python."""

from dataclasses import dataclass
from typing import Any

Link = list[Any]  # [node id, output index]
SAMPLER_DEFAULTS = {"seed": 0, "steps": 50, "cfg": 3.0, "shift": 5.0, "skip_layers": "auto", "speed": "exact"}


@dataclass(frozen=True)
class Node:
    id: str

    def __getitem__(self, output: int) -> Link:
        return [self.id, output]


class Graph(dict[str, Any]):
    def add(self, class_type: str, /, **inputs: Any) -> Node:
        """A `Node` in `inputs` is linked by its first output."""
        inputs = {name: value[0] if isinstance(value, Node) else value for name, value in inputs.items()}
        node = Node(str(len(self) + 1))
        self[node.id] = {"class_type": class_type, "inputs": inputs}
        return node

    def add_sampler(self, model: Node | Link, conditioning: Node, latent: Node | Link, **settings: Any) -> Node:
        links = {"model": model, "positive": conditioning[0], "negative": conditioning[1], "latent": latent}
        return self.add("MossPressSampler", **links, **SAMPLER_DEFAULTS | settings)

    def add_empty_latent(self, width: int, height: int, batch_size: int = 1) -> Node:
        return self.add("EmptyFlux2LatentImage", width=width, height=height, batch_size=batch_size)
