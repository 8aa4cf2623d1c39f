"""Usage: what threads spent, with each stored turn counted once however many forks hold it."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import NamedTuple

from threadd import v1
from threadd.common.limits import Limits
from threadd.daemon.core import codec, paging, threads, times
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads.filters import Matcher
from threadd.daemon.core.turns import history
from threadd.daemon.core.turns.history import Span
from threadd.daemon.core.usage import unpriced
from threadd.daemon.core.usage.totals import COSTS, TOKENS, WINDOWS, add
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Reader, first
from threadd.daemon.storage.rows_pb2 import ThreadRow
from threadd.formats.files.values import DERIVED

_QUARTER_HOUR = 15 * 60 * times.SECOND
_PAGE_SPENDINGS = 256
_PAGE_UNPRICED = 4096
# Costs that are summed in another order can differ by this share. That is rounding, not spending.
_ROUNDING = 1e-9

_Call = tuple[str | int, ...]


class _Amount(NamedTuple):
    time: int
    model: str
    provider: str
    usage: v1.Usage
    # None unless the caller asked for it, and the usage has no cost.
    unpriced: v1.Unpriced | None
    turn_id: str = ""

    @property
    def call(self) -> _Call:
        """Equal in every import of a turn. A derived id is a digest, and needs no time."""
        time = 0 if self.turn_id.startswith(DERIVED) else self.time
        return self.turn_id, time, *(getattr(self.usage, name) for name in TOKENS)


async def usage(
    store: Store, namespace: str, request: v1.UsageRequest
) -> AsyncIterator[v1.UsageResponse]:
    ledger = _Ledger(namespace, request, store.limits)
    damaged = 0
    async for thread in _spenders(store, namespace, ledger):
        if thread is None:
            damaged += 1
            continue
        ledger.enter(thread)
        await _read_turns(store, ledger, thread, ledger.book)
        while len(ledger.ready) >= _PAGE_SPENDINGS:
            yield ledger.page()
    if ledger.orphans:
        # A deleted thread may have been imported again, and then counts its turns itself.
        ledger.counted.clear()
        async for thread in _spenders(store, namespace, ledger):
            if thread is not None:
                await _read_turns(store, ledger, thread, ledger.strike_repeats)
    while ledger.orphans:
        ledger.book_orphans()
        await asyncio.sleep(0)
        while len(ledger.ready) >= _PAGE_SPENDINGS:
            yield ledger.page()
    for uid in ledger.threads:
        ledger.settle(uid)
        if len(ledger.ready) >= _PAGE_SPENDINGS:
            yield ledger.page()
    last = ledger.page()
    while ledger.ready:
        yield last
        last = ledger.page()
    last.damaged = damaged
    yield last


class _Ledger:
    """Books each turn's usage to a thread, and at last the usage that a thread has in no turn."""

    def __init__(self, namespace: str, request: v1.UsageRequest, limits: Limits) -> None:
        self.passes = Matcher(namespace, request.filter, limits).passes
        self._after = times.checked(request.spent_after, "spent_after")
        self._before = times.checked(request.spent_before, "spent_before")
        self._request = request
        self.with_unpriced = request.with_unpriced
        # For each segment, the last seq that was counted.
        self.counted: dict[bytes, int] = {}
        self.threads: dict[bytes, v1.Thread] = {}
        self._in_turns: defaultdict[bytes, v1.Usage] = defaultdict(v1.Usage)
        self.ready: deque[v1.Spending] = deque()
        # Turns of deleted threads wait here, with the fork that holds them, for a check of repeats.
        self.orphans: deque[tuple[v1.Thread, list[_Amount]]] = deque()
        self._unbooked: set[_Call] = set()

    def enter(self, thread: ThreadRow) -> None:
        if _spent(thread.info):
            self.threads[thread.uid] = _outline(thread.info)

    def book(self, holder: ThreadRow, writer: ThreadRow | None, amounts: list[_Amount]) -> None:
        if writer is not None:
            for amount in amounts:
                add(self._in_turns[writer.uid], amount.usage)
        elif named := [amount for amount in amounts if amount.turn_id]:
            self.orphans.append((_outline(holder.info), named))
            self._unbooked.update(amount.call for amount in named)
            amounts = [amount for amount in amounts if not amount.turn_id]
        self._report((writer or holder).info, amounts)

    def strike_repeats(
        self, _: ThreadRow, writer: ThreadRow | None, amounts: list[_Amount]
    ) -> None:
        if writer is not None:
            self._unbooked.difference_update(amount.call for amount in amounts)

    def book_orphans(self) -> None:
        """Book the next page of orphans, but for those that another thread has counted."""
        holder, amounts = self.orphans.popleft()
        self._report(holder, [amount for amount in amounts if amount.call in self._unbooked])
        self._unbooked.difference_update(amount.call for amount in amounts)

    def settle(self, uid: bytes) -> None:
        thread, rest = self.threads[uid], v1.Usage()
        in_turns = self._in_turns.pop(uid, v1.Usage())
        for name in TOKENS + COSTS:
            total = getattr(thread.usage, name)
            left = total - getattr(in_turns, name)
            if left > (total * _ROUNDING if name in COSTS else 0):
                setattr(rest, name, left)
        time = thread.last_turn_at if thread.turn_count else thread.created_at
        if rest.ListFields():
            tokens = unpriced.of_usage(rest) if self.with_unpriced else None
            self._report(thread, [_Amount(times.nanos(time), "", "", rest, tokens)])

    def page(self) -> v1.UsageResponse:
        page, room = v1.UsageResponse(), _PAGE_UNPRICED
        while self.ready and len(page.spendings) < _PAGE_SPENDINGS and room > 0:
            room -= len(self.ready[0].unpriced)
            page.spendings.append(self.ready.popleft())
        return page

    def _report(self, thread: v1.Thread, amounts: list[_Amount]) -> None:
        sums: defaultdict[tuple[int, str, str], v1.Spending] = defaultdict(v1.Spending)
        for time, model, provider, spent, tokens, _ in filter(self._in_period, amounts):
            quarter = time - time % _QUARTER_HOUR
            spending = sums[quarter, model or thread.model, provider or thread.provider]
            add(spending.usage, spent)
            if tokens is not None:
                spending.unpriced.append(tokens)
        for (time, model, provider), spending in sums.items():
            for name in WINDOWS:
                setattr(spending.usage, name, 0)
            spending.thread_id, spending.cwd = thread.id, thread.cwd
            spending.model, spending.provider = model, provider
            times.assign(spending.time, time)
            self.ready.append(spending)

    def _in_period(self, amount: _Amount) -> bool:
        too_early = self._request.HasField("spent_after") and amount.time < self._after
        too_late = self._request.HasField("spent_before") and amount.time >= self._before
        return not (too_early or too_late)


async def _spenders(
    store: Store, namespace: str, ledger: _Ledger
) -> AsyncIterator[ThreadRow | None]:
    """The chosen threads that may have usage, oldest first, and None for each damaged one."""
    place = b""
    while found := await paging.read(store.engine, _next_thread, namespace, place):
        place, thread = found
        if thread is None:
            yield None
            continue
        # A fork may hold turns with usage even though its own total is zero.
        may_count = thread.info.HasField("lineage") or _spent(thread.info)
        if may_count and await store.read(ledger.passes, thread):
            yield thread


async def _read_turns(
    store: Store,
    ledger: _Ledger,
    thread: ThreadRow,
    take: Callable[[ThreadRow, ThreadRow | None, list[_Amount]], None],
) -> None:
    """Pass on each page that is not yet counted, with its writer, or None if that was deleted."""
    with store.pins.segment(thread.tip):
        for span in await store.read(lambda txn: list(_uncounted(txn, thread, ledger.counted))):
            ledger.counted[span.segment] = span.last
            writer = await store.read(_writer, span.segment)
            if writer is not None and not await store.read(ledger.passes, writer):
                continue
            while span.first <= span.last:
                amounts, span = await paging.read(
                    store.engine, _amounts, span, ledger.with_unpriced
                )
                take(thread, writer, amounts)


def _outline(info: v1.Thread) -> v1.Thread:
    """A copy is kept for every thread, so it has only the fields that the ledger reads."""
    return v1.Thread(
        id=info.id,
        cwd=info.cwd,
        model=info.model,
        provider=info.provider,
        usage=info.usage,
        turn_count=info.turn_count,
        created_at=info.created_at,
        last_turn_at=info.last_turn_at,
    )


def _next_thread(
    txn: Reader, namespace: str, place: bytes
) -> tuple[bytes, ThreadRow | None] | None:
    """The oldest thread past a place in the order of creation. A damaged one has no row."""
    entry = first(txn.scan(keys.order(namespace, keys.BY_CREATED), keys.after(place)))
    return entry and (entry[0], threads.if_sound(txn, keys.trailing_id(entry[0])))


def _uncounted(txn: Reader, thread: ThreadRow, counted: dict[bytes, int]) -> Iterator[Span]:
    for span in history.spans_back(txn, thread.tip, 1, thread.info.turn_count):
        done = counted.get(span.segment, 0)
        if done < span.last:
            yield span._replace(first=max(span.first, done + 1))
        if done:
            return  # The thread that counted this segment also counted all earlier ones.


def _writer(txn: Reader, segment: bytes) -> ThreadRow | None:
    return threads.if_sound(txn, history.load_segment(txn, segment).writer)


def _amounts(txn: Reader, span: Span, with_unpriced: bool) -> tuple[list[_Amount], Span]:
    """What the span's first turns cost, and the rest of the span."""
    turns = [codec.decode_turn(*each, pace=txn.pace) for each in history.page(txn, *span)]
    amounts = [
        _Amount(
            times.nanos(turn.created_at),
            turn.model,
            turn.provider,
            turn.usage,
            unpriced.of_turn(turn) if with_unpriced else None,
            turn.id,
        )
        for turn in turns
        if _spent(turn)
    ]
    return amounts, span._replace(first=span.first + len(turns))


def _spent(spender: v1.Thread | v1.Turn) -> bool:
    return spender.HasField("usage") and any(getattr(spender.usage, n) for n in TOKENS + COSTS)
