"""The pool: the random sample of unlabelled rows that a fit uses."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from torch import Tensor

from simplextune.tasks import Text
from simplextune.tasks.texts import text_key
from simplextune.training.dataset import Dataset
from simplextune.training.model import Model, Row

# The sample has `ROWS_PER_CLASS` rows for each class, within these lower and upper limits.
SAMPLE_SIZES = (1250, 2500)
ROWS_PER_CLASS = 40
# A fifth of the sample is never trained on. It shows how the model behaves on new texts.
REFERENCE_EVERY = 5
# With fewer rows, estimates of the class shares and of novelty distances would be too noisy.
FEWEST_ROWS = 50
ROWS_FOR_CENTRE = 256


@dataclass
class Pool:
    """Unlabelled rows in random order.

    Attributes
    ----------
    rows
        All of them. The first `n_reference` are the reference rows, which are never trained on.
    embeddings
        The frozen embeddings of all rows if the fit self-trains, and otherwise of the first few.
    """

    rows: list[Row] = field(default_factory=list)
    embeddings: Tensor | None = None
    n_reference: int = 0

    @classmethod
    def embedded(cls, rows: list[Row], frozen: Model, learns: bool) -> Self:
        """Build a pool with frozen embeddings. `learns` says whether the fit will self-train."""
        reference = len(rows) // REFERENCE_EVERY if learns else len(rows)
        embeddings = frozen.infer(rows if learns else rows[:ROWS_FOR_CENTRE])[0]
        return cls(rows, embeddings, reference if len(rows) >= FEWEST_ROWS else 0)

    @property
    def reference(self) -> list[Row]:
        """Rows that are never trained on, and so behave like new ones. A small pool has none."""
        return self.rows[: self.n_reference]

    def labelled(self, indices: np.ndarray, codes: np.ndarray) -> Dataset:
        """Some of the rows, with pseudo-labels."""
        assert self.embeddings is not None
        rows = [self.rows[index] for index in indices]
        return Dataset(rows, codes, np.ones(len(rows)), self.embeddings[indices])


def sample_pool(
    texts: list[Text], labelled: list[Text], n_outputs: int, seed: int | None
) -> list[Text]:
    """A random sample of distinct texts that are neither empty nor among the labelled ones."""
    size = int(np.clip(ROWS_PER_CLASS * n_outputs, *SAMPLE_SIZES))
    empty: list[Text] = ["", ("", "")]
    seen, sample = set(map(text_key, labelled + empty)), list[Text]()
    for index in np.random.default_rng(seed).permutation(len(texts)):
        if len(sample) == size:
            break
        if (key := text_key(texts[index])) not in seen:
            seen.add(key)
            sample.append(texts[index])
    return sample
