"""The words of a text that counted most towards its prediction, by gradient times input.

With mean pooling, the gradient is taken at the last layer's token states. It then estimates how the
prediction changes when a token is left out of the mean, and needs no backward pass through the
backbone. Other poolings use the states of few tokens, so there the gradient is taken at the input
embeddings.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.packing import Pack
from simplextune.tasks import Assessment, LabelTask, Readout, Task, Text
from simplextune.tasks.texts import sides_of
from simplextune.training.model import Model, Row, lengths_of

KEY_WORDS = 3
# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces, so a token there counts as a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# \w leaves out combining accents and the vowel signs of Indic scripts.
_LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"
_WORD = re.compile(rf"{_LETTER}+(?:['\u2019-]{_LETTER}+)*")
_UNSPACED_WORD = re.compile(rf"[{_UNSPACED}\U0001f300-\U0001faff]+")


class Explainer:
    """Runs rows as `Model.infer` does, and collects the key words of each."""

    def __init__(self, backbone: Backbone, readout: Readout, max_length: int) -> None:
        self._backbone, self._readout, self._max_length = backbone, readout, max_length
        self.key_words: list[list[str]] = []

    def infer(self, model: Model, rows: Sequence[Row], texts: list[Text]) -> tuple[Tensor, Tensor]:
        """The embeddings and the outputs of the rows, which are the tokenised `texts`."""
        results: dict[int, tuple[Tensor, Tensor, list[str]]] = {}
        for batch in model.batches(lengths_of(rows)):
            embeddings, outputs, weights = self._attribute(model, [rows[index] for index in batch])
            words = self._best_words([texts[index] for index in batch], weights)
            results.update(zip(batch, zip(embeddings, outputs, words, strict=True), strict=True))
        in_order = [results[index] for index in range(len(rows))]
        self.key_words += [each[2] for each in in_order]
        return torch.stack([x[0] for x in in_order]), torch.stack([x[1] for x in in_order])

    def words_of_texts(self, scores: np.ndarray, owners: np.ndarray) -> list[list[str]]:
        """Where the rows were pieces of texts: the key words of each text's most decisive piece."""
        order = np.lexsort((-np.abs(scores).max(axis=1), owners))
        return [self.key_words[row] for row in order[np.diff(owners, prepend=-1) > 0]]

    @torch.enable_grad()
    def _attribute(
        self, model: Model, rows: list[Row]
    ) -> tuple[Tensor, Tensor, list[dict[int, float]]]:
        """Embeddings, outputs, and for each row the mean attribution of each token id in it."""
        pooled_by_mean = self._readout.head.pooling == "mean"
        layer = model.runner if pooled_by_mean else model.runner.model.get_input_embeddings()
        packs: list[Pack] = []
        watched: list[Tensor] = []

        def watch(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
            watched.append(output.detach().requires_grad_())
            return watched[-1].clone()  # some models add the positions in place

        with (
            model.at(None),  # locks out other threads while the hooks are registered
            model.runner.register_forward_pre_hook(lambda _, inputs: packs.append(inputs[0])),
            layer.register_forward_hook(watch),
        ):
            embeddings = model.embed(rows)
        outputs = model.outputs(embeddings)
        readout = self._readout
        scores, thresholds = (
            readout.scores(outputs.detach().cpu().numpy()),
            readout.calibration.thresholds,
        )
        direction = readout.targets.direction(scores, thresholds).astype(np.float32)
        (gradient,) = torch.autograd.grad(outputs, watched[0], model.to_device(direction))

        pack, states, gradient = packs[0], watched[0].detach().float(), gradient.float()
        if pooled_by_mean:
            sums = states.new_zeros(pack.rows, states.shape[1])
            sums.index_add_(0, pack.row_of_token, states)
            states = states - (sums / model.to_device(pack.lengths)[:, None])[pack.row_of_token]
        products = (states * gradient).sum(dim=-1)
        if not pooled_by_mean:
            products = products[0] if model.runner.family else pack.whole.unpad(products)

        # `Model.embed` packs the texts from the longest to the shortest.
        texts = [text for row in rows for text in row]
        order = np.argsort([-len(text) for text in texts], kind="stable")
        by_id: list[dict[int, list[float]]] = [defaultdict(list) for _ in rows]
        parts = np.split(products.cpu().numpy(), pack.lengths.cumsum()[:-1])
        for index, values in zip(order.tolist(), parts, strict=True):
            for token, value in zip(texts[index].ids.tolist(), values.tolist(), strict=True):
                by_id[index // len(rows[0])][token].append(value)
        means = [{token: sum(x) / len(x) for token, x in each.items()} for each in by_id]
        return embeddings.detach().cpu(), outputs.detach().cpu(), means

    def _best_words(self, texts: list[Text], weights: list[dict[int, float]]) -> list[list[str]]:
        sides = [(row, side) for row, text in enumerate(texts) for side in sides_of(text)]
        tokenised = self._backbone.token_spans([side for _, side in sides], self._max_length)
        totals: list[dict[str, float]] = [defaultdict(float) for _ in texts]
        spelled: list[dict[str, str]] = [{} for _ in texts]
        for (row, side), tokens in zip(sides, tokenised, strict=True):
            for token, word in _words_of_tokens(side, tokens):
                totals[row][word.casefold()] += weights[row].get(token, 0.0)
                spelled[row].setdefault(word.casefold(), word)
        best = (sorted(each, key=each.__getitem__, reverse=True)[:KEY_WORDS] for each in totals)
        return [
            [spelled[row][x] for x in keys if totals[row][x] > 0] for row, keys in enumerate(best)
        ]


def _words_of_tokens(text: str, tokens: list[tuple[int, int, int]]) -> Iterator[tuple[int, str]]:
    """The id of each token that is part of a word, with that word."""
    words = _WORD.finditer(text)
    word = next(words, None)
    for token, start, end in tokens:
        while word and word.end() <= start:
            word = next(words, None)
        if word and word.start() < end:
            yield token, word.group()
        elif unspaced := _UNSPACED_WORD.search(text, start, end):
            yield token, unspaced.group()


def runners_up(task: Task, assessment: Assessment) -> list[Any]:
    """Each row's likeliest label among those that were not predicted, or None if there is none."""
    if not isinstance(task, LabelTask):
        return [None] * len(assessment.scores)
    rest = np.where(task.matrix(task.targets_of(assessment.predictions)), -1, assessment.scores)
    return [task.labels[row.argmax()] if row.max() >= 0 else None for row in rest]


def explanation_table(task: Task, assessment: Assessment, index: Any) -> pd.DataFrame:
    """What `explain` returns."""
    columns = {
        "prediction": task.plain(assessment.predictions),
        "confidence": np.nan if assessment.confidence is None else assessment.confidence,
        "runner_up": runners_up(task, assessment),
        "key_words": assessment.key_words,
        "unfamiliar": assessment.unfamiliar,
    }
    return pd.DataFrame(columns, index)
