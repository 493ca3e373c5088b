"""A model's answers for the rows of a table, and the columns that hold them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, quote
from simplextune.app.workflow.model_info import Columns
from simplextune.errors import notify
from simplextune.tasks import Generation, Numbers, Task, Text

_DECIMALS = 6
_SIGNIFICANT_DIGITS = 7


@dataclass
class Answer:
    """A model's answer for one row. For a row with no text, every field has its default."""

    label: Any = None  # A class, a list of labels, a number or a text.
    confidence: float | None = None
    uncertainty: float | None = None
    probabilities: list[float] | None = None
    unfamiliar: bool = False
    runner_up: Any = None
    key_words: list[str] | None = None  # None unless the answer is explained.


def predict_rows(model: Any, texts: Sequence[Text | None], explain: bool = False) -> list[Answer]:
    """An answer for each text. Where a text is None, the answer is empty."""
    present = [text for text in texts if text is not None]
    answers = iter(_predict(model, present, explain) if present else ())
    return [Answer() if text is None else next(answers) for text in texts]


def _predict(model: Any, texts: list[Text], explain: bool) -> list[Answer]:
    task = model.task_
    if isinstance(task, Generation):
        return [Answer(text) for text in model.predict(texts)]
    found = model.assess(texts, explain=True) if explain else model.assess(texts)
    answers = _answers(task, found)
    if explain:
        from simplextune.estimators.explaining import runners_up

        for answer, *more in zip(answers, runners_up(task, found), found.key_words, strict=True):
            answer.runner_up, answer.key_words = more
    return answers


def _answers(task: Task, found: Any) -> list[Answer]:
    predictions, unfamiliar = task.plain(found.predictions), found.unfamiliar.tolist()
    if isinstance(task, Numbers):
        rows = zip(predictions, found.uncertainty, unfamiliar, strict=True)
        return [Answer(_round(y), None, _round(error), None, far) for y, error, far in rows]
    figures = (found.confidence, found.uncertainty, found.scores)
    columns = [each.round(_DECIMALS).tolist() for each in figures]
    labels = [list(map(str, x)) if isinstance(x, list) else x for x in predictions]
    return list(map(Answer, labels, *columns, unfamiliar))


def _round(number: float) -> float | None:
    return None if math.isnan(number) else float(f"{number:.{_SIGNIFICANT_DIGITS}g}")


class AnswerColumns:
    """The columns to add for the answers, under names that the user's table does not have."""

    def __init__(
        self,
        table: Table,
        task: Task,
        columns: Columns,
        probabilities: bool = False,
        explain: bool = False,
    ) -> None:
        self._figures = ["confidence"] if task.has_labels else []
        self._figures += [] if isinstance(task, Generation) else ["uncertainty"]
        self._labels = task.labels if probabilities else []
        self._columns = columns
        wanted = ["prediction", *self._figures, *(f"probability_{x}" for x in self._labels)]
        explaining = ["runner_up"] * task.has_labels + ["key_words", "unfamiliar"]
        self._explaining = explaining if explain else []
        wanted += self._explaining
        self.names = [table.free_name(name) for name in wanted]
        if renamed := {x: name for x, name in zip(wanted, self.names, strict=True) if x != name}:
            kept, new = quote(next(iter(renamed))), list(map(quote, renamed.values()))[:3]
            notify(f"{table.name} has a column {kept}, which is kept. Added: {', '.join(new)}.")

    @property
    def prediction(self) -> str:
        """The name of the column of predictions."""
        return self.names[0]

    def cells(self, answers: Sequence[Answer]) -> dict[str, list[Cell]]:
        """Each column's cells, by its name."""
        columns = [[self._columns.prediction_cell(each.label) for each in answers]]
        columns += [[getattr(each, name) for each in answers] for name in self._figures]
        for index in range(len(self._labels)):
            columns.append([each.probabilities and each.probabilities[index] for each in answers])
        explanations = list(map(self._explanation, answers)) if self._explaining else []
        columns += [[each.get(name) for each in explanations] for name in self._explaining]
        return dict(zip(self.names, columns, strict=True))

    def _explanation(self, answer: Answer) -> dict[str, Cell]:
        if answer.key_words is None:
            return {}
        return {
            "runner_up": self._columns.prediction_cell(answer.runner_up),
            "key_words": ", ".join(answer.key_words),
            "unfamiliar": answer.unfamiliar,
        }
