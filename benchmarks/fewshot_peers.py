"""The few-shot benchmark's peers, each behind `fit` and `predict_proba`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from transformers.modeling_outputs import BaseModelOutput

from simplextune.backbones.families import family_of
from simplextune.backbones.packing import Pack, Tokens
from simplextune.backbones.precision import HAS_BFLOAT16, Bfloat16Weights
from simplextune.backbones.runner import Runner

MAX_LENGTH = 256


class SetFit:
    """SetFit as its paper runs it: 20 pairs of each kind a row, batch 16, one epoch."""

    def __init__(self, backbone: str, seed: int) -> None:
        import setfit

        self.model = setfit.SetFitModel.from_pretrained(backbone)
        self.model.model_body.max_seq_length = MAX_LENGTH
        self.seed = seed

    def fit(self, texts: list[str], labels: list[str]) -> "SetFit":
        import datasets
        import setfit

        self.classes_, codes = np.unique(labels, return_inverse=True)
        with tempfile.TemporaryDirectory() as folder:
            arguments = setfit.TrainingArguments(
                output_dir=folder,
                num_iterations=20,
                batch_size=16,
                num_epochs=1,
                seed=self.seed,
                save_strategy="no",
                report_to="none",
                show_progress_bar=False,
            )
            rows = datasets.Dataset.from_dict({"text": texts, "label": codes.tolist()})
            setfit.Trainer(model=self.model, args=arguments, train_dataset=rows).train()
        self.classes_ = self.classes_[self.model.model_head.classes_]
        return self

    def predict_proba(self, texts: list[str]) -> np.ndarray:
        return self.model.predict_proba(texts, as_numpy=True)


class SetFitWithNames(SetFit):
    """SetFit at its best: its usual backbone, and 8 sentences made from each label's name.

    A plain fit is very slow on a CPU, so its encoder is given our own shortcuts.
    """

    BACKBONE = "sentence-transformers/paraphrase-mpnet-base-v2"

    def fit(self, texts: list[str], labels: list[str]) -> SetFit:
        import setfit

        names = sorted(set(labels))
        spelt = [name.replace("_", " ") for name in names]
        made = setfit.get_templated_dataset(candidate_labels=spelt, sample_size=8)
        texts, labels = [*texts, *made["text"]], [*labels, *(names[x] for x in made["label"])]
        with without_padding(self.model.model_body[0].auto_model):
            return super().fit(texts, labels)


@contextmanager
def without_padding(encoder: torch.nn.Module) -> Iterator[None]:
    """Run an encoder on packed tokens, and in bfloat16 where that is fast. Its weights train."""
    bfloat16 = Bfloat16Weights() if HAS_BFLOAT16 else None
    runner = Runner(encoder, family_of(encoder), bfloat16=bfloat16)
    runner.context.noise = np.random.SFC64(0)

    def forward(input_ids: torch.Tensor, attention_mask: torch.Tensor, **_) -> BaseModelOutput:
        order = attention_mask.sum(dim=1).argsort(descending=True)
        texts = [Tokens(input_ids[row][attention_mask[row] == 1].numpy()) for row in order]
        pack = Pack(texts, input_ids.device)
        return BaseModelOutput(
            pack.whole.pad(runner.train(encoder.training)(pack))[order.argsort()]
        )

    encoder.forward = forward
    try:
        yield
    finally:
        del encoder.forward


class Frozen:
    """Logistic regression, as scikit-learn sets it, on the untrained encoder's embeddings."""

    def __init__(self, backbone: str, seed: int) -> None:
        from sentence_transformers import SentenceTransformer

        self.encoder = SentenceTransformer(backbone)

    def fit(self, texts: list[str], labels: list[str]) -> "Frozen":
        self.head = LogisticRegression(max_iter=1000).fit(self.encoder.encode(texts), labels)
        self.classes_ = self.head.classes_
        return self

    def predict_proba(self, texts: list[str]) -> np.ndarray:
        return self.head.predict_proba(self.encoder.encode(texts))
