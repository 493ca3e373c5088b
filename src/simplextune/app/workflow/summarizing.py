"""A file's summary: each category's share and the model's accuracy, in all and by group.

The command and the page both call `prepare_summary`, which needs no model, and `summarize_file`.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from simplextune.app.tables import Table
from simplextune.app.tables.cells import is_blank
from simplextune.app.workflow import selection
from simplextune.app.workflow.audits import (
    Audit,
    check_not_trained_on,
    distinct_labels,
    find_strata,
    looks_random,
    overlaps_beyond_chance,
    warn_if_training_rows_are_unknown,
    warn_unless_random,
)
from simplextune.app.workflow.grouping import group_rows, month_groupings
from simplextune.app.workflow.model_info import ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.predicting import later_labels
from simplextune.app.workflow.sampling import NOT_FOR_TEXT
from simplextune.app.workflow.sheet import Sheet
from simplextune.app.workflow.sources import SourceColumns
from simplextune.audit.estimates import Estimator, Mean, ScoredRows, Shares
from simplextune.audit.figures import (
    Accuracy,
    Breakdown,
    Figures,
    Grouping,
    Interval,
    breakdowns,
    whole_figures,
)
from simplextune.audit.summary import encode_labels
from simplextune.audit.themes import find_themes
from simplextune.errors import InputError, collect_notices, count, notify
from simplextune.tasks import Assessment, Generation, HeadTask, LabelTask, Text, text_hash
from simplextune.tasks.novelty import Novelty
from simplextune.tasks.texts import text_key

DEFAULT_TARGET = 0.95
_EXAMPLES = 2
_FEWEST_FOR_THEMES, _MOST_FOR_THEMES, _BACKGROUND = 5, 400, 2000


@dataclass
class Disagreement:
    """A row that has different labels in different files. Each counts equally in the figures."""

    place: str
    text: Text
    labels: dict[str, Any]  # by the file's name


@dataclass
class SummaryData:
    """The rows that the shares are of, and the user's labels for some of them.

    `audited`, `known` and `strata` are as in `ScoredRows`.
    """

    file_name: str
    texts: list[Text]
    labels: dict[int, list[Any]]  # each labelled row's label, or several if they disagree
    audited: np.ndarray
    known: np.ndarray
    strata: np.ndarray
    atypical: np.ndarray  # non-answers, and rows whose label corrects or confirms a model's
    trained_on: np.ndarray
    groupings: Sequence[Grouping] = ()
    target_accuracy: float = DEFAULT_TARGET
    non_answers: int = 0
    disagreements: Sequence[Disagreement] = ()
    audit: Audit = field(default_factory=Audit)
    teacher: dict[Text, Any] = field(default_factory=dict)


@dataclass
class NewTheme:
    """Similar rows of a kind that is new or unfamiliar."""

    share: float  # of the file
    key_words: list[str]
    examples: list[Text]


@dataclass
class FileSummary:
    """Everything that `simplextune summarize` prints or puts in its report."""

    file_name: str
    labels: list[str]  # empty for numbers
    exclusive: bool  # whether a row has exactly one label
    target_accuracy: float
    whole: Figures
    breakdowns: list[Breakdown]
    # If there is an audit but no safe threshold: how many more rows should give one, if any would.
    more_rows_needed: int | None
    non_answers: int  # These are not among the rows of `whole`.
    unaudited: int  # rows with no label, in a part of the file that no audit was drawn from
    disagreements: Sequence[Disagreement]
    doubts: list[str]  # reasons why the audit may not hold
    examples: dict[str, list[Text]]
    novelty: Novelty
    themes: list[NewTheme] = field(default_factory=list)

    @property
    def order(self) -> list[int]:
        """The indices of `means`, from the largest to the smallest."""
        means = self.whole.means
        return sorted(range(len(means)), key=lambda index: -means[index]["estimate"])

    def to_json(self) -> dict[str, Any]:
        """Plain values, with the keys of `simplextune.summarize` among them."""
        values = self.whole.to_json(self.labels)
        if self.labels:
            values["target_accuracy"] = self.target_accuracy
            values["more_rows_needed"] = self.more_rows_needed
        values["non_answers"], values["unaudited"] = self.non_answers, self.unaudited
        values["disagreements"] = list(map(asdict, self.disagreements))
        values["warnings"] = self.doubts
        if found := list(map(self._breakdown_json, self.breakdowns)):
            values |= found[-1] | ({"breakdowns": found} if len(found) > 1 else {})
        values["novelty"] = {
            "is_new": self.novelty.is_new,
            "too_few": self.novelty.too_few,
            "unfamiliar_share": self.novelty.unfamiliar_share,
            "themes": list(map(asdict, self.themes)),
        }
        return values

    def _breakdown_json(self, breakdown: Breakdown) -> dict[str, Any]:
        changes = list(map(asdict, breakdown.changes))
        for change in changes:
            change["label"] = [*self.labels, None][change.pop("column")]
        return {
            "by": breakdown.grouping.name,
            "groups": {name: x.to_json(self.labels) for name, x in breakdown.groups.items()},
            "groups_differ": breakdown.differs,
            "changes": changes,
        }


def read_for_summary(info: ModelInfo, table: Table, options: DataOptions) -> Sheet:
    """The table as `predict --fill` would read it, with the labels from later training files."""
    if info.kind is Generation:
        raise InputError(NOT_FOR_TEXT)
    selection.columns_for_model(table, options, info)  # It says which column holds the texts.
    with collect_notices():  # These would speak of a column to write.
        columns = selection.columns_to_fill(table, options, info)
    sheet = Sheet.for_model(table, options, info, columns)
    return sheet.with_labels({x: y for x, y in later_labels(sheet).items() if sheet.is_open(x)})


def prepare_summary(
    sheet: Sheet,
    audit: Audit | None = None,
    by: Sequence[str] = (),
    target_accuracy: float = DEFAULT_TARGET,
) -> SummaryData:
    """Choose the rows that the shares are of, group them, and say whose label each one has."""
    audit, table = audit or Audit(), sheet.table
    present = {row: text for row, text in enumerate(sheet.texts) if text is not None}
    texts = {x: y for x, y in present.items() if not sheet.no_answer[x] or x in audit.answers}
    if not (rows := list(texts)):
        lack = "an answer" if present else "a text"
        raise InputError(f"No row of {table.name} has {lack}. Choose another column with --text.")
    if empty := len(sheet) - len(present):
        notify(f"Left out {count(empty, 'row')} with no text.")

    labels, disagreements = {}, []
    for index, row in enumerate(rows):
        own = sheet.labels[row]
        given = ({} if own is None else {table.name: own}) | audit.answers.get(row, {})
        if given or row in sheet.set_apart:
            labels[index] = distinct_labels(given.values()) or [sheet.set_apart[row]]
            if len(labels[index]) > 1:
                disagreements.append(Disagreement(table.where(row), texts[row], given))

    kept = table.take(rows)
    groupings, strata = group_rows(kept, by), np.zeros(len(rows), int)
    audited = np.isin(rows, list(audit.answers))
    known = np.array([sheet.labels[row] is not None for row in rows])
    trained_on = np.array([text_hash(text) in sheet.trained_on for text in texts.values()])
    if audit.from_files:
        draws = [drawn[rows] for drawn in audit.draws(len(sheet))]
        strata = find_strata(draws, [*month_groupings(kept), *groupings], len(rows))
        check_not_trained_on(audited, trained_on, strata)
        # Audited rows that the user has copied back into the file are still the audit.
        known &= trained_on | ~audited | ~overlaps_beyond_chance(audited, known, strata)
    # A non-answer that has a label counts under it, but stands for no other row.
    set_apart = np.isin(rows, list(sheet.set_apart))
    known |= set_apart
    audited &= ~known
    if not audited.any() and audit.answers and not known.all():
        notify(f"Every audited row already has a label in {table.name}, so the audit adds nothing.")
    record = SourceColumns.find(kept, sheet.columns.label).record
    was_filled = [not is_blank(x) for x in kept.with_blank_columns([record]).column(record)]
    return SummaryData(
        file_name=table.name,
        texts=list(texts.values()),
        labels=labels,
        audited=audited,
        known=known,
        strata=strata,
        atypical=set_apart | was_filled,
        trained_on=trained_on,
        groupings=groupings,
        target_accuracy=target_accuracy,
        non_answers=len(present) - len(rows),
        disagreements=disagreements,
        audit=audit,
        teacher=sheet.teacher_answers(),
    )


def summarize_file(model: Any, data: SummaryData) -> FileSummary:
    """Run the model on every row once, and correct its answers with the user's labels."""
    if data.audit.from_files:
        warn_if_training_rows_are_unknown(model.manifest_)
    found = model.assess(data.texts, teacher=data.teacher or None)
    summary = summarize_assessment(model.task_, found, data)
    summary.novelty = model.compare_with_usual(data.texts, found.unfamiliar)
    summary.themes = _themes(model, data.texts, summary.novelty)
    return summary


def summarize_assessment(task: HeadTask, found: Assessment, data: SummaryData) -> FileSummary:
    """The figures from predictions that the caller has already. Novelty is not tested."""
    exclusive = task.is_exclusive
    labels, rows = _scored_rows(task, found.scores, data, exclusive)
    estimator: Estimator = Shares(rows, exclusive) if labels else Mean(rows)
    accuracy, examples = None, {}
    if isinstance(task, LabelTask) and found.confidence is not None:
        predicted = np.zeros(rows.scores.shape, bool)
        predicted[:, : task.n_outputs] = task.matrix(task.targets_of(found.predictions))
        accuracy = Accuracy(rows, predicted, found.confidence, data.target_accuracy)
        examples = {x: _examples(rows, predicted, i, data.texts) for i, x in enumerate(labels)}
    whole = whole_figures(estimator, accuracy)
    if accuracy and rows.known.all() and not data.trained_on.all():
        # Every row has a label, so measure accuracy directly on those that were not trained on.
        exact = float(accuracy.right[~data.trained_on].mean())
        whole.accuracy = Interval(estimate=exact, low=exact, high=exact)
    with collect_notices(forward=True) as doubts:
        for stratum in estimator.strata if data.audit.from_files else ():
            rest = stratum & ~rows.known
            warn_unless_random(rows.audited[rest], found.uncertainty[rest])
    return FileSummary(
        file_name=data.file_name,
        labels=labels,
        exclusive=exclusive,
        target_accuracy=data.target_accuracy,
        whole=whole,
        breakdowns=breakdowns(estimator, accuracy, data.groupings),
        more_rows_needed=accuracy.more_rows_needed() if accuracy else None,
        non_answers=data.non_answers,
        unaudited=int((~rows.labelled & (estimator.stands_for[rows.strata] == 0)).sum()),
        disagreements=data.disagreements,
        doubts=list(dict.fromkeys([*data.audit.doubts, *map(str, doubts)])),
        examples=examples,
        novelty=Novelty.untested(found.unfamiliar),
    )


def _scored_rows(
    task: HeadTask, scores: np.ndarray, data: SummaryData, exclusive: bool
) -> tuple[list[str], ScoredRows]:
    """The categories (the model's, then any that only the user gave) and the `ScoredRows`."""
    rows = np.array([row for row, given in data.labels.items() for _ in given], int)
    answers = [label for given in data.labels.values() for label in given]
    labels, marks = list(map(str, task.labels)), np.empty(0)
    if labels:
        labels, scores, marks = encode_labels(labels, scores, answers, exclusive)
    truth, weights = np.zeros(scores.shape), 1 / np.bincount(rows)[rows, None]
    np.add.at(truth, rows, weights * (marks if labels else np.reshape(answers, (-1, 1))))
    typical = np.zeros(len(scores), bool)
    for stratum in np.setdiff1d(data.strata, data.strata[data.audited]):
        own = (data.strata == stratum) & data.known & ~data.atypical
        others = (data.strata == stratum) & ~data.known
        if looks_random(data.texts, own, others) and np.ptp(truth[own], axis=0).any():
            typical |= own
    return labels, ScoredRows(scores, truth, data.audited, data.known, data.strata, typical)


def _examples(
    rows: ScoredRows, predicted: np.ndarray, column: int, texts: list[Text]
) -> list[Text]:
    """Example texts of a category: those that the user labelled first, then by descending score."""
    labelled = rows.labelled
    chosen = np.flatnonzero(np.where(labelled, rows.truth[:, column] == 1, predicted[:, column]))
    ranks = -rows.scores[chosen, column] - labelled[chosen]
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
