"""Whether `summarize` keeps its promises, over many random draws from files with known labels.

    python benchmarks/audit.py coverage DATA [--repeats N]
    python benchmarks/audit.py guess    DATA [--repeats N]
    python benchmarks/audit.py novelty  DATA [--repeats N] [--backbone ID]

DATA holds sheets/<name>/sheet.csv and tasks/<name>/train.csv, with the columns text and label.
The models are linear ones on TF-IDF, since the promises are for any model.
"""

import argparse
import warnings
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier

from simplextune.app.workflow.audit_checks import looks_random
from simplextune.audit.estimates import Mean, ScoredRows, Shares
from simplextune.audit.figures import (
    Accuracy,
    Grouping,
    Level,
    breakdowns,
    find_changes,
    whole_figures,
)
from simplextune.audit.novelty import compare

ONE_LABEL = ["nhs_themes", "support_chat", "germeval_abuse", "congress_bills"]
SEVERAL_LABELS, NUMBERS = "restaurant_aspects", "sst5"
RATINGS = ["very negative", "negative", "neutral", "positive", "very positive"]
FILE_ROWS, GROUPS, TARGET = 600, 3, 0.8
# One audit of the whole file, or one of each group.
AUDITS = [[50], [100], [300], [100, 30, 30]]
INTENTS, KNOWN_INTENTS, NEW_INTENTS, NEW_SHARE = 24, 12, 2, 0.1


@dataclass
class Labelled:
    """A data set in a random order. `truth` has a column for each category, or one number."""

    name: str
    texts: list[str]
    features: np.ndarray
    truth: np.ndarray

    @classmethod
    def read(cls, data: Path, name: str) -> "Labelled":
        path = f"tasks/{name}/train.csv" if name == NUMBERS else f"sheets/{name}/sheet.csv"
        rows = pd.read_csv(data / path, keep_default_na=False).sample(frac=1, random_state=0)[:4000]
        if name == NUMBERS:
            truth = rows.label.map(RATINGS.index).to_frame()
        else:
            truth = rows.label.str.get_dummies("|")
        features = TfidfVectorizer(sublinear_tf=True).fit_transform(rows.text)
        return cls(name, list(rows.text), features, truth.to_numpy(float))

    def scores(self, trained: np.ndarray) -> np.ndarray:
        """The scores for every row, of a model that learns from some."""
        features, truth = self.features[trained], self.truth[trained]
        if self.name == NUMBERS:
            return Ridge().fit(features, truth[:, 0]).predict(self.features)[:, None]
        head = OneVsRestClassifier(LogisticRegression(C=30, solver="liblinear"))
        with warnings.catch_warnings(action="ignore"):  # A rare category may have no row.
            found = head.fit(features, truth).predict_proba(self.features)
        return found / found.sum(axis=1, keepdims=True) if self.name in ONE_LABEL else found


def holds(intervals: list, truth: np.ndarray) -> np.ndarray:
    low, high = np.array([(each["low"], each["high"]) for each in intervals]).T
    return (low - 1e-9 <= truth) & (truth <= high + 1e-9)


def one_audit(
    file: Labelled, scores: np.ndarray, sizes: list[int], random: np.random.Generator
) -> dict[str, float]:
    """Split the file into groups that differ only by chance, but make the model useless in one."""
    group, truth = random.permutation(FILE_ROWS) % GROUPS, file.truth[:FILE_ROWS]
    scores = scores[:FILE_ROWS].copy()
    scores[group == GROUPS - 1] = random.permutation(scores[group == GROUPS - 1])
    strata, (audited, nothing) = group * (len(sizes) > 1), np.zeros((2, FILE_ROWS), bool)
    for stratum, size in enumerate(sizes):
        audited[random.choice(np.flatnonzero(strata == stratum), size, replace=False)] = True
    rows, exclusive = ScoredRows(scores, truth, audited, nothing, strata, nothing), False
    if file.name == NUMBERS:
        estimator, accuracy = Mean(rows), None
    else:
        exclusive = file.name in ONE_LABEL
        top = scores.max(axis=1)
        predicted = scores == top[:, None] if exclusive else scores >= 0.5
        confidence = top if exclusive else np.maximum(scores, 1 - scores).prod(axis=1)
        estimator, accuracy = Shares(rows, exclusive), Accuracy(rows, predicted, confidence, TARGET)
    grouping = Grouping([], {str(each): group == each for each in range(GROUPS)})
    whole, (found,) = whole_figures(estimator, accuracy), breakdowns(estimator, None, [grouping])
    find_changes([(estimator, Level([], whole, [found]))])
    in_groups = [
        holds(found.groups[name].means, truth[part].mean(axis=0))
        for name, part in grouping.members.items()
    ]
    result = {
        "The file": holds(whole.means, truth.mean(axis=0)).mean(),
        "Groups": np.mean(in_groups),
        "False differences": bool(found.changes),
    }
    if accuracy:
        safe = whole.auto_accept
        kept = accuracy.right[accuracy.confidence >= safe["min_confidence"]] if safe else [1]
        result["Accuracy"] = holds([whole.accuracy], accuracy.right.mean()).mean()
        result["Threshold too low"] = np.mean(kept) < TARGET
    return result


def coverage(options: argparse.Namespace) -> pd.DataFrame:
    """How often the intervals hold the truth, with a model from 20 labels and one from the rest."""
    random, results = np.random.default_rng(0), []
    for name in [*ONE_LABEL, SEVERAL_LABELS, NUMBERS]:
        file = Labelled.read(options.data, name)
        others = np.arange(FILE_ROWS, len(file.truth))
        for scores, sizes in product(map(file.scores, (others[:20], others)), AUDITS):
            key = {"set": name, "Audited rows": " + ".join(map(str, sizes))}
            results += [
                key | one_audit(file, scores, sizes, random) for _ in range(options.repeats)
            ]
    runs = pd.DataFrame(results).set_index(["Audited rows", "set"]).astype(float)
    by_set = runs.groupby(level=[0, 1], sort=False).mean().groupby(level=0, sort=False)
    lowest = by_set.min()[["The file", "Groups"]].min(axis=1)
    return by_set.mean().assign(**{"The lowest set": lowest})


def guess(options: argparse.Namespace) -> pd.DataFrame:
    """With 100 labels and no audit: the share of the rows that are put in the wrong total."""
    random, results = np.random.default_rng(0), []
    for name in ONE_LABEL:
        file = Labelled.read(options.data, name)
        true, size = file.truth.mean(axis=0), len(file.truth)
        for _ in range(options.repeats):
            order = random.permutation(size)
            confidence = file.scores(order[:30]).max(axis=1)
            hardest = order[30:][confidence[order[30:]].argsort()[:70]]
            for how, rows in {"Random": order[:100], "Hardest": np.r_[order[:30], hardest]}.items():
                scores, known = file.scores(rows), np.isin(np.arange(size), rows)
                nothing, typical = known & False, known & looks_random(file.texts, known, ~known)
                scored = ScoredRows(scores, file.truth, nothing, known, nothing * 0, typical)
                found = {
                    "summarize": Shares(scored, True).totals()[0, 0] / size,
                    "Counting predictions": np.eye(len(true))[scores.argmax(axis=1)].mean(axis=0),
                    "Counting labels": file.truth[rows].mean(axis=0),
                }
                errors = {way: abs(shares - true).sum() / 2 for way, shares in found.items()}
                results.append({"Labelled rows": how} | errors)
    return pd.DataFrame(results).groupby("Labelled rows", sort=False).mean()


def one_comparison(
    embeddings: np.ndarray, codes: np.ndarray, size: int, random: np.random.Generator
) -> dict[str, bool]:
    """Compare three files with as many usual rows. Every figure is from frozen embeddings."""
    intents, order = random.permutation(INTENTS), random.permutation(len(codes))
    known, new = intents[:KNOWN_INTENTS], intents[-NEW_INTENTS:]
    rest = order[np.isin(codes[order], known)]
    usual, later = rest[:size], rest[size:]
    sketches = np.packbits(embeddings > embeddings[usual].mean(axis=0), axis=1)
    weights = np.where(np.isin(codes[later], known[::2]), 1.5, 1)
    strangers = order[np.isin(codes[order], new)][: round(NEW_SHARE * size)]
    files = {
        "A new topic": np.r_[strangers, later][:size],
        "Nothing new": later[:size],
        "Half the topics grown by half": later[
            np.argsort(random.exponential(size=len(later)) / weights)[:size]
        ],
    }
    return {
        name: bool(compare(sketches[usual], sketches[rows], np.arange(size), rows < 0).is_new)
        for name, rows in files.items()
    }


def new_topics(options: argparse.Namespace) -> pd.DataFrame:
    """How often a file of Banking77's intents is said to hold something new."""
    from sentence_transformers import SentenceTransformer

    rows = pd.read_csv(options.data / "tasks/banking77/train.csv").drop_duplicates("text")
    rows = rows[rows.label.isin(rows.label.drop_duplicates().sample(INTENTS, random_state=0))]
    prompt = "query: " if "e5" in options.backbone else ""
    embeddings = SentenceTransformer(options.backbone).encode(list(rows.text), prompt=prompt)
    codes, random = pd.factorize(rows.label)[0], np.random.default_rng(0)
    results = [
        {"Rows on each side": size} | one_comparison(embeddings, codes, size, random)
        for size, _ in product((50, 200, 500), range(options.repeats))
    ]
    return pd.DataFrame(results).groupby("Rows on each side").mean()


def main() -> None:
    parts = {"coverage": (coverage, 200), "guess": (guess, 10), "novelty": (new_topics, 100)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int)
    parser.add_argument("--backbone", default="intfloat/e5-small-v2")
    options = parser.parse_args()
    run, repeats = parts[options.part]
    options.repeats = options.repeats or repeats
    print(run(options).to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
