"""The node that repaints wrong or edited items in an image."""

from typing import Any

import torch
from comfy_api.latest import io

from ..layout.errors import LayoutError
from ..layout.finish.finishing import check_aspect_ratio
from ..layout.proof.rapid import MissingOcrError, load_ocr
from ..layout.repair.mending import Policy, RepairResult, mend
from ..layout.repair.regions import create_mask
from ..layout.repair.report import create_repair_report, format_repair_report
from ..layout.repair.selection import parse_item_selection
from ..layout.repair.source_image import find_origin
from ..moss_model.comfyui.sampling import SamplerConfig
from .images import convert_to_image, convert_to_tensor, get_image_size, join_summaries, serialize_reports
from .inputs import (
    CATEGORY,
    FALLBACK_NONE,
    create_attempts_input,
    create_fallback_inputs,
    create_layout_input,
    create_negative_input,
    create_repair_policy,
    create_sampler_inputs,
    create_seed_input,
    create_text_input,
    read_arrangement,
)
from .painter import ModelPainter
from .provenance import find_source_images

NEW_SUMMARY_NOTE = "The page's description or background was edited. A repair cannot change those: sample a new image."
NO_CHANGES_ERROR = "No item differs from the layout in the PNG. Edit an item, or install OCR to find wrong text."
NO_ATTEMPTS_ERROR = (
    "attempts is 0, so the old version of an edited exact item cannot be erased. Set attempts to 1 or more."
)


class MossPressRepair(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        items_tooltip = (
            "The items to repaint: numbers, ids or words, such as 2, 5-7, red ball. "
            "Empty means the items edited since a loaded PNG was saved, or else the text that the proof finds wrong."
        )
        seed_tooltip = "Determines the noise. Each further attempt uses the next seed."
        return io.Schema(
            node_id="MossPressRepair",
            display_name="MOSS Press Repair",
            category=CATEGORY,
            description="Repaints wrong text, edited items or the items that you name. No other pixel changes.",
            inputs=[
                io.Model.Input("model", tooltip="A MOSS-Image model."),
                io.Clip.Input("clip", tooltip="The model's text encoder."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Image.Input("image", optional=True, tooltip="The image to repair. If it is absent, one is sampled."),
                create_layout_input(),  # optional, since ComfyUI would list a required input before `image`
                create_text_input("items", items_tooltip, optional=True),
                create_seed_input(seed_tooltip, control_after_generate=True, optional=True),
                create_attempts_input(
                    "The maximum number of times that a wrong item is repainted. 0 repaints nothing."
                ),
                *create_fallback_inputs(),
                *create_sampler_inputs(optional=True),
                create_negative_input(),
            ],
            outputs=[
                io.Image.Output(tooltip="The repaired image, at the input's size."),
                io.String.Output("report", tooltip="The proof of the result and what was repainted, as JSON."),
                io.Mask.Output("mask", tooltip="The only pixels that may have changed."),
            ],
            hidden=[io.Hidden.prompt, io.Hidden.dynprompt, io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        clip: Any,
        vae: Any,
        image: torch.Tensor | None = None,
        layout: str = "",
        items: str = "",
        seed: int = 0,
        attempts: int = Policy.attempts,
        if_still_wrong: str = FALLBACK_NONE,
        font: str = "",
        negative: str = "",
        **sampler_inputs: Any,
    ) -> io.NodeOutput:
        arrangement = read_arrangement(layout, image, cls.hidden)
        changes = None
        if image is not None:
            check_aspect_ratio(get_image_size(image), arrangement.document.size)
            sources = find_source_images(cls.hidden.prompt, cls.hidden.unique_id)
            origin = find_origin(sources, convert_to_image(image[0]))
            changes = origin.compute_changes(arrangement) if origin else None
        if changes and not attempts and any(changes.before.items[index].exact for index in changes.removed):
            raise LayoutError(NO_ATTEMPTS_ERROR)
        selected_indices = parse_item_selection(items, arrangement)
        policy = create_repair_policy(attempts, seed, if_still_wrong, font)
        notes = [NEW_SUMMARY_NOTE] if changes is not None and changes.has_new_summary else []
        try:
            ocr = load_ocr(torch.get_num_threads())
        except MissingOcrError as error:
            if not selected_indices and not changes:
                raise error if changes is None else MissingOcrError(f"{NO_CHANGES_ERROR}\n{error}") from None
            ocr, notes = None, [*notes, f"The result was not checked. {error}"]

        painter = ModelPainter(model, clip, vae, SamplerConfig(**sampler_inputs), negative)
        if image is None:
            image = convert_to_tensor(painter.generate_image(arrangement, seed))[None]
        pages = map(convert_to_image, image)
        results = [mend(page, arrangement, painter, ocr, policy, selected_indices, changes) for page in pages]
        for result in results:
            result.notes += notes
        repaired_images, masks = _composite_results(image, results)
        reports = [create_repair_report(result, arrangement) for result in results]
        report = serialize_reports(reports, [result.proof for result in results])
        summary = join_summaries([format_repair_report(result, arrangement) for result in results])
        return io.NodeOutput(repaired_images, report, masks, ui={"text": [summary]})


def _composite_results(images: torch.Tensor, results: list[RepairResult]) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the repaired images and their masks. Outside a mask, `images` keeps its values, not rounded to 8 bits.

    Inside it the pixels are opaque: the old alpha has the shape of the old content, and would hide the new text.
    """
    masks = torch.stack(
        [convert_to_tensor(create_mask(result.accepted_regions, result.proof.size)) for result in results]
    )
    colors = torch.stack([convert_to_tensor(result.picture) for result in results]).to(images)
    opaque = torch.cat([colors, torch.ones_like(images[..., 3:])], -1)
    return torch.where(masks[..., None].to(images.device) > 0, opaque, images), masks
