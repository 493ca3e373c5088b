"""From a head's outputs to predictions, confidence, uncertainty and novelty."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator, with_config

from simplextune.backbone_spec import Pooling
from simplextune.schema import Count, Positive, Saved
from simplextune.tasks.calibration import Calibration, TeacherWeights
from simplextune.tasks.classes import Classes
from simplextune.tasks.label_sets import LabelSets
from simplextune.tasks.labels import LabelTask, Teacher
from simplextune.tasks.numbers import Numbers


@with_config(Saved.model_config)
@dataclass(kw_only=True)
class HeadSettings:
    """The shape of a head.

    Parameters
    ----------
    outputs, n_vertices, pooling
        The number of outputs and of vertices, and how token states become one embedding.
    cosine
        Embeddings are centred, and scaled to length one.
    compare
        The two texts of a pair are embedded separately, as a sentence encoder expects.
    align
        A pair has two more features: BERTScore's precision and recall between its texts.
    hidden
        A tanh layer as wide as the features comes before the output layer.
    """

    outputs: Count
    n_vertices: Count
    pooling: Pooling
    cosine: bool = False
    compare: bool = False
    align: bool = False
    hidden: bool = False

    @property
    def has_pair_features(self) -> bool:
        """Whether the features describe how two texts relate, and not what a text is about."""
        return self.compare or self.align

    def as_baseline(self) -> Self:
        """The settings of one linear map on the same embeddings."""
        return replace(self, n_vertices=1, cosine=True, hidden=False)


@dataclass
class Assessment:
    """The results of one pass over some texts. Each array has a row for each text.

    Attributes
    ----------
    predictions
        In the form of y.
    scores
        Probabilities of shape (rows, labels), or numbers of shape (rows, 1) in the units of y.
    confidence
        The probability that the prediction is right, or None for numbers.
    uncertainty
        Higher where the prediction is more likely wrong.
    novelty
        The distance to the nearest class mean, divided by its median over the fit's unlabelled
        texts or, if it had too few, over the training texts.
    unfamiliar
        Whether that distance is larger than it is for 95% of the fit's unlabelled texts or, if it
        had too few, of the training texts.
    cut
        The number of texts that were not read to their end.
    key_words
        The words that counted most, if they were asked for.
    embeddings
        The embeddings that the head read, if they were asked for.
    """

    predictions: Any
    scores: np.ndarray
    confidence: np.ndarray | None
    uncertainty: np.ndarray
    novelty: np.ndarray
    unfamiliar: np.ndarray
    cut: int = 0
    key_words: list[list[str]] | None = None
    embeddings: np.ndarray | None = None


class Readout(Saved):
    """All that a classifier or a regressor needs to turn its head's outputs into predictions."""

    head: HeadSettings
    targets: Annotated[Classes | LabelSets | Numbers, Field(discriminator="form")]
    calibration: Calibration
    baseline_calibration: Calibration
    # The median and the 95th percentile of the distance to the nearest class mean, over the fit's
    # unlabelled rows or, if it had too few, over the training rows.
    usual_distances: tuple[Positive, float]
    template: str | None = None
    # The part of `calibration.scale` that applies in full at the centroid, and not at a vertex.
    # Only models of formats 1 and 2 have one.
    centroid_logit_scale: Positive = 1.0
    # None unless some labelled rows had a teacher's answer.
    teacher: TeacherWeights | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        outputs, calibrations = self.head.outputs, (self.calibration, self.baseline_calibration)
        counts = {len(each.thresholds or ()) for each in calibrations}
        if self.targets.n_outputs != outputs or counts != {self.targets.n_thresholds}:
            raise ValueError("its labels, its thresholds and its head differ in number")
        by_label = [each.offsets for each in calibrations if each.offsets is not None]
        by_label += [self.teacher.bias, self.teacher.trust] if self.teacher else []
        if any(len(each) != outputs for each in by_label):
            raise ValueError("its labels and its calibration differ in number")
        if (self.template is None) == (self.head.pooling == "mask"):
            raise ValueError("its template and its pooling do not go together")
        return self

    def scores(
        self, outputs: np.ndarray, point: np.ndarray | None = None, baseline: bool = False
    ) -> np.ndarray:
        """The calibrated scores of a head's outputs at a point. None is the centroid."""
        calibration = self.baseline_calibration if baseline else self.calibration
        if point is not None and len(point) > 1 and not baseline:
            # Apply `centroid_logit_scale` in full at the centroid, and not at all at a vertex. In
            # between, interpolate by the sum of the squared weights, to which the variance of a
            # weighted mean of independent errors is proportional.
            centrality = (1 - np.square(point).sum()) / (1 - 1 / len(point))
            factor = (1 + (self.centroid_logit_scale - 1) * centrality) / self.centroid_logit_scale
            calibration = calibration.model_copy(update={"scale": calibration.scale * factor})
        return self.targets.activate(calibration(outputs))

    def assess(
        self,
        scores: np.ndarray,
        distances: np.ndarray,
        index: Any = None,
        baseline: bool = False,
        teacher: Teacher | None = None,
    ) -> Assessment:
        """Assess rows from their `scores` and their `novelty.distances`.

        `index` becomes the index of predictions that are a DataFrame.
        """
        task, (median, far) = self.targets, self.usual_distances

        def judge(scores: np.ndarray, distances: np.ndarray, calibration: Calibration) -> list[Any]:
            return [
                task.decide(scores, calibration.thresholds),
                scores.copy(),
                task.confidence(scores, calibration),
                task.uncertainty(scores, distances / median, calibration, far / median),
            ]

        found = judge(
            scores, distances, self.baseline_calibration if baseline else self.calibration
        )
        if teacher is not None and isinstance(task, LabelTask):
            rows = teacher.answered
            joint = task.with_teacher(scores[rows], teacher.targets[rows], self.teacher)
            for whole, part in zip(
                found, judge(joint, distances[rows], Calibration()), strict=True
            ):
                whole[rows] = part
        targets, scores, confidence, uncertainty = found
        return Assessment(
            predictions=task.decode(targets, index),
            scores=task.in_units(scores),
            confidence=confidence,
            uncertainty=uncertainty,
            novelty=distances / median,
            unfamiliar=distances > far,
        )
