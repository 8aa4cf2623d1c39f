"""gRPC's health check. Only the service `readiness` depends on the database."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from threadd.daemon.core.store import Store
from threadd.daemon.server.grpc import methods
from threadd.daemon.server.grpc.status import Context

SERVICE_NAME = health.SERVICE_NAME
_LIVENESS, _READINESS = "liveness", "readiness"
_REFRESH_SECONDS = 0.5
# A caller without a token may send a large request, so only a few are read at once, and briefly.
_READS_AT_ONCE, _READ_SECONDS = 2, 0.5


@asynccontextmanager
async def serving(
    server: grpc.aio.Server, store: Store, services: list[str]
) -> AsyncIterator[None]:
    """Add Check and Watch, for callers that are trusted."""

    async def refresh() -> None:
        was_ready = True
        while store.peers:
            await asyncio.sleep(_REFRESH_SECONDS)
            if store.is_ready != was_ready:
                await checker.set(_READINESS, _status(was_ready := store.is_ready))

    checker = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    for name in ("", _LIVENESS, _READINESS, *services):
        await checker.set(name, HealthCheckResponse.SERVING)
    refreshing = asyncio.create_task(refresh())
    try:
        yield
    finally:
        refreshing.cancel()
        await checker.enter_graceful_shutdown()


def add_open_check(server: grpc.aio.Server, store: Store) -> None:
    """Add Check alone, for load balancers, which have no token."""
    reads = asyncio.Semaphore(_READS_AT_ONCE)

    async def check(requests: AsyncIterator[bytes], context: Context) -> bytes:
        service = ""
        with suppress(TimeoutError, DecodeError):
            async with asyncio.timeout(_READ_SECONDS), reads:
                service = HealthCheckRequest.FromString(await anext(aiter(requests), b"")).service
        is_well = store.is_ready if service == _READINESS else not store.draining
        return HealthCheckResponse(status=_status(is_well)).SerializeToString()

    handler: Any = grpc.stream_unary_rpc_method_handler(check)
    methods.add_service(server, SERVICE_NAME, {"Check": handler})


def _status(is_well: bool) -> Any:
    return HealthCheckResponse.SERVING if is_well else HealthCheckResponse.NOT_SERVING
