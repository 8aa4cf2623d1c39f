"""An open store: its engine, and what the daemon keeps about it in memory."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from threadd.common.limits import Limits
from threadd.daemon.core.gc.pins import Pins
from threadd.daemon.core.peers import Peers
from threadd.daemon.core.watch.drafts import Drafts
from threadd.daemon.core.watch.pacer import Pacer
from threadd.daemon.core.watch.subscriptions import Subscriptions
from threadd.daemon.storage.engine import Engine, Fleet, LogEntry

DEFAULT_LOG_SECONDS = 7 * 24 * 3600


class Store:
    def __init__(
        self, engine: Engine, limits: Limits, log_seconds: float = DEFAULT_LOG_SECONDS
    ) -> None:
        self.engine = engine
        self.read = engine.read
        self.write = engine.write
        self.limits = limits
        self.log_seconds = log_seconds
        self.watchers = Subscriptions()
        self.pacer = Pacer()
        self.drafts = Drafts(on_change=self.watchers.wake)
        self.pins = Pins()
        # The collector holds this lock while it runs, so that a second run finds nothing half done.
        self.collecting = asyncio.Lock()
        # The deleted segments that the collector found too damaged to free.
        self.unfreeable: set[bytes] = set()
        # True once the daemon is stopping. It ends the watches, which never end by themselves.
        self.draining = False
        # Differs for each start of the daemon, between which the store's files may be replaced.
        self.run_id = os.urandom(8)
        self._jobs: set[asyncio.Event] = set()
        self._blob_locks = [asyncio.Lock() for _ in range(256)]
        # `peers` is None unless other daemons can serve the same store.
        self.peers = Peers(engine, self.drafts, self.pins) if isinstance(engine, Fleet) else None
        engine.listen(self._on_commit)

    def drain(self) -> None:
        self.draining = True
        self.watchers.wake_all()

    @contextmanager
    def subscribe(self) -> Iterator[asyncio.Event]:
        """An event that is set after any commit, for a background job.

        To miss no change, clear the event, then read the store, then wait for the event.
        """
        self._jobs.add(woken := asyncio.Event())
        try:
            yield woken
        finally:
            self._jobs.remove(woken)

    def blob_lock(self, sha256: bytes) -> asyncio.Lock:
        """Keeps the collector from discarding a blob between its upload and its first reference."""
        return self._blob_locks[sha256[0]]

    def _on_commit(self, logged: Sequence[LogEntry]) -> None:
        for entry in logged:
            self.drafts.notice(entry)
        self.watchers.notice(logged)
        for woken in self._jobs:
            woken.set()
