"""Helpers for work that runs beside the calls: background tasks, and threads."""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from threadd.common.limits import KIB

P = ParamSpec("P")
T = TypeVar("T")

# Long work, in a transaction or outside one, lets other calls run this often.
SLICE_SECONDS = 0.004
# A larger request is checked in a thread, since it could hold thousands of tiny items.
INLINE_BYTES = 32 * KIB

_CLEAN_UP_SECONDS = 5
# A small call needs about eight iterations of the event loop, and should fit in one pause.
_YIELDS_PER_PAUSE = 8
_FREED_AT_ONCE = 1000

# Within `in_thread`, the event loop and the end of the current slice.
_in_thread: ContextVar[tuple[asyncio.AbstractEventLoop, float]] = ContextVar("in_thread")


async def pause() -> None:
    """Let other calls run between two parts of long work."""
    for _ in range(_YIELDS_PER_PAUSE):
        await asyncio.sleep(0)


async def empty(items: list[Any]) -> None:
    """Empty a list in slices, since freeing many objects at once would hold the event loop."""
    while len(items) > _FREED_AT_ONCE:
        del items[-_FREED_AT_ONCE:]
        await pause()


async def in_thread(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """As `asyncio.to_thread`, for work that calls `give_way`."""
    loop = asyncio.get_running_loop()

    def run() -> T:
        _in_thread.set((loop, time.monotonic() + SLICE_SECONDS))
        return work(*args, **kwargs)

    return await asyncio.to_thread(run)


def give_way() -> None:
    """Within `in_thread`, stand still for a `pause` after each slice of work.

    LMDB lets go of the GIL at every call, and the event loop would lose the race for it each time.
    """
    loop, deadline = _in_thread.get((None, math.inf))
    if loop and time.monotonic() > deadline:
        asyncio.run_coroutine_threadsafe(pause(), loop).result()
        _in_thread.set((loop, time.monotonic() + SLICE_SECONDS))


async def cancel_all(tasks: Collection[asyncio.Task[None]]) -> None:
    """Cancel until they have ended. Python 3.11's `wait_for`, which psycopg uses, may drop one."""
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=_CLEAN_UP_SECONDS)
