"""Every setting of a fit, as data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self

from pydantic import Field
from torch import Generator, Tensor

from simplextune.adapters import LoRA, Prefix, adapter_from_json, adapter_to_json, resolve_adapters
from simplextune.adapters.base import Adapter
from simplextune.backbone_spec import Pooling
from simplextune.backbones.names import BY_LANGUAGE
from simplextune.errors import InputError
from simplextune.schema import Count, NonNegative, Positive, Share
from simplextune.settings import Settings
from simplextune.simplex import Draws, narrow_to_vertices
from simplextune.tasks.manifest import SavedRecipe
from simplextune.training.loop import Schedule


@dataclass(repr=False, kw_only=True)
class Recipe(Settings):
    """The settings of a fit. Start from `Recipe.auto()` or `Recipe.paper()`.

    The defaults of the constructor are the prefix paper's, except for a linear head on the pooler.

    Parameters
    ----------
    backbone, adapter, n_vertices, max_epochs, batch_size, max_length
        As in the estimators, whose arguments override these. `max_length=None` means a sentence
        encoder's own length, or 256 for other backbones. "full" has one vertex in any recipe.
        Giving an estimator `max_epochs` also disables `max_steps` and `steps_per_root_row`, and
        giving it `max_length` disables `read_length`.
    read_length : int, optional
        A cosine head reads a text that is longer than `max_length` in pieces, up to this many
        tokens. With None such a text is truncated.
    piece_length : int, optional
        The `max_length` of a fit whose texts are longer than this on average, if it reads them in
        pieces. Short pieces are faster, and each is about one thing.
    clean_texts : bool
        Leave quoted replies, signatures and HTML out of each text.
    presets : list of adapters
        The settings that an adapter's name, such as "lora", stands for.
    learning_rate : float or dict
        One rate, or one for each kind of adapter. Combined kinds all use the lowest of their rates.
    max_steps : int, optional
        Training ends with the epoch in which it reaches this many steps. Self-training, which is
        one more epoch, ends at this many.
    steps_per_root_row : float, optional
        Another step limit like `max_steps`: this number times the square root of the row count.
    warmup_share : float
        The share of the steps over which the rate rises. It then decays linearly.
    weight_decay, max_gradient_norm : float
        For AdamW, and for clipping.
    label_smoothing : float
        The share of each target that is spread over all classes, or over all words.
    backbone_dropout : bool
        Whether the backbone's own dropout is on while training.
    mixed_precision : bool
        Fit a classifier or a regressor with the frozen weights' products in bfloat16, or else in
        int8, on a CPU that has instructions for them. The adapters, and later predictions, stay in
        float32.
    pooling : {"pooler", "first", "mean", "max", "last"}, optional
        How token states become one embedding. None means the pooling that a sentence encoder
        declares, or else "last" for a causal language model and "mean" for any other.
    head : {"linear", "mlp", "cosine"}
        "linear" is randomly initialised and trained. "mlp" is the same with a tanh hidden layer.
        "cosine" reads centred, unit-length embeddings, and is fitted in closed form by the
        few-shot method. The settings from here to `student_share` are that method's.
    head_scale : float
        The norm of the head's weight vectors while the adapters train, for six classes. It scales
        with the log of the number of classes. A smaller norm clusters each class more tightly.
    name_weight, example_weight : float
        What a category's name or description, and each of its examples, weighs beside a labelled
        row. With 0 they are not used.
    described_per_step : int
        How many names, descriptions and examples join each batch.
    ridge_penalty : float
        The penalty of the linear head.
    second_encoder : bool
        Whether the linear head also reads a second frozen encoder, where the backbone has one.
    ngram_weight : float
        The weight of character n-grams in the linear head, beside 1 for an encoder.
    neighbours, neighbour_weight : int, float
        The linear head reads each row mixed with this many similar rows, at this share.
    prototype_weight : float
        The prior weight of the similarity to the categories' prototypes. With 0 it is not used.
    catch_all_margin : float
        How far a row must lean to some category, or else it goes to the catch-all.
    propagation : float
        Where each class has about as many labelled rows, the share of an unlabelled row's outputs
        that comes from its neighbours.
    share_matching : float
        From 0, where each row gets its likeliest label, to 1, where each label is predicted as
        often as it is expected to occur.
    pseudo_label_share : float
        The share of the unlabelled rows, the surest of each label, that the adapters then train on.
        Every row with a teacher's answer counts as sure. With 0 they train on no guessed label.
    student_share : float
        Their share of the vote after that training, beside the model that guessed the labels.
    align_pairs : bool
        For pairs, give a cosine head two more features: BERTScore's precision and recall.
    head_dropout : float
        Dropout on the input of each of the head's layers.
    single_head, single_adapter : bool
        Give the head, or the adapters, one vertex only.
    draw_per_example, draw_per_layer : bool
        Whether each example, and each layer, gets a point of its own.
    cosine_penalty : float
        The weight of cos^2 between one random pair of vertices, added to each step's loss.
    hold_out_faces : bool
        Validate on held-out folds: each vertex leaves one fold out and scores it, so the centroid
        learns from every row. With one vertex, a first fit on a split gives the score, and a
        second fit on all rows gives the model.
    vertex_share : float
        With `hold_out_faces`, the share of the examples that run at a single vertex, and not at a
        mixture. This trains each vertex to predict alone, as it does when it scores its fold.
    validation_share : float
        The share of the rows that a split holds out.
    validation_repeats : int
        How often stochastic validation repeats the held-out rows.
    validate_on_centroid : bool
        Score the held-out rows at the centroid, and not at random points.
    validation_metric : str, optional
        Classes: "accuracy" (the default), "macro_f1", "f1", "matthews". Several labels a row:
        "micro_f1", "macro_f1", "accuracy". Numbers: "spearman", "pearson", "r2". Text: "loss".
    patience : int, optional
        Stop after this many epochs without a better score, and keep the best epoch. With None,
        train to the end and keep the last.
    keep_last_tie : bool
        Of the epochs that share the best score, keep the last, and not the first. Training stops
        at the same epoch either way.
    calibrate : bool
        Calibrate the probabilities, and choose the thresholds, on the held-out rows.
    """

    backbone: str = "google-bert/bert-base-cased"
    adapter: str | Adapter | Sequence[str | Adapter] = "prefix"
    presets: Sequence[Adapter] = ()
    n_vertices: Annotated[int, Field(ge=1, le=64)] = 6
    max_length: Annotated[int, Field(ge=4)] | None = 128
    read_length: Annotated[int, Field(ge=4, le=1_000_000)] | None = None
    piece_length: Annotated[int, Field(ge=16)] | None = None
    clean_texts: bool = False

    learning_rate: Positive | dict[str, Positive] = 5e-4
    max_epochs: Count = 50
    max_steps: Count | None = None
    steps_per_root_row: Positive | None = None
    batch_size: Count = 16
    warmup_share: Share = 0.0
    weight_decay: NonNegative = 0.0
    max_gradient_norm: Positive = 1.0
    label_smoothing: Share = 0.0
    backbone_dropout: bool = True
    mixed_precision: bool = False

    pooling: Pooling | None = "pooler"
    head: Literal["linear", "mlp", "cosine"] = "linear"
    head_scale: Positive = 4.0
    name_weight: NonNegative = 1.0
    example_weight: NonNegative = 1.0
    described_per_step: Annotated[int, Field(ge=0)] = 8
    ridge_penalty: Positive = 0.5
    second_encoder: bool = True
    ngram_weight: NonNegative = 1.0
    neighbours: Count = 20
    neighbour_weight: Share = 0.4
    prototype_weight: NonNegative = 0.1
    catch_all_margin: NonNegative = 0.07
    propagation: Share = 0.8
    share_matching: Annotated[float, Field(ge=0, le=1)] = 0.85
    pseudo_label_share: Annotated[float, Field(ge=0, le=1)] = 0.0
    student_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    align_pairs: bool = True
    head_dropout: Share = 0.1

    single_head: bool = False
    single_adapter: bool = False
    draw_per_example: bool = True
    draw_per_layer: bool = True
    cosine_penalty: NonNegative = 0.0

    hold_out_faces: bool = False
    vertex_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.3
    validation_repeats: Count = 10
    validate_on_centroid: bool = False
    validation_metric: str | None = None
    patience: Count | None = 10
    keep_last_tie: bool = False
    calibrate: bool = False

    @classmethod
    def paper(cls, /, **changes: Any) -> Self:
        """The settings of Falissard et al. (2023). Keyword arguments change any of them."""
        # The highest rate of each method's grid.
        rates = {"lora": 5e-4, "prefix": 5e-4, "bottleneck": 1e-4, "unipelt": 5e-4, "full": 2e-5}
        return cls(learning_rate=rates, pooling="first", head="mlp").checked(**changes)

    @classmethod
    def auto(cls, /, **changes: Any) -> Self:
        """The default settings, chosen for few labelled rows. Keyword arguments change them."""
        return cls(
            backbone=BY_LANGUAGE,
            adapter="lora",
            presets=(LoRA(4, alpha=16, targets="all", last_blocks=6), Prefix(8, hidden_size=None)),
            max_length=None,
            read_length=8192,
            piece_length=128,
            clean_texts=True,
            learning_rate={
                "lora": 3e-3,
                "prefix": 2e-2,
                "bottleneck": 1e-3,
                "unipelt": 1e-3,
                "full": 5e-5,
            },
            max_epochs=40,
            steps_per_root_row=5.0,
            backbone_dropout=False,
            mixed_precision=True,
            pooling=None,
            head="cosine",
            pseudo_label_share=0.75,
            head_dropout=0.0,
            hold_out_faces=True,
            validation_share=0.2,
            validate_on_centroid=True,
            patience=None,
            calibrate=True,
        ).checked(**changes)

    @classmethod
    def from_saved(cls, saved: SavedRecipe) -> Self:
        """The recipe of a manifest, checked."""
        adapters = [adapter_from_json(each) for each in saved.adapter]
        return cls.parse({**dict(saved), "adapter": adapters})

    def to_saved(self) -> SavedRecipe:
        """The recipe as plain values, with every setting of its adapters."""
        settings = self.get_params(deep=False)
        del settings["presets"]
        return SavedRecipe(**settings | {"adapter": list(map(adapter_to_json, self.adapters))})

    def epochs(self, rows: int) -> int:
        """The most epochs for this many rows."""
        limits = (self.max_steps, self.steps_per_root_row and self.steps_per_root_row * rows**0.5)
        batches = math.ceil(rows / self.batch_size)
        return min([self.max_epochs, *(math.ceil(steps / batches) for steps in limits if steps)])

    def draws(self, generator: Generator, vertex_mask: Tensor | None = None) -> Draws:
        """Random points for one forward pass. `vertex_mask`, (rows, n), has each row's vertices."""
        if vertex_mask is not None and self.vertex_share:
            vertex_mask = narrow_to_vertices(vertex_mask, self.vertex_share, generator)
        per_example, per_layer = self.draw_per_example, self.draw_per_layer
        return Draws(self.n_vertices, generator, per_example, per_layer, vertex_mask)

    @property
    def schedule(self) -> Schedule:
        """The settings of the training loop."""
        settings = {each.name: getattr(self, each.name) for each in fields(Schedule)}
        settings["learning_rate"] = self.rate
        return Schedule(**settings)

    def for_epochs(self, epochs: int) -> Self:
        """The same recipe for this many epochs, however many steps they take."""
        return self.checked(max_epochs=epochs, max_steps=None, steps_per_root_row=None)

    @property
    def adapters(self) -> list[Adapter]:
        """The chosen adapters, each with its settings."""
        return resolve_adapters(self.adapter, self.presets)

    @property
    def adapter_vertices(self) -> int:
        return 1 if self.single_adapter else self.n_vertices

    @property
    def head_vertices(self) -> int:
        return 1 if self.single_head else self.n_vertices

    @property
    def rate(self) -> float:
        """The learning rate of the chosen adapters."""
        if not isinstance(self.learning_rate, dict):
            return self.learning_rate
        kinds = [adapter.kind for adapter in self.adapters]
        if missing := [kind for kind in kinds if kind not in self.learning_rate]:
            raise InputError(f'learning_rate has no rate for "{missing[0]}". Add one.')
        return min(self.learning_rate[kind] for kind in kinds)
