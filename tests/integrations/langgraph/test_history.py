"""The turns keep all that was said, and a run starts from what they show."""

from collections import Counter

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, interrupt
from support.chat_models import Parrot
from support.conversations import PNG_URL
from support.graphs import CHAT, STATES, chain, echo, held, said, say, shown, transcript

import threadd
from threadd.integrations.langgraph import ThreaddSaver

FORK = {"configurable": {"thread_id": "fork"}}
HUMAN = {"role": "assistant", "content": "Kari here"}

every_state = pytest.mark.parametrize(
    "state", [STATES[0], *(pytest.param(state, marks=pytest.mark.slow) for state in STATES[1:])]
)


def test_a_summarizing_agent_keeps_the_transcript_and_a_humans_reply(db, saver):
    model = Parrot()
    summarize = SummarizationMiddleware(
        Parrot(reply="So far."), trigger=("messages", 6), keep=("messages", 2)
    )
    agent = create_agent(model, middleware=[summarize], checkpointer=saver)
    say(agent, "booking zx81")
    db.thread("chat").append(HUMAN)
    say(agent, *"abcdef")

    assert model.requests[1] == ["booking zx81", "BOOKING ZX81", "Kari here", "a"]
    spoken = [text for text in transcript(db) if "So far." not in text]
    assert spoken == ["booking zx81", "BOOKING ZX81", "Kari here", *"aAbBcCdDeEfF"]
    assert "So far." in held(agent)[0]
    assert [m["content"] for m in db.thread("chat").context()["messages"]] == held(agent)
    (hit,) = db.search("zx81")
    assert (hit.thread.title, hit.thread.usage.output_tokens) == ("booking zx81", 7 * 3)


@every_state
def test_removals_edits_and_time_travel_delete_no_turn(db, saver, state):
    graph = chain(saver, state=state)
    say(graph, "a")
    early = graph.get_state(CHAT).config
    say(graph, "b")
    graph.update_state(CHAT, {"messages": [RemoveMessage("a"), HumanMessage("b2", id="b")]})
    assert held(graph) == shown(db) == ["A", "b2", "B"]
    assert Counter(transcript(db))["B"] == 1
    say(graph, "c", config=early)
    assert held(graph) == shown(db) == list("aAcC")
    assert set(transcript(db)) == {*"aAbBcC", "b2"}


@every_state
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_run_takes_in_another_programs_turn_once(db, saver, state, durability):
    graph = chain(saver, state=state)
    say(graph, "a")
    db.thread("chat").append({"role": "user", "content": "x"})
    assert held(graph) == list("aAx")
    graph.invoke({"messages": []}, CHAT, durability=durability)
    say(graph, "b", durability=durability)
    fresh = chain(ThreaddSaver(client=db), state=state)
    assert held(fresh) == shown(db) == transcript(db) == list("aAxXbB")


def test_a_turn_that_a_run_took_in_and_removed_does_not_return(db, saver):
    def forget(state):
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), state["messages"][-1]]}

    graph = chain(saver, echo, forget)
    db.create("chat").append(HUMAN)
    say(graph, "a", durability="exit")
    assert held(graph) == shown(db) == ["A"]
    assert transcript(db)[0] == "Kari here"


def test_a_turn_that_arrives_during_a_run_outlives_its_trimming(db, saver):
    def trim(state):
        if state["messages"][-1].content == "B":
            db.thread("chat").append(HUMAN)
            return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), HumanMessage("so far")]}

    graph = chain(saver, echo, trim)
    say(graph, "a", "b", durability="sync")
    say(chain(ThreaddSaver(client=db)), "c")
    assert held(graph) == shown(db) == ["Kari here", "so far", "c", "C"]
    assert transcript(db) == [*"aAbB", "Kari here", "so far", *"cC"]


def test_a_turn_never_comes_between_a_call_and_its_result(db, saver):
    def call(state):
        return {"messages": [AIMessage("", tool_calls=[{"name": "f", "args": {}, "id": "c"}])]}

    def run(state):
        assert state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(interrupt("Sure?"), tool_call_id="c")]}

    graph = chain(saver, call, run)
    say(graph, "a")
    db.thread("chat").append(HUMAN)
    graph.invoke(Command(resume="done"), CHAT)
    say(chain(saver), "b")
    assert held(graph) == ["a", "", "done", "Kari here", "b", "B"]
    assert transcript(db) == ["a", "", "Kari here", "done", "b", "B"]


@every_state
@pytest.mark.parametrize("text", ["so far", None])
def test_another_programs_summary_reaches_the_graph(db, saver, state, text):
    graph = chain(saver, state=state)
    say(graph, "a", "b")
    graph.update_state(CHAT, {"messages": [HumanMessage("edited", id="a")]})
    summary = threadd.Turn.new(role="user" if text else "event", text=text, replaces=(1, 2))
    db.thread("chat").append(summary)
    say(graph, "c")
    assert held(graph) == shown(db) == [*filter(None, [text]), *"bBcC"]
    assert db.thread("chat").info().turn_count == 8


def test_pruning_leaves_summaries_that_the_graph_has_yet_to_take_in(db, saver):
    say(graph := chain(saver), "a")
    for last in (1, 3):
        db.thread("chat").append(threadd.Turn.new(role="user", text=f"{last}", replaces=(1, last)))
    saver.prune(["chat"])
    assert held(graph) == shown(db) == ["3"]


@every_state
def test_a_run_on_a_fork_continues_from_its_turns(db, saver, state):
    graph = chain(saver, state=state)
    say(graph, "a", "b", "c")
    db.thread("chat").fork(at=4, id="fork")
    say(graph, "d", config=FORK)
    fresh = chain(ThreaddSaver(client=db), state=state)
    assert held(fresh, FORK) == transcript(db, "fork") == list("aAbBdD")
    assert fresh.get_state(FORK).values["messages"][1].id == "re:a"
    assert held(graph) == transcript(db) == list("aAbBcC")


def test_a_fork_keeps_summaries_calls_and_images(db, saver):
    picture = {"type": "image_url", "image_url": {"url": PNG_URL}}
    calls = [{"name": "tide", "args": {"port": "Bergen"}, "id": "c"}]
    graph = chain(saver)
    say(graph, "a")
    more = [
        HumanMessage([{"type": "text", "text": "This?"}, picture]),
        AIMessage([{"type": "reasoning", "reasoning": "Hm."}], tool_calls=calls),
        ToolMessage("14:10", tool_call_id="c"),
    ]
    graph.update_state(CHAT, {"messages": [HumanMessage("so far", id="a"), *more]})
    fork = db.thread("chat").fork(id="fork")
    before = fork.info().turn_count
    summary, _, asked, call, result, *_ = say(graph, "b", config=FORK)["messages"]
    assert (summary.content, asked.content[1]["mime_type"]) == ("so far", "image/png")
    assert (call.tool_calls[0]["args"], result.tool_call_id) == ({"port": "Bergen"}, "c")
    assert [turn.text for turn in fork.turns(start=before + 1)] == ["b", "B"]


def test_a_run_continues_a_conversation_in_another_format(db, saver):
    calls = [{"type": "tool_use", "id": id, "name": "f", "input": {}} for id in "cd"]
    results = [{"type": "tool_result", "tool_use_id": id, "content": id} for id in "cd"]
    db.create("chat").append(
        {"role": "user", "content": "q"},
        {"role": "assistant", "content": calls},
        {"role": "user", "content": [*results, {"type": "text", "text": "more"}]},
        format="anthropic",
    )
    say(graph := chain(saver), "a")
    assert held(graph) == ["q", "", "c", "d", "more", "a", "A"]
    assert db.thread("chat").info().turn_count == 5


def test_reading_a_state_writes_nothing_and_its_config_can_start_a_run(db, saver):
    graph, chat = chain(saver), db.create("chat")
    chat.append(HUMAN)
    config = graph.get_state(CHAT).config
    assert chat.records.scan().all() == []
    assert [m.content for m in graph.invoke(said("a"), config)["messages"]] == transcript(db)


def test_deleting_a_run_spares_another_programs_turn(db, saver):
    graph = chain(saver)
    say(graph, "a")
    say(graph, "b", config={**CHAT, "metadata": {"run_id": "b"}})
    db.thread("chat").append(HUMAN)
    saver.delete_for_runs(["b"])
    assert held(graph) == shown(db) == ["a", "A", "Kari here"]


def test_a_fork_without_checkpoints_can_be_deleted(db, saver):
    say(chain(saver), "a")
    db.thread("chat").fork(id="fork")
    saver.delete_thread("fork")
    assert [info.id for info in db.list()] == ["chat"]


def test_a_run_makes_one_call_to_load_its_thread(db, saver, monkeypatch):
    # In a first run, two background writes race to make the thread and its cache entry.
    say(chain(saver), "a", "b")
    calls, connection = [], db._connection
    for name in ("call", "stream"):
        send = getattr(connection.channel, name)
        spy = lambda request, *rest, send=send: calls.append(request) or send(request, *rest)  # noqa: E731
        monkeypatch.setattr(connection.channel, name, spy)
    saver.get_tuple(CHAT)
    assert [type(request) for request in calls] == [threadd.v1.ScanRecordsRequest]


FIRST_RELEASE_RUN = """
import sys, threadd
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from threadd.integrations.langgraph import ThreaddSaver

def echo(state):
    return {"messages": [AIMessage(state["messages"][-1].content.upper())]}

db = threadd.connect(sys.argv[1], namespace=sys.argv[2])
builder = StateGraph(MessagesState).add_node(echo).add_edge(START, "echo")
graph = builder.compile(checkpointer=ThreaddSaver(client=db))
for text in "ab":
    graph.invoke({"messages": HumanMessage(text, id=text)}, {"configurable": {"thread_id": "chat"}})
    db.thread("chat").append({"role": "user", "content": f"after {text}"})
"""


def test_a_thread_of_the_first_releases_saver_goes_on(db, saver, first_release):
    first_release.python("-c", FIRST_RELEASE_RUN, db.address, db.namespace)
    say(graph := chain(saver), "c")
    graph.update_state(CHAT, {"messages": [RemoveMessage("a")]})
    assert transcript(db) == ["a", "A", "after a", "b", "B", "after b", "c", "C"]
    assert held(graph) == shown(db) == transcript(db)[1:]


@every_state
def test_messages_without_ids_become_turns_once(db, saver, state):
    def reply(_):
        return {"messages": [("assistant", "ok")]}

    for text in "abacad":
        chain(saver, reply, state=state).invoke({"messages": [("user", text)]}, CHAT)
    assert transcript(db) == [each for text in "abacad" for each in (text, "ok")]
