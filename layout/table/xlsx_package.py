"""Streams the XML parts of an XLSX file (ECMA-376).

Elements are matched by local name, so Strict and Transitional files read alike. openpyxl's reader does not open Strict
files, rejects a workbook for an empty style, and in streaming mode omits hidden rows, hyperlinks and merged cells.
"""

import posixpath
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, XMLPullParser
from zipfile import ZipFile

from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from openpyxl.utils.escape import unescape

from ..errors import TableError

MAX_UNPACKED_BYTES = 300 * 1024 * 1024  # of one part that is read to its end
CHUNK_BYTES = 16 * 1024


class Relationship(NamedTuple):
    kind: str  # the last segment of its type URI, such as "worksheet"
    target: str  # a part name, or the address of a hyperlink


class CellStyle(NamedTuple):
    format_id: int = 0
    format_code: str | None = None  # None for a built-in format
    has_quote_prefix: bool = False  # the value was typed after an apostrophe


def get_flag(element: Element, name: str) -> bool:
    return element.get(name) in ("1", "true")


def get_relationship_id(element: Element) -> str:
    return next((value for name, value in element.items() if name.endswith("}id")), "")


def unescape_text(text: str) -> str:
    """Decode `_xHHHH_` escapes, which are UTF-16 code units."""
    return unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace") if "_x" in text else text


def read_rich_text(element: Element) -> str:
    """Join the runs of an `si` or `is` element, without its phonetic annotations (`rPh`)."""
    texts = (child.text if child.tag == "t" else child.findtext("t") for child in element if child.tag in ("t", "r"))
    return unescape_text("".join(text or "" for text in texts))


class XlsxPackage:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._entries = {entry.filename.replace("\\", "/").lower(): entry for entry in archive.infolist()}
        workbook_part = dict(self.read_relationships("").values())["officeDocument"]
        relationships = self.read_relationships(workbook_part)
        self._part_by_kind = dict(relationships.values())
        self._shared_strings: list[str] = []
        self.sheet_parts: dict[str, str] = {}  # of the visible worksheets, by title
        self.epoch = WINDOWS_EPOCH
        self.needs_recalculation = False
        for element in self.iterate_elements(workbook_part, ("sheet", "workbookPr", "calcPr")):
            if element.tag == "sheet":
                relationship = relationships.get(get_relationship_id(element))
                if relationship and relationship.kind == "worksheet" and element.get("state", "visible") == "visible":
                    self.sheet_parts[unescape_text(element.attrib["name"])] = relationship.target
            elif get_flag(element, "date1904"):
                self.epoch = MAC_EPOCH
            elif get_flag(element, "fullCalcOnLoad"):
                self.needs_recalculation = True

    def iterate_elements(
        self, part: str, tags: Collection[str], start_tags: Collection[str] = (), max_bytes: int | None = None
    ) -> Iterator[Element]:
        """Yield complete elements named in `tags`, and those in `start_tags` before their children.

        With `max_bytes`, only that prefix of the part is parsed. Memory use does not grow with the part's size.
        """
        entry = self._entries[part.lower()]
        if max_bytes is None and entry.file_size > MAX_UNPACKED_BYTES:
            raise TableError(
                f"Its part {part} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB. "
                "Copy the table's cells to a new workbook, or split it."
            )
        parser: Any = XMLPullParser(("start", "end"))
        ancestors: list[Element] = []
        open_count = 0  # of ancestors named in `tags`, whose children must be retained
        with self._archive.open(entry) as stream:
            while (max_bytes is None or stream.tell() < max_bytes) and (chunk := stream.read(CHUNK_BYTES)):
                parser.feed(chunk)
                for event, element in parser.read_events():
                    if event == "start":
                        element.tag = element.tag.rpartition("}")[2]
                        ancestors.append(element)
                        open_count += element.tag in tags
                        if element.tag in start_tags:
                            yield element
                        continue
                    ancestors.pop()
                    if element.tag in tags:
                        open_count -= 1
                        yield element
                    if ancestors and not open_count:
                        ancestors[-1].remove(element)
        if max_bytes is None:
            parser.close()  # raises for a truncated part

    def read_relationships(self, part: str) -> dict[str, Relationship]:
        """Return the relationships of `part` by id. The package's own have the part name ""."""
        directory, name = posixpath.split(part)
        relationships_part = posixpath.join(directory, "_rels", f"{name}.rels")
        if relationships_part.lower() not in self._entries:
            return {}
        relationships = {}
        for element in self.iterate_elements(relationships_part, ("Relationship",)):
            kind, target = element.attrib["Type"].rpartition("/")[2], element.get("Target", "")
            if kind != "hyperlink":
                target = posixpath.normpath(posixpath.join("/", directory, target.replace("\\", "/"))).lstrip("/")
            relationships[element.attrib["Id"]] = Relationship(kind, target)
        return relationships

    @cached_property
    def cell_styles(self) -> dict[int, CellStyle]:
        """By the index in a cell's `s` attribute."""
        format_codes: dict[int, str] = {}
        styles: dict[int, CellStyle] = {}
        part = self._part_by_kind.get("styles", "")
        for element in self.iterate_elements(part, ("numFmts", "cellXfs")) if part.lower() in self._entries else ():
            for index, child in enumerate(element):
                format_id = int(child.get("numFmtId") or 0)
                if element.tag == "numFmts":
                    format_codes[format_id] = child.get("formatCode") or "General"
                else:
                    styles[index] = CellStyle(format_id, format_codes.get(format_id), get_flag(child, "quotePrefix"))
        return styles

    @cached_property
    def _unread_strings(self) -> Iterator[str]:
        return map(read_rich_text, self.iterate_elements(self._part_by_kind["sharedStrings"], ("si",)))

    def get_shared_string(self, index: int) -> str:
        """All sheets share one string table, so it is parsed only as far as `index`."""
        while len(self._shared_strings) <= index and (text := next(self._unread_strings, None)) is not None:
            self._shared_strings.append(text)
        return self._shared_strings[index]
