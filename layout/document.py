"""The layout document: the official draft format plus optional keys.

Saved workflows and PNGs contain these documents, so a key may be added but never renamed or given a new meaning.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    PlainSerializer,
    Tag,
    model_validator,
)

from .errors import truncate_text
from .geometry import Size

VERSION = 1
MIN_SIDE, MAX_SIDE = 64, 16384
MAX_BOXES = 2000
MAX_COLUMNS = 24
BLANK_CELL = "\u00a0"  # prints nothing, but unlike an empty cell it does not make its row a section heading
MAX_DEPTH = 12
MAX_TEXT_LENGTH = 20_000


def _validate_box_area(edges: tuple[float, ...]) -> tuple[float, ...]:
    if edges[2] <= edges[0] or edges[3] <= edges[1]:
        raise ValueError("the box is empty: its last two numbers must be greater than its first two")
    return edges


def _serialize_edges(edges: tuple[float, ...]) -> list[float]:
    return [int(edge) if edge == int(edge) else edge for edge in edges]


Edge = Annotated[float, Field(ge=-4 * MAX_SIDE, le=4 * MAX_SIDE, allow_inf_nan=False)]
Edges = Annotated[tuple[Edge, Edge, Edge, Edge], AfterValidator(_validate_box_area), PlainSerializer(_serialize_edges)]
Side = Annotated[int, Field(ge=MIN_SIDE, le=MAX_SIDE)]
Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
Phrase = Annotated[str, Field(max_length=500)]
Phrases = Annotated[list[Phrase], Field(max_length=64)]
FormatKey = Annotated[str, Field(pattern=r"^[0-9]+x[0-9]+$")]
Label = Literal["text", "object", "character"]
ExactKind = Literal["image", "qr", "type"]
Role = Literal["title", "subtitle", "heading", "body", "small"]
Align = Literal["left", "center", "right"]


class StrictModel(BaseModel):
    # Otherwise the value of a misspelled key would be silently dropped.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Style(StrictModel):
    """The appearance of text. Every key except `size` is described in the caption."""

    role: Role | None = Field(default=None, description="Sets the size of text in a block, and its default style.")
    font: Phrase | None = Field(default=None, description="A description of the font, such as 'bold condensed serif'.")
    color: Phrase | None = Field(default=None, description="A name in the document's palette, a color name or #rrggbb.")
    align: Align | None = None
    size: float | None = Field(default=None, ge=0.2, le=8, description="Multiplies the role's size, in a block.")


class Styled(Style):
    style: Phrase | None = Field(default=None, description="A name in the document's styles. Other keys override it.")


class BaseEntry(Styled):
    id: Phrase | None = Field(default=None, description="Identifies the entry in reports. The editor assigns one.")
    caption: Text = Field(default="", description="Describes the item, or the panel behind a block's contents.")
    bbox: Edges | None = Field(
        default=None, description="[left, top, right, bottom] in pixels. Not used inside a block."
    )
    formats: dict[FormatKey, Edges] = Field(
        default_factory=dict, description="Manually positioned boxes for other sizes, keyed like '1920x1080'."
    )
    anchor_x: Literal["left", "center", "right", "stretch"] | None = None
    anchor_y: Literal["top", "middle", "bottom", "stretch"] | None = None
    weight: float = Field(default=1, ge=0.05, le=20, description="Its relative size within the parent block.")
    locked: bool = Field(default=False, description="The editor does not move it.")
    hidden: bool = Field(default=False, description="Omitted from the prompt.")


class Item(BaseEntry):
    """One box in the prompt."""

    label: Label
    text: Text | None = Field(default=None, description="The text, exactly as it should be printed.")
    tags: Phrases = Field(default_factory=list)
    palette: Phrases = Field(default_factory=list)
    aspect: float | None = Field(
        default=None, ge=0.001, le=1000, description="Width divided by height, for an image in a block."
    )
    exact: ExactKind | None = Field(
        default=None, description="The model leaves its box empty, and MOSS Press Finish draws the item."
    )
    file: Phrase | None = Field(default=None, description="An exact image's name in ComfyUI's input directory.")
    fit: Literal["contain", "cover"] = Field(
        default="contain", description="Whether an exact image is shown whole, or cropped to fill its box."
    )
    data: Text | None = Field(default=None, description="The text that a QR code encodes, such as a URL.")
    font_file: Phrase | None = Field(
        default=None,
        description="Exact type's font: a file in ComfyUI's input directory, or an installed font's file name.",
    )

    @model_validator(mode="after")
    def _check_exact(self) -> "Item":
        if self.exact and (self.exact == "type") != (self.label == "text"):
            label = "text" if self.exact == "type" else "object"
            raise ValueError(f'an item with "exact": "{self.exact}" needs the label "{label}"')
        return self


class Block(BaseEntry):
    gap: float | None = Field(default=None, ge=0, le=10, description="Space between entries, in heights of body text.")
    padding: float | None = Field(
        default=None, ge=0, le=10, description="Space inside the edge, in heights of body text."
    )
    valign: Literal["top", "middle", "bottom", "spread"] | None = None
    across: int | None = Field(
        default=None, ge=1, le=MAX_COLUMNS, description="The number of grid cells, or table parts, side by side."
    )
    fill: Phrase | None = Field(default=None, description="The color of the panel behind the contents.")


class Group(Block):
    """Entries arranged vertically, horizontally or in a grid."""

    block: Literal["stack", "columns", "grid"]
    items: list["Entry"] = Field(default_factory=list)
    turn: bool = Field(default=True, description="Whether another format may change its direction.")


class Column(Styled):
    caption: Text = ""
    below: bool | None = Field(
        default=None, description="Position its cells under the first column's, like a dish's description."
    )


class Table(Block):
    """Rows of text in aligned columns. A row with only a first cell is a section heading."""

    block: Literal["table"]
    rows: list[Annotated[list[Text], Field(max_length=MAX_COLUMNS)]] = Field(default_factory=list, max_length=MAX_BOXES)
    columns: list[Column] = Field(default_factory=list, max_length=MAX_COLUMNS)
    header: bool = Field(default=False, description="The first row of several cells names the columns.")


def _get_entry_tag(entry: Any) -> str:
    block = entry.get("block") if isinstance(entry, dict) else getattr(entry, "block", None)
    return "Item" if block is None else "Table" if block == "table" else "Group"


Entry = Annotated[
    Annotated[Item, Tag("Item")] | Annotated[Group, Tag("Group")] | Annotated[Table, Tag("Table")],
    Discriminator(_get_entry_tag),
]


class Summary(StrictModel):
    meta: Phrases = Field(default_factory=list, description="Keywords for the medium, such as 'poster'.")
    canvas: Literal["single", "multi_panel", "collage"] | None = None
    palette: Phrases = Field(default_factory=list)
    caption: Text = Field(default="", description="The whole image in a sentence or two.")


class Document(StrictModel):
    """A MOSS Press layout."""

    version: Literal[1] = 1
    width: Side = Field(description="The output width. It is sampled at the nearest multiple of 16.")
    height: Side
    bbox_coord_space: Literal["abs"] = "abs"
    bbox_format: Literal["xyxy"] = "xyxy"
    summary: Summary = Field(default_factory=Summary)
    background: Phrase | None = Field(default=None, description="The color of the page.")
    palette: dict[Phrase, Phrase] = Field(default_factory=dict, max_length=64, description="Colors by name.")
    styles: dict[Phrase, Style] = Field(default_factory=dict, max_length=256, description="Text styles by name.")
    items: list[Entry] = Field(default_factory=list, description="From back to front.")

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @model_validator(mode="after")
    def _check_entries(self) -> "Document":
        for number, entry in enumerate(self.items, 1):
            if entry.bbox is None and not entry.formats:
                raise ValueError(
                    f"item {number} ({format_entry_name(entry)}) has no bbox: add one, or move it into a block"
                )
        box_count = 0
        for entry in walk_entries(self.items):
            box_count += sum(map(len, entry.rows)) if isinstance(entry, Table) else 1
            for styled in [entry, *entry.columns] if isinstance(entry, Table) else [entry]:
                if styled.style and styled.style not in self.styles:
                    style_names = ", ".join(self.styles) or "none"
                    raise ValueError(
                        f'{format_entry_name(entry)} uses the style "{styled.style}"; the styles are: {style_names}'
                    )
        if box_count > MAX_BOXES:
            raise ValueError(
                f"it has {box_count:,} boxes and the limit is {MAX_BOXES:,}: split it into several layouts"
            )
        return self

    def to_dict(self) -> dict[str, Any]:
        """Serialize the document, omitting optional keys that have their default values."""
        required_keys = {"version", "width", "height", "bbox_coord_space", "bbox_format"}
        return self.model_dump(include=required_keys) | self.model_dump(exclude=required_keys, exclude_defaults=True)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), ensure_ascii=False, separators=(",", ":"))


def walk_entries(entries: Sequence[Entry], depth: int = 1) -> Iterator[Entry]:
    """Yield every entry in depth-first order, each block before its children."""
    if entries and depth > MAX_DEPTH:
        raise ValueError(f"blocks are nested more than {MAX_DEPTH} deep: reduce the nesting")
    for entry in entries:
        yield entry
        if isinstance(entry, Group):
            yield from walk_entries(entry.items, depth + 1)


def format_entry_name(entry: Entry) -> str:
    """Return the name by which an error message refers to `entry`."""
    if isinstance(entry, Item):
        excerpt = truncate_text(entry.text or entry.caption or entry.file or entry.data or "")
        return f'"{excerpt}"' if excerpt else f"empty {entry.label}"
    return f"the {entry.block} block"


def assign_unique_ids(document: Document) -> Document:
    """Return a copy of `document` in which every entry has a unique `id`."""
    result = document.model_copy(deep=True)
    existing_ids = {entry.id for entry in walk_entries(result.items)}
    unused_ids = (f"i{number}" for number in count(1) if f"i{number}" not in existing_ids)
    seen_ids = set()
    for entry in walk_entries(result.items):
        if not entry.id or entry.id in seen_ids:
            entry.id = next(unused_ids)
        seen_ids.add(entry.id)
    return result


def remove_private_content(document: Document) -> Document:
    """Return a copy without hidden entries, and without item values that the item's `exact` kind does not use."""
    result = document.model_copy(deep=True)
    result.items = [entry for entry in result.items if not entry.hidden]
    for entry in walk_entries(result.items):
        if isinstance(entry, Group):
            entry.items = _remove_hidden_children(entry)  # before `walk_entries` descends into them
        elif isinstance(entry, Item):
            entry.file = entry.file if entry.exact == "image" else None
            entry.data = entry.data if entry.exact == "qr" else None
            entry.font_file = entry.font_file if entry.exact == "type" else None
            entry.text = None if entry.exact in ("image", "qr") else entry.text
    return result


def _remove_hidden_children(group: Group) -> list[Entry]:
    """A nested grid without `across` derives it from all of `group.items`, so there an empty item replaces each."""
    visible = [child for child in group.items if not child.hidden]
    if not any(
        isinstance(entry, Group) and entry.block == "grid" and not entry.across for entry in walk_entries(visible)
    ):
        return visible
    return [
        Item(label=child.label if isinstance(child, Item) else "object", hidden=True) if child.hidden else child
        for child in group.items
    ]


def create_json_schema() -> dict[str, Any]:
    schema = Document.model_json_schema()
    # `read_layout` distinguishes a document from other JSON by its "version" key.
    schema["required"] = ["version", *schema["required"]]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
