"""Serves each method of the API by the Connect protocol, by handing its bytes to the dispatcher.

The library does the framing and the deadlines. It would decode and decompress on the event loop,
so its codecs here pass bytes through, and `bodies.py` does that work.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from typing import Any

from connectrpc.code import Code
from connectrpc.compression.gzip import GzipCompression
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.request import RequestContext
from connectrpc.server import ConnectASGIApplication, Endpoint
from google.protobuf.descriptor import MethodDescriptor

from threadd.common.errors import Error, InvalidInput
from threadd.daemon.server import faults
from threadd.daemon.server.dispatch import Dispatcher, OneRequest
from threadd.daemon.server.handlers import METHODS
from threadd.daemon.server.http import errors
from threadd.daemon.server.http.bodies import Bodies, Encoding, Gzipped
from threadd.daemon.server.http.call import Call

PATHS = {f"/{m.containing_service.full_name}/{m.name}": m for m in METHODS.values()}
# A request must not reach the library with these headers, or it would compress the reply.
ACCEPTED_ENCODINGS = (b"accept-encoding", b"connect-accept-encoding", b"grpc-accept-encoding")

JSON = "application/json"
# gRPC itself is not among them, because it needs HTTP/2.
MEDIA_TYPES = re.compile(r"application/((connect\+|grpc-web\+)?(json|proto)|grpc-web)")

Context = RequestContext[Any, Any]

_current_call: ContextVar[Call] = ContextVar("call")


class Application(ConnectASGIApplication[None]):
    def __init__(self, dispatcher: Dispatcher, bodies: Bodies) -> None:
        endpoints = {path: _Method(method, bodies).endpoint() for path, method in PATHS.items()}
        super().__init__(
            service=None,
            endpoints=lambda _: endpoints,
            interceptors=[_Reporter(bodies), _Starter(dispatcher)],
            read_max_bytes=bodies.max_bytes,
            compressions=[_DeferredGzip()],
            codecs=[_PassThrough("proto"), _PassThrough("json")],
        )

    @property
    def path(self) -> str:
        return "/"


class _Starter:
    """Starts the call before the library reads its body, so that the token is checked first."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    async def on_start(self, context: Context) -> Call:
        call = Call(self._dispatcher, context.client_address or "")
        _current_call.set(call)
        try:
            await call.start(METHODS[context.method.name], context.request_headers)
        except BaseException:
            await call.close()
            raise
        return call

    async def on_end(self, call: Call, context: Context, error: Exception | None) -> None:
        await call.close()


class _Reporter:
    """Gives each failure its reason, also where the library itself refused the request."""

    def __init__(self, bodies: Bodies) -> None:
        self._bodies = bodies

    async def on_start(self, context: Context) -> None:
        pass

    async def on_end(self, _: None, context: Context, error: Exception | None) -> None:
        if isinstance(error, ConnectError):
            error = _refusal(error, self._bodies)
        if error:
            error = faults.reportable(context.method.name, error)
            context.response_headers.update(errors.headers(error))
            raise errors.for_connect(error)


class _Method:
    def __init__(self, method: MethodDescriptor, bodies: Bodies) -> None:
        self._method, self._bodies = method, bodies

    def endpoint(self) -> Any:
        if self._method.server_streaming:
            return Endpoint.server_stream(self._info(StreamType.SERVER_STREAM), self._stream)
        kind = StreamType.CLIENT_STREAM if self._method.client_streaming else StreamType.UNARY
        make: Any = Endpoint.client_stream if self._method.client_streaming else Endpoint.unary
        return make(self._info(kind), self._answer)

    def _info(self, kind: StreamType) -> MethodInfo[bytes, bytes]:
        return MethodInfo(
            name=self._method.name,
            service_name=self._method.containing_service.full_name,
            input=bytes,
            output=bytes,
            idempotency_level=IdempotencyLevel.UNKNOWN,
            stream_type=kind,
        )

    async def _answer(self, received: bytes | AsyncIterator[bytes], context: Context) -> bytes:
        call, encoding = self._give(received, context)
        return await self._bodies.encode(await anext(call), encoding)

    async def _stream(self, received: bytes, context: Context) -> AsyncIterator[bytes]:
        call, encoding = self._give(received, context)
        async for page in call:
            yield await self._bodies.encode(page, encoding)

    def _give(
        self, received: bytes | AsyncIterator[bytes], context: Context
    ) -> tuple[Call, Encoding]:
        call, encoding = _current_call.get(), _encoding(context)
        call.give(_Requests(self._method, received, encoding, self._bodies))
        return call, encoding


class _Requests(AsyncIterator[bytes]):
    """An async generator would be left unfinished by most calls, and need a task to close it."""

    def __init__(
        self,
        method: MethodDescriptor,
        received: bytes | AsyncIterator[bytes],
        encoding: Encoding,
        bodies: Bodies,
    ) -> None:
        self._method, self._encoding, self._bodies = method, encoding, bodies
        self._received = OneRequest(received) if isinstance(received, bytes) else received

    async def __anext__(self) -> bytes:
        try:
            body = await anext(self._received)
        except ConnectError as error:
            raise _refusal(error, self._bodies) or asyncio.CancelledError from None
        return await self._bodies.decode(self._method, body, self._encoding)


class _PassThrough:
    def __init__(self, name: str) -> None:
        self._name = name

    def name(self) -> str:
        return self._name

    def encode(self, message: bytes) -> bytes:
        return message

    def decode(self, data: bytes | bytearray, message_class: type[Any]) -> bytes:
        return data if isinstance(data, bytes) else bytes(data)


class _DeferredGzip(GzipCompression):
    def decompress(
        self, data: bytes | bytearray | memoryview, read_max_bytes: int | None = None
    ) -> bytes:
        return Gzipped(data)


def _encoding(context: Context) -> Encoding:
    """Connect's own clients name the protocol's version. Other callers speak plain JSON."""
    headers = context.request_headers
    media_type = media_type_of(headers)
    if media_type == JSON and "connect-protocol-version" not in headers:
        return Encoding.PLAIN_JSON
    return Encoding.JSON if media_type.endswith("json") else Encoding.BINARY


def media_type_of(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def _refusal(error: ConnectError, bodies: Bodies) -> Error | None:
    """None if the library did not refuse the request, but lost its caller or ran out of time."""
    if error.code in (Code.CANCELED, Code.DEADLINE_EXCEEDED):
        return None
    return bodies.too_large() if error.code is Code.RESOURCE_EXHAUSTED else InvalidInput(str(error))
