"""Training steps for the speed benchmark: ours and the peers', on the same tokens and dropout.

Run as a module, it trains one of them for an epoch, so that its memory can be measured alone.
"""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

BACKBONE = "google-bert/bert-base-cased"
BATCH_SIZE, MAX_LENGTH, PREFIX_LENGTH = 16, 128, 50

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
    optimiser = Optimiser(model, recipe, 10_000, random)
    model.context.noise = np.random.SFC64(0)

    def step(batch: np.ndarray) -> None:
        point = random.draws(recipe)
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


if __name__ == "__main__":
    side, kind, folder, task, count = sys.argv[1:]
    step = {"ours": ours, "peer": peer}[side](
        kind, *glue_rows(Path(folder), task, int(count)), "cpu"
    )
    for batch in np.arange(int(count)).reshape(-1, BATCH_SIZE):
        step(batch)
