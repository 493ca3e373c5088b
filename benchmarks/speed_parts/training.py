"""A training step's time and memory: ours and PEFT's, on the same tokens and dropout.

Run as a module, it trains one of them for an epoch, so that its memory can be measured alone.
"""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from speed_timing import print_table, race, run_apart, spread
from torch.nn import functional

BACKBONE = "google-bert/bert-base-cased"
BATCH_SIZE, MAX_LENGTH, PREFIX_LENGTH = 16, 128, 50
TIMED_ROWS = {"sst2": 64, "rte": 32}
# Trainer's group_by_length sorts the rows of 50 batches at a time.
GROUPED_ROWS = 50 * BATCH_SIZE

Step = Callable[[np.ndarray], None]


def glue_rows(data: Path, task: str, count: int) -> tuple[list, np.ndarray]:
    """Some texts, or pairs, of a GLUE task, with their labels."""
    rows = pd.read_parquet(data / "glue" / task / "train.parquet").sample(count, random_state=0)
    columns = rows.drop(columns=["label", "idx"])
    texts = [row[0] if len(row) == 1 else row for row in columns.itertuples(False, None)]
    return texts, rows.label.to_numpy().copy()


@cache
def our_backbone(device: str, dtype: str = "float32"):
    from simplextune.backbones.checkpoints import locate
    from simplextune.backbones.loading import load_backbone

    return load_backbone(locate(BACKBONE), device, dtype)


def ours(kind: str, texts: list, labels: np.ndarray, device: str, mixed: bool = False) -> Step:
    """Six vertices under the paper's recipe, as `fit` trains them."""
    from simplextune import Recipe
    from simplextune.tasks import HeadSettings
    from simplextune.training.loop import Optimiser
    from simplextune.training.model import Model
    from simplextune.training.randomness import Randomness

    backbone, recipe = our_backbone(device), Recipe.paper(adapter=kind)
    rows = [(text,) for text in backbone.tokenize(texts, MAX_LENGTH)[0]]
    random, targets = Randomness(0, backbone.device), torch.tensor(labels, device=device)
    head = HeadSettings(outputs=2, n_vertices=recipe.n_vertices, pooling="pooler")
    if mixed:  # a GPU has no mixed precision of ours, so its frozen weights are in bfloat16
        on_cpu = device == "cpu"
        backbone = backbone.with_mixed_precision() if on_cpu else our_backbone(device, "bfloat16")
    model = Model(backbone, recipe.adapters, recipe.n_vertices, head, random.init)
    model.set_training(recipe.backbone_dropout)
    optimiser = Optimiser(model, recipe.schedule, 10_000, random)
    model.context.noise = np.random.SFC64(0)

    def step(batch: np.ndarray) -> None:
        point = recipe.draws(random.points)
        embeddings = model.embed([rows[row] for row in batch], point)
        outputs = model.outputs(embeddings, point, recipe.head_dropout)
        optimiser.step(functional.cross_entropy(outputs, targets[batch]))

    return step


def peer(kind: str, texts: list, labels: np.ndarray, device: str, mixed: bool = False) -> Step:
    """PEFT's one adapter. Each batch is padded to its own longest text."""
    import peft
    import transformers

    transformers.logging.set_verbosity_error()
    tokenizer = transformers.AutoTokenizer.from_pretrained(BACKBONE)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(BACKBONE, num_labels=2)
    if kind == "lora":
        config = peft.LoraConfig(
            task_type="SEQ_CLS", r=8, lora_alpha=8, target_modules=["query", "value"]
        )
    else:
        config = peft.PrefixTuningConfig(
            task_type="SEQ_CLS",
            num_virtual_tokens=PREFIX_LENGTH,
            prefix_projection=True,
            encoder_hidden_size=512,
        )
    model = peft.get_peft_model(model, config)
    parameters = [each for each in model.to(device).train().parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(parameters, 1e-5, weight_decay=0, fused=True)
    sides = [[text] if isinstance(text, str) else text for text in texts]
    encoded = [tokenizer(*side, truncation=True, max_length=MAX_LENGTH) for side in sides]
    targets = torch.tensor(labels, device=device)

    def step(batch: np.ndarray) -> None:
        inputs = tokenizer.pad([encoded[row] for row in batch], return_tensors="pt").to(device)
        # As with Trainer's bf16=True.
        with torch.autocast(targets.device.type, torch.bfloat16, enabled=mixed):
            loss = model(**inputs, labels=targets[batch]).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def epoch(step: Step, batches: np.ndarray) -> None:
    for batch in batches:
        step(batch)


def evenly(items: np.ndarray, count: int) -> np.ndarray:
    return items[((np.arange(count) + 0.5) / count * len(items)).astype(int)]


def steps(options: Namespace) -> None:
    """A step of six vertices against a step of PEFT's one adapter, each in its precisions."""
    from simplextune.backbones.precision import HAS_BFLOAT16

    for task, kind in product(options.tasks, options.adapters):
        rows, device = glue_rows(options.data, task, GROUPED_ROWS), options.device
        lengths = np.array([len(x) for x in our_backbone(device).tokenize(rows[0], MAX_LENGTH)[0]])
        # Evenly spaced rows, and batches, of the sorted rows: short and long ones get their share.
        shuffled = np.random.default_rng(0).permutation(evenly(lengths.argsort(), TIMED_ROWS[task]))
        shuffled = shuffled.reshape(-1, BATCH_SIZE)
        grouped = evenly(lengths.argsort().reshape(-1, BATCH_SIZE), len(shuffled))

        plain = peer(kind, *rows, device)
        contenders = {
            "Six vertices, mixed precision": (ours(kind, *rows, device, mixed=True), shuffled),
            "Six vertices, float32": (ours(kind, *rows, device), shuffled),
            "PEFT": (plain, shuffled),
            "PEFT, grouped": (plain, grouped),
        }
        if HAS_BFLOAT16 or device != "cpu":
            contenders["PEFT, grouped, bfloat16"] = (peer(kind, *rows, device, mixed=True), grouped)
        epochs = {name: partial(epoch, *each) for name, each in contenders.items()}
        times = race(epochs, options.rounds)[1]
        # The grouped batches hold other rows, so they are scaled to as many real tokens.
        for name, (_, batches) in contenders.items():
            times[name] *= lengths[shuffled].sum() / lengths[batches].sum() / len(batches)
        best = min((name for name in times if "PEFT" in name), key=lambda x: np.median(times[x]))
        table = [
            [name, spread(each), spread(times["PEFT"] / each), spread(times[best] / each)]
            for name, each in times.items()
        ]
        header = ["Step", "Seconds", "Speed against PEFT", f"Against {best}"]
        print_table(f"{kind}, {task}: {lengths[shuffled].mean():.0f} tokens a row", header, table)


def memory(options: Namespace) -> None:
    """The peak memory of a whole process that trains on the CPU, libraries and weights included."""
    table = [
        [task, *(f"{run_apart(__name__, side, options.data, task)[1]:.0f}" for side in SIDES)]
        for task in options.tasks
    ]
    print_table("Peak memory with LoRA, MB", ["Task", *SIDES], table)


SIDES = {"Six vertices, mixed precision": partial(ours, mixed=True), "PEFT": peer}

if __name__ == "__main__":
    side, folder, task = sys.argv[1:]
    step = SIDES[side]("lora", *glue_rows(Path(folder), task, TIMED_ROWS[task]), "cpu")
    epoch(step, np.arange(TIMED_ROWS[task]).reshape(-1, BATCH_SIZE))
