"""What the user said about how to read a data file."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from simplextune.app.tables import Table, read_chunks, read_table
from simplextune.errors import InputError, collect_notices
from simplextune.store.files import StrPath


@dataclass(frozen=True)
class DataOptions:
    """The user's choices for reading a file. Whatever is None is found from the file.

    Attributes
    ----------
    text, label : sequence of str, optional
        The names of the text and the label columns.
    pair : str, optional
        The name of the column that holds the second text of each pair.
    teacher : str, optional
        The name of a column of earlier guesses.
    sheet, encoding, header_row : optional
        As in `simplextune.app.tables.read_table`.
    """

    text: Sequence[str] | None = None
    pair: str | None = None
    label: Sequence[str] | None = None
    sheet: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    teacher: str | None = None

    def read(self, path: StrPath, expected: Iterable[str] = ()) -> Table:
        """Read a whole file. `expected` are more column names that help to find its header."""
        return read_table(path, **self._reader_arguments(expected))

    def read_all(self, paths: Sequence[StrPath]) -> list[Table]:
        """Read a file, and those that go with it."""
        first = self.read(paths[0])
        return [first, *(self.read_another(path, first) for path in paths[1:])]

    def read_another(self, path: StrPath, first: Table) -> Table:
        """Read a file that goes with `first`, and whose header may be on another row.

        A sheet from `suggest` has its header on row 1, wherever the first file has it.
        """
        options = self
        if self.header_row is not None and str(path) != "-":
            options = replace(self, header_row=None)
            with suppress(InputError), collect_notices():
                if any(map(self.read(path).matching, first.columns)):
                    options = self
        return options.read(path, first.columns)

    def read_chunks(
        self, path: StrPath, expected: Iterable[str] = ()
    ) -> Generator[Table, None, None]:
        """Read a file a chunk of rows at a time."""
        return read_chunks(path, **self._reader_arguments(expected))

    def _reader_arguments(self, expected: Iterable[str]) -> dict[str, Any]:
        named = [*(self.text or ()), *(self.label or ()), *filter(None, [self.pair, self.teacher])]
        return {
            "sheet": self.sheet,
            "encoding": self.encoding,
            "header_row": self.header_row,
            "expected_columns": [*named, *expected],
        }
