"""Few-shot accuracy, calibration and fit time, beside SetFit and frozen embeddings.

    python benchmarks/fewshot.py DATA [--methods ...] [--sets ...] [--shots ...] [--draws N]

DATA holds a folder for each set, with train.csv and test.csv. Each run is appended to the records,
and a run that is already there with the same settings is not made again.
"""

import argparse
import json
import time
from importlib.metadata import version
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from fewshot_data import draw_rows
from fewshot_peers import SetFit

from simplextune.metrics import class_scores

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
RECORDS = Path(__file__).parent / "records" / "fewshot.jsonl"
SETS = ("trec", "cr", "emotion", "sst5", "ag_news")
METHODS = {"setfit": SetFit}


def score(model, rows: pd.DataFrame) -> dict[str, float]:
    codes = pd.Index(model.classes_).get_indexer(rows.label)
    return class_scores(codes, np.asarray(model.predict_proba(list(rows.text)), dtype=float))


def run(data: Path, key: dict) -> dict:
    draw = draw_rows(data / key["set"], key["shots"], key["draw"])
    start = time.process_time()
    model = METHODS[key["method"]](key["backbone"], key["draw"])
    model.fit(list(draw.train.text), list(draw.train.label))
    return {
        **key,
        "fit_seconds": time.process_time() - start,
        "development": score(model, draw.development),
        "test": score(model, draw.test),
        "versions": {each: version(each) for each in ("setfit", "transformers", "torch")},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--shots", nargs="+", type=int, default=[8, 32])
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--records", type=Path, default=RECORDS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    arguments.records.parent.mkdir(exist_ok=True)
    arguments.records.touch()
    for method, shots, draw, name in product(
        arguments.methods, arguments.shots, range(arguments.draws), arguments.sets
    ):
        key = {"method": method, "backbone": BACKBONE, "set": name, "shots": shots, "draw": draw}
        done = map(json.loads, arguments.records.read_text().splitlines())
        if not any(key.items() <= record.items() for record in done):
            record = run(arguments.data, key)
            with arguments.records.open("a") as file:
                print(json.dumps(record), file=file)


if __name__ == "__main__":
    main()
