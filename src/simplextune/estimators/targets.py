"""Between the user's y and a task's targets, in both directions."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator

from simplextune.errors import InputError
from simplextune.settings import Saved
from simplextune.tasks.inputs import as_list, as_numbers, is_missing, plain
from simplextune.training.tasks import Classes, LabelSets, Numbers, Task

Label = bool | int | float | str
MOST_LABELS = 1000
UNKNOWN = -1


class Labels(Saved):
    """A classifier's labels, and the form in which y gave them."""

    form: Literal["classes", "lists", "array", "frame"]
    labels: Annotated[list[Label], Field(min_length=1, max_length=MOST_LABELS)]
    boolean: bool = False  # of a matrix: True and False, not 1 and 0

    @field_validator("labels")
    @classmethod
    def _differ(cls, labels: list[Label]) -> list[Label]:
        if len(set(labels)) < len(labels):
            raise ValueError("a label is there twice")
        return labels

    @classmethod
    def of(cls, y: Any, used: np.ndarray) -> Self:
        """Read the labels off the rows of y that `used` marks."""
        if _is_matrix(y):
            form = "frame" if isinstance(y, pd.DataFrame) else "array"
            labels = [plain(name) for name in getattr(y, "columns", range(y.shape[1]))]
            if len(set(labels)) < len(labels) or not all(isinstance(x, Label) for x in labels):
                raise InputError("The columns of y need distinct names, each a string or a number.")
            if not _matrix(y, "y")[used].any():
                raise InputError("No row of y has a label, so there is nothing to learn.")
            boolean = np.asarray(y).dtype == bool
        else:
            values = as_list(y, "y")
            form = "lists" if any(map(_is_set, values)) else "classes"
            rows = _label_rows(values, "y", form == "lists")
            labels = _distinct([row for row, use in zip(rows, used, strict=True) if use])
            boolean = False
        if len(labels) < (2 if form == "classes" else 1):
            found = f"Every row has the label {labels[0]!r}" if labels else "No row has a label"
            raise InputError(f"{found}. A classifier needs rows of at least two classes.")
        if len(labels) > MOST_LABELS:
            raise InputError(
                f"y has {len(labels):,} different labels, and the limit is {MOST_LABELS:,}. "
                "Check that it holds classes, not ids or free text."
            )
        return cls(form=form, labels=labels, boolean=boolean)  # type: ignore[arg-type]

    @property
    def task(self) -> Task:
        return (Classes if self.form == "classes" else LabelSets)(len(self.labels))

    @property
    def classes(self) -> np.ndarray:
        """The labels as an array. Strings, and whole numbers beyond int64, stay Python's own."""
        stay = any(
            isinstance(label, str) or (isinstance(label, int) and label.bit_length() > 63)
            for label in self.labels
        )
        return np.array(self.labels, dtype=object if stay else None)

    def encode(self, y: Any, name: str) -> tuple[np.ndarray, list[Label]]:
        """Codes, or a 0/1 matrix, and the labels of y that the model does not have."""
        if self.form != "classes" and _is_matrix(y):
            if self.form != "array" and isinstance(y, pd.DataFrame):
                if missing := [label for label in self.labels if label not in y.columns]:
                    raise InputError(f"{name} has no column {missing[0]!r}.")
                y = y[self.labels]
            if y.shape[1] != len(self.labels):
                raise InputError(f"{name} has {y.shape[1]} columns, not {len(self.labels)}.")
            return _matrix(y, name), []
        rows = _label_rows(as_list(y, name), name, self.form != "classes")
        codes = {label: code for code, label in enumerate(self.labels)}
        unknown = list(dict.fromkeys(label for row in rows for label in row if label not in codes))
        if self.form == "classes":
            return np.array([codes.get(row[0], UNKNOWN) for row in rows], np.int64), unknown
        matrix = np.zeros((len(rows), len(codes)), np.int64)
        for place, row in enumerate(rows):
            matrix[place, [codes[label] for label in row if label in codes]] = 1
        return matrix, unknown

    def decode(self, predicted: np.ndarray, index: Any = None) -> Any:
        """Predictions in the form of y."""
        if self.form == "classes":
            return self.classes[predicted]
        if self.form == "lists":
            return [[self.labels[code] for code in np.flatnonzero(row)] for row in predicted]
        matrix = predicted.astype(bool if self.boolean else np.int64)
        return pd.DataFrame(matrix, index, self.labels) if self.form == "frame" else matrix


class Scale(Saved):
    """A regressor's targets are trained on as (y - mean) / spread."""

    form: Literal["numbers"] = "numbers"
    mean: float
    spread: Annotated[float, Field(gt=0)]

    @classmethod
    def of(cls, y: Any, used: np.ndarray) -> Self:
        values = as_numbers(y, "y")[used]
        if np.ptp(values) == 0 or values.std() == 0:
            raise InputError(f"Every row has the number {values[0]:g}, so nothing can be learnt.")
        return cls(mean=values.mean(), spread=values.std())

    @property
    def task(self) -> Task:
        return Numbers(1)

    def encode(self, y: Any, name: str) -> tuple[np.ndarray, list[Label]]:
        return (as_numbers(y, name) - self.mean) / self.spread, []

    def decode(self, predicted: np.ndarray, index: Any = None) -> np.ndarray:
        return predicted * self.spread + self.mean


def _is_matrix(y: Any) -> bool:
    return isinstance(y, np.ndarray | pd.DataFrame) and y.ndim == 2 and y.shape[1] > 1


def _is_set(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def _matrix(y: Any, name: str) -> np.ndarray:
    cells = pd.DataFrame(y)
    if len(bad := np.argwhere(~cells.isin([0, 1, False, True]).to_numpy())):
        row, column = bad[0]
        raise InputError(
            f"Row {row} of {name} has {plain(cells.iat[row, column])!r} in column "
            f"{cells.columns[column]!r}. Several columns must hold only 0 and 1."
        )
    return cells.to_numpy(np.int64)


def _label_rows(values: list[Any], name: str, several: bool) -> list[list[Label]]:
    rows = []
    for place, value in enumerate(values):
        where = f"Row {place} of {name}"
        if _is_set(value) != several and not is_missing(value):
            wanted = "a list of labels" if several else "one label"
            raise InputError(f"{where} is {value!r:.40}, where every row needs {wanted}.")
        rows.append([plain(label) for label in value] if _is_set(value) else [value])
        for label in rows[-1]:
            if is_missing(label):
                raise InputError(f"{where} has no label. Fill it in, or leave the row out.")
            if not isinstance(label, Label):
                raise InputError(f"{where} is {label!r:.40}. A label is a str, an int or a bool.")
            if isinstance(label, float) and not label.is_integer():
                raise InputError(f"{where} is {label}, not a class. For numbers use TextRegressor.")
    return rows


def _distinct(rows: list[list[Label]]) -> list[Label]:
    labels = list(dict.fromkeys(label for row in rows for label in row))
    if examples := [x for x in labels if isinstance(x, str) != isinstance(labels[0], str)]:
        raise InputError(
            f"y mixes text and numbers, such as {labels[0]!r} and {examples[0]!r}. Use one type."
        )
    return sorted(labels)
