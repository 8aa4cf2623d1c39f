import asyncio
import random
from datetime import date

import pytest
from google.adk.agents import LlmAgent
from google.adk.errors import StaleSessionError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event, EventActions
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner, Runner
from google.adk.sessions import BufferedSessionService, InMemorySessionService, Session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.tools import ToolContext, load_memory
from google.genai import types
from support.adk import APP, MIA, event, outcome

import threadd
from threadd.integrations.adk import (
    ThreaddArtifactService,
    ThreaddMemoryService,
    ThreaddSessionService,
)

KEY = {**MIA, "session_id": "s"}
PARTS = [
    types.Part(text="blå 🛫"),
    types.Part(text="hm", thought=True, thought_signature=b"\xff\xfe"),
    types.Part.from_bytes(data=b"\xfb\xff\x00", mime_type="image/png"),
    types.Part.from_function_call(name="f", args={"n": 10**30, "none": None}),
    types.Part.from_function_response(name="f", response={"result": [0.1, None]}),
    types.Part.from_executable_code(code="1", language="PYTHON"),
    types.Part(),
]


@pytest.fixture
def service(adb):
    return ThreaddSessionService(client=adb)


def plain(result):
    """A session, or a list of them, without the one thing that differs: when it was made."""
    if hasattr(result, "sessions"):
        return [plain(session) for session in result.sessions]
    if isinstance(result, Session):
        return result.model_dump() | {"last_update_time": min(result.last_update_time, 1e9)}
    return result


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
async def test_generated_operations_give_what_the_in_memory_service_gives(service, seed):
    rng, services = random.Random(seed), (service, InMemorySessionService())
    delivered = []

    def state():
        keys = rng.sample(["a", "b", "", "user:a", "app:a", "temp:a", "user:app:a"], 2)
        return {key: rng.choice([None, 1, 0.1, 10**30, "å", {"x": [None]}]) for key in keys}

    def new_event():
        content = types.Content(
            role=rng.choice(["user", "model", None, "narrator"]),
            parts=rng.sample(PARTS, rng.randrange(3)),
        )
        return Event(
            id=rng.choice("xyz"),
            author=rng.choice(["user", "desk"]),
            content=rng.choice([content, content, None]),
            actions=EventActions(state_delta=state()),
            partial=rng.choice([None, None, None, True]),
            long_running_tool_ids=rng.choice([None, {"c1", "c2"}]),
            timestamp=9e8 + rng.random() * 100,
        )

    async def append(service, key, events):
        if session := await service.get_session(**key):
            copies = [each.model_copy(deep=True) for each in events]
            return await service.append_events(session, copies), plain(session)

    for _ in range(70):
        # Joined without care, these names would collide.
        app, user = rng.choice([("a", "b/c"), ("a", "b/c"), ("a/b", "c"), ("a", "b%2Fc")])
        owner = {"app_name": app, "user_id": user}
        key = owner | {"session_id": rng.choice(["s", " s ", "t/u"])}
        config = GetSessionConfig(
            num_recent_events=rng.choice([None, 0, 2]), after_timestamp=rng.choice([None, 9e8 + 50])
        )
        fresh = new_event()
        lasting = {k: v for k, v in fresh.actions.state_delta.items() if k != "temp:a"}
        delivered.append(fresh.model_copy(update={"actions": EventActions(state_delta=lasting)}))
        method, arguments = rng.choices(
            [
                ("create_session", key | {"state": state()}),
                (None, [fresh, *rng.choices(delivered[-4:], k=2)]),
                ("get_session", key | {"config": config}),
                ("list_sessions", owner | {"user_id": rng.choice([user, None])}),
                ("get_user_state", owner),
                ("delete_session", key),
            ],
            weights=[4, 7, 5, 2, 1, 1],
        )[0]
        ours, theirs = [
            plain(
                await outcome(
                    getattr(s, method)(**arguments) if method else append(s, key, arguments)
                )
            )
            for s in services
        ]
        assert ours == theirs, (method, arguments)


class Script(BaseLlm):
    model: str = "scripted"
    replies: list

    async def generate_content_async(self, llm_request, stream=False):
        reply = self.replies.pop(0)
        yield LlmResponse(
            content=types.ModelContent(await reply() if callable(reply) else reply),
            model_version="scripted-1",
            usage_metadata={"prompt_token_count": 10, "candidates_token_count": 2},
        )


async def rebook(day: str, tool_context: ToolContext) -> dict:
    tool_context.state.update({"day": day, "user:seat": "12A", "temp:draft": object()})
    await tool_context.save_artifact("ticket.txt", types.Part(text=f"SK4455 on {day}"))
    return {"flight": "SK4455"}


def desk(*replies):
    return LlmAgent(name="desk", model=Script(replies=list(replies)), tools=[rebook, load_memory])


def on_threadd(agent, client=None):
    return Runner(
        agent=agent,
        app_name=APP,
        session_service=ThreaddSessionService(client=client),
        artifact_service=ThreaddArtifactService(client=client),
        memory_service=ThreaddMemoryService(client=client),
        auto_create_session=True,
    )


async def run(runner, text, session_id="s"):
    message = types.UserContent(text)
    events = runner.run_async(user_id="mia", session_id=session_id, new_message=message)
    return [each async for each in events]


async def test_a_runner_behaves_as_in_memory_and_leaves_an_ordinary_thread(adb):
    def agent():
        call = types.Part.from_function_call
        return desk(
            call(name="rebook", args={"day": "Friday"}),
            "You fly on Friday.",
            call(name="load_memory", args={"query": "Friday"}),
            "On Friday.",
        )

    async def converse(runner):
        for name in "st":
            await runner.session_service.create_session(**MIA, session_id=name)
        first, *_ = await run(runner, "Move my flight")
        session = await runner.session_service.get_session(**KEY)
        await runner.memory_service.add_session_to_memory(session)
        ticket = await runner.artifact_service.load_artifact(**KEY, filename="ticket.txt")
        await run(runner, "When do I fly?", "t")
        _, _, recalled, _ = (await runner.session_service.get_session(**MIA, session_id="t")).events
        assert "You fly on Friday." in recalled.model_dump_json()
        await runner.rewind_async(
            user_id="mia", session_id="s", rewind_before_invocation_id=first.invocation_id
        )
        rewound = await runner.session_service.get_session(**KEY)
        gone = await runner.artifact_service.load_artifact(**KEY, filename="ticket.txt")
        return session.state, [each.author for each in rewound.events], ticket, rewound.state, gone

    ours = await converse(on_threadd(agent(), adb))
    assert ours == await converse(InMemoryRunner(agent(), app_name=APP))
    assert ours[0] == {"day": "Friday", "user:seat": "12A"}

    [hit] = await adb.search("SK4455", app=APP, user="mia").all()
    info = hit.thread
    assert (info.id, info.title, info.usage.input_tokens) == (
        "adk/airline/mia/s",
        "Move my flight",
        20,
    )
    turns = await (await adb.thread(info.id)).turns().all()
    assert [(turn.role, turn.author, turn.text) for turn in turns] == [
        ("user", "user", "Move my flight"),
        ("assistant", "desk", ""),
        ("tool", "desk", '{"flight":"SK4455"}'),
        ("assistant", "desk", "You fly on Friday."),
        ("event", "user", ""),
    ]
    assert (turns[1].parts[0].tool_call.name, turns[1].model) == ("rebook", "scripted-1")
    assert await adb.user("mia", app=APP).state.read() == {"seat": "12A"}


def test_the_blocking_runner_needs_no_arguments(daemon, db, monkeypatch):
    monkeypatch.setenv("THREADD_ADDR", daemon.address)
    monkeypatch.setenv("THREADD_NAMESPACE", db.namespace)
    runner = on_threadd(desk("One", "Two"))
    for _ in range(2):  # each on an event loop of its own
        list(runner.run(user_id="mia", session_id="s", new_message=types.UserContent("Go")))
    texts = [turn.text for turn in db.thread("adk/airline/mia/s").turns()]
    assert texts == ["Go", "One", "Go", "Two"]


async def test_of_two_runners_on_one_history_the_overtaken_one_is_stale(adb, service):
    async def overtake():
        await run(on_threadd(desk("Fast"), adb), "Second")
        return "Slow"

    with pytest.raises(StaleSessionError):
        await run(on_threadd(desk(overtake), adb), "First")
    events = (await service.get_session(**KEY)).events
    assert [each.content.parts[0].text for each in events] == ["First", "Second", "Fast"]


async def test_writes_to_metadata_and_state_make_no_runner_stale(adb):
    async def meddle():
        chat = await adb.thread("adk/airline/mia/s")
        await chat.update(title="Mine", tags=["urgent"], metadata={"ticket": "7"})
        await chat.state.update({"note": 1, "user:note": 2})
        return "Done"

    [reply] = await run(on_threadd(desk(meddle), adb), "Go")
    assert reply.content.parts[0].text == "Done"


async def test_a_refused_append_changes_neither_the_store_nor_the_session(service):
    session = await service.create_session(**KEY)
    with pytest.raises(threadd.InvalidInput, match="max_state_value_bytes"):
        await service.append_events(session, [event("Hi"), event("Big", state={"k": "x" * 2**20})])
    assert plain(await service.get_session(**KEY)) == plain(session)
    assert session.events == []
    await service.delete_session(**KEY)
    with pytest.raises(SessionNotFoundError):
        await service.append_event(session, event("Hi"))
    await service.create_session(**KEY)
    with pytest.raises(StaleSessionError):
        await service.append_event(session, event("Hi"))


async def test_neither_shared_tasks_nor_a_lost_answer_make_a_session_stale(service):
    session = await service.create_session(**KEY)
    await asyncio.gather(*(service.append_event(session, event(text)) for text in "abc"))
    last = event("d", state={"app:n": 1, "n": 2, "m": 3})
    await service.append_event(session.model_copy(deep=True), last)
    await service.append_event(session, last)
    await service.append_event(session, event("e"))
    assert plain(await service.get_session(**KEY)) == plain(session)
    assert len(session.events) == 5


async def test_a_session_that_went_through_json_is_judged_by_its_time(service):
    session = await service.create_session(**KEY)
    await service.append_event(session, event("a"))
    first, second = (Session.model_validate_json(session.model_dump_json()) for _ in range(2))
    await service.append_event(first, event("b"))
    with pytest.raises(StaleSessionError):
        await service.append_event(second, event("c"))


async def test_adks_buffer_works_on_top(service):
    buffered = BufferedSessionService(service)
    session = await buffered.create_session(**KEY)
    for text in "abc":
        await buffered.append_event(session, event(text))
    await buffered.flush()
    assert (await service.get_session(**KEY)).events == session.events


async def test_what_json_cannot_hold_is_converted_and_not_refused(service):
    odd = {"day": date(2026, 1, 2), "pair": (1, 2), "nan": float("nan"), "cut": "\ud83d"}
    session = await service.create_session(**KEY, state={"user:day": odd["day"]})
    await service.append_event(session, event("cut \ud83d", state=odd))
    stored = await service.get_session(**KEY)
    converted = {"day": "2026-01-02", "pair": [1, 2], "nan": None, "cut": "\ud83d"}
    assert stored.state == converted | {"user:day": "2026-01-02"}
    assert stored.events[0].content == session.events[0].content


async def test_other_programs_turns_and_forks(adb, service):
    await service.append_event(await service.create_session(**KEY), event("One"))
    chat = await adb.thread("adk/airline/mia/s")
    await chat.append({"role": "assistant", "content": "Two"}, threadd.Turn.new(role="event"))
    await chat.fork()
    await chat.fork(id="adk/airline/mia/retry")
    assert {each.id for each in (await service.list_sessions(**MIA)).sessions} == {"s", "retry"}
    retry = await service.get_session(**MIA, session_id="retry")
    assert [(each.content.role, each.content.parts[0].text) for each in retry.events] == [
        ("user", "One"),
        ("model", "Two"),
    ]
