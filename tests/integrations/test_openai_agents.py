import asyncio
import json
import random
import warnings
from types import SimpleNamespace

import pytest
from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool
from agents.extensions.memory import EncryptedSession
from agents.memory import OpenAIResponsesCompactionSession, Session
from agents.testing import ScriptedModel, assistant_message, function_call
from support.daemons import paused

import threadd
import threadd.aio
from threadd.integrations.openai_agents import ThreaddSession
from threadd.testing import Daemon

QUIET = RunConfig(tracing_disabled=True)
SUMMARY = {"type": "compaction", "id": "c1", "encrypted_content": "so far"}
ITEMS = [
    {"role": "user", "content": "Hi"},
    {"role": "user", "content": 'blå "\\ \x00 \ud83d 🛫'},
    {"id": "same", "role": "assistant", "content": [{"type": "output_text", "text": "A"}]},
    {"id": "same", "role": "assistant", "content": [{"type": "output_text", "text": "B"}]},
    {"type": "function_call", "id": "same", "call_id": "c", "name": "f", "arguments": "{"},
    {"type": "function_call_output", "call_id": "c", "output": "", "n": [10**30, 0.1, -0.0, 1e-7]},
    {"type": "reasoning", "id": "r", "summary": []},
    {"type": "invented_next_year", "nested": {"a": None}},
    {"type": "response.output_text.delta"},
    {"role": "narrator", "content": 7},
    {"score": float("inf")},
    {},
]


def said(text, role="user"):
    return {"role": role, "content": text}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
async def test_generated_operations_give_what_sqlite_gives(adb, seed):
    rng = random.Random(seed)
    settings = rng.choice([None, {"limit": 3}])
    ours = ThreaddSession("s", client=adb, session_settings=settings)
    theirs = SQLiteSession("s", session_settings=settings)
    assert isinstance(ours, Session)
    for _ in range(50):
        name, *arguments = rng.choices(
            [
                ("add_items", rng.choices(ITEMS, k=rng.randrange(5))),
                ("get_items", rng.choice([None, 0, 1, 4, 1000])),
                ("pop_item",),
                ("clear_session",),
            ],
            weights=[6, 6, 3, 1],
        )[0]
        results = [await getattr(session, name)(*arguments) for session in (ours, theirs)]
        assert json.dumps(results[0]) == json.dumps(results[1]), (name, arguments)
    theirs.close()


async def test_a_runner_with_a_tool_and_a_handoff_leaves_an_ordinary_thread(adb):
    @function_tool
    def find_flight(day: str) -> str:
        return f"SK4455 on {day}"

    async def converse(session):
        model = ScriptedModel(
            [
                [function_call("transfer_to_rebooking", {}, call_id="c1")],
                [function_call("find_flight", {"day": "Friday"}, call_id="c2")],
                [assistant_message("You are on SK4455.")],
                [assistant_message("Bon voyage.")],
            ]
        )
        rebooking = Agent(name="rebooking", model=model, tools=[find_flight])
        desk = Agent(name="desk", model=model, handoffs=[rebooking])
        for text in ("Move my flight", "Thanks"):
            await Runner.run(desk, text, session=session, run_config=QUIET)
        return model.last_call.input, await session.get_items()

    ours = ThreaddSession("support:42", client=adb, user="mia", tags=["vip"])
    assert await converse(ours) == await converse(SQLiteSession("support:42"))

    [hit] = await adb.search("SK4455", user="mia").all()
    assert (hit.thread.title, hit.thread.tags) == ("Move my flight", ["openai-agents", "vip"])
    chat = await adb.thread("support:42")
    turns = await chat.turns(start=4).all()
    assert turns[0].parts[0].tool_call.name == "find_flight"
    assert [(turn.role, turn.text) for turn in turns[1:]] == [
        ("tool", "SK4455 on Friday"),
        ("assistant", "You are on SK4455."),
        ("user", "Thanks"),
        ("assistant", "Bon voyage."),
    ]


def test_run_sync_needs_no_arguments(daemon, db, monkeypatch):
    monkeypatch.setenv("THREADD_ADDR", daemon.address)
    monkeypatch.setenv("THREADD_NAMESPACE", db.namespace)
    agent = Agent(name="desk", model=ScriptedModel([[assistant_message("Yes")]] * 3))
    with asyncio.Runner(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            Runner.run_sync(agent, "Hello?", session=ThreaddSession("s"), run_config=QUIET)
    assert not [warning for warning in caught if "_Pool" in str(warning.message)]
    assert [turn.text for turn in db.thread("s").turns()] == ["Hello?", "Yes"] * 3


async def test_reading_makes_no_thread_and_a_negative_limit_gives_nothing(adb):
    session = ThreaddSession("s", client=adb)
    assert (await session.get_items(), await session.pop_item()) == ([], None)
    await session.clear_session()
    assert await adb.list().all() == []
    await session.add_items([said("Hi")])
    assert await session.get_items(-1) == []
    with pytest.raises(threadd.InvalidInput, match="session_id"):
        ThreaddSession("")


async def test_racing_sessions_lose_nothing_and_pop_each_item_once(adb):
    sessions = [ThreaddSession("s", client=adb) for _ in range(8)]
    await asyncio.gather(*(s.add_items([said(str(n))]) for n, s in enumerate(sessions)))
    popped = await asyncio.gather(*(session.pop_item() for session in sessions))
    assert sorted(item["content"] for item in popped) == list("01234567")


async def test_other_programs_turns_are_shown_as_their_text(adb):
    session = ThreaddSession("s", client=adb)
    await session.add_items([said("One")])
    chat = await adb.thread("s")
    events = [threadd.Turn.new(role="event", text="Ticket reissued")] * 5
    await chat.append(said([{"type": "text", "text": "Two"}], "assistant"), format="anthropic")
    await chat.append(*events)
    both = [said("One"), said("Two", "assistant")]
    assert await session.get_items() == await session.get_items(2) == both
    assert await session.get_items(1) == both[1:]
    assert await session.pop_item() == both[1]
    assert await session.get_items() == both[:1]


async def append(adb, message):
    await (await adb.thread("s")).append(message)


def compacting(session, meanwhile=None):
    async def compact(**_):
        if meanwhile:
            await meanwhile()
        return SimpleNamespace(output=[SUMMARY], usage=None)

    return OpenAIResponsesCompactionSession(
        "s",
        session,
        client=SimpleNamespace(responses=SimpleNamespace(compact=compact)),
        compaction_mode="input",
        should_trigger_compaction=lambda _: True,
    )


async def run_once(session):
    agent = Agent(name="desk", model=ScriptedModel([[assistant_message("Yes")]]))
    await Runner.run(agent, "Hello?", session=session, run_config=QUIET)


async def by_hand(session):
    await session.run_compaction({"force": True})


@pytest.mark.parametrize("compact", [run_once, by_hand])
async def test_a_crash_after_any_write_of_a_compaction_leaves_a_history(adb, monkeypatch, compact):
    session = ThreaddSession("s", client=adb)
    await session.add_items([said("Old"), said("Older", "assistant")])
    call, left = adb.call, []

    async def look_after(request):
        reply = await call(request)
        left.append(await session.get_items())
        return reply

    monkeypatch.setattr(adb, "call", look_after)
    await compact(compacting(session))
    assert left.pop() == [SUMMARY]
    assert all(items[0] == said("Old") for items in left), "ATOMIC"


async def test_compaction_keeps_what_the_model_did_not_see_as_sqlite_does(adb):
    results = []
    for session in (
        ThreaddSession("s", client=adb, session_settings={"limit": 2}),
        SQLiteSession("s", session_settings={"limit": 2}),
    ):
        output = {"type": "function_call_output", "call_id": "c", "output": "cut off"}
        call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
        await session.add_items([said("Old"), call, output, said("Newer")])
        await run_once(compacting(session))
        results.append(await session.get_items(100))
    assert results[0] == results[1] == [said("Old"), call, output, SUMMARY]


@pytest.mark.parametrize("compact", [run_once, by_hand])
async def test_compaction_keeps_the_transcript(db, adb, compact):
    session = ThreaddSession("s", client=adb)
    await session.add_items([said("Be brief.", "system"), said("booking ZX81")])
    await append(adb, said("Kari here", "assistant"))
    for _ in range(2):
        await compact(compacting(session))
        await session.add_items([said("Next")])
        assert await session.get_items() == await session.get_items(5) == [SUMMARY, said("Next")]
    assert [turn.text for turn in db.thread("s").turns(start=2, end=3)] == [
        "booking ZX81",
        "Kari here",
    ]
    assert [hit.thread.title for hit in db.search("ZX81")] == ["booking ZX81"]
    assert db.thread("s").context("openai-responses")["input"][1:] == [SUMMARY, said("Next")]


async def test_popping_after_a_compaction_brings_nothing_back(db, adb):
    session = ThreaddSession("s", client=adb)
    await session.add_items([said("Kept"), said("Old", "assistant")])
    await session._atomic_replace_items([said("Kept"), SUMMARY])
    popped = [await session.pop_item() for _ in range(3)]
    assert popped == [SUMMARY, said("Kept"), None]
    assert [turn.text for turn in db.thread("s").turns() if turn.text] == ["Kept", "Old"]
    await session.clear_session()
    assert db.thread("s").turns().all() == []


async def test_another_programs_summary_takes_the_place_of_its_turns(adb):
    session = ThreaddSession("s", client=adb)
    await session.add_items([said("Be brief.", "system"), *map(said, "abc")])
    await append(adb, threadd.Turn.new(role="user", text="So far", replaces=(1, 3)))
    items = [said("Be brief.", "system"), said("So far"), said("c")]
    assert await session.get_items() == items
    assert [await session.get_items(limit) for limit in (1, 2)] == [items[2:], items[1:]]
    assert await session.pop_item() == items.pop()
    assert await session.get_items() == items


async def test_compaction_gives_way_to_another_writer(adb):
    session = ThreaddSession("s", client=adb)
    await run_once(compacting(session, lambda: session.add_items([said("Wait")])))
    items = await session.get_items()
    assert (len(items), items[-1]) == (3, said("Wait"))


async def test_compaction_does_not_get_around_a_subclass(adb):
    class Marking(ThreaddSession):
        async def add_items(self, items):
            await super().add_items([item | {"mark": 1} for item in items])

    session = Marking("s", client=adb)
    await session.add_items([said("Old")])
    await by_hand(compacting(session))
    assert await session.get_items() == [SUMMARY | {"mark": 1}]
    assert (await (await adb.thread("s")).turns().all())[0].text == "Old"


async def test_an_encrypted_session_is_kept_and_compacted_unread(adb):
    stored = ThreaddSession("s", client=adb)
    session = EncryptedSession("s", compacting(stored), encryption_key="a key for a test")
    await run_once(session)
    assert await session.get_items() == [SUMMARY]
    *_, turn = await (await adb.thread("s")).turns().all()
    assert (turn.role, turn.format, turn.text) == ("event", "openai-agents", "")


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("item", [said("once"), {"role": "narrator", "content": 7}])
async def test_a_write_that_is_cancelled_at_any_point_settles_first_and_once(adb, exists, item):
    for steps in range(30):
        session, before = ThreaddSession(f"s{steps}", client=adb), [said("old")] * exists
        await session.add_items(before)
        adding = asyncio.create_task(session.add_items([item]))
        await asyncio.sleep(0)
        for _ in range(steps):
            await asyncio.sleep(0.0001)
        was_running = adding.cancel()
        await asyncio.wait([adding])
        assert adding.cancelled() == was_running
        assert await session.get_items() == [*before, item], "ONCE"


async def test_writes_that_are_cancelled_again_and_again_wait_for_the_daemon(own_daemon):
    async with threadd.aio.connect(own_daemon.address) as db:
        sessions = [ThreaddSession(str(number), client=db) for number in range(20)]
        with paused(own_daemon):
            tasks = [asyncio.create_task(each.add_items([said("once")])) for each in sessions]
            for _ in range(3):
                await asyncio.sleep(0.01)
                assert all(task.cancel() for task in tasks)
        await asyncio.wait(tasks)
        assert all(task.cancelled() for task in tasks)
        assert [await each.get_items() for each in sessions] == [[said("once")]] * 20


async def test_an_item_may_fill_the_limit_on_turns():
    item = said("x" * 90_000)
    with Daemon(flags=["--max-turn-bytes", "100000"]) as daemon, daemon.connect() as db:
        session = ThreaddSession("s", client=db)
        await session.add_items([item])
        assert await session.get_items() == [item]
        assert [turn.text for turn in db.thread("s").turns()] == [item["content"]]
        with pytest.raises(threadd.InvalidInput, match="max_turn_bytes"):
            await session.add_items([said("x" * 110_000)])
