"""Passes a thread's drafts among the daemons whose clients watch it or publish to it.

Those daemons are the thread's circle. One that joins learns of the others from the engine, and each
answers its greeting with the drafts so far. Delivery is best effort: a lost delta shows as a gap.
"""

import asyncio
import math
import struct
import time
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Coroutine,
    Hashable,
    Sequence,
)
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from threadd import v1
from threadd.common.errors import Error
from threadd.daemon.core.confinement import Confined
from threadd.daemon.core.watch import drafts
from threadd.daemon.core.watch.drafts import Drafts
from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.storage.fleet import Fleet, Peer
from threadd.daemon.storage.rows_pb2 import Change

# A message is its kind and the thread's uid. A draft's goes on with the position in the change log
# at which it was published, and a PublishRequest.
_JOIN, _WELCOME, _LEAVE, _DRAFT = KINDS = b"j", b"w", b"l", b"d"
_HEADER, _POSITION = struct.Struct(">c16s"), struct.Struct(">Q")
# A daemon that joins waits this long for the others, since one of them may be frozen.
_WELCOME_SECONDS = 1
# A daemon stays in the circle until its last draft has timed out.
_PUBLISHER_SECONDS = drafts.TIMEOUT_SECONDS + 1
# Each draft may have a mebibyte, so only a few are sent again at once.
_RESENDS_AT_ONCE = 8
# A delta waits at most this long for other threads' deltas, with which it shares a trip.
_PATIENCE_SECONDS = 0.02
# It waits less if its publisher is quick, which would otherwise be held back.
_SHARE_OF_SILENCE = 0.25


class Permit(NamedTuple):
    """A read of the store found that a caller may publish. Times are `time.monotonic`'s."""

    uid: bytes
    # The end of the change log at that read.
    position: int
    checked_at: float
    # The end of the caller's lease, if it has one.
    lapses_at: float


class _Circle:
    def __init__(self, uid: bytes) -> None:
        self.uid = uid
        self.others: set[Peer] = set()
        # Each watcher here counts as a user, and so do all publishers here together.
        self.users = 0
        self.published_at: float | None = None
        self.sent_at = -math.inf
        # The position of the last entry that ended or redacted the thread's drafts.
        self.voided_at = 0
        # The position of the thread's last entry, and the time since which none can be missed.
        self.changed_at = 0
        self.followed_since = math.inf
        # The key of its latest publisher's permit.
        self.publisher: Hashable = None
        self.joined = asyncio.Event()
        self.awaited: set[Peer] = set()
        # This keeps new deltas from overtaking the drafts so far.
        self.in_order = asyncio.Lock()


class Relay:
    def __init__(
        self, fleet: Fleet, drafts: Drafts, start: Callable[[Coroutine[Any, Any, None]], None]
    ) -> None:
        """`start` runs a coroutine in the background."""
        self._fleet, self._drafts, self._start = fleet, drafts, start
        self._circles: dict[bytes, _Circle] = {}
        self._permits: dict[Hashable, Permit] = {}
        self._resends = asyncio.Semaphore(_RESENDS_AT_ONCE)

    @asynccontextmanager
    async def watching(self, uid: bytes) -> AsyncIterator[None]:
        """Within the block, this daemon has the thread's drafts and hears of its changes."""
        circle = self._enter(uid)
        try:
            await circle.joined.wait()
            yield
        finally:
            self._exit(circle)

    async def prepare_to_publish(
        self, namespace: str, request: v1.PublishRequest, permit: Permit
    ) -> None:
        circle = self._circles.get(permit.uid)
        if circle is None or circle.published_at is None:
            circle = self._enter(permit.uid)
            asyncio.get_running_loop().call_later(_PUBLISHER_SECONDS, self._stop_publishing, circle)
        circle.published_at = time.monotonic()
        self._permits.pop(circle.publisher, None)
        circle.publisher = _publisher(namespace, request)
        self._permits[circle.publisher] = permit
        await circle.joined.wait()
        if not request.offset and self._is_live(permit.uid, request):
            await self._fleet.heard(permit.position)  # An earlier reply of that id may have ended.

    def permit_to_continue(self, namespace: str, request: v1.PublishRequest) -> Permit | None:
        """A draft in progress needs no new check until this daemon hears of a change to its thread.

        If the lease has just changed hands, that change ends the draft, with any delta added since.
        """
        permit = self._permits.get(_publisher(namespace, request))
        # The draft's beginning and its end each need their place in the log.
        if permit is None or not request.offset or request.abandon:
            return None
        circle, now = self._circles[permit.uid], time.monotonic()
        if (
            circle.followed_since < permit.checked_at
            and circle.changed_at <= permit.position
            and now < permit.lapses_at
            and self._fleet.is_reachable()
            and self._is_live(permit.uid, request)
        ):
            circle.published_at = now
            return permit
        return None

    async def publish(self, uid: bytes, request: v1.PublishRequest, position: int) -> None:
        if (circle := self._circles.get(uid)) and circle.others:
            silence = time.monotonic() - circle.sent_at
            patience = (
                min(silence * _SHARE_OF_SILENCE, _PATIENCE_SECONDS) if len(self._permits) > 1 else 0
            )
            async with circle.in_order:
                message = _draft_message(uid, request, position)
                sending = self._fleet.stream(circle.others, message, patience)
            await sending
            circle.sent_at = time.monotonic()

    def notice(self, logged: Sequence[LogEntry]) -> None:
        for entry in logged:
            if not entry.payload:  # Some entries may have been missed.
                self._permits.clear()
            elif circle := self._circles.get(entry.topic):
                circle.changed_at = entry.position
                change = Change.FromString(entry.payload)
                if drafts.ends_drafts(change) or change.event.HasField("redacted"):
                    circle.voided_at = entry.position

    def receive(self, sender: Peer, message: bytes) -> None:
        kind, uid = _HEADER.unpack_from(message)
        if (circle := self._circles.get(uid)) is None:
            if kind in (_JOIN, _DRAFT):
                self._fleet.send([sender], _LEAVE + uid)
        elif kind == _DRAFT:
            self._take(circle, message[_HEADER.size :])
        elif kind == _JOIN:
            self._start(self._welcome(circle, sender))
        else:
            if kind == _LEAVE:
                circle.others.discard(sender)
            if sender in circle.awaited:
                circle.awaited.remove(sender)
                if not circle.awaited:
                    circle.joined.set()

    def rejoin(self) -> None:
        """Exchange all drafts again, after messages may have been lost."""
        for circle in self._circles.values():
            self._start(self._join(circle, self._fleet.follow(circle.uid)))
            self._fleet.unfollow(circle.uid)  # The circle follows its thread already.

    def _is_live(self, uid: bytes, request: v1.PublishRequest) -> bool:
        return any(draft.id == request.draft_id for draft in self._drafts.of(uid))

    def _enter(self, uid: bytes) -> _Circle:
        if (circle := self._circles.get(uid)) is None:
            circle = self._circles[uid] = _Circle(uid)
            self._start(self._join(circle, self._fleet.follow(uid)))
        circle.users += 1
        return circle

    def _exit(self, circle: _Circle) -> None:
        circle.users -= 1
        if not circle.users:
            del self._circles[circle.uid]
            self._fleet.unfollow(circle.uid)
            self._fleet.send(circle.others, _LEAVE + circle.uid)
            self._drafts.discard(circle.uid)

    def _stop_publishing(self, circle: _Circle) -> None:
        if (left := (circle.published_at or 0) + _PUBLISHER_SECONDS - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(left, self._stop_publishing, circle)
        else:
            circle.published_at = None
            self._permits.pop(circle.publisher, None)
            self._exit(circle)

    async def _join(self, circle: _Circle, following: Awaitable[Collection[Peer]]) -> None:
        circle.awaited = set(followers := await following)
        circle.followed_since = time.monotonic()
        if followers and circle.users:
            self._fleet.send(followers, _JOIN + circle.uid)
            for peer in followers:
                await self._admit(circle, peer)
            with suppress(TimeoutError):
                await asyncio.wait_for(circle.joined.wait(), _WELCOME_SECONDS)
        circle.joined.set()

    async def _welcome(self, circle: _Circle, peer: Peer) -> None:
        await self._admit(circle, peer)
        self._fleet.stream([peer], _WELCOME + circle.uid)

    async def _admit(self, circle: _Circle, peer: Peer) -> None:
        """Send the drafts so far, and from then on their deltas.

        Only a daemon with a publisher does so, or daemons could keep a dead draft alive in turns.
        """
        async with circle.in_order:
            circle.others.add(peer)
            for draft in list(self._drafts.of(circle.uid)) if circle.published_at else ():
                async with self._resends:
                    if not draft.cause:  # It may have ended while earlier ones were sent.
                        message = _draft_message(circle.uid, draft.so_far(), draft.began)
                        await self._fleet.stream([peer], message)

    def _take(self, circle: _Circle, body: bytes) -> None:
        (position,) = _POSITION.unpack_from(body)
        if position >= circle.voided_at:
            request = v1.PublishRequest.FromString(body[_POSITION.size :])
            with suppress(Error):  # This daemon may already hold as many drafts as it allows.
                self._drafts.publish(circle.uid, request, position)


def _publisher(namespace: str, request: v1.PublishRequest) -> Hashable:
    """All that decides whether a caller may publish."""
    reach = (namespace.user, namespace.thread_uid) if isinstance(namespace, Confined) else None
    return namespace, reach, request.thread_id, request.lease_token


def _draft_message(uid: bytes, request: v1.PublishRequest, position: int) -> bytes:
    return _DRAFT + uid + _POSITION.pack(position) + request.SerializeToString()
