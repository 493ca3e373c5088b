"""A sheet may have several questions: each is a column of texts, with a label column of its own.

A label column belongs to the question that `--fill` recorded for it, else to the one in its name,
as in "Q2 code", else to the one on its left if each question has such a neighbour.
"""

from collections.abc import Sequence
from contextlib import suppress

from simplextune.app.parsing.columns import candidate_columns, choose_text_columns
from simplextune.app.parsing.labels import CATEGORY_NAMES, holds_sentences, is_for_labels
from simplextune.app.parsing.sources import filled_by, filled_stems
from simplextune.app.tables import Table
from simplextune.app.tables.names import ID_NAME, LABEL_NAMES, name_key
from simplextune.errors import InputError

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
    after = zip(table.columns, table.columns[1:], strict=False)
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
