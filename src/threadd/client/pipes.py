"""The client's connections to a local daemon's pipe. `common/pipe.py` describes the frames.

Nothing here waits, so the blocking and the async client share it.
"""

import os
import socket
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from google.protobuf.message import Message

from threadd import v1
from threadd.client.methods import WRITE_NAMES, method_for, reply_class
from threadd.client.transport import Target
from threadd.common import tracing
from threadd.common.limits import KIB
from threadd.common.pipe import ANSWER, CALL, LARGEST_REQUEST, Kind

# These calls take so little time that gRPC would be most of their cost.
_QUICK_CALLS = WRITE_NAMES.keys() - {v1.EraseRequest} | {
    v1.BatchRequest,
    v1.GetRecordsRequest,
    v1.GetRequest,
    v1.GetStateRequest,
    v1.PublishRequest,
    v1.ReadNewRequest,
    v1.ReadRequest,
    v1.ScanRecordsRequest,
}
# What `Pipe.take` returns until a whole answer has come.
INCOMPLETE = object()

# More calls at once than this go over gRPC, which shares one connection among them.
_MOST_CONNECTIONS = 8
_RECEIVE_BYTES = 96 * KIB
# Without this flag, a program that does not ignore SIGPIPE would die with the daemon.
_SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)


class Pipe:
    """One connection. Only one thread or task uses it at a time."""

    def __init__(self, connected: socket.socket, target: Target) -> None:
        self.socket, self._target = connected, target
        self._namespace = target.headers[0][1].encode()
        self.unsent, self._received = bytearray(), bytearray()
        # How many calls were sent whose last answer has not been taken.
        self.open_calls = 0
        # Once this is set, every open call fails, and no other may begin.
        self.is_broken = False
        self._pid = os.getpid()

    def begin(self, request: Message) -> None:
        """Send a call, or as much of it as the socket takes at once. `transfer` sends the rest."""
        name, data = method_for(request).name.encode(), request.SerializeToString()
        trace = " ".join(tracing.headers().values()).encode()
        self.open_calls += 1
        self.unsent += CALL.pack(len(name), len(self._namespace), len(trace), len(data))
        self.unsent += name + self._namespace + trace + data
        self.transfer()

    def transfer(self) -> None:
        """Send what is unsent or, if nothing is, receive what has come."""
        try:
            if self.unsent:
                del self.unsent[: self.socket.send(self.unsent, _SEND_FLAGS)]
            elif received := self.socket.recv(_RECEIVE_BYTES):
                self._received += received
            else:
                self.is_broken = True
        except BlockingIOError:
            pass
        except OSError:
            self.is_broken = True

    def take(self, request: Message) -> Any:
        """The oldest open call's next reply, None at the end of its stream, or INCOMPLETE."""
        if self.is_broken:
            raise self._target.broken()
        received = self._received
        if len(received) < ANSWER.size:
            return INCOMPLETE
        kind, size = ANSWER.unpack_from(received)
        if len(received) < (end := ANSWER.size + size):
            return INCOMPLETE
        data = bytes(memoryview(received)[ANSWER.size : end])
        del received[:end]
        self.open_calls -= kind != Kind.REPLY or not method_for(request).server_streaming
        if kind == Kind.ERROR:
            raise self._target.reported(v1.Error.FromString(data))
        return reply_class(request).FromString(data) if kind == Kind.REPLY else None

    def interrupt(self) -> None:
        """Fail every open call, whichever thread or task waits for it."""
        self.is_broken = True
        if self._pid == os.getpid():  # In a forked child, a shutdown would end the parent's call.
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)

    def is_sound(self) -> bool:
        """An idle connection has nothing to read, unless the daemon has closed it."""
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def __del__(self) -> None:
        self.socket.close()


class Pipes:
    """A pool of connections. It is thread-safe, since each step is one operation on a container."""

    def __init__(self, target: Target) -> None:
        self._target, self._path = target, target.pipe_path
        self._idle: list[Pipe] = []
        self._all: WeakSet[Pipe] = WeakSet()
        self._pid = os.getpid()

    def acquire_for(self, request: Message) -> Pipe | None:
        """A connection to `release` after the call, or None if the call must go over gRPC."""
        is_quick = self._path is not None and type(request) in _QUICK_CALLS
        return self.acquire() if is_quick and request.ByteSize() <= LARGEST_REQUEST else None

    def acquire(self) -> Pipe | None:
        if self._pid != os.getpid():  # A forked child must not read its parent's answers.
            self._idle, self._all, self._pid = [], WeakSet(), os.getpid()
        with suppress(IndexError):
            while not (pipe := self._idle.pop()).is_sound():
                self._all.discard(pipe)
            return pipe
        if (path := self._path) is None or len(self._all) >= _MOST_CONNECTIONS:
            return None
        try:
            pipe = Pipe(socket.socket(socket.AF_UNIX), self._target)
            pipe.socket.setblocking(False)
            pipe.socket.connect(path)
        except OSError:
            # The daemon is down or has no pipe, or no descriptor is free. gRPC may still work.
            return None
        self._all.add(pipe)
        return pipe

    def release(self, pipe: Pipe) -> None:
        if pipe.open_calls or self._path is None:
            self.discard(pipe)
            pipe.socket.close()  # A traceback may keep the object for long.
        else:
            self._idle.append(pipe)

    def discard(self, pipe: Pipe) -> None:
        """The socket stays open, because another thread or task may be waiting for it."""
        pipe.interrupt()
        self._all.discard(pipe)

    def close(self) -> None:
        self._path = None
        # Iterating would fail if another thread changed the container meanwhile.
        with suppress(KeyError):
            while True:
                self._all.pop().interrupt()
        with suppress(IndexError):
            while True:
                self._idle.pop().socket.close()
