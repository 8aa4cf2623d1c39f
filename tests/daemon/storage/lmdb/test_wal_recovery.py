"""What a start does with the write-ahead log that a killed daemon left, whole or damaged."""

import os
import re
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.clients import refused, said, texts
from support.disk import read_files
from support.wal import daemon_without_timer, turns_in_lmdb

import threadd
from threadd.testing import Daemon

WRITTEN = ["one", "two", "three"]


@dataclass
class Killed:
    home: Path
    # A watcher's cursor from after the first append.
    cursor: str
    # Where the record of each append begins, and then where the last one ends.
    offsets: list[int]


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """A store with an empty thread in LMDB, and three appends to it in the log alone."""
    with daemon_without_timer(tmp_path_factory.mktemp("killed")) as daemon:
        with daemon.connect() as db:
            db.create("chat")
        daemon.restart()
        with daemon.connect() as db:
            db.thread("chat").append(said(WRITTEN[0]))
            with db.watch() as watch:
                cursor = watch.cursor
            for text in WRITTEN[1:]:
                db.thread("chat").append(said(text))
            assert db.search("three").all()
        daemon.kill()
    assert turns_in_lmdb(daemon) == 0
    log = (daemon.home / "store/wal").read_bytes()
    starts = [found.start() for found in re.finditer(re.escape(log[:8]), log)]
    assert len(starts) == len(WRITTEN)
    return Killed(daemon.home, cursor, [*starts, len(log.rstrip(b"\xff"))])


@pytest.fixture
def daemon(killed, tmp_path):
    """A daemon, yet to be started, on a copy of that store and its search index."""
    shutil.copytree(killed.home, tmp_path / "home", ignore=shutil.ignore_patterns("threadd.*"))
    daemon = Daemon(tmp_path / "home")
    yield daemon
    daemon.close()
    assert "Traceback" not in daemon.log, daemon.log


@pytest.fixture
def wal(daemon):
    return daemon.home / "store/wal"


def overwrite(wal, start, end):
    with wal.open("r+b") as file:
        file.seek(start)
        old = file.read(end - start)
        file.seek(start)
        file.write(bytes(byte ^ 0xFF for byte in old))


def check_holds(daemon, expected):
    """The store has just these turns, and takes another that survives a kill."""
    with daemon.start().connect() as db:
        chat = db.thread("chat")
        assert texts(chat.turns()) == expected
        assert db.verify() == []
        chat.append(said("new"))
        daemon.kill()
    with daemon.start().connect() as db:
        assert texts(db.thread("chat").turns()) == [*expected, "new"]


def test_a_whole_log_is_replayed_and_removed_at_a_clean_stop(daemon, wal, killed):
    check_holds(daemon, WRITTEN)
    with daemon.connect() as db, db.watch(cursor=killed.cursor, timeout=60) as events:
        assert texts(next(events).turns) == ["two"], "GAPLESS"
    daemon.stop()
    assert not wal.exists()


@pytest.mark.slow
@pytest.mark.parametrize("point", ["before_checkpoint", "after_checkpoint"])
def test_a_crash_during_recovery_loses_and_repeats_nothing(daemon, point):
    die_while_starting(daemon, point)
    check_holds(daemon, WRITTEN)


def die_while_starting(daemon, point):
    daemon.env["THREADD_DIE_AT"] = point
    with pytest.raises(threadd.Unavailable):
        daemon.start()
    assert daemon.wait() == -signal.SIGKILL
    daemon.env.clear()


@pytest.mark.parametrize("lost", ["start", "end"])
@pytest.mark.slow
def test_a_torn_last_record_is_dropped(daemon, wal, killed, lost):
    *_, start, end = killed.offsets
    middle = (start + end) // 2
    overwrite(wal, *((start, middle) if lost == "start" else (middle, end)))
    check_holds(daemon, WRITTEN[:-1])


def flip(record, byte):
    return lambda wal, offsets: overwrite(wal, offsets[record] + byte, offsets[record] + byte + 1)


# How to damage the log, how the refusal names that, and how many appends come before the damage.
DAMAGE = {
    "a generation": (flip(0, 0), "fails its checksum at byte 0,", 0),
    "a length": (flip(1, 8), "fails its checksum at byte {1:,},", 1),
    "a checksum": (flip(1, 12), "fails its checksum at byte {1:,},", 1),
    "a payload": (flip(1, 40), "fails its checksum at byte {1:,},", 1),
    "missing": (lambda wal, _: wal.unlink(), "is missing", 0),
    "zeroed": (lambda wal, _: wal.write_bytes(bytes(4 << 20)), "holds only zeros", 0),
    "empty": (lambda wal, _: os.truncate(wal, 0), "is cut short, at 0 of", 0),
    "short": (lambda wal, offsets: os.truncate(wal, offsets[2]), "is cut short, at {2:,} of", 2),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_damage_is_refused_by_name_and_nothing_changes(daemon, wal, killed, case):
    spoil, complaint, _ = DAMAGE[case]
    spoil(wal, killed.offsets)
    before = read_files(wal.parent)
    with refused("UNAVAILABLE", f"{wal} {complaint.format(*killed.offsets)}") as failed:
        daemon.start()
    assert f"{wal}.discard" in str(failed.value)
    is_untouched = read_files(wal.parent) == before
    assert is_untouched


@pytest.mark.slow
@pytest.mark.parametrize("is_interrupted", [False, True])
@pytest.mark.parametrize("case", ["a payload", "missing", "short"])
def test_discarding_keeps_what_precedes_the_damage(daemon, wal, killed, case, is_interrupted):
    spoil, complaint, kept = DAMAGE[case]
    spoil(wal, killed.offsets)
    (discard := wal.with_name("wal.discard")).touch()
    if is_interrupted:
        die_while_starting(daemon, "before_checkpoint")
    check_holds(daemon, WRITTEN[:kept])
    assert complaint.format(*killed.offsets) in daemon.log
    assert not discard.exists(), "it would hide the next damage"
    with daemon.connect() as db:
        assert (len(db.search("three").all()), len(db.search("new").all())) == (0, 1), "FRESH"
        with refused("CURSOR_EXPIRED"), db.watch(cursor=killed.cursor):
            pass
