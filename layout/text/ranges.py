"""Parses a range of row or item numbers."""

import re

_RANGE = re.compile(r"(\d{1,9})?(?:\s*([-–])\s*(\d{1,9})?)?")


def parse_range(text: str, max_digit_count: int = 9) -> tuple[int | None, int | None] | None:
    """Return the inclusive bounds of "7", "2-101", "200-" or "-9", with None for an open end; otherwise None."""
    match = _RANGE.fullmatch(text)
    if not text or not match:
        return None
    first, dash, last = match.groups("")
    if max(len(first), len(last)) > max_digit_count:
        return None
    last = last if dash else first
    return int(first) if first else None, int(last) if last else None
