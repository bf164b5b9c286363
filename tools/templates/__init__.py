"""Builds the workflow templates through ComfyUI's own front end: `python tools/run.py templates`."""
