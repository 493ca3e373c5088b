"""Prediction beside sentence-transformers' back ends, and what int8 costs. Use an idle machine.

    python benchmarks/speed_runtime.py DATA WORK --peers PYTHON [--parts ...] [--rounds N]

DATA is as for speed.py. WORK keeps the fitted, exported and quantised models for the next run.
PYTHON is the interpreter of the environment that speed_backends.py describes.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from fewshot_data import draw_rows
from speed_timing import print_table, race, run_apart, spread

from simplextune import TextClassifier, load
from simplextune.export import export
from simplextune.runtime import Predictor

# How many of each set's test texts are timed.
SETS = {"trec": 500, "ag_news": 200}
# 32 is sentence-transformers' default. Its fastest back end gets two more sizes.
PEERS = [("ONNX, int8", 32), *(("OpenVINO, int8", size) for size in (8, 32, 64))]
OURS = "Predictor, int8"


def prepare(options: argparse.Namespace, name: str):
    """A set's test rows, the folder of a model that saw 8 rows a class, and that of its export."""
    draw = draw_rows(options.data / "tasks" / name, shots=8, seed=0)
    saved, int8 = options.work / name, options.work / f"{name}-int8"
    if not saved.exists():
        TextClassifier(device="cpu").fit(draw.train.text, draw.train.label).save(saved)
    if not int8.exists():
        export(saved, "onnx", int8, int8=True)
    return draw.test, saved, int8


class Backends:
    """The process of speed_backends.py."""

    def __init__(self, options: argparse.Namespace, backbone: str) -> None:
        script, sst2 = Path(__file__).with_name("speed_backends.py"), "glue/sst2/train.parquet"
        arguments = [script, backbone, options.work / "peers", options.data / sst2, options.threads]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process = subprocess.Popen([options.peers, *map(str, arguments)], **pipes)
        print("Peers:", self.process.stdout.readline().strip())

    def encode(self, way: str, batch_size: int, texts: list[str]) -> None:
        request = {"way": way, "texts": texts, "batch_size": batch_size}
        print(json.dumps(request), file=self.process.stdin)
        if not self.process.stdout.readline():
            sys.exit("The peers' process has ended.")


def speed(options: argparse.Namespace) -> None:
    from sentence_transformers import SentenceTransformer

    backends = None
    for name in options.sets:
        test, saved, int8 = prepare(options, name)
        texts, model = list(test.text[: SETS[name]]), load(saved, device="cpu")
        backbone = model.backbone_.checkpoint.id
        backends = backends or Backends(options, backbone)
        peers = {f"{way}, batch {n}": partial(backends.encode, way, n) for way, n in PEERS}
        ways = {
            "encode": SentenceTransformer(backbone, device="cpu").encode,
            "predict": model.set_params(verbose=False).predict_proba,
            **peers,
            OURS: Predictor(int8, options.threads).predict_proba,
        }
        times = race({way: partial(call, texts) for way, call in ways.items()}, options.rounds)[1]
        best = min(peers, key=lambda way: np.median(times[way]))
        table = [
            [
                way,
                spread(len(texts) / each, 0),
                *(spread(times[x] / each) for x in ("encode", best)),
            ]
            for way, each in times.items()
        ]
        header = ["Way", "Texts a second", "Against encode", f"Against {best}"]
        print_table(f"{len(texts)} texts of {name}", header, table)
    backends.process.communicate()


def accuracy(options: argparse.Namespace) -> None:
    table = []
    for name in options.sets:
        test, saved, int8 = prepare(options, name)
        texts, model, predictor = list(test.text), load(saved, device="cpu"), Predictor(int8)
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
    test, saved, int8 = prepare(options, options.sets[0])
    test[["text"]][:100].to_csv(rows := options.work / "rows.csv", index=False)
    peaks = {}

    def predict(folder: Path) -> None:
        (output := options.work / "labelled.csv").unlink(missing_ok=True)
        peaks[folder] = run_apart("simplextune", "predict", folder, rows, "-o", output)[1]

    times = race({each: partial(predict, each) for each in (saved, int8)}, options.rounds)[1]
    table = [
        [folder.name, spread(each), spread(times[saved] / each, 1), f"{peaks[folder]:.0f}"]
        for folder, each in times.items()
    ]
    print_table("100 rows", ["From", "Seconds", "Speed", "Peak memory, MB"], table)


def main() -> None:
    parts = {part.__name__: part for part in (speed, accuracy, command)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for folder in ("data", "work"):
        parser.add_argument(folder, type=lambda path: Path(path).resolve())
    parser.add_argument("--peers")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if "speed" in options.parts and not options.peers:
        parser.error("the speed part needs --peers")
    torch.set_num_threads(options.threads)
    libraries = ("torch", "sentence-transformers", "onnxruntime")
    print(", ".join(f"{name} {version(name)}" for name in libraries))
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
