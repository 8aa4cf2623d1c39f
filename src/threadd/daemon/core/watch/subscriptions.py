"""Which watchers to wake for an entry of the change log, and how far the others may skip.

A watcher sleeps through other threads' and namespaces' entries, and never reads them afterwards.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.storage.rows_pb2 import Change

# What a watcher follows: a thread's uid, a namespace, or a namespace and the digest of a user.
Subject = bytes | str | tuple[str, bytes]


@dataclass(eq=False)
class Subscription:
    # Called when a draft wakes it, since the draft may be gone by the time that the watcher runs.
    on_draft: Callable[[], None]
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    # Set at its end: no entry after the subscription began, up to this position, was its subject's.
    quiet_upto: int = 0
    # Whether the subscription has ended. If not, it was woken only because a draft changed.
    is_over: bool = False

    async def over(self) -> None:
        while not self.is_over:
            self.woken.clear()
            await self.woken.wait()


class Subscriptions:
    def __init__(self) -> None:
        self._threads: dict[Subject, set[Subscription]] = {}
        self._namespaces: dict[Subject, set[Subscription]] = {}
        # The position up to which entries were announced, or 0 if some may have been missed.
        self._announced = 0

    @contextmanager
    def to(
        self, subject: Subject, on_draft: Callable[[], None] = lambda: None
    ) -> Iterator[Subscription]:
        """A subscription that one entry ends. To miss no change, read the log inside the block."""
        table, subscription = self._table(subject), Subscription(on_draft)
        sleepers = table.setdefault(subject, set())
        sleepers.add(subscription)
        try:
            yield subscription
        finally:
            sleepers.discard(subscription)
            if not sleepers and table.get(subject) is sleepers:
                del table[subject]

    def notice(self, logged: Sequence[LogEntry]) -> None:
        """An empty entry stands for entries that this daemon may have missed, so it wakes all."""
        for position, topic, payload in logged:
            if not payload:
                self.wake_all()
                self._announced = 0
                continue
            if topic in self._threads:
                self._wake(topic, position - 1)
            if self._namespaces and (change := Change.FromString(payload)).HasField("event"):
                self._wake(change.namespace, position - 1)
                self._wake((change.namespace, change.user), position - 1)
            self._announced = position

    def skip_to(self, position: int) -> None:
        """No entry up to here that `notice` was not given is about a watcher's subject."""
        self._announced = position

    def wake_for_draft(self, uid: bytes) -> None:
        for subscription in self._threads.get(uid, ()):
            if not subscription.woken.is_set():
                subscription.on_draft()
                subscription.woken.set()

    def wake_all(self) -> None:
        for subject in [*self._threads, *self._namespaces]:
            self._wake(subject, self._announced)

    def wake_one(self, subscription: Subscription) -> None:
        _set(subscription, self._announced)

    def _wake(self, subject: Subject, quiet_upto: int) -> None:
        for subscription in self._table(subject).pop(subject, ()):
            _set(subscription, quiet_upto)

    def _table(self, subject: Subject) -> dict[Subject, set[Subscription]]:
        return self._threads if isinstance(subject, bytes) else self._namespaces


def _set(subscription: Subscription, quiet_upto: int) -> None:
    if not subscription.is_over:
        subscription.is_over, subscription.quiet_upto = True, quiet_upto
        subscription.woken.set()
