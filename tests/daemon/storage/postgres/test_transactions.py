"""Two engines on one database, with the interleavings that daemons only meet by chance."""

import asyncio
import hashlib
from contextlib import asynccontextmanager

import psycopg
import pytest
from support.postgres import sql

import threadd
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import any_under
from threadd.daemon.storage.postgres import PostgresEngine

A, B = b"a" * 16, b"b" * 16


@pytest.fixture(scope="module")
def own_url(postgres_server):
    return postgres_server.fresh_database()


@pytest.fixture
async def engines(own_url, tmp_path):
    pair = [PostgresEngine(own_url, tmp_path) for _ in range(2)]
    sql(own_url, "truncate threadd.pairs")
    yield pair
    for engine in pair:
        await engine.close()


def change(txn, uid, value=b""):
    """What every write to a thread does: its row, an index that all share, and the log."""
    txn.get(keys.thread(uid))
    txn.put(keys.thread(uid), value)
    txn.put(keys.order("default", keys.BY_UPDATED, keys.rank(txn.now) + uid), b"")
    txn.log(uid, value)


@asynccontextmanager
async def stalled(url, engine, rule, *arguments):
    """A write whose commit has taken its locks and logged its entries, but is not yet through."""
    async with await psycopg.AsyncConnection.connect(url, autocommit=True) as gate:
        await gate.execute("""
            create function stall() returns trigger language plpgsql as $$ begin
                if 'slow' = any (new.payloads) then perform pg_advisory_xact_lock(0, 0); end if;
                return null;
            end $$;
            create trigger stall after insert on threadd.unplaced
            for each row execute function stall();
            select pg_advisory_lock(0, 0)
        """)
        write = asyncio.create_task(engine.write(rule, *arguments))
        await waiters(url, 1)
        try:
            yield
            assert not write.done()
        finally:
            await gate.execute("select pg_advisory_unlock(0, 0)")
            await write
            await gate.execute("drop function stall cascade")


async def waiters(url, count):
    async with asyncio.timeout(60):
        while sql(url, "select count(*) from pg_locks where not granted") != [(count,)]:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def logged_after(engine, position):
    await engine.read(lambda txn: txn.log_end())
    return await engine.read(lambda txn: txn.read_log(position, 100))


async def test_a_late_commit_holds_up_only_its_thread_and_is_not_skipped(own_url, engines):
    one, other = engines
    start = await one.read(lambda txn: txn.log_end())
    async with stalled(own_url, one, change, A, b"slow"):
        for engine in engines:
            await engine.write(change, B, b"quick")
        same_thread = asyncio.create_task(other.write(change, A, b"next"))
        await waiters(own_url, 2)
        seen = await logged_after(other, start)
        assert [entry.payload for entry in seen] == [b"quick", b"quick"]
    await same_thread
    later = await logged_after(other, seen[-1].position)
    assert [entry.payload for entry in later] == [b"slow", b"next"]


@pytest.mark.parametrize("reverse", [False, True])
async def test_no_two_writes_both_find_a_range_empty(engines, reverse):
    def claim(txn, segment, holder):
        if not next(txn.scan(keys.holds(segment), reverse=reverse), None):
            txn.put(keys.hold(segment, 1, holder), b"")

    for number in range(20):
        segment = number.to_bytes(16)
        await asyncio.gather(
            *(e.write(claim, segment, h) for e, h in zip(engines, (A, B), strict=True))
        )
    assert len(await engines[0].read(lambda txn: list(txn.scan(keys.HOLD)))) == 20


async def test_a_slow_write_is_not_starved_by_quick_ones(engines):
    def count(txn, detours=0):
        value = int(txn.get(keys.thread(A)) or 0)
        for number in range(detours):
            txn.get(keys.segment(number.to_bytes(16)))
        txn.put(keys.thread(A), b"%d" % (value + 1))

    slow, quick = asyncio.create_task(engines[0].write(count, 50)), 0
    while not slow.done():
        await engines[1].write(count)
        quick += 1
    assert await engines[0].read(lambda txn: txn.get(keys.thread(A))) == b"%d" % (quick + 1)


async def test_a_write_to_more_keys_than_the_server_has_locks(engines):
    def fill(txn):
        for number in range(25_000):
            txn.put(keys.thread(number.to_bytes(16)), b"")

    await engines[0].write(fill)
    assert await engines[1].read(lambda txn: sum(1 for _ in txn.scan(keys.THREAD))) == 25_000


async def test_time_rises_though_the_clock_was_set_back(own_url, engines):
    await engines[0].write(change, A)
    [(future,)] = sql(
        own_url,
        "update threadd.pairs set stamp = stamp + 1e12 where key = %s returning stamp",
        keys.thread(A),
    )
    assert await engines[1].write(lambda txn: (txn.get(keys.thread(A)), txn.now)[1]) > future


async def test_no_reference_is_left_without_its_blob(engines, tmp_path):
    one, other = engines
    upload, sha256 = tmp_path / "upload", hashlib.sha256(b"content").digest()
    upload.write_bytes(b"content")

    def refer(txn):
        txn.put(keys.blob_use(sha256, "default", A), b"")

    await one.blobs.keep(sha256, upload)
    await other.blobs.discard(sha256)
    outcomes = await asyncio.gather(one.write(refer), one.write(change, B), return_exceptions=True)
    assert isinstance(outcomes[0], threadd.Unavailable)
    assert outcomes[1] is None
    assert not await other.read(any_under, keys.BLOB_USE)

    await one.blobs.keep(sha256, upload)
    await one.write(refer)
    await other.blobs.discard(sha256)
    assert [piece async for piece in other.blobs.read(sha256)] == [b"content"]


async def test_a_damaged_blob_is_refused_until_it_is_kept_again(own_url, engines, tmp_path):
    blobs, upload = engines[0].blobs, tmp_path / "upload"
    sha256 = hashlib.sha256(b"whole").digest()
    upload.write_bytes(b"whole")
    await blobs.keep(sha256, upload)
    sql(own_url, "update threadd.blob_pieces set content = 'wrong' where sha256 = %s", sha256)
    with pytest.raises(threadd.Error, match="fails its checksum"):
        await anext(blobs.read(sha256))
    await blobs.keep(sha256, upload)
    assert [piece async for piece in blobs.read(sha256)] == [b"whole"]
