"""The conversation page, which loads a window of turns at a time so that any length is fast."""

from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

import threadd.aio
from threadd import v1
from threadd.apps.web.visit import Visit
from threadd.common.errors import NotFound, Reason

WINDOW = 100
ARTIFACTS_SHOWN = 100


@dataclass
class Window:
    """The turns from `first` to `last`, with the thread's length and cursor at that moment."""

    thread_id: str
    turns: list[threadd.Turn]
    first: int
    last: int
    count: int
    cursor: str
    size: int = WINDOW


async def read(thread: threadd.aio.Thread, *, first: int = 0, last: int = 0) -> Window:
    """The window that starts at `first`; else the one that ends at `last`, or at the end."""
    if first:
        reading = await thread.turns(start=first, end=first + WINDOW - 1)
    else:
        reading = await thread.turns(end=last or None, last=WINDOW)
    found, count = await reading.all(), reading.turn_count
    first, last = (found[0].seq, found[-1].seq) if found else (count + 1, count)
    return Window(thread.id, found, first, last, count, reading.cursor)


async def page(visit: Visit) -> Response:
    thread = await visit.thread()
    place = visit.number("at") or visit.number("from")
    window = await read(thread, last=place and max(place + WINDOW // 2, WINDOW))
    return await visit.page("thread", window=window, **await facts(visit, thread))


async def turns(visit: Visit) -> Response:
    thread = await visit.thread()
    window = await read(thread, first=visit.number("first"), last=visit.number("last"))
    return await visit.page("window", window=window)


async def whole_turn(visit: Visit) -> Response:
    thread = await visit.thread()
    turn = await turn_at(thread, visit.number("seq"))
    return await visit.page("turn", thread=await thread.info(), turn=turn)


async def turn_at(thread: threadd.aio.Thread, seq: int) -> threadd.Turn:
    async for turn in thread.turns(start=seq, end=seq):
        return turn
    raise NotFound(f"the thread has no turn {seq}", Reason.TURN_NOT_FOUND)


async def facts(visit: Visit, thread: threadd.aio.Thread) -> dict[str, Any]:
    """The values for the sidebar: the thread's fields, state and artifacts."""
    # Keep the state as JSON text, so that numbers are shown as they were written.
    state = await visit.db.call(v1.GetStateRequest(scope=v1.Scope(thread_id=thread.id)))
    artifacts = [artifact async for artifact in await thread.artifacts()]
    return {
        "thread": await thread.info(),
        "state": dict(state.values),
        "artifacts": artifacts[-ARTIFACTS_SHOWN:],
        "artifact_count": len(artifacts),
    }
