"""The separator and the quote marks of a CSV file."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

SEPARATORS = "\t,;|"
NO_SEPARATOR = "\x1f"  # For one column, in which an unquoted comma is part of the text.


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None
    spaced: bool = False  # A space follows each delimiter, as in "id, text".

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


def standard_dialects(lines: list[str]) -> list[Dialect]:
    """RFC 4180 with each separator of the header that starts these lines, the likeliest first."""
    found = []
    for separator in SEPARATORS:
        _, *names = next(Dialect(separator).reader(lines, strict=False))
        # A comma with a space after it may be part of a name.
        unspaced = sum(not name.startswith(" ") for name in names)
        spaced = any(names) and all(name.startswith(" ") for name in names if name)
        if names:
            found.append(((separator == "\t", unspaced), Dialect(separator, spaced=spaced)))
    found.sort(key=lambda pair: pair[0], reverse=True)
    return [dialect for _, dialect in found] or [Dialect(NO_SEPARATOR)]


def detect_dialect(sample: str, standards: list[Dialect]) -> Dialect:
    """CleverCSV's dialect for lines that do not follow RFC 4180, with one of these separators."""
    import clevercsv  # It takes longer to import than most files take to read.

    by_separator = {dialect.delimiter: dialect for dialect in standards}
    found = clevercsv.Sniffer().sniff(sample.replace("\0", ""), delimiters=by_separator)
    if found is None:
        return standards[0]
    return replace(
        by_separator.get(found.delimiter or "", standards[0]),
        quote="'" if found.quotechar == "'" else '"',
        escape="\\" if found.escapechar == "\\" else None,
    )
