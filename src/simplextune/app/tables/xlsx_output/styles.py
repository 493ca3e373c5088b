"""A workbook's cell styles, and new ones derived from them."""

from copy import deepcopy
from functools import cache
from xml.etree.ElementTree import Element, SubElement, fromstring

from openpyxl.styles.numbers import BUILTIN_FORMATS_REVERSE

from simplextune.app.tables.xlsx_output.markup import append_counted, child, serialize
from simplextune.app.tables.xlsx_output.options import Tint
from simplextune.app.tables.xlsx_output.package import Package

GENERAL, TEXT = "General", "@"
_FIRST_CUSTOM_FORMAT = 164
_XF = '<xf numFmtId="0" fontId="0" fillId="0" borderId="0"{}/>'
_REQUIRED = {  # In the schema's order. Excel reserves the first two fills.
    "fonts": ['<font><sz val="11"/><name val="Calibri"/><family val="2"/></font>'],
    "fills": [f'<fill><patternFill patternType="{kind}"/></fill>' for kind in ("none", "gray125")],
    "borders": ["<border><left/><right/><top/><bottom/><diagonal/></border>"],
    "cellStyleXfs": [_XF.format("")],
    "cellXfs": [_XF.format(' xfId="0"')],
    "cellStyles": ['<cellStyle name="Normal" xfId="0" builtinId="0"/>'],
}
_ORDER = ("numFmts", *_REQUIRED)


class Styles:
    """Each method takes the index of a style, and returns that of a variant of it.

    Existing styles are never changed, and one that is already there is not added again.
    """

    def __init__(self, package: Package) -> None:
        parts = list(package.related(package.workbook, "styles").values())
        self._root = package.edit(
            parts[0] if parts else package.add("styles", "styles", "styleSheet")[0]
        )
        for tag, defaults in _REQUIRED.items():
            for default in defaults[len(self._list(tag)) :]:
                append_counted(self._list(tag), fromstring(default))
        self._indices: dict[str, dict[bytes, int]] = {}
        # These are called for every cell, with few different arguments.
        self.formatted = cache(self._formatted)
        self.tinted = cache(self._tinted)
        self.quoted = cache(self._quoted)
        self.bordered_like = cache(self._bordered_like)

    def is_general(self, style: int) -> bool:
        return self._style(style).get("numFmtId", "0") == "0"

    def bold(self, style: int) -> int:
        font = deepcopy(self._list("fonts")[int(self._style(style).get("fontId", 0))])
        font.insert(0, Element("b"))
        return self._variant(style, fontId=self._index("fonts", font), applyFont=1)

    def wrapped(self, style: int) -> int:
        variant = deepcopy(self._style(style))
        variant.set("applyAlignment", "1")
        child(variant, "alignment", ["alignment"]).attrib.update(vertical="top", wrapText="1")
        return self._index("cellXfs", variant)

    def _formatted(self, style: int, code: str) -> int:
        number = BUILTIN_FORMATS_REVERSE.get(code)
        if number is None:
            formats = self._list("numFmts")
            known = {each.get("formatCode"): int(each.attrib["numFmtId"]) for each in formats}
            if (number := known.get(code)) is None:
                # Conditional formats define number formats too, under ids of the same series.
                taken = (int(each.attrib["numFmtId"]) + 1 for each in self._root.iter("numFmt"))
                number = max([_FIRST_CUSTOM_FORMAT, *taken])
                append_counted(formats, Element("numFmt", numFmtId=str(number), formatCode=code))
        if self._style(style).get("numFmtId", "0") == str(number):
            return style
        return self._variant(style, numFmtId=number, applyNumberFormat=1)

    def _tinted(self, style: int, tint: Tint | None) -> int:
        """Set the background. None removes a tint from an earlier run, but no other colour."""
        if tint is None:
            fill = int(self._style(style).get("fillId", 0))
            colours = (
                c.get("rgb") for f in self._list("fills")[fill:][:1] for c in f.iter("fgColor")
            )
            is_tint = any(colour == each.value for colour in colours for each in Tint)
            return self._variant(style, fillId=0) if is_tint else style
        pattern = SubElement(solid := Element("fill"), "patternFill", patternType="solid")
        SubElement(pattern, "fgColor", rgb=tint.value)
        SubElement(pattern, "bgColor", indexed="64")
        return self._variant(style, fillId=self._index("fills", solid), applyFill=1)

    def _quoted(self, style: int) -> int:
        """The style of a text that stays a text when someone edits its cell."""
        return self._variant(style, quotePrefix=1)

    def _bordered_like(self, style: int, other: int) -> int:
        border = self._style(other).get("borderId", "0")
        return style if border == "0" else self._variant(style, borderId=border, applyBorder=1)

    def _list(self, tag: str) -> Element:
        return child(self._root, tag, _ORDER)

    def _style(self, style: int) -> Element:
        styles = self._list("cellXfs")
        return styles[style if style < len(styles) else 0]

    def _variant(self, style: int, **attributes: object) -> int:
        variant = deepcopy(self._style(style))
        variant.attrib.update({name: str(value) for name, value in attributes.items()})
        return self._index("cellXfs", variant)

    def _index(self, tag: str, element: Element) -> int:
        entries = self._list(tag)
        if tag not in self._indices:
            self._indices[tag] = {serialize(each): i for i, each in enumerate(entries)}
        known, key = self._indices[tag], serialize(element)
        if key not in known:
            known[key] = append_counted(entries, element)
        return known[key]
