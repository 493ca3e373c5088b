"""A teacher's answers: a language model's, or any other earlier guesses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np

from simplextune.errors import InputError, listing, notify
from simplextune.tasks.base import HeadTask, Label
from simplextune.tasks.inputs import is_missing, plain
from simplextune.tasks.labels import UNKNOWN, LabelTask, Teacher, is_collection
from simplextune.tasks.texts import Text, text_key


@dataclass
class Answers:
    """The usable answers in `teacher={text: label}`, as codes under each text's key."""

    task: LabelTask
    texts: list[Text]
    codes: dict[tuple[str, ...], list[int]]

    @classmethod
    def read(cls, given: Any, task: HeadTask, pairs: bool) -> Self | None:
        """Check the answers. A missing one, or one outside the labels, is no answer."""
        if given is None:
            return None
        if not isinstance(task, LabelTask):
            raise InputError("A teacher gives labels, and this model predicts numbers.")
        if hasattr(given, "iloc") and given.ndim == 1:
            given = given.to_dict()
        if not isinstance(given, Mapping):
            raise InputError("teacher is not a dict from each text to its label.")
        found, unknown = cls(task, [], {}), list[Any]()
        rows = {text: _as_labels(answer, text, pairs) for text, answer in given.items()}
        if task.form in ("array", "frame"):  # an answer may then be a row of 0 and 1, as in y
            rows = {text: _from_indicators(labels, task) for text, labels in rows.items()}
        codes = task.codes_of(label for labels in rows.values() for label in labels or ())
        for text, labels in rows.items():
            known = [codes[label] for label in labels or () if codes[label] != UNKNOWN]
            if task.suits(known) and (known or labels == []):
                found.texts.append(text)
                found.codes[text_key(text)] = known
            elif labels:
                unknown.append(labels[0] if len(labels) == 1 else labels)
        if unknown:
            examples = listing(dict.fromkeys(map(repr, unknown)), 3)
            words = f"of the teacher's answers fit no category, and are left out: {examples}."
            notify(words, count=len(unknown))
        return found

    def of(self, texts: Sequence[Text]) -> Teacher:
        """The answers for these texts."""
        marks, answered = np.zeros((len(texts), self.task.n_outputs)), np.zeros(len(texts), bool)
        for row, text in enumerate(texts):
            if (codes := self.codes.get(text_key(text))) is not None:
                marks[row, codes], answered[row] = 1, True
        return Teacher(self.task.from_matrix(marks), answered)


def _from_indicators(labels: list[Label] | None, task: LabelTask) -> list[Label] | None:
    is_row = labels and len(labels) == task.n_outputs and set(labels) <= {0, 1}
    return list(compress(task.labels, labels or ())) if is_row else labels


def _as_labels(answer: Any, text: Any, pairs: bool) -> list[Label] | None:
    is_pair = isinstance(text, tuple) and [type(side) for side in text] == [str, str]
    if not (is_pair if pairs else isinstance(text, str)):
        raise InputError(f"teacher has the key {text!r:.40}. Its keys are the texts themselves.")
    answer = plain(answer)
    if not is_collection(answer) and is_missing(answer):
        return None
    labels = list(map(plain, answer)) if is_collection(answer) else [answer]
    if not all(isinstance(label, Label) and not is_missing(label) for label in labels):
        raise InputError(f"The teacher's answer {answer!r:.40} is no label or list of labels.")
    return labels
