"""Dump: streams owners and all that they hold, with each shared turn and each file only once."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing
from typing import TypeVar

from threadd import v1
from threadd.common.errors import Error, InvalidInput, Reason
from threadd.daemon import heap, tasks
from threadd.daemon.core import artifacts, owners, paging, threads, user_data
from threadd.daemon.core.archive import dump_pages
from threadd.daemon.core.archive.dump_pages import Moment, Sent
from threadd.daemon.core.owners import Owner
from threadd.daemon.core.store import Store
from threadd.daemon.core.user_data import UserData
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader
from threadd.formats import entries

_Page = TypeVar("_Page", v1.DumpResponse, v1.DumpUserResponse)


def dump(store: Store, namespace: str, request: v1.DumpRequest) -> AsyncIterator[v1.DumpResponse]:
    if request.all and request.thread_ids:
        raise InvalidInput("give thread_ids or all, not both")
    return _pages(v1.DumpResponse, _Dump(store, namespace, request))


def dump_user(
    store: Store, namespace: str, request: v1.DumpUserRequest
) -> AsyncIterator[v1.DumpUserResponse]:
    data = user_data.named_by(namespace, request)
    return _pages(v1.DumpUserResponse, _Dump(store, namespace, v1.DumpRequest(all=True), data))


async def _pages(kind: type[_Page], dumping: "_Dump") -> AsyncIterator[_Page]:
    page, budget = kind(), paging.Budget()
    async with aclosing(dumping.everything()) as everything:
        async for entry in everything:
            await heap.warm_up(size := entry.ByteSize())
            if not budget.admit(size):
                yield page
                page, budget = kind(), paging.Budget()
                budget.spend(size)
            page.entries.add().CopyFrom(entry)  # `append` would serialize it, and parse it again.
            if size > heap.HUGE_BYTES:
                await tasks.pause()
    page.damaged = len(dumping.damaged)
    yield page


async def whole_thread(store: Store, uid: bytes) -> list[v1.Entry]:
    """Dump one thread, including the turns that it shares with others. Empty if it is gone."""
    if (moment := await store.read(dump_pages.thread, uid, Sent({}, set()))) is None:
        return []
    with store.pins.segment(moment.tip):
        whole = _Dump(store, moment.owner.namespace, v1.DumpRequest()).whole(moment)
        return [entry async for entry in whole]


class _Dump:
    def __init__(
        self, store: Store, namespace: str, request: v1.DumpRequest, user: UserData | None = None
    ) -> None:
        """`user` narrows a dump of everything to that user's data."""
        self._user = user
        self._store, self._namespace, self._request = store, namespace, request
        self._sent = Sent({}, set())
        self._files: set[str] = set()
        self._engine = store.engine
        # The keys of the threads and of the shared state that were left out.
        self.damaged: set[bytes] = set()

    async def everything(self) -> AsyncGenerator[v1.Entry]:
        apps_and_users = set()
        for place in await self._places():
            if moment := await self._thread(place):
                self._sent.add(moment)
                apps_and_users.add(
                    (moment.header.thread.thread.app, moment.header.thread.thread.user)
                )
                with self._store.pins.segment(moment.tip):
                    async for entry in self.whole(moment):
                        yield entry
        for owner in await self._shared_owners(apps_and_users):
            moment = await paging.read(self._engine, dump_pages.scope, owner, self._request.all)
            self.damaged.update(moment.damaged)
            if moment.state or self._request.all:
                async for entry in self.whole(moment):
                    yield entry

    async def _places(self) -> list[bytes]:
        """The threads' keys in the order of creation, sorted by uid: a source before its forks."""
        order = keys.order(self._namespace, keys.BY_CREATED)

        def place_of(txn: Reader, thread_id: str) -> bytes:
            return threads.place(threads.load(txn, self._namespace, thread_id), keys.BY_CREATED)

        ids = list(dict.fromkeys(self._request.thread_ids))
        places = await paging.read_each(self._engine, place_of, ids)
        if self._request.all:
            async for page in paging.scan(
                self._engine, self._user.thread_index if self._user else order
            ):
                places += (place for place, _ in page)
        return [order + place for place in sorted(places, key=keys.trailing_id)]

    async def _thread(self, place: bytes) -> Moment | None:
        user = self._user
        try:
            moment = await paging.read(self._engine, dump_pages.listed_thread, place, self._sent)
        except Error as error:
            if error.reason != Reason.DAMAGED or not self._request.all:
                raise
            uids = {keys.trailing_id(place)}
            if user:
                uids = await self._store.read(user.among_damaged, uids)
            if uids:
                self.damaged.add(place)
            return None
        return (
            moment if moment and (not user or user.includes(moment.header.thread.thread)) else None
        )

    async def _shared_owners(self, apps_and_users: set[tuple[str, str]]) -> list[Owner]:
        namespace = self._namespace
        if self._request.all:
            within = self._user.owner_prefix if self._user else None
            found, damaged = await dump_pages.shared_owners(self._store, namespace, within)
            self.damaged.update(damaged)
        else:
            found = [owners.of_user(namespace, app, user) for app, user in apps_and_users]
            found += [owners.of_app(namespace, app) for app, _ in apps_and_users]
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
            # A reference whose file was not found has been released meanwhile, and is left out.
            if not entry.HasField("reference") or entry.reference.artifact.id in self._files:
                count += 1
                yield entry
        yield v1.Entry(end=count)

    async def _owned(self, moment: Moment) -> AsyncIterator[v1.Entry]:
        engine, owner, mark = self._engine, moment.owner, b""
        marked: dict[str, str] = {}
        for span in moment.spans:
            while span.first <= span.last:
                found, span, mark = await paging.read(engine, dump_pages.turns, owner, span, mark)
                for entry in found:
                    if entry.HasField("state"):
                        _apply(marked, entry.state)
                    yield entry
        changes: Iterable[v1.Entry] = entries.state_changes(marked, moment.state)
        if len(marked) + len(moment.state) > paging.PAGE_ITEMS:
            changes = await asyncio.to_thread(list, changes)
        for entry in changes:
            yield entry
            await asyncio.sleep(0)
        for entry in moment.references:
            yield entry
        low = b""
        while moment.has_records and (
            found := await paging.read(engine, dump_pages.some_records, owner, low)
        ):
            for entry in found:
                yield entry
            low = keys.after(found[-1].record.record.key)
        if (thread := owner.thread) is not None and thread.edits:
            first = 1
            while found := await paging.read(engine, dump_pages.some_annotations, thread, first):
                for entry in found:
                    yield entry
                first = found[-1].annotations.seq + 1
        for row in moment.enqueued:
            yield await paging.read(engine, dump_pages.enqueued, row)

    async def _file(self, artifact_id: str) -> AsyncIterator[v1.Entry]:
        artifact = await self._store.read(
            artifacts.load, self._namespace, bytes.fromhex(artifact_id)
        )
        if artifact is not None:
            self._files.add(artifact_id)
            async for piece in self._store.engine.blobs.read(bytes.fromhex(artifact.sha256)):
                yield v1.Entry(file=v1.ArchivedFile(artifact=artifact, data=piece))


def _apply(state: dict[str, str], change: v1.ArchivedState) -> None:
    state.update(change.values)
    for key in change.delete_keys:
        del state[key]
