"""What classifiers and regressors share: a fit with a head, and one pass for every answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from simplextune.backbones.backbone import Backbone, Text
from simplextune.backbones.templates import check_template
from simplextune.errors import InputError, SavedModelError, notify
from simplextune.estimators.base import Estimator, report_cut
from simplextune.estimators.targets import Labels, Scale
from simplextune.estimators.tokenizing import Reader
from simplextune.simplex import Fixed
from simplextune.tasks import inputs
from simplextune.tasks.manifest import Manifest, Readout, Validation
from simplextune.tasks.texts import text_hash
from simplextune.training.dataset import Dataset
from simplextune.training.familiarity import distance
from simplextune.training.fit import Fit, baseline_head
from simplextune.training.heads import HeadSettings
from simplextune.training.label_names import Names
from simplextune.training.loop import memory_advice
from simplextune.training.model import Model
from simplextune.training.progress import progress_bar

TEXTS_PER_CHUNK = 4096


@dataclass
class Assessment:
    """Everything that one pass over some texts tells. Each array has a row for each text."""

    predictions: Any  # in the form of y
    scores: np.ndarray  # probabilities (rows, labels), or numbers (rows, 1) in the units of y
    confidence: np.ndarray | None  # the probability that the prediction is right; None for numbers
    uncertainty: np.ndarray
    unfamiliar: np.ndarray  # farther from the training texts than 95% of those are
    cut: int  # the number of texts that were longer than the maximum length


@dataclass
class HeldOut:
    """The out-of-sample scores of some rows of X, or of the validation rows if those were given."""

    rows: np.ndarray
    scores: np.ndarray
    predictions: Any
    confidence: np.ndarray | None = None


class ReadoutEstimator(Estimator):
    """An estimator with a head."""

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        validation: tuple[Any, Any] | None = None,
        unlabeled: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train on texts, or on pairs of texts.

        Parameters
        ----------
        X, y
            The texts, and a target for each.
        validation : (X, y), optional
            Rows to score on. Without them, rows of X are held out.
        unlabeled : texts, optional
            More texts of the same kind. A sample of them shows a cosine head where their centre is.
        sample_weight : numbers, optional
            Each row's weight in the loss. A row of weight zero is left out.
        """
        recipe = self.resolve_recipe()
        texts = inputs.as_texts(X, empty=False)
        if not texts:
            raise InputError("X has no rows, so there is nothing to learn from.")
        pairs = not isinstance(texts[0], str)
        y = y if isinstance(y, np.ndarray | pd.DataFrame) else inputs.as_list(y, "y")
        inputs.check_lengths(texts, y, "y")
        weights = inputs.as_weights(sample_weight, texts)
        used = np.flatnonzero(weights)
        targets = self._read_targets(y, weights > 0)
        texts, codes = [texts[row] for row in used], targets.encode(y, "y")[0][used]
        weights = self._row_weights(targets, codes, weights[used])
        recipe.validation_metric = targets.task.resolve_metric(recipe.validation_metric)
        held_texts, held_codes = _validation_rows(validation, pairs, targets)
        others = [] if unlabeled is None else unlabeled
        others = inputs.as_texts(others, "unlabeled", empty=True, pairs=pairs)
        template = getattr(self, "template", None)
        if template is not None:
            check_template(template, pairs)
        phrases = self._phrases(targets)

        backbone, recipe = self._prepare(recipe, "encode" if template is None else "fill")
        recipe.pooling = "mask" if template else backbone.resolve_pooling(recipe.pooling)
        cosine = recipe.head == "cosine" and template is None
        compare = cosine and pairs and backbone.conventions.pooling is not None
        can_align = compare or (cosine and pairs and _separates_pairs(backbone))
        head = HeadSettings(
            outputs=targets.task.n_outputs,
            n_vertices=recipe.head_vertices,
            pooling=recipe.pooling,
            cosine=cosine,
            compare=compare,
            align=can_align and recipe.align_pairs,
            hidden=recipe.head == "mlp" and template is None,
        )
        read = Reader(backbone, recipe.max_length or 0, head.compare, template)
        data = Dataset(read(texts), codes, weights / weights.mean())
        held = None
        if held_texts:
            held = Dataset(read(held_texts), held_codes, np.ones(len(held_texts)))
        report_cut(read.cut, (len(texts) + len(held_texts)) * (1 + head.compare), read.max_length)
        _suggest_multilingual(backbone, texts)

        if others and not cosine:
            notify("Only a cosine head has use for unlabelled texts, so they are left out.")
        named = template is not None or (cosine and not pairs and recipe.name_weight > 0)
        if phrases and not named and getattr(self, "label_descriptions", None):
            notify(
                "label_descriptions is not used. It takes a template, or single texts and a "
                "cosine head with a name_weight."
            )
        names = Names.of(backbone, phrases if named else None, head, recipe.related_words)
        fit = Fit(backbone, recipe, targets.task, head, names, self.random_state, self.verbose)
        with memory_advice():
            fitted = fit.run(data, held, read(fit.sample_of(others, len(data))))
        if fitted.score is None:
            notify("No row could be held out, so the model has no score. Label more rows.")
        manifest = Manifest(
            type=self.type,  # type: ignore[arg-type]
            backbone=backbone.checkpoint,
            conventions=backbone.conventions,
            recipe=recipe,
            pairs=pairs,
            readout=Readout(
                head=head,
                targets=targets,
                calibration=fitted.calibration,
                baseline_calibration=fitted.baseline_calibration,
                usual_distances=fitted.usual_distances,
                template=template,
            ),
            arguments=self._arguments(),
            rows=len(texts),
            validation=Validation(
                metric=fit.metric,
                score=fitted.score,
                rows=len(fitted.held_out),
                baseline_score=fitted.baseline_score,
            ),
            history=fitted.history,  # type: ignore[arg-type]
            text_hashes=sorted(set(map(text_hash, texts))),
        )
        self._adopt(manifest, fitted.tensors, backbone)
        scores = targets.task.activate(fitted.calibration(fitted.held_out_outputs)).numpy()
        rows = fitted.held_out if held else used[fitted.held_out]
        confidence = self._doubt(scores, np.ones(len(scores)))[0]
        self.held_out_ = HeldOut(rows, self._in_units(scores), self._decide(scores), confidence)
        return self

    def predict(self, X: Any, *, point: Any = "centroid") -> Any:
        """A prediction for each text, in the form of y.

        `point` is "centroid", "ensemble" (the mean of the vertices' answers) or n weights.
        """
        return self.assess(X, point=point).predictions

    def predict_uncertainty(self, X: Any) -> np.ndarray:
        """One number a text. Higher means more likely wrong."""
        return self.assess(X).uncertainty

    def assess(self, X: Any, *, point: Any = "centroid", baseline: bool = False) -> Assessment:
        """Predictions, scores and uncertainty from one pass. `baseline` leaves the adapters out."""
        readout, read = self._readout, self.row_tokenizer()
        task, points = readout.targets.task, self._points(point)
        calibration = readout.baseline_calibration if baseline else readout.calibration
        texts = inputs.as_texts(X, empty=True, pairs=self.manifest_.pairs)
        scores, distances = np.zeros((len(texts), task.n_outputs)), np.zeros(len(texts))
        for chunk, embeddings, outputs in self._passes(texts, read, points, baseline):
            scores[chunk] += task.activate(calibration(outputs)).numpy() / len(points)
            distances[chunk] += distance(embeddings, self._tensors["landmarks"]) / len(points)
        report_cut(read.cut, len(texts) * (1 + read.compare), read.max_length)
        index = X.index if isinstance(X, pd.Series | pd.DataFrame) else None
        predictions = readout.targets.decode(task.decide(scores, calibration.thresholds), index)
        typical, far = readout.usual_distances
        confidence, uncertainty = self._doubt(scores, distances / typical)
        return Assessment(
            predictions, self._in_units(scores), confidence, uncertainty, distances > far, read.cut
        )

    def embed(self, X: Any) -> np.ndarray:
        """The adapted backbone's embeddings, (rows, features)."""
        texts = inputs.as_texts(X, empty=True, pairs=self.manifest_.pairs)
        head = self.centroid_model().head
        width = len(head.centre) * (1 + head.settings.compare)
        embedded = np.zeros((len(texts), width), np.float32)
        for chunk, embeddings, _ in self._passes(texts, self.row_tokenizer(), [None], False):
            embedded[chunk] = embeddings.flatten(1).numpy()
        return embedded

    def _passes(
        self, texts: list[Text], read: Reader, points: list[Tensor | None], baseline: bool
    ) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Embeddings and outputs for each chunk and point. A chunk bounds the memory."""
        model = (
            self._baseline
            if baseline
            else self.centroid_model()
            if points[0] is None
            else self.simplex_model()
        )
        verbose = self.verbose if len(texts) > TEXTS_PER_CHUNK else False
        with progress_bar("Predicting", len(texts), verbose) as advance, memory_advice():
            for start in range(0, len(texts), TEXTS_PER_CHUNK):
                chunk = slice(start, start + TEXTS_PER_CHUNK)
                rows = read(texts[chunk])
                for weights in points:
                    point = None if weights is None else Fixed(weights)
                    embeddings, outputs = model.infer(rows, lambda _, point=point: point)  # type: ignore[misc]
                    yield chunk, model.head.pooled(embeddings), outputs
                advance(len(rows))

    @property
    def task_(self) -> Labels | Scale:
        """The targets that the model was trained on."""
        return self._readout.targets

    @property
    def _readout(self) -> Readout:
        assert self.manifest_.readout is not None
        return self.manifest_.readout

    def row_tokenizer(self) -> Reader:
        readout, length = self._readout, self.manifest_.recipe.max_length or 0
        return Reader(self.backbone_, length, readout.head.compare, readout.template)

    @cached_property
    def _baseline(self) -> Model:
        state = {
            name.replace("baseline.", "head."): tensor
            for name, tensor in self._tensors.items()
            if name.startswith("baseline.")
        }
        return Model.restore(self.backbone_, [], 1, baseline_head(self._readout.head), state)

    def _check(self) -> None:
        width, landmarks = len(self.centroid_model().head.centre), self._tensors.get("landmarks")
        if landmarks is None or landmarks.shape[1:] != (width,) or not len(landmarks):
            raise SavedModelError("landmarks is missing or misshapen")
        self._baseline  # noqa: B018

    def _decide(self, scores: np.ndarray) -> Any:
        readout = self._readout
        predicted = readout.targets.task.decide(scores, readout.calibration.thresholds)
        return readout.targets.decode(predicted)

    # What differs between classes and numbers

    def _read_targets(self, y: Any, used: np.ndarray) -> Labels | Scale:
        raise NotImplementedError

    def _doubt(self, scores: np.ndarray, strangeness: np.ndarray) -> tuple[Any, np.ndarray]:
        """Confidence and uncertainty. A typical training text has a strangeness of one."""
        raise NotImplementedError

    def _row_weights(self, targets: Any, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights

    def _phrases(self, targets: Any) -> list[str] | None:
        """Each label in plain words, where the labels have a meaning."""
        return None

    def _in_units(self, scores: np.ndarray) -> np.ndarray:
        return scores


def _validation_rows(
    validation: Any, pairs: bool, targets: Labels | Scale
) -> tuple[list[Text], np.ndarray]:
    if validation is None:
        return [], np.zeros(0)
    texts, y = inputs.as_validation(validation, pairs)
    codes, unknown = targets.encode(y, "the validation y")
    inputs.check_lengths(texts, codes, "the validation y")
    if unknown:
        raise InputError(
            f"The validation rows have the label {unknown[0]!r}, and no training row does. "
            "Correct it, or move some of those rows to training."
        )
    return texts, codes


def _separates_pairs(backbone: Backbone) -> bool:
    """Whether a separator token lies between the two texts of a pair that is read as one."""
    return backbone.tokenizer.sep_token_id in backbone.tokenize([("a", "b")], 16)[0][0].ids[1:-2]


def _suggest_multilingual(backbone: Backbone, texts: list[Text]) -> None:
    if backbone.seems_foreign(texts):
        notify(
            f"These texts do not look like the English that {backbone.checkpoint.id} was made for. "
            'Try the backbone "multilingual".'
        )
