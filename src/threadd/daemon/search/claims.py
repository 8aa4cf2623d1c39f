"""Decides which thread a matching turn counts for, since forks share turns.

A turn is *claimed* by the oldest thread that holds it and is eligible. A fork's first turns are
also held by older threads, so what a thread claims is always the end of its history.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from threadd.daemon.core import integrity, paging, threads
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns import history
from threadd.daemon.core.turns.history import Span
from threadd.daemon.search.text import matching
from threadd.daemon.search.text.index import Index
from threadd.daemon.search.text.matching import Located, Scope
from threadd.daemon.search.text.translation import TierQuery
from threadd.daemon.search.thread_filter import ThreadFilter
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, first
from threadd.daemon.storage.rows_pb2 import SegmentRow, ThreadRow
from threadd.daemon.workers.process import Worker

_FIRST_HOLDERS = 64


class _Holder(NamedTuple):
    uid: bytes
    # The seq of the last turn that the thread holds in the segment.
    last: int


class Claims:
    """The claims for one tier of a search. They are cached, so each thread is examined once."""

    def __init__(
        self, store: Store, worker: Worker[Index], query: TierQuery, only: ThreadFilter
    ) -> None:
        self._store, self._worker, self._query, self._filter = store, worker, query, only
        self._eligible: dict[bytes, bool] = {}
        # Each segment's claimants, oldest first. A claim starts where the one before it ends.
        self._claimants: dict[bytes, list[_Holder]] = {}

    def admit(self, uids: Iterable[bytes]) -> None:
        """Spare the check of threads that are known to be eligible."""
        self._eligible.update(dict.fromkeys(uids, True))

    async def claimants(self, matches: Collection[Located]) -> set[bytes]:
        """The threads that claim any part of the matches' owners."""
        segments = [match.owner for match in matches if match.seq]
        await self._find_claimants(segments)
        found = await self.eligible(match.owner for match in matches if not match.seq)
        return found | {holder.uid for segment in segments for holder in self._claimants[segment]}

    async def eligible(self, uids: Iterable[bytes]) -> set[bytes]:
        """The threads that pass the filter and, taken as a whole, satisfy the query."""
        asked = set(uids)
        unknown = [uid for uid in asked if uid not in self._eligible]
        scopes = await paging.read_each(self._store.engine, self._selected, unknown)
        passing = {uid: s for uid, s in zip(unknown, scopes, strict=True) if s is not None}
        self._eligible.update((uid, uid in passing) for uid in unknown)
        if passing and self._query.needs_whole_thread:
            verdicts = await self._worker.call(matching.satisfied, self._query, [*passing.values()])
            self._eligible.update(zip(passing, verdicts, strict=True))
        return {uid for uid in asked if self._eligible[uid]}

    async def scopes(self, uids: list[bytes]) -> list[Scope]:
        """What each thread claims."""
        starts = await paging.read_each(self._store.engine, _written, uids)
        await self._find_claimants([inherited.segment for _, inherited in starts if inherited])
        for uid, (scope, inherited) in zip(uids, starts, strict=True):
            while inherited:
                inherited = await self._claim(uid, inherited, scope)
        return [scope for scope, _ in starts]

    async def _claim(self, uid: bytes, inherited: Span, scope: Scope) -> Span | None:
        """Add what the thread claims of the span. If that is all of it, return the span before."""
        await self._find_claimants([inherited.segment])
        older = [holder.last for holder in self._claimants[inherited.segment] if holder.uid < uid]
        start = max(older, default=0) + 1
        if start <= inherited.last:
            scope[inherited.segment] = (start, inherited.last)
        return None if older else await self._store.read(_span_before, inherited.segment)

    async def _find_claimants(self, segments: Iterable[bytes]) -> None:
        unknown = list({segment for segment in segments if segment not in self._claimants})
        writers = await paging.read_each(self._store.engine, _writer_holding_all, unknown)
        eligible = await self.eligible(filter(None, writers))
        rest = []
        for segment, writer in zip(unknown, writers, strict=True):
            if writer is not None and writer in eligible:
                self._claimants[segment] = [_Holder(writer, keys.TO_THE_END)]
            else:
                self._claimants[segment] = []
                rest.append(segment)

        waiting = dict(
            zip(rest, await paging.read_each(self._store.engine, _holders, rest), strict=True)
        )
        count = _FIRST_HOLDERS
        while waiting:
            eligible = await self.eligible(
                holder.uid for queue in waiting.values() for holder in queue[:count]
            )
            for segment, queue in list(waiting.items()):
                claimed = self._add_claimants(segment, queue[:count], eligible)
                waiting[segment] = [h for h in queue[count:] if h.last > claimed]
                if not waiting[segment]:
                    del waiting[segment]
            count *= 2  # Each round filters all that wait, so there must be few rounds.

    def _add_claimants(self, segment: bytes, holders: list[_Holder], eligible: set[bytes]) -> int:
        """Let the holders claim what older ones have not. Returns the last seq that is claimed."""
        claimants = self._claimants[segment]
        claimed = claimants[-1].last if claimants else 0
        for holder in holders:
            if holder.last > claimed and holder.uid in eligible:
                claimants.append(holder)
                claimed = holder.last
        return claimed

    def _selected(self, txn: Reader, uid: bytes) -> Scope | None:
        """None if the thread fails the filter. Otherwise its scope, or {} if none is needed."""
        row = threads.if_sound(txn, uid)
        if row is None or not self._filter.passes(txn, row):
            return None
        return _scope(txn, row) if self._query.needs_whole_thread else {}


def whole_scope(txn: Reader, uid: bytes) -> Scope:
    row = threads.if_sound(txn, uid)
    return {} if row is None else _scope(txn, row)


def _scope(txn: Reader, row: ThreadRow) -> Scope:
    """The thread's title, summary and turns."""
    spans = _spans_back(txn, row.tip, row.info.turn_count)
    return {row.uid: (0, 0)} | {span.segment: (span.first, span.last) for span in spans}


def _written(txn: Reader, uid: bytes) -> tuple[Scope, Span | None]:
    """What the thread wrote itself, and the last span that it inherited from another thread."""
    if (row := threads.if_sound(txn, uid)) is None:
        return {}, None
    scope = {uid: (0, 0)}
    if row.tip_open and row.tip == row.root:  # Most threads have one segment, and wrote it.
        return scope | {row.tip: (1, row.info.turn_count)}, None
    for span in _spans_back(txn, row.tip, row.info.turn_count):
        if history.load_segment(txn, span.segment).writer != uid:
            return scope, span
        scope[span.segment] = (span.first, span.last)
    return scope, None


def _spans_back(txn: Reader, tip: bytes, length: int) -> Iterator[Span]:
    """A history's spans as far back as a damaged segment, which must not fail the search."""
    spans = history.spans_back(txn, tip, 1, length)
    return iter(lambda: integrity.unless_damaged(next, spans, None), None)


def _segment(txn: Reader, segment: bytes) -> SegmentRow | None:
    value = txn.get(keys.segment(segment))
    return None if value is None else integrity.unless_damaged(integrity.parse, SegmentRow, value)


def _span_before(txn: Reader, segment: bytes) -> Span | None:
    row = _segment(txn, segment)
    return None if row is None else next(_spans_back(txn, row.parent, row.base), None)


def _writer_holding_all(txn: Reader, segment: bytes) -> bytes | None:
    """The segment's writer, which is its oldest holder, unless another holds more of it."""
    longest_hold = first(txn.scan(keys.holds(segment), reverse=True))
    if longest_hold is None or (row := _segment(txn, segment)) is None:
        return None
    last, _ = keys.parse_hold(longest_hold[0])
    if last == keys.TO_THE_END:
        return row.writer
    writer = threads.if_sound(txn, row.writer)
    has_all = writer and integrity.unless_damaged(history.holds, txn, writer, segment, last)
    return row.writer if has_all else None


def _holders(txn: Reader, segment: bytes) -> list[_Holder]:
    """The threads that hold the segment, oldest first. A uid begins with its creation time."""
    return sorted(_Holder(*holder) for holder in history.holders(txn, segment))
