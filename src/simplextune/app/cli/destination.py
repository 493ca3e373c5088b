"""Where a command writes its rows."""

import sys
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self, TextIO, cast

from simplextune.app.cli.terminal import Results
from simplextune.app.tables import Table, check_fits, check_output, table_writer, write_form
from simplextune.app.tables.writing import Write
from simplextune.app.tables.xlsx_output import Choices


@dataclass(frozen=True)
class Destination:
    """A file, or with no path, stdout."""

    path: str | None
    verbatim: bool

    @classmethod
    def checked(
        cls, path: str | None, data: str, force: bool, verbatim: bool, more: Collection[str] = ()
    ) -> Self:
        """Refuse a path that exists, or is `data` or another of the inputs."""
        if path is None or path == "-":
            return cls(None, verbatim)
        check_output(path, inputs=[data, *more], force=force)
        return cls(path, verbatim)

    @property
    def name(self) -> str:
        return self.path or "standard output"

    @property
    def is_screen(self) -> bool:
        return self.path is None and sys.stdout.isatty()

    def check(self, table: Table) -> None:
        """Refuse a table that is too large for this output, and report what will be lost."""
        check_fits(table, self.path)

    def open(
        self, as_text: Collection[str] = (), choices: Choices | None = None
    ) -> AbstractContextManager[Write]:
        """Open a writer for all the input's rows. An xlsx input is written into a copy of it."""
        return table_writer(
            self._target, verbatim=self.verbatim, as_text=as_text, choices=choices, copy=True
        )

    def write_form(
        self,
        table: Table,
        choices: Choices,
        *,
        several: bool = False,
        as_text: Collection[str] = (),
    ) -> None:
        """Write some rows for a person to fill in."""
        write_form(
            table, self._target, choices, several=several, as_text=as_text, verbatim=self.verbatim
        )

    @property
    def _target(self) -> str | TextIO:
        return self.path or cast(TextIO, Results(marked=sys.platform == "win32"))
