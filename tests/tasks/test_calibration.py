import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit

from simplextune.methods.objective import row_losses
from simplextune.tasks import Classes, LabelSets, Numbers

ROWS = 4000
ONES = np.ones(ROWS)
CLASSES, LABEL_SETS = Classes(labels=[0, 1, 2]), LabelSets(labels=[0, 1, 2])
NUMBERS = Numbers(mean=0, spread=1)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("task", "targets"),
    [(CLASSES, [2, 0]), (LABEL_SETS, [[1, 0, 1], [0, 0, 0]]), (NUMBERS, [0.5, -2.0])],
)
def test_calibration_minimises_the_loss_that_training_does(random, task, targets):
    outputs = torch.tensor(30 * random.normal(size=(2, task.n_outputs)), requires_grad=True)
    expected = row_losses(task, outputs, torch.tensor(task.matrix(np.array(targets))).double())
    expected.sum().backward()
    losses, gradient = task.loss(outputs.detach().numpy(), np.array(targets))
    assert_allclose(losses, expected.detach(), atol=1e-12)
    assert_allclose(gradient, outputs.grad, atol=1e-12)


@pytest.mark.parametrize("factor", [0.25, 1, 4])
def test_the_scale_undoes_too_much_or_too_little_confidence(random, factor):
    logits = 2 * random.normal(size=(ROWS, 3))
    codes = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    found = CLASSES.calibrate(factor * logits, codes, ONES)
    assert found.scale * factor == pytest.approx(1, abs=0.06)
    assert CLASSES.calibrate(factor * logits, codes, ONES, adjust=False).scale == 1


def test_a_few_rows_that_are_all_right_do_not_make_a_model_certain():
    task, rows = Classes(labels=[0, 1]), (np.tile(np.eye(2), (3, 1)), np.arange(6) % 2, ONES[:6])
    assert 1 < task.calibrate(*rows).scale < 2.5


def test_rare_labels_get_a_lower_threshold_that_raises_f1(random):
    logits = random.normal(size=(ROWS, 3)) - 2.5
    truth = random.binomial(1, expit(logits))
    found = LABEL_SETS.calibrate(2 * logits + 1, truth, ONES)
    assert (found.scale, found.shift) == pytest.approx((0.5, -0.5), abs=0.08)
    assert max(found.thresholds) < 0.25
    scores = expit(logits)
    chosen = LABEL_SETS.metrics["micro_f1"](truth, LABEL_SETS.decide(scores, found.thresholds))
    assert chosen > LABEL_SETS.score("micro_f1", truth, scores) + 0.15


def test_numbers_get_their_scale_and_the_error_that_is_left(random):
    signal, noise = random.normal(size=(ROWS, 1)), 0.3 * random.normal(size=ROWS)
    found = NUMBERS.calibrate(2 * signal - 1, signal[:, 0] + noise, ONES)
    assert (found.scale, found.shift, found.error) == pytest.approx((0.5, 0.5, 0.3), abs=0.02)
