"""The adapters' shared clients, and the error for a missing extra."""

import asyncio
import inspect
import os
import threading
from collections.abc import AsyncIterator, Hashable
from importlib.util import find_spec
from typing import Any, TypeAlias
from weakref import WeakSet

import threadd
import threadd.aio
from threadd.common.errors import needs_extra

AnyClient: TypeAlias = threadd.Client | threadd.aio.Client

_ENVIRONMENT = ("THREADD_HOME", "THREADD_ADDR", "THREADD_TOKEN", "THREADD_NAMESPACE")


def require(module: str, extra: str) -> None:
    """Raise an error that names the extra, unless the framework's module is installed."""
    try:
        found = find_spec(module)
    except ModuleNotFoundError:  # the parent package is missing too
        found = None
    if found is None:
        raise ModuleNotFoundError(needs_extra(f"the adapter for {module}", extra), name=module)


async def maybe_await(result: Any) -> Any:
    """The result of a call to either kind of client."""
    return await result if inspect.isawaitable(result) else result


class Clients:
    """An adapter's blocking and async clients, each opened when it is first needed.

    A client that the caller gave serves its own kind of call, and the other kind is opened with its
    options. All adapters share the clients opened here, so an adapter is cheap to make and needs no
    closing, and concurrent writes can be batched.
    """

    def __init__(self, client: AnyClient | None = None) -> None:
        if not isinstance(client, AnyClient | None):
            raise threadd.InvalidInput(
                f"client cannot be a {type(client).__name__}: give what threadd.connect() "
                "or `await threadd.aio.connect()` returns"
            )
        self._given = client
        self._options = client.options if client else {}

    def sync(self) -> threadd.Client:
        if isinstance(self._given, threadd.Client):
            return self._given
        destination = self._destination()
        with _opening:
            if destination not in _blocking:
                _blocking[destination] = threadd.connect(**self._options)
            return _blocking[destination]

    async def aio(self) -> threadd.aio.Client:
        """The client for the running event loop."""
        if isinstance(self._given, threadd.aio.Client):
            return self._given
        loop = asyncio.get_running_loop()
        pool = _pools.get(loop) or await _Pool().attach(loop)
        return await pool.client(self._destination(), self._options)

    def _destination(self) -> Hashable:
        return (*self._options.values(), *map(os.environ.get, _ENVIRONMENT))


class _Pool:
    """The clients of one event loop, which close when it shuts down."""

    def __init__(self) -> None:
        self._clients: dict[Hashable, threadd.aio.Client] = {}
        self._opening = asyncio.Lock()

    async def attach(self, loop: asyncio.AbstractEventLoop) -> "_Pool":
        for other in list(_pools):
            if other.is_closed():  # it was closed without running its shutdown hook
                _pools.pop(other, None)
        _pools[loop] = self
        if loop in _reused_loops:
            return self
        # An event loop's only shutdown hook is that it closes its async generators.
        self._lifetime = self._close_at_shutdown(loop)
        return await anext(self._lifetime)

    async def client(self, destination: Hashable, options: dict[str, Any]) -> threadd.aio.Client:
        if destination not in self._clients:
            async with self._opening:
                if destination not in self._clients:
                    self._clients[destination] = await threadd.aio.connect(**options)
        return self._clients[destination]

    async def _close_at_shutdown(self, loop: asyncio.AbstractEventLoop) -> AsyncIterator["_Pool"]:
        try:
            yield self
        finally:
            _pools.pop(loop, None)
            _reused_loops.add(loop)
            for client in list(self._clients.values()):
                await client.close()


_opening = threading.Lock()
_blocking: dict[Hashable, threadd.Client] = {}
_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}
# Loops that have shut down once. `Runner.run_sync` reuses such a loop, so its new clients stay open
# instead of waiting for a second shutdown.
_reused_loops: WeakSet[asyncio.AbstractEventLoop] = WeakSet()
