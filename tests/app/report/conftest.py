import numpy as np
import pytest
import tiny

from simplextune import TextClassifier
from simplextune.app.report.evidence import EVIDENCE, Outputs


@pytest.fixture(scope="session")
def manifest(backbone_of):
    return TextClassifier(backbone_of("bert"), max_epochs=3).fit(*tiny.task(18)).manifest_


@pytest.fixture(scope="session")
def evidence_of():
    """Evidence from a truth and predictions, whose shape and type decide the task."""

    def answers(task, predicted, width, confidence):
        if task == "classify":
            rest = (1 - confidence[:, None]) / (width - 1)
            scores = np.where(np.eye(width, dtype=bool)[predicted], confidence[:, None], rest)
            return Outputs(predicted, scores, confidence)
        return Outputs(predicted, predicted, None if task == "regress" else confidence)

    def evidence_of(truth, predicted, frozen=None, confidence=None, **changes):
        truth, predicted, rows = np.array(truth), np.array(predicted), range(len(truth))
        task = (
            "multilabel" if truth.ndim == 2 else {"i": "classify"}.get(truth.dtype.kind, "regress")
        )
        width = truth.shape[1] if truth.ndim == 2 else 2
        if task == "classify":
            width = len(changes.get("labels", ())) or max(truth.max(), predicted.max(), 1) + 1
        confidence = np.linspace(0.55, 1, len(rows)) if confidence is None else np.array(confidence)
        if not isinstance(frozen, dict):
            frozen = predicted if frozen is None else np.array(frozen)
            frozen = answers(task, frozen, width, confidence)
        fields = {
            "labels": [f"label {code}" for code in range(width)],
            "texts": [f"text {row}" for row in rows],
            "places": [f"line {row}" for row in rows],
            "answers": answers(task, predicted, width, confidence),
            "trained_on": np.zeros(len(rows), bool),
            "held_out": False,
        }
        return EVIDENCE[task](truth=truth, frozen=frozen, **fields | changes)

    return evidence_of
