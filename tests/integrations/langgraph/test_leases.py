import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from support.graphs import CHAT, STATES, chain, echo, held, said, say, transcript

import threadd
from threadd.integrations.langgraph import ThreaddSaver


def assert_in_turn(db, graph):
    texts = transcript(db)
    assert held(graph) == texts
    assert sorted(map("".join, zip(texts[::2], texts[1::2], strict=True))) == ["aA", "bB", "cC"]


def test_threads_that_share_a_client_take_turns(db, saver):
    graph, barrier = chain(saver), Barrier(3)

    def run(text):
        barrier.wait()
        with db.thread("chat", create=True).lock(wait=True):
            say(graph, text)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, "abc"))
    assert_in_turn(db, graph)


async def test_tasks_that_share_a_client_take_turns(db, adb):
    graph = chain(ThreaddSaver(client=adb))

    async def run(text):
        async with (await adb.thread("chat", create=True)).lock(wait=True):
            await graph.ainvoke(said(text), CHAT)

    await asyncio.gather(*map(run, "abc"))
    assert_in_turn(db, graph)


@pytest.mark.parametrize("state", STATES)
def test_a_run_sees_accepted_messages_once_even_after_a_failure(db, saver, state):
    chat, seen = db.create("chat"), []

    def answer(state):
        seen.append("".join(message.content for message in state["messages"]))
        if len(seen) == 2:
            raise ConnectionError
        return echo(state)

    for burst in ("ab", "c", "d"):
        chat.enqueue(*({"role": "user", "content": text} for text in burst))
        with suppress(ConnectionError), chat.lock(wait=True):
            chat.accept()
            chain(saver, answer, state=state).invoke({"messages": []}, CHAT)
    assert seen == ["ab", "abBc", "abBcd"]
    assert transcript(db) == list("abBcdD")


def test_a_lease_is_not_lent_to_a_run_outside_its_block(db, saver):
    with db.create("chat").lock(), ThreadPoolExecutor(1) as pool, pytest.raises(threadd.Locked):
        pool.submit(say, chain(saver), "a").result()


def test_a_run_that_lost_its_lease_cannot_write(db, saver):
    def stop(state):
        db.call(threadd.v1.LockRequest(thread_id="chat", preempt=True))

    with db.create("chat").lock(), pytest.raises(threadd.LeaseLost):
        say(chain(saver, stop, echo), "a", durability="sync")
    assert transcript(db) == ["a"]


def test_a_holder_may_delete_its_thread(db, saver):
    say(chain(saver), "a")
    with db.thread("chat").lock():
        saver.delete_thread("chat")
    assert db.list().all() == []


def test_a_run_that_failed_in_a_tool_is_finished_before_the_next_message(db, saver):
    chat, attempts = db.create("chat"), []

    def model(state):
        last = state["messages"][-1]
        calls = [{"id": "c", "name": "look", "args": {}}] * (last.content == "one")
        return {"messages": [AIMessage(f"re {last.content}", tool_calls=calls)]}

    def look():
        """Fails the first time."""
        attempts.append(1)
        return f"found {1 // (len(attempts) - 1)}"

    builder = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([look]))
    builder.add_edge(START, "model").add_edge("tools", "model")
    graph = builder.add_conditional_edges("model", tools_condition).compile(checkpointer=saver)
    for text in ("one", "two"):
        chat.enqueue({"role": "user", "content": text})
        with suppress(ZeroDivisionError), chat.lock():
            if graph.get_state(CHAT).next:
                graph.invoke(None, CHAT)
            chat.accept()
            graph.invoke({"messages": []}, CHAT)
        assert chat.info().waiting == (text == "one")
    assert transcript(db) == ["one", "re one", "found 1", "re found 1", "two", "re two"]
