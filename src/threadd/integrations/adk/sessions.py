"""Sessions as threads, with a turn for each event and ADK's state scopes as threadd's."""

import asyncio
import hashlib
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import unquote
from weakref import WeakValueDictionary

from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event
from google.adk.platform.uuid import new_uuid
from google.adk.sessions import BaseSessionService, Session
from google.adk.sessions.base_session_service import GetSessionConfig, ListSessionsResponse

from threadd import v1
from threadd.aio import Client, Conflict, NotFound, Thread
from threadd.common import held_leases
from threadd.integrations._history import composite, read, read_shown
from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.adk.events import FORMAT, seconds, storable, to_event, to_turn
from threadd.integrations.adk.replaced import mark_replaced, replaces_events

_TAG = "adk"


class ThreaddSessionService(BaseSessionService):
    """Keeps each session in the thread `adk/APP/USER/SESSION`. A new one gets the `ttl`."""

    def __init__(
        self, *, client: AnyClient | None = None, ttl: float | timedelta | None = None
    ) -> None:
        self._clients = Clients(client)
        self._ttl = ttl
        # One lock for each Session object, so that tasks which share it never make it stale.
        self._appending: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    async def create_session(
        self,
        *,
        app_name: str,
        user_id: str,
        state: dict[str, Any] | None = None,
        session_id: str | None = None,
    ) -> Session:
        db = await self._clients.aio()
        session_id = (session_id or "").strip() or new_uuid()
        try:
            thread = await db.create(
                thread_id_of(app_name, user_id, session_id),
                app=app_name,
                user=user_id,
                tags=[_TAG],
                ttl=self._ttl,
                state=storable(state or {}),
            )
        except Conflict:
            raise AlreadyExistsError(f"Session with id {session_id} already exists.") from None
        return await _session(db, (await thread.info()).proto)

    async def get_session(
        self,
        *,
        app_name: str,
        user_id: str,
        session_id: str,
        config: GetSessionConfig | None = None,
    ) -> Session | None:
        db = await self._clients.aio()
        thread = await _thread(db, app_name, user_id, session_id)
        config = config or GetSessionConfig()
        recent, after = config.num_recent_events, config.after_timestamp
        try:
            # Read the history before the state, so that a write in between makes the session stale.
            tail = await read_shown(db, thread.id, [FORMAT], recent if after is None else None)
            session = await _session(db, (await thread.info()).proto)
        except NotFound:
            return None
        events = [to_event(turn) for turn in tail.turns]
        if after is not None:
            events = [event for event in events if event.timestamp >= after]
        session.events = events if recent is None else events[max(0, len(events) - recent) :]
        session._storage_update_marker = tail.head
        return session

    async def list_sessions(
        self, *, app_name: str, user_id: str | None = None
    ) -> ListSessionsResponse:
        db = await self._clients.aio()
        sessions = []
        for info in await db.list(app=app_name, user=user_id, sort="created").all():
            session_id = unquote(info.id.rpartition("/")[2])
            if info.id == thread_id_of(app_name, info.user, session_id):
                with suppress(NotFound):
                    sessions.append(await _session(db, info.proto))
        sessions.sort(key=lambda session: (session.last_update_time, session.user_id, session.id))
        return ListSessionsResponse(sessions=sessions)

    async def delete_session(self, *, app_name: str, user_id: str, session_id: str) -> None:
        db, id = await self._clients.aio(), thread_id_of(app_name, user_id, session_id)
        await db.call(v1.DeleteRequest(thread_id=id, lease_token=held_leases.token(db, id)))

    async def get_user_state(self, *, app_name: str, user_id: str) -> dict[str, Any]:
        return await (await self._clients.aio()).user(user_id, app=app_name).state.read()

    async def append_event(self, session: Session, event: Event) -> Event:
        await self._append(session, [event])
        return event

    async def append_events(self, session: Session, events: list[Event]) -> list[Event]:
        """Store all of the events, or none."""
        await self._append(session, events)
        return list(events)

    async def _append(self, session: Session, events: list[Event]) -> None:
        if not (events := [event for event in events if not event.partial]):
            return
        async with self._appending.setdefault(id(session), asyncio.Lock()):
            try:
                reply = await self._store(session, events)
            except NotFound:
                raise SessionNotFoundError(f"Session {session.id} not found.") from None
            except Conflict:
                raise _stale(session) from None
            session._storage_update_marker = reply.head
            length = reply.turn_count - reply.added
            for seq, event in zip(reply.seqs, events, strict=True):
                if seq > length:  # a lower seq means that the event was already stored
                    length = seq
                    await super().append_event(session, event)
                    session.last_update_time = event.timestamp

    async def _store(self, session: Session, events: list[Event]) -> v1.AppendResponse:
        db, turns = await self._clients.aio(), [to_turn(event) for event in events]
        thread = await _thread(db, session.app_name, session.user_id, session.id)
        if not (head := session._storage_update_marker):
            # A session built by hand or from JSON has no head, so compare times instead.
            info = (await thread.info()).proto
            if info.turn_count and seconds(info.last_turn_at) > session.last_update_time:
                raise _stale(session)
            head = info.head
        if any(map(replaces_events, events)):
            mark_replaced((await read(db, thread.id)).turns, turns)
        # Derive the request id, so that a retry after a lost reply does not conflict with itself.
        attempt = hashlib.sha256(" ".join([head, *(turn.id for turn in turns)]).encode())
        request = v1.AppendRequest(
            request_id=attempt.hexdigest(),
            thread_id=thread.id,
            turns=turns,
            expected_head=head,
            skip_reused_ids=True,
            lease_token=held_leases.token(db, thread.id),
        )
        reply: v1.AppendResponse = await db.call(request)
        return reply


def thread_id_of(app_name: str, user_id: str, session_id: str) -> str:
    return composite(_TAG, app_name, user_id, session_id.strip())


async def _thread(db: Client, app_name: str, user_id: str, session_id: str) -> Thread:
    return await db.thread(thread_id_of(app_name, user_id, session_id), check=False)


async def _session(db: Client, info: v1.Thread) -> Session:
    """The session without its events."""
    _, app_name, user_id, session_id = map(unquote, info.id.split("/"))
    session = Session(
        id=session_id,
        app_name=app_name,
        user_id=user_id,
        state=await (await db.thread(info.id, check=False)).state.read(),
        last_update_time=seconds(info.last_turn_at if info.turn_count else info.created_at),
    )
    session._storage_update_marker = info.head
    return session


def _stale(session: Session) -> StaleSessionError:
    return StaleSessionError(
        f"the history of session {session.id!r} has changed since it was loaded; get it again"
    )
