"""Chooses the turns to send, reading back from the end of a history until the budget is spent."""

import math
from bisect import bisect_right
from collections.abc import AsyncIterator, Iterable
from itertools import takewhile
from typing import NamedTuple

from threadd import v1
from threadd.daemon import tasks
from threadd.daemon.core.context import offload, stepping, writing
from threadd.daemon.core.context.backlog import REACH, Backlog, exchanges_in
from threadd.daemon.core.context.entries import Entry, Loader
from threadd.daemon.core.context.ranges import Ranges
from threadd.daemon.core.context.stepping import Budget, Kept, Recent
from threadd.daemon.core.context.survey import WINDOW_KEY
from threadd.formats.messages import speakers
from threadd.formats.messages.request import exchanges

# Beyond the newest, summaries are kept like the prompt while they take this share of the budget.
_SUMMARIES = 0.5


class Choice(NamedTuple):
    # The messages, in the order in which they are sent.
    entries: list[Entry]
    # A reply that says what was chosen.
    reply: v1.ContextResponse
    # The seq of the last summary that is kept like the prompt, or 0.
    summary: int
    # Replies before this seq were written under a request that began differently.
    changed_at: int
    # The results whose call the budget cut, by seq and call id.
    late: frozenset[tuple[int, str]]


class Window:
    def __init__(
        self, backlog: Backlog, loader: Loader, request: v1.ContextRequest, max_bytes: int
    ) -> None:
        self._backlog, self._loader, self._max_bytes = backlog, loader, max_bytes
        self._is_stable = request.stable
        self._budget = Budget(request.max_tokens or math.inf, request.max_turns or math.inf)
        self._prompt: list[Entry] = []
        # The summaries that are kept like the prompt.
        self._pinned: list[Entry] = []
        self._recent = Recent()
        self._unread: AsyncIterator[Entry]
        self._late = frozenset[tuple[int, str]]()

    async def choose(self) -> Choice:
        self._prompt = await self._backlog.system_prompt()
        for entry in self._prompt:
            await self._loader.weigh(entry)
        if self._is_stable:
            await self._pin_summaries()
        self._unread = self._backlog.newest_first({entry.turn.seq for entry in self._pinned})
        inner = filter(None, [self._backlog.inner_prompt])
        room = self._budget._replace(
            tokens=self._budget.tokens - _tokens([*self._prompt, *inner, *self._pinned])
        )
        entries = self._recent.entries
        count, thinks_from = await self._read_budget(room), 0
        if self._is_stable and not self._recent.fit(0, len(entries), room, len(entries)):
            count, thinking = await self._step(room)
            thinks_from = entries[thinking].turn.seq + 1 if thinking < len(entries) else 0
        start = await self._start(count) if count < len(entries) else self._backlog.start
        return await offload.run(
            lambda: self._arrange(start, thinks_from), in_thread=self._is_large()
        )

    async def release(self) -> None:
        await tasks.empty(self._recent.entries)

    def _is_large(self) -> bool:
        return len(self._recent.entries) > offload.INLINE_PARTS

    async def _pin_summaries(self) -> None:
        room = _SUMMARIES * self._budget.tokens
        async for entry in self._backlog.summaries_in_force():
            await self._loader.weigh(entry)
            if (room := room - entry.weight.tokens) < 0 and self._pinned:
                break
            self._pinned.append(entry)

    async def _read_budget(self, room: Budget) -> int:
        """Read until a turn does not fit even without thinking, and return how many did."""
        entries = self._recent.entries
        size = 0
        while await self._has_read(len(entries) + 1):
            if not self._recent.fit(0, len(entries), room):
                return len(entries) - 1
            writing.check_size(size := size + entries[-1].weight.bytes, self._max_bytes)
        return len(entries)

    async def _has_read(self, count: int) -> bool:
        """Read on to this many messages, and return whether the history has them."""
        while len(self._recent.entries) < count:
            if (entry := await anext(self._unread, None)) is None:
                return False
            await self._loader.weigh(entry)
            # Thinking of an unknown window is sent only with the whole thread, if room is left.
            is_known = entry.weight.thinking > 0 and WINDOW_KEY in entry.turn.metadata
            self._recent.add(entry, may_think=is_known and entry.turn.seq >= self._rewritten_at())
        return True

    def _rewritten_at(self) -> int:
        """The seq since which no summary or redaction, of those read, has changed the history."""
        redacted_up_to = self._backlog.redacted_up_to
        return max(self._backlog.newest_summary, redacted_up_to and redacted_up_to + 1)

    async def _step(self, room: Budget) -> Kept:
        anchor = await self._anchor(room)
        return await offload.run(
            lambda: stepping.kept(self._recent, anchor, self._budget, room),
            in_thread=self._is_large(),
        )

    async def _anchor(self, room: Budget) -> int | None:
        """Read back to a budget beyond the latest anchor or, if there is none, to the start."""
        at = beyond = 0
        while await self._has_read(max(beyond, at + 1) + 1):
            if beyond < at or self._recent.fit(at, beyond + 1, room):
                beyond += 1
            elif stepping.is_anchor(self._recent, at, beyond):
                return at
            else:
                at += 1
        return None

    async def _start(self, count: int) -> int:
        """The first seq to send: of the oldest exchange within `count`, or else of the newest."""
        entries = self._recent.entries
        if count and not self._is_large() and all(map(_is_prose, entries[: count + 1])):
            return entries[count - 1].turn.seq
        too_old = entries[count].turn.seq
        known, stride, has_more = count + 1, 4, True
        while True:
            start, is_settled = await self._cut_after(too_old, known)
            if is_settled or not has_more:
                # If the history can be cut nowhere, all that was read is one exchange.
                return start or self._backlog.start
            if known >= count + REACH:
                return start or min(too_old + 1, entries[0].turn.seq)
            known = min(known + stride, count + REACH)
            has_more = await self._has_read(known)
            stride *= 4

    async def _cut_after(self, too_old: int, known: int) -> tuple[int, bool]:
        """The best start among the newest turns, or 0, and whether older ones cannot change it."""
        turns = [entry.turn for entry in self._recent.entries[:known]][::-1]
        starts, orphan, _, self._late = await exchanges_in(turns)
        newest = next((turn.seq for turn in reversed(turns) if not _is_moved(turn)), 0)
        # The oldest turn that was read may belong with the one before it.
        first = bisect_right(starts, turns[0].seq)
        starts = starts[first : bisect_right(starts, newest)]
        start = starts[min(bisect_right(starts, too_old), len(starts) - 1)] if starts else 0
        lead = takewhile(lambda turn: turn.seq <= start, turns)
        return start, orphan < start and not all(map(exchanges.may_need_reasoning, lead))

    def _arrange(self, start: int, thinks_from: int) -> Choice:
        kept = [entry for entry in self._recent.entries if entry.turn.seq >= start]
        pinned = [entry.turn.seq for entry in self._pinned]
        summaries = {
            seq: ends
            for seq, ends in self._backlog.summaries.items()
            if seq >= start or seq in pinned
        }
        replaced, accounted = Ranges(), Ranges()
        for ends in summaries.values():
            replaced.add(*ends)
        for ends in (*replaced, *zip(pinned, pinned, strict=True)):
            accounted.add(*ends)
        omitted = list(accounted.gaps(self._backlog.start, start - 1))

        def place(entry: Entry) -> tuple[int, int]:
            """A summary goes where the first of its turns was."""
            return summaries.get(entry.turn.seq, (entry.turn.seq,))[0], -entry.turn.seq

        entries = sorted(kept + self._pinned, key=place)
        # A prompt inside the first message outlasts it, unless a later first message has its own.
        if (inner := self._backlog.inner_prompt) and not (entries and _has_prompt(entries[0])):
            entries.insert(0, inner)
        entries = self._prompt + entries
        writing.check_size(sum(entry.weight.bytes for entry in entries), self._max_bytes)
        reply = v1.ContextResponse(
            estimated_tokens=_tokens(entries),
            omitted=_ranges(omitted),
            replaced=_ranges(replaced),
            over_budget=len(kept) > self._budget.turns,
        )
        summary = max(self._pinned, key=place).turn.seq if pinned else 0
        changed_at = self._first_thinking(entries, thinks_from, is_cut=bool(omitted))
        return Choice(entries, reply, summary, changed_at, self._late)

    def _first_thinking(self, entries: list[Entry], least: int, *, is_cut: bool) -> int:
        """The seq from which thinking fits. The writer checks it against its recorded window."""
        first = self._rewritten_at()
        thinking = [entry for entry in entries if entry.weight.thinking]
        room = self._budget.tokens - _tokens(entries) + sum(e.weight.thinking for e in thinking)
        thinking = [entry for entry in thinking if entry.turn.seq >= first]
        is_whole = not is_cut and sum(entry.weight.thinking for entry in thinking) <= room
        for entry in reversed(thinking):
            room -= entry.weight.thinking
            if room < 0 or not (is_whole or WINDOW_KEY in entry.turn.metadata):
                first = max(first, entry.turn.seq + 1)
        return max(first, least)


def _tokens(entries: Iterable[Entry]) -> int:
    return sum(entry.weight.tokens for entry in entries)


def _has_prompt(entry: Entry) -> bool:
    return any(map(speakers.is_system_prompt, entry.turn.parts))


def _is_prose(entry: Entry) -> bool:
    """Whether it is a message of text alone, which nothing ties to another."""
    turn = entry.turn
    return (
        {part.WhichOneof("kind") for part in turn.parts} == {"text"}
        and turn.role != "tool"
        and not (turn.HasField("replaces") or exchanges.may_need_reasoning(turn))
    )


def _is_moved(turn: v1.Turn) -> bool:
    """Whether the turn is a summary that is sent before turns that are older than it."""
    return turn.HasField("replaces") and turn.replaces.last + 1 < turn.seq


def _ranges(pairs: Iterable[tuple[int, int]]) -> list[v1.Range]:
    return [v1.Range(first=first, last=last) for first, last in pairs]
