"""`TextClassifier`: one class a text, or several labels."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import entropy
from sklearn.base import ClassifierMixin

from simplextune.errors import InputError, notify
from simplextune.estimators.phrases import phrases_of
from simplextune.estimators.readout import ReadoutEstimator
from simplextune.estimators.targets import Label, Labels
from simplextune.tasks import inputs, metrics
from simplextune.training.recipe import Recipe

# A text this many times as far from the training texts as a typical one is half as sure.
HALVING_STRANGENESS = 4
_BY_LABEL = ("class_weight", "label_descriptions")


@dataclass(eq=False, repr=False)
class TextClassifier(ClassifierMixin, ReadoutEstimator):
    """Learn to label texts from a few examples.

    Parameters
    ----------
    backbone : str, optional
        A Hub id, a local folder, "fast", "accurate" or "multilingual", or the `backbone_` of a
        fitted model, to share it.
    adapter : adapter, list of adapters or str, optional
        A name, such as "lora" or "lora+prefix", takes the recipe's settings for that kind.
    n_vertices : int, optional
        The size of the simplex. 1 is ordinary tuning.
    recipe : "auto", "paper" or Recipe
        Decides every argument that is None.
    learning_rate, max_epochs, batch_size, max_length : optional
    random_state : int or None
        The same seed gives the same model. Global random state is left alone.
    device, dtype : optional
        By default CUDA or MPS where present, and float32.
    verbose : bool, optional
        Whether to show progress. By default only a terminal does.
    class_weight : "balanced" or dict, optional
        Each label's weight in the loss.
    label_descriptions : dict, optional
        A phrase in plain words for each label. By default its name is used, if that has a meaning.
    template : str, optional
        Classify by filling a blank with a masked language model, as in "{text} It was {mask}.".
        The labels' descriptions are the words for the blank.

    Attributes
    ----------
    classes_ : array
        The labels, in the order of the columns of `predict_proba`.
    validation_score_ : float
        The recipe's metric, accuracy by default, on rows that were held out.
    history_ : list of dict
        Each epoch's loss, and its validation score where that was measured.
    recipe_ : Recipe
        The settings that the fit used.
    """

    type: ClassVar[str] = "classifier"

    _: KW_ONLY
    class_weight: str | Mapping[Any, float] | None = None
    label_descriptions: Mapping[Any, str] | None = None
    template: str | None = None

    @property
    def classes_(self) -> np.ndarray:
        return self._labels.classes

    def predict_proba(self, X: Any, *, point: Any = "centroid") -> np.ndarray:
        """Each label's probability, (rows, labels), in the order of `classes_`."""
        return self.assess(X, point=point).scores

    def evaluate(self, X: Any, y: Any, *, baseline: bool = False) -> dict[str, float]:
        """Scores on labelled rows. `baseline` scores a linear map on frozen embeddings instead."""
        truth, predicted, scores = self._against(X, y, baseline)
        if self._labels.form == "classes":
            return metrics.class_scores(truth, scores)
        return metrics.label_set_scores(truth, predicted)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose prediction is wholly right."""
        truth, predicted, _ = self._against(X, y, baseline=False)
        right = (truth == predicted).reshape(len(truth), -1).all(axis=1)
        return float(np.average(right, weights=inputs.as_weights(sample_weight, right)))

    def _against(self, X: Any, y: Any, baseline: bool) -> tuple[np.ndarray, ...]:
        texts = inputs.as_texts(X, empty=True, pairs=self.manifest_.pairs)
        truth, unknown = self._labels.encode(y, "y")
        inputs.check_lengths(texts, truth, "y")
        if not texts:
            raise InputError("X has no rows to score.")
        if unknown:
            fate = "count as mistakes" if self._labels.form == "classes" else "are left out"
            notify(f"Labels that the model was not trained on {fate}: {unknown[:5]}.")
        assessed = self.assess(texts, baseline=baseline)
        predicted = assessed.predictions
        if self._labels.form in ("classes", "lists"):
            predicted = self._labels.encode(predicted, "the predictions")[0]
        return truth, np.asarray(predicted, np.int64), assessed.scores

    @property
    def _labels(self) -> Labels:
        assert isinstance(self.task_, Labels)
        return self.task_

    def _read_targets(self, y: Any, used: np.ndarray) -> Labels:
        return Labels.of(y, used)

    def _phrases(self, targets: Labels) -> list[str] | None:
        return phrases_of(targets.labels, self.label_descriptions, self.template is not None)

    def _row_weights(self, targets: Labels, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.class_weight is None:
            return weights
        members = targets.task.matrix(codes).numpy()
        if isinstance(self.class_weight, Mapping):
            by_label = _label_weights(targets.labels, self.class_weight)
        elif self.class_weight == "balanced":
            mass = weights @ members
            by_label = mass.mean() / np.maximum(mass, 1e-9)
        else:
            raise InputError(
                f'class_weight={self.class_weight!r} is not allowed. Use "balanced" or a dict.'
            )
        # A row with several labels takes the mean of their weights, and a row with none keeps 1.
        counts = members.sum(axis=1)
        return weights * np.where(counts > 0, members @ by_label / np.maximum(counts, 1), 1)

    def _doubt(self, scores: np.ndarray, strangeness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._labels.form == "classes":
            confidence = scores.max(axis=1)
            # Entropy ranks mistakes as well as the top probability does, and unseen classes better.
            sureness = 1 - entropy(scores, base=scores.shape[1], axis=1)
        else:
            chosen = self._labels.task.decide(scores, self._readout.calibration.thresholds)
            confidence = sureness = np.where(chosen, scores, 1 - scores).prod(axis=1)
        return confidence, 1 - sureness / (1 + (strangeness / HALVING_STRANGENESS) ** 2)

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments() | {"template": self.template}
        for name in _BY_LABEL:
            value = getattr(self, name)
            # As pairs, since JSON would turn a key that is a number into a string.
            if isinstance(value, Mapping):
                value = [[inputs.plain(each) for each in pair] for pair in value.items()]
            arguments[name] = value
        return arguments

    @classmethod
    def _from_arguments(cls, recipe: Recipe, arguments: dict[str, Any]) -> Self:
        pairs = {name: dict(arguments[name]) for name in _BY_LABEL if type(arguments[name]) is list}
        return super()._from_arguments(recipe, arguments | pairs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _label_weights(labels: list[Label], given: Mapping[Any, float]) -> np.ndarray:
    unknown = [label for label in given if label not in labels]
    if unknown and any(label not in given for label in labels):
        raise InputError(f"class_weight names {unknown[0]!r}, which is not one of the labels.")
    weights = inputs.as_numbers([given.get(label, 1) for label in labels], "class_weight")
    if (weights <= 0).any():
        raise InputError(f"The class_weight of {labels[weights.argmin()]!r} is not above zero.")
    return weights
