"""A file of text, as lines."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

import chardet

from simplextune.app.tables import limits
from simplextune.app.tables.cells import quote
from simplextune.errors import InputError, listing, notify

_WITH_BYTE_ORDER_MARK = ("utf-8-sig", "utf-16", "utf-32")
_UNICODE = ("ascii", "utf-8", "utf-16-le", "utf-16-be", *_WITH_BYTE_ORDER_MARK)
# What spreadsheets save CSV in. Given its whole list, chardet takes some English text with one
# curly quote for Mac Central European, and some German for the DOS code page.
_ENCODINGS = (
    *_UNICODE,
    *(f"cp{number}" for number in (*range(1250, 1259), 866, 874, 932, 949)),
    *("mac-roman", "gb18030", "big5", "euc-jp", "koi8-r", "iso8859-2"),
)
_EXAMINED_BYTES = 32_000_000
_NOT_ASCII = re.compile(r"[A-Za-z]{0,12}[^\0-\x7f]\w{0,12}")
_CODE_FENCE = re.compile(r"```\w*\s*")

# Python decodes a file in blocks, so its own error cannot tell the line of a bad byte.
_BAD_BYTE = "\ud800"
codecs.register_error("simplextune.mark", lambda error: (_BAD_BYTE, error.end))


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str
    encoding: str

    @classmethod
    def open(cls, path: Path, name: str, encoding: str | None) -> Self:
        """The file in the given encoding, or else in the one that chardet finds."""
        with path.open("rb") as file:
            content = file.read(_EXAMINED_BYTES + 1)
        detected = chardet.detect(
            content,
            max_bytes=_EXAMINED_BYTES,
            include_encodings=_ENCODINGS,
            compat_names=False,
            no_match_encoding=None,
        )["encoding"]
        if encoding is None:
            if detected is None:
                raise InputError(
                    f"{name} is not a table of text in a usual encoding. Save it as CSV or xlsx, "
                    "or name its encoding with --encoding, such as utf-8."
                )
            if detected not in _UNICODE:
                # A few letters fit several code pages, so the user is shown them.
                found = islice(_NOT_ASCII.finditer(content.decode(detected, "replace")), 3)
                notify(
                    f"Read {name} as {detected.replace('cp125', 'Windows-125')}, which gives "
                    f"{listing(quote(word[0]) for word in found)}. If its letters look wrong, use "
                    "--encoding, or save it as CSV UTF-8."
                )
            return cls(path, name, "utf-8" if detected == "ascii" else detected)
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise InputError(
                f'There is no encoding "{encoding}". Common ones are utf-8, utf-16 and cp1252.'
            ) from None
        # One --encoding serves every file of a command, so a file's own byte-order mark wins.
        if detected in _WITH_BYTE_ORDER_MARK:
            return cls(path, name, detected)
        if detected == "utf-8" and not codecs.lookup(encoding).name.startswith("utf"):
            notify(
                f"Read {name} as {encoding}, but it looks like UTF-8. If it is, save it as xlsx "
                "or with a byte-order mark."
            )
        return cls(path, name, encoding)

    def blocks(self, characters: int) -> Iterator[str]:
        """The text in pieces, for a quick look. Any fault in it is left for `lines` to report."""
        with self.path.open(encoding=self.encoding, errors="replace") as f, suppress(UnicodeError):
            for block in iter(partial(f.read, characters), ""):
                yield block.removeprefix("\ufeff")

    def start(self, characters: int) -> str:
        """The first characters, however long the first line is."""
        return next(self.blocks(characters), "")

    def lines(self, longest: int = limits.LINE_CHARACTERS.most) -> Iterator[str]:
        """Each line with its ending.

        A byte-order mark is dropped, also where files were joined. A Markdown code fence around
        the whole file gives blank lines.
        """
        is_fenced = False
        with self.path.open(encoding=self.encoding, errors="simplextune.mark", newline="") as file:
            try:
                for number, line in enumerate(iter(partial(file.readline, longest + 1), ""), 1):
                    if len(line) > longest:
                        raise limits.LINE_CHARACTERS.error(f"{self.name}, line {number}")
                    if _BAD_BYTE in line:
                        raise self._not_text(number, line)
                    line = line.removeprefix("\ufeff")
                    if (number == 1 or is_fenced) and _CODE_FENCE.fullmatch(line):
                        is_fenced, line = True, "\n"
                    yield line
            except UnicodeError as error:  # The utf-16 and utf-32 codecs need a byte-order mark.
                raise InputError(
                    f"{self.name} is not {self.encoding} text ({error}). Save it again as UTF-8."
                ) from error

    def _not_text(self, number: int, line: str) -> InputError:
        at = line.index(_BAD_BYTE)
        near = line[max(at - 20, 0) : at + 20].replace(_BAD_BYTE, "?")
        return InputError(
            f"{self.name}, line {number} is not {self.encoding} text, at character {at + 1}: "
            f"{quote(near)}. Retype that character, or save the file again as UTF-8."
        )
