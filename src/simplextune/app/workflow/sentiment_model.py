"""Guessing the sentiment towards each category of a text, with no labels.

A text is split into clauses. Two logistic regressions on the frozen backbone's embeddings, fitted
to model-written phrases, give each clause a polarity and a neutrality. A category gets their mean
over the clauses, weighted by the model's probability of that category in each, blended with the
whole text's. The phrases are English, and a multilingual backbone carries them to other languages.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import cycle
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from simplextune.app.parsing.labels import names_in
from simplextune.app.parsing.sentiments import SENTIMENTS, Sentiments, check_has_sentiment
from simplextune.errors import collect_notices
from simplextune.tasks import Text
from simplextune.tasks.texts import cleaned

# The whole text's part in the blend. It carries the negation and irony that a clause alone lacks.
WHOLE_TEXT_WEIGHT = 0.3
# The logit of "mixed" is the weaker of the strongest praise and the strongest complaint, less this.
_MIXED_ABOVE = 1.0
_SUBJECTS_PER_PHRASE = 3
_TEXTS_AT_ONCE = 1024

_CONTRASTS = (
    "but however although though yet whereas while except despite unfortunately "
    "aber jedoch obwohl allerdings leider mais cependant pourtant malheureusement "
    "pero aunque però purtroppo porém maar helaas"
)
_BOUNDARY = re.compile(
    r"(?<=[.!?;,:])\s+|\s[-\u2013\u2014]+\s|\.{2,}|[()\n\u3002\uff01\uff0c\uff1b\uff1f]"
    rf"|\s(?=(?:{'|'.join(_CONTRASTS.split())})\b)",
    re.IGNORECASE,
)
_heads: "WeakKeyDictionary[Any, _Head]" = WeakKeyDictionary()  # by the backbone


def guess_sentiments(
    model: Any, texts: Sequence[Text | None], labels: Sequence[Any]
) -> list[Sentiments]:
    """The likeliest sentiment for each of each text's labels: one, a list of them, or None."""
    wanted = [list(map(str, names_in(label))) for label in labels]
    rows = [row for row, text in enumerate(texts) if text is not None and wanted[row]]
    categories = list(dict.fromkeys(name for row in rows for name in wanted[row]))
    guesses: list[Sentiments] = [{} for _ in texts]
    scores = score_sentiments(model, [texts[row] or "" for row in rows], categories)
    for row, best in zip(rows, scores.argmax(axis=2), strict=True):
        guesses[row] = {name: SENTIMENTS[best[categories.index(name)]] for name in wanted[row]}
    return guesses


def score_sentiments(model: Any, texts: Sequence[Text], categories: Sequence[str]) -> np.ndarray:
    """The probability of each of `SENTIMENTS`, if a text has a category: (texts, categories, 4).

    They are not calibrated. For a category that the model lacks, all clauses count equally.
    """
    if saved := getattr(model, "saved_sentiments", None):  # The page stores its model's answers.
        return saved(texts, categories)
    check_has_sentiment(model.task_, model.manifest_.pairs)
    scores = np.zeros((len(texts), len(categories), len(SENTIMENTS)), np.float32)
    with collect_notices():  # Predicting has given those about these texts.
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batch = slice(start, start + _TEXTS_AT_ONCE)
            logits = _logits(model, list(map(str, cleaned(texts[batch]))), categories)
            scores[batch] = softmax(logits, axis=2)
    return scores


def clauses_of(text: str) -> list[str]:
    """The text split at punctuation and before words such as "but". A lone word joins the next."""
    clauses: list[str] = []
    for part in (part.strip(" ,;:") for part in _BOUNDARY.split(text) if re.search(r"\w", part)):
        if clauses and (_is_one_word(part) or _is_one_word(clauses[-1])):
            clauses[-1] += f", {part}"
        else:
            clauses.append(part)
    return clauses if len(clauses) > 1 else [text]


def _is_one_word(text: str) -> bool:
    """Chinese and Japanese have no spaces, and about two characters a word."""
    return " " not in text and not re.search("[\u3040-\u9fff]{3}", text)


def _logits(model: Any, texts: list[str], categories: Sequence[str]) -> np.ndarray:
    if model.backbone_ not in _heads:
        _heads[model.backbone_] = _Head.fit(model)
    split = list(map(clauses_of, texts))
    parts = list(dict.fromkeys(clause for each in split if len(each) > 1 for clause in each))
    read = list(dict.fromkeys([*parts, *texts]))
    index = {text: position for position, text in enumerate(read)}
    polarity, neutrality = _heads[model.backbone_].logits(_frozen(model, read))
    relevance, known = np.ones((len(read), len(categories))), list(map(str, model.task_.labels))
    if parts:
        probabilities = model.predict_proba(parts)
        for column, name in enumerate(categories):
            if name in known:
                relevance[: len(parts), column] = probabilities[:, known.index(name)] ** 2 + 1e-12

    logits = np.zeros((len(texts), len(categories), len(SENTIMENTS)))
    for row, (text, clauses) in enumerate(zip(texts, split, strict=True)):
        own = [index[clause] for clause in clauses]
        weights = relevance[own]  # (clauses, categories)
        positive, neutral = (
            (1 - WHOLE_TEXT_WEIGHT) * (x[own] @ weights) / weights.sum(axis=0)
            + WHOLE_TEXT_WEIGHT * x[index[text]]
            for x in (polarity, neutrality)
        )
        opinions = polarity[own, None] * weights / weights.max(axis=0)
        mixed = np.minimum(opinions.max(axis=0), -opinions.min(axis=0)) - _MIXED_ABOVE
        logits[row] = np.stack([positive, -positive, neutral, mixed], axis=1)
    return logits


@dataclass
class _Head:
    centre: np.ndarray
    polarity: LogisticRegression
    neutrality: LogisticRegression

    @classmethod
    def fit(cls, model: Any) -> Self:
        phrases, sentiments = _phrases()
        embeddings = _frozen(model, phrases)
        centre, takes_sides = embeddings.mean(axis=0), sentiments != "neutral"
        features, is_positive = normalize(embeddings - centre), sentiments == "positive"
        polarity = LogisticRegression().fit(features[takes_sides], is_positive[takes_sides])
        return cls(centre, polarity, LogisticRegression(C=10).fit(features, ~takes_sides))

    def logits(self, embeddings: np.ndarray) -> list[np.ndarray]:
        features = normalize(embeddings - self.centre)
        return [each.decision_function(features) for each in (self.polarity, self.neutrality)]


def _phrases() -> tuple[list[str], np.ndarray]:
    """The phrases, with subjects filled in, and the sentiment of each."""
    listed = json.loads(files(__package__).joinpath("sentiment_phrases.json").read_bytes())
    subjects = cycle(listed["subjects"])
    rows = [
        (phrase.format(next(subjects)), sentiment)
        for sentiment in ("positive", "negative", "neutral")
        for phrase in listed[sentiment]
        for _ in range(_SUBJECTS_PER_PHRASE if "{}" in phrase else 1)
    ]
    return [phrase for phrase, _ in rows], np.array([sentiment for _, sentiment in rows])


def _frozen(model: Any, texts: list[str]) -> np.ndarray:
    return normalize(model.assess(texts, baseline=True, embed=True).embeddings)
