"""Erase leaves nothing of a user in any adapter, and an import brings all of it back."""

import pytest
from google.adk.events import EventActions
from google.genai import types
from langgraph.graph import START, MessagesState, StateGraph
from support.adk import event
from support.archives import archive_of
from support.erased import check_erased, new_secret, traces
from support.importing import SESSION, run_import

import threadd.aio
from threadd import v1
from threadd.integrations import adk
from threadd.integrations.claude_agent import ThreaddSessionStore
from threadd.integrations.langgraph import ThreaddSaver, ThreaddStore
from threadd.integrations.openai_agents import ThreaddSession

pytestmark = pytest.mark.slow

# Each function stores the text for the user in every way that its adapter can. It returns a
# function that reads all of that back through the same objects, with whatever they have cached.


async def langgraph(db, user, text):
    index = {"dims": 2, "embed": lambda texts: [[1, len(each)] for each in texts]}
    store = ThreaddStore(client=db, index=index, user_namespaces=[("memories", "{user}")])
    saver = ThreaddSaver(client=db)

    async def remember(state):
        await store.aput(("memories", user), "said", {"text": state["messages"][-1].content})
        return {"messages": [("assistant", "Noted")]}

    inner = StateGraph(MessagesState).add_node(remember).add_edge(START, "remember").compile()
    outer = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
    graph = outer.compile(checkpointer=saver, store=store)
    config = {"configurable": {"thread_id": f"chat-{user}", "user_id": user}}
    await graph.ainvoke({"messages": [("user", text)]}, config)
    await saver.acopy_thread(f"chat-{user}", f"copy-{user}")

    async def read():
        return (await graph.aget_state(config)).values, await store.asearch(("memories", user))

    return read


async def openai_agents(db, user, text):
    session = ThreaddSession(f"chat-{user}", client=db, user=user)
    await session.add_items([{"role": "user", "content": text}])
    return session.get_items


async def claude_agent(db, user, text):
    store, key = (
        ThreaddSessionStore(client=db, user=user),
        {"project_key": user, "session_id": SESSION},
    )
    entry = {"type": "user", "uuid": "1", "message": {"role": "user", "content": text}}
    keys = [key, key | {"subpath": "subagents/agent-1"}]
    for each in keys:
        await store.append(each, [entry])

    async def read():
        summaries = [each["data"] for each in await store.list_session_summaries(user)]
        return summaries, [await store.load(each) for each in keys]

    return read


async def google_adk(db, user, text):
    who = {"app_name": "airline", "user_id": user}
    sessions, memory = adk.ThreaddSessionService(client=db), adk.ThreaddMemoryService(client=db)
    files = adk.ThreaddArtifactService(client=db)
    session = await sessions.create_session(**who, session_id="1")
    await sessions.append_event(
        session, event(text, actions=EventActions(state_delta={"user:a": text}))
    )
    await memory.add_session_to_memory(session)
    places = [who | {"filename": name, "session_id": "1"} for name in ("notes", "user:notes")]
    for place in places:
        await files.save_artifact(**place, artifact=types.Part(text=text))

    async def read():
        stored = await sessions.get_session(**who, session_id="1")
        return (
            stored and stored.events,
            await sessions.get_user_state(**who),
            await memory.search_memory(**who, query=text),
            [await files.load_artifact(**place) for place in places],
        )

    return read


@pytest.mark.parametrize("adapter", [langgraph, openai_agents, claude_agent, google_adk])
async def test_nothing_of_the_user_is_left(own_daemon, tmp_path, adapter):
    user, text, home = new_secret(), new_secret(), own_daemon.home
    async with threadd.aio.connect(own_daemon.address) as adb:
        read, read_other = await adapter(adb, user, text), await adapter(adb, "other", "theirs")
        before = await read(), await read_other()
        assert text in repr(before[0])
        assert {secret for secret, *_ in traces([user, text], home)} == {user, text}
        with own_daemon.connect() as db:
            archive = archive_of(db, tmp_path / "archive", v1.DumpUserRequest(user=user))
            db.erase(user)
            db.compact()
            assert text not in repr(await read())
            check_erased([user, text], home)
            assert run_import(db, archive).notices == []
        assert (await read(), await read_other()) == before
