"""The SDK's `SessionStore`: a thread for each transcript, and a turn for each entry."""

from contextlib import suppress
from datetime import timedelta

from claude_agent_sdk import (
    SessionKey,
    SessionListSubkeysKey,
    SessionStore,
    SessionStoreEntry,
    SessionStoreListEntry,
    SessionSummaryEntry,
    fold_session_summary,
)

from threadd import v1
from threadd.aio import Client, Error, NotFound
from threadd.common import jsontext
from threadd.integrations._fields import given
from threadd.integrations._history import json_bytes, read
from threadd.integrations._shared import AnyClient, Clients
from threadd.integrations.claude_agent import keys
from threadd.integrations.claude_agent.appender import Appender
from threadd.integrations.claude_agent.keys import Key
from threadd.integrations.claude_agent.transcript import entries_in

# The key of the record that caches the SDK's summary, with the head at which it was made.
_SUMMARY = "claude-agent/summary"


class ThreaddSessionStore(SessionStore):
    """Stores transcripts in the same threads that `threadd import` would make of their files.

    A thread gets the `user`, `app` and `ttl` that it lacks.
    """

    def __init__(
        self,
        *,
        client: AnyClient | None = None,
        user: str | None = None,
        app: str | None = None,
        ttl: float | timedelta | None = None,
    ) -> None:
        self._clients = Clients(client)
        self._appender = Appender(self._clients, given(user=user, app=app, ttl=ttl))

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        encoded = [json_bytes(entry) for entry in entries]
        await self._appender.append(Key.of(key), encoded)

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        db = await self._clients.aio()
        thread_id, thread = await keys.locate(db, Key.of(key))
        with suppress(NotFound):
            return entries_in((await read(db, thread_id)).turns) if thread else None
        return None

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        sessions = await _sessions(await self._clients.aio(), project_key)
        return [{"session_id": id, "mtime": _mtime(thread)} for id, thread in sessions.items()]

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        db, summaries = await self._clients.aio(), []
        for id, thread in (await _sessions(db, project_key)).items():
            with suppress(NotFound):
                key = SessionKey(project_key=project_key, session_id=id)
                summaries.append(await _summary(db, key, thread))
        return summaries

    async def delete(self, key: SessionKey) -> None:
        db, own = await self._clients.aio(), Key.of(key)
        _, thread = await keys.locate(db, own)
        threads = [thread] if thread else []
        if not own.subpath:
            threads += (await _subagents(db, own)).values()
        if threads:
            requests = (
                v1.DeleteRequest(thread_id=each.id, lease_token=keys.lease_token(db, each.id))
                for each in threads
            )
            await db.batch(requests, atomic=True)

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        return list(await _subagents(await self._clients.aio(), Key.of(key)))


async def _threads_with(db: Client, metadata: dict[str, str]) -> list[v1.Thread]:
    return [info.proto async for info in db.list(metadata=metadata, sort="created", ascending=True)]


async def _sessions(db: Client, project: str) -> dict[str, v1.Thread]:
    return {
        key.session: thread
        for thread in await _threads_with(db, {keys.PROJECT: project})
        if (key := keys.key_of(thread)) and not key.subpath
    }


async def _subagents(db: Client, session: Key) -> dict[str, v1.Thread]:
    """The threads under a session, by subpath."""
    found = {
        key.subpath: thread
        for thread in await _threads_with(db, session.metadata)
        if (key := keys.key_of(thread)) and key.subpath
    }
    # Imported subagents have no key. They belong to the session that holds the plain id.
    if (await keys.locate(db, session))[0] == session.plain_id:
        for thread in await _threads_with(db, {"parent_thread": session.session}):
            subpath = thread.id.removeprefix(f"{session.session}/")
            if subpath != thread.id and keys.is_only_imported(thread):
                found.setdefault(subpath, thread)
    return found


async def _summary(db: Client, key: SessionKey, thread: v1.Thread) -> SessionSummaryEntry:
    """Compute the summary on demand, since imports and truncations also change a transcript."""
    records = (await db.thread(thread.id, check=False)).records
    kept = await records.get(_SUMMARY)
    head, data = jsontext.loads_plain(kept.value) if kept else ("", {})
    if head != thread.head:
        tail = await read(db, thread.id)
        data = fold_session_summary(None, key, entries_in(tail.turns))["data"]
        with suppress(Error):  # a read-only token must still be able to list
            await records.put(_SUMMARY, json_bytes([tail.head, data]))
    return {"session_id": key["session_id"], "mtime": _mtime(thread), "data": data}


def _mtime(thread: v1.Thread) -> int:
    return thread.updated_at.ToMilliseconds()
