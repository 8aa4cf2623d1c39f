"""Many writers at once, through the OpenAI Agents SDK's `Session`, in threadd and its peers."""

import asyncio
import multiprocessing
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack
from itertools import cycle
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from agents.memory import Session

from bench import stores
from bench.lab import Lab
from bench.report import Result
from bench.stores import WRITERS, Connect, Store
from bench.timing import Times, awaited, interleaved, ms, timed

# A sustained round is this many times as long as a plain one.
_SUSTAINED = 5


class _Rate(NamedTuple):
    """A side's appends a second in its median round, and the times of all its calls."""

    per_second: float
    times: Times

    def __str__(self) -> str:
        return f"{self.per_second:,.0f}/s (p99 {ms(self.times.percentile(99))})"


def async_writers(lab: Lab) -> Iterator[Result]:
    async def measure() -> tuple[dict[str, _Rate], dict[str, _Rate]]:
        async with stores.all_stores(lab) as sides:
            burst = await _in_tasks(lab, sides, lab.sizes.rounds, lab.sizes.seconds)
            pair = {name: sides[name] for name in ("threadd", "SQLite")}
            seconds = _SUSTAINED * lab.sizes.seconds
            return burst, await _in_tasks(lab, pair, 3, seconds, until_searchable=True)

    burst, sustained = lab.run(measure())
    yield _result(f"{WRITERS} async writers, one turn a call", burst, "SQLite", 5)
    yield _result("The same, sustained until searchable", sustained, "SQLite", 3)


def postgres_store(lab: Lab) -> Iterator[Result]:
    async def measure() -> dict[str, _Rate]:
        ours = stores.in_threadd(lab, "--store", lab.postgres.fresh_database())
        async with ours as threadd, stores.in_postgres(lab) as peer:
            sides = {"threadd": threadd, "SQLAlchemySession": peer}
            return await _in_tasks(lab, sides, lab.sizes.rounds, lab.sizes.seconds)

    yield _result(
        f"PostgreSQL store, {WRITERS} writers", lab.run(measure()), "SQLAlchemySession", 2
    )


def processes(lab: Lab) -> Iterator[Result]:
    async def measure() -> dict[str, _Rate]:
        async with stores.all_stores(lab) as sides:
            return _in_processes(lab, sides)

    work = f"{lab.sizes.processes} processes, one turn a call"
    yield _result(work, lab.run(measure()), "SQLite", None)


async def _write(session: Session, items: Iterator[Any], seconds: float) -> Times:
    until, times = time.monotonic() + seconds, Times()
    while time.monotonic() < until:
        times.append(await awaited(session.add_items([next(items)])))
    return times


async def _in_tasks(
    lab: Lab, sides: dict[str, Store], rounds: int, seconds: float, until_searchable: bool = False
) -> dict[str, _Rate]:
    pool = lab.corpus.items(lab.sizes.turns // 20)
    items = {name: cycle(pool) for name in sides}
    sessions = {name: [sides[name].session(f"w{n}") for n in range(WRITERS)] for name in sides}
    measured = defaultdict[str, list[_Rate]](list)

    async def one_round(name: str, seconds: float) -> _Rate:
        began = time.perf_counter()
        each = await asyncio.gather(*(_write(s, items[name], seconds) for s in sessions[name]))
        writing, indexing = time.perf_counter() - began, timed(sides[name].settle)
        return _rate(each, writing + indexing * until_searchable)

    for name in sides:
        await one_round(name, lab.sizes.seconds)  # This opens the connections and the sessions.
    for name, _ in interleaved(sides, rounds):
        measured[name].append(await one_round(name, seconds))
    return {name: _median(measured[name]) for name in sides}


def _in_processes(lab: Lab, sides: dict[str, Store]) -> dict[str, _Rate]:
    context, connects = multiprocessing.get_context("spawn"), {n: sides[n].connect for n in sides}
    measured = defaultdict[str, list[_Rate]](list)
    with ExitStack() as stack:
        pipes = []
        for number in range(lab.sizes.processes):
            ours, theirs = context.Pipe()
            arguments = (theirs, connects, f"p{number}", lab.corpus.items(1000))
            process = context.Process(target=_writer_process, args=arguments)
            with theirs:
                process.start()
            stack.callback(process.join)
            pipes.append(stack.enter_context(ours))
            ours.recv()  # They open their sessions in turn, or SQLite's set-up would race.
        for name, _ in interleaved(sides, lab.sizes.rounds):
            began = time.perf_counter()
            for pipe in pipes:
                pipe.send((name, lab.sizes.seconds))
            each = [pipe.recv() for pipe in pipes]
            measured[name].append(_rate(each, time.perf_counter() - began))
            sides[name].settle()
        for pipe in pipes:
            pipe.send(None)
    return {name: _median(measured[name]) for name in sides}


def _writer_process(
    pipe: Connection, connects: dict[str, Connect], id: str, pool: list[Any]
) -> None:
    """Write to the store that each message names, for as long as it says."""

    async def serve() -> None:
        async with AsyncExitStack() as stack:
            sessions = {n: (await stack.enter_async_context(connects[n]()))(id) for n in connects}
            for session in sessions.values():
                await session.add_items(pool[:1])
            pipe.send(None)
            while order := pipe.recv():
                pipe.send(await _write(sessions[order[0]], items, order[1]))

    items = cycle(pool)
    asyncio.run(serve())


def _rate(each_writer: list[Times], seconds: float) -> _Rate:
    times = Times(time for times in each_writer for time in times)
    return _Rate(len(times) / seconds, times)


def _median(rounds: list[_Rate]) -> _Rate:
    times = Times(time for one in rounds for time in one.times)
    return _Rate(statistics.median(one.per_second for one in rounds), times)


def _result(work: str, rates: dict[str, _Rate], rival: str, target: int | None) -> Result:
    ours = rates.pop("threadd")
    ratio = ours.per_second / rates[rival].per_second
    return Result(
        work,
        str(ours),
        "; ".join(f"{name} {rate}" for name, rate in rates.items()),
        f"{ratio:.1f}× {rival}'s rate",
        "" if target is None else f"at least {target}×",
        None if target is None else ratio >= target,
    )
