"""Where a history can be cut, so that what is left still makes sense to a provider."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from threadd import v1
from threadd.formats.messages.request import content, tool_pairs
from threadd.formats.messages.request.model import Fix, Repairs, Step

# This many messages before a call stay with it, because a reply that is stored block by block has
# its thinking and its text there.
_LEAD_IN = 2


class Cuts(NamedTuple):
    # The seqs at which a request may start, in ascending order.
    starts: list[int]
    # The newest turn with a result whose call is not among the turns, or 0.
    newest_orphan: int


def cuts(turns: Sequence[v1.Turn]) -> Cuts:
    """Find where a request may start. `turns` must be in order of seq, and have no events."""
    repairs = Repairs()
    wholes = (content.foreign(turn) for turn in turns)
    messages = (message for whole in wholes if whole.pieces for message in tool_pairs.split(whole))
    steps = tool_pairs.pair(messages, repairs)
    bonds = sorted((bond for step in steps for bond in _unbreakable_ranges(step)), reverse=True)
    starts = []
    bound_until = 0
    for seq in sorted({message.seq for step in steps for message in step.messages}):
        while bonds and bonds[-1][0] < seq:
            bound_until = max(bound_until, bonds.pop()[1])
        if seq > bound_until:
            starts.append(seq)
    orphans = (repair.seq for repair in repairs.in_order() if repair.kind == Fix.ORPHAN_RESULT)
    return Cuts(starts, max(orphans, default=0))


def _unbreakable_ranges(step: Step) -> Iterator[tuple[int, int]]:
    """The first and last seq of each stretch that must stay together."""
    for message, following in pairwise(step.messages):
        if message.pieces[-1].kind == "reasoning":
            yield message.seq, following.seq
    calling = [at for at, message in enumerate(step.messages) if message.of_kind("tool_call")]
    if calling:
        last = step.results[-1] if step.results else step.messages[calling[-1]]
        yield step.messages[max(0, calling[0] - _LEAD_IN)].seq, last.seq
