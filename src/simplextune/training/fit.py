"""A fit of adapters and a head: embed, initialise the head, train, and calibrate.

`fit` is the outline. `Trainer.train` initialises the head and trains, on the rows that a
validation strategy gives it. `frozen_model(...).infer` and `head_init.init_head` also work alone.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Generator, Tensor

from simplextune.backbones.backbone import Backbone
from simplextune.tasks import HeadSettings, Readout, Text, novelty
from simplextune.tasks.calibration import SCALE_PRIOR, Calibration
from simplextune.tasks.manifest import ValidationScores
from simplextune.training.baseline import baseline_head, fit_baseline
from simplextune.training.dataset import Dataset, duplicate_groups
from simplextune.training.heads import without_coverage
from simplextune.training.loop import Epoch
from simplextune.training.model import Model, Row
from simplextune.training.trainer import Trainer
from simplextune.training.validation import Validated, ValidationStrategy, choose_validation

# The name of the class means in a saved model.
CLASS_MEANS = "landmarks"
MOST_UNLABELLED = 256
# The length of a head of prototypes is chosen to be about right, so its scale needs less freedom.
PROTOTYPE_SCALE_PRIOR = 0.5


@dataclass
class FitResult:
    """What a fit produces.

    Attributes
    ----------
    held_out
        The indices of the rows that were scored out of sample. They count among the validation
        rows if some were given, and otherwise among the training rows.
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
    # 1. Embed.
    frozen = frozen_model(trainer.backbone, trainer.head, trainer.random.init)
    rows = data if validation_data is None else data + validation_data
    rows = replace(rows, embeddings=frozen.infer(rows.rows)[0])
    if unlabelled:
        embeddings = frozen.infer(unlabelled)[0]
        trainer = replace(trainer, unlabelled=unlabelled, unlabelled_embeddings=embeddings)
    # 2 and 3. Initialise the head, and train.
    validation = choose_validation(trainer, rows, len(data))
    validated = validation.run(trainer)
    # 4. Calibrate.
    return calibrate(trainer, validation, validated, template)


def frozen_model(
    backbone: Backbone, head: HeadSettings, generator: Generator | None = None
) -> Model:
    """A model without adapters, whose `infer` gives the frozen embeddings that a head reads."""
    return Model(backbone, [], 1, baseline_head(head), generator or Generator())


def calibrate(
    trainer: Trainer, validation: ValidationStrategy, validated: Validated, template: str | None
) -> FitResult:
    """Calibrate and score the model and its baseline on the held-out rows, and measure novelty."""
    task, result, held = trainer.task, validated.result, validation.rows[validation.held_out]

    def score_of(outputs: np.ndarray, calibration: Calibration) -> float | None:
        if not held:
            return None
        calibrated = calibration(outputs)
        return task.score(trainer.metric, held.targets, calibrated, calibration.thresholds)

    calibration = task.calibrate(
        validated.outputs,
        held.targets,
        held.weights,
        adjust=trainer.recipe.calibrate,
        scale_prior=PROTOTYPE_SCALE_PRIOR if trainer.has_prototypes else SCALE_PRIOR,
    )
    score = score_of(validated.outputs, calibration) if validated.score is None else validated.score
    if result.score is None:
        result.kept_epoch["validation_score"] = score
    held_out_scores = task.activate(calibration(validated.outputs))
    calibration.scale *= validated.centroid_logit_scale

    baseline, baseline_outputs = fit_baseline(task, trainer.head, validation)
    baseline_calibration = task.calibrate(baseline_outputs, held.targets, held.weights)
    class_means, usual_distances = _measure_novelty(trainer, validation, validated)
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
        ),
        held_out=validation.held_out - validation.n_training * given,
        held_out_scores=held_out_scores,
    )


def sample_unlabelled(texts: list[Text], n_labelled: int, seed: int | None) -> list[Text]:
    """A random sample of unlabelled texts, large enough to help with a cosine head's centre."""
    count = min(len(texts), 2 * n_labelled, MOST_UNLABELLED)
    chosen = np.random.default_rng(seed).choice(len(texts), count, replace=False)
    return [texts[index] for index in chosen]


def _measure_novelty(
    trainer: Trainer, validation: ValidationStrategy, validated: Validated
) -> tuple[Tensor, tuple[float, float]]:
    """The class means of the training rows, and those rows' usual distances to them."""
    training, rows = validation.rows[np.arange(validation.n_training)], validated.embedded_rows
    embeddings = without_coverage(trainer.head, validated.embeddings).numpy()
    strata = trainer.task.strata(training.targets)[rows]
    # A text's duplicates would put it nearer to its class mean than a new text can be.
    distinct = np.unique(duplicate_groups(training.rows)[rows], return_index=True)[1]
    means = torch.from_numpy(novelty.class_means(embeddings, strata))
    return means, novelty.usual_distances(embeddings[distinct], strata[distinct])
