"""Checks and sets a thread's fields, including the title that is made from its first message."""

from collections.abc import Iterable, Mapping

from threadd import v1
from threadd.common.errors import InvalidInput
from threadd.common.limits import Limits, check_name
from threadd.daemon.core import times
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Writer
from threadd.daemon.storage.rows_pb2 import ThreadRow

FIRST_MESSAGE_CHARACTERS = 1000
SETTABLE = tuple(field.name for field in v1.ThreadFields.DESCRIPTOR.fields)

_TITLE_CHARACTERS = 60
_NAMES = ("provider", "model", "app", "user")


def check(fields: v1.ThreadFields, limits: Limits) -> None:
    limits.check("max_fields_bytes", fields.ByteSize(), "fields")
    check_metadata(fields.metadata, limits, "fields.metadata")
    limits.check("max_metadata_pairs", len(fields.tags), "the number of tags")
    for name in _NAMES:
        check_name(getattr(fields, name), f"fields.{name}")
    for tag in fields.tags:
        check_name(tag, "a tag")
        if not tag:
            raise InvalidInput("a tag is empty; leave it out")
    if fields.HasField("ttl"):
        times.checked_duration(fields.ttl, "fields.ttl")


def check_metadata(metadata: Mapping[str, str], limits: Limits, subject: str) -> None:
    limits.check("max_metadata_pairs", len(metadata), f"the number of pairs in {subject}")
    for key in metadata:
        check_name(key, f"a key of {subject}")
        if not key:
            raise InvalidInput(f"a key of {subject} is empty; give it a name")


def apply(info: v1.Thread, fields: v1.ThreadFields, limits: Limits) -> None:
    for field, value in fields.ListFields():
        match field.name:
            case "tags":
                info.tags[:] = dict.fromkeys([*info.tags, *value])
            case "metadata":
                info.metadata.update(value)
            case "ttl":
                info.ttl.CopyFrom(value)
            case "title":
                info.title, info.title_generated = value or _title(info.first_message), not value
            case name:
                setattr(info, name, value)
    limits.check("max_metadata_pairs", len(info.metadata), "the thread's number of metadata pairs")
    limits.check("max_metadata_pairs", len(info.tags), "the thread's number of tags")
    limits.check("max_fields_bytes", info.ByteSize(), "the sum of the thread's fields")


def remove(info: v1.Thread, tags: Iterable[str], metadata_keys: Iterable[str]) -> None:
    # A request may name far more tags than a thread can hold, so they are not gathered in a set.
    unwanted = set(info.tags).intersection(tags)
    info.tags[:] = [tag for tag in info.tags if tag not in unwanted]
    for key in metadata_keys:
        info.metadata.pop(key, None)


def set_first_message(thread: ThreadRow, seq: int, text: str) -> None:
    thread.first_message_seq, thread.info.first_message = seq, text
    if thread.info.title_generated:
        thread.info.title = _title(text)


def schedule_expiry(txn: Writer, thread: ThreadRow) -> None:
    """Set the timer for the thread's own ttl.

    Writes do not move the timer. When it fires, it is set again if the thread was used meanwhile.
    """
    cancel_expiry(txn, thread)
    if ttl := times.nanos(thread.info.ttl):
        thread.expiry_timer = max(thread.touched + ttl, thread.lease.expires)
        txn.put(keys.timer(thread.expiry_timer, thread.uid, keys.EXPIRY_TIMER), b"")


def cancel_expiry(txn: Writer, thread: ThreadRow) -> None:
    if thread.expiry_timer:
        txn.delete(keys.timer(thread.expiry_timer, thread.uid, keys.EXPIRY_TIMER))
        thread.expiry_timer = 0


def _title(first_message: str) -> str:
    text = " ".join(first_message.split())
    if len(text) <= _TITLE_CHARACTERS:
        return text
    space = text.rfind(" ", _TITLE_CHARACTERS // 2, _TITLE_CHARACTERS)
    return text[: space if space > 0 else _TITLE_CHARACTERS - 1].rstrip(",;:") + "…"
