"""What a user could run in our place. Each peer maps texts and a 0/1 matrix to a predictor."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from transformers.modeling_outputs import BaseModelOutput

from simplextune.backbones.families import family_of
from simplextune.backbones.packing import Pack, Tokens
from simplextune.backbones.runner import Runner

# From texts to each category's probability.
Predictor = Callable[[list[str]], np.ndarray]


def decide(probabilities: np.ndarray, multilabel: bool) -> np.ndarray:
    """Each row's likeliest category and, with several labels a row, any other above a half."""
    top = probabilities.argmax(axis=1)[:, None] == np.arange(probabilities.shape[1])
    return (top | ((probabilities > 0.5) & multilabel)).astype(int)


def tfidf(texts: list[str], targets: np.ndarray, multilabel: bool) -> Predictor:
    """Logistic regression on the TF-IDF of words and of character n-grams."""
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True),
    )
    return _logistic(features, 10, texts, targets, multilabel)


def frozen(embed: Callable, texts: list[str], targets: np.ndarray, multilabel: bool) -> Predictor:
    """Logistic regression on standardised embeddings."""
    features = make_pipeline(FunctionTransformer(embed), StandardScaler())
    return _logistic(features, 1, texts, targets, multilabel)


def _logistic(features, strength: float, texts, targets, multilabel: bool) -> Predictor:
    head = LogisticRegression(C=strength, max_iter=1000)
    model = make_pipeline(features, OneVsRestClassifier(head) if multilabel else head)
    return model.fit(texts, targets if multilabel else targets.argmax(axis=1)).predict_proba


def setfit(backbone: str, texts: list[str], targets: np.ndarray, multilabel: bool) -> Predictor:
    """SetFit as its paper runs it: 20 pairs of each kind a row, batch 16, one epoch."""
    import datasets
    import setfit

    strategy = "one-vs-rest" if multilabel else None
    model = setfit.SetFitModel.from_pretrained(backbone, multi_target_strategy=strategy)
    labels = targets if multilabel else targets.argmax(axis=1)
    rows = datasets.Dataset.from_dict({"text": texts, "label": labels.tolist()})
    with tempfile.TemporaryDirectory() as folder, _without_padding(model.model_body[0].auto_model):
        arguments = setfit.TrainingArguments(
            output_dir=folder,
            num_iterations=20,
            batch_size=16,
            num_epochs=1,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        setfit.Trainer(model=model, args=arguments, train_dataset=rows).train()
    return lambda new: model.predict_proba(new, as_numpy=True)


@contextmanager
def _without_padding(encoder: torch.nn.Module) -> Iterator[None]:
    """Run an encoder on packed tokens, which makes SetFit affordable on a CPU."""
    runner = Runner(encoder, family_of(encoder))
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
