"""The files beside the database: when they come and go, through crashes too."""

import asyncio
import hashlib
import os
import queue
import signal
import time
import uuid
from contextlib import suppress

import grpc
import pytest
from support.clients import refused, wait_until
from support.postgres import sql

import threadd
from threadd import v1
from threadd.common.limits import Limits
from threadd.daemon.core.artifacts import upload
from threadd.daemon.core.artifacts.images import ImageChecker
from threadd.daemon.core.gc import collector, sweeper
from threadd.daemon.core.store import Store
from threadd.daemon.storage.lmdb import LmdbEngine
from threadd.v1.artifact_pb2_grpc import ArtifactServiceStub

EVERYONE = v1.Scope(namespace=True)


@pytest.fixture
def data():
    return uuid.uuid4().bytes


def stored(home, data):
    return list(home.rglob(hashlib.sha256(data).hexdigest()))


def uploads(home):
    return list(home.rglob("incoming/*"))


def make_old(path):
    os.utime(path, (0, time.time() - sweeper.DAY_SECONDS - 1))


def test_one_file_serves_all_and_goes_with_the_last_reference(daemon, db, data):
    first, second = db.create(), db.create()
    first.put_artifact(data, media_type="a/b")
    put = second.put_artifact(data, media_type="c/d")
    assert len(stored(daemon.home, data)) == 1
    first.delete()
    wait_until(lambda: not db.stats().freeing)
    assert second.get_artifact(put.id) == data
    second.delete()
    wait_until(lambda: not stored(daemon.home, data))


def test_a_put_that_fails_leaves_nothing(daemon, db, data):
    with refused("THREAD_NOT_FOUND"):
        db.thread("absent", check=False).put_artifact(data)
    assert stored(daemon.home, data) == uploads(daemon.home) == []


def test_a_damaged_file_is_named_and_mended_by_putting_it_again(daemon, db, data):
    put = db.put_artifact(data)
    stored(daemon.home, data)[0].write_bytes(b"other")
    with refused("DAMAGED", put.sha256):
        db.get_artifact(put.id)
    db.put_artifact(data)
    assert db.get_artifact(put.id) == data


@pytest.mark.parametrize("ending", ["hangs up", "goes past the limit"])
def test_an_upload_of_unknown_size_that_never_ends_is_not_kept(daemon, db, ending):
    pieces = queue.SimpleQueue()
    pieces.put(v1.PutArtifactRequest(scope=EVERYONE, data=b"a start"))
    with grpc.insecure_channel(daemon.address) as channel:
        call = ArtifactServiceStub(channel).PutArtifact.future(
            iter(pieces.get, None), metadata=[("threadd-namespace", db.namespace)]
        )
        wait_until(lambda: uploads(daemon.home))
        if ending == "hangs up":
            call.cancel()
        else:
            pieces.put(v1.PutArtifactRequest(data=bytes(Limits.max_artifact_bytes)))
            assert "max_artifact_bytes" in call.exception().details()
        pieces.put(None)
    wait_until(lambda: not uploads(daemon.home))
    assert list(db.artifacts()) == []


def test_the_sweep_takes_an_abandoned_upload_once_it_is_a_day_old(own_daemon):
    own_daemon.stop()
    [spool] = own_daemon.home.rglob("incoming")
    (spool / "old").touch()
    (spool / "new").touch()
    make_old(spool / "old")
    own_daemon.start()
    wait_until(lambda: uploads(own_daemon.home) == [spool / "new"])


@pytest.mark.slow
@pytest.mark.parametrize("point", ["before_reference", "before_unlink"])
def test_a_blob_that_a_crash_left_is_collected(durable_daemon, data, point):
    def is_stored():
        if not (store := durable_daemon.flags[-1]).startswith("postgresql:"):
            return bool(stored(durable_daemon.home, data))
        return (hashlib.sha256(data).digest(),) in sql(store, "select sha256 from threadd.blobs")

    with durable_daemon.connect(retry_for=0) as db:
        kept = db.put_artifact(b"referred to")
    durable_daemon.env["THREADD_DIE_AT"] = point
    durable_daemon.restart()
    with durable_daemon.connect(retry_for=0) as db, suppress(threadd.Unavailable):
        chat = db.create()
        chat.put_artifact(data)
        chat.delete()
    assert durable_daemon.wait() == -signal.SIGKILL
    assert is_stored()

    durable_daemon.env.clear()
    with durable_daemon.start().connect() as db:
        wait_until(lambda: not db.stats().freeing)
        assert not is_stored(), "ERASED"
        assert db.get_artifact(kept.id) == b"referred to"


@pytest.mark.parametrize("hangs_up", [False, True])
async def test_nothing_unlinks_a_file_between_its_storing_and_its_reference(
    tmp_path, data, hangs_up
):
    engine = LmdbEngine(tmp_path)
    store, is_stored, go_on = Store(engine, Limits()), asyncio.Event(), asyncio.Event()

    async def write_late(*arguments):
        if stored(tmp_path, data):
            store.write = engine.write
            is_stored.set()
            await go_on.wait()
        return await engine.write(*arguments)

    async def pieces():
        yield v1.PutArtifactRequest(scope=EVERYONE, data=data)

    store.write = write_late
    put = asyncio.create_task(upload.put(store, ImageChecker(1), "default", pieces()))
    await is_stored.wait()
    if hangs_up:
        put.cancel()
    rivals = asyncio.gather(
        collector.discard_if_unused(store, hashlib.sha256(data).digest()), collector.collect(store)
    )
    await asyncio.wait([rivals], timeout=0.1)
    go_on.set()
    await asyncio.wait([put, rivals])
    await engine.close()
    assert len(stored(tmp_path, data)) == 1
