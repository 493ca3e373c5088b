"""All printing. Results go to stdout, the rest to stderr, and control characters are escaped."""

import codecs
import io
import json
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from simplextune.errors import InputError, Notice, OutputError, handle_notices

# Control characters other than tab and line feed, bidirectional overrides and lone surrogates.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """The text with its control characters written as escapes, so they cannot affect a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    """Print a line to stderr."""
    print(escape_controls(message), file=sys.stderr)


def require_yes(what: str) -> None:
    """Wait for the user to agree that `what` is sent, and raise if they do not."""
    say("Send them? Type yes or no:")
    with suppress(OSError, ValueError, AttributeError):  # There may be no stdin.
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            return
    raise InputError(f"Nothing was sent. Answer yes, or give --yes, to send {what}.")


class Results(io.TextIOBase):
    """Stdout. A file or a pipe gets the text exactly, as UTF-8, whatever the locale.

    With `marked`, a byte-order mark comes first. Without one, Windows PowerShell decodes a
    program's output in the console's code page before its `>` saves it, and so does Excel.
    """

    def __init__(self, marked: bool = False) -> None:
        self._encoder = codecs.getincrementalencoder("utf-8-sig" if marked else "utf-8")()

    def write(self, text: str) -> int:
        try:
            if sys.stdout.isatty():
                sys.stdout.write(escape_controls(text))
            else:
                sys.stdout.buffer.write(self._encoder.encode(text))
            sys.stdout.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise OutputError(f"Cannot write to standard output: {error.strerror}.") from error
        return len(text)


def show(line: str = "") -> None:
    """Print a line of results to stdout."""
    Results().write(escape_controls(line) + "\n")


def show_json(value: Any) -> None:
    show(json.dumps(value, indent=2))


def show_table(rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns. Lines are never wrapped, so that a path can be copied or searched for."""
    from rich.cells import cell_len

    table = [[escape_controls(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        padded = (cell + " " * (w - cell_len(cell)) for cell, w in zip(row, widths, strict=True))
        show("  ".join(padded).rstrip())


def print_notices() -> AbstractContextManager[None]:
    """Print each distinct notice as it is given."""
    printed: set[Notice] = set()

    def print_once(notice: Notice) -> None:
        if notice not in printed:
            printed.add(notice)
            say(str(notice))

    return handle_notices(print_once)
