"""`TextGenerator`, the estimator that writes a text for each text."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from simplextune.adapters import LoRA, Prefix
from simplextune.errors import InputError, notify
from simplextune.estimators.base import Estimator
from simplextune.estimators.decoding import PAPER_DECODING, Decoding, generate
from simplextune.estimators.layout import SequenceLayout
from simplextune.progress import progress_bar
from simplextune.tasks import Generation, Manifest, Text, inputs
from simplextune.tasks.manifest import ValidationScores
from simplextune.training.environment import memory_advice, torch_defaults
from simplextune.training.language_model import fit_language_model, loss_per_token
from simplextune.training.recipe import Recipe


@dataclass(eq=False, repr=False)
class TextGenerator(Estimator):
    """Learn to write a text for each text, with a causal or an encoder-decoder model.

    It takes the arguments of `TextClassifier` from `backbone` to `verbose`. `max_length` is the
    most tokens of a source, and `recipe="paper"` is the LoRA paper's setting for E2E.
    The four arguments below may be changed after `fit`.

    Parameters
    ----------
    num_beams : int, optional
        1, the default, is greedy decoding.
    max_new_tokens : int, optional
        The most tokens of an output, with its end token. By default 1.5 times the longest target.
    length_penalty : float, optional
        Beams are ranked by log p / length ** length_penalty. 1 by default.
    no_repeat_ngram_size : int, optional
        An output repeats no run of this many tokens. 0, the default, allows any.

    Attributes
    ----------
    validation_score_ : float
        Minus the loss per token of the targets, on rows that were held out.
    history_, recipe_, device_
        As in `TextClassifier`.
    """

    type: ClassVar[str] = "generator"

    _: KW_ONLY
    num_beams: int | None = None
    max_new_tokens: int | None = None
    length_penalty: float | None = None
    no_repeat_ngram_size: int | None = None

    @torch_defaults()
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        validation: tuple[Any, Any] | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train on sources X and their target texts y. A source may come with several targets.

        `validation` and `sample_weight` are as in `TextClassifier.fit`.
        """
        recipe, seed = self.resolve_recipe(), self._draw_seed()
        decoding = self._with_arguments(PAPER_DECODING if self.recipe == "paper" else Decoding())
        sources, columns = inputs.as_training_texts(X), inputs.pair_names(X)
        pairs, targets = not isinstance(sources[0], str), _as_targets(y, sources, "y")
        weights = inputs.as_weights(sample_weight, sources)
        used = np.flatnonzero(weights)
        sources, targets = [sources[row] for row in used], [targets[row] for row in used]
        if validation is not None:
            more, more_y = inputs.as_validation(validation, pairs, columns)
            sources += more
            targets += _as_targets(more_y, more, "the validation y")
        metric = Generation().resolve_metric(recipe.validation_metric)
        if recipe.hold_out_faces and validation is None:
            notify("A generator holds out a share of the rows, not faces of the simplex.")

        backbone, recipe = self._load_backbone(recipe, "generate", sources)
        recipe = recipe.checked(
            validation_metric=metric, hold_out_faces=False, read_length=None, clean_texts=False
        )
        layout = SequenceLayout(backbone, recipe)
        if self.max_new_tokens is None:
            decoding.max_new_tokens = layout.tokens_for(targets)
        layout.make_room(decoding.max_new_tokens)
        recipe.max_length = layout.max_length
        rows = layout.rows(sources, targets, decoding.max_new_tokens)
        rows, held = rows[: len(used)], rows[len(used) :]
        with memory_advice():
            result, held = fit_language_model(
                backbone, recipe, rows, weights[used], held, seed, self.verbose
            )
        manifest = self._new_manifest(
            backbone,
            recipe,
            seed,
            sources[: len(used)],
            pairs=pairs,
            feature_names=columns,
            validation=ValidationScores(metric=metric, score=result.score, rows=len(held)),
            history=result.history,
        )
        manifest.arguments |= decoding.get_params()
        return self._set_fitted(manifest, result.state, backbone)

    @torch_defaults()
    def predict(self, X: Any, *, point: Any = "centroid") -> list[str]:
        """A text for each source. `point` is "centroid" or n weights."""
        weights, *others = self._points(point)
        if others:
            raise InputError('Texts have no mean, so "ensemble" is not allowed. Give weights.')
        texts = self.manifest_.read_texts(X)
        layout, decoding, tokenizer = self.layout_, self.decoding_, self.backbone_.tokenizer
        model, at = self._model_at(weights)
        outputs, unfinished = [""] * len(texts), 0
        with progress_bar("Writing", len(texts), self.verbose) as advance, memory_advice():
            for index, tokens in generate(model, layout.sources(texts), at, decoding, layout.end):
                outputs[index] = tokenizer.decode(tokens, skip_special_tokens=True)
                unfinished += tokens[-1] != layout.end
                advance(1)
        if unfinished:
            notify(
                f"outputs had not ended after {decoding.max_new_tokens} tokens. "
                "Raise max_new_tokens, or train for longer.",
                count=unfinished,
                total=len(texts),
            )
        return outputs

    def evaluate(self, X: Any, y: Any) -> dict[str, float]:
        """The loss per token of the targets, its perplexity, and the share of exact matches.

        A source that comes in several rows matches if its output is any of their targets.
        """
        sources = self.manifest_.read_texts(X)
        targets = _as_targets(y, sources, "y")
        loss = -self.score(sources, targets)
        references: dict[Text, list[Text]] = {}
        for source, target in zip(sources, targets, strict=True):
            references.setdefault(source, []).append(target)
        matches = Generation().exact_match(self.predict(list(references)), [*references.values()])
        return {"loss": loss, "perplexity": float(np.exp(loss)), "exact_match": matches}

    @torch_defaults()
    def score(self, X: Any, y: Any) -> float:
        """Minus the loss per token of the targets, so that higher is better. Nothing is decoded."""
        sources = self.manifest_.read_texts(X)
        targets = _as_targets(y, sources, "y")
        if not sources:
            raise InputError("X has no rows to score.")
        rows = self.layout_.rows(sources, targets, self.decoding_.max_new_tokens)
        with memory_advice():
            return -loss_per_token(self.centroid_model(), rows)

    def _named_recipe(self, name: str) -> Recipe:
        if name == "paper":
            return Recipe(
                backbone="openai-community/gpt2-medium",
                adapter="lora",
                presets=(LoRA(4, alpha=32, dropout=0.1),),
                n_vertices=1,
                max_length=None,
                learning_rate=2e-4,
                max_epochs=5,
                batch_size=8,
                warmup_share=0.019,  # 500 of the steps that five epochs of E2E take
                weight_decay=0.01,
                label_smoothing=0.1,
                validation_share=0.1,
                patience=None,
            )
        return Recipe(
            backbone="openai-community/gpt2",
            adapter="lora",
            presets=(LoRA(alpha=16, targets="all"), Prefix(8, hidden_size=None)),
            max_length=None,
            learning_rate={
                "lora": 2e-3,
                "prefix": 2e-2,
                "bottleneck": 1e-3,
                "unipelt": 1e-3,
                "full": 5e-5,
            },
            max_epochs=10,
            max_steps=2000,
            batch_size=8,
            warmup_share=0.05,
            backbone_dropout=False,
            validation_share=0.1,
            validate_on_centroid=True,
            patience=2,
        )

    def _with_arguments(self, decoding: Decoding) -> Decoding:
        given = {name: getattr(self, name) for name in decoding.get_params()}
        return decoding.checked(**{name: x for name, x in given.items() if x is not None})

    @property
    def layout_(self) -> SequenceLayout:
        """How the model's sources and targets are tokenised."""
        return SequenceLayout(self.backbone_, self.recipe_)

    @property
    def decoding_(self) -> Decoding:
        """The decoding settings of the fit, with any that were changed since."""
        layout, saved = self.layout_, self.manifest_.arguments
        decoding = self._with_arguments(
            Decoding(**{name: saved[name] for name in Decoding().get_params()})
        )
        room = layout.room(layout.max_length)
        if room is not None and decoding.max_new_tokens > room:
            raise InputError(
                f"This model has positions for {room} new tokens. Lower max_new_tokens, or train "
                "with it, so that the sources are cut to make room."
            )
        return decoding

    def _manifest_to_save(self) -> Manifest:
        arguments = self.manifest_.arguments | self.decoding_.get_params()
        return super()._manifest_to_save().model_copy(update={"arguments": arguments})

    def _check_loaded(self) -> None:
        super()._check_loaded()
        self.decoding_  # noqa: B018


def _as_targets(y: Any, sources: list[Text], name: str) -> list[Text]:
    targets = Generation().encode(y, name)
    inputs.check_lengths(sources, targets, name)
    return targets
