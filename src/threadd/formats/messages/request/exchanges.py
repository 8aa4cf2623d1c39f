"""Where a history can be cut, so that what is left still makes sense to a provider."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from threadd import v1
from threadd.formats.messages import openai_responses
from threadd.formats.messages.request import content, links, thinking, tool_pairs
from threadd.formats.messages.request.model import Fix, Repairs, Step, pieces_of

# This many messages before a call stay with it, because a reply that is stored block by block has
# its thinking and its text there.
_LEAD_IN = 2


class Cuts(NamedTuple):
    # The seqs at which a request may start, in ascending order.
    starts: list[int]
    # The newest turn with an answer whose call is not among the turns, or 0.
    newest_orphan: int
    # The first and last seq of each stretch that must stay together. They are sorted and disjoint.
    bonds: list[tuple[int, int]]
    # The seq and call id of each result that came late. No bond holds it to its call.
    late: frozenset[tuple[int, str]]


def cuts(turns: Sequence[v1.Turn], lead_in: int = _LEAD_IN) -> Cuts:
    """Find where a request may start. `turns` must be in order of seq, and have no events."""
    repairs = Repairs()
    # A summary is sent in another place, so it does not come between its neighbours here.
    summaries = {turn.seq for turn in turns if is_summary(turn)}
    wholes = (content.foreign(turn) for turn in turns if turn.seq not in summaries)
    messages = (message for whole in wholes if whole.pieces for message in tool_pairs.split(whole))
    steps = tool_pairs.pair(messages, repairs)
    traced = links.trace(steps)
    items = {turn.seq for turn in turns if may_need_reasoning(turn)}
    bonds = _merged([*traced.bonds, *(b for s in steps for b in _bonds(s, lead_in, items))])
    starts = []
    ahead = bonds[::-1]
    for seq in sorted(summaries.union(message.seq for step in steps for message in step.messages)):
        while ahead and ahead[-1][1] < seq:
            ahead.pop()
        if not ahead or seq <= ahead[-1][0]:
            starts.append(seq)
    orphans = [repair.seq for repair in repairs.in_order() if repair.kind == Fix.ORPHAN_RESULT]
    pieces = (piece for step in steps for piece in pieces_of((*step.messages, *step.results)))
    late = frozenset((p.seq, p.part.tool_result.call_id) for p in pieces if p.is_late)
    return Cuts(starts, max([traced.newest_stray, *orphans]), bonds, late)


def is_summary(turn: v1.Turn) -> bool:
    """Whether it replaces other turns, and is no half of an exchange."""
    if not turn.HasField("replaces") or has_result(turn):
        return False
    return not any(part.HasField("tool_call") for part in turn.parts)


def has_result(turn: v1.Turn) -> bool:
    is_answer = turn.role == "user" and any(part.HasField("tool_result") for part in turn.parts)
    return is_answer or turn.role == "tool"


def is_reasoning(turn: v1.Turn) -> bool:
    return bool(turn.parts) and all(map(thinking.is_thinking, turn.parts))


def may_need_reasoning(turn: v1.Turn) -> bool:
    """Whether it is an item from Responses that an earlier reasoning item may have led to."""
    is_item = turn.role == "assistant" and turn.native.format == openai_responses.NAME
    return is_item and not is_reasoning(turn)


def starts_exchange(before: v1.Turn, turn: v1.Turn) -> bool:
    """Whether a cut between two neighbours is safe, as far as they alone can tell."""
    if turn.role != "assistant":
        return not has_result(turn)
    first = links.link_of(turn.parts[0]) if turn.parts else None
    return before.role != "assistant" and (first is None or first.role == "call")


def _bonds(step: Step, lead_in: int, items: set[int]) -> Iterator[tuple[int, int]]:
    """`items` are turns from Responses, where every item of a reply needs its reasoning."""
    is_reasoned = False
    for message, following in pairwise(step.messages):
        goes_on = is_reasoned and message.seq in items and following.seq in items
        is_reasoned = goes_on or thinking.is_thinking(message.pieces[-1].part)
        if is_reasoned:
            yield message.seq, following.seq
    calling = [at for at, message in enumerate(step.messages) if message.of_kind("tool_call")]
    if calling:
        prompt = [message for message in step.results if not message.pieces[0].is_late]
        last = prompt[-1] if prompt else step.messages[calling[-1]]
        yield step.messages[max(0, calling[0] - lead_in)].seq, last.seq


def _merged(bonds: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(bonds):
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged
