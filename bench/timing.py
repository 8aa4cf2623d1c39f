"""Timing the compared sides in turns, so that changes in the machine's speed affect all alike."""

import math
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import TypeVar

Name = TypeVar("Name")
Side = TypeVar("Side")


class Times(list[float]):
    """The durations of calls, in seconds."""

    @property
    def median(self) -> float:
        return statistics.median(self)

    def percentile(self, percent: int) -> float:
        return sorted(self)[math.ceil(len(self) * percent / 100) - 1]

    def __str__(self) -> str:
        return f"{ms(self.median)} (p99 {ms(self.percentile(99))})"


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms"


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


async def awaited(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


def interleaved(sides: Mapping[Name, Side], rounds: int) -> Iterator[tuple[Name, Side]]:
    """Yield each side once a round, starting each round with a different one."""
    order = list(sides.items())
    for number in range(rounds):
        first = number % len(order)
        yield from order[first:] + order[:first]
