"""Boxes and canvas sizes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

LATENT_STRIDE = 16

# The fraction of the free space that precedes an aligned box.
ALIGNMENT_RATIOS = {"left": 0.0, "top": 0.0, "center": 0.5, "middle": 0.5, "right": 1.0, "bottom": 1.0}


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width} x {self.height}"

    @property
    def aspect(self) -> float:
        return self.width / self.height

    @property
    def key(self) -> str:
        """The key of this size in an entry's `formats`."""
        return f"{self.width}x{self.height}"

    @property
    def box(self) -> "Box":
        return Box(0, 0, self.width, self.height)


class Box(NamedTuple):
    """Edges in pixels from the top left corner of the canvas."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return max(self.width, 0) * max(self.height, 0)

    @property
    def aspect(self) -> float:
        return self.width / self.height

    @property
    def center(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def translate(self, x: float, y: float) -> "Box":
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def compute_distance(self, other: "Box") -> float:
        """Return the shortest distance to `other`, or 0 if the boxes touch or intersect."""
        x_distance = max(self.left - other.right, other.left - self.right, 0)
        y_distance = max(self.top - other.bottom, other.top - self.bottom, 0)
        return math.hypot(x_distance, y_distance)

    def compute_overlap_ratio(self, other: "Box") -> float:
        """Return the fraction of this box's area that is inside `other`, from 0 to 1."""
        return self.intersect(other).area / self.area if self.area else 0

    def to_pixel_bounds(self) -> tuple[int, int, int, int]:
        """Return the edges rounded outward, as integers for slicing and for Pillow."""
        return math.floor(self.left), math.floor(self.top), math.ceil(self.right), math.ceil(self.bottom)

    def intersect(self, other: "Box") -> "Box":
        """Return the intersection. Its `area` is 0 if the boxes are disjoint."""
        return Box(
            max(self.left, other.left),
            max(self.top, other.top),
            min(self.right, other.right),
            min(self.bottom, other.bottom),
        )

    def intersects(self, other: "Box") -> bool:
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )

    def compute_overhang(self, outer: "Box") -> float:
        """Return the largest distance by which an edge of this box lies outside `outer`."""
        return max(
            outer.left - self.left, outer.top - self.top, self.right - outer.right, self.bottom - outer.bottom, 0
        )

    def inset(self, margin: float) -> "Box":
        return Box(self.left + margin, self.top + margin, self.right - margin, self.bottom - margin)

    def scale(self, x: float, y: float) -> "Box":
        return Box(self.left * x, self.top * y, self.right * x, self.bottom * y)

    def transpose(self) -> "Box":
        return Box(self.top, self.left, self.bottom, self.right)

    def align_inner_box(self, width: float, height: float, x_ratio: float = 0.5, y_ratio: float = 0.5) -> "Box":
        """Return a `width` x `height` box inside this one, after `x_ratio` and `y_ratio` of the free space."""
        left = self.left + (self.width - width) * x_ratio
        top = self.top + (self.height - height) * y_ratio
        return Box(left, top, left + width, top + height)

    def fit_aspect_ratio(self, aspect: float, x_ratio: float = 0.5, y_ratio: float = 0.5) -> "Box":
        """Return the largest box inside this one whose width / height is `aspect`."""
        width = min(self.width, self.height * aspect)
        return self.align_inner_box(width, width / aspect, x_ratio, y_ratio)

    def transform(self, source: "Box", target: "Box") -> "Box":
        """Apply the translation and scaling that map `source` onto `target`."""
        x_scale, y_scale = target.width / source.width, target.height / source.height
        return Box(
            target.left + (self.left - source.left) * x_scale,
            target.top + (self.top - source.top) * y_scale,
            target.left + (self.right - source.left) * x_scale,
            target.top + (self.bottom - source.top) * y_scale,
        )

    def round_edges(self) -> "Box":
        """Round to whole pixels. The bias rounds a shared edge equally in both boxes despite floating-point error."""
        return Box(*(math.floor(edge + 0.5001) for edge in self))

    def ensure_min_size(self) -> "Box":
        return Box(self.left, self.top, max(self.right, self.left + 1), max(self.bottom, self.top + 1))

    def round_outward(self) -> "Box":
        return Box(*self.to_pixel_bounds())


def compute_bounding_box(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def find_overlapping_pairs(boxes: Sequence[Box]) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of intersecting boxes, using a sweep line from top to bottom."""
    active_indices: list[int] = []
    for index in sorted(range(len(boxes)), key=lambda i: boxes[i].top):
        left, top, right, _ = boxes[index]
        active_indices = [active_index for active_index in active_indices if boxes[active_index].bottom > top]
        for active_index in active_indices:
            if boxes[active_index].left < right and left < boxes[active_index].right:
                yield min(index, active_index), max(index, active_index)
        active_indices.append(index)


def compute_sampled_size(size: Size) -> Size:
    """Round each side of `size` to the nearest multiple of LATENT_STRIDE."""
    return Size(*((side + LATENT_STRIDE // 2) // LATENT_STRIDE * LATENT_STRIDE for side in size))
