"""Finds transformers chat models in ComfyUI's model directories."""

from pathlib import Path

import folder_paths

MODEL_DIRECTORY_NAMES = ("LLM", "text_encoders")


def find_chat_model_directories() -> dict[str, Path]:
    """By name: directories up to two deep that hold a model and its tokenizer."""
    roots = [Path(folder_paths.models_dir) / "LLM"]
    for name in MODEL_DIRECTORY_NAMES:
        if name in folder_paths.folder_names_and_paths:
            roots += map(Path, folder_paths.get_folder_paths(name))
    directories: dict[str, Path] = {}
    for root in roots:
        for config in sorted([*root.glob("*/config.json"), *root.glob("*/*/config.json")]):
            if config.with_name("tokenizer_config.json").exists():
                directories.setdefault(config.parent.relative_to(root).as_posix(), config.parent)
    return directories
