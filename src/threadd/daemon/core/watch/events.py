"""Makes a watcher's event from an entry of the change log, by adding the current content."""

from threadd import v1
from threadd.common.errors import Error, Reason
from threadd.common.limits import PAGE_BYTES
from threadd.daemon.core import annotations, inbox, owners, state, threads, times
from threadd.daemon.core.store import Store
from threadd.daemon.core.turns import history, read
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import Change, ThreadRow

# An event has the values of at most this many state keys, and one transaction looks up only a few.
MOST_VALUES, _VALUES_AT_ONCE = 10_000, 128
# What an event, and a state value in it, cost beside a turn.
_EVENT_UNITS, _VALUE_UNITS = 16, 8


def deliver(txn: Reader, change: Change, after_seq: int, view: int) -> tuple[v1.Event, int]:
    """The event, and its last seq if more of the same append is still to come, or else 0.

    An event of many state keys also needs `add_later_values`.
    """
    event = without_content(change, after_seq)
    thread = threads.by_uid(txn, change.uid) if change.uid else None
    # The log has the names of keys and annotations, and one that is gone may have been redacted.
    is_before_redaction = thread is not None and change.time < thread.redacted
    if event.HasField("state_changed"):
        if thread is not None and is_before_redaction:
            owner, names = owners.of_thread(thread), event.state_changed.keys
            names[:] = [name for name in names if state.get(txn, owner, name) is not None]
        event.state_changed.MergeFrom(_values(txn, change.namespace, event, 0, PAGE_BYTES))
        return event, 0
    match event.WhichOneof("kind"):
        case "appended":
            return event, _add_turns(txn, thread, change.segment, event.appended, view)
        case "enqueued":
            last = change.last_enqueued
            first = last - event.enqueued.count + 1
            inbox.page(txn, event.enqueued.turns, change.uid, first, last)
        case "annotated" if thread is not None:
            values = annotations.of_turn(txn, thread, event.annotated.seq)
            if is_before_redaction:
                event.annotated.names[:] = filter(values.__contains__, list(event.annotated.names))
            event.annotated.values.update(
                {n: values[n] for n in event.annotated.names if n in values}
            )
        case "created" | "updated" as kind if thread is not None:
            threads.describe(thread, txn.now, getattr(event, kind).thread)
    return event, 0


def without_content(change: Change, after_seq: int) -> v1.Event:
    event = v1.Event(thread_id=change.thread_id, thread_uid=change.uid.hex())
    event.MergeFrom(change.event)
    times.assign(event.time, change.time)
    if after_seq and event.HasField("appended"):
        event.appended.range.first = max(event.appended.range.first, after_seq + 1)
    return event


async def add_later_values(store: Store, namespace: str, event: v1.Event) -> None:
    """Add the values that `deliver` left out, in transactions that keep no write waiting."""
    changed = event.state_changed
    room = PAGE_BYTES - sum(map(len, changed.values.values()))
    for start in range(_VALUES_AT_ONCE, min(len(changed.keys), MOST_VALUES + 1), _VALUES_AT_ONCE):
        if changed.incomplete:
            return
        await store.pacer.take_turn()
        more = await store.read(_values, namespace, event, start, room)
        room -= sum(map(len, more.values.values()))
        changed.MergeFrom(more)


def work_of(event: v1.Event) -> int:
    """What it costs to make the event, in units of one short turn."""
    turns = len(event.appended.turns) + len(event.enqueued.turns)
    return _EVENT_UNITS + turns + _VALUE_UNITS * len(event.state_changed.keys)


def prefetch(txn: Reader, change: Change) -> None:
    """Read most of the rows that `deliver` will, but decode no turn."""
    if change.uid and threads.by_uid(txn, change.uid) and change.event.HasField("appended"):
        added = change.event.appended.range
        next(history.rows(txn, change.segment, added.first, added.last), None)


def _add_turns(
    txn: Reader, thread: ThreadRow | None, segment: bytes, appended: v1.Appended, view: int
) -> int:
    first, last = appended.range.first, appended.range.last
    # If a truncation cut the append in two, this event has what is left, and the next the rest.
    held = 0 if thread is None else history.held_upto(txn, thread, segment, first)
    if thread is None or not held:
        appended.removed = True
        return 0
    for turn in read.turns_from(txn, segment, first, min(held, last), view).turns:
        appended.turns.add().CopyFrom(turn)  # `extend` would copy it three times.
    txn.pace()
    annotations.attach(txn, thread, appended.turns, held)
    appended.range.last = first + len(appended.turns) - 1
    return appended.range.last if appended.range.last < last else 0


def _values(txn: Reader, namespace: str, event: v1.Event, start: int, room: int) -> v1.StateChanged:
    """The values of a few of the event's keys, until they fill `room` bytes or one is damaged."""
    changed, found = event.state_changed, v1.StateChanged()
    try:
        if not event.thread_uid:
            owner = owners.resolve(txn, namespace, changed.scope)
        elif (thread := threads.by_uid(txn, bytes.fromhex(event.thread_uid))) is not None:
            owner = owners.of_thread(thread)
        else:
            return found
        for index, key in enumerate(changed.keys[start : start + _VALUES_AT_ONCE], start):
            if room <= 0 or index >= MOST_VALUES:
                found.incomplete = True
                break
            if (value := state.get(txn, owner, key)) is not None:
                found.values[key] = value
                room -= len(value)
    except Error as error:
        if error.reason != Reason.DAMAGED:
            raise
        found.incomplete = True
    return found
