"""A call costs about as much as its request and the data that it touches, and not their product.

What it reads is counted, in this process, over a real store.
"""

import random
from collections import Counter

import pytest
from support.clients import refused
from support.turns import turn

from threadd import v1
from threadd.daemon.core import write
from threadd.daemon.core.archive import dump
from threadd.daemon.core.batch import batch
from threadd.daemon.core.threads.list import list_threads
from threadd.daemon.storage.lmdb.transaction import LmdbReader

NAMESPACE = v1.Scope(namespace=True)
LARGE = 100_000


@pytest.fixture
def read(monkeypatch):
    """Counts the `rows` that are asked for or scanned, and their `bytes`."""
    counts, get, scan = Counter(), LmdbReader.get, LmdbReader.scan

    def counting_get(txn, key):
        value = get(txn, key)
        counts.update(rows=1, bytes=len(value or b""))
        return value

    def counting_scan(txn, *args, **kwargs):
        counts.update(rows=1)
        for pair in scan(txn, *args, **kwargs):
            counts.update(rows=1, bytes=len(pair[1]))
            yield pair

    monkeypatch.setattr(LmdbReader, "get", counting_get)
    monkeypatch.setattr(LmdbReader, "scan", counting_scan)
    return counts


async def send(store, request):
    return await write.write(store, "default", request)


async def send_all(store, writes):
    await batch(store, "default", v1.BatchRequest(writes=writes, atomic=True))


async def listed(store, **request):
    pages = list_threads(store, "default", v1.ListRequest(**request))
    return [thread.id async for page in pages for thread in page.threads]


def noise(size):
    return random.Random(0).randbytes(size)


async def test_forks_that_reuse_an_id_cost_the_same_however_many_there_are(store, read):
    async def cost(id, rounds):
        await send(store, v1.CreateRequest(id=id))
        unsaved = turn("user", "draft", id="the same")
        fork = {"source_id": id, "mode": "live_snapshot", "turns": [unsaved]}
        pair = [{"append": {"thread_id": id, "turns": [turn("user", "hi")]}}, {"create_fork": fork}]
        read.clear()
        await send_all(store, pair * rounds)
        return read["rows"]

    assert await cost("long", 2000) < 11 * await cost("short", 200)


async def test_an_id_is_found_quickly_in_a_deep_history(store, read):
    await send(store, v1.CreateRequest(id="t"))
    turns = [turn("user", "first", id="first")]
    await send(store, v1.AppendRequest(thread_id="t", turns=turns))
    append = {"append": {"thread_id": "t", "turns": [turn("user", "kept"), turn("user", "popped")]}}
    await send_all(store, [append, {"truncate": {"thread_id": "t", "pop": 1}}] * 1000)
    read.clear()
    assert (await send(store, v1.AppendRequest(thread_id="t", turns=turns))).seqs == [1]
    assert read["rows"] < 50


async def test_a_record_is_read_once_however_often_a_write_names_it(store, read):
    put = v1.RecordChange(put={"key": b"k", "value": noise(LARGE), "ttl": {"seconds": 60}})
    made = await send(store, v1.WriteRecordsRequest(scope=NAMESPACE, changes=[put]))
    changes = [{"refresh": b"k"}, {"put": {"key": b"k", "if_absent": True}}, {"delete": b"other"}]
    expected = [{"key": b"k", "version": made.version}]
    read.clear()
    request = v1.WriteRecordsRequest(
        scope=NAMESPACE, changes=changes * 200, expected=expected * 200
    )
    assert (await send(store, request)).counts == [1, 0, 0] * 200
    assert read["bytes"] < 5 * LARGE

    changes = [changes[0], {"delete": b"k"}, changes[0], changes[1], changes[1], changes[0]]
    request = v1.WriteRecordsRequest(scope=NAMESPACE, changes=changes)
    assert (await send(store, request)).counts == [1, 1, 0, 1, 0, 0]


async def test_a_load_reads_what_the_owner_holds_once(store, read):
    put = v1.RecordChange(put={"key": b"k", "value": noise(LARGE)})
    await send(store, v1.WriteRecordsRequest(scope=NAMESPACE, changes=[put]))
    await send(store, v1.SetStateRequest(scope=NAMESPACE, values={"k": f'"{"x" * LARGE}"'}))
    entries = [
        {"state": {"values": {"k": "1"}}},
        {"record": {"record": {"key": b"k", "version": 1}}},
    ]
    read.clear()
    assert not (await send(store, v1.LoadRequest(scope=NAMESPACE, entries=entries * 200))).added
    assert read["bytes"] < 5 * LARGE


async def test_a_load_reads_the_writer_of_its_turns_once(store, read):
    source = await send(store, v1.CreateRequest(fields={"summary": "x" * LARGE}))
    entries = []
    for seq in range(1, 201):
        archived = {"turn": turn("user", "hi", seq=seq), "writer_uid": source.thread.uid}
        entries += [{"turn": archived}, {"state": {}}]
    read.clear()
    request = v1.LoadRequest(thread={"thread": {"id": "new", "uid": "0" * 32}}, entries=entries)
    assert (await send(store, request)).thread.turn_count == 200
    assert read["bytes"] < 10 * LARGE


async def test_a_dump_reads_each_change_to_state_and_not_the_whole_state_again(store, read):
    async def cost(id, length):
        turns = [turn("user", "hi", state_delta={f"key {n}": "1"}) for n in range(length)]
        await send(store, v1.CreateRequest(id=id))
        await send(store, v1.AppendRequest(thread_id=id, turns=turns))
        read.clear()
        pages = dump.dump(store, "default", v1.DumpRequest(thread_ids=[id] * length))
        changes = [len(entry.state.values) async for page in pages for entry in page.entries]
        assert (max(changes), sum(changes)) == (1, length)
        return read["rows"]

    assert await cost("long", 1500) < 20 * await cost("short", 150)


async def test_rewinding_state_reads_only_what_changed(store, read):
    await send(store, v1.CreateRequest(id="t", state={f"key {n}": "1" for n in range(5000)}))
    await send(store, v1.AppendRequest(thread_id="t", turns=[turn("user", state_delta={"a": "1"})]))
    read.clear()
    await send(store, v1.TruncateRequest(thread_id="t", pop=1, rewind_state=True))
    assert read["rows"] < 200


async def test_a_filter_that_no_thread_could_pass_is_refused_unread(store, read):
    many = [str(number) for number in range(257)]
    for wanted in ({"tags": many}, {"metadata": dict.fromkeys(many, "")}):
        with refused("LIMIT_EXCEEDED", "max_metadata_pairs"):
            await listed(store, filter=wanted)
    assert not read


async def test_a_list_weighs_its_filters_tags_once_and_not_for_each_page(store, read):
    tags = [str(number) for number in range(20)]
    await send_all(store, [{"create": {"fields": {"tags": tags}}}] * 3000)
    read.clear()
    assert len(await listed(store, filter={"tags": tags})) == 3000
    assert read["rows"] < 2 * 3000 + 600 * len(tags)


async def test_a_list_sorts_a_few_large_threads_once(store, read):
    fields = {"tags": ["large"], "summary": "x" * 6 * LARGE}
    for _ in range(40):
        await send(store, v1.CreateRequest(fields=fields))
    read.clear()
    assert len(await listed(store, filter={"tags": ["large"]})) == 40
    assert read["bytes"] < 3 * 40 * 6 * LARGE
