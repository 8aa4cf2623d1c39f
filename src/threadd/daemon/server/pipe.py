"""Serves the pipe, the transport of local Python clients. `common/pipe.py` describes its frames."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes

from google.protobuf.message import Message

from threadd.common import pipe, tracing
from threadd.common.errors import Error, Reason, failure, quoted
from threadd.common.home import Home, socket_address
from threadd.common.limits import Limits
from threadd.common.pipe import ANSWER, CALL, Kind
from threadd.daemon.core.batch import error_message
from threadd.daemon.server.dispatch import NAMESPACE_HEADER, Dispatcher, Exchange, OneRequest
from threadd.daemon.server.handlers import METHODS

_DRAIN_SECONDS = 10
# The pipe notices a hang-up only when it sends, so it serves no stream that may fall silent.
_METHODS = {
    name: method
    for name, method in METHODS.items()
    if name == "Read" or not (method.client_streaming or method.server_streaming)
}


@asynccontextmanager
async def serving(home: Home, limits: Limits, dispatcher: Dispatcher) -> AsyncIterator["Server"]:
    """As on gRPC's socket, whoever can open the home may do anything."""
    server = Server(home.path / pipe.SOCKET_NAME, limits, dispatcher)
    await server.listen()
    try:
        yield server
    finally:
        server.drain()
        await server.wait_drained()


class Server:
    def __init__(self, path: Path, limits: Limits, dispatcher: Dispatcher) -> None:
        self._path, self._limits, self._dispatcher = path, limits, dispatcher
        self._connections: dict[asyncio.Task[None], _Connection] = {}
        # Set once the server drains. When it fires, it ends the calls that are left.
        self._cut_off: asyncio.TimerHandle | None = None

    async def listen(self) -> None:
        short_path = os.fsdecode(unquote_to_bytes(socket_address(self._path).removeprefix("unix:")))
        try:
            self._path.unlink(missing_ok=True)  # A crash may have left it.
            # The buffer holds a whole request, so a client that sends ahead is never left waiting.
            self._listener = await asyncio.start_unix_server(
                self._accept, short_path, limit=pipe.LARGEST_REQUEST
            )
        except OSError as error:
            raise Error(f"cannot listen on {self._path}: {error.strerror}") from None

    def drain(self) -> None:
        """Take no more calls, and give those in hand some time to finish."""
        if self._cut_off:
            return
        self._cut_off = asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self._cancel_all)
        self._listener.close()
        self._path.unlink(missing_ok=True)
        for task, connection in self._connections.items():
            connection.is_stopping = True
            if connection.is_idle:
                task.cancel()

    async def wait_drained(self) -> None:
        if self._connections:
            await asyncio.wait(self._connections)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._cut_off:  # It was accepted just before the listener closed.
            writer.transport.abort()
            return
        # A call ends only when the kernel has all of its answer, so that an exit cuts none short.
        writer.transport.set_write_buffer_limits(0)
        connection = _Connection(reader, writer, self._limits, self._dispatcher)
        task = asyncio.create_task(connection.serve())
        self._connections[task] = connection
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._connections.pop(task).close()

    def _cancel_all(self) -> None:
        for task in self._connections:
            task.cancel()


class _Connection:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        limits: Limits,
        dispatcher: Dispatcher,
    ) -> None:
        self._reader, self._writer = reader, writer
        self._limits, self._dispatcher = limits, dispatcher
        self.is_idle, self.is_stopping = True, False

    async def serve(self) -> None:
        read = self._reader.readexactly
        with suppress(asyncio.IncompleteReadError, OSError):  # The client has gone.
            while not self.is_stopping:
                name_length, namespace_length, trace_length, size = CALL.unpack(
                    await read(CALL.size)
                )
                if size > pipe.LARGEST_REQUEST:
                    # The request is left unread, so the next frame cannot be found.
                    await self._send(error_message(_too_large(size)), Kind.ERROR)
                    return
                names = (await read(name_length + namespace_length)).decode("latin-1")
                headers = {NAMESPACE_HEADER: names[name_length:]}
                if trace_length:
                    trace = (await read(trace_length)).decode("latin-1")
                    headers[tracing.PARENT], _, headers[tracing.STATE] = trace.partition(" ")
                data = await read(size)
                self.is_idle = False
                await self._answer(names[:name_length], headers, data)
                self.is_idle = True

    def close(self) -> None:
        self._writer.transport.abort()

    async def _answer(self, name: str, headers: dict[str, str], data: bytes) -> None:
        try:
            if (method := _METHODS.get(name)) is None:
                raise Error(f"the pipe does not serve {quoted(name)}", "UNIMPLEMENTED")
            self._limits.check("max_request_bytes", len(data), "the request")
            reply = await self._dispatcher.serve(
                Exchange(method, headers, OneRequest(data), self._send, True)
            )
        except Exception as error:
            await self._send(error_message(error), Kind.ERROR)
        else:
            await self._send(reply, Kind.END if reply is None else Kind.REPLY)

    async def _send(self, message: Message | None, kind: Kind = Kind.REPLY) -> None:
        """A hang-up counts as a cancellation, as it does in gRPC, and not as the daemon's fault."""
        if self._writer.is_closing():
            raise asyncio.CancelledError
        data = b"" if message is None else message.SerializeToString()
        try:
            self._writer.write(ANSWER.pack(kind, len(data)) + data)
            await self._writer.drain()
        except OSError:
            raise asyncio.CancelledError from None


def _too_large(size: int) -> Error:
    return failure(
        Reason.LIMIT_EXCEEDED,
        f"the request is too large for the pipe ({size:,} bytes, of at most"
        f" {pipe.LARGEST_REQUEST:,}); send it over gRPC",
    )
