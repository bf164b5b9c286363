"""Maps the top-level boxes of a document to a canvas with another aspect ratio.

Overlapping boxes move as one cluster. A monotonic mapping that preserves the margins assigns a cell to each cluster,
so disjoint clusters stay disjoint. Each cluster is then fitted into its cell without distortion.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

from ..document import Entry, Item
from ..geometry import ALIGNMENT_RATIOS, Box, Size, compute_bounding_box, find_overlapping_pairs
from ..text.metrics import MeasuredText, WrappedText
from .elements import shrink_box_to_text

MAX_PINNED_CLUSTERS = 100  # limits a quadratic search; further clusters are only aligned within their cells
MAX_BLOCK_AREA_RATIO = 0.3  # of the canvas area; larger blocks adapt to the new aspect ratio by themselves
MAX_MARGIN_RATIO = 0.15  # of the shorter side; a box this close to an edge keeps its distance from it


@dataclass
class Cluster:
    indices: list[int]
    box: Box
    new_box: Box


class Reflow:
    def __init__(self, entries: list[Entry], boxes: list[Box], old_size: Size, new_size: Size) -> None:
        self.entries, self.boxes, self.old_size, self.new_size = entries, boxes, old_size, new_size
        self.scale = min(new_size) / min(old_size)
        self.max_margin = MAX_MARGIN_RATIO * min(old_size)
        # Small boxes, such as a logo, may lie inside the margins and do not define them.
        content_boxes = [box for box in boxes if not self._is_small(box)] or boxes
        clearances = [
            (box.left, box.top, old_size.width - box.right, old_size.height - box.bottom) for box in content_boxes
        ]
        self.margins = [
            min([gap for gap in side if 0 < gap <= self.max_margin], default=0)
            for side in zip(*clearances, strict=True)
        ]

    def compute_boxes(self) -> list[Box]:
        result = [self._compute_cell(box) for box in self.boxes]
        clusters = self._find_clusters([index for index in range(len(self.boxes)) if not self._is_stretchable(index)])
        for cluster in clusters:
            cluster.new_box = self._fit_cluster(cluster, self._compute_cell(cluster.box))
        pinned = [cluster for cluster in clusters if self._is_pinned(cluster)]
        for cluster in pinned[:MAX_PINNED_CLUSTERS]:
            self._pin_cluster(cluster, clusters)
        # Bands and rules divide the canvas, so the clusters between them must keep their order.
        if not any(map(self._is_band, range(len(self.boxes)))):
            self._rearrange_clusters([cluster for cluster in clusters if not self._is_pinned(cluster)], pinned)
        for cluster in clusters:
            for index in cluster.indices:
                result[index] = self.boxes[index].transform(cluster.box, cluster.new_box)
        return result

    def _compute_cell(self, box: Box) -> Box:
        def map_coordinate(axis: int, position: float) -> float:
            start_margin, end_margin = self.margins[axis], self.margins[axis + 2]
            old_length, new_length = self.old_size[axis], self.new_size[axis]
            if position <= start_margin:
                return position * self.scale
            if position >= old_length - end_margin:
                return new_length - (old_length - position) * self.scale
            # The center maps to the center, even if the margins are unequal.
            margin = start_margin if position < old_length / 2 else end_margin
            old_center, new_center = old_length / 2, new_length / 2
            return new_center + (position - old_center) * (new_center - margin * self.scale) / (old_center - margin)

        return Box(*(map_coordinate(index % 2, edge) for index, edge in enumerate(box)))

    def _is_stretchable(self, index: int) -> bool:
        """Return whether the entry fills its cell regardless of aspect ratio, like a background, a band or a rule."""
        entry, box = self.entries[index], self.boxes[index]
        if entry.hidden or "stretch" in (entry.anchor_x, entry.anchor_y):
            return True
        if not isinstance(entry, Item) or entry.label != "object" or entry.anchor_x or entry.anchor_y:
            return False
        is_wide, is_tall = box.width >= 0.85 * self.old_size.width, box.height >= 0.85 * self.old_size.height
        covers_canvas = box.area >= 0.95 * self.old_size.box.area
        return covers_canvas or (is_wide and box.aspect >= 5) or (is_tall and box.aspect <= 1 / 5)

    def _is_band(self, index: int) -> bool:
        is_background = self.boxes[index].area >= 0.75 * self.old_size.box.area
        return self._is_stretchable(index) and not is_background and not self.entries[index].hidden

    def _find_clusters(self, indices: list[int]) -> list[Cluster]:
        from scipy.cluster.hierarchy import DisjointSet  # imported on first use, to shorten ComfyUI's startup

        groups = [[index] for index in indices]
        # The bounding box of a merged group may overlap further groups, so merging repeats.
        while True:
            components = DisjointSet(range(len(groups)))
            for pair in find_overlapping_pairs([self._compute_group_box(group) for group in groups]):
                components.merge(*pair)
            if components.n_subsets == len(groups):
                break
            subsets = sorted(map(sorted, components.subsets()))
            groups = [[index for group_index in subset for index in groups[group_index]] for subset in subsets]
        parts = [
            part for group in groups for part in ([[i] for i in group] if self._needs_splitting(group) else [group])
        ]
        return [Cluster(part, self._compute_group_box(part), self._compute_group_box(part)) for part in parts]

    def _compute_group_box(self, group: list[int]) -> Box:
        return compute_bounding_box(self.boxes[index] for index in group)

    def _needs_splitting(self, group: list[int]) -> bool:
        """Return whether to move the entries separately: a block adapts by itself, and a full collage would shrink."""
        largest_index, area = max(group, key=lambda index: self.boxes[index].area), self._compute_group_box(group).area
        is_collage = area > 0.7 * self.old_size.box.area and self.boxes[largest_index].area < 0.75 * area
        return is_collage or not isinstance(self.entries[largest_index], Item)

    def _compute_alignment(self, cluster: Cluster) -> tuple[float, float]:
        """Return the x and y alignment ratios of `cluster`, from its anchors or else from the nearest margin."""
        entry, box = self._select_main_entry(cluster), cluster.box
        is_text = _is_text(entry) and len(cluster.indices) == 1

        def compute_ratio(anchor: str | None, start_distance: float, end_distance: float) -> float:
            if anchor in ALIGNMENT_RATIOS:
                return ALIGNMENT_RATIOS[anchor]
            min_distance, max_distance = sorted((start_distance, end_distance))
            is_centered = max_distance < max(3 * min_distance, min_distance + 0.02 * min(self.old_size))
            if min_distance > self.max_margin or is_centered:
                return 0.5
            return float(start_distance > end_distance)

        anchor_x = entry.anchor_x or (entry.align if is_text else None)
        return (
            compute_ratio(anchor_x, box.left, self.old_size.width - box.right),
            compute_ratio(entry.anchor_y, box.top, self.old_size.height - box.bottom),
        )

    def _select_main_entry(self, cluster: Cluster) -> Entry:
        def get_priority(index: int) -> tuple[bool, float]:
            return bool(self.entries[index].anchor_x or self.entries[index].anchor_y), self.boxes[index].area

        return self.entries[max(cluster.indices, key=get_priority)]

    def _fit_cluster(self, cluster: Cluster, cell: Box) -> Box:
        entry, ratios = self._select_main_entry(cluster), self._compute_alignment(cluster)
        scaled_box = cell.fit_aspect_ratio(cluster.box.aspect, *ratios)
        if len(cluster.indices) > 1 or _is_object(entry):
            return scaled_box
        if not isinstance(entry, Item):
            return cell
        # Text is rewrapped if that gives a clearly larger font size, up to its scaled original size.
        measured_text = MeasuredText(entry.text or "")
        old_font_size = measured_text.fit_to_box(cluster.box.width, cluster.box.height).font_size
        font_size = min(measured_text.fit_to_box(cell.width, cell.height).font_size, old_font_size * self.scale)
        if font_size < 1.15 * old_font_size * scaled_box.width / cluster.box.width:
            return scaled_box
        lines = measured_text.wrap_balanced(cell.width / font_size)
        return shrink_box_to_text(cell, WrappedText(font_size, lines), *ratios)

    def _is_small(self, box: Box) -> bool:
        return box.width < 0.35 * self.old_size.width and box.height < 0.25 * self.old_size.height

    def _is_pinned(self, cluster: Cluster) -> bool:
        """Return whether `cluster` has an anchor, or is small and in a corner, like a logo or a page number."""
        entry = self._select_main_entry(cluster)
        is_small = self._is_small(cluster.box)
        return bool(entry.anchor_x or entry.anchor_y) or (is_small and 0.5 not in self._compute_alignment(cluster))

    def _pin_cluster(self, cluster: Cluster, clusters: list[Cluster]) -> None:
        """Preserve the scaled distance from `cluster` to its edges, and shrink it until it overlaps no other."""
        x_ratio, y_ratio = self._compute_alignment(cluster)
        scaled_canvas = self.new_size.box.align_inner_box(
            self.old_size.width * self.scale, self.old_size.height * self.scale, x_ratio, y_ratio
        )
        full_box = cluster.box.transform(self.old_size.box, scaled_canvas)
        max_overhang = cluster.box.compute_overhang(self.old_size.box) * self.scale + 1e-6
        for scale in (1, 0.9, 0.8, 0.7, 0.6, 0.5):
            box = full_box.align_inner_box(full_box.width * scale, full_box.height * scale, x_ratio, y_ratio)
            is_clear = not any(
                other_cluster is not cluster and other_cluster.new_box.intersects(box) for other_cluster in clusters
            )
            if is_clear and box.compute_overhang(self.new_size.box) <= max_overhang:
                cluster.new_box = box
                return

    def _rearrange_clusters(self, clusters: list[Cluster], pinned: list[Cluster]) -> None:
        """Rearrange a column of clusters into two columns, or a row into two rows, if that makes them larger."""
        blocks = [cluster for cluster in clusters if not isinstance(self._select_main_entry(cluster), Item)]
        if len(clusters) < 2 or sum(block.box.area for block in blocks) > MAX_BLOCK_AREA_RATIO * self.old_size.box.area:
            return
        # The code handles a canvas that becomes wider. For one that becomes taller, the boxes are transposed.
        orient = Box.transpose if self.new_size.aspect < self.old_size.aspect else lambda box: box
        canvas, margin = orient(self.new_size.box), max(min(self.margins), 0.05 * min(self.old_size)) * self.scale
        pinned_boxes = [orient(cluster.new_box) for cluster in pinned]
        content_box = canvas.inset(margin)._replace(
            top=max([0, *(box.bottom for box in pinned_boxes if box.bottom < canvas.bottom / 2)]) + margin,
            bottom=min([canvas.bottom, *(box.top for box in pinned_boxes if box.bottom >= canvas.bottom / 2)]) - margin,
        )
        min_scale = 1.1 * min(self.new_size.width / self.old_size.width, self.new_size.height / self.old_size.height)
        max_scale = 1.1 * math.sqrt(self.new_size.box.area / self.old_size.box.area)
        object_indices = {
            index for index, cluster in enumerate(clusters) if _is_object(self._select_main_entry(cluster))
        }
        if new_boxes := _arrange_in_two_columns(
            [orient(cluster.box) for cluster in clusters], object_indices, content_box, margin, (min_scale, max_scale)
        ):
            for cluster, box in zip(clusters, new_boxes, strict=True):
                cluster.new_box = orient(box)


def _is_text(entry: Entry) -> bool:
    return isinstance(entry, Item) and entry.label == "text"


def _is_object(entry: Entry) -> bool:
    return isinstance(entry, Item) and entry.label != "text"


def _arrange_in_two_columns(
    boxes: list[Box], object_indices: set[int], content_box: Box, gutter: float, scale_range: tuple[float, float]
) -> list[Box] | None:
    """Return `boxes` in two columns inside `content_box`, scaled by a factor within `scale_range`.

    Return None if they form a single row, or do not fit at the minimum scale. `object_indices` index into `boxes`.
    """
    rows = _group_into_rows(boxes)
    if len(rows) < 2:
        return None
    row_boxes = [compute_bounding_box(boxes[index] for index in row) for row in rows]
    columns = _split_rows(row_boxes, [index for index, row in enumerate(rows) if object_indices.intersection(row)])
    packed_columns = [_pack_rows([row_boxes[row_index] for row_index in row_indices]) for row_indices in columns]
    extents = [compute_bounding_box(packed_boxes) for packed_boxes in packed_columns]
    total_width, max_height = sum(extent.width for extent in extents), max(extent.height for extent in extents)
    min_scale, max_scale = scale_range
    scale = min((content_box.width - gutter) / total_width, content_box.height / max_height, max_scale)
    if scale < min_scale:
        return None
    free_width = (content_box.width - gutter - total_width * scale) / 3
    new_boxes, left = list(boxes), content_box.left + free_width
    for row_indices, packed_boxes, extent in zip(columns, packed_columns, extents, strict=True):
        column_box = content_box._replace(left=left, right=left + extent.width * scale)
        column_box = column_box.align_inner_box(column_box.width, extent.height * scale)
        for row_index, packed_box in zip(row_indices, packed_boxes, strict=True):
            for index in rows[row_index]:
                new_boxes[index] = (
                    boxes[index].transform(row_boxes[row_index], packed_box).transform(extent, column_box)
                )
        left = column_box.right + gutter + free_width
    return new_boxes


def _group_into_rows(boxes: list[Box]) -> list[list[int]]:
    """Group the indices of `boxes` into rows, from top to bottom, such that no box spans two rows."""
    rows: list[list[int]] = []
    row_bottom = -math.inf
    for index in sorted(range(len(boxes)), key=lambda i: boxes[i].top):
        if boxes[index].top >= row_bottom:
            rows.append([])
        rows[-1].append(index)
        row_bottom = max(row_bottom, boxes[index].bottom)
    return rows


def _split_rows(rows: list[Box], object_row_indices: list[int]) -> list[list[int]]:
    """Return the row indices of two columns: a dominant object and the other rows, or else halves of equal height."""
    indices = list(range(len(rows)))
    dominant_index = max(object_row_indices, key=lambda index: rows[index].height, default=None)
    if dominant_index is not None and rows[dominant_index].height > 0.45 * sum(row.height for row in rows):
        other_indices = [index for index in indices if index != dominant_index]
        return [[dominant_index], other_indices] if dominant_index == 0 else [other_indices, [dominant_index]]
    split_index = min(
        indices[1:], key=lambda index: max(rows[index - 1].bottom - rows[0].top, rows[-1].bottom - rows[index].top)
    )
    return [indices[:split_index], indices[split_index:]]


def _pack_rows(rows: list[Box]) -> list[Box]:
    """Close the gaps left by rows that moved to the other column."""
    packed = [rows[0]]
    for previous, row in pairwise(rows):
        top = packed[-1].bottom + min(row.top - previous.bottom, min(row.height, previous.height))
        packed.append(row._replace(top=top, bottom=top + row.height))
    return packed
