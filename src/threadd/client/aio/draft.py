"""Shows a reply to a thread's watchers while it is being made."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

from threadd import v1
from threadd.client.aio import runtime
from threadd.client.aio.connection import Closing, Connection
from threadd.client.methods import copy_of
from threadd.client.transport import Deadline
from threadd.common.errors import Error, InvalidInput, RateLimited, Unavailable
from threadd.common.jsontext import well_formed
from threadd.common.limits import KIB

_HEARTBEATS_PER_TIMEOUT = 3
# The daemon takes at most 1 MiB in one Publish.
_PIECE_BYTES = 256 * KIB
_PIECE_DELTAS = 1000


class Draft(Closing):
    """A reply that is being generated. Appending an assistant turn ends it; closing abandons it.

    Delivery is best effort: while the daemon is down, fragments wait and nothing is raised.
    """

    def __init__(
        self,
        connection: Connection,
        header: v1.PublishRequest,
        send: Callable[[Any, Deadline], Awaitable[Any]],
    ) -> None:
        self.id = header.draft_id
        self._connection = connection
        self._header = header
        self._send = send
        self._deltas: list[v1.Delta] = []
        self._published = 0
        self._published_to = connection.target
        self._closed = False
        self._in_order = runtime.Mutex()
        self._interval = 1.0
        self._silent_until = 0.0
        self._heartbeat: runtime.Background | None = None
        connection.dependents.add(self)

    async def text(self, text: str) -> None:
        await self.publish(v1.Delta(text=well_formed(text)))

    async def reasoning(self, text: str) -> None:
        await self.publish(v1.Delta(reasoning=well_formed(text)))

    async def tool_call(self, id: str, name: str = "", arguments: str = "") -> None:
        """Add a fragment to the tool call with this id."""
        call = v1.ToolCall(id=id, name=name, arguments=well_formed(arguments))
        await self.publish(v1.Delta(tool_call=call))

    async def publish(self, *deltas: v1.Delta) -> None:
        async with self._in_order:
            if self._closed:
                raise InvalidInput("the draft is closed; begin another")
            if self._published_to is not self._connection.target:
                self._published, self._published_to = 0, self._connection.target
            try:
                if time.monotonic() >= self._silent_until:
                    await self._catch_up()
                    await self._extend(deltas)
            except RateLimited as error:  # the deltas wait for a later fragment or heartbeat
                self._silent_until = time.monotonic() + error.retry_after
            except Unavailable:
                self._published = 0  # resend every delta, since a restarted daemon has lost them
            self._deltas += deltas
            self._heartbeat = self._heartbeat or runtime.Background(self._interval, self._beat)

    async def close(self) -> None:
        async with self._in_order:
            was_closed, self._closed = self._closed, True
        self._connection.dependents.discard(self)
        if self._heartbeat and not was_closed:
            self._heartbeat.stop()
            request = copy_of(self._header)
            request.abandon = True
            with suppress(Error):  # the daemon drops a silent draft anyway
                await self._send(request, self._connection.deadline(retry_for=0))

    async def _catch_up(self) -> None:
        """Send the deltas that the daemon lacks, in pieces that each fit in one call."""
        while (start := self._published) < len(self._deltas):
            piece = _piece_of(self._deltas[start : start + _PIECE_DELTAS])
            try:
                await self._extend(piece)
            except InvalidInput:
                # It was given while the daemon was down, and would block every later delta.
                del self._deltas[start : start + len(piece)]

    async def _extend(self, deltas: Sequence[v1.Delta]) -> None:
        request = copy_of(self._header)
        request.offset = self._published
        request.deltas.extend(deltas)
        reply = await self._send(request, self._connection.deadline(retry_for=0))
        self._published += len(deltas)
        self._interval = reply.timeout.ToTimedelta().total_seconds() / _HEARTBEATS_PER_TIMEOUT

    async def _beat(self) -> float | None:
        try:
            await self.publish()
        except Error:
            return None  # stop quietly, since the caller's next fragment will raise this error
        return self._interval


def _piece_of(deltas: list[v1.Delta]) -> list[v1.Delta]:
    """As many of the first deltas as fit in a piece, and at least one."""
    sizes = accumulate(delta.ByteSize() for delta in deltas)
    return deltas[: max(1, sum(size <= _PIECE_BYTES for size in sizes))]
