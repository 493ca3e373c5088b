"""Which rows of a sheet or a CSV file are data: not titles, blank rows, totals or closing notes.

In doubt a row is data, because a text that is taken for a footer gets no category.
"""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, islice, pairwise, takewhile

from simplextune.app.tables import limits
from simplextune.app.tables.cells import Cell, is_blank, quote, spell
from simplextune.app.tables.header import (
    HEADER_SEARCH_ROWS,
    Header,
    could_be_header,
    empty_between,
    filled,
    groups,
    is_detail,
    is_number,
    read_header,
)
from simplextune.app.tables.names import usual_names
from simplextune.app.tables.table import FileInfo, ReadOptions, Record, Table
from simplextune.errors import InputError, count, notify

_FOOTER_SEARCH_ROWS = 12

_TOTAL_WORDS = (
    r"(grand |sub-?)?totals?( général| general| geral)?|sum|(gesamt|zwischen)?(summe|ergebnis)|"
    r"gesamt|insgesamt|somme|suma|summa|soma|totale[sn]?|(eind)?totaal|i alt|totalt|yhteensä|razem|"
    r"celkem|toplam|итого?|всего|合计|总计|合計|總計|総計|합계"
)
# "Total", "Grand total:", "Total: 12", "Total hours:" or "Total (120 rows)", but not "Total mess".
_TOTAL = re.compile(
    rf"({_TOTAL_WORDS})(:| [^\W\d]+:)? ?(\d[\d.,]*|\(\d[\d.,]*( \w+)?\))?", re.IGNORECASE
)
_GROUP_TOTAL = re.compile(rf"(.* )?({_TOTAL_WORDS}):?", re.IGNORECASE)  # as Excel's Subtotal writes
_SUBTOTAL = re.compile(r"\s*(sub-?total|sous-total|zwischensumme):?\s*", re.IGNORECASE)
_STATISTIC = re.compile(r"(average|avg|mean|median|count|min|max)\w{0,4}:?", re.IGNORECASE)
_NOTE = re.compile(
    r"(confidenti[ae]l|confidencial|vertraulich)\b|©|copyright\b|page \d+ of \d+|end of report|"
    r"(\w+ )?(generated|exported|printed|downloaded|created|extracted) (by|on|at|from)\b|"
    r"(erstellt|exportiert) (am|von)\b|(généré|exporté) (le|par)\b|generado (el|por)\b|"
    r"(source|notes?|quelle|fuente|applied filters) ?:",
    re.IGNORECASE,
)
_YEAR_OR_PAGE = re.compile(r"\b20\d\d\b|^page \d", re.IGNORECASE)


def table_in(
    origin: FileInfo,
    records: Callable[[], Iterator[Record]],
    header_row: int,
    options: ReadOptions,
    column_numbers: Sequence[int] | None = None,
    summed: Collection[int] = (),
) -> Table:
    """The table whose header starts at `header_row`, less blank rows and blank unnamed columns.

    `records` gives the rows that are not blank. It is run to its end here, so that any fault in
    the file is reported before work starts on it. If the records omit some of the sheet's columns,
    `column_numbers` gives the sheet's column number for each position in a record. `summed` is as
    for `_footer_start`.
    """

    def from_header() -> Iterator[Record]:
        return dropwhile(lambda record: record[0] < header_row, records())

    top = list(islice(from_header(), HEADER_SEARCH_ROWS))
    if not top or top[0][0] != header_row:
        raise no_header(origin, options)
    header = _header(origin, records(), top, options)
    header_records = top[: header.n_rows]
    header_cells = [cells for _, cells in header_records]

    used, repeats = set(filled(header.names)), set()
    n_used = 0  # The positions before this one are all known to be used.
    last, n_rows, n_empty = header_records[-1], 0, 0
    aside: dict[int, list[Cell]] = {}
    tail: deque[Record] = deque(maxlen=_FOOTER_SEARCH_ROWS)
    for record in islice(from_header(), header.n_rows, None):
        line, cells = record
        n_empty += empty_between(last, record, origin.unit)
        last, n_rows = record, n_rows + 1
        while n_used in used:
            n_used += 1
        used.update(p for p in range(n_used, len(cells)) if not is_blank(cells[p]))
        if cells in header_cells and len(used) > 1:
            repeats.add(line)
            continue
        tail.append(record)
        if _is_subtotal(record, summed):
            aside[line] = cells
    aside.update(list(tail)[_footer_start(list(tail), origin.unit, summed) :])
    limits.COLUMNS.check(len(used), origin.name)
    kept = sorted(used)

    if len(kept) == 1 and not usual_names(header.names) and options.header_row is None:
        name = quote(header.names[kept[0]])
        notify(f"{origin.where(header_row)} is the header, not a text: {name}.")
    if n_empty:
        notify(f"Skipped {count(n_empty, 'empty row')} of {origin.name}.")
    if repeats:
        notify(f"{origin.where(*sorted(repeats))}: skipped a repeat of the header.")
    if aside:
        first = quote(" ".join(map(spell, aside[min(aside)])))
        notify(f"{origin.where(*sorted(aside))}: totals or a footer, and not data, from {first}.")

    def pick(cells: Sequence[Cell]) -> list[Cell]:
        return [cells[position] if position < len(cells) else None for position in kept]

    def body() -> Iterator[Record]:
        for line, cells in islice(from_header(), header.n_rows, None):
            if line not in repeats and line not in aside:
                yield line, pick(cells)

    header_rows = tuple(line for line, _ in header_records)
    set_aside = tuple((line, pick(aside[line])) for line in sorted(aside))
    n_rows -= len(repeats) + len(aside)
    origin = replace(origin, rows=n_rows, header_rows=header_rows, set_aside=set_aside)
    table = Table.of(replace(origin, records=body), [name or "" for name in pick(header.names)])
    places = dict(zip(table.columns, kept, strict=True))
    numbers = {x: column_numbers[p] if column_numbers else p + 1 for x, p in places.items()}
    headings = {x: header.headings[p] for x, p in places.items() if p in header.headings}
    return replace(table, column_numbers=numbers, headings=headings)


def no_header(origin: FileInfo, options: ReadOptions) -> InputError:
    """The error for a file that is empty, or has nothing where its header was said to be."""
    if options.header_row is None:
        return InputError(f"{origin.name} is empty. It needs a header and a row for each text.")
    return InputError(
        f"{origin.where(options.header_row)} is empty, so it cannot be the header. "
        f"Give --header-row the number of the {origin.unit} with the column names."
    )


def _has_second_header_row(rows: list[list[Cell]]) -> bool:
    has_names = usual_names(rows[1]) >= 2 and not usual_names(rows[0])
    return has_names or could_be_header(rows[1], rows[2:])


def _header(
    origin: FileInfo, records: Iterator[Record], top: list[Record], options: ReadOptions
) -> Header:
    """The header that starts at the first row of `top`, with notices of what surrounds it."""
    lines, rows = [line for line, _ in top], [cells for _, cells in top]
    is_given = options.header_row is not None
    header = read_header(rows, only_certain=is_given)
    above = [cells for _, cells in takewhile(lambda record: record[0] < lines[0], records)]
    if above:
        title = quote(" ".join(map(spell, above[0])))
        advice = "" if is_given else " If the header is elsewhere, use --header-row."
        notify(
            f"{origin.where(lines[0])} is the header. "
            f"Skipped {count(len(above), 'row')} above it, from {title}.{advice}"
        )
    if header.n_rows > 1:
        notify(
            f"{origin.where(*lines[: header.n_rows])} are all the header. "
            f"Skipped {count(header.n_rows - 1, 'row')} under the first, as not data."
        )
    elif len(rows) > 1 and rows[1] != rows[0] and _has_second_header_row(rows):
        notify(
            f"{origin.where(lines[1])} looks like a second header row. If it is, delete it, "
            f"or take its names with --header-row {lines[1]}."
        )
    if above and header.n_rows == 1 and not is_detail(above[-1]):
        is_title = filled(above[-1]) == filled(rows[0])[:1]
        return header if is_title else replace(header, headings=groups(above[-1], rows[0]))
    return header


def _is_subtotal(record: Record, summed: Collection[int]) -> bool:
    """Whether a row amid the data adds up a group. `summed` is as for `_footer_start`."""
    line, cells = record
    first = next((cell for cell in cells if not is_blank(cell)), None)
    if line not in summed and not (isinstance(first, str) and _SUBTOTAL.fullmatch(first)):
        return False
    words = _words(cells)
    return len(words) == 1 and bool(_GROUP_TOTAL.fullmatch(words[0]))


def _footer_start(tail: Sequence[Record], unit: str, summed: Collection[int]) -> int:
    """Where the footer starts among the last rows of a table. The first of them is always data.

    `summed` has the rows of a sheet in which a formula adds up the cells above it, or a table shows
    its totals.
    """
    gaps = [i for i, pair in enumerate(pairwise(tail), 1) if empty_between(*pair, unit)]
    last_block = gaps[-1] if gaps else len(tail)
    has_notes = any(_NOTE.match(_text(cells)) for _, cells in tail[last_block:])

    def is_footer(start: int) -> bool:
        has_totals = False
        for index, (line, cells) in enumerate(tail[start:], start):
            if _is_totals(cells, line in summed, has_totals):
                has_totals = True
                continue
            text, is_alone = _text(cells), len(filled(cells)) == 1 or is_detail(cells)
            is_set_apart = index >= last_block and (has_totals or has_notes)
            is_note = _NOTE.match(text) and (has_totals or _YEAR_OR_PAGE.search(text))
            if not (is_alone and (is_set_apart or is_note)):
                return False
        return True

    return next(filter(is_footer, range(1, len(tail))), len(tail))


def _is_totals(cells: list[Cell], is_summed: bool, under_totals: bool) -> bool:
    """Whether a row has figures and a label that says what they are, with no other words."""
    words, positions = _words(cells), filled(cells)
    if is_summed:
        return len(words) <= 1 and len(" ".join(words).split()) <= 3
    if len(words) != 1 or spell(cells[positions[0]]).strip() != words[0]:
        return False
    if len(cells) == 1 and not any(map(str.isdigit, words[0])):
        return False  # In a single column, "Total" alone may be an answer.
    return bool(_TOTAL.fullmatch(words[0]) or (under_totals and _STATISTIC.fullmatch(words[0])))


def _words(cells: list[Cell]) -> list[str]:
    """The cells that are not figures. A formula that was never computed counts as a figure."""
    texts = (spell(cell).strip() for cell in cells if not is_number(cell))
    return [text for text in texts if text and not text.startswith("=")]


def _text(cells: list[Cell]) -> str:
    return " ".join(map(spell, cells)).strip()
