"""Drafts: replies that are still being written. They are kept in bounded memory, never on disk."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection
from itertools import islice

from threadd import v1
from threadd.common.errors import Reason, failure
from threadd.common.limits import MIB
from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.storage.rows_pb2 import Change

TIMEOUT_SECONDS = 10
# How much of a reply a late watcher can still get.
DRAFT_BYTES = MIB
_ALL_DRAFTS_BYTES = 128 * MIB
_DRAFTS_PER_THREAD = 16
_DRAFTS_IN_ALL = 10_000
# What Python spends on a fragment besides its bytes.
OVERHEAD_BYTES = 40


class Draft:
    def __init__(self, request: v1.PublishRequest, began: int, start: int) -> None:
        self.id = request.draft_id
        self.author = request.author
        # Positions in the change log: its head when the draft began, and when it ended.
        self.began = began
        self.ended_at = 0
        self.cause = ""
        # The offset of the draft's first delta, and that of the next one to come.
        self.start = self.end = start
        self.kept: deque[bytes] = deque()
        # Whether deltas before the kept ones went missing on the way, and so may still come.
        self.awaits_start = False
        self.size = 0
        self.timer: asyncio.TimerHandle | None = None

    def end_by(self, position: int, change: Change) -> bool:
        """Whether this entry ends the draft. It may be heard of only after a later `abandon`."""
        is_first = not self.cause or position <= self.ended_at
        if ends := is_first and self.began < position and ends_drafts(change):
            self.ended_at, self.cause = position, "appended" if change.has_reply else "abandoned"
        return ends

    def since(self, offset: int) -> v1.DraftGrew:
        oldest = self.end - len(self.kept)
        begin = max(offset, oldest)
        grew = v1.DraftGrew(draft_id=self.id, author=self.author, offset=begin, gap=begin > offset)
        newest_first = list(islice(reversed(self.kept), self.end - begin))
        for delta in reversed(newest_first):
            grew.deltas.add().MergeFromString(delta)
        return grew

    def so_far(self) -> v1.PublishRequest:
        kept = self.since(self.start)
        return v1.PublishRequest(
            draft_id=self.id, author=self.author, offset=kept.offset, deltas=kept.deltas
        )


def ends_drafts(change: Change) -> bool:
    """A thread's drafts end when a reply is appended, its lease changes, or it is deleted."""
    return change.has_reply or change.event.WhichOneof("kind") in ("lease_changed", "deleted")


class Drafts:
    def __init__(self, on_change: Callable[[bytes], None]) -> None:
        self._on_change = on_change
        self._live: dict[bytes, dict[str, Draft]] = {}
        # How far recently ended drafts got, so that a late retry does not revive one.
        self._ended: dict[tuple[bytes, str], int] = {}
        self._count = 0
        self._size = 0

    def of(self, uid: bytes) -> Collection[Draft]:
        return self._live.get(uid, {}).values()

    def discard(self, uid: bytes) -> None:
        """Drop drafts that go on elsewhere, and that no one here watches any longer."""
        for draft in list(self.of(uid)):
            self._remove(uid, draft)

    def publish(self, uid: bytes, request: v1.PublishRequest, log_head: int) -> None:
        draft = self._live.get(uid, {}).get(request.draft_id)
        if draft is None:
            # At offset 0, a new reply is using the same id.
            reached = self._ended.get((uid, request.draft_id), 0) if request.offset else 0
            if not request.deltas or request.offset + len(request.deltas) <= reached:
                return
            draft = self._begin(uid, Draft(request, log_head, reached))
        self._extend(draft, request)
        if draft.timer:
            draft.timer.cancel()
        if request.abandon:
            draft.ended_at = log_head
            self._end(uid, draft, "abandoned")
        else:
            draft.timer = asyncio.get_running_loop().call_later(
                TIMEOUT_SECONDS, self._end, uid, draft, "abandoned"
            )
            self._on_change(uid)

    def notice(self, entry: LogEntry) -> None:
        if entry.topic not in self._live:
            return
        change = Change.FromString(entry.payload)
        if change.event.HasField("redacted"):  # A text may span fragments, so none is kept.
            for draft in self.of(entry.topic):
                self._forget(draft, len(draft.kept))
                draft.awaits_start = False
        for draft in list(self.of(entry.topic)):
            if draft.end_by(entry.position, change):
                self._end(entry.topic, draft, draft.cause)

    def _begin(self, uid: bytes, draft: Draft) -> Draft:
        if len(self.of(uid)) >= _DRAFTS_PER_THREAD or self._count >= _DRAFTS_IN_ALL:
            raise failure(
                Reason.OVERLOADED,
                f"too many drafts are open ({_DRAFTS_PER_THREAD} a thread, {_DRAFTS_IN_ALL:,} in"
                " all); finish or abandon one",
            )
        self._live.setdefault(uid, {})[draft.id] = draft
        self._count += 1
        return draft

    def _extend(self, draft: Draft, request: v1.PublishRequest) -> None:
        if request.offset > draft.end:
            self._forget(draft, len(draft.kept))
            draft.end, draft.awaits_start = request.offset, True
        oldest = draft.end - len(draft.kept)
        if draft.awaits_start and request.offset < oldest <= request.offset + len(request.deltas):
            missed = [
                each.SerializeToString() for each in request.deltas[: oldest - request.offset]
            ]
            draft.kept.extendleft(reversed(missed))
            draft.awaits_start = False
            self._count_bytes(draft, missed)
        fresh = [
            delta.SerializeToString() for delta in request.deltas[draft.end - request.offset :]
        ]
        draft.kept.extend(fresh)
        draft.end += len(fresh)
        self._count_bytes(draft, fresh)
        while len(draft.kept) > max(len(fresh), 1) and (
            draft.size > DRAFT_BYTES or self._size > _ALL_DRAFTS_BYTES
        ):
            self._forget(draft, 1)

    def _count_bytes(self, draft: Draft, deltas: list[bytes]) -> None:
        size = sum(map(len, deltas)) + OVERHEAD_BYTES * len(deltas)
        draft.size += size
        self._size += size

    def _forget(self, draft: Draft, count: int) -> None:
        for _ in range(count):
            size = len(draft.kept.popleft()) + OVERHEAD_BYTES
            draft.size -= size
            self._size -= size

    def _remove(self, uid: bytes, draft: Draft) -> None:
        if draft.timer:
            draft.timer.cancel()
        del self._live[uid][draft.id]
        if not self._live[uid]:
            del self._live[uid]
        self._count -= 1
        self._size -= draft.size

    def _end(self, uid: bytes, draft: Draft, cause: str) -> None:
        draft.cause = cause
        self._remove(uid, draft)
        self._ended[uid, draft.id] = draft.end
        asyncio.get_running_loop().call_later(
            TIMEOUT_SECONDS, self._ended.pop, (uid, draft.id), None
        )
        self._on_change(uid)
