"""Accuracy on real sheets and academic sets, of sentiments and of the page's order, as Markdown.

    python benchmarks/accuracy.py sheets DATA/sheets [--methods ours tfidf ...] [--labels 100]
    python benchmarks/accuracy.py academic DATA/tasks
    python benchmarks/accuracy.py page_order DATA/sheets
    python benchmarks/accuracy.py sentiment DATA/sheets/restaurant_aspects ...

Each run is appended to the records and never made twice, so a stopped command resumes. After a
change to the method, give a new --records folder. Choose settings with --split development.
"""

import argparse
from importlib import import_module
from pathlib import Path


def parser() -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parts = found.add_subparsers(dest="part", required=True)

    def part(name: str, about: str, folders: str | None = None) -> argparse.ArgumentParser:
        own = parts.add_parser(name, help=about, description=about)
        own.add_argument("data", type=Path, nargs=folders)
        own.add_argument("--split", choices=["test", "development"], default="test")
        return own

    def recorded_part(name: str, about: str, *methods: str) -> argparse.ArgumentParser:
        own = part(name, about)
        own.add_argument("--draws", type=int, default=3)
        own.add_argument("--records", type=Path, default=Path(__file__).parent / "records")
        own.add_argument("--tables", action="store_true", help="only print what has a record")
        if methods:
            own.add_argument(
                "--methods",
                nargs="+",
                default=methods,
                help="a peer, or 'ours' with any of the variants in accuracy_parts/ours.py, "
                "as in ours+teacher or ours+n_vertices=1",
            )
        return own

    sheets = recorded_part("sheets", "real sheets", "ours", "frozen", "tfidf", "setfit", "llm")
    sheets.add_argument("--sheets", nargs="+", help="by default, every folder in DATA")
    sheets.add_argument("--labels", nargs="+", type=int, default=[0, 100, 300])
    sheets.add_argument("--examples", nargs="+", type=int, choices=[0, 1], default=[0, 1])
    academic = recorded_part("academic", "balanced labels on five academic sets", "ours")
    academic.add_argument("--sets", nargs="+", default=["trec", "cr", "emotion", "sst5", "ag_news"])
    academic.add_argument("--shots", nargs="+", type=int, default=[0, 8, 32])
    academic.add_argument("--pools", nargs="+", type=int, default=[0, 1000])
    order = recorded_part("page_order", "the page's order of rows against a random one")
    order.add_argument("--sheets", nargs="+", help="by default, those of short texts")
    order.add_argument("--cache", type=Path, default=Path("demo/page-order"), help="for embeddings")
    part("sentiment", "sentiments guessed with no labels", "+")
    return found


def main() -> None:
    options = parser().parse_args()
    import torch

    torch.set_num_threads(1)
    getattr(import_module(f"accuracy_parts.{options.part}"), options.part)(options)


if __name__ == "__main__":
    main()
