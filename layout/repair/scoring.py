"""Decides whether a repainted region is accepted, from the proofs before and after it."""

import math

from ..proof.matching import compute_edit_distance
from ..proof.verdicts import ItemResult, Proof
from .regions import RepairRegion


def is_acceptable(region: RepairRegion, before: Proof, after: Proof, is_forced: bool) -> bool:
    """Return whether `region` has fewer errors or, if the user selected its item (`is_forced`), no more errors."""
    error_delta = _compute_error_delta(region, before, after)
    if not is_forced:
        return error_delta < 0
    # OCR cannot verify an object. Misprints on it are repaired in the next attempt.
    if region.has_object or error_delta <= 0:
        return True
    # The requested style may be harder to recognize than the old one.
    item = next(item for item in after.items if item.expected.index == region.index)
    is_plausible = not item.expected.is_easy_to_detect or item.matched_character_count >= 0.8 * len(item.expected.text)
    return item.verdict == "unsure" and is_plausible and error_delta < math.inf


def count_errors(item: ItemResult) -> float:
    """Estimate the wrong characters. Uncertain ones count, so that an illegible misprint is no improvement."""
    if item.verdict == "right":
        return 0
    if not item.is_readable and not item.needs_repair:
        return 0.5
    error_count = len(item.expected.text) if item.is_misplaced else compute_edit_distance(item.expected, item.block)
    return max(error_count, 1 if item.needs_repair else 0.25)


def _compute_error_delta(region: RepairRegion, before: Proof, after: Proof) -> float:
    """Return the change in the errors of `region`, or infinity if its text vanished or a neighbor was damaged."""
    delta: float = _count_stray_characters(region, after) - _count_stray_characters(region, before)
    for old, new in zip(before.items, after.items, strict=True):
        if old.expected.index == region.index:
            if old.block and new.verdict == "missing":
                return math.inf
            delta += count_errors(new) - count_errors(old)
        elif region.intersects(old.box) and new.needs_repair and not old.needs_repair:
            return math.inf
    return delta


def _count_stray_characters(region: RepairRegion, proof: Proof) -> int:
    # Uncertain stray text counts too: it may only have become illegible.
    return sum(len(line.text) for line, _ in proof.strays if region.intersects(line.box))
