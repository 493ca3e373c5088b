"""The steps of a fit: embed, initialise the head, train, calibrate, and self-train.

`fit` is the outline. `Trainer.train` initialises the head and trains, on the rows that a
validation strategy gives it. `frozen_model(...).infer` and `head_init.init_head` also work alone.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Generator, Tensor

from simplextune.backbones.backbone import Backbone
from simplextune.tasks import HeadSettings, LabelSets, Readout, novelty
from simplextune.tasks.calibration import SCALE_PRIOR, Calibration
from simplextune.tasks.manifest import ValidationScores
from simplextune.training.baseline import baseline_head, fit_baseline
from simplextune.training.dataset import Dataset, duplicate_groups
from simplextune.training.heads import without_coverage
from simplextune.training.loop import Epoch
from simplextune.training.model import Model, Row
from simplextune.training.pool import Pool
from simplextune.training.pseudo_labels import offset_for_share
from simplextune.training.self_training import add_to_bias, learn_from_pool
from simplextune.training.trainer import Trainer
from simplextune.training.usual_rows import usual_tensors
from simplextune.training.validation import (
    Validated,
    ValidationStrategy,
    centroid_gain,
    choose_validation,
)

# The name of the class means in a saved model.
CLASS_MEANS = "landmarks"
# If the off-topic share cannot be estimated, the off-topic class gets this false positive rate.
FALSE_OFF_TOPIC_SHARE = 0.03
# A head of class prototypes starts out nearly calibrated, so its temperature has a tighter prior.
PROTOTYPE_SCALE_PRIOR = 0.5


@dataclass
class FitResult:
    """What a fit produces.

    Attributes
    ----------
    held_out
        The rows that were scored out of sample, as indices into the validation rows if some were
        given, and otherwise into the training rows.
    held_out_scores
        Their calibrated scores.
    """

    tensors: dict[str, Tensor]
    readout: Readout
    history: list[Epoch]
    validation: ValidationScores
    held_out: np.ndarray
    held_out_scores: np.ndarray


def fit(
    trainer: Trainer,
    data: Dataset,
    validation_data: Dataset | None = None,
    unlabelled: list[Row] | None = None,
    template: str | None = None,
) -> FitResult:
    """Fit a model to `data`. Without `validation_data`, rows of `data` are held out."""
    if trainer.recipe.mixed_precision:
        trainer = replace(trainer, backbone=trainer.backbone.with_mixed_precision())
    # 1. Embed.
    frozen = frozen_model(trainer.backbone, trainer.head, trainer.random.init)
    rows = data if validation_data is None else data + validation_data
    rows = replace(rows, embeddings=frozen.infer(rows.rows)[0])
    trainer = replace(trainer, pool=Pool.embedded(unlabelled or [], frozen, trainer.has_prototypes))
    # 2 and 3. Initialise the head, and train.
    validation = choose_validation(trainer, rows, len(data))
    validated = validation.run(trainer)
    # 4. Calibrate.
    calibration = calibrate(trainer, validation, validated)
    # 5. Learn from the unlabelled rows.
    reference = None
    if trainer.pool.reference and trainer.has_prototypes and data:
        validated, reference = learn_from_pool(trainer, validated, calibration)
        if validation_data:  # these rows did not affect the pseudo-labels
            outputs = trainer.restore(validated.result).infer(validation_data.rows)[1]
            validated = replace(validated, outputs=outputs.numpy(), score=None)
            calibration = calibrate(trainer, validation, validated)
    elif trainer.pool.reference:
        reference, outputs = trainer.at_centroid(validated.result).infer(trainer.pool.reference)
        _match_label_counts(trainer, data, calibration, outputs.numpy())
    else:
        _limit_off_topic(trainer, validation, validated)
    result = _result_of(trainer, validation, validated, calibration, reference, template)
    result.tensors |= usual_tensors(trainer.pool, frozen)
    return result


def frozen_model(
    backbone: Backbone, head: HeadSettings, generator: Generator | None = None
) -> Model:
    """A model without adapters, whose `infer` gives the frozen embeddings that a head reads."""
    return Model(backbone, [], 1, baseline_head(head), generator or Generator())


def calibrate(
    trainer: Trainer, validation: ValidationStrategy, validated: Validated
) -> Calibration:
    """The calibration of the held-out rows' outputs."""
    held = validation.rows[validation.held_out]
    return trainer.task.calibrate(
        validated.outputs,
        held.targets,
        held.weights,
        adjust=trainer.recipe.calibrate,
        scale_prior=PROTOTYPE_SCALE_PRIOR if trainer.has_prototypes else SCALE_PRIOR,
    )


def _match_label_counts(
    trainer: Trainer, data: Dataset, calibration: Calibration, outputs: np.ndarray
) -> None:
    """Set thresholds so that each label is as common in the pool as in the labelled rows."""
    task = trainer.task
    if isinstance(task, LabelSets) and trainer.estimate_shares and trainer.recipe.calibrate:
        shares = (data.weights @ data.targets + 0.25) / (data.weights.sum() + 0.5)
        calibration.thresholds = task.thresholds_for(task.activate(calibration(outputs)), shares)


def _limit_off_topic(
    trainer: Trainer, validation: ValidationStrategy, validated: Validated
) -> None:
    """Set the off-topic class's bias so that its false positive rate on held-out rows is low.

    This is for a fit that has neither unlabelled rows nor held-out examples of that class.
    """
    other, held = trainer.task.other_code, validation.rows[validation.held_out]
    if other is not None and validation.n_training and held and other not in held.targets:
        offsets = np.zeros(trainer.head.outputs)
        offsets[other] = offset_for_share(validated.outputs, other, FALSE_OFF_TOPIC_SHARE)
        add_to_bias(validated.result, offsets)
        validated.outputs = validated.outputs + offsets


def _result_of(
    trainer: Trainer,
    validation: ValidationStrategy,
    validated: Validated,
    calibration: Calibration,
    reference: Tensor | None,
    template: str | None,
) -> FitResult:
    """Score the model and its baseline on the held-out rows, and measure novelty."""
    task, result, held = trainer.task, validated.result, validation.rows[validation.held_out]

    def score_of(outputs: np.ndarray, calibration: Calibration) -> float | None:
        if not held:
            return None
        calibrated = calibration(outputs)
        return task.score(trainer.metric, held.targets, calibrated, calibration.thresholds)

    score = score_of(validated.outputs, calibration) if validated.score is None else validated.score
    gain = 0.0
    if score and trainer.metric == "accuracy" and validated.centroid_logit_scale > 1:
        gain = centroid_gain(validated.outputs, score, validated.centroid_logit_scale)
        score += gain
    if result.history and (result.score is None or reference is not None):
        result.kept_epoch["validation_score"] = score
    held_out_scores = task.activate(calibration(validated.outputs))
    calibration.scale *= validated.centroid_logit_scale

    baseline, baseline_outputs = fit_baseline(task, trainer.head, validation, result.rows)
    baseline_calibration = task.calibrate(baseline_outputs, held.targets, held.weights)
    class_means, usual_distances = _measure_novelty(trainer, validated, reference)
    given = validation.n_training < len(validation.rows)
    return FitResult(
        tensors=result.state | baseline | {CLASS_MEANS: class_means},
        readout=Readout(
            head=trainer.head,
            targets=task,  # type: ignore[arg-type]
            calibration=calibration,
            baseline_calibration=baseline_calibration,
            usual_distances=usual_distances,
            template=template,
            centroid_logit_scale=validated.centroid_logit_scale,
        ),
        history=result.history,
        validation=ValidationScores(
            metric=trainer.metric,
            score=score,
            rows=len(held),
            baseline_score=score_of(baseline_outputs, baseline_calibration),
            centroid_gain=gain,
        ),
        held_out=validation.held_out - validation.n_training * given,
        held_out_scores=held_out_scores,
    )


def _measure_novelty(
    trainer: Trainer, validated: Validated, reference: Tensor | None
) -> tuple[Tensor, tuple[float, float]]:
    """The class means, and the median and the 95th percentile of the distances to the nearest one.

    The distances are those of `reference`, the embeddings of unlabelled rows that were not trained
    on. Without it, they are the leave-one-out distances of the labelled rows.
    """
    rows, task = validated.embedded, trainer.task
    embeddings, strata = (
        without_coverage(trainer.head, validated.embeddings).numpy(),
        task.strata(rows.targets),
    )
    # Off-topic texts have no meaningful mean, and should count as novel.
    kept = (strata != task.other_code) | (strata == task.other_code).all()
    means = novelty.class_means(embeddings[kept], strata[kept])
    if reference is not None:
        found = novelty.distances(without_coverage(trainer.head, reference).numpy(), means)
        median, far = np.quantile(found.clip(1e-6), [0.5, 0.95])
        return torch.from_numpy(means), (float(median), float(far))
    # A text's duplicates would put it nearer to its class mean than a new text can be.
    distinct = np.unique(duplicate_groups(rows.rows), return_index=True)[1]
    distinct = distinct[kept[distinct]] if kept[distinct].any() else distinct
    return torch.from_numpy(means), novelty.usual_distances(embeddings[distinct], strata[distinct])
