"""Loads from the store what the index has ranked, a page at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from threadd import v1
from threadd.daemon.core import integrity, paging
from threadd.daemon.storage.engine import Reader
from threadd.daemon.storage.rows_pb2 import TurnRow

T = TypeVar("T")

_MOST_AT_ONCE = 64


@dataclass
class Source(Generic[T]):
    """What a hit or a passage is made from."""

    ranked: T
    thread: v1.Thread
    turns: list[tuple[int, TurnRow]]


def first_page(
    txn: Reader, load: Callable[[Reader, T], Source[T] | None], ranked: Sequence[T]
) -> tuple[list[Source[T]], int]:
    """The first items' sources, and how many were used. One that is gone or damaged has none."""
    sources: list[Source[T]] = []
    budget, ranked = paging.Budget(), ranked[:_MOST_AT_ONCE]
    loaded = paging.load_each(
        txn, lambda txn, one: integrity.unless_damaged(load, txn, one), ranked
    )
    for taken, source in enumerate(loaded, 1):
        if source:
            sources.append(source)
            budget.spend(source.thread.ByteSize() + sum(len(row.frame) for _, row in source.turns))
        if budget.is_spent:
            return sources, taken
    return sources, len(ranked)
