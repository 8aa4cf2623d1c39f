"""The slow lane, in which LMDB and memory run a long transaction without holding the event loop.

Every transaction first runs straight through. One that takes too long is undone and postponed: it
runs again in the lane, in slices, and locks each key that it touches. Other transactions run
between the slices. One that meets a lock is postponed too, so none sees unfinished work.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, cast

from sortedcontainers import SortedList

from threadd.common.limits import MIB
from threadd.daemon.storage import fibers
from threadd.daemon.storage.engine import T

# How long a transaction may run before it is postponed.
STRAIGHT_SECONDS = 0.01
# An everyday transaction touches the store less often than this.
FEW_STEPS = 64
# A write of more than this takes long to commit, however quickly it ran.
BULK_BYTES = 8 * MIB


class Postponed(BaseException):
    """This is no Exception, so that no rule catches it."""


class Guard:
    """A transaction tells its guard of each access beforehand. This one allows everything."""

    def start(self) -> None:
        """The next write of a group begins."""

    def read(self, key: bytes) -> None: ...

    def write(self, key: bytes) -> None: ...

    def scan(self, prefix: bytes, start: bytes, stop: bytes | None) -> None: ...

    def read_log(self) -> None: ...

    def lock_only_keys(self) -> None: ...

    def grow_bulky(self) -> None:
        """The transaction has written more than BULK_BYTES."""

    def step(self) -> None:
        """Count a small piece of work. The transaction may be paused or postponed here."""

    def rest(self) -> None:
        """As `step`, for work that cannot be postponed."""


UNGUARDED = Guard()


class Locks(Guard):
    """The guard of the transaction in the lane."""

    def __init__(self) -> None:
        self.keys: set[bytes] = set()
        self.written: SortedList[bytes] = SortedList()
        self.has_log, self._locks_ranges = False, True
        self.pacer = fibers.Pacer()
        self._prefixes: set[bytes] = set()
        self._prefix_lengths: set[int] = set()

    def covers(self, key: bytes) -> bool:
        return key in self.keys or any(key[:n] in self._prefixes for n in self._prefix_lengths)

    def read(self, key: bytes) -> None:
        self.keys.add(key)
        self.step()

    def write(self, key: bytes) -> None:
        self.written.add(key)
        self.read(key)

    def scan(self, prefix: bytes, start: bytes, stop: bytes | None) -> None:
        if self._locks_ranges:
            self._prefixes.add(prefix)
            self._prefix_lengths.add(len(prefix))
        self.step()

    def read_log(self) -> None:
        self.has_log = True

    def lock_only_keys(self) -> None:
        self.has_log = self._locks_ranges = False

    def step(self) -> None:
        if self.pacer.is_due():
            fibers.pause()

    rest = step

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Stay paused until the work is done."""
        task = asyncio.create_task(work)
        while not task.done():
            fibers.pause()
        return task.result()


class _Straight(Guard):
    """The guard of a transaction that runs straight through while the lane is empty."""

    def __init__(self) -> None:
        self._most_cpu, self._was_slow = time.thread_time() + 2 * STRAIGHT_SECONDS, False
        self.start()

    def start(self) -> None:
        self._steps, self._deadline = 0, time.monotonic() + STRAIGHT_SECONDS

    def scan(self, prefix: bytes, start: bytes, stop: bytes | None) -> None:
        self.step()

    def step(self, key: bytes = b"") -> None:
        self._steps += 1
        # A small transaction that was only kept from running must not queue behind long ones.
        if time.monotonic() > self._deadline and (self._steps > FEW_STEPS or self._is_slow()):
            raise Postponed

    read = write = step

    def grow_bulky(self) -> None:
        raise Postponed

    def _is_slow(self) -> bool:
        """Only the second overrun counts, since a page fault in a virtual machine can cause one."""
        if (spent := time.thread_time()) > self._most_cpu:
            if self._was_slow:
                return True
            self._most_cpu, self._was_slow = spent + STRAIGHT_SECONDS, True
        return False


class _Beside(_Straight):
    """The guard of a transaction that runs between two slices of another."""

    def __init__(self, locks: Locks) -> None:
        super().__init__()
        self._locks = locks

    def read(self, key: bytes = b"") -> None:
        self._pass_unless(key in self._locks.keys and key in self._locks.written)

    def write(self, key: bytes = b"") -> None:
        self._pass_unless(self._locks.covers(key))

    def scan(self, prefix: bytes, start: bytes, stop: bytes | None) -> None:
        self._pass_unless(any(self._locks.written.irange(start, stop, (True, False))))

    def _pass_unless(self, is_locked: bool) -> None:
        if is_locked:
            raise Postponed
        self.step()


def free_later(large: object) -> None:
    """Freeing a long transaction's notes takes a while, so it gets a slice of its own."""
    asyncio.get_running_loop().call_later(STRAIGHT_SECONDS, id, large)


class Lane:
    def __init__(self) -> None:
        # An engine holds this while it needs the store to be without unfinished work.
        self.turn = asyncio.Lock()
        # The locks of the transaction in the lane, while it is between two slices.
        self._paused: Locks | None = None
        self._interruption: Exception | None = None
        self._task: asyncio.Task[object] | None = None

    @property
    def is_paused(self) -> bool:
        """Whether the store holds unfinished work that is not the caller's own."""
        return self._paused is not None

    @property
    def blocks_writes(self) -> bool:
        """The paused transaction has read the change log, to which any write may add."""
        return self._paused is not None and self._paused.has_log

    def guard(self) -> Guard:
        """The guard for a transaction's first run."""
        return _Straight() if self._paused is None else _Beside(self._paused)

    async def run_straight_first(self, transact: Callable[[Guard], T]) -> T:
        try:
            return transact(self.guard())
        except Postponed:
            pass
        return await self.run(transact)

    async def run(self, transact: Callable[[Guard], T]) -> T:
        """Run a postponed transaction in its turn. Once begun, it cannot be cancelled."""
        await self.turn.acquire()
        self._task = task = asyncio.create_task(self._run_slices(transact))
        task.add_done_callback(self._end_turn)
        return await asyncio.shield(task)

    def interrupt(self, error: Exception) -> None:
        """Raise the error in the paused transaction, if there is one, when it next runs."""
        if self._paused is not None:
            self._interruption = error

    def _end_turn(self, _: object) -> None:
        self._task = None  # Its result may be huge.
        self.turn.release()

    async def _run_slices(self, transact: Callable[[Guard], T]) -> T:
        locks = Locks()
        fiber = fibers.Fiber(lambda: transact(locks))
        fiber.switch()
        while not fiber.dead:
            self._paused = locks
            await locks.pacer.rest()
            self._paused, interruption, self._interruption = None, self._interruption, None
            fiber.switch() if interruption is None else fiber.throw(interruption)
        free_later(locks)
        if fiber.raised is not None:
            raise fiber.raised
        return cast(T, fiber.result)
