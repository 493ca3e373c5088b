"""`merged`: a plain transformers checkpoint, with LoRA's centroid in its weights."""

from pathlib import Path

from simplextune.errors import InputError
from simplextune.export.source import Source


def write(source: Source, folder: Path) -> list[str]:
    if source.prefixes:
        raise InputError(
            "A prefix has no weights to be merged into, so a plain checkpoint cannot hold it. "
            "Export to onnx or bundle."
        )
    source.tuned().save_pretrained(folder)
    source.write_tokenizer(folder)
    return [
        f"Load it with {source.model_class.__name__}.from_pretrained.",
        *source.write_head(folder),
        source.check(source.answers(source.stock(folder), folder)),
    ]
