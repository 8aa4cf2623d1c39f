"""Runs of the OpenAI Agents SDK beside leases, watchers and imports."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from agents import Agent, RunConfig, Runner, SQLiteSession, Usage, function_tool
from agents.extensions.memory import AdvancedSQLiteSession
from agents.testing import ScriptedModel, assistant_message, function_call
from support.drafts import first_draft
from support.importing import run_import, texts, threads

from threadd.integrations.openai_agents import ThreaddSession

QUIET = RunConfig(tracing_disabled=True)
USAGE = Usage(
    requests=1,
    input_tokens=10,
    output_tokens=3,
    input_tokens_details={"cached_tokens": 4, "cache_write_tokens": 0},
)


@function_tool
def tide() -> str:
    return "14:10"


def desk(*replies):
    steps = [[assistant_message(r) if isinstance(r, str) else r] for r in replies]
    return Agent(name="desk", model=ScriptedModel(steps, default_usage=USAGE), tools=[tide])


async def test_locked_runs_take_turns(db, adb):
    async def run(text):
        agent, session = desk(text.upper()), ThreaddSession("s", client=adb, user="mia", ttl=60)
        async with (await adb.thread("s", create=True)).lock(wait=True):
            await Runner.run(agent, text, session=session, run_config=QUIET)
        return len(agent.model.last_call.input)

    assert sorted(await asyncio.gather(*map(run, "abc"))) == [1, 3, 5]
    info = db.thread("s").info()
    assert (info.user, info.proto.ttl.seconds) == ("mia", 60)


async def test_a_run_sees_accepted_messages_once(db, adb):
    chat, agent = await adb.create("s"), desk("B", "C")
    for burst in ("ab", "c"):
        await chat.enqueue(*({"role": "user", "content": text} for text in burst))
        async with chat.lock(wait=True):
            await chat.accept()
            await Runner.run(agent, [], session=ThreaddSession("s", client=adb), run_config=QUIET)
    asked = [item["content"] for item in agent.model.last_call.input if item["role"] == "user"]
    assert (asked, texts(db, "s")) == (list("abc"), list("abBcC"))


def test_a_blocking_lock_covers_every_write(db):
    session = ThreaddSession("s", client=db)
    with asyncio.Runner(), db.create("s").lock():
        Runner.run_sync(desk("A"), "a", session=session, run_config=QUIET)
        assert asyncio.run(session.pop_item())["role"] == "assistant"
        asyncio.run(session.clear_session())
    assert texts(db, "s") == []


@pytest.mark.parametrize("with_hooks", [False, True])
async def test_a_streamed_run_makes_drafts_and_is_paid_for_once(db, adb, with_hooks):
    session, chat = ThreaddSession("s", client=adb), db.create("s")
    agent = desk(function_call("tide", {}, call_id="c"), "At 14:10.")
    hooks = session.hooks() if with_hooks else None
    with chat.watch(timeout=30) as events, chat.lock():
        result = Runner.run_streamed(agent, "When?", session=session, hooks=hooks, run_config=QUIET)
        assert [event async for event in session.stream(result)]
        (call, first_cause), (reply, cause) = first_draft(events), first_draft(events)
    assert [(d.tool_call.id, d.tool_call.name + d.tool_call.arguments) for d in call] == [
        ("c", "tide"),
        ("c", "{}"),
    ]
    assert ("".join(d.text for d in reply), first_cause, cause) == ("At 14:10.", *["appended"] * 2)
    usage = chat.info().usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (12, 8, 6)


async def test_hooks_record_the_usage_of_a_run_that_is_not_streamed(db, adb):
    session = ThreaddSession("s", client=adb)
    await Runner.run(desk("A"), "a", session=session, hooks=session.hooks(), run_config=QUIET)
    assert db.thread("s").info().usage.output_tokens == 3


async def test_an_imported_database_goes_on_where_it_was(db, adb, tmp_path):
    path = tmp_path / "sessions.db"
    old, other = SQLiteSession("s", path), SQLiteSession("t", path, "my_sessions", "my_items")
    agent = desk(function_call("tide", {}, call_id="c"), "At 14:10.", "Bye.")
    await Runner.run(agent, "When?", session=old, run_config=QUIET)
    await other.add_items([{"role": "user", "content": "blå"}, {"__enc__": 1, "payload": "x"}])
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE agent_messages SET created_at = '2024-03-01 09:00:00'")
    assert run_import(db, path).added == 2
    await Runner.run(agent, "Thanks", session=old, run_config=QUIET)
    assert run_import(db, path).turns_added == 2
    for source in (old, other):
        session = ThreaddSession(source.session_id, client=adb)
        assert await session.get_items() == await source.get_items()
        source.close()
    info = db.thread("s").info()
    assert (info.title, info.created_at.year, info.tags) == ("When?", 2024, ["openai-agents"])


async def test_a_damaged_item_is_reported_and_the_rest_imported(db, tmp_path):
    old = SQLiteSession("s", path := tmp_path / "sessions.db")
    await old.add_items([{"role": "user", "content": text} for text in "abc"])
    old.close()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE agent_messages SET message_data = '{' WHERE id = 2")
    assert (run_import(db, path).skipped, texts(db, "s")) == (1, ["a", "c"])


async def test_the_branches_of_an_advanced_session_become_forks(db, tmp_path):
    path = tmp_path / "sessions.db"
    old = AdvancedSQLiteSession(session_id="s", db_path=path, create_tables=True)
    agent = desk("A", "B", "C")
    for text in "ab":
        await Runner.run(agent, text, session=old, run_config=QUIET)
    await old.create_branch_from_turn(2)
    await Runner.run(agent, "c", session=old, run_config=QUIET)
    old.close()
    run_import(db, path)
    (fork,) = set(threads(db)) - {"s"}
    assert (texts(db, "s"), texts(db, fork)) == (list("aAbB"), list("aAcC"))
