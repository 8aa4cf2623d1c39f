"""Calls with more items than the daemon allows, which here is 10."""

import pytest
from support.clients import refused, said, texts, thread_of

from threadd import UNSET, Change, Turn, v1
from threadd.client.splitting import Split
from threadd.testing import Daemon

WORDS = [f"w{number:02}" for number in range(35)]
MESSAGES = [said(word) for word in WORDS]


@pytest.fixture(scope="module")
def daemon():
    with Daemon(flags=["--max-request-items", "10"]) as running:
        yield running


def append(thread_id, words):
    turns = [Turn.new(role="user", text=word).proto for word in words]
    return v1.AppendRequest(thread_id=thread_id, turns=turns)


def test_an_append_truncates_once_and_a_retry_adds_nothing(db):
    chat = thread_of(db, "kept", "cut")
    options = {"keep": 1, "expected_head": chat.info().head, "request_id": "r" * 128}
    with chat.lock():
        first, again = (chat.append(*MESSAGES, **options) for _ in range(2))
    assert first.proto == again.proto
    assert (list(first.seqs), first.added, first.turn_count) == (list(range(2, 37)), 35, 36)
    assert (texts(chat.turns()), chat.info().head) == (["kept", *WORDS], first.head)


def test_a_retry_under_a_higher_limit_adds_nothing(tmp_path):
    with Daemon(tmp_path, ["--max-request-items", "10"]) as daemon, daemon.connect() as db:
        chat = db.create()
        chat.append(*MESSAGES, request_id="once")
        daemon.flags = []
        daemon.restart()
        with refused("REQUEST_ID_REUSED"):
            chat.append(*MESSAGES, request_id="once")
        assert texts(chat.turns()) == WORDS


def test_every_part_of_an_append_expects_the_head(db, monkeypatch):
    chat, add = db.create(), Split.add

    def intrude(split, reply):
        add(split, reply)
        chat.append(said("other"))

    monkeypatch.setattr(Split, "add", intrude)
    with refused("HEAD_MOVED"):
        chat.append(*MESSAGES, expected_head=chat.info().head)
    assert texts(chat.turns()) == [*WORDS[:10], "other"]


async def test_state_and_records(adb):
    await adb.state.update(dict.fromkeys(WORDS, 1))
    assert await adb.state.read(*WORDS, "unset") == dict.fromkeys(WORDS, 1)
    assert await adb.state.delete("unset", *WORDS) == WORDS
    written = await adb.records.write(*(Change.put(word, b"") for word in WORDS))
    assert list(written.counts) == [1] * 35
    assert [record.key.decode() for record in await adb.records.get_many(WORDS)] == WORDS
    assert await adb.records.delete("unset", *WORDS) == 35


def test_a_batch_and_its_large_writes(db):
    chat = db.create()
    small = [append(chat.id, [word]) for word in WORDS]
    *replies, large, missing = db.batch([*small, append(chat.id, WORDS), append("none", WORDS)])
    assert [reply.turn_count for reply in replies] == list(range(1, 36))
    assert (large.added, missing.reason) == (35, "THREAD_NOT_FOUND")
    assert texts(chat.turns()) == WORDS * 2


def test_what_cannot_be_split_is_refused_whole(db):
    chat, values = db.create(), dict.fromkeys(WORDS, 1)
    wide = Turn.new(role="user", metadata=dict.fromkeys(WORDS, ""))
    for call in (
        lambda: db.batch([append(chat.id, WORDS)], atomic=True),
        lambda: chat.state.write(values, expected={"k": UNSET}),
        lambda: chat.state.write(values, delete=WORDS[:1]),
        lambda: chat.append(*MESSAGES, wide),
        lambda: chat.append(said("fine"), said([{"type": "text", "text": ""}] * 11)),
    ):
        with refused("LIMIT_EXCEEDED", "max_request_items is 10"):
            call()
    assert (chat.turns().all(), chat.state.read()) == ([], {})
