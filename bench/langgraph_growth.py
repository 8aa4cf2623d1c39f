"""How much space and time a long LangGraph conversation takes, in threadd and in SqliteSaver.

python bench/langgraph_growth.py AIRLINE.jsonl [EXCHANGES…]
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from threadd.integrations.langgraph import ThreaddSaver
from threadd.testing import Daemon

CONFIG: RunnableConfig = {"configurable": {"thread_id": "airline"}}

Exchange = tuple[str, str]


class Cost(NamedTuple):
    bytes: int
    seconds: float


def read_exchanges(path: Path, count: int) -> list[Exchange]:
    """The first of the customers' messages that the agent answered in words, with the answers."""

    def exchanges() -> Iterator[Exchange]:
        with path.open(encoding="utf-8") as lines:
            for line in lines:
                conversation = json.loads(line)["messages"]
                said = [m for m in conversation if m["role"] != "tool" and m.get("content")]
                for question, answer in pairwise(said):
                    if (question["role"], answer["role"]) == ("user", "assistant"):
                        yield question["content"], answer["content"]

    if len(found := list(islice(exchanges(), count))) < count:
        raise ValueError(f"{path} has only {len(found)} exchanges")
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
        db.search("flight").all()
        before = _size(home)
        seconds = run(ThreaddSaver(client=db), exchanges)
        db.search("flight").all()  # which waits until all is indexed
        return Cost(_size(home) - before, seconds)


def in_sqlite(directory: Path, exchanges: Sequence[Exchange]) -> Cost:
    with SqliteSaver.from_conn_string(str(directory / "checkpoints.db")) as saver:
        saver.setup()
        seconds = run(saver, exchanges)
    return Cost(_size(directory), seconds)


def _size(directory: Path) -> int:
    total = 0
    for path in directory.rglob("*"):
        try:
            total += path.stat().st_size if path.is_file() else 0
        except FileNotFoundError:  # a segment of the index that was just merged
            continue
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("conversations", type=Path, help="tau-bench's airline message lists")
    parser.add_argument("exchanges", type=int, nargs="*", default=[200, 800])
    arguments = parser.parse_args()
    for count in arguments.exchanges:
        exchanges = read_exchanges(arguments.conversations, count)
        text = sum(len(message.encode()) for exchange in exchanges for message in exchange)
        print(f"{count} exchanges, {text / 1e3:.0f} kB of text")
        for name, measure in (("SqliteSaver", in_sqlite), ("ThreaddSaver", in_threadd)):
            with tempfile.TemporaryDirectory() as directory:
                cost = measure(Path(directory), exchanges)
            print(f"  {name:<13}{cost.bytes / 1e6:8.2f} MB{cost.seconds:8.2f} s")


if __name__ == "__main__":
    main()
