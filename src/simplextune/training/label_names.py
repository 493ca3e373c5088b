"""The labels' names as extra training signal: their tokens, and related words."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.templates import label_word_vectors
from simplextune.tasks import Classes, HeadSettings, HeadTask
from simplextune.training.dataset import Dataset
from simplextune.training.model import Model, Row

LONGEST_NAME = 32
# For each related word, this many candidates are found in the input embeddings, which is cheap.
# The whole backbone then ranks them.
CANDIDATES_PER_WORD = 3
# A word's score is its cosine to the label, minus this times its cosine to the other labels.
OTHER_LABELS_PENALTY = 0.5


@dataclass
class LabelNames:
    """The labels' names or descriptions, tokenised, with words that may be related to them.

    Attributes
    ----------
    rows
        Each label's name, tokenised. The off-topic class has none.
    candidates
        For each label, words of the vocabulary that may be related to it.
    words
        With a template, the masked language model's output vector for each label. `rows` and
        `candidates` are then empty.
    """

    rows: list[Row] = field(default_factory=list)
    candidates: list[list[Row]] = field(default_factory=list)
    words: Tensor | None = None

    @classmethod
    def of(
        cls, backbone: Backbone, phrases: list[str] | None, head: HeadSettings, related: int
    ) -> Self:
        """Build from one phrase per label. `related` is the number of related words to use."""
        if not phrases:
            return cls()
        if head.pooling == "mask":
            return cls(words=label_word_vectors(backbone, phrases))

        def rows_of(texts: list[str]) -> list[Row]:
            return [(text,) for text in backbone.tokenize(texts, LONGEST_NAME)[0]]

        near = nearest_words(backbone, phrases, CANDIDATES_PER_WORD * related) if related else []
        return cls(rows_of(phrases), [rows_of(words) for words in near])

    def dataset(self, task: HeadTask) -> Dataset:
        """The names as rows to train on, each with its own label."""
        codes = np.flatnonzero(np.arange(task.n_outputs) != task.other_code)
        is_classes = isinstance(task, Classes)
        targets = codes if is_classes else np.eye(len(codes), dtype=np.int64)
        return Dataset(self.rows, targets, np.ones(len(codes)))

    def embed(self, model: Model) -> Tensor:
        """Each label's embedding, (labels, width): the mean of its name's and related words'.

        Averaging over related words removes what is specific to one word.
        """
        names = _embedded(model, self.rows)
        embeddings = names.clone()
        for label, rows in enumerate(self.candidates):
            words = torch.cat([names[[label]], _embedded(model, rows)])
            cosines = words @ names.T
            others = cosines.index_fill(1, torch.tensor(label), -1).amax(dim=1)
            count = 1 + len(rows) // CANDIDATES_PER_WORD
            embeddings[label] = words[
                (cosines[:, label] - OTHER_LABELS_PENALTY * others).topk(count)[1]
            ].mean(0)
        return embeddings


def _embedded(model: Model, rows: list[Row]) -> Tensor:
    return functional.normalize(model.infer(rows)[0][:, 0], dim=-1)


@torch.no_grad()
def nearest_words(backbone: Backbone, phrases: list[str], count: int) -> list[list[str]]:
    """For each phrase, up to `count` whole words whose input embeddings lie nearest to its own."""
    table = backbone.model.get_input_embeddings().weight[: len(backbone.tokenizer)].float()
    centre = table.mean(dim=0)
    tokens = backbone.tokenize([f" {each}" for each in phrases], LONGEST_NAME, False)[0]
    means = torch.stack([table[each.ids.tolist()].mean(dim=0) for each in tokens])
    queries = functional.normalize(means - centre, dim=-1)
    queries -= OTHER_LABELS_PENALTY * queries.mean(dim=0)
    # The cosine of the centred embeddings, without a centred copy of the table.
    lengths = (table.norm(dim=1) ** 2 - 2 * table @ centre + centre @ centre).clamp_min(1e-9).sqrt()
    cosines = (queries @ table.T - (queries @ centre)[:, None]) / lengths
    # Many neighbours are unused tokens or pieces of words, so look well beyond `count`.
    nearest = cosines.topk(min(10 * count, len(table)))[1].tolist()
    return [_whole_words(backbone, ids)[:count] for ids in nearest]


def _whole_words(backbone: Backbone, ids: list[int]) -> list[str]:
    """The words of those `ids` that are whole-word tokens, and not subwords or punctuation."""
    spelt = (backbone.tokenizer.decode([token]).strip() for token in ids)
    words = {
        token: word
        for token, word in zip(ids, spelt, strict=True)
        if word.isalpha() and (len(word) > 2 or not word.isascii())
    }
    again = backbone.tokenize([f" {word}" for word in words.values()], LONGEST_NAME, False)[0]
    return [
        word
        for (token, word), each in zip(words.items(), again, strict=True)
        if each.ids[0] == token
    ]
