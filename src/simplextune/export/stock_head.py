"""Our head as the weights of transformers' `...ForSequenceClassification`, with no custom code.

That class computes `output(tanh(dense(x)))` from the first token's state x. A head on the first
token has that form already. A cosine head on the mean needs one more transformer layer.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from simplextune.export.estimator_source import ReadoutSource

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


def obstacle(source: ReadoutSource) -> str | None:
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


def needs_layer(source: ReadoutSource) -> bool:
    """Whether `add_head` changes the states that the model outputs."""
    return source.head.settings.cosine


def add_head(source: ReadoutSource, model: Any) -> dict[str, Tensor]:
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


def forbid_head(config: Any, reason: str) -> None:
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
