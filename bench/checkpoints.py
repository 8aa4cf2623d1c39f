"""LangGraph's checkpoints, in threadd and in its own savers."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator

from bench.lab import Lab
from bench.langgraph_growth import Cost, exchanges_in, in_postgres, in_sqlite, in_threadd
from bench.report import Result
from bench.timing import interleaved


def compare(lab: Lab) -> Iterator[Result]:
    count = lab.sizes.exchanges
    exchanges = exchanges_in(lab.corpus.originals, 4 * count)
    savers: dict[str, Callable[[], Cost]] = {
        "threadd": lambda: in_threadd(lab.folder(), exchanges[:count]),
        "SqliteSaver": lambda: in_sqlite(lab.folder(), exchanges[:count]),
        "PostgresSaver": lambda: in_postgres(lab.postgres.fresh_database(), exchanges[:count]),
    }
    runs = defaultdict[str, list[Cost]](list)
    for name, measure in interleaved(savers, min(lab.sizes.rounds, len(savers))):
        runs[name].append(measure())
    costs = {name: Cost(*map(statistics.median, zip(*runs[name], strict=True))) for name in savers}
    ours, longer = costs.pop("threadd"), in_threadd(lab.folder(), exchanges)
    sqlite = costs["SqliteSaver"]
    yield Result(
        f"LangGraph, {count} exchanges, space",
        _megabytes(ours),
        "; ".join(f"{name} {_megabytes(cost)}" for name, cost in costs.items()),
        f"1/{sqlite.bytes / ours.bytes:.0f} of SqliteSaver's",
        "at most 1/25",
        ours.bytes * 25 <= sqlite.bytes,
    )
    yield Result(
        f"LangGraph, {len(exchanges)} exchanges, space",
        _megabytes(longer),
        f"{count} exchanges: {_megabytes(ours)}",
        f"{longer.bytes / ours.bytes:.1f}× the size",
        "at most 5×",
        longer.bytes <= 5 * ours.bytes,
    )
    yield Result(
        f"LangGraph, {count} exchanges, time",
        f"{ours.seconds:.1f} s",
        "; ".join(f"{name} {cost.seconds:.1f} s" for name, cost in costs.items()),
        f"{ours.seconds / sqlite.seconds:.2f}× SqliteSaver's time",
        "at most 1×",
        ours.seconds <= sqlite.seconds,
    )


def _megabytes(cost: Cost) -> str:
    return f"{cost.bytes / 1e6:.1f} MB"
