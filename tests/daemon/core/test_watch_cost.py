"""What watchers cost, counted in reads, entries and values. The daemon's core runs in the test."""

import asyncio
from contextlib import AsyncExitStack, aclosing

import pytest
from support.clients import refused
from support.damage import flipped
from support.turns import turn

from threadd import v1
from threadd.common.home import Home
from threadd.common.limits import Limits
from threadd.daemon.core import state, threads
from threadd.daemon.core.call import Call
from threadd.daemon.core.gc import expiry
from threadd.daemon.core.store import Store
from threadd.daemon.core.threads import create
from threadd.daemon.core.turns import append
from threadd.daemon.core.watch import drafts, events, pacer, watcher
from threadd.daemon.core.watch.publish import _DELTAS_AT_ONCE, publish
from threadd.daemon.server.engines import open_engine
from threadd.daemon.storage import keys
from threadd.daemon.storage.postgres import listener


@pytest.fixture
async def store(daemon_on, store_kind):
    unstarted = daemon_on(store_kind)
    engine, _ = open_engine(Home(unstarted.home), unstarted.flags[-1])
    yield Store(engine, Limits())
    await engine.close()


@pytest.fixture
def pages(monkeypatch):
    """Every page of the change log that a watcher has read."""
    read, found = watcher._read_page, []
    monkeypatch.setattr(watcher, "_read_page", lambda *a: found.append(p := read(*a)) or p)
    return found


@pytest.fixture
async def watching(store):
    """Starts a watch of a namespace or of its thread, and gives it with its first response."""
    async with AsyncExitStack() as stack:

        async def start(namespace, thread_id=None, cursor=""):
            if thread_id:
                request = v1.WatchRequest(thread_id=thread_id, cursor=cursor)
                stream = watcher.watch(store, namespace, request)
            else:
                stream = watcher.watch_all(store, namespace, v1.WatchAllRequest(cursor=cursor))
            return await stack.enter_async_context(aclosing(stream)), await anext(stream)

        yield start


async def write(store, namespace, rule, request):
    """Return once the watchers were told of the write."""
    await store.write(rule(Call(namespace, store.limits), request))
    end = await store.read(lambda txn: txn.log_end())
    if store.peers:
        await store.peers.heard(end)
    return end


def new_thread(store, namespace, id="chat"):
    return write(store, namespace, create.create, v1.CreateRequest(id=id))


def add_turns(store, namespace, count=1, id="chat"):
    request = v1.AppendRequest(thread_id=id, turns=[turn("user", "hi")] * count)
    return write(store, namespace, append.append, request)


def kinds(response):
    return [event.WhichOneof("kind") for event in response.events]


@pytest.mark.parametrize("thread_id", [None, "chat"])
async def test_idle_watchers_read_nothing_of_others_and_outlast_a_trim(
    store, watching, pages, thread_id
):
    for namespace in ("idle", "busy"):
        await new_thread(store, namespace)
    streams = [(await watching("idle", thread_id))[0] for _ in range(20)]
    waiting = asyncio.gather(*map(anext, streams))
    pages.clear()
    for _ in range(30):
        end = await add_turns(store, "busy")
    await expiry.trim_log_upto(store, end)
    await add_turns(store, "busy")
    assert pages == []

    await add_turns(store, "idle")
    assert list(map(kinds, await waiting)) == [["appended"]] * 20, "GAPLESS"
    assert [page.entries for page in pages] == [1] * 20


async def test_a_keep_alive_moves_the_cursor_without_reading_the_log(store, watching, pages):
    store.log_seconds = 0.4
    stream, _ = await watching("idle")
    await new_thread(store, "busy")
    await expiry.trim_log_upto(store, await add_turns(store, "busy"))
    quiet = await anext(stream)
    assert (kinds(quiet), sum(page.entries for page in pages)) == ([], 0)
    await new_thread(store, "idle")
    assert kinds((await watching("idle", cursor=quiet.cursor))[1]) == ["created"], "GAPLESS"


async def test_a_watcher_whose_own_entry_was_trimmed_is_told_so(store, watching):
    stream, _ = await watching("slow")
    await new_thread(store, "slow")
    await expiry.trim_log_upto(store, await new_thread(store, "busy"))
    await add_turns(store, "busy")
    with refused("CURSOR_EXPIRED"):
        await anext(stream)


@pytest.mark.parametrize("store_kind", ["postgres"])
async def test_so_is_one_whose_daemon_never_heard_of_the_entry(store, watching, monkeypatch):
    async def advance_late(self, head):
        await trimmed.wait()
        await advance(self, head)

    stream, _ = await watching("slow")
    advance, trimmed = listener.Listener._advance, asyncio.Event()
    monkeypatch.setattr(listener.Listener, "_advance", advance_late)
    await store.write(create.create(Call("slow", store.limits), v1.CreateRequest()))
    await expiry.trim_log_upto(store, await store.read(lambda txn: txn.log_end()))
    trimmed.set()
    await new_thread(store, "slow")
    with refused("CURSOR_EXPIRED"):
        await anext(stream)


async def test_a_watcher_catches_up_in_small_pages(store, watching):
    await new_thread(store, "n")
    _, start = await watching("n")
    for _ in range(30):
        await add_turns(store, "n", 250)
    stream, response = await watching("n", cursor=start.cursor)
    seqs = []
    while True:
        found = [turn.seq for event in response.events for turn in event.appended.turns]
        assert len(found) <= watcher._PAGE_WORK + 250
        if len(seqs := seqs + found) >= 7500:
            break
        response = await anext(stream)
    assert seqs == list(range(1, 7501)), "GAPLESS"


async def test_an_event_looks_up_only_so_many_state_keys(store, watching, monkeypatch):
    monkeypatch.setattr(events, "MOST_VALUES", 300)
    stream, _ = await watching("n")
    scope, names = v1.Scope(namespace=True), [f"{number:03}" for number in range(500)]
    for request, values in [
        (v1.SetStateRequest(scope=scope, values=dict.fromkeys(names, "1")), names[:300]),
        (v1.SetStateRequest(scope=scope, delete_keys=names), []),
    ]:
        await write(store, "n", state.set_state, request)
        [event] = (await anext(stream)).events
        changed = event.state_changed
        assert (changed.keys, sorted(changed.values), changed.incomplete) == (names, values, True)
    whole = dict.fromkeys(names[:300], "2")
    await write(store, "n", state.set_state, v1.SetStateRequest(scope=scope, values=whole))
    [event] = (await anext(stream)).events
    assert (event.state_changed.values, event.state_changed.incomplete) == (whole, False)


@pytest.mark.parametrize(("size", "count"), [(900_000, 1), (1, 15_000)])
async def test_many_large_drafts_come_in_responses_of_their_own(store, watching, size, count):
    await new_thread(store, "n")
    for id in "abc":
        deltas = [v1.Delta(text=id * size)] * count
        await publish(store, "n", v1.PublishRequest(thread_id="chat", draft_id=id, deltas=deltas))
    stream, first = await watching("n", "chat")
    responses = [first, await anext(stream), await anext(stream)]
    assert [[e.draft_grew.draft_id for e in r.events] for r in responses] == [["a"], ["b"], ["c"]]
    await add_turns(store, "n")
    _, resumed = await watching("n", cursor=first.cursor)
    assert kinds(resumed) == ["appended"], "GAPLESS"


async def test_many_deltas_are_taken_in_parts(store, watching, monkeypatch):
    extend, counts = drafts.Drafts._extend, []

    def count(self, draft, request):
        counts.append(len(request.deltas))
        extend(self, draft, request)

    monkeypatch.setattr(drafts.Drafts, "_extend", count)
    await new_thread(store, "n")
    stream, _ = await watching("n", "chat")
    deltas = [v1.Delta(text=str(number)) for number in range(10_000)]
    request = v1.PublishRequest(thread_id="chat", draft_id="d", deltas=deltas, abandon=True)
    publishing, seen = asyncio.create_task(publish(store, "n", request)), []
    while not (seen and seen[-1].HasField("draft_ended")):
        seen += (await anext(stream)).events
    await publishing
    assert [delta for event in seen for delta in event.draft_grew.deltas] == deltas
    assert max(counts) == _DELTAS_AT_ONCE


async def test_watchers_take_turns_in_order_and_let_other_calls_in(monkeypatch):
    async def take_two(name):
        for _ in range(2):
            await shared.take_turn()
            order.append(name)

    monkeypatch.setattr(pacer, "_SLICE_SECONDS", 0)
    shared, order = pacer.Pacer(), []
    watchers = [asyncio.create_task(take_two(name)) for name in range(100)]
    await asyncio.sleep(0)
    for cancelled in watchers[:70]:
        cancelled.cancel()
    while not all(task.done() for task in watchers):
        before = len(order)
        await asyncio.sleep(0)
        assert len(order) <= before + 1
    assert order == [0, *range(70, 100), *range(70, 100)]


async def test_a_damaged_thread_stops_only_its_own_watchers(store, watching):
    def damage(txn):
        key = keys.thread(threads.load(txn, "n", "damaged").uid)
        txn.put(key, flipped(txn.get(key), 100))

    await new_thread(store, "n", "damaged")
    (every, _), (own, _) = await watching("n"), await watching("n", "damaged")
    await add_turns(store, "n", id="damaged")
    await new_thread(store, "n")
    await store.write(damage)
    bare, created = (await anext(every)).events
    assert bare.appended == v1.Appended(range=v1.Range(first=1, last=1))
    assert created.created.thread.id == "chat"
    with refused("DAMAGED"):
        await anext(own)
