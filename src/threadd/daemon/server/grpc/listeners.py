"""The two ways in. Each is a gRPC server of its own, so no caller can pass for a local one."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from threadd.common.endpoint import Endpoint
from threadd.common.errors import Error
from threadd.common.home import Home
from threadd.common.limits import Limits
from threadd.daemon.core.store import Store
from threadd.daemon.server.admission import Admission
from threadd.daemon.server.grpc import guard, methods
from threadd.daemon.server.handlers import Handler
from threadd.daemon.server.network import Network

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 10
_TCP_OPTIONS = [
    # Clients ping to notice a host that vanished, and so does the daemon, to end their streams.
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.server_handshake_timeout_ms", 10_000),
]


@asynccontextmanager
async def on_socket(
    home: Home, store: Store, handlers: Mapping[str, Handler], admission: Admission
) -> AsyncIterator[None]:
    """Whoever can open the home may do anything."""
    server = grpc.aio.server(options=_options(store.limits, waiting_calls=1_000_000))
    methods.add_services(server, handlers, partial(methods.Method, admission=admission))
    checker = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    reflection.enable_server_reflection(methods.ALL_SERVICE_NAMES, server)
    for name in ("", *(service.full_name for service in methods.SERVICES)):
        await checker.set(name, health_pb2.HealthCheckResponse.SERVING)
    try:
        # A socket left by a crash is replaced: the home's lock says that no one is behind it.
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
async def on_tcp(
    network: Network, store: Store, handlers: Mapping[str, Handler], admission: Admission
) -> AsyncIterator[Endpoint]:
    """Every call needs a token. Gives the endpoint with its real port."""
    server = grpc.aio.server(options=_options(store.limits, waiting_calls=10_000) + _TCP_OPTIONS)
    guarded = partial(guard.GuardedMethod, admission=admission, store=store)
    methods.add_services(server, handlers, guarded)
    guard.add_health(server, store)
    guard.add_reflection(server, store)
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


def _options(limits: Limits, waiting_calls: int) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 0),
        ("grpc.max_receive_message_length", limits.max_request_bytes),
        # Past these gRPC cancels waiting calls, which clients cannot tell from a fault.
        ("grpc.server.max_pending_requests", waiting_calls),
        ("grpc.server.max_pending_requests_hard_limit", waiting_calls),
    ]
