"""The daemon's handle on a worker process. `child.py` is the code that runs inside it.

Use `Worker` for a process that keeps state between calls, and `run` for one long job. Functions,
arguments and results are pickled, so a function must be importable by its name.
"""

import asyncio
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from threadd.common.errors import Error, Reason, failure
from threadd.daemon import heap
from threadd.daemon.workers import child
from threadd.daemon.workers.child import LENGTH, Progress, framed, pieces

P = ParamSpec("P")
T = TypeVar("T")
State = TypeVar("State")

_EXIT_POLL_SECONDS = 0.002
# A process that maps a damaged file dies of one of these signals.
_FAULTS = (signal.SIGBUS, signal.SIGSEGV, signal.SIGABRT)


class WorkerFailed(Exception):
    """The worker's process has ended, and its state is lost."""


class Worker(Generic[State]):
    """A process that runs calls one at a time. It ends when a call raises, or with the daemon."""

    def __init__(
        self, name: str, set_up: Callable[[], State], progress: Progress | None = None
    ) -> None:
        """`name` shows in `ps`. `set_up` runs in the process, before the first call."""
        self._process, self._channel = _spawn(name)
        self._channel.setblocking(False)
        self._set_up, self._progress = set_up, progress
        self._lock = asyncio.Lock()
        self.is_set_up = False
        # Why the process ended. It is empty until a call or `stop` has seen the end.
        self.failure = ""

    async def call(
        self, function: Callable[Concatenate[State, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return `function(state, ...)`. If the caller is cancelled, the call still finishes."""
        request = pieces(function, args, kwargs)
        await self._lock.acquire()
        # A task does the exchange, so that cancelling cannot leave half a message on the socket.
        exchange = asyncio.create_task(self._exchange(request))
        exchange.add_done_callback(lambda _: self._lock.release())
        if not (results := await asyncio.shield(exchange)):
            raise WorkerFailed(self.failure)
        return cast(T, results[0])

    async def is_alive(self) -> bool:
        """Whether the process is still running once the earlier calls have finished."""
        async with self._lock:
            return not self.failure and self._process.poll() is None

    async def stop(self, cause: str = "it was stopped") -> int:
        """Kill the process and return its exit status. Unfinished calls fail with `cause`."""
        self._kill(cause)
        while (status := self._process.poll()) is None:  # noqa: ASYNC110
            await asyncio.sleep(_EXIT_POLL_SECONDS)
        async with self._lock:
            with self._process:  # Leaving the block closes the pipe to the process.
                self._channel.close()
        return status

    async def _exchange(self, request: list[bytes]) -> list[Any]:
        """Return `[result]`, or `[]` on failure. It never raises, as its caller may be gone."""
        if not self.failure:
            try:
                if not self.is_set_up:
                    await self._round_trip(pieces(self._set_up, (), {}))
                    self.is_set_up = True
                return [await self._round_trip(request)]
            except WorkerFailed as error:
                self._kill(str(error))
            except (OSError, EOFError):
                self._kill("its process ended")
        return []

    async def _round_trip(self, request: list[bytes]) -> Any:
        for piece in request:
            await asyncio.get_running_loop().sock_sendall(self._channel, piece)
        while True:
            [length] = LENGTH.unpack(await self._receive(LENGTH.size))
            kind, value = pickle.loads(await self._receive(length))
            if kind == "result":
                return value
            if kind == "failure":
                raise WorkerFailed(value)
            if self._progress:
                self._progress(*value)

    async def _receive(self, length: int) -> bytearray:
        await heap.warm_up(length)
        data = bytearray()
        while (missing := length - len(data)) > 0:
            if not (more := await asyncio.get_running_loop().sock_recv(self._channel, missing)):
                raise EOFError
            data += more
        return data

    def _kill(self, cause: str) -> None:
        self.failure = self.failure or cause
        self._process.kill()


async def run(
    progress: Progress,
    work: Callable[Concatenate[Progress, P], T],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Run `work` in a new process, and return or raise what it does. Cancelling kills it."""
    worker = Worker("job", child.start_job, progress)
    try:
        result, error = await worker.call(child.run_job, work, *args, **kwargs)
    except WorkerFailed as cause:
        raise _ended_early(await worker.stop()) from cause
    finally:
        await worker.stop()
    if error is not None:
        raise error
    return cast(T, result)


def succeeds(work: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> bool:
    """Whether `work` returns in a new process, rather than raising or crashing. This blocks."""
    process, channel = _spawn("probe", stderr=subprocess.DEVNULL)
    success = framed("result", None)
    with process, channel, suppress(OSError):
        channel.sendall(framed(work, args, kwargs))
        return channel.recv(len(success), socket.MSG_WAITALL) == success
    return False


def _spawn(name: str, stderr: int | None = None) -> tuple["subprocess.Popen[bytes]", socket.socket]:
    """Popen is used because multiprocessing and event loops may fork, which breaks gRPC."""
    ours, theirs = socket.socketpair()
    main = f"from {child.__name__} import serve; serve()"
    with theirs:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", main, f"{name}.worker", str(theirs.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            pass_fds=[theirs.fileno()],
        ), ours


def _ended_early(status: int) -> Error:
    how = signal.strsignal(-status) if status < 0 else f"status {status}"
    if -status in _FAULTS:
        return failure(Reason.DAMAGED, f"the store's file is damaged: reading it crashed ({how})")
    return Error(f"a helper process of the daemon ended early ({how}); try again")
