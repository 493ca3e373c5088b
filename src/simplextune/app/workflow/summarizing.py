"""Estimating a file's class shares and a model's accuracy, from predictions and an audit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from simplextune.app.tables import Table
from simplextune.app.tables.cells import quote
from simplextune.app.workflow import audit_checks, selection
from simplextune.app.workflow.columns import model_inputs
from simplextune.app.workflow.examples import user_labels
from simplextune.app.workflow.grouping import NO_DATE, Grouping, group_rows
from simplextune.app.workflow.model_info import Columns, ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.results import Result, keeps_notices
from simplextune.app.workflow.sampling import NOT_FOR_TEXT
from simplextune.app.workflow.summary import FileSummary, GroupChange, NewTheme, Summary
from simplextune.audit.estimates import ScoredRows, estimate
from simplextune.audit.groups import estimate_groups, find_changes
from simplextune.audit.summary import check_target, encode_labels
from simplextune.audit.themes import find_themes
from simplextune.errors import InputError, collect_notices, count, listing, notify
from simplextune.tasks import Assessment, Classes, Generation, HeadTask, LabelSets, Text, text_hash
from simplextune.tasks.novelty import Novelty
from simplextune.tasks.texts import text_key

DEFAULT_TARGET = 0.95
_EXAMPLES = 2
_FEWEST_FOR_THEMES, _MOST_FOR_THEMES, _BACKGROUND = 5, 400, 2000


@dataclass
class SummaryData(Result):
    """The rows of a file that have a text, and the user's labels for some of them.

    `labels` has the user's label for each `audited` or `known` row, by its index in `texts`.
    """

    file_name: str
    texts: list[Text]
    labels: dict[int, Any]
    audited: np.ndarray
    known: np.ndarray
    trained_on: np.ndarray
    grouping: Grouping | None = None
    target_accuracy: float = DEFAULT_TARGET
    doubts: Sequence[str] = ()  # the notices about the audit's sheets


@keeps_notices
def prepare_summary(
    info: ModelInfo,
    table: Table,
    options: DataOptions,
    *,
    audits: Sequence[Table] = (),
    by: str | None = None,
    target_accuracy: float = DEFAULT_TARGET,
) -> SummaryData:
    """Match the filled audit sheets to the table's rows, and check them, without the model."""
    if info.kind is Generation:
        raise InputError(NOT_FOR_TEXT)
    check_target(target_accuracy, "--target-accuracy")
    columns = selection.columns_for_model(table, options, info)
    inputs = model_inputs(table, columns.text, columns.pair)
    texts = [text for text in inputs if text is not None]
    if not texts:
        raise InputError(f"No row of {table.name} has a text. Choose another column with --text.")
    if empty := len(inputs) - len(texts):
        notify(f"Left out {count(empty, 'row')} with no text.")
        table = table.take(row for row, text in enumerate(inputs) if text is not None)
    grouping = None if by is None else group_rows(table, by)
    with collect_notices():
        columns = selection.columns_to_fill(table, options, info)
    hashes = list(map(text_hash, texts))
    trained_on = np.array([each in info.text_hashes for each in hashes])

    with collect_notices(forward=True) as doubts:
        audit = audit_checks.read_audit(audits, table, texts, columns, info, options)
    if audit and not _shares_a_label(info, audit):
        raise InputError(
            f"{listing(x.name for x in audits)} holds none of the model's classes: "
            f"{listing(info.labels)}. Choose the column of labels with --label."
        )
    later = info.columns.later_labels
    own = {row: later[each] for row, each in enumerate(hashes) if each in later}
    own |= _own_labels(table, columns, info)
    audited, known = (np.isin(np.arange(len(texts)), list(rows)) for rows in (audit, own))
    audit_checks.check_not_trained_on(audited, trained_on)
    # Audited rows that the user has copied back into the file are still the audit.
    if audit_checks.overlap_is_beyond_chance(audited, known):
        known &= trained_on | ~audited
    audited &= ~known
    if not audited.any() and audit and not known.all():
        notify(f"Every audited row already has a label in {table.name}, so the audit adds nothing.")
    return SummaryData(
        table.name,
        texts,
        own | audit,
        audited,
        known,
        trained_on,
        grouping,
        target_accuracy,
        list(map(str, doubts)),
    )


def _own_labels(table: Table, columns: Columns, info: ModelInfo) -> dict[int, Any]:
    if not all(name in table.columns for name in columns.label):
        return {}
    given = user_labels(table, columns.label, info.kind, info.labels)
    labels = {row: label for row, label in enumerate(given) if label is not None}
    if labels and not _shares_a_label(info, labels):
        notify(f"Ignored the column {quote(columns.label[0])}: it has none of the model's classes.")
        return {}
    return labels


def _shares_a_label(info: ModelInfo, labels: dict[int, Any]) -> bool:
    if not info.task.has_labels:
        return True
    given = set().union(*labels.values()) if info.kind is LabelSets else set(labels.values())
    return not given or not given.isdisjoint(info.labels)


@keeps_notices
def summarize_file(model: Any, data: SummaryData) -> FileSummary:
    """Run the model on every row once, and correct its counts with the audit."""
    found = model.assess(data.texts)
    summary = summarize_assessment(model.task_, found, data)
    summary.novelty = model.compare_with_usual(data.texts, found.unfamiliar)
    summary.themes = _themes(model, data.texts, summary.novelty)
    return summary


def summarize_assessment(task: HeadTask, found: Assessment, data: SummaryData) -> FileSummary:
    """The figures from predictions that the caller has already. Novelty is not tested."""
    with collect_notices(forward=True) as doubts:
        audit_checks.warn_unless_random(data.audited[~data.known], found.uncertainty[~data.known])
    labels, rows = _scored_rows(task, found, data)
    figures = estimate(rows)
    if data.known.all() and labels and (unseen := ~data.trained_on).any():
        # Every row has a label, so measure accuracy directly on those that were not trained on.
        exact = estimate(replace(rows, audited=unseen, known=~unseen).take(unseen))
        figures.accuracy = exact.accuracy
    summary = FileSummary(
        file_name=data.file_name,
        labels=labels,
        exclusive=rows.exclusive,
        target_accuracy=data.target_accuracy,
        whole=Summary.of(rows, figures, data.target_accuracy),
        examples={x: _examples(rows, column, data.texts) for column, x in enumerate(labels)},
        novelty=Novelty.untested(found.unfamiliar),
        doubts=[*data.doubts, *map(str, doubts)],
    )
    if figures.thresholds and summary.whole.auto_accept is None:
        unknown = int((~rows.known).sum())
        summary.more_rows_needed = figures.thresholds.rows_needed(data.target_accuracy, unknown)
    if data.grouping:
        summary.by, summary.by_month = data.grouping.column, data.grouping.by_month
        names = list(data.grouping.members)
        members = [np.array(indices) for indices in data.grouping.members.values()]
        for name, indices, each in zip(
            names, members, estimate_groups(rows, members, figures), strict=True
        ):
            summary.groups[name] = Summary.of(rows.take(indices), each, data.target_accuracy)
        compared = members[:-1] if summary.by_month and names[-1] == NO_DATE else members
        summary.changes = [
            GroupChange(
                group=names[x.group],
                compared_with=names[x.group - 1] if summary.by_month else None,
                label=labels[x.column] if labels else None,
                before=x.before,
                after=x.after,
            )
            for x in find_changes(rows, compared, in_order=summary.by_month)
        ]
    return summary


def _scored_rows(task: Any, found: Assessment, data: SummaryData) -> tuple[list[str], ScoredRows]:
    """The label names (the model's, then any that only the user gave) and the `ScoredRows`."""
    rows, given = list(data.labels), list(data.labels.values())
    masks, exclusive = (data.audited, data.known), isinstance(task, Classes)
    if not task.has_labels:
        numbers = np.zeros_like(found.scores)
        numbers[rows, 0] = given
        return [], ScoredRows(found.scores, found.scores, None, numbers, *masks, exclusive)
    labels, scores, marks = encode_labels(
        list(map(str, task.labels)), found.scores, given, exclusive
    )
    truth, predicted = np.zeros((2, *scores.shape), bool)
    truth[rows] = marks
    predicted[:, : task.n_outputs] = task.matrix(task.targets_of(found.predictions))
    return labels, ScoredRows(scores, predicted, found.confidence, truth, *masks, exclusive)


def _examples(rows: ScoredRows, column: int, texts: list[Text]) -> list[Text]:
    """Example texts of a label: those that the user labelled first, then by descending score."""
    is_labelled = rows.audited | rows.known
    chosen = np.flatnonzero(np.where(is_labelled, rows.truth[:, column], rows.predicted[:, column]))
    ranks = -rows.scores[chosen, column] - is_labelled[chosen]
    best = chosen[np.argsort(ranks, kind="stable")][: 20 * _EXAMPLES]
    return list({text_key(texts[row]): texts[row] for row in best}.values())[:_EXAMPLES]


def _themes(model: Any, texts: list[Text], novelty: Novelty) -> list[NewTheme]:
    """Cluster the novel rows into themes, or the unfamiliar ones if novelty cannot be tested."""
    random = np.random.default_rng(0)
    if novelty.is_new is False or len(novelty.rows) < _FEWEST_FOR_THEMES:
        return []
    chosen = [texts[row] for row in np.sort(random.permutation(novelty.rows)[:_MOST_FOR_THEMES])]
    is_other = random.random(len(texts)) < _BACKGROUND / len(texts)
    is_other[novelty.rows] = False
    themes = find_themes(model.embed(chosen), chosen, background=list(compress(texts, is_other)))
    return [
        NewTheme(novelty.share * len(x.rows) / len(chosen), x.key_words, x.examples) for x in themes
    ]
