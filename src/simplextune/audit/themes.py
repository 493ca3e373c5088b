"""Groups of texts that are about the same thing, each with key words and examples."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from sklearn.metrics import pairwise_distances_argmin, silhouette_score
from sklearn.preprocessing import normalize
from stop_words import AVAILABLE_LANGUAGES, get_stop_words

from simplextune.tasks.texts import Text, sides_of, text_key

_MOST_THEMES = 6
_ROWS_PER_THEME = 8
# Even texts on a single topic form clusters with a silhouette score of up to about this.
_WEAKEST_SILHOUETTE = 0.07
_CLUSTERED_ROWS = 2000
_KEY_WORDS = 5
_EXAMPLES = 3
_CHARACTERS_READ = 2000
_WORD = re.compile(r"\b[^\W\d]\w+")


@dataclass
class Theme:
    """Some similar texts."""

    rows: list[int]  # their indices, from the most typical to the least
    key_words: list[str]
    examples: list[Text]


def find_themes(
    embeddings: np.ndarray,
    texts: Sequence[Text],
    *,
    count: int | None = None,
    background: Sequence[Text] = (),
) -> list[Theme]:
    """Cluster texts into themes, the largest first. The same input gives the same themes.

    Parameters
    ----------
    embeddings : array of shape (texts, features)
    texts : sequence of str, or of pairs
    count : int, optional
        The number of themes. By default it is the number up to six that separates them best.
    background : sequence of str, or of pairs
        Other texts of the same file. A word that is as common there is no key word.
    """
    if not len(texts):
        return []
    points = normalize(embeddings)
    clusters = _cluster(points, count)
    members = [np.flatnonzero(clusters == each) for each in np.unique(clusters)]
    members.sort(key=len, reverse=True)
    themes = []
    for rows, words in zip(members, _key_words([*texts, *background], members), strict=True):
        ordered = rows[
            np.argsort(-points[rows] @ points[rows].mean(axis=0), kind="stable")
        ].tolist()
        distinct = {text_key(texts[row]): texts[row] for row in ordered}
        themes.append(Theme(ordered, words, list(distinct.values())[:_EXAMPLES]))
    return themes


def filler_words(texts: Sequence[str]) -> frozenset[str]:
    """The English stop words, and those of the language that has most of the texts' words."""
    read = (text[:_CHARACTERS_READ].lower() for text in texts[:_CLUSTERED_ROWS])
    words = Counter(word for text in read for word in _WORD.findall(text))
    # The package's English list has words such as "home" and "sorry", so scikit-learn's stands in.
    others = (get_stop_words(x) for x in AVAILABLE_LANGUAGES if x != "english")
    best = max([ENGLISH_STOP_WORDS, *others], key=lambda each: sum(words[x] for x in set(each)))
    return ENGLISH_STOP_WORDS | frozenset(filter(_WORD.fullmatch, best))


def _cluster(points: np.ndarray, count: int | None) -> np.ndarray:
    """Ward's clustering of a sample. Each point then joins the cluster with the nearest mean."""
    sample = points[np.random.default_rng(0).permutation(len(points))[:_CLUSTERED_ROWS]]
    if len(sample) < 2:
        return np.zeros(len(points), int)
    tree = hierarchy.ward(sample)
    if count is None:
        count, best = 1, _WEAKEST_SILHOUETTE
        for each in range(2, min(_MOST_THEMES, len(sample) // _ROWS_PER_THEME) + 1):
            cut = hierarchy.fcluster(tree, each, "maxclust")
            if cut.max() > 1 and (score := silhouette_score(sample, cut)) > best:
                count, best = each, score
    cut = hierarchy.fcluster(tree, count, "maxclust")
    means = [sample[cut == each].mean(axis=0) for each in np.unique(cut)]
    return pairwise_distances_argmin(points, np.array(means))


def _key_words(texts: list[Text], members: list[np.ndarray]) -> list[list[str]]:
    """The words that are common in each theme and rare elsewhere, by p log(p / q)."""
    documents = [" ".join(side[:_CHARACTERS_READ] for side in sides_of(text)) for text in texts]
    fillers = sorted(filler_words(documents))
    counter = CountVectorizer(binary=True, stop_words=fillers, token_pattern=_WORD.pattern)
    try:
        has_word = counter.fit_transform(documents)
    except ValueError:  # no text has a word
        return [[] for _ in members]
    words, totals, found = counter.get_feature_names_out(), has_word.sum(axis=0).A1, []
    for rows in members:
        counts = has_word[rows].sum(axis=0).A1
        inside, outside = counts / len(rows), (totals - counts + 1) / (len(texts) - len(rows) + 1)
        outside = outside if len(rows) < len(texts) else np.full_like(inside, 0.01)
        scores = inside * np.log(np.maximum(inside / outside, 1)) * (counts >= min(2, len(rows)))
        best = np.argsort(-scores, kind="stable")[:_KEY_WORDS]
        found.append(words[best[scores[best] > 0]].tolist())
    return found
