"""FRESH across crashes, and an index that mends itself."""

import os
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
from support.turns import turn

import threadd


def found(db, query):
    return {hit.thread.id: sorted(turn.seq for turn in hit.turns) for hit in db.search(query)}


def index_of(daemon):
    [meta] = daemon.home.rglob("meta.json")
    return meta.parent


def worker_of(daemon):
    lists = Path(f"/proc/{daemon.pid}/task").glob("*/children")
    children = [int(pid) for path in lists for pid in path.read_text().split()]
    [pid] = [pid for pid in children if b"search" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    return pid


def has_ended(pid):
    try:
        return ") Z" in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture
def db(own_daemon):
    with own_daemon.connect() as db:
        db.create("said").append(turn("user", "first"), turn("user", "puffin"))
        db.create("titled", title="Puffin")
        assert found(db, "puffin") == PUFFINS
        yield db


PUFFINS = {"said": [2], "titled": []}


@pytest.mark.slow
def test_fresh_across_a_crash(own_daemon, db):
    files = set(index_of(own_daemon).glob("*.idx"))
    worker = worker_of(own_daemon)
    db.thread("said").append(turn("user", "other"), turn("user", "puffin again"), keep=1)
    db.thread("titled").update(title="Razorbill")
    own_daemon.kill()
    while not has_ended(worker):  # nothing outlives the daemon
        time.sleep(0.01)
    own_daemon.start()
    assert found(db, "puffin") == {"said": [3]}, "FRESH"
    assert found(db, "razorbill") == {"titled": []}, "FRESH"
    assert files & set(index_of(own_daemon).glob("*.idx")), "it was rebuilt instead of resumed"


def largest(index, suffix):
    return max(index.glob(f"*.{suffix}"), key=lambda path: path.stat().st_size)


def flip_a_byte(index):
    """So that only a checksum notices: puffin becomes another word."""
    double_f = b"\xdb\xdb"  # as tantivy's dictionary spells it
    holders = [path for path in index.glob("*.term") if double_f in path.read_bytes()]
    assert holders
    for path in holders:
        path.write_bytes(path.read_bytes().replace(double_f, b"\xdb\xda"))


DAMAGE = [
    shutil.rmtree,
    flip_a_byte,
    lambda index: largest(index, "idx").unlink(),
    lambda index: largest(index, "pos").write_bytes(b""),
    lambda index: (index / "meta.json").write_text("[]"),
    lambda index: (index / ".managed.json").write_bytes(b"\xff"),
]


@pytest.mark.slow
def test_a_damaged_index_rebuilds_itself(own_daemon, db):
    index = index_of(own_daemon)
    for damage in DAMAGE:
        damage(index)
        os.kill(worker_of(own_daemon), signal.SIGKILL)
        assert found(db, "puffin") == PUFFINS


def test_an_index_deleted_while_in_use_rebuilds_itself(own_daemon, db):
    shutil.rmtree(index_of(own_daemon))
    db.create("new", summary="puffins")
    assert found(db, "puffin") == PUFFINS | {"new": []}


@pytest.mark.slow
def test_an_index_from_another_future_is_not_trusted(own_daemon, db, tmp_path):
    index = index_of(own_daemon)
    own_daemon.stop()
    copy = shutil.copytree(own_daemon.home, tmp_path / "copy")
    own_daemon.start()
    db.thread("said").append(turn("user", "lost"))
    assert found(db, "lost") == {"said": [3]}
    own_daemon.stop()
    future = shutil.move(index, tmp_path / "future")

    shutil.copytree(copy, own_daemon.home, dirs_exist_ok=True)
    own_daemon.start()
    db.thread("said").append(turn("user", "kept"))
    own_daemon.stop()
    shutil.rmtree(index)
    shutil.move(future, index)
    own_daemon.start()
    assert (found(db, "lost"), found(db, "kept")) == ({}, {"said": [3]})


@pytest.mark.slow
def test_search_fails_while_the_index_cannot_be_written_and_then_recovers(own_daemon, db):
    roomy = resource.prlimit(own_daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(own_daemon.pid, resource.RLIMIT_FSIZE, (100, roomy[1]))
    shutil.rmtree(index_of(own_daemon))
    os.kill(worker_of(own_daemon), signal.SIGKILL)
    with pytest.raises(threadd.Unavailable, match="File too large"):
        found(db, "puffin")
    assert [turn.text for turn in db.thread("said").turns()] == ["first", "puffin"]
    resource.prlimit(own_daemon.pid, resource.RLIMIT_FSIZE, roomy)
    assert found(db, "puffin") == PUFFINS
