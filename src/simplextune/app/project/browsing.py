"""Rows for the user to look at: the next one, a screenful, search results, and likely mistakes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from simplextune.app.parsing.sentiments import SENTIMENTS
from simplextune.app.project.learner import Learner
from simplextune.app.project.ranking import Curve, Guesses, Ranking, features_of, learning_curve
from simplextune.app.project.snapshot import Snapshot
from simplextune.audit.themes import Theme, find_themes
from simplextune.errors import collect_notices

SIMILAR_ROWS = 3
SCREENFUL = 10
THEME_ROWS = 2000
_SAMPLE_ROWS = 1000
_COMPARED_LABELS = 5000
_FOLDS = 5
_ROWS_PER_CHUNK = 8192


@dataclass
class Row:
    """One distinct text.

    Attributes
    ----------
    key : str
        What identifies it in `Project.label`.
    line, copies : int
        The line of its first occurrence in the file, and the number of rows that have it. Both
        are 0 for a text of an earlier file.
    file : str
        The file's name, in a list of rows from several.
    label, guess, teacher : list of str, or None
        The ids of the user's categories, of the model's, and of a language model's.
    scores : dict
        A number from 0 to 1 for each category's id. They rank, and are not calibrated.
    by : str
        The colleague who gave the label, or "" for the user.
    sentiments, guessed_sentiments : dict
        The user's and the trained model's, by category id. Only listed rows have the model's.
    """

    key: str
    text: str
    line: int
    copies: int
    label: list[str] | None = None
    guess: list[str] | None = None
    scores: dict[str, float] = field(default_factory=dict)
    teacher: list[str] | None = None
    by: str = ""
    file: str = ""
    sentiments: dict[str, str] = field(default_factory=dict)
    guessed_sentiments: dict[str, str] = field(default_factory=dict)


@dataclass
class Reasons:
    """The words that counted most towards a guess, and the most similar labelled rows."""

    key_words: list[str]
    similar: list[Row]


class Browser:
    """Chooses rows to show. It never shows a guess for an audited row, to keep the audit blind."""

    def __init__(self, current: Callable[[], Snapshot], learner: Learner) -> None:
        self._current, self._learner = current, learner

    def next_row(self) -> Row | None:
        """The most useful text to label. Until the model is ready, it is a random one."""
        snapshot, ranking = self._view()
        queued = (index for index in (ranking.queue if ranking else ()) if snapshot.is_open[index])
        index = next(queued, int(snapshot.is_open.argmax()) if snapshot.is_open.any() else None)
        return None if index is None else rows_of(snapshot, [index], ranking)[0]

    def next_audit_row(self) -> Row | None:
        snapshot = self._current()
        return next(iter(rows_of(snapshot, snapshot.audit_to_do[:1])), None)

    def next_skipped_row(self) -> Row | None:
        snapshot, ranking = self._view()
        return next(iter(rows_of(snapshot, snapshot.skipped[:1], ranking)), None)

    def labelled(self, category: str | None = None, audit: bool = False) -> list[Row]:
        """The labelled texts, of one category or of the audit, the latest first, with no guess."""
        snapshot = self._current()
        chosen = [
            index
            for index, ids in reversed(snapshot.labels.items())
            if category in (None, *ids) and (index in snapshot.audited or not audit)
        ]
        return rows_of(snapshot, chosen)

    def row(self, key: str) -> Row:
        return self.rows([key])[0]

    def rows(self, keys: Sequence[str]) -> list[Row]:
        snapshot, ranking = self._view()
        rows = rows_of(snapshot, list(map(snapshot.rows.index_of, keys)), ranking)
        return self._with_sentiments(snapshot, rows)

    def reasons(self, key: str) -> Reasons:
        snapshot, ranking = self._view()
        index = snapshot.rows.index_of(key)
        if not ranking or not ranking.head or not _may_guess(snapshot, ranking, index):
            return Reasons([], [])
        encoder, centre = ranking.encoder, ranking.head.centre
        labelled = [i for i in snapshot.training if i != index and encoder.ready[i]]
        labelled = labelled[-_COMPARED_LABELS:]
        features = features_of(encoder.vectors[[index, *labelled]], centre)
        similarity = features[1:] @ features[0]
        nearest = [labelled[x] for x in np.argsort(-similarity)[:SIMILAR_ROWS] if similarity[x] > 0]
        words = encoder.key_words(ranking.head, snapshot.rows.texts[index])
        # Filler words score highly because of their context, but tell a reader nothing.
        words = [word for word in words if not _is_filler(word, snapshot.rows.fillers)]
        return Reasons(words, rows_of(snapshot, nearest))

    def screenful(self, category: str, count: int = SCREENFUL) -> list[Row]:
        """The unlabelled texts that most look like one category."""
        snapshot, ranking = self._view()
        if not ranking or not ranking.head or category not in ranking.head.task.labels:
            return []
        indices = np.flatnonzero(snapshot.is_open & ranking.encoder.ready)
        scores = ranking.head.guess(indices).scores[:, ranking.head.task.labels.index(category)]
        return rows_of(snapshot, indices[np.argsort(-scores)[:count]].tolist(), ranking)

    def search(self, query: str, count: int = SCREENFUL) -> tuple[list[Row], int]:
        """Unlabelled texts: those that hold every word of the query, then those close in meaning.

        Also returns how many hold the words. Only here can a non-answer be found, to label it.
        """
        snapshot, ranking = self._view()
        words, texts = query.casefold().split(), snapshot.rows.texts
        if not words:
            return [], 0
        indices = np.flatnonzero(snapshot.is_undecided)
        folded = (texts[index].casefold() for index in indices.tolist())
        has_words = np.array([all(word in text for word in words) for text in folded], bool)
        closeness = self._closeness(snapshot, query)[indices]
        closeness[~snapshot.rows.is_answer[indices]] = -np.inf
        best = np.lexsort((-closeness, ~has_words))[:count]
        best = best[has_words[best] | np.isfinite(closeness[best])]
        return rows_of(snapshot, indices[best].tolist(), ranking), int(has_words.sum())

    def review(self, category: str | None = None, count: int = 50) -> tuple[list[Row], int]:
        """The user's labels, the likely mistakes first, and how many there are in all.

        Each guess is from a head that did not see the row's label, on frozen embeddings, because
        the trained model has learnt the mistakes too. A rechecked label gets no guess.
        Audited rows are left out: correcting only those that the model disputes would flatter it.
        """
        snapshot, _ = self._view()
        labels, encoder = snapshot.training, self._learner.frozen
        doubts, guesses = dict.fromkeys(labels, -1.0), {}
        if encoder and encoder.rows is snapshot.rows:
            embedded = [index for index in labels if encoder.ready[index]]
            for fold in filter(None, (embedded[start::_FOLDS] for start in range(_FOLDS))):
                held = set(fold)
                with collect_notices():
                    rest = {index: ids for index, ids in labels.items() if index not in held}
                    head = encoder.fit_head(snapshot, rest)
                if head is None:
                    continue
                found = head.guess(fold)
                for place, index in enumerate(fold):
                    if not snapshot.decisions[index].checked:
                        doubts[index] = _doubt(found, place, labels[index])
                        guesses[index] = found.ids(place)
        chosen = [index for index, ids in labels.items() if category is None or category in ids]
        disputed = {
            index
            for index in chosen
            if snapshot.teacher.get(index, labels[index]) != labels[index]
            and not snapshot.decisions[index].checked
        }
        chosen.sort(key=lambda i: (guesses.get(i, labels[i]) == labels[i], -doubts[i], -i))
        chosen.sort(key=lambda index: index not in disputed)
        rows = rows_of(snapshot, chosen[:count])
        for row, index in zip(rows, chosen, strict=False):
            row.guess, row.teacher = guesses.get(index), row.teacher if index in disputed else None
        return self._with_sentiments(snapshot, rows), len(chosen)

    def themes(self, count: int) -> list[tuple[float, Theme]] | None:
        """Groups of similar texts, each with its share. None until enough texts are embedded."""
        snapshot, _ = self._view()
        encoder = self._learner.frozen
        if not encoder or encoder.rows is not snapshot.rows:
            return None
        indices = np.flatnonzero(encoder.ready & snapshot.rows.is_answer)[:THEME_ROWS]
        if len(indices) < min(snapshot.rows.is_answer.sum(), _SAMPLE_ROWS):
            return None
        if not len(indices):
            return []
        vectors = encoder.vectors[indices]
        features = features_of(vectors, vectors.mean(axis=0, dtype=np.float32))
        texts = [snapshot.rows.texts[index] for index in indices]
        return [(len(x.rows) / len(texts), x) for x in find_themes(features, texts, count=count)]

    def learning_curve(self) -> Curve | None:
        snapshot, encoder = self._view()[0], self._learner.frozen
        if not encoder or encoder.rows is not snapshot.rows:
            return None
        return learning_curve(snapshot, encoder)

    def _view(self) -> tuple[Snapshot, Ranking | None]:
        """The current snapshot, and the latest ranking unless the file has been reread since."""
        self._learner.catch_up()
        snapshot, ranking = self._current(), self._learner.ranking
        return snapshot, ranking if ranking and ranking.snapshot.rows is snapshot.rows else None

    def _with_sentiments(self, snapshot: Snapshot, rows: list[Row]) -> list[Row]:
        model = self._learner.trained
        if snapshot.state.has_sentiment and model and model.fits(snapshot):
            names = [each.name for each in snapshot.categories.values()]
            scores = model.saved_sentiments([row.text for row in rows], names)
            for row, codes in zip(rows, scores.argmax(axis=2).tolist(), strict=True):
                if snapshot.rows.indices[row.key] not in snapshot.audited:
                    felt = (SENTIMENTS[code] for code in codes)
                    row.guessed_sentiments = dict(zip(snapshot.categories, felt, strict=True))
        return rows

    def _closeness(self, snapshot: Snapshot, query: str) -> np.ndarray:
        """Each text's similarity to a query, or minus infinity if it has not been embedded."""
        closeness, encoder = np.full(len(snapshot.rows), -np.inf), self._learner.frozen
        if not encoder or encoder.rows is not snapshot.rows or not encoder.ready.any():
            return closeness
        indices = np.flatnonzero(encoder.ready)
        centre = encoder.vectors[indices[:_SAMPLE_ROWS]].mean(axis=0, dtype=np.float32)
        # Short texts resemble each other. Subtracting the empty text removes what they share.
        wanted = features_of(encoder.embed(query)[None], encoder.embed(""))[0]
        for start in range(0, len(indices), _ROWS_PER_CHUNK):
            chunk = indices[start : start + _ROWS_PER_CHUNK]
            closeness[chunk] = features_of(encoder.vectors[chunk], centre) @ wanted
        return closeness


def rows_of(
    snapshot: Snapshot, indices: Sequence[int], ranking: Ranking | None = None
) -> list[Row]:
    """Rows to show. With a ranking, they have its guesses."""
    rows, found = snapshot.rows, []
    for index in indices:
        copies = int(rows.copies[index])
        line = rows.table.lines[rows.first_row[index]] if copies else 0
        row = Row(rows.keys[index], rows.texts[index], line, copies, snapshot.labels.get(index))
        if decision := snapshot.decisions.get(index):
            row.by, row.sentiments = decision.by, decision.sentiments
        row.teacher = None if index in snapshot.audited else snapshot.answer(index)
        if ranking and (head := ranking.head) and _may_guess(snapshot, ranking, index):
            guessed = head.guess([index])
            # The head may be one edit behind, and know a category that is gone.
            pairs = zip(guessed.categories, guessed.scores[0].tolist(), strict=True)
            row.scores = {id: round(x, 4) for id, x in pairs if id in snapshot.categories}
            guess = guessed.ids(0)
            row.guess = guess if all(id in row.scores for id in guess) else None
        found.append(row)
    return found


def _is_filler(word: str, fillers: frozenset[str]) -> bool:
    """The longer side of an apostrophe decides, as in "we're" and "l'hôtel"."""
    word = word.lower().replace("\u2019", "'")
    return word.endswith("n't") or max(word.split("'"), key=len) in fillers


def _may_guess(snapshot: Snapshot, ranking: Ranking, index: int) -> bool:
    is_read = ranking.encoder.ready[index] and snapshot.rows.is_answer[index]
    return bool(is_read) and index not in snapshot.audited


def _doubt(guesses: Guesses, row: int, ids: list[str]) -> float:
    """How doubtful a label is, from 0 to 2: max(other scores) + 1 - min(given categories')."""
    given, scores = np.isin(guesses.categories, ids), guesses.scores[row]
    return float(scores[~given].max(initial=0) + 1 - scores[given].min(initial=1))
