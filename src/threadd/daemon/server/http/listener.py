"""Runs uvicorn on the daemon's event loop."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from threadd.common.endpoint import Endpoint, cannot_listen
from threadd.daemon.core.store import Store
from threadd.daemon.server.dispatch import Dispatcher
from threadd.daemon.server.http.app import application
from threadd.daemon.server.network import DRAIN_SECONDS, Network

log = logging.getLogger(__name__)

# This is longer than a load balancer's usual minute, so that it never reuses a closing connection.
_IDLE_SECONDS = 75
# How long a request's line and headers may take to arrive.
_HEAD_SECONDS = 10


class _Connection(H11Protocol):
    """h11 is slower than httptools, but that takes in a stranger's headers without any limit."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(_HEAD_SECONDS, self._close_if_unused, None)

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        seconds = _IDLE_SECONDS + _HEAD_SECONDS
        self._deadline = self.loop.call_later(seconds, self._close_if_unused, self.cycle)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def _close_if_unused(self, last_request: object) -> None:
        """uvicorn would wait for ever for a first request, and for the rest of a later one."""
        if self.cycle is last_request:
            self.transport.close()


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """The daemon handles signals itself."""
        return nullcontext()


@asynccontextmanager
async def serving(
    endpoint: Endpoint, network: Network, store: Store, dispatcher: Dispatcher
) -> AsyncIterator[str]:
    """Every call needs a token. The block gets the URL, with the port that was bound."""
    tls = network.tls
    config = uvicorn.Config(
        application(store, dispatcher, network.origins),
        http=_Connection,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        log_level=logging.ERROR,
        # A URL may hold a token.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=2 * DRAIN_SECONDS,
        ssl_context_factory=(lambda *_: tls.for_http()) if tls else None,
    )
    with _listening(endpoint) as listener:
        url = f"{'https' if tls else 'http'}://{endpoint.host}:{listener.getsockname()[1]}"
        server = _Server(config)
        running = asyncio.create_task(server.serve([listener]))
        log.info("serving HTTP at %s", url)
        try:
            yield url
        finally:
            server.should_exit = True
            await asyncio.wait([running], timeout=DRAIN_SECONDS)
            # A call that is still in progress ends as if its caller had hung up.
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await running


def _listening(endpoint: Endpoint) -> socket.socket:
    """The socket is made here, because uvicorn would exit the process if it could not bind."""
    is_ipv6 = endpoint.host.startswith("[")
    try:
        return socket.create_server(
            (endpoint.host.strip("[]"), endpoint.port),
            family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
            dualstack_ipv6=is_ipv6,
        )
    except (OSError, ValueError):
        raise cannot_listen(endpoint) from None
