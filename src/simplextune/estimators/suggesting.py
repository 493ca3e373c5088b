"""Which unlabelled texts are most worth a label: uncertain ones, unlike each other."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from simplextune.estimators.readout import ReadoutEstimator
from simplextune.tasks import Classes, Text, text_hash

# More texts than this take longer to score, and give no better picks.
MOST_TEXTS = 5000
CANDIDATES_PER_PICK = 10


def suggest(model: ReadoutEstimator, texts: list[Text], count: int) -> list[int]:
    """The indices of up to `count` texts, the most uncertain first.

    Texts that the model was trained on, and duplicates, are skipped.
    """
    trained_on, first_indices = set(model.manifest_.text_hashes), dict[str, int]()
    for index, text in enumerate(texts):
        first_indices.setdefault(text_hash(text), index)
    indices = np.array(
        [index for key, index in first_indices.items() if key not in trained_on], int
    )
    indices = np.sort(np.random.default_rng(0).permutation(indices)[: max(MOST_TEXTS, count)])

    assessed = model.assess([texts[index] for index in indices])
    uncertainty = assessed.uncertainty
    if isinstance(model.task_, Classes):
        # A text between two classes teaches more than one that is like no class.
        top = np.sort(assessed.scores, axis=1)[:, -2:]
        uncertainty = 1 - (top[:, 1] - top[:, 0])
    candidates = np.argsort(-uncertainty, kind="stable")[: CANDIDATES_PER_PICK * count]
    if len(candidates) <= count:
        return indices[candidates].tolist()

    # One pick stands for each cluster of the candidates.
    embeddings = normalize(model.embed([texts[index] for index in indices[candidates]]))
    clusters = KMeans(count, n_init=3, random_state=0)
    distances = clusters.fit_transform(embeddings, sample_weight=uncertainty[candidates] + 1e-6)
    picks = []
    for cluster in range(count):
        picks.append(distances[:, cluster].argmin())
        distances[picks[-1]] = np.inf
    return indices[candidates[np.sort(picks)]].tolist()
