"""A saved model as the commands open it: it starts without torch, and reads a text only once.

A text's outputs come from the first of three sources that has them: the cache, a `GraphModel`, and
the estimator. A model's first run uses the estimator, and checks the graph against it for the next.
"""

import hashlib
import json
from collections.abc import Hashable
from contextlib import suppress
from functools import cache, cached_property
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import simplextune
from simplextune.progress import progress_bar
from simplextune.runtime import Predictor, is_export
from simplextune.runtime.outputs import GraphModel, Reading, TracedBackbone, outputs_type, sketch
from simplextune.store import storage
from simplextune.store.files import StrPath, expand
from simplextune.tasks import Assessment, Manifest, Text, inputs
from simplextune.tasks.novelty import Novelty
from simplextune.tasks.teachers import Answers
from simplextune.tasks.texts import report_truncated, sides_of

# With more text than this, torch's faster kernels on some processors make up for its start.
MOST_CHARACTERS_FOR_GRAPH = 150_000
# How far the graph's scores and embeddings may be from the estimator's. Rounding gives about 1e-6.
TOLERANCE = 1e-4
_TEXTS_AT_ONCE = 1024
_FITS, _GRAPH = b"the graph fits", b"the graph"


def open_cached(path: StrPath, verbose: bool | None = None) -> Any:
    """A `CachedModel` if the cache is on and the model has a head, and else the model itself."""
    if is_export(path):
        return Predictor(path)
    if find_spec("torch"):  # An install for exports has no cache either. `load` says what it lacks.
        from simplextune.store.cache import cache_file

        if (file := cache_file()) and (model := CachedModel(path, file, verbose)).can_be_cached:
            return model
    return simplextune.load(path).set_params(verbose=verbose)


class CachedModel:
    """The part of a classifier's or a regressor's interface that the workflow uses."""

    def __init__(self, path: StrPath, file: Path, verbose: bool | None) -> None:
        from simplextune.store.cache import Cache

        path = expand(path)
        self._path, self._verbose, self._characters = path, verbose, 0
        # Read once, so that a model which is saved over this one cannot answer under its secret.
        self._values, self._weights = storage.read_raw(path)
        self.manifest_ = manifest = Manifest.read(self._values, path)
        self.task_: Any = manifest.task
        self.columns_ = manifest.columns
        self._readout: Any = manifest.readout
        self._tensors: dict[str, np.ndarray] = {}
        with suppress(Exception):  # The estimator will say what is wrong.
            from safetensors.numpy import load

            self._tensors = load(self._weights)
        backbone = _located(path, manifest)
        weights = hashlib.sha256(self._weights).hexdigest()
        self._cache = Cache(file, _secret(backbone, self._values, weights))
        pooling = self._readout and self._readout.head.pooling
        blocks = [each.get("last_blocks") for each in manifest.recipe.adapter]
        graph = _secret(backbone, self._values["conventions"], pooling, blocks)
        self._backbones_cache = Cache(file, graph)

    @property
    def can_be_cached(self) -> bool:
        return self._readout is not None and "head.centre" in self._tensors

    @property
    def backbone_(self) -> Hashable:
        """No backbone is loaded. This only tells one from another, as the key of a dict."""
        return self._backbones_cache

    def assess(
        self,
        X: Any,
        *,
        teacher: Any = None,
        baseline: bool = False,
        explain: bool = False,
        embed: bool = False,
    ) -> Assessment:
        if explain:  # Key words need gradients, and are a part of the text.
            return self._estimator.assess(X, teacher=teacher, explain=True, embed=embed)
        texts, recipe = self.manifest_.read_texts(X), self.manifest_.recipe
        answers = Answers.read(teacher, self.task_, self.manifest_.pairs)
        fields = ["scores", "distance", "cut", *["embedding"] * embed]
        found = self._outputs(texts, Reading.BASELINE if baseline else Reading.PREDICT, fields)
        taught = answers.of(texts) if answers else None
        assessment = self._readout.assess(
            found["scores"], found["distance"], inputs.index_of(X), baseline, taught
        )
        assessment.cut, assessment.embeddings = int(found["cut"].sum()), found.get("embedding")
        limit = max(recipe.read_length or 0, recipe.max_length)
        report_truncated(assessment.cut, len(texts) * (1 + self._readout.head.compare), limit)
        return assessment

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.assess(X).scores

    def embed(self, X: Any) -> np.ndarray:
        return self._outputs(self.manifest_.read_texts(X), Reading.EMBED, ["embedding"])[
            "embedding"
        ]

    def compare_with_usual(self, X: Any, unfamiliar: Any) -> Novelty:
        far, usual = np.asarray(unfamiliar, bool), self._tensors.get("usual.sketches")
        if usual is None:
            return Novelty.untested(far)
        from simplextune.audit.novelty import compare, sample_rows

        texts = self.manifest_.read_texts(X)
        rows = sample_rows(texts, self.manifest_.text_hashes, len(usual))
        found = self._outputs([texts[row] for row in rows], Reading.FOR_DRIFT, ["embedding"])
        return compare(usual, sketch(found["embedding"], self._tensors["usual.centre"]), rows, far)

    def _outputs(
        self, texts: list[Text], reading: Reading, fields: list[str]
    ) -> dict[str, np.ndarray]:
        """These fields of each text's record."""
        record = outputs_type(self._readout.head, self._tensors)
        found = {field: np.zeros(len(texts), record[field]) for field in fields}
        verbose = self._verbose if len(texts) > 2 * _TEXTS_AT_ONCE else False
        with progress_bar("Predicting", len(texts), verbose) as advance:
            for start in range(0, len(texts), _TEXTS_AT_ONCE):
                chunk = slice(start, start + _TEXTS_AT_ONCE)
                names = [json.dumps([reading.name, text]).encode() for text in texts[chunk]]
                known = self._cache.get(names)
                if new := {
                    x: y for x, y in zip(names, texts[chunk], strict=True) if x not in known
                }:
                    computed = self._compute(list(new.values()), reading, len(texts) / len(names))
                    values = {x: y.tobytes() for x, y in zip(new, computed, strict=True)}
                    self._cache.put(values)
                    known |= values
                records = np.frombuffer(b"".join(known[name] for name in names), record)
                for field in fields:
                    found[field][chunk] = records[field]
                advance(len(names))
        return found

    def _compute(self, texts: list[Text], reading: Reading, chunks: float) -> np.ndarray:
        """The outputs of new texts, which are one of about `chunks` such parts of a call."""
        characters = sum(len(side) for text in texts for side in sides_of(text))
        is_small = self._characters + characters * chunks <= MOST_CHARACTERS_FOR_GRAPH
        self._characters += characters
        if is_small and "_estimator" not in vars(self) and GraphModel.may_fit(self.manifest_):
            if self._graph is not None:
                with suppress(Exception):  # as when memory runs out, which the estimator explains
                    return self._graph.outputs(texts, reading)
            elif self._estimator.device_.type == "cpu":
                self._prepare_graph()
        return self._estimator.outputs(texts, reading)

    @cached_property
    def _estimator(self) -> Any:
        from simplextune.estimators.loading import restore

        return restore(self._path, self._values, self._weights).set_params(verbose=False)

    @cached_property
    def _graph(self) -> GraphModel | None:
        """The graph, if an earlier run has found that it answers as this model does."""
        with suppress(Exception):  # The backbone's files may be gone, and the estimator gets them.
            if self._cache.get([_FITS]).get(_FITS):
                return self._model_on(self._backbones_cache.get([_GRAPH])[_GRAPH])
        return None

    def _model_on(self, traced: bytes) -> GraphModel:
        return GraphModel(TracedBackbone.from_bytes(traced), self.manifest_, self._tensors)

    def _prepare_graph(self) -> None:
        """Trace the backbone if need be, and note whether the graph answers as the estimator."""
        if self._cache.get([_FITS]).get(_FITS) == b"" or not self._cache.put({b"a probe": b""}):
            return  # It has failed before, or no result could be kept.
        traced, fits = self._backbones_cache.get([_GRAPH]).get(_GRAPH), False
        if traced and not Path(TracedBackbone.from_bytes(traced).weights_file).exists():
            traced = None  # Hugging Face's cache has moved.
        if traced is None:
            traced = b""
            with suppress(Exception):  # Tracing can fail in any way.
                from simplextune.export.backbone_graph import trace_backbone

                traced = trace_backbone(self._estimator).to_bytes()
            self._backbones_cache.put({_GRAPH: traced})
        with suppress(Exception):
            fits = _agree(self._model_on(traced), self._estimator)
        self._cache.put({_FITS: b"yes" * fits})


def _agree(graph: GraphModel, estimator: Any) -> bool:
    from simplextune.export.reference import reference_texts

    longest = estimator.manifest_.recipe.max_length
    batches = reference_texts(estimator.backbone_.tokenizer, longest)
    texts: list[Text] = ["", "Ça coûte 5 €,  naïve\nÜBER 東京 🙂", *batches[1], *batches[2]]
    for reading in (Reading.PREDICT, Reading.FOR_DRIFT):
        found, wanted = graph.outputs(texts, reading), estimator.outputs(texts, reading)
        if not all(np.allclose(found[x], wanted[x], 0, TOLERANCE) for x in found.dtype.names or ()):
            return False
    return True


def _located(path: Path, manifest: Manifest) -> tuple[str, str]:
    """The backbone's id and revision. A folder's files are checked, as they can change."""
    saved = manifest.backbone
    if manifest.bundled or saved.is_local:
        from simplextune.backbones.checkpoints import locate

        folder = str(path / storage.BUNDLED_BACKBONE) if manifest.bundled else saved.id
        saved = locate(folder, manifest.bundled or saved.revision)
    return saved.id, saved.revision


def _secret(*facts: Any) -> bytes:
    return hashlib.sha256(json.dumps([_code_digest(), *facts]).encode()).digest()


@cache
def _code_digest() -> str:
    """A digest of the code that computes a model's outputs, so that no upgrade meets old ones."""
    package = Path(simplextune.__file__).parent
    files = {*package.rglob("*.py")} - {*(package / "app").rglob("*.py")} | {Path(__file__)}
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files)))
    # One may be installed under another name, such as onnxruntime-gpu.
    libraries = ("torch", "transformers", "tokenizers", "onnxruntime")
    versions = [each.version for name in libraries for each in distributions(name=name)]
    return " ".join([digest.hexdigest(), *versions])
