"""Labelled rows beside a model's answers for them. Every finding is drawn from these."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simplextune.backbones.backbone import Text
from simplextune.errors import notify
from simplextune.labelling.examples import Examples
from simplextune.tasks import UNKNOWN, Classes, LabelSets, Numbers, metrics
from simplextune.tasks.texts import text_hash


@dataclass
class Answers:
    """A model's answers for some rows."""

    predicted: np.ndarray  # in the form of `Evidence.truth`
    scores: np.ndarray  # probabilities, (rows, the model's labels), or numbers, (rows, 1)
    confidence: np.ndarray | None  # None for numbers


@dataclass
class Evidence:
    """Each list and array has an entry for each row, but for `labels`."""

    task: str  # "classify", "multilabel" or "regress"
    labels: list[str]  # the model's, and then any classes that only these rows have
    texts: list[Text]
    places: list[str]
    truth: np.ndarray  # indices of `labels`, a 0/1 matrix of (rows, labels), or numbers
    answers: Answers
    # A fit keeps only one score of the frozen embeddings, and not their answers.
    frozen: Answers | dict[str, float]
    trained_on: np.ndarray
    held_out: bool  # whether these are the rows that the fit itself was scored on

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def right(self) -> np.ndarray:
        """Whether each row's prediction is wholly right."""
        return (self.truth == self.answers.predicted).reshape(len(self), -1).all(axis=1)

    @cached_property
    def scores(self) -> dict[str, float]:
        """What the estimator's `evaluate` gives."""
        return self._scores(self.answers)

    @cached_property
    def frozen_scores(self) -> dict[str, float]:
        return self.frozen if isinstance(self.frozen, dict) else self._scores(self.frozen)

    def _scores(self, answers: Answers) -> dict[str, float]:
        if self.task == "classify":
            codes = np.where(self.truth < answers.scores.shape[1], self.truth, UNKNOWN)
            return metrics.class_scores(codes, answers.scores)
        measure = metrics.number_scores if self.task == "regress" else metrics.label_set_scores
        return measure(self.truth, answers.predicted)


def from_evaluation(model: Any, examples: Examples) -> Evidence:
    """Run a classifier or a regressor, and its frozen embeddings, on the examples."""
    targets, answers = model.task_, []
    for baseline in (False, True):
        found = model.assess(examples.texts, baseline=baseline)
        answers.append(Answers(_coded(targets, found.predictions), found.scores, found.confidence))
    labels, truth = _truth(targets, examples.labels)
    return Evidence(
        task=targets.name,
        labels=labels,
        texts=examples.texts,
        places=examples.places,
        truth=truth,
        answers=answers[0],
        frozen=answers[1],
        trained_on=trained_on(model, examples.texts),
        held_out=False,
    )


def from_fit(model: Any, examples: Examples, validation: Examples | None) -> Evidence:
    """The out-of-sample answers of a model that has just been fitted to these."""
    targets, held, saved = model.task_, model.held_out_, model.manifest_.validation
    source = validation or examples
    texts = [source.texts[row] for row in held.rows]
    labels, truth = _truth(targets, source.labels)
    return Evidence(
        task=targets.name,
        labels=labels,
        texts=texts,
        places=[source.places[row] for row in held.rows],
        truth=truth[held.rows],
        answers=Answers(_coded(targets, held.predictions), held.scores, held.confidence),
        frozen={} if saved.baseline_score is None else {saved.metric: saved.baseline_score},
        trained_on=trained_on(model, texts) if validation else np.zeros(len(texts), bool),
        held_out=True,
    )


def trained_on(model: Any, texts: list[Text]) -> np.ndarray:
    """Whether each text is one of the model's training texts."""
    hashes = set(model.manifest_.text_hashes)
    return np.array([text_hash(text) in hashes for text in texts], bool)


def _coded(targets: Classes | LabelSets | Numbers, predictions: Any) -> np.ndarray:
    if targets.form in ("classes", "lists"):
        return targets.encode(predictions, "the predictions")[0]
    return np.asarray(predictions, float if targets.form == "numbers" else np.int64)


def _truth(
    targets: Classes | LabelSets | Numbers, given: list[Any]
) -> tuple[list[str], np.ndarray]:
    """A file's labels are text, and those of a model from Python may be numbers."""
    if isinstance(targets, Numbers):
        return [], np.array(given, float)
    labels, single = [str(label) for label in targets.labels], targets.form == "classes"
    named = dict.fromkeys(given if single else (name for row in given for name in row))
    if unknown := [name for name in named if name not in labels]:
        fate = "count as mistakes" if single else "are left out"
        notify(f"Labels that the model was not trained on {fate}: {unknown[:5]}.")
    if not single:
        return labels, np.array([[label in row for label in labels] for row in given], np.int64)
    codes = {label: code for code, label in enumerate(labels + unknown)}
    return labels + unknown, np.array([codes[label] for label in given])
