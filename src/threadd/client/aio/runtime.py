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

from threadd.client.aio import forks, piped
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
    """Makes single attempts at calls, and raises typed errors. Any event loop may use it."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._pipes = Pipes(target)
        self._links: dict[asyncio.AbstractEventLoop, _Link] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._closed = False

    async def call(self, request: Message, timeout: float | None) -> Any:
        try:
            return await self._link().batcher.call(request, timeout)
        except TimeoutError:
            raise self._target.timeout_error() from None

    async def upload(
        self, kind: type[Message], requests: Callable[[], Iterator[Message]], timeout: float | None
    ) -> Any:
        try:
            with _typed_errors(self._target):
                stub = self._link().stub(kind)
                return await stub(requests(), timeout=timeout, metadata=self._target.metadata())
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
        return self._link().stream(request)

    async def close(self) -> None:
        self._closed = True
        self._pipes.close()
        while self._links:
            await self._links.popitem()[1].close()

    def _link(self) -> "_Link":
        loop = asyncio.get_running_loop()
        if link := self._links.get(loop):
            return link
        if self._closed:
            raise closed()
        for other in list(self._links):
            if other.is_closed() and (stale := self._links.pop(other, None)):
                self._closing.add(task := loop.create_task(stale.close()))
                task.add_done_callback(self._closing.discard)
        link = self._links[loop] = _Link(self._target, self._pipes)
        return link


class _Link:
    """The part of a Channel that belongs to one event loop: gRPC's channel, and queued writes."""

    def __init__(self, target: Target, pipes: Pipes) -> None:
        self._target, self._pipes = target, pipes
        self._loop = asyncio.get_running_loop()
        self.batcher = Batcher(pipes, self._call_alone)
        self._stubs: Stubs | None = None
        self._closed = False
        self._streams: WeakSet[Any] = WeakSet()
        # Streams that have given their last page, and whose status is still on its way.
        self._ending: set[Any] = set()

    def stub(self, kind: type[Message]) -> Any:
        forks.check_grpc_works()
        if self._closed:
            raise closed()
        if self._stubs is None:
            target = self._target
            self._stubs = Stubs(
                grpc.aio.secure_channel(target.address, credentials, target.channel_options)
                if (credentials := target.channel_credentials)
                else grpc.aio.insecure_channel(target.address, target.channel_options)
            )
        return self._stubs[kind]

    def stream(self, request: Message) -> "Replies":
        with _typed_errors(self._target):
            call = self.stub(type(request))(request, metadata=self._target.metadata())
        self._streams.add(call)
        return Replies(call, self._target, self._ending)

    async def close(self) -> None:
        self._closed = True
        if self._stubs is None or forks.broke_grpc():
            return
        # gRPC's thread ends once no channel is referenced, which a later fork needs.
        channel, self._stubs = self._stubs.channel, None
        # gRPC logs a traceback for a status that arrives after its event loop has closed.
        with suppress(TimeoutError):
            async with asyncio.timeout(_STATUS_SECONDS):
                while self._ending and self._loop is asyncio.get_running_loop():
                    await self._ending.pop().code()
        # Older versions of grpc.aio leave a reader waiting when its channel closes.
        for call in list(self._streams):
            _cancel(call)
        await channel.close(None)

    async def _call_alone(self, request: Message, timeout: float | None) -> Any:
        if pipe := self._pipes.acquire_for(request):
            return await piped.call(self._pipes, pipe, request, timeout)
        with _typed_errors(self._target):
            stub = self.stub(type(request))
            return await stub(request, timeout=timeout, metadata=self._target.metadata())


class Replies:
    """One attempt at a streaming call."""

    def __init__(self, call: Any, target: Target, ending: set[Any]) -> None:
        self._call = call
        self._target = target
        self._ending = ending
        self._loop = asyncio.get_running_loop()

    async def read(self, timeout: float | None) -> Any:
        """The next reply, or None after the last. A timeout raises TimeoutError."""
        if self._loop is not asyncio.get_running_loop():
            # As after a broken connection, a stream that can resume does.
            raise Unavailable("the stream was opened in another event loop; open it again")
        async with asyncio.timeout(timeout):
            with _typed_errors(self._target):
                reply = await self._call.read()
        if getattr(reply, "resume_token", None) == "":
            self._ending.add(self._call)
            self._call.add_done_callback(self._ending.discard)
        return reply if isinstance(reply, Message) else None

    def cancel(self) -> None:
        if self._call not in self._ending:
            _cancel(self._call)


def _cancel(work: Any) -> None:
    """Cancel a call or a task. One whose event loop has closed raises, but is over anyway."""
    with suppress(RuntimeError):
        work.cancel()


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
            _cancel(self._task)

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
