"""Sizes past which a file is refused. All are well above real use."""

from dataclasses import dataclass

from simplextune.errors import InputError


@dataclass
class Limit:
    """The most of something, with what to say of a file that has more."""

    most: int
    fault: str
    advice: str

    def check(self, size: float, subject: str, detail: str = "") -> None:
        if size > self.most:
            raise self.error(subject, detail)

    def error(self, subject: str, detail: str = "") -> InputError:
        fault = self.fault.format(f"{self.most:,}")
        return InputError(f"{subject} {fault}, which is the limit. {detail}{self.advice}")


_COPY = "Save a copy with the rows and columns that you need."

CELL_CHARACTERS = Limit(
    1_000_000,
    "has a cell of more than {} characters",
    "Shorten it or, in CSV, remove a quote mark that is left open there.",
)
LINE_CHARACTERS = Limit(
    20_000_000, "is longer than {} characters", "Check that the file has a line for each row."
)
COLUMNS = Limit(5_000, "has more than {} columns", _COPY)
CELLS_IN_MEMORY = Limit(50_000_000, "has more than {} cells", _COPY)
SHEET_ROWS = Limit(1_048_576, "has more than {} rows", "Save it as CSV.")  # Excel's own limit.
# Empty ones count too, up to each sheet's last filled row and column.
ODS_CELLS = Limit(20_000_000, "spans more than {} cells", "Delete stray cells, or save it as xlsx.")
WORKBOOK_MB = Limit(500, "unpacks to more than {} MB", "Save the sheet that you need as CSV.")
JSON_MB = Limit(500, "is larger than {} MB", "Save it as JSON Lines, which has none.")
ROW_GROUP_MB = Limit(
    500, "has a row group of more than {} MB", "Write it again with a smaller row_group_size."
)
