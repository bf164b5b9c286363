"""Asks a language model for a plan. It sees the copy under ids, and has nowhere to write it back."""

import json
import re
from dataclasses import replace
from typing import Any

from ...document import Role
from ...errors import truncate_text
from ...geometry import Box
from ...styles import join_sentences
from ...text.metrics import measure_text_width
from ..brief.brief import Brief
from ..brief.passages import Line, Passage, Points, role_of
from ..llm import Messages, Schema
from ..llm.prompts import create_messages
from ..llm.schema import (
    TruncatedText,
    create_array_schema,
    create_enum_schema,
    create_object_schema,
    create_percent_schema,
    create_string_schema,
)
from ..output_filter import OutputFilter
from .content import MOST_CARDS
from .hierarchy import title_index, with_roles
from .palette import COLORS, Palette, legible
from .plan import ANY_PICTURE, Plan
from .rules import FEW_EMS, titled

MOST_ROLES, MOST_SHOWN, MOST_OWN_BOXES = 8, 24, 16
SHOWN_CHARACTERS = 70
ANY_ICON = "A simple icon."
MAX_DESCRIPTION_SHOWN = 2000
# Small models put colours or copy where the typeface belongs.
_TYPEFACE = re.compile(
    r"(?i)serif|sans|script|grotes|gothic|slab|didone|mono|display|brush|callig|hand|stencil|letter|type|font|caps|"
    r"bold|heavy|thin|italic|condensed|narrow|wide|round|geometric|pixel|neon|chalk|deco|marker|体|书法"
)


def _id(index: int) -> str:
    return f"c{index + 1}"


def _shown(passage: Passage) -> str:
    """Enough to plan by. Long copy would only slow the model down."""
    if isinstance(passage, Line):
        return json.dumps(truncate_text(" / ".join(passage.texts), SHOWN_CHARACTERS), ensure_ascii=False)
    if isinstance(passage, Points):
        entries = [truncate_text(entry, 40) for entry in passage.entries[:MOST_CARDS]]
        return f"a list of {len(passage.entries)}: {json.dumps(entries, ensure_ascii=False)}"
    names = [truncate_text(row[0]) for row in passage.rows[:5]]
    return f"a table of {len(passage.rows)} rows: {json.dumps(names, ensure_ascii=False)}"


def _with_users_subject(caption: str, described: str) -> str:
    """The picture that the user described comes first, unless the model's caption has most of its words."""
    if not caption or described == ANY_PICTURE:
        return caption or described
    wanted = re.findall(r"\w{4,}", described.casefold())
    return (
        caption
        if 2 * sum(word in caption.casefold() for word in wanted) > len(wanted)
        else join_sentences(described, caption)
    )


class Planning:
    """The question for one brief, which asks only for what is still open, and the reading of its answers.

    `plain` is the plan by rules. It fills in where the model's words have to be dropped.
    """

    def __init__(self, brief: Brief, arrangements: list[str], own_boxes: bool, plain: Plan) -> None:
        self.brief, self.arrangements, self.plain = brief, arrangements, plain
        self.own_boxes = own_boxes and len(brief.passages) <= MOST_OWN_BOXES
        passages = brief.passages
        self.open_lines = [at for at, p in enumerate(passages) if isinstance(p, Line) and p.is_short and not p.role]
        lists = [passage for passage in passages if not isinstance(passage, Line)]
        only = lists[0] if len(lists) == 1 and brief.wants_picture else None
        self.illustrated = only if isinstance(only, Points) and len(only.entries) <= MOST_CARDS else None
        self.has_little_copy = not lists and sum(map(measure_text_width, brief.texts)) < FEW_EMS / 2
        self.schema = create_object_schema(self._design_fields() | self._writing_fields() | self._box_fields())

    def _design_fields(self) -> dict[str, Schema]:
        colors = create_enum_schema([*COLORS, *self.plain.palette])
        fields = {
            "look": create_string_schema(120),
            "picture": create_string_schema(140),
            "colors": create_object_schema(dict.fromkeys(Palette._fields, colors)),
            "lettering": create_string_schema(40),
            "arrangement": create_enum_schema(self.arrangements),
            "align": create_enum_schema(["left", "center"]),
        }
        if not self.brief.wants_picture or self.arrangements == ["type"]:
            del fields["picture"]
        if len(self.open_lines) > 1:
            has_title = any(role_of(passage) == "title" for passage in self.brief.passages)
            roles = create_enum_schema(["title", "subtitle", "heading", "body", "small"][has_title:])
            fields["roles"] = create_object_schema({_id(index): roles for index in self.open_lines[:MOST_ROLES]})
        if self.illustrated:
            count = len(self.illustrated.entries)
            fields["icons"] = create_array_schema(
                create_string_schema(100 if self.brief.genre.name == "comic" else 50), count, count
            )
        return fields

    def _writing_fields(self) -> dict[str, Schema]:
        brief, fields = self.brief, {}
        if not brief.may_write:
            return {}
        if title_index(brief.passages) is None and (brief.genre.extra_lines or not brief.passages):
            fields["title"] = create_string_schema(48)
        if brief.genre.has_points and self.has_little_copy:
            fields["points"] = create_array_schema(
                create_object_schema(
                    {
                        "heading": create_string_schema(32),
                        "text": create_string_schema(130),
                        "icon": create_string_schema(50),
                    }
                ),
                6,
                3,
            )
        elif brief.genre.extra_lines and self.has_little_copy and len(brief.passages) <= 1:
            fields["lines"] = create_array_schema(create_string_schema(70), brief.genre.extra_lines)
        return fields

    def _box_fields(self) -> dict[str, Schema]:
        if not self.own_boxes:
            return {}
        box, pictures = create_array_schema(create_percent_schema(), 4, 4), 3 * self.brief.wants_picture
        ids = [*["picture"][:pictures], *map(_id, range(len(self.brief.passages)))]
        boxes = create_object_schema(
            dict.fromkeys([*ids, *(key for key in self._writing_fields() if key != "lines")], box)
        )
        return {
            "boxes": boxes,
            "extras": create_array_schema(
                create_object_schema({"caption": create_string_schema(80), "box": box}), pictures
            ),
        }

    def question(self) -> Messages:
        brief, plain = self.brief, self.plain
        copy = [f"{_id(index)}: {_shown(passage)}" for index, passage in enumerate(brief.passages[:MOST_SHOWN])]
        task = {
            "genre": brief.genre.name,
            "size": str(brief.canvas.size),
            "description": truncate_text(brief.description, MAX_DESCRIPTION_SHOWN) or "none given",
            "copy": "\n".join(copy) or "none given",
        }
        # A small model repeats the example's choices, so the example makes those that suit this request.
        shown = {"colors": plain.palette._asdict(), "lettering": plain.lettering}
        return create_messages(
            "design", self.schema, task, shown | {"arrangement": plain.arrangement, "align": plain.align}
        )

    def plan(self, answer: dict[str, Any], screen: OutputFilter) -> Plan:
        plain = self.plain
        named = self._passages(answer, screen)
        passages = titled(self.brief, list(named.values()))
        picture = _with_users_subject(screen.filter_caption(answer.get("picture", "")), plain.picture)
        boxes = {name: Box(*edges) for name, edges in answer.get("boxes", {}).items()}
        # `titled` may have put the subject in front.
        names = ["title"] * (len(passages) - len(named)) + list(named)
        pictures = [(picture, boxes["picture"])] if "picture" in boxes else []
        pictures += [
            (screen.filter_caption(extra["caption"]), Box(*extra["box"])) for extra in answer.get("extras", ())
        ]
        is_typeface = not isinstance(answer["lettering"], TruncatedText) and _TYPEFACE.search(answer["lettering"])
        lettering = screen.filter_caption(answer["lettering"]) if is_typeface else ""
        return Plan(
            # The user's own words stay, so that no subject is lost to a model that strays.
            summary=join_sentences(plain.summary, screen.filter_caption(answer["look"])),
            picture=picture,
            palette=legible(Palette(**answer["colors"]), self.brief.colors),
            lettering=lettering.rstrip(".") or plain.lettering,
            arrangement=answer["arrangement"],
            align=answer["align"],
            passages=with_roles(passages),
            boxes={index: boxes[name] for index, name in enumerate(names) if name in boxes},
            picture_boxes=[pair for pair in pictures if pair[0]],
        )

    def _passages(self, answer: dict[str, Any], screen: OutputFilter) -> dict[str, Passage]:
        """In reading order, by the name that the model knows each by."""
        passages: dict[str, Passage] = {}
        if title := screen.filter_line(answer.get("title", ""), is_heading=True):
            passages["title"] = Line(title, "title")
        roles = self._roles(answer.get("roles", {}), has_title=bool(title))
        for index, passage in enumerate(self.brief.passages):
            if index in roles and isinstance(passage, Line):
                passage = replace(passage, role=roles[index])
            elif passage is self.illustrated and isinstance(passage, Points):
                icons = tuple(map(screen.filter_caption, answer["icons"]))
                passage = replace(passage, pictures=tuple(icon or ANY_ICON for icon in icons))
            passages[_id(index)] = passage
        if points := self._points(answer.get("points", []), screen):
            passages["points"] = points
        for number, line in enumerate(filter(None, map(screen.filter_line, answer.get("lines", ())))):
            passages[f"line {number}"] = Line(line, "body")
        return passages

    def _roles(self, chosen: dict[str, Role], has_title: bool) -> dict[int, Role]:
        """The model's, by index, with one title and one subtitle at most. Any other line is left to the rules."""
        passages = self.brief.passages
        taken = set(map(role_of, passages)) | ({"title"} if has_title else set())
        roles: dict[int, Role] = {}
        for index in self.open_lines:
            role = chosen.get(_id(index))
            is_spent = role in ("title", "subtitle") and role in taken
            if role and not is_spent and not (role == "title" and getattr(passages[index], "is_detail", False)):
                roles[index] = role
                taken.add(role)
        if "title" not in taken:
            return {index: role for index, role in roles.items() if index != title_index(passages)}
        return roles

    def _points(self, points: list[dict[str, str]], screen: OutputFilter) -> Points | None:
        kept = []
        for point in points:
            if entry := screen.filter_line(point["text"]):
                heading = (
                    "" if self.brief.genre.name == "comic" else screen.filter_line(point["heading"], is_heading=True)
                )
                kept.append((entry, heading, screen.filter_caption(point["icon"]) or ANY_ICON))
        if not kept:
            return None
        entries, headings, icons = zip(*kept, strict=True)
        return Points(entries, headings, icons if self.brief.wants_picture else ())
