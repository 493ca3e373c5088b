"""CSV and TSV: which separator and quote marks a file uses, and its rows."""

import csv
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from simplextune.errors import InputError, notify
from simplextune.tables.cells import unguard
from simplextune.tables.grid import HEADER_SEARCH_ROWS, find_header, grid_rows, known_names
from simplextune.tables.limits import MAX_CELL_CHARACTERS
from simplextune.tables.table import FileInfo, HeaderHint, Record, RowStream
from simplextune.tables.textfile import TextFile

_SAMPLE_LINES = 300
_SAMPLE_CHARACTERS = 200_000
_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=([,;\t|])"?\s*', re.IGNORECASE)  # Excel's hint, on the first line.
_FENCE = re.compile(r"```(csv|tsv|text)?\s*")

_JOINED = "a quote mark joins several lines into one row. If they are separate rows, remove it"
_HUGE = (
    f"has a cell of more than {MAX_CELL_CHARACTERS:,} characters, which is the limit. "
    "Shorten it, or remove a quote mark that is left open there"
)
_SHORT = "fewer cells than the header, so the last ones are taken as empty"
_STRAY = "quote marks that do not pair up are kept as part of the text"


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escape: str | None = None
    spaced: bool = False  # A space follows each delimiter, as in "id, text".

    def read(self, lines: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.spaced,
            strict=True,
        )

    def split_loosely(self, line: str, width: int) -> list[str]:
        """The cells of one line whose quote marks break the rules, or are of another kind."""
        line, edge = line.rstrip("\r\n"), re.escape(self.delimiter)
        cells = line.split(self.delimiter)
        if len(cells) == width:
            return cells
        closing = edge if self.spaced else f"{edge}(?! )"  # With a space, the comma is prose.
        quoted = rf""" *(?:"(.*?)"|[“„«](.*?)[”“»]|'(.*?)') *{closing}"""
        pattern = rf"{quoted}|([^{edge}]*){edge}"
        # The search is quadratic in the number of unpaired marks, so it is for typed lines only.
        if len(line) > 10_000:
            return cells
        return ["".join(groups) for groups in re.findall(pattern, line + self.delimiter)]


def read_delimited(file: TextFile, tabs_first: bool, hint: HeaderHint) -> RowStream:
    # The limit is the whole process's, so it is raised and never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS + 1))
    dialect, width, header_line = _sniff(_sample(file), tabs_first)
    origin = FileInfo(file.name, delimiter=dialect.delimiter if width > 1 else None)
    origin.check_width(width)
    oddities: dict[str, set[int]] = defaultdict(set)

    def records() -> Iterator[Record]:
        for line, cells, oddity in _rows(_lines(file), dialect, width):
            if oddity == _HUGE:
                raise InputError(f"{origin.where(line)} {_HUGE}.")
            if line > header_line:
                if len(cells) > width:
                    raise _misshapen(origin.where(line), cells, width, dialect, oddity)
                if oddity:
                    oddities[oddity].add(line)
            yield line, list(map(unguard, cells))

    source = grid_rows(origin, records, hint)
    for oddity, lines in oddities.items():
        notify(f"{origin.where(*sorted(lines))}: {oddity}.")
    return source


def _misshapen(
    where: str, cells: list[str], width: int, dialect: Dialect, oddity: str | None
) -> InputError:
    if oddity == _STRAY:
        advice = 'Its quote marks do not pair up: double those inside a quoted text ("").'
    else:
        advice = f"Put double quotes around any cell that holds {dialect.delimiter!r}."
    return InputError(f"{where} has {len(cells)} cells, and the header has {width}. {advice}")


def _lines(file: TextFile) -> Iterator[str]:
    """The file's lines, with Excel's hint and a code fence around the whole made blank."""
    lines = file.lines()
    first = next(lines, "")
    fenced = _FENCE.fullmatch(first)
    yield "\n" if fenced or _SEP_LINE.fullmatch(first) else first
    for line in lines:
        yield "\n" if fenced and _FENCE.fullmatch(line) else line


def _sample(file: TextFile) -> list[str]:
    sample, size = [], 0
    for line in islice(_lines(file), _SAMPLE_LINES):
        sample.append(line[:_SAMPLE_CHARACTERS])
        size += len(line)
        if size > _SAMPLE_CHARACTERS:
            break
    return sample


def _sniff(sample: list[str], tabs_first: bool) -> tuple[Dialect, int, int]:
    """The dialect that makes the best table of the sample, its width and its header's line."""
    # With one column nothing separates cells, and an unquoted comma is part of the text.
    whole_lines = Dialect("\x1f")
    records = _first_rows(sample, whole_lines)
    if not records:
        return whole_lines, 1, 0
    line, cells = records[find_header(records)]
    best, best_score = (whole_lines, len(cells), line), (known_names(cells), 0.0)

    for delimiter in "\t" + _DELIMITERS if tabs_first else _DELIMITERS:
        for quote, escape in (('"', None), ('"', "\\"), ("'", None)):
            dialect = Dialect(delimiter, quote, escape)
            if not (records := _first_rows(sample, dialect)):
                continue
            start = find_header(records)
            line, names = records[start]
            if len(names) < 2 or (quote == "'" and not sample[line - 1].startswith("'")):
                continue
            spaced = all(name.startswith(" ") for name in names[1:] if name)
            dialect = Dialect(delimiter, quote, escape, spaced)
            body = [row for row in _rows(sample, dialect, len(names)) if row[0] > line]
            regular = sum(len(cells) == len(names) and not odd for _, cells, odd in body)
            share = (regular + 1) / (len(body) + 1)
            known = known_names([name.strip(" \"'") for name in names])
            if start and not known and (share < 0.8 or spaced):
                continue  # Not a header under a title, but a text with a comma under a header.
            score = (known, share + (quote == "'"))
            if score > best_score:
                best, best_score = (dialect, len(names), line), score
    return best


def _first_rows(sample: list[str], dialect: Dialect) -> list[Record]:
    rows = islice(_rows(sample, dialect, None), HEADER_SEARCH_ROWS)
    return [(line, cells) for line, cells, _ in rows]


def _rows(
    lines: Iterable[str], dialect: Dialect, width: int | None
) -> Iterator[tuple[int, list[str], str | None]]:
    """Each row that is not blank: its line, its cells, and what is odd about it.

    A row is read by the standard's rules. If they fail, its first line is read alone, so that a
    stray quote mark never swallows the rows after it.
    """
    source = iter(lines)
    unread: deque[str] = deque()
    taken: list[str] = []

    def take() -> str | None:
        line = unread.popleft() if unread else next(source, None)
        if line is not None:
            taken.append(line)
        return line

    number, reader = 1, dialect.read(iter(take, None))
    while True:
        taken.clear()
        oddity, cells = None, None
        try:
            if (cells := next(reader, None)) is None:
                return
        except csv.Error as error:
            if "field limit" in str(error) and width:
                yield number, [], _HUGE
                return
        if cells is None or (width and len(cells) != width):
            loose = dialect.split_loosely(taken[0], width or 0)
            if cells is None or (len(loose) == width and _fits_worse(cells, taken, width)):
                oddity = _STRAY if cells is None or len(taken) > 1 else None
                unread.extendleft(reversed(taken[1:]))
                del taken[1:]
                cells, reader = loose, dialect.read(iter(take, None))
        if any(cell.strip() for cell in cells) or (width == 1 and taken[0].strip() == '""'):
            if width and len(cells) > width and _has_spare_delimiters(cells, width):
                del cells[width:]
            if width and len(cells) < width:
                oddity = _SHORT
            elif width and len(taken) > 1 and _are_rows(taken, dialect, width):
                oddity = _JOINED
            yield number, cells, oddity
        number += len(taken)


def _fits_worse(cells: list[str], taken: list[str], width: int) -> bool:
    """Whether the standard reading is beyond repair. A short row on one line is only short."""
    return len(cells) > width or len(taken) > 1


def _has_spare_delimiters(cells: list[str], width: int) -> bool:
    """Whether a long row only ends in delimiters, and was not split at a comma in its text."""
    return not "".join(cells[width:]).strip() and not any(c[:1] == " " for c in cells[1:width])


def _are_rows(lines: list[str], dialect: Dialect, width: int) -> bool:
    """Whether each line of a quoted cell would be a row alone. Prose has a space after a comma."""
    edge = re.compile(re.escape(dialect.delimiter) + ("" if dialect.spaced else "(?! )"))
    others = (line.count(dialect.delimiter) for line in lines[1:] if line.strip())
    return 0 < width - 1 <= min([len(edge.findall(lines[0])), *others])
