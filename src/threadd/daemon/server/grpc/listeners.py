"""Listens on the socket and on TCP. Each has its own server, so no caller can pass for local."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from threadd.common.endpoint import Endpoint
from threadd.common.errors import Error, Unauthenticated
from threadd.common.home import Home
from threadd.common.limits import Limits
from threadd.daemon.core.store import Store
from threadd.daemon.server.audit_log import Caller
from threadd.daemon.server.dispatch import Dispatcher
from threadd.daemon.server.grpc import methods
from threadd.daemon.server.grpc.status import Context, abort
from threadd.daemon.server.handlers import SERVICES
from threadd.daemon.server.network import Network

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 10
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
    checker = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    reflection.enable_server_reflection(_REFLECTED, server)
    for name in ("", *_SERVICE_NAMES):
        await checker.set(name, health_pb2.HealthCheckResponse.SERVING)
    try:
        # This replaces a socket left by a crash. The home's lock proves that no daemon uses it.
        server.add_insecure_port(home.address())
    except RuntimeError:
        raise Error(f"cannot listen on {home.socket}; is something else in its place?") from None
    await server.start()
    try:
        yield
    finally:
        await checker.enter_graceful_shutdown()
        await server.stop(_DRAIN_SECONDS)
        home.socket.unlink(missing_ok=True)


@asynccontextmanager
async def on_tcp(network: Network, store: Store, dispatcher: Dispatcher) -> AsyncIterator[Endpoint]:
    """Every call needs a token. The block gets the endpoint with the port that was bound."""
    server = grpc.aio.server(options=_options(store.limits, waiting_calls=10_000) + _TCP_OPTIONS)
    methods.add_api(server, dispatcher, is_local=False)
    _add_open_health_check(server, store)
    _add_guarded_reflection(server, dispatcher)
    place, credentials = str(network.endpoint), network.credentials()
    try:
        if credentials:
            port = server.add_secure_port(place, credentials)
        else:
            port = server.add_insecure_port(place)
    except RuntimeError:
        raise Error(
            f"cannot listen on {place}; is the port taken, or the host not this machine?"
        ) from None
    await server.start()
    endpoint = network.endpoint._replace(port=port)
    log.info("listening on %s, %s TLS", endpoint, "with" if credentials else "without")
    try:
        yield endpoint
    finally:
        await server.stop(_DRAIN_SECONDS)


def _add_open_health_check(server: grpc.aio.Server, store: Store) -> None:
    """Load balancers have no token. The check reads no request, and says only if we serve."""

    async def check(requests: AsyncIterator[bytes], context: Context) -> bytes:
        status = "NOT_SERVING" if store.draining else "SERVING"
        return health_pb2.HealthCheckResponse(status=status).SerializeToString()

    handler: Any = grpc.stream_unary_rpc_method_handler(check)
    methods.add_service(server, health.SERVICE_NAME, {"Check": handler})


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
