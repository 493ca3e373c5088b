"""A backbone, frozen or adapted, with its embeddings of a file and the heads fitted to them."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Generator, Tensor, nn

from simplextune.app.project.head import LiveHead, features_of
from simplextune.app.project.rows import Rows
from simplextune.app.project.snapshot import Snapshot
from simplextune.backbones.backbone import Backbone
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.estimators.arguments import DEFAULT_MAX_LENGTH
from simplextune.estimators.explaining import Explainer
from simplextune.estimators.phrases import phrases_of
from simplextune.estimators.preparing import balanced_weights
from simplextune.estimators.tokenizing import RowTokenizer
from simplextune.simplex import centroid
from simplextune.tasks import Classes, HeadSettings, LabelSets, LabelTask, Readout
from simplextune.tasks.calibration import Calibration
from simplextune.training.fit import frozen_model
from simplextune.training.head_init import init_head
from simplextune.training.heads import Head
from simplextune.training.label_names import LabelNames
from simplextune.training.model import Model
from simplextune.training.recipe import Recipe

# A head is fitted to at most this many rows of each kind.
UNLABELLED_ROWS = 1000
LABELLED_ROWS = 5000
FEWEST_ROWS = 3
_ROWS_PER_CHUNK = 8192


def open_backbone(name: str | None) -> Backbone:
    return load_backbone(locate(name or Recipe.auto().backbone), None, None, "encode")


class Encoder:
    """Embeds texts, and holds the embeddings of `rows`.

    Attributes
    ----------
    vectors : float16 array of shape (texts, width)
    ready : bool array
        Which texts have been embedded.
    """

    def __init__(self, backbone: Backbone, rows: Rows, model: Model | None = None) -> None:
        """`model` is a model with adapters, of which the encoder may replace the head."""
        self.backbone, self.rows = backbone, rows
        self._recipe = Recipe.auto()
        self._settings = HeadSettings(
            outputs=1, n_vertices=1, pooling=backbone.resolve_pooling(None), cosine=True
        )
        length = backbone.conventions.max_length or DEFAULT_MAX_LENGTH
        self._tokenize = RowTokenizer(backbone, min(length, backbone.length_limit or length))
        self._model = model or frozen_model(backbone, self._settings)
        self._lock = threading.RLock()
        self._names: dict[str, Tensor] = {}
        self.vectors = np.zeros((len(rows), len(self._model.head.centre)), np.float16)
        self.ready = np.zeros(len(rows), bool)

    @classmethod
    def adapted(cls, estimator: Any, rows: Rows, vectors: np.ndarray) -> Self:
        """The encoder of a fitted classifier, given its embedding of each text."""
        model = estimator.build_model().merge(centroid(estimator.recipe_.adapter_vertices))
        encoder = cls(estimator.backbone_, rows, model)
        encoder.vectors, encoder.ready = vectors, np.ones(len(rows), bool)
        return encoder

    @property
    def name(self) -> str:
        """A cache key, equal for two frozen encoders that give the same embeddings."""
        parts = (self.backbone.checkpoint, self.backbone.conventions, self._tokenize.max_length)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]

    def embed_rows(self, indices: Sequence[int]) -> np.ndarray:
        """Embed some of the file's texts, on a separate model so that requests are not blocked."""
        rows = self._tokenize([self.rows.texts[index] for index in indices])
        return self._batch_model.infer(rows)[0][:, 0].numpy()

    def embed(self, text: str) -> np.ndarray:
        with self._lock:
            return self._model.infer(self._tokenize([text]))[0][0, 0].numpy()

    def fit_head(self, snapshot: Snapshot, labels: Mapping[int, list[str]]) -> LiveHead | None:
        """Fit a head to these labels and the category names. None if there is too little data."""
        labelled = [index for index in labels if self.ready[index]][-LABELLED_ROWS:]
        given = [labels[index] for index in labelled]
        unlabelled = self.ready.copy()
        unlabelled[labelled] = False
        pool = np.flatnonzero(unlabelled)[:UNLABELLED_ROWS]
        if len(snapshot.categories) < 2 or len(pool) + len(labelled) < FEWEST_ROWS:
            return None
        names = self._name_embeddings(snapshot)
        if names is None and len({id for ids in given for id in ids}) < 2:
            return None

        ids, task = list(snapshot.categories), None
        if snapshot.state.multilabel and len(given) > 1 and any(given):
            task = LabelSets(labels=[*ids], never_empty=all(given))
            targets = np.array([[id in row for id in ids] for row in given], np.int64)
        else:
            # With several labels a row but hardly any rows, the nearest name is the best guess.
            labelled = [] if snapshot.state.multilabel else labelled
            other = next((id for id, x in snapshot.categories.items() if x.is_other), None)
            task = Classes(labels=[*ids], other=other)  # type: ignore[assignment]
            codes = {id: code for code, id in enumerate(ids)}
            targets = np.array([codes[labels[index][0]] for index in labelled], np.int64)
        return self._fit(task, labelled, targets, pool, names)  # type: ignore[arg-type]

    def scores(self, head: LiveHead, indices: Sequence[int] | np.ndarray) -> np.ndarray:
        """A head's scores for some embedded texts, (texts, categories), in bounded memory."""
        starts = range(0, len(indices), _ROWS_PER_CHUNK)
        chunks = (self.vectors[indices[x : x + _ROWS_PER_CHUNK]] for x in starts)
        parts = [head.scores(features_of(chunk, head.centre)) for chunk in chunks]
        return np.concatenate([np.zeros((0, head.task.n_outputs), np.float32), *parts])

    def key_words(self, head: LiveHead, text: str) -> list[str]:
        """The words of a text that counted most towards the head's guess."""
        settings = self._settings_for(head.task)
        thresholds = None if isinstance(head.task, Classes) else [0.5] * settings.outputs
        calibration = Calibration(thresholds=thresholds)
        readout = Readout(
            head=settings,
            targets=head.task,  # type: ignore[arg-type]
            calibration=calibration,
            baseline_calibration=calibration,
            usual_distances=(1, 1),
        )
        layer = Head(self.backbone, settings, Generator())
        layer.weight = nn.Parameter(torch.from_numpy(head.weight)[None], False)
        layer.bias = nn.Parameter(torch.from_numpy(head.bias)[None], False)
        layer.centre = torch.from_numpy(head.centre)
        explainer = Explainer(self.backbone, readout, self._tokenize.max_length)
        with self._lock:
            self._model.head = layer.to(self._model.device)
            explainer.infer(self._model, self._tokenize([text]), [text])
        return explainer.key_words[0]

    @cached_property
    def _batch_model(self) -> Model:
        # Mixed precision is faster, but over a large file it leaves hundreds of megabytes behind.
        return frozen_model(self.backbone, self._settings)

    def _settings_for(self, task: LabelTask) -> HeadSettings:
        return replace(self._settings, outputs=task.n_outputs)

    def _fit(
        self,
        task: LabelTask,
        labelled: list[int],
        targets: np.ndarray,
        pool: np.ndarray,
        names: Tensor | None,
    ) -> LiveHead:
        weights = np.ones(len(targets))
        if isinstance(task, Classes):  # Picked rows say little about how common a class is.
            weights = balanced_weights(task, targets, weights)
        settings = self._settings_for(task)
        rows, rest = (torch.from_numpy(self.vectors[x]).float()[:, None] for x in (labelled, pool))
        weight, bias, centre = init_head(
            task, self._recipe, settings, rows, targets, weights, unlabelled=rest, names=names
        )
        return LiveHead(task, weight[0].numpy(), bias[0].numpy(), centre.numpy())

    def _name_embeddings(self, snapshot: Snapshot) -> Tensor | None:
        named = [each for each in snapshot.categories.values() if not each.is_other]
        descriptions = {each.name: each.description for each in named if each.description}
        phrases = phrases_of([each.name for each in named], descriptions, needed=False)
        if phrases is None:
            return None
        if new := [phrase for phrase in phrases if phrase not in self._names]:
            with self._lock:
                names = LabelNames.of(self.backbone, new, self._settings, related=0)
                self._names.update(zip(new, names.embed(self._model), strict=True))
        return torch.stack([self._names[phrase] for phrase in phrases])
