"""What classes and label sets share: a list of labels, and the reading of labels from y."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from simplextune.errors import InputError
from simplextune.tasks.base import HeadTask, Label
from simplextune.tasks.calibration import Calibration, TeacherWeights, solve
from simplextune.tasks.inputs import is_missing, plain

MOST_LABELS = 1000
# The code of a class that the model does not have.
UNKNOWN = -1
# At this novelty, a prediction's certainty is halved.
HALF_CERTAINTY_NOVELTY = 4
# A teacher's share of the scores where no label has tested it. At over a half, it always prevails.
TEACHER_SHARE = 0.55


@dataclass
class Teacher:
    """Someone else's answers for some texts, as targets, and which of the texts have one."""

    targets: np.ndarray
    answered: np.ndarray


class LabelTask(HeadTask):
    """A task whose predictions come from a list of labels. A label's code is its index there."""

    estimator = "classifier"
    has_labels = True
    output_range = 6.0  # least squares gives about 0 or 1 for a label, which is far apart in logits
    # Ends the notice of `evaluate` about labels that the model lacks, as in "count as mistakes".
    unknown_labels: ClassVar[str]

    form: str  # the form in which y gave the labels
    labels: Annotated[list[Label], Field(min_length=1, max_length=MOST_LABELS)]
    boolean: bool = False  # whether an indicator matrix held True and False, not 1 and 0

    @field_validator("labels")
    @classmethod
    def _are_distinct(cls, labels: list[Label]) -> list[Label]:
        if len(set(labels)) < len(labels):
            raise ValueError("a label is there twice")
        return labels

    @classmethod
    def check_has_labels(cls, what: str, advice: str = "") -> None:
        pass

    @property
    def n_outputs(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> np.ndarray:
        """The labels as an array. Strings, and integers beyond int64, stay Python objects."""
        as_objects = any(
            isinstance(label, str) or (isinstance(label, int) and label.bit_length() > 63)
            for label in self.labels
        )
        return np.array(self.labels, dtype=object if as_objects else None)

    def targets_of(self, predictions: Any) -> np.ndarray:
        """The model's own predictions as targets: the inverse of `decode`."""
        if self.form in ("classes", "lists"):
            return self.encode(predictions, "the predictions")[0]
        return np.asarray(predictions, np.int64)

    def adapt_to_answers(self, answers: Collection[Any]) -> None:
        """Where no row has a label, take what y would have shown from a teacher's answers."""

    def calibrate_unlabelled(self, outputs: np.ndarray, accuracy: float) -> Calibration:
        from scipy.special import softmax

        def confidence(scale: float) -> float:
            return softmax(scale * outputs, axis=1).max(axis=1).mean()

        # However well two guesses agree, they do not prove each other right.
        accuracy = float(np.clip(accuracy, 1.1 / self.n_outputs, 0.9))
        return Calibration(scale=solve(confidence, accuracy, 0.01, 100))

    def with_teacher(
        self, scores: np.ndarray, answers: np.ndarray, fitted: TeacherWeights | None
    ) -> np.ndarray:
        """A model's scores, given a teacher's answers for the same rows as targets."""
        marks = self.matrix(answers)
        if fitted is None:
            return TEACHER_SHARE * marks + (1 - TEACHER_SHARE) * scores
        outputs = fitted.model * self.outputs_of(scores)
        return self.activate(outputs + marks * fitted.trust + fitted.bias)

    def codes_of(self, labels: Iterable[Label]) -> dict[Label, int]:
        """The code of each of these labels, or `UNKNOWN`. "0" and 0 count as the same label."""
        exact = {label: code for code, label in enumerate(self.labels)}
        spelled = {text: code for label, code in exact.items() for text in _spellings(label)}

        def code_of(label: Label) -> int:
            matches = (spelled[text] for text in _spellings(label) if text in spelled)
            return exact[label] if label in exact else next(matches, UNKNOWN)

        return {label: code_of(label) for label in dict.fromkeys(labels)}


def uncertainty_of(certainty: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """1 - certainty, where the certainty, from 0 to 1, is first lowered for novel texts."""
    return 1 - certainty / (1 + (novelty / HALF_CERTAINTY_NOVELTY) ** 2)


def is_collection(value: Any) -> bool:
    """Whether a row of y holds several values."""
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def label_rows(values: list[Any], name: str, several: bool) -> list[list[Label]]:
    """Each row's checked labels. `several` says whether a row is a list of labels, or one."""
    rows = []
    for index, value in enumerate(values):
        where = f"Row {index} of {name}"
        if is_collection(value) != several and not is_missing(value):
            wanted = "a list of labels" if several else "one label"
            raise InputError(f"{where} is {value!r:.40}, where every row needs {wanted}.")
        rows.append([plain(label) for label in value] if is_collection(value) else [value])
        for label in rows[-1]:
            if is_missing(label):
                raise InputError(f"{where} has no label. Fill it in, or leave the row out.")
            if not isinstance(label, Label):
                raise InputError(f"{where} is {label!r:.40}. A label is a str, an int or a bool.")
            if isinstance(label, float) and not label.is_integer():
                raise InputError(f"{where} is {label}, not a class. For numbers use TextRegressor.")
    return rows


def distinct_labels(rows: Iterable[list[Label]]) -> list[Label]:
    """The labels that occur in these rows, sorted."""
    labels = list(dict.fromkeys(chain.from_iterable(rows)))
    if examples := [x for x in labels if isinstance(x, str) != isinstance(labels[0], str)]:
        raise InputError(
            f"y mixes text and numbers, such as {labels[0]!r} and {examples[0]!r}. Use one type."
        )
    return sorted(labels)


def check_label_count(labels: list[Label], fewest: int) -> list[Label]:
    """Return the labels, or raise if they are too few or too many to train on."""
    if len(labels) < fewest:
        found = f"Every row has the label {labels[0]!r}" if labels else "No row has a label"
        raise InputError(f"{found}. A classifier needs rows of at least two classes.")
    if len(labels) > MOST_LABELS:
        raise InputError(
            f"y has {len(labels):,} different labels, and the limit is {MOST_LABELS:,}. "
            "Check that it holds classes, not ids or free text."
        )
    return labels


def _spellings(label: Label) -> list[str]:
    """The ways to write a label as text, such as "1" and "1.0"."""
    if isinstance(label, str | bool) or label != int(label):
        return [str(label)]
    return [str(int(label)), f"{int(label)}.0"]
