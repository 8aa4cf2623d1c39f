"""A secret is planted in every place, redacted, and then found in no file of any store."""

import json
import signal
from contextlib import suppress

import pytest
from support.clients import said, texts
from support.damage import in_store
from support.erased import check_erased, new_secret, padded, traces
from support.graphs import chain, held, say
from support.postgres import sql
from support.turns import turn

import threadd
from threadd.daemon.core import codec
from threadd.daemon.storage import keys
from threadd.daemon.storage.rows_pb2 import RecordRow
from threadd.formats import checkpoints
from threadd.integrations.langgraph import ThreaddSaver, ThreaddStore

GRAPH = {"configurable": {"thread_id": "graph"}}


def plant(db, secret):
    text = padded(secret)
    fields = {"summary": text, "tags": [secret], "metadata": {secret: secret}, "user": "mia"}
    chat = db.create("chat", state={secret: 1, "old": text}, **fields)
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in secret)
    chat.append(
        threadd.Turn.new(said(f"{secret} first"), id="q", metadata={"k": secret}, author=secret),
        f'{{"role": "assistant", "content": "{escaped}"}}'.encode(),
        turn("user", text, state_delta={"delta": json.dumps(text)}),
    )
    chat.state.update({"old": "replaced", "user:key": text, "app:key": text})
    chat.append(said("stays"), said(text))
    chat.truncate(pop=1, return_removed=True)
    chat.annotate(1, secret, text)
    chat.enqueue(threadd.Turn.new(said(text), id="waiting"))
    chat.records.put("notes", text.encode())
    chat.fork(2, id="fork", title=secret, with_records=True).append(said("own"))
    db.user("mia", app="other").records.put("memory", json.dumps([text]).encode())
    say(chain(ThreaddSaver(client=db)), text, config=GRAPH)
    ThreaddStore(client=db).put(("mia",), "key", {"text": text})
    assert len(db.search(secret).all()) == 3


def check_usable(db):
    chat = db.thread("chat")
    assert texts(chat.accept())[0].endswith("[REDACTED] end")
    assert texts(chat.turns())[:2] == ["[REDACTED] first", "[REDACTED]"]
    assert texts(db.thread("fork").turns())[2] == "own"
    assert chat.fork(0).state["old"].endswith("[REDACTED] end")
    graph = chain(ThreaddSaver(client=db))
    assert held(graph, GRAPH)[0].endswith("[REDACTED] end")
    assert say(graph, "more", config=GRAPH)["messages"][-1].content == "MORE"
    assert db.verify() == []


def in_checkpoints(daemon, secret):
    """The saver compresses with a dictionary, which the checker of files does not have."""

    def work(txn):
        rows = [(key, RecordRow.FromString(row)) for key, row in txn.scan(keys.RECORD)]
        values = [(keys.split_owner(key)[1], codec.decode(row)) for key, row in rows]
        packed = [value for key, value in values if checkpoints.is_compressed(key, value)]
        return any(secret.encode() in checkpoints.decompress(value) for value in packed)

    daemon.stop()
    try:
        return in_store(daemon, work)
    finally:
        daemon.start()


@pytest.mark.slow
def test_a_redacted_secret_is_in_no_file(durable_daemon, request, tmp_path):
    daemon, secret = durable_daemon, new_secret()
    places = [daemon.home]
    if on_postgres := daemon.flags[1].startswith("postgres"):
        server = request.getfixturevalue("postgres_server")
        this = "select oid from pg_database where datname = current_database()"
        [(number,)] = sql(daemon.flags[1], this)
        places.append(server.data / "base" / str(number))
    with daemon.connect() as db:
        plant(db, secret)
        if on_postgres:
            server.sql("checkpoint")
        assert traces([secret], places[-1])
        assert in_checkpoints(daemon, secret)

        assert not any(each.left for each in db.redact(secret, secret.upper()))
        assert db.search(secret).all() == []
        db.backup(tmp_path / "backup")
        db.compact()
        if on_postgres:
            server.sql("checkpoint")
        check_erased([secret], tmp_path / "backup", *places)
        assert not in_checkpoints(daemon, secret)
        assert secret not in daemon.log
        check_usable(db)


@pytest.mark.slow
@pytest.mark.parametrize("steps", [1, 2, 4, 7, 11])
def test_it_can_be_repeated_after_a_crash(daemon_on, steps):
    secret = new_secret()
    with daemon_on("lmdb") as daemon, daemon.connect(retry_for=0) as db:
        plant(db, secret)
        daemon.env["THREADD_DIE_AT"] = f"while_redacting:{steps}"
        daemon.restart()
        with daemon.connect(retry_for=0) as doomed, suppress(threadd.Unavailable):
            doomed.thread("chat").redact(secret)
        assert daemon.wait() == -signal.SIGKILL
        del daemon.env["THREADD_DIE_AT"]
        daemon.start()
        with daemon.connect() as again:
            assert again.verify() == []
            again.thread("chat").redact(secret)
            assert [hit.thread.id for hit in again.search(secret)] == ["graph"]
            again.redact(secret, secret.upper())
            again.compact()
            check_erased([secret], daemon.home)
            check_usable(again)
