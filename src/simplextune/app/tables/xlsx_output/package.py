"""A workbook's zip archive: the XML of its parts, their relationships, and saving a copy."""

import io
import posixpath
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import IO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, tostring
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

_CONTENT_TYPES = "[Content_Types].xml"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.{}+xml"
_TYPE_WITH_MACROS = "application/vnd.ms-excel.sheet.macroEnabled.main+xml"
_FORMULA_END = re.compile(rb"</(\w+:)?f>")
_STRICT_NAME = re.compile(
    rb"""((?:xmlns(?::\w+)?|Type|uri)=["'])http://purl\.oclc\.org/ooxml/(\w+)/([\w/-]+)"""
)
_STRICT_CLASS = re.compile(rb"""(<(?:\w+:)?workbook\b[^>]*) conformance=["']strict["']""")
_WORKBOOK_ORDER = (
    *("fileVersion", "fileSharing", "workbookPr", "workbookProtection", "bookViews", "sheets"),
    *("functionGroups", "externalReferences", "definedNames", "calcPr"),
)
_BLANK = {
    _CONTENT_TYPES: f'<Types xmlns="{_PACKAGE}/content-types"><Default Extension="rels" '
    'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    '<Default Extension="xml" ContentType="application/xml"/></Types>',
    "_rels/.rels": f'<Relationships xmlns="{_PACKAGE}/relationships"><Relationship Id="rId1" '
    f'Type="{_RELATIONSHIPS}/officeDocument" Target="xl/workbook.xml"/></Relationships>',
    "xl/_rels/workbook.xml.rels": f'<Relationships xmlns="{_PACKAGE}/relationships"/>',
    "xl/workbook.xml": f'<workbook xmlns="{_MAIN}"><bookViews><workbookView/></bookViews>'
    "<sheets/></workbook>",
}
DECLARATION = b'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\r\n'
_BLOCK_BYTES = 1 << 16


def in_usual_form(content: bytes) -> bytes:
    """An xlsx file as most programs write it, and as openpyxl and `Package` need it.

    Excel's "Strict Open XML" has other namespaces, and some writers have backslashes in the names
    of parts. Any other file is returned as it is.
    """
    with ZipFile(io.BytesIO(content)) as old:
        members = old.infolist()
        indexes = [old.read(each) for each in members if each.filename.endswith(".rels")]
        has_backslashes = any("\\" in each.orig_filename for each in members)
        if not has_backslashes and all(_usual_index(each) == each for each in indexes):
            return content
        with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as new:
            for member in members:
                name, part = member.filename.replace("\\", "/"), old.read(member)
                if name.endswith(".rels") or name == _CONTENT_TYPES:
                    part = _usual_index(part)
                elif name.endswith(".xml"):
                    part = _STRICT_CLASS.sub(rb"\1", _usual_namespaces(part))
                new.writestr(name, part)
    return buffer.getvalue()


def _usual_namespaces(xml: bytes) -> bytes:
    def usual(match: re.Match[bytes]) -> bytes:
        path = re.sub(rb"(extended|custom)Properties$", rb"\1-properties", match[3])
        return b"%shttp://schemas.openxmlformats.org/%s/2006/%s" % (match[1], match[2], path)

    return _STRICT_NAME.sub(usual, xml)


def _usual_index(xml: bytes) -> bytes:
    """A list of parts or relationships. A link to a file outside the workbook is left alone."""
    inside = re.compile(rb"<(?![^>]*External)[^>]*>")
    return inside.sub(lambda tag: tag[0].replace(b"\\", b"/"), _usual_namespaces(xml))


class Package:
    """A workbook in memory. Parts are copied as they are, unless edited, replaced or removed."""

    def __init__(self, content: bytes | None = None) -> None:
        """Open an xlsx file's bytes, or without them start a workbook that has no sheet yet."""
        if content is None:
            with ZipFile(buffer := io.BytesIO(), "w") as archive:
                for name, text in _BLANK.items():
                    archive.writestr(name, text)
            content = buffer.getvalue()
        self._archive = ZipFile(io.BytesIO(content))
        # The names of parts are not case-sensitive. The dictionary keeps the archive's order.
        names = (name for name in self._archive.namelist() if not name.endswith("/"))
        self._names = {name.lower(): name for name in names}
        self._edited: dict[str, Element] = {}
        self._replaced: dict[str, Iterable[IO[bytes]]] = {}
        [self.workbook] = self.related("", "officeDocument").values()

    def open(self, part: str) -> IO[bytes]:
        return self._archive.open(part)

    def verify(self) -> None:
        if part := self._archive.testzip():
            raise BadZipFile(f"{part} cannot be unpacked")

    def has_formulas(self) -> bool:
        for part in self.related(self.workbook, "worksheet").values():
            with self.open(part) as stream:
                end = b""  # Of the previous block, in case it ends within a tag.
                while block := stream.read(1 << 16):
                    if _FORMULA_END.search(end + block):
                        return True
                    end = block[-32:]
        return False

    def read(self, part: str) -> Element:
        """A part's XML, for reading only. Use `edit` to change it."""
        if part in self._edited:
            return self._edited[part]
        with self.open(part) as stream:
            *_, root = parse_in_steps(stream)
        return root

    def edit(self, part: str) -> Element:
        """A part's XML, which is saved with whatever changes are made to it."""
        self._edited[part] = self.read(part)
        return self._edited[part]

    def replace(self, part: str, pieces: Iterable[IO[bytes]]) -> None:
        """Save the pieces, one after another, in place of a part that is too large for memory."""
        self._replaced[part] = pieces

    def related(self, source: str, kind: str) -> dict[str, str]:
        """The parts of one kind that `source` refers to, by the id of the relationship."""
        index = self._relationships_of(source)
        found = {}
        for link in self.read(index) if index else ():
            if link.get("Type", "").endswith(f"/{kind}"):
                path = posixpath.join("/", posixpath.dirname(source), link.attrib["Target"])
                name = posixpath.normpath(path).lstrip("/").lower()
                if part := self._names.get(name) or self._names.get(unquote(name)):
                    found[link.attrib["Id"]] = part
        return found

    def remove(self, source: str, kind: str) -> None:
        """Remove the parts of one kind that `source` refers to, and the parts under them."""
        index = self._relationships_of(source)
        for identifier, part in self.related(source, kind).items():
            if own := self._relationships_of(part):
                for link in list(self.read(own)):
                    self.remove(part, link.attrib["Type"].rpartition("/")[2])
                del self._names[own.lower()]
            del self._names[part.lower()]
            self._set_type(part, None)
            links = self.edit(str(index))
            links[:] = [link for link in links if link.get("Id") != identifier]

    def add(self, kind: str, stem: str, tag: str) -> tuple[str, str]:
        """Add an empty part to the workbook. Return its name and the id of its relationship."""
        folder = posixpath.dirname(self.workbook)
        # Some readers look for styles.xml by name, and for sheet1.xml.
        numbers = ["", *range(2, len(self._names) + 2)] if kind == "styles" else count(1)
        targets = (f"{stem}{number}.xml" for number in numbers)
        target = next(t for t in targets if posixpath.join(folder, t).lower() not in self._names)
        part = posixpath.join(folder, target)
        self._names[part.lower()] = part
        self._edited[part] = Element(tag, xmlns=self.read(self.workbook).attrib["xmlns"])
        self._set_type(part, _TYPE.format(kind))
        links = self.edit(str(self._relationships_of(self.workbook)))
        taken = {link.get("Id") for link in links}
        identifier = next(f"rId{number}" for number in count(1) if f"rId{number}" not in taken)
        SubElement(
            links, "Relationship", Id=identifier, Type=f"{_RELATIONSHIPS}/{kind}", Target=target
        )
        return part, identifier

    def sheets(self) -> dict[str, str | None]:
        """Each sheet's part by its title, in order. A sheet that is only a chart has None."""
        parts = self.related(self.workbook, "worksheet")
        return {
            sheet.attrib["name"]: next(
                (parts.get(value) for key, value in sheet.items() if key.endswith(":id")), None
            )
            for sheet in self.read(self.workbook).iterfind("sheets/sheet")
        }

    def add_sheet(self, title: str, state: str = "visible") -> str:
        """Add an empty sheet after the others, and return its part."""
        part, identifier = self.add("worksheet", "worksheets/sheet", "worksheet")
        sheets = self.workbook_element("sheets")
        number = 1 + max((int(sheet.attrib["sheetId"]) for sheet in sheets), default=0)
        link = {"xmlns:r": _RELATIONSHIPS, "r:id": identifier}
        SubElement(sheets, "sheet", link, name=title, sheetId=str(number), state=state)
        return part

    def workbook_element(self, tag: str) -> Element:
        return child(self.edit(self.workbook), tag, _WORKBOOK_ORDER)

    def save(self, path: Path, with_macros: bool) -> None:
        # Excel refuses a file whose declared type does not match its extension.
        content_type = _TYPE_WITH_MACROS if with_macros else _TYPE.format("sheet.main")
        self._set_type(self.workbook, content_type)
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            for part in self._names.values():
                member = ZipInfo(part)
                member.compress_type = ZIP_DEFLATED
                pieces, member.file_size = self._content(part)
                with archive.open(member, "w") as target:
                    for piece in pieces:
                        shutil.copyfileobj(piece, target)

    def _content(self, part: str) -> tuple[list[IO[bytes]], int]:
        """A part's pieces and its size, from which zipfile decides whether it needs ZIP64."""
        if part in self._replaced:
            pieces = list(self._replaced[part])
        elif part in self._edited:
            pieces = [io.BytesIO(DECLARATION + serialize(self._edited[part]))]
        else:
            return [self.open(part)], self._archive.getinfo(part).file_size
        size = sum(piece.seek(0, io.SEEK_END) for piece in pieces)
        for piece in pieces:
            piece.seek(0)
        return pieces, size

    def _relationships_of(self, source: str) -> str | None:
        folder, name = posixpath.split(source)
        return self._names.get(posixpath.join(folder, "_rels", f"{name}.rels").lower())

    def _set_type(self, part: str, content_type: str | None) -> None:
        types = self.read(_CONTENT_TYPES)
        own = [each for each in types if each.get("PartName", "").lower() == f"/{part.lower()}"]
        if [each.get("ContentType") for each in own] == ([content_type] if content_type else []):
            return
        self._edited[_CONTENT_TYPES] = types
        types[:] = [each for each in types if each not in own]
        if content_type:
            SubElement(types, "Override", PartName=f"/{part}", ContentType=content_type)


def parse_in_steps(stream: IO[bytes]) -> Iterator[Element]:
    """Yield the root element after each block of the stream, with what has been read so far.

    Namespaces are not resolved: their prefixes and declarations stay plain names and attributes.
    ElementTree's own parser would rename the prefixes and drop unused declarations, and Excel
    refuses a part whose `mc:Ignorable` attribute names a prefix that is not declared.
    """
    builder, parser = TreeBuilder(), expat.ParserCreate()
    document = builder.start("document", {})

    def start_root(tag: str, attributes: dict[str, str]) -> None:
        prefix, _, name = tag.rpartition(":")
        parser.StartElementHandler = builder.start
        if prefix:  # Some programs write <x:row>. Make that namespace the default one.
            attributes["xmlns"], own = attributes[f"xmlns:{prefix}"], f"{prefix}:"
            parser.StartElementHandler = lambda tag, a: builder.start(tag.removeprefix(own), a)
            parser.EndElementHandler = lambda tag: builder.end(tag.removeprefix(own))
        builder.start(name, attributes)

    parser.buffer_text = True
    parser.StartElementHandler = start_root
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    while True:
        block = stream.read(_BLOCK_BYTES)
        parser.Parse(block, not block)
        yield from document
        if not block:
            return


def serialize(element: Element) -> bytes:
    # A parser turns a bare carriage return into a line feed.
    return tostring(element, encoding="unicode").replace("\r", "&#13;").encode()


def child(parent: Element, tag: str, order: Sequence[str]) -> Element:
    """The child with this tag. If there is none, it is added where the schema's `order` has it."""
    found = parent.find(tag)
    if found is None:
        earlier = order[: order.index(tag)]
        position = max((i + 1 for i, each in enumerate(parent) if each.tag in earlier), default=0)
        parent.insert(position, found := Element(tag))
    return found


def append_counted(parent: Element, element: Element) -> int:
    """Append to a list that states its own length, and return the element's index."""
    parent.append(element)
    parent.set("count", str(len(parent)))
    return len(parent) - 1


def is_true(element: Element, attribute: str) -> bool:
    return element.get(attribute) in ("1", "true")
