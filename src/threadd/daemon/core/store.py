"""An open store: its engine, and what the daemon keeps about it in memory."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from threadd.common.limits import Limits
from threadd.daemon.core.peers import Peers
from threadd.daemon.core.watch.drafts import Drafts
from threadd.daemon.storage.engine import Engine, Fleet, LogEntry
from threadd.daemon.storage.rows_pb2 import Change

DEFAULT_LOG_SECONDS = 7 * 24 * 3600
# Pinned like a segment.
_ALL_BLOBS = b"blobs"


class Store:
    def __init__(
        self, engine: Engine, limits: Limits, log_seconds: float = DEFAULT_LOG_SECONDS
    ) -> None:
        self.engine = engine
        self.read = engine.read
        self.write = engine.write
        self.limits = limits
        self.log_seconds = log_seconds
        self.drafts = Drafts(on_change=self._wake)
        # The segments that long reads began with. Their turns are not freed meanwhile.
        self.pins: dict[object, bytes] = {}
        # The calls in progress over TCP: the alarm that ends each, and its token's key.
        self.bearers: dict[asyncio.Timeout, bytes] = {}
        # Held while freeing, so that whoever gets it next finds no work half done.
        self.collecting = asyncio.Lock()
        # Set once the daemon is stopping. Watches end, since they never would by themselves.
        self.draining = False
        self._sleepers: dict[bytes | None, set[asyncio.Event]] = {}
        self._blob_locks = [asyncio.Lock() for _ in range(256)]
        # None unless other daemons may serve the same store.
        self.peers = Peers(engine, self.drafts, self.pins) if isinstance(engine, Fleet) else None
        engine.listen(self._on_commit)

    def drain(self) -> None:
        self.draining = True
        self.wake_watchers()

    def wake_watchers(self) -> None:
        for uid in self._sleepers:
            self._wake(uid)

    @contextmanager
    def subscribe(self, uid: bytes | None = None) -> Iterator[asyncio.Event]:
        """An event that is set when the thread changes or, without one, after any commit.

        Clear it, read, then wait for it: no change can slip between.
        """
        woken = asyncio.Event()
        sleepers = self._sleepers.setdefault(uid, set())
        sleepers.add(woken)
        try:
            yield woken
        finally:
            sleepers.discard(woken)
            if not sleepers:
                del self._sleepers[uid]

    @contextmanager
    def pinned(self, segment: bytes) -> Iterator[None]:
        """Keep the history that ends in `segment` readable, whatever happens to its thread."""
        pin = object()
        self.pins[pin] = segment
        try:
            with self.peers.telling_of_pin(segment) if self.peers else nullcontext():
                yield
        finally:
            self.pins.pop(pin, None)

    def keeping_blobs(self) -> AbstractContextManager[None]:
        return self.pinned(_ALL_BLOBS)

    @property
    def backups(self) -> bool:
        """Whether any are in progress. No blob is discarded meanwhile."""
        return _ALL_BLOBS in self.pins.values()

    def blob_lock(self, sha256: bytes) -> asyncio.Lock:
        """Held from storing a blob to referring to it, and from finding it unused to its unlink."""
        return self._blob_locks[sha256[0]]

    def _on_commit(self, logged: Sequence[LogEntry]) -> None:
        for entry in logged:
            self.drafts.notice(entry)
            self._wake(entry.topic)
            # An entry about nothing: another daemon is compacting, and is about to trim the log.
            if self.peers and not entry.topic and not Change.FromString(entry.payload).namespace:
                self.wake_watchers()
        self._wake(None)

    def _wake(self, uid: bytes | None) -> None:
        for woken in self._sleepers.get(uid, ()):
            woken.set()
