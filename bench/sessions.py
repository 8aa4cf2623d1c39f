"""One agent's appends and reads, through the OpenAI Agents SDK's `Session`, beside the peers."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack
from typing import Any

from bench import stores
from bench.lab import Lab
from bench.report import Result
from bench.stores import PEERS, Store
from bench.timing import Times, awaited, interleaved, ms

_FLOOR = {"empty gRPC call": stores.empty_call, "LMDB commit": stores.lmdb_commit}
_READ_TURNS = 1000


def one_writer(lab: Lab) -> Iterator[Result]:
    times = lab.run(_appends(lab))
    yield _beside("One append", times, _fastest(times, "Redis", "PostgreSQL"), 1)
    ours, floor = times["threadd"].median, sum(times[part].median for part in _FLOOR)
    yield Result(
        "One append, against the floor",
        ms(ours),
        " + ".join(f"{name} {ms(times[name].median)}" for name in _FLOOR),
        f"{ours / floor:.2f}× the time",
        "under 1.5×",
        ours < 1.5 * floor,
    )


def read(lab: Lab) -> Iterator[Result]:
    again, first = lab.run(_reads(lab))
    yield _beside(
        f"Read {_READ_TURNS:,} turns that this client has read before", again, "SQLite", 0.8
    )
    yield _beside(f"Read {_READ_TURNS:,} turns, first time", first, "SQLite", 1.25)


def agent_loop(lab: Lab) -> Iterator[Result]:
    turns = 2 * int(250 * lab.sizes.seconds)
    for work, renew in (
        (f"An agent's loop to {turns} turns: read all, append two", False),
        ("The same, with a new session object each time", True),
    ):
        times = lab.run(_loops(lab, turns, renew))
        yield _beside(work, times, _fastest(times, *PEERS), 1, show=lambda t: ms(t.median))


def _fastest(times: dict[str, Times], *names: str) -> str:
    return min(names, key=lambda name: times[name].median)


def _beside(
    work: str, times: dict[str, Times], rival: str, target: float, show: Any = str
) -> Result:
    ratio = times["threadd"].median / times[rival].median
    return Result(
        work,
        show(times["threadd"]),
        "; ".join(f"{name} {show(times[name])}" for name in PEERS),
        f"{ratio:.2f}× {rival}'s time",
        f"under {target}×",
        ratio < target,
    )


async def _appends(lab: Lab) -> dict[str, Times]:
    each_round = int(300 * lab.sizes.seconds)
    pool = lab.corpus.items(each_round * lab.sizes.rounds + 1)
    times = defaultdict[str, Times](Times)
    async with stores.all_stores(lab) as sides, AsyncExitStack() as stack:
        appends: dict[str, stores.Append] = {n: sides[n].session("one").add_items for n in sides}
        appends |= {name: await stack.enter_async_context(_FLOOR[name](lab)) for name in _FLOOR}
        for append in appends.values():
            await append([pool[-1]])
        for name, append in interleaved(appends, lab.sizes.rounds):
            sides["threadd"].settle()
            for item in pool[len(times[name]) :][:each_round]:
                times[name].append(await awaited(append([item])))
    return times


async def _reads(lab: Lab) -> tuple[dict[str, Times], dict[str, Times]]:
    """The peers keep no cache, so the same times of theirs stand beside both of threadd's."""
    items: list[Any] = lab.corpus.items(_READ_TURNS)
    times, first = defaultdict[str, Times](Times), Times()
    async with stores.all_stores(lab) as sides:
        sessions = {name: store.session("read") for name, store in sides.items()}
        for name, session in sessions.items():
            await session.add_items(items)
            sides[name].settle()
            if [await session.get_items() for _ in range(2)] != [items, items]:
                raise RuntimeError(f"{name} gave back other items than it was given")
        for name, session in interleaved(sessions, lab.sizes.rounds):
            for _ in range(int(40 * lab.sizes.seconds)):
                times[name].append(await awaited(session.get_items()))
                if name == "threadd":
                    async with sides[name].connect() as new_client:
                        first.append(await awaited(new_client("read").get_items()))
    return times, times | {"threadd": first}


async def _loops(lab: Lab, turns: int, renew: bool) -> dict[str, Times]:
    items: list[Any] = lab.corpus.items(turns)
    times = defaultdict[str, Times](Times)

    async def loop(store: Store, id: str) -> None:
        session = store.session(id)
        for length in range(0, turns, 2):
            session = store.session(id) if renew else session
            if len(await session.get_items()) != length:
                raise RuntimeError("a read missed some items")
            await session.add_items(items[length : length + 2])

    async with stores.all_stores(lab) as sides:
        for name, store in interleaved(sides, lab.sizes.rounds):
            sides["threadd"].settle()
            times[name].append(await awaited(loop(store, f"loop{len(times[name])}")))
    return times
