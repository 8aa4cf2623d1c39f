"""Checkpoints, maintenance and a full disk, while writes are in the write-ahead log alone."""

import os
import resource

import pytest
from support.cli import Cli
from support.clients import refused, said, texts, thread_of, wait_until
from support.erased import check_erased, new_secret, padded, traces
from support.stock import contents, stock
from support.wal import LOW_DISK, daemon_without_timer, turns_in_lmdb

from threadd.testing import Daemon


@pytest.mark.slow
def test_an_idle_daemon_makes_a_checkpoint(own_daemon):
    with own_daemon.connect() as db:
        chat = db.create()
        for count in (1, 2):
            chat.append(said("hello"))
            wait_until(lambda count=count: turns_in_lmdb(own_daemon) == count)


@pytest.mark.slow
def test_a_full_log_is_reused(logging_daemon):
    written = [os.urandom(150_000).hex() for _ in range(40)]
    with logging_daemon.connect() as db:
        chat = db.create()
        for text in written:
            chat.append(said(text))
        logging_daemon.kill()
        assert 0 < turns_in_lmdb(logging_daemon) < len(written)
        assert (logging_daemon.home / "store/wal").stat().st_size == 4 << 20
        logging_daemon.start()
        assert texts(chat.turns()) == written, "DURABLE"


@pytest.mark.slow
def test_a_nearly_full_disk_gets_no_log(tmp_path):
    with daemon_without_timer(tmp_path, LOW_DISK) as daemon, daemon.connect() as db:
        chat = thread_of(db, "direct")
        daemon.kill()
        assert (turns_in_lmdb(daemon), (daemon.home / "store/wal").exists()) == (1, False)
        daemon.start()
        assert texts(chat.turns()) == ["direct"]


def check_restores(backup, home, expected):
    Cli(home).piped("restore", backup)
    with Daemon(home) as restored, restored.connect() as db:
        assert contents(db) == expected


@pytest.mark.slow
def test_a_backup_has_them(logging_daemon, tmp_path):
    with logging_daemon.connect() as db:
        stock(db)
        assert turns_in_lmdb(logging_daemon) == 0
        db.backup(tmp_path / "backup")
        check_restores(tmp_path / "backup", tmp_path / "restored", contents(db))


def test_verify_checks_them(logging_daemon):
    with logging_daemon.connect() as db:
        thread_of(db, "one", "two")
    assert turns_in_lmdb(logging_daemon) == 0
    assert "2 turns and 0 artifacts: all is sound" in Cli(logging_daemon.home)("verify").err


@pytest.mark.slow
@pytest.mark.parametrize("crash", [None, "after_swap"])
def test_compact_keeps_them_and_erases_the_log(logging_daemon, crash):
    daemon, secret = logging_daemon, new_secret()
    if crash:
        daemon.env["THREADD_DIE_AT"] = crash
        daemon.restart()
    with daemon.connect(retry_for=0) as db:
        stock(db)
        # Later records overwrite the log's start, and must not be what removes the secret.
        db.records.put("filler", os.urandom(500_000))
        thread_of(db, padded(secret)).delete()
        before = contents(db)
        assert turns_in_lmdb(daemon) == 0
        assert "store/wal" in {where for *_, where in traces([secret], daemon.home / "store")}
        if crash:
            with refused("UNAVAILABLE"):
                db.compact()
            daemon.wait()
            daemon.start()
        else:
            db.compact()
        check_erased([secret], daemon.home)
    daemon.kill()
    with daemon.start().connect() as db:
        assert contents(db) == before, "DURABLE"
        assert db.verify() == []


def limit_files(daemon, size):
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.slow
@pytest.mark.parametrize("end", [None, Daemon.stop, Daemon.kill])
def test_a_disk_without_room_for_a_checkpoint_loses_none(logging_daemon, tmp_path, end):
    daemon = logging_daemon
    with daemon.connect() as db:
        # LMDB's file is made larger than a backup, so that only it meets the limit.
        db.records.put("ballast", os.urandom(3 << 20))
        doomed = thread_of(db, "deleted later")
        assert db.verify() == []
        doomed.delete()
        wait_until(lambda: not db.stats().freeing)
        stock(db)
        db.records.put("pending", os.urandom(900_000))
        db.records.delete("ballast")
        before = contents(db)
        size = (daemon.home / "store/data.mdb").stat().st_size
        limit_files(daemon, size)

        assert db.verify() == []
        db.backup(tmp_path / "backup")
        for write in (lambda: db.create("refused"), db.compact):
            with refused("DISK_FULL"):
                write()
        assert turns_in_lmdb(daemon) == 1
        assert contents(db) == before

        if end:
            end(daemon)
            daemon.env["LARGEST_FILE"] = str(size)
            daemon.start()
            assert (db.verify(), turns_in_lmdb(daemon)) == ([], 1)
        else:
            check_restores(tmp_path / "backup", tmp_path / "restored", before)
        assert contents(db) == before, "DURABLE"
        limit_files(daemon, resource.RLIM_INFINITY)
        thread_of(db, "there is room")
        assert db.verify() == []
