"""The nodes that create conditioning from prompts, and add reference images or control maps to it."""

from functools import cache
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..layout.arrange.arrangement import Arrangement
from ..layout.geometry import Size
from ..layout.preview import draw_color_map
from ..layout.repair.selection import parse_item_selection
from ..moss_model.comfyui.conditioning import CANVAS_KEY, add_control, encode_prompt
from ..moss_model.comfyui.model import check_latent
from ..moss_model.comfyui.references import add_reference, add_sampling_hook
from ..moss_model.comfyui.vision import downscale_image
from ..moss_model.references import METHODS
from .images import compute_aligned_size, convert_to_tensor, downsample_mask, resize_images
from .inputs import ADVANCED, CATEGORY, create_fraction_input, create_layout_input, create_text_input, read_arrangement
from .provenance import find_canvas_size

METHOD_AUTO = "auto"


def _create_conditioning_inputs() -> list[io.Input]:
    return [
        io.Conditioning.Input("positive", tooltip="From MOSS Press Encode, Reference or Control."),
        io.Conditioning.Input("negative", tooltip="From the same node as positive."),
        io.Vae.Input("vae", tooltip="The model's VAE."),
    ]


def _create_conditioning_outputs() -> list[io.Output]:
    return [io.Conditioning.Output("positive"), io.Conditioning.Output("negative")]


class MossPressEncode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        prompt_tooltip = "A description, or the prompt from MOSS Press Layout. At most 4096 tokens."
        negative_tooltip = "What the image should not show. The reference implementation leaves it empty."
        return io.Schema(
            node_id="MossPressEncode",
            display_name="MOSS Press Encode",
            category=CATEGORY,
            description="Encodes a prompt exactly as the model was trained. Its text is never altered or truncated.",
            inputs=[
                io.Clip.Input("clip", tooltip="The Qwen3.5 text encoder."),
                create_text_input("prompt", prompt_tooltip, multiline=True),
                create_text_input("negative", negative_tooltip, multiline=True),
            ],
            outputs=_create_conditioning_outputs(),
            hidden=[io.Hidden.dynprompt],
        )

    @classmethod
    def execute(cls, clip: Any, prompt: str, negative: str) -> io.NodeOutput:
        return io.NodeOutput(
            encode_prompt(clip, prompt, "prompt", find_canvas_size(cls.hidden, "prompt", prompt)),
            encode_prompt(clip, negative, "negative", find_canvas_size(cls.hidden, "negative", negative)),
        )


class MossPressReference(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MossPressReference",
            display_name="MOSS Press Reference",
            category=CATEGORY,
            description="Gives the model an image to edit or use as a reference. Chain this node for several images. "
            "Needs an edit LoRA.",
            inputs=[
                *_create_conditioning_inputs(),
                io.Image.Input("image", optional=True, tooltip="The reference image."),
                io.Combo.Input(
                    "method",
                    options=[METHOD_AUTO, *METHODS],
                    optional=True,
                    tooltip="How the edit LoRA was trained to receive reference images. auto reads it from the LoRA.",
                ),
                io.Latent.Input(
                    "latent", optional=True, tooltip="Instead of image: a sampler's result, to edit again without loss."
                ),
                io.Mask.Input("mask", optional=True, tooltip="Only the masked area may change."),
                create_layout_input("The image's layout. It is needed only if items is set."),
                io.String.Input(
                    "items",
                    default="",
                    optional=True,
                    tooltip="Only these items may change. Give their numbers, ids or words from their text.",
                ),
                io.Float.Input(
                    "megapixels",
                    default=1.0,
                    min=0.05,
                    max=4,
                    step=0.05,
                    tooltip="A larger image is reduced to this size.",
                    **ADVANCED,
                ),
                io.Int.Input(
                    "vision_size",
                    default=384,
                    min=256,
                    max=1024,
                    step=32,
                    tooltip="For the text encoder, the image is reduced to the area of a square with this side. "
                    "Some LoRAs need 512.",
                    **ADVANCED,
                ),
            ],
            outputs=[
                *_create_conditioning_outputs(),
                io.Latent.Output(tooltip="For the sampler: the reference image, with the mask if there is one."),
            ],
            hidden=[io.Hidden.dynprompt],
        )

    @classmethod
    def execute(
        cls,
        positive: Any,
        negative: Any,
        vae: Any,
        image: Tensor | None = None,
        method: str = METHOD_AUTO,
        latent: dict[str, Any] | None = None,
        mask: Tensor | None = None,
        layout: str | None = None,
        items: str = "",
        megapixels: float = 1.0,
        vision_size: int = 384,
    ) -> io.NodeOutput:
        if image is not None and latent is None:
            resized_image = resize_images(image, compute_aligned_size(image, megapixels * 1024**2))
            samples = vae.encode(resized_image)
        elif latent is not None and image is None:
            samples, resized_image = latent["samples"], None
            check_latent(samples, None)
        else:
            raise ValueError("Wire either image or latent. For two reference images, chain two of these nodes.")

        @cache
        def get_encoder_image() -> Tensor:
            return downscale_image(vae.decode(samples[:1]) if resized_image is None else resized_image, vision_size)

        masks = [] if mask is None else [downsample_mask(mask, samples)]
        if items.strip():
            if layout is None:
                raise ValueError("items is set, but layout is not wired. Wire the image's layout, or clear items.")
            masks.append(downsample_mask(_draw_item_mask(read_arrangement(layout, image, cls.hidden), items), samples))
        output_latent = {"samples": samples}
        if masks:
            output_latent["noise_mask"] = torch.maximum(masks[0], masks[-1])
            if not output_latent["noise_mask"].any():
                raise ValueError("The mask is empty, so nothing could change. Paint the mask, or disconnect it.")
        reference = samples, get_encoder_image, None if method == METHOD_AUTO else method
        return io.NodeOutput(add_reference(positive, *reference), add_reference(negative, *reference), output_latent)


def _draw_item_mask(arrangement: Arrangement, selection: str) -> Tensor:
    mask = torch.zeros(arrangement.document.height, arrangement.document.width)
    for index in parse_item_selection(selection, arrangement):
        left, top, right, bottom = (max(round(edge), 0) for edge in arrangement.items[index].box)
        mask[top:bottom, left:right] = 1
    return mask


class MossPressControl(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MossPressControl",
            display_name="MOSS Press Control",
            category=CATEGORY,
            description="Controls the image with a colour map, a depth map or a layout. Needs the control LoRA.",
            inputs=[
                *_create_conditioning_inputs(),
                io.Image.Input(
                    "color_map", optional=True, tooltip="One flat colour for each region. Black is not controlled."
                ),
                io.Image.Input("depth_map", optional=True, tooltip="White is near, and black is far."),
                create_layout_input("Draws the colour map from this layout's objects."),
                io.Float.Input(
                    "strength", default=1.0, min=0, max=10, step=0.05, tooltip="1 is the strength used in training."
                ),
                create_fraction_input("start_percent", 0.0, "The fraction of sampling at which control starts."),
                create_fraction_input(
                    "end_percent",
                    1.0,
                    "The fraction of sampling at which control ends. About 0.6 controls the composition only.",
                ),
            ],
            outputs=[
                *_create_conditioning_outputs(),
                io.Image.Output("color_map", tooltip="The colour map that the model receives."),
            ],
            hidden=[io.Hidden.dynprompt],
        )

    @classmethod
    def execute(
        cls,
        positive: Any,
        negative: Any,
        vae: Any,
        strength: float,
        color_map: Tensor | None = None,
        depth_map: Tensor | None = None,
        layout: str | None = None,
        start_percent: float = 0,
        end_percent: float = 1,
    ) -> io.NodeOutput:
        if layout is not None:
            if color_map is not None:
                raise ValueError("Both color_map and layout are wired, and each gives a colour map. Keep one.")
            color_map = convert_to_tensor(draw_color_map(read_arrangement(layout, None, cls.hidden)))[None]
        first_map = color_map if color_map is not None else depth_map
        if first_map is None:
            raise ValueError("There is nothing to control the image with. Wire color_map, depth_map or layout.")
        if start_percent >= end_percent:
            raise ValueError(f"start_percent ({start_percent}) must be less than end_percent ({end_percent}).")
        size = Size(*(positive[0][1].get(CANVAS_KEY) or compute_aligned_size(first_map)))
        # Interpolating between two regions' colours would create a third colour.
        colors = None if color_map is None else resize_images(color_map, size, "nearest-exact")
        depths = None if depth_map is None else resize_images(depth_map, size, "bilinear")
        latents = [None if pixels is None else vae.encode(pixels) for pixels in (colors, depths)]
        control = latents, strength, start_percent, end_percent
        outputs = (add_sampling_hook(add_control(conditioning, *control)) for conditioning in (positive, negative))
        return io.NodeOutput(*outputs, torch.zeros(1, size.height, size.width, 3) if colors is None else colors)
