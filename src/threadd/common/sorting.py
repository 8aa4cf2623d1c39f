"""Sorts many texts without one long call, which would hold an event loop or the GIL."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

_RUN = 8192


def in_order(texts: Iterable[str], pace: Callable[[], None] = lambda: None) -> Iterator[str]:
    """`pace` is called after each few milliseconds of work."""
    rest, runs = iter(texts), []
    while run := sorted(islice(rest, _RUN)):
        runs.append(run)
        pace()
    merged = heapq.merge(*runs)
    while some := list(islice(merged, _RUN)):
        yield from some
        pace()
