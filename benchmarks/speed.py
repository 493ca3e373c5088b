"""Our speed and memory beside PEFT's, in one run. Use an idle machine.

    python benchmarks/speed.py DATA [--parts ...] [--device D] [--threads N] [--rounds N]

DATA holds glue/<task>/train.parquet for sst2 and rte, and tasks/<set>/{train,test}.csv for trec
and ag_news. The tables are printed as Markdown, with the median and the range over the rounds.
"""

import argparse
from importlib.metadata import version
from pathlib import Path

import torch
from speed_growth import growth, pool, start
from speed_training import memory, precision, steps, validation

PARTS = {x.__name__: x for x in (steps, precision, validation, memory, growth, pool, start)}
LIBRARIES = ("torch", "transformers", "peft", "sentence-transformers", "onnxruntime")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    print(f"{options.device}, {options.threads} threads, {options.rounds} rounds; {versions}")
    for name in options.parts:
        PARTS[name](options.data.resolve(), options.device, options.rounds)


if __name__ == "__main__":
    main()
