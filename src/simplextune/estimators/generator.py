"""`TextGenerator`: a text for each text."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from simplextune.adapters import LoRA, Prefix
from simplextune.backbones.backbone import Text
from simplextune.errors import InputError, notify
from simplextune.estimators.base import Estimator
from simplextune.estimators.decoding import Decoding, write
from simplextune.estimators.layout import Frame
from simplextune.simplex import Fixed
from simplextune.tasks import inputs
from simplextune.tasks.manifest import Manifest, Validation
from simplextune.tasks.texts import text_hash
from simplextune.training.language_model import WritingFit, loss_per_token
from simplextune.training.loop import memory_advice
from simplextune.training.progress import progress_bar
from simplextune.training.recipe import Recipe

PAPER_DECODING = Decoding(num_beams=10, length_penalty=0.9, no_repeat_ngram_size=4)


@dataclass(eq=False, repr=False)
class TextGenerator(Estimator):
    """Learn to write a text for each text, with a causal or an encoder-decoder model.

    It takes the arguments of `TextClassifier`, but for the three about labels. `max_length` is
    the most tokens of a source, and `recipe="paper"` is the LoRA paper's setting for E2E.
    The four arguments below may be changed after `fit`.

    Parameters
    ----------
    num_beams : int, optional
        1, the default, is greedy decoding.
    max_new_tokens : int, optional
        The most tokens of an output, with its end. By default half again the longest target.
    length_penalty : float, optional
        Beams are ranked by log p / length ** length_penalty. 1 by default.
    no_repeat_ngram_size : int, optional
        An output repeats no run of this many tokens. 0, the default, allows any.

    Attributes
    ----------
    validation_score_ : float
        Minus the loss per token of the targets, on rows that were held out.
    history_, recipe_
        As in `TextClassifier`.
    """

    type: ClassVar[str] = "generator"

    _: KW_ONLY
    num_beams: int | None = None
    max_new_tokens: int | None = None
    length_penalty: float | None = None
    no_repeat_ngram_size: int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        validation: tuple[Any, Any] | None = None,
        unlabeled: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train on sources X and their target texts y. A source may come with several targets.

        `validation` and `sample_weight` are as in `TextClassifier.fit`. `unlabeled` has no use.
        """
        recipe = self.resolve_recipe()
        decoding = self._changed(PAPER_DECODING if self.recipe == "paper" else Decoding())
        sources = inputs.as_texts(X, empty=False)
        if not sources:
            raise InputError("X has no rows, so there is nothing to learn from.")
        pairs, targets = not isinstance(sources[0], str), _as_targets(y, sources, "y")
        weights = inputs.as_weights(sample_weight, sources)
        used = np.flatnonzero(weights)
        sources, targets = [sources[row] for row in used], [targets[row] for row in used]
        if validation is not None:
            more, more_y = inputs.as_validation(validation, pairs)
            sources, targets = (
                sources + more,
                targets + _as_targets(more_y, more, "the validation y"),
            )
        if recipe.validation_metric not in (None, "loss"):
            raise InputError(
                f"validation_metric={recipe.validation_metric!r} does not fit this task. Use: loss."
            )
        if unlabeled is not None:
            notify("A generator learns nothing from texts without a target, and leaves them out.")
        if recipe.hold_out_faces and validation is None:
            notify("A generator holds out a share of the rows, not faces of the simplex.")

        backbone, recipe = self._prepare(recipe, "generate")
        recipe = recipe.checked(validation_metric="loss", hold_out_faces=False)
        frame = Frame(backbone, recipe)
        if self.max_new_tokens is None:
            decoding.max_new_tokens = frame.tokens_for(targets)
        frame.make_room(decoding.max_new_tokens)
        recipe.max_length = frame.max_length
        rows = frame.rows(sources, targets, decoding.max_new_tokens)
        fit = WritingFit(backbone, recipe, self.random_state, self.verbose)
        with memory_advice():
            trained, held = fit.run(rows[: len(used)], weights[used], rows[len(used) :])
        score = trained.history[trained.epoch - 1]["validation_score"]
        manifest = Manifest(
            type="generator",
            backbone=backbone.checkpoint,
            conventions=backbone.conventions,
            recipe=recipe,
            pairs=pairs,
            arguments=self._arguments() | decoding.get_params(),
            rows=len(used),
            validation=Validation(metric="loss", score=score, rows=len(held)),
            history=trained.history,  # type: ignore[arg-type]
            text_hashes=sorted(set(map(text_hash, sources[: len(used)]))),
        )
        return self._adopt(manifest, trained.state, backbone)

    def predict(self, X: Any, *, point: Any = "centroid") -> list[str]:
        """A text for each source. `point` is "centroid" or n weights."""
        weights, *others = self._points(point)
        if others:
            raise InputError('Texts have no mean, so "ensemble" is not allowed. Give weights.')
        texts = inputs.as_texts(X, empty=True, pairs=self.manifest_.pairs)
        frame, decoding, tokenizer = self.layout_, self.decoding_, self.backbone_.tokenizer
        model, at = (
            (self.centroid_model(), None)
            if weights is None
            else (self.simplex_model(), Fixed(weights))
        )
        outputs, unfinished = [""] * len(texts), 0
        with progress_bar("Writing", len(texts), self.verbose) as advance, memory_advice():
            for place, tokens in write(model, frame.sources(texts), at, decoding, frame.end):
                outputs[place] = tokenizer.decode(tokens, skip_special_tokens=True)
                unfinished += tokens[-1] != frame.end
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
        loss = -self.score(X, y)
        sources = inputs.as_texts(X, empty=True)
        references: dict[Text, set[str]] = {}
        for source, target in zip(sources, _as_targets(y, sources, "y"), strict=True):
            references.setdefault(source, set()).add(" ".join(str(target).split()))
        outputs = zip(self.predict(list(references)), references.values(), strict=True)
        matches = [" ".join(output.split()) in wanted for output, wanted in outputs]
        return {
            "loss": loss,
            "perplexity": float(np.exp(loss)),
            "exact_match": float(np.mean(matches)),
        }

    def score(self, X: Any, y: Any) -> float:
        """Minus the loss per token of the targets, so that higher is better. Nothing is decoded."""
        sources = inputs.as_texts(X, empty=True, pairs=self.manifest_.pairs)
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
            learning_rate=Recipe.auto().learning_rate,
            max_epochs=10,
            max_steps=2000,
            batch_size=8,
            warmup_share=0.05,
            backbone_dropout=False,
            validation_share=0.1,
            validate_on_centroid=True,
            patience=2,
        )

    def _changed(self, decoding: Decoding) -> Decoding:
        given = {name: getattr(self, name) for name in decoding.get_params()}
        return decoding.checked(**{name: x for name, x in given.items() if x is not None})

    @property
    def layout_(self) -> Frame:
        return Frame(self.backbone_, self.manifest_.recipe)

    @property
    def decoding_(self) -> Decoding:
        """The settings of the fit, and any that were set since."""
        frame, saved = self.layout_, self.manifest_.arguments
        decoding = self._changed(
            Decoding(**{name: saved[name] for name in Decoding().get_params()})
        )
        room = frame.room(frame.max_length)
        if room is not None and decoding.max_new_tokens > room:
            raise InputError(
                f"This model has positions for {room} new tokens. Lower max_new_tokens, or train "
                "with it, so that the sources are cut to make room."
            )
        return decoding

    def _to_save(self) -> Manifest:
        arguments = self.manifest_.arguments | self.decoding_.get_params()
        return super()._to_save().model_copy(update={"arguments": arguments})

    def _check(self) -> None:
        super()._check()
        self.decoding_  # noqa: B018


def _as_targets(y: Any, sources: list[Text], name: str) -> list[Text]:
    targets = inputs.as_texts(y, name, empty=False, pairs=False)
    inputs.check_lengths(sources, targets, name)
    return targets
