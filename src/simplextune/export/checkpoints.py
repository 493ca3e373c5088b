"""The exports that hold the backbone as a transformers checkpoint.

`merged` has LoRA's centroid in its weights. `pipeline` also has the head, for transformers'
text-classification pipeline. `bundle` is our own format with the backbone inside.
"""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import transformers
from tokenizers import Tokenizer, normalizers, processors
from torch import Tensor

from simplextune.attaching.handle import attach
from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.checkpoints import folder_digest
from simplextune.backbones.conventions import write_conventions
from simplextune.backbones.pretrained import load_model, load_tokenizer
from simplextune.errors import InputError
from simplextune.estimators.loading import load
from simplextune.export import stock_head
from simplextune.export.adapter_source import AdapterSource
from simplextune.export.estimator_source import EstimatorSource, ReadoutSource
from simplextune.export.reference import ReferenceBatch
from simplextune.export.source import UNMERGEABLE, ExportSource
from simplextune.store import storage
from simplextune.store.sharing import write_shared
from simplextune.tasks.texts import sides_of

USAGE = 'It runs in transformers.pipeline("text-classification", folder, truncation=True).'
_ELSEWHERE = "Export to onnx or bundle."
_ADVICE = "Copy its folder and its backbone as they are."


def write_merged(source: ExportSource, folder: Path) -> list[str]:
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
    _check_classifier(source, folder)
    return [USAGE]


def write_pipeline(source: ExportSource, folder: Path) -> list[str]:
    if not isinstance(source, ReadoutSource):
        raise InputError(
            "The pipeline format is for a classifier or a regressor. Export to merged."
        )
    source.refuse(UNMERGEABLE)
    if reason := stock_head.obstacle(source):
        raise InputError(f"transformers' classifier cannot hold this model: {reason}. {_ELSEWHERE}")
    model = source.tuned()
    tensors = stock_head.add_head(source, model)
    classifier = transformers.AutoModelForSequenceClassification.from_config(model.config)
    prefix = f"{classifier.base_model_prefix}."
    own = {name: tensors[name.removeprefix(prefix)] for name in classifier.state_dict()}
    classifier.load_state_dict(own)
    classifier.save_pretrained(folder)
    _tokenizer(source).save_pretrained(folder)
    source.model_class = type(classifier)
    return [USAGE, _check_classifier(source, folder)]


def _check_classifier(source: ReadoutSource, folder: Path) -> str:
    """Raise unless the stock classifier and tokenizer in `folder` give the model's scores."""
    written = Checkpoint(str(folder), "sha256:")
    model = load_model(transformers.AutoModelForSequenceClassification, written)[0].eval()
    tokenizer = load_tokenizer(written)

    def scores(batch: ReferenceBatch) -> Tensor:
        sides = map(list, zip(*map(sides_of, batch.texts), strict=True))
        inputs = tokenizer(*sides, padding=True, truncation=True, return_tensors="pt")
        logits, activation = model(**inputs).logits, source.task.activation
        return {"softmax": logits.softmax(1), "sigmoid": logits.sigmoid(), None: logits}[activation]

    return source.check(scores, _ELSEWHERE)


def _tokenizer(source: ReadoutSource) -> Any:
    """A tokenizer that adds the prompt and lowers the case itself, since a pipeline does not."""
    stock, prompt = source.tokenizer, source.prompts()[0]
    backend = Tokenizer.from_str(stock.backend_tokenizer.to_str())
    backend.no_truncation()
    backend.no_padding()
    if source.conventions.lower_case:
        steps = [normalizers.Lowercase(), backend.normalizer]
        backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    if prompt:
        *before, end = backend.encode(prompt.rstrip()).ids
        special = {"start": before, "end": [end]}
        backend.post_processor = processors.TemplateProcessing(
            "start $A end",
            "start $A end $B:1 end:1",
            [
                {"id": name, "ids": ids, "tokens": list(map(backend.id_to_token, ids))}
                for name, ids in special.items()
            ],
        )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=source.max_length,
        model_input_names=stock.model_input_names,
        truncation_side=stock.truncation_side,
        **stock.special_tokens_map,
    )


def write_bundle(source: EstimatorSource | AdapterSource, folder: Path) -> list[str]:
    inside = folder / storage.BUNDLED_BACKBONE
    source.stock().save_pretrained(inside)
    source.write_tokenizer(inside)
    if isinstance(source, AdapterSource):
        return _bundle_adapter(source, folder, inside)
    backbone = source.backbone.with_prompt(None)
    if backbone.conventions.pooling:
        write_conventions(backbone.conventions, source.checkpoint, backbone.width, inside)
    write_shared(source.path, folder, bundled=folder_digest(inside))
    copy = load(folder, device="cpu")
    return [
        "It holds its backbone, and loads with no network.",
        source.check(lambda batch: source.reference(copy, batch.texts).expected, _ADVICE),
    ]


def _bundle_adapter(source: AdapterSource, folder: Path, inside: Path) -> list[str]:
    # The backbone is found inside the bundle, wherever that moves, so its name is dropped.
    origin = source.description.backbone.model_copy(update={"id": None, "revision": None})
    description = replace(source.description, backbone=origin)
    storage.write_files(folder, description.manifest(), source.tensors)
    model = attach(source.stock(inside), folder).model
    return [
        f"Load {source.model_class.__name__} from its folder {inside.name}, and attach the bundle.",
        source.check(source.runner(model, folder), _ADVICE),
    ]
