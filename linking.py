"""Links this copy of the pack into a `custom_nodes` directory, which is where ComfyUI loads nodes from."""

import os
import stat
import sys
from pathlib import Path

PACKAGE = "comfyui_moss_press"
PACKAGE_DIRECTORY = Path(__file__).resolve().parent


class LinkError(RuntimeError):
    """The link cannot be created. The message gives the cause and the remedy."""


def link_into(directory: Path) -> Path:
    """Return the link in `directory`. Another installation's link is replaced, but never a file or a directory."""
    link = directory / PACKAGE
    if link.exists() and link.samefile(PACKAGE_DIRECTORY):
        return link
    if os.path.lexists(link) and not _is_link(link):
        raise LinkError(f"{link} exists and is not a link, so it was left alone. Move it away and run this again.")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        if sys.platform == "win32":  # symbolic links need administrator rights there; junctions do not
            from _winapi import CreateJunction

            CreateJunction(str(PACKAGE_DIRECTORY), str(link))
        else:
            link.symlink_to(PACKAGE_DIRECTORY, target_is_directory=True)
    except OSError as error:
        message = f"{link} could not be created: {error.strerror}. Copy {PACKAGE_DIRECTORY} there instead."
        raise LinkError(message) from error
    return link


def find_installed_copies(directory: Path) -> list[Path]:
    """Return every copy of the pack that ComfyUI would load from `directory`, under any name."""
    copies = (help_page.parents[2] for help_page in directory.glob("*/web/docs/MossPressLayout.md"))
    return sorted(copy for copy in copies if not copy.name.endswith(".disabled"))


def _is_link(path: Path) -> bool:
    if sys.platform == "win32" and path.lstat().st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return True
    return stat.S_ISLNK(path.lstat().st_mode)
