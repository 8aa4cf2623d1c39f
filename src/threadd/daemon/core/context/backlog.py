"""The history as Context sees it: its system prompt, and the rest from the newest turn back."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import AsyncIterator, Iterator

from threadd import v1
from threadd.daemon.core import codec, paging
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns import history
from threadd.daemon.storage.rows_pb2 import ThreadRow, TurnRow

# How many turns are searched for the end of the system prompt, or the other half of an exchange.
REACH = 1000

_FIRST_PAGE_TURNS = 8
_PAGE_TURNS = 256


class Ranges:
    """A set of seqs, as sorted ranges that do not touch."""

    def __init__(self) -> None:
        self._firsts: list[int] = []
        self._lasts: list[int] = []

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self._firsts, self._lasts, strict=True)

    def add(self, first: int, last: int) -> None:
        if first > last:
            return
        joined = slice(bisect_left(self._lasts, first - 1), bisect_right(self._firsts, last + 1))
        self._firsts[joined] = [min([first, *self._firsts[joined]])]
        self._lasts[joined] = [max([last, *self._lasts[joined]])]

    def start_of(self, seq: int) -> int | None:
        """Where the range that holds `seq` starts, if one does."""
        at = bisect_left(self._lasts, seq)
        return self._firsts[at] if at < len(self._firsts) and self._firsts[at] <= seq else None

    def gaps(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        """What is left of `first` to `last` without these ranges."""
        for start, end in (*self, (last + 1, last + 1)):
            if first < min(start, last + 1):
                yield first, min(start - 1, last)
            first = max(first, end + 1)


class Backlog:
    """A thread's history as it was at one moment. The caller keeps its tip pinned."""

    def __init__(self, store: Store, thread: ThreadRow) -> None:
        self._store = store
        self._tip = thread.tip
        self._length = thread.info.turn_count
        # The first seq after the system prompt.
        self.start = 1
        # For each summary that was met, by its seq, the turns that it stands for.
        self.summaries: dict[int, tuple[int, int]] = {}

    async def system_prompt(self) -> list[v1.Turn]:
        """The system turns before any other message. Call this first, since it sets `start`."""
        prompt = []
        async for turn in self._messages(1, self._length):
            if turn.role != "system":
                break
            prompt.append(turn)
            self.start = turn.seq + 1
        return prompt

    async def newest_first(self) -> AsyncIterator[v1.Turn]:
        """The messages after the prompt. A tool result that replaces turns takes their place."""
        held: list[v1.Turn] = []
        async for turn in self._unreplaced():
            while held and held[-1].seq > turn.seq:
                yield held.pop()
            first, last = self.summaries.get(turn.seq, (1, 0))
            if first <= last and _has_result(turn):
                self.summaries[first] = self.summaries.pop(turn.seq)
                turn.seq = first
                insort(held, turn, key=lambda turn: turn.seq)
            else:
                yield turn
        while held:
            yield held.pop()

    async def _unreplaced(self) -> AsyncIterator[v1.Turn]:
        """The messages, newest first. Those that a summary replaces are not even read."""
        hidden = Ranges()
        last = self._length
        while last >= self.start:
            async for seq, row in self._rows(self.start, last, reverse=True):
                if (first := hidden.start_of(seq)) is not None:
                    last = first - 1
                    break
                if row.replaces_last and not await self._note_summary(seq, row, hidden):
                    continue
                if not row.is_event:
                    yield codec.decode_turn(seq, row)
            else:
                return

    async def _note_summary(self, seq: int, row: TurnRow, hidden: Ranges) -> bool:
        """Hide what the summary replaces. Return False if later summaries replace all of that."""
        first, last = max(row.replaces_first, self.start), row.replaces_last
        if first <= last:
            first, last = await self._whole_exchanges(first, last, seq)
        is_superseded = first <= last and (hidden.start_of(last) or last + 1) <= first
        self.summaries[seq] = (seq, seq) if is_superseded else (first, last)
        hidden.add(first, last)
        return not is_superseded

    async def _whole_exchanges(self, first: int, last: int, summary: int) -> tuple[int, int]:
        """Narrow the range so that it does not part a tool call from its result."""
        async for turn in self._messages(first, last):
            if not _has_result(turn):
                first = turn.seq
                break
        else:
            # Results alone are replaced on purpose, as when a long one is shortened.
            return first, last
        async for turn in self._messages(last + 1, self._length):
            if turn.seq != summary:
                if _has_result(turn):
                    last = await self._before_last_reply(first, last)
                break
        return first, last

    async def _before_last_reply(self, first: int, last: int) -> int:
        """The seq before the reply that ends the range, if that reply makes a call."""
        reply: list[v1.Turn] = []
        async for turn in self._messages(first, last, reverse=True):
            if turn.role == "assistant":
                reply.append(turn)
            elif reply or not _has_result(turn):
                break
        has_call = any(part.HasField("tool_call") for turn in reply for part in turn.parts)
        return reply[-1].seq - 1 if has_call else last

    async def _messages(
        self, first: int, last: int, *, reverse: bool = False
    ) -> AsyncIterator[v1.Turn]:
        """The messages among the first REACH turns of the range, or among its last in reverse."""
        if reverse:
            first = max(first, last - REACH + 1)
        async for seq, row in self._rows(first, min(last, first + REACH - 1), reverse=reverse):
            if not row.is_event:
                yield codec.decode_turn(seq, row)

    async def _rows(
        self, first: int, last: int, *, reverse: bool
    ) -> AsyncIterator[tuple[int, TurnRow]]:
        count = _FIRST_PAGE_TURNS
        while first <= last:
            ends = (last - count + 1, last) if reverse else (first, first + count - 1)
            low, high = max(first, ends[0]), min(last, ends[1])
            page = await paging.read(
                self._store.engine, history.page, self._tip, low, high, reverse=reverse
            )
            for entry in page:
                yield entry
            first, last = (first, last - len(page)) if reverse else (first + len(page), last)
            count = min(2 * count, _PAGE_TURNS)


def _has_result(turn: v1.Turn) -> bool:
    is_answer = any(part.HasField("tool_result") for part in turn.parts)
    return turn.role == "tool" or (turn.role == "user" and is_answer)
