"""The choices that a classifier or a regressor makes between reading its inputs and training."""

from typing import Any

import numpy as np

from simplextune.backbones.backbone import Backbone
from simplextune.errors import InputError, notify
from simplextune.tasks import HeadSettings, HeadTask, Text, inputs
from simplextune.training.label_names import LabelNames
from simplextune.training.recipe import Recipe


def read_validation(
    validation: Any, task: HeadTask, pairs: bool, columns: tuple[str, str] | None
) -> tuple[list[Text], np.ndarray]:
    """The texts and the targets of `validation=(X, y)`. Both are empty if it is None."""
    if validation is None:
        return [], np.zeros(0)
    texts, y = inputs.as_validation(validation, pairs, columns)
    targets, unknown = task.encode(y, "the validation y")
    inputs.check_lengths(texts, targets, "the validation y")
    if unknown:
        raise InputError(
            f"The validation rows have the label {unknown[0]!r}, and no training row does. "
            "Correct it, or move some of those rows to training."
        )
    return texts, targets


def head_settings(backbone: Backbone, recipe: Recipe, task: HeadTask, pairs: bool) -> HeadSettings:
    """The head for a recipe whose pooling is resolved. A template's head is always linear."""
    assert recipe.pooling is not None
    kind = "linear" if recipe.pooling == "mask" else recipe.head
    cosine_on_pairs = kind == "cosine" and pairs
    compare = cosine_on_pairs and backbone.conventions.pooling is not None
    can_align = compare or (cosine_on_pairs and _separates_pairs(backbone))
    return HeadSettings(
        outputs=task.n_outputs,
        n_vertices=recipe.head_vertices,
        pooling=recipe.pooling,
        cosine=kind == "cosine",
        compare=compare,
        align=can_align and recipe.align_pairs,
        hidden=kind == "mlp",
    )


def label_names(
    backbone: Backbone,
    recipe: Recipe,
    head: HeadSettings,
    pairs: bool,
    phrases: list[str] | None,
    described: bool,
) -> LabelNames:
    """The labels' phrases, if this head can use them. `described` means that the user gave some."""
    if head.pooling == "mask" or (head.cosine and not pairs and recipe.name_weight > 0):
        return LabelNames.of(backbone, phrases, head, recipe.related_words)
    if phrases and described:
        notify(
            "label_descriptions is not used. It takes a template, or single texts and a "
            "cosine head with a name_weight."
        )
    return LabelNames()


def suggest_multilingual(backbone: Backbone, texts: list[Text]) -> None:
    """Give a notice if an English backbone is given texts in another language."""
    if backbone.seems_foreign(texts):
        notify(
            f"These texts do not look like the English that {backbone.checkpoint.id} was made for. "
            'Try the backbone "multilingual".'
        )


def _separates_pairs(backbone: Backbone) -> bool:
    """Whether a separator token lies between the two texts of a pair that is tokenised as one."""
    return backbone.tokenizer.sep_token_id in backbone.tokenize([("a", "b")], 16)[0][0].ids[1:-2]
