"""The collector, on a store with a damaged row."""

from support.clients import refused, thread_of

from threadd import v1
from threadd.common.home import Home
from threadd.common.limits import Limits
from threadd.daemon.core.call import Call
from threadd.daemon.core.gc import collector
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import delete
from threadd.daemon.server.engines import open_engine
from threadd.daemon.storage import keys


def turn_keys(txn):
    return [keys.TURN + rest for rest, _ in txn.scan(keys.TURN)]


async def test_a_damaged_turn_keeps_nothing_else_from_being_freed(durable_daemon):
    with durable_daemon.connect() as db:
        for _ in range(3):
            thread_of(db, "hi", user="mia").put_artifact(b"a file")
    durable_daemon.stop()
    engine, _ = open_engine(Home(durable_daemon.home), durable_daemon.flags[-1])
    try:
        store, damaged = Store(engine, Limits()), (await engine.read(turn_keys))[1]
        await store.write(lambda txn: txn.put(damaged, b"\xff"))
        await store.write(delete.erase(Call("default", store.limits), v1.EraseRequest(user="mia")))
        await collector.collect(store)
        with refused("DAMAGED", "threadd verify"):
            collector.report_damage(store)
        assert await engine.read(turn_keys) == [damaged]
        assert await engine.blobs.older_than(-60) == []
    finally:
        await engine.close()
