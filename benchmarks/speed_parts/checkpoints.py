"""Compare real checkpoints with their stock models, then fit, save and load each of them.

It prints a Markdown table, and exits with 1 if a difference is beyond its tolerance.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModel

from simplextune import TextClassifier, load
from simplextune.backbones.backbone import Backbone
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.errors import BackboneError
from simplextune.training.heads import HeadSettings
from simplextune.training.model import Model

CHECKPOINTS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "intfloat/e5-small-v2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "distilbert/distilgpt2",
    "google-t5/t5-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "answerdotai/ModernBERT-base",
]
TICKETS = Path(__file__).parents[2] / "examples" / "tickets.csv"
ROWS = 12
# Longer than ModernBERT's window, and than the farthest bucket of T5's and MPNet's positions.
LONGEST = 200
EMBEDDING_TOLERANCE, RELOAD_TOLERANCE = 1e-4, 1e-6


def embed(backbone: Backbone, texts: list[str], length: int, pooling: str) -> np.ndarray:
    """The frozen embeddings, by the path that training and prediction take."""
    model = Model(backbone, [], 1, HeadSettings(outputs=1, n_vertices=1, pooling=pooling))
    return model.infer([(text,) for text in backbone.tokenize(texts, length)[0]])[0][:, 0].numpy()


def unit(embeddings: np.ndarray) -> np.ndarray:
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


@torch.no_grad()
def against_stock(backbone: Backbone, texts: list[str]) -> float:
    """Against the mean over tokens of a padded batch, in a model that transformers has loaded."""
    checkpoint, tokenizer = backbone.checkpoint, backbone.tokenizer
    stock = AutoModel.from_pretrained(checkpoint.id, dtype=torch.float32)
    stock = stock.get_encoder() if stock.config.is_encoder_decoder else stock
    prompted = [backbone.conventions.prompt + text for text in texts]
    rows = map(torch.tensor, tokenizer(prompted, truncation=True, max_length=LONGEST)["input_ids"])
    ids = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_value=-1)
    mask = (ids >= 0).long()
    states = stock(ids.where(ids >= 0, tokenizer.pad_token_id or 0), attention_mask=mask)[0]
    expected = (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
    return np.abs(unit(embed(backbone, texts, LONGEST, "mean")) - unit(expected.numpy())).max()


def against_encode(backbone: Backbone, texts: list[str]) -> float:
    """Against sentence-transformers, with the pooling and the length that each reads for itself."""
    declared = backbone.conventions
    reference = SentenceTransformer(backbone.checkpoint.id, device="cpu")
    expected = reference.encode(texts, prompt=declared.prompt or None)
    found = embed(backbone, texts, declared.max_length, declared.pooling)
    return np.abs(unit(found) - unit(expected)).max()


def after_reload(backbone: Backbone, adapter: str, rows: pd.DataFrame) -> float:
    """Fit for one epoch. How far the probabilities are from those of the saved model."""
    model = TextClassifier(backbone, adapter=adapter, max_epochs=1)
    expected = model.fit(rows["message"], rows["topic"]).predict_proba(rows["message"])
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        return np.abs(load(folder, device="cpu").predict_proba(rows["message"]) - expected).max()


def checkpoints(options: argparse.Namespace) -> None:
    tickets = pd.read_csv(TICKETS)
    rows = tickets.groupby("topic").head(-(-ROWS // tickets["topic"].nunique())).head(ROWS)
    texts = [*rows["message"], " ".join(tickets["message"])]  # the last is cut at any length

    print("| Checkpoint | Family | Packed | Stock | `encode` | LoRA reload | Prefix reload |")
    print("|---" * 7 + "|")
    passed = True
    for name in options.ids or CHECKPOINTS:
        try:
            backbone = load_backbone(locate(name), "cpu")
        except BackboneError as error:
            print(f"| {name} | unavailable: {error} |", flush=True)
            continue
        packed, is_encoder = backbone.family is not None, backbone.conventions.pooling is not None
        gaps = [
            (against_stock(backbone, texts), EMBEDDING_TOLERANCE),
            (against_encode(backbone, texts) if is_encoder else None, EMBEDDING_TOLERANCE),
            (after_reload(backbone, "lora", rows), RELOAD_TOLERANCE),
            (after_reload(backbone, "prefix", rows) if packed else None, RELOAD_TOLERANCE),
        ]
        passed &= all(gap is None or gap <= tolerance for gap, tolerance in gaps)
        cells = [name, backbone.model.config.model_type, "yes" if packed else "no"]
        cells += ["" if gap is None else f"{gap:.0e}" if gap else "0" for gap, _ in gaps]
        print(f"| {' | '.join(cells)} |", flush=True)
    sys.exit(not passed)
