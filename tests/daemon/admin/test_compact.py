"""Compact: ERASED, the space that it returns, and crashes."""

import os
import signal
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.cli import Cli
from support.clients import refused, said, texts, thread_of, wait_until
from support.erased import check_erased, new_secret, padded, traces
from support.stock import contents, stock

import threadd
from threadd import v1


def leave_secrets(db, secret):
    """Write something in each place that can hold it, and return how to delete it all."""
    fields = {name: secret[name] for name in ("title", "summary", "cwd", "user")}
    chat = db.create(secret["id"], metadata={secret["key"]: secret["value"]}, **fields)
    chat.append(said(padded(secret["first message"])[-900:]), said(padded(secret["turn"])))
    chat.state[secret["state key"]] = padded(secret["state value"])
    chat.state["user:" + secret["user's key"]] = padded(secret["user's value"])
    chat.records.put(secret["record key"], padded(secret["record value"]).encode())
    chat.put_artifact(padded(secret["artifact"]).encode(), name=secret["artifact name"])
    chat.enqueue(threadd.Turn.new(said(padded(secret["enqueued"])), id=secret["enqueued id"]))
    chat.annotate(1, secret["annotation name"], padded(secret["annotation"]))
    with chat.lock(holder=secret["holder"]):
        chat.fork(id=secret["fork id"]).append(said(padded(secret["fork's turn"])))
    kept = thread_of(db, "stays", padded(secret["popped turn"]), id="kept", title=secret["renamed"])

    kept.annotate(2, "note", secret["popped annotation"])
    kept.annotate(1, secret["dropped name"], secret["dropped annotation"])

    def delete():
        kept.annotate(1, secret["dropped name"], threadd.UNSET)
        db.erase(secret["user"])
        kept.truncate(pop=1, return_removed=True)
        kept.update(title="new")
        kept.state[secret["dropped key"]] = secret["dropped value"]
        del kept.state[secret["dropped key"]]

    return delete


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lmdb", "json"])
def test_erased(daemon_on, kind, tmp_path):
    secret = defaultdict(new_secret)
    with daemon_on(kind) as daemon, daemon.connect() as db:
        home = daemon.home
        stock(db)
        delete = leave_secrets(db, secret)
        assert [hit.thread.id for hit in db.search(secret["popped turn"])] == ["kept"]
        found = traces(secret.values(), home)
        assert {word for word, _, _ in found} == set(secret.values()), "the checker misses some"
        ways = {how for word, how, _ in found if word == secret["turn"]}
        assert ways == {"compressed", "indexed"} or kind == "json", "grep would not find it"
        delete()
        wait_until(lambda: not db.stats().freeing)
        (next(home.rglob("incoming")) / "abandoned").write_text(secret["abandoned upload"])

        with pytest.raises(AssertionError, match="ERASED"):
            check_erased(secret.values(), home)
        before = contents(db)
        db.backup(tmp_path / "backup")
        check_erased(secret.values(), tmp_path / "backup")

        db.compact()
        check_erased(secret.values(), home)
        assert contents(db) == before
        assert db.verify() == []


@pytest.mark.slow
def test_a_stalled_read_does_not_keep_deleted_turns(own_daemon):
    secret = new_secret()
    with own_daemon.connect() as db:
        chat = thread_of(db, *["filler " * 150_000] * 30, padded(secret))
        turns = chat.turns()
        chat.delete()
        db.compact()
        check_erased([secret], own_daemon.home)
        with refused("HEAD_MOVED"):
            turns.all()


@pytest.mark.slow
def test_space_is_returned_and_no_write_is_lost(own_daemon):
    def churn(chat):
        written = []
        while not compacting.done():
            written.append(str(len(written)))
            chat.append(said(written[-1]), said("popped"))
            chat.truncate(pop=1)
        return written

    with own_daemon.connect() as db, ThreadPoolExecutor(4) as pool:
        for number in range(20):
            db.records.put(f"{number:02}", os.urandom(1 << 20))
        db.records.delete_range(end="16")
        chats = [db.create() for _ in range(3)]
        compacting = pool.submit(Cli(own_daemon.home).piped, "compact", "--json")
        written = list(pool.map(churn, chats))
        [result] = compacting.result().objects
        assert result["bytes_after"] < result["bytes_before"] - (10 << 20)
        own_daemon.kill()
        own_daemon.start()
        assert [texts(chat.turns()) for chat in chats] == written, "DURABLE"
        assert db.verify() == []


@pytest.mark.slow
def test_a_crash_at_any_point_loses_nothing(own_daemon):
    with own_daemon.connect() as db:
        stock(db)
        before = contents(db)
        for point in ("after_copy", "before_swap", "after_swap"):
            own_daemon.env["THREADD_DIE_AT"] = point
            own_daemon.restart()
            with pytest.raises(threadd.Unavailable), own_daemon.connect(retry_for=0) as impatient:
                impatient.compact()
            assert own_daemon.wait() == -signal.SIGKILL
        own_daemon.env.clear()
        own_daemon.start()
        assert contents(db) == before
        assert sorted(os.listdir(own_daemon.home / "store")) == [
            "artifacts",
            "data.mdb",
            "lock.mdb",
            "reserve",
            "wal",
        ]


@pytest.mark.slow
def test_a_backup_that_is_given_up_holds_nothing_back(own_daemon):
    with own_daemon.connect() as db:
        db.records.put("large", os.urandom(30 << 20))
        with db.stream(v1.BackupRequest()) as backup, db.stream(v1.CompactRequest()) as compact:
            assert next(compact).progress.stage.startswith("waiting for another")
            next(page for page in backup if page.data)
            backup.close()
            assert compact.all()[-1].HasField("compacted")
        assert not os.listdir(own_daemon.home / "store/artifacts/incoming")
