"""What the rules ask of an engine whose store several daemons share.

A daemon hears only of the log entries about the subjects that it follows. An entry's subjects are
its topic, and those that `subjects_of` gives.
"""

from collections.abc import Awaitable, Callable, Collection
from typing import Protocol, runtime_checkable

from google.protobuf.message import DecodeError

from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import T
from threadd.daemon.storage.rows_pb2 import Change

# The id of a daemon, which is new at each start.
Peer = bytes

# Every entry is about this subject. functions.sql has its name too.
EVERYTHING = b"everything"
# Every truncation, redaction and deletion is about this one.
ERASURES = b"erasures"


def namespace_subject(namespace: str, user_digest: bytes = b"") -> bytes:
    """The subject of a namespace's events, or of one user's among them."""
    return b"n" + keys.space(namespace) + user_digest


def subjects_of(payload: bytes) -> list[bytes]:
    try:
        change = Change.FromString(payload)
    except DecodeError:  # A damaged entry is reported by whoever reads the log.
        return []
    if not (kind := change.event.WhichOneof("kind")):
        return []
    subjects = [namespace_subject(change.namespace)]
    if change.user:
        subjects.append(namespace_subject(change.namespace, change.user))
    if kind in ("truncated", "redacted", "deleted"):
        subjects.append(ERASURES)
    return subjects


class Member(Protocol):
    """The daemon, as its engine calls it."""

    def receive(self, sender: Peer, message: bytes) -> None: ...

    def reached(self, position: int) -> None:
        """The listeners were told of every followed entry up to here."""

    def reconnected(self) -> None:
        """Messages to and from this daemon may have been lost."""


@runtime_checkable
class Fleet(Protocol):
    def join(self, member: Member) -> None:
        """Call this before `listen`. The listeners of an engine without a member hear all."""

    def is_reachable(self) -> bool:
        """Whether the database has answered lately."""

    def follow(self, subject: bytes) -> Awaitable[Collection[Peer]]:
        """Have the listeners told of the subject's entries, until a matching `unfollow`.

        Once this is awaited, an entry is either visible to a read or will be announced. The result
        is the other daemons that follow the subject, so of any two, one learns of the other.
        """

    def unfollow(self, subject: bytes) -> None: ...

    async def heard(self, position: int) -> None:
        """Wait until the listeners were told of the log up to here."""

    def send(self, peers: Collection[Peer], message: bytes) -> Awaitable[None]:
        """Tell the peers, after they hear of any earlier entry and before any later one.

        Delivery is best effort, and the message is never stored.
        """

    def stream(
        self, peers: Collection[Peer], message: bytes, patience: float = 0
    ) -> Awaitable[None]:
        """As `send`, for frequent messages. These may overtake entries, and what `send` sent.

        The message may wait for `patience` seconds, to share its trip with later ones.
        """

    async def broadcast(self, message: bytes) -> None:
        """`send` to all the other daemons."""

    async def alone(self, duty: str, work: Callable[[], Awaitable[T]]) -> T:
        """Wait until no other daemon has the duty, and run `work`.

        If this daemon stalls, another takes over. `work` is then cancelled, to begin again in its
        turn. So two may overlap for a moment, which must be harmless.
        """
