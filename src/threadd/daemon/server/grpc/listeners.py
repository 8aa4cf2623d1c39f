"""Listens on the socket and on TCP. Each has its own server, so no caller can pass for local."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from threadd.common.endpoint import Endpoint, cannot_listen
from threadd.common.errors import Error, Unauthenticated
from threadd.common.home import Home
from threadd.common.limits import Limits
from threadd.daemon.core.store import Store
from threadd.daemon.server.audit_log import Caller
from threadd.daemon.server.dispatch import Dispatcher
from threadd.daemon.server.grpc import health, methods
from threadd.daemon.server.grpc.status import Context, abort
from threadd.daemon.server.handlers import SERVICES
from threadd.daemon.server.network import DRAIN_SECONDS
from threadd.daemon.server.tls import Tls

log = logging.getLogger(__name__)

_SERVICE_NAMES = [service.full_name for service in SERVICES]
_REFLECTED = [*_SERVICE_NAMES, health.SERVICE_NAME, reflection.SERVICE_NAME]
_TCP_OPTIONS = [
    # Both sides ping, to notice a host that has vanished and end its streams.
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.server_handshake_timeout_ms", 10_000),
]


@asynccontextmanager
async def on_socket(home: Home, store: Store, dispatcher: Dispatcher) -> AsyncIterator[None]:
    """Whoever can open the home may do anything."""
    server = grpc.aio.server(options=_options(store.limits, waiting_calls=1_000_000))
    methods.add_api(server, dispatcher, is_local=True)
    reflection.enable_server_reflection(_REFLECTED, server)
    try:
        # This replaces a socket left by a crash. The home's lock proves that no daemon uses it.
        server.add_insecure_port(home.address())
    except RuntimeError:
        raise Error(f"cannot listen on {home.socket}; is something else in its place?") from None
    try:
        async with health.serving(server, store, _SERVICE_NAMES):
            await server.start()
            yield
    finally:
        await server.stop(DRAIN_SECONDS)
        home.socket.unlink(missing_ok=True)


@asynccontextmanager
async def on_tcp(
    endpoint: Endpoint, tls: Tls | None, store: Store, dispatcher: Dispatcher
) -> AsyncIterator[Endpoint]:
    """Every call needs a token. The block gets the endpoint with the port that was bound."""
    server = grpc.aio.server(options=_options(store.limits, waiting_calls=10_000) + _TCP_OPTIONS)
    methods.add_api(server, dispatcher, is_local=False)
    health.add_open_check(server, store)
    _add_guarded_reflection(server, dispatcher)
    try:
        if tls:
            port = server.add_secure_port(str(endpoint), tls.for_grpc())
        else:
            port = server.add_insecure_port(str(endpoint))
    except RuntimeError:
        raise cannot_listen(endpoint) from None
    await server.start()
    endpoint = endpoint._replace(port=port)
    log.info("listening on %s, %s TLS", endpoint, "with" if tls else "without")
    try:
        yield endpoint
    finally:
        await server.stop(DRAIN_SECONDS)


def _add_guarded_reflection(server: grpc.aio.Server, dispatcher: Dispatcher) -> None:
    """Any token may ask what the calls are."""
    # The type stubs take the servicer's method for a coroutine, but it is a generator.
    servicer: Any = reflection.aio.ReflectionServicer(_REFLECTED)

    async def describe(requests: AsyncIterator[Any], context: Context) -> None:
        try:
            async with dispatcher.authenticator.bearer(methods.headers_of(context)):
                async for reply in servicer.ServerReflectionInfo(requests, context):
                    await context.write(reply.SerializeToString())
        except Exception as error:
            if isinstance(error, Unauthenticated):
                dispatcher.refusals.note(Caller(False, context.peer()), "reflection", error)
            await abort(context, "reflection", error)

    decode = reflection_pb2.ServerReflectionRequest.FromString
    handler: Any = grpc.stream_stream_rpc_method_handler(describe, decode)
    methods.add_service(server, reflection.SERVICE_NAME, {"ServerReflectionInfo": handler})


def _options(limits: Limits, waiting_calls: int) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 0),
        ("grpc.max_receive_message_length", limits.max_request_bytes),
        # Past these limits gRPC cancels waiting calls, which clients cannot tell from a fault.
        ("grpc.server.max_pending_requests", waiting_calls),
        ("grpc.server.max_pending_requests_hard_limit", waiting_calls),
    ]
