"""The clients' use of the pipe, and of gRPC where they cannot have it."""

import asyncio
import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support.clients import program, refused, said, texts, thread_of, wait_until
from support.daemons import paused

import threadd
import threadd.aio
from threadd import v1
from threadd.common.pipe import LARGEST_REQUEST, SOCKET_NAME
from threadd.testing import Daemon

# Too much for a socket's buffer, so a read of it stays open until the caller takes the pages.
LONG = [letter * 600_000 for letter in "abcde"]


def kinds(requests):
    return [type(request).__name__.removesuffix("Request") for request in requests]


def open_sockets():
    found = set()
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if stat.S_ISSOCK((status := os.fstat(descriptor)).st_mode):
                found.add(status.st_ino)
    return found


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


def test_quick_calls_take_the_pipe_and_others_do_not(db, piped):
    chat = thread_of(db, "small")
    chat.append(said("x" * LARGEST_REQUEST))
    assert db.list().all()[0].turn_count == len(chat.turns().all()) == 2
    assert kinds(piped) == ["Create", "Append", "Read"]


async def test_a_request_larger_than_the_sockets_buffer_arrives_whole(db, adb, piped):
    text = os.urandom(1_500_000).hex()
    chat = thread_of(db, text, id="a")
    await (await adb.thread("a")).append(said(text))
    assert kinds(piped).count("Append") == 2
    assert texts(chat.turns()) == [text, text]


async def test_large_batches_cross_large_replies(adb):
    summaries = [str(number % 10) * 200_000 for number in range(60)]
    chat = await adb.create()
    infos = await asyncio.gather(*(chat.update(summary=summary) for summary in summaries))
    assert [info.summary for info in infos] == summaries


async def test_without_the_pipe_both_clients_use_grpc(own_daemon, piped):
    (own_daemon.home / SOCKET_NAME).unlink()
    with own_daemon.connect() as db:
        chat = thread_of(db, "first", id="a")
        assert texts(chat.turns()) == ["first"]
        async with threadd.aio.connect(own_daemon.address) as adb:
            same = await adb.thread("a")
            await asyncio.gather(*(same.append(said(str(n))) for n in range(30)))
        assert texts(chat.turns()) == ["first", *map(str, range(30))]
    assert piped == []


def test_a_process_that_is_out_of_descriptors_uses_grpc(daemon, namespace):
    source = """
        import resource
        db = threadd.connect(sys.argv[1], namespace=sys.argv[2])
        db.call(threadd.v1.PingRequest())
        create = threadd.v1.CreateRequest(id="made")
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        db.call(create)
        print("done")
    """
    with program("import threadd.v1\nif True:" + source, daemon.address, namespace) as process:
        assert process.stdout.readline() == "done\n"


@pytest.mark.parametrize("name", ["long" * 40, "a, b%20ø"])
def test_a_home_with_a_long_or_odd_path_has_a_pipe(tmp_path, piped, name):
    with Daemon(tmp_path / name) as daemon, daemon.connect(namespace=name) as db:
        assert texts(thread_of(db, "hi").turns()) == ["hi"]
    assert kinds(piped) == ["Create", "Append", "Read"]


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
async def test_a_restart_between_calls_costs_no_retry(own_daemon, piped, end):
    with own_daemon.connect(retry_for=0) as db:
        async with threadd.aio.connect(own_daemon.address, retry_for=0) as adb:
            chat, same = db.create("a"), await adb.thread("a")
            await asyncio.to_thread(end, own_daemon)
            await asyncio.to_thread(own_daemon.start)
            piped.clear()
            assert chat.append(said("one")).seqs == [1]
            assert (await same.append(said("two"))).seqs == [2]
    assert kinds(piped) == ["Append", "Append"]


def test_a_crash_does_not_end_a_program_that_heeds_sigpipe(own_daemon):
    source = """
        import signal
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        chat = threadd.connect(sys.argv[1], retry_for=0).create()
        print("ready")
        input()
        begin = threadd.client.pipes.Pipe.begin
        threadd.client.pipes.Pipe.begin = lambda *call: (begin(*call), print("sending"), input())
        try:
            chat.append({"role": "user", "content": "x" * 3_000_000})
        except threadd.Unavailable as error:
            print(error)
    """
    with program(source, own_daemon.address) as process:
        assert process.stdout.readline() == "ready\n"
        with paused(own_daemon):
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "sending\n"
            own_daemon.kill()
        assert "the connection broke" in process.communicate("\n")[0]


def test_threads_get_their_own_answers(db):
    def converse(name):
        chat = db.create(name)
        for number in range(20):
            chat.append(said(f"{name} {number}"))
            assert chat.info().id == name
        return texts(chat.turns())

    names = [f"t{number}" for number in range(12)]
    with ThreadPoolExecutor(len(names)) as pool:
        found = list(pool.map(converse, names))
    assert found == [[f"{name} {number}" for number in range(20)] for name in names]


def test_reads_that_are_left_open_hold_up_no_call(db):
    chat = thread_of(db, *LONG)
    reads = [chat.turns() for _ in range(10)]
    assert chat.append(said("more")).seqs == [6]
    reads.pop(0).close()
    assert chat.info().turn_count == 6
    assert all(texts(turns) == LONG for turns in reads)


def test_a_forked_child_leaves_its_parents_connections_alone(daemon, namespace):
    source = """
        import os
        from threadd.client.pipes import Pipe

        db = threadd.connect(sys.argv[1], namespace=sys.argv[2], retry_for=0)
        chat = db.create("parent")
        chat.append(*({"role": "user", "content": "x" * 600_000} for _ in range(5)))
        reading = chat.turns()
        used, begin = [], Pipe.begin
        Pipe.begin = lambda pipe, request: (used.append(pipe), begin(pipe, request))
        chat.info()
        if not os.fork():
            reading.close()
            db.create("child")
            os._exit(used[0] is used[1])
        print(os.wait()[1], len(reading.all()), db.thread("child").id)
    """
    with program(source, daemon.address, namespace) as process:
        assert process.stdout.readline() == "0 5 child\n"


def test_a_late_answer_is_not_taken_for_the_next_calls(own_daemon):
    with own_daemon.connect() as db:
        first, second = thread_of(db, "a", id="a"), thread_of(db, "b", id="b")
        with paused(own_daemon), pytest.MonkeyPatch.context() as patch:
            patch.setattr(db._connection, "timeout", 0.05)
            for call in (first.info, first.turns):
                with refused("UNAVAILABLE", "timeout"):
                    call()
        assert (second.info().id, texts(second.turns())) == ("b", ["b"])


async def test_merged_writes_time_out_with_ids_to_retry_with(own_daemon):
    async with threadd.aio.connect(own_daemon.address) as db:
        chat, words = await db.create(), [str(number) for number in range(40)]
        with paused(own_daemon), pytest.MonkeyPatch.context() as patch:
            patch.setattr(db._connection, "timeout", 0.2)
            writes = (chat.append(said(word)) for word in words)
            errors = await asyncio.gather(*writes, return_exceptions=True)
        for word, error in zip(words, errors, strict=True):
            assert isinstance(error, threadd.Unavailable)
            await chat.append(said(word), request_id=error.metadata["request_id"])
        assert sorted(texts(await chat.turns().all())) == sorted(words), "ONCE"


async def test_a_cancelled_call_leaves_the_others_their_answers(own_daemon, piped):
    async with threadd.aio.connect(own_daemon.address) as db:
        with paused(own_daemon):
            tasks = [asyncio.create_task(db.create(str(number))) for number in range(30)]
            await until(lambda: piped)
            tasks[0].cancel()  # It went alone.
            await until(lambda: len(piped) == 3)
            tasks[5].cancel()  # It is in the first of two batches.
        found = await asyncio.gather(*tasks, return_exceptions=True)
        assert [number for number, task in enumerate(tasks) if task.cancelled()] == [0, 5]
        assert all(found[n].id == str(n) for n in range(30) if n not in (0, 5))
        assert (await db.create("next")).id == "next"


async def test_no_write_is_put_on_a_pipe_that_is_known_to_be_broken(own_daemon, piped, monkeypatch):
    begun_broken, begin = [], threadd.client.pipes.Pipe.begin

    def record(pipe, request):
        begun_broken.append(pipe.is_broken)
        begin(pipe, request)

    monkeypatch.setattr(threadd.client.pipes.Pipe, "begin", record)
    async with threadd.aio.connect(own_daemon.address, retry_for=0) as db:
        with paused(own_daemon):
            tasks = [asyncio.create_task(db.create()) for _ in range(600)]
            await until(lambda: piped)
            tasks.pop(0).cancel()
            await until(lambda: len(piped) == 3)
            own_daemon.kill()
        errors = await asyncio.gather(*tasks, return_exceptions=True)
    assert {type(error) for error in errors} == {threadd.Unavailable}
    assert begun_broken == [False] * 3


def test_an_interrupted_call_leaves_the_client_usable(own_daemon):
    source = """
        db = threadd.connect(sys.argv[1])
        first, second = db.create("a"), db.create("b")
        print("ready")
        input()
        wait = threadd.client.sync.sockets.wait
        threadd.client.sync.sockets.wait = lambda *a, **k: print("waiting") or wait(*a, **k)
        try:
            first.info()
        except KeyboardInterrupt:
            threadd.client.sync.sockets.wait = wait
            print("interrupted")
        print(second.info().id)
    """
    with program(source, own_daemon.address) as process:
        assert process.stdout.readline() == "ready\n"
        with paused(own_daemon):
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "waiting\n"
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "interrupted\n"
        assert process.stdout.readline() == "b\n"


def test_closing_fails_a_call_that_waits_in_another_thread(own_daemon, piped):
    db = own_daemon.connect(timeout=600)
    with ThreadPoolExecutor() as pool, paused(own_daemon):
        creating = pool.submit(db.create)
        wait_until(lambda: piped)
        db.close()
        assert isinstance(creating.exception(60), threadd.Unavailable)


async def test_closing_leaves_no_socket_open_even_if_errors_are_kept(daemon, namespace):
    before = open_sockets()
    with daemon.connect(namespace=namespace) as db:
        thread_of(db, *LONG).turns().close()
        with refused("THREAD_NOT_FOUND") as kept:
            db.thread("absent")
        async with threadd.aio.connect(**db.options) as adb:
            await asyncio.gather(*(adb.create() for _ in range(30)))
            with refused("THREAD_NOT_FOUND") as also_kept:
                await adb.stream(v1.ReadRequest(thread_id="absent")).all()
            assert open_sockets() - before
    await until(lambda: not open_sockets() - before)
    assert kept.tb
    assert also_kept.tb
