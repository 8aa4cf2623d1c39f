"""What the library keeps beside a conversation's messages, from a thread and two of its records.

Other programs may append to the thread, truncate it or make it, so the thread has the last word.
"""

import hashlib
from dataclasses import replace
from datetime import UTC
from typing import Any, NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp
from pydantic import ConfigDict, TypeAdapter
from pydantic_ai.conversation_store import ConversationRecord
from typing_extensions import TypedDict

from threadd import v1
from threadd.aio import Client, NotFound
from threadd.integrations._history import read
from threadd.integrations.pydantic_ai import _entries

# A save writes the first, and an update the second, so neither undoes the other.
SAVED, METADATA = b"pydantic-ai/conversation", b"pydantic-ai/metadata"


class _Saved(TypedDict):
    record: ConversationRecord
    # From `end_of`, for the history as the save left it.
    end: str


_SAVED = TypeAdapter(_Saved)
_METADATA: TypeAdapter[dict[str, Any] | None] = TypeAdapter(
    dict[str, Any] | None, config=ConfigDict(ser_json_bytes="base64")
)


class Stored(NamedTuple):
    record: ConversationRecord
    thread: v1.Thread
    # The version of the record SAVED, or 0 without one.
    version: int


def end_of(turn_count: int, last_turn_at: Timestamp) -> str:
    """Tells whether a history has changed. Unlike a head, it is known before the write."""
    return hashlib.sha256(f"{turn_count} {last_turn_at.ToNanoseconds()}".encode()).hexdigest()[:32]


def put_saved(record: ConversationRecord, end: str) -> v1.RecordChange:
    # These fields are kept where they can change without a save.
    elsewhere = {"record": {"scope", "title", "metadata", "updated_at"}}
    saved: _Saved = {"record": replace(record, conversation_id=""), "end": end}
    value = _SAVED.dump_json(saved, exclude=elsewhere)
    return v1.RecordChange(put=v1.RecordPut(key=SAVED, value=value))


def put_metadata(metadata: dict[str, Any] | None) -> v1.RecordChange:
    return v1.RecordChange(put=v1.RecordPut(key=METADATA, value=_METADATA.dump_json(metadata)))


async def find(db: Client, conversation_id: str) -> Stored | None:
    try:
        while True:
            thread = (await db.call(v1.GetRequest(thread_id=conversation_id))).thread
            if thread.id != conversation_id:  # It is only another thread's fingerprint.
                return None
            if stored := await _describe(db, thread):
                return stored
    except NotFound:
        return None


async def _describe(db: Client, thread: v1.Thread) -> Stored | None:
    """None if the history has moved on from `thread`."""
    records = (await db.thread(thread.id, check=False)).records
    found, metadata = await records.get_many([SAVED, METADATA])
    saved = _SAVED.validate_json(found.value) if found else None
    record = saved["record"] if saved else ConversationRecord(conversation_id="", head_id=None)
    if not saved or saved["end"] != end_of(thread.turn_count, thread.last_turn_at):
        history = await read(db, thread.id, with_parts=True)
        if history.head != thread.head:
            return None
        record = _caught_up(record, history.turns)
        record.revision = f"{thread.head} {found.version if found else 0}"
    record = replace(
        record,
        conversation_id=thread.id,
        scope=thread.user or None,
        title=None if thread.title_generated else thread.title or None,
        metadata=_METADATA.validate_json(metadata.value) if metadata else None,
        updated_at=thread.updated_at.ToDatetime(UTC),
    )
    return Stored(record, thread, found.version if found else 0)


def _caught_up(record: ConversationRecord, turns: list[v1.Turn]) -> ConversationRecord:
    """The record for a history that another program has changed."""
    ids = set(map(_entries.id_of, turns))
    branch = list(map(_entries.id_of, _entries.shown(turns)))
    return replace(
        record,
        head_id=branch[-1] if branch else None,
        deferred_tool_requests=record.deferred_tool_requests if record.head_id in branch else None,
        branches=[tip for tip in record.branches if tip in ids],
    )
