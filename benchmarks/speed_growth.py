"""The speed benchmark's other side: growth with the rows, and start-up."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fewshot_data import draw_rows
from speed_timing import print_table, run_apart, seconds, spread

from simplextune import TextClassifier


def distinct_texts(texts: pd.Series, count: int) -> list[str]:
    """Repeat the texts up to `count`, and number them so that no two are alike."""
    return [f"{text} {number}" for number, text in enumerate(np.resize(texts, count))]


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
            pd.DataFrame({"text": distinct_texts(rows.text, count)}).to_csv(source, index=False)
            output = Path(folder, f"{count}.csv")
            took, peak = run_apart("simplextune", "predict", saved, source, "-o", output)
            table.append(["simplextune predict", count, f"{took:.1f}", f"{peak:.0f}"])
    print_table("Growth", ["Job", "Rows", "Seconds", "Peak memory, MB"], table)


def pool(data: Path, device: str, rounds: int) -> None:
    """The default `simplextune train` on a file with ten times the unlabelled rows."""
    draw, table = draw_rows(data / "tasks" / "trec", 8, 0), []
    with tempfile.TemporaryDirectory() as folder:
        source, saved = Path(folder, "rows.csv"), Path(folder, "model")
        for count in (0, 2000, 20_000):
            unlabelled = pd.DataFrame({"text": distinct_texts(draw.pool.text, count)})
            pd.concat([draw.train, unlabelled]).to_csv(source, index=False)
            took, peak = run_apart("simplextune", "train", source, "-o", saved, "--device", device)
            table.append([count, f"{took:.1f}", f"{peak:.0f}"])
    print_table("simplextune train", ["Unlabelled rows", "Seconds", "Peak memory, MB"], table)


def start(data: Path, device: str, rounds: int) -> None:
    """How long the command takes to answer at all."""
    times = [run_apart("simplextune", "--help")[0] for _ in range(1 + 3 * rounds)]
    print(f"\nsimplextune --help, seconds: {spread(np.array(times[1:]))}")
