"""Prompt normalization, Qwen3.5's vocabulary and the chat template that MOSS-Image was trained with."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

TEXT_TOKEN_COUNT = 248044  # the control tokens follow
IM_START, IM_END, THINK = 248045, 248046, 248068
VISION_START, VISION_END, IMAGE_PAD = 248053, 248054, 248056


TOKEN_LIMIT = 4096
CHARACTER_LIMIT = 1_000_000  # far past the token limit; spares tokenizing a pasted file

_STRING_OR_SPACE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|\s+')


class Vocabulary:
    """Knows no control tokens by name, so text that spells `<|im_end|>` is read as those letters."""

    def __init__(self, directory: Path) -> None:
        try:
            self.tokenizer = (
                _read_tokenizer_json(directory)
                if (directory / "tokenizer.json").exists()
                else _read_tokenizer_parts(directory)
            )
        except Exception as error:  # tokenizers raises plain Exceptions
            raise ValueError(f"The tokenizer in {directory} cannot be read ({error}). Download it again.") from error
        if self.tokenizer.id_to_token(TEXT_TOKEN_COUNT - 1) is None:
            raise ValueError(f"The tokenizer in {directory} does not have Qwen3.5's vocabulary. Download it again.")

    def encode(self, text: str) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            excerpt = ascii(text[max(error.start - 20, 0) : error.end])
            raise ValueError(f"The prompt holds half of an emoji or other character at {excerpt}. Retype it.") from None
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(self.encode(text)) for text in texts]

    def encode_chat(self, text: str, image_count: int = 0) -> list[int]:
        """One user turn, then the assistant's with its think block left open. IMAGE_PAD stands for an image."""
        newline = self.encode("\n")
        user, opening = [IM_START], "user\n"
        for number in range(1, image_count + 1):
            user += [*self.encode(f"{opening}Picture {number}: "), VISION_START, IMAGE_PAD, VISION_END]
            opening = ""
        user += [*self.encode(opening + text), IM_END, *newline]
        return [*user, IM_START, *self.encode("assistant\n"), THINK, *newline]


def _read_tokenizer_json(directory: Path) -> Tokenizer:
    stored = json.loads((directory / "tokenizer.json").read_bytes())
    return Tokenizer.from_str(json.dumps(stored | {"added_tokens": [], "padding": None, "truncation": None}))


def _read_tokenizer_parts(directory: Path) -> Tokenizer:
    words = Regex(json.loads((directory / "tokenizer_config.json").read_bytes())["pretokenize_regex"])
    tokenizer = Tokenizer(models.BPE.from_file(str(directory / "vocab.json"), str(directory / "merges.txt")))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(words, "isolated"), pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def normalize_prompt(prompt: str) -> str:
    """Prose is trimmed. A JSON object is put on one line, with its numbers, order and text unchanged."""
    if len(prompt) > CHARACTER_LIMIT:
        raise ValueError(
            f"The prompt has {len(prompt):,} characters; MOSS-Image reads {TOKEN_LIMIT} tokens. Shorten it."
        )
    text = prompt.removeprefix("\ufeff").strip()
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if not isinstance(parsed, dict):
        return text
    if {"width", "height"} <= parsed.keys() or parsed.get("bbox_coord_space") not in (None, "abs_centralized"):
        raise ValueError(
            "This is an editable layout, whose boxes MOSS-Image would misplace: it measures them from the centre. "
            "Pass it through MossPressLayout and use that node's `prompt` output."
        )
    return _STRING_OR_SPACE.sub(_compact_json_token, text)


def _compact_json_token(match: re.Match[str]) -> str:
    return "" if match[0].isspace() else json.dumps(json.loads(match[0]), ensure_ascii=False)
