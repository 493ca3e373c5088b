"""Few-shot accuracy, calibration and fit time, beside SetFit and frozen embeddings.

    python benchmarks/fewshot.py DATA [--methods ...] [--sets ...] [--shots ...] [--draws N]
    python benchmarks/fewshot.py DATA --split development --methods auto no-names ...

DATA holds a folder for each set, with train.csv and test.csv. Settings are chosen on the
development split, which is held out of the train file. Each run is appended to the records, and is
made again only if its recipe has changed or with --again. Then the tables are printed.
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
from fewshot_peers import Frozen, SetFit, SetFitWithNames
from fewshot_tables import print_tables
from recorded import FOLDER, recipe_key
from sklearn.metrics import roc_auc_score

from simplextune import Recipe, TextClassifier
from simplextune.backbones.checkpoints import NAMED_BACKBONES
from simplextune.backbones.precision import HAS_BFLOAT16
from simplextune.tasks.metrics import class_scores

POOL_ROWS = 1000
SHOTS = dict.fromkeys(("trec", "cr", "emotion", "sst5", "ag_news"), (8, 32)) | {"banking77": (5,)}
PEERS = {"frozen": Frozen, "setfit": SetFit, "setfit-best": SetFitWithNames}
# These methods are also given unlabelled rows, and the first of them no labelled ones.
WITH_POOL = ("names-and-pool", "pool", "pool-one-vertex", "pool-no-self-training")
RECIPES = {
    "auto": Recipe.auto(),
    "names-and-pool": Recipe.auto(),
    "pool": Recipe.auto(),
    "pool-one-vertex": Recipe.auto(n_vertices=1),
    "pool-no-self-training": Recipe.auto(pseudo_label_share=0),
    "float32": Recipe.auto(mixed_precision=False),
    "one-vertex": Recipe.auto(n_vertices=1),
    "no-names": Recipe.auto(name_weight=0),
    "no-related-words": Recipe.auto(related_words=0, name_weight=0.5),
    "scale-14": Recipe.auto(head_scale=14),
    "no-refit": Recipe.auto(refit_bias=False),
    "no-vertex-draws": Recipe.auto(vertex_share=0),
}


def key_of(method: str) -> str:
    """A method's recipe as text, without the settings that its runs do not use."""
    unused = {} if method in WITH_POOL else {"pseudo_label_share": 0}
    return recipe_key(RECIPES[method].checked(backbone="fast", **unused))


def score(model, rows: pd.DataFrame) -> dict[str, float]:
    codes = pd.Index(model.classes_).get_indexer(rows.label)
    if not isinstance(model, TextClassifier):
        return class_scores(codes, np.asarray(model.predict_proba(list(rows.text)), dtype=float))
    found = model.assess(rows.text)
    wrong = found.scores.argmax(axis=1) != codes
    return class_scores(codes, found.scores) | {
        "validation_score": model.validation_score_,
        "centroid_gain": model.manifest_.validation.centroid_gain,
        "uncertainty_auroc": roc_auc_score(wrong, found.uncertainty),
        "probability_auroc": roc_auc_score(wrong, -found.confidence),
    }


def run(data: Path, key: dict, split: str) -> dict:
    draw, method = draw_rows(data / key["set"], key["shots"], key["draw"]), key["method"]
    train, extras = draw.train[:0] if method == WITH_POOL[0] else draw.train, {}
    if method in WITH_POOL:
        extras["unlabeled"] = list(draw.pool.text[:POOL_ROWS])
    start = time.process_time()  # loading the backbone counts, for every method
    if method in PEERS:
        model = PEERS[method](key["backbone"], key["draw"])
    else:
        model = TextClassifier(key["backbone"], recipe=RECIPES[method], random_state=key["draw"])
        model.set_params(classes=sorted(set(draw.train.label)))
    model.fit(list(train.text), list(train.label), **extras)
    seconds = time.process_time() - start
    is_setfit = method.startswith("setfit")
    packages = ["setfit"] * is_setfit + ["transformers", "torch"]
    return {
        **key,
        "rows": len(train),
        "fit_seconds": seconds,
        "bfloat16": HAS_BFLOAT16 and method not in ("float32", "setfit", "frozen"),
        "processor": torch.cpu.get_capabilities()["cpu_name"],
        split: score(model, getattr(draw, split)),
        "versions": {each: version(each) for each in packages},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    headline = ["auto", "pool", "names-and-pool"]
    parser.add_argument("--methods", nargs="+", choices=[*PEERS, *RECIPES], default=headline)
    parser.add_argument("--sets", nargs="+", choices=SHOTS, default=list(SHOTS))
    parser.add_argument("--shots", nargs="+", type=int, default=[8, 32, 5])
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--backbone", default=Recipe.auto().backbone)
    parser.add_argument("--split", choices=["test", "development"], default="test")
    parser.add_argument("--again", action="store_true", help="repeat runs that have a record")
    parser.add_argument("--records", type=Path, default=FOLDER / "fewshot.jsonl")
    options = parser.parse_args()
    sizes = {shots for name in options.sets for shots in SHOTS[name]}
    if sizes.isdisjoint(options.shots):
        parser.error(f"--shots for these sets is one of {sorted(sizes)}")
    torch.set_num_threads(1)
    options.records.touch()
    records, backbone = [], NAMED_BACKBONES.get(options.backbone, options.backbone)
    for shots, method, draw, name in product(
        options.shots, options.methods, range(options.draws), options.sets
    ):
        if shots not in SHOTS[name]:
            continue
        key = {"method": method, "backbone": backbone, "set": name, "shots": shots, "draw": draw}
        if method == "setfit-best":
            key["backbone"] = SetFitWithNames.BACKBONE
        elif method not in PEERS:
            key["recipe"] = key_of(method)
        earlier = map(json.loads, options.records.read_text().splitlines())
        done = [each for each in earlier if key.items() <= each.items() and options.split in each]
        if options.again or not done:
            done.append(run(options.data, key, options.split))
            with options.records.open("a") as file:
                print(json.dumps(done[-1]), file=file)
        records.append(done[-1])
    print_tables(records, options.split)


if __name__ == "__main__":
    main()
