"""Watch and Publish. A watcher is a cursor into the change log, so one loop replays and goes live.

It holds no queue and no transaction, so one that stalls costs a page of memory and nothing else.
"""

import asyncio
import random
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field

from threadd import v1
from threadd.common.errors import InvalidInput, Reason, Unavailable, failure
from threadd.common.limits import REQUEST_ID_BYTES, check_name
from threadd.daemon.core import integrity, paging, threads, times
from threadd.daemon.core.changelog import Cursor
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import leases
from threadd.daemon.core.turns import read
from threadd.daemon.core.watch import drafts, events
from threadd.daemon.core.watch.drafts import Draft
from threadd.daemon.storage.engine import LogEntry, Reader
from threadd.daemon.storage.rows_pb2 import Change

_FEWEST_ENTRIES, _MOST_ENTRIES = 16, 256
# A page ends after this much work, in the units of `events.work_of`. It takes a few milliseconds.
_PAGE_WORK = 1024
_ENTRY_BYTES_PER_UNIT = 256
_DELTAS_AT_ONCE = 4096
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
    caught_up: bool = False
    deleted: bool = False


async def watch(
    store: Store, namespace: str, request: v1.WatchRequest
) -> AsyncIterator[v1.WatchResponse]:
    cursor = await store.read(_thread_cursor, store, namespace, request)
    followed = _FollowedDrafts(store, request.thread_id, cursor.uid)
    async for page, due in _follow(store, namespace, cursor, request.view, followed.note_new):
        if store.peers and page.events:
            # Wait until this daemon's drafts know of these events, which may have ended them.
            await store.peers.heard(page.events[-1][0])
        merged: list[v1.Event] = []
        budget, reached = paging.Budget(), ""
        # Each draft may fill a response by itself, so a page may need several.
        for event in followed.merge(page):
            size = event.ByteSize() + drafts.OVERHEAD_BYTES * len(event.draft_grew.deltas)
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
    async for page, due in _follow(store, namespace, cursor, request.view):
        if page.events or due:
            yield v1.WatchAllResponse(
                events=[event for _, event in page.events], cursor=page.cursor.token()
            )


async def publish(store: Store, namespace: str, request: v1.PublishRequest) -> v1.PublishResponse:
    check_name(request.draft_id, "draft_id", REQUEST_ID_BYTES)
    check_name(request.author, "author")
    if request.ByteSize() > drafts.DRAFT_BYTES or request.offset >= 2**63:
        raise failure(
            Reason.LIMIT_EXCEEDED,
            f"deltas are past the limit of {drafts.DRAFT_BYTES:,} bytes a call, or offset is past"
            " 2^63; publish less at a time",
            limit="draft_bytes",
        )
    for count, delta in enumerate(request.deltas, 1):
        if delta.WhichOneof("kind") is None:
            raise InvalidInput("a delta is empty; set its text, reasoning or tool_call")
        if count % _DELTAS_AT_ONCE == 0:
            await asyncio.sleep(0)

    def locate(txn: Reader) -> tuple[bytes, int]:
        thread = threads.load(txn, namespace, request.thread_id)
        leases.check_fence(thread, request.lease_token, txn.now)
        return thread.uid, txn.log_end(thread.uid)

    uid, log_head = await store.read(locate)
    for number, part in enumerate(_in_parts(request)):
        if number:
            await asyncio.sleep(0)
        store.drafts.publish(uid, part, log_head)
        if store.peers:
            await store.peers.relay(uid, part, log_head)
    response = v1.PublishResponse()
    response.timeout.seconds = drafts.TIMEOUT_SECONDS
    return response


def _in_parts(request: v1.PublishRequest) -> Iterator[v1.PublishRequest]:
    """The request as several with the same effect, if it has too many deltas to take at once."""
    count = len(request.deltas)
    if count <= _DELTAS_AT_ONCE:
        yield request
        return
    for start in range(0, count, _DELTAS_AT_ONCE):
        end = start + _DELTAS_AT_ONCE
        yield v1.PublishRequest(
            draft_id=request.draft_id,
            author=request.author,
            offset=request.offset + start,
            deltas=request.deltas[start:end],
            abandon=request.abandon and end >= count,
        )


async def _follow(
    store: Store,
    namespace: str,
    cursor: Cursor,
    view: int,
    on_waking: Callable[[], None] = lambda: None,
) -> AsyncIterator[tuple[_Page, bool]]:
    """Each page, and whether to send it even if it has no events.

    A quiet watcher still gets new cursors, or its own would expire though it missed nothing.
    """
    read.check_view(view)
    silence = min(_LONGEST_SILENCE_SECONDS, store.log_seconds / 4)
    loop, watchers = asyncio.get_running_loop(), store.watchers
    due_at, most = loop.time(), _FEWEST_ENTRIES
    while True:
        on_waking()  # A draft may end while this watcher waits for its turn.
        await store.pacer.take_turn()
        with watchers.to(cursor.uid or namespace) as subscription:
            on_waking()
            if store.draining:
                raise Unavailable("the daemon is stopping; watch again from the last cursor")
            page = await store.read(_read_page, store, namespace, cursor, view, most)
            # An event of many state keys is work enough to end its page.
            if page.events and (last := page.events[-1][1]).HasField("state_changed"):
                await events.add_later_values(store, namespace, last)
            if due := loop.time() >= due_at:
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
                    await subscription.woken.wait()
                finally:
                    alarm.cancel()
                cursor = cursor._replace(position=max(cursor.position, subscription.quiet_upto))


def _read_page(
    txn: Reader, store: Store, namespace: str, cursor: Cursor, view: int, most: int
) -> _Page:
    _check_reachable(txn, store, cursor)
    page, budget, work = _Page(cursor, cursor, txn.now), paging.Budget(), 0
    head = txn.log_head()
    entries = txn.read_log(cursor.position, most, cursor.uid or None)

    def prefetch(txn: Reader, entry: LogEntry) -> None:
        change = Change.FromString(entry.payload)
        if change.namespace == namespace and change.HasField("event"):
            events.prefetch(txn, change)

    for entry in txn.prefetch(entries, prefetch):
        change, partly = integrity.parse(Change, entry.payload), 0
        work += len(entry.payload) // _ENTRY_BYTES_PER_UNIT
        if change.namespace == namespace and change.HasField("event"):
            event, partly = _deliver(txn, change, page.cursor, view)
            if not budget.admit(event.ByteSize()):
                return page
            work += events.work_of(event)
            page.cursor = cursor._replace(position=entry.position - bool(partly), seq=partly)
            event.cursor = page.cursor.token()
            page.events.append((entry.position, event))
            page.deleted = bool(cursor.uid) and event.HasField("deleted")
        else:
            page.cursor = cursor._replace(position=entry.position, seq=0)
        page.entries += 1
        if partly or page.deleted or work >= _PAGE_WORK:
            return page
    if len(entries) < most:
        page.caught_up = True
        page.cursor = cursor._replace(position=max(head, page.cursor.position), seq=0)
    return page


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
    if (row := threads.by_uid(txn, cursor.uid)) is not None:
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

    def merge(self, page: _Page) -> Iterator[v1.Event]:
        """Put the drafts' events among the page's, by where in the log each began and ended."""
        self.note_new()
        for position, event in page.events:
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
