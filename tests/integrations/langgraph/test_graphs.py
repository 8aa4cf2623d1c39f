"""Real graphs, most of them beside LangGraph's own InMemorySaver."""

import asyncio
import operator
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, Overwrite, Send, interrupt
from support.graphs import CHAT, STATES, chain, echo, held, history, said, say, shown

from threadd.integrations.langgraph import ThreaddSaver


@pytest.fixture(params=STATES)
def state(request):
    return request.param


@pytest.fixture
def agree(db, saver, state):
    """Plays a script on both savers, and gives the messages that it ends with."""

    def play(script, *nodes):
        ours, theirs = (
            chain(saver, *nodes, state=state),
            chain(InMemorySaver(), *nodes, state=state),
        )
        script(ours), script(theirs)
        # A new saver remembers nothing, and so reads only what was stored.
        assert history(chain(ThreaddSaver(client=db), *nodes, state=state)) == history(theirs)
        assert held(ours) == held(theirs) == shown(db)
        return held(ours)

    return play


def ask(state):
    return {"messages": [AIMessage(interrupt("Sure?"), id="answer")]}


@pytest.mark.parametrize("durability", ["async", "sync", "exit"])
def test_a_conversation(agree, durability):
    assert agree(lambda graph: say(graph, *"abc", durability=durability)) == list("aAbBcC")


def test_interrupt_and_resume(agree):
    def script(graph):
        assert say(graph, "a")["__interrupt__"][0].value == "Sure?"
        assert graph.get_state(CHAT).interrupts[0].value == "Sure?"
        graph.invoke(Command(resume="yes"), CHAT)

    assert agree(script, ask, echo) == ["a", "yes", "YES"]


def test_time_travel(agree):
    def script(graph):
        say(graph, "a")
        early = graph.get_state(CHAT).config
        say(graph, "b")
        late = graph.get_state(CHAT).config
        say(graph, "c", config=early)
        assert held(graph) == list("aAcC")
        say(graph, "d", config=late)

    assert agree(script) == list("aAbBdD")


def test_messages_are_edited_and_removed_by_id(agree):
    def script(graph):
        say(graph, *"abc")
        graph.update_state(CHAT, {"messages": [AIMessage("mended", id="re:b")]})
        graph.update_state(CHAT, {"messages": [RemoveMessage("a"), RemoveMessage("re:c")]})
        say(graph, "d")

    assert agree(script) == ["A", "b", "mended", "c", "d", "D"]


@pytest.mark.parametrize(
    "wrap", [Overwrite, lambda new: [RemoveMessage(REMOVE_ALL_MESSAGES), *new]]
)
def test_all_messages_are_replaced(agree, wrap):
    def summarize(state):
        return {"messages": wrap([AIMessage(f"{len(state['messages'])} said", id="summary")])}

    assert agree(lambda graph: say(graph, *"ab"), echo, summarize) == ["3 said"]


def test_a_subgraph_is_interrupted_and_resumed_by_another_saver(db, saver, state):
    def graph(saver):
        builder = StateGraph(state).add_node("inner", chain(None, echo, ask, state=state))
        return builder.add_edge(START, "inner").compile(checkpointer=saver)

    say(graph(saver), "a")
    later = graph(ThreaddSaver(client=db))
    (task,) = later.get_state(CHAT, subgraphs=True).tasks
    assert [message.content for message in task.state.values["messages"]] == ["a", "A"]
    assert shown(db) == ["a"]
    later.invoke(Command(resume="yes"), CHAT)
    assert held(later) == shown(db) == ["a", "A", "yes"]
    namespaces = {found.config["configurable"]["checkpoint_ns"] for found in saver.list(CHAT)}
    assert {namespace.partition(":")[0] for namespace in namespaces} == {"", "inner"}


def test_parallel_tasks_that_finished_do_not_run_again(db, saver):
    class Results(TypedDict):
        results: Annotated[list, operator.add]

    ran = []

    def work(number):
        ran.append(number)
        if ran.count(number) == 1 and number == 3:
            barrier.wait()
            interrupt("wait")
        elif ran.count(number) == 1:
            barrier.wait()
        return {"results": [number]}

    barrier, builder = Barrier(4), StateGraph(Results).add_node(work)
    builder.add_conditional_edges(START, lambda _: [Send("work", number) for number in range(4)])
    builder.compile(checkpointer=saver).invoke({"results": []}, CHAT)
    resumed = builder.compile(checkpointer=ThreaddSaver(client=db)).invoke(
        Command(resume=True), CHAT
    )
    assert (resumed["results"], sorted(ran)) == ([0, 1, 2, 3], [0, 1, 2, 3, 3])


def test_overlapping_runs_each_keep_their_messages(db, state):
    barrier = Barrier(2)

    def meet(state):
        barrier.wait()
        return echo(state)

    say(chain(ThreaddSaver(client=db), state=state), "a")
    graphs = [chain(ThreaddSaver(client=db), meet, state=state) for _ in range(2)]
    start = graphs[0].get_state(CHAT).config
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda graph, text: say(graph, text, config=start), graphs, "bc"))
    ends = [[m.content for m in values["messages"]] for values, *_ in history(graphs[0])]
    assert list("aAbB") in ends
    assert list("aAcC") in ends
    assert shown(db) == held(graphs[0])


async def test_async_runs_on_many_threads(db, adb, state):
    graph = chain(ThreaddSaver(client=adb), state=state)

    async def converse(id):
        config = {"configurable": {"thread_id": id}}
        for text in "ab":
            await graph.ainvoke(said(text), config)
        return len([state async for state in graph.aget_state_history(config)])

    assert await asyncio.gather(*map(converse, range(3))) == [6, 6, 6]
    assert [shown(db, str(id)) for id in range(3)] == [list("aAbB")] * 3


def test_with_no_arguments_it_follows_the_environment(db, monkeypatch):
    monkeypatch.setenv("THREADD_ADDR", db.address)
    monkeypatch.setenv("THREADD_NAMESPACE", db.namespace)
    graph = chain(ThreaddSaver())
    say(graph, "a")
    asyncio.run(graph.ainvoke(said("b"), CHAT))
    assert shown(db) == list("aAbB")
