"""Active learning: choose uncertain and diverse unlabelled texts to label next."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from simplextune.estimators.readout import ReadoutEstimator
from simplextune.tasks import Classes, Text, text_hash

# More texts than this take longer to score, and give no better picks.
MOST_TEXTS = 2500
CANDIDATES_PER_PICK = 10


def suggest(model: ReadoutEstimator, texts: list[Text], count: int) -> list[int]:
    """The indices of up to `count` texts, the most uncertain first.

    Texts that the model was trained on, and duplicates, are skipped. A model with fewer labelled
    rows than classes picks typical texts that cover the pool.
    """
    trained_on, first_indices = set(model.manifest_.text_hashes), dict[str, int]()
    for index, text in enumerate(texts):
        first_indices.setdefault(text_hash(text), index)
    indices = np.array(
        [index for key, index in first_indices.items() if key not in trained_on], int
    )
    indices = np.sort(np.random.default_rng(0).permutation(indices)[: max(MOST_TEXTS, count)])

    sample = [texts[index] for index in indices]
    if model.manifest_.rows < len(model.task_.labels):
        # Such a model's uncertainty says little, so pick texts that represent the whole pool.
        candidates, weights = np.arange(len(sample)), np.ones(len(sample))
    else:
        uncertainty = _uncertainty(model, sample)
        candidates = np.argsort(-uncertainty, kind="stable")[: CANDIDATES_PER_PICK * count]
        weights = uncertainty[candidates] + 1e-6
    if len(candidates) > count:
        embeddings = model.embed([sample[index] for index in candidates])
        candidates = candidates[typical_rows(embeddings, count, weights)]
    return indices[candidates].tolist()


def typical_rows(
    embeddings: np.ndarray, count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """The sorted indices of `count` rows: the nearest to the centre of each k-means cluster."""
    clusters = KMeans(count, n_init=3, random_state=0)
    distances = clusters.fit_transform(normalize(embeddings), sample_weight=weights)
    picks = []
    for cluster in range(count):
        picks.append(distances[:, cluster].argmin())
        distances[picks[-1]] = np.inf
    return np.sort(picks)


def _uncertainty(model: ReadoutEstimator, texts: list[Text]) -> np.ndarray:
    assessed = model.assess(texts)
    if not isinstance(model.task_, Classes):
        return assessed.uncertainty
    # Margin sampling: a text between two classes is more informative than one far from them all.
    top = np.sort(assessed.scores, axis=1)[:, -2:]
    return 1 - (top[:, 1] - top[:, 0])
