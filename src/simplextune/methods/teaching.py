"""How far to follow a teacher's answer for a row, against the model's own."""

import numpy as np

from simplextune.methods.evidence import Evidence
from simplextune.methods.head import FittedHead
from simplextune.methods.stacking import fit_stack
from simplextune.tasks import LabelTask, Teacher
from simplextune.tasks.calibration import TeacherWeights

# The mean and the standard deviation of the weight of a teacher's answer, and of the model's
# outputs beside it. Then the standard deviation of each label's own correction.
_TEACHER_PRIOR, _TEACHER_LABEL_PRIOR = np.array([[3.5, 1.5], [0.5, 0.25]]), 0.35


def fit_teacher(evidence: Evidence, found: FittedHead) -> TeacherWeights | None:
    """Learn from the user's labels how far to follow the teacher, and for which labels."""
    task, teacher, held = evidence.task, evidence.teacher, evidence.held_out
    if teacher is None or not isinstance(task, LabelTask) or not len(held):
        return None
    if not teacher.answered[held].any():
        return _trust_from_agreement(evidence, teacher, found)
    rows, scores = held[teacher.answered[held]], found.held_scores[teacher.answered[held]]
    marks, usual = task.matrix(teacher.targets[rows]), task.outputs_of(scores.mean(axis=0))
    # The model counts by how far it is from its usual output, or it would overrule rare labels.
    members, targets = np.array([marks, task.outputs_of(scores) - usual]), evidence.targets[rows]
    label_prior = evidence.label_prior(_TEACHER_LABEL_PRIOR)
    stack = fit_stack(
        task, members, _TEACHER_PRIOR, targets, np.ones(len(rows)), marks, label_prior
    )
    trust, model = stack.weights
    return TeacherWeights(
        model=model,
        trust=(trust + stack.slopes).tolist(),
        bias=(stack.bias - model * usual).tolist(),
    )


def _trust_from_agreement(
    evidence: Evidence, teacher: Teacher, found: FittedHead
) -> TeacherWeights:
    """Where no label tests a teacher, it is trusted as far as it foretells the model's answers."""
    task, rows = evidence.task, np.flatnonzero(teacher.answered)
    scores = task.activate(found.calibration(evidence.by_text(found.outputs)[rows]))
    guesses = task.decide(scores, found.calibration.thresholds)
    marks = task.matrix(teacher.targets[rows])
    (trust,) = fit_stack(task, marks[None], _TEACHER_PRIOR[:1], guesses, np.ones(len(rows))).weights
    bias = -trust * marks.mean(axis=0)
    return TeacherWeights(model=1, trust=[trust] * task.n_outputs, bias=bias.tolist())
