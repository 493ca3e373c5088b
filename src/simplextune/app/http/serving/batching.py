"""Runs the texts of concurrent requests together."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

from simplextune.app.http.serving.messages import Refusal
from simplextune.tasks import Text

# A batch takes no further request once it has this many texts.
BATCH_TEXTS = 256

Row = TypeVar("Row")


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
        """A row for each text. It raises a `Refusal` at once if the queue is full."""
        if not texts:
            return []
        if len(texts) > self._room:
            raise Refusal(429, "Too many texts are waiting. Try again in a moment.")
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
