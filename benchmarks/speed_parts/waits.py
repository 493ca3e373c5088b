"""How long whole commands take, from the start of their process to its end, with the cache."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

import pandas as pd
from speed_timing import print_table, race, run_apart, spread

from simplextune import TextClassifier
from simplextune.export import export

POOL = 500


def trec(options: argparse.Namespace) -> pd.DataFrame:
    return pd.read_csv(options.data / "tasks/trec/train.csv").sample(frac=1, random_state=0)


def saved_model(options: argparse.Namespace, unlabelled: int) -> Path:
    """A default model. More epochs would not change how long a prediction takes."""
    if not (saved := options.work / f"waits-{unlabelled}").exists():
        rows = trec(options)
        labelled, pool = rows.groupby("label").head(8), rows.text.tail(unlabelled)
        model = TextClassifier(device="cpu", max_epochs=1)
        model.fit(labelled.text, labelled.label, unlabeled=pool).save(saved)
    return saved


def new_sheets(options: argparse.Namespace, size: int, folder: Path) -> Iterator[Path]:
    """Files in which a number makes each text new to the cache."""
    texts = (f"{text} {number}" for text, number in zip(cycle(trec(options).text), count()))
    while True:
        pd.DataFrame({"text": islice(texts, size)}).to_csv(folder / "rows.csv", index=False)
        yield folder / "rows.csv"


@contextmanager
def empty_cache() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SIMPLEXTUNE_CACHE"] = folder
        yield Path(folder)


def start(options: argparse.Namespace) -> None:
    """`predict` on 100 rows that are new in each run, from a model and from its exports."""
    # Only a model that saw unlabelled rows tests for drift, which reads each row a second time.
    sources = {
        "Model": saved_model(options, 0),
        "Model, with drift test": saved_model(options, POOL),
    }
    exports = ["Export", "Export, int8"]
    for name, is_int8 in zip(exports, (False, True), strict=True):
        sources[name] = options.work / f"waits-onnx{'-int8' * is_int8}"
        if not sources[name].exists():
            export(sources["Model"], "onnx", sources[name], int8=is_int8)
    with empty_cache() as folder:
        sheets = new_sheets(options, 100, folder)

        def predict(source: Path) -> None:
            run_apart("simplextune", "predict", source, next(sheets))

        first, times = race({x: partial(predict, y) for x, y in sources.items()}, options.rounds)
    table = [
        [name, f"{first[name]:.1f}", spread(each), *(spread(each / times[x]) for x in exports)]
        for name, each in times.items()
    ]
    header = ["From", "First run, s", "Later runs, s", "Times the export's", "Times int8's"]
    print_table("predict on 100 new rows", header, table)


def again(options: argparse.Namespace) -> None:
    """Each command with an empty cache, and then on the same rows."""
    saved, table = saved_model(options, POOL), []
    for command in ("predict", "suggest", "summarize"):
        with empty_cache() as folder:
            file = next(new_sheets(options, options.rows, folder))
            cold, warm = (run_apart("simplextune", command, saved, file)[0] for _ in range(2))
        table.append([command, f"{cold:.1f}", f"{warm:.1f}", f"{cold / warm:.1f}"])
    header = ["Command", "Empty cache, s", "Again, s", "Times as fast"]
    print_table(f"The same {options.rows:,} rows", header, table)
