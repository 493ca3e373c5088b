"""Frozen features beside the backbone's, which teach during a fit and are not saved."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.random_projection import SparseRandomProjection

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.backbones.names import SECOND_ENCODERS
from simplextune.errors import BackboneError, notify
from simplextune.methods.evidence import LABELLED, Evidence
from simplextune.methods.problem import Dataset, Problem
from simplextune.tasks import HeadSettings
from simplextune.training.model import frozen_model

# With more labelled pieces than this, the adapters outdo the other views, whose cost grows faster.
MOST_LABELLED_PIECES = 3000
# Random projection to this width changes a cosine by about 0.016.
_NGRAM_FEATURES = 4096
_MOST_CHARACTERS = 2000


def other_views(problem: Problem, evidence: Evidence, dataset: Dataset) -> list[np.ndarray]:
    """A second encoder's embeddings of the pieces, and their character n-grams.

    They reach the model only through its answers on the pool, so without a pool there are none.
    """
    recipe, views, encoder = problem.recipe, [], _second_encoder(problem)
    texts = [text for text in dataset.strings if isinstance(text, str)]  # and not pairs
    has_many_labels = evidence.pieces_of(LABELLED).sum() > MOST_LABELLED_PIECES
    if not texts or not evidence.has_pool or has_many_labels:
        return []

    def centred(features: np.ndarray) -> np.ndarray:
        return normalize(features - features[evidence.from_sheet].mean(axis=0))

    if encoder:
        views.append(centred(embed(encoder, texts)))
    if recipe.ngram_weight:
        views.append(recipe.ngram_weight**0.5 * centred(ngrams(texts)))
    return views


def _second_encoder(problem: Problem) -> Backbone | None:
    """It is fetched with the backbone, by any first fit, so that later ones need no network."""
    if not (
        problem.recipe.second_encoder and (name := SECOND_ENCODERS.get(problem.recipe.backbone))
    ):
        return None
    try:
        encoder = load_backbone(locate(name), problem.backbone.device)
    except BackboneError as error:
        notify(f"The fit goes on without its second encoder, which adds a little accuracy. {error}")
        return None
    return encoder.with_mixed_precision() if problem.recipe.mixed_precision else encoder


def embed(encoder: Backbone, texts: list[str]) -> np.ndarray:
    """A sentence encoder's own embeddings."""
    head = HeadSettings(outputs=1, n_vertices=1, pooling=encoder.resolve_pooling(None))
    tokens = encoder.tokenize(texts, encoder.conventions.max_length or 256)[0]
    return normalize(frozen_model(encoder, head).infer([(x,) for x in tokens])[0][:, 0].numpy())


def ngrams(texts: list[str]) -> np.ndarray:
    """The TF-IDF of runs of 3 to 5 characters, as dense features. These suit any language."""
    counter = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, dtype=np.float32
    )
    counts = counter.fit_transform([text[:_MOST_CHARACTERS].strip() or "." for text in texts])
    if counts.shape[1] <= _NGRAM_FEATURES:
        return counts.toarray()
    projection = SparseRandomProjection(_NGRAM_FEATURES, dense_output=True, random_state=0)
    return projection.fit_transform(counts)
