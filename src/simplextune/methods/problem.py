"""What a method is given, and what it gives back."""

from dataclasses import dataclass, field, fields

import numpy as np
from torch import Tensor

from simplextune.backbones.backbone import Backbone
from simplextune.tasks import HeadSettings, HeadTask, Readout, Teacher, Text
from simplextune.tasks.manifest import ValidationScores
from simplextune.training.loop import Epoch
from simplextune.training.model import Row
from simplextune.training.randomness import Randomness
from simplextune.training.recipe import Recipe

# The tensors that are saved beside the model's own.
CLASS_MEANS = "landmarks"
BASELINE_TENSORS = ("baseline.weight", "baseline.bias", "baseline.centre")


@dataclass
class Dataset:
    """Texts with their targets. Index it with an array, and join two with `+`.

    Attributes
    ----------
    pieces, piece_texts
        For each text, the tokens and the characters of its pieces. Most texts have one piece.
    targets, weights
        Each text's target in the task's form, and its weight in the loss. Nothing is learnt from a
        text of weight 0, so its target may be a placeholder.
    """

    pieces: list[list[Row]]
    piece_texts: list[list[Text]]
    targets: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, indices: np.ndarray) -> "Dataset":
        indices = np.arange(len(self))[indices]
        pieces, texts = ([each[x] for x in indices] for each in (self.pieces, self.piece_texts))
        return Dataset(pieces, texts, self.targets[indices], self.weights[indices])

    def __add__(self, other: "Dataset") -> "Dataset":
        pairs = ((getattr(self, x.name), getattr(other, x.name)) for x in fields(self))
        return Dataset(*(a + b if isinstance(a, list) else np.r_[a, b] for a, b in pairs))

    @property
    def rows(self) -> list[Row]:
        """The pieces of all texts, in order. A model reads one at a time."""
        return [piece for text in self.pieces for piece in text]

    @property
    def strings(self) -> list[Text]:
        """The characters of each of `rows`."""
        return [piece for text in self.piece_texts for piece in text]

    def first_pieces(self) -> "Dataset":
        """The same texts, cut after their first piece."""
        pieces, texts = [x[:1] for x in self.pieces], [x[:1] for x in self.piece_texts]
        return Dataset(pieces, texts, self.targets, self.weights)

    @property
    def owners(self) -> np.ndarray:
        """For each of `rows`, the index of its text."""
        return np.repeat(np.arange(len(self)), [len(text) for text in self.pieces])


@dataclass(kw_only=True)
class Problem:
    """All that a fit may learn from. Only `labelled` and `validation` are the truth.

    Attributes
    ----------
    labelled, validation
        The user's rows to learn from, and any that they set aside for the score.
    unlabelled
        A random sample of the other texts, called the pool. Each has its first piece only.
    described
        The categories' names, descriptions and examples, each as a text with its category.
    teacher
        Its answers for `labelled`, `validation` and `unlabelled`, in that order.
    catch_all
        The code of the category for texts that fit no other.
    shares_from_pool
        Whether the pool has a say in how common each label is.
    label_words
        With a template, the masked language model's output vector for each label.
    """

    backbone: Backbone
    recipe: Recipe
    task: HeadTask
    head: HeadSettings
    random: Randomness
    labelled: Dataset
    validation: Dataset
    unlabelled: Dataset
    described: Dataset
    teacher: Teacher | None = None
    catch_all: int | None = None
    shares_from_pool: bool = True
    template: str | None = None
    label_words: Tensor | None = None
    verbose: bool | None = None

    @property
    def metric(self) -> str:
        """The name of the validation metric."""
        return self.task.resolve_metric(self.recipe.validation_metric)


@dataclass(kw_only=True)
class Fitted:
    """What a fit produces.

    Attributes
    ----------
    held_out, held_out_scores
        The rows that were scored out of sample, and their calibrated scores. They are indices into
        the validation rows if there are any, and otherwise into the labelled rows.
    """

    tensors: dict[str, Tensor]
    readout: Readout
    validation: ValidationScores
    held_out: np.ndarray
    held_out_scores: np.ndarray
    history: list[Epoch] = field(default_factory=list)
