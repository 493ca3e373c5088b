"""A sheet may have several questions: each is a column of texts, with a label column of its own.

A label column belongs to the question that `--fill` recorded for it, else to the one in its name,
as in "Q2 code", else to the one on its left if each question has such a neighbour. One question
may have several code books, and a model fills only the column of its own.
"""

from collections import Counter
from collections.abc import Sequence, Sized
from contextlib import suppress
from itertools import count, pairwise

from simplextune.app.parsing.columns import candidate_columns, choose_text_columns
from simplextune.app.parsing.label_cells import NO_LABEL, label_key
from simplextune.app.parsing.labels import holds_sentences, is_missing
from simplextune.app.parsing.model_info import Columns, ModelInfo
from simplextune.app.parsing.numeric import values_of
from simplextune.app.parsing.sources import (
    NO_ANSWER,
    LabelSource,
    filled_by,
    filled_stems,
    label_sources,
)
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, quote, spell
from simplextune.app.tables.names import (
    CATEGORY_NAMES,
    ID_NAME,
    LABEL_NAMES,
    is_for_labels,
    name_key,
)
from simplextune.errors import InputError, listing, notify
from simplextune.tasks import Generation

DEFAULT_LABEL = "label"

_LABEL_WORDS = LABEL_NAMES[0] | CATEGORY_NAMES - {"sentiment"}


def question_columns(table: Table) -> list[str]:
    """The columns that hold free text."""
    names = [x for x in candidate_columns(table, ()) if not ID_NAME.search(x.lower())]
    found = [x for x in names if not is_for_labels(x) and holds_sentences(table.column(x))]
    return [name for name in found if not any(_is_named_for(name, x) for x in found)]


def own_label_column(table: Table, text: Sequence[str]) -> str | None:
    """The first label column that belongs to this question."""
    return next((x for x, owner in _owners(table, text).items() if owner & {*text}), None)


def columns_of_others(table: Table, text: Sequence[str]) -> list[str]:
    """The label columns that belong to other questions."""
    return [name for name, owner in _owners(table, text).items() if owner.isdisjoint(text)]


def new_label_column(table: Table, text: Sequence[str]) -> str:
    """The name for a label column: `label`, or `Q2_label` if the sheet has several questions."""
    if table.spelling(DEFAULT_LABEL) not in columns_of_others(table, text) and (
        {*question_columns(table)} <= {*text} or _is_obvious(table, text)
    ):
        return table.spelling(DEFAULT_LABEL)
    return named_for(table, text)


def named_for(table: Table, text: Sequence[str]) -> str:
    return table.spelling(f"{text[0]}_{DEFAULT_LABEL}")


def _is_obvious(table: Table, text: Sequence[str]) -> bool:
    with suppress(InputError):
        return {*choose_text_columns(table)} <= {*text}
    return False


def _owners(table: Table, text: Sequence[str]) -> dict[str, set[str]]:
    """The text columns that each label column belongs to, where the sheet shows it."""
    questions, names = {*question_columns(table), *text}, candidate_columns(table, text)
    after = pairwise(table.columns)
    beside = {name: {left} for left, name in after if left in questions and is_for_labels(name)}
    beside = beside if len(beside) == len(questions) > 1 else {}
    owners, filled = {}, filled_stems(table)
    for name in names:
        fillings = filled_by(table, name) if name in filled else []
        recorded = {x for each in fillings for x in each.text if x in table.columns}
        named = {question for question in questions if _is_named_for(name, question)}
        if owner := recorded or named or beside.get(name):
            owners[name] = owner
    return owners


def _is_named_for(column: str, question: str) -> bool:
    """As "Q2 code" and "label_q2" are for "Q2", and "Q2 code" is for "Q2. What went well?"."""
    key = name_key(column)
    stems = {name_key(question), name_key(question.split()[0].rstrip(".:)"))}
    return any(key in (stem + word, word + stem) for stem in stems for word in _LABEL_WORDS)


def column_of_own(table: Table, columns: Columns, info: ModelInfo, is_named: bool) -> str:
    """The label column, or else another if it holds another question's or code book's labels."""

    def fault_of(column: str, is_named: bool) -> str | None:
        fillings = filled_by(table, column)
        texts = [x for each in fillings for x in each.text if x in table.columns]
        if texts and set(texts).isdisjoint(columns.text):
            return f"the labels of the texts in {quote(texts[0])}"
        meant = list(dict.fromkeys(x for each in fillings for x in each.meanings))
        ours = {label_key(x) for meanings in info.meanings.values() for x in meanings}
        foreign = _if_half([x for x in meant if label_key(x) not in ours], meant)
        if foreign := foreign or _foreign_labels(table, column, info, is_named):
            return f"the labels of another code book, such as {listing(map(quote, foreign), 3)}"
        return None

    if not (fault := fault_of(columns.label[0], is_named)):
        return columns.label[0]
    fault = f"The column {quote(columns.label[0])} of {table.name} holds {fault}"
    if is_named:
        raise InputError(f"{fault}. Name a new column with --label, or clear that one.")
    notify(f"{fault}. It is left as it is.")
    names = (table.spelling(f"model_{DEFAULT_LABEL}" + f"_{n}" * (n > 1)) for n in count(1))
    return next(name for name in names if not fault_of(name, False))


def _if_half(unknown: list[str], labels: Sized) -> list[str]:
    return unknown if 2 * len(unknown) >= len(labels) else []


def _foreign_labels(table: Table, column: str, info: ModelInfo, is_named: bool) -> list[Cell]:
    """The labels in a column that show it to belong to another code book, if any do.

    Where the user has typed this model's categories, it is theirs. Otherwise most of the distinct
    labels that a model filled in must be this model's: one that both have, such as "other", may be
    on most rows. In a column that the user named, their own labels do not count against it.
    """
    if column not in table.columns or info.kind is Generation or info.columns.indicator_length:
        return []

    def is_known(cell: Cell) -> bool:
        return info.code_book.is_named_in(cell) if info.code_book else bool(values_of(cell))

    own, filled = Counter[str](), Counter[str]()
    for cell, source in zip(table.column(column), label_sources(table, [column]), strict=True):
        (own if source is LabelSource.USER else filled)[spell(cell)] += 1
    for cell in {*own, *filled}:
        if is_missing(cell) or label_key(cell) in (NO_LABEL, NO_ANSWER, "[]"):
            del own[cell], filled[cell]
    others = [cell for cell in own if not is_known(cell)]
    is_mostly_known = 2 * sum(own[cell] for cell in others) <= own.total()
    if is_mostly_known and len(own) - len(others) > 1:
        return []
    if unknown := _if_half([x for x in filled if not is_known(x)], filled):
        return unknown
    return [] if is_named or is_mostly_known or len(others) < 2 else others
