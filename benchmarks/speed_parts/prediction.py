"""Prediction beside sentence-transformers' back ends, what int8 costs, and growth with the rows."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_parts.academic import draw_rows
from speed_timing import print_table, race, run_apart, spread

from simplextune import TextClassifier, load
from simplextune.export import export
from simplextune.runtime import Predictor

BACKBONE = "intfloat/e5-small-v2"
SETS = ["trec", "ag_news"]  # The first is timed.
# 32 is sentence-transformers' default. Its fastest back end gets two more sizes.
PEERS = [("ONNX, int8", 32), *(("OpenVINO, int8", size) for size in (8, 32, 64))]
OURS = "Predictor, int8"


def prepare(options: argparse.Namespace, name: str):
    """A set's test rows, the folder of a model that saw 8 rows a class, and that of its export."""
    draw = draw_rows(options.data / "tasks" / name, shots=8, seed=0)
    saved, small = options.work / name, options.work / f"{name}-int8"
    options.work.mkdir(parents=True, exist_ok=True)
    if not saved.exists():
        TextClassifier(BACKBONE, device="cpu").fit(draw.train.text, draw.train.label).save(saved)
    if not small.exists():
        export(saved, "onnx", small, int8=True)
    return draw.test, saved, small


class Backends:
    """The process of peers.py."""

    def __init__(self, options: argparse.Namespace, backbone: str) -> None:
        script, sst2 = Path(__file__).with_name("peers.py"), "glue/sst2/train.parquet"
        arguments = [script, backbone, options.work / "peers", options.data / sst2, options.threads]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process = subprocess.Popen([options.peers, *map(str, arguments)], **pipes)
        print("Peers:", self.process.stdout.readline().strip())

    def encode(self, way: str, batch_size: int, texts: list[str]) -> None:
        request = {"way": way, "texts": texts, "batch_size": batch_size}
        print(json.dumps(request), file=self.process.stdin)
        if not self.process.stdout.readline():
            sys.exit("The peers' process has ended.")


def prediction(options: argparse.Namespace) -> None:
    from sentence_transformers import SentenceTransformer

    test, saved, small = prepare(options, SETS[0])
    texts, backends = list(test.text), Backends(options, BACKBONE)
    peers = {f"{way}, batch {n}": partial(backends.encode, way, n) for way, n in PEERS}
    ways = {
        "encode": SentenceTransformer(BACKBONE, device="cpu").encode,
        "predict": load(saved, device="cpu").set_params(verbose=False).predict_proba,
        **peers,
        OURS: Predictor(small, options.threads).predict_proba,
    }
    times = race({way: partial(call, texts) for way, call in ways.items()}, options.rounds)[1]
    backends.process.communicate()
    best = min(peers, key=lambda way: np.median(times[way]))
    table = [
        [way, spread(len(texts) / each, 0), *(spread(times[x] / each) for x in ("encode", best))]
        for way, each in times.items()
    ]
    header = ["Way", "Texts a second", "Against encode", f"Against {best}"]
    print_table(f"{len(texts)} texts of {SETS[0]}", header, table)


def int8(options: argparse.Namespace) -> None:
    table = []
    for name in SETS:
        test, saved, small = prepare(options, name)
        texts, model, predictor = list(test.text), load(saved, device="cpu"), Predictor(small)
        exact, found = model.predict_proba(texts), predictor.predict_proba(texts)
        alone = np.concatenate([predictor.predict_proba([text]) for text in texts[:150]])
        labels, moved = [model.classes_[x.argmax(1)] for x in (exact, found)], abs(found - exact)
        row = [name, len(texts), *(f"{(x == test.label).mean():.1%}" for x in labels)]
        row += [f"{(labels[0] != labels[1]).mean():.1%}", f"{moved.max(axis=1).mean():.3f}"]
        table.append([*row, f"{moved.max():.3f}", f"{abs(alone - found[:150]).max():.0e}"])
    header = ["Set", "Texts", "Model", "int8", "Labels changed", "Mean change", "Largest change"]
    print_table("Accuracy", [*header, "Alone against in a batch"], table)


def command(options: argparse.Namespace) -> None:
    """`simplextune predict` on 100 rows, from the start of its process to the end."""
    test, saved, small = prepare(options, SETS[0])
    test[["text"]][:100].to_csv(rows := options.work / "rows.csv", index=False)
    peaks = {}

    def predict(folder: Path) -> None:
        (output := options.work / "labelled.csv").unlink(missing_ok=True)
        peaks[folder] = run_apart("simplextune", "predict", folder, rows, "-o", output)[1]

    times = race({each: partial(predict, each) for each in (saved, small)}, options.rounds)[1]
    table = [
        [folder.name, spread(each), spread(times[saved] / each, 1), f"{peaks[folder]:.0f}"]
        for folder, each in times.items()
    ]
    print_table("100 rows", ["From", "Seconds", "Speed", "Peak memory, MB"], table)


def growth(options: argparse.Namespace) -> None:
    """`simplextune predict` on more and more distinct rows. Each size runs once."""
    rows = pd.read_csv(options.data / "tasks/trec/train.csv").sample(frac=1, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        saved, source, table = Path(folder, "model"), Path(folder, "rows.csv"), []
        TextClassifier("fast", max_epochs=1).fit(rows.text[:100], rows.label[:100]).save(saved)
        for count in options.sizes:
            texts = [f"{text} {number}" for number, text in enumerate(np.resize(rows.text, count))]
            pd.DataFrame({"text": texts}).to_csv(source, index=False)
            output = Path(folder, f"{count}.csv")
            took, peak = run_apart("simplextune", "predict", saved, source, "-o", output)
            table.append([count, f"{took:.1f}", f"{peak:.0f}"])
    print_table("simplextune predict", ["Rows", "Seconds", "Peak memory, MB"], table)
