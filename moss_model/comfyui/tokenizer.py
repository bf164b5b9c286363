"""Prompts as tokens, for a CLIP and for counting without one."""

from collections.abc import Sequence
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

import folder_paths
from torch import Tensor

from ..tokenizer import IM_START, IMAGE_PAD, TOKEN_LIMIT, Vocabulary, normalize_prompt
from .vision import ImageEmbedding, create_comfyui_patches, embed_images

ENCODER_NAME = "qwen35_9b"
EMBEDDINGS_KEY = "moss_press_embeddings"
IMAGE_MARKER = "<|vision_start|><|image_pad|><|vision_end|>"


@cache
def load_default_vocabulary() -> Vocabulary:
    """The vocabulary that ComfyUI ships, for weights that come without one."""
    return Vocabulary(Path(folder_paths.__file__).parent / "comfy" / "text_encoders" / "qwen35_tokenizer")


def count_tokens(texts: Sequence[str]) -> list[int]:
    return load_default_vocabulary().count_tokens(texts)


def count_prompt_tokens(prompt: str) -> int:
    """What a compiled prompt costs against the limit, with the chat template."""
    return len(load_default_vocabulary().encode_chat(prompt.strip()))


def check_length(count: int, name: str) -> None:
    if count > TOKEN_LIMIT:
        raise ValueError(
            f"The {name} is {count} tokens long and MOSS-Image reads at most {TOKEN_LIMIT}. "
            "Shorten the captions or remove items; nothing was cut."
        )


class MossTokenizer:
    """The tokenizer of our CLIP, so that ComfyUI's own encoding nodes give the release's tokens too."""

    def __init__(self, embedding_directory: Any, tokenizer_data: dict[str, Any]) -> None:
        self.vocabulary: Vocabulary = tokenizer_data["vocabulary"]
        self.source: Path = tokenizer_data["source"]  # holds the vision tower and lm_head, which are loaded on demand

    def tokenize_with_weights(
        self, text: str, return_word_ids: bool = False, images: Sequence[Tensor] = (), **_: Any
    ) -> dict[str, Any]:
        """TextEncodeMOSSImageEdit passes `images`, and opens `text` with a marker for each."""
        markers = "".join(f"Picture {number}: {IMAGE_MARKER}" for number in range(1, len(images) + 1))
        if not text.startswith(markers):
            raise ValueError("This CLIP takes images only from MossPressReference or TextEncodeMOSSImageEdit.")
        # That node weights the image tokens by ComfyUI's own patch grid, so the grid must be the same.
        embeddings = embed_images(images, self.source, create_comfyui_patches)
        return {
            ENCODER_NAME: [create_tokens(text.removeprefix(markers), self.vocabulary, "prompt", images, embeddings)]
        }

    def state_dict(self) -> dict[str, Any]:
        return {}


def create_tokens(
    prompt: str, vocabulary: Vocabulary, name: str, images: Sequence[Tensor], embeddings: Sequence[ImageEmbedding]
) -> list[tuple[Any, float]]:
    """Return (token, weight) pairs, as a CLIP takes them. `embeddings` is empty for a CLIP that has its own tower."""
    ids = vocabulary.encode_chat(normalize_prompt(prompt), len(images))
    image_token_count = sum(len(embedding.values) - 1 for embedding in embeddings)
    check_length(len(ids) + image_token_count, f"{name}, with its images," if embeddings else name)
    image_tokens = (
        {"type": "image", "data": image, "original_type": "image", EMBEDDINGS_KEY: embedding}
        for image, embedding in zip_longest(images, embeddings)
    )
    return [(next(image_tokens) if token == IMAGE_PAD else token, 1.0) for token in ids]  # the model has no weights


class ClipAdapter:
    """What the pack needs of a Qwen3.5 CLIP, which is ours or ComfyUI's own."""

    def __init__(self, clip: Any) -> None:
        (self.name, sections), *others = clip.tokenize("").items()
        self.is_qwen = not others and bool(sections) and (IM_START, 1.0) in sections[0]
        is_ours = isinstance(clip.tokenizer, MossTokenizer)
        self.vocabulary = clip.tokenizer.vocabulary if is_ours else load_default_vocabulary()
        self.source = clip.tokenizer.source if is_ours else None  # ComfyUI's CLIP has loaded its whole file
