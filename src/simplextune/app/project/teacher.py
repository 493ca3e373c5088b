"""Asking a language model about a project's texts, in the background.

Its answers teach the project's models. They are never the user's labels, and never audit.
"""

import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

from simplextune.app.llm.asking import Plan, ask, plan_asking
from simplextune.app.llm.client import Server
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import Change, ConflictError
from simplextune.app.project.training import describe
from simplextune.errors import InputError, Notice, handle_notices

CACHE_FILE = "answers.sqlite"


@dataclass
class Run:
    """One round of asking, with the snapshot whose categories it names, and the answers so far."""

    plan: Plan
    snapshot: Snapshot
    answers: dict = field(default_factory=dict)

    @property
    def progress(self) -> tuple[int, int]:
        """How many texts have been asked about, and how many will be."""
        return len(self.answers), sum(map(len, self.plan.waiting.values()))


class Teacher:
    """Runs one round at a time. The project takes a round's answers when it ends or is stopped.

    Each answer is also cached as it comes, so after a kill the same round costs nothing twice.

    Attributes
    ----------
    running : Run or None
    error : str or None
        Why the last round ended early.
    """

    def __init__(
        self,
        folder: Path,
        current: Callable[[], Snapshot],
        remember: Callable[[Change], None],
        on_notice: Callable[[Notice], None],
    ) -> None:
        self._cache, self._current = folder / CACHE_FILE, current
        self._remember, self._on_notice, self._lock = remember, on_notice, threading.Lock()
        self.running: Run | None = None
        self.error: str | None = None

    def prepare(self, server: Server, about: str = "", sample: int | None = None) -> Run:
        """Work out what a round would send, as its `plan`. This sends nothing."""
        snapshot = self._current()
        state = snapshot.state
        if not state.is_started:
            raise InputError("The project has no categories yet. Finish its set-up first.")
        plan = plan_asking(
            server,
            state.code_book,
            list(compress(snapshot.rows.texts, snapshot.rows.copies)),
            multilabel=state.multilabel,
            about=about,
            sample=sample,
            cache=self._cache,
        )
        return Run(plan, snapshot)

    def start(self, run: Run, agreed_to: str | None = None) -> threading.Thread:
        """Begin a round. For another machine, `agreed_to` must be the plan's own `notice`."""
        if run.plan.needs_consent and agreed_to != run.plan.notice:
            raise ConflictError(f"Nothing was sent, as you have not agreed. {run.plan.notice}")
        with self._lock:
            if self.running:
                raise ConflictError("A language model is being asked already.")
            self.running, self.error = run, None
        thread = threading.Thread(target=self._work, args=[run], daemon=True)
        thread.start()
        return thread

    def stop(self) -> None:
        """End the round now, and keep the answers that have come."""
        if run := self.running:
            self._finish(run)

    def _work(self, run: Run) -> None:
        try:
            try:
                with handle_notices(self._on_notice), closing(ask(run.plan, agreed=True)) as found:
                    for text, answer in found:
                        run.answers[text] = answer
                        if self.running is not run:
                            break
            finally:
                self._finish(run)
        except Exception as error:
            self.error = describe(error)

    def _finish(self, run: Run) -> None:
        with self._lock:
            if self.running is run:
                try:
                    self._remember(self._change(run))
                finally:
                    self.running = None

    def _change(self, run: Run) -> Change:
        """The round's answers. They replace another model's, so that all have one source."""
        rows, server, state = run.snapshot.rows, run.plan.server, self._current().state
        ids = {each.name: id for id, each in run.snapshot.categories.items()}
        answers = run.plan.known | run.answers.copy()
        new = {
            key: sorted(ids[name] for name in names)
            for key, text in zip(rows.keys, rows.texts, strict=True)
            if (names := answers.get(text)) is not None
        }
        if not new:
            return Change()
        source = {"model": server.model, "host": server.host}
        change = Change(settings={"teacher": source})
        if state.settings.get("teacher") != source:
            change.teacher = dict.fromkeys(state.teacher)
        change.teacher |= new
        return change
