"""Labelled rows with a model's predictions for them. The report's figures come from these."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simplextune.app.workflow.examples import Examples
from simplextune.errors import notify
from simplextune.tasks import (
    UNKNOWN,
    Classes,
    HeadTask,
    LabelSets,
    LabelTask,
    Text,
    metrics,
    text_hash,
)


@dataclass
class Outputs:
    """What a model gave for some rows."""

    predicted: np.ndarray  # in the form of `Evidence.truth`
    scores: np.ndarray  # probabilities, (rows, the model's labels), or numbers, (rows, 1)
    confidence: np.ndarray | None  # None for numbers


@dataclass
class Evidence:
    """The scored rows. Each list and array has an entry for each row, except `labels`."""

    kind: type[HeadTask]
    labels: list[str]  # the model's, and then any classes that only these rows have
    texts: list[Text]
    places: list[str]  # such as "tickets.csv, line 12"
    truth: np.ndarray  # indices into `labels`, a 0/1 matrix of (rows, labels), or numbers
    answers: Outputs
    # A fit keeps only one score of the frozen embeddings, and not their predictions.
    frozen: Outputs | dict[str, float]
    trained_on: np.ndarray
    held_out: bool  # whether these are the fit's own validation rows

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

    def _scores(self, outputs: Outputs) -> dict[str, float]:
        if self.kind is Classes:
            codes = np.where(self.truth < outputs.scores.shape[1], self.truth, UNKNOWN)
            return metrics.class_scores(codes, outputs.scores)
        measure = metrics.label_set_scores if self.kind is LabelSets else metrics.number_scores
        return measure(self.truth, outputs.predicted)


def from_evaluation(model: Any, examples: Examples) -> Evidence:
    """Run a classifier or a regressor, and its frozen embeddings, on the examples."""
    task = model.task_
    labels, truth = _truth(task, examples.labels)
    return Evidence(
        kind=type(task),
        labels=labels,
        texts=examples.texts,
        places=examples.places,
        truth=truth,
        answers=_outputs(task, model.assess(examples.texts)),
        frozen=_outputs(task, model.assess(examples.texts, baseline=True)),
        trained_on=trained_on(model, examples.texts),
        held_out=False,
    )


def from_fit(model: Any, examples: Examples, validation: Examples | None) -> Evidence:
    """The out-of-sample predictions of a model that has just been fitted to these examples."""
    task, held, saved = model.task_, model.held_out_, model.manifest_.validation
    source = validation or examples
    texts = [source.texts[row] for row in held.rows]
    labels, truth = _truth(task, source.labels)
    return Evidence(
        kind=type(task),
        labels=labels,
        texts=texts,
        places=[source.places[row] for row in held.rows],
        truth=truth[held.rows],
        answers=_outputs(task, held),
        frozen={} if saved.baseline_score is None else {saved.metric: saved.baseline_score},
        trained_on=trained_on(model, texts) if validation else np.zeros(len(texts), bool),
        held_out=True,
    )


def trained_on(model: Any, texts: list[Text]) -> np.ndarray:
    """Whether each text is one of the model's training texts."""
    hashes = set(model.manifest_.text_hashes)
    return np.array([text_hash(text) in hashes for text in texts], bool)


def _outputs(task: HeadTask, found: Any) -> Outputs:
    """From an `Assessment`, or a fit's `held_out_`."""
    if isinstance(task, LabelTask):
        return Outputs(task.targets_of(found.predictions), found.scores, found.confidence)
    return Outputs(found.predictions, found.scores, None)


def _truth(task: HeadTask, given: list[Any]) -> tuple[list[str], np.ndarray]:
    """The labels and the truth. A file's labels are text, even if the model's are numbers."""
    if not isinstance(task, LabelTask):
        return [], np.array(given, float)
    labels, single = [str(label) for label in task.labels], isinstance(task, Classes)
    named = dict.fromkeys(given if single else (name for row in given for name in row))
    if unknown := [name for name in named if name not in labels]:
        notify(f"Labels that the model was not trained on {task.unknown_labels}: {unknown[:5]}.")
    if not single:
        return labels, np.array([[label in row for label in labels] for row in given], np.int64)
    codes = {label: code for code, label in enumerate(labels + unknown)}
    return labels + unknown, np.array([codes[label] for label in given])
