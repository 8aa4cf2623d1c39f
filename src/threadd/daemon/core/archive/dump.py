"""Dump: owners and all that they hold, with each turn and each file once."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from itertools import islice

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.common.limits import PAGE_BYTES
from threadd.daemon.core import artifacts, owners, threads
from threadd.daemon.core.archive import dump_pages
from threadd.daemon.core.archive.dump_pages import Moment, Sent
from threadd.daemon.core.owners import Owner
from threadd.daemon.core.store import Store
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.formats import entries


async def dump(
    store: Store, namespace: str, request: v1.DumpRequest
) -> AsyncIterator[v1.DumpResponse]:
    if request.all and request.thread_ids:
        raise InvalidInput("give thread_ids or all, not both")
    page, size = v1.DumpResponse(), 0
    async with aclosing(_Dump(store, namespace, request).everything()) as everything:
        async for entry in everything:
            more = entry.ByteSize()
            if size and size + more > PAGE_BYTES:
                yield page
                page, size = v1.DumpResponse(), 0
            page.entries.append(entry)
            size += more
    yield page


async def standing_alone(store: Store, uid: bytes) -> list[v1.Entry]:
    """One thread's entries, shared turns too. Empty if it is gone."""
    if (moment := await store.read(dump_pages.thread, uid, Sent({}, set()))) is None:
        return []
    with store.pins.segment(moment.tip):
        whole = _Dump(store, moment.owner.namespace, v1.DumpRequest()).whole(moment)
        return [entry async for entry in whole]


class _Dump:
    def __init__(self, store: Store, namespace: str, request: v1.DumpRequest) -> None:
        self._store, self._namespace, self._request = store, namespace, request
        self._sent = Sent({}, set())
        self._files: set[str] = set()

    async def everything(self) -> AsyncGenerator[v1.Entry]:
        read, seen_through = self._store.read, set()
        for uid in await self._uids():
            if moment := await read(dump_pages.thread, uid, self._sent):
                self._sent.add(moment)
                seen_through.add(
                    (moment.header.thread.thread.app, moment.header.thread.thread.user)
                )
                with self._store.pins.segment(moment.tip):
                    async for entry in self.whole(moment):
                        yield entry
        for owner in await self._shared_owners(seen_through):
            moment = await read(dump_pages.scope, owner, self._request.all)
            if moment.state or self._request.all:
                async for entry in self.whole(moment):
                    yield entry

    async def _uids(self) -> list[bytes]:
        """In the order in which they were really made, so that a source comes before its forks."""
        found = set()
        for name in self._request.thread_ids:
            found.add((await self._store.read(threads.load, self._namespace, name)).uid)
            await asyncio.sleep(0)
        index, low = keys.order(self._namespace, keys.BY_CREATED), b""
        while self._request.all and (places := await self._store.read(_some_keys, index, low)):
            found.update(place[-keys.ID_BYTES :] for place in places)
            low = keys.after(places[-1])
            await asyncio.sleep(0)
        return sorted(found)

    async def _shared_owners(self, seen_through: set[tuple[str, str]]) -> list[Owner]:
        namespace = self._namespace
        if self._request.all:
            found = await dump_pages.shared_owners(self._store, namespace)
        else:
            found = [owners.of_user(namespace, app, user) for app, user in seen_through]
            found += [owners.of_app(namespace, app) for app, _ in seen_through]
        return sorted(
            {owner.key: owner for owner in found}.values(), key=lambda each: str(each.scope)
        )

    async def whole(self, moment: Moment) -> AsyncIterator[v1.Entry]:
        yield moment.header
        count = 0
        async for entry in self._owned(moment):
            for artifact_id in sorted(entries.artifact_ids(entry) - self._files):
                async for piece in self._file(artifact_id):
                    yield piece
            # Without its file, it is a reference that was released meanwhile.
            if not entry.HasField("reference") or entry.reference.artifact.id in self._files:
                count += 1
                yield entry
        yield v1.Entry(end=count)
        await asyncio.sleep(0)

    async def _owned(self, moment: Moment) -> AsyncIterator[v1.Entry]:
        read, mark = self._store.read, dump_pages.Mark(b"", {})
        for span in moment.spans:
            while span.first <= span.last:
                found, span, mark = await read(dump_pages.turns, moment.owner, span, mark)
                for entry in found:
                    yield entry
                await asyncio.sleep(0)
        for entry in (*entries.state_changes(mark.state, moment.state), *moment.references):
            yield entry
        low = b""
        while moment.has_records and (found := await read(dump_pages.records, moment.owner, low)):
            for entry in found:
                yield entry
            low = keys.after(found[-1].record.record.key)
            await asyncio.sleep(0)

    async def _file(self, artifact_id: str) -> AsyncIterator[v1.Entry]:
        artifact = await self._store.read(
            artifacts.load, self._namespace, bytes.fromhex(artifact_id)
        )
        if artifact is not None:
            self._files.add(artifact_id)
            async for piece in self._store.engine.blobs.read(bytes.fromhex(artifact.sha256)):
                yield v1.Entry(file=v1.ArchivedFile(artifact=artifact, data=piece))


def _some_keys(txn: Reader, prefix: bytes, low: bytes) -> list[bytes]:
    return [rest for rest, _ in islice(txn.scan(prefix, low), dump_pages.STEP)]
