"""Calls whose time must not depend on how much is stored."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from bench.lab import LONG_THREAD, Lab, settle
from bench.report import Result
from bench.timing import Times, interleaved, timed
from threadd import Client, Thread, v1
from threadd.testing import Daemon

_FEW_TURNS = 100
_FEW_THREADS = 1000
_USERS = 10
_PAGE = 50

# Makes the call that is timed, given a client and the size of its store.
Prepare = Callable[[Client, int], Callable[[], object]]


def long_thread(lab: Lab) -> Iterator[Result]:
    sides = {_FEW_TURNS: lab.with_long_thread(_FEW_TURNS), lab.sizes.turns: lab.long}
    messages = lab.corpus.messages()
    # Both threads end in the same messages, so that only their length differs for a read.
    ending = list(islice(messages, 30))
    for length, daemon in sides.items():
        with daemon.connect() as db:
            _thread(db).append(*ending, keep=length - len(ending))

    def append(db: Client, length: int) -> Callable[[], object]:
        thread = _thread(db)
        thread.truncate(keep=length)  # the short one has to stay short
        return lambda: thread.append(next(messages))

    calls: dict[str, Prepare] = {
        "Last 20 turns": lambda db, _: lambda: _thread(db).turns(last=20).all(),
        "Context of 20 turns": lambda db, _: partial(_thread(db).context, max_turns=20),
        "Append": append,
        "Fork": lambda db, _: _thread(db).fork,
    }
    for work, prepare in calls.items():
        yield _compare(lab, work, "turns in the thread", sides, prepare, target=1.5)


def many_threads(lab: Lab) -> Iterator[Result]:
    chance = random.Random(0)

    def get_by(db: Client, count: int) -> Callable[[], object]:
        return lambda: db.get_by("ticket", str(chance.randrange(count)))

    calls: dict[str, Prepare] = {
        "GetBy": get_by,
        f"List, first {_PAGE}": lambda db, _: lambda: db.list(limit=_PAGE).all(),
        f"List, a user's first {_PAGE}": lambda db, _: lambda: db.list(limit=_PAGE, user="0").all(),
    }
    with Daemon(lab.folder()) as few, Daemon(lab.folder()) as many:
        sides = {_FEW_THREADS: few, lab.sizes.threads: many}
        for count, daemon in sides.items():
            _create_threads(daemon, count)
        for work, prepare in calls.items():
            yield _compare(lab, work, "threads", sides, prepare, target=2)


def _thread(db: Client) -> Thread:
    return db.thread(LONG_THREAD, check=False)


def _create_threads(daemon: Daemon, count: int) -> None:
    requests = (
        v1.CreateRequest(fields=v1.ThreadFields(user=str(n % _USERS), metadata={"ticket": str(n)}))
        for n in range(count)
    )
    with daemon.connect() as db:
        while some := list(islice(requests, 500)):
            db.batch(some, atomic=True)


def _compare(
    lab: Lab, work: str, unit: str, sides: dict[int, Daemon], prepare: Prepare, target: float
) -> Result:
    times = defaultdict[int, Times](Times)
    for daemon in sides.values():
        settle(daemon)
    for size, daemon in interleaved(sides, 2 * lab.sizes.rounds):
        with daemon.connect() as db:
            call = prepare(db, size)
            times[size] += [timed(call) for _ in range(int(30 * lab.sizes.seconds))]
    small, large = sides
    ratio = times[large].median / times[small].median
    return Result(
        f"{work}, at {large:,} {unit}",
        str(times[large]),
        f"at {small:,}: {times[small]}",
        f"{ratio:.2f}× the time",
        f"at most {target}×",
        ratio <= target,
    )
