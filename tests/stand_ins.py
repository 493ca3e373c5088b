"""A stand-in for a model, and the steps of the workflow with it."""

from types import SimpleNamespace

import numpy as np

from simplextune.app.parsing.model_info import Columns, ModelInfo
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.workflow.predicting import Output, predict
from simplextune.app.workflow.training import prepare_training
from simplextune.tasks import Classes, LabelSets

OPTIONS = DataOptions()
CLASSES = Classes(labels=["a", "b"])


def info(task=CLASSES, **columns):
    return ModelInfo(task, False, Columns(text=["text"], **{"label": ["topic"]} | columns))


def always(prediction, task=CLASSES):
    """A model with one answer, of which it is unsure for the texts that end with "?"."""

    def assess(texts, teacher=None):
        confidence = np.array([0.5 if text.endswith("?") else 0.9 for text in texts])
        return SimpleNamespace(
            predictions=[prediction] * len(texts),
            confidence=confidence,
            uncertainty=1 - confidence,
            scores=np.zeros((len(texts), len(task.labels))),
            unfamiliar=np.zeros(len(texts), bool),
        )

    return SimpleNamespace(task_=task, assess=assess)


def fill(table, model=None, about=None, options=OPTIONS, **output):
    """The filled table and its tints."""
    written, model = [], model or always("a")
    sheet = Sheet.for_model(table, options, about or info())
    predict(model, Output(model.task_, True, **output), [sheet], lambda *both: written.extend(both))
    return written


def labels(*tables, **options):
    examples = prepare_training(tables, OPTIONS, **options).examples
    return dict(zip(examples.texts, examples.labels, strict=True))


def trained(data):
    """What a model that was trained on the data tells of itself."""
    task = data.kind(
        labels=list(data.class_counts), **{"form": "lists"} if data.kind is LabelSets else {}
    )
    described = data.arguments.get("label_descriptions", {})
    columns = data.columns.replace(codes=data.code_book.codes)
    return ModelInfo(task, False, columns, descriptions=described)
