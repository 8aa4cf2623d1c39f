"""What daemons that share a store tell each other: their drafts and their pins.

Delivery is best effort. Watchers see a lost delta as a gap, and a read whose pin was lost fails.
"""

import asyncio
import struct
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from threadd import v1
from threadd.common.errors import Error
from threadd.daemon.core import paging
from threadd.daemon.core.gc.pins import Pins
from threadd.daemon.core.watch.drafts import Draft, Drafts
from threadd.daemon.storage.engine import Fleet

# The collector waits this long before it frees anything, so a short read need not announce its pin.
GRACE_SECONDS = 0.5
_ANNOUNCE_SECONDS, _REPEAT_SECONDS, _EXPIRE_SECONDS = 0.1, 1, 3

# The first byte of each message, and what follows it.
_DRAFT = b"d"  # _DRAFT_HEADER, then a PublishRequest
_PIN = b"p"  # a segment, a SHA-256, or _ALL_BLOBS while a backup runs
_ALL_BLOBS = b"blobs"
# The thread's uid, and the position in the change log at which the draft began.
_DRAFT_HEADER = struct.Struct(">16sQ")


class Peers:
    def __init__(self, fleet: Fleet, drafts: Drafts, pins: Pins) -> None:
        self._fleet, self._drafts, self._pins = fleet, drafts, pins
        pins.share = self._announcing
        self._sending: set[asyncio.Task[None]] = set()
        self._expiries: dict[bytes, asyncio.TimerHandle] = {}
        self.heard = fleet.heard
        fleet.join(self._receive, lambda: self._start(self._resend_drafts()))

    async def relay(self, uid: bytes, request: v1.PublishRequest, began: int) -> None:
        await self._fleet.broadcast(_draft_message(uid, request, began))

    @contextmanager
    def _announcing(self, subject: bytes | None) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        alarm: asyncio.TimerHandle

        def announce() -> None:
            nonlocal alarm
            alarm = loop.call_later(_REPEAT_SECONDS, announce)
            self._start(self._fleet.broadcast(_PIN + (_ALL_BLOBS if subject is None else subject)))

        alarm = loop.call_later(_ANNOUNCE_SECONDS, announce)
        try:
            yield
        finally:
            alarm.cancel()

    async def _resend_drafts(self) -> None:
        """Send a page of drafts at a time, since all of them may be far too much for one."""
        for page in paging.split(list(self._drafts.all()), lambda pair: pair[1].size):
            await asyncio.gather(*(self._resend(uid, draft) for uid, draft in page))

    async def _resend(self, uid: bytes, draft: Draft) -> None:
        if not draft.cause:  # It may have ended while earlier pages were sent.
            so_far = draft.since(draft.start)
            request = v1.PublishRequest(
                draft_id=draft.id, author=draft.author, offset=so_far.offset, deltas=so_far.deltas
            )
            await self.relay(uid, request, draft.began)

    def _start(self, sending: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(sending)
        self._sending.add(task)
        task.add_done_callback(self._sending.discard)

    def _receive(self, message: bytes) -> None:
        kind, body = message[:1], message[1:]
        if kind == _DRAFT:
            uid, began = _DRAFT_HEADER.unpack_from(body)
            request = v1.PublishRequest.FromString(body[_DRAFT_HEADER.size :])
            with suppress(Error):  # This daemon may already hold as many drafts as it allows.
                self._drafts.publish(uid, request, began)
        elif kind == _PIN:
            self._pins.add(body, None if body == _ALL_BLOBS else body)
            if earlier := self._expiries.get(body):
                earlier.cancel()
            loop = asyncio.get_running_loop()
            self._expiries[body] = loop.call_later(_EXPIRE_SECONDS, self._unpin, body)

    def _unpin(self, segment: bytes) -> None:
        del self._expiries[segment]
        self._pins.remove(segment)


def _draft_message(uid: bytes, request: v1.PublishRequest, began: int) -> bytes:
    return _DRAFT + _DRAFT_HEADER.pack(uid, began) + request.SerializeToString()
