"""What a caller can ask of a sheet, besides its values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from simplextune.tables.cells import Cell
from simplextune.tables.xlsx_output.styles import Tint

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
