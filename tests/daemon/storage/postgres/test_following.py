"""What each daemon of a fleet is told, counted. The daemons' cores run in the test."""

import asyncio
from contextlib import AsyncExitStack, aclosing

import pytest
from support.clients import refused
from support.postgres import sql
from support.turns import turn

from threadd import v1
from threadd.common.limits import Limits
from threadd.daemon.core import write
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.store import Store
from threadd.daemon.core.watch import watcher
from threadd.daemon.core.watch.publish import publish
from threadd.daemon.storage.postgres import PostgresEngine, bus
from threadd.daemon.storage.rows_pb2 import Change


class Core:
    """A daemon's store, with the changes and the messages that have reached it."""

    def __init__(self, url, spool):
        self.store = Store(engine := PostgresEngine(url, spool), Limits())
        self.changes, self.messages, self.reads = [], [], 0
        self.store.read = self._counted_read
        engine.listen(lambda logged: self.changes.extend(e.payload for e in logged if e.payload))
        receive = self.store.peers.receive
        self.store.peers.receive = lambda *got: (self.messages.append(got[1]), receive(*got))

    def _counted_read(self, *work):
        self.reads += 1
        return self.store.engine.read(*work)

    async def write(self, request, namespace="n"):
        return await write.write(self.store, namespace, request)

    async def append(self, id="chat", role="user", namespace="n"):
        await self.write(v1.AppendRequest(thread_id=id, turns=[turn(role, "hi")]), namespace)

    async def publish(self, text, offset, namespace="n", **fields):
        fields = {"thread_id": "chat", "draft_id": "d", "deltas": [v1.Delta(text=text)], **fields}
        await publish(self.store, namespace, v1.PublishRequest(offset=offset, **fields))

    def watch(self):
        return aclosing(watcher.watch(self.store, "n", v1.WatchRequest(thread_id="chat")))

    async def heard(self):
        """The namespace and thread of each change that it was told of since the last call."""
        await self.store.peers.heard(await self.store.read(lambda txn: txn.log_end()))
        heard = [
            (change.namespace, change.thread_id) for change in map(Change.FromString, self.changes)
        ]
        self.changes.clear()
        return heard


@pytest.fixture
def own_url(postgres_server):
    return postgres_server.fresh_database()


@pytest.fixture
async def cores(own_url, tmp_path):
    """Three cores, on a store with two threads in one namespace and one in another."""
    async with AsyncExitStack() as stack:
        cores = [Core(own_url, tmp_path) for _ in range(3)]
        for core in cores:
            stack.push_async_callback(core.store.engine.close)
        for namespace, id in [("n", "chat"), ("n", "other"), ("m", "chat")]:
            await cores[0].write(v1.CreateRequest(id=id), namespace)
        for core in cores:
            assert await core.heard() == []
        yield cores


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def followed(url):
    return sql(url, "select count(*) from threadd.interests where subject <> 'members'")[0][0]


def drafted(response):
    assert not any(event.draft_grew.gap for event in response.events)
    return "".join(delta.text for event in response.events for delta in event.draft_grew.deltas)


async def test_a_change_reaches_only_the_daemons_that_follow_it(cores, own_url):
    async def write_to_all():
        for namespace, id in [("n", "chat"), ("n", "other"), ("m", "chat")]:
            await writer.append(id, namespace=namespace)

    writer, of_thread, of_namespace = cores
    everything = watcher.watch_all(of_namespace.store, "n", v1.WatchAllRequest())
    async with of_thread.watch() as one, aclosing(everything):
        await anext(one), await anext(everything)
        await write_to_all()
        assert await writer.heard() == []
        assert await of_thread.heard() == [("n", "chat")]
        assert await of_namespace.heard() == [("n", "chat"), ("n", "other")]
    await until(lambda: not followed(own_url))
    await write_to_all()
    assert [await core.heard() for core in cores] == [[], [], []]


async def test_a_follower_of_everything_hears_all_of_a_large_commit_in_order(cores):
    def log(txn):
        for number in range(2500):
            txn.log(b"", Change(thread_id=str(number)).SerializeToString())

    writer, follower, _ = cores
    with follower.store.subscribe() as woken:
        await woken.wait()
        await writer.store.write(log)
        assert await follower.heard() == [("", str(number)) for number in range(2500)]


async def test_erasures_reach_a_daemon_that_asked_for_them(cores):
    writer, asking, other = cores
    await asking.store.peers.follow_erasures()
    await writer.append()
    await writer.write(v1.DeleteRequest(thread_id="other"))
    assert (await asking.heard(), await other.heard()) == ([("n", "other")], [])


async def test_deltas_reach_a_daemon_only_while_it_watches(cores):
    publisher, watching, idle = cores
    await publisher.publish("a", 0)
    for offset, so_far in [(1, "a"), (3, "abc")]:
        assert not watching.messages
        async with watching.watch() as watch:
            assert drafted(await anext(watch)) == so_far
            await publisher.publish("b", offset)
            assert drafted(await anext(watch)) == "b"
            publisher.messages.clear()
        await until(lambda: publisher.messages)
        watching.messages.clear()
        await publisher.publish("c", offset + 1)
        await publisher.append()
        await watching.heard()
    assert await idle.heard() == []
    assert idle.messages == watching.messages == []


async def test_a_draft_in_progress_reads_nothing_on_either_daemon(cores):
    publisher, watching, _ = cores
    async with watching.watch() as watch:
        await anext(watch)
        for offset, text in enumerate("abcdef"):
            if offset == 2:
                publisher.reads = watching.reads = 0
            await publisher.publish(text, offset)
            assert drafted(await anext(watch)) == text
        assert (publisher.reads, watching.reads) == (0, 0)


async def test_a_draft_that_begins_and_ends_in_one_go_is_seen(cores):
    async with (core := cores[0]).watch() as watch:
        await anext(watch)
        next_response = asyncio.ensure_future(anext(watch))
        await core.heard()
        [uid] = core.store.peers.relay._circles
        for offset, text in enumerate("ab"):
            deltas = [v1.Delta(text=text)]
            request = v1.PublishRequest(draft_id="d", offset=offset, deltas=deltas, abandon=offset)
            core.store.drafts.publish(uid, request, 0)
        assert drafted(await asyncio.wait_for(next_response, 20)) == "ab"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (v1.LockRequest(thread_id="chat"), "LOCKED"),
        (v1.DeleteRequest(thread_id="chat"), "THREAD_NOT_FOUND"),
        (v1.UpdateRequest(thread_id="chat", fields={"user": "noah"}), "THREAD_NOT_FOUND"),
    ],
)
async def test_a_draft_in_progress_is_checked_again_after_a_change(cores, change, reason):
    publisher, other, _ = cores
    await other.write(v1.UpdateRequest(thread_id="chat", fields={"user": "mia"}))
    for offset in range(3):
        await publisher.publish("a", offset, mia := Confined.to("n", "mia", ""))
    await other.write(change)
    await publisher.heard()
    with refused(reason):
        await publisher.publish("a", 3, mia)


async def test_a_draft_in_progress_admits_no_other_caller_and_no_lapsed_lease(cores):
    core = cores[0]
    token = (await core.write(v1.LockRequest(thread_id="chat", ttl={"seconds": 3}))).lease.token
    for offset in range(3):
        await core.publish("a", offset, lease_token=token)
    with refused("LOCKED"):
        await core.publish("a", 3)
    with refused("THREAD_NOT_FOUND"):
        await core.publish("a", 3, Confined.to("n", "noah", ""), lease_token=token)
    await asyncio.sleep(3)  # No job runs here, so no entry tells of the lapse.
    with refused("LEASE_LOST"):
        await core.publish("a", 3, lease_token=token)


async def test_a_draft_is_whole_though_each_delta_went_to_another_daemon(cores):
    """As behind a load balancer."""
    *publishers, late = cores
    for offset, text in enumerate("abcde"):
        await publishers[offset % 2].publish(text, offset)
        await until(lambda t=text: all(t in _kept(core) for core in publishers[: 1 + (t > "a")]))
    async with late.watch() as watch:
        assert drafted(await anext(watch)) == "abcde"


def _kept(core):
    drafts = (draft for live in core.store.drafts._live.values() for draft in live.values())
    return [delta.text for draft in drafts for delta in draft.so_far().deltas]


async def test_a_draft_that_ended_unwatched_is_not_shown_later(cores):
    publisher, replier, late = cores
    await publisher.publish("a", 0)
    await replier.append(role="assistant")
    await replier.heard()
    async with late.watch() as watch:
        assert list((await anext(watch)).events) == []


async def test_nothing_is_missed_while_a_daemon_does_not_listen(cores, own_url):
    publisher, watching, _ = cores
    async with watching.watch() as watch:
        await anext(watch)
        # The daemons cannot reconnect before the test lets the event loop run.
        sql(
            own_url,
            "select pg_terminate_backend(pid, 60000) from pg_locks where classid = 1953002085"
            " and database = (select oid from pg_database where datname = current_database())",
        )
        sql(own_url, "truncate threadd.interests")
        await publisher.append()
        await publisher.publish("a", 0)
        events = []
        while len(events) < 2:
            events += (await anext(watch)).events
        assert {event.WhichOneof("kind") for event in events} == {"appended", "draft_grew"}
        assert await watching.heard() == [("n", "chat")]


async def test_a_watcher_whose_greeting_was_lost_still_gets_the_draft(cores, monkeypatch):
    publisher, watching, _ = cores
    await publisher.publish("a", 0)
    notify = bus._NOTIFY
    monkeypatch.setattr(bus, "_NOTIFY", "fails")
    async with watching.watch() as watch:
        assert drafted(await anext(watch)) == ""
        monkeypatch.setattr(bus, "_NOTIFY", notify)
        assert drafted(await anext(watch)) == "a"


async def test_what_a_dead_daemon_followed_is_forgotten(cores, own_url, tmp_path):
    dead = Core(own_url, tmp_path)
    await dead.store.peers.follow_erasures()
    assert followed(own_url) == 1
    await dead.store.engine.close()
    while followed(own_url):  # Any change of a daemon's interests clears up.
        await cores[0].store.engine.follow(b"members")
