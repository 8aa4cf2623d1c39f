"""Commits waiting writes together, and sends a long one to the slow lane."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from threadd.common.limits import MIB
from threadd.daemon.storage.engine import LogEntry, T, Writer
from threadd.daemon.storage.lane import BULK_BYTES, Guard, Lane, Postponed, free_later
from threadd.daemon.storage.lmdb.database import Database
from threadd.daemon.storage.lmdb.recording import FAILURES, RecordingWriter

# A group takes no more writes after this long, so that other calls get the event loop.
_GROUP_SECONDS = 0.01
# Nor after it has written this much, so that its commit is quick.
_GROUP_BYTES = 2 * MIB
# After this many of one caller's writes, those of others go first.
_WRITES_PER_TURN = 128
# A write stays in the write-ahead log alone for at most this long, unless the lane is in use.
_CHECKPOINT_SECONDS = 1.0


@dataclass(slots=True)
class _Write:
    work: Callable[[Writer], Any]
    # The same caller's write before this one. If that is postponed, so is this.
    previous: "_Write | None" = None
    is_postponed: bool = False
    # What `work` returned or raised.
    outcome: Any = None
    # Writes end in order, so only the last one of a caller's has a future to wake that caller.
    done: asyncio.Future[None] | None = None


class WriteQueue:
    def __init__(
        self,
        database: Database,
        lane: Lane,
        on_commit: Callable[[RecordingWriter, Sequence[LogEntry]], None],
    ) -> None:
        self._database, self._lane, self._on_commit = database, lane, on_commit
        self._waiting: deque[_Write] = deque()
        self._checkpoint_timer: asyncio.TimerHandle | None = None
        self._is_checkpoint_due = False

    async def write_each(self, works: Sequence[Callable[[Writer], T]]) -> list[T | BaseException]:
        outcomes: list[T | BaseException] = []
        while len(outcomes) < len(works):
            some = works[len(outcomes) : len(outcomes) + _WRITES_PER_TURN]
            for write in await self._run_straight(some):
                if write.is_postponed:
                    outcomes.append(
                        await self.in_lane(partial(self._commit_alone, _Write(write.work)))
                    )
                    break
                outcomes.append(write.outcome)
        return outcomes

    async def in_lane(self, transact: Callable[[Guard], T]) -> T:
        def after_checkpoint(guard: Guard) -> T:
            # Otherwise one long transaction after another would let the log grow without end.
            if self._is_checkpoint_due:
                self._checkpoint()
            return transact(guard)

        return await self._lane.run(after_checkpoint)

    def close(self) -> None:
        """Commit what is waiting. The caller holds the lane's turn."""
        while self._waiting:
            self._commit_group(self._waiting, self._lane.guard())
        if self._checkpoint_timer:
            self._checkpoint_timer.cancel()

    async def _run_straight(self, works: Sequence[Callable[[Writer], Any]]) -> list[_Write]:
        loop, last = asyncio.get_running_loop(), None
        writes = [last := _Write(work, last) for work in works]
        if not self._waiting:
            loop.call_soon(self._commit_waiting)
        self._waiting += writes
        done = writes[-1].done = loop.create_future()
        await done
        return writes

    def _commit_alone(self, write: _Write, guard: Guard) -> Any:
        queue = deque([write])
        while queue:
            self._commit_group(queue, guard)
        return write.outcome

    def _commit_waiting(self) -> None:
        try:
            if self._waiting:
                self._commit_group(self._waiting, self._lane.guard())
        finally:
            if self._waiting:
                asyncio.get_running_loop().call_soon(self._commit_waiting)

    def _commit_group(self, queue: deque[_Write], guard: Guard) -> None:
        group: list[_Write] = []
        try:
            writer = self._run_group(queue, group, guard)
            logged = self._database.commit(writer, guard) if writer.changed else None
        except Exception as error:
            if self._database.abort(error):
                queue.extendleft(reversed(group))
            elif not isinstance(error, FAILURES):
                _fail(group or [queue.popleft()], error)
            elif len(group) <= 1:
                _fail(group or [queue.popleft()], self._database.explain(error))
            else:
                # One write may be to blame, such as the only one too large for the disk.
                for write in group:
                    self._commit_alone(write, guard)
            return
        for write in group:
            _answer(write)
        if logged is not None:
            self._on_commit(writer, logged)
            self._plan_checkpoint()
        if writer.bulk > BULK_BYTES:
            free_later(writer)

    def _run_group(
        self, queue: deque[_Write], group: list[_Write], guard: Guard
    ) -> RecordingWriter:
        """Move writes from `queue` to `group`, and run them."""
        deadline = time.monotonic() + _GROUP_SECONDS
        writer = self._database.writer(guard)
        must_wait = not self._database.takes_writes
        while queue and not (group and (time.monotonic() > deadline or writer.bulk > _GROUP_BYTES)):
            group.append(write := queue.popleft())
            write.is_postponed = must_wait or bool(write.previous and write.previous.is_postponed)
            try:
                if not write.is_postponed:
                    write.outcome = writer.attempt(write.work)
            except Postponed:
                write.is_postponed = True
            except FAILURES:
                raise
            except Exception as error:
                write.outcome = error
        return writer

    def _plan_checkpoint(self) -> None:
        if self._checkpoint_timer is None:
            loop = asyncio.get_running_loop()
            self._checkpoint_timer = loop.call_later(_CHECKPOINT_SECONDS, self._on_timer)

    def _on_timer(self) -> None:
        self._checkpoint_timer = None
        if self._lane.is_paused:
            self._is_checkpoint_due = True
            self._plan_checkpoint()
        else:
            self._checkpoint()

    def _checkpoint(self) -> None:
        self._is_checkpoint_due = False
        if self._database.needs_checkpoint:
            self._database.try_checkpoint()


def _fail(group: list[_Write], error: Exception) -> None:
    for write in group:
        write.outcome, write.is_postponed = error, False
        _answer(write)


def _answer(write: _Write) -> None:
    if write.done is not None and not write.done.cancelled():
        write.done.set_result(None)
