"""Choosing the text and label columns, and taking the texts from them."""

import shlex
from collections.abc import Sequence
from statistics import fmean

from simplextune.errors import InputError
from simplextune.labelling.labels import holds_marks
from simplextune.tables.cells import clean, fold, is_void, quote
from simplextune.tables.names import (
    ADDED_NAME,
    HEADING_NAMES,
    ID_NAME,
    LABEL_NAMES,
    TEXT_NAMES,
    name_key,
)
from simplextune.tables.table import Table

Text = str | tuple[str, str]

_SAMPLE = 1000
_JOIN = ", or repeat --text to join several"


def choose_columns(
    table: Table,
    text: Sequence[str] = (),
    label: Sequence[str] = (),
    pair: str | None = None,
    multilabel: bool = False,
) -> tuple[list[str], list[str]]:
    """The text and the label columns: those named, else the obvious ones."""
    labels = [table.find(name, "--label") for name in label]
    second = [table.find(pair, "--text-pair")] if pair else []
    texts = choose_text_columns(table, text, exclude=labels + second)
    if both := [name for name in labels if name in texts + second]:
        raise InputError(
            f"{quote(both[0])} cannot be both the text and the label. {table.list_columns()}"
        )
    return texts, labels or _obvious_labels(table, texts + second, multilabel)


def choose_text_columns(
    table: Table, text: Sequence[str] = (), exclude: Sequence[str] = ()
) -> list[str]:
    """The named columns, else the one with a usual name, else the one that holds sentences."""
    if text:
        return [table.find(name, "--text") for name in text]
    samples = _samples(table, exclude)
    lengths = {name: _mean_length(cells) for name, cells in samples.items()}
    varied = [name for name, cells in samples.items() if lengths[name] and not _repeat(cells)]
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


def _obvious_labels(table: Table, exclude: Sequence[str], multilabel: bool) -> list[str]:
    samples = _samples(table, exclude)
    for names in LABEL_NAMES:
        if found := [name for name in samples if name_key(name) in names]:
            found = [name for name in found if samples[name]] or found
            if names is LABEL_NAMES[-1]:  # A rating often comes with the text, and is not the aim.
                found += _being_labelled(table, samples, found)
            return [_only(table, found, "label")]
    others = [name for name in samples if samples[name] and not ID_NAME.search(fold(name))]
    codes = [name for name in others if holds_marks(samples[name])]
    if len(others) > 1:
        others = [name for name in others if len(set(samples[name])) > 1 and _repeat(samples[name])]
    are_codes = len(codes) > 1 and set(others) <= set(codes)
    if are_codes and multilabel:
        return codes
    advice = ", or use --task multilabel to learn all of its 0/1 columns" if are_codes else ""
    return [_only(table, others + _being_labelled(table, samples, others), "label", advice)]


def _being_labelled(table: Table, samples: dict[str, list[str]], found: list[str]) -> list[str]:
    """If the one column found is full, the partly filled ones that could hold classes."""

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
    """A sentence on how to join another column that holds text, or "" if none does."""
    usual = HEADING_NAMES.union(*TEXT_NAMES)
    used = [column for name in (*text, *exclude) for column in table.matching(name)]
    for name, cells in _samples(table, used).items():
        if cells and (name_key(name) in usual or _mean_length(cells) >= 20):
            joined = [column for column in table.columns if column in (name, *text)]
            flags = " ".join(f"--text {shlex.quote(column)}" for column in joined)
            return f"The column {quote(name)} also holds text. To join it, use {flags}."
    return ""


def _samples(table: Table, exclude: Sequence[str]) -> dict[str, list[str]]:
    """The first filled cells of each column that might be chosen."""
    samples = {}
    for position, name in enumerate(table.columns):
        if name not in exclude and not ADDED_NAME.fullmatch(name_key(name)):
            cells = (clean(row[position]) for row in table.rows if row[position] not in ("", None))
            samples[name] = [cell for cell, _ in zip(cells, range(_SAMPLE), strict=False) if cell]
    return samples


def _mean_length(cells: list[str]) -> float:
    """The mean number of letters in cells of prose. Addresses, codes and dates have none."""
    prose = (cell if " " in cell or not cell.isascii() else "" for cell in cells)
    return fmean(sum(map(str.isalpha, cell[:500])) for cell in prose) if cells else 0


def _repeat(cells: list[str]) -> bool:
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
    parts = [map(clean, table.column(table.find(name, "--text"))) for name in columns]
    return ["\n".join(filter(None, row)) for row in zip(*parts, strict=True)]


def text_pairs(table: Table, columns: Sequence[str], pair: str) -> list[tuple[str, str]]:
    """Each row's text and second text. Either may be ""."""
    seconds = texts(table, [table.find(pair, "--text-pair")])
    return list(zip(texts(table, columns), seconds, strict=True))


def model_inputs(table: Table, columns: Sequence[str], pair: str | None) -> list[Text | None]:
    """Each row's text or pair of texts, or None where one is missing."""
    if pair:
        return [both if all(both) else None for both in text_pairs(table, columns, pair)]
    return [text or None for text in texts(table, columns)]
