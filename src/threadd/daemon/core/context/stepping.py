"""The start of a stable window, which moves in steps, as a function of the history alone.

The history is laid out in steps of up to 40% of the budget, and the window starts at the first step
from which the rest fits. So it stays put while it grows, and is never under 60% of the budget.

Laying out the steps from the thread's first turn would cost the whole thread. They are laid out
from the latest *anchor* before the window instead: a turn whose seq is so round a number, in
binary, that half the way to the next as round holds more than a budget. That is true or false of a
turn for good, so every call finds the same anchor. Anchors are two to four budgets apart.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from threadd.daemon.core.context.entries import Entry
from threadd.formats.messages.request import exchanges

_STEP = 0.4
# If the system prompt takes most of the budget, a step is at most this share of the rest.
_STEP_OF_ROOM = 2 / 3


class Budget(NamedTuple):
    tokens: float
    turns: float


class Recent:
    """The newest messages, newest first, with the running total of their tokens."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._totals = [0]

    def add(self, entry: Entry, tokens: int) -> None:
        self.entries.append(entry)
        self._totals.append(self._totals[-1] + tokens)

    def fit(self, start: int, stop: int, budget: Budget) -> bool:
        """Whether `entries[start:stop]` are within the budget."""
        tokens = self._totals[stop] - self._totals[start]
        return tokens <= budget.tokens and stop - start <= budget.turns


def is_anchor(recent: Recent, at: int, room: Budget) -> bool:
    """Whether `recent.entries[at]` is an anchor. The entry before it must have been read."""
    entries: Sequence[Entry] = recent.entries
    seq, before = entries[at].turn.seq, entries[at + 1].turn.seq
    # Events leave gaps, so a turn counts as the roundest number since the turn before it.
    halfway = seq + (1 << (seq ^ before).bit_length()) // 4
    start = bisect_right(entries, -halfway, hi=at + 1, key=lambda entry: -entry.turn.seq)
    return start <= at and not recent.fit(start, at + 1, room)


def kept(recent: Recent, anchor: int, fitting: int, budget: Budget, room: Budget) -> int:
    """How many of the newest entries to send, if `fitting` of them fit in `room`."""
    step = Budget(min(_STEP * budget.tokens, _STEP_OF_ROOM * room.tokens), _STEP * budget.turns)
    entries = recent.entries
    count = anchor + 1
    while count > fitting:
        least = count - 1
        while least > 1 and recent.fit(least - 1, count, step):
            least -= 1
        clean = (
            size
            for size in range(max(least, 1), count)
            if exchanges.starts_exchange(entries[size].turn, entries[size - 1].turn)
        )
        count = next(clean, least)
    return count
