"""Selects the regions that each repair attempt repaints."""

from collections.abc import Sequence

from ..arrange.arrangement import Arrangement
from ..geometry import Box
from ..proof.verdicts import ItemResult, Proof
from .changes import LayoutChanges
from .regions import EditPlan, RepairRegion, create_object_region, create_stray_regions, create_text_region
from .scoring import count_errors


class RegionScheduler:
    """With `selected_indices` or `changes`, it schedules only those items and any text that repainting them damages."""

    def __init__(
        self,
        arrangement: Arrangement,
        selected_indices: Sequence[int],
        changes: LayoutChanges | None,
        edit_plan: EditPlan | None,
        protected_boxes: Sequence[Box],
    ) -> None:
        self._arrangement, self._protected_boxes = arrangement, protected_boxes
        self._edit_region = edit_plan.region if edit_plan else None
        self._is_whole_image = not selected_indices and not changes
        # Repainted until one attempt is accepted, even if they have no error.
        self.forced_indices = set(selected_indices).difference(edit_plan.item_areas if edit_plan else ())
        # Repainted until their verdict is "right".
        self._tracked_indices = {*selected_indices, *([*changes.reworded, *changes.added] if changes else ())}

    def select_regions(self, proof: Proof, attempt_index: int) -> list[RepairRegion]:
        object_indices = {index for index in self.forced_indices if self._arrangement.items[index].label != "text"}
        regions = [create_object_region(proof, self._arrangement, index) for index in sorted(object_indices)]
        object_areas = [area for region in regions for area in region.areas]
        for item in proof.items:
            index, is_forced = item.expected.index, item.expected.index in self.forced_indices
            if any(item.box.compute_overlap_ratio(area) > 0.99 for area in object_areas):
                self.forced_indices -= {index} - object_indices  # it is repainted with the object
            elif is_forced or self._needs_repaint(item):
                self._tracked_indices.add(index)
                regions.append(create_text_region(proof, item, is_whole_text=is_forced, is_forced=is_forced))
        edit_regions = [self._edit_region] if self._edit_region and attempt_index == 0 else []
        if not edit_regions:  # otherwise the old text that the edit erases would be reported as stray
            regions += self.select_stray_regions(proof)
        return edit_regions + [region.exclude_boxes(self._protected_boxes) for region in regions if region.box.area]

    def select_stray_regions(self, proof: Proof) -> list[RepairRegion]:
        return [
            region
            for region in create_stray_regions(proof)
            if self._is_whole_image or (self._edit_region and self._edit_region.intersects(region.box))
        ]

    def select_failed_items(self, initial_proof: Proof, proof: Proof) -> list[ItemResult]:
        """Return the items that still need repainting and have an error in either proof."""
        failed_indices = {item.expected.index for item in initial_proof.items + proof.items if item.needs_repair}
        return [item for item in proof.items if self._needs_repaint(item) and item.expected.index in failed_indices]

    def record_accepted_regions(self, regions: Sequence[RepairRegion], before: Proof, after: Proof) -> None:
        """Stop forcing the items of `regions`, and track any text under them that has more errors than `before`."""
        self.forced_indices -= {region.index for region in regions}
        for old, new in zip(before.items, after.items, strict=True):
            if count_errors(new) > count_errors(old) and any(region.intersects(old.box) for region in regions):
                self._tracked_indices.add(new.expected.index)

    def _needs_repaint(self, item: ItemResult) -> bool:
        if item.expected.index in self._tracked_indices:
            # A misprint that has become illegible is not repaired.
            return item.needs_repair or (item.verdict == "unsure" and item.is_readable)
        return self._is_whole_image and item.needs_repair
