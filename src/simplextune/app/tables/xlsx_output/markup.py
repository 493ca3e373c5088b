"""Parsing and writing the XML of a workbook's parts."""

from collections.abc import Iterator, Sequence
from typing import IO
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat

DECLARATION = b'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\r\n'
_BLOCK_BYTES = 1 << 16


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
