"""Finds deleted content that survives in the replies kept for retries, and in the change log."""

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from threadd import v1
from threadd.common.errors import Error, Reason
from threadd.daemon.core import annotations, idempotency, integrity, owners, paging, state, threads
from threadd.daemon.core.store import Store
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import LogEntry, Reader, Writer
from threadd.daemon.storage.rows_pb2 import Change, ReplyRow

_SLICE = 200
# The field types that can hold content. The only messages that `_blank` tests here are maps.
_TEXT = (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES, FieldDescriptor.TYPE_MESSAGE)
# These fields are kept, because the daemon generated them and a retrying caller needs them.
_NOT_CONTENT = {
    "threadd.v1.Thread.uid",
    "threadd.v1.Thread.head",
    "threadd.v1.AppendResponse.head",
    "threadd.v1.TruncateResponse.head",
    "threadd.v1.AcceptResponse.head",
    "threadd.v1.Turn.role",
    "threadd.v1.Lease.token",
    "threadd.v1.Artifact.id",
    "threadd.v1.Artifact.short_code",
}


async def blank_replies(store: Store, before: int) -> None:
    async for page in paging.scan(store.engine, keys.REPLY, most=_SLICE):
        await store.write(_blank_some, [keys.REPLY + rest for rest, _ in page], before)


async def last_in_log(store: Store) -> int:
    """The position of the last entry that names something deleted, or 0."""
    position, head = await store.read(lambda txn: (txn.log_floor(), txn.log_end()))
    last = 0
    while position < head and (entries := await paging.read(store.engine, _after, position)):
        # This is a separate read, because a long one that has seen the log holds up every write.
        last, position = await store.read(_last_trace, entries) or last, entries[-1].position
    return last


def _blank_some(txn: Writer, replies: list[bytes], before: int) -> None:
    """It gets them one by one, because a scan would keep every write with a request id waiting."""
    for key, value in zip(replies, paging.load_each(txn, _stored, replies), strict=True):
        try:
            if value is not None:
                _blank_reply(txn, key, integrity.parse(ReplyRow, value), before)
        except (Error, ValueError) as error:
            if isinstance(error, Error) and error.reason != Reason.DAMAGED:
                raise
            txn.delete(key)


def _stored(txn: Reader, key: bytes) -> bytes | None:
    return txn.get(key)


def _blank_reply(txn: Writer, key: bytes, row: ReplyRow, before: int) -> None:
    # A time in the future is from before the clock was set back.
    if not before < row.time <= txn.now:
        reply = idempotency.reply_in(row)
        _blank(txn, reply, type(reply)())
        if reply.ByteSize() != len(row.reply):
            row.reply = reply.SerializeToString()
            txn.put(key, row.SerializeToString())


def _blank(txn: Reader, message: Message, stored: Message) -> None:
    """Clear the text that differs from `stored`, the version that the store still holds."""
    if isinstance(message, v1.Thread):
        thread = threads.if_sound(txn, bytes.fromhex(message.uid))
        stored = stored if thread is None else thread.info
    for field, value in message.ListFields():
        kept = getattr(stored, field.name)
        if isinstance(value, Message):
            _blank(txn, value, kept)
        elif field.message_type and not field.message_type.GetOptions().map_entry:
            for item in value:
                txn.pace()
                _blank(txn, item, type(item)())
        elif field.type in _TEXT and value != kept and field.full_name not in _NOT_CONTENT:
            message.ClearField(field.name)


def _after(txn: Reader, position: int) -> list[LogEntry]:
    return txn.read_log(position, _SLICE)


def _last_trace(txn: Reader, entries: list[LogEntry]) -> int:
    return next((at for at, _, payload in reversed(entries) if _may_be_trace(txn, payload)), 0)


def _may_be_trace(txn: Reader, payload: bytes) -> bool:
    """An entry counts as a trace if damage, to it or to what it names, keeps us from knowing."""
    try:
        return _is_trace(txn, integrity.parse(Change, payload))
    except Error as error:
        if error.reason not in (Reason.DAMAGED, Reason.INVALID_INPUT):
            raise
        return True


def _is_trace(txn: Reader, change: Change) -> bool:
    """Whether the entry records a thread's deletion, or names a key or annotation that is gone.

    A deleted thread's other entries come before its deletion, so trimming removes them too.
    """
    event = change.event
    if event.HasField("annotated"):
        annotated = threads.by_uid(txn, change.uid)
        names = annotations.of_turn(txn, annotated, event.annotated.seq) if annotated else {}
        return any(name not in names for name in event.annotated.names)
    if not event.HasField("state_changed"):
        return event.HasField("deleted")
    if not change.uid:
        owner = owners.resolve(txn, change.namespace, event.state_changed.scope)
    elif (thread := threads.by_uid(txn, change.uid)) is not None:
        owner = owners.of_thread(thread)
    else:
        return True
    return any(state.get(txn, owner, key) is None for key in event.state_changed.keys)
