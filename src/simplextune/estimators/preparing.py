"""What `fit` decides before training: the head, the labels' names and the rows' weights."""

from typing import Any

import numpy as np

from simplextune.backbones.backbone import Backbone
from simplextune.errors import InputError, listing, notify
from simplextune.tasks import Classes, HeadSettings, HeadTask, LabelSets, Text, inputs
from simplextune.training.label_names import LabelNames
from simplextune.training.recipe import Recipe
from simplextune.training.trainer import has_prototypes

FEWEST_TEXTS_FOR_OTHER = 3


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


def check_classes_without_rows(
    task: HeadTask, head: HeadSettings, targets: np.ndarray, uses_names: bool, n_texts: int
) -> None:
    """Raise, or give a notice, where a class has no row and the fit cannot learn it otherwise."""
    if task.other_code is not None and not has_prototypes(task, head):
        raise InputError(
            "A class for other texts needs single texts and the default recipe's cosine head. "
            "Leave it out, and label examples of it as of any class."
        )
    if task.other_code is not None and n_texts < FEWEST_TEXTS_FOR_OTHER:
        raise InputError(
            f"A class for other texts needs at least {FEWEST_TEXTS_FOR_OTHER} texts, to tell which "
            "are unusual. Give more unlabelled ones."
        )
    if uses_names or not task.has_labels:
        return
    has_rows = task.matrix(targets).sum(axis=0) > 0
    in_scope = [code for code in range(task.n_outputs) if code != task.other_code]
    lacking = [task.labels[code] for code in in_scope if not has_rows[code]]
    if not lacking or (isinstance(task, LabelSets) and task.form != "lists"):
        return
    message = (
        f"No row has the label {listing(map(repr, lacking))}. To learn a class from its name takes "
        "single texts, the default recipe's cosine head, and names or descriptions in plain words."
    )
    if len(in_scope) - len(lacking) < (2 if isinstance(task, Classes) else 1):
        raise InputError(message)
    notify(message)


def weighted_by_label(task: HeadTask, targets: np.ndarray, by_label: np.ndarray) -> np.ndarray:
    """Each row's weight: the mean of its labels' weights, or 1 for a row with none."""
    members = task.matrix(targets)
    counts = members.sum(axis=1)
    return np.where(counts > 0, members @ by_label / np.maximum(counts, 1), 1)


def balanced_weights(task: HeadTask, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows' weights, scaled so that every label has the same total weight."""
    mass = weights @ task.matrix(targets)
    return weights * weighted_by_label(task, targets, mass.mean() / np.maximum(mass, 1e-9))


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
