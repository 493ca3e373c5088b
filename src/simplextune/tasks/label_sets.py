"""Multi-label classification: any number of labels for each row."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import numpy as np

from simplextune.errors import InputError
from simplextune.tasks.base import Label
from simplextune.tasks.calibration import Calibration, solve
from simplextune.tasks.inputs import as_list, as_rows, is_frame, plain
from simplextune.tasks.labels import (
    UNKNOWN,
    LabelTask,
    check_label_count,
    distinct_labels,
    is_collection,
    label_rows,
    uncertainty_of,
)
from simplextune.tasks.metrics import LABEL_SET_METRICS, label_set_scores

if TYPE_CHECKING:
    import pandas as pd

Matrix: TypeAlias = "np.ndarray | pd.DataFrame"
# What a cell of an indicator matrix may hold. These equal 0.0, 1.0, False and True too.
_INDICATORS = (0, 1, "0", "1")
_SELDOM = 0.05
_THRESHOLD_ROUNDS = 100
_THRESHOLD_STEP = 0.05


class LabelSets(LabelTask):
    """Any number of labels a row. The targets are zeros and ones, of shape (rows, labels).

    y is lists of labels, or an indicator matrix with one column for each label. Predictions are
    lists, an array or a DataFrame, as y was.
    """

    name = "multilabel"
    metrics = LABEL_SET_METRICS
    activation = "sigmoid"
    unknown_labels = "are left out"

    form: Literal["lists", "array", "frame"] = "lists"
    # Whether hardly any training row lacked a label. A prediction then has at least its likeliest.
    never_empty: bool = False

    @staticmethod
    def matches(y: Any) -> bool:
        """Whether y has several labels a row, and not one."""
        return any(map(is_collection, as_list(y, "y")))

    @staticmethod
    def seldom_empty(has_label: Collection[Any]) -> bool:
        """Whether so few rows lack a label that a row's likeliest label beats giving it none."""
        return sum(not each for each in has_label) <= 1 + _SELDOM * len(has_label)

    @classmethod
    def from_y(cls, y: Any, used: np.ndarray, listed: Sequence[Label] = ()) -> Self:
        """The task with the labels of those rows of y that `used` marks, and the listed ones."""
        y = as_rows(y, "y")
        matrix = _as_matrix(y, "y")
        if matrix is None:
            rows = list(compress(label_rows(as_list(y, "y"), "y", several=True), used))
            labels = check_label_count(distinct_labels([*rows, list(listed)]), 1)
            return cls(labels=labels, never_empty=cls.seldom_empty(rows) and len(labels) > 1)
        labels = [plain(name) for name in getattr(matrix, "columns", range(matrix.shape[1]))]
        if len(set(labels)) < len(labels) or not all(isinstance(x, Label) for x in labels):
            raise InputError("The columns of y need distinct names, each a string or a number.")
        if missing := [label for label in listed if label not in labels]:
            raise InputError(f"classes has {missing[0]!r}, and y has no column of that name.")
        has_label = _zeros_and_ones(matrix, "y")[used].any(axis=1)
        if not has_label.any():
            raise InputError("No row of y has a label, so there is nothing to learn.")
        return cls(
            form="frame" if is_frame(matrix) else "array",
            labels=check_label_count(labels, 1),
            boolean=np.asarray(matrix).dtype == bool,
            never_empty=cls.seldom_empty(has_label) and len(labels) > 1,
        )

    @classmethod
    def categories_in(cls, labels: Iterable[Any]) -> list[Any]:
        return list(chain.from_iterable(filter(None, labels)))

    @classmethod
    def suits(cls, categories: Sized) -> bool:
        return True

    @classmethod
    def label_of(cls, categories: list[Any]) -> Any:
        return categories

    @property
    def n_thresholds(self) -> int:
        return self.n_outputs

    def adapt_to_answers(self, answers: Collection[Any]) -> None:
        self.never_empty &= self.seldom_empty(answers)

    def encode(self, y: Any, name: str = "y") -> tuple[np.ndarray, list[Label]]:
        y = as_rows(y, name)
        matrix = None if self._are_own_labels(y) else _as_matrix(y, name)
        if matrix is not None:
            return _zeros_and_ones(self._in_label_order(matrix, name), name), []
        rows = label_rows(as_list(y, name), name, several=True)
        codes = self.codes_of(chain.from_iterable(rows))
        targets = np.zeros((len(rows), self.n_outputs), np.int64)
        for index, row in enumerate(rows):
            targets[index, [codes[label] for label in row if codes[label] != UNKNOWN]] = 1
        return targets, [label for label, code in codes.items() if code == UNKNOWN]

    def _are_own_labels(self, y: Any) -> bool:
        """Whether rows such as [0, 1] are lists of the labels 0 and 1, not an indicator matrix."""
        if not isinstance(y, list) or not all(isinstance(row, Sequence) for row in y):
            return False
        if self.form != "lists" and all(len(row) == self.n_outputs for row in y):
            return False
        return all(row.count(x) == 1 and x in self.labels for row in y for x in row)

    def _in_label_order(self, matrix: Matrix, name: str) -> Matrix:
        if self.form != "array" and is_frame(matrix):
            if missing := [label for label in self.labels if label not in matrix.columns]:
                raise InputError(f"{name} has no column {missing[0]!r}.")
            matrix = matrix[self.labels]
        if matrix.shape[1] != self.n_outputs:
            raise InputError(f"{name} has {matrix.shape[1]} columns, not {self.n_outputs}.")
        return matrix

    def decode(self, targets: np.ndarray, index: Any = None) -> Any:
        if self.form == "lists":
            return self.plain(targets)
        matrix = targets.astype(bool if self.boolean else np.int64)
        return _frame(matrix, index, self.labels) if self.form == "frame" else matrix

    def plain(self, predictions: Any) -> list[list[Label]]:
        if isinstance(predictions, list):
            return predictions
        return [list(compress(self.labels, row)) for row in np.asarray(predictions)]

    def activate(self, outputs: np.ndarray) -> np.ndarray:
        # Not scipy's: `predict` starts without it, and an export's install has none.
        with np.errstate(over="ignore"):  # An infinite power gives 0, which is right.
            return 1 / (1 + np.exp(-outputs))

    def outputs_of(self, scores: np.ndarray) -> np.ndarray:
        scores = scores.clip(1e-12, 1 - 1e-12)
        return np.log(scores / (1 - scores))

    def prior_bias(self, means: np.ndarray) -> np.ndarray:
        return self.outputs_of((means / self.output_range).clip(0.01, 0.9)) - 1

    def decide(self, scores: np.ndarray, thresholds: list[float] | None = None) -> np.ndarray:
        limits = np.array(thresholds or 0.5)
        chosen = scores >= limits
        if self.never_empty:
            chosen[np.arange(len(scores)), (scores / limits).argmax(axis=1)] = True
        return chosen.astype(np.int64)

    def direction(self, scores: np.ndarray, thresholds: list[float] | None) -> np.ndarray:
        """That of the predicted labels' logits, or else of the top logit."""
        given, top = self.decide(scores, thresholds), np.eye(self.n_outputs)[scores.argmax(axis=1)]
        return np.where(given.any(axis=1, keepdims=True), given, top)

    def from_matrix(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.astype(np.int64)

    def thresholds_for(self, scores: np.ndarray, shares: np.ndarray) -> list[float]:
        """The thresholds at which each label is predicted for about its share of these rows."""
        limits = np.array([np.quantile(x, 1 - y) for x, y in zip(scores.T, shares, strict=True)])
        logs = np.log(limits.clip(1e-9))
        # With `never_empty`, each row's top label is predicted even below its threshold. That
        # inflates the counts, so the thresholds are adjusted iteratively.
        for _ in range(_THRESHOLD_ROUNDS * self.never_empty):
            counts = self.decide(scores, np.exp(logs).tolist()).sum(axis=0)
            logs += _THRESHOLD_STEP * np.log((counts + 0.5) / (shares * len(scores) + 0.5))
            logs = logs.clip(None, -1e-6)
        return np.exp(logs).tolist()

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A row's rarest label. Rows with no label are a stratum of their own."""
        rarity = targets / np.maximum(targets.sum(axis=0), 1)
        return np.where(targets.any(axis=1), rarity.argmax(axis=1), self.n_outputs)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses = np.logaddexp(0, outputs) - targets * outputs
        return losses.sum(axis=1), self.activate(outputs) - targets

    def calibrate(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, adjust: bool = True
    ) -> Calibration:
        found = super().calibrate(outputs, targets, weights, adjust)
        threshold = 0.5
        if adjust and len(targets):
            threshold = _best_threshold(self.activate(found(outputs)), targets)
        found.thresholds = [threshold] * self.n_outputs
        return found

    def calibrate_to_shares(
        self,
        outputs: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        *,
        sheet: np.ndarray,
        shares: np.ndarray,
        strength: float,
        adjust: bool = True,
    ) -> Calibration:
        found = self.calibrate(outputs, targets, weights, adjust)
        if adjust:
            matched = np.array(self.thresholds_for(self.activate(found(sheet)), shares))
            found.thresholds = self.activate(strength * self.outputs_of(matched)).tolist()
        return found

    def calibrate_unlabelled(self, outputs: np.ndarray, accuracy: float) -> Calibration:
        found = super().calibrate_unlabelled(outputs, accuracy)

        def labels_a_row(shift: float) -> float:
            return self.activate(found.scale * outputs + shift).sum(axis=1).mean()

        found.shift = solve(labels_a_row, min(1, self.n_outputs / 2), -500, 500)
        found.thresholds = [0.5] * self.n_outputs
        return found

    def evaluate(
        self, truth: np.ndarray, predicted: np.ndarray, scores: np.ndarray
    ) -> dict[str, float]:
        return label_set_scores(truth, predicted)

    def confidence(self, scores: np.ndarray, calibration: Calibration) -> np.ndarray:
        chosen = self.decide(scores, calibration.thresholds)
        return np.where(chosen, scores, 1 - scores).prod(axis=1)

    def uncertainty(
        self,
        scores: np.ndarray,
        novelty: np.ndarray,
        calibration: Calibration,
        unfamiliar_above: float = 0,
    ) -> np.ndarray:
        return uncertainty_of(self.confidence(scores, calibration), novelty)


def _best_threshold(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The shared threshold with the best micro-F1. There are too few rows for one per label."""

    def f1(threshold: float) -> float:
        return LABEL_SET_METRICS["micro_f1"](truth, probabilities >= threshold)

    # For calibrated probabilities the best threshold is half the best F1, so at most one half.
    return max((step / 40 for step in range(20, 1, -1)), key=f1)


def _frame(*arguments: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(*arguments)


def _as_matrix(y: Any, name: str) -> "Matrix | None":
    """y as an array or a DataFrame if it is an indicator matrix, or None if it lists labels."""
    if isinstance(y, np.ndarray) or is_frame(y):
        return y
    if y and all(isinstance(row, Mapping) for row in y):
        return _frame(y)
    if not y or not all(isinstance(row, list | tuple) for row in y):
        return None
    rows = [[plain(cell) for cell in row] for row in y]
    if not all(isinstance(cell, Label) for row in rows for cell in row):
        return None
    widths, binary = set(map(len, rows)), all(x in _INDICATORS for row in rows for x in row)
    # A list of labels would not repeat 0, so rows that do are an indicator matrix. Any value in it
    # other than 0 or 1 is reported later.
    if len(widths) == 1 and max(widths) > 1 and (binary or any(x.count(0) > 1 for x in rows)):
        return np.array(rows)
    if binary and max(widths) > 2:
        index = next(index for index, row in enumerate(rows) if len(row) != len(rows[0]))
        raise InputError(
            f"Row {index} of {name} has {len(rows[index])} values, and row 0 has {len(rows[0])}. "
            "Rows of 0 and 1 need one value for each label."
        )
    return None


def _zeros_and_ones(matrix: Matrix, name: str) -> np.ndarray:
    cells = _frame(matrix)
    if len(bad := np.argwhere(~cells.isin([*_INDICATORS, False, True]).to_numpy())):
        row, column = bad[0]
        raise InputError(
            f"Row {row} of {name} has {plain(cells.iat[row, column])!r} in column "
            f"{cells.columns[column]!r}. Several columns must hold only 0 and 1."
        )
    return cells.to_numpy(np.int64)
