"""Which unlabelled texts are most worth a label: doubtful ones, unlike each other."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from simplextune.backbones.backbone import Text
from simplextune.estimators.readout import ReadoutEstimator
from simplextune.tasks.texts import text_hash

# More texts than this take longer to score, and give no better picks.
MOST_TEXTS = 5000
CANDIDATES_PER_PICK = 10


def suggest(model: ReadoutEstimator, texts: list[Text], count: int) -> list[int]:
    """The places of up to `count` texts, the most doubtful first.

    Texts that the model was trained on, and copies, are passed over.
    """
    trained_on, first_places = set(model.manifest_.text_hashes), dict[str, int]()
    for place, text in enumerate(texts):
        first_places.setdefault(text_hash(text), place)
    places = np.array([place for key, place in first_places.items() if key not in trained_on], int)
    places = np.sort(np.random.default_rng(0).permutation(places)[: max(MOST_TEXTS, count)])

    assessed = model.assess([texts[place] for place in places])
    doubt = assessed.uncertainty
    if model.task_.form == "classes":
        # A text between two classes teaches more than one that is like no class at all.
        top = np.sort(assessed.scores, axis=1)[:, -2:]
        doubt = 1 - (top[:, 1] - top[:, 0])
    candidates = np.argsort(-doubt, kind="stable")[: CANDIDATES_PER_PICK * count]
    if len(candidates) <= count:
        return places[candidates].tolist()

    # One pick stands for each cluster of the candidates.
    embeddings = normalize(model.embed([texts[place] for place in places[candidates]]))
    clusters = KMeans(count, n_init=3, random_state=0)
    distances = clusters.fit_transform(embeddings, sample_weight=doubt[candidates] + 1e-6)
    picks = []
    for cluster in range(count):
        picks.append(distances[:, cluster].argmin())
        distances[picks[-1]] = np.inf
    return places[candidates[np.sort(picks)]].tolist()
