"""Tells an open page what changed in its thread, as server-sent events.

An update holds no turns, only the new length. The page fetches those that it has room for.
"""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from starlette.responses import Response, StreamingResponse

import threadd.aio
from threadd import v1
from threadd.apps.web import conversation
from threadd.apps.web.visit import Visit
from threadd.common import jsontext

# Events within this many seconds are sent as one update.
PAUSE = 0.08


@dataclass
class Draft:
    """A reply in the making, as the parts of a turn."""

    author: str
    parts: list[v1.Part] = field(default_factory=list)

    def add(self, delta: v1.Delta) -> None:
        kind = delta.WhichOneof("kind")
        if kind == "tool_call":
            calls = (part.tool_call for part in self.parts if part.HasField("tool_call"))
            call = next((call for call in calls if call.id == delta.tool_call.id), None)
            if call is None:
                self.parts.append(v1.Part(tool_call=delta.tool_call))
            else:
                call.name = call.name or delta.tool_call.name
                call.arguments += delta.tool_call.arguments
        elif kind:
            if not self.parts or self.parts[-1].WhichOneof("kind") != kind:
                self.parts.append(v1.Part())
            holder = self.parts[-1] if kind == "text" else self.parts[-1].reasoning
            holder.text += getattr(delta, kind)


class Changes:
    """Accumulates a thread's events until the next update is sent."""

    def __init__(self, cursor: str) -> None:
        self.cursor = cursor
        self.drafts: dict[str, Draft] = {}
        self.waiting = asyncio.Event()
        self._news: dict[str, Any] = {}

    def take(self) -> dict[str, Any]:
        self.waiting.clear()
        news, self._news = self._news, {}
        return news

    async def follow(self, thread: threadd.aio.Thread) -> None:
        try:
            async with thread.watch(cursor=self.cursor, view="parts") as events:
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

    def _note(self, event: threadd.Event) -> None:
        if grew := event.draft_grew:
            draft = self.drafts.setdefault(grew.draft_id, Draft(grew.author))
            for delta in [v1.Delta(text=" … "), *grew.deltas] if grew.gap else grew.deltas:
                draft.add(delta)
        elif ended := event.draft_ended:
            self.drafts.pop(ended.draft_id, None)
        else:
            self.cursor = event.cursor
            self._news["deleted" if event.deleted else "changed"] = True
        if event.redacted:
            self._news["stale"] = True
        if truncated := event.truncated:
            first = truncated.range.first
            self._news["cut"] = min(first, self._news.get("cut", first))


async def updates(visit: Visit) -> Response:
    return StreamingResponse(_updates(visit), media_type="text/event-stream")


async def _updates(visit: Visit) -> AsyncIterator[str]:
    thread = await visit.db.thread(visit.text("id"), check=False)
    changes = Changes(visit.text("cursor"))
    following = asyncio.create_task(changes.follow(thread))
    try:
        while changes.waiting.is_set() or not following.done():
            await changes.waiting.wait()
            await asyncio.sleep(PAUSE)
            update = await _update(visit, thread, changes)
            yield f"data: {jsontext.dumps_plain(update, ensure_ascii=True, separators=None)}\n\n"
    except (threadd.NotFound, threadd.Unavailable):
        pass  # the page connects again, and learns the cause then
    finally:
        following.cancel()


async def _update(visit: Visit, thread: threadd.aio.Thread, changes: Changes) -> dict[str, Any]:
    update = changes.take() | {"cursor": changes.cursor}
    update["drafts"] = await visit.html("drafts", drafts=list(changes.drafts.values()))
    if update.pop("changed", False) and "deleted" not in update:
        facts = await conversation.facts(visit, thread)
        update["count"] = facts["thread"].turn_count
        update["heading"] = await visit.html("heading", **facts)
        update["facts"] = await visit.html("facts", **facts)
    return update
