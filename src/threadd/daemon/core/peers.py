"""What daemons that share a store tell each other: their drafts, and what their reads have pinned.

It is all best effort. A lost draft shows as a gap, and a read whose pin was lost fails whole.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from threadd import v1
from threadd.common.errors import Error
from threadd.daemon.core.watch.drafts import Drafts
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import Fleet

# The collector waits this long before it frees anything. So a short read need not tell of its pin.
GRACE_SECONDS = 0.5
_TELL_SECONDS, _RETELL_SECONDS, _FORGET_SECONDS = 0.1, 1, 3

_DRAFT = b"d"  # the thread's uid, where in the log the draft began, a PublishRequest
_PIN = b"p"  # the segment


class Peers:
    def __init__(self, fleet: Fleet, drafts: Drafts, pins: dict[object, bytes]) -> None:
        self._fleet, self._drafts, self._pins = fleet, drafts, pins
        self._sending: set[asyncio.Task[None]] = set()
        self._expiries: dict[bytes, asyncio.TimerHandle] = {}
        self.heard = fleet.heard
        fleet.join(self._receive, self._tell_drafts)

    async def relay(self, uid: bytes, request: v1.PublishRequest, began: int) -> None:
        await self._fleet.broadcast(_draft_message(uid, request, began))

    @contextmanager
    def telling_of_pin(self, segment: bytes) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        alarm: asyncio.TimerHandle

        def tell() -> None:
            nonlocal alarm
            alarm = loop.call_later(_RETELL_SECONDS, tell)
            self._send(_PIN + segment)

        alarm = loop.call_later(_TELL_SECONDS, tell)
        try:
            yield
        finally:
            alarm.cancel()

    def _tell_drafts(self) -> None:
        for uid, draft in self._drafts.all():
            so_far = draft.since(draft.start)
            request = v1.PublishRequest(
                draft_id=draft.id, author=draft.author, offset=so_far.offset, deltas=so_far.deltas
            )
            self._send(_draft_message(uid, request, draft.began))

    def _send(self, message: bytes) -> None:
        task = asyncio.create_task(self._fleet.broadcast(message))
        self._sending.add(task)
        task.add_done_callback(self._sending.discard)

    def _receive(self, message: bytes) -> None:
        kind, body = message[:1], message[1:]
        if kind == _DRAFT:
            uid, began, request = body[:16], body[16:24], body[24:]
            with suppress(Error):  # this daemon has too many
                self._drafts.publish(
                    uid, v1.PublishRequest.FromString(request), int.from_bytes(began)
                )
        elif kind == _PIN:
            self._pins[body] = body
            if earlier := self._expiries.get(body):
                earlier.cancel()
            loop = asyncio.get_running_loop()
            self._expiries[body] = loop.call_later(_FORGET_SECONDS, self._unpin, body)

    def _unpin(self, segment: bytes) -> None:
        del self._expiries[segment]
        self._pins.pop(segment, None)


def _draft_message(uid: bytes, request: v1.PublishRequest, began: int) -> bytes:
    return _DRAFT + uid + keys.number(began) + request.SerializeToString()
