"""A daemon's dealings with the others that share its store: what it follows, drafts and pins.

Messages are best effort. A read whose pin was lost fails.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from threadd.daemon.core.gc.pins import Pins
from threadd.daemon.core.watch import relay
from threadd.daemon.core.watch.drafts import Drafts
from threadd.daemon.core.watch.subscriptions import Subscriptions
from threadd.daemon.storage.fleet import ERASURES, EVERYTHING, Fleet, Member, Peer

# The collector waits this long before it frees anything, so a short read need not announce its pin.
GRACE_SECONDS = 0.5
_ANNOUNCE_SECONDS, _REPEAT_SECONDS, _EXPIRE_SECONDS = 0.1, 1, 3

# The first byte of each message that is not the relay's, and what follows it.
_PIN = b"p"  # a segment, a SHA-256, or _ALL_BLOBS while a backup runs
_TRIM = b"t"  # a position, up to which the log is about to be trimmed
_ALL_BLOBS = b"blobs"


class Peers(Member):
    def __init__(self, fleet: Fleet, drafts: Drafts, pins: Pins, watchers: Subscriptions) -> None:
        self._fleet, self._pins, self._watchers = fleet, pins, watchers
        pins.share = self._announcing
        self._tasks: set[asyncio.Task[None]] = set()
        self._expiries: dict[bytes, asyncio.TimerHandle] = {}
        self._erasures: Awaitable[object] | None = None
        self.relay = relay.Relay(fleet, drafts, self._start)
        self.heard, self.alone, self.is_reachable = fleet.heard, fleet.alone, fleet.is_reachable
        fleet.join(self)

    @asynccontextmanager
    async def following(self, subject: bytes) -> AsyncIterator[None]:
        following = self._fleet.follow(subject)
        try:
            await following
            yield
        finally:
            self._fleet.unfollow(subject)

    @contextmanager
    def following_everything(self, on_begin: Callable[[], None]) -> Iterator[None]:
        """Changes before `on_begin` is called may go unannounced."""
        asyncio.ensure_future(self._fleet.follow(EVERYTHING)).add_done_callback(
            lambda _: on_begin()
        )
        try:
            yield
        finally:
            self._fleet.unfollow(EVERYTHING)

    async def follow_erasures(self) -> None:
        """Hear of every truncation, redaction and deletion from now on."""
        self._erasures = self._erasures or self._fleet.follow(ERASURES)
        await asyncio.shield(self._erasures)

    async def warn_of_trim(self, position: int) -> None:
        """Let the idle watchers of every daemon skip to here, so that their cursors stay valid."""
        await self._fleet.broadcast(_TRIM + position.to_bytes(8))
        self._start(self.heard(position))

    def receive(self, sender: Peer, message: bytes) -> None:
        kind, body = message[:1], message[1:]
        if kind in relay.KINDS:
            self.relay.receive(sender, message)
        elif kind == _TRIM:
            self._start(self.heard(int.from_bytes(body)))
        elif kind == _PIN:
            self._pins.add(body, None if body == _ALL_BLOBS else body)
            if earlier := self._expiries.get(body):
                earlier.cancel()
            loop = asyncio.get_running_loop()
            self._expiries[body] = loop.call_later(_EXPIRE_SECONDS, self._unpin, body)

    def reached(self, position: int) -> None:
        self._watchers.skip_to(position)

    def reconnected(self) -> None:
        self.relay.rejoin()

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

    def _unpin(self, segment: bytes) -> None:
        del self._expiries[segment]
        self._pins.remove(segment)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
