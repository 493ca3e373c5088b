"""The exports that hold the backbone as a transformers checkpoint.

`merged` has LoRA's centroid in its weights. `bundle` is our own format with the backbone inside.

`pipeline` also has the head, as the weights of transformers' `...ForSequenceClassification`. That
class computes `output(tanh(dense(x)))` from the first token's state x. A head on the first token
has that form already. A cosine head on the mean needs one more transformer layer.
"""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, normalizers, processors
from torch import Tensor, nn

from simplextune.attaching.handle import attach
from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.checkpoints import folder_digest
from simplextune.backbones.conventions import write_conventions
from simplextune.backbones.pretrained import load_model, load_tokenizer
from simplextune.errors import InputError
from simplextune.estimators.loading import load
from simplextune.export.adapter_source import AdapterSource
from simplextune.export.estimator_source import EstimatorSource, ReadoutSource
from simplextune.export.reference import ReferenceBatch
from simplextune.export.source import ELSEWHERE, UNMERGEABLE, ExportSource
from simplextune.store import storage
from simplextune.store.sharing import write_shared
from simplextune.tasks.texts import sides_of

USAGE = 'It runs in transformers.pipeline("text-classification", folder, truncation=True).'
_ADVICE = "Copy its folder and its backbone as they are."
# For each model type, the paths of the layer before the tanh and of the output layer.
_POOLER, _OWN = ("pooler.dense", "classifier"), ("classifier.dense", "classifier.out_proj")
_LAYERS = {"bert": _POOLER, "ernie": _POOLER, "roberta": _OWN, "xlm-roberta": _OWN}
_PROBLEM_TYPES = {
    "softmax": "single_label_classification",
    "sigmoid": "multi_label_classification",
    None: "regression",
}
# tanh(s * x) / s is x to float32's precision.
_LINEAR_SCALE = 2.0**-14
# Beside the mean at this scale, a token's own state vanishes from the residual sum.
_MEAN_SCALE = 2.0**24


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
    reason = _obstacle(source)
    changes_text = any(source.prompts()) or source.conventions.lower_case
    if reason or changes_text or source.head.settings.cosine:  # its mean layer changes the states
        advice = "onnx" if reason else "pipeline"
        line = f"This checkpoint has no classifier for a pipeline. Export with --to {advice}."
        _forbid_head(model.config, line)
        model.save_pretrained(folder)
        return [line]
    model.save_pretrained(folder, state_dict=_add_head(source, model))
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
    if reason := _obstacle(source):
        raise InputError(f"transformers' classifier cannot hold this model: {reason}. {ELSEWHERE}")
    model = source.tuned()
    tensors = _add_head(source, model)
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

    return source.check(scores, ELSEWHERE)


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
    bundle = load(folder, device="cpu")
    return [
        "It holds its backbone, and loads with no network.",
        source.check(lambda batch: source.reference(bundle, batch.texts).expected, _ADVICE),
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


def _obstacle(source: ReadoutSource) -> str | None:
    """Why the stock class cannot compute this model, or None if it can."""
    head, conventions = source.head.settings, source.conventions
    if (model_type := source.backbone.model.config.model_type) not in _LAYERS:
        return f"its backbone is a {model_type} model, and not one of: {', '.join(_LAYERS)}"
    if head.has_pair_features or (source.manifest.pairs and any(source.prompts())):
        return "it prepares each text of a pair separately"
    if source.is_sentence_encoder and (conventions.projection or conventions.truncate_dim):
        return "its backbone projects the embeddings after pooling them"
    if source.head.unpooled_tokens:
        return "its pooling leaves out the prompt"
    if head.pooling not in (["mean"] if head.cosine else ["first", "pooler"]):
        return f'it has a {"cosine" if head.cosine else "plain"} head on "{head.pooling}" pooling'
    if head.pooling == "pooler" and head.hidden:
        return "it has a hidden layer after the pooler"
    return None


def _add_head(source: ReadoutSource, model: Any) -> dict[str, Tensor]:
    """Change a base model and its config, and return its tensors with those of the head."""
    settings, head, width = source.head.settings, source.head_tensors(), model.config.hidden_size
    weight = head["weight"].double()
    if settings.cosine:
        weight = weight @ _append_mean_layer(model, head["centre"].double()).T / width**0.5
    if settings.pooling == "pooler":
        dense = [model.pooler.dense.weight, model.pooler.dense.bias]
    elif settings.hidden:
        dense = [head["hidden_weight"], head["hidden_bias"]]
    else:
        dense = [torch.eye(width) * _LINEAR_SCALE, torch.zeros(width)]
        weight = weight / _LINEAR_SCALE
    labels = [str(label) for label in source.task.labels] or ["value"]
    model.config.id2label = dict(enumerate(labels))
    model.config.label2id = {label: index for index, label in enumerate(labels)}
    model.config.problem_type = _PROBLEM_TYPES[source.task.activation]
    tensors, layers = model.state_dict(), _LAYERS[model.config.model_type]
    for path, pair in zip(layers, [dense, [weight, head["bias"]]], strict=True):
        tensors[f"{path}.weight"], tensors[f"{path}.bias"] = (x.float().clone() for x in pair)
    return tensors


def _forbid_head(config: Any, reason: str) -> None:
    """Make the text-classification pipeline raise `reason`, and not answer from a random head.

    With no labels the head has no outputs. The pipeline then looks up `function_to_apply`, and
    quotes it in its error. Giving `num_labels`, to train a new head, undoes both.
    """
    config.id2label, config.label2id, config.problem_type = {}, {}, None
    config.function_to_apply = reason


def _append_mean_layer(model: Any, centre: Tensor) -> Tensor:
    """Add a layer whose output is sqrt(width) * R v / |v|, where v = mean - centre. Return R.

    Attention with zero queries takes the mean, and the layer norm scales it to a fixed length.
    A layer norm also subtracts the mean of the features, which must therefore be zero. The states
    come from a layer norm with gain g, so v is orthogonal to 1 / g. R is the reflection that takes
    1 / g to the diagonal, and it keeps lengths.
    """
    last, width = model.encoder.layer[-1], len(centre)
    normal = 1 / last.output.LayerNorm.weight.double()
    normal = normal / normal.norm() * (-1 if normal.sum() < 0 else 1)
    mirror = nn.functional.normalize(normal + width**-0.5, dim=0)
    reflection = torch.eye(width).double() - 2 * torch.outer(mirror, mirror)

    layer = copy.deepcopy(last)
    for name, parameter in layer.named_parameters():
        parameter.fill_(name.endswith("LayerNorm.weight"))
    layer.attention.self.value.weight.copy_(torch.eye(width))
    layer.attention.self.value.bias.copy_(-centre)
    layer.attention.output.dense.weight.copy_(reflection * _MEAN_SCALE)
    model.encoder.layer.append(layer)
    model.config.num_hidden_layers += 1
    return reflection
