"""A long transaction runs in slices. Others go on beside it, and never see it half done."""

import asyncio
import os
import random
import shutil
from contextlib import asynccontextmanager
from functools import partial
from itertools import pairwise

import pytest
from support.engines import closing, log, logged, payloads, put, stored

from threadd.daemon import heap
from threadd.daemon.storage import fibers, lane
from threadd.daemon.storage.lmdb import LmdbEngine, wal, writes
from threadd.daemon.storage.lmdb.transaction import LmdbWriter

on_lmdb = pytest.mark.parametrize("open_engine", ["lmdb"], indirect=True)
with_a_lane = pytest.mark.parametrize("open_engine", ["lmdb", "memory"], indirect=True)


@asynccontextmanager
async def unfinished(run, before, after=lambda txn: None):
    """A transaction that is between `before` and `after` for as long as the block lasts."""
    state = {"reached": False, "released": False}

    def work(txn):
        before(txn)
        state["reached"] = True
        while not state["released"]:
            txn.pace()
        return after(txn)

    task = asyncio.ensure_future(run(work))
    while not state["reached"]:  # noqa: ASYNC110
        await asyncio.sleep(0.005)
    await asyncio.sleep(0.005)
    try:
        yield task
    finally:
        state["released"] = True
        await asyncio.wait([task])


async def still_waiting(*calls):
    tasks = list(map(asyncio.ensure_future, calls))
    done, _ = await asyncio.wait(tasks, timeout=0.05)
    assert not done
    return asyncio.gather(*tasks)


def change(txn):
    put(txn, {b"k1": b"new", b"k3": b"new"})
    txn.delete(b"k2")
    log(txn, b"long")


OLD, NEW = {b"1": b"old", b"2": b"old"}, {b"1": b"new", b"3": b"new"}


@pytest.fixture
async def engine(engine):
    await engine.write(put, {b"k1": b"old", b"k2": b"old"})
    return engine


async def test_other_keys_are_read_and_written_beside_a_long_write(engine):
    async with unfinished(engine.write, change) as long:
        await engine.write(lambda txn: (txn.put(b"other", b"1"), log(txn, b"short")))
        assert await engine.read(lambda txn: list(txn.scan(b"o"))) == [(b"ther", b"1")]
        assert payloads(await logged(engine)) == [b"short"]
        assert not long.done()
    assert await engine.read(stored) == NEW
    first, second = await logged(engine)
    assert (second.payload, second.position > first.position) == (b"long", True)


async def test_its_keys_are_read_beside_a_long_read(engine):
    async with unfinished(engine.read, stored, stored) as long:
        assert await engine.read(stored) == OLD
        await engine.write(put, {b"other": b""})
    assert long.result() == OLD


@with_a_lane
@pytest.mark.parametrize("fails", [False, True])
async def test_a_reader_waits_for_the_end_of_a_long_write(engine, fails):
    async with unfinished(engine.write, change, lambda txn: 1 / (not fails)) as long:
        reads = await still_waiting(engine.read(stored), engine.read(lambda txn: txn.get(b"k2")))
    assert await reads == ([OLD, b"old"] if fails else [NEW, None])
    assert isinstance(long.exception(), ZeroDivisionError) == fails
    assert payloads(await logged(engine)) == ([] if fails else [b"long"])


@with_a_lane
@pytest.mark.parametrize(
    ("look", "write"),
    [
        (lambda txn: txn.get(b"absent"), partial(put, pairs={b"absent": b""})),
        (stored, partial(put, pairs={b"k9": b""})),
        (stored, lambda txn: txn.delete(b"k1")),
        (lambda txn: txn.log_end(), lambda txn: log(txn, b"entry")),
    ],
    ids=["get", "scan and put", "scan and delete", "log"],
)
async def test_a_writer_waits_to_change_what_a_long_read_has_seen(engine, look, write):
    before = await engine.read(look)
    async with unfinished(engine.read, look, look) as long:
        written = await still_waiting(engine.write(write))
    await written
    assert long.result() == before != await engine.read(look)


async def test_a_long_read_that_locks_only_keys_lets_others_write_what_it_scanned(engine):
    def look(txn):
        return txn.log_end(), txn.lock_only_keys(), stored(txn)

    async with unfinished(engine.read, look) as long:
        await engine.write(change)
        assert not long.done()


@with_a_lane
async def test_writes_keep_their_order_when_one_must_wait(engine):
    def note(key, txn):
        txn.get(key)
        txn.put(b"order", (txn.get(b"order") or b"") + key)

    async with unfinished(engine.write, change):
        works = [partial(note, key) for key in (b"a", b"k1", b"b")]
        written = await still_waiting(engine.write_each(works))
    await written
    assert await engine.read(lambda txn: txn.get(b"order")) == b"ak1b"


@with_a_lane
async def test_a_long_write_ends_whole_when_its_caller_leaves(engine):
    async with unfinished(engine.write, change, partial(put, pairs={b"k4": b"end"})) as long:
        long.cancel()
    assert await engine.read(stored) == NEW | {b"4": b"end"}


@on_lmdb
@pytest.mark.parametrize("size", [1, 3 << 20], ids=["small", "past the log's end"])
async def test_a_crash_keeps_what_was_written_beside_a_long_write_and_none_of_that(
    engine, tmp_path, monkeypatch, size
):
    monkeypatch.setattr(writes, "_CHECKPOINT_SECONDS", 0)
    beside = {b"o%d" % number: os.urandom(size) for number in range(3)}
    async with unfinished(engine.write, change):
        for key, value in beside.items():
            await engine.write(put, {key: value})
        async with engine.snapshot():
            shutil.copytree(tmp_path / "store", tmp_path / "crashed")
    async with closing(LmdbEngine(tmp_path / "crashed")) as recovered:
        assert await recovered.read(stored) == OLD, "ATOMIC"
        assert await recovered.read(lambda txn: {k: txn.get(k) for k in beside}) == beside
    await engine.compact(lambda *_: None)
    assert (tmp_path / "store/wal").stat().st_size == wal.WAL_BYTES


@on_lmdb
async def test_a_failure_of_the_log_beside_a_long_write_commits_none_of_that(
    engine, tmp_path, monkeypatch
):
    def fail(*_):
        raise OSError("the disk failed")

    async with unfinished(engine.write, change):
        with monkeypatch.context() as patch:
            patch.setattr(wal, "_write", fail)
            await engine.write(put, {b"k0": b"beside"})
        shutil.copytree(tmp_path / "store", tmp_path / "crashed")
    async with closing(LmdbEngine(tmp_path / "crashed")) as recovered:
        assert await recovered.read(stored) == OLD | {b"0": b"beside"}
    assert await engine.read(stored) == NEW | {b"0": b"beside"}
    assert payloads(await logged(engine)) == [b"long"]


@on_lmdb
async def test_compaction_copies_nothing_that_a_long_write_then_undoes(engine):
    async with unfinished(engine.write, change, lambda txn: 1 / 0) as long:
        compacted = await still_waiting(engine.compact(lambda *_: None))
    await compacted
    assert isinstance(long.exception(), ZeroDivisionError)
    assert await engine.read(stored) == OLD


async def test_transfers_keep_their_total_however_they_are_sliced(engine, monkeypatch):
    monkeypatch.setattr(lane, "STRAIGHT_SECONDS", 0.00005)
    monkeypatch.setattr(lane, "FEW_STEPS", 8)
    monkeypatch.setattr(fibers, "SLICE_SECONDS", 0.00005)
    chance, accounts = random.Random(1), [b"m%02d" % number for number in range(60)]

    def transfer(txn, chain, fails):
        for giver, taker in pairwise(chain):
            txn.put(giver, b"%d" % (int(txn.get(giver)) - 1))
            txn.put(taker, b"%d" % (int(txn.get(taker)) + 1))
        return 1 / (not fails)

    async def customer():
        for _ in range(10):
            chain, fails = chance.sample(accounts, chance.choice([2, 2, 6])), chance.random() < 0.2
            await engine.write_each([partial(transfer, chain=chain, fails=fails)])
            if not fails:
                expected[chain[0]] -= 1
                expected[chain[-1]] += 1
            assert sum((await engine.read(balances)).values()) == 0

    def balances(txn):
        return {b"m" + rest: int(value) for rest, value in txn.scan(b"m")}

    expected = dict.fromkeys(accounts, 0)
    await engine.write(put, dict.fromkeys(accounts, b"0"))
    await asyncio.gather(*(customer() for _ in range(6)))
    assert await engine.read(balances) == expected


@on_lmdb
async def test_a_scan_keeps_the_key_of_a_huge_value_while_it_readies_memory(engine, monkeypatch):
    reached, released, huge = asyncio.Event(), asyncio.Event(), bytes(heap.HUGE_BYTES + 1)

    def warm(_, pace):
        while not released.is_set():
            pace()
            if fibers.in_fiber():
                reached.set()

    await engine.write(put, {b"k1": huge})
    monkeypatch.setattr(heap, "warm", warm)
    read = asyncio.ensure_future(engine.read(lambda txn: txn.lock_only_keys() or stored(txn)))
    await reached.wait()
    deletion = asyncio.ensure_future(engine.write(lambda txn: txn.delete(b"k1")))
    await asyncio.wait([deletion], timeout=0.05)
    released.set()
    await deletion
    assert await read == {b"1": huge, b"2": b"old"}


@on_lmdb
async def test_a_write_whose_undo_lacks_memory_leaves_no_trace(engine, monkeypatch):
    swap = LmdbWriter._swap

    def swap_or_fail(writer, key, value):
        if (key, value) == (b"k3", None):  # LMDB copies the value that it takes out.
            raise MemoryError
        return swap(writer, key, value)

    monkeypatch.setattr(LmdbWriter, "_swap", swap_or_fail)
    works = [partial(put, pairs={b"other": b"1"}), lambda txn: (change(txn), 1 / 0)]
    neighbour, failed = await engine.write_each(works)
    assert await engine.read(stored) == OLD, "ATOMIC"
    assert (neighbour, await engine.read(lambda txn: txn.get(b"other"))) == (None, b"1")
    assert failed.reason == "OVERLOADED"
