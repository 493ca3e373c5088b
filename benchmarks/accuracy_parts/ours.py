"""Our method on a sheet. A method's name is "ours", followed by any variants after plus signs.

NAME=VALUE      a setting of the recipe, such as n_vertices=1
baseline        the model's own linear head on the frozen backbone
unseen          the scored rows are kept out of the fit, as next month's would be
new-topics      every fourth category and its rows are kept out of the fit, but are still scored
picked          the labelled rows come from `suggest`, in three rounds
teacher         the llm column is the teacher, in the fit and in predicting
pool-teacher    its answers for the pool alone teach, and the model then predicts without it
random-teacher  a teacher that answers at random
"""

import copy
import json
import warnings
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from accuracy_parts.protocol import Sheet, scores
from simplextune import Recipe, TextClassifier
from simplextune.app.workflow.picking import pick_for_model
from simplextune.backbones import layers
from simplextune.backbones.backbone import Backbone
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.backbones.names import choose_backbone
from simplextune.errors import SimplextuneWarning
from simplextune.methods import few_shot, views

ROUNDS_OF_PICKING = 3
# Variants that differ only in these settings share one trained simplex.
HEAD_SETTINGS = (
    *("second_encoder", "ngram_weight", "neighbours", "neighbour_weight", "catch_all_margin"),
    *("propagation", "share_matching", "pseudo_label_share", "student_share"),
)
warnings.simplefilter("ignore", SimplextuneWarning)
layers.MOST_CACHED_VALUES *= 8  # one cache serves every fit on a sheet


def recipe_of(method: str) -> Recipe:
    settings = (each.split("=") for each in method.split("+") if "=" in each)
    return Recipe.auto(**{name: json.loads(value) for name, value in settings})


class Remembered:
    """Fits on one set of texts, which embed each text with each frozen encoder only once."""

    def __init__(self, texts: list[str]) -> None:
        backbone = load_backbone(locate(choose_backbone(texts)))
        first_block = Recipe.auto().adapters[0].first_block(backbone.model)
        self.backbone, self.known = backbone.with_cache(first_block), {}
        # A fit has states of its own, as its products are less precise than those of a prediction.
        self.fit_cache = layers.StateCache(first_block)
        self.last: tuple = None, None  # the last simplex that was trained, and what from

    def fit(self, model: TextClassifier, *rows: list, **more: object) -> TextClassifier:
        def frozen(problem, texts, embed=few_shot.frozen_embeddings):
            keys = [tuple(piece.key for (piece,) in text) for text in texts.pieces]
            counts = [len(text) for text in texts.pieces]
            return torch.cat(
                self._recall(
                    keys, lambda new: embed(problem, texts[new]).split([counts[x] for x in new])
                )
            )

        def second(encoder, texts, embed=views.embed):
            return np.array(
                self._recall(texts, lambda new: embed(encoder, [texts[x] for x in new]))
            )

        def adapt(holdout, evidence, texts, frozen, adapt=few_shot.adapt):
            recipe = holdout.problem.recipe.get_params(deep=False)
            key = [text.key for (text,) in texts.rows], model.random_state, len(holdout.data)
            key += (repr({name: x for name, x in recipe.items() if name not in HEAD_SETTINGS}),)
            if self.last[0] != key:
                self.last = key, adapt(holdout, evidence, texts, frozen)
                self.random = copy.deepcopy(holdout.problem.random)
            vars(holdout.problem.random).update(vars(copy.deepcopy(self.random)))
            return self.last[1]

        def with_cache(backbone, blocks):
            is_same = blocks == self.fit_cache.blocks
            return replace(backbone, _cache=self.fit_cache if is_same else None)

        with (
            mock.patch.object(Backbone, "with_cache", with_cache),
            mock.patch.object(few_shot, "adapt", adapt),
            mock.patch.object(few_shot, "frozen_embeddings", frozen),
            mock.patch.object(views, "embed", second),
        ):
            return model.set_params(backbone=self.backbone).fit(*rows, **more)

    def _recall(self, keys: list, compute) -> list:
        new = np.array([index for index, key in enumerate(keys) if key not in self.known], int)
        if len(new):
            self.known.update(zip([keys[x] for x in new], compute(new), strict=True))
        return [self.known[key] for key in keys]


_LAST: dict[str, Remembered] = {}


def remembered(name: str, texts: list[str]) -> Remembered:
    """That of the set with this name. Only one is kept, to bound the memory."""
    if name not in _LAST:
        _LAST.clear()
        _LAST[name] = Remembered(texts)
    return _LAST[name]


def run(
    sheet: Sheet,
    method: str,
    labelled: pd.DataFrame,
    examples: bool,
    draw: int,
    scored: pd.DataFrame,
) -> tuple[np.ndarray, dict[str, float]]:
    """The predictions for the scored rows, and how well the model knows its own accuracy."""
    variants, book = method.split("+"), sheet.categories if examples else {}
    given = sheet.rows.drop(scored.index) if "unseen" in variants else sheet.rows
    classes = [name for name in sheet.categories if name != sheet.other]
    if "new-topics" in variants:
        new = set(classes[1::4])
        given, labelled = (x[x.label.str.split("|").map(new.isdisjoint)] for x in (given, labelled))
        classes = [name for name in classes if name not in new]
        book = {name: each for name, each in book.items() if name not in new}
    teacher = _teacher(sheet, variants, draw)
    model = TextClassifier(
        recipe=recipe_of(method),
        random_state=draw,
        classes=classes,
        other_label=sheet.other,
        multilabel=sheet.multilabel,
        label_descriptions={name: each["description"] for name, each in book.items()},
        label_examples={name: each["examples"] for name, each in book.items()},
    )

    def fit(rows: pd.DataFrame) -> None:
        remembered(sheet.name, list(sheet.rows.text)).fit(
            model,
            list(rows.text),
            sheet.labels(rows.label),
            unlabeled=list(given.drop(rows.index).text),
            teacher=teacher,
        )

    if "picked" in variants:
        count, labelled = len(labelled), labelled[:0]
        for size in np.diff(np.linspace(0, count, ROUNDS_OF_PICKING + 1, dtype=int)):
            fit(labelled)
            rest = sheet.pool(draw).drop([*labelled.index, *scored.index], errors="ignore")
            picks = pick_for_model(model, list(rest.text), size)
            labelled = pd.concat([labelled, rest.iloc[picks]])
    fit(labelled)
    teacher = None if "pool-teacher" in variants else teacher
    found = model.assess(list(scored.text), teacher=teacher, baseline="baseline" in variants)
    truth, predicted = sheet.matrix(sheet.labels(scored.label)), sheet.matrix(found.predictions)
    return predicted, honesty(model, found, truth, predicted, alone=teacher is None)


def honesty(model, found, truth: np.ndarray, predicted: np.ndarray, alone: bool = True) -> dict:
    """What a model says of itself, against what is so. Its score is that of the model alone."""
    wrong = (truth != predicted).any(axis=1)
    more = {
        "uncertainty_auroc": roc_auc_score(wrong, found.uncertainty),
        "confidence_auroc": roc_auc_score(wrong, -found.confidence),
    }
    if model.task_.is_exclusive:
        gap = found.confidence.mean() - (1 - wrong.mean())
        more |= {"overconfidence": gap, "confidence_error": abs(gap)}
    if alone and (interval := model.validation_interval_):
        true = scores(truth, predicted)["micro_f1"]
        more["score_bias"] = model.validation_score_ - true
        more["interval_holds"] = interval[0] <= true <= interval[1]
    return more


def _teacher(sheet: Sheet, variants: list[str], draw: int) -> dict | None:
    rows = sheet.pool(draw) if "pool-teacher" in variants else sheet.rows
    if "random-teacher" in variants:
        cells = pd.Series(np.random.default_rng(draw).choice(list(sheet.categories), len(rows)))
    elif "teacher" in variants or "pool-teacher" in variants:
        cells = rows.llm
    else:
        return None
    return dict(zip(rows.text, sheet.labels(cells), strict=True))
