"""Tells Context which turns a rewind or a compaction takes out of the model's view."""

from collections.abc import Sequence

from google.adk.events import Event

from threadd import v1
from threadd.integrations.adk.events import to_event


def replaces_events(event: Event) -> bool:
    return bool(event.actions.rewind_before_invocation_id or event.actions.compaction)


def mark_replaced(stored: Sequence[v1.Turn], new: Sequence[v1.Turn]) -> None:
    """Set `replaces` in the new turns, which are about to be appended to the stored ones."""
    turns, events = list(stored), [to_event(turn) for turn in stored]
    ids = {turn.id for turn in stored}
    for turn in new:
        if turn.id in ids:  # The daemon skips an event that is delivered again.
            continue
        event = to_event(turn)
        if ends := _rewound(events, event) or _compacted(turns, events, event):
            turn.replaces.first, turn.replaces.last = ends
            if event.actions.compaction and turn.parts:
                turn.role = "assistant"  # ADK sends a summary as the model's words.
        turns.append(turn)
        events.append(event)
        ids.add(turn.id)


def _rewound(events: Sequence[Event], event: Event) -> tuple[int, int] | None:
    invocation = event.actions.rewind_before_invocation_id
    seqs = (seq for seq, each in enumerate(events, 1) if each.invocation_id == invocation)
    return (first, len(events)) if (first := next(seqs, 0)) else None


def _compacted(
    turns: Sequence[v1.Turn], events: Sequence[Event], event: Event
) -> tuple[int, int] | None:
    if (compaction := event.actions.compaction) is None:
        return None
    start, end = compaction.start_timestamp, compaction.end_timestamp
    seqs = [seq for seq, each in enumerate(events, 1) if start <= each.timestamp <= end]
    if not seqs:
        return None
    first, last = seqs[0], seqs[-1]
    # Windows overlap. One that took in the summary of an earlier window would undo it in Context.
    for seq in range(first, last + 1):
        if 0 < turns[seq - 1].replaces.first < first:
            first = seq + 1
    return (first, last) if first <= last else None
