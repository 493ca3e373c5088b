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
TASKS = ("sst2", "rte")
ROWS = 64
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
def our_backbone(device: str):
    from simplextune.backbones.checkpoints import locate
    from simplextune.backbones.loading import load_backbone

    return load_backbone(locate(BACKBONE), device)


def our_model(adapters: list, recipe, random, device: str, mixed: bool = False):
    from simplextune.training.heads import HeadSettings
    from simplextune.training.model import Model

    head = HeadSettings(outputs=2, n_vertices=recipe.n_vertices, pooling="pooler")
    backbone = our_backbone(device).with_mixed_precision() if mixed else our_backbone(device)
    return Model(backbone, adapters, recipe.n_vertices, head, random.init).to(device)


def ours(kind: str, texts: list, labels: np.ndarray, device: str, mixed: bool = False) -> Step:
    """Six vertices under the paper's recipe, as `fit` trains them."""
    from simplextune import Recipe
    from simplextune.training.loop import Optimiser
    from simplextune.training.randomness import Randomness

    backbone, recipe = our_backbone(device), Recipe.paper(adapter=kind)
    rows = [(text,) for text in backbone.tokenize(texts, MAX_LENGTH)[0]]
    random, targets = Randomness(0, backbone.device), torch.tensor(labels, device=device)
    model = our_model(recipe.adapters, recipe, random, device, mixed)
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
    """PEFT's one adapter, or full fine-tuning. Each batch is padded to its own longest text."""
    import peft
    import transformers

    transformers.logging.set_verbosity_error()
    tokenizer = transformers.AutoTokenizer.from_pretrained(BACKBONE)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(BACKBONE, num_labels=2)
    if kind == "lora":
        config = peft.LoraConfig(
            task_type="SEQ_CLS", r=8, lora_alpha=8, target_modules=["query", "value"]
        )
        model = peft.get_peft_model(model, config)
    elif kind == "prefix":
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
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):  # as with Trainer's bf16=True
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


def race_steps(options: Namespace, task: str, contenders: Callable) -> None:
    """Time the steps that `contenders(texts, labels)` gives by name. One must be called "PEFT"."""
    texts, labels = glue_rows(options.data, task, GROUPED_ROWS)
    lengths = np.array(
        [len(x) for x in our_backbone(options.device).tokenize(texts, MAX_LENGTH)[0]]
    )
    # Evenly spaced rows, and batches, of the sorted rows: short and long ones get their share.
    shuffled = np.random.default_rng(0).permutation(evenly(lengths.argsort(), ROWS))
    shuffled = shuffled.reshape(-1, BATCH_SIZE)
    grouped = evenly(lengths.argsort().reshape(-1, BATCH_SIZE), len(shuffled))
    epochs = {
        name: partial(epoch, step, grouped if "grouped" in name else shuffled)
        for name, step in contenders(texts, labels).items()
    }
    warm_up, times = race(epochs, options.rounds)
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


def steps(options: Namespace) -> None:
    """A step of six vertices against a step of PEFT's one adapter, in float32."""

    def contenders(kind: str, *rows) -> dict[str, Step]:
        theirs = peer(kind, *rows, options.device)
        found = {f"six {kind} vertices": ours(kind, *rows, options.device)}
        found |= {"PEFT": theirs, "PEFT, grouped by length": theirs}
        if kind == "lora":
            found["full fine-tuning"] = peer("full", *rows, options.device)
        return found

    for task, kind in product(TASKS, ("lora", "prefix")):
        race_steps(options, task, partial(contenders, kind))


def precision(options: Namespace) -> None:
    """LoRA's step with products in bfloat16."""
    from simplextune.backbones.precision import HAS_BFLOAT16

    if not HAS_BFLOAT16 or options.device != "cpu":
        print("\nMixed precision needs a CPU with bfloat16 instructions.")
        return

    def contenders(*rows) -> dict[str, Step]:
        plain, mixed = (peer("lora", *rows, options.device, mixed=each) for each in (False, True))
        return {
            "six LoRA vertices, bfloat16": ours("lora", *rows, options.device, mixed=True),
            "PEFT": plain,
            "PEFT, grouped by length": plain,
            "PEFT, bfloat16": mixed,
            "PEFT, grouped by length, bfloat16": mixed,
        }

    for task in TASKS:
        race_steps(options, task, contenders)


def memory(options: Namespace) -> None:
    """The peak memory of a whole process that trains on the CPU, libraries and weights included."""
    runs = {"ours": ("ours", "lora"), "PEFT": ("peer", "lora"), "full": ("peer", "full")}
    table = []
    for task in TASKS:
        peaks = {
            name: run_apart(__name__, *run, options.data, task, ROWS)[1]
            for name, run in runs.items()
        }
        sizes = (f"{peak:.0f}" for peak in peaks.values())
        table.append([task, *sizes, f"{peaks['ours'] / peaks['PEFT']:.2f}"])
    header = ["Task", "Six LoRA vertices", "PEFT's LoRA", "Full fine-tuning", "Ours against PEFT"]
    print_table("Peak memory, MB", header, table)


if __name__ == "__main__":
    side, kind, folder, task, count = sys.argv[1:]
    step = {"ours": ours, "peer": peer}[side](
        kind, *glue_rows(Path(folder), task, int(count)), "cpu"
    )
    epoch(step, np.arange(int(count)).reshape(-1, BATCH_SIZE))
