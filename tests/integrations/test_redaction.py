"""An adapter that was running neither returns a redacted text nor writes it again."""

import pytest
from google.adk.errors import StaleSessionError
from support.adk import MIA, event
from support.importing import SESSION

from threadd import v1
from threadd.integrations import adk
from threadd.integrations.claude_agent import ThreaddSessionStore
from threadd.integrations.openai_agents import ThreaddSession

KEY = "hunter2"


def is_stored(db):
    return KEY in str(db.stream(v1.DumpRequest(all=True)).all())


async def test_openai_agents(db, adb):
    session = ThreaddSession("chat", client=adb)
    await session.add_items([{"role": "user", "content": f"It is {KEY}"}])
    for _ in range(2):  # The second read is served from the client's cache.
        assert KEY in repr(await session.get_items())
    db.redact(KEY)
    await session.add_items([{"role": "user", "content": "Go on"}])
    assert [item["content"] for item in await session.get_items()] == ["It is [REDACTED]", "Go on"]
    assert not is_stored(db)


async def test_adk(db, adb):
    sessions, memory = adk.ThreaddSessionService(client=adb), adk.ThreaddMemoryService(client=adb)
    stale = await sessions.create_session(**MIA, session_id="1", state={"user:key": KEY})
    await sessions.append_event(stale, event(f"My password is {KEY}"))
    await memory.add_session_to_memory(stale)
    assert KEY in repr(await sessions.get_session(**MIA, session_id="1"))
    db.redact(KEY)

    with pytest.raises(StaleSessionError):
        await sessions.append_event(stale, event("Go on"))
    await memory.add_session_to_memory(stale)
    await memory.add_events_to_memory(**MIA, events=stale.events, session_id="1")
    fresh = await sessions.get_session(**MIA, session_id="1")
    await sessions.append_event(fresh, event("Go on"))
    (recalled,) = (await memory.search_memory(**MIA, query="password")).memories
    assert recalled.content.parts[0].text == "My password is [REDACTED]"
    assert (KEY in repr(fresh), is_stored(db)) == (False, False)


async def test_claude_agent(db, adb):
    def said(uuid, text):
        return {"type": "user", "uuid": uuid, "message": {"role": "user", "content": text}}

    store, key = ThreaddSessionStore(client=adb), {"project_key": "loom", "session_id": SESSION}
    first = [said("1", f"It is {KEY}"), {"type": "custom-title", "customTitle": f"About {KEY}"}]
    await store.append(key, first)
    assert KEY in repr(await store.load(key))
    assert KEY in repr(await store.list_session_summaries("loom"))
    db.redact(KEY)

    await store.append(key, [first[0], said("2", "Go on") | {"cwd": "/srv/loom"}])
    assert len(loaded := await store.load(key)) == 3
    assert KEY not in repr((loaded, await store.list_session_summaries("loom")))
    assert (db.thread(SESSION).info().title, is_stored(db)) == ("About [REDACTED]", False)
