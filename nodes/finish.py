"""The node that draws the exact items and saves the image for print."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import folder_paths
import torch
from comfy_api.latest import io, ui
from PIL import Image

from ..layout.arrange.arrangement import Arrangement
from ..layout.errors import LayoutError
from ..layout.finish.finishing import DEFAULT_DPI, check_aspect_ratio, finish, save_png
from ..layout.geometry import Size
from ..layout.repair.source_image import SourceImage, find_origin, find_present_items, restore_alpha
from .images import convert_to_image_with_alpha, convert_to_tensor
from .input_files import find_input_file, hash_input_directory
from .inputs import CATEGORY, MAX_DPI, create_layout_input, create_metadata_input, read_arrangement
from .provenance import METADATA_LAYOUT, ListOrder, find_source_images, get_extra_chunks, get_list_order

DEFAULT_PREFIX = "moss_press"
_DATE_PATTERN = re.compile(r"%date:([^%]*)%")
_DATE_FIELD = re.compile(r"yyyy|yy|MM?|dd?|hh?|mm?|ss?")


class FinishedImage(NamedTuple):
    image: Image.Image
    source_dpi: int | None


class MossPressFinish(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MossPressFinish",
            display_name="MOSS Press Finish",
            category=CATEGORY,
            description="Adds logos, QR codes and text in real fonts, and saves a PNG of the layout's size with a DPI.",
            inputs=[
                io.Image.Input("image", tooltip="The image, at any size that has the layout's aspect ratio."),
                create_layout_input(optional=False),
                io.String.Input(
                    "filename_prefix",
                    default=DEFAULT_PREFIX,
                    tooltip="A name in the output directory, as in Save Image.",
                ),
                io.Int.Input(
                    "dpi",
                    default=0,
                    min=0,
                    max=MAX_DPI,
                    tooltip="Sets the printed size; the pixels stay the same. 0 keeps the DPI of a loaded image, and "
                    f"is otherwise {DEFAULT_DPI}.",
                ),
                create_metadata_input(),
            ],
            outputs=[io.Image.Output(tooltip="The finished image.", is_output_list=True)],
            hidden=[io.Hidden.prompt, io.Hidden.dynprompt, io.Hidden.extra_pnginfo, io.Hidden.unique_id],
            is_input_list=True,  # to pair each image with its own layout before any is saved
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> Any:
        return hash_input_directory()

    @classmethod
    def execute(
        cls,
        image: list[torch.Tensor],
        layout: list[str],
        filename_prefix: list[str],
        dpi: list[int],
        metadata: Sequence[str] = (METADATA_LAYOUT,),
    ) -> io.NodeOutput:
        if len(set(layout)) > 1:
            image = _align_batches(image, len(layout), get_list_order(cls.hidden.prompt, cls.hidden.unique_id))
        sources = find_source_images(cls.hidden.prompt, cls.hidden.unique_id)
        outputs, saved_files = [], []
        for index in range(max(len(image), len(layout), len(filename_prefix), len(dpi), len(metadata))):
            batch = _get_list_entry(image, index)
            arrangement = read_arrangement(_get_list_entry(layout, index), batch, cls.hidden)
            results = [_finish_image(pixels, arrangement, sources) for pixels in batch]
            prefix = _expand_dates(_get_list_entry(filename_prefix, index))
            chunks = get_extra_chunks(_get_list_entry(metadata, index), cls.hidden)
            document = None if chunks is None else arrangement.document
            for batch_index, result in enumerate(results):
                path, subdirectory = _choose_output_path(prefix, batch_index, result.image.size)
                page_dpi = _get_list_entry(dpi, index) or min(result.source_dpi or DEFAULT_DPI, MAX_DPI)
                save_png(result.image, path, page_dpi, document, chunks or {})
                saved_files.append(ui.SavedResult(path.name, subdirectory, io.FolderType.output))
            # Many nodes reject four channels, so only an RGBA input gives an RGBA output.
            mode = "RGBA" if batch.shape[-1] == 4 else "RGB"
            outputs.append(torch.stack([convert_to_tensor(result.image.convert(mode)) for result in results]))
        return io.NodeOutput(outputs, ui=ui.SavedImages(saved_files))


def _get_list_entry[T](values: Sequence[T], index: int) -> T:
    """ComfyUI repeats the last entry of a list that is shorter than the node's other inputs."""
    return values[min(index, len(values) - 1)]


def _align_batches(batches: list[torch.Tensor], layout_count: int, order: ListOrder) -> list[torch.Tensor]:
    """Return the images with each batch at the list index of its layout."""
    if order is ListOrder.SAME_INDEX:
        return batches
    images = [pixels for batch in batches for pixels in batch]
    batch_size, remainder = divmod(len(images), layout_count)
    if order is ListOrder.UNKNOWN or remainder:
        raise LayoutError(
            f"The images of {layout_count} layouts were joined or reordered, so their layouts are unknown. "
            "Put MOSS Press Finish before the node that joins or reorders them."
        )
    return [torch.stack(images[start : start + batch_size]) for start in range(0, len(images), batch_size)]


def _finish_image(pixels: torch.Tensor, arrangement: Arrangement, sources: list[SourceImage]) -> FinishedImage:
    image = convert_to_image_with_alpha(pixels)
    check_aspect_ratio(Size(*image.size), arrangement.document.size)
    present_indices = find_present_items(sources, image, arrangement)
    origin = find_origin(sources, image)
    if origin and origin.content:
        image = restore_alpha(image, origin.content.image, origin.is_repaired)
    # Repair may have repainted so much that the image no longer resembles its file.
    dpi_source = origin or next((source for source in sources if source.is_repaired), None)
    dpi = dpi_source.content.dpi if dpi_source and dpi_source.content else None
    return FinishedImage(finish(image, arrangement, find_input_file, present_indices), dpi)


def _expand_dates(prefix: str) -> str:
    """Replace `%date:yyyy-MM-dd%` as ComfyUI's front end does, which a workflow queued through the API bypasses."""
    now = time.localtime()
    values = {"y": now.tm_year, "M": now.tm_mon, "d": now.tm_mday, "h": now.tm_hour, "m": now.tm_min, "s": now.tm_sec}

    def format_field(field: re.Match[str]) -> str:
        value = now.tm_year % 100 if field[0] == "yy" else values[field[0][0]]
        return str(value).zfill(len(field[0]))

    return _DATE_PATTERN.sub(lambda pattern: _DATE_FIELD.sub(format_field, pattern[1]), prefix)


def _choose_output_path(prefix: str, batch_index: int, size: tuple[int, int]) -> tuple[Path, str]:
    """Return an unused path, and its parent relative to the output directory."""
    prefix = prefix.strip().replace("%batch_num%", str(batch_index))
    if os.path.normpath(prefix) == os.curdir:  # the file name would start with a dot, which hides it
        prefix = DEFAULT_PREFIX
    directory, stem, counter, subdirectory, _ = folder_paths.get_save_image_path(
        prefix, folder_paths.get_output_directory(), *size
    )
    return Path(directory, f"{stem}_{counter:05}_.png"), subdirectory
