"""What a model computes for one text, before any decision, and how to compute it without torch.

Importing torch and transformers takes several times as long as reading 100 short texts.
`GraphModel` needs neither. It runs a traced backbone whose weights are inputs of the graph. So one
small trace serves all models on that backbone, with their adapters or without. It is cut below the
first block that has adapters, so that a text passes the lower blocks once for all its readings.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from enum import Enum
from functools import cached_property
from typing import Any, Self

import numpy as np

from simplextune.tasks import HeadSettings, Manifest, Text, novelty
from simplextune.tasks.pieces import combine_pieces, mean_of_pieces

STATES = "lower_states"
_TOKENS_PER_BATCH = 256


class Reading(Enum):
    """A way to run a model on a text."""

    PREDICT = "the centroid, on every piece"
    BASELINE = "the frozen backbone, on every piece"
    FOR_DRIFT = "the frozen backbone, on the first piece"
    EMBED = "the centroid, on the first max_length tokens, as sentence-transformers' encode"

    @property
    def is_frozen(self) -> bool:
        return self in (Reading.BASELINE, Reading.FOR_DRIFT)

    @property
    def is_whole(self) -> bool:
        return self in (Reading.PREDICT, Reading.BASELINE)


def outputs_type(head: HeadSettings, tensors: Mapping[str, Any]) -> np.dtype:
    """A text's record. "cut" counts its sides that were truncated, if the reading is whole."""
    width = (1 + head.compare) * len(tensors["head.centre"])
    scores, embedding = ("scores", "f8", (head.outputs,)), ("embedding", "f4", (width,))
    return np.dtype([scores, ("distance", "f8"), ("cut", "i8"), embedding])


def sketch(embeddings: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """A bit for each feature of (rows, features), as in `methods.familiarity.UsualRows`."""
    return np.packbits(embeddings > centre, axis=1)


@dataclass
class TracedBackbone:
    """Graphs from token ids to `STATES`, and on to embeddings, with what it takes to run them."""

    graphs: list[bytes]
    tokenizer: str  # as JSON
    weights_file: str  # the checkpoint's own
    names: dict[str, str]  # for each weight's input, its name in that file

    def to_bytes(self) -> bytes:
        graphs = [b64encode(each).decode() for each in self.graphs]
        return json.dumps(asdict(self) | {"graphs": graphs}).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        values = json.loads(content)
        return cls(**values | {"graphs": list(map(b64decode, values["graphs"]))})


class GraphModel:
    """A saved model's `outputs`, on the CPU. Compare them with the estimator's before any use."""

    def __init__(
        self, backbone: TracedBackbone, manifest: Manifest, tensors: Mapping[str, np.ndarray]
    ) -> None:
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        from simplextune.runtime.engine import Graph

        assert manifest.readout is not None
        self._manifest, self._readout, self._tensors = manifest, manifest.readout, tensors
        self._lower, self._upper = (Graph(each, None, None) for each in backbone.graphs)
        self._states: dict[tuple[int, ...], np.ndarray] = {}  # by each piece's tokens
        self._tokenizer = Tokenizer.from_str(backbone.tokenizer)
        self._padding: Any = self._tokenizer.padding
        self._truncation: Any = self._tokenizer.truncation
        saved = load_file(backbone.weights_file)
        self._frozen = {x: np.asarray(saved[y], np.float32) for x, y in backbone.names.items()}

    @staticmethod
    def may_fit(manifest: Manifest) -> bool:
        """Whether this is a model such as the default: LoRA and a cosine head, on single texts."""
        readout = manifest.readout
        if readout is None or manifest.pairs or readout.template:
            return False
        kinds = [each.get("kind") for each in manifest.recipe.adapter]
        return kinds == ["lora"] and readout.head.cosine and not readout.head.hidden

    def outputs(self, texts: list[Text], reading: Reading) -> np.ndarray:
        """A record of `outputs_type` for each text."""
        batcher, tensors = self._batcher(reading), self._tensors
        tokens = batcher.tokenize(texts)
        pieces, owners = np.arange(len(tokens.ids)), tokens.owners
        if reading is Reading.FOR_DRIFT:
            owners, pieces = np.unique(owners, return_index=True)
        weights = self._frozen if reading.is_frozen else self._merged
        embeddings = self._embed(batcher, tokens, pieces.tolist(), weights)

        head = "baseline" if reading.is_frozen else "head"
        features = embeddings - tensors[f"{head}.centre"]
        features /= np.linalg.norm(features, axis=1, keepdims=True).clip(1e-12)
        weight, bias = (tensors[f"{head}.{name}"].mean(axis=0) for name in ("weight", "bias"))
        scores = self._readout.scores(features @ weight.T + bias, None, reading.is_frozen)
        distances = novelty.distances(embeddings[:, None], tensors["landmarks"])

        found = np.zeros(len(texts), outputs_type(self._readout.head, tensors))
        found["scores"] = combine_pieces(scores, owners, self._readout.targets)
        found["distance"] = mean_of_pieces(distances, owners)
        found["embedding"] = mean_of_pieces(embeddings, owners)
        found["cut"] = tokens.truncated & reading.is_whole
        return found

    def _embed(
        self, batcher: Any, tokens: Any, pieces: list[int], weights: dict[str, np.ndarray]
    ) -> np.ndarray:
        """The embeddings of some pieces, with these weights in the upper blocks."""
        keys = {piece: tuple(tokens.ids[piece]) for piece in pieces}

        def batches(some: list[int]) -> Iterator[tuple[list[int], dict[str, np.ndarray]]]:
            for rows in _by_length({piece: len(keys[piece]) for piece in some}):
                yield rows, batcher.inputs(tokens, rows, len(keys[rows[0]]))

        def padded_states(rows: list[int]) -> np.ndarray:
            each = [self._states[keys[row]] for row in rows]
            return np.array([np.pad(x, [(0, len(each[0]) - len(x)), (0, 0)]) for x in each])

        new = batches([piece for piece in pieces if keys[piece] not in self._states])
        for rows, (states,) in self._lower.run_all((x, ids | self._frozen) for x, ids in new):
            self._states |= {keys[x]: y[: len(keys[x])] for x, y in zip(rows, states, strict=True)}
        upper = ((x, ids | weights | {STATES: padded_states(x)}) for x, ids in batches(pieces))
        embeddings = np.zeros((len(tokens.ids), len(self._tensors["head.centre"])), np.float32)
        for rows, (embedded,) in self._upper.run_all(upper):
            embeddings[rows] = embedded
        return embeddings[pieces]

    @cached_property
    def _merged(self) -> dict[str, np.ndarray]:
        """The weights at the centroid: W + (alpha / r) mean_i B_i A_i."""
        merged, (lora,) = dict(self._frozen), self._manifest.recipe.adapter
        scale = (lora["alpha"] or lora["rank"]) / lora["rank"]
        for name, down in self._tensors.items():
            if (layer := name.removesuffix(".lora.down")) != name:
                up = self._tensors[f"{layer}.lora.up"] * np.float32(scale / len(down))
                change = np.concatenate(up).T @ np.concatenate(down)
                merged[f"model.{layer}.weight"] = self._frozen[f"model.{layer}.weight"] + change
        return merged

    def _batcher(self, reading: Reading) -> Any:
        from simplextune.runtime.batching import Batcher

        recipe, conventions = self._manifest.recipe, self._manifest.conventions
        if reading is Reading.EMBED:
            recipe = recipe.model_copy(update={"read_length": None})
        self._tokenizer.enable_padding(**self._padding)
        self._tokenizer.enable_truncation(
            recipe.max_length, direction=self._truncation["direction"]
        )
        metadata = {"prompts": [conventions.prompt], "lower_case": conventions.lower_case}
        return Batcher(self._tokenizer, metadata | {"compare": False}, recipe)


def _by_length(lengths: dict[int, int]) -> Iterator[list[int]]:
    """Batches of about one length, each with its longest first.

    They are padded, unlike an export's, since each batch costs one pass over all the weights.
    """
    rest = sorted(lengths, key=lengths.__getitem__, reverse=True)
    while rest:
        count = max(_TOKENS_PER_BATCH // max(lengths[rest[0]], 1), 1)
        yield rest[:count]
        del rest[:count]
