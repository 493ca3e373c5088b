"""Picking the rows that are most worth labelling next, for `suggest` and for the page."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from simplextune.app.parsing.sheet import Sheet
from simplextune.app.parsing.sources import LabelSource
from simplextune.app.tables import Table
from simplextune.app.tables.cells import spell
from simplextune.app.tables.xlsx_output.values import CELL_CHARACTERS, utf16_length
from simplextune.app.workflow.predicting import Output, agrees, answer_rows
from simplextune.errors import InputError, collect_notices, count, notify
from simplextune.tasks import text_hash

# More texts than this take longer to score, and give no better picks.
MOST_TEXTS = 2500
# The picks come from the most doubtful rows: this many for each, and at most `MOST_TEXTS`.
CANDIDATES_PER_PICK = 10
# With no doubts to go by, this many rows stand for the sheet.
TYPICAL_ROWS = 300


def pick_rows(
    features: np.ndarray,
    doubt: np.ndarray | None,
    decided: np.ndarray,
    count: int,
    disputed: np.ndarray | None = None,
) -> list[int]:
    """The indices of `count` rows that are doubtful, typical, and unlike each other. Best first.

    Parameters
    ----------
    features : array of shape (rows, d)
        The rows' embeddings, centred and of length one, in a random order.
    doubt : array of shape (rows,), or None
        From `doubt_of`. None while the model has too few labels for its doubts to mean much.
    decided : array of shape (m, d)
        The features of rows that are labelled or skipped already.
    count : int
    disputed : boolean array of shape (rows,), optional
        The rows on which the model and its teacher disagree. They come before all others.
    """
    first = np.zeros(len(features), bool) if disputed is None else disputed
    picks: list[int] = []
    for rows in (np.flatnonzero(first), np.flatnonzero(~first)):
        wanted = min(count - len(picks), len(rows))
        most = max(wanted, min(CANDIDATES_PER_PICK * wanted, MOST_TEXTS))
        if doubt is None:
            rows = rows[: max(most, TYPICAL_ROWS)]
            weights = np.ones(len(rows))
        else:
            rows = rows[np.argsort(-doubt[rows], kind="stable")[:most]]
            weights = doubt[rows]
        covering = np.concatenate([decided, features[picks]])
        picks += rows[_cover(features[rows], weights, covering, wanted)].tolist()
    return picks


def _cover(
    features: np.ndarray, weights: np.ndarray, covering: np.ndarray, count: int
) -> list[int]:
    """Greedy facility location: maximise the rows' weighted similarity to their nearest pick.

    The rows in `covering` count as already picked.
    """
    similarity = features @ features.T
    covered = (features @ covering.T).max(axis=1, initial=0)
    gains = weights @ np.maximum(similarity - covered[:, None], 0)
    picks: list[int] = []
    for _ in range(count):
        picks.append(pick := int(gains.argmax()))
        nearer = np.flatnonzero(similarity[pick] > covered)
        # Only the rows that the pick has come nearer to change what another pick would gain.
        old, new = covered[nearer, None], similarity[pick, nearer, None]
        gains -= weights[nearer] @ (np.clip(similarity[nearer], old, new) - old)
        covered[nearer], gains[pick] = new[:, 0], -np.inf
    return picks


def doubt_of(scores: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """How much a label for each row would teach, given each category's number of labels so far.

    It is the variance of the row's label, p(1 - p), in which a category counts for less the more
    labels it has. The square keeps many easy rows from outweighing a few doubtful ones.
    """
    return ((scores * (1 - scores)) @ (1 / (1 + labelled))) ** 2


def pick_for_model(
    model: Any, texts: Sequence[Any], count: int, teacher: dict | None = None
) -> list[int]:
    """`pick_rows` by a fitted model's own doubts, among a random sample of the texts."""
    rows = np.random.default_rng(0).permutation(len(texts))[: max(MOST_TEXTS, count)]
    sample, task, teacher = [texts[row] for row in rows], model.task_, teacher or {}
    found = model.assess(sample, embed=True)
    features = found.embeddings - found.embeddings.mean(axis=0)
    features /= np.linalg.norm(features, axis=1, keepdims=True).clip(1e-9)
    has_learnt = teacher or model.manifest_.rows >= len(task.labels)
    doubt = None
    if has_learnt and task.has_labels:
        # A model does not keep its labels, so each category is taken to have had its share.
        doubt = doubt_of(found.scores, model.manifest_.rows * found.scores.mean(axis=0))
    elif has_learnt:
        doubt = np.nan_to_num(found.uncertainty, nan=1)
    guesses = zip(sample, task.plain(found.predictions), strict=True)
    disputed = np.array([x in teacher and not agrees(y, teacher[x]) for x, y in guesses])
    return rows[pick_rows(features, doubt, features[:0], count, disputed)].tolist()


def open_rows(sheet: Sheet, for_xlsx: bool = False) -> list[int]:
    """A row of each text that is worth a label. With `for_xlsx`, only rows that xlsx can hold."""
    sheet.kind.check_has_head("suggest")
    table, keys = sheet.table, [text and text_hash(text) for text in sheet.texts]
    decided = (LabelSource.USER, LabelSource.DECLINED)
    done = {key for key, source in zip(keys, sheet.sources, strict=True) if source in decided}
    done |= {None, *sheet.trained_on}
    rows = [row for row, key in enumerate(keys) if key not in done and row not in sheet.set_apart]
    if for_xlsx and (too_long := [row for row in rows if _is_too_long(table.rows[row])]):
        notify(
            f"Left out {count(len(too_long), 'row')} with a cell of more than {CELL_CHARACTERS:,} "
            f"characters, which xlsx cannot hold: {table.where(*too_long)}. Write to a .csv file "
            "to include them."
        )
        rows = sorted(set(rows) - set(too_long))
    if not rows:
        raise InputError(
            f"Every text of {table.name} has a label or was trained on, so there is nothing to "
            "suggest. Give a file with rows that are not labelled."
        )
    return sorted({keys[row]: row for row in reversed(rows)}.values())


def suggest(model: Any, sheet: Sheet, rows: Sequence[int], count: int) -> Table:
    """Up to `count` of the rows, with an empty label and the model's guess."""
    texts = [sheet.texts[row] for row in rows]
    picks = [rows[i] for i in pick_for_model(model, texts, count, sheet.teacher_answers())]
    # The guess is the model's own, since the form shows the teacher's beside it.
    picked = replace(sheet.take(picks), table=sheet.blank_form(picks), teacher=[None] * len(picks))
    with collect_notices():  # Picking has already given any notices about these texts.
        answers = answer_rows(model, picked)
    return picked.table.with_columns(Output(model.task_).cells(picked, answers))


def _is_too_long(row: Sequence[Any]) -> bool:
    return any(utf16_length(spell(cell)) > CELL_CHARACTERS for cell in row)
