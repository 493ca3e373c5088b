"""The separator and the quote marks of a CSV file."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

SEPARATORS = "\t;,|"
NO_SEPARATOR = "\x1f"  # For one column, in which an unquoted comma is part of the text.
_SAMPLE_CHARACTERS = 20_000
# CleverCSV refuses a NUL, and its test for a URL can take minutes on a very long word.
_HARD_TO_SNIFF = re.compile(r"""[^\s,;|"'\\]{60,}|\0""")
_SINGLE_QUOTED = re.compile(r"'.*'", re.DOTALL)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None
    spaced: bool = False  # A space follows each delimiter, as in "id, text".

    def oddities(self) -> list[str]:
        """Phrases for a notice, on how this dialect's quoting differs from RFC 4180."""
        quotes = {"'": ["single quotes around cells"], None: ["quote marks as part of the text"]}
        return quotes.get(self.quote, []) + (["backslashes as escapes"] if self.escape else [])

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=self.spaced,
            strict=strict,
        )


def detect_dialect(lines: list[str]) -> Dialect:
    """Detect the dialect with CleverCSV, allowing only separators that occur in the header."""
    headers = {mark: next(Dialect(mark).reader(lines, strict=False)) for mark in SEPARATORS}
    separators = [mark for mark, names in headers.items() if len(names) > 1] or [NO_SEPARATOR]
    if len(separators) == 1 and _is_valid(lines, only := _standard(separators[0], headers)):
        return only
    import clevercsv  # It takes longer to import than most files take to read.

    sample = _HARD_TO_SNIFF.sub("x", "".join(lines))[:_SAMPLE_CHARACTERS]
    found = clevercsv.Sniffer().sniff(sample, separators)  # None if several fit equally well.
    standard = _standard((found and found.delimiter) or separators[0], headers)
    # Detection is statistical, and misreads valid files whose texts hold \" or 'words'.
    if found is None or _is_valid(lines, standard):
        return standard
    quote = {"'": "'", "": None}.get(found.quotechar or "", '"')
    detected = replace(standard, quote=quote, escape="\\" if found.escapechar == "\\" else None)
    return detected if _is_valid(lines, detected) else standard  # Its error names the right line.


def _standard(delimiter: str, headers: dict[str, list[str]]) -> Dialect:
    names = headers.get(delimiter, [])[1:]
    return Dialect(delimiter, spaced=any(names) and all(x[:1] in ("", " ") for x in names))


def _is_valid(lines: list[str], dialect: Dialect) -> bool:
    """Whether the sample's rows fit the header, with no sign that single quotes enclose cells."""
    reader = dialect.reader(lines)
    try:
        header = next(reader)
        quoted, size = list(header), 0
        for cells in reader:
            if "".join(cells[len(header) :]).strip():
                return False
            quoted += (cell for cell in cells if "''" in cell)
            if (size := size + sum(map(len, cells))) > _SAMPLE_CHARACTERS:
                break
    except csv.Error:  # A long sample may end within a quoted cell.
        return reader.line_num == len(lines) and sum(map(len, lines)) > _SAMPLE_CHARACTERS
    return not any(map(_SINGLE_QUOTED.fullmatch, quoted))
