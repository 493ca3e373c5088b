"""`TextClassifier`: one class for each text, or several labels."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy.special import logit
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from simplextune.errors import InputError, notify
from simplextune.estimators.phrases import catch_all_of, examples_of, label_words, phrases_of
from simplextune.estimators.preparing import Given
from simplextune.estimators.readout import ReadoutEstimator
from simplextune.tasks import Classes, Label, LabelSets, LabelTask, Text, inputs
from simplextune.tasks.labels import label_rows
from simplextune.tasks.texts import check_template
from simplextune.training.recipe import Recipe

# The arguments that may be dicts keyed by label.
_BY_LABEL = ("class_weight", "label_descriptions")


@dataclass(eq=False, repr=False)
class TextClassifier(ClassifierMixin, ReadoutEstimator):
    """Learn to label texts from a few examples.

    Parameters
    ----------
    backbone : str, optional
        A Hub id, a local folder, "fast", "balanced", "accurate" or "multilingual", or the
        `backbone_` of a fitted model, to share it. By default "balanced" for English texts, and
        "multilingual" for any others.
    adapter : adapter, list of adapters or str, optional
        A name, such as "lora" or "lora+prefix", takes the recipe's settings for that kind.
    n_vertices : int, optional
        The size of the simplex. 1 is ordinary tuning.
    recipe : "auto", "paper" or Recipe
        Decides every argument that is None.
    learning_rate, batch_size, max_length : optional
        The peak learning rate, the rows in a step, and the tokens at which a text is truncated.
        By default a long text is read in pieces instead, up to 8,192 tokens.
    max_epochs : int, optional
        Train for this many epochs, unless early stopping ends it sooner. It also disables the
        recipe's limits on steps, so even a small number can train for longer than the default.
    prompt : str, optional
        Text to put before each text, such as "query: ". By default the backbone's own, if any.
    random_state : int, RandomState, Generator or None
        The same seed gives the same model. Global random state is left alone.
    device, dtype : optional
        By default CUDA where present and otherwise the CPU, and float32. "mps" is Apple's GPU.
    verbose : bool, optional
        Whether to show progress. By default only a terminal does.
    classes : list, optional
        Classes that exist whether or not a row has them. One without rows is learnt from its name.
    other_label : label, optional
        The class for texts that fit no other. It needs no rows. A class that is named "other" or
        "none of these" is taken for it.
    multilabel : bool
        Give each text any number of labels. Lists in y say so too, so this is for an empty y.
    class_weight : "balanced", "none" or dict, optional
        Each label's weight in the loss. "none" assumes that the classes are as common as in the
        labelled rows. By default the unlabelled texts have a say in that too.
    label_descriptions : dict, optional
        A phrase in plain words for each label. The labels' own names are used too, unless they are
        codes such as "c1".
    label_examples : dict, optional
        Some texts for each label, typed or written by a language model. The model learns from them,
        but they do not score it or count in the shares. `save` leaves them out, and a pickle holds
        them, as it does every argument.
    template : str, optional
        Classify by filling a blank with a masked language model, as in "{text} It was {mask}.".
        The labels' descriptions are the words for the blank.

    Attributes
    ----------
    classes_ : array
        The labels, in the order of the columns of `predict_proba`.
    validation_score_ : float
        The recipe's metric, accuracy by default, on held-out rows. If those are harder than the
        unlabelled texts, as rows picked for labelling are, they are weighted to stand for them.
    validation_interval_ : (float, float) or None
        Its 95% interval.
    history_ : list of dict
        Each epoch's loss, and its validation score where that was measured.
    recipe_ : Recipe
        The settings that the fit used.
    device_ : torch.device
        The device on which the model runs.
    """

    type: ClassVar[str] = "classifier"

    _: KW_ONLY
    classes: Sequence[Label] | None = None
    other_label: Label | None = None
    class_weight: str | Mapping[Any, float] | None = None
    label_descriptions: Mapping[Any, str] | None = None
    label_examples: Mapping[Any, Sequence[str]] | None = None
    multilabel: bool = False
    template: str | None = None

    @property
    def task_(self) -> LabelTask:
        """The classes or the label sets that the model predicts."""
        return cast(LabelTask, super().task_)

    @property
    def classes_(self) -> np.ndarray:
        return self.task_.classes

    def predict_proba(self, X: Any, *, point: Any = "centroid", teacher: Any = None) -> np.ndarray:
        """Each label's probability, (rows, labels), in the order of `classes_`."""
        return self.assess(X, point=point, teacher=teacher).scores

    # scikit-learn's scorers use this method if it exists. With `predict_proba`, they would mistake
    # a multi-label task with two labels for binary classification.
    @available_if(lambda self: not self.task_.is_exclusive)
    def decision_function(self, X: Any) -> np.ndarray:
        """Multi-label only: each label's log-odds, less those of its threshold, (rows, labels)."""
        probabilities = self.predict_proba(X).clip(1e-300, 1 - 1e-16)
        return logit(probabilities) - logit(self._readout.calibration.thresholds)

    def evaluate(self, X: Any, y: Any, *, baseline: bool = False) -> dict[str, float]:
        """Scores on labelled rows. `baseline` scores a linear map on frozen embeddings instead."""
        return self.task_.evaluate(*self._truth_and_predictions(X, y, baseline))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. For multi-label tasks, a row counts as right only if all its labels are."""
        truth, predicted, _ = self._truth_and_predictions(X, y, baseline=False)
        right = (truth == predicted).reshape(len(truth), -1).all(axis=1)
        return float(np.average(right, weights=inputs.as_weights(sample_weight, right)))

    def _truth_and_predictions(self, X: Any, y: Any, baseline: bool) -> tuple[np.ndarray, ...]:
        """The true targets, the predicted targets, and the probabilities."""
        task = self.task_
        truth, unknown = task.encode(y)
        texts = self._texts_to_score(X, truth)
        if unknown:
            notify(
                f"Labels that the model was not trained on {task.unknown_labels}: {unknown[:5]}."
            )
        found = self.assess(texts, baseline=baseline)
        return truth, task.encode(found.predictions)[0], found.scores

    def _training_texts(self, X: Any) -> list[Text]:
        if self._listed_classes or examples_of(self.label_examples):
            return inputs.as_texts(X, empty=False)
        if not inputs.as_list(X, "X"):
            raise InputError(
                "X has no rows, so there is nothing to learn from. "
                "To start from the names of the classes alone, give them as classes=[...]."
            )
        return inputs.as_training_texts(X)

    @property
    def _listed_classes(self) -> list[Label]:
        listed = [] if self.classes is None else self.classes
        listed = sorted(listed) if isinstance(listed, Set) else inputs.as_list(listed, "classes")
        return [label for (label,) in label_rows(listed, "classes", several=False)]

    def _task_of(self, y: Any, used: np.ndarray) -> LabelTask:
        other = inputs.plain(self.other_label)
        if other is not None:
            label_rows([other], "other_label", several=False)
        listed = self._listed_classes
        if not (listed or len(used)):
            listed = list(examples_of(self.label_examples))
        if not (self.multilabel or LabelSets.matches(y)):
            return Classes.from_y(y, used, listed, other)
        if other is not None:
            raise InputError(
                "A class for other texts is for one class a row. With several labels a row, "
                "give a text that fits none an empty list."
            )
        return LabelSets.from_y(y, used, listed)

    def _describe(self, given: Given) -> None:
        task = cast(LabelTask, given.task)
        given.weights = given.weights * self._class_weights(task, given.targets, given.weights)
        given.shares_from_pool = self.class_weight != "none"
        if given.answers and not given.texts:
            task.adapt_to_answers(given.answers.codes.values())
        given.describes = bool(self.label_descriptions or self.label_examples)
        if self.template is None:
            given.phrases = phrases_of(task, self.label_descriptions, self.label_examples)
            given.catch_all = None if given.pairs else catch_all_of(task)
        else:
            check_template(self.template, given.pairs)
            given.template = self.template
            given.label_words = label_words(task.labels, self.label_descriptions)

    def _class_weights(self, task: LabelTask, targets: np.ndarray, weights: np.ndarray) -> Any:
        """For each row, the mean of its labels' weights, or 1 if it has no label."""
        members = task.matrix(targets)
        if isinstance(self.class_weight, Mapping):
            by_label = _label_weights(task.labels, self.class_weight)
        elif self.class_weight == "balanced":
            by_label = (weights @ members).mean() / np.maximum(weights @ members, 1e-9)
        elif self.class_weight in (None, "none"):
            return 1
        else:
            raise InputError(
                f"class_weight={self.class_weight!r} is not allowed. "
                'Use "balanced", "none" or a dict.'
            )
        counts = members.sum(axis=1)
        return np.where(counts > 0, members @ by_label / np.maximum(counts, 1), 1)

    def _saved_arguments(self) -> dict[str, Any]:
        arguments = super()._saved_arguments() | {"template": self.template}
        arguments["multilabel"] = bool(self.multilabel)
        arguments["classes"] = self._listed_classes or None
        arguments["other_label"] = inputs.plain(self.other_label)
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
