"""The nodes that load models and LoRAs."""

from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io

from ..moss_model.checkpoint import SUFFIXES
from ..moss_model.comfyui.encoder import load_encoder
from ..moss_model.comfyui.loading import find_release_directories, load_release
from ..moss_model.comfyui.lora import apply_lora
from ..moss_model.comfyui.model import load_model

CATEGORY = "MOSS Press/loaders"
PRECISION_STORED, PRECISION_INT8 = "as stored", "int8"


def _create_file_input(name: str, model_type: str, tooltip: str) -> io.Combo.Input:
    files = [file for file in folder_paths.get_filename_list(model_type) if file.lower().endswith(SUFFIXES)]
    return io.Combo.Input(name, options=files, tooltip=tooltip)


def _create_precision_input() -> io.Combo.Input:
    tooltip = "int8 quantizes the model while loading. It needs half the memory, and changes the image slightly."
    return io.Combo.Input(
        "precision", options=[PRECISION_STORED, PRECISION_INT8], optional=True, advanced=True, tooltip=tooltip
    )


def _get_model_path(model_type: str, name: str) -> Path:
    return Path(folder_paths.get_full_path_or_raise(model_type, name))


class MossPressLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "A MOSS-Image directory in models/diffusers, or the built-in miniature, which draws wireframes."
        return io.Schema(
            node_id="MossPressLoader",
            display_name="MOSS Press Loader",
            category=CATEGORY,
            description="Loads the model, text encoder and VAE from one directory.",
            inputs=[
                io.Combo.Input("model", options=list(find_release_directories()), tooltip=tooltip),
                _create_precision_input(),
            ],
            outputs=[io.Model.Output(), io.Clip.Output(), io.Vae.Output()],
        )

    @classmethod
    def execute(cls, model: str, precision: str = PRECISION_STORED) -> io.NodeOutput:
        directories = find_release_directories()
        if model not in directories:  # ComfyUI validates a widget's value, but not a wired one
            raise ValueError(f"There is no '{model}' in models/diffusers. Choose from: {', '.join(directories)}.")
        return io.NodeOutput(*load_release(directories[model], precision == PRECISION_INT8))


class MossPressModelLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "A MOSS-Image file in models/diffusion_models: bf16, fp16, fp8 or int8."
        return io.Schema(
            node_id="MossPressModelLoader",
            display_name="MOSS Press Model Loader",
            category=CATEGORY,
            description="Loads the diffusion model from a single file.",
            inputs=[_create_file_input("unet_name", "diffusion_models", tooltip), _create_precision_input()],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(cls, unet_name: str, precision: str = PRECISION_STORED) -> io.NodeOutput:
        return io.NodeOutput(load_model(_get_model_path("diffusion_models", unet_name), precision == PRECISION_INT8))


class MossPressTextEncoderLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "A Qwen3.5-9B file in models/text_encoders: bf16, fp16, fp8 or int8."
        return io.Schema(
            node_id="MossPressTextEncoderLoader",
            display_name="MOSS Press Text Encoder Loader",
            category=CATEGORY,
            description="Loads the text encoder from a single file, configured as in MOSS-Image's training.",
            inputs=[_create_file_input("clip_name", "text_encoders", tooltip)],
            outputs=[io.Clip.Output()],
        )

    @classmethod
    def execute(cls, clip_name: str) -> io.NodeOutput:
        return io.NodeOutput(load_encoder(_get_model_path("text_encoders", clip_name)))


class MossPressLora(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MossPressLora",
            display_name="MOSS Press LoRA",
            category=CATEGORY,
            description="Applies a whole LoRA from any trainer, or lists the tensors that do not match the model.",
            inputs=[
                io.Model.Input("model", tooltip="A MOSS-Image model. Chain this node for several LoRAs."),
                _create_file_input("lora_name", "loras", "A LoRA, LoKr, LoHa or DoRA file in models/loras."),
                io.Float.Input(
                    "strength",
                    default=1.0,
                    min=-10.0,
                    max=10.0,
                    step=0.01,
                    tooltip="1 is the strength used in training.",
                ),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(cls, model: Any, lora_name: str, strength: float) -> io.NodeOutput:
        return io.NodeOutput(apply_lora(model, _get_model_path("loras", lora_name), strength))
