"""`merged`: a plain transformers checkpoint, with LoRA's centroid in its weights."""

import copy
from pathlib import Path
from typing import Any

from simplextune.export import pipeline, stock_head
from simplextune.export.estimator_source import ReadoutSource
from simplextune.export.source import UNMERGEABLE, ExportSource


def write(source: ExportSource, folder: Path) -> list[str]:
    source.refuse(UNMERGEABLE)
    model, lines = source.tuned(), []
    source.write_tokenizer(folder)
    if isinstance(source, ReadoutSource):
        lines = _save_with_head(source, model, folder)
    else:
        model.save_pretrained(folder)
    return [
        f"Load it with {source.model_class.__name__}.from_pretrained.",
        *source.write_head(folder),
        *lines,
        source.check(source.runner(source.stock(folder), folder)),
    ]


def _save_with_head(source: ReadoutSource, model: Any, folder: Path) -> list[str]:
    """Include the stock classifier's head, unless that would change the states or the tokens."""
    reason = stock_head.obstacle(source)
    changes_text = any(source.prompts()) or source.conventions.lower_case
    if reason or changes_text or stock_head.needs_layer(source):
        advice = "onnx" if reason else "pipeline"
        line = f"This checkpoint has no classifier for a pipeline. Export with --to {advice}."
        stock_head.forbid_head(model.config, line)
        model.save_pretrained(folder)
        return [line]
    model.save_pretrained(folder, state_dict=stock_head.add_head(source, model))
    tokenizer = copy.deepcopy(source.tokenizer)
    tokenizer.model_max_length = source.max_length
    tokenizer.save_pretrained(folder)
    pipeline.check(source, folder)
    return [pipeline.USAGE]
