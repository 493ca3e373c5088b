"""A backbone, frozen or adapted, with its embeddings of a file and the heads fitted to them."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Generator, nn

from simplextune.app.project.ranking import LiveHead, features_of, marks_of
from simplextune.app.project.rows import Rows
from simplextune.app.project.snapshot import Snapshot
from simplextune.backbones.backbone import Backbone
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.estimators.base import DEFAULT_MAX_LENGTH
from simplextune.estimators.explaining import Explainer
from simplextune.estimators.phrases import (
    Phrase,
    catch_all_of,
    phrase_weights,
    phrases_of,
    without_copies,
)
from simplextune.estimators.tokenizing import RowTokenizer
from simplextune.methods.evidence import DESCRIBED, LABELLED, UNLABELLED, Evidence
from simplextune.methods.head import fit_head
from simplextune.methods.stacking import FOLDS
from simplextune.methods.teaching import fit_teacher
from simplextune.simplex import centroid
from simplextune.tasks import Classes, HeadSettings, LabelSets, LabelTask, Readout, Teacher
from simplextune.tasks.pieces import mean_of_pieces
from simplextune.training.heads import Head
from simplextune.training.model import Model, frozen_model
from simplextune.training.recipe import Recipe
from simplextune.training.splits import NO_FOLD, assign_folds

# A head is fitted to at most this many rows of each kind.
UNLABELLED_ROWS = 1000
LABELLED_ROWS = 2000
FEWEST_ROWS = 3


def open_backbone(name: str) -> Backbone:
    return load_backbone(locate(name), None, None, "encode")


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
        self._recipe.max_length = min(length, backbone.length_limit or length)
        self._tokenize = RowTokenizer.of(backbone, self._recipe, self._settings, None)
        self._model = model or frozen_model(backbone, self._settings)
        self._lock = threading.RLock()
        self._phrases: dict[str, np.ndarray] = {}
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
        reading = (self._recipe.max_length, self._recipe.read_length, self._recipe.clean_texts)
        parts = (self.backbone.checkpoint, self.backbone.conventions, reading)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]

    def embed_rows(self, indices: Sequence[int]) -> np.ndarray:
        """Embed some of the file's texts, on a separate model so that requests are not blocked."""
        return self._embed(self._batch_model, [self.rows.texts[index] for index in indices])

    def embed(self, text: str) -> np.ndarray:
        with self._lock:
            return self._embed(self._model, [text])[0]

    def fit_head(self, snapshot: Snapshot, labels: Mapping[int, list[str]]) -> LiveHead | None:
        """The few-shot method's head, on these embeddings. None if there is too little data."""
        labelled = [index for index in labels if self.ready[index]][-LABELLED_ROWS:]
        is_open = self.ready & self.rows.is_answer
        is_open[labelled] = False
        taught = sorted(np.flatnonzero(is_open).tolist(), key=lambda x: x not in snapshot.teacher)
        texts = labelled + taught[:UNLABELLED_ROWS]
        if len(snapshot.categories) < 2 or len(texts) < FEWEST_ROWS:
            return None
        task, phrases, catch_all = _task_of(snapshot, [labels[index] for index in labelled])
        phrases = without_copies(phrases, (self.rows.texts[index] for index in labelled))
        sources = np.repeat(
            [LABELLED, UNLABELLED, DESCRIBED],
            [len(labelled), len(texts) - len(labelled), len(phrases)],
        )
        known = np.zeros((len(sources), task.n_outputs))
        known[sources == LABELLED] = marks_of(task, [labels[index] for index in labelled])
        known[sources == DESCRIBED, [each.code for each in phrases]] = 1
        answers = marks_of(task, [snapshot.teacher.get(index, []) for index in texts])
        if (known.any(axis=0) | answers.any(axis=0)).sum() < 2:
            return None
        targets, folds = task.from_matrix(known), np.full(len(sources), NO_FOLD)
        if labelled:
            strata, random = task.strata(targets[: len(labelled)]), np.random.default_rng(0)
            folds[: len(labelled)] = assign_folds(strata, np.arange(len(strata)), FOLDS, random)
        answered = np.array([index in snapshot.teacher for index in texts])
        weights = (sources == LABELLED).astype(float)
        weights[sources == DESCRIBED] = phrase_weights(phrases, self._recipe, catch_all)
        evidence = Evidence(
            task=task,
            sources=sources,
            targets=targets,
            weights=weights,
            folds=folds,
            owners=np.arange(len(sources)),
            teacher=Teacher(task.from_matrix(answers), answered) if answered.any() else None,
            catch_all=catch_all,
        )
        centre = self.vectors[texts].mean(axis=0, dtype=np.float32)
        features = features_of(np.vstack([self.vectors[texts], *self._embedded(phrases)]), centre)
        found = fit_head(evidence, self._recipe, [features], features)
        trust = fit_teacher(evidence, found)
        head = (task, found.head.weight, found.head.bias, centre, found.calibration)
        return LiveHead(*head, self.vectors, snapshot.teacher, trust)

    def key_words(self, head: LiveHead, text: str) -> list[str]:
        """The words of a text that counted most towards the head's guess."""
        settings = self._settings_for(head.task)
        readout = Readout(
            head=settings,
            targets=head.task,  # type: ignore[arg-type]
            calibration=head.calibration,
            baseline_calibration=head.calibration,
            usual_distances=(1, 1),
        )
        layer = Head(self.backbone, settings, Generator())
        layer.weight = nn.Parameter(torch.from_numpy(head.weight).float()[None], False)
        layer.bias = nn.Parameter(torch.from_numpy(head.bias).float()[None], False)
        layer.centre = torch.from_numpy(head.centre)
        explainer = Explainer(self.backbone, readout, self._tokenize.max_length)
        with self._lock:
            self._model.head = layer.to(self._model.device)
            read = self._tokenize.read([text]).first_pieces()
            explainer.infer(self._model, read.rows, read.strings)
        return explainer.key_words[0]

    @cached_property
    def _batch_model(self) -> Model:
        # Mixed precision is faster, but over a large file it leaves hundreds of megabytes behind.
        return frozen_model(self.backbone, self._settings)

    def _settings_for(self, task: LabelTask) -> HeadSettings:
        return replace(self._settings, outputs=task.n_outputs)

    def _embed(self, model: Model, texts: Sequence[str]) -> np.ndarray:
        read = self._tokenize.read(texts)
        return mean_of_pieces(model.infer(read.rows)[0][:, 0].numpy(), read.owners)

    def _embedded(self, phrases: list[Phrase]) -> list[np.ndarray]:
        if new := [each.text for each in phrases if each.text not in self._phrases]:
            with self._lock:
                self._phrases.update(zip(new, self._embed(self._model, new), strict=True))
        return [self._phrases[each.text] for each in phrases]


def _task_of(
    snapshot: Snapshot, labels: list[list[str]]
) -> tuple[LabelTask, list[Phrase], int | None]:
    """The task over the categories' ids, with their phrases and the code of the catch-all."""
    categories = list(snapshot.categories.values())

    def task_with(names: list[Any]) -> LabelTask:
        if snapshot.state.multilabel:
            return LabelSets(labels=names, never_empty=LabelSets.seldom_empty(labels))
        others = (name for name, each in zip(names, categories, strict=True) if each.is_other)
        return Classes(labels=names, other=next(others, None))

    named = task_with([each.name for each in categories])
    descriptions = {each.name: each.description for each in categories if each.description}
    phrases = phrases_of(named, descriptions, {each.name: each.examples for each in categories})
    return task_with(list(snapshot.categories)), phrases, catch_all_of(named)
