"""Appending and reading through the OpenAI Agents SDK's `Session`, in threadd and its peers."""

import asyncio
import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import cycle
from typing import Any

from agents.memory import Session

from bench import stores
from bench.lab import Lab
from bench.report import Result
from bench.stores import WRITERS, Store
from bench.timing import Times, awaited, interleaved, ms

_PEERS = {"SQLite": stores.in_sqlite, "PostgreSQL": stores.in_postgres, "Redis": stores.in_redis}
_FLOOR = {"empty gRPC call": stores.empty_call, "LMDB commit": stores.lmdb_commit}
_READ_TURNS = 1000


def many_writers(lab: Lab) -> Iterator[Result]:
    async def measure() -> tuple[dict[str, float], dict[str, Times]]:
        async with _all_stores(lab) as sides:
            return await _throughput(lab, sides)

    yield _rates(f"{WRITERS} async writers, one turn a call", *lab.run(measure()), target=3)


def postgres_store(lab: Lab) -> Iterator[Result]:
    async def measure() -> tuple[dict[str, float], dict[str, Times]]:
        ours = stores.in_threadd(lab, "--store", lab.postgres.fresh_database())
        async with ours as threadd, stores.in_postgres(lab) as peer:
            return await _throughput(lab, {"threadd": threadd, "SQLAlchemySession": peer})

    yield _rates(f"PostgreSQL store, {WRITERS} writers", *lab.run(measure()), target=2)


def one_writer(lab: Lab) -> Iterator[Result]:
    times = lab.run(_appends(lab))
    ours, floor = times["threadd"], sum(times[part].median for part in _FLOOR)
    yield Result(
        "One writer, append",
        str(ours),
        "; ".join(f"{name} {times[name]}" for name in _PEERS),
        f"{ours.median / times['PostgreSQL'].median:.2f}× PostgreSQL's time",
        "under 1×",
        ours.median < times["PostgreSQL"].median,
    )
    yield Result(
        "One writer, against the floor",
        ms(ours.median),
        " + ".join(f"{name} {ms(times[name].median)}" for name in _FLOOR),
        f"{ours.median / floor:.2f}× the time",
        "at most 1.5×",
        ours.median <= 1.5 * floor,
    )


def read(lab: Lab) -> Iterator[Result]:
    times = lab.run(_reads(lab))
    rival = min(("PostgreSQL", "Redis"), key=lambda name: times[name].median)
    ratio = times["threadd"].median / times[rival].median
    yield Result(
        f"Read {_READ_TURNS:,} turns as dicts",
        str(times["threadd"]),
        "; ".join(f"{name} {times[name]}" for name in _PEERS),
        f"{ratio:.2f}× {rival}'s time",
        "at most 1.25× the faster of PostgreSQL and Redis",
        ratio <= 1.25,
    )


@asynccontextmanager
async def _all_stores(lab: Lab) -> AsyncIterator[dict[str, Store]]:
    async with AsyncExitStack() as stack:
        sides = {"threadd": await stack.enter_async_context(stores.in_threadd(lab))}
        yield sides | {name: await stack.enter_async_context(_PEERS[name](lab)) for name in _PEERS}


async def _throughput(
    lab: Lab, sides: dict[str, Store]
) -> tuple[dict[str, float], dict[str, Times]]:
    """Each side's appends a second in its median round, and the times of its calls."""
    pool = lab.corpus.items(lab.sizes.turns // 20)
    items = {name: cycle(pool) for name in sides}
    sessions = {name: [sides[name].session(f"w{n}") for n in range(WRITERS)] for name in sides}
    rates, times = defaultdict[str, list[float]](list), defaultdict[str, Times](Times)

    async def write(session: Session, items: Iterator[Any], until: float, times: Times) -> None:
        while time.monotonic() < until:
            times.append(await awaited(session.add_items([next(items)])))

    async def work(name: str) -> tuple[float, Times]:
        until, taken = time.monotonic() + lab.sizes.seconds, Times()
        writers = (write(session, items[name], until, taken) for session in sessions[name])
        seconds = await awaited(asyncio.gather(*writers))
        sides[name].settle()
        return len(taken) / seconds, taken

    for name in sides:
        await work(name)  # opens the connections and makes the sessions
    for name, _ in interleaved(sides, lab.sizes.rounds):
        rate, taken = await work(name)
        rates[name].append(rate)
        times[name] += taken
    return {name: statistics.median(rates[name]) for name in sides}, times


def _rates(work: str, rates: dict[str, float], times: dict[str, Times], target: int) -> Result:
    shown = {n: f"{rates[n]:,.0f}/s (p99 {ms(times[n].percentile(99))})" for n in rates}
    peers = [name for name in rates if name != "threadd"]
    best = max(peers, key=rates.__getitem__)
    ratio = rates["threadd"] / rates[best]
    return Result(
        work,
        shown["threadd"],
        "; ".join(f"{name} {shown[name]}" for name in peers),
        f"{ratio:.1f}× {best}'s rate",
        f"at least {target}×",
        ratio >= target,
    )


async def _appends(lab: Lab) -> dict[str, Times]:
    each_round = int(300 * lab.sizes.seconds)
    pool = lab.corpus.items(each_round * lab.sizes.rounds + 1)
    times = defaultdict[str, Times](Times)
    async with _all_stores(lab) as sides, AsyncExitStack() as stack:
        appends: dict[str, stores.Append] = {n: sides[n].session("one").add_items for n in sides}
        appends |= {name: await stack.enter_async_context(_FLOOR[name](lab)) for name in _FLOOR}
        for append in appends.values():
            await append([pool[-1]])
        for name, append in interleaved(appends, lab.sizes.rounds):
            sides["threadd"].settle()
            for item in pool[len(times[name]) :][:each_round]:
                times[name].append(await awaited(append([item])))
    return times


async def _reads(lab: Lab) -> dict[str, Times]:
    items: list[Any] = lab.corpus.items(_READ_TURNS)
    times = defaultdict[str, Times](Times)
    async with _all_stores(lab) as sides:
        sessions = {name: store.session("read") for name, store in sides.items()}
        for name, session in sessions.items():
            await session.add_items(items)
            sides[name].settle()
            if await session.get_items() != items:
                raise RuntimeError(f"{name} gave back other items than it was given")
        for name, session in interleaved(sessions, lab.sizes.rounds):
            for _ in range(int(40 * lab.sizes.seconds)):
                times[name].append(await awaited(session.get_items()))
    return times
