"""Sizes past which a file is refused. All are well above real use."""

MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 20_000_000
MAX_COLUMNS = 5_000
MAX_CLASSES = 1_000
MAX_UNPACKED_BYTES = 500_000_000  # A workbook, or one row group of a Parquet file.
MAX_JSON_BYTES = 500_000_000
MAX_CELLS_IN_MEMORY = 50_000_000
MAX_ODS_CELLS = 20_000_000  # Empty ones too, up to each sheet's last filled row and column.
SHEET_ROWS = 1_048_576  # Excel's own limit.
