"""Small LangGraph graphs, and what they leave in a thread."""

from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.graph import START, MessagesState, StateGraph, add_messages

CHAT = {"configurable": {"thread_id": "chat"}}


def add_all(messages, writes):
    for write in writes:
        messages = add_messages(messages, write)
    return messages


class Transcribed(TypedDict):
    messages: Annotated[list, TranscriptChannel]


class Delta(TypedDict):
    messages: Annotated[list, DeltaChannel(add_all, snapshot_frequency=5)]


STATES = [MessagesState, Transcribed, Delta]


def echo(state):
    text = state["messages"][-1].content
    return {"messages": [AIMessage(text.upper(), id=f"re:{text}")]}


def chain(saver, *nodes, state=MessagesState):
    builder = StateGraph(state).add_sequence(nodes or [echo])
    return builder.add_edge(START, (*nodes, echo)[0].__name__).compile(checkpointer=saver)


def said(text):
    return {"messages": [HumanMessage(text, id=text)]}


def say(graph, *texts, config=CHAT, **options):
    for text in texts:
        result = graph.invoke(said(text), config, **options)
    return result


def held(graph, config=CHAT):
    return [message.content for message in graph.get_state(config).values.get("messages", [])]


def shown(db, id="chat"):
    """The texts that Context gives a model. It joins those of adjacent replies."""
    contents = (message.get("content") for message in db.thread(id).context()["messages"])
    return [text for content in contents if content for text in content.split("\n\n")]


def transcript(db, id="chat"):
    return [turn.text for turn in db.thread(id).turns() if turn.parts]


def history(graph, config=CHAT):
    """Every checkpoint, less the ids and times that differ between runs."""
    return [
        (state.values, state.next, state.metadata["step"], [task.result for task in state.tasks])
        for state in graph.get_state_history(config)
    ]
