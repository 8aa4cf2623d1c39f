"""What the saver stores, and what comes back."""

import os
import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Overwrite, Send
from support.graphs import CHAT, STATES, chain, held, say, shown

import threadd
from threadd.integrations.langgraph import ThreaddSaver, _cache
from threadd.testing import Daemon

LARGE = "lorem ipsum " * 100


def put(saver, values, config=CHAT, **metadata):
    return saver.put(config, {**empty_checkpoint(), "channel_values": values}, metadata, {})


def generated(rng, depth=0):
    if depth > 2 or rng.random() < 0.2:
        return rng.choice(
            [
                *(None, True, 1, 1.0, 2**63, "", LARGE, b"\0" * 300, [], {}, (1, [2]), {3}),
                *(Decimal("0.10"), datetime(2025, 1, 1, tzinfo=UTC), [0.5] * 200, ["x"] * 300),
                {(1, 2): LARGE, None: 0},
                HumanMessage(f"text {rng.random()}", id="same"),
                AIMessage("", tool_calls=[{"name": "f", "args": {"n": (1, 2)}, "id": "c"}]),
                AIMessage("more", own_field=1),
                ToolMessage(LARGE, tool_call_id="c", artifact=Decimal(1)),
            ]
        )
    items = [generated(rng, depth + 1) for _ in range(rng.choice([1, 3, 9]))]
    keyed = {rng.choice([i, f"key {i}"]): item for i, item in enumerate(items)}
    return rng.choice([items, items, keyed, Send("node", keyed, timeout=1), Overwrite(items)])


@pytest.mark.slow
def test_values_come_back_as_the_serializer_alone_would_give_them(db, saver):
    rng, serde = random.Random(8), JsonPlusSerializer()
    for _ in range(8):
        values = {"messages": generated(rng), "other": generated(rng)}
        config, expected = put(saver, values), serde.loads_typed(serde.dumps_typed(values))
        for reader in (saver, saver, ThreaddSaver(client=db)):
            found = reader.get(config)["channel_values"]
            assert found == expected
            assert repr(found) == repr(expected)  # which tells 1 from True


def test_an_edit_in_place_is_saved_and_reaches_no_other_checkpoint(saver):
    message = AIMessage("first", id="m", additional_kwargs={"votes": [1]})
    first = put(saver, {"messages": [message]})
    for _ in range(2):
        (message,) = saver.get(first)["channel_values"]["messages"]
        message.additional_kwargs["votes"][0] = True
    second = put(saver, {"messages": [message]})
    votes = [
        saver.get(c)["channel_values"]["messages"][0].additional_kwargs for c in (first, second)
    ]
    assert repr(votes) == "[{'votes': [1]}, {'votes': [True]}]"


@pytest.mark.parametrize("state", STATES)
def test_a_message_is_stored_once(db, stored, state):
    for text in ("zebra", *"abc"):
        say(chain(ThreaddSaver(client=db), state=state), text)
    assert stored("ZEBRA") == 1


def test_a_large_value_is_stored_once_wherever_it_is(saver, stored):
    for step in range(3):
        files = {"kept": LARGE, "step": step}
        log = [{"role": "user", "content": LARGE}, *range(step)]
        values = {"text": LARGE, "files": files, "log": log, "tasks": [Send("node", files)]}
        config = put(saver, values, prompt=LARGE)
        saver.put_writes(config, [("files", Overwrite(files))], "task")
    assert stored(LARGE) == 1


def test_a_sliding_window_adds_little_with_each_step(db, saver):
    def size():
        return sum(len(record.value) for record in db.thread("chat").records.scan())

    messages = [HumanMessage(str(number), id=str(number)) for number in range(1010)]
    put(saver, {"window": messages[:1000]})
    before = size()
    for start in range(1, 11):
        put(saver, {"window": messages[start : start + 1000]})
    assert size() - before < 10 * 2000  # a list of 1,000 digests would take 16,000 bytes


class Scrambler:
    def encrypt(self, plaintext):
        nonce = os.urandom(8)
        return "xor", nonce + self.decrypt("xor", nonce + plaintext)

    def decrypt(self, _, ciphertext):
        stream = random.Random(ciphertext[:8]).randbytes(len(ciphertext) - 8)
        return bytes(a ^ b for a, b in zip(ciphertext[8:], stream, strict=True))


@pytest.mark.parametrize("state", STATES)
def test_encrypted_state_is_not_given_away(db, stored, state):
    def graph():
        return chain(ThreaddSaver(client=db, serde=EncryptedSerializer(Scrambler())), state=state)

    def digests(id):
        return {record.key for record in db.thread(id).records.scan("lg/n")}

    say(graph(), "zebra")
    say(graph(), "zebra", config={"configurable": {"thread_id": "twin"}})
    assert not digests("chat") & digests("twin"), "a guess could be checked against the digests"
    say(graph(), "b")
    graph().checkpointer.prune(["chat"])
    assert held(graph()) == ["zebra", "ZEBRA", "b", "B"]
    assert (stored("ZEBRA"), stored("zebra"), shown(db)) == (0, 0, [])


def test_encrypted_values_are_stored_once_too(db):
    for _ in range(3):
        put(
            ThreaddSaver(client=db, serde=EncryptedSerializer(Scrambler())),
            {"text": os.sep * 50_000},
        )
    assert sum(len(record.value) for record in db.thread("chat").records.scan()) < 60_000


def test_listing_pages_filters_and_spans_threads(saver):
    configs = [put(saver, {"n": n}, odd=n % 2) for n in range(5)]
    saver.put_writes(configs[2], [("n", n) for n in range(300)], "task")
    other = put(saver, {"n": 5}, {"configurable": {"thread_id": "other"}}, odd=1)
    root = {"configurable": {"thread_id": "chat", "checkpoint_ns": ""}}

    def listed(config, **options):
        return [found.checkpoint["channel_values"]["n"] for found in saver.list(config, **options)]

    assert listed(root) == listed(CHAT) == [4, 3, 2, 1, 0]
    assert listed(root, filter={"odd": 0}, before=configs[4], limit=1) == [2]
    assert listed(None, filter={"odd": 1}, limit=2) == [5, 3]
    assert (listed(other), listed(root, limit=0)) == ([5], [])
    assert [value for *_, value in saver.get_tuple(configs[2]).pending_writes] == list(range(300))


def test_threads_that_do_not_fit_in_memory_are_read_again(saver, monkeypatch):
    monkeypatch.setattr(_cache, "_BUDGET_BYTES", 0)
    graph, other = chain(saver), {"configurable": {"thread_id": "other"}}
    for text in "ab":
        say(graph, text), say(graph, text, config=other)
    assert saver._cache.get("chat") is None
    assert held(graph) == held(graph, other) == list("aAbB")


def test_a_saver_survives_the_loss_of_what_it_remembers(db, saver):
    put(saver, {"text": LARGE})
    db.thread("chat").delete()
    assert saver.get(CHAT) is None
    put(saver, {"text": LARGE})
    db.thread("chat").records.delete_range("lg/n")  # as if an older backup were restored
    with pytest.raises(threadd.Error, match="lacks a record"):
        ThreaddSaver(client=db).get(CHAT)
    put(saver, {"text": LARGE})
    assert ThreaddSaver(client=db).get(CHAT)["channel_values"] == {"text": LARGE}


@pytest.mark.slow
def test_checkpoints_outlive_a_crash(tmp_path):
    with Daemon(tmp_path) as daemon, daemon.connect() as db:
        graph = chain(ThreaddSaver(client=db))
        say(graph, "a")
        daemon.kill()
        daemon.start()
        say(graph, "b")
        assert held(chain(ThreaddSaver(client=db))) == shown(db) == list("aAbB"), "DURABLE"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda saver: saver.get({"configurable": {}}), "thread_id is missing"),
        (lambda saver: saver.prune("chat"), "takes a list"),
        (lambda saver: saver.delete_for_runs("run"), "takes a list"),
        (lambda saver: saver.prune(["chat"], strategy="oldest"), "keep_latest or delete"),
        (lambda saver: saver.put(CHAT, {**empty_checkpoint(), "id": "\0"}, {}, {}), "control"),
    ],
)
def test_bad_input_is_named(saver, call, cause):
    with pytest.raises(threadd.InvalidInput, match=cause):
        call(saver)
