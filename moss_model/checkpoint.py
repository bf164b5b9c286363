"""Checkpoints as people have them: finding the files, naming the tensors and refusing what would draw noise."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from .config import DiTConfig
from .dit import LayerFactory, MossDiT

Weights = dict[str, Tensor]
SUFFIXES = (".safetensors", ".sft")


class CheckpointError(ValueError):
    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path}: {problem}")


def find_weight_files(path: Path) -> list[Path]:
    """A file itself, or the shards in a directory. Each is checked to be whole safetensors, so no pickle is opened."""
    files = _find_shards(path) if path.is_dir() else [path]
    for file in files:
        if file.suffix.lower() not in SUFFIXES:
            raise CheckpointError(file, "only .safetensors files are read. Download the model in that format.")
        try:
            safe_open(file, "numpy")  # "pt" maps the file copy-on-write, which counts against Windows' commit limit
        except FileNotFoundError:
            raise CheckpointError(file, "is missing. Download it to that path.") from None
        except SafetensorError as error:
            raise CheckpointError(file, f"is cut short or is not safetensors ({error}). Download it again.") from None
    return files


def _find_shards(directory: Path) -> list[Path]:
    for index in sorted(directory.glob("*.safetensors.index.json")):
        try:
            names = set(json.loads(index.read_bytes())["weight_map"].values())
            return [directory / Path(name).name for name in sorted(names)]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise CheckpointError(index, "is not a shard index. Download it again.") from None
    files = sorted(directory.glob("*.safetensors"))
    if files and (numbered := re.fullmatch(r"(.*)-\d{5}-of-(\d{5})", files[0].stem)):
        stem, total = numbered.groups()
        return [directory / f"{stem}-{number + 1:05}-of-{total}.safetensors" for number in range(int(total))]
    if len(files) != 1:
        raise CheckpointError(directory, f"should hold one .safetensors file or a set of shards, but has {len(files)}.")
    return files


def extract_component(weights: Weights, landmark: str, path: Path, description: str) -> Weights:
    """The tensors that share `landmark`'s prefix, whatever that is, with the prefix removed."""
    for key in weights:
        if f".{key}".endswith(f".{landmark}"):
            prefix = key.removesuffix(landmark)
            return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
    raise CheckpointError(path, f"is not {description}: it has no {landmark}, but {format_names(weights, 3)}.")


def extract_dit_weights(weights: Weights, path: Path) -> tuple[DiTConfig, Weights]:
    """The DiT's sizes and exactly the tensors that it takes."""
    weights = extract_component(weights, "shared_block_modulation.weight", path, "a MOSS-Image diffusion model")
    weights = {key: value for key, value in weights.items() if key != "rope.bands"}
    size = create_size_reader(weights, path)
    config = DiTConfig(
        width=size("final_norm_video.weight"),
        head_width=size("layers.0.q_norm.weight"),
        ffn_width=size("layers.0.proj.ffn_up_gate.weight") // 2,
        depth=count_layers(weights),
        text_width=size("text_embedder.proj.weight", 1),
        fused_qkv="layers.0.proj.qkv.weight" in weights,
    )
    tensors = {key: value for key, value in weights.items() if not is_attention_hint(key)}
    check_shapes(tensors, MossDiT(config, LayerFactory(device="meta")), path)
    return config, weights


def is_attention_hint(key: str) -> bool:
    """Comfy-Org's files name a faster, approximate attention for some blocks."""
    return "comfy_attention" in key.split(".")


def create_size_reader(weights: Weights, path: Path) -> Callable[..., int]:
    def read_dimension(key: str, dimension: int = 0) -> int:
        if key not in weights:
            raise CheckpointError(path, f"lacks {key}. It is incomplete or of another model.")
        return weights[key].shape[dimension]

    return read_dimension


def count_layers(weights: Weights) -> int:
    return len({key.split(".")[1] for key in weights if key.startswith("layers.")})


def check_shapes(weights: Mapping[str, Tensor], model: nn.Module, path: Path) -> None:
    expected = {key: tuple(value.shape) for key, value in model.state_dict().items()}
    quantised = {key.removesuffix("comfy_quant") for key in weights if key.endswith(".comfy_quant")}
    actual = {
        key: tuple(value.shape)
        for key, value in weights.items()
        if key in expected
        or key.rpartition(".")[0] + "." not in quantised  # scales and codebooks are checked by ComfyUI
    }

    def has_expected_shape(key: str) -> bool:
        if key.removesuffix("weight") in quantised:  # 4-bit formats pack their columns
            return actual[key][:1] == expected[key][:1]
        return actual[key] == expected[key] and weights[key].is_floating_point()

    problems = {
        "lacks": [key for key in expected if key not in actual],
        "has the unknown": [key for key in actual if key not in expected],
        "has the wrong shape or type for": [key for key in expected if key in actual and not has_expected_shape(key)],
    }
    if any(problems.values()):
        described = "; ".join(f"{problem} {format_names(keys)}" for problem, keys in problems.items() if keys)
        raise CheckpointError(path, f"{described}. It is incomplete or of another model; download it again.")


def format_names(names: Iterable[str], max_count: int = 8) -> str:
    names = list(names)
    return (", ".join(names[:max_count]) or "nothing") + (
        f" and {len(names) - max_count} more" if len(names) > max_count else ""
    )
