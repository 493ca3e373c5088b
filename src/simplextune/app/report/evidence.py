"""Labelled rows with a model's answers for them. Each kind of task has its own statistics."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import stats
from sklearn.metrics import confusion_matrix

from simplextune.app.parsing.label_cells import join_labels
from simplextune.app.workflow.examples import Examples
from simplextune.errors import notify
from simplextune.tasks import UNKNOWN, LabelTask, Text, metrics, text_hash
from simplextune.tasks.metrics import format_number

PERMUTATIONS = 999


@dataclass
class Outputs:
    """What a model gave for some rows."""

    predicted: np.ndarray  # in the form of `Evidence.truth`
    scores: np.ndarray  # probabilities, (rows, the model's labels), or numbers, (rows, 1)
    confidence: np.ndarray | None  # None for numbers


@dataclass
class Evidence(ABC):
    """The scored rows. Each list and array has an entry for each row, except `labels`."""

    task: ClassVar[str]
    metric: ClassVar[str]  # the main one
    guess_name: ClassVar[str] = "always guessing the commonest category"

    labels: list[str]  # the model's, and then any categories that only these rows have
    texts: list[Text]
    places: list[str]  # such as "tickets.csv, line 12"
    truth: np.ndarray  # indices into `labels`, a 0/1 matrix of (rows, labels), or numbers
    answers: Outputs
    # A fit keeps only one score of the frozen embeddings, and not their predictions.
    frozen: Outputs | dict[str, float]
    trained_on: np.ndarray
    held_out: bool  # whether these are the fit's own validation rows
    # The fit's score and interval in the main metric. They allow for rows picked as hard.
    validated: tuple[float, float, float] | None = None

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def right(self) -> np.ndarray:
        """Whether each row's prediction is wholly right."""
        return (self.truth == self.answers.predicted).reshape(len(self), -1).all(axis=1)

    @cached_property
    def scores(self) -> dict[str, float]:
        """What the estimator's `evaluate` gives."""
        found = self.measure(self.answers, slice(None))
        return found | {self.metric: self.validated[0]} if self.validated else found

    @property
    def is_weighted(self) -> bool:
        """Whether the main score differs from the plain one of these rows."""
        plain = self.measure(self.answers, slice(None))[self.metric]
        return abs(self.scores[self.metric] - plain) > 1e-3

    @cached_property
    def frozen_scores(self) -> dict[str, float]:
        frozen = self.frozen
        return frozen if isinstance(frozen, dict) else self.measure(frozen, slice(None))

    @staticmethod
    @abstractmethod
    def encode(task: Any, given: list[Any]) -> tuple[list[str], np.ndarray]:
        """The `labels` and the `truth`, from a file's labels."""

    @staticmethod
    def outputs(task: Any, found: Any) -> Outputs:
        """From an `Assessment`, or a fit's `held_out_`."""
        return Outputs(task.targets_of(found.predictions), found.scores, found.confidence)

    @abstractmethod
    def measure(self, outputs: Outputs, rows: np.ndarray | slice) -> dict[str, float]:
        """Every metric of some rows."""

    @abstractmethod
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the main metric."""

    @abstractmethod
    def p_value(self, others: np.ndarray) -> float:
        """A paired test of the gap between the model's score and that of other predictions."""

    @abstractmethod
    def guess(self) -> float:
        """The score of giving every row the same answer."""

    @abstractmethod
    def spell(self, answer: np.ndarray) -> str:
        """One row of `truth` or of the predictions."""

    def label_counts(self) -> list[np.ndarray]:
        """For each category: the rows that have it, those given it, and those that are both."""
        return []

    def confusion(self) -> np.ndarray | None:
        """The number of rows with each (label, prediction), if a row has one category."""
        return None


class ClassEvidence(Evidence):
    task, metric = "classify", "accuracy"

    @staticmethod
    def encode(task: Any, given: list[Any]) -> tuple[list[str], np.ndarray]:
        labels = [*map(str, task.labels), *_unknown(task, given)]
        codes = {label: code for code, label in enumerate(labels)}
        return labels, np.array([codes[label] for label in given], int)

    def measure(self, outputs: Outputs, rows: np.ndarray | slice) -> dict[str, float]:
        codes = np.where(self.truth < outputs.scores.shape[1], self.truth, UNKNOWN)
        return metrics.class_scores(codes[rows], outputs.scores[rows])

    def interval(self) -> tuple[float, float]:
        return wilson(self.right.sum(), len(self))

    def p_value(self, others: np.ndarray) -> float:
        """McNemar's exact test."""
        won = self.right[self.right != (others == self.truth)]
        return stats.binomtest(int(won.sum()), len(won)).pvalue if len(won) else 1.0

    def guess(self) -> float:
        return np.bincount(self.truth).max() / len(self)

    def spell(self, answer: np.ndarray) -> str:
        return self.labels[int(answer)]

    def label_counts(self) -> list[np.ndarray]:
        matrix = self.confusion()
        return [matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal()]

    def confusion(self) -> np.ndarray:
        codes = range(len(self.labels))
        return confusion_matrix(self.truth, self.answers.predicted, labels=codes)


class LabelSetEvidence(Evidence):
    task, metric = "multilabel", "micro_f1"

    @staticmethod
    def encode(task: Any, given: list[Any]) -> tuple[list[str], np.ndarray]:
        labels = list(map(str, task.labels))
        _unknown(task, [label for row in given for label in row])
        return labels, np.array([[label in row for label in labels] for row in given], np.int64)

    def measure(self, outputs: Outputs, rows: np.ndarray | slice) -> dict[str, float]:
        return metrics.label_set_scores(self.truth[rows], outputs.predicted[rows])

    def interval(self) -> tuple[float, float]:
        # F1 = 2J / (1 + J), where J is the share of hits among the labels given or predicted. A
        # row's labels tend to fail together, so each row that has any counts as one trial.
        f1 = self.scores[self.metric]
        trials = int((self.truth + self.answers.predicted).any(axis=1).sum())
        low, high = wilson(trials * f1 / (2 - f1), trials) if trials else (0, 1)
        return 2 * low / (1 + low), 2 * high / (1 + high)

    def p_value(self, others: np.ndarray) -> float:
        both, twice = np.r_[self.answers.predicted, others], np.r_[self.truth, self.truth]
        hits, marks = (twice * both).sum(axis=1), (twice + both).sum(axis=1)
        return _swap_test(
            len(self), lambda x: 2 * hits[x].sum(axis=-1) / np.maximum(marks[x].sum(axis=-1), 1)
        )

    def guess(self) -> float:
        return 2 * self.truth.sum(axis=0).max() / (len(self) + self.truth.sum())

    def spell(self, answer: np.ndarray) -> str:
        return join_labels([self.labels[code] for code in np.flatnonzero(answer)])

    def label_counts(self) -> list[np.ndarray]:
        truth, predicted = self.truth, self.answers.predicted
        return [each.sum(axis=0) for each in (truth, predicted, truth * predicted)]


class NumberEvidence(Evidence):
    task, metric, guess_name = "regress", "spearman", "always guessing the same number"

    @staticmethod
    def encode(task: Any, given: list[Any]) -> tuple[list[str], np.ndarray]:
        return [], np.array(given, float)

    @staticmethod
    def outputs(task: Any, found: Any) -> Outputs:
        return Outputs(found.predictions, found.scores, None)

    def measure(self, outputs: Outputs, rows: np.ndarray | slice) -> dict[str, float]:
        return metrics.number_scores(self.truth[rows], outputs.predicted[rows])

    def interval(self) -> tuple[float, float]:
        """Fisher's z, with Bonett and Wright's variance for ranks."""
        value, rows = self.scores[self.metric], len(self)
        if rows < 4:
            return -1.0, 1.0
        # A perfect correlation would have no width, so it is capped at that of a perfect ranking
        # with two neighbours swapped.
        most = 1 - 12 / (rows**3 - rows)
        centre, variance = np.arctanh(np.clip(value, -most, most)), (1 + value**2 / 2) / (rows - 3)
        low, high = np.tanh(stats.norm.interval(0.95, centre, np.sqrt(variance))).tolist()
        return min(low, value), max(high, value)

    def p_value(self, others: np.ndarray) -> float:
        truth, ours, theirs = (
            stats.rankdata(each) - (len(self) + 1) / 2
            for each in (self.truth, self.answers.predicted, others)
        )
        ranks = np.r_[ours, theirs]  # The score below is proportional to the rank correlation.
        return _swap_test(
            len(self), lambda x: ranks[x] @ truth / np.maximum(ranks[x].std(axis=-1), 1e-9)
        )

    def guess(self) -> float:
        return 0.0

    def spell(self, answer: np.ndarray) -> str:
        return format_number(float(answer))


EVIDENCE: dict[str, type[Evidence]] = {
    kind.task: kind for kind in (ClassEvidence, LabelSetEvidence, NumberEvidence)
}


def from_evaluation(model: Any, examples: Examples, teacher: dict[Text, Any]) -> Evidence | None:
    """Run a model, and its frozen embeddings, on the examples. None for a generator."""
    task, kind = model.task_, EVIDENCE.get(model.task_.name)
    if kind is None:
        return None
    labels, truth = kind.encode(task, examples.labels)
    return kind(
        labels=labels,
        texts=examples.texts,
        places=examples.places,
        truth=truth,
        answers=kind.outputs(task, model.assess(examples.texts, teacher=teacher or None)),
        frozen=kind.outputs(task, model.assess(examples.texts, baseline=True)),
        trained_on=trained_on(model, examples.texts),
        held_out=False,
    )


def from_fit(model: Any, examples: Examples, validation: Examples | None) -> Evidence:
    """The out-of-sample predictions of a model that has just been fitted to these examples."""
    task, held, saved = model.task_, model.held_out_, model.manifest_.validation
    source = validation or examples
    texts = [source.texts[row] for row in held.rows]
    kind = EVIDENCE[task.name]
    labels, truth = kind.encode(task, source.labels)
    is_main = saved.metric == kind.metric
    return kind(
        labels=labels,
        texts=texts,
        places=[source.places[row] for row in held.rows],
        truth=truth[held.rows],
        answers=kind.outputs(task, held),
        frozen={} if saved.baseline_score is None else {saved.metric: saved.baseline_score},
        trained_on=trained_on(model, texts) if validation else np.zeros(len(texts), bool),
        held_out=True,
        validated=(saved.score, *saved.interval) if is_main and saved.interval else None,
    )


def trained_on(model: Any, texts: list[Text]) -> np.ndarray:
    """Whether each text is one of the model's training texts."""
    hashes = set(model.manifest_.text_hashes)
    return np.array([text_hash(text) in hashes for text in texts], bool)


def wilson(hits: float, rows: int) -> tuple[float, float]:
    """Wilson's 95% interval of hits / rows. It is interpolated if `hits` is not a whole number."""
    whole, part = divmod(float(hits), 1)
    ends = (
        stats.binomtest(int(min(x, rows)), rows).proportion_ci(method="wilson")
        for x in (whole, whole + 1)
    )
    low, high = np.average(list(ends), axis=0, weights=[1 - part, part])
    return float(low), float(high)


def _unknown(task: LabelTask, given: list[str]) -> list[str]:
    """The labels that the model lacks. A file's labels are text, even if the model's are not."""
    known = set(map(str, task.labels))
    if unknown := [name for name in dict.fromkeys(given) if name not in known]:
        notify(f"Labels that the model was not trained on {task.unknown_labels}: {unknown[:5]}.")
    return unknown


def _swap_test(rows: int, score_of: Callable[[np.ndarray], np.ndarray]) -> float:
    """A permutation test. `score_of` takes indices into two models' predictions, end to end."""
    if rows < 2:
        return 1.0
    return stats.permutation_test(
        np.split(np.arange(2 * rows), 2),
        lambda a, b, axis: np.abs(score_of(a.astype(int)) - score_of(b.astype(int))),
        permutation_type="samples",
        alternative="greater",
        n_resamples=PERMUTATIONS,
        batch=50,
        rng=0,
    ).pvalue
