"""A file of text, as lines."""

import codecs
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import chardet

from simplextune.errors import InputError, notify
from simplextune.tables.limits import MAX_LINE_CHARACTERS

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_EXAMINED_BYTES = 32_000_000
_MARKS = {  # UTF-32's first, since one of them starts with UTF-16's.
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str
    encoding: str

    @classmethod
    def open(cls, path: Path, name: str, encoding: str | None) -> Self:
        named = encoding is not None
        if encoding is None:
            with path.open("rb") as file:
                encoding = chardet.detect(
                    file.read(_EXAMINED_BYTES + 1),
                    max_bytes=_EXAMINED_BYTES,
                    include_encodings=_ENCODINGS,
                    compat_names=False,
                    no_match_encoding=None,
                )["encoding"]
            if encoding is None:
                raise InputError(
                    f"{name} is not a table of text in a usual encoding. Save it as CSV or xlsx, "
                    "or name its encoding with --encoding, such as utf-8."
                )
            if encoding == "cp1252":
                notify(f"Read {name} as Windows-1252. If its letters look wrong, use --encoding.")
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise InputError(
                f'There is no encoding "{encoding}". Common ones are utf-8, utf-16 and cp1252.'
            ) from None
        return cls(path, name, _unless_marked(path, name, encoding) if named else encoding)

    def lines(self, longest: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
        """Each line with its ending. A byte-order mark is dropped, also where files were joined."""
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                for number, line in enumerate(iter(partial(file.readline, longest + 1), ""), 1):
                    if len(line) > longest:
                        raise InputError(
                            f"{self.name}, line {number} is longer than {longest:,} characters, "
                            "which is the limit. Check that the file has a line for each row."
                        )
                    yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not {self.encoding} text throughout. Name its encoding with "
                "--encoding, or save it again as UTF-8."
            ) from error


def _unless_marked(path: Path, name: str, encoding: str) -> str:
    """One --encoding serves every file of a command, so a file's own byte-order mark beats it."""
    with path.open("rb") as file:
        start = file.read(_EXAMINED_BYTES)
    for mark, marked in _MARKS.items():
        if start.startswith(mark):
            return marked
    if not start.isascii() and not codecs.lookup(encoding).name.startswith("utf"):
        with suppress(UnicodeError):
            codecs.getincrementaldecoder("utf-8")().decode(start)
            notify(
                f"Read {name} as {encoding}, but it looks like UTF-8. If it is, save it as xlsx "
                "or with a byte-order mark."
            )
    return encoding
