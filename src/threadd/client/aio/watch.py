"""Watch, which follows changes and reconnects when the connection breaks."""

import math
from collections.abc import Iterator
from typing import Any

from threadd import v1
from threadd.client.aio.connection import Connection
from threadd.client.aio.streams import Stream
from threadd.client.events import Event
from threadd.common.errors import Unavailable


class Watch(Stream[Event]):
    """Events in order, each once. It waits for a daemon that is down.

    It ends when it is closed, its thread is deleted, or `timeout` passes without an event.
    """

    def __init__(
        self,
        connection: Connection,
        request: v1.WatchRequest | v1.WatchAllRequest,
        timeout: float | None,
    ) -> None:
        super().__init__(connection, request, self._events)
        self._idle_timeout = math.inf if timeout is None else timeout
        self._of_thread = isinstance(request, v1.WatchRequest)
        self._delivered = request.cursor
        self._attempts = 0
        # For each draft in progress, the event that ends it should the connection break.
        self._drafts: dict[str, v1.Event] = {}

    @property
    def cursor(self) -> str:
        """Watching from here gives what this watch has not yet yielded."""
        return self._delivered

    async def __anext__(self) -> Event:
        deadline = self._pages.connection.deadline(self._idle_timeout, math.inf)
        try:
            while not self._items and self._keep(await self._pages.next(deadline)):
                pass
        except TimeoutError:
            pass
        except Unavailable:
            if not self._pages.connection.closed:
                raise
        event = self._take()
        self._delivered = (event.cursor if self._items else self._latest.cursor) or self._delivered
        return event

    def _keep(self, page: Any) -> bool:
        more = super()._keep(page)
        if more and not self._items:
            self._delivered = page.cursor
        return more

    def _events(self, page: v1.WatchResponse) -> Iterator[Event]:
        if self._attempts != self._pages.attempts:
            # The watch reconnected and may have missed the end of a draft, so end them all. The
            # daemon resends any live draft from its start.
            self._attempts = self._pages.attempts
            yield from map(Event, self._drafts.values())
            self._drafts.clear()
        for event in page.events:
            if event.HasField("draft_grew"):
                self._drafts[event.draft_grew.draft_id] = _interruption(event)
            elif event.HasField("draft_ended"):
                self._drafts.pop(event.draft_ended.draft_id, None)
            elif event.HasField("deleted") and self._of_thread:
                self._pages.close()
            yield Event(event)


def _interruption(last: v1.Event) -> v1.Event:
    ended = v1.DraftEnded(draft_id=last.draft_grew.draft_id, cause="interrupted")
    return v1.Event(
        time=last.time, thread_id=last.thread_id, thread_uid=last.thread_uid, draft_ended=ended
    )
