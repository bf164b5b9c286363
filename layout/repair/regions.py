"""Computes the pixels to repaint for a text, an object, stray text or an edited layout, and what they should show."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image
from rapidfuzz.distance import Levenshtein

from ..arrange.arrangement import Arrangement, PositionedItem
from ..geometry import Box, Size, compute_bounding_box
from ..proof.expected import compute_image_box, normalize_text
from ..proof.matching import count_characters, join_folded_text
from ..proof.proofread import create_unverified_proof
from ..proof.verdicts import ItemResult, Proof
from .changes import MIN_OBJECT_OVERLAP, LayoutChanges

TEXT_MARGIN = 0.3  # line heights around text, for shadows and different letterforms
OBJECT_MARGIN = 0.025  # of the image's short side, since the model draws slightly outside a box
FEATHER_WIDTH = 4  # pixels inside a region's edge, over which the new pixels fade in
MAX_LINE_LENGTH_CHANGE = 0.25  # as a ratio; beyond it, the text must be wrapped again


@dataclass(frozen=True, eq=False)
class RepairRegion:
    """The pixels that one repair may change. Boxes are in the image's pixels."""

    index: int | None  # of the item; None for stray text and for the region of an `EditPlan`
    areas: tuple[Box, ...]
    excluded_boxes: tuple[Box, ...] = ()  # other text that intersects `areas`
    prompt_items: tuple[PositionedItem, ...] = ()  # these replace the item in a patch's prompt

    @property
    def box(self) -> Box:
        return compute_bounding_box(self.areas)

    @property
    def has_object(self) -> bool:
        return any(item.label != "text" for item in self.prompt_items)

    def intersects(self, box: Box) -> bool:
        return any(area.intersects(box) for area in self.areas)

    def exclude_boxes(self, boxes: Iterable[Box]) -> "RepairRegion":
        """Return the region without `boxes`. A box that covers most of an area is not excluded."""
        overlapping_boxes = [
            box
            for box in boxes
            if any(box.intersects(area) and area.compute_overlap_ratio(box) < 0.7 for area in self.areas)
        ]
        return replace(self, excluded_boxes=(*self.excluded_boxes, *overlapping_boxes))

    def compute_mask(self, window: Box) -> np.ndarray:
        return rasterize_boxes(self.areas, window) & ~rasterize_boxes(self.excluded_boxes, window)


class EditPlan(NamedTuple):
    """What to repaint so that an image matches its edited layout."""

    region: RepairRegion  # a single one, since an item's old box and another's new box would otherwise leave a seam
    item_areas: dict[int, list[Box]]  # by the index of each item that is painted in its box
    vacated_areas: list[Box]  # old boxes outside `item_areas`
    proof: Proof  # of the unedited image, but with the items of `item_areas` assumed to be in their boxes


def rasterize_boxes(boxes: Iterable[Box], window: Box) -> np.ndarray:
    """Return a (height, width) mask of `window`, which has integer edges, that is True inside `boxes`."""
    mask = np.zeros((int(window.height), int(window.width)), bool)
    for box in filter(window.intersects, boxes):
        left, top, right, bottom = box.intersect(window).translate(-window.left, -window.top).to_pixel_bounds()
        mask[top:bottom, left:right] = True
    return mask


def create_mask(regions: Sequence[RepairRegion], size: Size) -> Image.Image:
    """Return a grayscale image of `size` that is white inside `regions`."""
    mask = Image.new("L", size)
    for region in regions:
        if region.box.area:
            mask.paste(255, region.box.to_pixel_bounds(), Image.fromarray(region.compute_mask(region.box)))
    return mask


def find_error_regions(proof: Proof) -> list[RepairRegion]:
    return [create_text_region(proof, item) for item in proof.items if item.needs_repair] + create_stray_regions(proof)


def create_stray_regions(proof: Proof) -> list[RepairRegion]:
    lines = [stray.line for stray in proof.strays if stray.is_sure]
    return [_create_region(proof, None, [line.box.inset(-TEXT_MARGIN * line.thickness)], ()) for line in lines]


def create_object_region(proof: Proof, arrangement: Arrangement, index: int) -> RepairRegion:
    box = compute_image_box(arrangement, index, proof.size)
    # Text on the object is repainted with it, or its background would keep the old color.
    texts = [item for item in proof.items if item.box.compute_overlap_ratio(box) > MIN_OBJECT_OVERLAP]
    areas = [area.inset(-OBJECT_MARGIN * min(proof.size)) for area in (box, *(item.box for item in texts))]
    text_indices = [item.expected.index for item in texts]
    return _create_region(proof, index, areas, [replace(arrangement.items[index], box=box)], text_indices)


def create_text_region(
    proof: Proof, item: ItemResult, is_whole_text: bool = False, is_forced: bool = False
) -> RepairRegion:
    """Return the region of `item` at its actual position, since its neighbors have the same offset.

    It covers only the wrong lines unless `is_whole_text`. With `is_forced`, distant text returns to its layout box.
    """
    expected, actual_box = item.expected, item.actual_box
    if not is_whole_text and expected.positioned_item.label == "text" and (region := _create_line_region(proof, item)):
        return region
    margin = TEXT_MARGIN * min([expected.line_height, *(line.thickness for line in item.block)])
    is_distant = is_forced and actual_box and not any(map(actual_box.intersects, (expected.box, item.predicted_box)))
    if not actual_box or item.is_misplaced or is_distant:
        box = expected.box if is_distant else item.predicted_box
        areas = [box, actual_box] if actual_box else [box]
    else:
        if item.matched_character_count > 0.8 * len(expected.text):
            box = _extend_box(actual_box, len(expected.text) / count_characters(item.block), item)
        elif actual_box.compute_overlap_ratio(expected.box) > 0.9:
            box = expected.box
        else:
            box = expected.box.translate(*expected.compute_offset(actual_box))
        areas = [compute_bounding_box([box, actual_box])]
    text_item = replace(expected.positioned_item, box=_clamp_box(box, proof.size))
    prompt_items = [text_item]
    if text_item.label != "text":  # text on an object, which keeps its box
        object_item = replace(text_item, text=None, box=expected.box)
        prompt_items = [object_item, replace(text_item, label="text", caption="The lettering on it.")]
    areas = [area.inset(-margin) for area in (text_item.box, *areas)]
    return _create_region(proof, expected.index, areas, prompt_items)


def _create_line_region(proof: Proof, item: ItemResult) -> RepairRegion | None:
    """Return a region of only the wrong lines, which is less likely to get a new misprint than a whole paragraph."""
    wrong_indices = {difference.line_index for difference in item.differences}
    if item.verdict != "wrong" or not 0 < len(wrong_indices) < len(item.block):
        return None
    if not (line_texts := _split_expected_text(item)):
        return None
    prompt_items, areas, excluded_boxes = [], [], []
    for line_index, (line, text) in enumerate(zip(item.block, line_texts, strict=True)):
        box, length_ratio = line.box, len(normalize_text(text)) / len(line.text)
        if abs(length_ratio - 1) > MAX_LINE_LENGTH_CHANGE:
            return None
        if line_index in wrong_indices:
            box = _clamp_box(_extend_box(box, length_ratio, item), proof.size)
            areas.append(compute_bounding_box([box, line.box]).inset(-TEXT_MARGIN * line.thickness))
        else:
            excluded_boxes.append(line.tight_box)
        prompt_items.append(replace(item.expected.positioned_item, text=text, box=box))
    region = _create_region(proof, item.expected.index, areas, prompt_items)
    return replace(region, excluded_boxes=(*region.excluded_boxes, *excluded_boxes))


def _split_expected_text(item: ItemResult) -> list[str] | None:
    """Return the expected text of each line in `item.block`, or None if the line breaks cannot be kept."""
    text = unicodedata.normalize("NFC", item.expected.positioned_item.text or "")
    source_indices = [index for index, character in enumerate(text) for _ in normalize_text(character)]
    if len(source_indices) != len(item.expected.text):
        return None
    expected_indices: list[int] = []  # for each actual character, its index in the normalized text
    opcodes = Levenshtein.opcodes(item.expected.folded_text, join_folded_text(item.block)).as_list()
    for tag, start, _, actual_start, actual_end in opcodes:
        expected_indices += [start + step * (tag != "insert") for step in range(actual_end - actual_start)]
    line_starts = [expected_indices[index] for index in accumulate(len(line.text) for line in item.block[:-1])]
    if any(start >= len(source_indices) for start in line_starts):
        return None
    breaks = [source_indices[start] for start in line_starts]
    if any(text[index - 1 : index + 1].isascii() and text[index - 1 : index + 1].isalnum() for index in breaks):
        return None  # a line would end inside a word
    return [" ".join(text[start:end].split()) for start, end in pairwise([0, *breaks, len(text)])]


def _extend_box(box: Box, length_ratio: float, item: ItemResult) -> Box:
    """Lengthen `box` by `length_ratio` in the direction of the item's text. It is never shortened."""
    length_ratio, (x, y) = max(length_ratio, 1), item.block[0].direction
    if abs(y) > abs(x):
        return box.align_inner_box(box.width, box.height * length_ratio, 0.5, 0)
    return box.align_inner_box(box.width * length_ratio, box.height, item.expected.alignment_ratio)


def _clamp_box(box: Box, size: Size) -> Box:
    """Translate `box` into an image of `size`, and clip what still does not fit."""
    x = max(-box.left, 0) or min(size.width - box.right, 0)
    y = max(-box.top, 0) or min(size.height - box.bottom, 0)
    return box.translate(x, y).intersect(size.box)


def plan_edit(changes: LayoutChanges, old_proof: Proof, proof: Proof, arrangement: Arrangement) -> EditPlan | None:
    """Both proofs are of the same image: `old_proof` against `changes.before`, and `proof` against `arrangement`."""
    unverified_proof = create_unverified_proof(proof.size, arrangement)
    added_indices = [index for index in changes.added if not arrangement.items[index].exact]
    item_areas = {index: _compute_item_areas(arrangement, index, unverified_proof) for index in added_indices}
    for index, old_index in changes.reworded.items():
        if not _is_misprint(_find_item_result(old_proof, old_index), _find_item_result(proof, index)):
            item_areas[index] = _compute_item_areas(arrangement, index, unverified_proof)
            item_areas[index] += _compute_item_areas(changes.before, old_index, old_proof)
    new_areas = [area for areas in item_areas.values() for area in areas]
    old_areas = [area for index in changes.removed for area in _compute_item_areas(changes.before, index, old_proof)]
    vacated_areas = [area for area in old_areas if all(map(area.compute_overhang, new_areas))]
    item_pairs = zip(proof.items, unverified_proof.items, strict=True)
    items = [assumed if actual.expected.index in item_areas else actual for actual, assumed in item_pairs]
    proof, prompt_items = replace(proof, items=items), [arrangement.items[index] for index in item_areas]
    region = _create_region(proof, None, new_areas + vacated_areas, prompt_items, item_areas).exclude_boxes(proof.exact)
    return EditPlan(region, item_areas, vacated_areas, proof) if region.box.area else None


def _find_item_result(proof: Proof, index: int) -> ItemResult | None:
    return next((item for item in proof.items if item.expected.index == index), None)


def _is_misprint(old: ItemResult | None, new: ItemResult | None) -> bool:
    """Return whether the old text matches the new one with errors, so that only its wrong lines need repainting."""
    if not (old and old.actual_box and new and new.actual_box and new.verdict == "wrong"):
        return False
    return old.actual_box.compute_overlap_ratio(new.actual_box) > 0.95


def _compute_item_areas(arrangement: Arrangement, index: int, proof: Proof) -> list[Box]:
    """Return the item's box and the actual box of its text, each with a margin."""
    item, result = arrangement.items[index], _find_item_result(proof, index)
    margin = 0 if item.exact else OBJECT_MARGIN * min(proof.size)
    if result and item.label == "text":
        margin = TEXT_MARGIN * result.expected.line_height
    boxes = filter(None, [compute_image_box(arrangement, index, proof.size), result.actual_box if result else None])
    areas = (box.inset(-max(margin, 2 * FEATHER_WIDTH)).intersect(proof.size.box).round_outward() for box in boxes)
    return [area for area in areas if area.area]


def _create_region(
    proof: Proof,
    index: int | None,
    areas: Sequence[Box],
    prompt_items: Sequence[PositionedItem],
    included_indices: Collection[int] = (),
) -> RepairRegion:
    """Return a region that excludes the text of all items except those at `index` and `included_indices`."""
    areas = [area.intersect(proof.size.box).round_outward() for area in areas if area.intersects(proof.size.box)]
    region = RepairRegion(index, tuple(areas) or (Box(0, 0, 0, 0),), (), tuple(prompt_items))
    neighbors = [
        item for item in proof.items if item.expected.index != index and item.expected.index not in included_indices
    ]
    boxes = [line.tight_box for item in neighbors for line in item.block]
    # Text that OCR could not recognize is assumed to be in its predicted box.
    boxes += [item.predicted_box for item in neighbors if item.verdict == "unsure" and not item.block]
    if not region.has_object:
        boxes += proof.exact  # the image may already be finished
    return region.exclude_boxes(boxes)
