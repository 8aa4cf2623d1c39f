"""Serves the viewer on loopback."""

import os
import socket
from collections.abc import Callable

import uvicorn

import threadd.aio
from threadd.apps.web.app import application
from threadd.apps.web.guard import Guard

LOOPBACK = "127.0.0.1"


async def serve(
    db: threadd.aio.Client, port: int, key: str, announce: Callable[[str, str], None]
) -> None:
    """Serve until a signal. `announce` gets the viewer's URL, and a single-use URL for it."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise threadd.Error(f"cannot listen on port {port}: {cause}; choose another") from None
    with listener:
        # Without TCP_NODELAY, the end of each reply would wait for its start to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        guard = Guard(application(db), key)
        origin = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        config = uvicorn.Config(
            guard,
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,  # the logged paths would reveal the key
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        announce(f"{origin}/{key}/", f"{origin}/{guard.ticket}")
        await _Server(config, db).serve([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, db: threadd.aio.Client) -> None:
        super().__init__(config)
        self._db = db

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._db.close()  # ends the watches, for which uvicorn would wait
        await super().shutdown(sockets)
