"""`bundle`: our own format with the backbone inside, for a machine with no network."""

from dataclasses import replace
from pathlib import Path

from simplextune.attaching.handle import attach
from simplextune.backbones.checkpoints import folder_digest
from simplextune.backbones.conventions import write_conventions
from simplextune.estimators.loading import load
from simplextune.export.adapter_source import AdapterSource
from simplextune.export.estimator_source import EstimatorSource
from simplextune.store import storage

_ADVICE = "Copy its folder and its backbone as they are."


def write(source: EstimatorSource | AdapterSource, folder: Path) -> list[str]:
    inside = folder / storage.BUNDLED_BACKBONE
    source.stock().save_pretrained(inside)
    source.write_tokenizer(inside)
    if isinstance(source, AdapterSource):
        return _write_adapter(source, folder, inside)
    backbone = source.backbone.with_prompt(None)
    if backbone.conventions.pooling:
        write_conventions(backbone.conventions, source.checkpoint, backbone.width, inside)
    manifest, tensors = storage.read(source.path)
    storage.write_files(folder, manifest | {"bundled": folder_digest(inside)}, tensors)
    copy = load(folder, device="cpu")
    return [
        "It holds its backbone, and loads with no network.",
        source.check(lambda batch: source.reference(copy, batch.texts).expected, _ADVICE),
    ]


def _write_adapter(source: AdapterSource, folder: Path, inside: Path) -> list[str]:
    # The backbone is found inside the bundle, wherever that moves, so its name is dropped.
    origin = source.description.backbone.model_copy(update={"id": None, "revision": None})
    description = replace(source.description, backbone=origin)
    storage.write_files(folder, description.manifest(), source.tensors)
    model = attach(source.stock(inside), folder).model
    return [
        f"Load {source.model_class.__name__} from its folder {inside.name}, and attach the bundle.",
        source.check(source.runner(model, folder), _ADVICE),
    ]
