class LayoutError(ValueError):
    """An invalid layout or input. The message is shown to the designer, and gives the cause and the remedy."""


class MissingSizeError(LayoutError):
    """The layout does not contain its canvas size, and the caller's `width` and `height` are absent or do not fit."""


class TableError(LayoutError):
    """A table file, or a cell in it, cannot be read or does not match the layout's placeholders."""


class FontError(LayoutError):
    """A font file cannot be read, or no available font can render the text."""


class OutputFileError(LayoutError):
    """An output file has an invalid name, cannot be written, or would replace a file that must be kept."""


def truncate_text(text: str, max_length: int = 28) -> str:
    """Return `text` on one line of at most `max_length` characters, for quoting in a message."""
    line = " ".join(text[: max_length * 4].split())
    return line if len(line) <= max_length else line[: max_length - 1].rstrip() + "…"
