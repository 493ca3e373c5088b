"""Speed, memory and checks on real checkpoints, printed as Markdown. Time on an idle machine.

    python benchmarks/speed.py PART --help

DATA holds glue/<task>/train.parquet for sst2 and rte, and tasks/<set>/{train,test}.csv for trec
and ag_news. A timing is the median of the rounds, with their range.
"""

import argparse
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
            own.add_argument(f"--{option}", type=type(default), default=default)
        return own

    part("training", "steps", "a training step against PEFT's", "data", device="cpu", rounds=3)
    part("training", "precision", "the same in bfloat16", "data", device="cpu", rounds=3)
    part("training", "memory", "the peak memory of training", "data")
    part(
        "prediction", "prediction", "against sentence-transformers", "data", "work", rounds=3
    ).add_argument("--peers", required=True, help="the Python that speed_parts/peers.py describes")
    part("prediction", "int8", "what int8 changes. WORK keeps the models", "data", "work")
    part("prediction", "command", "predict on 100 rows, start included", "data", "work", rounds=3)
    part("prediction", "growth", "predict on large files", "data").add_argument(
        "--sizes", nargs="+", type=int, default=[100, 10_000, 100_000]
    )
    part(
        "serving", "serving", "serve under load", "model", "texts", clients=32, rows=1000, rounds=3
    )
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
