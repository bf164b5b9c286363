"""Generates and renders the miniature's training data: flat shapes on a flat background."""

from dataclasses import dataclass, replace
from random import Random

from PIL import Image, ImageDraw

from comfyui_moss_press.moss_model.config import PIXELS_PER_TOKEN

NAMED_COLORS = {
    "red": (220, 40, 40),
    "green": (40, 170, 70),
    "blue": (40, 80, 220),
    "yellow": (245, 210, 40),
    "black": (15, 15, 15),
}
COLORS = NAMED_COLORS | {"white": (255, 255, 255), "neutral": (195, 195, 195), "ink": (105, 105, 105)}
FORMS = ("rectangle", "ellipse", "text")
SIDES = range(128, 513, PIXELS_PER_TOKEN)

Box = tuple[int, int, int, int]  # ymin, xmin, ymax, xmax from the center of the canvas, as in a prompt


@dataclass(frozen=True)
class Shape:
    form: str
    color: str
    box: Box


@dataclass(frozen=True)
class Scene:
    width: int
    height: int
    background: str
    shapes: tuple[Shape, ...]  # back to front

    def to_pixel_bounds(self, box: Box) -> Box:
        """Return (left, top, right, bottom), relative to the top left corner."""
        x, y = self.width // 2, self.height // 2
        return box[1] + x, box[0] + y, box[3] + x, box[2] + y


def generate_scene(rng: Random, count: int, *, is_plain: bool = False) -> Scene:
    """Generate up to `count` shapes. With `is_plain`, they are disjoint rectangles and ellipses of distinct colors."""
    width, height = rng.choice(SIDES), rng.choice(SIDES)
    background = rng.choice(list(NAMED_COLORS)) if rng.random() < 0.3 else "white"
    colors = rng.sample([color for color in NAMED_COLORS if color != background], 4)
    allows_overlap = not is_plain and rng.random() < 0.35
    shapes: list[Shape] = []
    for _ in range(20 * count):
        if len(shapes) == count:
            break
        if is_plain:
            form, color = rng.choice(FORMS[:2]), colors[len(shapes)]
        else:
            form = rng.choices(FORMS, (4, 3, 3))[0]
            color = "ink" if form == "text" else rng.choice([*colors, "neutral", "neutral"])
        height_ratios, width_ratios = (
            (0.05, 0.25),
            (0.15, 1.0 if count < 3 or form == "text" or allows_overlap else 0.6),
        )
        top, bottom = _generate_span(
            rng, height, height_ratios if form == "text" else (0.15, 0.8), 12 if form == "text" else 24
        )
        left, right = _generate_span(rng, width, width_ratios if not is_plain else (0.15, 0.8), 24)
        shape = Shape(form, color, (top, left, bottom, right))
        if allows_overlap or not any(_is_touching(shape.box, other.box) for other in shapes):
            shapes.append(shape)
    return Scene(width, height, background, tuple(shapes))


def generate_edit(rng: Random) -> tuple[Scene, Shape, str]:
    """Return a plain scene, one of its shapes and a new color for that shape."""
    scene = generate_scene(rng, rng.randint(1, 4), is_plain=True)
    shape = rng.choice(scene.shapes)
    return scene, shape, rng.choice([name for name in NAMED_COLORS if name not in (shape.color, scene.background)])


def recolor_shape(scene: Scene, shape: Shape, color: str) -> Scene:
    return replace(scene, shapes=tuple(replace(old, color=color) if old == shape else old for old in scene.shapes))


def render_scene(scene: Scene, rng: Random) -> Image.Image:
    image = Image.new("RGB", (scene.width, scene.height), COLORS[scene.background])
    draw = ImageDraw.Draw(image)
    for shape in scene.shapes:
        left, top, right, bottom = scene.to_pixel_bounds(shape.box)
        if shape.form != "text":
            getattr(draw, shape.form)((left, top, right - 1, bottom - 1), COLORS[shape.color])
            continue
        # Placeholder text: a bar in the top half of each token, with random gaps between words.
        step = PIXELS_PER_TOKEN
        for y in range(top - top % step, bottom, step):
            for x in range(left - left % step, right, step):
                length = step // 2 if rng.random() < 0.2 else step
                bar = max(x, left), max(y, top), min(x + length, right) - 1, min(y + step // 2, bottom) - 1
                if bar[0] <= bar[2] and bar[1] <= bar[3]:
                    draw.rectangle(bar, COLORS[shape.color])
    return image


def _generate_span(rng: Random, side: int, ratio_range: tuple[float, float], min_length: int) -> tuple[int, int]:
    length = max(min_length, round(side * rng.uniform(*ratio_range)))
    start = rng.randint(0, side - length) - side // 2
    return start, start + length


def _is_touching(a: Box, b: Box) -> bool:
    return a[0] <= b[2] and b[0] <= a[2] and a[1] <= b[3] and b[1] <= a[3]
