"""Makes a watcher's event from an entry of the change log, by adding the current content."""

from threadd import v1
from threadd.common.errors import Error, Reason
from threadd.daemon.core import owners, paging, state, threads, times
from threadd.daemon.core.turns import history, read
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import Change, ThreadRow

# An event has the values of at most this many state keys.
MOST_VALUES = 10_000
# What an event, and a state value in it, cost beside a turn.
_EVENT_UNITS, _VALUE_UNITS = 16, 8


def deliver(
    txn: Reader, change: Change, after_seq: int, view: int, *, alone: bool
) -> tuple[v1.Event, int]:
    """The event, and its last seq if more of the same append is still to come, or else 0.

    Damage fails only a watch of that thread `alone`. Others get the event without its content.
    """
    event = _without_content(change)
    try:
        return event, _add_content(txn, change, event, after_seq, view)
    except Error as error:
        if alone or error.reason != Reason.DAMAGED:
            raise
    event = _without_content(change)
    if event.HasField("appended"):
        event.appended.range.first = max(event.appended.range.first, after_seq + 1)
    elif event.HasField("state_changed"):
        event.state_changed.incomplete = True
    return event, 0


def work_of(event: v1.Event) -> int:
    """What it cost to make the event, in units of one short turn."""
    values = min(len(event.state_changed.keys), MOST_VALUES)
    return _EVENT_UNITS + len(event.appended.turns) + _VALUE_UNITS * values


def prefetch(txn: Reader, change: Change) -> None:
    """Read most of the rows that `deliver` will, but decode no turn."""
    if change.uid and threads.by_uid(txn, change.uid) and change.event.HasField("appended"):
        added = change.event.appended.range
        next(history.rows(txn, change.segment, added.first, added.last), None)


def _without_content(change: Change) -> v1.Event:
    event = v1.Event(thread_id=change.thread_id, thread_uid=change.uid.hex())
    event.MergeFrom(change.event)
    times.assign(event.time, change.time)
    return event


def _add_content(txn: Reader, change: Change, event: v1.Event, after_seq: int, view: int) -> int:
    thread = threads.by_uid(txn, change.uid) if change.uid else None
    match event.WhichOneof("kind"):
        case "appended":
            return _add_turns(txn, thread, change.segment, event.appended, after_seq, view)
        case "created" | "updated" as kind if thread is not None:
            threads.describe(thread, txn.now, getattr(event, kind).thread)
        case "state_changed" if thread is not None:
            _add_values(txn, owners.of_thread(thread), event.state_changed)
        case "state_changed" if not change.uid:
            owner = owners.resolve(txn, change.namespace, event.state_changed.scope)
            _add_values(txn, owner, event.state_changed)
    return 0


def _add_turns(
    txn: Reader,
    thread: ThreadRow | None,
    segment: bytes,
    appended: v1.Appended,
    after_seq: int,
    view: int,
) -> int:
    first, last = max(appended.range.first, after_seq + 1), appended.range.last
    appended.range.first = first
    # If a truncation cut the append in two, this event has what is left, and the next the rest.
    held = 0 if thread is None else history.held_upto(txn, thread, segment, first)
    if not held:
        appended.removed = True
        return 0
    appended.turns.extend(read.turns_from(txn, segment, first, min(held, last), view).turns)
    appended.range.last = first + len(appended.turns) - 1
    return appended.range.last if appended.range.last < last else 0


def _add_values(txn: Reader, owner: owners.Owner, changed: v1.StateChanged) -> None:
    budget = paging.Budget(MOST_VALUES)
    for key in changed.keys:
        if budget.is_spent:
            changed.incomplete = True
            return
        if (value := state.get(txn, owner, key)) is not None:
            changed.values[key] = value
        budget.spend(len(value or ""))
