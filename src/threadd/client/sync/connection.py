# Generated from ../aio/connection.py by `make generate`.
"""Makes calls with deadlines, retries and failover, and starts the local daemon if needed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

from google.protobuf.message import Message

from threadd import v1
from threadd.client.cache import TurnCache
from threadd.client.launch import Starter
from threadd.client.methods import note_request_id, with_request_ids
from threadd.client.splitting import Split
from threadd.client.sync import runtime
from threadd.client.transport import Deadline, Target
from threadd.common.errors import Error, InvalidInput, RateLimited, Reason, Unavailable
from threadd.common.home import Home
from threadd.common.limits import PAGE_BYTES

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
    """Calls go to one of the targets until it is unavailable, and then to the next."""

    def __init__(self, targets: Sequence[Target], timeout: float, retry_for: float) -> None:
        if not timeout > 0:
            raise InvalidInput(f"timeout cannot be {timeout}: give a positive number of seconds")
        self.targets = targets
        self.timeout = timeout
        self.retry_for = retry_for
        self.closed = False
        # The open leases and drafts, whose background work must end with the connection.
        self.dependents: set[Closing] = set()
        self.cache = TurnCache()
        self._channels = [runtime.Channel(target) for target in targets]
        self._current = 0

    @property
    def target(self) -> Target:
        return self.targets[self._current]

    @property
    def channel(self) -> runtime.Channel:
        return self._channels[self._current]

    def open(self) -> None:
        """Find a daemon that serves. The local one is started if need be."""
        if self.target.home:
            return self._start(self.target.home, Deadline(self.timeout, self.timeout))
        failures = []
        for index in range(len(self.targets)):
            self._current = index
            try:
                return self._ping(Deadline(self.timeout / len(self.targets), 0))
            except Unavailable as error:
                failures.append(str(error))
        raise Unavailable("; ".join(failures))

    def close(self) -> None:
        for dependent in list(self.dependents):
            dependent.close()
        self.closed = True
        self.cache.clear()
        for channel in self._channels:
            channel.close()

    def deadline(self, timeout: float | None = None, retry_for: float | None = None) -> Deadline:
        return Deadline(
            self.timeout if timeout is None else timeout,
            self.retry_for if retry_for is None else retry_for,
        )

    def call(self, request: Message, deadline: Deadline | None = None) -> Any:
        request = with_request_ids(request)
        try:
            return self.retry(lambda left: self.channel.call(request, left), deadline)
        except Unavailable as error:
            raise note_request_id(error, request) from None
        except InvalidInput as error:
            if (split := Split.after(error, request)) is None:
                raise
        try:
            for part in split:
                split.add(self._call_part(part, deadline))
        except Unavailable as error:
            raise note_request_id(error, request) from None
        return split.reply

    def upload(self, header: v1.PutArtifactRequest, data: memoryview) -> Any:
        header = with_request_ids(header)

        def requests() -> Iterator[Message]:
            yield header
            for start in range(0, len(data), PAGE_BYTES):
                yield v1.PutArtifactRequest(data=bytes(data[start : start + PAGE_BYTES]))

        try:
            return self.retry(lambda left: self.channel.upload(type(header), requests, left))
        except Unavailable as error:
            raise note_request_id(error, header) from None

    def retry(self, attempt: Callable[[float | None], T], deadline: Deadline | None = None) -> T:
        """Repeat `attempt`, which is told the seconds left, while the daemon is unavailable."""
        deadline = deadline or self.deadline()
        while True:
            try:
                return attempt(deadline.left)
            except Unavailable as error:
                if isinstance(error, RateLimited):
                    pause = deadline.pause(at_least=error.retry_after)
                else:
                    self.fail_over(error)
                    pause = deadline.pause()
                if pause is None or self.closed or error.reason == Reason.DISK_FULL:
                    raise
            # Restart the local daemon only after a crash, never after a deliberate stop.
            if (home := self.target.home) and home.crashed():
                self._start(home, deadline)
            else:
                runtime.sleep(pause)

    def fail_over(self, error: Unavailable) -> None:
        """Switch to the next daemon, unless another call that met this failure already has."""
        current = self._current
        if error.metadata.get("address") == self.targets[current].address:
            self._current = (current + 1) % len(self.targets)

    def _call_part(self, part: Message, deadline: Deadline | None) -> Any:
        if not isinstance(part, v1.BatchRequest) or len(part.writes) > 1:
            return self.retry(lambda left: self.channel.call(part, left), deadline)
        # A write that fills a part is sent outside the Batch, so that it can be split in turn.
        name = part.writes[0].WhichOneof("request") or ""
        try:
            if not name:
                raise InvalidInput("the write is empty")
            result = {name: self.call(getattr(part.writes[0], name), deadline)}
        except Error as error:
            if error.reason in (Reason.UNAVAILABLE, Reason.OVERLOADED, Reason.RATE_LIMITED):
                raise
            failed = v1.Error(reason=error.reason, message=str(error), metadata=error.metadata)
            result = {"error": failed}
        return v1.BatchResponse(results=[result])

    def _start(self, home: Home, deadline: Deadline) -> None:
        with Starter(home) as starter:
            while deadline.left != 0:
                if starter.step():
                    try:
                        return self._ping(deadline)
                    except Unavailable:
                        if self.closed:
                            raise
                runtime.sleep(_START_POLL_SECONDS)
        raise Unavailable(f"the daemon did not serve within the timeout; see {home.log}")

    def _ping(self, deadline: Deadline) -> None:
        """Raise unless the daemon serves this client."""
        try:
            reply = self.channel.call(v1.PingRequest(), deadline.left)
        except Unavailable as error:
            if error.reason != Reason.OVERLOADED:
                raise
        else:
            self.target.warn_if_outdated(reply.version)
