"""The asyncio half of what cannot be generated. `client.sync.runtime` is the blocking half."""

import asyncio
import inspect
from asyncio import Lock as Mutex
from asyncio import sleep
from asyncio import to_thread as in_thread
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterator,
)
from contextlib import AsyncExitStack, closing, contextmanager, suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from weakref import WeakSet

import grpc
from google.protobuf.message import Message

from threadd.client.aio import piped
from threadd.client.aio.batcher import Batcher
from threadd.client.methods import Stubs
from threadd.client.pipes import Pipes
from threadd.client.sync.runtime import Channel as BlockingChannel
from threadd.client.transport import Target, closed
from threadd.common.errors import Error, Reason, Unavailable

__all__ = [
    "Background",
    "Channel",
    "Mutex",
    "Replies",
    "StateBase",
    "in_thread",
    "invoke",
    "opens",
    "sleep",
]

_STATUS_SECONDS = 0.05

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")
T_co = TypeVar("T_co", covariant=True)


class Channel:
    """Makes single attempts at calls, and raises typed errors."""

    def __init__(self, target: Target) -> None:
        self._target = target
        credentials = target.channel_credentials
        self._channel = (
            grpc.aio.secure_channel(target.address, credentials, target.channel_options)
            if credentials
            else grpc.aio.insecure_channel(target.address, target.channel_options)
        )
        self._stubs = Stubs(self._channel)
        self._pipes = Pipes(target)
        self._batcher = Batcher(self._pipes, self._call_alone)
        self._streams: WeakSet[Any] = WeakSet()
        # Streams that have given their last page, and whose status is still on its way.
        self._ending: set[Any] = set()

    async def call(self, request: Message, timeout: float | None) -> Any:
        try:
            return await self._batcher.call(request, timeout)
        except TimeoutError:
            raise self._target.timeout_error() from None

    async def upload(
        self, kind: type[Message], requests: Callable[[], Iterator[Message]], timeout: float | None
    ) -> Any:
        try:
            with _typed_errors(self._target):
                stub = self._stubs[kind]
                return await stub(requests(), timeout=timeout, metadata=self._target.headers)
        except Error as error:
            if error.reason != Reason.INTERNAL:
                raise
        # If a call ends while it is still sending, grpc.aio may put INTERNAL in place of the cause
        # (grpc/grpc#36066). The blocking API does not, and the request id makes a repeat safe.
        with closing(BlockingChannel(self._target)) as channel:
            return await asyncio.to_thread(channel.upload, kind, requests, timeout)

    def stream(self, request: Message) -> "Replies | piped.Replies":
        if pipe := self._pipes.acquire_for(request):
            return piped.Replies(self._pipes, pipe, request)
        with _typed_errors(self._target):
            call = self._stubs[type(request)](request, metadata=self._target.headers)
        self._streams.add(call)
        return Replies(call, self._target, self._ending)

    async def close(self) -> None:
        self._pipes.close()
        # gRPC logs a traceback for a status that arrives after its event loop has closed.
        with suppress(TimeoutError):
            async with asyncio.timeout(_STATUS_SECONDS):
                while self._ending:
                    await self._ending.pop().code()
        # Older versions of grpc.aio leave a reader waiting when its channel closes.
        for call in list(self._streams):
            call.cancel()
        await self._channel.close(None)

    async def _call_alone(self, request: Message, timeout: float | None) -> Any:
        if pipe := self._pipes.acquire_for(request):
            return await piped.call(self._pipes, pipe, request, timeout)
        with _typed_errors(self._target):
            stub = self._stubs[type(request)]
            return await stub(request, timeout=timeout, metadata=self._target.headers)


class Replies:
    """One attempt at a streaming call."""

    def __init__(self, call: Any, target: Target, ending: set[Any]) -> None:
        self._call = call
        self._target = target
        self._ending = ending

    async def read(self, timeout: float | None) -> Any:
        """The next reply, or None after the last. A timeout raises TimeoutError."""
        async with asyncio.timeout(timeout):
            with _typed_errors(self._target):
                reply = await self._call.read()
        if getattr(reply, "resume_token", None) == "":
            self._ending.add(self._call)
            self._call.add_done_callback(self._ending.discard)
        return reply if isinstance(reply, Message) else None

    def cancel(self) -> None:
        if self._call not in self._ending:
            self._call.cancel()


@contextmanager
def _typed_errors(target: Target) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise target.error(error) from None
    except grpc.aio.UsageError:
        raise closed() from None
    except asyncio.CancelledError:
        # gRPC raises this also when only the call was cancelled, as by close().
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise Unavailable("the call was cancelled") from None


class Background:
    """Runs `step` after `delay`, and again after each delay that it returns."""

    def __init__(self, delay: float, step: Callable[[], Awaitable[float | None]]) -> None:
        self._task = asyncio.create_task(self._run(delay, step))

    def stop(self) -> None:
        if self._task is not asyncio.current_task():
            self._task.cancel()

    @staticmethod
    async def _run(delay: float | None, step: Callable[[], Awaitable[float | None]]) -> None:
        while delay is not None:
            await sleep(delay)
            delay = await step()


async def invoke(callback: Callable[[], object]) -> None:
    if inspect.isawaitable(result := callback()):
        await result


class Opening(Coroutine[Any, Any, T_co]):
    """A coroutine that opens a resource, and also works directly in `async with` or `async for`."""

    def __init__(self, start: Coroutine[Any, Any, T_co]) -> None:
        self._start = start
        self._exits = AsyncExitStack()

    def __await__(self) -> Generator[Any, None, T_co]:
        return self._start.__await__()

    def send(self, value: Any) -> Any:
        return self._start.send(value)

    def throw(self, *error: Any) -> Any:
        return self._start.throw(*error)

    def close(self) -> None:
        self._start.close()

    async def __aenter__(self) -> T_co:
        resource: Any = await self
        entered: T_co = await self._exits.enter_async_context(resource)
        return entered

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    async def __aiter__(self: "Opening[AsyncIterable[Item]]") -> AsyncIterator[Item]:
        async with self as items:
            async for item in items:
                yield item

    async def all(self: "Opening[AsyncIterable[Item]]") -> list[Item]:
        """What `async for` would yield."""
        async with self as items:
            return [item async for item in items]


def opens(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Opening[T]]:
    @wraps(function)
    def opening(*args: P.args, **kwargs: P.kwargs) -> Opening[T]:
        return Opening(function(*args, **kwargs))

    return opening


class StateBase:
    """Empty here, unlike its blocking twin, because `state[key] = value` cannot be awaited."""
