"""MOSS-Image inside ComfyUI."""
