"""Calls with deadlines and retries, to a daemon that is started or revived when it may be."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

from google.protobuf.message import Message

from threadd import v1
from threadd.client.aio import runtime
from threadd.client.launch import Starter
from threadd.client.methods import identified, with_request_id
from threadd.client.transport import Patience, Target
from threadd.common.errors import InvalidInput, Reason, Unavailable
from threadd.common.home import Home
from threadd.common.limits import PAGE_BYTES

T = TypeVar("T")

_START_POLL_SECONDS = 0.02


class Closing:
    """A resource that a `with` block closes."""

    async def close(self) -> None:
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Connection:
    """Calls go to one of the targets until it is unavailable, and then to the next."""

    def __init__(self, targets: Sequence[Target], timeout: float, retry_for: float) -> None:
        if not timeout > 0:
            raise InvalidInput(f"timeout cannot be {timeout}: give a positive number of seconds")
        self.targets = targets
        self.timeout = timeout
        self.retry_for = retry_for
        self.closed = False
        # Leases and drafts, whose background work must end with the connection.
        self.dependents: set[Closing] = set()
        self._channels = [runtime.Channel(target) for target in targets]
        self._current = 0

    @property
    def target(self) -> Target:
        return self.targets[self._current]

    @property
    def channel(self) -> runtime.Channel:
        return self._channels[self._current]

    async def open(self) -> None:
        """Find a daemon that serves. The local one is started if need be."""
        if self.target.home:
            return await self._start(self.target.home, Patience(self.timeout, self.timeout))
        failures = []
        for index in range(len(self.targets)):
            self._current = index
            try:
                return await self._greet(Patience(self.timeout / len(self.targets), 0))
            except Unavailable as error:
                failures.append(str(error))
        raise Unavailable("; ".join(failures))

    async def close(self) -> None:
        for dependent in list(self.dependents):
            await dependent.close()
        self.closed = True
        for channel in self._channels:
            await channel.close()

    def patience(self, timeout: float | None = None, retry_for: float | None = None) -> Patience:
        return Patience(
            self.timeout if timeout is None else timeout,
            self.retry_for if retry_for is None else retry_for,
        )

    async def call(self, request: Message, patience: Patience | None = None) -> Any:
        request = identified(request)
        try:
            return await self.retry(lambda left: self.channel.call(request, left), patience)
        except Unavailable as error:
            raise with_request_id(error, request) from None

    async def upload(self, header: v1.PutArtifactRequest, data: memoryview) -> Any:
        header = identified(header)

        def requests() -> Iterator[Message]:
            yield header
            for start in range(0, len(data), PAGE_BYTES):
                yield v1.PutArtifactRequest(data=bytes(data[start : start + PAGE_BYTES]))

        try:
            return await self.retry(lambda left: self.channel.upload(type(header), requests, left))
        except Unavailable as error:
            raise with_request_id(error, header) from None

    async def retry(
        self, attempt: Callable[[float | None], Awaitable[T]], patience: Patience | None = None
    ) -> T:
        """Repeat `attempt`, which is told the seconds left, while the daemon is unavailable."""
        patience = patience or self.patience()
        while True:
            try:
                return await attempt(patience.left)
            except Unavailable as error:
                self.pass_over(error)
                pause = patience.pause()
                if pause is None or self.closed or error.reason == Reason.DISK_FULL:
                    raise
            # One that was stopped on purpose stays stopped.
            if (home := self.target.home) and home.crashed():
                await self._start(home, patience)
            else:
                await runtime.sleep(pause)

    def pass_over(self, error: Unavailable) -> None:
        """Turn to the next daemon, unless a call that met the same failure has done so."""
        current = self._current
        if error.metadata.get("address") == self.targets[current].address:
            self._current = (current + 1) % len(self.targets)

    async def _start(self, home: Home, patience: Patience) -> None:
        with Starter(home) as starter:
            while patience.left != 0:
                if starter.step():
                    try:
                        return await self._greet(patience)
                    except Unavailable:
                        if self.closed:
                            raise
                await runtime.sleep(_START_POLL_SECONDS)
        raise Unavailable(f"the daemon did not serve within the timeout; see {home.log}")

    async def _greet(self, patience: Patience) -> None:
        """Raise unless the daemon serves this client."""
        try:
            reply = await self.channel.call(v1.PingRequest(), patience.left)
        except Unavailable as error:
            if error.reason != Reason.OVERLOADED:
                raise
        else:
            self.target.warn_if_outdated(reply.version)
