"""Memories as records of their user. ADK's own rules merge and rank them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from google.adk.events import Event
from google.adk.memory import BaseMemoryService, InMemoryMemoryService
from google.adk.memory.base_memory_service import SearchMemoryResponse
from google.adk.memory.in_memory_memory_service import _merge_events
from google.adk.sessions import Session

from threadd import v1
from threadd.aio import Change, Conflict, Records
from threadd.common import jsontext
from threadd.integrations._history import json_bytes
from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.adk.events import from_json, to_json

_INDEX = "adk/memory/index"
# An event's key continues with its session's place in the index, then its own place.
_EVENTS = "adk/memory/events/"
_REMEMBERED = ("id", "invocation_id", "author", "timestamp", "content")


@dataclass
class _Index:
    """The index of a user's memory. Every write expects its version, which detects races."""

    records: Records
    version: int
    # Sessions are kept oldest first, because that order breaks ties between matches.
    sessions: list[str | None]
    # Events that must not come back when their session is added again.
    deleted: set[str]

    @classmethod
    async def read(cls, records: Records) -> "_Index":
        if (record := await records.get(_INDEX)) is None:
            return cls(records, 0, [], set())
        sessions, deleted = jsontext.loads_plain(record.value)
        return cls(records, record.version, sessions, set(deleted))

    async def commit(self, changes: list[v1.RecordChange]) -> None:
        index = Change.put(_INDEX, json_bytes([self.sessions, sorted(self.deleted)]))
        await self.records.write(index, *changes, expected={_INDEX: self.version})


class ThreaddMemoryService(BaseMemoryService):
    """Keeps a copy of the events that it is given, which outlives their session."""

    def __init__(self, *, client: AnyClient | None = None) -> None:
        self._clients = Clients(client)

    async def add_session_to_memory(self, session: Session) -> None:
        records = await self._records(session.app_name, session.user_id)
        await _remember(records, session.id, session.events, is_whole=True)

    async def add_events_to_memory(
        self,
        *,
        app_name: str,
        user_id: str,
        events: Sequence[Event],
        session_id: str | None = None,
        custom_metadata: Mapping[str, object] | None = None,
    ) -> None:
        records = await self._records(app_name, user_id)
        await _remember(records, session_id or None, events, is_whole=False)

    async def search_memory(
        self, *, app_name: str, user_id: str, query: str
    ) -> SearchMemoryResponse:
        ranking = InMemoryMemoryService()
        for prefix, held in (await _stored_events(await self._records(app_name, user_id))).items():
            events = [from_json(value) for value in held]
            await ranking.add_events_to_memory(
                app_name=app_name, user_id=user_id, session_id=prefix, events=events
            )
        return await ranking.search_memory(app_name=app_name, user_id=user_id, query=query)

    async def delete_memory(
        self, *, app_name: str, user_id: str, memory_id: str | None = None
    ) -> None:
        records = await self._records(app_name, user_id)
        while memory_id:
            index, changes = await _Index.read(records), []
            for prefix, held in (await _stored_events(records)).items():
                events = [from_json(value) for value in held]
                if any(event.id == memory_id and event.content for event in events):
                    index.deleted.add(memory_id)
                    changes += _changes(prefix, held, _merge_events([], events, index.deleted))
            with suppress(Conflict):
                return await index.commit(changes) if changes else None

    async def _records(self, app_name: str, user_id: str) -> Records:
        return (await self._clients.aio()).user(user_id, app=app_name).records


async def _remember(
    records: Records, session_id: str | None, events: Sequence[Event], is_whole: bool
) -> None:
    while True:
        index = await _Index.read(records)
        if session_id not in index.sessions:
            index.sessions.append(session_id)
        prefix = f"{_EVENTS}{index.sessions.index(session_id):08x}/"
        held = (await _stored_events(records, prefix)).get(prefix, [])
        before = [] if is_whole else [from_json(value) for value in held]
        changes = _changes(prefix, held, _merge_events(before, events, index.deleted))
        with suppress(Conflict):
            return await index.commit(changes)


async def _stored_events(records: Records, prefix: str = _EVENTS) -> dict[str, list[bytes]]:
    """The stored events, by the prefix of their session's keys."""
    found = await records.scan(prefix).all()
    sessions = groupby(found, lambda record: record.key.rpartition(b"/")[0].decode() + "/")
    return {prefix: [record.value for record in group] for prefix, group in sessions}


def _changes(prefix: str, held: list[bytes], events: list[Event]) -> list[v1.RecordChange]:
    """The changes that replace a session's stored events, skipping those that are equal."""
    changes = [Change.delete_range(prefix, start=f"{prefix}{len(events):08x}")]
    for place, event in enumerate(events):
        record = to_json(Event(**{name: getattr(event, name) for name in _REMEMBERED}))
        value = json_bytes({name: record[name] for name in _REMEMBERED if name in record})
        if held[place : place + 1] != [value]:
            changes.append(Change.put(f"{prefix}{place:08x}", value))
    return changes
