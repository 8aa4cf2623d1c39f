"""What the async client does in its own way."""

import asyncio

import pytest
from support.clients import program, said, texts

import threadd.aio
from threadd import v1
from threadd.testing import Daemon


async def test_what_opens_is_awaited_entered_or_iterated(db):
    adb = await threadd.aio.connect(db.address, namespace=db.namespace)
    chat = await adb.create()
    lease = await asyncio.create_task(chat.lock())
    await chat.append(said("one"))
    await lease.release()
    async with chat.lock():
        await chat.append(said("two"))
    assert not (await chat.info()).is_running
    assert [turn.text async for turn in chat.turns()] == ["one", "two"]
    assert texts(await chat.turns().all()) == ["one", "two"]
    turns = await chat.turns(last=1)
    assert (turns.turn_count, texts(await turns.all())) == (2, ["two"])
    await adb.close()


async def test_state_and_artifacts(adb):
    await adb.state.set("k", 1)
    assert await adb.state.compare_and_set("k", 1, 2)
    assert await adb.state.read() == {"k": 2}
    data = bytes(3_000_000)
    artifact = await adb.put_artifact(data, opaque=True)
    assert await adb.get_artifact(artifact.id) == data
    assert (await adb.artifact_info(artifact.id)).size == len(data)
    with pytest.raises(threadd.InvalidInput):
        await adb.put_artifact(data, media_type="image/png")


async def test_concurrent_writes_merge_and_keep_their_order(piped, adb):
    chat = await adb.create()
    assert isinstance(piped[-1], v1.CreateRequest)
    piped.clear()
    replies = await asyncio.gather(*(chat.append(said(str(n))) for n in range(50)))
    assert [reply.seqs for reply in replies] == [[n] for n in range(1, 51)]
    assert [type(request) for request in piped] == [v1.AppendRequest, *[v1.BatchRequest] * 2]


@pytest.mark.slow
async def test_a_bad_huge_or_cancelled_write_fails_alone(adb):
    chat = await adb.create()
    writes = [
        chat.append(said("first")),
        chat.append(said("bad", role="nobody")),
        chat.append(bytes(65 * 2**20), format="raw"),
        chat.append(said("cancelled")),
        chat.append(said("last")),
    ]
    tasks = [asyncio.create_task(write) for write in writes]
    await asyncio.sleep(0)
    tasks[3].cancel()
    _, bad, huge, cancelled, _ = await asyncio.gather(*tasks, return_exceptions=True)
    assert (bad.reason, huge.reason) == ("INVALID_INPUT", "LIMIT_EXCEEDED")
    assert isinstance(cancelled, asyncio.CancelledError)
    assert [turn.text async for turn in chat.turns()] == ["first", "last"]


async def test_merged_writes_pass_a_low_batch_limit():
    with Daemon(flags=["--max-batch-writes", "2"]) as daemon:
        async with threadd.aio.connect(daemon.address) as db:
            await asyncio.gather(*(db.create() for _ in range(10)))
            assert (await db.stats()).threads == 10


@pytest.mark.slow
async def test_merged_writes_arrive_once_across_a_crash():
    async def write(chat, name):
        for number in range(10):
            await chat.append(said(f"{name}{number}"))

    with Daemon(flags=["--store", "lmdb"], env={"THREADD_DIE_AT": "after_commit:6"}) as daemon:
        async with threadd.aio.connect(daemon.address, timeout=120, retry_for=120) as db:
            chat = await db.create()
            writers = asyncio.gather(*(write(chat, name) for name in "abcdefgh"))
            await asyncio.to_thread(daemon.wait)
            daemon.env.clear()
            await asyncio.to_thread(daemon.start)
            await writers
            stored = sorted([turn.text async for turn in chat.turns()])
    assert stored == [f"{name}{number}" for name in "abcdefgh" for number in range(10)], "ONCE"


async def test_a_watch_sees_drafts_and_outlives_a_cancelled_wait(adb):
    chat = await adb.create()
    async with chat.watch() as events:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(events), 0.05)
        async with chat.draft() as reply:
            await reply.text("Hi")
            assert (await anext(events)).text == "Hi"
        assert (await anext(events)).kind == "draft_ended"


@pytest.mark.parametrize("closing", ["watch", "client"])
async def test_closing_ends_a_watch_in_another_task(adb, closing):
    events = await adb.watch()
    watching = asyncio.create_task(events.all())
    await asyncio.sleep(0)
    await (events if closing == "watch" else adb).close()
    assert await watching == []


async def test_closing_fails_the_writes_that_wait(adb):
    writes = [asyncio.create_task(adb.create()) for _ in range(3)]
    await asyncio.sleep(0)
    await adb.close()
    for write in (*writes, adb.list()):
        with pytest.raises(threadd.Unavailable):
            await write


async def test_on_lost_may_be_a_coroutine(adb):
    chat, told = await adb.create("a"), asyncio.Event()

    async def on_lost():
        await asyncio.sleep(0)
        told.set()

    async with chat.lock(ttl=1, on_lost=on_lost) as lease:
        await (await adb.thread("a")).delete(force=True)
        await told.wait()
        assert lease.lost


async def test_the_manager_saves_by_itself(adb, tmp_path):
    options = {"namespace": adb.namespace, "cache_dir": tmp_path, "autosave": 0.01}
    async with adb.watch() as events, threadd.aio.Manager(adb.address, **options) as chats:
        await chats.add_message(said("hi"))
        assert (await anext(events)).kind == "created"
        assert texts((await anext(events)).turns) == ["hi"]
        assert texts(await chats.get_messages()) == ["hi"]


def test_a_stream_that_was_read_leaves_nothing_for_the_next_event_loop(db, caplog, monkeypatch):
    async def read():
        async with threadd.aio.connect(**db.options) as adb:
            assert await adb.list().all() == []

    monkeypatch.setattr("threadd.client.aio.runtime._STATUS_SECONDS", 60)
    asyncio.run(read())
    caplog.clear()
    for _ in range(20):
        asyncio.run(read())
    assert caplog.messages == []


def test_a_client_works_in_one_event_loop_after_another(db):
    async def use(adb):
        await asyncio.gather(*(adb.create() for _ in range(3)))
        await adb.put_artifact(b"data")
        return len(await adb.list().all())

    adb = asyncio.run(threadd.aio.connect(**db.options))
    assert [asyncio.run(use(adb)) for _ in range(2)] == [3, 6]
    events = asyncio.run(adb.watch(timeout=60))
    db.create("later")

    async def next_event():
        return await anext(events)

    assert asyncio.run(next_event()).thread_id == "later"
    asyncio.run(adb.close())
    with pytest.raises(threadd.Unavailable, match="closed"):
        asyncio.run(use(adb))


@pytest.mark.parametrize(
    ("in_parent", "in_child"),
    [("db = asyncio.run(threadd.aio.connect(sys.argv[1]))", "`spawn`"), ("", "connected")],
    ids=["after connecting", "before"],
)
def test_a_forked_child_connects_or_is_told_what_to_do(daemon, in_parent, in_child):
    source = f"""
        import asyncio, os, signal, threadd.aio

        {in_parent}
        if not os.fork():
            signal.alarm(60)
            try:
                asyncio.run(threadd.aio.connect(sys.argv[1]))
                print("connected")
            except threadd.InvalidInput as error:
                print(error)
            os._exit(0)
        os.wait()
    """
    with program(source, daemon.address) as process:
        assert in_child in process.stdout.read()
