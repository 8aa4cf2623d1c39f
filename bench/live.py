"""The latency of steady appends, with many watchers or while the daemon does other work."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AsyncExitStack
from itertools import count, cycle, islice, takewhile
from typing import Any

import threadd.aio
from bench.corpus import Message
from bench.lab import Lab, command, run, settle
from bench.report import Result
from bench.timing import Times, awaited, interleaved, ms
from threadd.testing import Daemon

_RATE = 100
_THREADS = 100
_WATCHERS = 1000
_IDLE_WATCHERS = 2000
# Every so many appends, the turn is one of these sizes.
_LARGE_EVERY = 50
_LARGE_BYTES = (60_000, 250_000, 1_000_000)


def watchers(lab: Lab) -> Iterator[Result]:
    with Daemon(lab.folder()) as daemon:
        times = lab.run(_deliveries(lab, daemon))
    yield Result(
        f"Append to watcher, {_WATCHERS:,} watchers on {_THREADS} threads, {_RATE} appends/s",
        str(times),
        "",
        "",
        "p99 under 20 ms",
        times.percentile(99) < 0.02,
    )


def idle_watchers(lab: Lab) -> Iterator[Result]:
    with Daemon(lab.folder()) as watched, Daemon(lab.folder()) as alone:
        times = lab.run(_appends_beside_idle_watchers(lab, watched, alone))
    ratio = times[watched].median / times[alone].median
    yield Result(
        f"Append, with {_IDLE_WATCHERS:,} watchers of another namespace",
        str(times[watched]),
        f"with none: {times[alone]}",
        f"{ratio:.2f}× the time",
        "under 1.5×",
        ratio < 1.5,
    )


def busy(lab: Lab) -> Iterator[Result]:
    large, seconds = lab.large.daemon, 2 * lab.sizes.rounds * lab.sizes.seconds
    source, turns = lab.chats(min(lab.sizes.turns, 50_000))

    def search() -> None:
        until = time.monotonic() + seconds
        words = (
            word for word in cycle(lab.corpus.originals[0][0]["content"].split()) if word.isalpha()
        )
        with large.connect() as db:
            while time.monotonic() < until:
                db.search(next(words), limit=20).all()

    def delete() -> None:
        with lab.long.connect() as db:
            for thread in db.list().all():
                db.thread(thread.id, check=False).delete()
            while db.stats().freeing:
                time.sleep(0.2)

    backup = command(large, "backup", lab.folder() / "backup")
    loads = {
        "searches": (large, search),
        f"a backup of {lab.large.turns:,} turns": (large, lambda: run(backup)),
        f"an import of {turns:,} turns": (large, lambda: run(command(large, "import", source))),
        f"the deletion of {lab.sizes.turns:,} turns": (lab.long, delete),
    }
    idle = lab.run(_appends_during(lab, large, lambda: time.sleep(2 * seconds)))
    yield Result("Append, with no other work", str(idle), "", "", "", None)
    for name, (daemon, load) in loads.items():
        settle(large)
        times = lab.run(_appends_during(lab, daemon, load))
        ratio = times.percentile(99) / idle.percentile(99)
        yield Result(
            f"Append during {name}",
            str(times),
            f"the slowest of {len(times):,}: {ms(max(times))}",
            f"{ratio:.1f}× the idle p99",
            "under 1.5×",
            ratio < 1.5,
        )
    settle(lab.long)


async def _steadily(
    append: Callable[[int, float], Coroutine[Any, Any, None]], go_on: Callable[[int], bool]
) -> None:
    """Call `append` with a number and the time at which it is due, whether or not the last ended.

    A writer that waited for each answer would meet a stall only once, however long it lasted.
    """
    began = time.perf_counter()
    async with asyncio.TaskGroup() as tasks:
        for number in takewhile(go_on, count()):
            due = began + number / _RATE
            await asyncio.sleep(due - time.perf_counter())
            tasks.create_task(append(number, due))


async def _deliveries(lab: Lab, daemon: Daemon) -> Times:
    each = max(1, int(2 * lab.sizes.rounds * lab.sizes.seconds * _RATE / _THREADS))
    messages = list(islice(lab.corpus.messages(), each * _THREADS))
    times, sent = Times(), dict[tuple[str, int], float]()

    async def follow(thread_id: str, watch: threadd.aio.Watch) -> None:
        for seq in range(1, each + 1):
            while (await anext(watch)).kind != "appended":
                pass
            times.append(time.perf_counter() - sent[thread_id, seq])
        await finished.wait()
        await watch.close()

    async def append(number: int, due: float) -> None:
        thread = threads[number % _THREADS]
        sent[thread.id, number // _THREADS + 1] = due
        await thread.append(messages[number])

    finished = asyncio.Event()
    async with (
        threadd.aio.connect(daemon.address) as db,
        threadd.aio.connect(daemon.address) as other,
    ):
        threads = [await db.create() for _ in range(_THREADS)]
        watched = [await other.thread(thread.id) for thread in threads] * (_WATCHERS // _THREADS)
        watches = [await thread.watch() for thread in watched]
        settle(daemon)
        async with asyncio.TaskGroup() as tasks:
            for thread, watch in zip(watched, watches, strict=True):
                tasks.create_task(follow(thread.id, watch))
            await asyncio.sleep(0.5)  # until all wait
            await _steadily(append, lambda number: number < len(messages))
            finished.set()
    return times


async def _appends_beside_idle_watchers(
    lab: Lab, watched: Daemon, alone: Daemon
) -> dict[Daemon, Times]:
    messages, times, threads = lab.corpus.messages(), {watched: Times(), alone: Times()}, {}
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        idle = await enter(threadd.aio.connect(watched.address, namespace="idle"))
        for _ in range(_IDLE_WATCHERS):
            await enter(await idle.watch())
        for daemon in times:
            threads[daemon] = await (await enter(threadd.aio.connect(daemon.address))).create()
            settle(daemon)
        for daemon, thread in interleaved(threads, 4 * lab.sizes.rounds):
            until = time.monotonic() + lab.sizes.seconds / 4
            while time.monotonic() < until:
                times[daemon].append(await awaited(thread.append(next(messages))))
    return times


async def _appends_during(lab: Lab, daemon: Daemon, load: Callable[[], None]) -> Times:
    messages, times = lab.corpus.messages(), Times()
    large = cycle([_large_message(messages, size) for size in _LARGE_BYTES])

    async def append(number: int, due: float) -> None:
        await thread.append(next(messages if (number + 1) % _LARGE_EVERY else large))
        times.append(time.perf_counter() - due)

    async with threadd.aio.connect(daemon.address, namespace="steady") as db:
        thread = await db.create()
        loading = asyncio.create_task(asyncio.to_thread(load))
        await _steadily(append, lambda _: not loading.done())
        await loading
    return times


def _large_message(messages: Iterator[Message], size: int) -> Message:
    text = ""
    while len(text) < size:
        if (message := next(messages))["role"] != "tool":
            text += message["content"] or ""
    return {"role": "user", "content": text[:size]}
