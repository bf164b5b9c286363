"""Telling the user something that is not an error."""

import logging

from comfy_execution.utils import get_executing_context


def notify_user(message: str) -> None:
    """In the log, and on the node that is running."""
    logging.warning("MOSS Press: %s", message)
    if running := get_executing_context():
        from server import PromptServer  # there is none when ComfyUI is used as a library

        PromptServer.instance.send_progress_text(message, running.node_id)
