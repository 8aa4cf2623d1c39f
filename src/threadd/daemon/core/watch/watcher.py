"""Watch and WatchAll. A watcher is a cursor into the change log, so one loop replays and goes live.

It holds no queue and no transaction, so one that stalls costs a page of memory and nothing else.
"""

import asyncio
import random
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field

from threadd import v1
from threadd.common.errors import Error, InvalidInput, Reason, Unavailable, failure
from threadd.daemon import heap
from threadd.daemon.core import integrity, paging, threads, times
from threadd.daemon.core.changelog import Cursor
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns import read
from threadd.daemon.core.watch import audience, drafts, events
from threadd.daemon.core.watch.drafts import Draft
from threadd.daemon.storage.engine import LogEntry, Reader
from threadd.daemon.storage.rows_pb2 import Change

_FEWEST_ENTRIES, _MOST_ENTRIES = 16, 256
# A page ends after this much work, in the units of `events.work_of`. It takes a few milliseconds.
_PAGE_WORK = 1024
_ENTRY_BYTES_PER_UNIT = 256
_LONGEST_SILENCE_SECONDS = 60


@dataclass
class _Page:
    start: Cursor
    cursor: Cursor
    now: int
    # How many entries of the change log lie between the two cursors.
    entries: int = 0
    # Each event comes with its position in the change log.
    events: list[tuple[int, v1.Event]] = field(default_factory=list)
    # The entries among them that end drafts, by position.
    endings: dict[int, Change] = field(default_factory=dict)
    caught_up: bool = False
    deleted: bool = False


async def watch(
    store: Store, namespace: str, request: v1.WatchRequest
) -> AsyncIterator[v1.WatchResponse]:
    cursor = await store.read(_thread_cursor, store, namespace, request)
    responses = _thread_responses(store, namespace, request, cursor)
    async with store.with_drafts(cursor.uid), aclosing(responses):
        async for response in responses:
            yield response


async def _thread_responses(
    store: Store, namespace: str, request: v1.WatchRequest, cursor: Cursor
) -> AsyncGenerator[v1.WatchResponse]:
    followed = _FollowedDrafts(store, request.thread_id, cursor.uid)
    async for page, due in _follow(store, namespace, cursor, request.view, followed):
        if store.peers and page.events:
            # Wait until this daemon's drafts know of these events, which may have ended them.
            await store.peers.heard(page.events[-1][0])
        merged: list[v1.Event] = []
        budget, reached = paging.Budget(), ""
        # Each draft may fill a response by itself, so a page may need several.
        for event in followed.merge(page):
            size = event.ByteSize() + drafts.OVERHEAD_BYTES * len(event.draft_grew.deltas)
            await heap.warm_up(size)
            if not budget.admit(size):
                yield v1.WatchResponse(events=merged, cursor=reached or page.start.token())
                await store.pacer.take_turn()
                merged, budget = [], paging.Budget()
                budget.spend(size)
            merged.append(event)
            reached = event.cursor or reached
        if merged or due:
            yield v1.WatchResponse(events=merged, cursor=page.cursor.token())


async def watch_all(
    store: Store, namespace: str, request: v1.WatchAllRequest
) -> AsyncIterator[v1.WatchAllResponse]:
    if request.cursor:
        cursor = Cursor.parse(request.cursor)._replace(uid=b"")
    else:
        cursor = Cursor(store.engine.id, b"", await store.read(lambda txn: txn.log_end()))
    async with store.following(audience.subject(namespace, b"")):
        async for page, due in _follow(store, namespace, cursor, request.view):
            if page.events or due:
                yield v1.WatchAllResponse(
                    events=[event for _, event in page.events], cursor=page.cursor.token()
                )


async def _follow(
    store: Store,
    namespace: str,
    cursor: Cursor,
    view: int,
    followed: "_FollowedDrafts | None" = None,
) -> AsyncIterator[tuple[_Page, bool]]:
    """Each page, and whether to send it even if it has no events.

    A quiet watcher still gets new cursors, or its own would expire though it missed nothing.
    """
    read.check_view(view)
    silence = min(_LONGEST_SILENCE_SECONDS, store.log_seconds / 4)
    loop, watchers = asyncio.get_running_loop(), store.watchers
    due_at, most = loop.time(), _FEWEST_ENTRIES
    note_drafts = followed.note_new if followed else lambda: None
    while True:
        note_drafts()  # A draft may end while this watcher waits for its turn.
        await store.pacer.take_turn()
        with watchers.to(audience.subject(namespace, cursor.uid), note_drafts) as subscription:
            note_drafts()
            if store.draining:
                raise Unavailable("the daemon is stopping; watch again from the last cursor")
            page = await store.read(_read_page, store, namespace, cursor, view, most)
            # An event of many state keys is work enough to end its page.
            if page.events and (last := page.events[-1][1]).HasField("state_changed"):
                await events.add_later_values(store, namespace, last)
            if due := (read_at := loop.time()) >= due_at:
                # The random part spreads out the watchers that began together.
                due_at = loop.time() + silence * random.uniform(0.5, 1)
            yield page, due
            if page.deleted:
                return
            cursor = page.cursor
            # Entries may be large, so a page fetches few more than the last one had room for.
            most = min(max(2 * page.entries, _FEWEST_ENTRIES), _MOST_ENTRIES)
            if page.caught_up:
                alarm = loop.call_at(due_at, watchers.wake_one, subscription)
                try:
                    # A delta needs no read, unless its draft began or ended after the cursor.
                    while await subscription.woken.wait() and not subscription.is_over:
                        await store.pacer.take_turn()
                        subscription.woken.clear()
                        if subscription.is_over or not followed or followed.is_ahead_of(cursor):
                            break
                        now = page.now + round((loop.time() - read_at) * times.SECOND)
                        yield _Page(cursor, cursor, now), False
                finally:
                    alarm.cancel()
                cursor = cursor._replace(position=max(cursor.position, subscription.quiet_upto))


def _read_page(
    txn: Reader, store: Store, namespace: str, cursor: Cursor, view: int, most: int
) -> _Page:
    _check_reachable(txn, store, cursor)
    if audience.has_left(txn, namespace, cursor.uid):
        raise _out_of_reach()
    page, budget, work = _Page(cursor, cursor, txn.now), paging.Budget(), 0
    head = txn.log_head()
    entries = txn.read_log(cursor.position, most, cursor.uid or None)
    txn.lock_only_keys()  # An event's content is the current one in any case.

    def prefetch(txn: Reader, entry: LogEntry) -> None:
        change = Change.FromString(entry.payload)
        if audience.concerns(namespace, change):
            events.prefetch(txn, change)

    for entry in txn.prefetch(entries, prefetch):
        change, partly = integrity.parse(Change, entry.payload), 0
        work += len(entry.payload) // _ENTRY_BYTES_PER_UNIT
        if audience.admits(txn, namespace, change):
            event, partly = _deliver(txn, change, page.cursor, view)
            if not budget.admit(event.ByteSize()):
                return page
            txn.pace()
            work += events.work_of(event)
            page.cursor = cursor._replace(position=entry.position - bool(partly), seq=partly)
            event.cursor = page.cursor.token()
            page.events.append((entry.position, event))
            if cursor.uid and drafts.ends_drafts(change):
                page.endings[entry.position] = change
            page.deleted = bool(cursor.uid) and event.HasField("deleted")
        elif cursor.uid and change.event.HasField("deleted"):
            raise _out_of_reach()
        else:
            page.cursor = cursor._replace(position=entry.position, seq=0)
        page.entries += 1
        if partly or page.deleted or work >= _PAGE_WORK:
            return page
    if len(entries) < most:
        page.caught_up = True
        page.cursor = cursor._replace(position=max(head, page.cursor.position), seq=0)
    return page


def _out_of_reach() -> Error:
    return failure(Reason.THREAD_NOT_FOUND, "the thread is no longer within the token's reach")


def _deliver(txn: Reader, change: Change, cursor: Cursor, view: int) -> tuple[v1.Event, int]:
    """A damaged thread fails its own watchers. Those of its namespace get no content, and go on."""
    if cursor.uid:
        return events.deliver(txn, change, cursor.seq, view)
    delivered = integrity.unless_damaged(events.deliver, txn, change, cursor.seq, view)
    return delivered or (events.without_content(change, cursor.seq), 0)


def _check_reachable(txn: Reader, store: Store, cursor: Cursor) -> None:
    if cursor.store_id != store.engine.id or not txn.log_reaches(cursor.position):
        raise failure(
            Reason.CURSOR_EXPIRED,
            "the log no longer reaches back to the cursor; read again, and watch from there",
        )


def _thread_cursor(txn: Reader, store: Store, namespace: str, request: v1.WatchRequest) -> Cursor:
    if not request.cursor:
        thread = threads.load(txn, namespace, request.thread_id)
        return Cursor(store.engine.id, thread.uid, txn.log_end(thread.uid))
    cursor = Cursor.parse(request.cursor)
    _check_reachable(txn, store, cursor)
    if not cursor.uid:
        uid = threads.load(txn, namespace, request.thread_id).uid
        # A cursor may point into an append. Its seq counts only if that append is to this thread.
        own = txn.read_log(cursor.position, 1, uid)
        seq = cursor.seq if own and own[0].position == cursor.position + 1 else 0
        return cursor._replace(uid=uid, seq=seq)
    if isinstance(namespace, Confined):
        # Anyone can write a cursor, so it must tell nothing about the thread that it names.
        is_own = threads.load(txn, namespace, request.thread_id).uid == cursor.uid
        belongs_to = (str(namespace), request.thread_id if is_own else "")
    elif (row := threads.by_uid(txn, cursor.uid)) is not None:
        belongs_to = (row.namespace, row.info.id)
    elif entries := txn.read_log(cursor.position, 1, cursor.uid):
        change = Change.FromString(entries[0].payload)
        belongs_to = (change.namespace, change.thread_id)
    elif txn.log_end(cursor.uid) > txn.log_head():
        return cursor  # The thread's deletion is committed, but has no position yet.
    else:
        raise threads.not_found(request.thread_id)
    if belongs_to != (namespace, request.thread_id):
        raise InvalidInput("cursor belongs to another thread; take one from a Read of this one")
    return cursor


class _FollowedDrafts:
    """How far one watcher has got in each of its thread's drafts."""

    def __init__(self, store: Store, thread_id: str, uid: bytes) -> None:
        self._store, self._thread_id, self._uid = store, thread_id, uid
        self._offsets: dict[Draft, int] = {}

    def note_new(self) -> None:
        """Start following new drafts. Call it before a page is read, as one may end meanwhile."""
        for draft in self._store.drafts.of(self._uid):
            self._offsets.setdefault(draft, draft.start)

    def is_ahead_of(self, cursor: Cursor) -> bool:
        self.note_new()
        return any(max(draft.began, draft.ended_at) > cursor.position for draft in self._offsets)

    def merge(self, page: _Page) -> Iterator[v1.Event]:
        """Put the drafts' events among the page's, by where in the log each began and ended."""
        self.note_new()
        for position, event in page.events:
            for draft in self._offsets if position in page.endings else ():
                if draft.cause:
                    draft.end_by(position, page.endings[position])
            yield from self._catch_up(page, position - 1, position)
            yield event
        if not page.deleted:
            yield from self._catch_up(page, page.cursor.position, page.cursor.position)

    def _catch_up(self, page: _Page, began_by: int, ended_by: int) -> Iterator[v1.Event]:
        for draft, offset in list(self._offsets.items()):
            if draft.began > began_by:
                continue
            # Both events are made before either is yielded, as the draft may change at a yield.
            news = []
            if offset < draft.end:
                news.append(v1.Event(draft_grew=draft.since(offset)))
                self._offsets[draft] = draft.end
            if draft.cause and draft.ended_at <= ended_by:
                news.append(v1.Event(draft_ended={"draft_id": draft.id, "cause": draft.cause}))
                del self._offsets[draft]
            for event in news:
                event.thread_id, event.thread_uid = self._thread_id, self._uid.hex()
                times.assign(event.time, page.now)
                yield event
