"""From the checked arguments of `fit` to a `Problem`: the head, the pool and the tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.templates import label_word_vectors
from simplextune.errors import InputError, listing, notify
from simplextune.estimators.phrases import Phrase, phrase_weights, without_copies
from simplextune.estimators.tokenizing import RowTokenizer
from simplextune.methods.problem import Dataset, Problem
from simplextune.tasks import HeadSettings, HeadTask, Text, inputs
from simplextune.tasks.teachers import Answers
from simplextune.tasks.texts import text_hash, text_key
from simplextune.training.randomness import Randomness
from simplextune.training.recipe import Recipe

# The pool has `_POOL_ROWS_PER_CLASS` rows for each class, within these limits.
_POOL_SIZES = (1250, 2500)
_POOL_ROWS_PER_CLASS = 40
_TEXTS_FOR_LENGTH = 200


@dataclass(kw_only=True)
class Given:
    """What the user gave to `fit`, checked. Preparing this needs no backbone.

    `phrases` are the categories' names, descriptions and examples, and `label_words` stand in for
    them with a template. The other attributes become those of a `Problem`.
    """

    task: HeadTask
    texts: list[Text]
    targets: np.ndarray
    weights: np.ndarray
    validation_texts: list[Text]
    validation_targets: np.ndarray
    unlabelled: list[Text]
    answers: Answers | None
    pairs: bool
    phrases: list[Phrase] = field(default_factory=list)
    describes: bool = False  # whether the user wrote any of the phrases
    catch_all: int | None = None
    shares_from_pool: bool = True
    template: str | None = None
    label_words: list[str] | None = None


def read_validation(
    validation: Any, task: HeadTask, pairs: bool, columns: tuple[str, str] | None
) -> tuple[list[Text], np.ndarray]:
    """The texts and the targets of `validation=(X, y)`. Both are empty if it is None."""
    if validation is None:
        return [], task.placeholders(0)
    texts, y = inputs.as_validation(validation, pairs, columns)
    targets, unknown = task.encode(y, "the validation y")
    inputs.check_lengths(texts, targets, "the validation y")
    if unknown:
        raise InputError(
            f"The validation rows have the label {unknown[0]!r}, and no training row does. "
            "Correct it, or move some of those rows to training."
        )
    return texts, targets


def make_problem(
    given: Given, backbone: Backbone, recipe: Recipe, seed: int | None, verbose: bool | None
) -> Problem:
    """Choose the head, sample the pool, and tokenise. This resolves the rest of the recipe."""
    task, own = given.task, given.texts + given.validation_texts
    recipe.pooling = "mask" if given.template else backbone.resolve_pooling(recipe.pooling)
    head = head_settings(backbone, recipe, task, given.pairs)
    if (given.unlabelled or given.answers) and not head.cosine:
        notify("Only a cosine head has use for unlabelled texts or a teacher. They are left out.")
    pool = sample_pool(given, seed) if head.cosine else []
    phrases = _usable_phrases(given, recipe, head)
    teacher = given.answers.of(own + pool) if given.answers and head.cosine else None
    teacher = teacher if teacher and teacher.answered.any() else None
    _check_learnable(given, head, phrases, teacher.targets[teacher.answered] if teacher else None)

    if given.pairs or not head.cosine:
        recipe.read_length = None
    elif recipe.read_length and recipe.piece_length and (sample := (own + pool)):
        texts = sample[:: -(-len(sample) // _TEXTS_FOR_LENGTH)]
        lengths = map(len, backbone.tokenize(texts, recipe.max_length or 0)[0])
        if np.mean(list(lengths)) > recipe.piece_length:
            recipe.max_length = recipe.piece_length
    tokenize = RowTokenizer.of(backbone, recipe, head, given.template)

    def dataset(texts: Sequence[Text], targets: np.ndarray, weights: Any) -> Dataset:
        weights = np.broadcast_to(weights, len(texts)).astype(float)
        return replace(tokenize.read(texts), targets=targets, weights=weights)

    weights = given.weights / given.weights.mean() if given.texts else given.weights
    labelled = dataset(given.texts, given.targets, weights)
    validation = dataset(given.validation_texts, given.validation_targets, 1)
    tokenize.report()
    unlabelled = dataset(pool, task.placeholders(len(pool)), 0).first_pieces()
    marks = np.eye(task.n_outputs)[[each.code for each in phrases]]
    described = dataset(
        [each.text for each in phrases],
        task.from_matrix(marks),
        phrase_weights(phrases, recipe, given.catch_all),
    )
    return Problem(
        backbone=backbone.with_mixed_precision() if recipe.mixed_precision else backbone,
        recipe=recipe,
        task=task,
        head=head,
        random=Randomness(seed, backbone.device),
        labelled=labelled,
        validation=validation,
        unlabelled=unlabelled,
        described=described,
        teacher=teacher,
        catch_all=given.catch_all,
        shares_from_pool=given.shares_from_pool,
        template=given.template,
        label_words=label_word_vectors(backbone, given.label_words) if given.label_words else None,
        verbose=verbose,
    )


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


def sample_pool(given: Given, seed: int | None) -> list[Text]:
    """A random sample of distinct texts that are neither empty nor among the user's own rows.

    Texts with a teacher's answer come first, and then the pool is as large as it can be.
    """
    taught, random = given.answers.texts if given.answers else [], np.random.default_rng(seed)
    size = np.clip(max(_POOL_ROWS_PER_CLASS * given.task.n_outputs, len(taught)), *_POOL_SIZES)
    empty: list[Text] = ["", ("", "")]
    seen, sample = set(map(text_key, given.texts + given.validation_texts + empty)), list[Text]()
    for texts in (taught, given.unlabelled):
        for index in random.permutation(len(texts)):
            if len(sample) == size:
                break
            if (key := text_key(texts[index])) not in seen:
                seen.add(key)
                sample.append(texts[index])
    return sorted(
        sample, key=text_hash
    )  # as good as a random order, and the same for the same texts


def _usable_phrases(given: Given, recipe: Recipe, head: HeadSettings) -> list[Phrase]:
    """The phrases that this fit learns from."""
    phrases = [each for each in given.phrases if head.cosine and not given.pairs]
    phrases = [each for each in phrases if each.weight(recipe)]
    if given.describes and not (phrases or given.template):
        notify(
            "label_descriptions is not used, nor is label_examples. They take single texts and a "
            "cosine head with a name_weight or an example_weight."
        )
    return without_copies(phrases, given.texts + given.validation_texts)


def _check_learnable(
    given: Given, head: HeadSettings, phrases: list[Phrase], answers: np.ndarray | None
) -> None:
    """Raise, or give a notice, where a class has no row and the fit cannot learn it otherwise."""
    task = given.task
    if task.other_code is not None and (given.pairs or not head.cosine):
        raise InputError(
            "A class for other texts needs single texts and the default recipe's cosine head. "
            "Leave it out, and label examples of it as of any class."
        )
    if not task.has_labels or getattr(task, "form", "") in ("array", "frame"):
        return
    targets = given.targets if answers is None else np.r_[given.targets, answers]
    known = {*task.matrix(targets).nonzero()[1], *(each.code for each in phrases)}
    in_scope = [code for code in range(task.n_outputs) if code != given.catch_all]
    if not (lacking := [task.labels[code] for code in in_scope if code not in known]):
        return
    message = (
        f"No row has the label {listing(map(repr, lacking))}. To learn a class without rows takes "
        "single texts, the default recipe's cosine head, and names, descriptions or examples in "
        "plain words."
    )
    if len(in_scope) - len(lacking) < 1 + task.is_exclusive:
        raise InputError(message)
    notify(message)


def _separates_pairs(backbone: Backbone) -> bool:
    """Whether a separator token lies between the two texts of a pair that is tokenised as one."""
    return backbone.tokenizer.sep_token_id in backbone.tokenize([("a", "b")], 16)[0][0].ids[1:-2]
