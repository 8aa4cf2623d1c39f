"""What one daemon does, another on the same database respects."""

import random
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from support.clients import refused, said, stand_in_line, texts, thread_of, wait_until
from support.erased import new_secret

import threadd
from threadd import v1
from threadd.daemon.core import peers
from threadd.testing import Daemon


def together(work, *arguments):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(work, *arguments))


def publish(db, chat, *fragments, **fields):
    deltas = [v1.Delta(text=fragment) for fragment in fragments]
    db.call(v1.PublishRequest(thread_id=chat.id, draft_id="d", deltas=deltas, **fields))


def test_one_request_sent_to_both_takes_effect_once(here, there):
    chat = here.create()

    def append(db, number):
        return db.thread(chat.id).append(said(str(number)), request_id=f"r{number}").seqs

    answers = together(append, [here, there] * 10, [number // 2 for number in range(20)])
    assert answers[::2] == answers[1::2]
    assert sorted(texts(chat.turns())) == list("0123456789")


def test_racing_callers_get_one_thread(here, there):
    for value in "abcd":
        found = together(lambda db, v=value: db.get_by("k", v, create=True).id, [here, there] * 4)
        assert len(set(found)) == 1
    assert len(here.list().all()) == 4


def test_compare_and_set_loses_no_update(here, there):
    def add_one(db):
        scope = v1.Scope(app="counter")
        while True:
            now = db.call(v1.GetStateRequest(scope=scope)).values.get("n", "")
            values = {"n": str(int(now or 0) + 1)}
            try:
                return db.call(v1.SetStateRequest(scope=scope, values=values, expected={"n": now}))
            except threadd.Conflict:
                continue

    together(add_one, [here, there] * 8)
    assert there.app("counter").state["n"] == 16


def test_a_lease_fences_the_other_daemon(here, there):
    chat = here.create()
    token = here.call(v1.LockRequest(thread_id=chat.id)).lease.token
    with refused("LOCKED"):
        there.thread(chat.id).append(said("intruder"))
    there.call(v1.RenewRequest(thread_id=chat.id, lease_token=token))
    there.thread(chat.id).lock(preempt=True).release()
    with refused("LEASE_LOST"):
        here.call(v1.RenewRequest(thread_id=chat.id, lease_token=token))


def test_a_read_beside_writers_gives_the_cursor_of_its_moment(here, there):
    chat, count = here.create(), 60
    with ThreadPoolExecutor(4) as pool:
        appends = [pool.submit(chat.append, said("more")) for _ in range(count)]
        moments = []
        while not moments or not appends[-1].done():
            turns = there.thread(chat.id, check=False).turns()
            moments.append((len(turns.all()), turns.cursor))
    chat.append(said("last"))
    for length, cursor in moments:
        with chat.watch(cursor=cursor, timeout=60) as watch:
            assert next(watch).turns[0].seq == length + 1, "GAPLESS"


def test_search_is_fresh_on_the_other_daemon(here, there):
    for _ in range(3):
        word = new_secret()
        chat = thread_of(here, word)
        assert [hit.thread.id for hit in there.search(word)] == [chat.id]
        chat.delete()
        assert there.search(word).all() == []


@contextmanager
def queue_kept(server):
    """PostgreSQL removes no notification while a listener is in a transaction."""
    with psycopg.connect(server.url(), autocommit=True) as connection:
        connection.execute("listen nothing")
        with connection.transaction():
            yield


def test_deltas_reach_the_other_daemon_in_order_and_no_file(here, there, postgres_server):
    chat, secret = here.create(), new_secret()
    elsewhere = there.thread(chat.id)
    # More than PostgreSQL keeps of its notifications in memory.
    fragments = [f"{secret} {number} " * 2000 for number in range(6)]
    with elsewhere.watch(timeout=60) as early, queue_kept(postgres_server):
        for offset, fragment in enumerate(fragments):
            publish(here, chat, fragment, offset=offset)
            assert next(early).text == fragment
        with elsewhere.watch(timeout=60) as late:
            assert next(late).text == "".join(fragments)
        publish(here, chat, "end", offset=len(fragments))
        chat.append(said("the reply", "assistant"))
        assert [next(early).kind for _ in range(3)] == ["draft_grew", "draft_ended", "appended"]
        files = (postgres_server.data / "pg_notify").iterdir()
        queue = b"".join(path.read_bytes() for path in files)
    assert len(queue) > len(fragments[0])
    # Text that is only encoded would still be found by how well it compresses.
    assert secret.encode() not in queue
    assert len(zlib.compress(queue)) > len(queue) / 2


def test_a_draft_reaches_a_new_daemon_and_ends_if_its_own_dies(url, here, namespace):
    chat = here.create()
    with (
        chat.draft() as draft,
        Daemon(flags=["--store", url]) as newcomer,
        newcomer.connect(namespace=namespace) as db,
    ):
        draft.text("before ")
        newcomer.restart()
        with db.thread(chat.id).watch(timeout=60) as watch:
            assert next(watch).text == "before "
        orphaned = here.create()
        with orphaned.watch(timeout=60) as watch:
            publish(db, orphaned, "half a")
            assert next(watch).text == "half a"
            newcomer.kill()
            assert next(watch).draft_ended.cause == "abandoned"


def test_a_redaction_finds_a_draft_that_only_the_other_daemon_has(here, there):
    chat, secret = here.create(), new_secret()
    publish(here, chat, secret)
    assert there.thread(chat.id).redact(secret)
    with there.thread(chat.id).watch(timeout=60) as watch:
        publish(here, chat, "more", offset=1)
        while not (text := next(watch).text):
            pass
        assert text == "more"


def test_a_long_read_outlives_a_delete_on_the_other_daemon(here, there):
    chat = here.create()
    # Far more than gRPC buffers, so that the daemon waits for the reader.
    for _ in range(4):
        chat.append(*[bytes(1_000_000)] * 8, format="opaque")
    turns = chat.turns()
    next(turns)
    there.thread(chat.id).delete()
    time.sleep(2 * peers.GRACE_SECONDS)
    assert there.stats().freeing
    assert [turn.seq for turn in turns] == list(range(2, 33))
    wait_until(lambda: not there.stats().freeing)


@pytest.mark.parametrize("size", [0, 2**20, 2**21 + 1])
def test_artifacts_need_no_shared_disk(here, there, size):
    content = random.Random(size).randbytes(size)
    chat = here.create()
    artifact = chat.put_artifact(content)
    assert there.thread(chat.id).get_artifact(artifact.id) == content


@pytest.mark.parametrize("atomic", [False, True])
def test_a_batch_keeps_its_order(here, there, atomic):
    creates = [v1.CreateRequest(id=str(number)) for number in range(150)]
    assert len(here.batch(creates, atomic=atomic)) == len(creates)
    listed = there.list(sort="created", ascending=True)
    assert [info.id for info in listed] == [create.id for create in creates]


def test_waiters_on_both_daemons_stand_in_one_line(here, there):
    lease = here.create("chat").lock()
    lines = [stand_in_line(db, "chat", str(n)) for n, db in enumerate([there, here, there, here])]
    lease.release()
    for number, line in enumerate(lines):
        fields = {"thread_id": "chat", "lease_token": next(line).lease.token}
        assert here.call(v1.RenewRequest(**fields)).lease.fence == lease.fence + number + 1
        there.call(v1.UnlockRequest(**fields))


def test_messages_enqueued_on_both_are_accepted_once(here, there):
    here.create("chat")

    def send(db, number):
        chat = db.thread("chat")
        chat.enqueue(said(str(number)))
        with chat.lock(wait=True):
            return texts(chat.accept())

    accepted = [text for batch in together(send, [here, there] * 10, range(20)) for text in batch]
    assert (
        sorted(accepted)
        == sorted(texts(here.thread("chat").turns()))
        == sorted(map(str, range(20)))
    )
