"""Greenlets that let a transaction, which is a plain function, pause on the event loop's thread.

A long transaction pauses so that other calls can run. On PostgreSQL, transactions also pause for
the database, and advance side by side, so that one statement fetches what they are all waiting for.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Any

from greenlet import getcurrent, greenlet

from threadd.daemon.tasks import SLICE_SECONDS

# This is long enough for a small call, which needs several iterations of the event loop.
_REST_SECONDS = 0.001


class Fiber(greenlet):
    def __init__(self, work: Callable[[], Any]) -> None:
        super().__init__(self._attempt)
        self._work = work
        self.result: Any = None
        self.raised: Exception | None = None

    def _attempt(self) -> None:
        try:
            self.result = self._work()
        except Exception as error:
            self.raised = error


class Pacer:
    """Divides work into slices."""

    def __init__(self) -> None:
        self.restart()

    def is_due(self) -> bool:
        """Whether the slice is over."""
        return time.monotonic() > self._deadline

    def restart(self) -> None:
        self._deadline = time.monotonic() + SLICE_SECONDS

    async def rest(self) -> None:
        await asyncio.sleep(_REST_SECONDS)
        self.restart()


def advance(fibers: Iterable[Fiber]) -> list[Fiber]:
    """Run each until it pauses or ends, and return those that paused."""
    paused = []
    for fiber in fibers:
        fiber.switch()
        if not fiber.dead:
            paused.append(fiber)
    return paused


def abandon(fibers: Iterable[Fiber]) -> None:
    """Unwind the fibers, because the garbage collector cannot free a paused fiber."""
    for fiber in fibers:
        fiber.throw()


def in_fiber() -> bool:
    return isinstance(getcurrent(), Fiber)


def pause() -> None:
    parent = getcurrent().parent
    assert parent is not None
    parent.switch()
