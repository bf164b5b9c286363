"""Checks a layout before it is sampled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from .arrange.arrangement import Arrangement, PositionedItem
from .colors import Rgb, has_contrast, parse_color
from .compile import DEFAULT_CAPTION, compile_prompt_parts
from .document import Table
from .errors import LayoutError
from .files import FindFile, read_image_size
from .geometry import Box, compute_sampled_size, find_overlapping_pairs
from .styles import resolve_color
from .text.metrics import LINE_HEIGHT, has_cjk
from .text.positions import describe_position, find_contradicting_position

MIN_MEGAPIXELS, MAX_MEGAPIXELS = 0.25, 4.0
MEGAPIXEL = 1024 * 1024
RECOMMENDED_MAX_TOKENS = 3200  # users report that positions drift in longer prompts
MIN_FONT_SIZE, MIN_CJK_FONT_SIZE, MIN_EXACT_FONT_SIZE = 14, 18, 7
MIN_OVERLAP_RATIO = 0.05  # of the smaller box's area; glyphs do not reach the edges of their box
COSTLIEST_ITEM_COUNT = 5
MAX_OVERLAP_FINDINGS = 100
MAX_ENLARGEMENT = 2  # of an exact image


@dataclass(frozen=True)
class TokenCounter:
    count_prompt: Callable[[str], int]  # with the chat template
    count_texts: Callable[[Sequence[str]], list[int]]  # without it
    limit: int


@dataclass(frozen=True)
class WorkflowContext:
    """The preflight's inputs other than the layout."""

    find_file: FindFile | None = None  # None skips the checks that read files
    is_saved_without_finish: bool = False


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Literal["error", "warning"]
    message: str
    items: tuple[int, ...] = ()  # indices into `Arrangement.items`


@dataclass(frozen=True)
class PreflightResult:
    token_count: int
    token_limit: int
    item_token_counts: list[int]
    findings: list[Finding]

    @property
    def costliest_indices(self) -> list[int]:
        return _find_costliest_indices(self.item_token_counts)


def run_preflight(
    arrangement: Arrangement, counter: TokenCounter, context: WorkflowContext | None = None
) -> PreflightResult:
    prefix, *parts = compile_prompt_parts(arrangement)
    part_token_counts = counter.count_texts(parts) if parts else []
    token_count, item_token_counts = counter.count_prompt(prefix) + sum(part_token_counts), part_token_counts[:-1]
    findings = [
        *find_incomplete_items(arrangement),
        *_find_excess_tokens(arrangement, token_count, item_token_counts, counter.limit),
        *_find_canvas_problems(arrangement),
        *(finding for index in range(len(arrangement.items)) for finding in _find_item_problems(arrangement, index)),
        *_find_text_overlaps(arrangement),
        *_find_covered_text(arrangement),
        *_find_covered_codes(arrangement),
        *_find_low_contrast(arrangement),
        *(_find_low_resolution(arrangement, context.find_file) if context and context.find_file else ()),
        *(_find_omitted_items(arrangement) if context and context.is_saved_without_finish else ()),
    ]
    return PreflightResult(token_count, counter.limit, item_token_counts, findings)


def find_incomplete_items(arrangement: Arrangement) -> Iterator[Finding]:
    """Yield the errors that prevent compiling `arrangement`."""
    if not arrangement.items and not arrangement.document.summary.caption.strip():
        yield Finding("empty", "error", "The layout is empty. Add an item, or describe the image.")
    for index, item in enumerate(arrangement.items):
        if item.label == "text" and not (item.text or "").strip():
            code, problem = "blank", "has no text. Enter its text, or delete the item."
        elif (exact := item.exact) and exact.exact == "image" and not (exact.file or "").strip():
            code, problem = "blank", "has no file. Choose an image file, or delete the item."
        elif exact and exact.exact == "qr" and not (exact.data or "").strip():
            code, problem = "blank", "has no data. Enter the URL or text to encode, or delete the item."
        elif not item.caption.strip():
            code, problem = "blank", "has no caption. Describe the item, or delete it."
        elif not item.box.area:
            code, problem = "no_room", "does not fit in its block. Enlarge the block, or remove some of its contents."
        else:
            continue
        yield Finding(code, "error", f"{format_item_name(arrangement, index)} {problem}", (index,))


def format_item_name(arrangement: Arrangement, index: int) -> str:
    return f"Item {index + 1} ({arrangement.items[index].name})"


def _find_costliest_indices(item_token_counts: list[int]) -> list[int]:
    return sorted(range(len(item_token_counts)), key=lambda index: -item_token_counts[index])[:COSTLIEST_ITEM_COUNT]


def _find_excess_tokens(
    arrangement: Arrangement, token_count: int, item_token_counts: list[int], limit: int
) -> Iterator[Finding]:
    if token_count <= min(RECOMMENDED_MAX_TOKENS, limit):
        return
    costliest_indices = _find_costliest_indices(item_token_counts)[:3]
    costs = ", ".join(
        f"{format_item_name(arrangement, index)} {item_token_counts[index]}" for index in costliest_indices
    )
    remedy = f"Shorten captions or merge items. Most tokens: {costs}." if costs else "Shorten the description."
    if token_count > limit:
        message = f"The prompt has {token_count:,} tokens and the model reads {limit:,}. {remedy}"
        yield Finding("too_many_tokens", "error", message, tuple(costliest_indices))
    else:
        message = (
            f"The prompt has {token_count:,} tokens; above about {RECOMMENDED_MAX_TOKENS:,}, "
            f"the model positions items less accurately. {remedy}"
        )
        yield Finding("long_prompt", "warning", message, tuple(costliest_indices))


def _find_canvas_problems(arrangement: Arrangement) -> Iterator[Finding]:
    size = compute_sampled_size(arrangement.document.size)
    megapixels = size.box.area / MEGAPIXEL
    if not MIN_MEGAPIXELS <= megapixels <= MAX_MEGAPIXELS:
        yield Finding(
            "size",
            "warning",
            f"{size} is {megapixels:.2f} megapixels. The released model works from {MIN_MEGAPIXELS:g} to "
            f"{MAX_MEGAPIXELS:g} and is best from 1 to 2: sample the same aspect ratio in that range, then resize.",
        )
    if arrangement.items and not arrangement.document.summary.caption.strip():
        message = f'The image has no description, so the model reads "{DEFAULT_CAPTION}" Enter a description.'
        yield Finding("no_summary", "warning", message)


def _find_item_problems(arrangement: Arrangement, index: int) -> Iterator[Finding]:
    item, size = arrangement.items[index], arrangement.document.size

    def create_warning(code: str, message: str) -> Finding:
        return Finding(code, "warning", f"{format_item_name(arrangement, index)} {message}", (index,))

    if overhang := item.box.compute_overhang(size.box):
        if item.box.intersect(size.box).area:
            yield create_warning("off_canvas", f"reaches {overhang:g} px past the edge and may be cropped. Move it in.")
        else:
            yield create_warning("off_canvas", "is entirely outside the canvas and will not be drawn. Move it in.")
    if item.setting and item.text and item.text.strip():
        font_size, lines = item.setting
        min_size = MIN_EXACT_FONT_SIZE if item.exact else MIN_CJK_FONT_SIZE if has_cjk(item.text) else MIN_FONT_SIZE
        if font_size < min_size:
            cause = f"the font size would be about {font_size:.0f} px, and the minimum is {min_size} px"
            if item.box.height >= min_size * LINE_HEIGHT or len(lines) > 1:
                yield create_warning("too_dense", f"has too much text for its box: {cause}. Enlarge it or cut text.")
            else:
                yield create_warning("too_small", f"is too small: {cause}. Enlarge its box.")
    if not item.exact and (phrase := find_contradicting_position(_get_user_caption(item), item.box, size)):
        yield create_warning(
            "position_words",
            f'says "{phrase}" but its box is at the {describe_position(item.box, size)}. '
            "The model follows the caption: change it or move the box.",
        )


def _get_user_caption(item: PositionedItem) -> str:
    """Return the caption without the style description. A table cell uses its column's caption."""
    if isinstance(item.source, Table) and item.cell:
        columns, column = item.source.columns, item.cell[1]
        return columns[column].caption if column < len(columns) else ""
    return item.source.caption


def _find_text_overlaps(arrangement: Arrangement) -> Iterator[Finding]:
    text_indices = [index for index, item in enumerate(arrangement.items) if item.label == "text" and item.box.area]
    boxes = [arrangement.items[index].box for index in text_indices]
    reported_indices: set[int] = set()  # at most one finding per item, or n stacked boxes would give n squared
    for first, second in find_overlapping_pairs(boxes):
        if second in reported_indices:
            continue
        overlap_ratio = boxes[first].intersect(boxes[second]).area / min(boxes[first].area, boxes[second].area)
        if overlap_ratio >= MIN_OVERLAP_RATIO and len(reported_indices) == MAX_OVERLAP_FINDINGS:
            yield Finding("overlap", "warning", f"More text overlaps than these {MAX_OVERLAP_FINDINGS} pairs.")
            return
        if overlap_ratio >= MIN_OVERLAP_RATIO:
            reported_indices.add(second)
            pair = text_indices[first], text_indices[second]
            names = " and ".join(format_item_name(arrangement, index) for index in pair)
            yield Finding("overlap", "warning", f"{names} overlap by {overlap_ratio:.0%}. Move them apart.", pair)


def _find_covered_text(arrangement: Arrangement) -> Iterator[Finding]:
    boxes = {index: item.box for index, item in enumerate(arrangement.items) if item.exact and item.label != "text"}
    for index, item in enumerate(arrangement.items):
        if item.text and not item.exact:
            cover_indices = (i for i, box in boxes.items() if item.box.compute_overlap_ratio(box) >= MIN_OVERLAP_RATIO)
            if (cover_index := next(cover_indices, None)) is not None:
                message = format_occlusion_message(arrangement, cover_index, index)
                yield Finding("covered", "warning", message, (index, cover_index))


def get_code_box(item: PositionedItem) -> Box | None:
    """Return the square that a QR code fills, with its quiet zone. None for any other item."""
    if not item.exact or item.exact.exact != "qr":
        return None
    box = item.box.round_edges().ensure_min_size()
    return box.fit_aspect_ratio(1).round_edges()


def _find_covered_codes(arrangement: Arrangement) -> Iterator[Finding]:
    boxes = {index: item.box for index, item in enumerate(arrangement.items) if item.exact}
    for index in boxes:
        if code_box := get_code_box(arrangement.items[index]):
            cover_indices = (i for i, box in boxes.items() if i > index and box.intersects(code_box))
            if (cover_index := next(cover_indices, None)) is not None:
                message = format_occlusion_message(arrangement, cover_index, index)
                yield Finding("covered_code", "warning", message, (index, cover_index))


def format_occlusion_message(arrangement: Arrangement, cover_index: int, covered_index: int) -> str:
    covered_item = arrangement.items[covered_index]
    cover_name, covered_name = format_item_name(arrangement, cover_index), format_item_name(arrangement, covered_index)
    remedy = "bring that item forward" if covered_item.exact else "set the text in a real font, in front"
    consequence = ", which may then not scan" if get_code_box(covered_item) else ""
    return f"{cover_name} is drawn after sampling, over {covered_name}{consequence}. Move them apart, or {remedy}."


def _find_low_contrast(arrangement: Arrangement) -> Iterator[Finding]:
    for index, item in enumerate(arrangement.items):
        if item.exact and item.label == "text" and (color := parse_color(item.resolved_style.color or "")):
            background = _get_background_color(arrangement, index)
            if background and not has_contrast(color, background):
                message = (
                    f'{format_item_name(arrangement, index)} has the color "{item.resolved_style.color}", which is '
                    "too close to the color behind it to be read. Change or clear its color."
                )
                yield Finding("low_contrast", "warning", message, (index,))


def _get_background_color(arrangement: Arrangement, index: int) -> Rgb | None:
    """Return the explicit color of the frontmost panel or object under the item's center, or else of the canvas."""
    center_box = arrangement.items[index].box.align_inner_box(1, 1)
    for item in reversed(arrangement.items[:index]):
        if item.label != "text" and item.box.intersects(center_box):
            return None if item.exact else parse_color(item.resolved_style.color or "")
    return parse_color(resolve_color(arrangement.document, arrangement.document.background) or "")


def _find_low_resolution(arrangement: Arrangement, find_file: FindFile) -> Iterator[Finding]:
    for index, item in enumerate(arrangement.items):
        if not (entry := item.exact) or entry.exact != "image":
            continue
        try:
            size = read_image_size(find_file(entry.file or ""))
        except LayoutError:
            continue  # `finishing.prepare` reports a missing or damaged file
        scales = item.box.width / size.width, item.box.height / size.height
        if (scale := max(scales) if entry.fit == "cover" else min(scales)) > MAX_ENLARGEMENT:
            message = (
                f"{format_item_name(arrangement, index)} has {size} px and is enlarged {scale:.1f} times, so it will "
                "be blurred. Use a larger file or a smaller box."
            )
            yield Finding("low_resolution", "warning", message, (index,))


def _find_omitted_items(arrangement: Arrangement) -> Iterator[Finding]:
    if indices := tuple(index for index, item in enumerate(arrangement.items) if item.exact):
        remainder = f" and {len(indices) - 1} more" if len(indices) > 1 else ""
        message = (
            f"{format_item_name(arrangement, indices[0])}{remainder} will be missing from the saved image: only MOSS "
            "Press Finish draws exact items. Use it in place of Save Image."
        )
        yield Finding("no_finish", "warning", message, indices)
