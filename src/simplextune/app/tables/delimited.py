"""Reading CSV and TSV files, whatever their separator and quote marks."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from simplextune.app.tables import limits
from simplextune.app.tables.cells import unguard
from simplextune.app.tables.grid import no_header, table_in
from simplextune.app.tables.header import HEADER_SEARCH_ROWS, find_header
from simplextune.app.tables.names import name_key, usual_names
from simplextune.app.tables.table import FileInfo, ReadOptions, Record, Table
from simplextune.app.tables.textfile import TextFile
from simplextune.errors import InputError, notify

SEPARATORS = "\t;,|"
NO_SEPARATOR = "\x1f"  # For one column, in which an unquoted comma is part of the text.
_SNIFFED_CHARACTERS = 20_000
# CleverCSV refuses a NUL, and its test for a URL can take minutes on a very long word.
_HARD_TO_SNIFF = re.compile(r"""[^\s,;|"'\\]{60,}|\0""")
_SINGLE_QUOTED = re.compile(r"'.*'", re.DOTALL)
_SAMPLE_CHARACTERS = 200_000
_EXTRA_HEADER_ROWS = 2
_SEP_LINE = re.compile(r'"?sep=[,;\t|]"?\s*', re.IGNORECASE)  # Excel's hint, on the first line.
_ANY_SEPARATOR = re.compile(r"[,;\t|]")
_PUNCTUATION = re.compile(r"[,;|](?= )")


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

    sample = _HARD_TO_SNIFF.sub("x", "".join(lines))[:_SNIFFED_CHARACTERS]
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
            if (size := size + sum(map(len, cells))) > _SNIFFED_CHARACTERS:
                break
    except csv.Error:  # A long sample may end within a quoted cell.
        return reader.line_num == len(lines) and sum(map(len, lines)) > _SNIFFED_CHARACTERS
    return not any(map(_SINGLE_QUOTED.fullmatch, quoted))


def read_delimited(file: TextFile, options: ReadOptions) -> Table:
    # The limit is global to the process, so only ever raise it.
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS.most + 1))
    origin = FileInfo(file.name)
    header_line = options.header_row or _header_line(file, options)
    top = _sample(_lines(file, header_line))
    if not top or not top[0].strip():
        raise no_header(origin, options)
    dialect = detect_dialect(top)
    width = len(names := next(dialect.reader(top, strict=False)))
    if not options.is_streamed:
        n_names = sum(map(bool, names))
        limits.COLUMNS.check(n_names, file.name)
        for n_rows in _row_counts(file):
            options.check_size(origin, (n_rows - header_line - _EXTRA_HEADER_ROWS) * n_names)
    origin = replace(origin, delimiter=dialect.delimiter if width > 1 else None)
    short: set[int] = set()
    joined: set[int] = set()

    def records() -> Iterator[Record]:
        for line, text in enumerate(islice(_lines(file), header_line - 1), start=1):
            cells: list[str] = next(dialect.reader(_sample([text]), strict=False), [])
            if "".join(cells).strip():
                yield line, cells
        for line, cells in _rows(file, header_line, dialect):
            text = dialect.delimiter.join(cells)
            if len(text) > limits.CELL_CHARACTERS.most:
                origin.check_cells(line, cells)
            if len(cells) < width:
                short.add(line)
            elif ("\n" in text or "\r" in text) and _are_rows(text, dialect, width):
                joined.add(line)
            yield line, list(map(unguard, cells)) if "'" in text else cells

    table = table_in(origin, records, header_line, options)
    if oddities := dialect.oddities():
        notify(
            f"Read {origin.name} with {' and '.join(oddities)}. If that is wrong, save it as xlsx."
        )
    if short:
        notify(
            f"{origin.where(*sorted(short))}: fewer cells than the header, so the last ones are "
            "taken as empty."
        )
    if joined:
        notify(
            f"{origin.where(*sorted(joined))}: a quote mark joins several lines into one row. "
            "If they are separate rows, remove it."
        )
    return table


def _header_line(file: TextFile, options: ReadOptions) -> int:
    """The line on which the header starts, from a rough split at every kind of separator."""
    expected = set(map(name_key, options.expected_columns))

    def with_commas(line: str) -> str:
        names = [name.strip(" \"'\r\n") for name in _ANY_SEPARATOR.split(line[:1000])]
        if usual_names(names) < 2 and expected.isdisjoint(map(name_key, names)):
            line = _PUNCTUATION.sub("", line)  # "Hello, there" is one cell, and "id, text" two.
        return _ANY_SEPARATOR.sub(",", line)

    lines = _lines(file)
    first, text = next(((n, text) for n, text in enumerate(lines, 1) if text.strip()), (1, ""))
    reader = csv.reader(map(with_commas, _sample(chain([text], lines))))
    records, line = [], first
    for cells in reader:
        cells = [cell.strip("'") for cell in cells[: limits.COLUMNS.most]]
        if "".join(cells).strip():
            records.append((line, cells))
        if len(records) == HEADER_SEARCH_ROWS:
            break
        line = first + reader.line_num
    return records[find_header(records, "line", options.expected_columns)][0] if records else first


def _row_counts(file: TextFile) -> Iterator[int]:
    """Yield a running lower bound on the number of rows, much faster than parsing them."""
    n_rows, in_quotes = 0, 0
    for block in file.blocks(1 << 22):
        parts = block.encode(errors="replace").split(b'"')
        unquoted = b"x".join(parts[in_quotes::2]).translate(None, b",;\t| ")
        in_quotes = (in_quotes + len(parts) - 1) % 2
        n_rows += unquoted.count(b"\n") - 2 * unquoted.count(b"\n\n") - 1  # Less the blank ones.
        yield n_rows


def _rows(file: TextFile, header_line: int, dialect: Dialect) -> Iterator[Record]:
    """The header and each row under it that is not blank. None is longer than the header."""
    origin, reader = FileInfo(file.name), dialect.reader(_lines(file, header_line))
    line, width = header_line, 0
    try:
        for cells in reader:
            if not width:
                width = len(cells)
                limits.COLUMNS.check(width - cells.count(""), file.name)
            elif len(cells) > width:
                if not _only_ends_in_separators(cells, width):
                    raise InputError(
                        f"{origin.where(line)} has {len(cells)} cells, and the header has {width}. "
                        'Put straight double quotes (") around any cell that holds '
                        f"{dialect.delimiter!r}. If line {header_line} is not the header, use "
                        "--header-row."
                    )
                del cells[width:]
            # Writers mark an empty cell in a file of one column as "", so that it is not skipped.
            if any(map(str.strip, cells)) or (width == 1 and cells == [""]):
                yield line, cells
            line = header_line + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.CELL_CHARACTERS.error(origin.where(line)) from error
        raise InputError(
            f"{origin.where(line)} has quote marks that do not pair up. Put double quotes around "
            'the whole cell, and double those inside it ("").'
        ) from error


def _only_ends_in_separators(cells: list[str], width: int) -> bool:
    """Whether a long row's extra cells are all empty, and no text was split at a ", " in it."""
    return not "".join(cells[width:]).strip() and not any(c[:1] == " " for c in cells[1:width])


def _are_rows(text: str, dialect: Dialect, width: int) -> bool:
    """Whether each line of a multi-line row has enough separators to be a row by itself.

    In the first line, a separator followed by a space is taken for punctuation.
    """
    first, *others = re.split(r"\r\n?|\n", text)
    separator = re.escape(dialect.delimiter) + ("" if dialect.spaced else "(?! )")
    counts = (line.count(dialect.delimiter) for line in others if line.strip())
    return 0 < width - 1 <= min([len(re.findall(separator, first)), *counts])


def _lines(file: TextFile, start: int = 1) -> Iterator[str]:
    """The file's lines from number `start` on, with Excel's `sep=` line made blank."""
    lines = file.lines()
    first = next(lines, "")
    return islice(chain(["\n" if _SEP_LINE.fullmatch(first) else first], lines), start - 1, None)


def _sample(lines: Iterable[str]) -> list[str]:
    sample, size = [], 0
    for line in lines:
        sample.append(line[:_SAMPLE_CHARACTERS])
        size += len(line)
        if size > _SAMPLE_CHARACTERS:
            break
    return sample
