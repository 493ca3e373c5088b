"""The real sheets: our method and its ablations, beside the peers and a language model."""

import time
from argparse import Namespace
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from speed_timing import print_table

from accuracy_parts import peers
from accuracy_parts.protocol import Sheet, scores, share_error
from accuracy_parts.records import recorded

PEERS = ("frozen", "tfidf", "setfit", "llm")
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# SetFit's usual backbone would take a day on these sheets.
SETFIT_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
# Settings are chosen on the pool's rows from this one on, which no run is given the labels of.
FIRST_DEVELOPMENT_ROW = 300


def sheets(options: Namespace) -> None:
    names = options.sheets or sorted(path.name for path in options.data.iterdir())
    records = []
    for name in names:
        sheet = Sheet.read(options.data / name)
        runs = product(range(options.draws), options.labels, options.examples, options.methods)
        for draw, labels, examples, method in runs:
            if _applies(sheet, draw, labels, examples, method):
                key = {"sheet": name, "method": method, "labels": labels, "examples": examples}
                key |= {"draw": draw, "split": options.split}
                make = (
                    None
                    if options.tables
                    else partial(run, sheet, method, labels, examples, draw, options.split)
                )
                records.append(recorded(options.records / "sheets.jsonl", key, make))
    print_tables(pd.DataFrame(filter(None, records)))


def _applies(sheet: Sheet, draw: int, labels: int, examples: int, method: str) -> bool:
    if (draw and not labels) or ("teacher" in method and "llm" not in sheet.rows):
        return False  # with no labels, every draw is the same
    if method == "llm":
        return "llm" in sheet.rows and not (labels or examples)
    if method == "setfit":
        return (draw, labels, examples) == (0, 100, sheet.has_examples)
    return sheet.has_examples or not examples


def run(sheet: Sheet, method: str, labels: int, examples: int, draw: int, split: str) -> dict:
    pool = sheet.pool(draw)
    labelled, scored = pool[:labels], sheet.rows[sheet.rows.part == "scored"]
    if split == "development":
        scored = pool[FIRST_DEVELOPMENT_ROW:]
    truth, start, more = sheet.matrix(sheet.labels(scored.label)), time.process_time(), {}
    if method == "llm":
        predicted = sheet.matrix(sheet.labels(scored.llm))
    elif method in PEERS:
        predicted = _run_peer(sheet, method, labelled, bool(examples), list(scored.text))
    else:
        from accuracy_parts import ours

        predicted, more = ours.run(sheet, method, labelled, bool(examples), draw, scored)
    if labels:
        more["counting_error"] = share_error(truth, sheet.matrix(sheet.labels(labelled.label)))
    return scores(truth, predicted) | more | {"seconds": time.process_time() - start}


def _run_peer(
    sheet: Sheet, method: str, labelled: pd.DataFrame, examples: bool, texts: list[str]
) -> np.ndarray:
    """A peer gets the names, descriptions and examples as more labelled rows."""
    described, targets = sheet.described(examples)
    targets = np.r_[sheet.matrix(sheet.labels(labelled.label)), targets]
    english = sheet.language == "en"
    fit = {
        "tfidf": peers.tfidf,
        "frozen": partial(peers.frozen, partial(_embed, english)),
        "setfit": partial(peers.setfit, SETFIT_ENGLISH if english else MULTILINGUAL),
    }[method]
    predict = fit([*labelled.text, *described], targets, sheet.multilabel)
    return peers.decide(np.asarray(predict(texts)), sheet.multilabel)


@cache
def _encoder(english: bool) -> tuple:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer("intfloat/e5-small-v2" if english else MULTILINGUAL), {}


def _embed(english: bool, texts: list[str]) -> np.ndarray:
    """The frozen embeddings of our default backbone. Each text is embedded once."""
    encoder, known = _encoder(english)
    if new := [text for text in texts if text not in known]:
        vectors = encoder.encode(new, prompt="query: " if english else None, batch_size=8)
        known.update(zip(new, vectors, strict=True))
    return np.array([known[text] for text in texts])


def print_tables(runs: pd.DataFrame) -> None:
    """Micro-F1 / macro-F1 of each sheet, as means over the draws, and then over the sheets."""
    names = list(runs.sheet.unique())
    rows, honesty = [], []
    for (labels, examples, method), some in runs.groupby(["labels", "examples", "method"]):
        given = [labels, "yes" if examples else "no", method]
        means = 100 * some.groupby("sheet").mean(numeric_only=True)
        cells = {name: f"{x.micro_f1:.0f} / {x.macro_f1:.0f}" for name, x in means.iterrows()}
        mean = means.mean()
        overall = [f"{mean.micro_f1:.1f} / {mean.macro_f1:.1f}", len(some)]
        rows.append([*given, *(cells.get(name, "") for name in names), *overall])
        honesty.append([*given, *(f"{mean.get(column, np.nan):.1f}" for column in HONESTY)])
    given = ["Labels", "Examples", "Method"]
    print_table("Micro-F1 / macro-F1", [*given, *names, "Mean", "Runs"], rows)
    print_table("What a model knows of itself", [*given, *HONESTY.values()], honesty)


HONESTY = {
    "share_error": "Error of the shares",
    "counting_error": "Of counting the labels",
    "overconfidence": "Confidence minus accuracy",
    "confidence_error": "Its size",
    "score_bias": "Score minus micro-F1",
    "interval_holds": "Its interval holds",
    "uncertainty_auroc": "AUROC of uncertainty",
    "confidence_auroc": "AUROC of confidence",
}
