"""Which of a table's columns hold its texts and its labels, to judge by the table alone."""

import re
import shlex
from collections.abc import Sequence
from itertools import islice
from statistics import fmean

from simplextune.app.parsing import tool_exports
from simplextune.app.parsing.label_cells import holds_marks, unpack
from simplextune.app.parsing.labels import marks_own_name, more_columns
from simplextune.app.parsing.sources import CODED_BY, added_columns, filled_stems
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, clean, fold, is_error, is_void, quote
from simplextune.app.tables.names import ID_NAME, LABEL_NAMES, TEXT_NAMES, name_key, stem_of
from simplextune.errors import InputError
from simplextune.tasks import Text

# The number of a column's filled cells that are examined to tell what it holds.
SAMPLE_ROWS = 1000

_JOIN = ", or repeat --text to join several"
# Columns that often stand beside the text, and are worth joining to it.
_SUBJECT_NAME = re.compile("subject|title|headline|summary|betreff|titel|objet|titre|asunto")
# The columns that `predict` and `suggest` add. They are never the obvious text or label.
_ADDED_NAME = re.compile(
    r"(prediction|confidence|uncertainty|labelsource|runnerup|unfamiliar)\d*|probability.+|.+asfilled"
)
_ASKED = re.compile(r"llmlabel\d*")  # What `ask` adds.


def choose_columns(
    table: Table,
    text: Sequence[str] = (),
    label: Sequence[str] = (),
    exclude: Sequence[str] = (),
) -> tuple[list[str], list[str]]:
    """The text and the label columns: those named, else the obvious ones."""
    labels = named_label_columns(table, label)
    texts = choose_text_columns(table, text, exclude=[*labels, *exclude])
    return texts, labels or obvious_label_columns(table, [*texts, *exclude])


def named_label_columns(table: Table, names: Sequence[str]) -> list[str]:
    """The columns that the names mean. A heading over several columns means all of them."""
    found: list[str] = []
    for name in names:
        under = [] if table.matching(name) else table.under(name)
        found += under or [table.find(name, "--label")]
    return _first_of_each(table, list(dict.fromkeys(found)))


def _first_of_each(table: Table, columns: Sequence[str]) -> list[str]:
    """The columns, without those that are read with an earlier one."""
    later = {more for name in columns for more in more_columns(table, name)}
    return [name for name in columns if name not in later]


def answer_columns(table: Table) -> set[str]:
    """The columns that `predict`, `suggest` or `ask` added to the table."""
    # A second question's are named after its label column, as "Q2_label_confidence" is.
    stems = re.compile("|".join(f"^{re.escape(stem)}_" for stem in filled_stems(table)))
    bare = {name: stems.sub("", name) for name in table.columns}
    keys = {name: name_key(each) for name, each in bare.items()}
    found = added_columns(table) | {name for name, key in keys.items() if _ASKED.fullmatch(key)}
    if not any(key.startswith("prediction") for key in keys.values()):
        return found  # a "confidence" without a "prediction" is the user's own
    found |= {name for name, key in keys.items() if _ADDED_NAME.fullmatch(key)}
    return found | {name for name in keys if re.fullmatch(r"key_words(_\d+)?", bare[name])}


def candidate_columns(table: Table, exclude: Sequence[str]) -> list[str]:
    """The columns that could be the text or the label: not those that a program added."""
    added = {*exclude, *answer_columns(table), *tool_exports.metadata_columns(table)}
    added |= {name for name in table.columns if name.startswith(CODED_BY)}
    return [
        name
        for name in table.columns
        if name not in added and not _ADDED_NAME.fullmatch(name_key(name))
        if name_key(name) in LABEL_NAMES[0] or not _holds_objects(table.column(name))
    ]


def _holds_objects(cells: list[Cell]) -> bool:
    """Whether a column holds JSON objects that are not labels, such as a task's metadata."""
    first = next((cell for cell in cells if cell and isinstance(cell, dict | list)), None)
    if first is None:
        return {} in cells
    labels = unpack(first)
    return not labels or any(isinstance(label, dict) for label in labels)


def choose_text_columns(
    table: Table, text: Sequence[str] = (), exclude: Sequence[str] = ()
) -> list[str]:
    """The named columns, else the one with a usual name, else the one that holds sentences."""
    if text:
        return [table.find(name, "--text") for name in text]
    if jira := [name for name in tool_exports.jira_text_columns(table) if name not in exclude]:
        return jira
    samples = _samples(table, exclude)
    lengths = {name: _mean_length(cells) for name, cells in samples.items()}
    varied = [
        name for name, cells in samples.items() if lengths[name] and not _values_repeat(cells)
    ]
    for names in TEXT_NAMES:
        named = [name for name in samples if name_key(name) in names]
        if found := [name for name in named if name in varied] or [n for n in named if samples[n]]:
            return [_only(table, found, "text", _JOIN)]
    empty = [name for name in samples if any(name_key(name) in names for names in TEXT_NAMES)]
    if len(samples) == 1 and not ID_NAME.search(fold(*samples)):
        return list(samples)
    longest = max((lengths[name] for name in varied), default=0)
    found = [name for name in varied if lengths[name] >= max(longest / 2, 8)]
    if not len(table):
        found = empty
    elif empty and not found:
        raise InputError(
            f"The column {quote(empty[0])} of {table.name} is empty. {table.list_columns()} "
            "Choose another with --text."
        )
    found = [name for name in found if not ID_NAME.search(fold(name))]
    return [_only(table, found, "text", _JOIN if found else "")]


def obvious_label_columns(table: Table, exclude: Sequence[str]) -> list[str]:
    """The one with a usual name, else all the 0/1 columns, else the one whose values repeat."""
    if annotated := [name for name in tool_exports.label_columns(table) if name not in exclude]:
        return [_only(table, annotated, "label")]
    samples = _samples(table, exclude)
    samples = {name: samples[name] for name in _first_of_each(table, list(samples))}
    for names in LABEL_NAMES:
        under = [name for name in samples if name_key(table.headings.get(name, "")) in names]
        if len(under) > 1 and not any(name_key(name) in names for name in samples):
            return under
        found = [name for name in samples if name_key(name) in names]
        if found := found or [x for x in samples if stem_of(x) in names and more_columns(table, x)]:
            found = [name for name in found if samples[name]] or found
            if names is LABEL_NAMES[-1]:  # A rating often comes with the text, as metadata.
                found += _partly_filled(table, samples, found)
            return [_only(table, found, "label")]
    others = [name for name in samples if samples[name] and not ID_NAME.search(fold(name))]
    codes = [
        name
        for name in others
        if holds_marks(samples[name]) or marks_own_name(table, name, samples[name])
    ]
    if len(others) > 1:
        others = [
            name for name in others if len(set(samples[name])) > 1 and _values_repeat(samples[name])
        ]
    if len(codes) > 1 and set(others) <= set(codes):
        return codes
    advice = "" if others else ". To train with no labels, name the categories with --classes"
    return [_only(table, others + _partly_filled(table, samples, others), "label", advice)]


def _partly_filled(table: Table, samples: dict[str, list[str]], found: list[str]) -> list[str]:
    """Partly filled columns that could also be the label, if the only one `found` is full."""

    def is_full(name: str) -> bool:
        return sum(map(is_void, table.column(name))) <= len(table) / 10

    if len(found) != 1 or not is_full(found[0]):
        return []
    return [
        name
        for name, cells in samples.items()
        if 1 < len(set(cells)) <= 0.8 * len(cells)
        and not ID_NAME.search(fold(name))
        and not is_full(name)
    ]


def joining_advice(table: Table, text: Sequence[str], exclude: Sequence[str]) -> str:
    """Advice on adding another text column with `--text`, or "" if there is no such column."""
    usual = frozenset().union(*TEXT_NAMES)
    used = [column for name in (*text, *exclude) for column in table.matching(name)]
    for name, cells in _samples(table, used).items():
        is_usual = name_key(name) in usual or _SUBJECT_NAME.fullmatch(name_key(name))
        if cells and not cells[0].startswith("[") and (is_usual or _mean_length(cells) >= 20):
            joined = [column for column in table.columns if column in (name, *text)]
            flags = " ".join(f"--text {shlex.quote(column)}" for column in joined)
            return f"The column {quote(name)} also holds text. To join it, use {flags}."
    return ""


def _samples(table: Table, exclude: Sequence[str]) -> dict[str, list[str]]:
    """The first filled cells of each column that might be chosen."""
    samples = {}
    for name in candidate_columns(table, exclude):
        cells = (clean(cell) for cell in table.column(name) if cell not in ("", None, []))
        samples[name] = [cell for cell in islice(cells, SAMPLE_ROWS) if cell]
    return samples


def _mean_length(cells: list[str]) -> float:
    """The mean number of letters per cell. An ASCII cell with no space, such as a URL, counts 0."""
    prose = (cell if " " in cell or not cell.isascii() else "" for cell in cells)
    return fmean(sum(map(str.isalpha, cell[:500])) for cell in prose) if cells else 0


def _values_repeat(cells: list[str]) -> bool:
    return len({cell.casefold() for cell in cells}) <= len(cells) / 2


def _only(table: Table, found: list[str], role: str, advice: str = "") -> str:
    if len(found) == 1:
        return found[0]
    doubt = f" It could be {' or '.join(map(quote, found[:5]))}." if found else ""
    raise InputError(
        f"{table.name} has no obvious {role} column.{doubt} {table.list_columns()} "
        f"Choose one with --{role}{advice}."
    )


def texts(table: Table, columns: Sequence[str]) -> list[str]:
    """Each row's text, with several columns joined by line breaks. A row with none has ""."""
    if not (names := [table.find(name, "--text") for name in columns]):
        return [""] * len(table)
    rows = zip(*(tool_exports.answered(table, name) for name in names), strict=True)
    return ["\n".join(filter(None, (clean(x) for x in row if not is_error(x)))) for row in rows]


def model_inputs(table: Table, columns: Sequence[str], pair: str | None) -> list[Text | None]:
    """Each row's text or pair of texts, or None where one is missing."""
    if pair:
        pairs = zip(texts(table, columns), texts(table, [pair]), strict=True)
        return [both if all(both) else None for both in pairs]
    return [text or None for text in texts(table, columns)]
