"""`Predictor`: a classifier's or a regressor's answers, from its ONNX export."""

from numbers import Integral
from typing import Any, cast

import numpy as np

from simplextune.errors import InputError, SavedModelError
from simplextune.runtime import folder
from simplextune.store.files import StrPath, expand
from simplextune.tasks import Assessment, HeadTask, LabelTask, Numbers, Readout, inputs, novelty
from simplextune.tasks.pieces import combine_pieces, mean_of_pieces
from simplextune.tasks.teachers import Answers
from simplextune.tasks.texts import Text, report_truncated

# Texts are tokenised this many at a time, which bounds the memory.
TEXTS_PER_CHUNK = 4096


class Predictor:
    """Predict from the folder that `simplextune export --to onnx` wrote, without torch.

    Threads may share one. A pickle of it holds the whole export, so the process that loads the
    pickle needs no access to the folder.

    Parameters
    ----------
    path : str or Path
        The export's folder.
    threads : int, optional
        How many threads one call may use. By default, one for each core.

    Attributes
    ----------
    classes_ : array
        A classifier's labels, in the order of the columns of `predict_proba`.
    has_novelty : bool
        False for an export from version 0.1, which cannot tell how unusual a text is.
    """

    def __init__(self, path: StrPath, threads: int | None = None) -> None:
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise InputError(f"threads={threads!r} is not allowed. Give a whole number from 1.")
        metadata, names = folder.read_metadata(path), [folder.GRAPH, folder.TOKENIZER]
        names += [folder.CLASS_MEANS] if "manifest" in metadata else []
        names += [folder.GRAPH_DATA] if (expand(path) / folder.GRAPH_DATA).exists() else []
        files = {name: folder.read_file(expand(path), name) for name in names}
        self._open(str(path), threads and int(threads), metadata, files)

    def predict(self, X: Any, *, teacher: Any = None) -> Any:
        """A prediction for each text, in the form of the y that the model was trained on."""
        return self.assess(X, teacher=teacher).predictions

    def predict_proba(self, X: Any, *, teacher: Any = None) -> np.ndarray:
        """Each label's probability, (rows, labels), in the order of `classes_`."""
        if not self.task_.has_labels:
            raise InputError(f"{self.path} predicts numbers, not classes. Call predict.")
        return self.assess(X, teacher=teacher).scores

    def predict_uncertainty(self, X: Any) -> np.ndarray:
        """One number a text. Higher means more likely wrong."""
        if not (self.has_novelty or self.task_.has_labels):
            raise SavedModelError(
                f"{self.path} is from version 0.1, which did not export a regressor's error. "
                "Export the model again."
            )
        return self.assess(X).uncertainty

    def assess(self, X: Any, *, teacher: Any = None) -> Assessment:
        """Predictions, scores, confidence, uncertainty and novelty from one pass."""
        texts, readout, task = self.manifest_.read_texts(X), self._readout, self.task_
        answers = Answers.read(teacher, task, self.manifest_.pairs)
        scores = np.zeros((len(texts), task.n_outputs))
        distances, truncated = np.zeros(len(texts)), 0
        for start in range(0, len(texts), TEXTS_PER_CHUNK):
            chunk = slice(start, start + TEXTS_PER_CHUNK)
            tokens = self._batcher.tokenize(texts[chunk])
            truncated += int(tokens.truncated.sum())
            pieces = np.zeros((len(tokens.owners), task.n_outputs))
            far = np.full(len(pieces), readout.usual_distances[0])
            for rows, outputs in self._graph.run_all(self._batcher.batches(tokens)):
                pieces[rows] = outputs[0]
                if self._means is not None:
                    far[rows] = novelty.distances(outputs[1], self._means)
            scores[chunk] = combine_pieces(pieces, tokens.owners, task)
            distances[chunk] = mean_of_pieces(far, tokens.owners)
        report_truncated(truncated, len(texts) * self._batcher.inputs_per_row, self._batcher.limit)
        if isinstance(task, Numbers):
            scores = (scores - task.mean) / task.spread  # the graph gives the units of y
        taught = answers.of(texts) if answers else None
        assessment = readout.assess(scores, distances, inputs.index_of(X), teacher=taught)
        assessment.cut = truncated
        if not self.has_novelty:
            assessment.novelty[:] = np.nan
            if not task.has_labels:
                assessment.uncertainty[:] = np.nan
        return assessment

    def count_tokens(self, text: Text) -> int:
        """The length at which a text runs. Only texts of one length share a pass of the graph."""
        return max(map(len, self._batcher.tokenize([text]).ids))

    @property
    def task_(self) -> HeadTask:
        """What the model predicts."""
        return self._readout.targets

    @property
    def classes_(self) -> np.ndarray:
        if not self.task_.has_labels:
            raise AttributeError(f"{self.path} predicts numbers, and has no classes_.")
        return cast(LabelTask, self.task_).classes

    @property
    def columns_(self) -> dict[str, Any]:
        """The columns that the command line trained the model on."""
        return self.manifest_.columns

    @property
    def has_novelty(self) -> bool:
        return self._means is not None

    @property
    def _readout(self) -> Readout:
        assert self.manifest_.readout is not None
        return self.manifest_.readout

    def _open(
        self, path: str, threads: int | None, metadata: dict[str, Any], files: dict[str, bytes]
    ) -> None:
        self.path, self.threads, self._metadata, self._files = path, threads, metadata, files
        self.manifest_ = folder.manifest_of(metadata, path)
        try:
            import safetensors.numpy
            from tokenizers import Tokenizer

            from simplextune.runtime.batching import Batcher
            from simplextune.runtime.engine import Graph
        except ModuleNotFoundError as error:
            raise InputError(
                f"An ONNX export needs {error.name}. Run: pip install {error.name}"
            ) from None
        name = folder.TOKENIZER
        try:
            self._batcher = Batcher(
                Tokenizer.from_buffer(files[name]), metadata, self.manifest_.recipe
            )
            name, self._means = folder.CLASS_MEANS, None
            if name in files:
                self._means = safetensors.numpy.load(files[name])["class_means"]
            name = folder.GRAPH
            self._graph = Graph(files[name], files.get(folder.GRAPH_DATA), threads)
        except MemoryError:
            raise
        except Exception as error:  # These libraries' errors have no narrower base.
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise folder.damaged(path, f"{name} cannot be read ({reason})") from None
        if "manifest" not in metadata and b"DynamicQuantizeLinear" in files[folder.GRAPH]:
            # Version 0.1's int8 takes its scales from the whole batch, so each row runs alone.
            self._batcher.tokens_per_batch = 1

    def __getstate__(self) -> tuple[Any, ...]:
        return self.path, self.threads, self._metadata, self._files

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._open(*state)

    def __repr__(self) -> str:
        return f"Predictor({self.path!r})"
