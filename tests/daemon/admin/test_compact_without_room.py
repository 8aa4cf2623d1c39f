"""Compact, and the opening of a store, on a real disk that is full or nearly so."""

import os
import re

import pytest
from support.clients import refused, texts, thread_of, wait_until
from support.disk import small_disk
from support.erased import check_erased, new_secret

from threadd.daemon.storage.lmdb.environment import open_environment
from threadd.testing import Daemon

pytestmark = [pytest.mark.external, pytest.mark.slow]


@pytest.fixture
def disk(tmp_path_factory):
    with small_disk(tmp_path_factory.mktemp("small") / "d") as mounted:
        yield mounted


@pytest.mark.parametrize("kind", ["lmdb", "json"])
def test_compact_says_how_much_room_it_needs_and_breaks_nothing(disk, kind):
    secret = new_secret()
    flags = ["--store", f"{kind}:{disk.path / 'store'}"]
    with Daemon(disk.path / "home", flags) as daemon, daemon.connect() as db:
        # The store is larger than any room that the engine keeps in reserve.
        for number in range(40):
            db.records.put(str(number), os.urandom(1 << 20))
        kept, doomed = thread_of(db, "haystack"), thread_of(db, secret)
        assert db.search(secret).all()
        doomed.delete()
        wait_until(lambda: not db.stats().freeing)
        assert db.search(secret).all() == []

        for free in (0, 4096, 8192, 65536, 1 << 20):
            disk.fill(leaving=free)
            with refused("DISK_FULL", "MiB") as failed:
                db.compact()
            assert [hit.thread.id for hit in db.search("haystack")] == [kept.id]
            assert texts(kept.turns()) == ["haystack"]
        needed = int(re.search(r"needs (\d+) MiB", str(failed.value))[1])
        assert 40 < needed < 45

        disk.fill(leaving=needed << 20)
        db.compact()
        disk.make_room()
        check_erased([secret], disk.path)
        assert [hit.thread.id for hit in db.search("haystack")] == [kept.id]
        assert db.verify() == []
    assert "Traceback" not in daemon.log


@pytest.mark.parametrize("free", [0, 4096, 8192, 12288, 16384, 20480])
def test_a_store_that_finds_no_room_to_begin_says_so_and_begins_later(disk, free):
    (store := disk.path / "store").mkdir()
    disk.fill(leaving=free)
    with refused("DISK_FULL"):
        open_environment(store)
    disk.make_room()
    with open_environment(store).env as env:
        assert env.stat()["entries"]
