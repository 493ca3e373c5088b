"""What calamine does not report about the sheets of an ods file."""

from dataclasses import dataclass, field
from typing import IO
from xml.etree.ElementTree import iterparse

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@dataclass
class OdsLayout:
    """A sheet's last filled row and column, and its merged cells and hidden rows as in `Sheet`."""

    last_row: int = 0
    last_column: int = 0
    merged: list[tuple[int, int, int]] = field(default_factory=list)
    hidden_rows: list[range] = field(default_factory=list)


def read_layouts(content_xml: IO[bytes]) -> dict[str, OdsLayout]:
    """The layout of each sheet, by its title."""
    layouts, layout, top = {}, OdsLayout(), 1
    for _, element in iterparse(content_xml):
        if element.tag == f"{_TABLE}table":
            layouts[element.get(f"{_TABLE}name", "")] = layout
            layout, top = OdsLayout(), 1
        elif element.tag == f"{_TABLE}table-row":
            rows = range(top, top + int(element.get(f"{_TABLE}number-rows-repeated", 1)))
            if element.get(f"{_TABLE}visibility") in ("collapse", "filter"):
                layout.hidden_rows.append(rows)
            column = 1
            for cell in element:
                after = column + int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if _VALUE_TYPE in cell.attrib:
                    layout.last_row = rows.stop - 1
                    layout.last_column = max(layout.last_column, after - 1)
                if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                    layout.merged.append((column, top, top + height - 1))
                column = after
            top = rows.stop
            element.clear()
    return layouts
