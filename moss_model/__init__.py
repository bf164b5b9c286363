"""MOSS-Image in plain torch. Only the `comfyui` sub-package knows ComfyUI."""
