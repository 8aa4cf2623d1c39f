"""What every engine must do, as the protocols in storage/engine.py state it. No daemon runs."""

import asyncio
import hashlib
import pickle
from contextlib import suppress
from functools import partial

import pytest
from support.clients import program, refused
from support.engines import A, B, closing, log, logged, payloads, put, stored
from support.stores import DURABLE_STORES

import threadd
from threadd.common.limits import PAGE_BYTES
from threadd.daemon.storage import keys

SUFFIXES = [b"", b"\0", b"a", b"ab", b"b", b"c", b"\xff", b"\xff\xff"]


async def keep(engine, content):
    sha256, upload = hashlib.sha256(content).digest(), engine.blobs.spool / "upload"
    upload.write_bytes(content)
    await engine.blobs.keep(sha256, upload)
    return sha256


async def content_of(engine, sha256):
    return b"".join([piece async for piece in engine.blobs.read(sha256)])


async def test_get_gives_the_last_value_and_tells_empty_from_absent(engine):
    def change(txn):
        put(txn, {b"k1": b"new", b"k3": b""})
        txn.delete(b"k2")
        txn.delete(b"k4")
        return get_all(txn)

    def get_all(txn):
        return [txn.get(key) for key in (b"k1", b"k2", b"k3", b"k4")]

    await engine.write(put, pairs={b"k1": b"old", b"k2": b"old"})
    assert await engine.write(change) == await engine.read(get_all) == [b"new", None, b"", None]


@pytest.mark.parametrize("prefix", [b"k", b"k\xff"], ids=["plain", "carry"])
async def test_a_scan_keeps_to_its_prefix_and_bounds_in_both_directions(engine, prefix):
    def check(txn):
        for low in [*SUFFIXES, b"aa"]:
            for high in [None, *SUFFIXES, b"bb"]:
                inside = [s for s in SUFFIXES if low <= s and (high is None or s < high)]
                pairs = [(suffix, b"=" + suffix) for suffix in inside]
                assert list(txn.scan(prefix, low, high)) == pairs, (low, high)
                assert list(txn.scan(prefix, low, high, reverse=True)) == pairs[::-1], (low, high)

    def fill(txn):
        put(txn, {prefix + suffix: b"=" + suffix for suffix in reversed(SUFFIXES)})
        check(txn)

    await engine.write(fill)
    await engine.read(check)
    await engine.write(put, {b"j\xff": b"before", b"l": b"after"})
    await engine.read(check)


@pytest.mark.parametrize("reverse", [False, True])
async def test_a_scan_finds_nothing_under_an_unused_prefix(engine, reverse):
    def scan(txn):
        return [pair for prefix in (b"a", b"l", b"z") for pair in txn.scan(prefix, reverse=reverse)]

    assert await engine.read(scan) == []
    await engine.write(put, {b"k": b"", b"m": b""})
    assert await engine.read(scan) == []


@pytest.mark.parametrize("reverse", [False, True])
async def test_a_long_scan_merges_a_writes_own_changes(engine, reverse):
    def change(txn):
        for number in range(0, 300, 2):
            txn.delete(b"k%03d" % number)
        put(txn, {b"k001": b"new", b"k150+": b"new"})
        return list(txn.scan(b"k", reverse=reverse))

    await engine.write(put, {b"k%03d" % number: b"old" for number in range(300)})
    left = {b"%03d" % n: b"old" for n in range(1, 300, 2)} | {b"001": b"new", b"150+": b"new"}
    assert await engine.write(change) == sorted(left.items(), reverse=reverse)
    assert await engine.read(stored) == left


async def test_a_scan_survives_writes_under_another_prefix(engine):
    def copy(txn):
        for suffix, value in txn.scan(b"m"):
            txn.put(b"k" + suffix, value)

    await engine.write(put, {b"m%03d" % number: b"x" * 100 for number in range(300)})
    await engine.write(copy)
    assert await engine.read(stored) == {b"%03d" % number: b"x" * 100 for number in range(300)}


async def test_looking_ahead_gives_every_item_and_writes_nothing(engine):
    def count(txn):
        return list(txn.prefetch(range(50), lambda scratch, n: scratch.put(b"k%d" % n, b"")))

    assert await engine.write(count) == list(range(50))
    assert await engine.read(stored) == {}


async def test_a_savepoint_undoes_its_own_block_and_no_more(engine):
    def change(txn):
        txn.put(b"k1", b"before")
        log(txn, b"before")
        with txn.savepoint():
            txn.put(b"k2", b"outer")
            with suppress(ValueError), txn.savepoint():
                with txn.savepoint():
                    put(txn, {b"k1": b"undone", b"k2": b"undone", b"k3": b"undone"})
                txn.put(b"k3", b"undone twice")
                txn.delete(b"k0")
                log(txn, b"undone")
                txn.trim_log(entry.position)
                raise ValueError
            log(txn, b"outer")
        return stored(txn)

    await engine.write(lambda txn: (txn.put(b"k0", b"stored"), log(txn, b"stored")))
    [entry] = await logged(engine)
    left = {b"0": b"stored", b"1": b"before", b"2": b"outer"}
    assert await engine.write(change) == await engine.read(stored) == left
    assert payloads(await logged(engine)) == [b"stored", b"before", b"outer"]


@pytest.mark.parametrize("error", [threadd.Conflict("refused"), ZeroDivisionError()], ids=repr)
async def test_a_failed_write_leaves_nothing_and_spares_its_neighbours(engine, error):
    def change(txn, name):
        txn.put(b"k" + name, b"")
        log(txn, name)
        if name == b"bad":
            txn.delete(b"kfirst")
            raise error
        return name

    writes = [partial(change, name=name) for name in (b"first", b"bad", b"last")]
    assert await engine.write_each(writes) == [b"first", error, b"last"]
    assert await engine.read(stored) == {b"first": b"", b"last": b""}
    assert payloads(await logged(engine)) == [b"first", b"last"]


async def test_a_failed_read_raises_its_error_and_spares_its_neighbours(engine):
    reads = [engine.read(rule) for rule in (stored, lambda txn: 1 / 0, stored)]
    before, failed, after = await asyncio.gather(*reads, return_exceptions=True)
    assert (before, type(failed), after) == ({}, ZeroDivisionError, {})


async def test_a_group_runs_as_if_in_order(engine):
    def step(txn, number):
        before = [int(value) for _, value in txn.scan(keys.turns(A), reverse=True)]
        txn.put(keys.turn(A, number), b"%d" % number)
        txn.delete(keys.turn(A, number // 2 - 1) if number > 1 else keys.thread(B))
        if number == 3:
            raise threadd.Conflict("undone")
        return before, txn.now

    outcomes = await engine.write_each([partial(step, number=number) for number in range(6)])
    assert isinstance(outcomes.pop(3), threadd.Conflict)
    seen, times = zip(*outcomes, strict=True)
    assert seen == ([], [0], [1, 0], [2, 1], [4, 2])
    assert list(times) == sorted(set(times))


async def test_now_rises_with_each_write_and_each_savepoint(engine):
    def tick(txn):
        txn.put(b"k", (txn.get(b"k") or b"") + b".")
        times = [txn.now]
        for _ in range(3):
            with txn.savepoint():
                times.append(txn.now)
        return times

    times = [time for _ in range(5) for time in await engine.write(tick)]
    assert times == sorted(set(times))


async def test_the_log_is_read_in_order_from_a_position_and_by_topic(engine):
    assert await engine.read(lambda txn: (txn.log_floor(), txn.log_head())) == (0, 0)
    await engine.write(log, b"a1", b"a2")
    await engine.write(log, b"b1", topic=B)
    await engine.write(log, b"a3")
    entries = a1, a2, b1, a3 = await logged(engine)
    assert [entry[1:] for entry in entries] == [(A, b"a1"), (A, b"a2"), (B, b"b1"), (A, b"a3")]
    assert 0 < a1.position < a2.position < b1.position < a3.position
    assert await engine.read(lambda txn: txn.log_head()) == a3.position

    assert await logged(engine, a1.position, limit=2) == [a2, b1]
    assert await logged(engine, a3.position) == []
    assert await logged(engine, topic=A) == [a1, a2, a3]
    assert await logged(engine, a1.position, limit=1, topic=A) == [a2]
    assert await logged(engine, b1.position, topic=B) == []


@pytest.mark.parametrize("topic", [None, A], ids=["all", "topic"])
async def test_the_logs_end_parts_what_a_view_shows_from_what_comes_later(engine, topic):
    await engine.write(log, b"seen")
    end = await engine.read(lambda txn: txn.log_end(topic))
    await engine.write(log, b"later")
    assert payloads(await logged(engine, end, topic=topic)) == [b"later"]


async def test_trimming_raises_the_floor_and_keeps_the_head(engine):
    def ends(txn):
        return txn.log_floor(), txn.log_head()

    await engine.write(log, b"1", b"2", b"3")
    one, two, three = await logged(engine)
    for entry in (two, one):  # The second trim is below the floor, and must not lower it.
        await engine.write(lambda txn, upto: txn.trim_log(upto), entry.position)
        assert await engine.read(ends) == (two.position, three.position)
        assert await logged(engine) == await logged(engine, topic=A) == [three]
    positions = [one.position, two.position, three.position, three.position + 1]
    reached = await engine.read(lambda txn: [txn.log_reaches(p) for p in positions])
    assert reached == [False, True, True, False]

    await engine.write(lambda txn: txn.trim_log(three.position))
    assert await engine.read(ends) == (three.position, three.position)
    await engine.write(log, b"4")
    [four] = await logged(engine)
    assert four.position > three.position


async def test_each_listener_hears_what_was_committed_once_and_in_order(engine):
    async def hear(calls, count):
        heard = []
        while len(heard) < count:
            heard += await calls.get()
        return heard

    listeners = [asyncio.Queue(), asyncio.Queue()]
    for calls in listeners:
        engine.listen(calls.put_nowait)
    await engine.write(log, b"1", b"2")
    with pytest.raises(ZeroDivisionError):
        await engine.write(lambda txn: (log(txn, b"undone"), 1 / 0))
    await engine.write(log, b"3")
    entries = await logged(engine)
    assert payloads(entries) == [b"1", b"2", b"3"]
    assert [await hear(calls, 3) for calls in listeners] == [entries, entries]


async def test_a_listener_hears_of_a_commit_that_logged_nothing(engine):
    calls = asyncio.Queue()
    engine.listen(calls.put_nowait)
    await engine.write(put, {b"k": b""})
    assert not await calls.get()


async def test_a_snapshot_has_all_earlier_writes_and_stands_still_in_another_process(engine):
    source = """
        import pickle
        with pickle.loads(bytes.fromhex(sys.argv[1]))() as txn:
            for _ in range(2):
                print(list(txn.scan(b"k")), [entry.payload for entry in txn.read_log(0, 10)])
                input()
    """
    earlier = "[(b'1', b'earlier')] [b'earlier']\n"
    await engine.write(lambda txn: (txn.put(b"k1", b"earlier"), log(txn, b"earlier")))
    async with engine.snapshot() as snapshot:
        with program(source, pickle.dumps(snapshot).hex()) as reader:
            assert reader.stdout.readline() == earlier
            await engine.write(lambda txn: (put(txn, {b"k1": b"", b"k2": b""}), log(txn, b"later")))
            assert len(await logged(engine)) == 2
            assert reader.communicate("\n\n")[0] == earlier


async def test_compacting_keeps_the_data_and_a_write_that_is_made_meanwhile(engine):
    await engine.write(put, {b"k1": b"kept", b"k2": b"deleted"})
    await engine.write(lambda txn: txn.delete(b"k2"))
    await asyncio.gather(engine.compact(lambda *_: None), engine.write(put, {b"k3": b"meanwhile"}))
    assert await engine.read(stored) == {b"1": b"kept", b"3": b"meanwhile"}


@pytest.mark.parametrize("size", [0, 1, PAGE_BYTES, PAGE_BYTES + 1])
async def test_a_blob_comes_back_whole(engine, size):
    content = hashlib.shake_128().digest(size)
    assert await content_of(engine, await keep(engine, content)) == content


async def test_a_blob_is_kept_once_until_it_is_discarded(engine):
    gone, _, other = [await keep(engine, content) for content in (b"gone", b"gone", b"other")]
    assert sorted(await engine.blobs.older_than(-60)) == sorted([gone, other])
    assert await engine.blobs.older_than(3600) == []
    for _ in range(2):
        await engine.blobs.discard(gone)
    with refused("DAMAGED", "missing"):
        await content_of(engine, gone)
    assert await engine.blobs.older_than(-60) == [other]


@pytest.mark.parametrize("open_engine", DURABLE_STORES, indirect=True)
async def test_a_reopened_store_has_its_id_data_log_and_blobs(open_engine):
    async def everything(engine):
        floor = await engine.read(lambda txn: txn.log_floor())
        blob = await content_of(engine, sha256)
        return engine.id, await engine.read(stored), floor, await logged(engine), blob

    async with closing(open_engine()) as engine:
        await engine.write(lambda txn: (txn.put(b"k1", b"value"), log(txn, b"1", b"2")))
        one, two = await logged(engine)
        await engine.write(lambda txn: txn.trim_log(one.position))
        sha256 = await keep(engine, b"blob")
        expected = (engine.id, {b"1": b"value"}, one.position, [two], b"blob")
    async with closing(open_engine()) as engine:
        assert await everything(engine) == expected
        assert await engine.disk_bytes() > 0
        await engine.write(log, b"3")
        assert payloads(await logged(engine, two.position)) == [b"3"]
