import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from support.chat_models import Parrot
from support.drafts import first_draft
from support.graphs import CHAT, said, say

from threadd import v1
from threadd.integrations.langgraph import ThreaddDrafts


@pytest.fixture
def drafts(db):
    return ThreaddDrafts(client=db)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_reply_is_a_draft_until_its_turn_is_appended(db, saver, drafts, is_async):
    agent = create_agent(Parrot(), checkpointer=saver).with_config(callbacks=[drafts])
    chat = db.create("chat")
    with chat.watch(timeout=30) as events, chat.lock():
        asyncio.run(agent.ainvoke(said("hey"), CHAT)) if is_async else say(agent, "hey")
        deltas, cause = first_draft(events)
    assert ("".join(delta.text for delta in deltas), cause) == ("HEY", "appended")
    assert chat.info().usage.output_tokens == 3


def test_a_summarizers_call_is_paid_for_but_not_shown(db, saver, drafts):
    summarize = SummarizationMiddleware(
        Parrot(reply="So far."), trigger=("messages", 3), keep=("messages", 1)
    )
    agent = create_agent(Parrot(), middleware=[summarize], checkpointer=saver)
    say(agent := agent.with_config(callbacks=[drafts]), "a")
    with db.thread("chat").watch(timeout=30) as events:
        say(agent, "b")
        assert first_draft(events)[0] == [v1.Delta(text="B")]
    assert db.thread("chat").info().usage.output_tokens == 3 * 3


def test_a_model_that_fails_abandons_its_draft(db, drafts):
    class Failing(Parrot):
        def _stream(self, *_, **__):
            for id, name, arguments in [("c", "tide", "{"), (None, None, "}")]:
                call = {"index": 0, "id": id, "name": name, "args": arguments}
                yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[call]))
            raise ConnectionError

    with db.create("chat").watch(timeout=30) as events:
        with pytest.raises(ConnectionError):
            create_agent(Failing()).invoke(said("a"), CHAT | {"callbacks": [drafts]})
        deltas, cause = first_draft(events)
    assert [(d.tool_call.id, d.tool_call.arguments) for d in deltas] == [("c", "{"), ("c", "}")]
    assert cause == "abandoned"
