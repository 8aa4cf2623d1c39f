"""What a write costs a fleet on PostgreSQL, in CPU time, as daemons are added.

Each daemon has the same number of busy clients, in a process of their own, and one daemon is the
searcher. The time is that of every daemon with its children, and of the database.
The clients' is left out.

Processes that compete for a core all get dearer. So the same number of daemons is busy at each
size of fleet, and only their grouping differs: six fleets of one, two of three, or one of six.
"""

import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import islice, repeat
from typing import NamedTuple

import psutil

from bench import fleet_clients
from bench.lab import Lab, settle
from bench.report import Result
from bench.timing import interleaved
from tests.support import network, postgres, releases
from threadd.testing import Daemon

_SIZES = (1, 3, 6)
_CLIENTS_OF_EACH = 32
_DELTAS_OF_A_REPLY = 30
_SEARCHER, _NO_INDEX = ["--search-listen", "127.0.0.1:0"], ["--no-index"]
# The last commit in which every daemon worked for all the others' writes.
_BEFORE_ROLES = "0c3c8d1a59dd54f66aa8acfdf4e31e56006d7b61"
# The deployment guide's example: a database with so many cores, kept this busy.
_CORES, _BUSY = 16, 0.6

_APPEND, _PUBLISH = "an append", "a Publish"
_WATCHED = "a Publish that is watched on the next daemon"
_WORKS = (_APPEND, _PUBLISH, _WATCHED)
_ONLY_ONE = "one daemon, with the machine to itself"


class _Cost(NamedTuple):
    """Seconds of CPU time for one call."""

    daemons: Sequence[float]
    database: float
    # The time on the clock, divided by the number of calls.
    elapsed: float

    @property
    def total(self) -> float:
        return sum(self.daemons) + self.database

    def __str__(self) -> str:
        return f"{_us(self.total)} (database {_us(self.database)})"


class _Fleet(NamedTuple):
    server: postgres.Server
    url: str
    daemons: list[Daemon]
    # The daemons that have clients, and those that keep an index.
    busy: list[Daemon]
    indexing: list[Daemon]


def costs(lab: Lab) -> Iterator[Result]:
    with ExitStack() as stack:
        groups = {
            str(size): [_start(stack, _roles(size)) for _ in range(_SIZES[-1] // size)]
            for size in _SIZES
        }
        found = _measure(lab, groups | {_ONLY_ONE: groups["1"][:1]}, _WORKS)
        alone = _measure(lab, {"": groups[str(_SIZES[-1])]}, [_APPEND, _WATCHED], clients=1)
    for work in _WORKS:
        yield _growth(work, {size: found[str(size), work] for size in _SIZES})
    yield _competition([(found[_ONLY_ONE, work], found["1", work]) for work in _WORKS])
    for work in (_APPEND, _WATCHED):
        name = f"Fleet: CPU for {work}, with one client on each of {_SIZES[-1]} daemons"
        yield Result(name, str(alone["", work]), "", "", "", None)

    with ExitStack() as stack:
        flags = [[*role, "--redis", f"unix://{lab.redis_socket}"] for role in _roles(_SIZES[-1])]
        fleet = _start(stack, flags)
        [carried] = _measure(lab, {"": [fleet]}, [_WATCHED]).values()
    beside = f"by NOTIFY: {found[str(_SIZES[-1]), _WATCHED]}"
    name = f"Fleet: CPU for a watched Publish with --redis, less Redis's own, {_SIZES[-1]} daemons"
    yield Result(name, str(carried), beside, "", "", None)

    yield from _bystanders(lab)
    busy = (found[str(_SIZES[-1]), work] for work in (_APPEND, _WATCHED))
    yield _capacity(f"{_CLIENTS_OF_EACH} busy clients", *busy)
    yield _capacity("one client", alone["", _APPEND], alone["", _WATCHED])


def _roles(size: int) -> list[list[str]]:
    return [_SEARCHER, *[_NO_INDEX] * (size - 1)]


def _growth(work: str, by_size: dict[int, _Cost]) -> Result:
    one, *more = by_size.values()
    ratio = max(cost.total for cost in more) / one.total
    return Result(
        f"Fleet: total CPU for {work}",
        "; ".join(f"{size} daemons: {cost}" for size, cost in by_size.items() if size > 1),
        f"1 daemon: {one}",
        f"at most {ratio:.2f}×",
        "under 1.25×",
        ratio < 1.25,
    )


def _competition(pairs: list[tuple[_Cost, _Cost]]) -> Result:
    return Result(
        f"Fleet: the same three on {_ONLY_ONE}",
        "; ".join(_us(alone.total) for alone, _ in pairs),
        "on six that share only the cores: " + "; ".join(_us(six.total) for _, six in pairs),
        "; ".join(f"{six.total / alone.total:.2f}×" for alone, six in pairs),
        "",
        None,
    )


def _bystanders(lab: Lab) -> Iterator[Result]:
    """Daemons without clients. The first to start also runs the background jobs."""
    old = releases.check_out(_BEFORE_ROLES, lab.folder())
    with ExitStack() as stack:
        now = _start(stack, [_NO_INDEX, _SEARCHER, _NO_INDEX], track_functions="pl")
        before = _start(stack, [[], []], old.env)
        fleets = {"now": now, "before": before}
        groups = {name: [fleet._replace(busy=fleet.daemons[-1:])] for name, fleet in fleets.items()}
        found = _measure(lab, groups, [_APPEND, _PUBLISH])
        at_rest = {
            name: _at_rest(fleet.daemons[0], 4 * lab.sizes.seconds)
            for name, fleet in fleets.items()
        }
        for daemon in now.daemons:
            daemon.stop()  # A connection reports its statistics at the latest when it ends.
        [(placing,)] = postgres.sql(
            now.url,
            "select total_time / 1000 / (select count(*) from threadd.log)"
            " from pg_stat_user_functions where funcname = 'place'",
        )
    for work in (_APPEND, _PUBLISH):
        whole = {name: found[name, work].daemons[0] for name in fleets}
        ours, theirs = (
            max(whole[name] - at_rest[name] * found[name, work].elapsed, 1e-9) for name in fleets
        )
        yield Result(
            f"Fleet: CPU of a daemon without clients, for {work} elsewhere",
            f"{_us(ours)} ({_us(whole['now'])} with its {at_rest['now']:.2%} of a core at rest)",
            f"before roles: {_us(theirs)} ({_us(whole['before'])} with {at_rest['before']:.2%})",
            f"{ours / theirs:.3f}×",
            "under 0.1×",
            ours < theirs / 10,
        )
    for work, seconds in [
        ("a searcher's CPU for an append", found["now", _APPEND].daemons[1]),
        ("the time for which a change holds the log's lock, less the commit", placing),
    ]:
        yield Result(f"Fleet: {work}", f"{_us(seconds)}: {1 / seconds:,.0f}/s", "", "", "", None)


def _at_rest(daemon: Daemon, seconds: float) -> float:
    """The share of a core that the daemon uses while no one writes."""
    began, used = time.monotonic(), _cpu_seconds(daemon.pid)
    time.sleep(seconds)
    return (_cpu_seconds(daemon.pid) - used) / (time.monotonic() - began)


def _capacity(clients: str, append: _Cost, publish: _Cost) -> Result:
    def of_reply(part: Callable[[_Cost], float]) -> float:
        return 2 * part(append) + _DELTAS_OF_A_REPLY * part(publish)

    def rate(seconds: float) -> float:
        return _CORES * _BUSY / seconds

    replies = rate(of_reply(lambda cost: cost.database))
    daemons = replies * of_reply(lambda cost: sum(cost.daemons)) / _BUSY
    return Result(
        f"Fleet, by calculation: a primary with {_CORES} cores, {_BUSY:.0%} busy, at the costs"
        f" of {clients} on each daemon",
        f"{replies:,.0f} replies/s of 2 appends and"
        f" {_DELTAS_OF_A_REPLY} watched Publishes, which need {daemons:,.0f} daemons",
        *("", "", "", None),
    )


def _start(
    stack: ExitStack, roles: list[list[str]], env: dict[str, str] | None = None, **settings: str
) -> _Fleet:
    """Each fleet has a server of its own, so that all of that server's time is the fleet's."""
    server = stack.enter_context(postgres.Server(max_connections=200, **settings))
    flags = ["--store", url := server.fresh_database(), *network.ON_LOOPBACK]
    daemons = [stack.enter_context(closing(Daemon(None, flags + role, env))) for role in roles]
    daemons[0].start()
    with ThreadPoolExecutor() as pool:
        list(pool.map(Daemon.start, daemons[1:]))
    indexing = [daemon for daemon in daemons if _NO_INDEX[0] not in daemon.flags]
    return _Fleet(server, url, daemons, daemons, indexing)


def _measure(
    lab: Lab, groups: dict[str, list[_Fleet]], works: Sequence[str], clients: int = _CLIENTS_OF_EACH
) -> dict[tuple[str, str], _Cost]:
    """The cost of each work on each group of fleets, in its median round."""
    rounds: defaultdict[tuple[str, str], list[_Cost]] = defaultdict(list)
    with ExitStack() as stack:
        loads = {name: _Load(lab, stack, fleets, clients) for name, fleets in groups.items()}
        calls = max(2, round(_DELTAS_OF_A_REPLY * lab.sizes.seconds))
        for load in loads.values():
            load.cost(works[0], 2)  # This opens the connections to the database.
        for work in works:
            for name, load in interleaved(loads, (lab.sizes.rounds + 1) // 2):
                rounds[name, work].append(load.cost(work, calls))
    return {key: _median(found) for key, found in rounds.items()}


def _median(costs: list[_Cost]) -> _Cost:
    daemons = [statistics.median(its) for its in zip(*(c.daemons for c in costs), strict=True)]
    database = statistics.median(cost.database for cost in costs)
    return _Cost(daemons, database, statistics.median(cost.elapsed for cost in costs))


class _Load:
    """The clients of some fleets. Each has its own thread, and makes one call after another."""

    def __init__(self, lab: Lab, stack: ExitStack, fleets: list[_Fleet], each: int) -> None:
        self._fleets, self._each, self._messages = fleets, each, lab.corpus.messages()
        self._processes: list[subprocess.Popen[str]] = []
        for fleet in fleets:
            self._connect(stack, fleet)

    def _connect(self, stack: ExitStack, fleet: _Fleet) -> None:
        token = network.mint(fleet.daemons[0], "write")
        addresses = list(map(network.tcp_address, fleet.busy))
        for address, following in zip(addresses, [*addresses[1:], addresses[0]], strict=True):
            command = [sys.executable, "-P", fleet_clients.__file__, address, following, token]
            pipe = subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            self._processes.append(stack.enter_context(process))
            stack.callback(process.kill)

    def cost(self, work: str, calls: int) -> _Cost:
        """A Publish's cost includes its share of beginning and ending the draft."""
        source = self._messages if work == _APPEND else repeat("a few more words ")
        kind = {"publishes": work != _APPEND, "watched": work == _WATCHED}
        for process in self._processes:
            inputs = [list(islice(source, calls)) for _ in range(self._each)]
            print(json.dumps({"inputs": inputs, **kind}), file=process.stdin, flush=True)
        readings = []
        for _ in ("before", "after"):
            if not all(process.stdout and process.stdout.readline() for process in self._processes):
                raise RuntimeError("a client failed")
            readings.append([*self._settled(), time.monotonic()])
            for process in self._processes:
                print(file=process.stdin, flush=True)
        made = calls * self._each * len(self._processes)
        database, *daemons, elapsed = (
            (end - start) / made for start, end in zip(*readings, strict=True)
        )
        return _Cost(daemons, database, elapsed)

    def _settled(self) -> list[float]:
        """The CPU time of the databases and of each daemon, once the indexes have caught up."""
        for fleet in self._fleets:
            for daemon in fleet.indexing:
                settle(daemon)
        databases = sum(_cpu_seconds(fleet.server.pid) for fleet in self._fleets)
        return [databases, *(_cpu_seconds(d.pid) for fleet in self._fleets for d in fleet.daemons)]


def _cpu_seconds(pid: int) -> float:
    """The time of the process and of all its descendants, living or ended."""
    seconds = 0.0
    for process in (root := psutil.Process(pid), *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess, OSError):
            times = process.cpu_times()
            # This is Linux's clock of a process's CPU time. /proc has it only to 10 ms.
            seconds += time.clock_gettime(~process.pid << 3 | 2)
            seconds += times.children_user + times.children_system
    return seconds


def _us(seconds: float) -> str:
    return f"{seconds * 1e6:,.{1 if seconds < 1e-5 else 0}f} µs"
