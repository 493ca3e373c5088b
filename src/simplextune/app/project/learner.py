"""The work that follows the user's edits: embedding, refitting the head, and training."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simplextune.app.project import training
from simplextune.app.project.ranking import WORKING_ROWS, Ranking, pick_queue
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import Change
from simplextune.app.project.store import EmbeddingCache
from simplextune.app.project.training import Inputs, TrainedModel, TrainingProcess, describe
from simplextune.backbones.names import choose_backbone
from simplextune.cores import usable_cores
from simplextune.errors import Notice, collect_notices, handle_notices, notify

if TYPE_CHECKING:
    from simplextune.app.project.encoder import Encoder

ROWS_PER_BATCH = 64
# This many texts are embedded first, to fill the queue. Labelled texts come next, then the rest.
FIRST_ROWS = 128
# Training starts by itself at this many labels, and again when they have grown by this factor.
FIRST_TRAINING_LABELS = 30
RETRAINING_GROWTH = 1.5

_POLL_SECONDS = 0.2
# Embedding and training together would leave no core for the page. So once the queue has enough
# texts to pick from, embedding waits for training to end.
_HAS_FEW_CORES = usable_cores() <= 2


class Learner:
    """Each of `embed`, `refit` and `supervise_training` does one step. `start` gives each a thread.

    The threads replace `frozen`, `trained` and `ranking` whole, so readers need no lock.

    Attributes
    ----------
    frozen : Encoder or None
        None until the backbone has loaded.
    loading_since : float or None
        When the backbone began to load, by `time.monotonic`. `retry` gives that attempt up.
    error, training_error : str or None
        What stopped the guesses, and why the last training failed. `retry` clears both.
    """

    def __init__(
        self,
        folder: Path,
        backbone: str | None,
        current: Callable[[], Snapshot],
        remember: Callable[[Change], None],
        on_notice: Callable[[Notice], None],
    ) -> None:
        """`backbone` is the user's choice, if any. `remember` saves it once it has loaded."""
        self.folder, self._wanted_backbone, self._loaded_backbone = folder, backbone, ""
        self._current, self._remember, self._on_notice = current, remember, on_notice
        self.frozen: Encoder | None = None
        self.trained: TrainedModel | None = None
        self.ranking: Ranking | None = None
        self.process: TrainingProcess | None = None
        self.error: str | None = None
        self.training_error: str | None = None
        self.wants_training = False
        self.loading_since: float | None = None
        self._adapted: Encoder | None = None
        self._threads: list[threading.Thread] = []
        self._stopped, self._edited = threading.Event(), threading.Event()
        training.remove_drafts(folder)

    def start(self) -> None:
        for step in (self.embed, self.refit, self.supervise_training):
            event = self._edited if step == self.refit else self._stopped
            thread = threading.Thread(target=self._loop, args=(step, event), daemon=True)
            self._threads.append(thread)
            thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._edited.set()
        for thread in self._threads:
            thread.join(timeout=3)
        if self.process:
            self.process.stop()

    def catch_up(self) -> None:
        """With no threads, embed and refit here. Otherwise only wake the one that refits.

        No edit waits for that: until it ends, the last queue and the last head are used.
        """
        if not self._threads:
            while self.embed():
                pass
            while self.refit():
                pass
        self._edited.set()

    def train(self) -> None:
        """Request training on the current labels. With no threads, train here and block."""
        self.wants_training, self.training_error = bool(self._threads), None
        if not self._threads:
            self.catch_up()
            if inputs := self._work_due(self._current(), wanted=True):
                training.run(inputs)
                self._take_over(self.frozen)

    def retry(self) -> None:
        self.error = self.training_error = self.loading_since = None

    def embed(self) -> bool:
        """Load the backbone, or embed one batch. Returns whether there was anything to do."""
        snapshot = self._current()
        if not len(snapshot.rows):  # The backbone is chosen from the texts.
            return False
        if self.frozen is None or self.frozen.rows is not snapshot.rows:
            self._load(snapshot)
            return True
        encoder = self.frozen
        batch = np.flatnonzero(~encoder.ready)[:ROWS_PER_BATCH].tolist()
        if not batch:
            return False
        if batch[0] >= FIRST_ROWS:
            labelled = [i for i in snapshot.labels if not encoder.ready[i]][-ROWS_PER_BATCH:]
            if not labelled and batch[0] >= WORKING_ROWS and self.process and _HAS_FEW_CORES:
                return False
            batch = labelled or batch
        vectors = encoder.embed_rows(batch)
        self._cache.add([encoder.rows.keys[index] for index in batch], vectors)
        encoder.vectors[batch] = vectors
        encoder.ready[batch] = True
        return True

    def refit(self) -> bool:
        """Refit the head and reorder the queue, if what they depend on has changed."""
        snapshot, last = self._current(), self.ranking
        adapted, frozen = self._adapted, self.frozen
        if frozen is None or frozen.rows is not snapshot.rows:
            return False
        encoder = adapted if adapted and adapted.rows is snapshot.rows else frozen
        if not encoder.ready.any():
            return False
        ready = encoder.ready.copy()
        embedded = int(ready.sum())
        if last and (last.snapshot, last.encoder) == (snapshot, encoder):
            has_grown = embedded > 1.25 * last.embedded or embedded == len(ready)
            if not has_grown or embedded == last.embedded:
                return False
        with collect_notices():
            head = encoder.fit_head(snapshot, snapshot.training)
        if head and (trained := self.trained) and trained.is_current(snapshot):
            names = [each.name for each in snapshot.categories.values()]
            head = replace(head, trained=trained.answers(names))
        queue = pick_queue(snapshot, encoder, ready, head)
        self.ranking = Ranking(snapshot, encoder, head, queue, embedded)
        return True

    def supervise_training(self) -> bool:
        """Start training if it is due, or load the new model once training has ended."""
        snapshot = self._current()
        try:
            if self.process is None:
                if self.frozen and self.frozen.rows is snapshot.rows and not self.training_error:
                    wanted, self.wants_training = self.wants_training, False
                    if inputs := self._work_due(snapshot, wanted):
                        self.process = TrainingProcess(inputs)
            elif self.process.has_ended():
                self.training_error = self.process.error
                if self.training_error is None:
                    self._take_over(self.frozen)
                self._end_process()
            elif self.wants_training and self.process.job != snapshot.job:
                self._end_process()  # The user asked for a model, and this one is out of date.
            else:
                self.wants_training = False
        except Exception as error:
            self.training_error = describe(error)
            self._end_process()
        return False

    def _end_process(self) -> None:
        if self.process:
            self.process.stop()
        self.process = None

    def _work_due(self, snapshot: Snapshot, wanted: bool) -> Inputs | None:
        """Training, or running the last model on texts that it has not seen, or nothing."""
        trained, labels = self.trained, len(snapshot.training)
        if not snapshot.state.is_started:
            return None
        if not (trained and trained.suits(snapshot)):
            is_due = wanted or labels >= FIRST_TRAINING_LABELS or bool(snapshot.audited)
            return Inputs.of(snapshot, self.folder) if is_due else None
        enough = max(FIRST_TRAINING_LABELS, RETRAINING_GROWTH * len(trained.job.labels))
        if (wanted or labels >= enough) and trained.job != snapshot.job:
            return Inputs.of(snapshot, self.folder)
        return None if trained.fits(snapshot) else Inputs.of(snapshot, self.folder, trained)

    def _load(self, snapshot: Snapshot) -> None:
        from simplextune.app.project.encoder import Encoder

        saved = snapshot.state.settings.get("backbone")
        with collect_notices():  # The page names the backbone, and there is nothing to do about it.
            name = self._wanted_backbone or saved or choose_backbone(snapshot.rows.texts)
        is_loaded = self.frozen is not None and name == self._loaded_backbone
        backbone = self.frozen.backbone if self.frozen and is_loaded else self._open_backbone(name)
        if backbone is None:
            return
        if name != saved and snapshot.rows is self._current().rows:
            self._remember(Change(settings={"backbone": name}))
        encoder, indices = Encoder(backbone, snapshot.rows), snapshot.rows.indices
        self._cache = EmbeddingCache(self.folder, encoder.name)
        for key, vector in self._cache.read():
            if key in indices and vector.shape == encoder.vectors.shape[1:]:
                encoder.vectors[indices[key]], encoder.ready[indices[key]] = vector, True
        self.trained = self._adapted = None
        if (self.folder / training.FOLDER).exists():
            try:
                self._take_over(encoder)
            except Exception:  # Whatever is wrong with it, it can be made again.
                notify("The last model cannot be used, so it will be trained again.")
        self.frozen, self._loaded_backbone = encoder, name

    def _open_backbone(self, name: str) -> Any:
        """None if it is given up. A download cannot be interrupted, so it has its own thread."""
        from simplextune.app.project.encoder import open_backbone

        opened: Future = Future()

        def work() -> None:
            try:
                with handle_notices(self._on_notice):
                    opened.set_result(open_backbone(name))
            except Exception as error:
                opened.set_exception(error)

        self.loading_since = time.monotonic()
        threading.Thread(target=work, daemon=True).start()
        while self.loading_since and not self._stopped.is_set():
            if wait([opened], _POLL_SECONDS).done:
                self.loading_since = None
                return opened.result()
        return None

    def _take_over(self, frozen: Any) -> None:
        """Load the trained model, and fit the live head on its embeddings from now on."""
        self.trained = trained = TrainedModel(self.folder, frozen.rows, frozen.backbone)
        if trained.is_complete:
            self._adapted = frozen.adapted(trained.estimator, frozen.rows, trained.embeddings)

    def _loop(self, step: Callable[[], bool], event: threading.Event) -> None:
        with handle_notices(self._on_notice):
            while not self._stopped.is_set():
                if event is self._edited:
                    event.clear()
                try:
                    is_busy = self.error is None and step()
                except Exception as error:
                    self.error, is_busy = describe(error), False
                if not is_busy:
                    event.wait(_POLL_SECONDS)
