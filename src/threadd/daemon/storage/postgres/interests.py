"""The subjects that this daemon follows, and their copy in the table `interests`."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from threadd.daemon.storage import fleet
from threadd.daemon.storage.engine import LogEntry
from threadd.daemon.storage.fleet import Peer
from threadd.daemon.storage.postgres.connections import ByteaArray, Connection

# Every daemon follows this subject, which no entry is about. functions.sql has its name too.
MEMBERS = b"members"
_FOLLOW = "select * from threadd.follow($1, $2, $3, $4)"


class Interests:
    def __init__(self, daemon: Peer, on_follow: Callable[[], None]) -> None:
        self._daemon, self._on_follow = daemon, on_follow
        self._counts = Counter([MEMBERS])
        self._waiting: list[tuple[bytes, asyncio.Future[Collection[Peer]]]] = []
        self._unwanted: set[bytes] = set()
        self._is_offline = False

    def __contains__(self, subject: bytes) -> bool:
        return subject in self._counts

    @property
    def has_additions(self) -> bool:
        return bool(self._waiting)

    @property
    def has_removals(self) -> bool:
        return bool(self._unwanted)

    def cover(self, entry: LogEntry) -> bool:
        subjects = (fleet.EVERYTHING, entry.topic, *fleet.subjects_of(entry.payload))
        return any(subject in self._counts for subject in subjects)

    def follow(self, subject: bytes) -> asyncio.Future[Collection[Peer]]:
        self._counts[subject] += 1
        self._unwanted.discard(subject)
        self._waiting.append((subject, followers := asyncio.get_running_loop().create_future()))
        if self._is_offline:
            self.go_offline()
        self._on_follow()
        return followers

    def unfollow(self, subject: bytes) -> None:
        self._counts[subject] -= 1
        if not self._counts[subject]:
            del self._counts[subject]
            self._unwanted.add(subject)

    def go_offline(self) -> None:
        """No caller waits while there is no connection, since the next one catches up on all."""
        self._is_offline = True
        self._answer(len(self._waiting), {})

    async def store(self, connection: Connection, *, anew: bool = False) -> None:
        """Bring the table up to date. `anew` is for a new connection: the rows may be gone."""
        self._is_offline, count = False, len(self._waiting)
        added = ByteaArray(self._counts if anew else {subject for subject, _ in self._waiting})
        removed, self._unwanted = self._unwanted, set()
        # A subject that was followed and dropped since the last call is not added at all.
        added[:] = (subject for subject in added if subject not in removed)
        rows = await connection.query(_FOLLOW, self._daemon, added, ByteaArray(removed), anew)
        followers = defaultdict(list)
        for subject, daemon in rows:
            followers[subject].append(daemon)
        self._answer(count, followers)

    def _answer(self, count: int, followers: dict[bytes, list[Peer]]) -> None:
        answered, self._waiting = self._waiting[:count], self._waiting[count:]
        for subject, future in answered:
            if not future.done():
                future.set_result(followers.get(subject, ()))
