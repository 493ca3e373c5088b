"""Runs the texts of concurrent requests together."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

from simplextune.serving.messages import Refusal
from simplextune.tasks import Text

# A batch takes no further request once it has this many texts.
BATCH_TEXTS = 256

Row = TypeVar("Row")


class _Job(NamedTuple):
    texts: list[Text]
    result: asyncio.Future


class Batcher(Generic[Row]):
    """Calls `run` in one thread, with all the requests that arrived during its last call.

    So a request to an idle server waits for no timer, and batches grow with the load.
    """

    def __init__(self, run: Callable[[list[Text]], list[Row]], max_waiting_texts: int) -> None:
        self._run, self._room = run, max_waiting_texts
        self._thread = ThreadPoolExecutor(1, "simplextune-model")
        self._waiting: deque[_Job] = deque()
        self._worker: asyncio.Task | None = None
        self.answered = self.batches = 0

    async def submit(self, texts: list[Text]) -> list[Row]:
        """A row for each text. It raises a `Refusal` at once if the queue is full."""
        if not texts:
            return []
        if len(texts) > self._room:
            raise Refusal(429, "Too many texts are waiting. Try again in a moment.")
        self._room -= len(texts)
        self._waiting.append(job := _Job(texts, asyncio.get_running_loop().create_future()))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.result

    async def _work(self) -> None:
        while self._waiting:
            jobs, size = [], 0
            while self._waiting and size < BATCH_TEXTS:
                jobs.append(self._waiting.popleft())
                size += len(jobs[-1].texts)
            self._room += size
            await self._finish(jobs)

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
