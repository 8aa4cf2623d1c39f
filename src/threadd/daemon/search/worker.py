"""The process that holds the index, and the daemon's handle on it.

Splitting words holds the GIL, and a damaged index can crash whoever maps it. In a process of its
own, neither touches the daemon.
"""

import asyncio
import fcntl
import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeVar, cast

from threadd.daemon.search.text.index import Index, clear

P = ParamSpec("P")
R = TypeVar("R")

_LENGTH = struct.Struct(">Q")


class WorkerFailed(Exception):
    """The worker has ended. What it had not committed is lost."""


class Worker:
    """Runs functions of the index, one at a time. The first that fails ends the process."""

    def __init__(self, directory: Path | None, store_id: str, *, discard: bool) -> None:
        start = f"from {__name__} import serve; serve()"
        arguments = [str(directory or ""), store_id, "discard" if discard else "keep"]
        self._channel, theirs = socket.socketpair()
        with theirs:
            # Popen, because an event loop's own way may fork, which gRPC does not survive.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", start, *arguments],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
            )
        self._channel.setblocking(False)
        self._turn = asyncio.Lock()
        # Why it ended, once it has.
        self.failure = ""

    async def call(
        self, function: Callable[Concatenate[Index, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        request = _framed((function, args, kwargs))
        await self._turn.acquire()
        # A caller that gives up must not leave half an exchange on the channel.
        exchange = asyncio.create_task(self._exchange(request))
        exchange.add_done_callback(lambda _: self._turn.release())
        if not (answers := await asyncio.shield(exchange)):
            raise WorkerFailed(self.failure)
        return cast(R, answers[0])

    async def stop(self) -> None:
        """End the process at once. The index stays as it was at its last commit."""
        self._end("the index was closed")
        await asyncio.to_thread(self._process.wait)
        async with self._turn:
            self._channel.close()

    async def _exchange(self, request: bytes) -> list[Any]:
        """The result, or nothing. It does not raise, since its caller may be gone."""
        if not self.failure:
            try:
                await asyncio.get_running_loop().sock_sendall(self._channel, request)
                [length] = _LENGTH.unpack(await self._receive(_LENGTH.size))
                failure, result = pickle.loads(await self._receive(length))
            except (OSError, EOFError):
                failure = "its process ended"
            if not failure:
                return [result]
            self._end(failure)
        return []

    async def _receive(self, length: int) -> bytearray:
        data = bytearray()
        while (missing := length - len(data)) > 0:
            if not (more := await asyncio.get_running_loop().sock_recv(self._channel, missing)):
                raise EOFError
            data += more
        return data

    def _end(self, cause: str) -> None:
        self.failure = self.failure or cause
        self._process.kill()


def _framed(message: object) -> bytes:
    data = pickle.dumps(message)
    return _LENGTH.pack(len(data)) + data


def serve() -> NoReturn:
    """The worker's main. It ends when the daemon does, since that closes the channel."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the daemon's to handle
    os.nice(5)  # writers come first, and the index catches up
    directory, store_id, mode = sys.argv[1:]
    channel = socket.socket(fileno=sys.stdin.fileno())
    requests = channel.makefile("rb")
    index = None
    try:
        while header := requests.read(_LENGTH.size):
            function, args, kwargs = pickle.loads(requests.read(*_LENGTH.unpack(header)))
            index = index or _open(directory, store_id, discard=mode == "discard")
            channel.sendall(_framed(("", function(index, *args, **kwargs))))
    except BaseException as error:  # a panic in tantivy is no Exception
        channel.sendall(_framed((f"{type(error).__name__}: {error}", None)))
    finally:
        os._exit(0)  # without waiting for merges, which the next worker takes up


def _open(place: str, store_id: str, *, discard: bool) -> Index:
    if not place:
        return Index(None, store_id)
    directory = Path(place)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The worker of a daemon that was just killed may still be finishing a call.
    fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_EX)
    if discard:
        clear(directory)
    return Index(directory, store_id)
