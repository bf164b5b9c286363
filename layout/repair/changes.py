"""Compares an edited layout with the layout that an image was made from."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ..arrange.arrangement import Arrangement, PositionedItem
from ..document import Document, Item, Summary
from ..geometry import ALIGNMENT_RATIOS, Box
from ..styles import create_text_caption, resolve_color
from ..text.metrics import LINE_HEIGHT

MIN_OBJECT_OVERLAP = 0.3  # the ratio of an item's box on an object, above which it is repainted with that object
# A block's items shift whenever one of its texts changes. Within these tolerances they count as unchanged.
MAX_TEXT_SHIFT = 0.4  # line heights
MAX_FONT_SIZE_RATIO = 1.15
MAX_OBJECT_SHIFT = 0.02  # of the canvas's short side


@dataclass(frozen=True)
class LayoutChanges:
    """An index is into the edited arrangement's items, and an old index is into `before.items`."""

    before: Arrangement
    is_finished: bool  # whether the image shows the exact items of `before`
    unchanged: dict[int, int]  # index -> old index
    reworded: dict[int, int]  # index -> old index, where only the text differs
    added: list[int]  # the indices of new, moved and restyled items
    removed: list[int]  # the old indices of the items to erase
    has_new_summary: bool  # whether the summary or the background differs

    def __bool__(self) -> bool:
        return bool(self.reworded or self.added or self.removed)

    @property
    def present_exact_indices(self) -> set[int]:
        """The exact items that the image already shows, which finishing must not draw again."""
        pairs = self.unchanged.items() if self.is_finished else ()
        return {index for index, old_index in pairs if self.before.items[old_index].exact}


class _ScaledItem(NamedTuple):
    """An item of either layout, scaled to the edited layout's canvas."""

    item: PositionedItem
    box: Box
    scale: float
    is_in_block: bool
    captions: frozenset[str]  # equivalent captions; two items have the same style if they share one


def changes_between(before: Arrangement, after: Arrangement, is_finished: bool) -> LayoutChanges:
    """Pair the items by content and position, since ids are optional and table cells have none."""
    canvas = after.document.size.box
    old, new = _scale_items(before, canvas), _scale_items(after, canvas)
    is_unmoved = partial(_is_unmoved, canvas=canvas)
    unchanged = _pair_items(old, new, _get_content_key, is_unmoved)
    reworded = _pair_items(
        _select_generated_texts(old, set(unchanged.values())),
        _select_generated_texts(new, set(unchanged)),
        _get_style_key,
        is_unmoved,
    )
    # Repainting an object or an exact item overwrites the items on it, which then count as removed and added too.
    while True:
        paired = unchanged | reworded
        old_indices = set(paired.values())
        removed = [index for index in old if index not in old_indices and (is_finished or not old[index].item.exact)]
        added = [index for index in new if index not in paired]
        repainted = [old[index] for index in removed] + [new[index] for index in added if not new[index].item.exact]
        backgrounds = [scaled for scaled in repainted if scaled.item.exact or scaled.item.label != "text"]
        overwritten = [index for index in paired if any(_is_overwritten(new[index], under) for under in backgrounds)]
        if not overwritten:
            has_new_summary = _get_summary_key(before.document) != _get_summary_key(after.document)
            return LayoutChanges(before, is_finished, unchanged, reworded, added, removed, has_new_summary)
        for index in overwritten:
            (unchanged if index in unchanged else reworded).pop(index)


def match_exact_items(before: Arrangement, after: Arrangement) -> dict[int, int]:
    """Return the old index of each exact item that is unedited, apart from the scale of the whole canvas."""
    canvas = after.document.size.box
    exact_items = {index: scaled for index, scaled in _scale_items(after, canvas).items() if scaled.item.exact}
    return _pair_items(_scale_items(before, canvas), exact_items, _get_content_key, _has_same_box)


def _scale_items(arrangement: Arrangement, canvas: Box) -> dict[int, _ScaledItem]:
    source_canvas = arrangement.document.size.box
    scale = canvas.height / source_canvas.height
    top_level_ids = {id(entry) for entry in arrangement.document.items if isinstance(entry, Item)}
    scaled_items = {}
    for index, item in enumerate(arrangement.items):
        box, is_in_block = item.box.transform(source_canvas, canvas), id(item.source) not in top_level_ids
        scaled_items[index] = _ScaledItem(item, box, scale, is_in_block, _create_equivalent_captions(item))
    return scaled_items


def _create_equivalent_captions(item: PositionedItem) -> frozenset[str]:
    """Text is centered by default, so a caption generated from a style with no `align` equals the centered one."""
    style, is_generated = item.resolved_style, item.caption != item.source.caption
    if item.label == "text" and not item.exact and is_generated and style.align is None:
        return frozenset({item.caption, create_text_caption(item.source.caption, style._replace(align="center"))})
    return frozenset({item.caption})


def _select_generated_texts(items: dict[int, _ScaledItem], excluded_indices: set[int]) -> dict[int, _ScaledItem]:
    return {
        index: scaled
        for index, scaled in items.items()
        if index not in excluded_indices and scaled.item.text and not scaled.item.exact
    }


def _pair_items(
    old: dict[int, _ScaledItem],
    new: dict[int, _ScaledItem],
    get_key: Callable[[PositionedItem], Hashable],
    is_unmoved: Callable[[_ScaledItem, _ScaledItem], bool],
) -> dict[int, int]:
    """Map each index in `new` to the first unpaired index in `old` with the same key, caption and position."""
    unpaired_indices = defaultdict(list)
    for old_index, scaled in old.items():
        unpaired_indices[get_key(scaled.item)].append(old_index)
    pairs = {}
    for index, scaled in new.items():
        candidates = unpaired_indices[get_key(scaled.item)]
        for old_index in candidates:
            if old[old_index].captions & scaled.captions and is_unmoved(old[old_index], scaled):
                candidates.remove(old_index)
                pairs[index] = old_index
                break
    return pairs


def _get_content_key(item: PositionedItem) -> Hashable:
    return _get_style_key(item), item.text


def _get_style_key(item: PositionedItem) -> Hashable:
    """Return everything that determines the item's pixels except its text, caption and box."""
    if entry := item.exact:
        return entry.exact, entry.fit, entry.font_file, item.resolved_style.color
    return item.label, (*item.source.tags, *item.source.palette) if isinstance(item.source, Item) else ()


def _get_summary_key(document: Document) -> tuple[Summary, str | None]:
    return document.summary, resolve_color(document, document.background)


def _measure_shift(old: _ScaledItem, new: _ScaledItem) -> float:
    return max(abs(old_edge - new_edge) for old_edge, new_edge in zip(old.box, new.box, strict=True))


def _has_same_box(old: _ScaledItem, new: _ScaledItem) -> bool:
    """Allow for rounding to whole pixels on both canvases, if their sizes differ."""
    return _measure_shift(old, new) <= (0 if old.scale == 1 else 1 + old.scale)


def _is_unmoved(old: _ScaledItem, new: _ScaledItem, canvas: Box) -> bool:
    shift = _measure_shift(old, new)
    if new.item.exact:
        return shift < 1 and old.scale == 1  # at another scale it is drawn again, to stay sharp
    if shift <= max(old.scale, 1):
        return True
    if not (old.is_in_block or new.is_in_block):
        return False
    if not (old.item.setting and new.item.setting):
        return shift <= MAX_OBJECT_SHIFT * min(canvas.width, canvas.height)
    # In a block a box is as wide as its text, so the alignment points are compared instead of the edges.
    alignment_ratio, font_size = ALIGNMENT_RATIOS[new.item.resolved_style.align or "center"], new.item.setting.font_size
    old_point, new_point = (scaled.box.align_inner_box(0, 0, alignment_ratio) for scaled in (old, new))
    has_same_size = 1 / MAX_FONT_SIZE_RATIO < font_size / (old.item.setting.font_size * old.scale) < MAX_FONT_SIZE_RATIO
    return old_point.compute_distance(new_point) <= MAX_TEXT_SHIFT * font_size * LINE_HEIGHT and has_same_size


def _is_overwritten(scaled: _ScaledItem, background: _ScaledItem) -> bool:
    """Return whether repainting `background` destroys the text or exact item `scaled`."""
    if scaled.item.exact and background.item.exact:
        return scaled.box.intersects(background.box)  # only finishing can restore the part that one of them hid
    is_text_or_exact = scaled.item.label == "text" or bool(scaled.item.exact)
    return is_text_or_exact and scaled.box.compute_overlap_ratio(background.box) > MIN_OBJECT_OVERLAP
