from threadd.daemon.core.context.cache import Cache
from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.storage.rows_pb2 import Change


async def fetch(cache, key, made):
    async def make():
        made.append(key)
        return key

    return await cache.get(key, make, lambda _: 10_000)


async def test_the_entry_that_was_used_longest_ago_goes_first():
    cache, made = Cache(25_000), []
    with cache.of(b"t") as own:
        assert [await fetch(own, key, made) for key in "abacab"] == list("abacab")
    assert made == list("abcb")


async def test_a_call_that_outlives_its_thread_leaves_nothing():
    cache = Cache(25_000)
    deleted = Change(event={"deleted": {}}).SerializeToString()
    with cache.of(b"t") as own:
        await fetch(own, "a", [])
        cache.notice([LogEntry(1, b"t", deleted)])
        await fetch(own, "b", [])
    assert cache.bytes == 0
