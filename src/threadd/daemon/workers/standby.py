"""A worker that starts when it is first needed, and again if it has ended."""

import asyncio
import logging
from collections.abc import Callable
from typing import Concatenate, Generic

from threadd.common.errors import Error
from threadd.daemon.workers.process import P, State, T, Worker, WorkerFailed

log = logging.getLogger(__name__)


class Standby(Generic[State]):
    """Runs one call at a time, so that memory is bounded however many arrive."""

    def __init__(
        self, name: str, set_up: Callable[[], State], idle_seconds: float | None = None
    ) -> None:
        """After `idle_seconds` without a call the process ends, which frees all its memory."""
        self._name, self._set_up, self._idle_seconds = name, set_up, idle_seconds
        self._lock = asyncio.Lock()
        self._worker: Worker[State] | None = None
        self._idling: asyncio.Task[None] | None = None

    async def call(
        self, function: Callable[Concatenate[State, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """As `Worker.call`. WorkerFailed means that this call ended the process."""
        async with self._lock:
            self._stop_idling()
            if self._worker and not await self._worker.is_alive():
                await self._worker.stop()
                self._worker = None
            worker = self._worker = self._worker or Worker(self._name, self._set_up)
            try:
                return await worker.call(function, *args, **kwargs)
            except WorkerFailed as error:
                await worker.stop()
                if worker.is_set_up:
                    raise
                log.error("the %s worker did not start: %s", self._name, error)
            finally:
                if self._idle_seconds is not None:
                    self._idling = asyncio.create_task(self._end_after(self._idle_seconds))
        raise Error(f"the daemon's {self._name} worker did not start; the daemon's log says why")

    async def close(self) -> None:
        self._stop_idling()
        await self._end_after(0)

    def _stop_idling(self) -> None:
        if self._idling:
            self._idling.cancel()

    async def _end_after(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        async with self._lock:
            if self._worker:
                await self._worker.stop()
