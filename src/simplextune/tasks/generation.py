"""Generation: a target text for each source text."""

from typing import Any

import numpy as np

from simplextune.errors import InputError
from simplextune.tasks.base import Label, Task
from simplextune.tasks.inputs import as_texts
from simplextune.tasks.texts import Text


class Generation(Task):
    """One text a row. The backbone's own output layer predicts it, so there is no head."""

    name = "generate"
    estimator = "generator"

    @property
    def labels(self) -> list[Label]:
        return []

    @property
    def metric_names(self) -> list[str]:
        return ["loss"]

    @classmethod
    def check_has_head(cls, what: str, advice: str = "") -> None:
        fault = f"{what} is for categories and numbers, and this model writes text."
        raise InputError(f"{fault} {advice}".strip())

    def encode(self, y: Any, name: str = "y") -> list[Text]:
        """The target texts, checked."""
        return as_texts(y, name, empty=False, pairs=False)

    def exact_match(self, outputs: list[str], references: list[list[Text]]) -> float:
        """The share of the outputs that equal one of their references, whatever the spacing."""
        matches = [
            output.split() in [str(text).split() for text in texts]
            for output, texts in zip(outputs, references, strict=True)
        ]
        return float(np.mean(matches))
