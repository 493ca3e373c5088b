"""Writing xlsx files: a new workbook, or a copy of the input with one sheet edited.

An xlsx file is a zip archive of XML parts. openpyxl rebuilds every part when it saves, and drops
the results of formulas, charts and whatever else it has no model of. So this package edits the few
parts that must change, and copies the others byte for byte.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from simplextune.app.tables.cells import Cell


class Tint(Enum):
    """A cell's background: light blue for a value that was filled in, amber for one to check.

    The colours are in no spreadsheet's palette, so they can be told from a user's own.
    """

    FILLED = "FFDCEBFA"
    DOUBTFUL = "FFFFDF9E"


Tints = Mapping[str, Sequence[Tint | None]]  # By column, one for each row.
Choices = Mapping[str, Sequence[Cell]]  # By column, the values of its dropdown.


@dataclass(frozen=True)
class SheetOptions:
    """`table_writer` and `write_form` describe these."""

    as_text: Collection[str] = ()
    choices: Choices = field(default_factory=dict)
    several: bool = False
    copy: bool = False
    is_form: bool = False
