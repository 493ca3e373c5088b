"""Runs the texts of concurrent requests together, on an estimator or a `Predictor` alike."""

import asyncio
import math
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, TypeVar

from starlette.exceptions import HTTPException

from simplextune.errors import collect_notices
from simplextune.runtime import Predictor
from simplextune.tasks import Generation, Text
from simplextune.tasks.texts import sides_of

VALUE = "value"
# Tokenising more characters than this would hold up the other requests.
_SHORT_TEXT = 2000
# A batch takes no further request once it has this many texts.
BATCH_TEXTS = 256

Row = TypeVar("Row")
RETRY_SOON = {"Retry-After": "1"}


class Answer(NamedTuple):
    """One row of an `Assessment` as plain values. A generator's has only a prediction."""

    prediction: Any
    scores: tuple[float, ...] = ()
    confidence: float | None = None
    uncertainty: float | None = None
    unfamiliar: bool | None = None

    def assessed(self) -> dict[str, Any]:
        """In the form of `messages.Assessed`."""
        return {name: value for name, value in self._asdict().items() if name != "scores"}

    def ranked(self, labels: list[str], top_k: int | None) -> list[dict[str, Any]]:
        """In the form of `messages.LabelScore`, from the highest score to the lowest."""
        order = sorted(range(len(labels)), key=self.scores.__getitem__, reverse=True)
        return [{"label": labels[index], "score": self.scores[index]} for index in order[:top_k]]


def group_of(model: Any, texts: list[Text]) -> int | None:
    """Which requests gain from running together: those with the same value.

    An export reads its weights once for each length in a batch, so single texts wait for others
    of their length. An estimator packs texts of any length.
    """
    is_short = len(texts) == 1 and sum(map(len, sides_of(texts[0]))) <= _SHORT_TEXT
    return model.count_tokens(texts[0]) if is_short and isinstance(model, Predictor) else None


def answer(model: Any, texts: list[Text]) -> list[Answer]:
    # A notice would be about the whole batch, which mixes the texts of several requests.
    with collect_notices():
        if isinstance(model.task_, Generation):
            return [Answer(text) for text in model.predict(texts)]
        found = model.assess(texts)
    unknown = [None] * len(texts)
    columns = (
        model.task_.plain(found.predictions),
        map(tuple, found.scores.tolist()),
        unknown if found.confidence is None else found.confidence.tolist(),
        [None if math.isnan(value) else value for value in found.uncertainty.tolist()],
        found.unfamiliar.tolist() if getattr(model, "has_novelty", True) else unknown,
    )
    return [Answer(*row) for row in zip(*columns, strict=True)]


class _Job(NamedTuple):
    texts: list[Text]
    group: Hashable
    result: asyncio.Future


class Batcher(Generic[Row]):
    """Calls `run` in one thread, on the oldest request and the other waiting ones of its group.

    So a request to an idle server waits for no timer, batches grow with the load, and a request
    waits for at most one batch for each request before it.
    """

    def __init__(self, run: Callable[[list[Text]], list[Row]], max_waiting_texts: int) -> None:
        self._run, self._room = run, max_waiting_texts
        self._thread = ThreadPoolExecutor(1, "simplextune-model")
        self._waiting: list[_Job] = []
        self._worker: asyncio.Task | None = None
        self.answered = self.batches = 0

    async def submit(self, texts: list[Text], group: Hashable = None) -> list[Row]:
        """A row for each text. A full queue refuses them at once."""
        if not texts:
            return []
        if len(texts) > self._room:
            raise HTTPException(429, "Too many texts are waiting. Try again soon.", RETRY_SOON)
        self._room -= len(texts)
        job = _Job(texts, group, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.result

    async def _work(self) -> None:
        while self._waiting:
            await self._finish(self._next_batch())

    def _next_batch(self) -> list[_Job]:
        jobs, left, size, group = [], [], 0, self._waiting[0].group
        for job in self._waiting:
            if job.group == group and size < BATCH_TEXTS:
                jobs.append(job)
                size += len(job.texts)
            else:
                left.append(job)
        self._waiting, self._room = left, self._room + size
        return jobs

    async def _finish(self, jobs: list[_Job]) -> None:
        texts = [text for job in jobs for text in job.texts]
        try:
            rows = await asyncio.wrap_future(self._thread.submit(self._run, texts))
        except Exception as error:
            for job in jobs:
                if len(jobs) > 1:  # One request's fault must not fail the others.
                    await self._finish([job])
                elif not job.result.cancelled():
                    job.result.set_exception(error)
            return
        self.answered, self.batches, start = self.answered + len(texts), self.batches + 1, 0
        for job in jobs:
            if not job.result.cancelled():
                job.result.set_result(rows[start : start + len(job.texts)])
            start += len(job.texts)
