"""What the experiments' reports share: tables, the wording of a figure, and notes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from simplextune.bench.glue_data import TASKS
from simplextune.bench.records import Record
from simplextune.errors import count

MOST_NOTICES = 3


@dataclass
class ResultTable:
    """Cells of text. The first row is the heading."""

    title: str
    rows: list[list[str]]


@dataclass
class Report:
    """Tables, their notes, and the plots that were written."""

    tables: list[ResultTable]
    notes: list[str]
    plots: list[Path] = field(default_factory=list)


def spread(scores: Sequence[float] | np.ndarray) -> str:
    """The mean of some fractions, in percent, with their standard deviation."""
    if not len(scores):
        return "-"
    deviation = f" ±{100 * np.std(scores, ddof=1):.1f}" if len(scores) > 1 else ""
    return f"{100 * np.mean(scores):.1f}{deviation}"


def estimate(values: Sequence[float] | np.ndarray, sign: str = "") -> str:
    """The mean of some fractions, in percent, with Student's 95% interval if there are several."""
    if not len(values):
        return "-"
    mean = 100 * np.mean(values)
    if len(values) == 1:
        return f"{mean:{sign}.1f}"
    margin = 100 * stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{mean:{sign}.1f} ({mean - margin:{sign}.1f} to {mean + margin:{sign}.1f})"


def differences(first: Mapping[Any, float], second: Mapping[Any, float]) -> np.ndarray:
    """first - second in each repetition that both have, such as a draw of rows."""
    return np.array([score - second[key] for key, score in first.items() if key in second])


def not_run(lacking: Sequence[str]) -> list[str]:
    """A note that lists the runs missing from a table, if there are any."""
    return [f"Partial: not run: {', '.join(lacking)}."] if lacking else []


def marked(title: str, notes: Sequence[str]) -> str:
    """The title, with "(partial)" added if the notes report missing or shortened runs."""
    return title + " (partial)" * any(each.startswith(("Partial:", "Cut:")) for each in notes)


def plot_title(title: str, found: list[Record]) -> str:
    """The title with the backbone's name, since a plot may be seen without the notes."""
    return f"{title}\n{Path(found[0].settings['backbone']['id']).name}"


def common_notes(found: list[Record]) -> list[str]:
    """The notes under every table: backbone, departures from the paper, notices and versions."""
    backbone, cuts = found[0].settings["backbone"], found[0].settings["data"]["cuts"]
    notes = [f"Backbone: {backbone['id']} at {backbone['revision'][:19]}."]
    data = {each.settings["data"].get("task"): each.settings["data"] for each in found}
    for name, each in data.items():
        title = f"{TASKS[name].title}'s" if name else "the"
        if each["test_rows"] < each["whole_test"]:
            notes.append(
                f"Cut: {title} test set has {each['test_rows']:,} of its "
                f"{each['whole_test']:,} rows."
            )
        if name and each["pool"] != TASKS[name].rows:
            notes.append(
                f"Other data: {title} files have {each['pool']:,} rows, and GLUE's have "
                f"{TASKS[name].rows:,}."
            )
    if cuts["max_epochs"]:
        notes.append(f"Cut: no fit had more than {count(cuts['max_epochs'], 'epoch')}.")
    if changed := [f"{name}={value}" for name, value in cuts["changes"].items()]:
        notes.append(f"Changed in the paper's recipe: {', '.join(changed)}.")
    notices = Counter(sorted(x for each in found for x in each.result.get("notices", [])))
    for notice, fits in notices.most_common(MOST_NOTICES):
        notes.append(f"Notice in {count(fits, 'fit')}: {notice}")
    if len(notices) > MOST_NOTICES:
        notes.append(f"The records hold {count(len(notices) - MOST_NOTICES, 'other notice')}.")
    versions = {name: sorted({x.versions[name] for x in found}) for name in found[0].versions}
    listed = ", ".join(f"{name} {' and '.join(each)}" for name, each in versions.items())
    seconds = sum(each.seconds for each in found)
    return [*notes, f"{count(len(found), 'fit')} in {seconds / 60:,.1f} minutes, with {listed}."]
