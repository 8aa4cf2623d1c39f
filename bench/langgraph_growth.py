"""A long LangGraph conversation, and the space and time that it takes in each saver."""

import time
from collections.abc import Iterable, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from bench.lab import settle
from tests.support.postgres import sql
from threadd.daemon.storage.disk import size_of
from threadd.integrations.langgraph import ThreaddSaver
from threadd.testing import Daemon

CONFIG: RunnableConfig = {"configurable": {"thread_id": "airline"}}

Exchange = tuple[str, str]


class Cost(NamedTuple):
    bytes: float
    seconds: float


def exchanges_in(chats: Iterable[list[dict[str, Any]]], count: int) -> list[Exchange]:
    """The first of the customers' messages that the agent answered in words, with the answers."""
    said = ([m for m in chat if m["role"] != "tool" and m.get("content")] for chat in chats)
    exchanges = (
        (question["content"], answer["content"])
        for question, answer in chain.from_iterable(map(pairwise, said))
        if (question["role"], answer["role"]) == ("user", "assistant")
    )
    if len(found := list(islice(exchanges, count))) < count:
        raise ValueError(f"the conversations have only {len(found)} exchanges")
    return found


def run(saver: BaseCheckpointSaver[Any], exchanges: Sequence[Exchange]) -> float:
    """Hold the conversation in a plain MessagesState graph, and return the seconds that it took."""

    def reply(state: MessagesState) -> dict[str, Any]:
        return {"messages": [AIMessage(exchanges[len(state["messages"]) // 2][1])]}

    builder = StateGraph(MessagesState).add_node("agent", reply).add_edge(START, "agent")
    graph = builder.compile(checkpointer=saver)
    start = time.perf_counter()
    for question, _ in exchanges:
        graph.invoke({"messages": [HumanMessage(question)]}, CONFIG)
    return time.perf_counter() - start


def in_threadd(home: Path, exchanges: Sequence[Exchange]) -> Cost:
    """The space is the growth of the whole home, with the change log, replies and search index."""
    with Daemon(home) as daemon, daemon.connect() as db:
        settle(daemon)
        before = size_of(home)
        seconds = run(ThreaddSaver(client=db), exchanges)
        settle(daemon)
        return Cost(size_of(home) - before, seconds)


def in_sqlite(directory: Path, exchanges: Sequence[Exchange]) -> Cost:
    with SqliteSaver.from_conn_string(str(directory / "checkpoints.db")) as saver:
        saver.setup()
        seconds = run(saver, exchanges)
    return Cost(size_of(directory), seconds)


def in_postgres(url: str, exchanges: Sequence[Exchange]) -> Cost:
    """The space is the growth of the database, without its write-ahead log."""
    size = "select pg_database_size(current_database())"
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        [(before,)] = sql(url, size)
        seconds = run(saver, exchanges)
    return Cost(sql(url, size)[0][0] - before, seconds)
