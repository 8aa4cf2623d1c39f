"""A graph's conversation is an ordinary thread."""

import pytest
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langgraph.checkpoint.base import empty_checkpoint
from support.conversations import PNG, PNG_URL
from support.graphs import CHAT, chain, held, say, shown, transcript

import threadd
from threadd import v1
from threadd.integrations.langgraph import ThreaddSaver

USAGE = {
    "input_tokens": 100,
    "output_tokens": 7,
    "total_tokens": 107,
    "input_token_details": {"cache_read": 60},
}


def put(saver, messages, **fields):
    checkpoint = {**empty_checkpoint(), "channel_values": {"messages": messages}, **fields}
    return saver.put(CHAT, checkpoint, {}, {})


def test_turns_have_readable_parts(db, saver):
    picture = {"type": "image_url", "image_url": {"url": PNG_URL}}
    thinking = {"type": "thinking", "thinking": "Ponder.", "signature": "s"}
    put(
        saver,
        [
            SystemMessage("Be brief."),
            HumanMessage([{"type": "text", "text": "High tide?"}, picture], name="ada", id="q"),
            AIMessage(
                [thinking],
                tool_calls=[{"name": "tide", "args": {"port": "Bergen"}, "id": "c"}],
                response_metadata={"model_name": "m", "model_provider": "anthropic"},
                usage_metadata=USAGE,
            ),
            ToolMessage("no station", tool_call_id="c", name="tide", status="error"),
            {"role": "assistant", "content": "Unknown."},
        ],
    )
    system, question, call, result, answer = db.thread("chat").turns()
    assert [turn.role for turn in (system, result, answer)] == ["system", "tool", "assistant"]
    assert (question.author, question.metadata["langgraph.message_id"]) == ("ada", "q")
    assert question.parts[1].image.inline == PNG
    assert call.parts[0].reasoning.text == "Ponder."
    assert call.parts[1].tool_call.arguments == '{"port":"Bergen"}'
    assert (call.model, call.provider) == ("m", "anthropic")
    assert (call.usage.input_tokens, call.usage.cache_read_tokens) == (40, 60)
    assert (result.text, result.parts[0].tool_result.is_error) == ("no station", True)
    (hit,) = db.search("station", tags=["langgraph"])
    assert (hit.thread.id, hit.thread.title) == ("chat", "High tide?")
    assert db.thread("chat").context("openai-chat")["messages"][3]["tool_call_id"] == "c"


def test_nothing_in_the_list_can_fail_a_checkpoint(db, saver):
    odd = [
        HumanMessage("half \ud83d", id="twice"),
        HumanMessage("", id="twice"),
        HumanMessage([{"type": "text_delta", "text": "fragment"}], id="x" * 5000),
        AIMessage("", tool_calls=[{"name": "f", "args": {"n": float("nan")}, "id": None}]),
        AIMessage("", usage_metadata={**USAGE, "output_tokens": -1}),
        RemoveMessage("gone"),
        {"no": "role"},
        42,
    ]
    assert len(saver.get(put(saver, odd))["channel_values"]["messages"]) == len(odd)
    assert db.thread("chat").info().turn_count == len(odd)


def test_watchers_see_only_what_changed(db, saver):
    graph = chain(saver)
    say(graph, "a")
    with db.thread("chat").watch() as events:
        say(chain(ThreaddSaver(client=db)), "b")
        say(graph, "c")
        graph.update_state(CHAT, {"messages": [RemoveMessage("c")]})
        seen = [next(events) for _ in range(5)]
    assert [[turn.text for turn in event.turns] for event in seen] == [*map(list, "bBcC"), [""]]
    assert (shown(db), transcript(db)) == (list("aAbBC"), list("aAbBcC"))


def test_a_message_that_moves_is_paid_for_once(db, saver):
    reply = AIMessage("b", id="b", usage_metadata=USAGE)
    put(saver, [HumanMessage("a"), reply])
    put(saver, [reply])
    assert db.thread("chat").info().usage.output_tokens == 7


def test_an_older_checkpoint_leaves_the_turns_alone(db, saver):
    put(saver, ["new"], id="2")
    put(ThreaddSaver(client=db), ["old"], id="1")
    assert shown(db) == ["new"]


def test_others_turns_stay_and_lost_ones_return(db, saver):
    chat, graph = db.create("chat", title="Mine"), chain(saver)
    chat.append({"role": "user", "content": "before"})
    say(graph, "a")
    chat.append({"role": "user", "content": "between"})
    say(graph, "b")
    chat.truncate(pop=2)
    say(graph, "c")
    assert held(graph) == transcript(db) == ["before", "a", "A", "between", *"bBcC"]
    assert (chat.info().title, chat.info().tags) == ("Mine", ["langgraph"])


def test_a_checkpoint_and_its_turns_are_one_commit(db, saver):
    put(saver, ["a"])
    db.call(v1.LockRequest(thread_id="chat"))
    with pytest.raises(threadd.Locked):
        put(saver, ["a", "b"])
    assert (saver.get(CHAT)["channel_values"]["messages"], shown(db)) == (["a"], ["a"]), "ATOMIC"


def test_another_channel_or_none_can_be_shown(db):
    graph = chain(ThreaddSaver(client=db, messages_key=None))
    say(graph, "a")
    assert (held(graph), shown(db)) == (["a", "A"], [])
    checkpoint = {**empty_checkpoint(), "channel_values": {"log": ["entry"]}}
    ThreaddSaver(client=db, messages_key="log").put(CHAT, checkpoint, {}, {})
    assert shown(db) == ["entry"]


def test_a_thread_gets_the_user_app_and_ttl_that_it_lacks(db):
    graph = chain(ThreaddSaver(client=db, user="guest", app="airline", ttl=3600))
    db.create("mine", app="hotel")
    say(graph, "a", config={"configurable": {"thread_id": "mine", "user_id": 7}})
    say(graph, "a")
    found = {info.id: (info.user, info.app, info.proto.ttl.seconds) for info in db.list()}
    assert found == {"mine": ("7", "hotel", 3600), "chat": ("guest", "airline", 3600)}
