"""The calls as the TCP listener serves them: only to a token that allows them.

gRPC is told that every call streams its requests. That is the same on the wire, but the call is
handed over before its request is read, so a stranger cannot make the daemon take in a large one.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from threadd import v1
from threadd.common.errors import InvalidInput, Unauthenticated
from threadd.daemon.core.store import Store
from threadd.daemon.server.admission import Admission
from threadd.daemon.server.auth import permissions, tokens
from threadd.daemon.server.grpc import methods
from threadd.daemon.server.grpc.methods import Context
from threadd.daemon.server.grpc.status import abort
from threadd.daemon.server.handlers import Handler


class GuardedMethod:
    def __init__(
        self, method: MethodDescriptor, handler: Handler, admission: Admission, store: Store
    ) -> None:
        self._method, self._handler, self._admission = method, handler, admission
        self._store = store

    def for_grpc(self) -> "grpc.RpcMethodHandler[Any, Any]":
        if self._method.server_streaming:
            return grpc.stream_stream_rpc_method_handler(self._stream)
        return grpc.stream_unary_rpc_method_handler(self._single)

    async def _single(self, pieces: AsyncIterator[bytes], context: Context) -> Any:
        async with _authenticated(self._store, context, self._method.name) as token:
            method = self._permitted(token, context)
            if self._method.client_streaming:
                return await method.upload(pieces, context)
            data = await _request(pieces)
        # A request that arrived in time is answered: it may be the one that revokes the token.
        return await method.unary(data, context)

    async def _stream(self, pieces: AsyncIterator[bytes], context: Context) -> None:
        async with _authenticated(self._store, context, self._method.name) as token:
            method = self._permitted(token, context)
            async with aclosing(method.stream(await _request(pieces), context)) as pages:
                async for page in pages:
                    await context.write(page)

    def _permitted(self, token: v1.Token, context: Context) -> methods.Method:
        permissions.check_call(token, methods.namespace_of(context), self._method.name)

        def handle(namespace: str, request: Any) -> Any:
            permissions.check_request(token, request)
            return self._handler(namespace, request)

        async def answer(namespace: str, request: Any) -> Message:
            return permissions.shown(token, await handle(namespace, request))

        handler = handle if self._method.server_streaming else answer
        return methods.Method(self._method, handler, self._admission)


def add_health(server: grpc.aio.Server, store: Store) -> None:
    """Check is open, for load balancers. It reads no request, and says only whether we serve."""

    async def check(pieces: AsyncIterator[bytes], context: Context) -> bytes:
        status = "NOT_SERVING" if store.draining else "SERVING"
        return health_pb2.HealthCheckResponse(status=status).SerializeToString()

    methods.add_service(
        server, health.SERVICE_NAME, {"Check": grpc.stream_unary_rpc_method_handler(check)}
    )


def add_reflection(server: grpc.aio.Server, store: Store) -> None:
    """Any token may ask what the calls are."""
    # Its stubs take the method for a coroutine; it is a generator.
    servicer: Any = reflection.aio.ReflectionServicer(methods.ALL_SERVICE_NAMES)

    async def describe(requests: AsyncIterator[Any], context: Context) -> None:
        async with _authenticated(store, context, "reflection"):
            async for reply in servicer.ServerReflectionInfo(requests, context):
                await context.write(reply.SerializeToString())

    decode = reflection_pb2.ServerReflectionRequest.FromString
    methods.add_service(
        server,
        reflection.SERVICE_NAME,
        {"ServerReflectionInfo": grpc.stream_stream_rpc_method_handler(describe, decode)},
    )


@asynccontextmanager
async def _authenticated(store: Store, context: Context, call: str) -> AsyncIterator[v1.Token]:
    """The caller's token. An error in the block, or the token's revocation, ends the call."""
    try:
        async with tokens.bearing(store, _secret(context)) as token:
            yield token
    except grpc.aio.BaseError:
        raise  # it was aborted further in, or the caller has gone
    except Exception as error:
        await abort(context, call, error)


def _secret(context: Context) -> str:
    for key, value in context.invocation_metadata() or ():
        if key == "authorization":
            scheme, _, secret = str(value).partition(" ")
            if scheme.lower() == "bearer" and secret.isascii():
                return secret.strip()
    raise Unauthenticated(
        "a call over TCP needs a token: set THREADD_TOKEN, or send `authorization: Bearer TOKEN`;"
        " `threadd token create` makes one"
    )


async def _request(pieces: AsyncIterator[bytes]) -> bytes:
    if (data := await anext(pieces, None)) is None:
        raise InvalidInput("the call ended before its request came")
    return data
