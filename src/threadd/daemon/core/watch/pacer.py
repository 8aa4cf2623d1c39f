"""Shares the event loop among watchers, so that other calls run between the pages of many."""

import asyncio
import time
from collections import OrderedDict
from itertools import islice

# In one iteration of the event loop, watchers begin no page after this long.
_SLICE_SECONDS = 0.005
_WOKEN_AT_ONCE = 64


class Pacer:
    def __init__(self) -> None:
        # The waiting watchers, in the order that they came.
        self._queue: OrderedDict[asyncio.Event, None] = OrderedDict()
        # When the current slice ends. It begins with its first page.
        self._deadline: float | None = None
        self._is_running = False

    async def take_turn(self) -> None:
        """Call this before making a page. It waits only if watchers have used up their slice."""
        if not self._queue and self._has_time():
            return
        self._queue[turn := asyncio.Event()] = None
        try:
            while await turn.wait() and not self._has_time():
                turn.clear()
        finally:
            del self._queue[turn]

    def _has_time(self) -> bool:
        if not self._is_running:
            self._is_running = True
            asyncio.get_running_loop().call_soon(self._next_slice)
        if self._deadline is None:
            self._deadline = time.monotonic() + _SLICE_SECONDS
            return True
        return time.monotonic() < self._deadline

    def _next_slice(self) -> None:
        self._deadline, self._is_running = None, bool(self._queue)
        for turn in islice(self._queue, _WOKEN_AT_ONCE):
            turn.set()
        if self._is_running:
            asyncio.get_running_loop().call_soon(self._next_slice)
