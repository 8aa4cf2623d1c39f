"""Runs of Pydantic AI under `resume`: streamed, failed, trimmed, and at once."""

import asyncio

import pytest
from pydantic_ai import Agent
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.conversation_store import ConversationConflict
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from support import mock_model
from support.drafts import first_draft
from support.pydantic_agents import QUESTION, harbour, scripted
from support.requests import context, kinds

import threadd
from threadd import v1
from threadd.integrations.pydantic_ai import ThreaddConversationStore

pytestmark = pytest.mark.slow


@pytest.fixture(params=["lmdb", "postgres"])
def daemon(request, shared_daemon_on):
    return shared_daemon_on(request.param)


@pytest.fixture
def store(adb):
    return ThreaddConversationStore(client=adb)


async def run(store, agent, prompt=None, **options):
    async with store.resume("c", **options) as resumed:
        return await agent.run(prompt, **resumed)


def texts(db):
    return [turn.text for turn in db.thread("c").turns()]


async def test_runs_at_once_take_turns(db, store):
    await asyncio.gather(*(run(store, scripted(text), text) for text in "abcd"))
    said = texts(db)
    assert said[::2] == said[1::2]
    assert sorted(said[::2]) == list("abcd")
    assert (await store.load("c")).usage.requests == 4


async def test_a_caller_may_hold_the_lease_and_bring_the_inbox(db, adb, store):
    chat = await adb.create("c")
    await chat.enqueue({"role": "user", "content": "Hello?"})
    async with chat.lock():
        await chat.accept()
        await run(store, scripted("Yes."))
        assert not (await chat.info()).unanswered
    assert texts(db) == ["Hello?", "Yes."]


async def test_a_run_that_lost_its_lease_saves_nothing(db, store):
    async def preempted():
        async with store.resume("c") as resumed:
            await scripted("a").run("a", **resumed)
            db.call(v1.LockRequest(thread_id="c", holder="stop button", preempt=True))

    with pytest.raises(threadd.LeaseLost):
        await preempted()
    assert texts(db) == []


async def test_a_paused_run_is_resumed_with_its_approval(db, store):
    agent = harbour("Done.")
    await run(store, agent, QUESTION)
    async with store.resume("c") as resumed:
        results = resumed["conversation"].deferred_tool_requests.build_results(approve_all=True)
        await agent.run(deferred_tool_results=results, **resumed)
    assert texts(db)[-2:] == ["Berth 7 is booked.", "Done."]
    assert (await store.load("c")).deferred_tool_requests is None


async def test_a_failed_run_keeps_what_it_did_and_the_next_goes_on(db, store):
    with pytest.raises(ConnectionError, match="radar"):
        await run(store, scripted([ToolCallPart("radar", {}, "r")]), "Look.")
    chat = db.thread("c")
    assert (chat.info().usage.output_tokens, chat.info().is_running) == (7, False)
    await run(store, scripted("Blind."), "Well?")
    assert (texts(db)[0], texts(db)[-1], chat.info().usage.output_tokens) == ("Look.", "Blind.", 14)
    assert texts(db).count("Look.") == 1
    assert "orphan_result" not in dict(kinds(context(chat, "anthropic"))).values()


async def test_a_cancelled_run_keeps_its_partial_reply(db, store):
    started = asyncio.Event()

    async def stall(messages, info):
        yield "Half a"
        started.set()
        await asyncio.Event().wait()

    agent = Agent(FunctionModel(stream_function=stall))
    task = asyncio.create_task(run(store, agent, "Speak.", drafts=True))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert texts(db) == ["Speak.", "Half a"]
    assert (await store.load("c")).messages[-1].state == "interrupted"


async def test_a_history_processor_changes_what_is_sent_and_not_what_is_kept(db, store):
    agent = scripted(*"ABC", capabilities=[ProcessHistory(lambda messages: messages[-1:])])
    for text in "abc":
        result = await run(store, agent, text)
    assert len(result.all_messages()) == 2
    assert texts(db) == list("aAbBcC")
    assert db.thread("c").info().usage.output_tokens == 21


@pytest.mark.parametrize("method", ["run", "run_stream"])
async def test_watchers_see_each_reply_as_a_draft(db, store, method):
    async def stream(messages, info):
        if len(messages) == 1:
            yield {0: DeltaThinkingPart(content="Hm.")}
            yield {1: DeltaToolCall("tide", "{", tool_call_id="t")}
            yield {1: DeltaToolCall(json_args="}")}
        else:
            yield "At "
            yield "06:12."

    def tide():
        return "06:12"

    agent = Agent(FunctionModel(stream_function=stream), tools=[tide])
    with db.create("c").watch(timeout=30) as events:
        async with store.resume("c", drafts=True) as resumed:
            if method == "run":
                await agent.run("When?", **resumed)
            else:
                async with agent.run_stream("When?", **resumed) as streamed:
                    await streamed.get_output()
        deltas, cause = first_draft(events)
    assert [(d.reasoning, d.tool_call.id, d.tool_call.arguments, d.text) for d in deltas] == [
        ("Hm.", "", "", ""),
        ("", "t", "{", ""),
        ("", "t", "}", ""),
        ("", "", "", "At "),
        ("", "", "", "06:12."),
    ]
    assert (cause, texts(db)) == ("appended", ["When?", "", "06:12", "At 06:12."])


async def test_it_is_for_one_run_of_one_owner(db, store):
    async with store.resume("c", scope="ada") as resumed:
        await scripted("a").run("a", **resumed)
        with pytest.raises(threadd.InvalidInput, match="resume it for each"):
            await scripted("b").run("b", **resumed)
    with pytest.raises(ConversationConflict, match="scope 'bob'"):
        await run(store, scripted("c"), "c", scope="bob")
    assert texts(db) == ["a", "a"]


async def test_the_vendors_own_models_share_a_thread_and_are_priced(db, store):
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    with mock_model.serving() as server:
        mock = {"base_url": server.url, "api_key": "mock"}
        for model in (
            AnthropicModel("claude-sonnet-5-5", provider=AnthropicProvider(**mock)),
            OpenAIChatModel("gpt-6.1-sol", provider=OpenAIProvider(**mock)),
            GoogleModel("gemini-2.5-flash", provider=GoogleProvider(**mock)),
        ):
            result = await run(store, Agent(model), "Speak.", drafts=True)
            assert await store.load("c") == result.conversation
    assert len(server.requests[-1]["contents"]) == 5
    chat = db.thread("c")
    replies = chat.turns().all()[1::2]
    assert [(turn.model, turn.usage.input_tokens) for turn in replies] == [
        ("claude-sonnet-5-5", mock_model.INPUT_TOKENS),
        ("gpt-6.1-sol", mock_model.INPUT_TOKENS),
        ("gemini-2.5-flash", mock_model.INPUT_TOKENS),
    ]
    assert chat.info().usage.output_cost == pytest.approx(float(result.usage.cost))

    chat.redact("2023")  # The year in which OpenAI's reply says that it was made.
    assert len((await store.load("c")).messages) == 6
    chat.redact(turn=4)
    assert len((await store.load("c")).messages) == 6
