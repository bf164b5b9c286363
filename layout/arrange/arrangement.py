"""The result of arranging a document: a flat list of items with their boxes."""

from dataclasses import dataclass, field

from ..colors import DEFAULT_BACKGROUND, Rgb, parse_color
from ..document import Block, Document, Entry, Item, Label
from ..errors import truncate_text
from ..geometry import Box
from ..styles import ResolvedStyle, create_object_caption, create_text_caption, resolve_color, resolve_text_style
from ..text.metrics import MeasuredText, WrappedText


@dataclass(slots=True)
class PositionedItem:
    """One item of the prompt, with its box in the document's pixels."""

    source: Entry
    label: Label
    caption: str  # for an exact item, only its display name
    box: Box
    resolved_style: ResolvedStyle
    text: str | None = None
    cell: tuple[int, int] | None = None  # row and column, in a table
    setting: WrappedText | None = None  # None for objects, and for boxes with no area

    @property
    def exact(self) -> Item | None:
        """The source entry if finishing draws this item, or None if the model does."""
        return self.source if isinstance(self.source, Item) and self.source.exact else None

    @property
    def name(self) -> str:
        return (
            truncate_text(self.text or (not self.exact and self.source.caption) or self.caption)
            or f"empty {self.label}"
        )


@dataclass(slots=True)
class Arrangement:
    document: Document
    items: list[PositionedItem] = field(default_factory=list)
    blocks: list[tuple[Block, Box]] = field(default_factory=list)


def create_positioned_text(
    source: Entry, text: str, caption: str, resolved_style: ResolvedStyle, box: Box, wrapped_text: WrappedText | None
) -> PositionedItem:
    return PositionedItem(
        source,
        "text",
        create_text_caption(caption, resolved_style),
        box,
        resolved_style,
        text,
        setting=wrapped_text if box.area else None,
    )


def create_positioned_item(document: Document, item: Item, box: Box) -> PositionedItem:
    """Return `item` positioned to fill `box`."""
    if item.label == "text":
        text = item.text or ""
        resolved_style = resolve_text_style(document, item, ResolvedStyle())
        return create_positioned_text(
            item, text, item.caption, resolved_style, box, MeasuredText(text).fit_to_box(box.width, box.height)
        )
    color = resolve_color(document, item.color)
    if item.exact:
        caption = f"QR code: {item.data or ''}" if item.exact == "qr" else f"Image: {item.file or ''}"
        return PositionedItem(item, item.label, caption.removesuffix(": "), box, ResolvedStyle(color=color))
    object_text = item.text if item.text and item.text.strip() else None
    return PositionedItem(
        item, item.label, create_object_caption(item.caption, color), box, ResolvedStyle(color=color), object_text
    )


def get_background_color(arrangement: Arrangement) -> Rgb:
    return parse_color(resolve_color(arrangement.document, arrangement.document.background) or "") or DEFAULT_BACKGROUND
