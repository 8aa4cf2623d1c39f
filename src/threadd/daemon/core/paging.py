"""Reading much of the store in pages, so that no reply is large and no read holds up other calls.

A page is one short transaction. A resume token says where the next one starts.
"""

import asyncio
import time
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from typing import Concatenate, TypeVar

from threadd.common.errors import InvalidInput
from threadd.common.limits import PAGE_BYTES
from threadd.daemon import tasks
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Engine, P, Pair, Reader, first

T = TypeVar("T")
R = TypeVar("R")
Txn = TypeVar("Txn", bound=Reader)

PAGE_ITEMS = 1024
# How long one page of `read_each` may hold the event loop.
_PAGE_SECONDS = 0.002


class Budget:
    """The room that is left in one page."""

    def __init__(self, items: int = PAGE_ITEMS) -> None:
        self._items, self._bytes, self._is_empty = items, PAGE_BYTES, True

    @property
    def is_spent(self) -> bool:
        return self._items <= 0 or self._bytes <= 0

    def spend(self, size: int) -> None:
        self._items, self._bytes, self._is_empty = self._items - 1, self._bytes - size, False

    def admit(self, size: int) -> bool:
        """Spend room on an item if it fits. The first always does, so that paging moves on."""
        if fits := self._is_empty or (self._items > 0 and size <= self._bytes):
            self.spend(size)
        return fits


def first_page(
    items: Iterable[T], size_of: Callable[[T], int], most: int = PAGE_ITEMS
) -> tuple[list[T], T | None]:
    """The items that fit in one page, and the first that does not, if there is one."""
    page: list[T] = []
    room = PAGE_BYTES
    for item in items:
        room -= size_of(item)
        if page and (room < 0 or len(page) >= most):
            return page, item
        page.append(item)
    return page, None


def split(items: Sequence[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """The items in pages. No items give no page."""
    start = 0
    while start < len(items):
        page, _ = first_page(items[start : start + PAGE_ITEMS], size_of)
        start += len(page)
        yield page


def load_each(txn: Txn, work: Callable[[Txn, T], R], items: Iterable[T]) -> Iterator[R]:
    """What `work` returns for each item. PostgreSQL fetches the rows of many in one round trip."""
    return (work(txn, item) for item in txn.prefetch(items, work))


async def read(
    engine: Engine, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Read one page of many. Other calls run first, since an engine's `read` may never yield."""
    await asyncio.sleep(0)
    return await engine.read(work, *args, **kwargs)


async def read_each(engine: Engine, work: Callable[[Reader, T], R], items: Sequence[T]) -> list[R]:
    """What `work` returns for each item. The store may change between one item and the next."""

    def next_page(txn: Reader, start: int) -> list[R]:
        answers: list[R] = []
        spent = 0.0
        for at in txn.prefetch(range(start, len(items)), lambda txn, at: work(txn, items[at])):
            began = time.monotonic()
            answers.append(work(txn, items[at]))
            # The first item is not timed: it may wait for a database, which holds up no one.
            if at > start and (spent := spent + time.monotonic() - began) > _PAGE_SECONDS:
                break
        return answers

    results: list[R] = []
    while len(results) < len(items):
        if results:
            await tasks.pause()
        results += await read(engine, next_page, len(results))
    return results


async def scan(
    engine: Engine,
    prefix: bytes,
    low: bytes = b"",
    high: bytes | None = None,
    most: int = PAGE_ITEMS,
) -> AsyncIterator[list[Pair]]:
    """What `Reader.scan` gives, in pages. The store may change between one pair and the next."""

    def next_page(txn: Reader, low: bytes) -> tuple[list[Pair], Pair | None]:
        txn.lock_only_keys()
        return first_page(txn.scan(prefix, low, high), lambda pair: len(pair[1]), most)

    following: Pair | None = (low, b"")
    while following:
        page, following = await read(engine, next_page, following[0])
        if page:
            yield page


async def scan_groups(
    engine: Engine, prefix: bytes, describe: Callable[[Reader, bytes, bytes], tuple[bytes, R]]
) -> AsyncIterator[R]:
    """One result for each group of keys under the prefix, at the cost of one seek for each.

    `describe` gets a group's first pair, and returns the start that its keys share and the result.
    """

    def next_group(txn: Reader, low: bytes) -> tuple[bytes, R] | None:
        pair = first(txn.scan(prefix, low))
        return pair and describe(txn, *pair)

    low: bytes | None = b""
    while low is not None and (group := await read(engine, next_group, low)):
        low = keys.past(group[0])
        yield group[1]


def make_token(kind: str, *fields: bytes) -> str:
    """A resume token or cursor. It is opaque to callers, and checked when it comes back."""
    body = ".".join([kind, *(field.hex() for field in fields)])
    return f"{body}.{zlib.crc32(body.encode()):x}"


def parse_token(token: str, kind: str, count: int, subject: str = "resume_token") -> list[bytes]:
    try:
        fields = [bytes.fromhex(field) for field in token[:2048].split(".")[1:-1]]
    except ValueError:
        fields = []
    if len(fields) != count or make_token(kind, *fields) != token:
        raise foreign_token(subject)
    return fields


def foreign_token(subject: str = "resume_token") -> InvalidInput:
    return InvalidInput(f"{subject} was not given out for this request; start again without it")
