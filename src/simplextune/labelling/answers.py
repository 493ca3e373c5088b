"""A model's answers for the rows of a table, as cells to write beside them."""

from dataclasses import dataclass
from typing import Any

from simplextune.errors import notify
from simplextune.labelling.labels import join_labels
from simplextune.tables import Table
from simplextune.tables.cells import Cell, quote
from simplextune.tasks.manifest import Manifest

_DECIMALS = 6
_DIGITS = 7


@dataclass
class Answer:
    """One row's. A row with no text has the empty answer."""

    label: Any = None  # a class, a list of labels, a number or a text
    confidence: float | None = None
    uncertainty: float | None = None
    probabilities: list[float] | None = None
    unfamiliar: bool = False


def task_of(manifest: Manifest) -> str:
    """The model's task, as `--task` names it."""
    if manifest.readout is None:
        return "generate"
    return {"classes": "classify", "numbers": "regress"}.get(
        manifest.readout.targets.form, "multilabel"
    )


def classes_of(manifest: Manifest) -> list[Any]:
    return getattr(manifest.readout and manifest.readout.targets, "labels", [])


def answer(model: Any, texts: list[Any]) -> list[Answer]:
    """An answer for each text. Where a text is None, the answer is empty."""
    present = [text for text in texts if text is not None]
    answers = iter(_answers(model, present) if present else ())
    return [Answer() if text is None else next(answers) for text in texts]


def _answers(model: Any, texts: list[Any]) -> list[Answer]:
    task = task_of(model.manifest_)
    if task == "generate":
        return [Answer(text) for text in model.predict(texts)]
    found = model.assess(texts)
    if task == "regress":
        rows = zip(found.predictions, found.uncertainty, found.unfamiliar.tolist(), strict=True)
        return [Answer(_short(y), None, _short(error), None, far) for y, error, far in rows]
    figures = (found.confidence, found.uncertainty, found.scores)
    columns = [each.round(_DECIMALS).tolist() for each in figures]
    labels = _labels(found.predictions, model.manifest_)
    return list(map(Answer, labels, *columns, found.unfamiliar.tolist()))


def _short(number: float) -> float:
    return float(f"{number:.{_DIGITS}g}")


def _labels(predictions: Any, manifest: Manifest) -> list[Any]:
    """Plain classes or lists of labels, also from a model that Python gave a 0/1 matrix."""
    if isinstance(predictions, list):
        return [[str(label) for label in labels] for labels in predictions]
    rows = getattr(predictions, "values", predictions).tolist()
    if predictions.ndim == 1:
        return rows
    names = [str(label) for label in classes_of(manifest)]
    return [[name for name, mark in zip(names, row, strict=True) if mark] for row in rows]


def label_cell(label: Any, typed_classes: dict[str, Any]) -> Cell:
    return join_labels(label) if isinstance(label, list) else typed_classes.get(label, label)


class AddedColumns:
    """The columns that hold the answers, under names that the user's table does not have."""

    def __init__(
        self, table: Table, manifest: Manifest, typed_classes: dict[str, Any], probabilities: bool
    ) -> None:
        figures = {"generate": [], "regress": ["uncertainty"]}
        self._figures = figures.get(task_of(manifest), ["confidence", "uncertainty"])
        self._classes = classes_of(manifest) if probabilities else []
        self._typed_classes = typed_classes
        wanted = ["prediction", *self._figures, *(f"probability_{c}" for c in self._classes)]
        self.names = [table.free_name(name) for name in wanted]
        if renamed := [pair for pair in zip(wanted, self.names, strict=True) if len(set(pair)) > 1]:
            new = ", ".join(quote(name) for _, name in renamed[:3])
            notify(
                f"{table.name} has a column {quote(renamed[0][0])}, which is kept. Added: {new}."
            )

    def cells(self, answers: list[Answer]) -> dict[str, list[Cell]]:
        columns = [[label_cell(each.label, self._typed_classes) for each in answers]]
        columns += [[getattr(each, name) for each in answers] for name in self._figures]
        for index in range(len(self._classes)):
            columns.append([each.probabilities and each.probabilities[index] for each in answers])
        return dict(zip(self.names, columns, strict=True))
