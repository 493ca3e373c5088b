"""The few-shot benchmark's peers, each behind `fit` and `predict_proba`."""

import tempfile

import numpy as np
from sklearn.linear_model import LogisticRegression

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
    """SetFit at its best: its usual backbone, and 8 sentences made from each label's name."""

    BACKBONE = "sentence-transformers/paraphrase-mpnet-base-v2"

    def fit(self, texts: list[str], labels: list[str]) -> SetFit:
        import setfit

        names = sorted(set(labels))
        spelt = [name.replace("_", " ") for name in names]
        made = setfit.get_templated_dataset(candidate_labels=spelt, sample_size=8)
        return super().fit([*texts, *made["text"]], [*labels, *(names[x] for x in made["label"])])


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
