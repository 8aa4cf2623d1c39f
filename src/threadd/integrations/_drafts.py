"""The drafts of one asynchronous run."""

import logging
from collections.abc import Sequence

from threadd import v1
from threadd.aio import Client, Draft, Error
from threadd.common import held_leases

log = logging.getLogger("threadd")


class Drafts:
    """Publishes each reply as a draft. A failure is logged, and never stops the run."""

    def __init__(self, db: Client, thread_id: str) -> None:
        self._db = db
        self._thread_id = thread_id
        self._current: dict[str, Draft] = {}
        self._all: list[Draft] = []
        self._has_failed = False

    async def publish(self, author: str, deltas: Sequence[v1.Delta]) -> None:
        if self._has_failed or not deltas:
            return
        if author not in self._current:
            thread = await self._db.thread(self._thread_id, check=False)
            token = held_leases.token(self._db, self._thread_id)
            self._current[author] = draft = thread.draft(author=author, lease_token=token)
            self._all.append(draft)
        try:
            await self._current[author].publish(*deltas)
        except Error as error:
            self._has_failed = True
            log.warning("the reply is not shown as a draft: %s", error)

    def end_reply(self, author: str | None = None) -> None:
        """The author's next fragment, or anyone's, begins a new draft.

        The draft stays open, so that the append of its turn is what ends it.
        """
        self._current = {k: v for k, v in self._current.items() if author not in (None, k)}

    async def close(self) -> None:
        for draft in self._all:
            await draft.close()
