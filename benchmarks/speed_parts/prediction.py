"""Prediction beside sentence-transformers' back ends, and what int8 costs."""

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from accuracy_parts.academic import draw_rows
from speed_timing import print_table, race, spread

from simplextune import TextClassifier, load
from simplextune.export import export
from simplextune.runtime import Predictor

BACKBONE = "intfloat/e5-small-v2"
SETS = ["trec", "ag_news"]  # The first is timed.
# The model card asks for this before each text. We add it ourselves, and the peers are given it.
PROMPT = "query: "
BACK_ENDS, BATCH_SIZES = ("OpenVINO, int8", "ONNX, int8"), (8, 32, 64)  # Their default is 32.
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
        request = {"way": way, "texts": [PROMPT + text for text in texts], "batch_size": batch_size}
        print(json.dumps(request), file=self.process.stdin)
        if not self.process.stdout.readline():
            sys.exit("The peers' process has ended.")


def prediction(options: argparse.Namespace) -> None:
    from sentence_transformers import SentenceTransformer

    test, saved, small = prepare(options, SETS[0])
    texts, backends = list(test.text), Backends(options, BACKBONE)
    peers = {
        (way, size): partial(backends.encode, way, size)
        for way in BACK_ENDS
        for size in BATCH_SIZES
    }
    # Each back end runs at the batch size that is its fastest here.
    trial = race({way: partial(call, texts[:192]) for way, call in peers.items()}, 1)[1]
    sizes = {way: min(BATCH_SIZES, key=lambda size: trial[way, size][0]) for way in BACK_ENDS}
    best = {f"{way}, batch {size}": peers[way, size] for way, size in sizes.items()}
    ways = {
        "encode": partial(SentenceTransformer(BACKBONE, device="cpu").encode, prompt=PROMPT),
        "predict": load(saved, device="cpu").set_params(verbose=False).predict_proba,
        **best,
        OURS: Predictor(small, options.threads).predict_proba,
    }
    times = race({way: partial(call, texts) for way, call in ways.items()}, options.rounds)[1]
    backends.process.communicate()
    table = [
        [way, spread(len(texts) / each, 0), *(spread(times[x] / each) for x in ("encode", *best))]
        for way, each in times.items()
    ]
    header = ["Way", "Texts a second", *(f"Against {way}" for way in ("encode", *best))]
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
