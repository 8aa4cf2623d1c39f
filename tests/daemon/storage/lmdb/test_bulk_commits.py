"""A worker commits a huge write. Small ones go on meanwhile, and a crash tears neither."""

import asyncio
import os
import shutil
import signal
from contextlib import asynccontextmanager

import pytest
from support.clients import said, texts
from support.engines import B, closing, log, logged, payloads, put, stored

import threadd
from threadd import v1
from threadd.daemon.storage.lane import BULK_BYTES
from threadd.daemon.storage.lmdb import LmdbEngine, wal
from threadd.daemon.storage.lmdb.transaction import LmdbWriter
from threadd.daemon.workers import process
from threadd.testing import Daemon

HUGE = os.urandom(BULK_BYTES + 1)
OLD, NEW = {b"1": b"old", b"2": b"old"}, {b"1": b"new", b"3": HUGE}
STAGES = pytest.mark.parametrize("stage", ["before the worker", "after the worker"])


@pytest.fixture
async def engine(tmp_path):
    async with closing(LmdbEngine(tmp_path / "store")) as engine:
        await engine.write(put, {b"k1": b"old", b"k2": b"old", b"o1": b"old", b"o2": b"old"})
        await engine.write(log, b"earlier")
        yield engine


def huge_write(txn):
    put(txn, {b"k1": b"new", b"k3": HUGE})
    txn.delete(b"k2")
    log(txn, b"huge")


def small_write(txn):
    put(txn, {b"o1": txn.get(b"o1") + b"er", b"o3": b"new"})
    txn.delete(b"o2")
    log(txn, b"small", topic=B)


def everything(txn):
    return stored(txn), others(txn), payloads(txn.read_log(0, 100))


def others(txn):
    return dict(txn.scan(b"o"))


SMALL = {b"1": b"older", b"3": b"new"}
BOTH = NEW, SMALL, [b"earlier", b"small", b"huge"]


@asynccontextmanager
async def committing(engine, monkeypatch, stage, fails=False):
    """The huge write's commit stays at that stage for as long as the block lasts."""
    reached, released, run = asyncio.Event(), asyncio.Event(), process.run
    jobs = []

    async def held(*job):
        jobs.append(job)
        if stage == "after the worker":
            await run(*job)
        reached.set()
        await released.wait()
        if fails:
            raise threadd.Error("the worker was killed")
        if stage == "before the worker":
            await run(*job)

    with monkeypatch.context() as patch:
        patch.setattr(process, "run", held)
        write = asyncio.ensure_future(engine.write(huge_write))
        await reached.wait()
    try:
        yield jobs[0]
    finally:
        released.set()
        await write


@STAGES
@pytest.mark.parametrize("fails", [False, True])
async def test_small_writes_go_on_beside_it(engine, monkeypatch, stage, fails):
    heard = []
    engine.listen(heard.extend)
    async with committing(engine, monkeypatch, stage, fails):
        await engine.write(small_write)
        with pytest.raises(ZeroDivisionError):
            await engine.write(lambda txn: (small_write(txn), 1 / 0))
        assert await engine.read(others) == SMALL
        assert payloads(await logged(engine)) == [b"earlier", b"small"]
        reader = asyncio.ensure_future(engine.read(stored))
        assert not (await asyncio.wait([reader], timeout=0.05))[0], "ATOMIC"
    assert await reader == NEW
    assert await engine.read(everything) == BOTH
    assert heard == await logged(engine, after=1), "GAPLESS"


@STAGES
async def test_a_crash_or_a_snapshot_has_all_of_it_or_none(engine, monkeypatch, tmp_path, stage):
    expected = BOTH if stage == "after the worker" else (OLD, SMALL, [b"earlier", b"small"])
    async with committing(engine, monkeypatch, stage):
        await engine.write(small_write)
        shutil.copytree(tmp_path / "store", tmp_path / "crashed")
        async with engine.snapshot() as snapshot:
            # A process may open LMDB's file only once.
            shutil.copytree(tmp_path / "store", tmp_path / "seen")
    with snapshot.func(tmp_path / "seen", *snapshot.args[1:]) as txn:
        assert everything(txn) == expected
    for _ in range(2):
        async with closing(LmdbEngine(tmp_path / "crashed")) as recovered:
            assert await recovered.read(everything) == expected


async def test_a_worker_that_outlives_its_daemon_commits_nothing(engine, monkeypatch, tmp_path):
    async with committing(engine, monkeypatch, "before the worker") as (progress, work, _, *job):
        shutil.copytree(tmp_path / "store", tmp_path / "crashed")
    await LmdbEngine(tmp_path / "crashed").close()
    await process.run(progress, work, tmp_path / "crashed", *job)
    async with closing(LmdbEngine(tmp_path / "crashed")) as recovered:
        assert await recovered.read(stored) == OLD


async def test_a_small_write_that_the_log_fails_leaves_no_trace(engine, monkeypatch):
    def fail(*_):
        raise OSError("the disk failed")

    async with committing(engine, monkeypatch, "before the worker"):
        await engine.write(small_write)
        with monkeypatch.context() as patch:
            patch.setattr(wal, "_write", fail)
            with pytest.raises(threadd.Unavailable, match="disk"):
                await engine.write(small_write)
        assert await engine.read(others) == SMALL
    assert await engine.read(everything) == BOTH


async def test_it_succeeds_once_durable_though_the_daemon_lacks_memory(engine, monkeypatch):
    def fail(*_):
        raise MemoryError

    heard = []
    engine.listen(heard.extend)
    with monkeypatch.context() as patch:
        async with committing(engine, monkeypatch, "after the worker"):
            await engine.write(small_write)
            patch.setattr(LmdbWriter, "replay", fail)
    assert await engine.read(everything) == BOTH
    assert heard == await logged(engine, after=1), "GAPLESS"


async def test_a_compaction_keeps_it(engine):
    await engine.write(small_write)
    await asyncio.gather(engine.compact(lambda *_: None), engine.write(huge_write))
    assert await engine.read(everything) == BOTH


@pytest.mark.slow
@pytest.mark.parametrize("point", ["before_bulk_commit", "after_bulk_commit"])
def test_a_retry_after_a_crash_adds_a_huge_turn_once(tmp_path, point):
    text = os.urandom(BULK_BYTES + 1024).hex()
    turn = v1.Turn(role="user", parts=[v1.Part(text=text)])
    request = v1.AppendRequest(request_id="once", thread_id="chat", turns=[turn])
    with Daemon(tmp_path, env={"THREADD_DIE_AT": point}) as daemon, daemon.connect() as db:
        db.create("chat").append(said("hello"))
        with pytest.raises(threadd.Unavailable):
            db.call(request, timeout=60)
        assert daemon.wait() == -signal.SIGKILL
        daemon.env.clear()
        daemon.start()
        assert db.thread("chat").info().turn_count == (2 if point == "after_bulk_commit" else 1)
        assert db.call(request, timeout=60).seqs == [2]
        assert texts(db.thread("chat").turns()) == ["hello", text], "ONCE"
        assert db.verify() == []
