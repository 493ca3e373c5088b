"""Where `predict` and `suggest` write their rows."""

import sys
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self, TextIO, cast

from simplextune.cli.terminal import Results
from simplextune.tables import Table, check_output, table_writer


@dataclass(frozen=True)
class Destination:
    """A file, or with no path, stdout."""

    path: str | None
    verbatim: bool

    @classmethod
    def checked(cls, path: str | None, data: str, force: bool, verbatim: bool) -> Self:
        if path is None or path == "-":
            return cls(None, verbatim)
        check_output(path, inputs=[data], force=force)
        return cls(path, verbatim)

    @property
    def name(self) -> str:
        return self.path or "standard output"

    @property
    def is_screen(self) -> bool:
        return self.path is None and sys.stdout.isatty()

    def open(
        self, as_text: Collection[str] = ()
    ) -> AbstractContextManager[Callable[[Table], None]]:
        target = self.path or cast(TextIO, Results())
        return table_writer(target, verbatim=self.verbatim, as_text=as_text)
