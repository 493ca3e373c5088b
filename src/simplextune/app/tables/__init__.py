"""Reading and writing users' files: CSV, TSV, xlsx, JSON Lines, JSON and Parquet.

To add a column, in memory that does not grow with the file::

    check_output(output, inputs=[path], force=force)
    with table_writer(output) as add:  # A path, or a text stream for CSV.
        for chunk in read_chunks(path):
            add(chunk.with_columns({chunk.free_name("line"): chunk.lines}))

`reading` picks a format's reader. For CSV and workbooks, `header` finds the header and `grid` the
rows of data. `writing` picks the writer, and `xlsx_output` edits a copy of the user's workbook.
Column names match whatever their case and spacing. Whatever is skipped or merged gets a notice.
"""

from simplextune.app.tables.cells import is_blank
from simplextune.app.tables.reading import read_chunks, read_table, read_text
from simplextune.app.tables.table import Table
from simplextune.app.tables.writing import (
    check_fits,
    check_output,
    table_writer,
    write_form,
    write_table,
)
from simplextune.app.tables.xlsx_output import Tint

__all__ = [
    "Table",
    "Tint",
    "check_fits",
    "check_output",
    "is_blank",
    "read_chunks",
    "read_table",
    "read_text",
    "table_writer",
    "write_form",
    "write_table",
]
