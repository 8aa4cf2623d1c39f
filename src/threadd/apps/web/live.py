"""Tells an open page what changed in its thread, as server-sent events.

An update holds no turns, only the new length. The page fetches those that it has room for.
"""

import asyncio
from collections.abc import AsyncIterator
from copy import deepcopy
from typing import Any

from starlette.responses import Response, StreamingResponse

import threadd.aio
from threadd import v1
from threadd.apps.web import conversation
from threadd.apps.web.display import Display
from threadd.apps.web.drafts import Drafts
from threadd.apps.web.visit import Visit
from threadd.common import jsontext

# Events within this many seconds are sent as one update.
PAUSE = 0.08
# The daemon is asked this often whether it is there, and has this long to answer.
PING_SECONDS = 2


class Changes:
    """Accumulates a thread's events until the next update is sent."""

    def __init__(self, cursor: str) -> None:
        self.cursor = cursor
        self.drafts = Drafts()
        self.daemon_is_away = False
        self.waiting = asyncio.Event()
        self._news: dict[str, Any] = {}
        self._polled_when_taken = self._polled()

    def take(self) -> dict[str, Any]:
        self.waiting.clear()
        self._polled_when_taken = self._polled()
        news, self._news = self._news, {}
        return news | {"cursor": self.cursor, "away": self.daemon_is_away}

    async def follow(self, thread: threadd.aio.Thread) -> None:
        try:
            async with thread.watch(cursor=self.cursor, view="parts") as events:
                # The page may have connected afresh because it now shows things differently.
                self._news["changed"] = True
                self.waiting.set()
                async for event in events:
                    self._note(event)
                    self.waiting.set()
        except threadd.NotFound:
            self._news["deleted"] = True
        except (threadd.CursorExpired, threadd.InvalidInput):
            self._news["stale"] = True
        except threadd.Unavailable:
            pass  # the page connects again
        finally:
            self.waiting.set()

    async def poll(self, db: threadd.aio.Client) -> None:
        """Notice what no event tells: that the daemon is away, or that a draft has not gone on."""
        while True:
            await asyncio.sleep(PING_SECONDS)
            try:
                await db.call(v1.PingRequest(), timeout=PING_SECONDS)
                self.daemon_is_away = False
            except threadd.Unavailable:
                self.daemon_is_away = True
            if self._polled() != self._polled_when_taken:
                self.waiting.set()

    def _polled(self) -> tuple[bool, set[str]]:
        return self.daemon_is_away, set(self.drafts.shown())

    def _note(self, event: threadd.Event) -> None:
        self.drafts.note(event)
        if event.cursor:
            self.cursor = event.cursor
            self._news["deleted" if event.deleted else "changed"] = True
        replaces = any(turn.HasField("replaces") for turn in event.proto.appended.turns)
        if replaces or event.truncated or event.annotated:
            self._news["rewritten"] = True
        if event.redacted:
            self._news["stale"] = True


async def updates(visit: Visit) -> Response:
    display = Display.of(visit, visit.text("id"), visit.text("uid"))
    return StreamingResponse(_updates(visit, display), media_type="text/event-stream")


async def _updates(visit: Visit, display: Display) -> AsyncIterator[str]:
    thread = await visit.db.thread(display.thread_id, check=False)
    changes = Changes(visit.text("cursor"))
    following = asyncio.create_task(changes.follow(thread))
    polling = asyncio.create_task(changes.poll(visit.db))
    try:
        while changes.waiting.is_set() or not following.done():
            await changes.waiting.wait()
            await asyncio.sleep(PAUSE)
            update = await _update(visit, display, thread, changes)
            yield f"data: {jsontext.dumps_plain(update, ensure_ascii=True, separators=None)}\n\n"
    except (threadd.NotFound, threadd.Unavailable):
        pass  # the page connects again, and learns the cause then
    finally:
        following.cancel()
        polling.cancel()


async def _update(
    visit: Visit, display: Display, thread: threadd.aio.Thread, changes: Changes
) -> dict[str, Any]:
    update = changes.take()
    # The drafts are copied, since they go on growing while another thread renders them.
    drafts = deepcopy(changes.drafts.shown())
    html = {"drafts": await visit.html("drafts", drafts=drafts, display=display.with_room(None))}
    if update.pop("changed", False) and "deleted" not in update:
        facts = await conversation.facts(visit, thread)
        update["count"] = facts["thread"].turn_count
        for name in ("heading", "facts", "waiting"):
            html[name] = await visit.html(name, display=display, **facts)
    # Each piece of HTML goes into the element that has its template's name as its id.
    return update | {"html": html}
