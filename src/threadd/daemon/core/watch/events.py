"""Makes a watcher's event from an entry of the change log, by adding the current content."""

from threadd import v1
from threadd.daemon.core import owners, paging, state, threads, times
from threadd.daemon.core.turns import history, read
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import Change, ThreadRow


def deliver(txn: Reader, change: Change, after_seq: int, view: int) -> tuple[v1.Event, int]:
    """The event, and its last seq if more of the same append is still to come, or else 0."""
    event = v1.Event(thread_id=change.thread_id, thread_uid=change.uid.hex())
    event.MergeFrom(change.event)
    times.assign(event.time, change.time)
    thread = threads.by_uid(txn, change.uid) if change.uid else None
    match event.WhichOneof("kind"):
        case "appended":
            return event, _add_turns(txn, thread, change.segment, event.appended, after_seq, view)
        case "created" | "updated" as kind if thread is not None:
            threads.describe(thread, txn.now, getattr(event, kind).thread)
        case "state_changed" if thread is not None:
            _add_values(txn, owners.of_thread(thread), event.state_changed)
        case "state_changed" if not change.uid:
            owner = owners.resolve(txn, change.namespace, event.state_changed.scope)
            _add_values(txn, owner, event.state_changed)
    return event, 0


def prefetch(txn: Reader, change: Change) -> None:
    """Read most of the rows that `deliver` will, but decode no turn."""
    if change.uid and threads.by_uid(txn, change.uid) and change.event.HasField("appended"):
        added = change.event.appended.range
        next(history.rows(txn, change.segment, added.first, added.last), None)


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
    budget = paging.Budget(len(changed.keys))
    for key in changed.keys:
        if budget.is_spent:
            changed.incomplete = True
            return
        if (value := state.get(txn, owner, key)) is not None:
            changed.values[key] = value
            budget.spend(len(value))
