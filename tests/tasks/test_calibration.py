import numpy as np
import pytest
import torch

from simplextune.training.calibration import calibrate
from simplextune.training.dataset import Dataset
from simplextune.training.tasks import Classes, LabelSets, Numbers

ROWS = 4000


def held(targets):
    return Dataset([()] * len(targets), np.asarray(targets), np.ones(len(targets)))


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def classes_drawn_from(logits):
    generator = torch.Generator().manual_seed(1)
    return torch.multinomial(logits.softmax(dim=1), 1, generator=generator)[:, 0].numpy()


@pytest.mark.parametrize("boldness", [0.25, 1, 4])
def test_the_scale_undoes_too_much_or_too_little_confidence(boldness):
    logits = 2 * normal(ROWS, 3)
    rows = held(classes_drawn_from(logits))
    found = calibrate(Classes(3), boldness * logits, rows, adjust=True)
    assert found.scale * boldness == pytest.approx(1, abs=0.06)
    assert calibrate(Classes(3), boldness * logits, rows, adjust=False).scale == 1


def test_a_few_rows_that_are_all_right_do_not_make_a_model_certain():
    outputs, rows = torch.eye(2).repeat(3, 1), held([0, 1] * 3)
    loose, tight = (calibrate(Classes(2), outputs, rows, True, each).scale for each in (1, 0.5))
    assert 1 < tight < loose < 3


def test_rare_labels_get_a_lower_threshold_that_raises_f1():
    logits = normal(ROWS, 4) - 2.5
    truth = torch.bernoulli(logits.sigmoid(), generator=torch.Generator().manual_seed(1)).long()
    task, truth = LabelSets(4), truth.numpy()
    found = calibrate(task, 2 * logits + 1, held(truth), adjust=True)
    assert (found.scale, found.shift) == pytest.approx((0.5, -0.5), abs=0.08)
    assert max(found.thresholds) < 0.25
    chosen = task.score("micro_f1", truth, logits, found.thresholds)
    assert chosen > task.score("micro_f1", truth, logits) + 0.15


def test_numbers_get_their_scale_and_the_error_that_is_left():
    signal, noise = normal(ROWS, 1), 0.3 * normal(ROWS, seed=1)
    found = calibrate(Numbers(1), 2 * signal - 1, held((signal[:, 0] + noise).numpy()), adjust=True)
    assert (found.scale, found.shift, found.error) == pytest.approx((0.5, 0.5, 0.3), abs=0.02)
