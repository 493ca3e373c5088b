"""How long whole commands take, from the start of their process to its end, with the cache."""

import argparse
import os
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import pandas as pd
from speed_timing import print_table, race, run_apart, spread

from simplextune import TextClassifier
from simplextune.export import export

FEW_ROWS = 100
# Only a model that was given unlabelled rows tests for drift, which reads each row a second time.
MODELS = {"labels": 0, "labels and unlabelled rows": 500}


def waits(options: argparse.Namespace) -> None:
    rows = pd.read_csv(options.data / "tasks/trec/train.csv").sample(frac=1, random_state=0)
    options.work.mkdir(parents=True, exist_ok=True)
    models = {name: options.work / f"waits-{unlabelled}" for name, unlabelled in MODELS.items()}
    labelled = rows.groupby("label").head(8)
    for name, saved in models.items():
        if not saved.exists():  # More epochs would not change how long a prediction takes.
            model, pool = (
                TextClassifier(device="cpu", max_epochs=1),
                rows.text[::-1][: MODELS[name]],
            )
            model.fit(labelled.text, labelled.label, unlabeled=pool).save(saved)
    exports = {"float32": options.work / "waits-float32", "int8": options.work / "waits-int8"}
    for name, folder in exports.items():
        if not folder.exists():
            export(saved, "onnx", folder, int8=name == "int8")
    # A number makes each text new to the cache.
    texts = (f"{rows.text.iloc[number % len(rows)]} {number}" for number in count())

    with tempfile.TemporaryDirectory() as scratch:

        def sheet(size: int) -> Path:
            file = Path(scratch, "rows.csv")
            pd.DataFrame({"text": [next(texts) for _ in range(size)]}).to_csv(file, index=False)
            return file

        def use_cache(name: str) -> None:
            os.environ["SIMPLEXTUNE_CACHE"] = str(Path(scratch, name))

        def predict_new_rows(model: Path) -> None:
            run_apart("simplextune", "predict", model, sheet(FEW_ROWS))

        use_cache("new rows")
        sources = {f"Model of {name}": x for name, x in models.items()}
        sources |= {f"Export, {name}": x for name, x in exports.items()}
        contenders = {name: partial(predict_new_rows, x) for name, x in sources.items()}
        first, times = race(contenders, options.rounds)
        table = [
            [name, f"{first[name]:.1f}", spread(each)]
            + [spread(each / times[f"Export, {x}"]) for x in exports]
            for name, each in times.items()
        ]
        header = [
            "From",
            "First run, s",
            "Later runs, s",
            *(f"Times the {x} export's" for x in exports),
        ]
        print_table(f"predict on {FEW_ROWS} rows that are new in each run", header, table)

        file, table = sheet(options.rows), []
        for command in ("predict", "suggest", "summarize"):
            use_cache(command)
            cold, warm = (run_apart("simplextune", command, saved, file)[0] for _ in range(2))
            table.append([command, f"{cold:.1f}", f"{warm:.1f}", f"{cold / warm:.1f}"])
        header = ["Command", "Empty cache, s", "Again, s", "Times as fast"]
        print_table(f"The same {options.rows:,} rows", header, table)
