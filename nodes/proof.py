"""The node that proofreads an image."""

import math

import comfy.model_management
import torch
from comfy_api.latest import io, ui

from ..layout.proof.marks import mark
from ..layout.proof.proofread import proofread
from ..layout.proof.rapid import load_ocr
from ..layout.proof.report import proof_in_words, proof_report
from ..layout.repair.regions import create_mask, find_error_regions
from .images import convert_to_image, convert_to_tensor, join_summaries, serialize_reports
from .inputs import CATEGORY, create_layout_input, read_arrangement

MAX_PREVIEW_SIDE = 2048  # saving a preview at print size would take longer than the OCR


class MossPressProof(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        marked_tooltip = "The image with marks: green is correct, red wrong or missing, amber unsure, purple stray."
        return io.Schema(
            node_id="MossPressProof",
            display_name="MOSS Press Proof",
            category=CATEGORY,
            description="Reads the image with OCR, and checks every word against the layout's text.",
            inputs=[
                io.Image.Input("image", tooltip="The image to check, at any size."),
                create_layout_input(optional=False),
            ],
            outputs=[
                io.String.Output("report", tooltip="A verdict for each text item, stray text and coverage, as JSON."),
                io.Image.Output("marked", tooltip=marked_tooltip),
                io.Mask.Output("mask", tooltip="The regions that need repair."),
            ],
            hidden=[io.Hidden.dynprompt],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, image: torch.Tensor, layout: str) -> io.NodeOutput:
        arrangement, ocr = read_arrangement(layout, image, cls.hidden), load_ocr(torch.get_num_threads())
        proofs, previews = [], []
        marked_images, masks = torch.empty(*image.shape[:3], 3), torch.empty(image.shape[:3])
        for index, page in enumerate(map(convert_to_image, image)):
            comfy.model_management.throw_exception_if_processing_interrupted()
            proofs.append(proof := proofread(page, arrangement, ocr))
            marked_page = mark(page, proof)
            marked_images[index] = convert_to_tensor(marked_page)
            masks[index] = convert_to_tensor(create_mask(find_error_regions(proof), proof.size))
            previews.append(convert_to_tensor(marked_page.reduce(math.ceil(max(page.size) / MAX_PREVIEW_SIDE))))
        summary = join_summaries(list(map(proof_in_words, proofs)))
        ui_outputs = ui.PreviewImage(torch.stack(previews), cls=cls).as_dict() | {"text": [summary]}
        report = serialize_reports(list(map(proof_report, proofs)), proofs)
        return io.NodeOutput(report, marked_images, masks, ui=ui_outputs)
