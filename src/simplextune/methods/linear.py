"""Linear heads in closed form: ridge regression, and the categories' prototypes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from simplextune.methods.evidence import DESCRIBED, LABELLED, UNLABELLED, Evidence
from simplextune.training.recipe import Recipe

# Past this many rows for each category, more rows no longer widen the lead of a fitting category.
_MOST_ROWS_FOR_MARGIN = 10
_K_MEANS_ROUNDS = 3
_K_MEANS_SHARPNESS = 5.0  # the standard deviation of the logits by which rows are assigned
_PROPAGATION_NEIGHBOURS, _PROPAGATION_ROUNDS = 8, 10
_ROWS_PER_CHUNK = 2048


@dataclass
class LinearHead:
    """outputs = features @ weight.T + bias."""

    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weight.T + self.bias


def ridge(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float
) -> LinearHead:
    """Weighted least squares for targets (rows, outputs). Rows of weight 0 are left out."""
    used, outputs = weights > 0, targets.shape[1]
    if not used.any():
        return LinearHead(np.zeros((outputs, features.shape[1]), np.float32), np.zeros(outputs))
    with config_context(assume_finite=True):
        found = Ridge(penalty, copy_X=False).fit(features[used], targets[used], weights[used])
    return LinearHead(found.coef_.reshape(outputs, -1), np.reshape(found.intercept_, outputs))


def fit_linear(
    evidence: Evidence, recipe: Recipe, features: np.ndarray, weights: np.ndarray
) -> LinearHead:
    """Ridge regression from the texts' features to their targets, with `weights` for the texts."""
    task, code = evidence.task, evidence.catch_all
    targets = task.matrix(evidence.targets)
    head = ridge(features, targets, weights, recipe.ridge_penalty)
    if code is not None:
        # A catch-all's texts are not alike. It gets the rows that lean to no other category, until
        # the user's labels show what it holds.
        own = targets[:, code] * (weights > 0)
        if not own.any():
            head.bias[code] = 1 / (task.n_outputs - 1)
        rows = min(((weights > 0).sum() - own.sum()) / (task.n_outputs - 1), _MOST_ROWS_FOR_MARGIN)
        labelled = own[evidence.sources == LABELLED].sum()
        head.bias[code] += recipe.catch_all_margin * np.sqrt(rows) / (1 + labelled)
    return LinearHead(task.output_range * head.weight, task.output_range * head.bias)


def fit_prototypes(evidence: Evidence, features: np.ndarray) -> LinearHead | None:
    """Each text's similarity to each category, from the described texts and the pool alone.

    A category's prototype starts at the mean of its names and examples, and soft k-means moves it
    toward the pool's nearest cluster. The outputs have a standard deviation of 1. None unless every
    category but the catch-all is described.
    """
    described, features = evidence.sources == DESCRIBED, evidence.by_text(features)
    members = evidence.task.matrix(evidence.targets[described])
    named = np.arange(members.shape[1]) != evidence.catch_all
    if named.sum() < 2 or not members[:, named].any(axis=0).all():
        return None

    def directions(sums: np.ndarray) -> np.ndarray:
        return normalize(normalize(sums) - normalize(sums).mean(axis=0))

    start = moved = directions(members[:, named].T @ features[described])
    pool = features[evidence.sources == UNLABELLED]
    for _ in range(_K_MEANS_ROUNDS * evidence.has_pool):
        cosines = pool @ moved.T
        assigned = softmax(_K_MEANS_SHARPNESS * cosines / (cosines.std() + 1e-9), axis=1)
        moved = directions(2 * start + directions(assigned.T @ pool))
    weight = np.zeros((len(named), features.shape[1]), np.float32)
    weight[named] = moved / ((features @ moved.T).std() + 1e-9)
    # A catch-all has no prototype. Its output is that of a typical text's nearest one.
    return LinearHead(weight, ~named * np.median((features @ weight[named].T).max(axis=1)))


def with_neighbours(features: np.ndarray, pool: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Unit features, each mixed with those of its nearest rows in the pool.

    That keeps what a text shares with others of its kind, and turns a category's name into
    something like the texts that it stands for.
    """
    graph = _neighbour_graph(features, pool, recipe.neighbours)
    mixed = graph @ pool
    mixed *= recipe.neighbour_weight
    mixed += (1 - recipe.neighbour_weight) * features
    return normalize(mixed, copy=False)


def propagate(outputs: np.ndarray, features: np.ndarray, share: float) -> np.ndarray:
    """Label propagation (Zhou et al., 2004): `share` of a row's outputs is its neighbours'.

    Averaging shrinks the outputs, so they get their spread back.
    """
    graph = _neighbour_graph(features, features, _PROPAGATION_NEIGHBOURS)
    graph, spread = normalize(graph + graph.T, "l1"), outputs
    for _ in range(_PROPAGATION_ROUNDS):
        spread = (1 - share) * outputs + share * (graph @ spread)
    return spread * outputs.std(axis=1).mean() / (spread.std(axis=1).mean() + 1e-9)


def _neighbour_graph(features: np.ndarray, pool: np.ndarray, count: int) -> sparse.csr_array:
    """For each row, weights on its nearest other rows in the pool, which sum to one."""
    parts, count = [], min(count, len(pool) - 1)
    for start in range(0, len(features), _ROWS_PER_CHUNK):
        cosines = features[start : start + _ROWS_PER_CHUNK] @ pool.T
        cosines[cosines > 0.999] = -1  # the row itself
        nearest = np.argpartition(-cosines, count, axis=1)[:, :count]
        weights = normalize(np.take_along_axis(cosines, nearest, axis=1).clip(1e-3) ** 2, "l1")
        layout = (weights.ravel(), nearest.ravel(), count * np.arange(len(nearest) + 1))
        parts.append(sparse.csr_array(layout, shape=cosines.shape))
    return sparse.vstack(parts, format="csr")
