"""An open store: its engine, and what the daemon keeps about it in memory."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext

from threadd.common.limits import Limits
from threadd.daemon.core.gc.pins import Pins
from threadd.daemon.core.peers import Peers
from threadd.daemon.core.watch.drafts import Drafts
from threadd.daemon.core.watch.pacer import Pacer
from threadd.daemon.core.watch.subscriptions import Subject, Subscriptions
from threadd.daemon.storage.engine import Engine, LogEntry
from threadd.daemon.storage.fleet import Fleet, namespace_subject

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
        self.drafts = Drafts(on_change=self.watchers.wake_for_draft)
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
        self.peers: Peers | None = None
        if isinstance(engine, Fleet):
            self.peers = Peers(engine, self.drafts, self.pins, self.watchers)
            engine.listen(self.peers.relay.notice)
        engine.listen(self._on_commit)

    @property
    def is_ready(self) -> bool:
        """Whether calls should be sent here: the daemon is not stopping, and has its database."""
        return not self.draining and (self.peers is None or self.peers.is_reachable())

    def drain(self) -> None:
        self.draining = True
        self.watchers.wake_all()

    def following(self, subject: Subject) -> AbstractAsyncContextManager[None]:
        """Within the block, other daemons' changes to the subject wake `watchers` too."""
        if self.peers is None:
            return nullcontext()
        if isinstance(subject, str):
            subject = namespace_subject(subject)
        elif isinstance(subject, tuple):
            subject = namespace_subject(*subject)
        return self.peers.following(subject)

    def with_drafts(self, uid: bytes) -> AbstractAsyncContextManager[None]:
        """As `following` a thread. Besides, `drafts` has those that other daemons were sent."""
        return self.peers.relay.watching(uid) if self.peers else nullcontext()

    @contextmanager
    def subscribe(self, *, to_peers: bool = True) -> Iterator[asyncio.Event]:
        """An event that is set after any commit, for a background job.

        To miss no change, clear the event, then read the store, then wait for the event. Without
        `to_peers`, a fleet's commits may not set it, and cost this daemon nothing.
        """
        self._jobs.add(woken := asyncio.Event())
        peers = self.peers if to_peers else None
        try:
            with peers.following_everything(woken.set) if peers else nullcontext():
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
