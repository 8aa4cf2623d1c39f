"""Appends entries to transcripts, safely beside imports and other processes."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from google.protobuf.message import Message

from threadd import v1
from threadd.aio import Change, Client, Conflict, InvalidInput, NotFound, Reason
from threadd.common.limits import MIB
from threadd.formats.files import Conversation, claude_code, settings
from threadd.integrations._fields import fill_in
from threadd.integrations._history import read
from threadd.integrations._shared import Clients
from threadd.integrations.claude_agent.keys import Key, key_of, lease_token, locate
from threadd.integrations.claude_agent.transcript import Transcript

# The key of the record that stores `Transcript.delivered`. Each append updates it.
_DELIVERED = "claude-agent/delivered"
_COMMIT_BYTES = 4 * MIB
_TRANSCRIPTS_KEPT = 256
_RACES = (Reason.HEAD_MOVED, Reason.VERSION_MOVED, Reason.RECORD_MISMATCH, Reason.THREAD_EXISTS)


class Appender:
    """Caches the transcripts that it last wrote, and rereads one only if another writer has."""

    def __init__(self, clients: Clients, fields: Mapping[str, Any]) -> None:
        self._clients = clients
        self._fields = fields
        self._cache: dict[Key, Transcript] = {}
        self._appending: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    async def append(self, key: Key, entries: list[bytes]) -> None:
        """Store all that can be stored, and only then raise for an entry past the limits."""
        refusals: list[InvalidInput] = []
        async with self._appending.setdefault((asyncio.get_running_loop(), key), asyncio.Lock()):
            for chunk in _chunks(entries):
                refusals += await self._store(await self._clients.aio(), key, chunk)
            if self._fields and (transcript := self._cache.get(key)) and not transcript.has_fields:
                db = await self._clients.aio()
                await fill_in(db, (await locate(db, key))[0], self._fields)
                transcript.has_fields = True
        if refusals:
            raise refusals[0]

    async def _store(self, db: Client, key: Key, entries: list[bytes]) -> list[InvalidInput]:
        """Commit the entries, halving to isolate one that is refused. Store that as an event."""
        with suppress(InvalidInput):
            await self._commit(db, key, entries)
            return []
        if half := len(entries) // 2:
            refusals = await self._store(db, key, entries[:half])
            return refusals + await self._store(db, key, entries[half:])
        try:
            await self._commit(db, key, entries, as_events=True)
        except InvalidInput as error:
            return [error]
        return []

    async def _commit(
        self, db: Client, key: Key, entries: list[bytes], as_events: bool = False
    ) -> None:
        while True:
            try:
                return await self._attempt(db, key, entries, as_events)
            except Conflict as error:
                if error.reason not in _RACES:
                    raise
            except NotFound as error:
                if error.reason != Reason.THREAD_NOT_FOUND:
                    raise

    async def _attempt(self, db: Client, key: Key, entries: list[bytes], as_events: bool) -> None:
        thread_id, thread = await locate(db, key)
        records = (await db.thread(thread_id, check=False)).records
        # Take the transcript out of the cache, so that a failed commit leaves no stale copy.
        transcript = self._cache.pop(key, None)
        delivered = None
        if thread is None:
            transcript = Transcript("", [])
        else:
            if transcript is None or transcript.head != thread.head:
                held = await read(db, thread_id, with_parts=True)
                transcript = Transcript(thread.head, held.turns)
            delivered = await records.get(_DELIVERED)
            transcript.delivered = int(delivered.value) if delivered else 0

        parent = key.session if thread_id == key.plain_id else key._replace(subpath="").composite_id
        before = transcript.source(parent).fields
        turns = [turn for entry in entries for turn in transcript.add(entry, as_events)]
        source = transcript.source(parent)
        if as_events or (thread and source.fields == before):
            source.fields.Clear()
        *_, appended = await db.batch(
            [
                *await _thread_writes(db, key, thread_id, thread, source),
                records.request(
                    Change.put(_DELIVERED, b"%d" % transcript.delivered),
                    expected={_DELIVERED: delivered.version if delivered else 0},
                ),
                v1.AppendRequest(
                    thread_id=thread_id,
                    turns=turns,
                    expected_head=transcript.head,
                    lease_token=lease_token(db, thread_id),
                ),
            ],
            atomic=True,
        )
        transcript.head = appended.head
        self._cache[key] = transcript
        for oldest in list(self._cache)[:-_TRANSCRIPTS_KEPT]:
            self._cache.pop(oldest, None)


async def _thread_writes(
    db: Client, key: Key, thread_id: str, thread: v1.Thread | None, source: Conversation
) -> list[Message]:
    """The writes that create or update the thread, claim it for the key, and set its fields.

    Fields change by the importer's rule, so that neither writer mistakes the other's title for one
    that a person set.
    """
    if thread is None:
        fields = v1.ThreadFields(tags=[claude_code.NAME], metadata=key.metadata)
        fields.MergeFrom(source.fields)
        state = settings.first_state(source, thread_id)
        return [v1.CreateRequest(id=thread_id, fields=fields, state=state, lineage=source.lineage)]
    scope, fields, state = v1.Scope(thread_id=thread_id), v1.ThreadFields(), {}
    if source.fields.ListFields():
        held = await db.call(v1.GetStateRequest(scope=scope, keys=[settings.STATE_KEY]))
        fields, state = settings.changes(source, thread, held.values)
    if key_of(thread) != key:
        fields.metadata.update(key.metadata)
    if not (fields.ListFields() or state):
        return []
    return [
        v1.UpdateRequest(thread_id=thread_id, fields=fields, expected_version=thread.version),
        v1.SetStateRequest(scope=scope, values=state),
    ]


def _chunks(entries: list[bytes]) -> Iterator[list[bytes]]:
    """Split the entries into chunks that each fit one commit."""
    chunk: list[bytes] = []
    size = 0
    for entry in entries:
        if chunk and size + len(entry) > _COMMIT_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(entry)
        size += len(entry)
    if chunk:
        yield chunk
