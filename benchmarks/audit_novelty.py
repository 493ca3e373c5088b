"""How often the test of what is new finds rows of new classes, and how often it errs.

    python benchmarks/audit_novelty.py DATA [--cases ...] [--runs 100] [--backbone ID] [--cache DIR]

DATA is as in fewshot.py. Each run draws new classes, usual rows and files. No adapter is trained,
because the test of clusters uses frozen embeddings. The count of far rows uses them here too.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from speed_timing import print_table

from simplextune.audit.novelty import compare
from simplextune.tasks import novelty
from simplextune.training.pool import REFERENCE_EVERY
from simplextune.training.usual_rows import UsualRows

NEW_SHARE = 0.1
SHOTS = 8
ROWS = {"banking77": 10_003, "trec": 3000, "ag_news": 2400}


@dataclass
class Case:
    """A data set, how many of its classes are known and new, and the sizes of the two samples."""

    data: str
    known: int
    new: int
    usual_rows: int
    file_rows: int


CASES = {
    "intents": Case("banking77", 12, 2, 600, 500),
    "intents-small": Case("banking77", 12, 2, 200, 200),
    "intents-many": Case("banking77", 75, 2, 1000, 1000),
    "news": Case("ag_news", 3, 1, 1000, 500),
    "questions": Case("trec", 5, 1, 1000, 500),
}


def embedded(folder: Path, backbone: str, cache: Path) -> tuple[np.ndarray, np.ndarray]:
    """The frozen embeddings and the class codes of some distinct rows of train.csv."""
    rows = pd.read_csv(folder / "train.csv", dtype=str, keep_default_na=False)
    rows = rows.drop_duplicates("text").sample(frac=1, random_state=0)[: ROWS[folder.name]]
    saved = cache / f"{folder.name}-{backbone.rpartition('/')[2]}.npy"
    if not saved.exists():
        from sentence_transformers import SentenceTransformer

        cache.mkdir(parents=True, exist_ok=True)
        prompt = "query: " if "e5" in backbone else ""
        np.save(saved, SentenceTransformer(backbone).encode(list(rows.text), prompt=prompt))
    return np.load(saved), pd.factorize(rows.label)[0]


def one_run(case: Case, embeddings: np.ndarray, codes: np.ndarray, seed: int) -> list[float]:
    """The figures of one row of the table, for one draw."""
    random = np.random.default_rng(seed)
    classes, order = random.permutation(codes.max() + 1), random.permutation(len(codes))
    n_new = round(NEW_SHARE * case.file_rows)
    # The new classes are the first with enough rows.
    new = classes[np.bincount(codes)[classes] >= n_new][: case.new]
    known = classes[~np.isin(classes, new)][: case.known]
    labelled = np.concatenate([order[codes[order] == each][:SHOTS] for each in known])
    rest = order[np.isin(codes[order], known) & ~np.isin(order, labelled)]
    usual, later = rest[: case.usual_rows], rest[case.usual_rows :]

    means = novelty.class_means(embeddings[labelled, None], codes[labelled])
    distances = novelty.distances(embeddings[:, None], means)
    far = distances > np.quantile(distances[usual[::REFERENCE_EVERY]], 0.95)
    sketches = UsualRows(embeddings[usual].mean(axis=0), np.zeros(0)).sketch(embeddings)

    def tested(rows: np.ndarray) -> novelty.Novelty:
        return compare(sketches[usual], sketches[rows], np.arange(len(rows)), far[rows])

    # Another month's mix: half of the classes become 1.5 times as common as the others.
    weights = np.where(np.isin(codes[later], known[::2]), 1.5, 1)
    mixed = later[np.argsort(random.exponential(size=len(later)) / weights)][: case.file_rows]
    strangers = order[np.isin(codes[order], new)][:n_new]
    found = tested(np.r_[strangers, later[: case.file_rows - n_new]])
    hits = (found.rows < n_new).sum() if found.is_new else np.nan
    return [
        bool(found.is_new),
        bool(tested(later[: case.file_rows]).is_new),
        bool(tested(mixed).is_new),
        hits / max(len(found.rows), 1),
        hits / n_new,
        far[strangers].mean(),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--backbone", default="intfloat/e5-small-v2")
    parser.add_argument("--cache", type=Path, default=Path("build/audit"))
    options = parser.parse_args()
    lines = []
    for name in options.cases:
        case = CASES[name]
        rows = embedded(options.data / case.data, options.backbone, options.cache)
        runs = np.array([one_run(case, *rows, seed) for seed in range(options.runs)], float)
        sizes = f"{case.known} + {case.new}", f"{case.usual_rows:,}, {case.file_rows:,}"
        lines.append([case.data, *sizes, *(f"{x:.0%}" for x in np.nanmean(runs, axis=0))])
    header = ["Set", "Known + new classes", "Usual rows, file rows", "Flagged", "False alarms"]
    header += ["With another mix", "Precision", "Recall", "New rows that are unfamiliar"]
    print_table(f"{NEW_SHARE:.0%} new rows, {options.runs} runs", header, lines)


if __name__ == "__main__":
    main()
