from datetime import UTC, datetime

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command, interrupt
from support.graphs import CHAT, STATES, Delta, chain, echo, held, history, said, say, shown

from threadd.integrations.langgraph import ThreaddSaver, ThreaddStore

COPY = {"configurable": {"thread_id": "copy"}}

every_state = pytest.mark.parametrize("state", STATES)


def confirm(state):
    if state["messages"][-1].content == "ASK":
        return {"messages": [AIMessage(interrupt("Sure?"), id="answer")]}


def test_sqlite_checkpoints_are_copied_as_they_are(db, saver):
    with SqliteSaver.from_conn_string(":memory:") as source:
        say(chain(source, echo, confirm), "a", "ask")
        say(chain(source), "b", config=COPY)
        expected = list(source.list(None))
        assert saver.copy_from(source, ["copy"]) == 3
        assert [info.id for info in db.list()] == ["copy"]
        assert saver.copy_from(source) == len(expected)
    assert list(saver.list(None)) == expected
    chain(saver, echo, confirm).invoke(Command(resume="yes"), CHAT)
    assert shown(db) == ["a", "A", "ask", "ASK", "yes"]


async def test_an_async_saver_is_copied(db, saver):
    async with AsyncSqliteSaver.from_conn_string(":memory:") as source:
        await chain(source).ainvoke(said("a"), CHAT)
        assert await saver.acopy_from(source) == 3
    assert shown(db) == ["a", "A"]


@every_state
def test_every_channel_is_copied_and_a_second_copy_catches_up(db, saver, state):
    source = InMemorySaver()
    theirs, ours = chain(source, state=state), chain(saver, state=state)
    say(theirs, "a")
    saver.copy_from(source)
    say(theirs, "b")
    theirs.update_state(CHAT, {"messages": [RemoveMessage("b")]})
    saver.copy_from(source)
    assert history(ours) == history(theirs)
    say(ours, "c")
    assert held(ours) == shown(db) == list("aABcC")


@every_state
@pytest.mark.parametrize("exists", [False, True])
def test_a_copied_thread_is_on_its_own(db, saver, state, exists):
    graph = chain(saver, state=state)
    say(graph, "a")
    if exists:
        db.create("copy")
    saver.copy_thread("chat", "copy")
    assert history(graph, COPY) == history(graph)
    assert exists or db.thread("copy").info().lineage.source_id == "chat"
    saver.delete_thread("chat")
    say(graph, "b", config=COPY)
    assert (
        held(chain(ThreaddSaver(client=db), state=state), COPY) == shown(db, "copy") == list("aAbB")
    )


def test_a_pruned_delta_channel_is_copied_whole(daemon, namespace, saver):
    say(chain(saver, state=Delta), "a", "b")
    saver.prune(["chat"])
    with daemon.connect(namespace=namespace + "2") as other:
        assert ThreaddSaver(client=other).copy_from(saver) == 1
        assert held(chain(ThreaddSaver(client=other), state=Delta)) == shown(other) == list("aAbB")


def test_a_copy_keeps_dates_and_the_user(db, saver):
    source, days = InMemorySaver(), [datetime(2024, 3, day, tzinfo=UTC) for day in (1, 9)]
    config = {"configurable": {"thread_id": "chat", "checkpoint_ns": "", "user_id": "mia"}}
    for version, day in enumerate(days, 1):
        values, versions = {"messages": ["a", "b"][:version]}, {"messages": version}
        dated = {"ts": day.isoformat(), "channel_values": values, "channel_versions": versions}
        source.put(config, empty_checkpoint() | dated, {}, versions)
    saver.copy_from(source)
    info = db.thread("chat").info()
    assert [info.created_at, info.updated_at, info.user] == [*days, "mia"]
    assert [turn.created_at for turn in db.thread("chat").turns()] == days


def test_a_store_is_copied_with_its_times(db):
    ours = ThreaddStore(client=db)
    with SqliteStore.from_conn_string(":memory:") as source:
        source.setup()
        source.put(("mia",), "name", {"text": "Mia"})
        for number in range(120):
            source.put(("mia", "likes"), str(number), {"n": number})
        source.conn.execute("UPDATE store SET created_at = '2024-03-01 09:00:00'")
        source.conn.execute("UPDATE store SET updated_at = '2024-03-09 09:00:00'")
        assert ours.copy_from(source) == 121
        ours.put(("mia",), "name", {"text": "Mia L."})
        assert ours.copy_from(source) == 0
    item = ours.get(("mia", "likes"), "119")
    assert (item.value, item.created_at.day, item.updated_at.day) == ({"n": 119}, 1, 9)
    assert ours.get(("mia",), "name").value == {"text": "Mia L."}


async def test_a_copied_store_is_indexed_anew(adb):
    source = InMemoryStore()
    source.put(("mia",), "seat", {"text": "seat"})
    index = {"dims": 1, "embed": lambda texts: [[1.0] for _ in texts]}
    ours = ThreaddStore(client=adb, index=index)
    assert await ours.acopy_from(source) == 1
    assert [item.score for item in await ours.asearch(("mia",), query="seat")] == [1]
