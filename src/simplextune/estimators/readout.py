"""The base class of `TextClassifier` and `TextRegressor`, with their `fit` and `predict`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from simplextune.audit.novelty import compare, sample_rows
from simplextune.errors import InputError, SavedModelError, notify
from simplextune.estimators.base import Estimator
from simplextune.estimators.explaining import Explainer, explanation_table
from simplextune.estimators.preparing import Given, make_problem, read_validation
from simplextune.estimators.tokenizing import RowTokenizer
from simplextune.methods import few_shot, paper
from simplextune.methods.baseline import restore_baseline
from simplextune.methods.familiarity import USUAL_TENSORS, UsualRows
from simplextune.methods.problem import BASELINE_TENSORS, CLASS_MEANS
from simplextune.progress import progress_bar
from simplextune.runtime.outputs import Reading, outputs_type, sketch
from simplextune.tasks import Assessment, HeadTask, Readout, Text, inputs, novelty
from simplextune.tasks.novelty import Novelty
from simplextune.tasks.pieces import combine_pieces, mean_of_pieces
from simplextune.tasks.teachers import Answers
from simplextune.training.environment import memory_advice, torch_defaults
from simplextune.training.heads import without_coverage
from simplextune.training.model import Model

TEXTS_PER_CHUNK = 2048


@dataclass
class HeldOut:
    """Out-of-sample predictions for held-out rows of X, or for the validation rows if given.

    `rows` are their indices. The other attributes are those of an `Assessment`.
    """

    rows: np.ndarray
    scores: np.ndarray
    predictions: Any
    confidence: np.ndarray | None = None


class ReadoutEstimator(TransformerMixin, Estimator):
    """An estimator that predicts with a head on pooled embeddings."""

    _extra_tensors = (*BASELINE_TENSORS, *USUAL_TENSORS, CLASS_MEANS)

    @torch_defaults()
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        validation: tuple[Any, Any] | None = None,
        unlabeled: Any = None,
        teacher: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train on texts, or on pairs of texts.

        Parameters
        ----------
        X, y
            The texts, and a target for each.
        validation : (X, y), optional
            Rows to score on. Without them, rows of X are held out.
        unlabeled : texts, optional
            Unlabelled texts from the same source. A classifier learns from a sample of them. If
            `classes` is set, they are enough to fit: X and y may then be empty.
        teacher : dict, optional
            For a classifier, someone else's answers, such as a language model's: {text: label}, or
            {text: [labels]}. The model learns from them, and from y where they are wrong. They
            never score it.
        sample_weight : numbers, optional
            Each row's weight in the loss. A row of weight zero is left out.
        """
        # Check every input before the backbone is loaded.
        recipe, seed = self.resolve_recipe(), self._draw_seed()
        texts, columns = self._training_texts(X), inputs.pair_names(X)
        pairs, y = bool(texts) and not isinstance(texts[0], str), inputs.as_rows(y, "y")
        inputs.check_lengths(texts, y, "y")
        weights = inputs.as_weights(sample_weight, texts)
        used = np.flatnonzero(weights)
        task = self._task_of(y, weights > 0)
        texts = [texts[row] for row in used]
        recipe.validation_metric = task.resolve_metric(recipe.validation_metric)
        held_texts, held_targets = read_validation(validation, task, pairs, columns)
        inputs.check_pair_names(unlabeled, columns, "unlabeled")
        unlabeled = [] if unlabeled is None else unlabeled
        given = Given(
            task=task,
            texts=texts,
            targets=task.encode(y)[0][used],
            weights=weights[used],
            validation_texts=held_texts,
            validation_targets=held_targets,
            unlabelled=inputs.as_texts(unlabeled, "unlabeled", empty=True, pairs=pairs),
            answers=Answers.read(teacher, task, pairs),
            pairs=pairs,
        )
        self._describe(given)

        sheet = texts + (given.unlabelled or (given.answers.texts if given.answers else []))
        backbone, recipe = self._load_backbone(
            recipe,
            "encode" if given.template is None else "fill",
            sheet or [each.text for each in given.phrases],
        )
        with memory_advice():
            problem = make_problem(given, backbone, recipe, seed, self.verbose)
            result = (few_shot if problem.head.cosine else paper).fit(problem)
        if result.validation.score is None and not texts:
            notify(
                "No row has a label, so the model has no score. To get one, label about 100 rows "
                "that are drawn at random, and compare them with its predictions."
            )
        elif result.validation.score is None:
            notify("No row could be held out, so the model has no score. Label more rows.")

        manifest = self._new_manifest(
            backbone,
            recipe,
            seed,
            texts,
            pairs=pairs,
            feature_names=columns,
            readout=result.readout,
            validation=result.validation,
            history=result.history,
        )
        self._set_fitted(manifest, result.tensors, backbone)
        rows = result.held_out if held_texts else used[result.held_out]
        found = result.readout.assess(result.held_out_scores, np.zeros(len(rows)))
        self.held_out_ = HeldOut(rows, found.scores, found.predictions, found.confidence)
        return self

    def predict(self, X: Any, *, point: Any = "centroid", teacher: Any = None) -> Any:
        """A prediction for each text, in the form of y.

        `point` is "centroid", "ensemble" (the mean of the vertices' scores) or n weights.
        `teacher` is as in `fit`. For a text that it has, its answer and the model's are weighed.
        """
        return self.assess(X, point=point, teacher=teacher).predictions

    def predict_uncertainty(self, X: Any) -> np.ndarray:
        """One number for each text. Higher means more likely wrong."""
        return self.assess(X).uncertainty

    @torch_defaults()
    def assess(
        self,
        X: Any,
        *,
        point: Any = "centroid",
        teacher: Any = None,
        baseline: bool = False,
        explain: bool = False,
        embed: bool = False,
    ) -> Assessment:
        """Predictions, scores and uncertainty from one pass.

        `baseline` leaves the adapters out. `explain` adds the key words, at the centroid only.
        `embed` adds the embeddings.
        """
        readout, points, tokenize = self._readout, self._points(point), self.row_tokenizer()
        texts = self.manifest_.read_texts(X)
        answers = Answers.read(teacher, self.task_, self.manifest_.pairs)
        scores, distances = np.zeros((len(texts), readout.head.outputs)), np.zeros(len(texts))
        if explain and (baseline or points[0] is not None):
            raise InputError("Only the centroid can be explained. Leave out point and baseline.")
        key_words: list[list[str]] | None = [] if explain else None
        embedded = np.zeros((len(texts), self._embedding_size), np.float32) if embed else None
        passes = self._run(texts, tokenize, points, baseline, key_words)
        for chunk, embeddings, found, far in passes:
            if embedded is not None:
                embedded[chunk] += embeddings.reshape(len(embeddings), -1) / len(points)
            scores[chunk] += found / len(points)
            distances[chunk] += far / len(points)
        tokenize.report()
        assessment = readout.assess(
            scores, distances, inputs.index_of(X), baseline, answers.of(texts) if answers else None
        )
        assessment.cut, assessment.embeddings = tokenize.truncated, embedded
        assessment.key_words = key_words
        return assessment

    def explain(self, X: Any) -> pd.DataFrame:
        """Why each text got its prediction.

        Returns
        -------
        DataFrame
            A row for each text, with the index of X if it has one, and these columns:

            - ``prediction``: a class, a list of labels or a number.
            - ``confidence``: the probability that the prediction is right. NaN for numbers.
            - ``runner_up``: the likeliest label that was not given. None for numbers.
            - ``key_words``: a list of up to three words of the text that counted most.
            - ``unfamiliar``: whether the text is far from every class that the model knows.
        """
        return explanation_table(self.task_, self.assess(X, explain=True), inputs.index_of(X))

    @torch_defaults()
    def compare_with_usual(self, X: Any, unfamiliar: Any = None) -> Novelty:
        """Test for drift: whether X has a kind of text that the fit's unlabelled texts lacked.

        It embeds at most 1,000 of the texts. Pass `assess(X).unfamiliar` if you have it already.
        The result's `is_new` is None if the fit had fewer than 50 unlabelled texts.
        """
        texts, usual = self.manifest_.read_texts(X), UsualRows.saved_in(self._tensors)
        far = np.asarray(self.assess(texts).unfamiliar if unfamiliar is None else unfamiliar, bool)
        inputs.check_lengths(texts, far, "unfamiliar")
        if usual is None:
            return Novelty.untested(far)
        rows = sample_rows(texts, self.manifest_.text_hashes, len(usual.sketches))
        found = self.outputs([texts[row] for row in rows], Reading.FOR_DRIFT)
        return compare(usual.sketches, sketch(found["embedding"], usual.centre), rows, far)

    def embed(self, X: Any) -> np.ndarray:
        """The adapted backbone's embeddings, (rows, features), of the first `max_length` tokens."""
        return self.outputs(self.manifest_.read_texts(X), Reading.EMBED)["embedding"].copy()

    @torch_defaults()
    def outputs(self, texts: list[Text], reading: Reading) -> np.ndarray:
        """A record of `outputs_type` for each text, which is what the command line caches."""
        tokenize = self.row_tokenizer()
        if reading is Reading.EMBED:
            tokenize.read_length = None
        found = np.zeros(len(texts), outputs_type(self._readout.head, self._tensors))
        first_only = reading is Reading.FOR_DRIFT
        passes = self._run(texts, tokenize, [None], reading.is_frozen, first_only=first_only)
        for chunk, embeddings, scores, distances in passes:
            found["embedding"][chunk] = embeddings.reshape(len(embeddings), -1)
            found["scores"][chunk], found["distance"][chunk] = scores, distances
        if tokenize.truncated and reading.is_whole:  # The tokenizer only counts them.
            for row, text in enumerate(texts):
                tokenize.truncated = 0
                tokenize.read([text])
                found["cut"][row] = tokenize.truncated
        return found

    def transform(self, X: Any) -> np.ndarray:
        """`embed`, under the name that `Pipeline` and `ColumnTransformer` call."""
        return self.embed(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each column of `transform`, such as "textclassifier0"."""
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{index}" for index in range(self._embedding_size)], object)

    @property
    def validation_interval_(self) -> tuple[float, float] | None:
        """The 95% interval of `validation_score_`, if it has one."""
        return self.manifest_.validation.interval

    @property
    def task_(self) -> HeadTask:
        """What the model predicts."""
        return self._readout.targets

    def row_tokenizer(self) -> RowTokenizer:
        """A new tokenizer that reads texts as the fit did."""
        readout = self._readout
        return RowTokenizer.of(
            self.backbone_, self.manifest_.recipe, readout.head, readout.template
        )

    def _run(
        self,
        texts: list[Text],
        tokenize: RowTokenizer,
        points: list[np.ndarray | None],
        baseline: bool,
        key_words: list[list[str]] | None = None,
        first_only: bool = False,
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
        """Yield (slice of `texts`, embeddings, scores, distances) for each point, chunk by chunk.

        `key_words` is filled with each text's. With `first_only`, only first pieces are read.
        """
        readout, task = self._readout, self.task_
        means = self._tensors[CLASS_MEANS].float().numpy()
        verbose = self.verbose if len(texts) > TEXTS_PER_CHUNK else False
        with progress_bar("Predicting", len(texts), verbose) as advance, memory_advice():
            for start in range(0, len(texts), TEXTS_PER_CHUNK):
                chunk = slice(start, start + TEXTS_PER_CHUNK)
                read = tokenize.read(texts[chunk])
                read = read.first_pieces() if first_only else read
                for weights in points:
                    model, point = (self._baseline, None) if baseline else self._model_at(weights)
                    if key_words is None:
                        embeddings, outputs = model.infer(read.rows, lambda _, point=point: point)  # type: ignore[misc]
                    else:
                        explainer = Explainer(self.backbone_, readout, tokenize.max_length)
                        embeddings, outputs = explainer.infer(model, read.rows, read.strings)
                    scores = readout.scores(outputs.numpy(), weights, baseline)
                    if key_words is not None:
                        key_words += explainer.words_of_texts(scores, read.owners)
                    pooled = without_coverage(model.head.settings, embeddings).numpy()
                    yield (
                        chunk,
                        mean_of_pieces(pooled, read.owners),
                        combine_pieces(scores, read.owners, task),
                        mean_of_pieces(novelty.distances(pooled, means), read.owners),
                    )
                advance(len(read))

    def _texts_to_score(self, X: Any, truth: np.ndarray) -> list[Text]:
        texts = self.manifest_.read_texts(X)
        inputs.check_lengths(texts, truth, "y")
        if not texts:
            raise InputError("X has no rows to score.")
        return texts

    @property
    def _readout(self) -> Readout:
        assert self.manifest_.readout is not None
        return self.manifest_.readout

    @property
    def _embedding_size(self) -> int:
        return (1 + self._readout.head.compare) * len(self._tensors["head.centre"])

    @cached_property
    def _baseline(self) -> Model:
        return restore_baseline(self.backbone_, self._readout.head, self._tensors)

    def _check_loaded(self) -> None:
        width, means = len(self.centroid_model().head.centre), self._tensors.get(CLASS_MEANS)
        if means is None or means.shape[1:] != (width,) or not len(means):
            raise SavedModelError(f"{CLASS_MEANS} is missing or misshapen")
        if not (means.is_floating_point() and means.isfinite().all()):
            raise SavedModelError(f"{CLASS_MEANS} holds values that are not finite floats")
        UsualRows.check(self._tensors, self._embedding_size)
        self._baseline  # noqa: B018

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | ({"held_out_": vars(self.held_out_)} if "held_out_" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("held_out_"), dict):
            state["held_out_"] = HeldOut(**state["held_out_"])
        super().__setstate__(state)

    # What a classifier and a regressor do differently

    def _training_texts(self, X: Any) -> list[Text]:
        return inputs.as_training_texts(X)

    def _task_of(self, y: Any, used: np.ndarray) -> HeadTask:
        raise NotImplementedError

    def _describe(self, given: Given) -> None:
        """Add what the constructor's arguments say about the labels."""
