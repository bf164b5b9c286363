"""Finds room for something new without moving anything."""

import math

from ...arrange.arrangement import Arrangement
from ...document import Align
from ...geometry import ALIGNMENT_RATIOS, Box
from ...preflight import MIN_CJK_FONT_SIZE
from ...text.metrics import MeasuredText, WrappedText, measure_wrapped_text

STEPS = 96  # places tried down the page
BACKGROUND_SHARE = 0.6


def text_sizes(text: str, arrangement: Arrangement) -> list[tuple[float, float]]:
    """Widths and heights that the text could take, from the most generous."""
    size, copy = arrangement.document.size, MeasuredText(text)
    fonts = [max(math.sqrt(size.box.area) / lines, MIN_CJK_FONT_SIZE + 1) for lines in (28, 36, 46, 60)]
    sizes = [measure_wrapped_text(WrappedText(font, copy.wrap_balanced(0.8 * size.width / font))) for font in fonts]
    return [(width * 1.05 + 2, height + 2) for width, height in sizes]


def free_box(
    arrangement: Arrangement, sizes: list[tuple[float, float]], edge: str | None = None, side: Align | None = None
) -> Box | None:
    """Clear of all text, and of pictures if it can be. Low and central, unless an edge or a side is asked for."""
    size = arrangement.document.size
    page, clearance = size.box.inset(0.022 * min(size)), 0.008 * min(size)
    texts = [placed.box.inset(-clearance) for placed in arrangement.items if placed.text]
    pictures = [p.box for p in arrangement.items if not p.text and p.box.area < BACKGROUND_SHARE * size.box.area]
    # Lined up with the copy that is there.
    column = page._replace(
        left=min([0.08 * size.width, *(box.left + clearance for box in texts)]),
        right=max([0.92 * size.width, *(box.right - clearance for box in texts)]),
    ).intersect(page)
    lefts = sum(placed.resolved_style.align == "left" for placed in arrangement.items if placed.text) * 2 > len(texts)
    across = [ALIGNMENT_RATIOS[side]] if side else [0, 0.5, 1] if lefts else [0.5, 1, 0]
    ideal = 0.02 if edge == "top" else 0.96
    down = sorted((step / STEPS for step in range(STEPS + 1)), key=lambda share: abs(share - ideal))
    for obstacles in (texts + pictures, texts):
        for width, height in sizes:
            for x_ratio in across if width <= column.width and height <= column.height else ():
                for y_ratio in down[: STEPS // 3 if edge else None]:
                    box = column.align_inner_box(width, height, x_ratio, y_ratio).round_edges()
                    if not any(box.intersect(other).area for other in obstacles):
                        return box
    return None
