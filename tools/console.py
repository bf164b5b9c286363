"""The commands' argument parsers, status messages and Markdown tables. Uses only the standard library."""

from __future__ import annotations  # run.py imports this module in whichever Python started it

import argparse
from typing import Any

PROGRAM = "python tools/run.py"


def create_command_parser(command: str, description: str | None, **options: Any) -> argparse.ArgumentParser:
    formatter_class = argparse.RawDescriptionHelpFormatter
    return argparse.ArgumentParser(
        f"{PROGRAM} {command}".strip(), description=description, formatter_class=formatter_class, **options
    )


def print_status(message: str) -> None:
    print(f"[moss-press] {message}", flush=True)


def format_row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def format_header(*titles: str, text_column_count: int = 1) -> str:
    """The columns after the first `text_column_count` hold numbers, and are aligned to the right."""
    return f"{format_row(*titles)}\n|{'---|' * text_column_count}{'--:|' * (len(titles) - text_column_count)}"


def print_row(*cells: object) -> None:
    print(format_row(*cells), flush=True)
