"""`summarize`: check its arguments, and give the figures as a plain dict."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from simplextune.audit.estimates import Mean, ScoredRows, Shares
from simplextune.audit.figures import Accuracy, whole_figures
from simplextune.errors import InputError, listing, notify
from simplextune.tasks.inputs import is_missing, plain
from simplextune.tasks.labels import is_collection


def summarize(
    probabilities: Any,
    classes: Iterable[Hashable] | None,
    audit: Mapping[int, Any],
    *,
    target_accuracy: float = 0.95,
) -> dict[str, Any]:
    """Estimate a model's accuracy on a file, each class's share of it, and a safe threshold.

    It works for any classifier, however poor or badly calibrated, provided that the audited rows
    were drawn uniformly at random and the model was not trained on them.

    Parameters
    ----------
    probabilities : array of shape (rows, classes)
        What `predict_proba` gives for every row of the file. For a regressor, what `predict` gives.
    classes : sequence, or None for a regressor
        The class of each column, as in `classes_`.
    audit : dict
        The true label of each audited row, by the row's position from 0. A list of labels makes the
        task multi-label, where the model is taken to give each label of probability 0.5 or more.
    target_accuracy : float, default 0.95
        The accuracy that rows must have to go unchecked.

    Returns
    -------
    dict
        An interval is ``{"estimate": ..., "low": ..., "high": ...}``, at 95% and in fractions.

        - ``accuracy``: an interval for the share of rows that are wholly right.
        - ``shares``: an interval for each class.
        - ``auto_accept``: ``{"min_confidence": ..., "share": ...}``, or None where the audit cannot
          support the target. With 95% confidence, the rows at or above `min_confidence` meet it.
          A row's confidence is its top probability or, for multi-label, the product over the labels
          of max(p, 1 - p).

        For a regressor there is only ``mean``, an interval. With an empty audit, ``accuracy`` is
        None and the shares count the model's predictions, with None for `low` and `high`.

    Examples
    --------
    >>> audit = {17: "bug", 402: "billing"}
    >>> summarize(model.predict_proba(texts), model.classes_, audit)  # doctest: +SKIP
    """
    check_target(target_accuracy)
    scores = _as_scores(probabilities, classes is None)
    indices, answers = _as_audit(audit, len(scores))
    if classes is None:
        numbers = _as_scores(answers, True, "audit") if answers else scores[:0]
        return {"mean": whole_figures(Mean(_audited(scores, indices, numbers)), None).means[0]}

    labels = _as_classes(classes, scores.shape[1])
    exclusive = _is_exclusive(scores, answers)
    labels, scores, given = encode_labels(labels, scores, answers, exclusive)
    if exclusive:
        top = scores.argmax(axis=1)
        predicted, confidence = top[:, None] == np.arange(len(labels)), scores.max(axis=1)
    else:
        predicted, confidence = scores >= 0.5, np.maximum(scores, 1 - scores).prod(axis=1)
    # With no audit, nothing shows that this classifier's probabilities are calibrated.
    rows = _audited(scores if answers else predicted.astype(float), indices, given)
    accuracy = Accuracy(rows, predicted, confidence, target_accuracy)
    found = whole_figures(Shares(rows, exclusive), accuracy).to_json(labels)
    return {key: found[key] for key in ("accuracy", "shares", "auto_accept")}


def _audited(scores: np.ndarray, indices: list[int], given: np.ndarray) -> ScoredRows:
    truth, (audited, nothing) = np.zeros(scores.shape), np.zeros((2, len(scores)), bool)
    truth[indices], audited[indices] = given, True
    return ScoredRows(scores, truth, audited, nothing, nothing.astype(int), nothing)


def check_target(target: Any, name: str = "target_accuracy") -> None:
    """Raise unless the target accuracy is strictly between 0 and 1."""
    if not isinstance(target, Real) or not 0 < float(target) < 1:
        raise InputError(f"{name} is {target!r}. Give a fraction between 0 and 1, such as 0.95.")


def encode_labels(
    labels: list[Any], scores: np.ndarray, answers: list[Any], exclusive: bool
) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """The labels, the scores, and the answers as a boolean matrix of (answers, labels).

    A label that the model lacks is still part of the file, so it gets a column of zero scores.
    """
    sets = [[answer] for answer in answers] if exclusive else answers
    columns = {label: column for column, label in enumerate(labels)}
    given = dict.fromkeys(plain(label) for each in sets for label in each)
    if unknown := [label for label in given if label not in columns]:
        named = listing(map(repr, unknown))
        if len(unknown) == len(given):
            raise InputError(
                f"None of the given labels ({named}) is one of the model's: "
                f"{listing(map(repr, labels))}."
            )
        notify(f"Labels that the model lacks count as mistakes, and get their own share: {named}.")
        columns |= {label: column for column, label in enumerate(unknown, len(labels))}
        scores = np.pad(scores, ((0, 0), (0, len(unknown))))
    matrix = np.zeros((len(answers), len(columns)), bool)
    for row, each in enumerate(sets):
        for label in each:
            matrix[row, columns[label]] = True
    return list(columns), scores, matrix


def _as_scores(values: Any, numbers: bool, name: str = "probabilities") -> np.ndarray:
    try:
        scores = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if numbers and scores.ndim == 1:
        scores = scores[:, None]
    if scores.ndim != 2 or not scores.size or (numbers and scores.shape[1] > 1):
        wanted = "one number a row, since classes is None" if numbers else "(rows, classes)"
        raise InputError(f"{name} has the shape {scores.shape}. It must be {wanted}.")
    least, most = scores.min(), scores.max()
    if not np.isfinite([least, most]).all():
        raise InputError(f"{name} holds a value that is missing or infinite.")
    if not numbers and (least < 0 or most > 1 + 1e-6):
        raise InputError(f"{name} must lie from 0 to 1. Pass what predict_proba gives, not logits.")
    return scores if numbers or most <= 1 else np.minimum(scores, 1)


def _as_audit(audit: Any, rows: int) -> tuple[list[int], list[Any]]:
    if not hasattr(audit, "items"):
        raise InputError("audit must map each audited row's position to its label: {17: 'bug'}.")
    indices, answers = [], []
    for index, answer in audit.items():
        if type(plain(index)) is not int or not 0 <= index < rows:
            raise InputError(f"audit names the row {index!r}. The rows are 0 to {rows - 1}.")
        if is_missing(answer):
            raise InputError(
                f"audit has no label for row {index}. Label every row that was drawn, since "
                "leaving out the hard ones would flatter the model."
            )
        indices.append(int(index))
        answers.append(answer)
    if len(set(indices)) < len(indices):
        raise InputError("audit names a row more than once. Draw the rows without replacement.")
    return indices, answers


def _as_classes(classes: Iterable[Hashable], columns: int) -> list[Any]:
    labels = [plain(label) for label in classes]
    if len(labels) != columns or len(set(labels)) != columns:
        raise InputError(
            f"probabilities has {columns} columns, so classes must name {columns} different "
            f"classes. It has: {listing(map(repr, labels))}."
        )
    return labels


def _is_exclusive(scores: np.ndarray, answers: list[Any]) -> bool:
    """Whether the task is single-label, from the audit's labels or else the probabilities' sums."""
    are_sets = {is_collection(answer) for answer in answers}
    if len(are_sets) > 1:
        raise InputError("audit mixes labels and lists. For multi-label, give every row a list.")
    # Probabilities that were saved with two decimals still pass.
    sum_to_one = np.abs(scores.sum(axis=1) - 1).max() <= min(0.005 * scores.shape[1], 0.5) + 1e-9
    if are_sets == {False} and not sum_to_one:
        raise InputError(
            "Some row's probabilities do not add up to 1. For multi-label, give each audited row "
            "a list of labels."
        )
    return are_sets != {True} and bool(sum_to_one)
