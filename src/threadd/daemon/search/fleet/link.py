"""A daemon's connection to one searcher."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Sequence
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from threadd import v1
from threadd.common import tracing
from threadd.common.errors import Unavailable, failure
from threadd.daemon.search.fleet import wire
from threadd.daemon.search.local import Behind
from threadd.daemon.storage.roster import Searcher

Page = TypeVar("Page", bound=Message)

# A searcher that has failed is asked last for this long.
_SUSPECT_SECONDS = 10
_OPTIONS = [
    ("grpc.ssl_target_name_override", wire.SERVER_NAME),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class Unreachable(Unavailable):
    """The searcher gave no answer, not even an error."""


class Link:
    def __init__(self, searcher: Searcher, secret: bytes) -> None:
        self.address, self._secret = searcher.address, secret
        trust = grpc.ssl_channel_credentials(searcher.certificate)
        self._channel = grpc.aio.secure_channel(f"dns:///{self.address}", trust, _OPTIONS)
        self.calls_in_hand = 0
        self._failed_at = -math.inf
        self._is_closed = False

    @property
    def is_suspect(self) -> bool:
        return time.monotonic() < self._failed_at + _SUSPECT_SECONDS

    def search(
        self, namespace: str, request: v1.SearchRequest, patient: bool
    ) -> AsyncGenerator[v1.SearchResponse]:
        return self._call("Search", request, v1.SearchResponse, _headers(namespace, patient))

    def recall(
        self, namespace: str, request: v1.RecallRequest, patient: bool
    ) -> AsyncGenerator[v1.RecallResponse]:
        return self._call("Recall", request, v1.RecallResponse, _headers(namespace, patient))

    async def ready(self) -> None:
        await self._wait_for("Ready")

    async def catch_up(self) -> None:
        await self._wait_for("CatchUp")

    async def rebuild(self, compaction: bytes) -> None:
        await self._wait_for("Rebuild", [(wire.COMPACTION, compaction)])

    async def status(self) -> v1.StatsResponse:
        [page] = [page async for page in self._call("Status", v1.StatsRequest(), v1.StatsResponse)]
        return page

    async def close(self) -> None:
        self._is_closed = True
        await self._channel.close(None)

    async def _wait_for(self, name: str, headers: Sequence[tuple[str, Any]] = ()) -> None:
        async for _ in self._call(name, v1.PingRequest(), v1.PingResponse, headers):
            pass

    async def _call(
        self, name: str, request: Message, kind: type[Page], headers: Sequence[tuple[str, Any]] = ()
    ) -> AsyncGenerator[Page]:
        """It needs no deadline: when the client's passes, this call is cancelled with it."""
        if self._is_closed:
            raise Unreachable(f"the searcher at {self.address} has left")
        method: Any = self._channel.unary_stream(f"/{wire.SERVICE}/{name}")
        metadata = ((wire.SECRET, self._secret), *headers, *tracing.headers().items())
        call = method(request.SerializeToString(), metadata=metadata)
        self.calls_in_hand += 1
        try:
            while frame := await self._next_frame(call):
                mark, body = frame[:1], frame[1:]
                if mark == wire.PAGE:
                    yield kind.FromString(body)
                elif mark == wire.BEHIND:
                    raise Behind
                elif mark == wire.ERROR:
                    raise self._as_error(v1.Error.FromString(body))
        finally:
            self.calls_in_hand -= 1
            call.cancel()

    async def _next_frame(self, call: Any) -> bytes | None:
        try:
            async with asyncio.timeout(wire.SILENCE_SECONDS):
                frame = await call.read()
            return frame if isinstance(frame, bytes) else None
        except TimeoutError:
            problem = f"has been silent for {wire.SILENCE_SECONDS} s"
        except grpc.aio.AioRpcError as error:
            problem = f"cannot be reached ({error.details()})"
        self._failed_at = time.monotonic()
        raise Unreachable(f"the searcher at {self.address} {problem}")

    def _as_error(self, sent: v1.Error) -> Exception:
        """An error that is the request's stays as it is. One that is the searcher's names it."""
        error = failure(sent.reason, sent.message, **sent.metadata)
        if not isinstance(error, Unavailable):
            return error
        self._failed_at = time.monotonic()
        return failure(sent.reason, f"the searcher at {self.address} failed: {error}")


def _headers(namespace: str, patient: bool) -> list[tuple[str, Any]]:
    return [*wire.namespace_headers(namespace), (wire.PATIENT, "1" if patient else "")]
