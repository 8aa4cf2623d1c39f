"""The history as Context sees it: its system prompt, and the rest from the newest turn back."""

from bisect import insort
from collections.abc import AsyncIterator, Collection, Sequence

from threadd import v1
from threadd.daemon import tasks
from threadd.daemon.core import paging
from threadd.daemon.core.context.entries import Entry, Loader, prompt_within
from threadd.daemon.core.context.offload import INLINE_PARTS, run
from threadd.daemon.core.context.ranges import Ranges
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns import history
from threadd.daemon.storage.rows_pb2 import ThreadRow, TurnRow
from threadd.formats.messages.request import exchanges

# How many turns are searched for the end of the system prompt, or the other half of an exchange.
REACH = 1000

# A search forwards mostly ends at once, and a window holds more than a few turns.
_FIRST_PAGE_TURNS, _FIRST_WINDOW_TURNS = 4, 24
_PAGE_TURNS = 256


class Backlog:
    """A thread's history as it was at one moment. The caller keeps its tip pinned."""

    def __init__(self, store: Store, thread: ThreadRow, loader: Loader) -> None:
        self._store, self._thread, self._loader = store, thread, loader
        self._length = thread.info.turn_count
        self.redacted_up_to = thread.info.redacted_up_to
        # The first seq after the system prompt.
        self.start = 1
        # The system prompt inside the first message after that, where a framework may put it.
        self.inner_prompt: Entry | None = None
        # For each summary that was met, by the seq at which it is sent, the turns it stands for.
        self.summaries: dict[int, tuple[int, int]] = {}
        # The seq of the newest of them.
        self.newest_summary = 0
        self._narrowed: dict[int, tuple[int, int]] = {}

    async def system_prompt(self) -> list[Entry]:
        """The system turns before any other message. Call this first, since it sets `start`."""
        prompt = []
        async for entry in self._messages(1, self._length):
            if entry.turn.role != "system":
                self.inner_prompt = prompt_within(entry)
                break
            prompt.append(entry)
            self.start = entry.turn.seq + 1
        return prompt

    async def summaries_in_force(self) -> AsyncIterator[Entry]:
        """The summaries that no later one replaces, newest first. An index finds them."""
        hidden = Ranges()
        last = self._length
        for _ in range(REACH):
            last = (hidden.start_of(last) or last + 1) - 1
            engine, thread = self._store.engine, self._thread
            if not (
                seq := await paging.read(engine, history.newest_summary, thread, self.start, last)
            ):
                return
            last = seq - 1
            if hidden.start_of(seq) is None:
                async for _, row in self._rows(seq, seq, reverse=True):
                    if await self._note_summary(seq, row, hidden) and not row.is_event:
                        entry = await self._loader.load(seq, row)
                        if exchanges.is_summary(entry.turn):
                            yield entry

    async def newest_first(self, without: Collection[int]) -> AsyncIterator[Entry]:
        """The messages after the prompt. A tool result that replaces turns takes their place."""
        held: list[Entry] = []
        async for entry in self._unreplaced():
            turn = entry.turn
            while held and held[-1].turn.seq > turn.seq:
                yield held.pop()
            first, last = self.summaries.get(turn.seq, (1, 0))
            if first <= last and exchanges.has_result(turn):
                self.summaries[first] = self.summaries.pop(turn.seq)
                turn.seq = first
                insort(held, entry, key=lambda entry: entry.turn.seq)
            elif turn.seq not in without:
                yield entry
        while held:
            yield held.pop()

    async def _unreplaced(self) -> AsyncIterator[Entry]:
        """The messages, newest first. Those that a summary replaces are not even read."""
        hidden = Ranges()
        last = self._length
        while last >= self.start:
            async for seq, row in self._rows(
                self.start, last, reverse=True, count=_FIRST_WINDOW_TURNS
            ):
                if (first := hidden.start_of(seq)) is not None:
                    last = first - 1
                    break
                if row.replaces_last and not await self._note_summary(seq, row, hidden):
                    continue
                if not row.is_event:
                    yield await self._loader.load(seq, row)
            else:
                return

    async def _note_summary(self, seq: int, row: TurnRow, hidden: Ranges) -> bool:
        """Hide what the summary replaces. Return False if later summaries replace all of that."""
        if seq not in self._narrowed:
            first, last = max(row.replaces_first, self.start), row.replaces_last
            is_empty = first > last
            self._narrowed[seq] = (
                (first, last) if is_empty else await self._whole_exchanges(first, last, seq)
            )
        first, last = self._narrowed[seq]
        is_superseded = first <= last and (hidden.start_of(last) or last + 1) <= first
        self.summaries[seq] = (seq, seq) if is_superseded else (first, last)
        self.newest_summary = max(self.newest_summary, seq)
        hidden.add(first, last)
        return not is_superseded

    async def _whole_exchanges(self, first: int, last: int, summary: int) -> tuple[int, int]:
        """Narrow the range so that it parts no exchange. Reasoning goes with what it led to."""
        asked, has_skipped = first, False
        async for entry in self._messages(first, last):
            if not exchanges.has_result(entry.turn):
                first = entry.turn.seq
                break
            has_skipped = True
        else:
            # Results alone are replaced on purpose, as when a long one is shortened.
            return first, last
        if entry.turn.role == "assistant":
            async for turn in self._neighbours(self.start, first - 1, summary, reverse=True):
                if not exchanges.is_reasoning(turn):
                    break
                first = turn.seq
        if bond := await self._bond_across(first, summary):
            first = bond[1] + 1
        elif not has_skipped:
            first = min(first, asked)  # A leading event may itself replace turns.
        if bond := await self._bond_across(last + 1, summary):
            last = bond[0] - 1
        return first, last

    async def _bond_across(self, seq: int, summary: int) -> tuple[int, int] | None:
        """The stretch that a cut just before `seq` would part, if there is one."""
        earlier = self._neighbours(self.start, seq - 1, summary, reverse=True)
        later = self._neighbours(seq, self._length, summary)
        before, after = await anext(earlier, None), await anext(later, None)
        if before is None or after is None or exchanges.starts_exchange(before, after):
            return None
        is_open_call = any(part.HasField("tool_call") for part in before.parts)
        if is_open_call and before.seq < summary < after.seq and after.role == "assistant":
            return None  # The call was taken back before its result came, as when it is edited.
        turns = [before]
        async for turn in earlier:
            if exchanges.starts_exchange(turn, turns[-1]):
                break
            turns.append(turn)
        turns = [*reversed(turns), after]
        async for turn in later:
            if exchanges.starts_exchange(turns[-1], turn):
                break
            turns.append(turn)
        bonds = (await exchanges_in(turns, lead_in=0)).bonds
        return next((bond for bond in bonds if bond[0] < seq <= bond[1]), None)

    async def _neighbours(
        self, first: int, last: int, summary: int, *, reverse: bool = False
    ) -> AsyncIterator[v1.Turn]:
        """As `_messages`, without the summaries, which are sent elsewhere."""
        async for entry in self._messages(first, last, reverse=reverse):
            if entry.turn.seq != summary and not exchanges.is_summary(entry.turn):
                yield entry.turn

    async def _messages(
        self, first: int, last: int, *, reverse: bool = False
    ) -> AsyncIterator[Entry]:
        """The messages among the first REACH turns of the range, or among its last in reverse."""
        if reverse:
            first = max(first, last - REACH + 1)
        async for seq, row in self._rows(first, min(last, first + REACH - 1), reverse=reverse):
            if not row.is_event:
                yield await self._loader.load(seq, row)

    async def _rows(
        self, first: int, last: int, *, reverse: bool, count: int = _FIRST_PAGE_TURNS
    ) -> AsyncIterator[tuple[int, TurnRow]]:
        while first <= last:
            ends = (last - count + 1, last) if reverse else (first, first + count - 1)
            low, high = max(first, ends[0]), min(last, ends[1])
            page = await paging.read(
                self._store.engine, history.page, self._thread.tip, low, high, reverse=reverse
            )
            if count == _PAGE_TURNS or len(page) <= high - low:
                await tasks.pause()
            for entry in page:
                yield entry
            first, last = (first, last - len(page)) if reverse else (first + len(page), last)
            count = min(2 * count, _PAGE_TURNS)


async def exchanges_in(turns: Sequence[v1.Turn], **options: int) -> exchanges.Cuts:
    is_large = len(turns) > INLINE_PARTS or sum(len(turn.parts) for turn in turns) > INLINE_PARTS
    return await run(lambda: exchanges.cuts(turns, **options), in_thread=is_large)
