"""The speed benchmark's other side: growth with the rows, and start-up."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from speed_timing import print_table, run_apart, seconds, spread

from simplextune import TextClassifier


def growth(data: Path, device: str, rounds: int) -> None:
    """Time and memory at ten times the rows. Each size runs once."""
    rows = pd.read_csv(data / "tasks" / "trec" / "train.csv").sample(frac=1, random_state=0)
    model, table = TextClassifier("fast", max_epochs=1, device=device), []
    model.fit(rows.text[:100], rows.label[:100])  # warm-up
    for count in (500, 5000):
        took = seconds(partial(model.fit, rows.text[:count], rows.label[:count]))
        table.append(["fit, one epoch", count, f"{took:.1f}", ""])
    with tempfile.TemporaryDirectory() as folder:
        saved, source = Path(folder, "model"), Path(folder, "rows.csv")
        model.save(saved)
        for count in (100, 10_000, 100_000):
            texts = np.resize(rows.text, count)
            numbered = [f"{text} {number}" for number, text in enumerate(texts)]  # no two alike
            pd.DataFrame({"text": numbered}).to_csv(source, index=False)
            output = Path(folder, f"{count}.csv")
            took, peak = run_apart("simplextune", "predict", saved, source, "-o", output)
            table.append(["simplextune predict", count, f"{took:.1f}", f"{peak:.0f}"])
    print_table("Growth", ["Job", "Rows", "Seconds", "Peak memory, MB"], table)


def start(data: Path, device: str, rounds: int) -> None:
    """How long the command takes to answer at all."""
    times = [run_apart("simplextune", "--help")[0] for _ in range(1 + 3 * rounds)]
    print(f"\nsimplextune --help, seconds: {spread(np.array(times[1:]))}")
