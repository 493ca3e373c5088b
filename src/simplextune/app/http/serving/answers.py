"""From a batch of texts to one answer for each, from an estimator or a `Predictor` alike."""

import math
from typing import Any, NamedTuple

from simplextune.errors import collect_notices
from simplextune.runtime import Predictor
from simplextune.tasks import Generation, Text
from simplextune.tasks.texts import sides_of

VALUE = "value"
# Tokenising more characters than this would hold up the other requests.
_SHORT_TEXT = 2000


class Answer(NamedTuple):
    """One row of an `Assessment` as plain values. A generator's has only a prediction."""

    prediction: Any
    scores: tuple[float, ...] = ()
    confidence: float | None = None
    uncertainty: float | None = None
    unfamiliar: bool | None = None

    def assessed(self) -> dict[str, Any]:
        """In the form of `messages.Assessed`."""
        return {name: value for name, value in self._asdict().items() if name != "scores"}

    def ranked(self, labels: list[str], top_k: int | None) -> list[dict[str, Any]]:
        """In the form of `messages.LabelScore`, from the highest score to the lowest."""
        order = sorted(range(len(labels)), key=self.scores.__getitem__, reverse=True)
        return [{"label": labels[index], "score": self.scores[index]} for index in order[:top_k]]


def group_of(model: Any, texts: list[Text]) -> int | None:
    """Which requests gain from running together: those with the same value.

    An export reads its weights once for each length in a batch, so single texts wait for others
    of their length. An estimator packs texts of any length.
    """
    is_short = len(texts) == 1 and sum(map(len, sides_of(texts[0]))) <= _SHORT_TEXT
    return model.count_tokens(texts[0]) if is_short and isinstance(model, Predictor) else None


def answer(model: Any, texts: list[Text]) -> list[Answer]:
    # A notice would be about the whole batch, which mixes the texts of several requests.
    with collect_notices():
        if isinstance(model.task_, Generation):
            return [Answer(text) for text in model.predict(texts)]
        found = model.assess(texts)
    unknown = [None] * len(texts)
    columns = (
        model.task_.plain(found.predictions),
        map(tuple, found.scores.tolist()),
        unknown if found.confidence is None else found.confidence.tolist(),
        [None if math.isnan(value) else value for value in found.uncertainty.tolist()],
        found.unfamiliar.tolist() if getattr(model, "has_novelty", True) else unknown,
    )
    return [Answer(*row) for row in zip(*columns, strict=True)]
