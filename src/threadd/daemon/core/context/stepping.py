"""The start of a stable window, which moves in steps, as a function of the history alone.

The history is replayed turn by turn. The window grows until it passes the budget, and then shrinks
to just over 60% of it. A move of its start voids all thinking, so only the thinking since the last
move is counted. While the turns alone are too few to move it, the oldest thinking goes instead.

Replaying from the thread's first turn would cost the whole thread. The replay starts at the latest
*anchor* instead, where the window always moves: a turn whose seq is so round a number, in binary,
that half the way back to the last as round holds more than a budget. That is true or false of a
turn for good, so every call finds the same anchor. Anchors are two to four budgets apart.
"""

import math
from typing import NamedTuple

from threadd.daemon.core.context.entries import Entry
from threadd.formats.messages.request import exchanges

_STEP = 0.4
# If the system prompt takes most of the budget, a step is at most this share of the rest.
_STEP_OF_ROOM = 2 / 3


class Budget(NamedTuple):
    tokens: float
    turns: float


class Kept(NamedTuple):
    """How many of the newest entries are sent, and how many of those with their thinking."""

    turns: int
    thinking: int


class Recent:
    """The newest messages, newest first, with running totals of their tokens."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._plain = [0]
        self._thinking = [0]

    def add(self, entry: Entry, *, may_think: bool) -> None:
        tokens, _, thinking = entry.weight
        self.entries.append(entry)
        self._plain.append(self._plain[-1] + tokens - thinking)
        self._thinking.append(self._thinking[-1] + may_think * thinking)

    def fit(self, start: int, stop: int, budget: Budget, thinking: int = 0) -> bool:
        """Whether `entries[start:stop]` are within the budget, with the thinking up to an index."""
        tokens = self._plain[stop] - self._plain[start]
        if thinking > start:
            tokens += self._thinking[thinking] - self._thinking[start]
        return tokens <= budget.tokens and stop - start <= budget.turns


def is_anchor(recent: Recent, at: int, beyond: int) -> bool:
    """Whether `entries[at]` is an anchor. `entries[beyond]` is the first past a budget from it."""
    entries = recent.entries
    seq, before = entries[at].turn.seq, entries[at + 1].turn.seq
    # Events leave gaps, so a turn counts as the roundest number since the turn before it.
    return entries[beyond].turn.seq > seq - (1 << (seq ^ before).bit_length()) // 4


def kept(recent: Recent, anchor: int | None, budget: Budget, room: Budget) -> Kept:
    """Replay from the anchor or, without one, from the oldest entry."""
    least = _least(budget, room)
    window = Kept(len(recent.entries), len(recent.entries))
    for at in range(window.turns - 1 if anchor is None else anchor, -1, -1):
        if at == anchor or not recent.fit(at, window.turns, room, window.thinking):
            window = _shrunk(recent, at, window, least, room)
    return window


def _least(budget: Budget, room: Budget) -> Budget:
    is_limited = budget.tokens < math.inf
    step = min(_STEP * budget.tokens, _STEP_OF_ROOM * room.tokens) if is_limited else 0
    return Budget(room.tokens - step, (1 - _STEP) * budget.turns)


def _shrunk(recent: Recent, at: int, window: Kept, least: Budget, room: Budget) -> Kept:
    """The smallest window that ends with `entries[at]`, and holds more than `least` if it can."""
    entries, stop = recent.entries, at + 1
    while stop < window.turns and recent.fit(at, stop + 1, room):
        is_enough = not recent.fit(at, stop, least)
        if is_enough and exchanges.starts_exchange(entries[stop].turn, entries[stop - 1].turn):
            break
        stop += 1
    if stop < window.turns:
        return Kept(stop, at)
    thinking = at
    while (
        thinking < window.thinking
        and recent.fit(at, stop, least, thinking)
        and recent.fit(at, stop, room, thinking + 1)
    ):
        thinking += 1
    return Kept(stop, thinking)
