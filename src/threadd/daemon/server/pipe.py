"""Serves the pipe, the transport of local Python clients. `common/pipe.py` describes its frames."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import unquote_to_bytes

from google.protobuf.message import Message

from threadd.common import pipe
from threadd.common.errors import Error, quoted
from threadd.common.home import Home, socket_address
from threadd.common.limits import Limits
from threadd.common.pipe import ANSWER, CALL, Kind
from threadd.daemon.core.batch import error_message
from threadd.daemon.server.dispatch import NAMESPACE_HEADER, Dispatcher, Exchange, OneRequest
from threadd.daemon.server.handlers import METHODS, decode

_DRAIN_SECONDS = 10


@asynccontextmanager
async def serving(home: Home, limits: Limits, dispatcher: Dispatcher) -> AsyncIterator[None]:
    """As on gRPC's socket, whoever can open the home may do anything."""
    connections: dict[asyncio.Task[None], _Connection] = {}

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = _Connection(reader, writer, limits, dispatcher)
        task = asyncio.create_task(connection.serve())
        connections[task] = connection
        task.add_done_callback(connections.pop)

    path = home.path / pipe.SOCKET_NAME
    short_path = os.fsdecode(unquote_to_bytes(socket_address(path).removeprefix("unix:")))
    try:
        path.unlink(missing_ok=True)  # A crash may have left it.
        # The buffer holds a whole request, so a client that sends ahead is never left waiting.
        server = await asyncio.start_unix_server(accept, short_path, limit=pipe.LARGEST_REQUEST)
    except OSError as error:
        raise Error(f"cannot listen on {path}: {error.strerror}") from None
    try:
        yield
    finally:
        server.close()
        path.unlink(missing_ok=True)
        for task, connection in connections.items():
            connection.is_stopping = True
            if connection.is_idle:
                task.cancel()
        if connections:
            for task in (await asyncio.wait(connections, timeout=_DRAIN_SECONDS))[1]:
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
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):  # The client has gone.
                while not self.is_stopping:
                    name_length, namespace_length, size = CALL.unpack(await read(CALL.size))
                    if size > pipe.LARGEST_REQUEST:
                        return
                    names = (await read(name_length + namespace_length)).decode("latin-1")
                    data = await read(size)
                    self.is_idle = False
                    await self._answer(names[:name_length], names[name_length:], data)
                    self.is_idle = True
        finally:
            self._writer.close()

    async def _answer(self, name: str, namespace: str, data: bytes) -> None:
        try:
            if (method := METHODS.get(name)) is None or method.client_streaming:
                raise Error(f"the pipe does not serve {quoted(name)}", "UNIMPLEMENTED")
            self._limits.check("max_request_bytes", len(data), "the request")
            headers, request = {NAMESPACE_HEADER: namespace}, OneRequest(decode(method, data))
            reply = await self._dispatcher.serve(
                Exchange(method, headers, request, self._send, True)
            )
        except ConnectionError:
            raise
        except Exception as error:
            await self._send(error_message(error), Kind.ERROR)
        else:
            await self._send(reply, Kind.END if reply is None else Kind.REPLY)

    async def _send(self, message: Message | None, kind: Kind = Kind.REPLY) -> None:
        if self._writer.is_closing():
            raise asyncio.CancelledError  # A hang-up counts as a cancellation, as it does in gRPC.
        data = b"" if message is None else message.SerializeToString()
        self._writer.write(ANSWER.pack(kind, len(data)) + data)
        await self._writer.drain()
