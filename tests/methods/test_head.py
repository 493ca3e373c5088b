"""The head's steps on made-up features, against independent calculations."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import recall_score
from sklearn.preprocessing import normalize

from simplextune import Recipe
from simplextune.methods import scoring
from simplextune.methods.evidence import LABELLED, UNLABELLED, Evidence
from simplextune.methods.head import fit_head
from simplextune.methods.stacking import fit_stack
from simplextune.tasks import Classes
from simplextune.training.splits import NO_FOLD

TASK = Classes(labels=[0, 1, 2, 3])
SHARES = [0.7, 0.15, 0.1, 0.05]


def sheet(seed, rows=900, noise=1.6):
    random = np.random.default_rng(seed)
    truth = random.choice(4, rows, p=SHARES)
    features = random.normal(size=(4, 20))[truth] + noise * random.normal(size=(rows, 20)) * 1.5
    return normalize(features - features.mean(axis=0)).astype(np.float32), truth


def fitted(features, truth, labelled=120, **settings):
    is_labelled = np.arange(len(truth)) < labelled
    evidence = Evidence(
        task=TASK,
        sources=np.where(is_labelled, LABELLED, UNLABELLED),
        targets=truth * is_labelled,
        weights=is_labelled * 1.0,
        folds=np.where(is_labelled, np.arange(len(truth)) % 6, NO_FOLD),
        owners=np.arange(len(truth)),
    )
    found = fit_head(evidence, Recipe.auto(**settings), [features], features)
    return found, TASK.activate(found.calibration(found.head(features)))[labelled:]


def test_a_stack_recovers_the_weights_that_made_the_labels():
    random = np.random.default_rng(0)
    members, bias = random.normal(size=(3, 6000, 4)), np.array([1.0, 0, 0, -1])
    logits = 2 * members[0] + 0.3 * members[1] + bias
    targets = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    stack = fit_stack(TASK, members, np.full((3, 2), 0.5), targets, np.ones(6000))
    assert stack.weights == pytest.approx([2, 0.3, 0], abs=0.1)
    assert softmax(stack.bias) == pytest.approx(softmax(bias), abs=0.03)


def test_matching_the_shares_finds_rare_classes():
    recalls, errors = [], []
    for strength in (0, 1):
        runs = [sheet(seed) for seed in range(4)]
        found = [fitted(*run, share_matching=strength)[1].argmax(axis=1) for run in runs]
        truth, predicted = np.concatenate([run[1][120:] for run in runs]), np.concatenate(found)
        recalls.append(recall_score(truth, predicted, average="macro"))
        errors.append(np.abs(np.bincount(predicted) / len(truth) - SHARES).sum())
    assert recalls[1] > recalls[0] + 0.03 and errors[1] < errors[0] / 2


def test_confidence_is_near_accuracy():
    gaps = []
    for features, truth in map(sheet, range(6)):
        scores = fitted(features, truth)[1]
        gaps.append(scores.max(axis=1).mean() - np.mean(scores.argmax(axis=1) == truth[120:]))
    assert abs(np.mean(gaps)) < 0.04


def test_weights_remove_most_of_the_bias_of_picked_rows_and_leave_random_ones_alone():
    plain, weighted = [], []
    for features, truth in map(sheet, range(6)):
        found, scores = fitted(features, truth, labelled=40)
        assert np.ptp(found.held_weights) == 0
        margins = np.diff(np.sort(scores, axis=1)[:, -2:])[:, 0]
        order = np.r_[np.arange(40), 40 + margins.argsort()]
        found, scores = fitted(features[order], truth[order])
        accuracy = np.mean(scores.argmax(axis=1) == truth[order][120:])
        held = (TASK, "accuracy", truth[order][:120], found.held_scores, found.calibration)
        plain.append(scoring.measure(*held).score - accuracy)
        weighted.append(scoring.measure(*held, found.held_weights).score - accuracy)
    assert np.mean(plain) < -0.1 and abs(np.mean(weighted)) < abs(np.mean(plain)) / 2


def test_without_a_pool_a_rows_score_owes_nothing_to_its_own_labels_count(monkeypatch):
    features, truth = sheet(0, rows=120)
    calibrate, counted = Classes.calibrate_to_shares, []

    def recording(self, outputs, targets, weights, **more):
        counted.append((len(more["sheet"]), more["shares"]))
        return calibrate(self, outputs, targets, weights, **more)

    monkeypatch.setattr(Classes, "calibrate_to_shares", recording)
    fitted(features, truth)
    for fold, (rows, shares) in enumerate(counted[1:]):
        others = truth[np.arange(120) % 6 != fold]
        assert rows == 100 and np.allclose(shares, np.bincount(others) / 100)
    assert len(counted) == 7
