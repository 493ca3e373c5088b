"""Speed, memory and checks on real checkpoints, printed as Markdown. Time on an idle machine.

    python benchmarks/speed.py PART --help

DATA holds glue/<task>/train.parquet for sst2 and rte, and tasks/<set>/{train,test}.csv for trec
and ag_news. SHEET is a folder as accuracy_parts/protocol.py describes. WORK keeps models and
exports for the next run, so empty it when they change. A timing is the median of the rounds, with
their range.
"""

import argparse
import shutil
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

LIBRARIES = ("torch", "transformers", "peft", "sentence-transformers", "onnxruntime")


def path(text: str) -> Path:
    return Path(text).resolve()


def parser() -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parts = found.add_subparsers(dest="part", required=True)

    def part(module: str, name: str, about: str, *paths: str, **defaults: object):
        """A function of a module in speed_parts, with its paths and its options."""
        own = parts.add_parser(name, help=about, description=about)
        own.set_defaults(module=module)
        own.add_argument("--threads", type=int)
        for each in paths:
            own.add_argument(each, type=path)
        for option, default in defaults.items():
            kind = {"nargs": "+"} if isinstance(default, list) else {"type": type(default)}
            own.add_argument(f"--{option}", default=default, **kind)
        return own

    tasks = ["sst2", "rte"]
    steps = {"tasks": tasks, "adapters": ["lora"], "device": "cpu", "rounds": 2}
    part("training", "steps", "a step of lora or prefix against PEFT's", "data", **steps)
    part("training", "memory", "the peak memory of training", "data", tasks=tasks)
    fitting = {"labels": 100, "draws": 1, "device": "cpu"}
    fit = part("fitting", "fit", "the default fit on a sheet", "sheet", **fitting)
    fit.add_argument("--against", type=path, help="the src folder of another version")
    fit.add_argument("--float32", action="store_true", help="also fit without mixed precision")
    part(
        "prediction", "prediction", "against sentence-transformers", "data", "work", rounds=3
    ).add_argument("--peers", required=True, help="the Python that speed_parts/peers.py describes")
    part("prediction", "int8", "what int8 changes", "data", "work")
    part("waits", "start", "predict on 100 new rows, start-up included", "data", "work", rounds=3)
    part("waits", "again", "three commands on the same rows, twice", "data", "work", rows=10_000)
    part(
        "serving", "serving", "serve under load", "model", "texts", clients=32, rows=1000, rounds=3
    )
    page = {"rows": [20_000], "labels": 200, "seconds": float("inf"), "backbone": ""}
    page["browser"] = shutil.which("chromium") or ""
    part("page", "page", "the labelling page's waits and memory", "file", **page)
    part("checkpoints", "checkpoints", "real checkpoints against their stock models").add_argument(
        "ids", nargs="*", help="Hub ids or folders"
    )
    part("generation", "generation", "GPT-2's BLEU on E2E", "data", rows=300, epochs=2, inputs=40)
    return found


def main() -> None:
    options = parser().parse_args()
    import torch

    options.threads = options.threads or torch.get_num_threads()
    torch.set_num_threads(options.threads)
    print(f"{options.threads} threads;", ", ".join(f"{x} {version(x)}" for x in LIBRARIES))
    getattr(import_module(f"speed_parts.{options.module}"), options.part)(options)


if __name__ == "__main__":
    main()
