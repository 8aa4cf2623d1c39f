"""What the parts of one Redact share: how to write a step, and what has been found."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, Concatenate, cast

from threadd import v1
from threadd.daemon.core import changelog, paging, threads
from threadd.daemon.core.owners import Owner
from threadd.daemon.core.store import Store
from threadd.daemon.crashpoints import crash_point
from threadd.daemon.storage.engine import P, T, Writer
from threadd.daemon.storage.rows_pb2 import ThreadRow
from threadd.formats.redaction import Redactor

_ROWS_IN_A_STEP = 64
_MOST_LEFT = 100


class _RehearsedError(Exception):
    """Undoes a step of a dry run, and carries what it returned."""


class Job:
    def __init__(self, store: Store, namespace: str, redactor: Redactor, dry_run: bool) -> None:
        self.store, self.namespace, self.redactor = store, namespace, redactor
        self._dry_run = dry_run
        # By the key of each owner in which something was found.
        self.found: dict[bytes, v1.Redaction] = {}

    async def write(
        self, step: Callable[Concatenate[Writer, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A dry run takes the same steps and undoes each, so that it cannot report otherwise."""

        def run(txn: Writer) -> T:
            result = step(txn, *args, **kwargs)
            if self._dry_run:
                raise _RehearsedError(result)
            return result

        try:
            result = await self.store.write(run)
        except _RehearsedError as rehearsed:
            return cast(T, rehearsed.args[0])
        crash_point("while_redacting")
        return result

    async def examine(
        self,
        prefix: bytes,
        look: Callable[[bytes, bytes], T],
        low: bytes = b"",
        high: bytes | None = None,
    ) -> AsyncIterator[list[tuple[bytes, T]]]:
        """The rest of each key under the prefix, with what `look` says of its row, in pages.

        Most rows hold no text, so they are examined outside any transaction, and off the loop.
        """

        def look_at(page: list[tuple[bytes, bytes]]) -> list[tuple[bytes, Any]]:
            return [(rest, look(rest, value)) for rest, value in page]

        async for page in paging.scan(self.store.engine, prefix, low, high, _ROWS_IN_A_STEP):
            yield await asyncio.to_thread(look_at, page)

    def about(self, owner: Owner) -> v1.Redaction:
        return self.found.setdefault(owner.key, v1.Redaction(scope=owner.scope))

    def changed(self, owner: Owner, place: str) -> None:
        if place not in (places := self.about(owner).places):
            places.append(place)

    def leave(self, owner: Owner, what: str) -> None:
        left, what = self.about(owner).left, self.redactor.text(what)
        if len(left) < _MOST_LEFT and what not in left:
            left.append(what)


def save(txn: Writer, thread: ThreadRow, seqs: list[int] | None = None) -> None:
    """Save a thread in which something was rewritten, and tell everyone who may have a copy."""
    info = thread.info
    info.redacted_up_to = info.turn_count if seqs else info.redacted_up_to
    info.version += 1
    thread.revision += 1
    thread.edits += 1
    thread.redacted = txn.now
    threads.save(txn, thread)
    change = changelog.about(thread)
    change.event.redacted.CopyFrom(v1.Redacted(seqs=seqs))
    changelog.record(txn, change)
