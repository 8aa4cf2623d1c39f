"""On a disk that is really full, threads can be deleted, and that makes room again."""

import os
from itertools import count

import pytest
from support.clients import refused, said, texts, thread_of, wait_until
from support.disk import small_disk
from support.erased import check_erased, new_secret

import threadd
from threadd.testing import Daemon

pytestmark = pytest.mark.external


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as mounted:
        yield mounted


@pytest.fixture(params=["lmdb", "json"])
def daemon(request, disk):
    store = "lmdb" if request.param == "lmdb" else f"json:{disk.path / 'threads'}"
    with Daemon(disk.path / "home", ["--store", store]) as running:
        yield running


def write_until_refused(db, **fields):
    """The ids of the threads that fitted."""
    made = []
    for number in count():
        try:
            made.append(db.create(f"{fields}{number}", summary=os.urandom(2000).hex(), **fields).id)
        except threadd.Error as error:
            assert error.reason == "DISK_FULL"  # noqa: PT017
            return made


@pytest.mark.parametrize("restarts", [False, True], ids=["running", "restarted"])
def test_delete_and_erase_work_and_make_room(daemon, disk, restarts):
    secret = new_secret()
    with daemon.connect() as db:
        kept = thread_of(db, "kept")
        doomed = thread_of(db, secret, *(os.urandom(20_000).hex() for _ in range(20)))
        assert db.verify() == []
        disk.fill(leaving=3 << 20)
        made = write_until_refused(db, user="mia")
        assert len(made) > 50
        disk.fill()
        if restarts:
            daemon.restart()
            disk.fill()

        assert doomed.delete()
        assert db.erase(user="mia").threads == len(made)
        wait_until(lambda: not db.stats().freeing)
        db.compact()

        kept.append(said("there is room"))
        assert texts(kept.turns()) == ["kept", "there is room"]
        assert [hit.thread.id for hit in db.search("room")] == [kept.id]
        assert db.verify() == []
    check_erased([secret], disk.path)


def test_new_data_never_uses_up_the_reserve(daemon, disk):
    with daemon.connect() as db:
        old = [thread_of(db, os.urandom(2000).hex()) for _ in range(40)]
        assert db.verify() == []
        for number, thread in enumerate(old):
            disk.fill()
            write_until_refused(db, app=f"round {number}")
            assert thread.delete()
        with refused("DISK_FULL", "delete threads"):
            db.records.put("large", os.urandom(3 << 20))
        disk.make_room()
        db.records.put("large", os.urandom(3 << 20))
