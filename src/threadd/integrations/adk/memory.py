"""Memories as threads of their user, merged by ADK's own rules and found by Recall.

Each remembered session has a thread of its own, since a memory outlives its session and holds only
the events that it was given. A record of the user lists those sessions.
"""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from google.adk.events import Event
from google.adk.memory import BaseMemoryService
from google.adk.memory.base_memory_service import SearchMemoryResponse
from google.adk.memory.in_memory_memory_service import _merge_events
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.sessions import Session
from google.genai import types
from google.protobuf.message import Message

from threadd import v1
from threadd.aio import Change, Client, Conflict, NotFound, Passage
from threadd.common import jsontext
from threadd.formats.redaction import MARKER, MEMORY_TAG
from threadd.integrations._history import json_bytes
from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.adk.events import FORMAT, from_json, to_json

_INDEX = "adk/memory/index"
# The first release kept the events as records: this, a session's place in the index, then theirs.
_OLD_EVENTS = "adk/memory/events/"
_REMEMBERED = ("id", "invocation_id", "author", "timestamp", "content")
_MARKER = MARKER.encode()
_MOST_MEMORIES = 10  # ADK's own service returns this many.


class ThreaddMemoryService(BaseMemoryService):
    """Keeps a copy of the events that it is given, which outlives their session."""

    def __init__(self, *, client: AnyClient | None = None) -> None:
        self._clients = Clients(client)

    async def add_session_to_memory(self, session: Session) -> None:
        memory = await self._memory(session.app_name, session.user_id)
        await memory.remember(session.id, session.events, is_whole=True)

    async def add_events_to_memory(
        self,
        *,
        app_name: str,
        user_id: str,
        events: Sequence[Event],
        session_id: str | None = None,
        custom_metadata: Mapping[str, object] | None = None,
    ) -> None:
        memory = await self._memory(app_name, user_id)
        await memory.remember(session_id or None, events, is_whole=False)

    async def search_memory(
        self, *, app_name: str, user_id: str, query: str
    ) -> SearchMemoryResponse:
        events = await (await self._memory(app_name, user_id)).recall(query)
        return SearchMemoryResponse(memories=[_entry(event) for event in events])

    async def delete_memory(
        self, *, app_name: str, user_id: str, memory_id: str | None = None
    ) -> None:
        if memory_id:
            await (await self._memory(app_name, user_id)).delete(memory_id)

    async def _memory(self, app: str, user: str) -> "_Memory":
        memory = _Memory(await self._clients.aio(), app, user)
        await memory.move_old_records()
        return memory


@dataclass
class _Index:
    """Every write expects its version, which detects races."""

    version: int
    # A session's place here names its thread.
    sessions: list[str | None]
    # Events that must not come back when their session is added again.
    deleted: set[str]


class _Memory:
    """The memories of one user of one app."""

    def __init__(self, db: Client, app: str, user: str) -> None:
        self._db, self._app, self._user = db, app, user
        self._records = db.user(user, app=app).records

    async def remember(self, session: str | None, events: Sequence[Event], is_whole: bool) -> None:
        while True:
            index = await self._index()
            if session not in index.sessions:
                index.sessions.append(session)
            place = index.sessions.index(session)
            held = await self._held(place)
            before = [] if is_whole else _parsed(held)
            # The caller's events may have been read before a redaction, and must not undo it.
            redacted = {e.id: e for e in _parsed([each for each in held if _MARKER in each])}
            given = [redacted.get(event.id, event) for event in events]
            writes = self._replace(place, held, _merge_events(before, given, index.deleted))
            with suppress(Conflict):
                return await self._commit(index, writes)

    async def delete(self, event_id: str) -> None:
        while True:
            index, writes = await self._index(), []
            for place in range(len(index.sessions)):
                held = await self._held(place)
                events = _parsed(held)
                if any(event.id == event_id and event.content for event in events):
                    index.deleted.add(event_id)
                    writes += self._replace(place, held, _merge_events([], events, index.deleted))
            with suppress(Conflict):
                return await self._commit(index, writes) if writes else None

    async def recall(self, question: str) -> list[Event]:
        passages = await self._db.recall(
            jsontext.well_formed(question),
            limit=_MOST_MEMORIES,
            passages_per_thread=_MOST_MEMORIES,
            neighbours=0,
            app=self._app,
            user=self._user,
            tags=[MEMORY_TAG],
        )
        return [event async for passage in passages for event in await self._events(passage)]

    async def move_old_records(self) -> None:
        while old := await self._records.scan(_OLD_EVENTS, limit=1).all():
            index, prefix = await self._index(), old[0].key.rpartition(b"/")[0] + b"/"
            if not (records := await self._records.scan(prefix).all()):
                continue  # Another program has just moved them.
            place = int(prefix.split(b"/")[-2], 16)
            held = await self._held(place)
            events = _parsed([*held, *(record.value for record in records)])
            writes = self._replace(place, held, _merge_events([], events, index.deleted))
            with suppress(Conflict):
                await self._commit(index, writes, Change.delete_range(prefix))

    async def _events(self, passage: Passage) -> list[Event]:
        turns = passage.turns if passage.seq else []
        if passage.excerpted:
            with suppress(NotFound):
                chat = await self._db.thread(passage.thread.id, check=False)
                turns = await chat.turns(start=passage.seq, end=passage.seq).all()
        return [from_json(turn.native) for turn in turns if turn.format == FORMAT]

    async def _index(self) -> _Index:
        if (record := await self._records.get(_INDEX)) is None:
            return _Index(0, [], set())
        sessions, deleted = jsontext.loads_plain(record.value)
        return _Index(record.version, sessions, set(deleted))

    async def _commit(self, index: _Index, writes: list[Message], *also: v1.RecordChange) -> None:
        guard = v1.WriteRecordsRequest(
            scope=v1.Scope(user=v1.AppUser(app=self._app, user=self._user)),
            changes=[
                Change.put(_INDEX, json_bytes([index.sessions, sorted(index.deleted)])),
                *also,
            ],
            expected=[v1.RecordVersion(key=_INDEX.encode(), version=index.version)],
        )
        await self._db.batch([guard, *writes], atomic=True)

    def _thread_id(self, place: int) -> str:
        """The names are hashed, because together they may be longer than an id."""
        owner = hashlib.sha256(json_bytes([self._app, self._user])).hexdigest()[:32]
        return f"{MEMORY_TAG}/{owner}/{place}"

    async def _held(self, place: int) -> list[bytes]:
        """A session's stored events, as JSON. Another program's turn is empty."""
        chat = await self._db.thread(self._thread_id(place), check=False)
        try:
            turns = await chat.turns(view="native").all()
        except NotFound:
            return []
        return [turn.native if turn.format == FORMAT else b"" for turn in turns]

    def _replace(self, place: int, held: list[bytes], events: list[Event]) -> list[Message]:
        """The writes that replace a session's stored events, from the first that differs."""
        thread_id, turns = self._thread_id(place), [_turn(event) for event in events]
        pairs = zip(held, turns, strict=False)
        same = len(list(takewhile(lambda pair: pair[0] == pair[1].native.data, pairs)))
        # A ttl of 0 exempts the thread from the daemon's default.
        fields = v1.ThreadFields(
            app=self._app, user=self._user, tags=[MEMORY_TAG], archived=True, ttl={}
        )
        create = v1.CreateRequest(id=thread_id, fields=fields, exist_ok=True)
        if same < len(turns):
            return [create, v1.AppendRequest(thread_id=thread_id, turns=turns[same:], keep=same)]
        return [v1.TruncateRequest(thread_id=thread_id, keep=same)] if same < len(held) else []


def _parsed(held: list[bytes]) -> list[Event]:
    return [from_json(value) for value in held if value]


def _visible(event: Event) -> list[types.Part]:
    return [part for part in (event.content and event.content.parts) or () if not part.thought]


def _turn(event: Event) -> v1.Turn:
    """As in ADK, only an event's visible text is searched."""
    record = to_json(Event(**{name: getattr(event, name) for name in _REMEMBERED}))
    data = json_bytes({name: record[name] for name in _REMEMBERED if name in record})
    turn = v1.Turn(role="event", native=v1.Native(format=FORMAT, data=data))
    if text := " ".join(part.text for part in _visible(event) if part.text):
        turn.role = "user" if event.author == "user" else "assistant"
        turn.parts.add(text=jsontext.well_formed(text))
    turn.author = "" if event.author == "user" else jsontext.well_formed(event.author)
    turn.created_at.FromSeconds(int(event.timestamp))
    return turn


def _entry(event: Event) -> MemoryEntry:
    return MemoryEntry(
        id=event.id,
        content=types.Content(
            role=event.content.role if event.content else None, parts=_visible(event)
        ),
        author=event.author,
        timestamp=datetime.fromtimestamp(event.timestamp).isoformat(),
    )
