"""Readies memory for a huge value, so that copying it does not hold the event loop.

A copy of 64 MiB takes a few milliseconds in memory that the process has used before. In new memory
each page faults, which takes ten times as long, and a hundred times in some virtual machines. No
copy can be paused, but the faults can be taken beforehand, in slices. This needs glibc's allocator.
"""

import asyncio
import ctypes
import mmap
import platform
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain

from threadd.common.errors import Error, Reason, failure
from threadd.common.limits import MIB

# Anything smaller is quick to copy even in new memory.
HUGE_BYTES = 2 * MIB
# Memory is given back once no huge value has come for this long.
KEPT_SECONDS = 5

# About how many copies of a value are alive while protobuf and gRPC handle it.
_COPIES = 5
_SLOW_IN_A_GAP_BYTES = 8 * MIB
_PAGES_AT_ONCE = 64
# The parameters of mallopt(3).
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8
_KEEPING = {_TRIM_THRESHOLD: 2**31 - 1, _MMAP_MAX: 0}
# These are the values at which glibc would arrive by itself, after a huge allocation.
_GIVING_BACK = {_TRIM_THRESHOLD: 64 * MIB, _MMAP_THRESHOLD: 32 * MIB, _MMAP_MAX: 65_536}

# It is None until `enable` has found glibc.
_libc: ctypes.CDLL | None = None
_heap_start = 0
_kept_until = 0.0
# One block at a time, or many huge calls at once would each take one.
_touching = threading.Lock()


def enable() -> None:
    """Call this before any thread starts, so that all of them share the memory that is readied."""
    global _libc, _heap_start
    if platform.libc_ver()[0] == "glibc":
        _libc = ctypes.CDLL(None)
        _libc.malloc.restype = _libc.sbrk.restype = ctypes.c_void_p
        _libc.mallopt(_ARENA_MAX, 1)
        _heap_start = _heap_end(_libc)


async def give_back_unused() -> None:
    global _kept_until
    while libc := _libc:
        await asyncio.sleep(1)
        if 0 < _kept_until < time.monotonic() and not _touching.locked():
            _kept_until = 0
            await asyncio.to_thread(_discard_free_pages, libc)
            if not (is_kept() or _touching.locked()):
                _configure(libc, _GIVING_BACK)
                await asyncio.to_thread(libc.malloc_trim, 0)


def keep(size: int) -> None:
    """Call this when a value of that size is done with, so that its memory is given back later."""
    global _kept_until
    if size > HUGE_BYTES and _libc:
        _kept_until = time.monotonic() + KEPT_SECONDS


def is_kept() -> bool:
    """Whether a huge value came lately."""
    return _kept_until > 0


def exhausted() -> Error:
    """Clients retry it, since other huge calls may be what holds the memory."""
    return failure(Reason.OVERLOADED, "the daemon is out of memory; try again, or send less")


def warm(size: int, pace: Callable[[], None]) -> None:
    """Call this in a transaction, before it copies a value of that size."""
    if size > HUGE_BYTES:
        with closing(_touch(size)) as slices:
            for _ in slices:
                pace()


async def warm_up(size: int) -> None:
    """As `warm`, outside a transaction."""
    if size > HUGE_BYTES:
        with closing(_touch(size)) as slices:
            for _ in slices:
                await asyncio.sleep(0)


def _touch(size: int) -> Generator[None, None, None]:
    """Allocate memory, write to each of its pages, and free it for the next allocations to use."""
    if _libc is None or not _touching.acquire(blocking=False):
        return
    try:
        _configure(_libc, _KEEPING)
        with ExitStack() as held:
            if not (block := _allocate(_libc, size * _COPIES, held)):
                return
            # protobuf calls malloc_trim at any time, which frees huge pages ten times as fast.
            _advise_heap(_libc, mmap.MADV_HUGEPAGE)
            held.callback(_advise_heap, _libc, mmap.MADV_NOHUGEPAGE)
            blocks: Iterable[tuple[int, int]] = [(block, size * _COPIES)]
            # malloc prefers a smaller gap if one fits, and protobuf empties those with malloc_trim.
            if size > _SLOW_IN_A_GAP_BYTES:
                gaps = ((gap, HUGE_BYTES) for gap in _allocate_gaps(_libc, held))
                blocks = chain(blocks, gaps)  # Lazily, since each allocation faults a huge page.
            for address, length in blocks:
                memory = memoryview((ctypes.c_char * length).from_address(address)).cast("B")
                pages = memory[:: mmap.PAGESIZE]
                for start in range(0, len(pages), _PAGES_AT_ONCE):
                    some = pages[start : start + _PAGES_AT_ONCE]
                    some[:] = bytes(len(some))
                    yield
    finally:
        keep(size)
        _touching.release()


def _discard_free_pages(libc: ctypes.CDLL) -> None:
    """Do most of malloc_trim's work, which it would do under the lock that every malloc needs."""
    with ExitStack() as held:
        for block in _allocate_gaps(libc, held):
            page = ctypes.c_void_p(block + -block % mmap.PAGESIZE)
            libc.madvise(page, ctypes.c_size_t(HUGE_BYTES - mmap.PAGESIZE), mmap.MADV_DONTNEED)


def _allocate_gaps(libc: ctypes.CDLL, held: ExitStack) -> Iterator[int]:
    """Blocks of HUGE_BYTES, until the heap has to grow."""
    end = _heap_end(libc)
    while (block := _allocate(libc, HUGE_BYTES, held)) and block + HUGE_BYTES <= end:
        yield block


def _advise_heap(libc: ctypes.CDLL, advice: int) -> None:
    start = _heap_start - _heap_start % mmap.PAGESIZE
    libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(_heap_end(libc) - start), advice)


def _heap_end(libc: ctypes.CDLL) -> int:
    return int(libc.sbrk(ctypes.c_ssize_t(0)))


def _allocate(libc: ctypes.CDLL, size: int, held: ExitStack) -> int | None:
    block: int | None = libc.malloc(ctypes.c_size_t(size))
    held.callback(libc.free, ctypes.c_void_p(block))
    return block


def _configure(libc: ctypes.CDLL, parameters: dict[int, int]) -> None:
    for parameter, value in parameters.items():
        libc.mallopt(parameter, value)
