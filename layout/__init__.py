"""Layout documents and their processing. This package does not import torch, ComfyUI or the model."""
