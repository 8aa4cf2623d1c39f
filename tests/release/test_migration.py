"""The migration of the rows that the first release's daemon wrote."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from support.cli import Cli
from support.clients import refused
from support.damage import in_store
from support.disk import small_disk
from support.erased import check_erased, new_secret
from support.stock import contents, stock
from support.stores import DURABLE_STORES
from support.turns import turn

import threadd
from threadd import v1
from threadd.daemon.core import integrity
from threadd.daemon.storage import keys
from threadd.testing import Daemon

# Each table then needs more than one slice.
MANY = 1100
TURNS = [turn("user", "hi", id=f"turn {number}") for number in range(MANY)]
REQUEST = v1.AppendRequest(
    request_id=f"{new_secret()}:msg-1", thread_id="chat", turns=[turn("user", "once")]
)


def fill(daemon, release, threads=MANY):
    """Have the first release write. Returns what the client saw, and the reply to REQUEST."""
    daemon.env = release.env
    daemon.start()
    with daemon.connect() as db, daemon.connect(namespace="many") as many:
        stock(db)
        many.batch([v1.CreateRequest(id=str(number)) for number in range(threads)])
        many.thread("0").append(*TURNS)
        many.state.update({str(number): number for number in range(MANY)})
        reply = db.call(REQUEST)
        seen = contents(db), reply
    daemon.stop()
    daemon.env = {}
    return seen


def check(daemon, before, reply=None):
    with daemon.connect() as db, daemon.connect(namespace="many") as many:
        assert reply is None or db.call(REQUEST) == reply, "ONCE"
        assert contents(db) == before
        again = many.call(v1.AppendRequest(thread_id="0", turns=TURNS))
        assert (again.added, again.seqs) == (0, list(range(1, MANY + 1)))
        assert db.verify() == []


def old_rows(txn):
    """How many rows are still as format 1 had them."""
    moved = (keys.OLD_REPLY, keys.OLD_TURN_ID, keys.OLD_TURN_ARTIFACT)
    sealed = (keys.THREAD, keys.SHARED_STATE)
    return sum(
        key.startswith(moved) or (key.startswith(sealed) and value[:1] != integrity.SEALED)
        for key, value in txn.scan(b"")
    )


@pytest.mark.parametrize("kind", DURABLE_STORES)
def test_it_goes_on_after_a_crash_in_each_table(first_release, daemon_on, kind):
    with closing(daemon_on(kind)) as daemon:
        before, reply = fill(daemon, first_release)
        left = [in_store(daemon, old_rows)]
        daemon.env = {"THREADD_DIE_AT": "while_migrating"}
        for _ in ("replies", "turn ids", "threads", "shared state"):
            with pytest.raises(threadd.Unavailable):
                daemon.start()
            assert daemon.wait() == -signal.SIGKILL
            left.append(in_store(daemon, old_rows))
        assert left == sorted(set(left), reverse=True)
        assert left[-1] > 0

        daemon.env = {}
        check(daemon.start(), before, reply)
        with daemon.connect() as db:
            db.compact()
        check_erased([REQUEST.request_id.partition(":")[0]], daemon.home)
        daemon.restart()
        daemon.stop()
        assert (in_store(daemon, old_rows), daemon.log.count("upgrading")) == (0, len(left))


def test_several_daemons_may_run_it_at_once(first_release, daemon_on, postgres_server, tmp_path):
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        first = stack.enter_context(closing(daemon_on("postgres")))
        before, reply = fill(first, first_release, threads=3 * MANY)
        fleet = [first, *(Daemon(tmp_path / name, first.flags) for name in "ab")]
        for daemon in fleet:
            stack.callback(daemon.close)
        for daemon in list(pool.map(Daemon.start, fleet)):
            check(daemon, before, reply)
        first.stop()
        assert in_store(first, old_rows) == 0


def test_a_restored_backup_is_migrated(first_release, daemon_on, tmp_path):
    with closing(daemon_on("lmdb")) as old:
        before, _ = fill(old, first_release)
        old.env = first_release.env
        with old.start().connect() as db:
            db.backup(tmp_path / "backup")
    Cli(tmp_path / "home").piped("restore", tmp_path / "backup")
    with Daemon(tmp_path / "home", ["--store", "lmdb"]) as daemon:
        check(daemon, before)
    assert in_store(daemon, old_rows) == 0


def test_rows_that_were_already_damaged_do_not_stop_it(first_release, daemon_on):
    def damage(txn):
        (first, _), (second, value), *_ = txn.scan(keys.THREAD)
        txn.put(keys.thread(first), b"\xff")
        txn.put(keys.thread(second), value[:9])

    with closing(daemon_on("lmdb")) as daemon:
        fill(daemon, first_release, threads=1)
        in_store(daemon, damage)
        with daemon.start().connect() as db:
            for id in ("chat", "leaf"):
                with refused("DAMAGED", id):
                    db.thread(id).info()
        daemon.stop()
        assert in_store(daemon, old_rows) == 1


def test_a_full_disk_stops_it_without_harm(first_release, tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        daemon = Daemon(tmp_path / "home", ["--store", f"lmdb:{disk.path / 'store'}"])
        with closing(daemon):
            before, reply = fill(daemon, first_release)
            daemon.env = first_release.env
            with daemon.start().connect() as db:
                db.compact()  # The file then has no free pages.
            daemon.stop()
            daemon.env = {}
            for free in (0, 256 * 1024):
                disk.fill(leaving=free)
                with refused("UNAVAILABLE", "make room on the store's disk and start again"):
                    daemon.start()
            disk.make_room()
            check(daemon.start(), before, reply)
