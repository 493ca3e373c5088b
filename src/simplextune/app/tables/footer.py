"""Which rows under the header are not data: totals, and the notes that end a report.

In doubt a row is data, because a text that is taken for a footer gets no category.
"""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

from simplextune.app.tables.cells import Cell, is_blank, spell
from simplextune.app.tables.header import empty_between, filled, is_detail, is_number
from simplextune.app.tables.table import Record

FOOTER_SEARCH_ROWS = 12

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


def is_subtotal(record: Record, summed: Collection[int]) -> bool:
    """Whether a row amid the data adds up a group. `summed` is as for `footer_start`."""
    line, cells = record
    first = next((cell for cell in cells if not is_blank(cell)), None)
    if line not in summed and not (isinstance(first, str) and _SUBTOTAL.fullmatch(first)):
        return False
    words = _words(cells)
    return len(words) == 1 and bool(_GROUP_TOTAL.fullmatch(words[0]))


def footer_start(tail: Sequence[Record], unit: str, summed: Collection[int]) -> int:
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
