"""Compact rewrites the tables beside their readers and writers."""

import asyncio
import hashlib
import random
from contextlib import asynccontextmanager, suppress

import psycopg
import pytest
from support.engines import closing, put
from support.postgres import sql

from threadd.daemon.storage.postgres import PostgresEngine, compaction

ROWS = {b"k%04d" % number: b"old" for number in range(300)}
DESCRIPTION = """
    select relname, relacl::text, reloptions, array(
        select (attname, attstorage, attstattarget)::text from pg_attribute
        where attrelid = pg_class.oid and attnum > 0 order by attnum
    ), array(select conname::text from pg_constraint where conrelid = pg_class.oid order by 1),
    array(select tgname::text from pg_trigger where tgrelid = pg_class.oid and not tgisinternal)
    from pg_class where relnamespace = 'threadd'::regnamespace order by relname
"""
FILE_OF_PAIRS = "select pg_relation_filenode('threadd.pairs')"


@pytest.fixture
def own_url(postgres_server):
    return postgres_server.fresh_database()


@pytest.fixture
async def engine(own_url, tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "_BATCH_ROWS", 16)
    async with closing(PostgresEngine(own_url, tmp_path)) as opened:
        await opened.write(put, ROWS)
        yield opened


def stored(txn):
    return dict(txn.scan(b""))


def compact(engine):
    return asyncio.create_task(engine.compact(lambda done, total: None))


def copies(url):
    return [name for (name,) in sql(url, compaction._COPIES)]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@asynccontextmanager
async def halfway(engine, monkeypatch):
    """A compaction that has copied some of the pairs, and goes on after the block."""

    async def copy_or_wait(self, after, end):
        if self._name == "pairs" and after > (b"k0150",):
            reached.set()
            await go_on.wait()
        return await copy_batch(self, after, end)

    copy_batch, reached, go_on = compaction._Rewrite._copy_batch, asyncio.Event(), asyncio.Event()
    monkeypatch.setattr(compaction._Rewrite, "_copy_batch", copy_or_wait)
    compacting = compact(engine)
    await reached.wait()
    yield compacting
    go_on.set()


async def test_calls_go_on_while_a_table_is_copied_and_their_writes_stay(
    engine, own_url, monkeypatch
):
    changed, deleted = [b"k0001", b"k0001+", b"k0290", b"k0290+", b"k9"], [b"k0002", b"k0291"]
    expected = {key: ROWS[key] for key in ROWS.keys() - deleted} | dict.fromkeys(changed, b"new")
    old_file = sql(own_url, FILE_OF_PAIRS)
    async with halfway(engine, monkeypatch) as compacting:
        await engine.write(put, dict.fromkeys(changed, b"new"))
        await engine.write(lambda txn: [txn.delete(key) for key in deleted])
        assert await engine.read(stored) == expected
    await compacting
    assert sql(own_url, FILE_OF_PAIRS) != old_file
    assert await engine.read(stored) == expected


async def test_racing_writes_and_a_second_compaction_lose_nothing(engine, own_url, tmp_path):
    def change(txn, values):
        for key, value in values.items():
            txn.put(key, value) if value else txn.delete(key)
        txn.log(b"", b"")

    async def keep_writing(keys):
        chance, count = random.Random(keys[0]), 0
        while not both.done():
            count += 1
            values = {k: chance.choice([b"%d" % count, None]) for k in chance.sample(keys, 20)}
            await engine.write(change, values)
            expected.update(values)
        return count

    expected = dict(ROWS)
    async with closing(PostgresEngine(own_url, tmp_path)) as other:
        both = asyncio.gather(compact(engine), compact(other))
        counts = await asyncio.gather(*(keep_writing([*ROWS][start::3]) for start in range(3)))
        await both
    assert await engine.read(stored) == {key: value for key, value in expected.items() if value}
    await engine.read(lambda txn: txn.log_end())
    assert sql(own_url, "select count(*) from threadd.log") == [(sum(counts),)]


async def test_a_snapshot_from_before_the_copy_was_whole_still_sees_all(
    engine, own_url, monkeypatch
):
    with psycopg.connect(own_url, autocommit=True) as reader:
        async with halfway(engine, monkeypatch) as compacting:
            reader.execute("begin isolation level repeatable read; select")
        [copy] = copies(own_url)
        await until(lambda: sql(own_url, f"select count(*) from threadd.{copy}") == [(len(ROWS),)])
        # This gives a swap that does not wait the time to happen.
        await asyncio.wait([compacting], timeout=0.5)
        assert reader.execute("select count(*) from threadd.pairs").fetchall() == [(len(ROWS),)]
        reader.execute("commit")
    await compacting


async def test_the_tables_keep_their_settings_grants_and_keys(engine, own_url, tmp_path):
    (upload := tmp_path / "upload").write_bytes(content := bytes(3 << 20))
    await engine.blobs.keep(sha256 := hashlib.sha256(content).digest(), upload)
    sql(own_url, "grant select on all tables in schema threadd to pg_monitor")
    before = sql(own_url, DESCRIPTION)
    for _ in range(2):
        await compact(engine)
    assert sql(own_url, DESCRIPTION) == before
    assert b"".join([piece async for piece in engine.blobs.read(sha256)]) == content
    await engine.blobs.discard(sha256)
    assert sql(own_url, "select from threadd.blob_pieces") == []


async def test_what_an_interrupted_compaction_left_is_removed(
    engine, own_url, monkeypatch, tmp_path
):
    before = sql(own_url, DESCRIPTION)
    async with halfway(engine, monkeypatch) as compacting:
        compacting.cancel()
        with suppress(asyncio.CancelledError):
            await compacting
    assert copies(own_url)
    async with closing(PostgresEngine(own_url, tmp_path)) as other:
        other.listen(lambda logged: None)
        await until(lambda: not copies(own_url))
    assert sql(own_url, DESCRIPTION) == before
    assert await engine.read(stored) == ROWS
