"""The library's `ConversationStore`, over threads."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from typing import Any, TypedDict

from google.protobuf.message import Message
from pydantic_ai import Conversation, capture_run_conversation
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationDetails,
    ConversationEntry,
    ConversationRecord,
    ConversationStore,
)

from threadd import v1
from threadd.aio import Client, Conflict, InvalidInput, NotFound
from threadd.common import held_leases
from threadd.formats.messages.pydantic_ai import NAME
from threadd.integrations._drafts import Drafts
from threadd.integrations._history import read, read_shown
from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.pydantic_ai import _entries, _records
from threadd.integrations.pydantic_ai._records import Stored
from threadd.integrations.pydantic_ai._runs import Outcome, Publisher


class RunArguments(TypedDict):
    """The keyword arguments for one of an agent's methods, such as `run` or `run_stream`."""

    conversation: Conversation
    capabilities: list[AbstractCapability[Any]]


class ThreaddConversationStore(ConversationStore):
    """Keeps each conversation in the thread with its id. Its `scope` is the thread's user.

    With `app`, the threads that it makes belong to that app, and it lists no others.
    """

    def __init__(
        self,
        *,
        client: AnyClient | None = None,
        app: str | None = None,
        ttl: float | timedelta | None = None,
    ) -> None:
        self._clients = Clients(client)
        self._app = app
        self._fields = v1.ThreadFields(app=app, tags=[NAME])
        if ttl is not None:
            self._fields.ttl.FromTimedelta(ttl if isinstance(ttl, timedelta) else timedelta(0, ttl))

    @asynccontextmanager
    async def resume(
        self, conversation_id: str, *, scope: str | None = None, drafts: bool = False
    ) -> AsyncIterator[RunArguments]:
        """Wait for the thread's lease, load it for one run, and save that run however it ends.

        With `drafts`, the run is streamed, and the thread's watchers see each reply as it comes.
        """
        db = await self._clients.aio()
        creation = self._creation(conversation_id, scope)
        creation.exist_ok = True
        if scope not in (None, (await db.call(creation)).thread.user):
            problem = f"Conversation {conversation_id!r} was not saved with the scope {scope!r}."
            raise ConversationConflict(conversation_id, message=problem)
        async with AsyncExitStack() as stack:
            if not held_leases.token(db, conversation_id):
                thread = await db.thread(conversation_id, check=False)
                await stack.enter_async_context(thread.lock(wait=True))
            if (conversation := await self.load(conversation_id, scope=scope)) is None:
                raise ConversationConflict(conversation_id)
            outcome = Outcome()
            capabilities: list[AbstractCapability[Any]] = [outcome]
            if drafts:
                capabilities.append(publisher := Publisher(Drafts(db, conversation_id)))
                stack.push_async_callback(publisher.drafts.close)
            captured = stack.enter_context(capture_run_conversation())
            try:
                yield {"conversation": conversation, "capabilities": capabilities}
            finally:
                if outcome.result is not None:
                    await self.save(outcome.result)
                elif (partial := captured.conversation) and (
                    partial.conversation_id == conversation_id
                ):
                    await self.save(partial)

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        stored = await _records.find(await self._clients.aio(), conversation_id)
        return stored.record if stored else None

    async def read_records(
        self, *, scope: str | None = None, limit: int | None = None
    ) -> Sequence[ConversationRecord]:
        found = [await self.read_record(id) async for id in self._ids(scope, limit)]
        return [record for record in found if record]

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        db, id = await self._clients.aio(), record.conversation_id
        stored = await _expect(db, id, expected_revision)
        parent_id = new_entries[0].parent_id if new_entries else record.head_id
        thread = stored.thread if stored else v1.Thread()
        requests: list[Message] = []
        history: Sequence[v1.Turn] = ()
        events: list[v1.Turn] = []
        try:
            if stored is None and record.forked_from and parent_id:
                source = await read(db, record.forked_from, with_parts=True)
                history = _entries.needed_by(source.turns, parent_id)
                thread = v1.Thread(turn_count=len(history), last_turn_at=history[-1].created_at)
                requests.append(self._fork(record, len(history)))
                events = _entries.back_to(history, parent_id)
            elif stored is None:
                requests.append(self._creation(id, record.scope))
                events = _entries.back_to(history, parent_id)
            elif parent_id != stored.record.head_id or record.branches:
                history = (await read(db, id, with_parts=True)).turns
                if parent_id != stored.record.head_id:
                    events = _entries.back_to(history, parent_id)
        except (LookupError, NotFound):
            raise ConversationConflict(id) from None
        for event in events:
            event.created_at.GetCurrentTime()
        turns = events + [_entries.turn_of(entry, history) for entry in new_entries]
        last_turn_at = turns[-1].created_at if turns else thread.last_turn_at
        saved = _records.put_saved(
            record, _records.end_of(thread.turn_count + len(turns), last_turn_at)
        )
        requests += [_append(db, id, turns, thread.head), _write(id, saved, stored)]
        if stored and not stored.version:
            requests.append(self._adoption(thread))
        await _commit(db, id, requests)

    async def write_details(
        self,
        conversation_id: str,
        details: ConversationDetails,
        *,
        expected_revision: str,
        expected: ConversationDetails | None = None,
    ) -> ConversationRecord:
        db = await self._clients.aio()
        stored = await _expect(db, conversation_id, expected_revision)
        assert stored
        record, thread = stored.record, stored.thread
        if any(getattr(record, name) != value for name, value in (expected or {}).items()):
            raise ConversationConflict(conversation_id)
        update = v1.UpdateRequest(
            thread_id=thread.id, expected_version=thread.version, updated_at=thread.updated_at
        )
        requests: list[Message] = [update]
        if "title" in details:
            record.title = details["title"] or None
            update.fields.title = record.title or ""
        if "metadata" in details:
            record.metadata = details["metadata"]
            change = _records.put_metadata(record.metadata)
            requests.append(_write(thread.id, change, stored))
        await _commit(db, thread.id, requests)
        return record

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        """Delete the thread. Its forks keep the turns that they share."""
        db = await self._clients.aio()
        stored = await _expect(db, conversation_id, expected_revision)
        assert stored
        token = held_leases.token(db, conversation_id)
        check = _append(db, conversation_id, [], stored.thread.head)
        deletion = v1.DeleteRequest(thread_id=conversation_id, lease_token=token)
        await _commit(db, conversation_id, [check, deletion])

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        """Look through every conversation, since an entry's id does not name its own."""
        db = await self._clients.aio()
        async for id in self._ids(None, None):
            with suppress(LookupError, NotFound):
                turns = (await read(db, id, with_parts=True)).turns
                if any(turn.id == entry_id for turn in turns):
                    return _entries.entries_of(_entries.up_to(turns, entry_id)[-2:])[-1]
        raise LookupError(f"no conversation has the entry {entry_id!r}")

    async def _history_of(
        self, record: ConversationRecord, *, limit: int | None = None, up_to: str | None = None
    ) -> list[ConversationEntry] | None:
        """The library reads every history through this hook, which alone is told the thread."""
        db, id = await self._clients.aio(), record.conversation_id
        if (entry_id := up_to or record.head_id) is None or limit == 0:
            return []
        # One more than the limit is read, to be the first entry's parent.
        count = limit and limit + 1
        try:
            tail = await read_shown(db, id, [NAME], count, is_own=_entries.is_own)
            turns = list(filter(_entries.is_shown, tail.turns))
            is_short = not tail.is_whole and len(turns) < len(tail.turns)
            if is_short or not turns or _entries.id_of(turns[-1]) != entry_id:
                turns = _entries.up_to((await read(db, id, with_parts=True)).turns, entry_id)
        except (LookupError, NotFound):
            current = await self.read_record(id)
            if current and current.revision == record.revision:
                raise
            return None
        return _entries.entries_of(turns[-(count or 0) :])[-(limit or 0) :]

    async def _ids(self, scope: str | None, limit: int | None) -> AsyncIterator[str]:
        if limit != 0:
            wanted = v1.Filter(tags=[NAME], app=self._app, user=scope)
            request = v1.ListRequest(filter=wanted, limit=limit)
            async with (await self._clients.aio()).stream(request) as pages:
                async for page in pages:
                    for thread in page.threads:
                        yield thread.id

    def _creation(self, conversation_id: str, scope: str | None) -> v1.CreateRequest:
        if not conversation_id:
            raise InvalidInput("conversation_id cannot be empty; give the conversation an id")
        return v1.CreateRequest(id=conversation_id, fields=self._fields_for(scope))

    def _adoption(self, thread: v1.Thread) -> v1.UpdateRequest:
        """Gives a thread that another program made the tag, and the app and ttl that it lacks."""
        fields = self._fields_for(None)
        for field, _ in thread.ListFields():
            if field.name in ("app", "ttl"):
                fields.ClearField(field.name)
        return v1.UpdateRequest(thread_id=thread.id, fields=fields)

    def _fork(self, record: ConversationRecord, at: int) -> v1.CreateForkRequest:
        fields = self._fields_for(record.scope)
        fields.title = ""
        return v1.CreateForkRequest(
            source_id=record.forked_from, id=record.conversation_id, at=at, fields=fields
        )

    def _fields_for(self, scope: str | None) -> v1.ThreadFields:
        if scope == "":
            raise InvalidInput("scope cannot be empty; give a user's name, or None")
        fields = v1.ThreadFields(user=scope)
        fields.MergeFrom(self._fields)
        return fields


async def _expect(db: Client, conversation_id: str, revision: str | None) -> Stored | None:
    """The conversation, which must be at this revision, or be absent if that is None."""
    stored = await _records.find(db, conversation_id)
    if (stored.record.revision if stored else None) != revision:
        raise ConversationConflict(conversation_id)
    return stored


def _append(db: Client, thread_id: str, turns: list[v1.Turn], head: str) -> v1.AppendRequest:
    """Even without turns, it checks the head and the lease."""
    token = held_leases.token(db, thread_id)
    return v1.AppendRequest(thread_id=thread_id, turns=turns, expected_head=head, lease_token=token)


def _write(
    thread_id: str, change: v1.RecordChange, stored: Stored | None
) -> v1.WriteRecordsRequest:
    """A write that fails if the conversation was saved since it was read."""
    unsaved = v1.RecordVersion(key=_records.SAVED, version=stored.version if stored else 0)
    scope = v1.Scope(thread_id=thread_id)
    return v1.WriteRecordsRequest(scope=scope, changes=[change], expected=[unsaved])


async def _commit(db: Client, conversation_id: str, requests: list[Message]) -> None:
    try:
        await db.batch(requests, atomic=True)
    except (Conflict, NotFound) as error:
        raise ConversationConflict(conversation_id) from error
