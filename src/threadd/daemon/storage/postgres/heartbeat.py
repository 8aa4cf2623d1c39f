"""Pings the database, to know whether it answers."""

import asyncio
import time
from collections.abc import Callable

from threadd.common.errors import Error
from threadd.daemon.storage.postgres.connections import Pool

_BEAT_SECONDS = 1
# A server that says nothing for this long makes the daemon unready, and then counts as down.
_UNREADY_SECONDS, _SILENCE_SECONDS = 5, 15


class Heartbeat:
    def __init__(
        self, pool: Pool, on_beat: Callable[[], None], on_silence: Callable[[], None]
    ) -> None:
        self._pool, self._on_beat, self._on_silence = pool, on_beat, on_silence
        self._answered_at, self._has_failed = time.monotonic(), False

    @property
    def is_answered(self) -> bool:
        return not self._has_failed and time.monotonic() < self._answered_at + _UNREADY_SECONDS

    async def run(self) -> None:
        self._answered_at = time.monotonic()
        while True:
            self._on_beat()
            alarm = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, self._on_silence)
            try:
                await self._pool.query("select")
                self._answered_at, self._has_failed = time.monotonic(), False
            except Error:
                self._has_failed = True
            finally:
                alarm.cancel()
            await asyncio.sleep(_BEAT_SECONDS)
