"""Converting a cell to text, normalising it for comparison, and escaping formulas."""

import json
import math
import re
import unicodedata
from datetime import date, datetime, time
from typing import Any

Cell = Any  # A string in a CSV file; elsewhere also None, a number, a date, a list and so on.

# A CSV file spells errors in the spreadsheet's language: #REF!, #¡VALOR!, #N/D, #NV, Err:502.
_ERROR = re.compile(
    r"#[¡¿]?[^\W\d][\w/. ]{1,15}[!?]|#[^\W\d]/[^\W\d]|Err:\d{3}|"
    r"#(NV|ND|YOK|HIÁNYZIK|NEDOSTUPNÝ|NENÍ_K_DISPOZICI|GETTING_DATA)"
)
_FORMULA = re.compile(r"\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(
    r"\s*[+-][$€£]?[.,]?\d(?:[\d.,]|\s(?=\d{3}(?!\d)))*+([eE][+-]?\d+)?\s?[%$€£]?\s*"
)
_UNPRINTABLE = re.compile("[\0\ufeff\ud800-\udfff]|\x1b\\[[0-9;]*m")  # The last is ANSI colours.
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


class ErrorValue(str):
    """The text of a workbook's cell whose type says that it is an error."""


def is_blank(cell: Cell) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def is_error(cell: Cell) -> bool:
    """Whether the cell holds what a spreadsheet shows for a formula that failed."""
    if not isinstance(cell, str):
        return False
    is_spelled = _ERROR.fullmatch(cell.strip()) and (cell.isupper() or cell.startswith("Err:"))
    return isinstance(cell, ErrorValue) or bool(is_spelled)


def is_void(cell: Cell) -> bool:
    """Whether a label cell has no value: it is blank, or holds a formula error."""
    return not clean(cell) or is_error(cell)


def spell(cell: Cell) -> str:
    """The cell as a text file would hold it."""
    if isinstance(cell, str):
        return cell
    if is_blank(cell):
        return ""
    if isinstance(cell, bool | list | tuple | dict):
        return json.dumps(cell, ensure_ascii=False, default=spell)
    if isinstance(cell, datetime):
        is_day = cell.time() == time() and cell.tzinfo is None
        return str(cell.date() if is_day else cell)
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


def clean(cell: Cell) -> str:
    """The cell as stripped NFC text, with line breaks and non-breaking spaces normalised.

    Unprintable characters are removed, and so is an apostrophe that escapes a formula.
    """
    text = spell(cell).replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    text = unicodedata.normalize("NFC", _UNPRINTABLE.sub("", text)).strip()
    return text[1:].strip() if text.startswith("'") and is_formula(text[1:]) else text


def fold(cell: Cell) -> str:
    """A comparison key that ignores case, spacing, and the style of quotes and dashes."""
    text = unicodedata.normalize("NFKC", clean(cell)).translate(_STRAIGHT)
    return " ".join(text.casefold().split())


def is_formula(text: str) -> bool:
    """Whether a spreadsheet that opens a CSV file would try to compute this text."""
    return bool(_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)


def guard(text: str) -> str:
    """The text for a CSV file, with an apostrophe before what would run as a formula.

    A formula that has apostrophes already gets one more, so that `unguard` is an exact inverse.
    """
    return f"'{text}" if is_formula(text.lstrip("'")) else text


def unguard(text: str) -> str:
    """A CSV file's cell without the apostrophe that `guard` adds."""
    return text[1:] if text.startswith("'") and is_formula(text.lstrip("'")) else text


def quote(cell: Cell) -> str:
    """The cell, short and on one line, for a message."""
    text = " ".join(clean(cell).split())
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'
