"""`merged`: a plain transformers checkpoint, with LoRA's centroid in its weights."""

from pathlib import Path

from simplextune.export.source import ExportSource

_ELSEWHERE = "so a plain checkpoint cannot hold it. Export to onnx or bundle."
_REFUSED = {
    "prefix": f"A prefix has no weights to be merged into, {_ELSEWHERE}",
    "bottleneck": f"A bottleneck is a layer that the stock model lacks, {_ELSEWHERE}",
    "unipelt": f"UniPELT has a prefix, bottlenecks and gates, {_ELSEWHERE}",
}


def write(source: ExportSource, folder: Path) -> list[str]:
    source.refuse(_REFUSED)
    source.tuned().save_pretrained(folder)
    source.write_tokenizer(folder)
    return [
        f"Load it with {source.model_class.__name__}.from_pretrained.",
        *source.write_head(folder),
        source.check(source.runner(source.stock(folder), folder)),
    ]
