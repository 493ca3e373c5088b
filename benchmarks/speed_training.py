"""The speed benchmark's training side: steps, precision, validation and memory."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from fewshot_data import draw_rows
from speed_timing import print_table, race, run_apart, spread
from speed_trainers import (
    BATCH_SIZE,
    MAX_LENGTH,
    Step,
    glue_rows,
    our_backbone,
    our_model,
    ours,
    peer,
)

from simplextune import Recipe, TextClassifier
from simplextune.backbones.packing import Pack
from simplextune.backbones.precision import HAS_BFLOAT16
from simplextune.backbones.runner import padded_inputs
from simplextune.training.randomness import Randomness

TASKS = ("sst2", "rte")
ROWS = 64
# Trainer's group_by_length sorts the rows of 50 batches at a time.
GROUPED_ROWS = 50 * BATCH_SIZE
VALIDATION_ROWS = 15  # 30% of 50


def epoch(step: Step, batches: np.ndarray) -> None:
    for batch in batches:
        step(batch)


def evenly(items: np.ndarray, count: int) -> np.ndarray:
    return items[((np.arange(count) + 0.5) / count * len(items)).astype(int)]


def race_steps(data: Path, task: str, rounds: int, device: str, contenders: Callable) -> None:
    """Time the steps that `contenders(texts, labels)` gives by name. One must be called "PEFT"."""
    texts, labels = glue_rows(data, task, GROUPED_ROWS)
    lengths = np.array([len(x) for x in our_backbone(device).tokenize(texts, MAX_LENGTH)[0]])
    # Evenly spaced rows, and batches, of the sorted rows: short and long ones get their share.
    shuffled = np.random.default_rng(0).permutation(evenly(lengths.argsort(), ROWS))
    shuffled = shuffled.reshape(-1, BATCH_SIZE)
    grouped = evenly(lengths.argsort().reshape(-1, BATCH_SIZE), len(shuffled))
    epochs = {
        name: partial(epoch, step, grouped if "grouped" in name else shuffled)
        for name, step in contenders(texts, labels).items()
    }
    warm_up, times = race(epochs, rounds)
    # The grouped batches hold other rows, so they are scaled to as many real tokens.
    for name in [name for name in times if "grouped" in name]:
        times[name] *= lengths[shuffled].sum() / lengths[grouped].sum()
    table = [
        [
            name,
            f"{warm_up[name] / len(shuffled):.2f}",
            spread(each / len(shuffled)),
            spread(times["PEFT"] / each),
        ]
        for name, each in times.items()
    ]
    header = ["Step", "Warm-up, s", "Seconds", "Speed against PEFT"]
    print_table(f"{task}: {lengths[shuffled].mean():.0f} tokens a row", header, table)


def steps(data: Path, device: str, rounds: int) -> None:
    """A step of six vertices against a step of PEFT's one adapter, in float32."""

    def contenders(kind: str, *rows) -> dict[str, Step]:
        theirs = peer(kind, *rows, device)
        found = {f"six {kind} vertices": ours(kind, *rows, device)}
        found |= {"PEFT": theirs, "PEFT, grouped by length": theirs}
        if kind == "lora":
            found["full fine-tuning"] = peer("full", *rows, device)
        return found

    for task, kind in product(TASKS, ("lora", "prefix")):
        race_steps(data, task, rounds, device, partial(contenders, kind))


def precision(data: Path, device: str, rounds: int) -> None:
    """LoRA's step, and the default fit, with products in bfloat16."""
    if not HAS_BFLOAT16 or device != "cpu":
        print("\nMixed precision needs a CPU with bfloat16 instructions.")
        return

    def contenders(*rows) -> dict[str, Step]:
        plain, mixed = (peer("lora", *rows, device, mixed=each) for each in (False, True))
        return {
            "six LoRA vertices, bfloat16": ours("lora", *rows, device, mixed=True),
            "PEFT": plain,
            "PEFT, grouped by length": plain,
            "PEFT, bfloat16": mixed,
            "PEFT, grouped by length, bfloat16": mixed,
        }

    for task in TASKS:
        race_steps(data, task, rounds, device, contenders)
    draw = draw_rows(data / "tasks" / "trec", 8, 0)
    models = {
        name: TextClassifier(recipe=Recipe.auto(mixed_precision=mixed), random_state=0)
        for name, mixed in (("bfloat16", True), ("float32", False))
    }
    fits = {name: partial(x.fit, draw.train.text, draw.train.label) for name, x in models.items()}
    times, table = race(fits, rounds)[1], []
    for name, model in models.items():
        accuracy = f"{model.score(draw.test.text, draw.test.label):.1%}"
        table.append([name, spread(times[name]), spread(times["float32"] / times[name]), accuracy])
    print_table("The default fit on TREC", ["Products", "Seconds", "Speed", "Accuracy"], table)


def validation(data: Path, device: str, rounds: int) -> None:
    """The paper's stochastic validation against forward passes with no adapter at all."""
    backbone, recipe, table = our_backbone(device), Recipe.paper(), []
    random = Randomness(0, backbone.device)
    simplex = our_model(recipe.adapters, recipe, random, device)
    plain = our_model([], recipe, random, device)

    def stochastic(rows: list) -> None:
        simplex.train().eval()  # as after an epoch: the vertices must be computed again
        simplex.infer(rows, lambda _: random.draws(recipe))

    @torch.no_grad()
    def stock(rows: list) -> None:
        for start in range(0, len(rows), BATCH_SIZE):
            pack = Pack([row[0] for row in rows[start : start + BATCH_SIZE]], backbone.device)
            backbone.model(**padded_inputs(pack))

    for task in TASKS:
        tokens = backbone.tokenize(glue_rows(data, task, VALIDATION_ROWS)[0], MAX_LENGTH)[0]
        rows = [(text,) for text in tokens] * recipe.validation_repeats
        passes = {"ours": stochastic, "packed": plain.infer, "stock": stock}
        times = race({name: partial(each, rows) for name, each in passes.items()}, rounds)[1]
        ratios = (spread(times["ours"] / times[name]) for name in ("stock", "packed"))
        table.append([task, spread(times["ours"]), *ratios])
    header = ["Task", "Seconds", "Time against the stock pass", "Time against our packed pass"]
    print_table("Stochastic validation", header, table)


def memory(data: Path, device: str, rounds: int) -> None:
    """The peak memory of a whole process that trains on the CPU, libraries and weights included."""
    runs = {"ours": ("ours", "lora"), "PEFT": ("peer", "lora"), "full": ("peer", "full")}
    table = []
    for task in TASKS:
        peaks = {
            name: run_apart("speed_trainers", *run, data, task, ROWS)[1]
            for name, run in runs.items()
        }
        sizes = (f"{peak:.0f}" for peak in peaks.values())
        table.append([task, *sizes, f"{peaks['ours'] / peaks['PEFT']:.2f}"])
    header = ["Task", "Six LoRA vertices", "PEFT's LoRA", "Full fine-tuning", "Ours against PEFT"]
    print_table("Peak memory, MB", header, table)
