"""Collects waiting jobs into groups, and runs a limited number of groups at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic

from threadd.common.errors import Error, Unavailable, failure
from threadd.daemon.storage.engine import T

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Job(Generic[T]):
    task: T
    answer: asyncio.Future[Any]

    def finish(self, result: Any, error: Exception | None) -> None:
        if self.answer.done():
            return
        if error is None:
            self.answer.set_result(result)
        else:
            self.answer.set_exception(error)


class Batcher(Generic[T]):
    """Jobs that are submitted in one iteration of the event loop join one group, in order."""

    def __init__(self, count: int, run: Callable[[list[Job[T]]], Awaitable[None]]) -> None:
        self._free, self._run = count, run
        self._waiting: list[Job[T]] = []
        self._is_due = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False

    def submit(self, task: T, patience: float = 0) -> asyncio.Future[Any]:
        """The job may wait for `patience` seconds, so that more join its group."""
        if self._closed:
            raise Unavailable("the daemon is stopping")
        loop = asyncio.get_running_loop()
        if patience:
            loop.call_later(patience, self._make_due, self._waiting)
        else:
            self._make_due(self._waiting)
        self._waiting.append(Job(task, loop.create_future()))
        return self._waiting[-1].answer

    async def close(self) -> None:
        self._closed = True
        while self._tasks or self._waiting:
            await asyncio.gather(asyncio.sleep(0), *self._tasks)

    def _make_due(self, group: list[Job[T]]) -> None:
        if group is self._waiting and not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_soon(self._start)

    def _start(self) -> None:
        if self._is_due and self._free:
            self._free -= 1
            group = [job for job in self._waiting if not job.answer.cancelled()]
            self._waiting, self._is_due = [], False
            serving = asyncio.create_task(self._serve(group))
            self._tasks.add(serving)
            serving.add_done_callback(self._tasks.discard)

    async def _serve(self, group: list[Job[T]]) -> None:
        try:
            await self._run(group)
        except Exception as error:
            if not isinstance(error, Error):
                log.exception("the store failed")
                error = Error("the store failed; the daemon's log says more")
            for job in group:
                job.finish(None, failure(error.reason, str(error), **error.metadata))
        finally:
            self._free += 1
            # The next group starts later, because a Batch call may be halfway through its submits.
            asyncio.get_running_loop().call_soon(self._start)
