"""The blocking half of what cannot be generated. `client.aio.runtime` is the asyncio half."""

import threading
from abc import abstractmethod
from collections.abc import Callable, ItemsView, Iterator, MutableMapping, ValuesView
from threading import Lock as Mutex
from time import sleep
from typing import Any

import grpc
from google.protobuf.message import Message

from threadd.client.methods import Stubs
from threadd.client.pipes import Pipes
from threadd.client.sync import piped
from threadd.client.transport import Target, closed

__all__ = ["Background", "Channel", "Mutex", "Replies", "StateBase", "in_thread", "invoke", "sleep"]


class Channel:
    """Makes single attempts at calls, and raises typed errors."""

    def __init__(self, target: Target) -> None:
        self._target = target
        credentials = target.channel_credentials
        self._channel = (
            grpc.secure_channel(target.address, credentials, target.channel_options)
            if credentials
            else grpc.insecure_channel(target.address, target.channel_options)
        )
        self._stubs = Stubs(self._channel)
        self._pipes = Pipes(target)
        self._closed = False

    def call(self, request: Message, timeout: float | None) -> Any:
        if (pipe := self._pipes.acquire_for(request)) is None:
            return self._send(type(request), request, timeout)
        try:
            return piped.call(self._pipes, pipe, request, timeout)
        except TimeoutError:
            raise self._target.timeout_error() from None

    def upload(
        self, kind: type[Message], requests: Callable[[], Iterator[Message]], timeout: float | None
    ) -> Any:
        return self._send(kind, requests(), timeout)

    def stream(self, request: Message) -> "Replies | piped.Replies":
        if pipe := self._pipes.acquire_for(request):
            return piped.Replies(self._pipes, pipe, request)
        return Replies(self._send(type(request), request, None), self._target)

    def close(self) -> None:
        self._closed = True
        self._pipes.close()
        self._channel.close()

    def _send(self, kind: type[Message], payload: object, timeout: float | None) -> Any:
        try:
            return self._stubs[kind](payload, timeout=timeout, metadata=self._target.metadata())
        except grpc.RpcError as error:
            raise self._target.error(error) from None
        except ValueError:
            if self._closed:
                raise closed() from None
            raise


class Replies:
    """One attempt at a streaming call."""

    def __init__(self, call: Any, target: Target) -> None:
        self._call = call
        self._target = target
        self._timed_out = False

    def read(self, timeout: float | None) -> Any:
        """The next reply, or None after the last. TimeoutError ends the call."""
        # gRPC's own deadline would also count the time that the caller spends on each page.
        timer = None if timeout is None else Background(timeout, self._time_out)
        try:
            return next(self._call, None)
        except grpc.RpcError as error:
            raise TimeoutError if self._timed_out else self._target.error(error) from None
        finally:
            if timer:
                timer.stop()

    def cancel(self) -> None:
        self._call.cancel()

    def _time_out(self) -> None:
        self._timed_out = True
        self.cancel()


class Background:
    """Runs `step` after `delay`, and again after each delay that it returns."""

    def __init__(self, delay: float, step: Callable[[], float | None]) -> None:
        self._stopped = threading.Event()
        threading.Thread(target=self._run, args=(delay, step), name="threadd", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self, delay: float | None, step: Callable[[], float | None]) -> None:
        while delay is not None and not self._stopped.wait(delay):
            delay = step()


def in_thread(function: Callable[..., object], *args: object) -> None:
    function(*args)


def invoke(callback: Callable[[], object]) -> None:
    callback()


class StateBase(MutableMapping[str, Any]):
    """Makes state a mapping, with one call for each operation."""

    @abstractmethod
    def read(self, *keys: str) -> dict[str, Any]: ...

    @abstractmethod
    def set(self, key: str, value: Any) -> None: ...

    @abstractmethod
    def delete(self, *keys: str) -> list[str]: ...

    def __getitem__(self, key: str) -> Any:
        return self.read(key)[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.set(key, value)

    def __delitem__(self, key: str) -> None:
        if not self.delete(key):
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.read())

    def __len__(self) -> int:
        return len(self.read())

    def items(self) -> ItemsView[str, Any]:
        return self.read().items()

    def values(self) -> ValuesView[Any]:
        return self.read().values()

    def clear(self) -> None:
        self.delete(*self.read())
