"""The daemon's life cycle: claim the home, open the store, serve, and drain."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from typing import Any

from threadd._version import __version__
from threadd.common import autostart
from threadd.common.errors import Error
from threadd.common.home import Home
from threadd.daemon import heap, search
from threadd.daemon.admin import migration, restore
from threadd.daemon.core.store import Store
from threadd.daemon.mirror import Mirror
from threadd.daemon.server import (
    engines,
    follower,
    interpreter,
    jobs,
    logs,
    pipe,
    systemd,
    takeover,
    tracing,
)
from threadd.daemon.server.admission import Admission
from threadd.daemon.server.auth.authenticator import Authenticator
from threadd.daemon.server.dispatch import Dispatcher
from threadd.daemon.server.grpc import listeners
from threadd.daemon.server.handlers import all_handlers
from threadd.daemon.server.network import Network
from threadd.daemon.server.settings import Settings
from threadd.daemon.server.stats import Stats
from threadd.daemon.storage import placement
from threadd.daemon.storage.json.engine import JsonEngine
from threadd.daemon.tasks import cancel_all

log = logging.getLogger(__name__)


def run(home: Home, settings: Settings, on_ready: Callable[[], None]) -> None:
    """Serve until SIGTERM or SIGINT."""
    os.umask(0o077)
    heap.enable()
    home.create()
    is_autostarted = autostart.is_this_process()
    claim = home.claim()
    if claim is None and settings.take_over and not is_autostarted:
        claim = takeover.claim(home)
    if claim is None:
        raise Error(
            f"a daemon is already running in {home.path} (pid {home.running_pid()});"
            " `threadd stop` ends it"
        )
    mark = autostart.marked(home) if is_autostarted else nullcontext()
    with claim, mark, asyncio.Runner(loop_factory=_fastest_loop) as runner:
        runner.get_loop().set_exception_handler(logs.report_unhandled)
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
        tracer = await stack.enter_async_context(tracing.started())
        engine, store_name = engines.open_engine(home, settings.store, settings.links)
        stack.push_async_callback(engine.close)
        await engine.read(restore.refuse_unfinished)
        await placement.apply(engine, settings.placement)
        engines.remember(home, store_name)
        await migration.migrate(engine)
        store = Store(engine, settings.limits, settings.log_seconds)
        mirror = Mirror(store, engine) if isinstance(engine, JsonEngine) else None
        if mirror:
            await mirror.start()
        index_home = None if store_name == engines.MEMORY else home.path
        opened = search.opened(store, index_home, settings.semantic, settings.search_role, tracer)
        index = await stack.enter_async_context(opened)
        authenticator = Authenticator(store)
        background = [
            index.run(),
            interpreter.tune(),
            heap.give_back_unused(),
            *jobs.background(store, authenticator, settings),
        ]
        await stack.enter_async_context(_running(background))
        stats = Stats(store, store_name, index, mirror)
        admission = Admission(settings.max_calls, 4 * settings.limits.max_request_bytes)
        measure = None
        if settings.metrics:
            from threadd.daemon.server import metrics  # Its library would slow every start.

            serving = metrics.serving(settings.metrics, store, stats, admission)
            measure = await stack.enter_async_context(serving)
        handlers = all_handlers(store, index, stats, authenticator)
        dispatcher = Dispatcher(handlers, authenticator, admission, store, measure, tracer)
        # gRPC's socket comes last, so that whoever finds it can use the pipe and ask for the port.
        if settings.network:
            await stack.enter_async_context(_on_network(settings.network, store, dispatcher, stats))
        pipe_server = await stack.enter_async_context(pipe.serving(home, store.limits, dispatcher))
        await stack.enter_async_context(listeners.on_socket(home, store, dispatcher))
        # The pipe drains while gRPC does, or it would take new calls for all that time.
        stack.callback(pipe_server.drain)
        stack.callback(store.drain)
        await stack.enter_async_context(follower.supervising(home))

        log.info("threadd %s is serving the store %s on %s", __version__, store_name, home.socket)
        # Without this, each full garbage collection would hold up calls to walk all the modules.
        gc.freeze()
        systemd.notify_ready()
        on_ready()
        await stop.wait()
        log.info("stopping")
    log.info("stopped")


@asynccontextmanager
async def _on_network(
    network: Network, store: Store, dispatcher: Dispatcher, stats: Stats
) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if network.tls:
            await stack.enter_async_context(_running([network.tls.follow()]))
        if network.listen:
            tcp = listeners.on_tcp(network.listen, network.tls, store, dispatcher)
            stats.note_listening(await stack.enter_async_context(tcp))
        if network.http:
            from threadd.daemon.server.http import listener  # Its libraries are an extra.

            http = listener.serving(network.http, network, store, dispatcher)
            stats.note_http(await stack.enter_async_context(http))
        yield


@asynccontextmanager
async def _running(work: list[Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        yield
    finally:
        await cancel_all(tasks)
