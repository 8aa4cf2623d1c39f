"""The space and time that a long LangGraph conversation takes, in threadd and in its own savers."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from bench.corpus import Message
from bench.lab import Lab, settle
from bench.report import Result
from bench.timing import interleaved
from tests.support.postgres import sql
from threadd.integrations.langgraph import ThreaddSaver
from threadd.storage.disk import size_of
from threadd.testing import Daemon

_CONFIG: RunnableConfig = {"configurable": {"thread_id": "airline"}}

Exchange = tuple[str, str]


class Cost(NamedTuple):
    bytes: float
    seconds: float


def compare(lab: Lab) -> Iterator[Result]:
    count = lab.sizes.exchanges
    exchanges = list(islice(_exchanges(lab.corpus.originals), 4 * count))
    savers = {"threadd": _in_threadd, "SqliteSaver": _in_sqlite, "PostgresSaver": _in_postgres}
    runs = defaultdict[str, list[Cost]](list)
    for name, measure in interleaved(savers, min(lab.sizes.rounds, len(savers))):
        runs[name].append(measure(lab, exchanges[:count]))
    costs = {name: Cost(*map(statistics.median, zip(*runs[name], strict=True))) for name in savers}
    ours, longer = costs.pop("threadd"), _in_threadd(lab, exchanges)
    sqlite = costs["SqliteSaver"]
    yield Result(
        f"LangGraph, {count} exchanges, space",
        _megabytes(ours),
        "; ".join(f"{name} {_megabytes(cost)}" for name, cost in costs.items()),
        f"1/{sqlite.bytes / ours.bytes:.0f} of SqliteSaver's",
        "at most 1/25",
        ours.bytes * 25 <= sqlite.bytes,
    )
    yield Result(
        f"LangGraph, {len(exchanges)} exchanges, space",
        _megabytes(longer),
        f"{count} exchanges: {_megabytes(ours)}",
        f"{longer.bytes / ours.bytes:.1f}× the size",
        "at most 5×",
        longer.bytes <= 5 * ours.bytes,
    )
    yield Result(
        f"LangGraph, {count} exchanges, time",
        f"{ours.seconds:.1f} s",
        "; ".join(f"{name} {cost.seconds:.1f} s" for name, cost in costs.items()),
        f"{ours.seconds / sqlite.seconds:.2f}× SqliteSaver's time",
        "at most 1×",
        ours.seconds <= sqlite.seconds,
    )


def _exchanges(chats: list[list[Message]]) -> Iterator[Exchange]:
    """The customers' messages that the agent answered in words, with the answers."""
    for chat in chats:
        said = [message for message in chat if message["role"] != "tool" and message.get("content")]
        for question, answer in pairwise(said):
            if (question["role"], answer["role"]) == ("user", "assistant"):
                yield question["content"], answer["content"]


def _converse(saver: BaseCheckpointSaver[Any], exchanges: Sequence[Exchange]) -> float:
    """Hold the conversation in a plain MessagesState graph, and return the seconds that it took."""

    def reply(state: MessagesState) -> dict[str, Any]:
        return {"messages": [AIMessage(exchanges[len(state["messages"]) // 2][1])]}

    builder = StateGraph(MessagesState).add_node("agent", reply).add_edge(START, "agent")
    graph = builder.compile(checkpointer=saver)
    start = time.perf_counter()
    for question, _ in exchanges:
        graph.invoke({"messages": [HumanMessage(question)]}, _CONFIG)
    return time.perf_counter() - start


def _in_threadd(lab: Lab, exchanges: Sequence[Exchange]) -> Cost:
    """The space is the growth of the whole home, with the change log, replies and search index."""
    with Daemon(lab.folder()) as daemon, daemon.connect() as db:
        settle(daemon)
        before = size_of(daemon.home)
        seconds = _converse(ThreaddSaver(client=db), exchanges)
        settle(daemon)
        return Cost(size_of(daemon.home) - before, seconds)


def _in_sqlite(lab: Lab, exchanges: Sequence[Exchange]) -> Cost:
    folder = lab.folder()
    with SqliteSaver.from_conn_string(str(folder / "checkpoints.db")) as saver:
        saver.setup()
        seconds = _converse(saver, exchanges)
    return Cost(size_of(folder), seconds)


def _in_postgres(lab: Lab, exchanges: Sequence[Exchange]) -> Cost:
    """The space is the growth of the database, without its write-ahead log."""
    url, size = lab.postgres.fresh_database(), "select pg_database_size(current_database())"
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        [(before,)] = sql(url, size)
        seconds = _converse(saver, exchanges)
    return Cost(sql(url, size)[0][0] - before, seconds)


def _megabytes(cost: Cost) -> str:
    return f"{cost.bytes / 1e6:.1f} MB"
