# Generated from ../aio/connection.py by `make generate`.
"""Calls with deadlines and retries, to a daemon that is started or revived when it may be."""

from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

from google.protobuf.message import Message
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from threadd import v1
from threadd.client.launch import Starter
from threadd.client.methods import identified, with_request_id
from threadd.client.sync import runtime
from threadd.client.transport import Patience, Target
from threadd.errors import InvalidInput, Reason, Unavailable
from threadd.home import Home
from threadd.limits import PAGE_BYTES

T = TypeVar("T")

_START_POLL_SECONDS = 0.02


class Closing:
    """A resource that a `with` block closes."""

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Connection:
    def __init__(self, target: Target, timeout: float, retry_for: float) -> None:
        if not timeout > 0:
            raise InvalidInput(f"timeout cannot be {timeout}: give a positive number of seconds")
        self.target = target
        self.timeout = timeout
        self.retry_for = retry_for
        self.closed = False
        # Leases and drafts, whose background work must end with the connection.
        self.dependents: set[Closing] = set()
        self.channel = runtime.Channel(target)

    def open(self) -> None:
        """Check that the daemon serves. The local one is started if need be."""
        patience = Patience(self.timeout, self.timeout)
        if self.target.home:
            self._start(self.target.home, patience)
        else:
            self._check_health(patience)

    def close(self) -> None:
        for dependent in list(self.dependents):
            dependent.close()
        self.closed = True
        self.channel.close()

    def patience(self, timeout: float | None = None, retry_for: float | None = None) -> Patience:
        return Patience(
            self.timeout if timeout is None else timeout,
            self.retry_for if retry_for is None else retry_for,
        )

    def call(self, request: Message, patience: Patience | None = None) -> Any:
        request = identified(request)
        try:
            return self.retry(lambda left: self.channel.call(request, left), patience)
        except Unavailable as error:
            raise with_request_id(error, request) from None

    def upload(self, header: v1.PutArtifactRequest, data: memoryview) -> Any:
        header = identified(header)

        def requests() -> Iterator[Message]:
            yield header
            for start in range(0, len(data), PAGE_BYTES):
                yield v1.PutArtifactRequest(data=bytes(data[start : start + PAGE_BYTES]))

        try:
            return self.retry(lambda left: self.channel.upload(type(header), requests(), left))
        except Unavailable as error:
            raise with_request_id(error, header) from None

    def retry(self, attempt: Callable[[float | None], T], patience: Patience | None = None) -> T:
        """Repeat `attempt`, which is told the seconds left, while the daemon is unavailable."""
        patience = patience or self.patience()
        while True:
            try:
                return attempt(patience.left)
            except Unavailable as error:
                pause = patience.pause()
                if pause is None or self.closed or error.reason == Reason.DISK_FULL:
                    raise
            # One that was stopped on purpose stays stopped.
            if (home := self.target.home) and home.crashed():
                self._start(home, patience)
            else:
                runtime.sleep(pause)

    def _start(self, home: Home, patience: Patience) -> None:
        with Starter(home) as starter:
            while patience.left != 0:
                if starter.step():
                    try:
                        return self._check_health(patience)
                    except Unavailable:
                        if self.closed:
                            raise
                runtime.sleep(_START_POLL_SECONDS)
        raise Unavailable(f"the daemon did not serve within the timeout; see {home.log}")

    def _check_health(self, patience: Patience) -> None:
        health = self.channel.call(HealthCheckRequest(), patience.left)
        if health.status != HealthCheckResponse.SERVING:
            raise Unavailable(f"the daemon at {self.target.address} is starting or stopping")
