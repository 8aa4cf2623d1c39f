"""Lets a task's writes go in the commit of the checkpoint that follows them.

LangGraph saves both in the background, moments apart. Each caller still returns only once its
own changes are durable.
"""

import asyncio
import threading
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")

_WAIT_SECONDS = 0.005


class WriteBuffer(Generic[T]):
    def __init__(self) -> None:
        self._waiting: dict[futures.Future[bool], T] = {}
        self._commits = 0
        self._lock = threading.Lock()

    async def offer(self, changes: T, *, blocking: bool) -> bool:
        """Wait briefly for another commit to take the changes. Return True if one stored them."""
        made: futures.Future[bool] = futures.Future()
        # so that cancelling the waiter cannot cancel the future
        made.set_running_or_notify_cancel()
        awaitable = None if blocking else asyncio.wrap_future(made)
        with self._lock:
            self._waiting[made] = changes
        try:
            while not made.done():
                if awaitable is None:
                    futures.wait([made], _WAIT_SECONDS)
                else:
                    await asyncio.wait([awaitable], timeout=_WAIT_SECONDS)
                with self._lock:
                    if not self._commits and self._waiting.pop(made, None) is not None:
                        return False
            return made.result()
        finally:
            with self._lock:
                self._waiting.pop(made, None)

    @contextmanager
    def drain(self) -> Iterator[list[T]]:
        """Take all buffered changes. If the block fails, their owners commit them instead."""
        with self._lock:
            taken, self._waiting = self._waiting, {}
            self._commits += 1
        committed = False
        try:
            yield list(taken.values())
            committed = True
        finally:
            with self._lock:
                self._commits -= 1
            for made in taken:
                made.set_result(committed)
