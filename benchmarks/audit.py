"""Whether `summarize` keeps its promises, over many random audits of files with known labels.

    python benchmarks/audit.py DATA [--sets ...] [--sizes 50 100 300] [--repeats 1000] [--cache DIR]

DATA is as in fewshot.py. Each file has 2,000 rows, and a good and a bad model (audit_models.py).
Finished results are kept in the cache folder, so a run can be stopped and resumed.
"""

import argparse
import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from audit_models import Scored, scored
from scipy import stats
from sklearn.preprocessing import MultiLabelBinarizer
from speed_timing import print_table

from simplextune import summarize
from simplextune.audit.threshold import Thresholds

SETS = ["ag_news", "cr", "trec", "emotion", "banking77", "go_emotions", "sst5"]
RARE = 0.02
TARGETS = (0.95, 0.8)


def simulate(file: Scored, size: int, repeats: int) -> dict[str, Any]:
    """Audit a file again and again, and compare each answer with the truth."""
    random = np.random.default_rng(size)
    samples = np.array(
        [random.choice(len(file.truth), size, replace=False) for _ in range(repeats)]
    )
    audits = [{row: file.truth[row] for row in sample.tolist()} for sample in samples]
    if file.classes is None:
        truth = np.array(file.truth)
        bounds = _bounds([[summarize(file.outputs, None, audit)["mean"]] for audit in audits])
        alone = 2 * stats.t.ppf(0.975, size - 1) * stats.sem(truth[samples], axis=1)
        return {
            "covered": _covered(bounds, truth.mean()).mean(),
            "width": np.ptp(bounds, axis=-1).mean() / alone.mean(),
        }

    truth, right, confidence = _answers(file)
    found = [summarize(file.outputs, file.classes, audit) for audit in audits]
    shares = _bounds([[each["shares"][name] for name in file.classes] for each in found])
    accuracy = _bounds([[each["accuracy"]] for each in found])
    covered, rare = _covered(shares, truth.mean(axis=0)), truth.mean(axis=0) < RARE
    result = {
        "accuracy": right.mean(),
        "covered": covered.mean(),
        "rare_covered": covered[:, rare].mean() if rare.any() else None,
        "least_covered": covered.mean(axis=0).min(),
        "accuracy_covered": _covered(accuracy, right.mean()).mean(),
    }
    for name, bounds, counts in (
        ("", shares, truth[samples].sum(axis=1)),
        ("accuracy_", accuracy, right[samples].sum(axis=1)),
    ):
        for method in ("wilson", "exact"):
            alone = _widths_alone(size, method)[counts].mean()
            result[f"{name}width_{method}"] = np.ptp(bounds, axis=-1).mean() / alone
    for target in TARGETS:
        offers = [each["auto_accept"] for each in found]
        if target != TARGETS[0]:
            offers = [_offer(confidence, right, sample, target) for sample in samples]
        made = [offer for offer in offers if offer]
        broken = sum(right[confidence >= x["min_confidence"]].mean() < target for x in made)
        result[f"broken_{target}"] = broken / repeats
        running = np.cumsum(right[np.argsort(-confidence)]) / np.arange(1, len(right) + 1)
        result[f"possible_{target}"] = np.flatnonzero(np.r_[True, running >= target])[-1] / len(
            right
        )
        result[f"accepted_{target}"] = sum(offer["share"] for offer in made) / repeats
    return result


def _offer(confidence: np.ndarray, right: np.ndarray, sample: np.ndarray, target: float) -> Any:
    """What `summarize` would give as auto_accept, without computing the intervals again."""
    return Thresholds.count(confidence, sample, right[sample]).loosest_safe(target)


def _answers(file: Scored) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The true labels as a 0/1 matrix, whether each row is wholly right, and its confidence."""
    p, coder = file.outputs, MultiLabelBinarizer(classes=file.classes)
    if isinstance(file.truth[0], list):
        truth = coder.fit_transform(file.truth)
        return truth, (truth == (p >= 0.5)).all(axis=1), np.maximum(p, 1 - p).prod(axis=1)
    truth = coder.fit_transform([[label] for label in file.truth])
    return truth, np.array(file.classes)[p.argmax(axis=1)] == file.truth, p.max(axis=1)


def _bounds(intervals: list[list[dict[str, float]]]) -> np.ndarray:
    return np.array([[(each["low"], each["high"]) for each in row] for row in intervals])


def _covered(bounds: np.ndarray, truth: Any) -> np.ndarray:
    return (bounds[..., 0] <= truth + 1e-12) & (truth <= bounds[..., 1] + 1e-12)


@cache
def _widths_alone(size: int, method: str) -> np.ndarray:
    """The width of SciPy's 95% interval from the audit alone, for each possible count."""
    tests = (stats.binomtest(count, size) for count in range(size + 1))
    return np.array([np.ptp(test.proportion_ci(method=method)) for test in tests])


def _print(results: dict[tuple[str, str, int], dict[str, Any]], sizes: list[int]) -> None:
    """One line for each set and model. A cell has a figure for each size of audit."""

    def table(title: str, columns: dict[str, tuple[str, str]]) -> None:
        lines = []
        for name, model in dict.fromkeys(key[:2] for key in results):
            runs = [results[name, model, size] for size in sizes]
            cells = [
                " / ".join(format(run[key], spec) for run in runs)
                if runs[0].get(key) is not None
                else ""
                for key, spec in columns.values()
            ]
            accuracy = f" ({runs[0]['accuracy']:.0%})" if "accuracy" in runs[0] else ""
            if any(cells):
                lines.append([name, model + accuracy, *(cell.replace("%", "") for cell in cells)])
        heading = f"{title}, for audits of {' / '.join(map(str, sizes))} rows"
        print_table(heading, ["Set", "Model (accuracy)", *columns], lines)

    table(
        "Coverage in percent",
        {
            "Shares, or the mean": ("covered", ".1%"),
            "Rare classes": ("rare_covered", ".1%"),
            "Worst class": ("least_covered", ".1%"),
            "Accuracy": ("accuracy_covered", ".1%"),
        },
    )
    table(
        "Width over that of the audit alone",
        {
            "Shares, Wilson": ("width_wilson", ".2f"),
            "Shares, exact": ("width_exact", ".2f"),
            "Accuracy, Wilson": ("accuracy_width_wilson", ".2f"),
            "Mean, t": ("width", ".2f"),
        },
    )
    table(
        "Thresholds in percent",
        {
            f"{what}, target {target:.0%}": (f"{key}_{target}", spec)
            for target in TARGETS
            for what, key, spec in (
                ("Broken", "broken", ".1%"),
                ("Rows accepted", "accepted", ".0%"),
                ("Most possible", "possible", ".0%"),
            )
        },
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[50, 100, 300])
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--cache", type=Path, default=Path("build/audit"))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in options.sets:
        for model in ("good", "bad"):
            file = scored(options.data / name, good=model == "good")
            for size in options.sizes:
                saved = options.cache / f"{name}-{model}-{size}-{options.repeats}.json"
                if not saved.exists():
                    saved.write_text(json.dumps(simulate(file, size, options.repeats)))
                results[name, model, size] = json.loads(saved.read_text())
    _print(results, options.sizes)


if __name__ == "__main__":
    main()
