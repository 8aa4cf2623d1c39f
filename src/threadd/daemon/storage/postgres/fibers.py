"""Greenlets that let a transaction, which is a plain function, pause for the database.

They run on the event loop's thread. Many advance side by side, so that one statement can fetch what
they are all waiting for.
"""

from collections.abc import Callable, Iterable
from typing import Any

from greenlet import getcurrent, greenlet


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
