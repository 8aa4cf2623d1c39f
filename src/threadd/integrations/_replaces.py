"""Keeps a framework's message list in a history that only grows, by means of `replaces`.

`visible` reads the list from the turns by the rules of Context, and `rewrite` finds the turns to
append so that it becomes another list. Both take a whole history, with its parts.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import chain, takewhile
from typing import NamedTuple, TypeAlias

from threadd import v1

# Whether the adapter wrote the turn.
IsOwn: TypeAlias = Callable[[v1.Turn], bool]
# A message of the list: what identifies its content, and the turn that would store it.
Message: TypeAlias = tuple[Hashable, v1.Turn]


class Entry(NamedTuple):
    """A visible turn, and the seqs that it stands for: its own, or those that it replaces."""

    first: int
    last: int
    turn: v1.Turn


def visible(turns: Sequence[v1.Turn], is_own: IsOwn) -> list[Entry]:
    """The turns that nothing replaces, in the order in which a model gets them."""
    hidden, entries = bytearray(len(turns) + 1), []
    for turn in reversed(turns):
        if hidden[turn.seq]:
            continue
        first = last = turn.seq
        if turn.HasField("replaces"):
            first, last = _range_of(turn) if is_own(turn) else _range_in_context(turns, turn)
            is_superseded = first <= last and all(hidden[first : last + 1])
            hidden[first : last + 1] = b"\1" * (last + 1 - first)
            if is_superseded or _only_hides(turn):
                continue
        entries.append(Entry(first, last, turn))
    entries.sort(key=lambda entry: (entry.first, -entry.turn.seq))
    return list(_results_first(entries, is_own))


def rewrite(
    turns: Sequence[v1.Turn],
    held: Mapping[int, Hashable],
    wanted: Sequence[Message],
    is_own: IsOwn,
) -> list[v1.Turn]:
    """The turns to append, so that the list becomes `wanted`.

    `held` identifies the content of the list's turns, by seq. Other turns stay visible. Events
    hide the turns that nothing takes the place of.

    Ranges cannot express every edit, so each plan is tried out. Those after the first keep less of
    the list, and append the rest again.
    """
    entries = visible(turns, is_own)
    old = [entry for entry in entries if entry.turn.seq in held]
    spared = {e.turn.seq for e in entries if e.turn.seq not in held and e.turn.role != "event"}
    keys = [key for key, _ in wanted]
    for blocks in _edits(old, [held[entry.turn.seq] for entry in old], keys):
        plan = _Plan(turns)
        for start, end, new_start, new_end in blocks:
            others = spared | {entry.turn.seq for entry in old[:start] + old[end:]}
            gone = old[start:end]
            if start < end < len(old) and new_start == new_end:
                # Take in what is hidden just before, so that Context can jump over it all at once.
                first = 1 + max((entry.last for entry in old[:start]), default=0)
                gone[0] = gone[0]._replace(first=min(first, gone[0].first))
            plan.replace(gone, wanted[new_start:new_end], others, end == len(old))
        if plan.gives(keys, held, is_own):
            break
    else:
        plan = _Plan(turns)
        plan.hide(_ranges(1, len(turns), lambda seq, _: seq in spared))
        for message in wanted:
            plan.add(message)
    for turn in plan.added:
        turn.ClearField("seq")
    return plan.added


def has_result(turn: v1.Turn) -> bool:
    """Whether it answers an earlier turn's call. A reply may hold the results of its own."""
    holds_result = any(part.HasField("tool_result") for part in turn.parts)
    return turn.role == "tool" or (holds_result and turn.role != "assistant")


class _Plan:
    def __init__(self, turns: Sequence[v1.Turn]) -> None:
        self.added: list[v1.Turn] = []
        self._turns = turns
        self._keys: dict[int, Hashable] = {}

    def add(self, message: Message, replaces: tuple[int, int] | None = None) -> None:
        key, template = message
        turn = v1.Turn(seq=len(self._turns) + len(self.added) + 1)
        turn.MergeFrom(template)
        if replaces:
            turn.replaces.first, turn.replaces.last = replaces
        if key is not None:
            self._keys[turn.seq] = key
        self.added.append(turn)

    def hide(self, ranges: Iterable[tuple[int, int]]) -> None:
        for ends in ranges:
            self.add((None, v1.Turn(role="event")), ends)

    def replace(
        self, old: Sequence[Entry], new: Sequence[Message], others: Collection[int], at_end: bool
    ) -> None:
        """Put `new` where `old` is. At the end of the list, that is where it falls anyway."""
        placed = [] if at_end else new[: len(old)]
        for index, message in enumerate(placed):
            share = old[index:] if index == len(placed) - 1 else old[index : index + 1]
            ranges = self._ranges_over(share, others)
            self.add(message, next(ranges, None))
            self.hide(ranges)
        if old and not placed:
            self.hide(self._ranges_over(old, others))
        for message in new[len(placed) :]:
            self.add(message)

    def gives(self, keys: list[Hashable], held: Mapping[int, Hashable], is_own: IsOwn) -> bool:
        """Whether the list would have these keys, for the adapter and in Context alike."""
        turns, known = [*self._turns, *self.added], {**held, **self._keys}
        for turn in self.added:
            ends = _range_of(turn)
            if turn.HasField("replaces") and _whole_exchanges(turns, turn, *ends) != ends:
                return False
        entries = visible(turns, lambda turn: turn.seq > len(self._turns) or is_own(turn))
        return keys == [known[entry.turn.seq] for entry in entries if entry.turn.seq in known]

    def _ranges_over(
        self, entries: Sequence[Entry], others: Collection[int]
    ) -> Iterator[tuple[int, int]]:
        def must_stay(seq: int, first: int) -> bool:
            # To hide a turn that hides earlier ones would bring those back.
            return seq in others or 0 < self._turns[seq - 1].replaces.first < first

        return _ranges(min(e.first for e in entries), max(e.last for e in entries), must_stay)


def _edits(
    old: Sequence[Entry], before: list[Hashable], after: list[Hashable]
) -> Iterator[list[tuple[int, int, int, int]]]:
    """Ways to edit the list, each as the slices of `before` and `after` that differ."""
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    yield [step[1:] for step in steps if step[0] != "equal"]
    same = sum(1 for _ in takewhile(bool, (a == b for a, b in zip(before, after, strict=False))))
    while 0 < same < len(old) and has_result(old[same].turn):
        same -= 1
    yield [(same, len(before), same, len(after))]


def _ranges(first: int, last: int, is_gap: Callable[[int, int], bool]) -> Iterator[tuple[int, int]]:
    """Split a range at its gaps. `is_gap` gets a seq, and the start of the range so far."""
    for seq in range(first, last + 2):
        if seq > last or is_gap(seq, first):
            if first < seq:
                yield first, seq - 1
            first = seq + 1


def _range_of(turn: v1.Turn) -> tuple[int, int]:
    return turn.replaces.first, turn.replaces.last


def _range_in_context(turns: Sequence[v1.Turn], summary: v1.Turn) -> tuple[int, int]:
    """What Context lets a summary replace: never the system prompt, nor half of an exchange."""
    prompt = takewhile(lambda turn: turn.role == "system", _messages(turns))
    start = max((turn.seq for turn in prompt), default=0) + 1
    return _whole_exchanges(
        turns, summary, max(summary.replaces.first, start), summary.replaces.last
    )


def _whole_exchanges(
    turns: Sequence[v1.Turn], summary: v1.Turn, first: int, last: int
) -> tuple[int, int]:
    inside = list(_messages(turns[first - 1 : last]))
    if (opening := next((turn for turn in inside if not has_result(turn)), None)) is None:
        return first, last
    following = next((turn for turn in _messages(turns[last:]) if turn is not summary), None)
    if following and has_result(following):
        while has_result(inside[-1]):
            inside.pop()
        reply = list(takewhile(lambda turn: turn.role == "assistant", reversed(inside)))
        if any(map(_has_call, reply)):
            last = reply[-1].seq - 1
    return opening.seq, last


def _results_first(entries: Iterable[Entry], is_own: IsOwn) -> Iterator[Entry]:
    """Move what another program wrote between a call and its result to after the result."""
    waiting: list[Entry] = []
    for entry in entries:
        if has_result(entry.turn):
            yield entry
        elif is_own(entry.turn) or _has_call(entry.turn):
            yield from chain(waiting, [entry])
            waiting = []
        else:
            waiting.append(entry)
    yield from waiting


def _messages(turns: Iterable[v1.Turn]) -> Iterator[v1.Turn]:
    return (turn for turn in turns if turn.role != "event")


def _has_call(turn: v1.Turn) -> bool:
    return any(part.HasField("tool_call") for part in turn.parts)


def _only_hides(turn: v1.Turn) -> bool:
    return turn.role == "event" and not turn.parts and not turn.native.data
