"""From a model's answers and the user's labels to a summary, for the command and the page alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, product
from typing import Any

import numpy as np

from simplextune.app.parsing.sentiments import SENTIMENTS
from simplextune.app.workflow.audit_checks import (
    looks_random,
    warn_if_training_rows_are_unknown,
    warn_unless_random,
)
from simplextune.app.workflow.quotes import Quotes, Rows
from simplextune.app.workflow.summary import MARGIN, AuditPlan, FileSummary, NewTheme
from simplextune.app.workflow.summary_data import SummaryData
from simplextune.audit.estimates import Estimator, Mean, ScoredRows, Shares
from simplextune.audit.figures import (
    Accuracy,
    Interval,
    Level,
    breakdowns,
    find_changes,
    whole_figures,
)
from simplextune.audit.levels import AnyOf, derived_level, split
from simplextune.audit.summary import encode_labels
from simplextune.audit.themes import find_themes
from simplextune.errors import collect_notices, count, notify
from simplextune.tasks import Assessment, HeadTask, LabelTask, Text
from simplextune.tasks.novelty import Novelty

_FEWEST_FOR_THEMES, _MOST_FOR_THEMES, _BACKGROUND = 5, 400, 2000
# An audit checks the sentiments only if this share of its rows have them.
_FEWEST_WITH_SENTIMENT = 0.9


def summarize_file(model: Any, data: SummaryData) -> FileSummary:
    """Run the model on every row, and correct its answers with the user's labels."""
    if data.has_audit_sheets:
        warn_if_training_rows_are_unknown(model.manifest_)
    found, felt = model.assess(data.texts, teacher=data.teacher or None), None
    if data.sentiments is not None:
        from simplextune.app.workflow.sentiment_model import score_sentiments

        felt = score_sentiments(model, data.texts, list(map(str, model.task_.labels)))
    summary = summarize_assessment(model.task_, found, data, felt)
    summary.novelty = model.compare_with_usual(data.texts, found.unfamiliar)
    summary.themes = _themes(model, data.texts, summary.novelty)
    return summary


def summarize_assessment(
    task: HeadTask, found: Assessment, data: SummaryData, sentiment_scores: np.ndarray | None = None
) -> FileSummary:
    """The figures from predictions that the caller has already. Novelty is not tested.

    `sentiment_scores` is what `score_sentiments` gives for the model's categories.
    """
    exclusive, book = task.is_exclusive, data.sheets[0].code_book
    labels, rows, marks = _scored_rows(task, found.scores, data)
    estimator: Estimator = Shares(rows, exclusive) if labels else Mean(rows)
    accuracy, predicted = None, np.zeros((len(rows), len(labels)), bool)
    if isinstance(task, LabelTask) and found.confidence is not None:
        predicted[:, : task.n_outputs] = task.matrix(task.targets_of(found.predictions))
        accuracy = Accuracy(rows, predicted, found.confidence, data.target_accuracy)
    whole = whole_figures(estimator, accuracy)
    if accuracy and rows.known.all() and not data.trained_on.all():
        # Every row has a label, so measure accuracy directly on those that were not trained on.
        exact = float(accuracy.right[~data.trained_on].mean())
        whole.accuracy = Interval(estimate=exact, low=exact, high=exact)
    categories = Level(labels, whole, breakdowns(estimator, accuracy, data.groupings))
    compared, parents, sentiments, pairs = [(estimator, categories)], None, None, None

    names = list(dict.fromkeys(book.parents.values()))
    # A coder who is unsure of the category may give its parent.
    parent_of = {x: x for x in labels if x in names} | book.parents
    if names:
        members = np.array([[parent_of.get(x) == name for name in names] for x in labels])
        compared.append(_any_of(names, AnyOf(members, exclusive), categories, rows, marks))
        parents = compared[-1][1]

    given = rows.truth[:, : len(labels)] > 0
    has = np.where(rows.labelled[:, None], given, predicted)
    listed = Rows(data, labels, parent_of, has, rows.scores[:, : len(labels)] + given)
    with collect_notices(forward=True) as doubts:
        for index, stratum in enumerate(estimator.strata if data.has_audit_sheets else ()):
            rest = stratum & ~rows.known
            warn_unless_random(
                rows.audited[rest], found.uncertainty[rest], data.stratum_names[index]
            )
        if sentiment_scores is not None:
            felt, felt_marks = _sentiment_rows(rows, listed, sentiment_scores)
            shares = Shares(_given(felt, rows, rows.scores), exclusive=False)
            # Many faint probabilities would leave a row with no sentiment, so take its answer.
            felt = _given(felt, rows, rows.scores if exclusive else predicted)
            pairs = derived_level(list(product(labels, SENTIMENTS)), shares, categories, split)
            any_of = AnyOf(
                np.tile(np.eye(len(SENTIMENTS), dtype=bool), (len(labels), 1)), exclusive
            )
            compared.append(_any_of(SENTIMENTS, any_of, pairs, felt, felt_marks))
            sentiments = compared[-1][1]
    find_changes(compared)
    return FileSummary(
        file_names=[sheet.table.name for sheet in data.sheets],
        exclusive=exclusive,
        target_accuracy=data.target_accuracy,
        categories=categories,
        parents=parents,
        sentiments=sentiments,
        category_sentiments=pairs,
        parent_of=parent_of,
        codes=book.codes,
        audits=_plans(estimator, data.stratum_names),
        more_rows_needed=accuracy.more_rows_needed() if accuracy else None,
        non_answers=data.non_answers,
        unaudited=estimator.unaudited,
        unaudited_sentiments=compared[-1][0].unaudited if sentiments else 0,
        disagreements=data.disagreements,
        doubts=list(
            dict.fromkeys([*(x for y in data.audits for x in y.doubts), *map(str, doubts)])
        ),
        rows=listed,
        quotes=Quotes(listed, _counts(categories, pairs)),
        novelty=Novelty.untested(found.unfamiliar),
    )


@dataclass
class _Marks:
    """The user's answers. A row has several if they disagree, and each then counts equally."""

    rows: np.ndarray  # (answers,)
    values: np.ndarray  # (answers, columns)

    def truth(self, size: int) -> np.ndarray:
        truth = np.zeros((size, self.values.shape[1]))
        np.add.at(truth, self.rows, self.values / np.bincount(self.rows)[self.rows, None])
        return truth


def _scored_rows(
    task: HeadTask, scores: np.ndarray, data: SummaryData
) -> tuple[list[str], ScoredRows, _Marks]:
    """The categories are the model's, and then any that only the user gave."""
    rows = np.array([row for row, given in data.labels.items() for _ in given], int)
    answers = [label for given in data.labels.values() for label in given]
    if labels := list(map(str, task.labels)):
        labels, scores, values = encode_labels(labels, scores, answers, task.is_exclusive)
    else:
        values = np.reshape(answers, (-1, 1))
    marks = _Marks(rows, values)
    truth, typical = marks.truth(len(scores)), np.zeros(len(scores), bool)
    for stratum in np.setdiff1d(data.strata, data.strata[data.audited]):
        own = (data.strata == stratum) & data.known & ~data.atypical
        others = (data.strata == stratum) & ~data.known
        if looks_random(data.texts, own, others) and np.ptp(truth[own], axis=0).any():
            typical |= own
    return labels, ScoredRows(scores, truth, data.audited, data.known, data.strata, typical), marks


def _any_of(
    names: Sequence[str], any_of: AnyOf, below: Level, rows: ScoredRows, marks: _Marks
) -> tuple[Shares, Level]:
    truth = _Marks(marks.rows, any_of(marks.values)).truth(len(rows))
    shares = Shares(replace(rows, scores=any_of(rows.scores), truth=truth), exclusive=False)
    return shares, derived_level(names, shares, below, any_of.agree)


def _sentiment_rows(
    rows: ScoredRows, listed: Rows, scores: np.ndarray
) -> tuple[ScoredRows, _Marks]:
    """Rows with a column for each category and sentiment, scored as if they had the category.

    `listed` gets their sentiments too.
    """
    data, size, labels = listed.data, len(rows), listed.labels
    given = data.sentiments or {}
    if unknown := len(labels) - scores.shape[1]:  # categories that only the user gave
        scores = np.concatenate([scores, *[scores.mean(axis=1, keepdims=True)] * unknown], axis=1)
    owners = np.array([row for row, each in given.items() for _ in each], int)
    values = np.zeros((len(owners), *scores.shape[1:]))
    for index, answer in enumerate(x for each in given.values() for x in each):
        for category, sentiment in answer.items():
            values[index, labels.index(category), SENTIMENTS.index(sentiment)] = 1
    marks = _Marks(owners, values.reshape(len(owners), len(labels) * len(SENTIMENTS)))
    truth = marks.truth(size)
    likelihood = scores + truth.reshape(scores.shape).astype(scores.dtype)
    listed.sentiment = likelihood.argmax(axis=2)
    listed.sentiment_likelihood = np.take_along_axis(likelihood, listed.sentiment[..., None], 2)[
        ..., 0
    ]

    known, audited = _sentiment_audit(
        data, np.isin(np.arange(size), owners), listed.has.sum(axis=1) > 0
    )
    # An audit may have been drawn from the unlabelled rows only, so the others stand apart.
    strata = np.unique(2 * rows.strata + (rows.known & ~known), return_inverse=True)[1]
    return ScoredRows(scores.reshape(size, -1), truth, audited, known, strata, known & False), marks


def _given(felt: ScoredRows, rows: ScoredRows, categories: np.ndarray) -> ScoredRows:
    """Times the chance of each category. A known row's label enters, but never an audit's."""
    chances = np.where(rows.known[:, None], rows.truth, categories).astype(np.float32)
    return replace(felt, scores=felt.scores * chances.repeat(len(SENTIMENTS), axis=1))


def _sentiment_audit(
    data: SummaryData, has_sentiment: np.ndarray, has_category: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the rows whose sentiments are known, and of those that audit the others'."""
    known = data.known_sentiments
    audited = data.drawn & ~known & has_sentiment
    for index, name in enumerate(data.stratum_names):
        stratum = data.strata == index
        asked = stratum & data.drawn & ~known & has_category
        filled, wanted = int((asked & has_sentiment).sum()), int(asked.sum())
        is_enough = filled >= _FEWEST_WITH_SENTIMENT * wanted
        audited &= is_enough | ~stratum
        if 0 < filled < wanted:
            outcome = "those are left out" if is_enough else "its sentiments are still a guess"
            notify(
                f"Of {count(wanted, 'audited row')} of {name}, {wanted - filled:,} lack a "
                f"sentiment for a category, so {outcome}. Fill in every row."
            )
    return known, audited


def _counts(categories: Level, pairs: Level | None) -> dict[tuple[str, str | None], float]:
    names = [(name, None) for name in categories.names] + (pairs.names if pairs else [])
    counts = categories.whole.counts + (pairs.whole.counts if pairs else [])
    return {name: each["estimate"] for name, each in zip(names, counts, strict=True)}


def _plans(estimator: Estimator, names: Sequence[str]) -> list[AuditPlan]:
    rows, plans = estimator.rows, []
    for name, stratum in zip(names, estimator.strata, strict=True):
        size, known, audited = (int((stratum & x).sum()) for x in (True, rows.known, rows.audited))
        needed = estimator.rows_needed(size, MARGIN) if isinstance(estimator, Shares) else None
        plans.append(AuditPlan(name, size, known, audited, needed))
    return plans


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
