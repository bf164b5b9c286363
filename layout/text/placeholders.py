"""Masks a batch's `{{column}}` placeholders, so that parsing the surrounding text cannot split them."""

import re

PLACEHOLDER = re.compile(r"\{\{([^{}]+)\}\}")
# Egyptian hieroglyphs: they match as letters, but belong to no script that another pattern refers to.
_FIRST_CODE_POINT, _LAST_CODE_POINT = 0x13000, 0x1342E
MASK_CHARACTER = re.compile(f"[{chr(_FIRST_CODE_POINT)}-{chr(_LAST_CODE_POINT)}]")


class PlaceholderMask:
    """`masked_text` is `text` with each placeholder replaced by one letter, which `unmask_text` converts back."""

    def __init__(self, text: str) -> None:
        placeholders = dict.fromkeys(match[0] for match in PLACEHOLDER.finditer(text))
        used_letters = set(MASK_CHARACTER.findall(text))
        unused_letters = (
            letter for letter in map(chr, range(_FIRST_CODE_POINT, _LAST_CODE_POINT + 1)) if letter not in used_letters
        )
        masks = dict(zip(placeholders, unused_letters, strict=False))
        self.masked_text = PLACEHOLDER.sub(lambda match: masks.get(match[0], match[0]), text)
        self._placeholders = {ord(letter): placeholder for placeholder, letter in masks.items()}

    def unmask_text(self, text: str) -> str:
        return text.translate(self._placeholders)
