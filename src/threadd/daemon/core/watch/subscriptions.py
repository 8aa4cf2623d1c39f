"""Which watchers to wake for an entry of the change log, and how far the others may skip.

A watcher sleeps through other threads' and namespaces' entries, and never reads them afterwards.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.storage.rows_pb2 import Change

# What a watcher follows: a thread's uid, or a namespace.
Subject = bytes | str


@dataclass(eq=False)
class Subscription:
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    # Set on waking: no entry after the subscription began, up to this position, was its subject's.
    quiet_upto: int = 0


class Subscriptions:
    def __init__(self) -> None:
        self._threads: dict[Subject, set[Subscription]] = {}
        self._namespaces: dict[Subject, set[Subscription]] = {}
        # The position of the last entry that `notice` was given, or 0 if some may have been missed.
        self._announced = 0

    @contextmanager
    def to(self, subject: Subject) -> Iterator[Subscription]:
        """A subscription that is woken once. To miss no change, read the log inside the block."""
        table, subscription = self._table(subject), Subscription()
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
            self._announced = position

    def wake(self, subject: Subject) -> None:
        self._wake(subject, self._announced)

    def wake_all(self) -> None:
        for subject in [*self._threads, *self._namespaces]:
            self.wake(subject)

    def wake_one(self, subscription: Subscription) -> None:
        _set(subscription, self._announced)

    def _wake(self, subject: Subject, quiet_upto: int) -> None:
        for subscription in self._table(subject).pop(subject, ()):
            _set(subscription, quiet_upto)

    def _table(self, subject: Subject) -> dict[Subject, set[Subscription]]:
        return self._threads if isinstance(subject, bytes) else self._namespaces


def _set(subscription: Subscription, quiet_upto: int) -> None:
    if not subscription.woken.is_set():
        subscription.quiet_upto = quiet_upto
        subscription.woken.set()
