"""The interface of a task. Each kind of target has one subclass, in a file of its own."""

from abc import abstractmethod
from collections.abc import Iterable, Sized
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from simplextune.errors import InputError
from simplextune.schema import Saved
from simplextune.tasks.calibration import Calibration, fit_scale_and_shift
from simplextune.tasks.metrics import Metric

Label = bool | int | float | str


class Task(Saved):
    """What a model predicts.

    Attributes
    ----------
    name
        The task's name on the command line.
    estimator
        The type of estimator that learns it, as a saved model records it.
    has_labels, labels
        Whether predictions come from a fixed list of labels, and that list, which may be empty.
    """

    name: ClassVar[str]
    estimator: ClassVar[Literal["classifier", "regressor", "generator"]]
    has_labels: ClassVar[bool] = False

    if TYPE_CHECKING:  # A field of some subclasses, and a property of the others.

        @property
        def labels(self) -> list[Label]: ...

    @property
    @abstractmethod
    def metric_names(self) -> list[str]:
        """The validation metrics that suit the task. The first is the default."""

    def resolve_metric(self, name: str | None) -> str:
        """The name of the validation metric: the one given if it suits the task, or the default."""
        if name is not None and name not in self.metric_names:
            raise InputError(
                f"validation_metric={name!r} does not fit this task. "
                f"Use: {', '.join(self.metric_names)}."
            )
        return name or self.metric_names[0]

    @classmethod
    def check_has_labels(cls, what: str, advice: str = "") -> None:
        """Refuse an option that is only for categories."""
        raise InputError(f"{what} is for categories, and the task is {cls.name}. {advice}".strip())

    @classmethod
    def check_has_head(cls, what: str, advice: str = "") -> None:
        """Refuse a step that needs a head's scores."""

    @classmethod
    def categories_in(cls, labels: Iterable[Any]) -> list[Any]:
        """The categories of some rows' plain labels, with repeats. None is a row with no label."""
        return []

    @classmethod
    def suits(cls, categories: Sized) -> bool:
        """Whether a row may have this many categories."""
        return len(categories) == 1

    @classmethod
    def label_of(cls, categories: list[Any]) -> Any:
        """The plain label of a row that has these categories."""
        return categories[0]

    def plain(self, predictions: Any) -> list[Any]:
        """An estimator's predictions as a list with one plain Python value for each row."""
        return predictions.tolist() if isinstance(predictions, np.ndarray) else list(predictions)


class HeadTask(Task):
    """A task that a head on pooled embeddings can learn.

    Values take four forms. `y` and predictions are in the user's form. Targets are the arrays that
    training uses. Outputs, of shape (rows, n_outputs), are the head's logits or raw numbers.
    Scores are outputs after the activation: probabilities, or standardised numbers.

        y --encode--> targets
        outputs --activate--> scores --decide--> targets --decode--> predictions
    """

    metrics: ClassVar[dict[str, Metric]]
    # The name of the function that `activate` applies, for an export that has to apply it itself.
    activation: ClassVar[Literal["softmax", "sigmoid"] | None]

    # Whether each row has exactly one of the labels.
    is_exclusive: ClassVar[bool] = False
    # The factor that turns a least-squares fit of the targets into outputs.
    output_range: ClassVar[float] = 1.0

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The number of the head's outputs."""

    @property
    def other_code(self) -> int | None:
        """The index of the off-topic class (for texts that fit no other), if there is one."""
        return None

    @property
    def n_thresholds(self) -> int:
        """The number of thresholds in a calibration."""
        return 0

    @property
    def metric_names(self) -> list[str]:
        return list(self.metrics)

    @abstractmethod
    def encode(self, y: Any, name: str = "y") -> tuple[np.ndarray, list[Label]]:
        """Encode `y` as targets. Also return the labels in `y` that the task does not know."""

    @abstractmethod
    def decode(self, targets: np.ndarray, index: Any = None) -> Any:
        """Targets in the form of y. `index` becomes the index of a DataFrame."""

    @abstractmethod
    def activate(self, outputs: np.ndarray) -> np.ndarray:
        """Outputs to scores."""

    def outputs_of(self, scores: np.ndarray) -> np.ndarray:
        """Scores to outputs: the inverse of `activate`."""
        return scores

    def prior_bias(self, means: np.ndarray) -> np.ndarray:
        """The bias with which a head starts to train, from that of a least-squares fit."""
        return means

    @abstractmethod
    def decide(self, scores: np.ndarray, thresholds: list[float] | None = None) -> np.ndarray:
        """Scores to predicted targets."""

    @abstractmethod
    def direction(self, scores: np.ndarray, thresholds: list[float] | None) -> np.ndarray:
        """The gradient, with respect to the outputs, of the quantity that key words explain."""

    def in_units(self, scores: Any) -> Any:
        """Scores in the units of y. Probabilities stay as they are."""
        return scores

    def matrix(self, targets: np.ndarray) -> np.ndarray:
        """The targets as float32, of shape (rows, n_outputs)."""
        return targets.astype(np.float32).reshape(len(targets), self.n_outputs)

    def from_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """The inverse of `matrix`."""
        return self.decide(matrix)

    def placeholders(self, rows: int) -> np.ndarray:
        """Targets of the right shape and type, for rows that have none."""
        return self.from_matrix(np.zeros((rows, self.n_outputs)))

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A small integer for each row, by which folds and splits are stratified."""

    @abstractmethod
    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss, and its gradient with respect to the outputs."""

    def calibrate(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, adjust: bool = True
    ) -> Calibration:
        """Fit a calibration to held-out rows. Without `adjust`, it changes no output."""
        if not adjust or not len(targets):
            return Calibration()
        found = fit_scale_and_shift(lambda x: self.loss(x, targets), outputs, weights)
        if self.activation == "softmax":
            found.shift = 0.0  # it has no effect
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
        """`calibrate`, so that each label gets about its share of the `sheet`'s outputs.

        A `strength` of 0 leaves the shares alone, and 1 matches them.
        """
        return self.calibrate(outputs, targets, weights, adjust)

    def calibrate_unlabelled(self, outputs: np.ndarray, accuracy: float) -> Calibration:
        """The calibration under which the likeliest labels are right this often on average."""
        return Calibration()

    def as_sure(self, found: Calibration, outputs: np.ndarray, like: np.ndarray) -> Calibration:
        """A calibration that decides as `found`, and is as sure of `outputs` as that is of `like`.

        It stays as it is where a temperature would change the decisions.
        """
        return found

    def score(self, metric: str, targets: np.ndarray, scores: np.ndarray) -> float:
        """One validation metric of some scores, or NaN if any of them is not finite."""
        if not np.isfinite(scores).all():
            return float("nan")
        return self.metrics[metric](targets, self.decide(scores))

    @abstractmethod
    def evaluate(
        self, truth: np.ndarray, predicted: np.ndarray, scores: np.ndarray
    ) -> dict[str, float]:
        """Every metric. Labels are given as targets, and numbers in the units of y."""

    @abstractmethod
    def confidence(self, scores: np.ndarray, calibration: Calibration) -> np.ndarray | None:
        """The probability that each prediction is right, or None for numbers."""

    @abstractmethod
    def uncertainty(
        self,
        scores: np.ndarray,
        novelty: np.ndarray,
        calibration: Calibration,
        unfamiliar_above: float = 0,
    ) -> np.ndarray:
        """One number a row, higher where the prediction is more likely wrong.

        `unfamiliar_above` is the novelty above which a text counts as unfamiliar.
        """
