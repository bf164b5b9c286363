"""The repair loop: proofread, repaint the errors, proofread again, and accept only the improvements."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image

from ..arrange.arrangement import Arrangement
from ..geometry import Size
from ..proof.expected import compute_image_box
from ..proof.ocr import Ocr, cache_recognition
from ..proof.proofread import create_unverified_proof, proofread
from ..proof.verdicts import Proof
from .blending import PaintedRegion, composite_regions, extract_painted_regions
from .changes import LayoutChanges
from .crops import Painter, create_patch, plan_crops
from .regions import EditPlan, RepairRegion, plan_edit
from .scheduling import RegionScheduler
from .scoring import is_acceptable
from .typesetting import typeset_failures


@dataclass(frozen=True)
class Policy:
    attempts: int = 3
    seed: int = 0
    typeset: bool = False  # whether text that fails every attempt is erased and drawn with a font
    font: Path | None = None


@dataclass
class RepairResult:
    """An item index of None stands for stray text."""

    picture: Image.Image
    initial_proof: Proof
    proof: Proof
    accepted_regions: list[RepairRegion] = field(default_factory=list)  # no pixel outside them has changed
    edit_plan: EditPlan | None = None  # for an edited layout; its region is among `accepted_regions`
    attempt_counts: Counter[int | None] = field(default_factory=Counter)  # by item index
    typeset_indices: list[int | None] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sampled_pixel_count: int = 0
    is_proofread: bool = True

    def is_edit_region(self, region: RepairRegion) -> bool:
        return self.edit_plan is not None and region is self.edit_plan.region


def mend(
    picture: Image.Image,
    arrangement: Arrangement,
    painter: Painter,
    ocr: Ocr | None,
    policy: Policy,
    named: Sequence[int] = (),
    changes: LayoutChanges | None = None,
) -> RepairResult:
    """Repaint the items at the indices `named`, and `changes`. With neither, repaint every error of the proof.

    If `ocr` is None, they are repainted once and are not verified.
    """
    session = RepairSession(picture, arrangement, ocr, policy, named, changes)
    while session.patches:
        session.submit_images(painter(session.patches))
    return session.get_result()


class RepairSession:
    """The loop of `mend`, one attempt at a time, so that a batch can encode the `patches` of many images together."""

    def __init__(
        self,
        image: Image.Image,
        arrangement: Arrangement,
        ocr: Ocr | None,
        policy: Policy,
        selected_indices: Sequence[int] = (),
        changes: LayoutChanges | None = None,
    ) -> None:
        self._arrangement, self._ocr, self._policy = arrangement, ocr and cache_recognition(ocr), policy
        # Without `changes`, the image may or may not show its exact items.
        all_exact_indices = {index for index, item in enumerate(arrangement.items) if item.exact}
        exact_indices = all_exact_indices if changes is None else changes.present_exact_indices
        self._exact_boxes = tuple(compute_image_box(arrangement, index, Size(*image.size)) for index in exact_indices)
        proof = self._proofread_image(image, arrangement)
        self._result = result = RepairResult(image, proof, proof, is_proofread=ocr is not None)
        if changes and policy.attempts:
            result.edit_plan = plan_edit(changes, self._proofread_image(image, changes.before), proof, arrangement)
        if result.edit_plan:
            result.proof = result.edit_plan.proof
            result.attempt_counts.update(set(result.edit_plan.item_areas))
        protected_boxes = () if changes is None else self._exact_boxes
        self._scheduler = RegionScheduler(arrangement, selected_indices, changes, result.edit_plan, protected_boxes)
        self._attempt_index = 0
        self._plan_attempt()

    def submit_images(self, images: Sequence[Image.Image]) -> None:
        """Take one sampled image for each of `patches`, and set the next `patches`, which are empty at the end."""
        self._accept_improvements(extract_painted_regions(self._crops, images))
        self._attempt_index += 1
        self._plan_attempt()

    def get_result(self) -> RepairResult:
        """Return the result, after typesetting the remaining errors if `policy.typeset` is set."""
        result = self._result
        if self._policy.typeset:
            stray_regions = self._scheduler.select_stray_regions(result.proof)
            failed_items = self._scheduler.select_failed_items(result.initial_proof, result.proof)
            image, regions, notes = typeset_failures(
                result.picture, result.proof, stray_regions, failed_items, self._policy.font
            )
            result.notes += notes
            result.accepted_regions += regions
            result.typeset_indices += [region.index for region in regions]
            if regions:
                result.picture, result.proof = image, self._proofread_image(image, self._arrangement)
        return result

    def _proofread_image(self, image: Image.Image, arrangement: Arrangement) -> Proof:
        size = Size(*image.size)
        proof = proofread(image, arrangement, self._ocr) if self._ocr else create_unverified_proof(size, arrangement)
        return replace(proof, exact=self._exact_boxes)

    def _plan_attempt(self) -> None:
        result, seed = self._result, (self._policy.seed + self._attempt_index) % 2**64
        has_attempts = self._attempt_index < self._policy.attempts
        regions = self._scheduler.select_regions(result.proof, self._attempt_index) if has_attempts else []
        self._crops = plan_crops(regions, result.proof.size, self._arrangement.document.size)
        self.patches = [
            create_patch(crop, result.picture, self._arrangement, result.proof, seed) for crop in self._crops
        ]
        result.attempt_counts.update({region.index for region in regions if not result.is_edit_region(region)})
        result.sampled_pixel_count += sum(crop.size.width * crop.size.height for crop in self._crops)

    def _accept_improvements(self, candidates: list[PaintedRegion]) -> None:
        """Drop rejected regions and proofread again until none is rejected, so that the proof matches the image."""
        result = self._result
        while candidates:
            image = composite_regions(result.picture, candidates)
            proof = self._proofread_image(image, self._arrangement)
            accepted = [
                candidate
                for candidate in candidates
                if result.is_edit_region(region := candidate.region)
                or is_acceptable(region, result.proof, proof, region.index in self._scheduler.forced_indices)
            ]
            if len(accepted) == len(candidates):
                regions = [candidate.region for candidate in accepted]
                self._scheduler.record_accepted_regions(regions, result.proof, proof)
                result.picture, result.proof = image, proof
                result.accepted_regions += regions
                return
            candidates = accepted
