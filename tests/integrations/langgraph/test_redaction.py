"""A graph goes on with the marker, and a running saver's cache brings nothing back."""

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from support.graphs import CHAT, STATES, chain, held, say, transcript

from threadd.integrations.langgraph import ThreaddSaver

CARD = "4111 1111 1111 1111"


def ask(graph, text):
    return graph.invoke({"messages": [("user", text)]}, CHAT)


def reply(state):
    return {"messages": [("assistant", f"You said {state['messages'][-1].content}")]}


def note(state):
    return {"messages": [("assistant", "Noted")]}


@pytest.mark.parametrize("state", STATES)
def test_a_running_graph_goes_on_with_the_marker(db, saver, stored, state):
    graph = chain(saver, reply, state=state)
    ask(graph, f"card {CARD}")
    assert not any(each.left for each in db.thread("chat").redact(CARD))
    redacted = ["card [REDACTED]", "You said card [REDACTED]"]
    assert held(graph) == redacted
    assert [m.content for m in ask(graph, "go")["messages"]] == [*redacted, "go", "You said go"]
    ask(chain(ThreaddSaver(client=db), reply, state=state), "on")
    assert transcript(db) == [*redacted, "go", "You said go", "on", "You said on"]
    assert stored("4111") == 0
    assert CARD not in repr(list(graph.get_state_history(CHAT)))


@pytest.mark.parametrize("secret", ["hunter22", "737"])
def test_a_whole_turn_leaves_the_checkpoints_too(db, saver, stored, secret):
    graph = chain(saver, note)
    ask(graph, secret)
    db.thread("chat").redact(turn=1)
    assert (held(graph), stored("hunter22")) == (["[REDACTED]", "Noted"], 0)
    assert repr(secret) not in repr(list(graph.get_state_history(CHAT)))


class Scrambling:
    def encrypt(self, plaintext):
        return "scrambled", bytes(byte ^ 0xAA for byte in plaintext)

    def decrypt(self, name, ciphertext):
        return self.encrypt(ciphertext)[1]


def test_encrypted_checkpoints_are_named(db):
    graph = chain(ThreaddSaver(client=db, serde=EncryptedSerializer(Scrambling())))
    say(graph, CARD)
    [found] = db.redact(CARD)
    assert "cannot be read whole" in found.left[0]
    assert held(graph)[0] == CARD
