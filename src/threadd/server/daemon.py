"""The daemon's life: claim the home, open the store, serve, drain."""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from threadd._version import __version__
from threadd.core.store import Store
from threadd.errors import Error
from threadd.home import Home
from threadd.search import SearchIndex
from threadd.server import calls, engines, jobs, rpc
from threadd.server.admission import Admission
from threadd.server.settings import Settings
from threadd.server.stats import Stats

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 10


def run(home: Home, settings: Settings, on_ready: Callable[[], None]) -> None:
    """Serve until SIGTERM or SIGINT."""
    os.umask(0o077)
    home.create()
    claim = home.claim()
    if claim is None:
        raise Error(
            f"a daemon is already running in {home.path} (pid {home.running_pid()});"
            " `threadd stop` ends it"
        )
    with claim, asyncio.Runner(loop_factory=_fastest_loop) as runner:
        runner.run(_serve(home, settings, on_ready))


def _fastest_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


async def _serve(home: Home, settings: Settings, on_ready: Callable[[], None]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async with AsyncExitStack() as stack:
        engine, store_name = engines.open_engine(home, settings.store)
        stack.push_async_callback(engine.close)
        store = Store(engine, settings.limits, settings.log_seconds)
        index_directory = home.path / "index"
        index = SearchIndex(store, None if store_name == engines.MEMORY else index_directory)
        stack.push_async_callback(index.close)
        await stack.enter_async_context(_running([index.run(), *jobs.background(store, settings)]))
        handlers = calls.handlers(store, index, Stats(store, store_name, index_directory))
        await stack.enter_async_context(_listening(home, settings, handlers))
        stack.callback(store.drain)

        log.info("threadd %s is serving the store %s on %s", __version__, store_name, home.socket)
        on_ready()
        await stop.wait()
        log.info("stopping")
    log.info("stopped")


@asynccontextmanager
async def _running(work: list[Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


@asynccontextmanager
async def _listening(
    home: Home, settings: Settings, handlers: dict[str, calls.Handler]
) -> AsyncIterator[None]:
    largest = settings.limits.max_request_bytes
    server = grpc.aio.server(
        options=[
            ("grpc.so_reuseport", 0),
            ("grpc.max_receive_message_length", largest),
            # Past these gRPC cancels waiting calls, which clients cannot tell from a fault.
            ("grpc.server.max_pending_requests", 1_000_000),
            ("grpc.server.max_pending_requests_hard_limit", 1_000_000),
        ]
    )
    rpc.add_services(server, handlers, Admission(settings.max_calls, 4 * largest))
    checker = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    names = [service.full_name for service in rpc.SERVICES]
    reflection.enable_server_reflection(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    for name in ("", *names):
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
