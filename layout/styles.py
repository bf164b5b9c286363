"""Resolves named styles and palette colors, and describes them in captions."""

from typing import NamedTuple

from .colors import describe_color
from .document import Align, Document, Role, Style, Styled

_ROLE_DESCRIPTIONS = {
    "title": ("large", "title"),
    "subtitle": ("medium", "subtitle"),
    "heading": ("", "heading"),
    "body": ("", "text"),
    "small": ("small", "text"),
}
_ALIGN_DESCRIPTIONS = {"left": ", left aligned", "center": ", centered", "right": ", right aligned", None: ""}


class ResolvedStyle(NamedTuple):
    """Style values after inheritance from blocks and named styles."""

    role: Role | None = None
    font: str | None = None
    color: str | None = None
    align: Align | None = None
    size: float | None = None

    def merge(self, style: "Style | ResolvedStyle | None") -> "ResolvedStyle":
        """Return this style, overridden by each value that `style` sets."""
        if style is None:
            return self
        return ResolvedStyle(
            style.role or self.role,
            style.font or self.font,
            style.color or self.color,
            style.align or self.align,
            style.size or self.size,
        )


def resolve_color(document: Document, color: str | None) -> str | None:
    return (document.palette.get(color, color).strip() or None) if color else None


def merge_explicit_styles(document: Document, entry: Styled, inherited: ResolvedStyle) -> ResolvedStyle:
    """Override `inherited` with the named style of `entry`, and then with its own keys."""
    return inherited.merge(document.styles.get(entry.style or "")).merge(entry)


def resolve_text_style(document: Document, entry: Styled, inherited: ResolvedStyle) -> ResolvedStyle:
    """Return the style of a text entry. Unset values default to the document style named after its role."""
    explicit_style = merge_explicit_styles(document, entry, inherited)
    resolved_style = ResolvedStyle().merge(document.styles.get(explicit_style.role or "")).merge(explicit_style)
    return resolved_style._replace(color=resolve_color(document, resolved_style.color))


def join_sentences(caption: str, addition: str) -> str:
    if not addition or not caption.strip():
        return addition or caption
    caption = caption.rstrip()
    return f"{caption}{'' if caption[-1] in '.!?。！？' else '.'} {addition}"


def create_text_caption(caption: str, resolved_style: ResolvedStyle) -> str:
    """Append a description of `resolved_style` to `caption`. An empty style leaves a non-blank caption unchanged."""
    if caption.strip() and not (
        resolved_style.role or resolved_style.font or resolved_style.color or resolved_style.align
    ):
        return caption
    size, noun = _ROLE_DESCRIPTIONS[resolved_style.role or "body"]
    description = " ".join(
        word for word in (size, describe_color(resolved_style.color or ""), resolved_style.font, noun) if word
    )
    return join_sentences(
        caption, f"{description[0].upper()}{description[1:]}{_ALIGN_DESCRIPTIONS[resolved_style.align]}."
    )


def create_object_caption(caption: str, color: str | None) -> str:
    return join_sentences(caption, f"In {describe_color(color)}.") if color and caption.strip() else caption
